"""Credit cards: six months of bills and payments, all whole numbers."""

import joblib
import numpy as np
from feature_engine.creation import MathFeatures, RelativeFeatures
from feature_engine.selection import DropFeatures
from optbinning import BinningProcess
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, RobustScaler, StandardScaler

import treecourse as tc
from benchmarks.builds.build import SCALE, Build, lightgbm, points, xgboost

BILLS = [f"BILL_AMT{month}" for month in range(1, 7)]
PAYMENTS = [f"PAY_AMT{month}" for month in range(1, 7)]
DELAYS = ["PAY_0", *(f"PAY_{month}" for month in range(2, 7))]
POLICY = {
    "scale": SCALE,
    "cutoff": 505,
    "protected": ["SEX", "MARRIAGE", "AGE"],
    "cutoffs": [{"when": "LIMIT_BAL >= 300000", "cutoff": 520}],
    "declines": [{"when": "PAY_0 >= 3"}, {"when": "BILL_AMT1 > 1.1 * LIMIT_BAL"}],
}


def underwrite(model, df):
    cutoff = np.where(df.LIMIT_BAL >= 300000, 520, 505)
    return (points(model, df) >= cutoff) & (df.PAY_0 < 3) & (df.BILL_AMT1 <= 1.1 * df.LIMIT_BAL)


def add_utilisation(df):
    df = df.drop(columns=["SEX", "MARRIAGE"])
    df["EDUCATION"] = df["EDUCATION"].replace({0: 4, 5: 4, 6: 4})
    df["utilisation"] = (df.BILL_AMT1 / df.LIMIT_BAL).clip(0, 1.5)
    df["repaid"] = np.where(df.BILL_AMT2 > 0, df.PAY_AMT1 / df.BILL_AMT2, 1.0)
    df.loc[df.repaid > 1, "repaid"] = 1
    df["worst_delay"] = df[DELAYS].max(axis=1)
    df["months_late"] = (df[DELAYS] > 0).sum(axis=1)
    return df


def add_behaviour(df):
    df = df.copy()
    for month in range(1, 4):
        df[f"util_{month}"] = df[f"BILL_AMT{month}"] / df["LIMIT_BAL"]
    df["mean_bill"] = df[BILLS].mean(axis=1)
    df["bill_volatility"] = df[BILLS].std(axis=1)
    df["bill_trend"] = df["BILL_AMT1"] - df["BILL_AMT6"]
    df["paid_share"] = df[PAYMENTS].sum(axis=1) / (df[BILLS].sum(axis=1).abs() + 1)
    return df


def signed_log(values):
    return np.sign(values) * np.log1p(np.abs(values))


def to_float32(values):
    return np.asarray(values, dtype=np.float32)


def scaler_saved_apart(X, y, folder):
    model = make_pipeline(StandardScaler(), xgboost()).fit(X, y)
    joblib.dump(model[0], folder / "scaler.joblib")
    model[1].save_model(folder / "model.json")
    options = tc.ModelOptions(steps=[folder / "scaler.joblib"], allow_pickle=True)
    return Build(model, folder / "model.json", options)


def clips_logs_and_float32(X, y, folder):
    columns = make_column_transformer(
        (make_pipeline(FunctionTransformer(signed_log), RobustScaler()), BILLS + PAYMENTS),
        (FunctionTransformer(lambda delays: np.clip(delays, 0, 3)), DELAYS),
        (OneHotEncoder(handle_unknown="ignore"), ["EDUCATION", "MARRIAGE"]),
        ("passthrough", ["LIMIT_BAL", "AGE"]),
    )
    return Build(make_pipeline(columns, FunctionTransformer(to_float32), xgboost()).fit(X, y))


def utilisation_with_policy(X, y, folder):
    model = make_pipeline(FunctionTransformer(add_utilisation), xgboost()).fit(X, y)
    return Build(model, policy=POLICY, rule=underwrite)


def six_month_aggregates(X, y, folder):
    return Build(make_pipeline(FunctionTransformer(add_behaviour), lightgbm()).fit(X, y))


def feature_engine_ratios(X, y, folder):
    model = make_pipeline(
        RelativeFeatures(BILLS[:2], ["LIMIT_BAL"], ["div"]),
        MathFeatures(PAYMENTS, ["sum", "max"]),
        DropFeatures(["SEX"]),
        lightgbm(),
    )
    return Build(model.fit(X, y))


def binning_process_logistic(X, y, folder):
    binning = BinningProcess(list(X), categorical_variables=["SEX", "EDUCATION", "MARRIAGE"])
    return Build(make_pipeline(binning, LogisticRegression()).fit(X, y))


def isotonic_folds(X, y, folder):
    folds = CalibratedClassifierCV(lightgbm(), method="isotonic")
    return Build(make_pipeline(FunctionTransformer(add_utilisation), folds).fit(X, y))


def soft_vote_with_policy(X, y, folder):
    forest = RandomForestClassifier(50, max_depth=6, random_state=0)
    members = [("xgboost", xgboost()), ("lightgbm", lightgbm()), ("forest", forest)]
    model = make_pipeline(StandardScaler(), VotingClassifier(members, voting="soft"))
    return Build(model.fit(X, y), policy=POLICY, rule=underwrite)


BUILDS = [
    scaler_saved_apart,
    clips_logs_and_float32,
    utilisation_with_policy,
    six_month_aggregates,
    feature_engine_ratios,
    binning_process_logistic,
    isotonic_folds,
    soft_vote_with_policy,
]
