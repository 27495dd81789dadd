"""Time and peak memory of `treecourse explain` as the table grows tenfold, and reading speed.

python -m benchmarks.streaming [--rows 1000000]

It runs on the demo's synthetic book, so it needs no data folder. A small budget keeps the search
short, which leaves reading and writing as most of the work.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from benchmarks.timing import verdict
from treecourse.demo.book import loan_book
from treecourse.demo.files import write_demo_files
from treecourse.tables.reading.opening import read_table

# A child's peak would start from its parent's, so a small process stands between the two.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
per_megabyte = 2**20 if sys.platform == "darwin" else 2**10
print(used.ru_utime + used.ru_stime, used.ru_maxrss / per_megabyte)
"""


def explain(folder: Path, table: Path) -> tuple[float, float]:
    """CPU seconds and peak megabytes."""
    command = [
        *(sys.executable, "-m", "treecourse", "explain", folder / "model.json", table),
        *("--actions", folder / "actions.toml", "--reference", folder / "train.csv"),
        *("--desired", "0", "--id", "id", "--budget", "0.05", "--jobs", "1"),
        *("--out", folder / f"plans{table.suffix}"),
    ]
    output = subprocess.check_output([sys.executable, "-c", MEASURE, *map(os.fspath, command)])
    seconds, megabytes = map(float, output.split())
    return seconds, megabytes


def reading_seconds(read, path: Path) -> float:
    start = time.process_time()
    read(path)
    return time.process_time() - start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="not used")
    parser.add_argument("--rows", type=int, default=1_000_000)
    n_rows, all_met = parser.parse_args().rows, True
    with tempfile.TemporaryDirectory() as name:
        write_demo_files(folder := Path(name))
        explain(folder, folder / "applicants.csv")  # compiles the search if need be
        book = loan_book(n_rows, seed=1)
        for suffix, write in ((".parquet", "to_parquet"), (".csv", "to_csv")):
            table, figures = folder / f"book{suffix}", []
            for size in (n_rows // 10, n_rows):
                getattr(book[:size], write)(table, index=False)
                figures.append(explain(folder, table))
                print(f"{suffix}, {size:,} rows: {figures[-1][0]:.1f} s, {figures[-1][1]:.0f} MB")
            slower, larger = (many / few for few, many in zip(*figures, strict=True))
            all_met &= (is_met := slower <= 12 and larger <= 1.5)
            print(f"  {verdict(is_met)}: time x{slower:.1f} (12), memory x{larger:.2f} (1.5)")
        ours, theirs = (reading_seconds(read, table) for read in (read_table, pd.read_csv))
        print(f"Reading the CSV whole: {ours:.1f} s, against {theirs:.1f} s for pandas.read_csv")
    return 0 if all_met else 1


if __name__ == "__main__":
    raise SystemExit(main())
