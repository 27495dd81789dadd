"""Checking a case, which loads the model's machinery only when it is given a model."""

import os
from typing import TYPE_CHECKING, Any

from treecourse.notes import collected
from treecourse.verifier import claim_list as checks
from treecourse.verifier.claims import Verification
from treecourse.verifier.reading import read_case

if TYPE_CHECKING:
    from treecourse.models.options import ModelOptions


def verify_case(
    path: str | os.PathLike[str],
    model: Any = None,
    *,
    model_options: "ModelOptions | None" = None,
    time_limit: float | None = 60,
    policy: Any = None,
) -> Verification:
    case, digest = read_case(path)
    alone, with_model = [*checks.checked_alone(case, digest)], [*checks.needing_the_model(case)]
    alone += checks.proved_alone(case, time_limit)
    if policy is not None:
        from treecourse.models.policy.file import read_policy

        alone.append(checks.under_policy(case, read_policy(policy).fingerprint))
    with collected() as notes:
        if model is not None:
            from treecourse.cases.replay import Replay

            with_model = [*Replay(case, model, model_options, time_limit).claims(with_model)]
    return Verification((*alone, *with_model, *checks.beyond_any_file(case)), tuple(notes))
