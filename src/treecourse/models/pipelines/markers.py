"""Steps that stand in a chain until probing has put a table in their place."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from treecourse.models.pipelines.steps import Chain, Step


@dataclass(frozen=True, eq=False)
class Probed(Step):
    """One output of a step that is known only by what it gives."""

    step: Any
    place: int


@dataclass(frozen=True, eq=False)
class Output(Step):
    """All that the steps do to give one of their outputs."""

    place: int
    cells: pd.Series  # that output for the reference


def is_probed(chain: Chain) -> bool:
    return any(isinstance(step, Probed | Output) for step in chain.steps)
