"""Offsets to a booster's score, against each library's own way of applying them."""

import itertools
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor, Pool
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier, XGBRegressor

import treecourse as tc
from treecourse.cli.app import run

RANDOM = np.random.default_rng(0)
NAMES = ["income", "debt", "late"]
X = pd.DataFrame(RANDOM.integers(0, 6, (400, 3)), columns=NAMES)
TABLE = X.assign(prior=RANDOM.normal(-0.5, 2, len(X)))
SCORE = X.income - X.debt - 0.5 * X.late + TABLE.prior + RANDOM.normal(0, 1, len(X))
Y = (SCORE > -1).astype(int)
ACTIONS = {"default": "any", "features": {"late": "fixed"}}
RULE = {"require": "income + debt <= 10"}
CATBOOST = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}


def offsets(rows, offset):
    return rows[offset].to_numpy() if isinstance(offset, str) else np.full(len(rows), offset)


def trained(library, offset):
    """The model, and its own probability of class 1."""
    start = offsets(TABLE, offset)
    if library == "xgboost":
        model = XGBClassifier(n_estimators=15, max_depth=3, base_score=0.3)
        model.fit(X, Y, base_margin=start)
        return model, lambda r: model.predict_proba(r[NAMES], base_margin=offsets(r, offset))[:, 1]
    if library == "lightgbm":
        model = LGBMClassifier(n_estimators=25, verbose=-1).fit(X, Y, init_score=start)
        # Like LightGBM, expit uses the C library's exp. NumPy's differs on some processors.
        return model, lambda r: expit(model.predict(r[NAMES], raw_score=True) + offsets(r, offset))
    model = CatBoostClassifier(15, 0.4, 3, **CATBOOST).fit(Pool(X, Y, baseline=start))
    return model, lambda r: model.predict_proba(Pool(r[NAMES], baseline=offsets(r, offset)))[:, 1]


def explainer(model, offset, actions=ACTIONS, desired=1, threshold=None, table=TABLE):
    options = tc.ModelOptions(offset=offset)
    return tc.Explainer(model, actions, table, desired, threshold, model_options=options)


@pytest.fixture(
    scope="module",
    params=itertools.product(["xgboost", "lightgbm", "catboost"], [-1.3, "prior"]),
    ids=str,
)
def case(request):
    library, offset = request.param
    return *trained(library, offset), offset


def every_row_for(row):
    grid = pd.DataFrame(itertools.product(range(6), repeat=2), columns=NAMES[:2])
    return grid.assign(late=row.late, prior=row.prior)


@pytest.mark.parametrize("desired", [0, 1])
def test_the_search_agrees_with_enumeration(case, desired):
    model, probability, offset = case
    ex = explainer(model, offset, desired=desired)

    def accepts(rows):
        return (probability(rows) > 0.5) == desired

    assert np.array_equal(ex.accepts(TABLE), accepts(TABLE))
    expected = probability(TABLE) if desired else 1 - probability(TABLE)
    np.testing.assert_allclose(ex.probability(TABLE), expected, atol=2e-7)
    people = TABLE[~accepts(TABLE)].head(25)
    plans = ex.recourse_many(people, cost="changes", n_jobs=2)
    for plan, (_, row) in zip(plans, people.iterrows(), strict=True):
        rows = every_row_for(row)
        changes = (rows[NAMES] != row[NAMES]).sum(axis=1)[accepts(rows)]
        assert plan.status == ("optimal" if len(changes) else "impossible")
        if len(changes):
            assert plan.cost == changes.min()
            assert accepts(pd.DataFrame([plan.row]))[0]
            assert "prior" not in plan.changes


@pytest.mark.parametrize("library", ["xgboost", "lightgbm", "catboost"])
def test_offsets_that_put_a_row_on_the_cutoff(library):
    model, probability = trained(library, "prior")
    ex, rows = explainer(model, "prior", {"default": "fixed"}), TABLE.head(40)
    low, high = np.full(40, -30.0), np.full(40, 30.0)
    for _ in range(90):
        middle = (low + high) / 2
        accepted = ex.accepts(rows.assign(prior=middle))
        low, high = np.where(accepted, low, middle), np.where(accepted, middle, high)
    for prior, status in ((low, "impossible"), (high, "accepted")):
        edge = rows.assign(prior=prior)
        assert ((probability(edge) > 0.5) == (status == "accepted")).all()
        assert {plan.status for plan in ex.recourse_many(edge)} == {status}


def test_safe_ranges_and_copied_plans_hold(case):
    model, probability, offset = case
    ex = explainer(model, offset)
    people = TABLE[~ex.accepts(TABLE)].head(12)
    copied = [plan.row for plan in ex.recourse_many(people, method="coach") if plan.has_plan]
    assert (probability(pd.DataFrame(copied)) > 0.5).all()
    for plan in (plan for plan in ex.recourse_many(people) if plan.has_plan):
        rows = every_row_for(people.iloc[0]).assign(late=plan.row["late"], prior=plan.row["prior"])
        for name in NAMES[:2]:
            ends = plan.safe_ranges.get(name, [plan.row[name]] * 2)
            rows = rows[rows[name].between(*ends)]
        assert len(rows)
        assert (probability(rows) > 0.5).all()


@pytest.mark.parametrize("desired", [0, 1])
def test_ledgers_and_case_files_add_up(case, desired, tmp_path):
    model, probability, offset = case
    ex = explainer(model, offset, desired=desired)
    odds = np.log(probability(TABLE) / (1 - probability(TABLE))) * (1 if desired else -1)
    np.testing.assert_allclose(ex.leaf_vectors(TABLE).sum(axis=1), odds, atol=0.01)
    place = int(np.flatnonzero((odds < 0) & (odds > -1))[0])
    row = TABLE.iloc[place]
    ledger, reasons = ex.contrast(row, reveal=True), ex.reasons(row, against="all")
    assert ledger.score == pytest.approx(odds[place], abs=1e-5) == reasons.score
    assert ledger.other_score == pytest.approx(odds[ledger.comparator], abs=1e-3)
    assert reasons.gap == pytest.approx(odds[odds > 0].mean() - odds[place], abs=1e-3)
    assert reasons.by_feature.contribution.sum() == pytest.approx(reasons.gap)
    if offset == "prior":
        apart = (TABLE.prior[ledger.comparator] - row.prior) * (1 if desired else -1)
        assert ledger.by_feature.contribution["prior"] == pytest.approx(apart, abs=1e-6)
        assert not ledger.by_feature.changeable["prior"]
    for saved in (ledger, ex.contrast(row), ex.recourse(row)):
        saved.save(tmp_path / "case.json")
        result = tc.verify(
            tmp_path / "case.json", model, model_options=tc.ModelOptions(offset=offset)
        )
        assert result.ok, str(result)
        assert not tc.verify(tmp_path / "case.json", model).ok


def test_the_offset_is_never_a_way_out():
    ex = explainer(trained("xgboost", "prior")[0], "prior", ACTIONS | {"rules": [RULE]})
    plan = ex.recourse(TABLE.iloc[0].copy().where(TABLE.columns != "prior", -40))
    assert plan.status == "impossible"
    assert "prior" not in str(plan.why_not)
    people = pd.concat([TABLE.head(30), TABLE.head(10).assign(prior=-40)], ignore_index=True)
    summary = ex.audit(people, budget=None).summary
    statuses = [plan.status for plan in ex.recourse_many(people)]
    assert statuses.count("impossible") >= 10
    assert summary["without_recourse"] == statuses.count("impossible")
    assert ex.recourse_many(TABLE.head(1).assign(prior=np.nan))[0].status == "error"


@pytest.mark.parametrize(
    "actions",
    [
        {"features": {"prior": "any"}},
        {"rules": [{"derive": "prior", "formula": "income / 2"}]},
        {"time": {"max_months": 3, "per_month": {"prior": 1}}},
    ],
)
def test_actions_may_not_move_the_offset(actions):
    with pytest.raises(tc.ActionsError, match="model's offset"):
        explainer(trained("xgboost", "prior")[0], "prior", {"default": "any"} | actions)


def test_regressors_pipelines_and_models_without_names():
    prior, counts = TABLE.prior.to_numpy(), np.exp(SCORE / 4).round()
    model = XGBRegressor(n_estimators=5, objective="count:poisson")
    piped = make_pipeline(StandardScaler(), model).fit(X, counts, xgbregressor__base_margin=prior)
    nameless = LGBMRegressor(n_estimators=5, verbose=-1).fit(X.to_numpy(), SCORE).booster_
    biased = CatBoostRegressor(5, **CATBOOST).fit(X, SCORE)
    for given, expected in (
        (piped, piped.predict(X, base_margin=prior)),
        (nameless, nameless.predict(X.to_numpy()) + prior),
        (biased, biased.predict(Pool(X, baseline=prior))),
    ):
        ex = explainer(given, "prior", ACTIONS, "low", 1.0, TABLE[["prior", *NAMES]])
        ex = pickle.loads(pickle.dumps(ex))
        np.testing.assert_allclose(ex.probability(TABLE), expected, rtol=1e-6)
        assert np.array_equal(ex.accepts(TABLE), expected <= 1)


def test_the_offset_can_be_a_feature_too():
    model = XGBClassifier(n_estimators=5).fit(TABLE, Y, base_margin=TABLE.prior)
    ex = explainer(model, "prior")
    assert np.array_equal(ex.accepts(TABLE), model.predict(TABLE, base_margin=TABLE.prior))


def test_what_takes_no_offset_is_refused():
    for model in (
        DecisionTreeClassifier().fit(X, Y),
        XGBClassifier(n_estimators=2).fit(X, X.late % 3),
        XGBClassifier(n_estimators=2, booster="dart").fit(X, Y),
        CalibratedClassifierCV(XGBClassifier(n_estimators=2), ensemble=False).fit(X, Y),
    ):
        with pytest.raises(tc.OptionError, match="offset does not apply"):
            explainer(model, 1.0)
    with pytest.raises(tc.DataError, match="no column 'priors'"):
        explainer(trained("xgboost", 0.0)[0], "priors")
    for offset in (np.nan, np.inf, True, "", [1.0]):
        with pytest.raises(tc.OptionError, match="offset must be"):
            tc.ModelOptions(offset=offset)


@pytest.mark.parametrize("offset", [-1.3, "prior"])
def test_the_command(offset, tmp_path, monkeypatch):
    model, probability = trained("xgboost", offset)
    monkeypatch.chdir(tmp_path)
    model.save_model("model.json")
    TABLE.to_csv("table.csv", index=False)
    (tmp_path / "actions.toml").write_text('default = "any"')
    given = "model.json table.csv --actions actions.toml --reference table.csv --desired 1"
    assert run(["explain", *given.split(), "--offset", str(offset), "-o", "plans.jsonl"]) == 0
    lines = (tmp_path / "plans.jsonl").read_text().splitlines()
    accepted = [json.loads(line)["status"] == "accepted" for line in lines]
    assert accepted == (probability(TABLE) > 0.5).tolist()
