"""Where the model misbehaves, against a list of everybody and every move."""

import os
from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import treecourse as tc
from treecourse.actions import programs
from treecourse.actions.programs import Op
from treecourse.actions.trends import Trend, trend_of
from treecourse.advice.differences import Differences, anybody_in
from treecourse.models.decision import Decision

pytestmark = pytest.mark.filterwarnings("ignore::treecourse.TreecourseWarning")

EXAMPLES = int(os.environ.get("TREECOURSE_EXAMPLES", "4"))
GRID = pd.DataFrame(product(range(1, 9), range(6), range(4)), columns=["pay", "debt", "age"])
ACTIONS = {
    "default": "fixed",
    "features": {"pay": {"change": "increase", "max_change": 3}, "debt": {"change": "decrease"}},
}
RATIO = {"rules": [{"derive": "ratio", "formula": "debt / pay"}]}


def with_ratio(table):
    return table.assign(ratio=table.debt / table.pay)


def moved(table, name):
    """The table after each allowed move of a feature; one that is not allowed moves nobody."""
    for step in (1, 2, 3) if name == "pay" else range(-5, 0):
        new = table[name] + step
        after = table.assign(**{name: new.where(new.between(0, 8), table[name])})
        yield with_ratio(after) if "ratio" in table else after


def dipping(table):
    return (table.pay - table.debt >= 1) & ~((table.pay == 7) & (table.age == 2))


def test_a_planted_dip_is_shown_and_counted(tmp_path):
    model = DecisionTreeClassifier(random_state=0).fit(GRID, dipping(GRID))
    audit = tc.Explainer(model, ACTIONS, GRID, True).audit(GRID)
    pay, debt = audit.directions.itertuples()
    turned = dipping(GRID) & (GRID.age == 2) & GRID.pay.between(4, 6)
    assert (pay.lowers_score, pay.turned, pay.undecided) == (True, turned.sum(), 0)
    assert pay.examined == audit.summary["accepted"] and pay.is_worst
    assert turned[pay.real["row"] - 1] and pay.real["new"] == 7 and pay.real["person"] == {}
    assert (debt.lowers_score, debt.turned, debt.real) == (False, 0, None)
    assert "from 100.0% to 0.0% (the worst possible)" in audit._repr_html_()
    audit.save_json(tmp_path / "audit.json")
    assert tc.Audit.load(tmp_path / "audit.json").directions.equals(audit.directions)


def test_a_dip_that_no_applicant_meets_is_found():
    model = DecisionTreeClassifier(random_state=0).fit(GRID, dipping(GRID))
    found = (
        tc.Explainer(model, ACTIONS, GRID, True).audit(GRID[GRID.age != 2]).directions.loc["pay"]
    )
    assert found.lowers_score and found.turned == 0 and found.real is None
    person = pd.DataFrame([found.made_up["person"]])
    assert (
        model.predict(person)[0] and not model.predict(person.assign(pay=found.made_up["new"]))[0]
    )


def test_an_example_that_the_model_denies_is_left_undecided(monkeypatch):
    def deny(*arguments):
        raise tc.ModelError("It disagrees.")

    model = DecisionTreeClassifier(random_state=0).fit(GRID, dipping(GRID))
    ex = tc.Explainer(model, ACTIONS, GRID, True)
    monkeypatch.setattr(Decision, "check_against_live", deny)
    monkeypatch.setattr("treecourse.audit.turning.accepts", lambda _, rows, *more: rows[:, 0] > 0)
    found = ex.audit(GRID).directions.loc["pay"]
    assert found.lowers_score is None and found.why_undecided
    assert found.turned == 0 and found.undecided > 0


def test_monotone_constraints_are_proved_through_a_ratio_but_a_knock_out_turns_people():
    table = with_ratio(GRID)
    labels = table.pay - 2 * table.ratio + np.random.default_rng(0).normal(size=len(table)) > 2
    model = HistGradientBoostingClassifier(
        max_iter=30, monotonic_cst=[1, -1, 0, -1], min_samples_leaf=2
    )
    policy = {"declines": [{"when": "pay > 7"}]}
    ex = tc.Explainer(model.fit(table, labels), ACTIONS | RATIO, table, True, policy=policy)
    found = ex.audit(table).directions
    assert found.lowers_score.tolist() == [False, False]
    turned = (model.predict(table) & table.pay.between(5, 7)).sum()
    assert found.turned.tolist() == found.by_policy.tolist() == [turned, 0]


@pytest.mark.parametrize("seed", range(3 * EXAMPLES))
def test_the_largest_drop_is_that_of_a_list_of_everybody(seed):
    rng = np.random.default_rng(seed)
    table = GRID.assign(age=GRID.age.replace(3, np.nan if seed % 2 else 3))
    table, actions = (with_ratio(table), ACTIONS | RATIO) if seed % 3 else (table, ACTIONS)
    noise = rng.choice([0, 0.3, 2]) * rng.normal(size=len(table))
    target = table.pay - table.debt + table.age.fillna(-2) - 3 * table.debt / table.pay + noise
    model = DecisionTreeRegressor(max_depth=int(rng.integers(2, 6)), random_state=0)
    model = model if seed % 2 else GradientBoostingRegressor(n_estimators=6, random_state=0)
    sign, desired = [(1, "high"), (1, "high"), (-1, "low")][rng.integers(3)]
    ex = tc.Explainer(model.fit(table, sign * target), actions, table, desired, threshold=0.25)
    advisor, found = ex._advisor, ex.audit(table, sample=200).directions
    [forest], before = advisor.decision.forests, sign * model.predict(table)
    for move in advisor.space.moves:
        after = sign * np.array([model.predict(one) for one in moved(table, move.name)])
        largest, own = (before - after).max(), found.loc[move.name]
        differences = Differences(advisor.space, move, anybody_in(advisor.space))
        rows, is_proved = differences.largest_drop(forest, 1e9)
        drop = 0.0 if rows is None else -np.diff(forest.score(rows))[0]
        assert is_proved and drop == pytest.approx(largest, abs=1e-9)
        assert not (differences.is_in_order(forest) and largest > 1e-9)
        assert own.lowers_score == (largest > 1e-9)
        assert own.turned == ((before >= sign * 0.25) & (after < sign * 0.25).any(axis=0)).sum()


def test_levels_dummies_and_waiting():
    table = GRID.assign(grade=np.array(["low", "fair", "good", "best"])[GRID.age], months=GRID.debt)
    table = table.assign(some=(table.pay > 2) * 1, much=(table.pay > 5) * 1)[
        ["grade", "months", "some", "much"]
    ]
    actions = {
        "default": "fixed",
        "features": {
            "grade": {"change": "increase", "levels": ["low", "fair", "good", "best"]},
            **{name: {"change": "increase"} for name in ("some", "much")},
        },
        "rules": [{"thermometer": ["some", "much"], "label": "Savings"}],
        "time": {"max_months": 2, "cost_per_month": 0.1, "per_month": {"months": 1}},
    }
    fine = (GRID.age >= 1) & (table.months >= 2) & (table.some == 1)
    dips = {
        "grade": table.grade == "best",
        "Savings": table.much == 1,
        "Waiting": table.months == 5,
        None: table.months < 0,
    }
    for label, dip in dips.items():
        encoder = make_column_transformer((OneHotEncoder(), ["grade"]), remainder="passthrough")
        model = make_pipeline(encoder, DecisionTreeClassifier(random_state=0)).fit(
            table, fine & ~dip
        )
        ex = tc.Explainer(model, actions, table, True)
        for applicants in (table, table[(GRID.age == 0) & (GRID.pay == 1)]):
            found = ex.audit(applicants, sample=200).directions.set_index("label")
            assert found.lowers_score.to_dict() == {one: one == label for one in list(dips)[:3]}


def test_a_ratio_that_a_pipeline_makes():
    def add(table):
        return table.assign(ratio=table["debt"] / table["pay"])[["ratio", "age"]]

    for labels, lowers in ((GRID.debt / GRID.pay < 0.7, False), (GRID.debt / GRID.pay > 0.7, True)):
        model = make_pipeline(FunctionTransformer(add), DecisionTreeClassifier()).fit(GRID, labels)
        found = tc.Explainer(model, ACTIONS, GRID, True).audit(GRID, sample=200).directions
        assert found.lowers_score.tolist() == [lowers] * 2 and found.turned.all() == lowers


def test_a_multiclass_booster():
    labels = np.where(dipping(GRID), 2, GRID.age % 2)
    model = HistGradientBoostingClassifier(max_iter=10, learning_rate=0.5, min_samples_leaf=1)
    found = tc.Explainer(model.fit(GRID, labels), ACTIONS, GRID, 2).audit(GRID).directions
    others = np.any([model.predict(one) != 2 for one in moved(GRID, "pay")], axis=0)
    assert found.turned["pay"] == ((model.predict(GRID) == 2) & others).sum() > 0
    assert found.lowers_score["pay"]


def test_protected_features_are_counted_both_ways():
    table = GRID.assign(sex=GRID.index % 2, old=(GRID.age > 1) * 1)
    columns = ["pay", "debt", "old"]
    model = DecisionTreeClassifier().fit(table[columns], table.pay - table.debt > 2 * table.old)
    actions = ACTIONS | {"rules": [{"derive": "old", "formula": "min(max(age - 1, 0), 1)"}]}
    audit = tc.Explainer(model, actions, table, True, policy={"protected": ["age", "sex"]}).audit(
        table
    )
    now, other = (model.predict(one[columns]) for one in (table, table.assign(old=1 - table.old)))
    counts = audit.protected[["is_read", "to_rejected", "to_accepted", "undecided"]]
    assert counts.loc["age"].tolist() == [True, (now & ~other).sum(), (~now & other).sum(), 0]
    assert counts.loc["sex"].tolist() == [False, 0, 0, 0] and (now != other).any()
    assert "A protected feature alone changes some decisions: age." in audit._repr_html_()


def test_a_known_trend_holds_on_random_formulas():
    rng, known = np.random.default_rng(0), 0
    unary = [Op.ABS, Op.ROUND, Op.FLOOR, Op.SQRT, Op.LOG, Op.EXP, Op.POSITIVE, Op.IS_MISSING]
    binary = [op for op in Op if Op.ADD <= op <= Op.MAX or Op.POWER <= op <= Op.FILL]

    def formula(depth):
        if not depth or rng.random() < 0.2:
            return (
                programs.value(c)
                if (c := rng.integers(3)) < 2
                else programs.constant(rng.integers(-2, 3))
            )
        ops, count = [(unary, 1), (binary, 2), (binary, 2), ([Op.WHERE], 3)][rng.integers(4)]
        return programs.apply(
            ops[rng.integers(len(ops))], *(formula(depth - 1) for _ in range(count))
        )

    for _ in range(150 * EXAMPLES):
        program, lows = formula(3), rng.integers(-4, 3, 2)
        trends = [Trend(1, lows[0], lows[0] + 3), Trend(0, lows[1], lows[1] + 3)]
        trend = trend_of(program, lambda step, trends=trends: trends[step.column])
        rows = np.array(list(product(np.arange(7) / 2, [*np.arange(7) / 2, np.nan]))) + lows
        values = programs.run(program, rows).reshape(7, 8)
        assert not ((values < trend.low) | (values > trend.high)).any(), program
        if trend.way is not None:
            known += trend.way != 0
            assert (np.isnan(values) == np.isnan(values[0])).all(), program
            rises, falls = (values[1:] > values[:-1]).any(), (values[1:] < values[:-1]).any()
            assert not (rises and trend.way <= 0) and not (falls and trend.way >= 0), program
    assert known > 10 * EXAMPLES
