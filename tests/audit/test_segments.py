"""Who is stuck: planted segments are found, none is made up, and proofs hold under enumeration."""

import json
import math
import os
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.tree import DecisionTreeClassifier

import treecourse as tc
from tests.audit.world import leave_undecided
from tests.search.enumeration import every_plan
from tests.search.worlds import PLAIN_MODELS, RULES, make_world
from treecourse.advice.anybody import Values
from treecourse.advice.options import SearchOptions
from treecourse.audit import people
from treecourse.audit.segment_proofs import nobody_has_a_plan, within_reach
from treecourse.audit.segment_rules import covered
from treecourse.runs import audit_runs

EXAMPLES = int(os.environ.get("TREECOURSE_EXAMPLES", "4"))
ACTIONS = {
    "default": "fixed",
    "features": {
        "pay": {"change": "increase"},
        "late": {"label": "Late payments"},
        "tenure": {"label": "Time in the job", "unit": "months"},
    },
}


@cache
def book(n_rows=1500):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        rng.integers(0, 10, (n_rows, 4)), columns=["pay", "late", "tenure", "cards"]
    )
    return table.assign(
        score=np.where(rng.random(n_rows) < 0.1, np.nan, rng.integers(0, 5, n_rows))
    )


def explainer(is_barred, actions=ACTIONS, **options):
    """Those who are not barred need pay of 6, which anybody can reach."""
    table = book()
    model = DecisionTreeClassifier(random_state=0).fit(table, (table.pay >= 6) & ~is_barred)
    return tc.Explainer(model, actions, table, True, **options)


@cache
def planted():
    table = book()
    return explainer((table.late >= 8) | ((table.tenure <= 2) & (table.cards >= 6)))


def test_planted_segments_are_found_counted_and_proved(tmp_path):
    audit = planted().audit(book(), budget=None)
    found = audit.segments
    assert found.rule.tolist() == [
        "Late payments is at least 8",
        "Time in the job is at most 2 months, and cards is at least 6",
    ]
    assert found.proved.all() and found.rejected.equals(found.without_recourse)
    assert found.limit[0] == "Late payments: fixed" and found.opens[0] > 0.8 * found.tried[0]
    assert found.examined[0] == math.ceil(audit.summary["rejected"] / 2)
    assert 0.4 < found.rejected[0] / (book().late >= 8).sum() < 0.6  # the half that was held out
    audit.save_json(tmp_path / "audit.json")
    assert tc.Audit.load(tmp_path / "audit.json").segments.equals(found)
    assert tc.verify(tmp_path / "audit.json").ok
    edited = json.loads((tmp_path / "audit.json").read_text())
    edited["segments"]["rules"][0]["without_recourse"] -= 1
    (tmp_path / "audit.json").write_text(json.dumps(edited))
    assert "samples" in {claim.name for claim in tc.verify(tmp_path / "audit.json").failed}
    assert "Late payments is at least 8" in repr(audit)
    assert "Proved for anybody in it" in audit._repr_html_()
    assert planted().audit(book(), decide_only=True).segments.empty


def test_a_gap_and_a_knock_out():
    policy = {"declines": [{"when": "cards > 7", "code": "K1", "text": "Too many cards"}]}
    found = explainer(book().score.isna(), policy=policy).audit(book(), budget=None).segments
    assert found.rule.tolist() == ["cards is at least 8", "score is missing"]
    assert found.limit[0] == "The policy's knock-out K1: Too many cards"
    assert found.proved.all()


def test_a_knock_out_is_not_hidden_in_a_wider_rule():
    table, policy = book(), {"declines": [{"when": "late >= 9", "code": "K1"}]}
    is_barred = (table.late >= 6) & ~((table.cards == 4) & (table.score == 2))
    found = explainer(is_barred, policy=policy).audit(table, budget=None).segments
    assert found.rule.tolist() == ["Late payments is at least 6", "Late payments is at least 9"]
    assert found.proved.tolist() == found.is_knock_out.tolist() == [False, True]


def test_a_rule_that_has_exceptions_is_only_a_count():
    table = book()
    audit = explainer((table.late >= 7) & ~((table.cards == 4) & (table.score == 2))).audit(
        table, budget=None
    )
    [found] = audit.segments.itertuples()
    assert found.rule == "Late payments is at least 7" and not found.proved
    assert "A count;" in audit._repr_html_() and "proved that nobody" not in repr(audit)


def by_lot(when, seed=0):
    """An audit of those with too little pay, some of whom a knock-out on a lot declines."""
    table = book().assign(lot=np.random.default_rng(seed).permutation(len(book())))
    model = DecisionTreeClassifier().fit(table, table.pay >= 6)
    ex = tc.Explainer(model, ACTIONS, table, True, policy={"declines": [{"when": when}]})
    return ex.audit(table[table.pay < 6], budget=None, sample=5)


def test_a_segment_that_is_only_mostly_stuck():
    [found] = by_lot("late >= 7 and abs(lot / 3 - round(lot / 3)) > 0.1").segments.itertuples()
    assert found.rule == "Late payments is at least 7" and not found.proved
    assert 0.5 < found.ci_low < found.without_recourse / found.rejected < 0.86


def test_when_all_the_rejected_are_stuck_they_are_told_from_the_accepted():
    table = book().assign(pay=9)
    found = explainer(book().late >= 8).audit(table).segments
    assert found.rule.tolist() == ["Late payments is at least 8"]


def test_none_planted_none_reported():
    assert explainer(book().late > 99).audit(book(), budget=None).segments.empty
    for seed in range(EXAMPLES):  # stuck by lot, in a way that no short rule describes
        audit = by_lot("abs(lot / 2 - round(lot / 2)) > 0.1", seed)
        assert 0.4 < audit.summary["rejected_with_recourse"] < 0.6 and audit.segments.empty


def test_the_unknown_are_not_stuck(monkeypatch):
    leave_undecided(monkeypatch, lambda rows: rows[:, 1] >= 8)
    found = planted().audit(book(), budget=None).segments
    assert not found.rule.str.contains("at least 8").any() and len(found) == 1
    assert found.without_recourse[0] + found.unknown[0] == found.rejected[0]


def test_a_sample_is_called_one_and_does_not_depend_on_the_chunks(monkeypatch):
    monkeypatch.setattr(people, "_MOST_PEOPLE", 300)
    whole = planted().audit(book(), budget=None, sample=40)
    monkeypatch.setattr(audit_runs, "_ROWS_AT_A_TIME", 350)
    in_parts = planted().audit(book(), budget=None, sample=40)
    assert json.dumps(whole.to_dict()) == json.dumps(in_parts.to_dict())
    assert whole.segments.examined[0] == 225
    assert "counted in another of 225" in " ".join(repr(whole).split())
    assert "a seeded sample of 40 of the" in " ".join(repr(whole).split())


def random_rule(rng, space, row):
    """One that holds for the row."""
    rule = {}
    for feature in space.features:
        own = row[feature.index]
        if feature.column.levels is not None or not feature.is_known(row[[feature.index]])[0]:
            rule[feature.index] = Values(others=(own,))
        elif rng.random() < 0.9:
            below, above = rng.choice([0, 0, 0, 1, np.inf], 2)
            rule[feature.index] = Values(own - below, own + above, (np.nan,) * rng.integers(2))
    return rule


@pytest.mark.filterwarnings("ignore::treecourse.TreecourseWarning")
@pytest.mark.parametrize("seed", range(2 * EXAMPLES))
def test_the_box_holds_every_listed_plan(seed):
    rng = np.random.default_rng(seed)
    world = make_world(seed, PLAIN_MODELS[seed % 8], tuple(rng.choice(RULES, 2)))
    advisor = tc.Explainer(
        world.models[0], world.actions, world.X, world.desired, threshold=world.threshold
    )._advisor
    space = advisor.space
    for place in rng.choice(len(world.X) - 2, 3):
        plans = every_plan(world, world.X.iloc[[place]].to_dict("records")[0])
        for cost in ("percentile", "max-percentile", "mad", "changes"):
            budget = float(rng.choice(plans[cost]))  # so that some plan lies on the edge
            options, own = SearchOptions(cost, budget), plans[plans[cost] <= budget]
            rule = random_rule(rng, space, space.reference[place])
            box = {
                f.index: within_reach(space, f, rule.get(f.index), options) for f in space.features
            }
            rows = space.schema.encode(pd.DataFrame(list(own.row))).values
            for column, values in box.items():
                cells = rows[:, column]
                is_in_range = (values.low <= cells) & (cells <= values.high)
                assert (is_in_range | covered(space.features, {column: values}, rows)).all()
            if own.accepted.any():
                assert not nobody_has_a_plan(advisor, rule, options, 1e7)


@pytest.mark.parametrize("seed", range(EXAMPLES))
def test_proofs_agree_with_a_list_of_everybody(seed):
    """Without a budget or rules the box is exact, so there is a proof just where one is due."""
    rng = np.random.default_rng(seed)
    grid = pd.DataFrame(product(range(6), range(6), [*range(4), np.nan]), columns=[*"abc"])
    signal = grid.a - grid.b + grid.c.fillna(rng.integers(-3, 6)) + rng.normal(size=len(grid))
    model = DecisionTreeClassifier(max_depth=5, random_state=0).fit(grid, signal > 3)
    actions = {"default": "fixed", "features": {"a": {"change": "increase", "max_change": 1}}}
    policy = {"declines": [{"when": "a + b < 3"}]}
    advisor = tc.Explainer(model, actions, grid, True, policy=policy)._advisor
    further = grid.assign(a=np.minimum(grid.a + 1, 5))
    works = np.any([model.predict(one) & (one.a + one.b >= 3) for one in (grid, further)], axis=0)
    proofs = []
    for a, b in product(range(5), range(1, 6)):
        for rule in (
            {0: Values(0, a), 1: Values(b, b)},
            {0: Values(a, a), 1: Values(b, b), 2: Values(others=(np.nan,))},
        ):
            proofs.append(nobody_has_a_plan(advisor, rule, SearchOptions(), 1e8))
            inside = covered(advisor.space.features, rule, grid.to_numpy())
            assert proofs[-1] == (not works[inside].any())
    assert any(proofs) and not all(proofs)


def test_several_models_and_an_average():
    from sklearn.ensemble import VotingClassifier

    table = book().fillna(0)
    labels = (table.pay >= 6) & (table.late < 8)
    members = [
        ("tree", DecisionTreeClassifier(random_state=0)),
        ("boost", GradientBoostingClassifier(n_estimators=5, learning_rate=1.0, max_depth=2)),
    ]
    average = VotingClassifier(members, voting="soft").fit(table, labels)
    for model in (average, [one.fit(table, labels) for _, one in members]):
        audit = tc.Explainer(model, ACTIONS, table, True).audit(table, budget=None, sample=50)
        assert audit.segments.rule.tolist() == ["Late payments is at least 8"]
        assert audit.segments.proved.all()
        assert audit.directions.lowers_score.tolist() == [False]
