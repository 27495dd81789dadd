"""Consumer loans: a thousand rows, mostly text."""

import category_encoders as ce
import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from feature_engine.discretisation import EqualFrequencyDiscretiser
from feature_engine.encoding import RareLabelEncoder, WoEEncoder
from optbinning import BinningProcess
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from benchmarks.builds.build import SCALE, Build, lender_pipeline, lightgbm, points, xgboost

NUMBERS = ["duration", "amount", "age"]
SAVINGS = {
    "unknown/no savings account": 0,
    "... <  100 DM": 50,
    "100 <= ... <  500 DM": 300,
    "500 <= ... < 1000 DM": 750,
    "... >= 1000 DM": 1500,
}
POLICY = {
    "scale": SCALE,
    "cutoff": 510,
    "protected": ["age", "personal_status_sex", "foreign_worker"],
    "cutoffs": [{"when": "amount > 5000 and other_debtors == 'none'", "cutoff": 530}],
    "declines": [{"when": "duration > 48"}, {"when": "amount / duration > 400"}],
}


def underwrite(model, df):
    cutoff = np.where((df.amount > 5000) & (df.other_debtors == "none"), 530, 510)
    return (points(model, df) >= cutoff) & (df.duration <= 48) & (df.amount / df.duration <= 400)


class Affordability(TransformerMixin, BaseEstimator):
    def __init__(self, annual_rate=0.09):
        self.annual_rate = annual_rate

    def fit(self, X, y=None):
        self.typical_amount_ = X.groupby("purpose")["amount"].median()
        return self

    def transform(self, X):
        rate = self.annual_rate / 12
        return X.assign(
            instalment=lambda d: (d.amount * rate / (1 - (1 + rate) ** -d.duration)).round(2),
            months_covered=lambda d: d.savings.map(SAVINGS) / d.instalment,
            amount_to_typical=lambda d: d.amount / d.purpose.map(self.typical_amount_),
            age_at_maturity=lambda d: d.age + d.duration / 12,
            log_amount=lambda d: np.log(d.amount),
        )


def add_bands(df):
    df = df.copy()
    df["age_band"] = pd.cut(df.age, [0, 25, 35, 50, 120], labels=["<=25", "26-35", "36-50", "50+"])
    df["term"] = np.select([df.duration <= 12, df.duration <= 36], ["short", "medium"], "long")
    df["monthly_band"] = pd.cut(df.amount / df.duration, [0, 75, 150, 300, np.inf], labels=False)
    df["is_car"] = df.purpose.str.startswith("car").astype(int)
    df["has_buffer"] = df.apply(
        lambda row: int(SAVINGS[row["savings"]] >= 300 or row["other_debtors"] == "guarantor"),
        axis=1,
    )
    df["account_and_housing"] = df.status + "|" + df.housing
    return df.drop(columns=["age", "personal_status_sex", "foreign_worker"])


def default_catboost(X, y, folder):
    text = [name for name in X if name not in NUMBERS]
    booster = CatBoostClassifier(
        cat_features=text, thread_count=1, verbose=False, allow_writing_files=False
    )
    return Build(booster.fit(X, y))


def annuity_with_policy(X, y, folder):
    model = make_pipeline(Affordability(), ce.WOEEncoder(), xgboost()).fit(X, y)
    return Build(model, policy=POLICY, rule=underwrite)


def bands_and_crosses(X, y, folder):
    booster = GradientBoostingClassifier(random_state=0)
    return Build(make_pipeline(FunctionTransformer(add_bands), lender_pipeline(booster)).fit(X, y))


def category_encoders_forest(X, y, folder):
    model = make_pipeline(
        ce.CatBoostEncoder(cols=["purpose", "credit_history"]),
        ce.CountEncoder(cols=["job", "property"], normalize=True),
        ce.BinaryEncoder(cols=["savings"]),
        ce.OneHotEncoder(use_cat_names=True),
        RandomForestClassifier(max_depth=6, class_weight="balanced", random_state=0),
    )
    return Build(model.fit(X, y))


def feature_engine_woe_logistic(X, y, folder):
    model = make_pipeline(
        RareLabelEncoder(tol=0.05, n_categories=4),
        EqualFrequencyDiscretiser(NUMBERS, q=5, return_object=True),
        WoEEncoder(),
        LogisticRegression(),
    )
    return Build(model.fit(X, y), policy=POLICY, rule=underwrite)


def calibrated_pipeline(X, y, folder):
    return Build(CalibratedClassifierCV(lender_pipeline(xgboost())).fit(X, y))


def champion_and_challenger_vote(X, y, folder):
    champion = make_pipeline(BinningProcess(list(X)), LogisticRegression())
    challenger = make_pipeline(Affordability(), ce.OrdinalEncoder(), lightgbm(num_leaves=8))
    members = [("champion", champion), ("challenger", challenger)]
    return Build(VotingClassifier(members, voting="soft", weights=[2, 1]).fit(X, y))


BUILDS = [
    default_catboost,
    annuity_with_policy,
    bands_and_crosses,
    category_encoders_forest,
    feature_engine_woe_logistic,
    calibrated_pipeline,
    champion_and_challenger_vote,
]
