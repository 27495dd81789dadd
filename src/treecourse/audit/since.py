"""What is different since an earlier audit, which may be of any version."""

from treecourse.audit.differences import with_differences
from treecourse.audit.digests import model_digest
from treecourse.audit.record import Changed, Record, as_data, json_digest
from treecourse.models.decision import Decision

# Those that decide what counts as recourse. Limits are in the actions.
_SETTINGS = ("cost", "budget", "max_changes", "margin", "max_distance", "steady", "survival")


def with_previous(record: Record, previous: Record, decision: Decision) -> Record:
    """Only the last audit is kept, and not those that it was compared with."""
    assert record.inputs is not None
    now, then = record.inputs, previous.inputs
    rules = [one.model.policy and one.model.policy.fingerprint for one in (record, previous)]
    model: bool | None
    if then is not None:
        model = now.model != then.model
    elif record.model.fingerprint == previous.model.fingerprint:
        model = False
    elif previous.model.policy is None:  # its fingerprint took in its cutoff
        model = _at_their_cutoff(decision, previous) != previous.model.fingerprint
    else:
        model = None

    def has_changed(table: str, sizes: tuple[int, int]) -> bool | None:
        """Digests are of the values read, so they tell nothing where other columns were."""
        if then is not None and now.layout == then.layout:
            return bool(getattr(now, table) != getattr(then, table))
        return sizes[0] != sizes[1] or None

    changed = Changed(
        model=model,
        cutoff=record.model.threshold != previous.model.threshold,
        policy=rules[0] != rules[1],
        actions=(
            now.actions != then.actions
            if then
            else record.actions.fingerprint != previous.actions.fingerprint
        ),
        reference=has_changed(
            "reference", (record.model.reference_rows, previous.model.reference_rows)
        ),
        applicants=has_changed("applicants", (record.summary.rows, previous.summary.rows)),
        settings=tuple(
            name
            for name in _SETTINGS
            if getattr(record.settings, name) != getattr(previous.settings, name)
        ),
    )
    inputs = now.model_copy(update={"previous": previous.digest or json_digest(as_data(previous))})
    if previous.previous is not None:  # what it stated of those goes too
        alone = {"previous": None, "changed": None, "digest": None}
        previous = with_differences(previous.model_copy(update=alone))
    return record.model_copy(update={"previous": previous, "changed": changed, "inputs": inputs})


def _at_their_cutoff(decision: Decision, previous: Record) -> str | None:
    is_alike = previous.model.is_regression == decision.is_regression
    return model_digest(decision, previous.model.threshold) if is_alike else None
