"""Steps that are known only by what they give, against enumeration through `predict`."""

import numpy as np
import pytest
from sklearn import preprocessing as pre
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline, make_union

from tests.models.probed_world import NUMBERS, assert_exact, fitted

Apply = pre.FunctionTransformer
RATES = {"clerk": 0.3, "nurse": 0.1, "driver": 0.7, "judge": 0.9}


class Tidy(TransformerMixin, BaseEstimator):
    """Records no names, and writes into its input."""

    def fit(self, X, y=None):
        self.middle_ = X["income"].median()
        return self

    def transform(self, X):
        X["no_income"] = X["income"].isna()
        X["income"] = X["income"].fillna(self.middle_).clip(1.5, 7.25)
        X["months"] = X["months"].replace(-9, np.nan) % 12
        X["job"] = X["job"].map(RATES).fillna(0.5)
        return X


class Shifted(pre.StandardScaler):
    def transform(self, X):
        return np.abs(super().transform(X) + 0.3)


def by_type(*numeric, text=None):
    text = text or pre.OneHotEncoder(handle_unknown="ignore")
    return make_column_transformer((make_pipeline(*numeric), NUMBERS), (text, ["job"]))


def special(frame):
    return frame.where(frame != 4.5, 100.0).where(frame != 17, -3.0)


OWN_STEPS = {
    "class": lambda: [Tidy()],
    "clip": lambda: [by_type(Apply(np.clip, kw_args={"a_min": 1, "a_max": 20}))],
    "cast": lambda: [by_type(Apply(lambda x: x.astype("float32")), pre.StandardScaler())],
    "special values": lambda: [by_type(Apply(special), pre.MinMaxScaler())],
    "subclass": lambda: [by_type(SimpleImputer(), Shifted())],
    "union on arrays": lambda: [
        by_type(SimpleImputer(), make_union(Apply(np.sin), Apply(lambda x: x // 3), "passthrough"))
    ],
    "splines": lambda: [by_type(SimpleImputer(), pre.SplineTransformer(n_knots=3, degree=2))],
    "one column": lambda: [
        by_type("passthrough", text=Apply(lambda x: x.fillna("").map(len))),
        Apply(np.square),
    ],
    "numbers as text": lambda: [
        make_column_transformer(
            (
                make_pipeline(
                    Apply(lambda x: x.astype(str)), pre.OneHotEncoder(handle_unknown="ignore")
                ),
                ["region", "job"],
            ),
            remainder="passthrough",
        )
    ],
    "sparse": lambda: [
        by_type(SimpleImputer()).set_params(sparse_threshold=1),
        Apply(lambda x: x.multiply(x).tocsr(), accept_sparse=True),
    ],
}


@pytest.mark.parametrize("kind", OWN_STEPS)
def test_a_users_own_steps(kind):
    assert_exact(fitted(*OWN_STEPS[kind]()))
