"""Home-equity loans: gaps in 11 columns, two of them text."""

import category_encoders as ce
import mlflow.sklearn
import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from feature_engine.encoding import RareLabelEncoder, WoEEncoder
from feature_engine.imputation import AddMissingIndicator, CategoricalImputer, MeanMedianImputer
from feature_engine.outliers import Winsorizer
from interpret.glassbox import ExplainableBoostingClassifier
from optbinning import BinningProcess, Scorecard
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import treecourse as tc
from benchmarks.builds.build import SCALE, Build, lender_pipeline, lightgbm, points, xgboost

TEXT = ["REASON", "JOB"]
POLICY = {
    "scale": SCALE,
    "cutoff": 540,
    "cutoffs": [
        {"when": "LOAN > 25000", "cutoff": 570},
        {"when": "JOB in ['Self', 'Sales']", "cutoff": 560},
    ],
    "declines": [
        {"when": "LOAN + default(MORTDUE, 0) > 1.05 * VALUE", "code": "LTV"},
        {"when": "default(DEBTINC, 0) > 43", "code": "DTI"},
        {"when": "default(DELINQ, 0) >= 3", "code": "ARREARS"},
    ],
}


def underwrite(model, df):
    riskier_job = df.JOB.isin(["Self", "Sales"]) | df.JOB.isna()
    cutoff = np.select([df.LOAN > 25000, riskier_job], [570, 560], 540)
    secured = df.LOAN + df.MORTDUE.fillna(0) <= 1.05 * df.VALUE
    return (points(model, df) >= cutoff) & secured & ~(df.DEBTINC > 43) & ~(df.DELINQ >= 3)


class Cleaner(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        numbers = X.select_dtypes("number")
        self.medians_ = numbers.median()
        self.low_, self.high_ = numbers.quantile(0.01), numbers.quantile(0.99)
        self.levels_ = {name: sorted(X[name].fillna("Unknown").unique()) for name in TEXT}
        return self

    def transform(self, X):
        df = X.copy()
        df["DEBTINC_missing"] = df["DEBTINC"].isna().astype(int)
        numbers = self.medians_.index
        df[numbers] = df[numbers].fillna(self.medians_).clip(self.low_, self.high_, axis=1)
        for name, levels in self.levels_.items():
            df[name] = pd.Categorical(df[name].fillna("Unknown"), categories=levels)
        return pd.get_dummies(df, columns=TEXT, drop_first=True).astype("float32")


class WeightOfEvidence(TransformerMixin, BaseEstimator):
    def fit(self, X, y):
        self.edges_, self.woe_ = {}, {}
        for name in X.select_dtypes("number"):
            _, edges = pd.qcut(X[name], 8, retbins=True, duplicates="drop")
            self.edges_[name] = [-np.inf, *edges[:-1], np.inf]
        for name in X:
            counts = pd.crosstab(self._bin(X[name]), y) + 0.5
            shares = counts / counts.sum()
            self.woe_[name] = np.log(shares[0] / shares[1]).to_dict()
        return self

    def _bin(self, column):
        if column.name in self.edges_:
            column = pd.cut(column, self.edges_[column.name])
        return column.astype(object).fillna("Missing").astype(str)

    def transform(self, X):
        return X.apply(lambda column: self._bin(column).map(self.woe_[column.name]).fillna(0.0))


def add_ratios(df):
    df = df.copy()
    df["CLTV"] = (df["LOAN"] + df["MORTDUE"].fillna(0)) / df["VALUE"]
    df["LOG_EQUITY"] = np.log1p((df["VALUE"] - df["MORTDUE"]).clip(lower=0))
    df["DELINQ_SHARE"] = df["DELINQ"] / df["CLNO"].replace(0, np.nan)
    df["ANY_ADVERSE"] = ((df["DEROG"] > 0) | (df["DELINQ"] > 0)).astype(int)
    df["FILE_YEARS"] = df["CLAGE"] // 12
    df["N_MISSING"] = df[["VALUE", "YOJ", "CLAGE", "DEBTINC"]].isna().sum(axis=1)
    return df.replace([np.inf, -np.inf], np.nan)


def as_categories(df):
    return df.astype(dict.fromkeys(TEXT, "category"))


def fill_text(df):
    return df.fillna(dict.fromkeys(TEXT, "Unknown"))


def column_transformer(X, y, folder):
    return Build(lender_pipeline(xgboost()).fit(X, y))


def own_cleaner_in_float32(X, y, folder):
    return Build(make_pipeline(Cleaner(), xgboost()).fit(X, y))


def ratios_with_policy(X, y, folder):
    steps = FunctionTransformer(add_ratios), FunctionTransformer(as_categories)
    model = make_pipeline(*steps, lightgbm()).fit(X, y)
    return Build(model, policy=POLICY, rule=underwrite)


def feature_engine_chain(X, y, folder):
    model = make_pipeline(
        AddMissingIndicator(),
        MeanMedianImputer(),
        CategoricalImputer(),
        RareLabelEncoder(tol=0.04, n_categories=3),
        WoEEncoder(),
        Winsorizer("quantiles", "right", 0.01, variables=["LOAN", "MORTDUE", "VALUE", "CLAGE"]),
        HistGradientBoostingClassifier(random_state=0),
    )
    return Build(model.fit(X, y))


def own_woe_logistic_with_policy(X, y, folder):
    model = make_pipeline(WeightOfEvidence(), LogisticRegression()).fit(X, y)
    return Build(model, policy=POLICY, rule=underwrite)


def card_cutoff(card, df):
    return card.score(df) >= 540


def optbinning_scorecard(X, y, folder):
    binning = BinningProcess(list(X), categorical_variables=TEXT)
    scaling = {"pdo": 20, "odds": 50, "scorecard_points": 600}
    card = Scorecard(binning, LogisticRegression(), "pdo_odds", scaling, rounding=True)
    card.fit(X, y, metric_missing="empirical")
    return Build(card, desired="high", policy={"cutoff": 540}, rule=card_cutoff)


def ratios_binned_logistic(X, y, folder):
    binning = BinningProcess(
        list(add_ratios(X)), categorical_variables=TEXT, selection_criteria={"iv": {"min": 0.02}}
    )
    model = make_pipeline(FunctionTransformer(add_ratios), binning, LogisticRegression())
    return Build(model.fit(X, y))


def default_catboost(X, y, folder):
    booster = CatBoostClassifier(
        cat_features=TEXT, thread_count=1, verbose=False, allow_writing_files=False
    )
    return Build(make_pipeline(FunctionTransformer(fill_text), booster).fit(X, y))


def explainable_boosting(X, y, folder):
    return Build(ExplainableBoostingClassifier(outer_bags=2, n_jobs=1).fit(X, y))


def calibrated_folds_with_policy(X, y, folder):
    model = make_pipeline(ce.TargetEncoder(cols=TEXT), CalibratedClassifierCV(lightgbm()))
    return Build(model.fit(X, y), policy=POLICY, rule=underwrite)


def mlflow_folder(X, y, folder):
    model = make_pipeline(FunctionTransformer(add_ratios), lender_pipeline(lightgbm())).fit(X, y)
    saved = folder / "mlflow"
    mlflow.sklearn.save_model(model, saved, serialization_format="cloudpickle", pip_requirements=[])
    return Build(model, saved, tc.ModelOptions(allow_pickle=True))


BUILDS = [
    column_transformer,
    own_cleaner_in_float32,
    ratios_with_policy,
    feature_engine_chain,
    own_woe_logistic_with_policy,
    optbinning_scorecard,
    ratios_binned_logistic,
    default_catboost,
    explainable_boosting,
    calibrated_folds_with_policy,
    mlflow_folder,
]
