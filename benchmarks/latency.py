"""Start-up, one row, a batch and a second thread, on raw HELOC and fico with XGBoost 300 x 6.

python -m benchmarks.latency --data FOLDER
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import treecourse as tc
from benchmarks import datasets
from benchmarks.timing import booster, rejected, time_plans, verdict


def seconds_for(action, repeats: int = 3) -> float:
    best = np.inf
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        best = min(best, time.perf_counter() - start)
    return best


def processes(data: datasets.Dataset, folder: Path) -> dict[str, bool]:
    X, X_test, y, _ = data.split()
    model = booster(X, y, 300, 6)
    model.save_model(folder / "model.json")
    X.to_csv(folder / "train.csv", index=False)
    X_test[model.predict(X_test) == 1].head(1).to_csv(folder / "one.csv", index=False)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}

    def command(*arguments):
        line = [sys.executable, "-m", "treecourse", *map(str, arguments)]
        return lambda: subprocess.run(line, env=environment, check=True, capture_output=True)

    explain = command(
        *("explain", folder / "model.json", folder / "one.csv", "--actions", data.actions_path),
        *("--reference", folder / "train.csv", "--desired", 0, "--out", folder / "plans.csv"),
    )
    first, warm, help_ = (
        seconds_for(explain, 1),
        seconds_for(explain),
        seconds_for(command("--help")),
    )
    print(
        f"explain, one row: {first:.0f} s the first time, then {warm:.1f} s; --help {help_:.2f} s"
    )

    ex = tc.Explainer(model, data.actions, X, desired=0)
    rows = rejected(ex, X_test, len(X_test))
    _, seconds = time_plans(ex, rows)
    batch = seconds_for(lambda: ex.recourse_many(rows, n_jobs=1))
    print(
        f"HELOC: recourse takes a median of {1e3 * np.median(seconds):.2f} ms; "
        f"recourse_many takes {batch:.2f} s on one thread for {ex.recourse_many(rows)!r}"
    )
    return {"a warm explain in under 3 s": warm < 3}


def threads(data: datasets.Dataset) -> dict[str, bool]:
    X, X_test, y, _ = data.split()
    ex = tc.Explainer(booster(X, y, 300, 6), data.actions, X, desired=0)
    rows = rejected(ex, X_test, 400)
    one, two = (seconds_for(lambda n=n: ex.recourse_many(rows, "mad", n_jobs=n)) for n in (1, 2))
    print(f"fico, {len(rows)} rows: {one:.2f} s on one thread, {two:.2f} s on two")
    return {f"two threads at least 1.7 times faster ({one / two:.2f})": one / two >= 1.7}


def main() -> int:
    options = datasets.argument_parser(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        checks = processes(datasets.load(options.data, "heloc"), Path(folder))
    checks |= threads(datasets.load(options.data, "fico"))
    for text, is_met in checks.items():
        print(f"  {verdict(is_met)}: {text}")
    return 0 if all(checks.values()) else 1


if __name__ == "__main__":
    raise SystemExit(main())
