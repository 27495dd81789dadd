"""Outputs of a step that read several columns."""

from typing import Any

from treecourse.errors import ModelError
from treecourse.models.pipelines.running import step_name
from treecourse.models.pipelines.steps import Chain
from treecourse.models.pipelines.transformers import INSTEAD, StepOutput


def mixed_chains(
    step: Any, flow: StepOutput, given_out: Any, mixed: dict[int, tuple[int, ...]]
) -> dict[int, Chain]:
    name = step_name(step)
    instead = "Use SimpleImputer instead." if name.endswith("Imputer") else INSTEAD
    raise ModelError(
        f"The pipeline step {name} mixes columns, so a split after it cannot be traced to one raw "
        f"column. {instead}"
    )
