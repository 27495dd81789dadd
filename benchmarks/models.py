"""Loading models, and plans through pipelines on the two tables with gaps and text."""

import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import pandas as pd
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from xgboost import Booster, XGBClassifier

import treecourse as tc
from benchmarks import datasets
from benchmarks.pipelines import lender_pipeline
from treecourse.models.loading import load_decision

BOOSTERS = {
    "XGBoost": lambda: XGBClassifier(n_estimators=100, max_depth=4, n_jobs=1),
    "LightGBM": lambda: LGBMClassifier(n_estimators=100, num_leaves=16, n_jobs=1, verbose=-1),
    "CatBoost": lambda: CatBoostClassifier(
        100, depth=4, thread_count=1, verbose=False, allow_writing_files=False
    ),
}


def cpu_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def loading(folder: Path) -> None:
    data = datasets.load(folder, "fico")
    model = XGBClassifier(n_estimators=300, max_depth=6, n_jobs=1).fit(data.X, data.y)
    with tempfile.TemporaryDirectory() as scratch:
        for path in (Path(scratch, "model.json"), Path(scratch, "model.ubj")):
            model.save_model(path)
            ours = cpu_seconds(lambda path=path: load_decision(path, data.X, 0))
            peer = cpu_seconds(lambda path=path: Booster({"nthread": 1}, model_file=path))
            print(f"{path.name}, 300 x 6: {ours:.3f} s, {ours / peer:.1f} times XGBoost's own load")


def plans_through(data: datasets.Dataset, booster: str) -> dict[str, object]:
    X_train, X_test, y_train, _ = data.split()
    model = lender_pipeline(BOOSTERS[booster]()).fit(X_train, y_train)
    explainer = tc.Explainer(model, data.actions, reference=X_train, desired=0)
    rejected = X_test[model.predict(X_test) == 1]
    plans = explainer.recourse_many(rejected, n_jobs=1, progress=False)
    rows = pd.DataFrame([plan.row for plan in plans if plan.has_plan]).astype(X_train.dtypes)
    statuses = Counter(plan.status for plan in plans)
    return {
        "table": data.name,
        "booster": booster,
        "rejected": len(rejected),
        "optimal": statuses["optimal"],
        "impossible": statuses["impossible"],
        "accepted by predict": int((model.predict(rows) == 0).sum()),
        "import (s)": round(cpu_seconds(lambda: load_decision(model, X_train, 0)), 2),
    }


def main() -> None:
    folder = datasets.argument_parser(__doc__).parse_args().data
    loading(folder)
    tables = [datasets.load(folder, name) for name in ("hmeq", "south_german")]
    results = [plans_through(data, booster) for data in tables for booster in BOOSTERS]
    print(pd.DataFrame(results).to_string(index=False))


if __name__ == "__main__":
    main()
