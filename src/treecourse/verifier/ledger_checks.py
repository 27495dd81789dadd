"""Re-adding a ledger."""

import math
import sys
from collections import defaultdict

from treecourse.verifier.case_format import Case, SavedLedger
from treecourse.verifier.claims import require


def check_trees(ledger: SavedLedger) -> None:
    require(len({e.tree for e in ledger.by_tree}) == len(ledger.by_tree), "a tree is listed twice")
    for entry in ledger.by_tree:
        tree, difference = f"tree {entry.tree}", entry.other_leaf_value - entry.leaf_value
        _same(f"the contribution of {tree}", entry.contribution, difference)
        parting = entry.feature, entry.split, entry.split_holds_for
        if entry.leaf == entry.other_leaf:
            require(difference == 0, f"{tree} has two values for one leaf")
            require(parting == (None,) * 3, f"{tree} has a deciding split, but only one leaf")
        else:
            require(None not in parting, f"{tree} has two leaves, but no deciding split")


def check_totals(ledger: SavedLedger) -> None:
    own = [ledger.bias, *(entry.leaf_value for entry in ledger.by_tree)]
    other = [ledger.bias, *(entry.other_leaf_value for entry in ledger.by_tree)]
    _same("score", ledger.score, math.fsum(own))
    _same("other_score", ledger.other_score, math.fsum(other))
    _same("gap", ledger.gap, ledger.other_score - ledger.score)
    # Each subtraction and each total was rounded once.
    rounding = 2 * sys.float_info.epsilon * math.fsum(map(abs, own + other))
    for name, entries in (("trees", ledger.by_tree), ("features", ledger.by_feature)):
        total = math.fsum(entry.contribution for entry in entries)
        require(
            abs(total - ledger.gap) <= rounding,
            f"the {name} add up to {total!r}, but the gap is {ledger.gap!r}",
        )


def check_features(case: Case) -> None:
    ledger, other = case.ledger, case.other.values
    names = [column.name for column in case.columns[: case.model.n_columns]]
    listed = [entry.feature for entry in ledger.by_feature]
    is_complete = sorted(listed) == sorted([*names, *ledger.computed])
    require(is_complete, "the features listed are not the model's columns")
    for name, sources in ledger.computed.items():
        is_sound = name not in names and set(sources) <= set(names)
        require(is_sound, f"{name!r} is not computed from the model's columns")
    booked = defaultdict(list)
    for tree in ledger.by_tree:
        if tree.feature is not None:
            booked[tree.feature].append(tree.contribution)
    for entry in ledger.by_feature:
        name, amounts = entry.feature, booked.pop(entry.feature, [])
        _same(f"the contribution of {name!r}", entry.contribution, math.fsum(amounts))
        _same(f"the number of trees of {name!r}", entry.trees, len(amounts))
        sources = ledger.computed.get(name, [name])
        if other is not None and all(case.row.get(one) == other.get(one) for one in sources):
            is_idle = not amounts and not entry.effect_if_changed_alone
            require(is_idle, f"{name!r} counts, though both rows have the same value of it")
    require(not booked, f"trees are booked to unknown features: {sorted(booked)!r}")


def check_sides(case: Case) -> None:
    """That each score is on the side of the cutoff that the case says."""
    ledger, status = case.ledger, case.plan and case.plan.status
    cutoff, tolerance = float(ledger.cutoff), ledger.cutoff_tolerance
    if case.other.kind == "comparator" or status in ("accepted", "optimal", "feasible"):
        theirs = cutoff if ledger.other_cutoff is None else float(ledger.other_cutoff)
        require(
            ledger.other_score >= theirs - tolerance,
            f"the score {ledger.other_score!r} is said to be accepted, below the cutoff {theirs!r}",
        )
    if status not in (None, "accepted") and not (case.policy and case.policy.declined_by):
        require(
            ledger.score <= cutoff + tolerance,
            f"the score {ledger.score!r} is said to be rejected, above the cutoff {cutoff!r}",
        )


def _same(what: str, stated: float, found: float) -> None:
    require(stated == found, f"{what} is given as {stated!r}, but comes to {found!r}")
