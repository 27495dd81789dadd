"""Pipelines that mix columns, beside the same trees with their inputs as plain features."""

import time
import warnings

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from xgboost import XGBClassifier

import treecourse as tc
from benchmarks.datasets import argument_parser, load

ROWS = 200


def hmeq_ratios(X):
    return X.assign(
        loan_to_value=(X.LOAN + X.MORTDUE) / X.VALUE,
        bad_lines=(X.DELINQ / X.CLNO).replace(np.inf, np.nan),
        equity=np.log1p((X.VALUE - X.MORTDUE).clip(lower=0)),
    )


def german_annuity(X):
    instalment = X.amount * 0.01 / (1 - 1.01**-X.duration)
    return X.assign(instalment=instalment, per_year_of_age=X.amount / X.age)


def taiwan_ratios(X):
    return X.assign(
        used=X.BILL_AMT1 / X.LIMIT_BAL,
        repaid=np.where(X.BILL_AMT2 > 0, X.PAY_AMT1 / X.BILL_AMT2, 1).clip(0, 2),
        paid=X[["PAY_AMT1", "PAY_AMT2", "PAY_AMT3"]].sum(axis=1),
    )


STEPS = {"hmeq": hmeq_ratios, "south_german": german_annuity, "taiwan": taiwan_ratios}


def builds(function, X):
    step = FunctionTransformer(function)
    yield "LightGBM", [step, LGBMClassifier(n_estimators=150, n_jobs=1, verbose=-1)]
    booster = XGBClassifier(n_estimators=150, max_depth=4, learning_rate=0.1, n_jobs=1)
    numbers = X.select_dtypes("number").columns.tolist()
    steps = make_pipeline(SimpleImputer(), step, StandardScaler()).set_output(transform="pandas")
    columns = make_column_transformer((steps, numbers), verbose_feature_names_out=False)
    yield "imputer, scaler, XGBoost", [columns.set_output(transform="pandas"), booster]


def bare_actions(data, inputs, raw):
    """An input that the step adds may change freely. The others keep their limits, rescaled."""
    features = {name: {"change": "any"} for name in inputs if name not in raw}
    for name, spec in data.actions.to_dict()["features"].items():
        if name in inputs and inputs[name].equals(raw[name]):
            features[name] = spec
        elif name in inputs:
            unit = inputs[name].std() / raw[name].std()
            most = spec.get(
                "max_change", raw[name].mean() * spec.get("max_change_percent", 1e3) / 100
            )
            features[name] = {"change": spec["change"], "max_change": most * unit}
            features[name]["step"] = spec.get("step", 1) * unit
    return {"default": "fixed", "features": features}


def timed(explainer, rows):
    """CPU milliseconds a row, in a batch: one call of `predict` then checks every plan."""
    explainer.recourse_many(rows[:2], n_jobs=1)
    began = time.process_time()
    plans = explainer.recourse_many(rows, n_jobs=1, progress=False)
    return plans, (time.process_time() - began) * 1e3 / len(rows)


def main():
    folder = argument_parser(__doc__).parse_args().data
    warnings.simplefilter("ignore")
    lines = []
    for name, function in STEPS.items():
        data = load(folder, name)
        X, held_out, y, _ = data.split()
        for label, steps in builds(function, X):
            pipeline = make_pipeline(*steps).fit(X, y)
            began = time.process_time()
            explainer = tc.Explainer(pipeline, data.actions, X, 0)
            built = time.process_time() - began
            rows = held_out[pipeline.predict(held_out) == 1]
            rows = rows.iloc[np.resize(np.arange(len(rows)), ROWS)]
            plans, ours = timed(explainer, rows)
            inputs = pipeline[:-1].transform(X)
            bare = tc.Explainer(pipeline[-1], bare_actions(data, inputs, X), inputs, 0)
            _, theirs = timed(bare, pipeline[:-1].transform(rows))
            planned = pd.DataFrame([plan.row for plan in plans if plan.has_plan])
            lines.append(
                {
                    "table": name,
                    "after the function": label,
                    "build s": built,
                    "proved": np.mean([plan.status in ("optimal", "impossible") for plan in plans]),
                    "plans": len(planned),
                    "rejected": pipeline.predict(planned.astype(X.dtypes)).sum(),
                    "ms a row": ours,
                    "bare trees": theirs,
                    "ratio": ours / theirs,
                }
            )
    print(pd.DataFrame(lines).round(2).to_string(index=False))


if __name__ == "__main__":
    main()
