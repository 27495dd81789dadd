import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

import treecourse as tc

ACTIONS = {"default": "fixed", "features": {"income": "increase", "debt": "decrease"}}
GRID = pd.DataFrame(
    itertools.product(range(8), range(8), range(4)), None, ["income", "debt", "age"]
)
KINDS = {
    "tree": tc.RecourseTreeClassifier(ACTIONS, max_risk=0.2),
    "forest": tc.RecourseForestClassifier(ACTIONS, n_estimators=8, random_state=0),  # votes tie
}


def table(seed, n=900):
    rng = np.random.default_rng(seed)
    X = GRID.sample(n, replace=True, random_state=seed).reset_index(drop=True)
    lead = 0.4 * X.income - 0.4 * X.debt + 0.7 * X.age - 0.6
    return X, (rng.logistic(size=n) > lead).astype(int)


X, Y = table(0)


def refined(kind, desired=0):
    return clone(KINDS[kind]).set_params(scores="refined", desired=desired).fit(X, Y ^ desired)


@pytest.mark.parametrize("desired", [0, 1])
@pytest.mark.parametrize("kind", KINDS)
def test_decisions_stay_and_scores_rank_within_each_side(kind, desired, tmp_path):
    model = refined(kind, desired)
    plain = clone(model).set_params(scores="votes").fit(X, Y ^ desired)
    chances = model.predict_proba(GRID)
    assert (model.predict(GRID) == plain.predict(GRID)).all()
    assert (chances.argmax(axis=1) == model.predict(GRID)).all()
    assert chances.sum(axis=1) == pytest.approx(1)
    assert (model.feature_importances_ == plain.feature_importances_).all()
    if kind == "tree":
        assert (model.rules(), model.pac_bound()) == (plain.rules(), plain.pac_bound())
    new, outcome = table(1, 4000)
    for side in (0, 1):
        own = model.predict(new) == side
        before, after = (
            roc_auc_score(outcome[own] ^ desired, one.predict_proba(new[own])[:, 1])
            for one in (plain, model)
        )
        assert after > max(before, 0.6)
    model.save(tmp_path / "model.json")
    ex = tc.Explainer(tmp_path / "model.json", ACTIONS, X, desired)
    for one in (ex, pickle.loads(pickle.dumps(ex))):
        assert one.probability(GRID) == pytest.approx(chances[:, desired], abs=1e-15)
    assert (pickle.loads(pickle.dumps(model)).predict_proba(GRID) == chances).all()


def fewest_changes(row, accepted):
    """By listing every legal edit."""
    legal = (GRID.income >= row.income) & (GRID.debt <= row.debt) & (GRID.age == row.age)
    return (GRID[legal & accepted] != row).sum(axis=1).min()


@pytest.mark.parametrize(
    ("kind", "desired", "threshold", "margin"),
    [
        ("forest", 0, None, 0),
        ("forest", 1, 0.5, 0),
        ("forest", 0, 0.5014, 0),  # among those whom the vote accepts against their score
        ("forest", 1, 0.8, 0),
        ("forest", 0, None, 0.25),
        ("tree", 0, 0.3, 0),
        ("tree", 1, None, 0.25),
    ],
)
def test_the_search_is_exact_at_any_cutoff_that_it_takes(
    kind, desired, threshold, margin, tmp_path
):
    model = refined(kind, desired)
    chances = model.predict_proba(GRID)[:, desired]
    ex = tc.Explainer(model, ACTIONS, X, desired, threshold=threshold)
    rejected = GRID[chances < (threshold or 0.5)][::3]
    plans = ex.recourse_many(rejected, "changes", margin=margin, progress=False)
    for plan, (_, row) in zip(plans, rejected.iterrows(), strict=True):
        fewest = fewest_changes(row, chances >= (threshold or 0.5) + margin)
        assert plan.status == ("impossible" if np.isnan(fewest) else "optimal")
        if plan.has_plan:
            assert plan.cost == fewest
            assert plan.probability == model.predict_proba(plan.row.to_frame().T)[0, desired]
    plan = next(plan for plan in plans if plan.has_plan)
    plan.save(tmp_path / "case.json", proof=True)
    assert tc.verify(tmp_path / "case.json", model).ok


def test_points_are_the_models_and_the_ledger_is_the_votes():
    model, scale = refined("forest"), {"points": 600, "odds": 1, "double": 20}
    chances = model.predict_proba(GRID)[:, 0]
    points = 600 + 20 * np.log2(chances / (1 - chances))
    ex = tc.Explainer(model, ACTIONS, X, 0, policy={"scale": scale, "cutoff": 630})
    assert ex.points(GRID) == pytest.approx(points)
    plans = ex.recourse_many(GRID[::5], progress=False)
    assert [plan.status == "accepted" for plan in plans] == (points[::5] >= 630).tolist()
    short_of_cutoff, outvoted = (
        GRID[where].iloc[-1] for where in (abs(points - 620) < 9, chances < 0.5)
    )
    ledger = ex.recourse(short_of_cutoff).ledger
    assert "refined score" in ledger.score_name
    assert ledger.score == pytest.approx(model.predict_proba(short_of_cutoff.to_frame().T)[0, 0])
    ledger = tc.Explainer(model, ACTIONS, X, 0).recourse(outvoted).ledger
    assert ledger.unit == "share of votes" and (8 * ledger.score).is_integer()


def test_a_copied_plan_clears_a_margin_on_the_refined_score():
    model = refined("forest")
    ex, rejected = tc.Explainer(model, ACTIONS, X, 0), GRID[model.predict(GRID) == 1][::4]
    plans = ex.recourse_many(rejected, method="coach", margin=0.2, progress=False)
    rows = pd.DataFrame([plan.row for plan in plans if plan.has_plan])
    assert len(rows) > 3 and (model.predict_proba(rows)[:, 0] >= 0.7).all()


def test_the_most_votes_do_not_prove_the_best_probability():
    ex = tc.Explainer(refined("forest"), ACTIONS, X, 0)
    plan = ex.recourse({"income": 0, "debt": 7, "age": 0}, budget=0.2)
    assert plan.status == "impossible" and not plan.why_not.is_best_proved


@pytest.mark.parametrize(
    "options",
    [
        {"threshold": 0.3},
        {"policy": {"cutoff": 0.499}},
        {"policy": {"cutoff": 0.5, "cutoffs": [{"when": "age > 1", "cutoff": 0.7}]}},
        {"policy": {"cutoff": 0.7, "cutoffs": [{"when": "age > 1", "cutoff": 0.5}]}},
    ],
)
def test_what_cannot_be_searched_exactly_is_refused_by_name(options):
    with pytest.raises(tc.TreecourseError, match="scores='refined'"):
        tc.Explainer(refined("forest"), ACTIONS, X, 0, **options)


def test_an_acceptance_rate_keeps_the_vote_if_that_accepts_as_many():
    model = refined("forest")
    chances = model.predict_proba(GRID)[:, 0]
    rows = GRID[(chances > 0.5) | (chances < 0.3)]  # the middle of their gap is below a half
    own = tc.evaluate(model, rows, reference=X)
    assert tc.evaluate(model, rows, reference=X, acceptance_rate=own.acceptance_rate) == own
    with pytest.raises(tc.OptionError, match=r"acceptance_rate=0\.95 moves.*scores='refined'"):
        tc.evaluate(model, rows, reference=X, acceptance_rate=0.95)


def test_it_follows_a_pipeline_and_is_not_misread_inside_a_wrapper():
    forest = clone(KINDS["forest"]).set_params(scores="refined")
    gappy = X.assign(debt=X.debt.mask(X.index % 9 == 0))
    pipeline = make_pipeline(SimpleImputer().set_output(transform="pandas"), forest).fit(gappy, Y)
    chances = tc.Explainer(pipeline, ACTIONS, gappy, 0).probability(gappy)
    assert (chances == pipeline.predict_proba(gappy)[:, 0]).all()
    with pytest.raises(tc.ModelError, match="ordinary probabilities"):
        tc.Explainer(CalibratedClassifierCV(forest, cv=2).fit(X, Y), ACTIONS, X, 0)
