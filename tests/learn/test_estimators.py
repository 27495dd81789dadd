import math
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import estimator_checks_generator

import treecourse as tc
from treecourse.learn.pac import log_hypotheses
from treecourse.models.loading import load_decision
from treecourse.tables.schema import Schema

ANY = {"default": "any"}


class DesiresFirstClass:
    """The checks make up their own labels, so no fixed `desired` is always among them."""

    def fit(self, X, y, sample_weight=None):
        if y is not None and len(labels := np.asarray(y).ravel()):
            self.desired = np.sort(labels)[0]
        try:
            return super().fit(X, y, sample_weight)
        finally:
            self.desired = 0


class Tree(DesiresFirstClass, tc.RecourseTreeClassifier):
    pass


class Forest(DesiresFirstClass, tc.RecourseForestClassifier):
    pass


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
@pytest.mark.parametrize(
    ("estimator", "exceptions"),
    [
        (Tree(ANY, recourse_weight=0), set()),
        # Percentiles count each row once, as the Explainer's do, whatever its weight.
        (Tree(ANY), {"check_sample_weight_equivalence_on_dense_data"}),
        # A bootstrap draws rows, not units of weight, as in scikit-learn's own forests.
        (Forest(ANY, n_estimators=5), {"check_sample_weight_equivalence_on_dense_data"}),
        (Tree(ANY, recourse_weight=0, scores="refined"), set()),
        (
            Forest(ANY, n_estimators=5, scores="refined"),
            {"check_sample_weight_equivalence_on_dense_data"},
        ),
    ],
)
def test_estimator_checks(estimator, exceptions):
    for fresh, check in estimator_checks_generator(estimator):
        if check.func.__name__ not in exceptions | {"check_array_api_input"}:
            check(fresh)


@pytest.fixture(params=["tree", "forest"])
def estimator(request, loan_actions):
    if request.param == "tree":
        return tc.RecourseTreeClassifier(loan_actions, recourse_weight=0.3)
    return tc.RecourseForestClassifier(
        loan_actions, recourse_weight=0.3, n_estimators=12, random_state=0
    )


def test_the_weight_buys_recourse(estimator, loans):
    X, y, X_test, y_test = loans
    plain = clone(estimator).set_params(recourse_weight=0).fit(X, y)
    before, after = (
        tc.evaluate(model, X_test, y_test, reference=X) for model in (plain, estimator.fit(X, y))
    )
    assert after.rejected_with_recourse > before.rejected_with_recourse + 0.1
    assert after.acceptance_rate < 0.98


@pytest.mark.parametrize("scores", ["votes", "refined"])
def test_the_saved_file_and_a_pickle_decide_as_the_estimator_does(
    estimator, scores, loans, tmp_path
):
    X, y, X_test, _ = loans
    X = X.assign(cards=X.cards.astype("category"), housing=X.housing.mask(X.age < 25))
    X_test = X_test.assign(region=X_test.region.mask(X_test.age > 50, "abroad"))
    X_test.loc[X_test.index[::7], ["income", "savings"]] = None
    X_test.loc[X_test.index[::9], "cards"] = 40
    estimator.set_params(split_ties=scores == "votes", scores=scores)
    estimator.fit(X, y).save(tmp_path / "model.json")
    decision = load_decision(tmp_path / "model.json", X, 0)
    rows = Schema(decision.columns).encode(X_test).values
    assert (decision.accepts(rows) == (estimator.predict(X_test) == 0)).all()
    assert decision.probability(rows) == pytest.approx(estimator.predict_proba(X_test)[:, 0])
    copy = pickle.loads(pickle.dumps(estimator))
    assert (copy.predict_proba(X_test) == estimator.predict_proba(X_test)).all()


def test_either_class_may_be_desired(estimator, loans):
    X, y, X_test, _ = loans
    if "n_estimators" in estimator.get_params():
        estimator.set_params(n_estimators=11)  # a tied vote goes to the first class
    accepted = clone(estimator).fit(X, y).predict(X_test) == 0
    words = estimator.set_params(desired="repaid").fit(X, y.map({0: "repaid", 1: "lost"}))
    assert ((words.predict(X_test) == "repaid") == accepted).all()


def test_columns_are_matched_by_name_whatever_their_type(estimator, loans):
    X, y, X_test, _ = loans
    expected = clone(estimator).fit(X, y).predict_proba(X_test)
    typed = X.astype({"region": "category", "housing": object, "age": "Int16"})
    shuffled = X_test.iloc[:, ::-1].assign(id="x")
    assert (estimator.fit(typed, y).predict_proba(shuffled) == expected).all()


def test_changeable_only_reads_nothing_else(estimator, loans):
    estimator.set_params(changeable_only=True).fit(*loans[:2])
    used = set(estimator.feature_names_in_[estimator.feature_importances_ > 0])
    assert "card_use" in used
    assert used <= {"card_use", "loan_amount", "cards_with_balance"}
    assert estimator.feature_importances_.sum() == pytest.approx(1)


def test_threads_change_nothing_and_the_seed_does(loans, loan_actions):
    X, y, X_test, _ = loans
    one, two, other = (
        tc.RecourseForestClassifier(loan_actions, n_estimators=9, n_jobs=jobs, random_state=seed)
        .fit(X, y)
        .predict_proba(X_test)
        for jobs, seed in ((1, 0), (2, 0), (1, 1))
    )
    assert (one == two).all()
    assert (one != other).any()


def test_min_samples_leaf(loans, loan_actions):
    tree = tc.RecourseTreeClassifier(loan_actions, min_samples_leaf=40, split_ties=True)
    sizes = re.findall(r"\((\d+) rows?,", tree.fit(*loans[:2]).rules())
    assert min(map(int, sizes)) >= 40
    assert sum(map(int, sizes)) == 1200


def test_a_column_of_names_is_not_memorised(loans, loan_actions):
    X = loans[0].assign(name=[f"P{number}" for number in range(1200)])
    assert tc.RecourseTreeClassifier(loan_actions).fit(X, loans[1]).feature_importances_[-1] == 0


def test_rules_read_as_sentences():
    X = pd.DataFrame(
        {
            "debt": [0.1, 0.2, 0.7, 0.8, np.nan, 0.1, 0.2, 0.1],
            "job": ["staff", "own", "staff", "own", "staff", "none", "none", "own"],
        }
    )
    tree = tc.RecourseTreeClassifier({"default": "fixed"}, recourse_weight=0)
    assert tree.fit(X, [0, 0, 1, 1, 1, 1, 1, 0]).rules().splitlines() == [
        "if debt <= 0.4:",
        "    if job is 'none': reject  (2 rows, 0% desired)",
        "    if job is 'own' or 'staff': accept  (3 rows, 100% desired)",
        "if debt > 0.4 or missing: reject  (3 rows, 0% desired)",
    ]
    assert "if debt <= 0.4: ... 2 leaves" in tree.rules(max_depth=1)


def test_log_hypotheses_counts_the_trees():
    # With 3 splits there are 5 shapes and 4 leaves; the size takes 1/20 of the doubt.
    assert log_hypotheses(3, 7) == pytest.approx(math.log(5 * 7**3 * 2**4 * 20))


def test_the_pac_bound_says_when_it_is_vacuous(loans, loan_actions):
    X, y, X_test, _ = loans
    tree = tc.RecourseTreeClassifier(loan_actions, max_depth=2).fit(X, y)
    bound = tree.pac_bound(0.9)
    slack = math.sqrt((bound.log_hypotheses - math.log(0.1)) / 2400)
    assert bound.limit == pytest.approx(tree.training_risk_ + slack)
    assert 1 - tc.evaluate(tree, X_test, reference=X).recourse_ratio < bound.limit < 1
    noise = np.random.default_rng(0).integers(2, size=len(X))
    deep = tree.set_params(max_depth=None, split_ties=True).fit(X, noise).pac_bound()
    assert deep.is_vacuous
    assert "vacuous" in str(deep)


@pytest.mark.parametrize(
    "option",
    [
        {"budget": -1},
        {"budget": None},
        {"recourse_weight": math.nan},
        {"max_risk": 20},
        {"max_depth": 0},
        {"max_features": "half"},
        {"max_bins": 10**6},
        {"percentiles": "kde"},
        {"scores": "fine"},
        {"desired": "good"},
        {"random_state": "seed"},
    ],
)
def test_a_bad_option_is_named(option, loans, loan_actions):
    with pytest.raises(tc.OptionError, match=next(iter(option))):
        tc.RecourseTreeClassifier(loan_actions, **option).fit(*loans[:2])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (X, y[:-1]), "1,199 labels"),
        (lambda X, y: (X, y.mask(y.index == 4)), "row 5"),
        (lambda X, y: (X, X.region), "4 classes"),
        (lambda X, y: (X[:0], y[:0]), "0 rows"),
        (lambda X, y: (X.assign(age=X.age.mask(X.index == 2, np.inf)), y), "Row 3.*age"),
        (lambda X, y: (X.assign(day=pd.Timestamp("2020-01-01")), y), "'day' holds dates"),
        (lambda X, y: (X.rename(columns={"age": "income"}), y), "named 'income'"),
        (lambda X, y: (X, y, -np.ones(len(X))), "negative"),
    ],
)
def test_bad_data_is_named(spoil, message, loans, loan_actions):
    with pytest.raises(tc.DataError, match=message):
        tc.RecourseTreeClassifier(loan_actions).fit(*spoil(*loans[:2]))


def test_an_unfitted_estimator_says_so(estimator, loans):
    with pytest.raises(NotFittedError):
        estimator.predict(loans[0])
    with pytest.raises(tc.ModelError, match="not fitted"):
        tc.evaluate(estimator, loans[0], reference=loans[0])


def test_the_explainers_plans_are_accepted_by_the_estimator(estimator, loans, loan_actions):
    X, y, X_test, _ = loans
    explainer = tc.Explainer(estimator.fit(X, y), loan_actions, reference=X, desired=0)
    plans = explainer.recourse_many(X_test, cost="max-percentile", budget=0.3)
    edited = pd.DataFrame([plan.row for plan in plans if plan.status == "optimal"])
    assert len(edited) == tc.evaluate(estimator, X_test, reference=X).with_recourse > 0
    assert (estimator.predict(edited) == 0).all()


def test_a_leaf_size_may_be_a_share_of_the_rows(loans, loan_actions):
    share, count = (
        tc.RecourseTreeClassifier(loan_actions, min_samples_leaf=size).fit(*loans[:2]).rules()
        for size in (0.05, 60)
    )
    assert share == count


@pytest.mark.parametrize("name", ["split_ties", "changeable_only", "desired", "max_features"])
@pytest.mark.parametrize("value", ["maybe", np.array([0, 1])])
def test_a_setting_of_the_wrong_kind_is_named(name, value):
    with pytest.raises(tc.OptionError, match=name):
        tc.RecourseTreeClassifier({"default": "any"}, **{name: value}).fit([[0], [1]], [0, 1])


def test_named_actions_on_an_array_say_what_its_columns_are_called(loan_actions):
    with pytest.raises(tc.ActionsError, match="x0, x1"):
        tc.RecourseTreeClassifier(loan_actions).fit([[0], [1]], [0, 1])
