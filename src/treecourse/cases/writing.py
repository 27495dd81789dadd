"""Writing a ledger, and the plan that it belongs to, as a case file."""

import hashlib
import json
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from treecourse.actions.changes import plain_value
from treecourse.actions.moves import Waiting
from treecourse.actions.space import ActionSpace, differs
from treecourse.arrays import Floats
from treecourse.cases.snapshot import actions_of, columns_of, reference_of
from treecourse.files import FilePath, replacing

if TYPE_CHECKING:
    from treecourse.results.ledger import Ledger
    from treecourse.results.plan import Plan

FORMAT_VERSION = 1
_DEPTH_SPREAD = 3  # so that each tree takes one line


def write_case(path: FilePath, ledger: "Ledger", plan: "Plan | None" = None) -> None:
    content = _strict(_content(ledger, plan))
    values = json.loads(json.dumps(content), parse_int=float)
    digest = hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()
    with replacing(path) as temporary:
        text = _spread(content | {"digest": digest}) + "\n"
        temporary.write_bytes(text.encode(errors="backslashreplace"))


def _content(ledger: "Ledger", plan: "Plan | None") -> dict[str, Any]:
    advisor, (row, other) = ledger._advisor, ledger._contrast.rows
    space, decision = advisor.space, advisor.decision
    kind = "plan" if plan else "row" if ledger._position is None else "comparator"
    return {
        "format": "treecourse-case",
        "version": FORMAT_VERSION,
        "model": {
            "description": decision.description,
            "fingerprint": decision.fingerprint,
            "desired": decision.desired,
            "desired_position": decision.judges[0].goal.position,
            "threshold": decision.threshold,
            "n_columns": len(decision.columns),
            "n_scores": len(decision.forests),
        },
        "row": _values(space, row),
        "other": {
            "kind": kind,
            "label": None if ledger.comparator is None else str(ledger.comparator),
            "values": _values(space, other) if ledger.is_revealed else None,
        },
        "plan": plan and _plan_part(plan),
        "ledger": ledger_part(ledger),
        "actions": actions_of(space),
        "columns": columns_of(space, advisor.table),
        "reference": reference_of(space, row, plan._case.options.cost if plan else None),
    }


def ledger_part(ledger: "Ledger") -> dict[str, Any]:
    score, rounding = ledger._contrast.score, ledger.library_rounding
    by_feature = ledger.by_feature.drop(
        columns=["value", "other_value", "passes_with_time"], errors="ignore"
    )
    return _strict(
        {
            "score_index": score.index,
            "score_name": score.name,
            "unit": score.unit,
            "cutoff": ledger.cutoff,
            "cutoff_tolerance": score.scale * score.forest.slack,
            "bias": ledger.bias,
            "score": ledger.score,
            "other_score": ledger.other_score,
            "gap": ledger.gap,
            "library_rounding": rounding[0],
            "other_library_rounding": rounding[1],
            "by_feature": by_feature.reset_index().to_dict("records"),
            "by_tree": ledger.by_tree.reset_index().to_dict("records"),
        }
    )


def _plan_part(plan: "Plan") -> dict[str, Any]:
    case = plan._case
    space, changed = case.advisor.space, differs(case.before, case.after)
    terms = space.cost_terms(case.before[None], case.after[None], case.options.cost)[0]
    steps = []
    for place in plan._moves:
        move = space.moves[place]
        names = [space.features[column].name for column in move.columns if changed[column]]
        wait = {"months": plan.wait_months} if isinstance(move, Waiting) else {}
        steps.append({"features": names, "cost": terms[place], **wait})
    return {
        "status": plan.status,
        "cost": plan.cost,
        "lower_bound": None if plan.status == "impossible" else plan.lower_bound,
        "probability_before": plan.probability_before,
        "probability": plan.probability,
        "method": case.method,
        "options": case.options.to_dict(),
        "changes": {n: {"before": c.before, "after": c.after} for n, c in plan.changes.items()},
        "steps": steps,
    }


def _values(space: ActionSpace, row: Floats) -> dict[str, Any]:
    return {name: plain_value(space, i, row[i]) for i, name in enumerate(space.schema.names)}


def _strict(value: Any) -> Any:
    """In JSON's own types: a missing value is null, and infinity is text."""
    if isinstance(value, dict):
        return {str(key): _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_strict(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        return None if math.isnan(value) else str(value) if math.isinf(value) else value + 0.0
    return value if isinstance(value, str | int | None) else str(value)


def _spread(value: Any, depth: int = 0) -> str:
    flat = json.dumps(value, ensure_ascii=False, allow_nan=False)
    if not isinstance(value, dict | list) or len(flat) < 80 or depth == _DEPTH_SPREAD:
        return flat
    if isinstance(value, dict):
        keys = [json.dumps(key, ensure_ascii=False) + ": " for key in value]
        items = list(value.values())
    else:
        keys, items = [""] * len(value), value
    if depth == 2 and isinstance(value, dict) and not any(isinstance(i, dict) for i in items):
        return flat
    indent = "\n" + "  " * depth
    lines = (f"{indent}  {key}{_spread(i, depth + 1)}" for key, i in zip(keys, items, strict=True))
    return flat[0] + ",".join(lines) + indent + flat[-1]
