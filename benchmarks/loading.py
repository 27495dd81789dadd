"""Loading a model file, beside XGBoost's own load."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from xgboost import Booster, XGBClassifier

from benchmarks import datasets
from treecourse.models.loading import load_decision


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


if __name__ == "__main__":
    loading(datasets.argument_parser(__doc__).parse_args().data)
