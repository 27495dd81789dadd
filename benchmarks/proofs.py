"""Proofs on full-size models, where no enumeration reaches: every one must check.

After a change to the search, run it with a few rows: --rows 20.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

import treecourse as tc
from benchmarks import datasets
from benchmarks.hard import HELOC_ACTIONS
from benchmarks.timing import booster, rejected, verdict

# With --mixed, the rows take these in turn.
MIXED: list[dict[str, Any]] = [
    {"cost": "mad"},
    {"cost": "max-percentile"},
    {"cost": "changes"},
    {"max_changes": 2},
    {"budget": 0.2},
    {"margin": 0.05},
]


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.process_time()
    return work(), time.process_time() - start


def measured(ex: tc.Explainer, row: pd.Series, path: Path, options: dict[str, Any]) -> dict:
    plan, search = timed(partial(ex.recourse, row, **options))
    plan.save(path)  # which also works out the ledger
    _, plain = timed(partial(plan.save, path))
    _, proved = timed(partial(plan.save, path, proof=True))
    result, check = timed(partial(tc.verify, path, time_limit=None))
    is_checked = result.ok and "proof" in [claim.name for claim in result.checked]
    if not is_checked:
        print(f"Row {row.name} with {options}, {plan.status}: {result}")
    return {
        "checked": is_checked,
        "search (ms)": 1000 * search,
        "writing (ms)": 1000 * (proved - plain),
        "writing / search": (proved - plain) / search,
        "file (MB)": path.stat().st_size / 1e6,
        "checking (s)": check,
    }


def run(data: datasets.Dataset, count: int, is_mixed: bool, path: Path) -> dict[str, bool]:
    X, X_test, y, _ = data.split()
    actions = HELOC_ACTIONS if data.name == "heloc" else data.actions
    ex = tc.Explainer(booster(X, y, 300, 6), actions, X, 0)
    rows = [row for _, row in rejected(ex, X_test, count).iterrows()]
    ex.recourse(rows[0]).save(path, proof=True)  # loads the search, and spells out the trees once
    asked = MIXED if is_mixed else [{}]
    found = pd.DataFrame(
        measured(ex, row, path, asked[place % len(asked)]) for place, row in enumerate(rows)
    )
    is_checked = found.pop("checked")
    print(f"{data.name}, XGBoost 300 x 6: {is_checked.sum()} of {len(found)} proofs check")
    spread = found.quantile([0.5, 0.95, 1]).set_axis(["median", "95%", "most"])
    print(spread.round(2).to_string(), end="\n\n")
    median, in_all = found.median(), found["writing (ms)"].sum() / found["search (ms)"].sum()
    ratio, size, seconds = median[["writing / search", "file (MB)", "checking (s)"]]
    return {
        f"{data.name}: every proof checks": is_checked.all(),
        f"{data.name}: median writing within 10 times the search ({ratio:.1f})": ratio <= 10,
        f"{data.name}: all writing within 10 times all searches ({in_all:.1f})": in_all <= 10,
        f"{data.name}: median file under 1 MB ({size:.2f})": size < 1,
        f"{data.name}: median check under 1 s ({seconds:.2f})": seconds < 1,
    }


def main() -> None:
    parser = datasets.argument_parser(__doc__)
    parser.add_argument("--rows", type=int, default=500, help="rejected rows of each table")
    parser.add_argument("--tables", nargs="*", default=["heloc", "fico"])
    parser.add_argument("--mixed", action="store_true", help="other costs and limits in turn")
    options, checks = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as folder:
        for name in options.tables:
            data = datasets.load(options.data, name)
            checks |= run(data, options.rows, options.mixed, Path(folder, "case.json"))
    for name, is_met in checks.items():
        print(f"{name}: {verdict(is_met)}")
    sys.exit(not all(is_met for name, is_met in checks.items() if "every proof" in name))


if __name__ == "__main__":
    main()
