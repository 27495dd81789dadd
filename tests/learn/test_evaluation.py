import math

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import treecourse as tc
from treecourse.binomial import upper_limit


@pytest.fixture
def tree(loan_actions):
    return tc.RecourseTreeClassifier(loan_actions, max_depth=4)


def test_figures_for_another_librarys_model():
    # Accepted from 70 up, and a budget of 0.2 is 20 points: 50 to 69 have a plan.
    X = np.arange(100.0)[:, None]
    y = np.where(X[:, 0] >= 70, "yes", "no")
    model = DecisionTreeClassifier().fit(X, y)
    options = {"reference": X, "actions": {"default": "increase"}, "desired": "yes", "budget": 0.2}
    found = tc.evaluate(model, X, y, confidence=0.9, **options)
    assert (found.accepted, found.with_recourse, found.without_recourse) == (30, 20, 50)
    assert (found.recourse_ratio, found.acceptance_rate) == (0.5, 0.3)
    assert found.rejected_with_recourse == 20 / 70
    assert found.risk_limit == upper_limit(50, 100, 0.9)
    assert math.isnan(tc.evaluate(model, X[70:], y[70:], **options).rejected_with_recourse)
    for text in (repr(found), found._repr_html_()):
        assert all(share in text for share in ("30.0%", "28.6%", "50.0%"))
    with pytest.raises(tc.OptionError, match="Give desired="):
        tc.evaluate(model, X, y, reference=X)


def test_a_small_accepting_pocket_is_not_steady_recourse():
    # Accepted from 30 to 39 and from 70 up, and a budget of 0.2 is 20 points.
    X = np.arange(100.0)[:, None]
    model = DecisionTreeClassifier().fit(X, (X[:, 0] >= 70) | (X[:, 0] // 10 == 3))
    options = {"reference": X, "actions": {"default": "increase"}, "desired": True, "budget": 0.2}
    found = tc.evaluate(model, X, steady=True, **options)
    assert (found.with_recourse, found.without_recourse, found.unknown) == (20, 40, 0)
    assert found.any_plan.to_dict(strict=True) == tc.evaluate(model, X, **options).to_dict(
        strict=True
    )
    assert found.to_dict()["rejected_with_any_plan"] == 40 / 60
    assert found.risk_limit == upper_limit(40, 100, 0.95)
    assert "With a steady plan" in repr(found) and "66.7%" in repr(found)
    assert tc.evaluate(model, X, steady=0.05, **options).with_recourse == 40
    assert tc.evaluate(model, X[70:], steady=True, **options).rejected == 0
    scores = tc.recourse_scorer(steady=True, **options)(model, X)
    assert (scores["rejected_with_recourse"], scores["rejected_with_any_plan"]) == (1 / 3, 2 / 3)
    for wrong in ({"steady": 2}, {"figure": "rejected_with_any_plan"}):
        with pytest.raises(tc.OptionError, match=next(iter(wrong))):
            tc.recourse_scorer(**wrong, **options)


def test_accuracy_and_auc_are_the_models_own(tree, loans):
    X, y, X_test, y_test = loans
    found = tc.evaluate(tree.fit(X, y), X_test, y_test, reference=X)
    assert found.accuracy == tree.score(X_test, y_test)
    assert found.auc == pytest.approx(roc_auc_score(y_test, tree.predict_proba(X_test)[:, 1]))


def test_an_undecided_row_counts_as_without_recourse(loans, loan_actions):
    X, y, X_test, _ = loans
    forest = tc.RecourseForestClassifier(loan_actions, n_estimators=30, random_state=0).fit(X, y)
    settled = tc.evaluate(forest, X_test, reference=X)
    hurried = tc.evaluate(forest, X_test, reference=X, time_limit=0)
    assert hurried.unknown > settled.unknown == 0
    assert hurried.recourse_ratio < settled.recourse_ratio
    assert hurried.risk_limit > settled.risk_limit


def test_grid_search_with_the_scorer(tree, loans):
    X, y = loans[:2]
    grid, scoring = {"recourse_weight": [0, 0.5]}, tc.recourse_scorer(reference=X)
    search = GridSearchCV(tree, grid, scoring=scoring, refit="recourse_ratio", cv=2).fit(X, y)
    assert search.best_params_ == {"recourse_weight": 0.5}
    one = tc.recourse_scorer("acceptance_rate", reference=X)
    rates = cross_val_score(search.best_estimator_, X, y, scoring=one, cv=2)
    assert rates.mean() == pytest.approx(search.cv_results_["mean_test_acceptance_rate"][1])


def test_the_scorer_checks_its_options_at_once(loans):
    with pytest.raises(tc.OptionError, match="Did you mean 'recourse_ratio'"):
        tc.recourse_scorer("recourse_rate", reference=loans[0])
    with pytest.raises(tc.OptionError, match="Did you mean 'budget'"):
        tc.recourse_scorer(reference=loans[0], budgett=1)


def test_one_call_sweeps_and_plots(tree, loans, tmp_path):
    X, y = pd.concat(loans[::2]), pd.concat(loans[1::2])
    split = [(np.arange(1200), np.arange(1200, 1600))]
    result = tc.trade_off(tree, X, y, [0.5, 0], cv=split, plot=tmp_path / "sweep.svg")
    table = result.to_frame().set_index("recourse_weight")
    alone = tree.set_params(recourse_weight=0.5).fit(*loans[:2])
    assert (
        table.recourse_ratio[0.5] == tc.evaluate(alone, loans[2], reference=loans[0]).recourse_ratio
    )
    assert table.recourse_ratio.is_monotonic_increasing
    assert "Rejected people with recourse" in (tmp_path / "sweep.svg").read_text()
    assert f"{table.acceptance_rate[0]:.1%}" in repr(result)
    assert not pyplot.get_fignums()


def test_a_tree_plots_with_names_as_they_are():
    X = pd.DataFrame({"$_{ cost $": [1, 2, 3, 4]})
    tree = tc.RecourseTreeClassifier({"default": "fixed"}).fit(X, [0, 0, 1, 1])
    figure = tc.plot_tree(tree)
    figure.canvas.draw()
    texts = [text.get_text() for text in figure.axes[0].texts]
    pyplot.close(figure)
    assert texts[1:3] == ["$_{ cost $ <= 2.5", "Accept\n2 rows, 100% desired"]


@pytest.mark.parametrize("labels", [{0: "good", 1: "good"}, {0: 0, 1: 2}])
def test_labels_that_the_model_does_not_have_are_refused(tree, loans, labels):
    X, y, X_test, y_test = loans
    with pytest.raises(tc.DataError, match="the model's classes are 0, 1"):
        tc.evaluate(tree.fit(X, y), X_test, y_test.map(labels), reference=X)


def test_an_estimator_keeps_its_settings_inside_a_pipeline_or_a_search(tree, loans):
    X, y = loans[0][:300], loans[1][:300]
    alone = tc.evaluate(tree.set_params(budget=0.1).fit(X, y), X, y, reference=X)
    pipeline = make_pipeline(tree)
    search = GridSearchCV(pipeline, {}, scoring=tc.recourse_scorer("auc", reference=X), cv=2)
    assert tc.evaluate(search.fit(X, y), X, y, reference=X) == alone
    assert search.best_score_ > 0
    swept = [tc.trade_off(one, X, y, [0, 1]).to_frame() for one in (tree, pipeline)]
    assert swept[0].recourse_ratio.tolist() == swept[1].recourse_ratio.tolist()
    assert tree.recourse_weight == 0.1


@pytest.mark.parametrize(
    ("options", "message"),
    [({"budgt": 1}, "Did you mean 'budget'"), ({"reference": 1}, "no option"), ({"cv": []}, "cv")],
)
def test_a_sweep_names_a_wrong_option(tree, loans, options, message):
    with pytest.raises(tc.OptionError, match=message):
        tc.trade_off(tree, *loans[:2], **options)


def test_a_path_is_not_taken_for_an_array(tree, loans):
    with pytest.raises(tc.DataError, match="read_table"):
        tc.evaluate(tree, loans[0], reference="train.csv")


def test_a_declared_level_may_fall_only_among_the_held_out_rows():
    X = pd.DataFrame({"grade": ["low", "mid"] * 10 + ["top"]})
    actions = {"features": {"grade": {"change": "increase", "levels": ["low", "mid", "top"]}}}
    split = np.arange(12), np.arange(12, 21)
    tree = tc.RecourseTreeClassifier(actions, desired=False)
    assert tc.trade_off(tree, X, X.grade == "low", [0], cv=[split]).to_frame().accuracy[0] == 1
    assert not isinstance(X.grade.dtype, pd.CategoricalDtype)
