"""The verifier's own reading of the actions, against the checker and the costs that plans use."""

import os
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import treecourse as tc
from tests.ledger.support import explainer_for, names, read, rejected_rows
from tests.search.enumeration import COSTS
from tests.search.worlds import PLAIN_MODELS, RULES, make_world
from treecourse.actions.checker import is_legal
from treecourse.actions.copyable import Copyable
from treecourse.verifier.case_format import Case
from treecourse.verifier.claims import Wrong
from treecourse.verifier.plan_checks import PlanChecks
from treecourse.verifier.validation import validate

WORLDS = 4 * int(os.environ.get("TREECOURSE_EXAMPLES", "4"))


def random_edits(space, row, rng, count):
    """Legal moves, half of them with one raw value of somebody else's on top."""
    edits, copyable = np.repeat(row[None], count, axis=0), Copyable(space, row)
    for move in space.moves:
        theirs = rng.choice(space.reference, count)[:, move.columns]
        taken = rng.random(count) < 0.5
        edits[np.ix_(taken, move.columns)] = copyable.values(move, theirs)[taken]
    edits = space.with_derived(np.broadcast_to(row, edits.shape), edits)
    columns = rng.integers(len(row), size=count // 2)
    edits[range(count // 2), columns] = rng.choice(space.reference)[columns]
    return edits


def assert_same_verdicts(ex, row, cost, path, seed=0):
    ex.recourse(row, cost, max_changes=0).save(path)
    case, space = validate(Case, read(path)), ex._advisor.space
    before = space.schema.encode_row(row)
    edits = random_edits(space, before, np.random.default_rng(seed), 80)
    befores = np.broadcast_to(before, edits.shape)
    legal, decoded = is_legal(space, befores, edits), space.schema.decode(edits).astype(object)
    terms = space.cost_terms(befores, edits, cost)
    for place, values in enumerate(decoded.where(decoded.notna(), None).to_dict("records")):
        other = replace(case.other, values=values)
        checks = PlanChecks(replace(case, other=other), case.plan)
        if not legal[place]:
            with pytest.raises(Wrong):
                checks.actions()
            continue
        checks.actions()
        costs = [move.cost(cost) for move in checks._moves.values()]
        assert sum(costs) == pytest.approx(terms[place].sum(), abs=1e-13)
    return legal


@pytest.mark.parametrize("seed", range(WORLDS))
def test_random_worlds(seed, tmp_path):
    rules = {RULES[-seed % 8], *np.random.default_rng(seed).choice(RULES, 2)}
    world, path = (
        make_world(seed, PLAIN_MODELS[(seed + seed // 8) % 8], rules),
        tmp_path / "case.json",
    )
    if seed % 5 == 0:
        world.fit(seed + 1)
    ex = explainer_for(world)
    for number, row in enumerate(rejected_rows(world, 2)):
        cost = COSTS[(seed + number) % 4]
        assert set(assert_same_verdicts(ex, row, cost, path, seed)) == {True, False}
        ex.recourse(row, cost).save(path)
        result = tc.verify(path, world.models)
        assert result.ok and "proof" in names(result.checked), result


@pytest.mark.parametrize(
    "rule",
    [
        {"require": "1 < A + `b 2` <= 9 and a != 4"},
        {"require": "a in [1, 3, -2] or not `B_2` > 2"},
        {"require": "abs(a - `b 2`) / 2 < max(1, min (a, 2)) * -(-1)"},
        {"require": "a == `b 2`", "when": "grade not in ['Low']"},
        {"require": "grade >= 'fair'", "when": "3 <= a or flag == true"},
        {"require": "'good' > grade", "when": "a == -7 or `b 2` >= 1e0"},
        {"require": "not (a > 2 and grade == 'good')"},
    ],
)
def test_every_form_of_rule(rule, tmp_path):
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"a": rng.choice([-7, 0, 1, 2, 3, 4, 5], 80), "b 2": rng.integers(0, 6, 80)})
    model = DecisionTreeClassifier(random_state=0).fit(X, X.a > 4)
    X = X.assign(grade=rng.choice(["low", "fair", "good"], 80), flag=rng.random(80) < 0.3)
    features = {
        "A": {"change": "any", "special": [-7], "fillable": True},
        "grade": {"change": "any", "levels": ["low", "fair", "good"]},
    }
    ex = tc.Explainer(model, {"default": "any", "features": features, "rules": [rule]}, X, True)
    rows, path = X[X.a <= 4].groupby("a").head(1).iterrows(), tmp_path / "case.json"
    assert 0 < np.mean([assert_same_verdicts(ex, row, "percentile", path) for _, row in rows]) < 1
    assert tc.verify(tmp_path / "case.json", model).ok
