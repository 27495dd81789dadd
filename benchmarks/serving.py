"""The real server on heloc, 300 x 6, with four clients that each ask again at once.

python -m benchmarks.serving --data FOLDER [--requests 50000]

Every applicant is rejected, and no two requests are alike. The clients run on the same machine.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import psutil

import treecourse as tc
from benchmarks import datasets
from benchmarks.timing import booster, rejected, verdict

_CLIENTS, _ROWS, _ROUNDS = 4, 500, 10
_FLAT_MEGABYTES = 5


@contextmanager
def serving(*flags) -> Iterator[tuple[int, psutil.Process]]:
    command = [sys.executable, "-m", "treecourse", "serve", *map(str, flags), "--port", "0"]
    command.append("--no-settings")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield urlsplit(server.stdout.readline().split()[-1]).port, psutil.Process(server.pid)
        finally:
            server.terminate()


def applicant(rows: list[dict], number: int) -> dict:
    """A millionth more of a fixed feature changes no search, but would miss any cache."""
    row = rows[number % len(rows)]
    return row | {"id": number, "ExternalRiskEstimate": row["ExternalRiskEstimate"] + number / 1e6}


def client(port: int, rows: list[dict], numbers: range) -> np.ndarray:
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        seconds = []
        for number in numbers:
            body = json.dumps({"applicant": applicant(rows, number)}).encode()
            start = time.perf_counter()
            connection.request("POST", "/v1/recourse", body, {"Content-Type": "application/json"})
            answer = json.load(connection.getresponse())
            seconds.append(time.perf_counter() - start)
            assert answer["status"] in ("optimal", "impossible"), answer
    return np.array(seconds)


def main() -> int:
    parser = datasets.argument_parser(__doc__)
    parser.add_argument("--requests", type=int, default=50_000)
    options = parser.parse_args()
    data, each = datasets.load(options.data, "heloc"), options.requests // _ROUNDS
    X, X_test, y, _ = data.split()
    with tempfile.TemporaryDirectory() as folder:
        model, reference = Path(folder, "model.json"), Path(folder, "train.csv")
        booster(X, y, 300, 6).save_model(model)
        X.to_csv(reference, index=False)
        ex = tc.Explainer(model, data.actions_path, reference, 0)
        table = rejected(ex, X_test, _ROWS)
        rows = table[table["ExternalRiskEstimate"] >= 0].to_dict("records")
        ex.recourse(rows[0])
        flags = model, "--actions", data.actions_path, "--reference", reference, "--desired", 0
        seconds, library, megabytes, elapsed = [], [], [], 0.0
        with serving(*flags) as (port, server), ThreadPoolExecutor(_CLIENTS) as pool:
            used = -sum(server.cpu_times()[:2])
            for first in range(0, each * _ROUNDS, each):
                shares = [range(first + own, first + each, _CLIENTS) for own in range(_CLIENTS)]
                start = time.perf_counter()
                seconds += pool.map(lambda numbers: client(port, rows, numbers), shares)
                elapsed += time.perf_counter() - start
                megabytes.append(server.memory_info().rss / 1e6)
                same = [applicant(rows, number) for number in range(first, first + each)[:_ROWS]]
                start, cpu = time.perf_counter(), time.process_time()
                for row in same:
                    ex.recourse(row).to_dict()
                library.append((len(same), time.perf_counter() - start, time.process_time() - cpu))
            used += sum(server.cpu_times()[:2])
    count, (calls, own_seconds, own_cpu) = each * _ROUNDS, np.sum(library, axis=0)
    rate, (median, p99) = count / elapsed, 1e3 * np.percentile(np.concatenate(seconds), [50, 99])
    growth, alone = megabytes[-1] - megabytes[1], calls / own_seconds
    print(f"{count:,} requests, with a median of {median:.1f} ms")
    print(f"Plans a second: {rate:.0f}, and {alone:.0f} in the library; ratio {rate / alone:.2f}")
    print(
        f"CPU a plan: {1e3 * used / count:.1f} ms, and {1e3 * own_cpu / calls:.1f} in the library"
    )
    print("Megabytes after each tenth:", *(f"{one:.0f}" for one in megabytes))
    targets = {
        f"at least 200 plans a second ({rate:.0f})": rate >= 200,
        f"p99 under 50 ms ({p99:.1f})": p99 < 50,
        f"under {_FLAT_MEGABYTES} MB more after the first fifth ({growth:.1f})": growth
        < _FLAT_MEGABYTES,
    }
    for text, is_met in targets.items():
        print(f"  {verdict(is_met)}: {text}")
    return 0 if all(targets.values()) else 1


if __name__ == "__main__":
    raise SystemExit(main())
