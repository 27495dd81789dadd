"""A condition on a category that the model was not fitted on, since nobody in it is booked."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import treecourse as tc

pytestmark = pytest.mark.filterwarnings("ignore::treecourse.TreecourseWarning")
X = pd.DataFrame([*itertools.product(["clerk", "nurse"], range(6))] * 5, columns=["job", "pay"])
GOOD = X.pay + 2 * (X.job == "nurse") >= 4
BOOK = X.assign(record="clean", court=np.nan)
ACTIONS = {"default": "fixed", "features": {"pay": "increase", "job": {"change": "any", "cost": 9}}}
DECLINES = ["job in ['none', 'Clerk '] and pay < 5", "'bankrupt' == record"]
DECLINES += ["not missing(court) and court == 'open'"]
POLICY = {"declines": [{"when": when} for when in DECLINES]}
SAFE = {"job": "nurse", "pay": 4, "record": "clean", "court": None}


def encoded(model, unknown="ignore"):
    encoder = make_column_transformer((OneHotEncoder(handle_unknown=unknown), ["job", "pay"]))
    return make_pipeline(encoder, model).fit(X, GOOD)


def catboost():
    module = pytest.importorskip("catboost")
    settings = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    return module.CatBoostClassifier(5, 1, cat_features=["job"], **settings).fit(X, GOOD)


BUILDS = {
    "tree": lambda: encoded(DecisionTreeClassifier(random_state=0)),
    "linear": lambda: encoded(LogisticRegression(C=100)),
    "catboost": catboost,
}


@pytest.mark.parametrize("build", BUILDS)
def test_it_declines_just_those_who_have_it(build, tmp_path):
    model = BUILDS[build]()
    ex = tc.Explainer(model, ACTIONS, BOOK, True, policy=POLICY, replicas=[model])
    edits = [{"job": "none"}, {"record": "Bankrupt"}, {"court": "open"}]
    edits += [{"job": "cook"}, {"record": "late"}, {"court": "closed"}]
    rows = pd.DataFrame([SAFE | edit for edit in edits])
    assert ex.probability(rows) == pytest.approx(model.predict_proba(rows[X.columns])[:, 1])
    plans = pickle.loads(pickle.dumps(ex)).recourse_many(rows, n_jobs=1)
    found = [[one.when for one in plan.declines] for plan in plans]
    assert found == [*([when] for when in DECLINES), [], [], []]
    assert [plan.status for plan in plans[:3]] == ["optimal", "impossible", "impossible"]
    assert plans[0].changes["pay"].after == 5 and plans[0].survival == 1
    for plan in plans[:3]:
        plan.save(tmp_path / "case.json")
        assert (result := tc.verify(tmp_path / "case.json", model)).ok, result


def test_it_is_never_advised():
    policy = {"cutoff": 1, "cutoffs": [{"when": "job == 'staff'", "cutoff": 0}]}
    ex = tc.Explainer(BUILDS["linear"](), ACTIONS, X, True, policy=policy)
    assert ex.recourse(SAFE | {"job": "staff"}).status == "accepted"
    assert ex.recourse(SAFE).status == "impossible"


def test_a_probed_step_that_tells_it_from_other_new_labels_is_followed():
    def coded(frame):
        return frame.assign(job=[int(str(job).endswith(("se", "ff"))) for job in frame.job])

    model = make_pipeline(FunctionTransformer(coded), DecisionTreeClassifier()).fit(X, GOOD)
    policy = {"cutoffs": [{"when": "job == 'staff'", "cutoff": 0.9}], "cutoff": 0.5}
    ex = tc.Explainer(model, ACTIONS, X[X.pay == 0], True, policy=policy)  # all of these fail
    rows = pd.DataFrame({"job": ["staff", "cook"], "pay": 2})
    assert ex.accepts(rows[:1]).tolist() == [True] and model.predict(rows).tolist() == [True, False]


def test_it_may_be_a_slip_so_it_is_said():
    policy = {"declines": [{"when": "job == 'nurs'"}]}
    with pytest.warns(tc.TreecourseWarning, match="has 'nurs' in 'job'.* Did you mean 'nurse'"):
        tc.Explainer(BUILDS["tree"](), ACTIONS, X, True, policy=policy)
    strict = encoded(DecisionTreeClassifier(), "error")
    with pytest.raises(tc.PolicyError, match=r"cannot score 'nurs' .* Did you mean 'nurse'"):
        tc.Explainer(strict, ACTIONS, X, True, policy=policy)
