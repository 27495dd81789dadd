"""Steps that mix columns, against enumeration through the pipeline's own `predict`."""

import itertools
import json
import pickle
import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn import preprocessing as pre
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.utils import check_array
from xgboost import XGBClassifier

import treecourse as tc

Apply = pre.FunctionTransformer
NUMBERS = ["debt", "income", "term", "age"]
CHOICES = {
    "debt": np.arange(0.0, 9),
    "income": np.arange(0.0, 7),
    "term": np.arange(1.0, 5),
    "job": ["clerk", "nurse", "none"],
}
FEATURES = {
    "debt": {"change": "any", "min": 0, "max": 8, "step": 1},
    "income": {"change": "any", "min": 0, "max": 6, "step": 1, "fillable": True},
    "term": {"change": "any", "min": 1, "max": 4, "step": 1},
    "job": {"change": "any", "allowed": CHOICES["job"]},
}

_random = np.random.default_rng(0)
X = pd.DataFrame({name: _random.choice(own, 600) for name, own in CHOICES.items()})
X["age"] = _random.integers(20, 70, len(X)).astype(float)
_risk = X.debt / X.term / (X.income + 0.5) + 0.6 * (X.job == "none") + (70 - X.age) / 25
Y = (_risk + _random.normal(0, 0.3, len(X)) > 1.7).astype(int)
X.loc[::9, "income"] = np.nan


def ratios(X):
    """It gives gaps and infinities, which a plan can both make and remove."""
    return X.assign(
        burden=X.debt / X.income,
        instalment=X.debt * 0.1 / (1 - 1.1**-X.term),
        job=np.log1p(X.income.fillna(1)) * X.job.map({"clerk": 1, "nurse": 1.5, "pilot": 3}),
    ).drop(columns="debt")


def on_arrays(A):
    A = np.asarray(A)
    return np.column_stack([A[:, 0] / np.maximum(A[:, 1], 0.5) / A[:, 2], A[:, 3]])


def raw_ratio(X):
    return X[NUMBERS].assign(burden=X.debt / X.income.fillna(2) / X.term).fillna(-1)


def band_of(X):
    return pd.cut(X.debt / (X.income + 1), [-1, 0.5, 1, 2, 99], labels=list("dcba"))


def bands(X):
    return X.assign(band=band_of(X).astype(object))


def capped(X):
    return np.clip(X, 0, 3)


def binned(X):
    """Neither this nor the next can be traced."""
    return np.searchsorted([0.5, 1.0, 2.0, 3.0], np.array(X.tolist())).astype(float)


def looped(X):
    pairs = zip(X.debt.tolist(), X.income.tolist(), strict=True)
    return X[NUMBERS].assign(burden=[debt / (income + 1) for debt, income in pairs])


def finite_only(X):
    return check_array(X, ensure_all_finite="allow-nan")


def numbers(*steps):
    return make_column_transformer((make_pipeline(*steps), NUMBERS))


def lightgbm():
    return LGBMClassifier(n_estimators=12, num_leaves=6, learning_rate=0.3, n_jobs=1, verbose=-1)


def xgboost():
    return XGBClassifier(n_estimators=10, max_depth=3, n_jobs=1)


def forest():
    return RandomForestClassifier(7, max_depth=4, random_state=0)


def one_hot():
    encoder = pre.OneHotEncoder(sparse_output=False)
    return make_column_transformer((encoder, ["band"]), ("passthrough", ["age", "term"]))


BUILDS = {
    "ratios": lambda: [Apply(ratios), lightgbm()],
    "between": lambda: [numbers(SimpleImputer(), Apply(on_arrays), pre.StandardScaler()), forest()],
    "polynomial": lambda: [
        numbers(SimpleImputer(), pre.MinMaxScaler(), pre.PolynomialFeatures(interaction_only=True)),
        xgboost(),
    ],
    "bands": lambda: [Apply(bands), one_hot(), xgboost()],
    "category": lambda: [Apply(lambda X: X[NUMBERS].assign(band=band_of(X))), lightgbm()],
    "own steps around": lambda: [
        numbers(
            Apply(lambda X: X.fillna(2).to_numpy()), Apply(on_arrays), Apply(capped), Apply(binned)
        ),
        lightgbm(),
    ],
    "looped": lambda: [Apply(looped), lightgbm()],
}
RULES = {"looped": [{"derive": "load", "formula": "debt / (income + 1)"}]}


@cache
def fitted(name):
    return make_pipeline(*BUILDS[name]()).fit(X, Y)


def explainer_of(pipeline, rules=(), features=FEATURES, table=X):
    actions = {"default": "fixed", "features": features, "rules": list(rules)}
    return tc.Explainer(pipeline, actions, table, desired=0)


@cache
def explainer(name):
    return explainer_of(fitted(name), RULES.get(name, ()))


def assert_cheapest(ex, pipeline, applicants, choices=CHOICES, is_scorable=None, table=X):
    """Under the number of changes and under the "mad" cost, worked out here."""
    grid = pd.DataFrame(itertools.product(*[[*own, None] for own in choices.values()]))
    grid = grid.set_axis(list(choices), axis=1)
    people = applicants.iloc[np.repeat(np.arange(len(applicants)), len(grid))]
    people = people.reset_index(drop=True)
    edits = pd.concat([grid] * len(applicants), ignore_index=True)
    rows = people.assign(**{n: edits[n].fillna(people[n]).astype(X[n].dtype) for n in choices})
    accepted = np.ones(len(rows), bool) if is_scorable is None else np.array(is_scorable(rows))
    accepted[accepted] = pipeline.predict(rows[accepted]) == 0
    counts = np.where(accepted, edits.notna().sum(axis=1), np.inf).reshape(len(applicants), -1)
    plans = ex.recourse_many(applicants, cost="changes", n_jobs=1)
    for plan, fewest in zip(plans, counts.min(axis=1), strict=True):
        assert plan.status == {0: "accepted", np.inf: "impossible"}.get(fewest, "optimal")
        assert not plan.has_plan or plan.cost == fewest
    assert sum(plan.has_plan for plan in plans) >= 3
    amounts = [name for name in choices if name != "job"]
    spread = (table[amounts] - table[amounts].median()).abs().median()
    costs = ((rows[amounts] - people[amounts]).abs() / spread).sum(axis=1)
    keeps_job = (rows.job == people.job) & people.income.notna()
    least = np.where(accepted & keeps_job, costs, np.inf).reshape(len(applicants), -1).min(axis=1)
    for plan, cost in zip(ex.recourse_many(applicants, cost="mad", n_jobs=1), least, strict=True):
        if plan.has_plan:
            assert pipeline.predict(pd.DataFrame([plan.row])[X.columns])[0] == 0
            assert plan.cost <= cost + 1e-9
            assert "job" in plan.changes or cost == np.inf or plan.cost == pytest.approx(cost)


@pytest.mark.parametrize("name", BUILDS)
def test_plans_are_the_cheapest_through_the_pipeline(name):
    assert_cheapest(explainer(name), fitted(name), X[:28])


def test_the_folds_of_a_calibration_share_their_lines_in_a_ledger(tmp_path):
    step = Apply(lambda X: X.assign(burden=X.debt / (X.income + 1)))
    imputer = SimpleImputer().set_output(transform="pandas")
    pipeline = make_pipeline(numbers(imputer, step), lightgbm())
    model = CalibratedClassifierCV(pipeline, cv=2).fit(X, Y)
    ex = explainer_of(model)
    assert_cheapest(ex, model, X[:12])
    ledger = ex.contrast(X[model.predict(X) == 1].iloc[1])
    assert sorted(ledger.by_feature.index) == sorted([*X, "burden"])
    ledger.save(tmp_path / "case.json")
    assert tc.verify(tmp_path / "case.json", model).ok


def test_float32_columns_are_rounded_as_the_step_rounds_them():
    table = X.astype(dict.fromkeys(NUMBERS, "float32"))
    pipeline = make_pipeline(Apply(ratios), lightgbm()).fit(table, Y)
    with warnings.catch_warnings():  # NumPy's float32 power is exact on some processors only
        warnings.filterwarnings("ignore", ".*computes in float32")
        ex = explainer_of(pipeline, table=table)
    plans = ex.recourse_many(table[:30], n_jobs=1)
    planned = pd.DataFrame([plan.row for plan in plans if plan.has_plan]).astype(table.dtypes)
    assert len(planned) > 5 and not pipeline.predict(planned).any()


def test_a_label_that_only_the_step_names_is_scored():
    rows = X[:60].assign(job=["pilot", "judge", np.nan] * 20)
    expected = fitted("ratios").predict_proba(rows)[:, 0]
    np.testing.assert_allclose(explainer("ratios").probability(rows), expected, atol=1e-9)


def test_a_value_that_the_model_refuses_is_an_error_and_never_advised():
    known = (X.income != 0).to_numpy()
    pipeline = make_pipeline(Apply(raw_ratio), forest()).fit(
        X[known & (X.debt > 0)], Y[known & (X.debt > 0)]
    )
    ex = explainer_of(pipeline, table=X[known])
    with pytest.raises(tc.DataError, match="'burden' comes to inf"):
        ex.recourse(X.iloc[1].to_dict() | {"income": 0, "debt": 3})
    for plan in ex.recourse_many(X[known][:25], n_jobs=1):
        if plan.has_plan:
            assert plan.row["income"] != 0 or plan.row["debt"] == 0


@pytest.mark.parametrize("after", [pre.StandardScaler(), Apply(finite_only)])
def test_a_ratio_that_is_refused_does_not_limit_its_parts(after):
    table = X[X.income > 0]
    steps = numbers(Apply(lambda X: X.assign(burden=X.debt / X.income)), after)
    pipeline = make_pipeline(steps, lightgbm()).fit(table, Y[table.index])
    rows = table[:3].assign(income=[0.0, -2.0, 0.0], debt=[0.0, 3.0, 3.0])
    ex = explainer_of(pipeline, table=table)
    np.testing.assert_allclose(ex.probability(rows[:2]), pipeline.predict_proba(rows[:2])[:, 0])
    with pytest.raises(tc.DataError, match="'burden' comes to inf"):
        ex.probability(rows)


def test_feature_engine_raises_on_zero_and_so_no_plan_has_one():
    creation = pytest.importorskip("feature_engine.creation")
    table = X[X.income > 0]
    step = creation.RelativeFeatures(
        ["debt"], ["income", "term"], ["div"], drop_original=True, missing_values="raise"
    )
    drop = make_column_transformer(("drop", ["job"]), remainder="passthrough")
    pipeline = make_pipeline(step, drop, xgboost()).fit(table, Y[table.index])
    ex = explainer_of(pipeline, table=table)
    assert_cheapest(
        ex, pipeline, table[:20], is_scorable=lambda rows: rows.income != 0, table=table
    )
    assert (
        ex.recourse_many(X[(X.income == 0) | X.income.isna()][:8])
        .to_frame()
        .status.eq("error")
        .all()
    )


def test_an_untraced_step_needs_a_formula_that_is_right():
    with pytest.raises(tc.ModelError, match=r"looped.*'burden'.*`derive` rule.*'debt', 'income'"):
        explainer_of(fitted("looped"))
    wrong = [{"derive": "burden", "formula": "debt / (max(income, 1) + 1)"}]
    with pytest.raises(tc.ModelError, match=r"formula for 'burden' gives .* income = 0"):
        explainer_of(fitted("looped"), wrong)


def test_an_output_of_fixed_features_needs_no_formula():
    parts = (make_pipeline(SimpleImputer(), PCA(1)), ["income", "age"]), ("passthrough", NUMBERS)
    pipeline = make_pipeline(make_column_transformer(*parts), lightgbm()).fit(X, Y)
    choices = {name: CHOICES[name] for name in ("debt", "term")}
    ex = explainer_of(pipeline, features={name: FEATURES[name] for name in choices})
    assert_cheapest(pickle.loads(pickle.dumps(ex)), pipeline, X[:40], choices)
    stuck = next(
        plan for plan in ex.recourse_many(X[:60], budget=0.01) if plan.status == "impossible"
    )
    assert "income" not in str(stuck.why_not)


def test_a_quantile_transform_before_mixing_needs_only_fixed_features():
    mixed = make_pipeline(pre.QuantileTransformer(n_quantiles=9), Apply(lambda A: A[:, :1] * A))
    parts = (mixed, ["income", "age"]), ("passthrough", NUMBERS)
    pipeline = make_pipeline(make_column_transformer(*parts), lightgbm()).fit(X, Y)
    with pytest.raises(tc.ModelError, match=r"quantile transform.*make 'income' fixed"):
        explainer_of(pipeline)
    choices = {name: CHOICES[name] for name in ("debt", "term")}
    ex = explainer_of(pipeline, features={name: FEATURES[name] for name in choices})
    assert_cheapest(ex, pipeline, X[:40], choices)


def test_a_difference_that_is_refused_leaves_its_parts_quantities():
    table = X[X.age > 30].assign(age=lambda X: X.debt + 0.5 + X.age % 3)
    step = Apply(lambda X: X.assign(room=X.term / (X.age - X.debt), debt=X.debt.clip(upper=7)))
    pipeline = make_pipeline(numbers(step, Apply(finite_only)), lightgbm())
    ex = explainer_of(pipeline.fit(table, Y[table.index]), table=table)
    rows = table[:5].assign(debt=2.25, age=7.125)
    np.testing.assert_allclose(ex.probability(rows), pipeline.predict_proba(rows)[:, 0])


def test_safe_ranges_steady_and_copied_plans_follow_the_computed_columns():
    ex, pipeline = explainer("ratios"), fitted("ratios")
    rejected = X[pipeline.predict(X) == 1][:8]
    for options in ({}, {"steady": True}, {"method": "coach"}):
        plans = [plan for plan in ex.recourse_many(rejected, n_jobs=1, **options) if plan.has_plan]
        assert len(plans) >= 3
        rows = []
        for plan in plans:
            ranges = {name: np.arange(r[0], r[1] + 1) for name, r in plan.safe_ranges.items()}
            picks = itertools.product(*ranges.values())
            rows += [dict(plan.row) | dict(zip(ranges, own, strict=True)) for own in picks]
        assert not pipeline.predict(pd.DataFrame(rows)).any()
    assert len(rows) > len(plans)


@pytest.mark.parametrize("name", ["ratios", "looped"])
def test_ledgers_reasons_and_cases_name_the_computed_columns(name, tmp_path):
    ex, pipeline = explainer(name), fitted(name)
    row = X[(pipeline.predict(X) == 1) & (X.income == 1) & (X.debt == 7)].iloc[0]
    reasons, ledger, plan = ex.reasons(row), ex.contrast(row), ex.recourse(row)
    assert reasons[0].feature == "burden" and reasons[0].changeable and "burden" in str(reasons)
    assert reasons[0].value == (7 if name == "ratios" else 3.5)
    assert ledger.by_feature.contribution.sum() == pytest.approx(ledger.gap)
    assert "burden" in str(ledger) and "burden" not in plan.row and "burden" not in ex.schema.names
    for result in (ledger, plan):
        result.save(tmp_path / "case.json")
        assert tc.verify(tmp_path / "case.json").ok
        assert tc.verify(tmp_path / "case.json", pipeline).ok
    saved = json.loads((tmp_path / "case.json").read_text())["ledger"]["computed"]
    assert saved["burden"] == ["debt", "income"]
