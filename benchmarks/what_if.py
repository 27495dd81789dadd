"""What `limits=` adds to a call, and what offers and each feature alone take, in CPU time.

python -m benchmarks.what_if --data FOLDER

A plain call here is one on an explainer built from the rewritten action file, which does the same
search. Each new limit has a bound that no earlier call had, as on a server.
"""

import tempfile
import time
from itertools import count
from pathlib import Path

import numpy as np

import treecourse as tc
from benchmarks import datasets
from benchmarks.timing import booster, rejected, verdict
from treecourse.demo.files import write_demo_files

_ROWS = 60


def seconds_for(ask, *arguments, **options) -> float:
    start = time.process_time()
    ask(*arguments, **options)
    return time.process_time() - start


def on_table(data: datasets.Dataset) -> dict[str, float]:
    X, X_test, y, _ = data.split()
    return measure(data.name, booster(X, y, 300, 6), data.actions.to_dict(), X, X_test)


def on_demo(folder: Path) -> dict[str, float]:
    """Its model is so small that laying out the limits takes about as long as the search."""
    write_demo_files(folder)
    X, X_test = (tc.read_table(folder / name) for name in ("train.csv", "applicants.csv"))
    actions = tc.Actions.load(folder / "actions.toml").to_dict()
    return measure("demo", folder / "model.json", actions, X, X_test)


def measure(title: str, model, actions: dict, X, X_test) -> dict[str, float]:
    ex = tc.Explainer(model, actions, X, desired=0)
    entries = actions["features"]
    movable = [name for name, entry in entries.items() if entry.get("change", "fixed") != "fixed"]
    held, bounded, fresh = movable[0], movable[1], count()
    usual = {held: {"change": "fixed"}, bounded: {"max_change": 1e6}}
    rewritten = {name: entries[name] | entry for name, entry in usual.items()}
    plain = tc.Explainer(model, actions | {"features": entries | rewritten}, X, desired=0)

    def new() -> dict:
        return usual | {bounded: {"max_change": 1e6 + next(fresh) + 1}}

    def other_features() -> dict:
        """So that the shape of the problem changes too."""
        number = next(fresh)
        return dict.fromkeys(movable[number % 3 :][: 1 + number % 4], "fixed") | new()

    questions = {
        "plain": lambda row: plain.recourse(row),
        "a limit seen before": lambda row: ex.recourse(row, limits=usual),
        "a new limit": lambda row: ex.recourse(row, limits=new()),
        "new limits on other features": lambda row: ex.recourse(row, limits=other_features()),
        "offers": lambda row: ex.offers(row, bounded),
        "each feature alone": lambda row: ex.each_alone(row),
    }
    rows = [row for _, row in rejected(ex, X_test, _ROWS).iterrows()]
    # Each question has its own loop, so that none finds the processor's caches emptied by another.
    seconds = [
        [[seconds_for(ask, row) for row in rows] for ask in questions.values()] for _ in range(3)
    ]
    medians = dict(zip(questions, 1e3 * np.median(np.min(seconds, axis=0), axis=1), strict=True))
    print(f"{title}: " + "; ".join(f"{name} {ms:.1f} ms" for name, ms in medians.items()))
    limited = (name for name in questions if "limit" in name)
    return {f"{title}, {name}": medians[name] / medians["plain"] for name in limited}


def main() -> int:
    options, ratios = datasets.argument_parser(__doc__).parse_args(), {}
    for name in ("heloc", "fico"):
        ratios |= on_table(datasets.load(options.data, name))
    with tempfile.TemporaryDirectory() as folder:
        ratios |= on_demo(Path(folder))
    for text, ratio in ratios.items():
        print(f"  {verdict(ratio < 2)}: {text}, under twice a plain call ({ratio:.2f})")
    return 0 if max(ratios.values()) < 2 else 1


if __name__ == "__main__":
    raise SystemExit(main())
