"""What a policy adds to the time of a search, and whether the lender's code accepts the plans."""

import time
import warnings
from typing import Any

import numpy as np
import pandas as pd
from xgboost import XGBClassifier

import treecourse as tc
from benchmarks import datasets
from benchmarks.timing import count_proved, verdict

ROWS, MOST_TIMES_AS_LONG = 150, 3
PLAIN = {"scale": {"points": 600, "odds": 50, "double": 20}, "cutoff": 560}
KNOCK_OUTS = {
    "declines": [
        {"when": "LOAN + default(MORTDUE, 0) > 0.95 * VALUE"},
        {"when": "not missing(DEBTINC) and DEBTINC > 43"},
        {"when": "default(DELINQ, 0) >= 3"},
    ]
}
SEGMENTS = {
    "cutoffs": [
        {"when": "LOAN > 20000", "cutoff": 590},
        {"when": "REASON == 'HomeImp'", "cutoff": 570},
    ]
}
POLICIES = {
    "Cutoff": PLAIN,
    "Knock-outs": PLAIN | KNOCK_OUTS,
    "Segments": PLAIN | SEGMENTS,
    "Both": PLAIN | KNOCK_OUTS | SEGMENTS,
}


def lender_accepts(model: Any, rows: pd.DataFrame, policy: dict) -> pd.Series:
    good = model.predict_proba(rows)[:, 0].astype(float)
    cutoff = np.full(len(rows), 560)
    if "cutoffs" in policy:
        cutoff = np.select([rows.LOAN > 20000, rows.REASON != "DebtCon"], [590, 570], cutoff)
    accepted = 600 + 20 * np.log2(good / (1 - good) / 50) >= cutoff
    if "declines" in policy:
        accepted &= rows.LOAN + rows.MORTDUE.fillna(0) <= 0.95 * rows.VALUE
        accepted &= ~(rows.DEBTINC > 43) & ~(rows.DELINQ >= 3)
    return accepted


def main() -> None:
    data = datasets.load(datasets.argument_parser(__doc__).parse_args().data, "hmeq")
    train, test, labels, _ = data.split()
    settings = {"max_depth": 6, "learning_rate": 0.1, "enable_categorical": True, "n_jobs": 1}
    model = XGBClassifier(n_estimators=300, **settings).fit(train, labels)
    warnings.simplefilter("ignore", tc.TreecourseWarning)
    rows = test[~lender_accepts(model, test, PLAIN)].head(ROWS)
    print("| Policy | Proved | Plans | Rejected by the lender | CPU time, to the cutoff's |")
    print("|---|---|---|---|---|")
    seconds = {}
    for name, policy in POLICIES.items():
        ex = tc.Explainer(model, data.actions, train, 0, policy=policy)
        ex.recourse_many(rows.head(2))
        start = time.process_time()
        plans = ex.recourse_many(rows, n_jobs=1, progress=False)
        seconds[name] = time.process_time() - start
        planned = plans.rows[[plan.has_plan for plan in plans]]
        failed = (~lender_accepts(model, planned, policy)).sum()
        ratio = seconds[name] / seconds["Cutoff"]
        proved = f"{count_proved(plans)} of {len(rows)}"
        print(f"| {name} | {proved} | {len(planned)} | {failed} | {ratio:.2f} |")
    is_met = max(seconds.values()) <= MOST_TIMES_AS_LONG * seconds["Cutoff"]
    print(f"At most {MOST_TIMES_AS_LONG} times as long: {verdict(is_met)}")


if __name__ == "__main__":
    main()
