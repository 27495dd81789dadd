"""Writing a ledger, and the plan that it belongs to, as a case file."""

import hashlib
import json
from collections.abc import Hashable
from typing import Any

from treecourse.actions.changes import plain_value
from treecourse.actions.computed import ComputedColumns
from treecourse.actions.space import ActionSpace
from treecourse.advice.advisor import Advisor
from treecourse.advice.refitting import exact_on_only
from treecourse.arrays import Floats
from treecourse.cases.probed_inputs import probed_inputs
from treecourse.cases.proving import proof_part
from treecourse.cases.snapshot import actions_of, columns_of, reference_of
from treecourse.files import FilePath, replacing
from treecourse.ledger.contrast import Contrast
from treecourse.ledger.tables import contrast_table, tree_table
from treecourse.models.decision import Decision
from treecourse.models.pipelines.probe import probed_steps
from treecourse.tables.json_values import Data, records, strict

FORMAT_VERSION = 2  # version 1 lacks the policy, and what came with it
_DEPTH_SPREAD = 3  # so that each tree takes one line


def write_case(path: FilePath, *parts: Any, **named: Any) -> None:
    """Save what `case_data` makes of the other arguments."""
    text = _spread(case_data(*parts, **named)) + "\n"
    with replacing(path) as temporary:
        temporary.write_bytes(text.encode(errors="backslashreplace"))


def case_data(
    advisor: Advisor,
    contrast: Contrast,
    kind: str,
    label: Hashable | None = None,
    is_revealed: bool = True,
    plan: Data | None = None,
    reasons: Data | None = None,
    proof: bool = False,
) -> dict[str, Any]:
    """The other row is a "plan", "row" or "comparator". `plan` is what `Plan.to_dict` gives."""
    alone, rows = exact_on_only(advisor, contrast.rows)  # a batch's dates are other people's
    if alone is not advisor:
        score = alone.comparators.scores[contrast.score.index]
        advisor, contrast = alone, Contrast.between(score, *rows)
    space, decision, (row, other_row) = advisor.space, advisor.decision, contrast.rows
    content = {
        "format": "treecourse-case",
        "version": FORMAT_VERSION,
        "model": {
            "description": decision.description,
            "fingerprint": decision.fingerprint,
            "desired": decision.desired,
            "desired_position": decision.members[0].goal.position,
            "threshold": decision.threshold,
            "n_columns": len(decision.columns),
            "n_scores": len(decision.score_forests),
        },
        "row": _values(space, row),
        "other": {
            "kind": kind,
            "label": None if label is None else str(label),
            "values": _values(space, other_row) if is_revealed else None,
        },
        "plan": plan and _plan_part(plan),
        "ledger": ledger_part(advisor, contrast, is_revealed),
        "actions": actions_of(space),
        "columns": columns_of(space, advisor.table),
        "reference": reference_of(space, row, plan and plan["options"]),
    }
    if decision.policy is not None:
        content["policy"] = policy_part(decision, row)
    if inputs := probed_inputs(decision):
        content["probed"] = {"steps": probed_steps(decision.columns), "inputs": inputs}
    if reasons is not None:
        content["reasons"] = reasons
    content = strict(content)
    if proof:
        content |= proof_part(content, advisor, row, other_row)
    values = json.loads(json.dumps(content), parse_int=float)
    digest = hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()
    return content | {"digest": digest}


def policy_part(decision: Decision, row: Floats) -> Data:
    policy = decision.policy
    assert policy is not None
    return {
        "file": policy.file.to_dict(),
        "fingerprint": policy.file.fingerprint,
        "n_columns": len(policy.columns),
        "lower_is_better": decision.is_regression and decision.desired == "low",
        "declined_by": policy.declined(row[None])[0].nonzero()[0] + 1,
    }


def ledger_part(advisor: Advisor, contrast: Contrast, is_revealed: bool) -> Data:
    score, (own, other), rounding = contrast.score, contrast.totals, contrast.library_rounding
    by_feature = contrast_table(advisor.space, contrast, len(advisor.decision.columns), False)
    theirs = {}
    if score.segments is not None:
        theirs["other_cutoff"] = contrast.cutoffs[1] if is_revealed else score.segments[1].min()
    return {
        "score_index": score.index,
        "score_name": score.name,
        "unit": score.unit,
        "cutoff": contrast.cutoffs[0],
        **theirs,
        "cutoff_tolerance": score.scale * score.forest.slack,
        "bias": float(score.forest.bias),
        "score": own,
        "other_score": other,
        "gap": other - own,
        "library_rounding": rounding[0],
        "other_library_rounding": rounding[1],
        "by_feature": records(by_feature.drop(columns=["value", "passes_with_time"])),
        "by_tree": records(tree_table(advisor.space, contrast)),
    } | _computed_part(advisor.space, contrast.computed)


def _computed_part(space: ActionSpace, computed: ComputedColumns) -> dict[str, Any]:
    pairs = zip(computed.columns, computed.sources, strict=True)
    reads = {one.column.name: [space.schema.names[i] for i in own] for one, own in pairs}
    return {"computed": reads} if reads else {}


def _plan_part(plan: Data) -> Data:
    def only(entry: Data, *keys: str) -> dict[str, Any]:
        return {key: entry[key] for key in keys if key in entry}

    return {
        **only(plan, "status", "cost", "lower_bound", "probability_before", "probability"),
        **only(plan, "points_before", "points"),
        **only(plan, "method", "options", "limits", "survival", "replicas"),
        "changes": {name: only(one, "before", "after") for name, one in plan["changes"].items()},
        "steps": [only(step, "features", "cost", "months") for step in plan["steps"]],
    }


def _values(space: ActionSpace, row: Floats) -> dict[str, Any]:
    return {name: plain_value(space, i, row[i]) for i, name in enumerate(space.schema.names)}


def _spread(value: Any, depth: int = 0) -> str:
    """Over several lines, unless it is short, deep or a plain record."""
    is_dict = isinstance(value, dict)
    items = value.values() if is_dict else value if isinstance(value, list) else ()
    is_record = depth == 2 and is_dict and not any(isinstance(item, dict) for item in items)
    if not items or is_record or depth == _DEPTH_SPREAD:
        return _flat(value)
    keys = [_flat(key) + ": " for key in value] if is_dict else [""] * len(value)
    lines = [key + _spread(item, depth + 1) for key, item in zip(keys, items, strict=True)]
    opening, closing = "{}" if is_dict else "[]"
    if sum(len(line) + 2 for line in lines) < 80:
        return _flat(value)
    indent = "\n" + "  " * depth
    return opening + ",".join(f"{indent}  {line}" for line in lines) + indent + closing


_flat = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode
