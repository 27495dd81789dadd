"""Every legal plan, listed one by one from the documented rules. Nothing here uses treecourse."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pandas as pd

from tests.search.worlds import HIGH_CODE, SPECIAL

COSTS = ["percentile", "max-percentile", "mad", "changes"]


def is_known(value):
    return isinstance(value, str) or not (math.isnan(value) or value in (SPECIAL, HIGH_CODE))


def percentile(values, value):
    return np.mean(values < value) + np.mean(values == value) / 2


def known_values(world, name):
    return np.array([value for value in world.X[name] if is_known(value)])


def sized(values, before, after, weight):
    """The three kinds of term for a move along a scale."""
    distance = np.abs(values - np.median(values))
    return {
        "percentile": weight * abs(percentile(values, after) - percentile(values, before)),
        "mad": weight * abs(after - before) / (np.median(distance) or distance.mean() or 1),
        "changes": weight,
    }


def jump(weight, cost=None):
    return {
        "percentile": weight * (0.5 if cost is None else cost),
        "mad": weight * (1 if cost is None else cost),
        "changes": weight,
    }


def goes_the_right_way(change, before, after):
    return {"any": True, "increase": after > before, "decrease": after < before}.get(change, False)


def number_moves(world, row, name, spec):
    values, own, weight = known_values(world, name), row[name], spec.get("weight", 1)
    step = Fraction(str(spec.get("step", 1)))
    reach = [*values, *spec.get("allowed", [])]
    for value in (float(k * step) for k in range(-2, 40)):
        if not spec.get("min", min(reach)) <= value <= spec.get("max", max(reach)):
            continue
        if value == own or value not in spec.get("allowed", [value]):
            continue
        if not is_known(own):
            if spec.get("fillable"):
                yield {name: value}, jump(weight)
            continue
        most = min(
            spec.get("max_change", 1e9), abs(own) * spec.get("max_change_percent", 1e9) / 100
        )
        most = spec.get("max_change", 1e9) if "max_change_percent" not in spec else most
        if abs(value - own) < spec.get("min_change", 0) - 1e-9:
            continue
        if goes_the_right_way(spec["change"], own, value) and abs(value - own) <= most + 1e-9:
            yield {name: value}, sized(values, own, value, weight)


def category_moves(world, row, name, spec):
    own, weight, order = row[name], spec.get("weight", 1), spec.get("levels")
    for level in world.X[name].cat.categories:
        if level == own or level not in spec.get("allowed", [level]):
            continue
        if "transitions" in spec and level not in spec["transitions"].get(own, []):
            continue
        terms = jump(weight, spec.get("cost"))
        if order:
            before, after = order.index(own), order.index(level)
            if not goes_the_right_way(spec["change"], before, after):
                continue
            if not spec.get("min_change", 0) <= abs(after - before) <= spec.get("max_change", 9):
                continue
            if "cost" not in spec:
                terms = sized(
                    np.array([order.index(v) for v in world.X[name]]), before, after, weight
                )
        yield {name: level}, terms


def group_moves(world, row, rule):
    names = rule.get("one_hot") or rule["thermometer"]
    own = tuple(row[name] for name in names)
    specs = [world.actions["features"][name] for name in names]
    weight = max(spec.get("weight", 1) for spec in specs)
    cost = rule.get("cost", max((spec["cost"] for spec in specs if "cost" in spec), default=None))
    for state in itertools.product([0, 1], repeat=len(names)):
        if "one_hot" in rule:
            is_legal = sum(state) == 1 or (sum(state) == 0 and rule["optional"])
            terms = jump(weight, cost)
        else:
            is_legal = list(state) == sorted(state, reverse=True)
            terms = sized(world.X[names].sum(axis=1).to_numpy(), sum(own), sum(state), weight)
            terms = terms if cost is None else jump(weight, cost)
        edits = {name: new for name, old, new in zip(names, own, state, strict=True) if old != new}
        changes = {name: world.actions["features"][name]["change"] for name in edits}
        if is_legal and edits:  # noqa: SIM102
            if all(goes_the_right_way(changes[name], row[name], edits[name]) for name in edits):
                yield edits, terms


def waits(world, row, time):
    for months in range(1, time["max_months"] + 1):
        edits = {name: row[name] + months for name in time["per_month"] if is_known(row[name])}
        edits |= {name: row[name] + months // 12 for name in time["per_year"] if months >= 12}
        if "months" in edits:
            stop = world.actions["features"].get("months", {}).get("max", math.inf)
            edits["months"] = min(edits["months"], max(stop, row["months"]))
        edits = {name: value for name, value in edits.items() if value != row[name]}
        price = months * time["cost_per_month"]
        if edits:
            yield edits, {"percentile": price, "mad": price, "changes": 1}


def moves_of(world, row):
    actions, moves, grouped = world.actions, {}, set()
    for rule in actions["rules"]:
        if names := rule.get("one_hot") or rule.get("thermometer"):
            grouped |= set(names)
            moves[names[0].split("_")[0]] = list(group_moves(world, row, rule))
    for name, spec in actions["features"].items():
        if name not in grouped and spec["change"] != "fixed":
            lister = category_moves if name == "grade" else number_moves
            moves[name] = list(lister(world, row, name, spec))
    if "time" in actions:
        moves["time"] = list(waits(world, row, actions["time"]))
    return moves


def breach(rule, row):
    quantities, excess = rule
    return max(excess(row), 0) if all(is_known(row[name]) for name in quantities) else 0


def keeps_to_keys(spec, old, new):
    """For a derived feature, a clock or a dummy, whose new value follows from something else."""

    def is_among(values):
        return any(abs(new - value) < 1e-9 for value in values)

    if new == old or not is_known(new) or abs(new - old) < 1e-9:
        return True
    distance = abs(new - old) - 1e-9 if is_known(old) else -1
    return (
        spec.get("min", new) - 1e-9 <= new <= spec.get("max", new) + 1e-9
        and not 0 <= distance < spec.get("min_change", 0) - 2e-9
        and distance <= spec.get("max_change", math.inf)
        and not distance > abs(old) * spec.get("max_change_percent", math.inf) / 100
        and is_among(spec.get("allowed", [new]))
        and is_among(spec.get("levels", [new]))
        and is_among(spec.get("transitions", {old: [new]}).get(old, []))
        and ("step" not in spec or new % spec["step"] == 0)
    )


def keeps_to_rules(world, before, after):
    specs = world.actions["features"]
    linked = set(specs) - {"cards", "debt", "income", "grade"}
    return all(
        breach(rule, after) <= breach(rule, before) + 1e-9 for rule in world.breaches
    ) and all(keeps_to_keys(specs[name], before[name], after[name]) for name in linked)


def recomputed(world, before, after):
    for name, (inputs, formula) in world.formulas.items():
        if all(is_known(after[i]) for i in inputs) and any(after[i] != before[i] for i in inputs):
            after[name] = formula(after)
    return after


def as_model_input(world, rows):
    frame = pd.DataFrame(rows, columns=world.X.columns)
    return frame.astype({name: world.X[name].dtype for name in ["grade"] if name in frame})


def probability(world, rows):
    frame = as_model_input(world, rows)
    return np.min([model.predict_proba(frame)[:, world.desired] for model in world.models], axis=0)


def accepted(world, rows):
    if world.threshold is not None:
        return probability(world, rows) >= world.threshold
    frame = as_model_input(world, rows)
    return np.all([model.predict(frame) == world.desired for model in world.models], axis=0)


def every_plan(world, row, follow=recomputed):
    """One line per legal plan, doing nothing first: its row, moves, costs and verdict.

    `follow` completes an edited row, or gives None for one that is not allowed.
    """
    row, moves, lines = dict(row), moves_of(world, row), []
    for choice in itertools.product(*([None, *options] for options in moves.values())):
        made = {name: one for name, one in zip(moves, choice, strict=True) if one}
        after = row.copy()
        for edits, _ in made.values():
            after |= edits
        after = follow(world, row, after)
        if after is not None and keeps_to_rules(world, row, after):
            line = {c: sum(terms[c] for _, terms in made.values()) for c in jump(1)}
            line["max-percentile"] = max((t["percentile"] for _, t in made.values()), default=0)
            lines.append(line | {"row": after, "moves": frozenset(made), "count": len(made)})
    plans = pd.DataFrame(lines)
    return plans.assign(accepted=accepted(world, list(plans.row)))


def line_of(plans, row):
    """The listed plan that gives this row, bit for bit."""
    key = [None if value != value else value for value in dict(row).values()]
    same = [[None if v != v else v for v in other.values()] == key for other in plans.row]
    assert any(same), f"not a legal plan: {dict(row)}"
    return plans[same].iloc[0]


def distance(world, rows):
    """From each row to the nearest accepted row of the reference."""
    others = world.X[accepted(world, world.X)]
    gaps = np.zeros((len(rows), len(others)))
    for name in world.X:
        values = known_values(world, name)
        distinct = {str(value): value for value in [*(row[name] for row in rows), *others[name]]}
        is_amount = name != "grade" and "levels" not in world.actions["features"].get(name, {})
        shares = {
            key: percentile(values, value) if is_amount and is_known(value) else np.nan
            for key, value in distinct.items()
        }
        ours = np.array([str(row[name]) for row in rows])
        theirs = np.array([str(value) for value in others[name]])
        gap = np.abs(np.subtract.outer([shares[k] for k in ours], [shares[k] for k in theirs]))
        gaps = np.maximum(gaps, np.where(np.isnan(gap), 0.5 * (ours[:, None] != theirs), gap))
    return gaps.min(axis=1, initial=np.inf)
