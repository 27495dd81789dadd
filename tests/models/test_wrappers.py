import lightgbm as lgb
import numpy as np
import pytest
import xgboost as xgb
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.models.support import assert_same_as_library, binary, encoded, three_classes
from treecourse import ModelError, ModelOptions, OptionError
from treecourse.models.loading import load_decision

INNER = {
    "xgboost": xgb.XGBClassifier(n_estimators=6, max_depth=3, n_jobs=1),
    "lightgbm forest": lgb.LGBMClassifier(
        boosting_type="rf", subsample=0.5, subsample_freq=1, n_estimators=4, verbose=-1, n_jobs=1
    ),
    "histogram": HistGradientBoostingClassifier(max_iter=6, learning_rate=0.4),
    "forest": RandomForestClassifier(5, max_depth=6, random_state=0),
}
CLOSE = 1e-6  # XGBoost's probabilities are float32


@pytest.mark.parametrize("method", ["sigmoid", "isotonic", "temperature"])
@pytest.mark.parametrize("inner", INNER)
def test_calibration_moves_the_cutoff(inner, method):
    if method == "temperature" and "temperature" not in CalibratedClassifierCV.__doc__:
        pytest.skip("needs scikit-learn 1.8")
    X, y = binary()
    frozen = FrozenEstimator(clone(INNER[inner]).fit(X[:200], y[:200]))
    model = CalibratedClassifierCV(frozen, method=method, cv=2).fit(X[200:], y[200:])
    assert "calibrated" in assert_same_as_library(model, X, CLOSE).description
    assert_same_as_library(model, X, CLOSE, threshold=0.7001)


class Wobbly:
    """Flat at 0.7 but for the last bit, as interpolation in float32 can be."""

    def predict(self, scores):
        return 0.7 + 1e-7 * np.sin(50 * np.clip(scores, -9, 9))


def test_a_cutoff_that_rounding_alone_decides_is_refused():
    X, y = binary()
    frozen = FrozenEstimator(clone(INNER["histogram"]).fit(X, y))
    model = CalibratedClassifierCV(frozen, method="isotonic", cv=2).fit(X, y)
    model.calibrated_classifiers_[0].calibrators = [Wobbly()]
    with pytest.raises(OptionError, match=r"flat stretch.*0\.7001"):
        load_decision(model, X, 1, 0.7)


def test_calibration_that_reverses_the_model():
    X, y = binary()
    frozen = FrozenEstimator(clone(INNER["histogram"]).fit(X, y))
    assert_same_as_library(CalibratedClassifierCV(frozen, cv=2).fit(X, 1 - y), X)


@pytest.mark.parametrize("positive", ["bad", "good"])
@pytest.mark.parametrize("inner", ["histogram", "forest"])
def test_a_fixed_threshold_gives_its_ties_to_the_positive_label(inner, positive):
    X, y = binary()
    fitted = clone(INNER[inner]).fit(X, np.array(["bad", "good"])[y])
    shares = fitted.predict_proba(X)[:, int(positive == "good")]
    for threshold in (float(np.sort(shares)[150]), "auto"):
        model = FixedThresholdClassifier(fitted, threshold=threshold, pos_label=positive)
        assert_same_as_library(model, X, 1e-15)


def test_a_threshold_on_the_score_or_in_float32():
    X, y = binary()
    on_score = {"threshold": 0.3, "pos_label": 0, "response_method": "decision_function"}
    assert_same_as_library(FixedThresholdClassifier(INNER["histogram"], **on_score).fit(X, y), X)
    fitted = clone(INNER["xgboost"]).fit(X, y)
    just_above = float(fitted.predict_proba(X)[0, 1]) + 1e-10  # the same number in float32
    assert_same_as_library(FixedThresholdClassifier(fitted, threshold=just_above), X, CLOSE)


def test_wrappers_nest_and_a_margin_starts_from_their_cutoff():
    X, y = binary()
    pipeline = make_pipeline(StandardScaler(), INNER["histogram"])
    calibrated = CalibratedClassifierCV(pipeline, ensemble=False, cv=2)
    tuned = TunedThresholdClassifierCV(calibrated, cv=2, thresholds=9).fit(X, y)
    stricter = assert_same_as_library(tuned, X, 1e-15).with_margin(0.1)
    expected = tuned.predict_proba(X)[:, 1] >= tuned.best_threshold_ + 0.1
    assert (stricter.accepts(encoded(stricter, X)) == expected).all()
    assert (stricter.live_accepts(X) == expected).all()


def test_a_search_stands_for_its_best_estimator():
    X, y = binary()
    assert_same_as_library(GridSearchCV(INNER["forest"], {"max_depth": [2, 4]}, cv=2).fit(X, y), X)


def test_what_is_refused_is_named():
    X, y = binary()
    forest = INNER["forest"]
    cases = {
        "binary model": CalibratedClassifierCV(forest, cv=2, ensemble=False).fit(*three_classes()),
        "refit=True": GridSearchCV(forest, {"max_depth": [2]}, cv=2, refit=False).fit(X, y),
        "not been fitted": TunedThresholdClassifierCV(forest),
    }
    for message, model in cases.items():
        with pytest.raises(ModelError, match=message):
            load_decision(model, X, 1)
    wrapped = FixedThresholdClassifier(INNER["xgboost"]).fit(X, y)
    with pytest.raises(OptionError, match="inside a FixedThresholdClassifier"):
        load_decision(wrapped, X, 1, options=ModelOptions(rounds=2))
