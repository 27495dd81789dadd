"""Averages of probabilities with default settings: the share proved, and the time for a plan."""

import time

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from xgboost import XGBClassifier

import treecourse as tc
from benchmarks import datasets
from benchmarks.pipelines import lender_pipeline

ROWS = 30


def builds() -> dict:
    xgboost, lightgbm = XGBClassifier(n_jobs=1), LGBMClassifier(n_jobs=1, verbose=-1)
    forest = RandomForestClassifier(max_depth=6, random_state=0)
    members = [("xgboost", xgboost), ("lightgbm", lightgbm), ("forest", forest)]
    return {
        "one XGBoost": XGBClassifier(n_jobs=1),
        "sigmoid folds of XGBoost": CalibratedClassifierCV(xgboost),
        "isotonic folds of LightGBM": CalibratedClassifierCV(lightgbm, method="isotonic"),
        "soft vote of three": VotingClassifier(members, voting="soft"),
    }


def main() -> None:
    folder = datasets.argument_parser(__doc__).parse_args().data
    print("table, model: seconds to build; proved; turned down; median and most ms for a plan")
    for name in ("hmeq", "south_german", "taiwan"):
        data = datasets.load(folder, name)
        X, X_test, y, _ = data.split()
        for label, last in builds().items():
            model = lender_pipeline(last).fit(X, y)
            rejected = X_test[model.predict(X_test) == 1][:ROWS]
            began = time.process_time()
            ex = tc.Explainer(model, data.actions, X, 0)
            built, plans, times = time.process_time() - began, [], []
            ex.recourse(rejected[:1])
            for place in range(len(rejected)):
                began = time.process_time()
                plans.append(ex.recourse(rejected[place : place + 1]))
                times.append(1000 * (time.process_time() - began))
            proved = sum(plan.status in ("optimal", "impossible") for plan in plans)
            rows = [plan.row.to_frame().T.astype(X.dtypes) for plan in plans if plan.has_plan]
            failed = sum(int(model.predict(row)[0]) for row in rows)
            print(
                f"{name}, {label}: {built:.1f} s; {proved} of {len(plans)}; "
                f"{failed} of {len(rows)}; {np.median(times):.0f} and {max(times):.0f} ms"
            )


if __name__ == "__main__":
    main()
