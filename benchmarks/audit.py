"""Auditing a large portfolio: time against XGBoost's own predict, and growth of time and memory.

python -m benchmarks.audit --data FOLDER [--rows 1000000] [--only deciding full csv parquet folder]

The portfolio is taiwan.csv, resampled with jitter to distinct rows. Everything runs on one thread.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import pandas as pd
from xgboost import XGBClassifier

import treecourse as tc
from benchmarks import datasets
from benchmarks.streaming import MEASURE
from benchmarks.timing import booster, timed, verdict
from treecourse.audit import assembling, findings, tally

OPTIONS = {"cost": "max-percentile", "budget": 0.2, "n_jobs": 1, "progress": False}
GROUPS = ["SEX", "AGE"]
PARTS = ("deciding", "full", "csv", "parquet", "folder")
# What a validator's pack adds to the plain figures.
PACK = {
    assembling: (
        "steady_outcomes",
        "with_impact",
        "with_differences",
        "inputs_of",
        "segments_of",
        "behaviour_of",
    ),
    findings: ("row_digests", "draw_keys", "as_seen"),
    tally: ("digest_sums", "draw_keys"),
}


def in_memory(model: XGBClassifier, explainer: tc.Explainer, rows: pd.DataFrame) -> tuple:
    """Seconds for deciding, and whether the targets are met."""
    predict, labels = timed(model.predict, rows)
    decide, audit = timed(explainer.audit, rows, GROUPS, decide_only=True, **OPTIONS)
    found = audit.summary
    assert found["accepted"] == (labels == 0).sum()
    is_met = decide <= 30 * predict and found["unknown"] < 0.001 * found["rejected"]
    print(
        f"{len(rows):,} rows, {found['rejected']:,} rejected, {found['with_recourse']:,} with "
        f"recourse: predict {predict:.2f} s, deciding {decide:.2f} s\n"
        f"  {verdict(is_met)}: x{decide / predict:.1f} (30), {found['unknown']} unknown (0.1%)"
    )
    return decide, is_met


def in_full(explainer: tc.Explainer, rows: pd.DataFrame) -> tuple:
    """Seconds for the full audit, and whether the pack's part of them adds at most half."""
    spent = []

    def clocked(function):
        def call(*arguments):
            seconds, result = timed(function, *arguments)
            spent.append(seconds)
            return result

        return call

    with ExitStack() as stack:
        for module, names in PACK.items():
            for name in names:
                stack.enter_context(patch.object(module, name, clocked(getattr(module, name))))
        full, _ = timed(explainer.audit, rows, GROUPS, **OPTIONS)
    with tempfile.TemporaryDirectory() as folder:
        saved, _ = timed(explainer.audit, rows, GROUPS, folder=folder, **OPTIONS)
        checking, found = timed(tc.verify, folder)
    assert found.ok, found
    ratio = full / (full - sum(spent))
    print(
        f"The full audit of {len(rows):,} rows: {full:.1f} s, with a folder {saved:.1f} s, and "
        f"verifying that {checking:.1f} s\n"
        f"  {verdict(ratio <= 1.5)}: x{ratio:.2f} the time without the validator's pack (1.5)"
    )
    return full, ratio <= 1.5


def from_the_command_line(folder: Path, table: Path, actions: Path, *more: str) -> list[float]:
    """CPU seconds and peak megabytes."""
    command = [
        *(sys.executable, "-m", "treecourse", "audit", folder / "model.json", table),
        *("--actions", actions, "--reference", folder / "train.csv", "--desired", "0"),
        *("--budget", "0.2", "--jobs", "1", "--out", folder / "audit.json", *more),
        *(part for name in GROUPS for part in ("--group", name)),
    ]
    output = subprocess.check_output([sys.executable, "-c", MEASURE, *map(os.fspath, command)])
    return [float(figure) for figure in output.split()]


def growth(folder: Path, sizes: list[pd.DataFrame], actions: Path, suffix: str, *more: str) -> bool:
    table, figures = folder / f"portfolio.{suffix}", []
    for rows in sizes:
        getattr(rows, f"to_{suffix}")(table, index=False)
        shutil.rmtree(folder / "evidence", ignore_errors=True)
        figures.append(from_the_command_line(folder, table, actions, *more))
    (few_s, few_mb), (many_s, many_mb) = figures
    is_met = many_s <= 12 * few_s and many_mb <= 1.5 * few_mb
    print(
        f"{' '.join(['treecourse audit', *more])}, {suffix}: {few_s:.1f} s and {few_mb:.0f} MB, "
        f"then {many_s:.1f} s and {many_mb:.0f} MB\n  {verdict(is_met)}: "
        f"time x{many_s / few_s:.1f} (12), memory x{many_mb / few_mb:.2f} (1.5)"
    )
    return is_met


def main() -> int:
    parser = datasets.argument_parser(__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    data = datasets.load(arguments.data, "taiwan")
    train, _, labels, _ = data.split()
    model = booster(train, labels, trees=300, depth=6)
    explainer = tc.Explainer(model, data.actions, train, desired=0)
    explainer.audit(train[:200], **OPTIONS)  # compiles the search if need be
    many = datasets.portfolio(data.X, arguments.rows)
    sizes = [many[: len(many) // 10], many]

    met = []
    if "deciding" in arguments.only:
        (few_s, few_met), (many_s, many_met) = (in_memory(model, explainer, rows) for rows in sizes)
        met += [few_met, many_met, many_s <= 12 * few_s]
        print(f"  {verdict(met[-1])}: ten times the rows take x{many_s / few_s:.1f} (12)")
    if "full" in arguments.only:
        full, is_met = in_full(explainer, sizes[0])
        met.append(is_met)
        print(f"  x{full / min(timed(model.predict, sizes[0])[0] for _ in range(3)):.0f} predict")
    with tempfile.TemporaryDirectory() as name:
        model.save_model((folder := Path(name)) / "model.json")
        train.to_csv(folder / "train.csv", index=False)
        runs = {
            "csv": ("csv", "--decide-only"),
            "parquet": ("parquet",),
            "folder": ("parquet", "--decide-only", "--folder", f"{name}/evidence"),
        }
        for part, (suffix, *more) in runs.items():
            if part in arguments.only:
                met.append(growth(folder, sizes, data.actions_path, suffix, *more))
    return 0 if all(met) else 1


if __name__ == "__main__":
    raise SystemExit(main())
