"""The language of formulas and rules, on cases whose answer can be seen by eye."""

import json
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import treecourse as tc
from tests.search.support import GRID, tree_for, verified
from treecourse.actions.binding import bind
from treecourse.actions.reach import reach_of

NAN, INF = np.nan, np.inf
JOBS = pd.DataFrame(
    [(job, tenure, age) for job in range(3) for tenure in range(8) for age in range(20, 30)],
    columns=["job", "tenure", "age"],
    dtype=float,
)
TABLE = pd.DataFrame(
    {
        "x": [4, -7, NAN, INF, 0],
        "log": [1.0, 2, 3, 4, 5],
        "before": [0.0, 1, 0, 1, 0],
        "grade": ["low", "fair", None, "good", "low"],
        "y": 99.0,
    }
)
NEEDS_EIGHT = tree_for(GRID, GRID.a >= 8)


def bound(*rules, table=TABLE, **features):
    actions = {"default": "fixed", "special": [-7], "features": features, "rules": list(rules)}
    return bind(tc.Actions.from_dict(actions), [], table)


@pytest.mark.filterwarnings("ignore:.*does not give the reference")
@pytest.mark.parametrize(
    ("formula", "values"),  # once `log` has risen by 1; 99 is the value that is left alone
    [
        ("-log ** 2 + 2 ** -1 + 2 ** 3 ** 0", [-1.5, -6.5, -13.5, -22.5, -33.5]),
        ("log(log) * before + (log - before(log))", [1, 1 + np.log(3), 1, 1 + np.log(5), 1]),
        ("x + log", [6, 99, 99, 99, 6]),
        ("min(x, 10) + log", [6, 99, 99, 15, 6]),
        ("default(x, 0.5) + log", [6, 3.5, 4.5, 99, 6]),
        ("default(x / x, log)", [1, 3, 4, 5, 6]),
        ("if(before == 1, log, x)", [4, 3, 99, 5, 0]),
        ("if(x > 1, log, 0)", [2, 99, 99, 5, 0]),
        ("if(x > 1 or log == 3, log, 0)", [2, 3, 99, 5, 0]),
        ("if(missing(x), log, 0)", [0, 3, 4, 0, 0]),
        ("if(x == -7, log, 0)", [0, 3, 0, 0, 0]),
        ("before(x) * 0 + log", [2, 99, 99, NAN, 6]),
        ("lookup(grade, {'low': 1, 'GOOD': -2}, 0) * log", [2, 0, 0, -10, 6]),
        ("lookup(x, {-7: 1, 4: 2}, 3) * log", [4, 3, 12, 15, 18]),
        ("bands(x, [0, 4], [1, 2, 3]) * log", [4, 99, 99, 15, 6]),
        ("clip(log, 3, 5) + floor(log / 4) + ceil(log / 4) + round(log / 4)", [4, 5, 7, 9, 10]),
    ],
)
def test_what_a_formula_gives(formula, values):
    space = bound({"derive": "y", "formula": formula})
    after = space.reference.copy()
    after[:, space.schema.index("log")] += 1
    found = space.with_derived(space.reference, after)[:, space.schema.index("y")]
    np.testing.assert_allclose(found, values, rtol=1e-15)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("x ^ 2", "write ** for a power"),
        ("logg(x)", "Did you mean 'log'?"),
        ("clip(x, 1)", "clip is written clip(x, low, high)"),
        ("abs([1])", "abs is written abs(x)"),
        ("before(x + 1)", "before is written before(name)"),
        ("1 if x > 0 else 2", "write if(condition, then, otherwise)"),
        ("if(x, 1, 2)", "a comparison is needed"),
        ("(x > 1) * 2", "write if(condition, 1, 0)"),
        ("y + x", "write before(name) for its value before the plan"),
        ("before(y) + 1", "no plan recomputes it"),
        ("before(grade) + x", "holds text"),
        ("if(grade > before(grade), 1, 0)", "needs `levels`"),
        ("if(grade == before(x), 1, 0)", "or with its own before()"),
        ("lookup(grade, {'lwo': 1}, 0)", "Did you mean 'low'?"),
        ("lookup(grade, {'low': 1, 'Low': 2}, 0)", "listed twice"),
        ("lookup(grade, {'low': x}, 0)", "lists levels and numbers"),
        ("lookup(grade, {'low': 1}, x)", "for anything not listed"),
        ("lookup(x + 1, {'low': 1}, 0)", "only a category"),
        ("bands(x, [2, 1], [1, 2, 3])", "must rise"),
        ("bands(x, [1, 2], [1, 2])", "2 edge(s) make 3 bands"),
        ("bands(x, [log], [1, 2])", "plain numbers"),
        ("default(" * 25 + "x" + ", log)" * 25, "limit of 20,000 operations"),
        ("x" + " ** x" * 40, "nested deeper"),
    ],
)
def test_mistakes_are_named(formula, message):
    with pytest.raises(tc.ActionsError, match=re.escape(message)):
        bound({"derive": "y", "formula": formula})


@pytest.mark.filterwarnings("ignore:.*does not give the reference")
@pytest.mark.parametrize(
    "text", ["default(" + "x + " * 240 + "x, 0)", "if(" + "x > 1 or " * 120 + "x > 2, 1, 0)"]
)
def test_the_longest_expressions_bind(text):
    space = bound({"derive": "y", "formula": text}, {"require": f"{text} <= 1"})
    assert len(space.derived) == len(space.requirements) == 1


def test_age_rises_with_years_at_the_address(tmp_path):
    rule = {"derive": "age", "formula": "before(age) + tenure - before(tenure)"}
    actions = {"features": {"tenure": "increase"}, "rules": [rule]}
    model = tree_for(JOBS, (JOBS.tenure >= 5) & (JOBS.age <= 26))
    plan = verified(model, actions, JOBS, {"job": 0, "tenure": 2, "age": 22}, tmp_path)
    assert (plan.row["tenure"], plan.row["age"], plan.n_changes) == (5, 25, 1)
    assert plan.cost == pytest.approx(3 / 8)
    assert plan.safe_ranges["tenure"] == (5, 6)
    older = verified(model, actions, JOBS, {"job": 0, "tenure": 2, "age": 24}, tmp_path)
    assert older.status == "impossible"


def test_a_rule_ties_two_features_that_are_both_changeable(tmp_path):
    rule = {"require": "age - before(age) >= tenure - before(tenure)"}
    actions = {"features": {"tenure": "increase", "age": "increase"}, "rules": [rule]}
    model = tree_for(JOBS, JOBS.tenure >= 5)
    plan = verified(model, actions, JOBS, {"job": 0, "tenure": 2, "age": 22}, tmp_path)
    assert (plan.row["tenure"], plan.row["age"], plan.n_changes) == (5, 25, 2)


def test_a_new_job_resets_tenure_and_waiting_builds_it_up(tmp_path):
    formula = "if(job != before(job), 0, before(tenure)) + age - before(age)"
    actions = {"features": {"job": "any"}, "rules": [{"derive": "tenure", "formula": formula}]}
    model, row = tree_for(JOBS, (JOBS.job == 2) & (JOBS.tenure >= 2)), JOBS.iloc[50]
    stuck = verified(model, actions, JOBS, row, tmp_path)
    assert (row.tenure, stuck.status) == (5, "impossible")
    actions["time"] = {"max_months": 36, "per_year": {"age": 1}}
    for tenure in (5, NAN):
        plan = verified(model, actions, JOBS, dict(row) | {"tenure": tenure}, tmp_path)
        assert (plan.row["job"], plan.row["tenure"], plan.wait_months) == (2, 2, 24)
    explainer = tc.Explainer(model, actions | {"default": "fixed"}, JOBS, True)
    assert pickle.loads(pickle.dumps(explainer)).recourse(row).wait_months == 24


def test_the_verifier_recomputes_a_formula(tmp_path):
    rule = {"derive": "b", "formula": "before(b) + sqrt(a) - sqrt(before(a))"}
    verified(NEEDS_EIGHT, {"features": {"a": "any"}, "rules": [rule]}, GRID, GRID.iloc[5], tmp_path)
    case = json.loads((tmp_path / "case.json").read_text())
    case["actions"]["rules"][0]["formula"] = rule["formula"].replace("sqrt", "log1p")
    (tmp_path / "case.json").write_text(json.dumps(case))
    assert "'b' should be 7.197" in str(tc.verify(tmp_path / "case.json"))


@pytest.mark.parametrize(
    ("rule", "b", "status"),
    [
        ({"require": "a / b <= 2"}, 4, "optimal"),
        ({"require": "a / b <= 2"}, 3, "impossible"),
        ({"require": "a / b <= 2"}, 0, "optimal"),  # infinite already, so no worse
        ({"require": "log(5 - a) <= 9"}, 0, "impossible"),  # undefined counts as broken
        ({"require": "log(a - 5) <= 9"}, 0, "optimal"),
        ({"require": "a <= 2 * before(a)"}, 0, "impossible"),
        ({"require": "a <= 5", "when": "a != before(a) and b > 1"}, 2, "impossible"),
        ({"require": "a + b <= 5"}, NAN, "optimal"),
        ({"require": "a + before(b) <= 5"}, NAN, "optimal"),
        ({"require": "a + default(b, 0) <= 5"}, NAN, "impossible"),
        ({"require": "a <= 5", "when": "b > 5 or a > 0"}, NAN, "optimal"),
        ({"require": "a <= 5", "when": "b > 5 or missing(b)"}, NAN, "impossible"),
        ({"require": "a <= 5", "when": "b > 5"}, INF, "impossible"),
        ({"require": "a <= 5", "when": "b > 5"}, -INF, "optimal"),
        ({"require": "a <= 5 or b <= 5"}, INF, "impossible"),
        ({"require": "a <= b"}, INF, "optimal"),
        ({"require": "a + b <= b"}, INF, "optimal"),
        ({"require": "a <= min(b + 1, 5)"}, INF, "impossible"),
    ],
)
def test_rules_on_gaps_infinities_and_undefined_values(rule, b, status, tmp_path):
    model = tree_for(GRID[["a"]], GRID.a >= 8)
    actions = {"features": {"a": "any"}, "rules": [rule]}
    assert verified(model, actions, GRID, {"a": 2, "b": b}, tmp_path).status == status


@pytest.mark.parametrize(
    ("require", "grade"), [("grade >= before(grade)", "good"), ("grade <= before(grade)", "low")]
)
def test_a_category_is_compared_with_its_earlier_level(require, grade, tmp_path):
    X = pd.DataFrame({"grade": pd.Categorical(["low", "fair", "good"] * 30)})
    model = HistGradientBoostingClassifier(max_iter=20).fit(X, X.grade != "fair")
    features = {"grade": {"change": "any", "levels": ["low", "fair", "good"]}}
    actions = {"features": features, "rules": [{"require": require}]}
    assert verified(model, actions, X, {"grade": "fair"}, tmp_path).row["grade"] == grade


@pytest.mark.parametrize("formula", ["({}) / pay", "({}) / 12", "if(pay > 0, {}, 0)"])
@pytest.mark.parametrize(
    ("rules", "keys", "status"),
    [
        ([{"require": "left >= 0"}], {}, "optimal"),
        ([{"require": "left >= 1e-9"}], {}, "impossible"),
        ([], {"min": 0}, "optimal"),
        ([], {"min": 1e-9}, "impossible"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*(does not give the reference|left is)")
def test_rounding_leaves_no_trace_in_a_division_or_a_branch(formula, rules, keys, status, tmp_path):
    X = pd.DataFrame({"rent": np.arange(1000, 1400) + 0.2, "bills": 200.1, "pay": 1300.3})
    X["left"] = X.pay - X.rent - X.bills  # about -1e-13 at a rent of 1100.2
    actions = {
        "features": {"rent": {"change": "any", "step": 0.1, "min": 1100.2}, "left": keys},
        "rules": [*rules, {"derive": "left", "formula": formula.format("pay - rent - bills")}],
    }
    plan = verified(tree_for(X[["rent"]], X.rent > 1100), actions, X, X.iloc[0], tmp_path)
    assert plan.status == status


def test_a_row_is_checked_against_a_formula_that_gives_gaps_a_default():
    X = GRID.assign(c=GRID.a + GRID.b)
    rules = [{"derive": "c", "formula": "a + default(b, 0)"}]
    actions = {"default": "fixed", "features": {"a": "any"}, "rules": rules}
    explainer = tc.Explainer(tree_for(X, X.c >= 8), actions, X, True)
    with pytest.warns(tc.TreecourseWarning, match="c is 5, but .* gives 2"):
        assert explainer.recourse({"a": 2, "b": NAN, "c": 5}).row["a"] == 8


def test_learners_tell_people_apart_by_what_a_rule_reads_before_the_plan():
    table = pd.DataFrame({"a": [0.0, 0, 1, 2, 3], "b": [1.0, 3, 0, 0, 0]})
    space = bound({"require": "a <= before(b)"}, table=table, a="increase")
    (group,) = reach_of(space, space.reference[:2], 1.0).groups
    states = [group.states[group.start[kind] : group.start[kind + 1]] for kind in group.kind]
    assert [one.max() for one in states] == [1, 3]


def test_a_feature_that_carries_on_from_its_own_value_cannot_be_left_out():
    rule = {"derive": "age", "formula": "before(age) + tenure - before(tenure)"}
    actions = {"default": "fixed", "features": {"tenure": "increase"}, "rules": [rule]}
    model = tree_for(JOBS, JOBS.tenure >= 5)
    with pytest.raises(tc.TreecourseError, match="no column 'age'"):
        tc.Explainer(model, actions, JOBS, True).recourse({"job": 0, "tenure": 2})
    with pytest.raises(tc.TreecourseError, match="no column 'age'"):
        tc.Explainer(model, actions, JOBS.drop(columns="age"), True)


def test_a_cut_at_exactly_numpys_value_is_followed():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.integers(1, 40, 6000), "b": rng.integers(4, 30, 6000)}, dtype=float)
    kinds = pd.factorize(X.a / X.b)[0]
    step = FunctionTransformer(lambda frame: pd.DataFrame({"r": np.log1p(frame.a / frame.b)}))
    model = make_pipeline(step, HistGradientBoostingClassifier(max_iter=30))
    model.fit(X, (rng.random(len(X)) < 0.5)[kinds])
    rows = X.drop_duplicates()
    plans = tc.Explainer(model, {"default": "fixed"}, X, True).recourse_many(rows)
    assert [plan.status == "accepted" for plan in plans] == model.predict(rows).tolist()
