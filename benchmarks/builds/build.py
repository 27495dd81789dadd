"""A lender's decision twice over: as treecourse is given it, and as the lender runs it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

import treecourse as tc

SCALE = {"points": 600, "odds": 50, "double": 20}


@dataclass(frozen=True)
class Build:
    model: Any  # fitted on raw columns; class 0 is good
    saved: Any = None  # a path that treecourse gets in place of the object
    options: tc.ModelOptions | None = None
    desired: Any = 0
    policy: dict | None = None
    rule: Callable[[Any, pd.DataFrame], Any] | None = None  # the policy, in the lender's code

    def explainer(self, actions: tc.Actions, reference: pd.DataFrame) -> tc.Explainer:
        options = {"policy": self.policy, "model_options": self.options}
        return tc.Explainer(self.saved or self.model, actions, reference, self.desired, **options)

    def accepts(self, rows: pd.DataFrame) -> np.ndarray:
        if self.rule:
            return np.asarray(self.rule(self.model, rows))
        return np.ravel(self.model.predict(rows)) == 0


def points(model: Any, rows: pd.DataFrame) -> np.ndarray:
    good = model.predict_proba(rows)[:, 0].astype(float)
    with np.errstate(divide="ignore"):
        return SCALE["points"] + SCALE["double"] * np.log2(good / (1 - good) / SCALE["odds"])


def xgboost(**settings: Any) -> XGBClassifier:
    return XGBClassifier(n_estimators=150, max_depth=4, learning_rate=0.1, n_jobs=1, **settings)


def lightgbm(**settings: Any) -> LGBMClassifier:
    return LGBMClassifier(n_jobs=1, verbose=-1, **settings)


def lender_pipeline(booster: object, **settings: object) -> Pipeline:
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    labels = make_pipeline(
        SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")
    )
    columns = [
        ("numbers", numbers, make_column_selector(dtype_include="number")),
        ("labels", labels, make_column_selector(dtype_exclude="number")),
    ]
    return make_pipeline(ColumnTransformer(columns, **settings), booster)
