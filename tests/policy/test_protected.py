import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import treecourse as tc

GRID = pd.DataFrame(
    [(age, job, pay) for age in range(20, 30) for job in range(0, 40, 4) for pay in range(5)],
    columns=["age", "job", "pay"],
    dtype=float,
)
GRID["age_band"] = GRID.age / 5
GRID["age_over_25"] = GRID.age > 25
pytestmark = pytest.mark.filterwarnings("ignore::treecourse.TreecourseWarning")
ROW = {"age": 24.0, "job": 0.0, "pay": 0.0, "age_band": 4.8}
TIME = {"max_months": 36, "cost_per_month": 0.01, "per_month": {"job": 1}, "per_year": {"age": 1}}
BAND = [{"derive": "age_band", "formula": "age / 5"}]


def explainer(columns, accepted, warning, policy=(), **actions):
    model = DecisionTreeClassifier(random_state=0).fit(GRID[columns], accepted)
    policy = {"protected": ["age"], **dict(policy)}
    with pytest.warns(tc.TreecourseWarning, match=warning):
        return tc.Explainer(model, {"default": "fixed"} | actions, GRID, True, policy=policy)


@pytest.mark.parametrize("method", ["exact", "coach"])
@pytest.mark.parametrize(
    "actions", [{"default": "any"}, {"features": {"AGE": "increase", "pay": "any"}}]
)
def test_a_protected_feature_is_never_advised(actions, method):
    accepted = (GRID.age >= 25) | (GRID.pay >= 4)
    ex = explainer(["age", "pay"], accepted, "The model reads 'age', which", **actions)
    assert set(ex.recourse(ROW, method=method).changes) == {"pay"}
    assert [set(plan.changes) for plan in ex.alternatives(ROW)] == [{"pay"}]


def test_it_is_no_limit_to_lift():
    ex = explainer(["age", "pay"], (GRID.age >= 25) | (GRID.pay >= 4), "reads 'age'")
    assert [limit.subject for limit in ex.recourse(ROW).why_not.blocking] == ["pay"]


def test_reading_it_through_a_derived_feature_is_said():
    explainer(["age_band"], GRID.age >= 25, "reads 'age' through 'age_band'", rules=BAND)


def test_its_dummies_are_pointed_out():
    explainer(["age_over_25"], GRID.age > 25, "'age' does not cover 'age_over_25'")


def test_a_name_that_protects_nothing_is_said():
    explainer(["pay"], GRID.pay > 2, "has 'agee'.* Did you mean 'age'", {"protected": ["agee"]})


@pytest.mark.parametrize("method", ["exact", "coach"])
@pytest.mark.parametrize(
    ("accepted", "months"),
    [
        ((GRID.age >= 25) | (GRID.job >= 20), 19),  # a birthday would come sooner
        (GRID.age >= 25, None),
        ((GRID.age < 25) & (GRID.job >= 20), None),  # the birthday comes all the same
    ],
)
def test_waiting_never_counts_on_growing_older_nor_forgets_it(accepted, months, method, tmp_path):
    ex = explainer(["age", "job"], accepted, "reads 'age'", time=TIME)
    plan = ex.recourse(ROW, method=method)
    if method == "coach":
        assert not plan.has_plan or (months and plan.wait_months >= months)
        return
    assert (plan.wait_months or None) == months
    assert plan.status == ("optimal" if months else "impossible")


def test_nobody_is_told_to_outgrow_a_knock_out():
    policy = {"declines": [{"when": "age < 25"}], "protected": ["age", "sex"]}
    ex = explainer(["job"], GRID.job >= 20, "has 'sex'", policy, time=TIME)
    assert ex.recourse(ROW).status == "impossible"
    assert ex.recourse(ROW | {"age": 26.0}).wait_months == 19
    people = pd.DataFrame([ROW, ROW | {"age": 26.0}])
    verdicts = ex.judge(people, people.assign(age=people.age + 2, job=24.0)).to_frame()
    assert verdicts.valid.all() and verdicts.legal.tolist() == [False, True]
    assert verdicts.broken[0] == "time counts on a protected feature"


def test_a_case_that_outgrows_a_knock_out_fails(tmp_path, monkeypatch):
    policy = {"declines": [{"when": "age < 25"}], "protected": ["age", "sex"]}
    with monkeypatch.context() as patch:  # a search that has lost the protection
        patch.setattr("treecourse.models.decision.without_ageing", lambda _, forest: forest)
        ex = explainer(["job"], GRID.job >= 20, "has 'sex'", policy, time=TIME)
        ex.recourse(ROW).save(tmp_path / "case.json")
    assert [claim.name for claim in tc.verify(tmp_path / "case.json").failed] == ["protected"]


def test_waiting_is_withheld_where_a_derived_feature_carries_the_age():
    accepted = (GRID.age >= 25) | (GRID.job >= 20)
    ex = explainer(["age_band", "job"], accepted, "Waiting is never advised", time=TIME, rules=BAND)
    assert ex.recourse(ROW).status == "impossible"
