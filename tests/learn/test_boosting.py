import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xgboost
from lightgbm import LGBMClassifier
from scipy.special import expit, logit
from sklearn.base import clone
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import estimator_checks_generator
from xgboost import XGBClassifier, XGBRFClassifier

import treecourse as tc
from treecourse.actions.checker import is_legal
from treecourse.binomial import upper_limit
from treecourse.learn.boosting.calibration import fit_line, measure_calibration
from treecourse.learn.boosting.libraries import Library
from treecourse.learn.boosting.refitting import Refitter
from treecourse.learn.boosting.risk_target import WEIGHTS, lightest

ACTIONS = {"default": "fixed", "features": {"income": "increase", "debt": "any"}}
LIBRARIES = [XGBClassifier, LGBMClassifier]
SMALL = {"n_estimators": 20, "max_depth": 3, "learning_rate": 0.3, "n_jobs": 1}


def people(seed, n):
    """The outcome hangs mostly on a fixed record, and a little on income and debt. 0 is good."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 3)).round(2), columns=["record", "income", "debt"])
    X["home"] = pd.Categorical(
        rng.choice(["rents", "owns", "other"], n), ["rents", "owns", "other"]
    )
    score = 1.6 * X.record + 0.5 * X.income - 0.5 * X.debt + (X.home == "owns") - 0.4
    X.loc[rng.random(n) < 0.05, "income"] = np.nan
    X.loc[rng.random(n) < 0.05, "home"] = np.nan
    return X, (rng.logistic(size=n) > score).astype(int).to_numpy()


X, y = people(0, 1500)
X_NEW, Y_NEW = people(1, 1000)


def aware(kind=XGBClassifier, settings=None, actions=ACTIONS, **options):
    booster = kind(**SMALL | (settings or {}))
    return tc.RecourseBoostingClassifier(booster, actions, **{"recourse_weight": 0.3} | options)


def scores_along(model, name, place):
    """[people, values] the probability of a class as one feature rises."""
    values = np.linspace(-3, 3, 40)
    grid = X.iloc[np.repeat(np.arange(60), len(values))].assign(**{name: np.tile(values, 60)})
    return model.estimator_.predict_proba(grid)[:, place].reshape(60, -1)


@pytest.fixture(scope="module", params=LIBRARIES)
def fitted(request):
    return aware(request.param).fit(X, y)


@pytest.fixture
def fits(monkeypatch):
    """The examples of each fit of a booster."""
    seen, fit = [], Library.fit
    monkeypatch.setattr(Library, "fit", lambda *given: seen.append(given[1]) or fit(*given))
    return seen


def test_more_rejected_people_have_a_plan_at_equal_acceptance(fitted):
    found = fitted.compare(X_NEW, Y_NEW, reference=X)
    plain, ours = found.plain.evaluation, found.aware.evaluation
    assert abs(plain.accepted - ours.accepted) <= 5
    assert ours.rejected_with_recourse > plain.rejected_with_recourse + 0.15
    assert ours.auc > plain.auc - 0.03
    assert ours == tc.evaluate(fitted, X_NEW, Y_NEW, reference=X)
    rate = ours.acceptance_rate
    given = {"reference": X, "actions": ACTIONS, "desired": 0, "acceptance_rate": rate}
    assert plain == tc.evaluate(fitted.plain_estimator_, X_NEW, Y_NEW, **given)

    chances = fitted.plain_estimator_.predict_proba(X_NEW)[:, 0]
    was, now = chances >= np.sort(chances)[-plain.accepted], fitted.predict(X_NEW) == 0
    for group, members in ((found.now_accepted, now & ~was), (found.now_rejected, was & ~now)):
        assert (group.people, group.desired) == (members.sum(), (Y_NEW[members] == 0).sum())
        assert f"{group.people}, of whom {group.desired_share:.0%}" in repr(found)


SERVE = """
import sys
sys.modules["treecourse"] = None
import json, lightgbm, pandas, xgboost
rows, booster = pandas.read_parquet("rows.parquet"), xgboost.XGBClassifier()
booster.load_model("model.json")
found = booster.predict_proba(rows)[:, 1], lightgbm.Booster(model_file="model.txt").predict(rows)
print(json.dumps([one.tolist() for one in found]))
"""


def test_the_saved_files_serve_without_treecourse(tmp_path):
    models = [aware(kind).fit(X, y) for kind in LIBRARIES]
    assert [type(model.estimator_) for model in models] == LIBRARIES
    models[0].estimator_.save_model(tmp_path / "model.json")
    models[1].save(tmp_path / "model.txt")
    X_NEW.to_parquet(tmp_path / "rows.parquet")
    served = subprocess.check_output([sys.executable, "-c", SERVE], cwd=tmp_path)
    for model, chances in zip(models, json.loads(served), strict=True):
        assert chances == model.predict_proba(X_NEW)[:, 1].tolist()
        assert ((np.array(chances) > 0.5) == model.predict(X_NEW)).all()


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (XGBClassifier, {"base_score": 0.3, "scale_pos_weight": 4}),
        (XGBClassifier, {"booster": "dart", "rate_drop": 0.2}),
        (XGBRFClassifier, {"learning_rate": 1}),
        (LGBMClassifier, {"sigmoid": 2.0, "class_weight": {0: 1, 1: 4}}),
        (LGBMClassifier, {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1}),
        (LGBMClassifier, {"objective": "cross_entropy"}),
    ],
)
def test_the_model_itself_is_calibrated_on_the_given_rows(kind, settings, tmp_path):
    model = aware(kind, settings, recourse_weight=1).fit(X, y, eval_set=[(X_NEW, Y_NEW)])
    chances, report = model.predict_proba(X_NEW)[:, 0], model.report_
    line = fit_line(logit(chances), Y_NEW == 0, np.ones(len(Y_NEW)))
    assert line == pytest.approx((1, 0), abs=0.06)
    assert abs(report.calibration_before.predicted - (Y_NEW == 0).mean()) > 0.03
    assert report.calibration_after.log_loss < report.calibration_before.log_loss
    model.save(tmp_path / "model.ubj")
    read = tc.Explainer(tmp_path / "model.ubj", ACTIONS, X, desired=0).probability(X_NEW)
    assert read == pytest.approx(chances, abs=1e-5)


def test_calibration_figures_and_the_line_on_known_scores():
    rng = np.random.default_rng(0)
    scores, ones = rng.normal(size=40_000), np.ones(40_000)
    outcome = rng.random(40_000) < expit(2 * scores - 1)
    assert fit_line(scores, outcome, ones) == pytest.approx((2, -1), abs=0.06)
    assert fit_line(-scores, outcome, ones).slope > 0
    assert measure_calibration(2 * scores - 1, outcome, ones).error < 0.01
    gap = np.abs(expit(scores) - expit(2 * scores - 1)).mean()
    assert measure_calibration(scores, outcome, ones).error == pytest.approx(gap, abs=0.01)


def test_added_points_are_legal_plans_of_training_rows_only(fits):
    table, weight = X.assign(key=np.arange(len(X))), np.arange(len(X)) % 4 / 2
    model = aware(budget=0.2).fit(table, y, sample_weight=weight)
    real, last = fits[0].frame, fits[-1]
    assert len(real) == pytest.approx(0.9 * (weight > 0).sum(), abs=2)
    points, count = last.frame[len(real) :], len(real)
    source = points.key.astype(int).to_numpy()
    assert len(points) == model.report_.added_points > 100
    assert set(source) <= set(real.key)
    assert (last.labels[count:] == 0).all()
    assert last.weight[count:] == pytest.approx(0.3 * weight[source])
    space = tc.Explainer(model, ACTIONS, table, desired=0)._advisor.space
    before, after = space.reference[source], space.schema.encode(points).values
    assert is_legal(space, before, after).all()
    costs = space.cost(before, after, "max-percentile")
    assert 0 < costs.min() <= costs.max() <= 0.2 + 1e-9


def test_points_far_from_real_people_are_left_out():
    """Income and debt go together in real life, so high income with low debt is a back door."""
    table = X.assign(debt=(X.income.fillna(0) + 0.1 * X.debt).round(2))
    actions = {"default": "fixed", "features": {"income": "increase", "debt": "decrease"}}
    loose, strict = (
        aware(actions=actions, max_distance=limit, refits=1).fit(table, y).report_
        for limit in (None, 0.1)
    )
    assert loose.dropped_points == 0
    assert strict.dropped_points > strict.added_points > 0
    assert strict.dropped_points + strict.added_points == loose.added_points
    assert "Left out" in repr(strict)


def test_a_sample_of_a_large_table_carries_the_whole_weight(fits, monkeypatch):
    aware(refits=1).fit(X, y)
    monkeypatch.setattr(sys.modules[Refitter.__module__], "_MOST_SEARCHED", 300)
    aware(refits=1).fit(X, y)
    whole, part = (one.weight[len(fits[0].weight) :] for one in (fits[2], fits[5]))
    assert len(part) < 0.6 * len(whole)
    assert part.sum() == pytest.approx(whole.sum(), rel=0.15)


@pytest.mark.parametrize("kind", LIBRARIES)
@pytest.mark.parametrize(("good", "bad"), [("approve", "refuse"), (True, False)])
def test_any_labels_with_constraints_in_the_desired_direction(kind, good, bad):
    model = aware(kind, desired=good).fit(X, np.where(y, bad, good))
    place = model.classes_.tolist().index(good)
    assert dict(model.report_.constraints) == {"income": (1, "action"), "debt": (-1, "trend")}
    for name, sign in (("income", 1), ("debt", -1)):
        steps = sign * np.diff(scores_along(model, name, place))
        assert steps.min() >= 0 < steps.max()
    assert ((model.predict(X_NEW) == good) == (Y_NEW == 0)).mean() > 0.7
    plans = tc.Explainer(model, ACTIONS, X, desired=good).recourse_many(X_NEW[:30], n_jobs=1)
    rows = pd.DataFrame([plan.row for plan in plans if plan.status == "optimal"])
    assert len(rows) > 5
    assert (model.predict(rows) == good).all()


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (XGBClassifier, {"monotone_constraints": {"record": -1, "debt": -1}}),
        (XGBClassifier, {"monotone_constraints": "(-1, 0, -1)"}),
        (LGBMClassifier, {"mc": [-1, 0, -1, 0]}),
    ],
)
def test_the_users_own_constraints_win(kind, settings):
    model = aware(kind, settings).fit(X, y)
    assert dict(model.report_.constraints) == {
        "record": (1, "booster"),
        "income": (1, "action"),
        "debt": (1, "booster"),
    }
    assert np.diff(scores_along(model, "debt", 0)).min() >= 0


def test_constraints_can_be_waived():
    one = aware(settings={"monotone_constraints": {"income": 0}}).fit(X, y)
    none = aware(monotone=False).fit(X, y)
    assert not none.report_.constraints
    for model in (one, none):
        assert np.diff(scores_along(model, "income", 0)).min() < 0


def test_clocks_formulas_and_numbered_levels_are_constrained_but_not_categories():
    table = X.assign(grade=np.arange(len(X)) % 3, wait=X.record.abs(), net=X.income - X.debt)
    levers = {"home": "any", "grade": {"change": "increase", "levels": [2, 1, 0]}}
    actions = {
        "default": "fixed",
        "features": ACTIONS["features"] | levers,
        "rules": [{"derive": "net", "formula": "income - debt"}],
        "time": {"max_months": 3, "per_month": {"wait": -0.1}},
    }
    found = dict(aware(actions=actions).fit(table, y).report_.constraints)
    assert found.keys() == {"income", "debt", "grade", "wait", "net"}
    assert (found["grade"], found["wait"]) == ((-1, "action"), (-1, "action"))
    assert found["net"] == (1, "trend")


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (XGBClassifier, {"early_stopping_rounds": 3}),
        (XGBClassifier, {"callbacks": [xgboost.callback.EarlyStopping(rounds=3)]}),
        (LGBMClassifier, {"early_stopping_round": 3, "num_iterations": 300}),
    ],
)
def test_early_stopping_fixes_the_rounds_and_leaves_the_booster_alone(kind, settings):
    model = aware(kind, settings | {"n_estimators": 300})
    before = pickle.dumps(model.booster)
    final, plain = model.fit(X, y).estimator_, model.plain_estimator_
    if kind is XGBClassifier:
        assert final.get_booster().num_boosted_rounds() == plain.best_iteration + 1 < 100
    else:
        assert final.booster_.num_trees() == plain.best_iteration_ < 100
    assert pickle.dumps(model.booster) == before


@pytest.mark.parametrize("kind", LIBRARIES)
def test_a_threshold_is_trained_for_and_travels_with_the_estimator(kind):
    model = aware(kind, threshold=0.8).fit(X, y)
    accepted = model.estimator_.predict_proba(X_NEW)[:, 0].astype(float) >= 0.8
    assert ((model.predict(X_NEW) == 0) == accepted).all()
    explainer = pickle.loads(pickle.dumps(tc.Explainer(model, ACTIONS, X, desired=0)))
    assert (explainer.accepts(X_NEW) == accepted).all()
    found = model.compare(X_NEW, Y_NEW, reference=X)
    assert found.aware.evaluation.accepted == accepted.sum()
    assert found.aware.evaluation.with_recourse > 1.3 * found.plain.evaluation.with_recourse


def test_max_risk_is_met_on_rows_that_shaped_nothing(fits):
    table, labels = people(2, 4000)
    model = aware(max_risk=0.24).fit(table, labels)
    goal = model.report_.goal
    assert goal.met and "is met" in repr(model.report_)
    assert (goal.rows, len(fits[0].frame)) == (400, 3200)
    assert 0 < model.recourse_weight_ == goal.recourse_weight < WEIGHTS[-1]
    assert goal.risk_limit == upper_limit(goal.stranded, 400, 1 - 0.05 / len(WEIGHTS)) <= 0.24
    assert 1 - tc.evaluate(model, X_NEW, reference=table).recourse_ratio < goal.risk_limit


def test_the_lightest_weight_is_kept_or_else_the_nearest():
    counts = dict(zip(WEIGHTS, [400, 300, 150, 260, 100, 90, 90, 120, 130], strict=True))
    for max_risk, weight, is_met in ((0.2, 0.02, True), (0.13, 0.1, True), (0.05, 0.2, False)):
        model, goal = lightest(lambda one: (one, counts[one]), max_risk, 1000, 0.95)
        assert (model, goal.recourse_weight, goal.met) == (weight, weight, is_met)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"actions": {"default": "fixed"}, "max_risk": 0.1}, "No weight up to 2"),
        ({"max_risk": 0.001, "refits": 1}, "on only 150 held-out rows"),
    ],
)
def test_a_missed_goal_is_said_plainly(options, cause):
    with pytest.warns(tc.TreecourseWarning, match=f"NOT met.*{cause}"):
        assert not aware(**options).fit(X, y).report_.goal.met


@pytest.mark.parametrize("kind", LIBRARIES)
def test_awkward_columns_and_arrays(kind):
    home = X.home.cat.rename_categories({"owns": "égal", "other": "été"})
    table = X.assign(
        **{"home": home, "in debt": X.debt > 0, "kind": X.home.astype(object), "empty": np.nan},
        zone=pd.Categorical(np.arange(len(X), dtype=np.int16) % 3 * 10 + 5),
        count=pd.array(np.where(X.record > 2, None, X.record.round()), "Int64"),
    )
    actions = {"default": "fixed", "features": ACTIONS["features"] | {"home": "any", "zone": "any"}}
    model = aware(kind, actions=actions).fit(table, y)
    chances = model.predict_proba(table[table.columns[::-1]])
    assert (chances == model.estimator_.predict_proba(table.astype({"kind": "category"}))).all()
    assert tc.Explainer(model, actions, table, 0).probability(table) == pytest.approx(chances[:, 0])

    array, actions = X.to_numpy()[:, :3].astype(float), {"default": "any"}
    model = aware(kind, actions=actions).fit(array, y)
    assert (
        tc.Explainer(model, actions, array, 0).accepts(array) == (model.predict(array) == 0)
    ).all()


def test_clone_pickle_and_threads_give_the_same_model(fitted):
    again = clone(fitted).set_params(n_jobs=2).fit(X, y)
    for other in (again, pickle.loads(pickle.dumps(fitted))):
        assert (other.predict_proba(X_NEW) == fitted.predict_proba(X_NEW)).all()
        assert repr(other.report_) == repr(fitted.report_)
    assert fitted.feature_importances_.shape == (4,)
    with pytest.raises(NotFittedError):
        clone(fitted).predict(X)


def test_grid_search_and_the_sweep():
    scoring = tc.recourse_scorer("rejected_with_recourse", reference=X, acceptance_rate=0.5)
    grid = {"recourse_weight": [0, 0.5], "booster__max_depth": [2]}
    search = GridSearchCV(aware(), grid, scoring=scoring, cv=2, error_score="raise").fit(X, y)
    assert search.best_params_["recourse_weight"] == 0.5
    assert tc.Explainer(search, ACTIONS, X, desired=0).accepts(X).any()
    curve = tc.trade_off(aware(max_risk=0.5), X, y, [0, 1]).to_frame()
    level = tc.trade_off(aware(), X, y, [1], acceptance_rate=curve.acceptance_rate[0]).to_frame()
    assert level.recourse_ratio[0] == curve.recourse_ratio[1]
    assert curve.acceptance_rate[0] == pytest.approx(curve.acceptance_rate[1], abs=0.02)
    assert curve.rejected_with_recourse[1] > curve.rejected_with_recourse[0] + 0.15


def test_the_audit_compares_the_two_models(fitted):
    plain, ours = (tc.Explainer(one, ACTIONS, X, 0) for one in (fitted.plain_estimator_, fitted))
    audit = ours.audit(X_NEW[:300], baseline=plain, decide_only=True, n_jobs=1)
    assert audit.summary["without_recourse"] < 0.7 * audit.baseline.summary["without_recourse"]


class DesiresFirstClass(tc.RecourseBoostingClassifier):
    """The checks make up their own labels, so no fixed `desired` is always among them."""

    def fit(self, X, y, sample_weight=None):
        labels = [] if y is None else np.sort(np.asarray(y).ravel())
        self.desired = labels[0] if len(labels) else 0
        try:
            return super().fit(X, y, sample_weight)
        finally:
            self.desired = 0


@pytest.mark.filterwarnings("ignore:Only .* held-out rows", "ignore:invalid value encountered")
def test_estimator_checks():
    # Rows are held out whole, and percentiles count each row once, whatever its weight.
    exceptions = {"check_sample_weight_equivalence_on_dense_data", "check_array_api_input"}
    booster = LGBMClassifier(n_estimators=5, min_child_samples=2, learning_rate=0.5, n_jobs=1)
    estimator = DesiresFirstClass(booster, {"default": "any"}, refits=1)
    for fresh, check in estimator_checks_generator(estimator):
        if check.func.__name__ not in exceptions:
            check(fresh)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"booster": GradientBoostingClassifier()}, "not a GradientBoostingClassifier"),
        ({"booster": XGBClassifier}, "not a class"),
        ({"booster": XGBClassifier(objective="binary:hinge")}, "objective must be"),
        ({"booster": XGBClassifier(max_depth=-4)}, "XGBoost could not fit"),
        ({"booster": LGBMClassifier(linear_tree=True, n_estimators=3, n_jobs=1)}, "linear"),
        ({"booster": LGBMClassifier(class_weight={"bad": 2})}, "class_weight names 'bad'"),
        ({"booster": XGBClassifier(monotone_constraints={"dept": 1})}, "Did you mean 'debt'"),
        ({"booster": XGBClassifier(monotone_constraints=(2,))}, "-1, 0 or 1"),
        ({"booster": XGBClassifier(monotone_constraints=(0,) * 5)}, "5 entries"),
        ({"booster": XGBClassifier(monotone_constraints=1)}, "monotone_constraints"),
        ({"actions": {"default": "fixed", "features": {"incme": "any"}}}, "'income'"),
        ({"desired": 2}, "the classes are"),
        ({"recourse_weight": -1}, "recourse_weight"),
        ({"threshold": 1}, "threshold"),
        ({"max_risk": 5}, "max_risk"),
        ({"max_distance": "near"}, "max_distance"),
        ({"monotone": {"debt": 1}}, "monotone_constraints"),
        ({"validation_fraction": 0}, "validation_fraction"),
        ({"refits": 0}, "refits"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(tc.TreecourseError, match=message):
        aware().set_params(**options).fit(X, y)


def test_bad_rows_are_named():
    with pytest.raises(tc.DataError, match="too few rows"):
        aware().fit(X[:50], np.arange(50) == 0)
    with pytest.raises(tc.DataError, match="eval_set hold 2"):
        aware().fit(X, y, eval_set=(X_NEW, Y_NEW + 1))
    with pytest.raises(tc.TreecourseError, match="categories of 'mixed'"):
        aware().fit(X.assign(mixed=["a", 1, 2.5] * 500), y)
    with pytest.raises(tc.OptionError, match="one pair"):
        aware().fit(X, y, eval_set=[(X, y), (X_NEW, Y_NEW)])
    with pytest.warns(tc.TreecourseWarning, match="recalibration is rough"):
        aware().fit(X[:100], y[:100])


def test_a_sweep_scores_a_text_level_that_only_held_out_rows_have():
    text = X.astype({"home": object})
    text.loc[1499, "home"] = "boat"
    model = tc.RecourseBoostingClassifier(XGBClassifier(**SMALL), ACTIONS)
    split = np.arange(1000), np.arange(1000, 1500)
    assert tc.trade_off(model, text, y, [0], cv=[split]).to_frame().auc[0] > 0.7


def test_no_rows_get_no_predictions():
    model = tc.RecourseBoostingClassifier(LGBMClassifier(**SMALL), ACTIONS, recourse_weight=0)
    assert model.fit(X, y).predict_proba(X[:0]).shape == (0, 2)
