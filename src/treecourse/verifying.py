"""`verify`, for a case, an audit or an audit's folder. Only given inputs load any machinery."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from treecourse.cases.verification import verify_case
from treecourse.errors import OptionError
from treecourse.notes import collected
from treecourse.verifier.audits import claim_list
from treecourse.verifier.audits.folder import FIGURES, FolderChecks, is_audit_folder
from treecourse.verifier.claims import Verification
from treecourse.verifier.reading import read_audit

if TYPE_CHECKING:
    from treecourse.models.options import ModelOptions


def verify(
    path: str | os.PathLike[str],
    model: Any = None,
    *,
    model_options: "ModelOptions | None" = None,
    time_limit: float | None = 60,
    policy: Any = None,
    actions: Any = None,
    reference: Any = None,
    replicas: Any = None,
    applicants: Any = None,
    groups: Any = None,
    plans: Any = None,
    issued_to: Any = None,
) -> Verification:
    """Check a saved ledger, plan, audit or audit's folder, and name each claim left unchecked.

    With the `model`, as it was given to the Explainer, a case's rows are routed again. A saved
    proof is checked, or else the search is run again, for at most `time_limit` seconds. A case
    holds its own policy; give the `policy` to check that it is that one.

    The other arguments are an audit's inputs, and its Explainer can stand in for the `model` with
    its own. Given them all, the audit is run again. Give `groups` unless they were columns.
    """
    more = {"actions": actions, "reference": reference, "replicas": replicas}
    more |= {"applicants": applicants, "groups": groups, "plans": plans, "issued_to": issued_to}
    given = [name for name, value in more.items() if value is not None]
    is_folder = isinstance(path, str | os.PathLike) and is_audit_folder(Path(path))
    file = Path(path, FIGURES) if is_folder else path
    options: dict[str, Any] = {"model_options": model_options, "time_limit": time_limit}
    if (audit := read_audit(file, is_folder)) is None:
        if given:
            raise OptionError(f"{path} is not an audit, so it is not checked with {given[0]}.")
        return verify_case(path, model, **options, policy=policy)
    claim_list.check_version(audit, file)
    claims, rest = [*claim_list.readded(audit)], [*claim_list.needing_inputs(audit, is_folder)]
    with collected() as notes:
        if claims[0].state == "failed":  # its settings cannot be trusted to run again
            model, rest = None, [replace(one, detail="the file was edited") for one in rest]
        elif given or model is not None or policy is not None:
            from treecourse.confirming import Confirmation

            folder = Path(path) if is_folder else None
            with Confirmation(file, folder, model, model_options, policy, **more) as rerun:
                model, rest = rerun.models, [*rerun.claims(rest)]
        if is_folder:
            check = partial(verify_case, model=model, **options)
            claims += claim_list.in_folder(FolderChecks(Path(path), audit, check))
    return Verification((*claims, *rest), tuple(notes))
