"""The RACT paper's table and curves with recourse measured exactly, and what it leaves out.

That is how refined scores rank, whether the recourse lasts, and speed and scaling.

python -m benchmarks.ract --data FOLDER
"""

import math
import multiprocessing
import re
import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import ShuffleSplit, StratifiedKFold

import treecourse as tc
from benchmarks import datasets, refits
from treecourse.demo.book import TARGET, loan_book
from treecourse.learn.sweep import fit_and_evaluate
from treecourse.report.trade_off_plot import SIZE, draw_trade_off

# Kanamori, Takagi, Kobayashi and Ike (ICML 2024): means of the result files in
# github.com/kelicht/ract. Accuracy and recourse ratio of Vanilla, OAF and RACT.
METHODS = ("Vanilla", "OAF", "RACT")
PUBLISHED = {
    ("tree", "fico"): ((0.711, 0.757), (0.689, 0.889), (0.714, 0.973)),
    ("tree", "compas"): ((0.669, 0.842), (0.666, 0.841), (0.644, 0.941)),
    ("tree", "credit"): ((0.807, 0.956), (0.779, 1.0), (0.804, 0.982)),
    ("tree", "bail"): ((0.693, 0.320), (0.650, 0.455), (0.677, 0.788)),
    ("forest", "fico"): ((0.722, 0.484), (0.710, 0.597), (0.711, 0.740)),
    ("forest", "compas"): ((0.672, 0.876), (0.675, 0.868), (0.669, 0.928)),
    ("forest", "credit"): ((0.806, 0.955), (0.779, 1.0), (0.795, 0.995)),
    ("forest", "bail"): ((0.701, 0.151), (0.647, 0.264), (0.712, 0.637)),
}
PUBLISHED_FOREST_AUC = {
    "Vanilla": {"fico": 0.786, "compas": 0.725, "credit": 0.671, "bail": 0.749},
    "RACT": {"fico": 0.771, "compas": 0.722, "credit": 0.649, "bail": 0.742},
}
WEIGHT = {
    "tree": {"fico": 0.1, "compas": 0.05, "credit": 0.1, "bail": 0.05},
    "forest": {"fico": 1.0, "compas": 0.06, "credit": 0.2, "bail": 0.1},
}
TREE_MAX_RISK = {"compas": 0.3, "bail": 0.3}
CURVE = (0, 0.1, 0.25, 0.5, 1, 2)  # times the paper's weight
FOREST = {"n_estimators": 200, "max_depth": 16, "random_state": 0}
PARTS = ("table", "curves", "ranking", "lasting", "speed", "scaling")


def estimator_for(kind, data, method, options):
    common = {
        "recourse_weight": WEIGHT[kind][data.name] if method == "RACT" else 0,
        "changeable_only": method == "OAF",
        "percentiles": "smoothed",
        "split_ties": options.split_ties,
    }
    if kind == "forest":
        return tc.RecourseForestClassifier(data.actions, n_jobs=options.jobs, **FOREST, **common)
    max_risk = TREE_MAX_RISK.get(data.name) if method == "RACT" else None
    return tc.RecourseTreeClassifier(data.actions, max_depth=64, max_risk=max_risk, **common)


def splits_for(kind, data, options):
    if kind == "tree":
        return list(ShuffleSplit(options.splits, test_size=0.25, random_state=0).split(data.X))
    folds = StratifiedKFold(10, shuffle=True, random_state=0).split(data.X, data.y)
    return list(folds)[: options.folds]


def measured(kind, data, method, options):
    """The means over the paper's splits."""
    estimator, runs = estimator_for(kind, data, method, options), []
    for split in splits_for(kind, data, options):
        _, found, seconds = fit_and_evaluate(
            estimator, data.X, data.y.to_numpy(), split, **search_options(options)
        )
        runs.append(found.to_dict() | {"fit_seconds": seconds})
    runs = pd.DataFrame(runs)
    return runs.mean().to_dict() | {"unknown": runs.unknown.sum() / runs.rows.sum()}


def search_options(options):
    return {"time_limit": options.time_limit, "n_jobs": options.jobs}


def table(options):
    print("Ours, with the published figure in brackets.\n")
    print(
        "| Model | Data | Method | Accuracy | AUC | Recourse ratio | Accepted "
        "| Rejected with recourse | Undecided | Fit, s | Targets |\n" + "|---" * 11 + "|"
    )
    for kind, data in cases(options):
        for method, (accuracy, ratio) in zip(METHODS, PUBLISHED[kind, data.name], strict=True):
            ours = measured(kind, data, method, options)
            auc = PUBLISHED_FOREST_AUC.get(method, {}).get(data.name) if kind == "forest" else None
            cells = (
                *(kind, data.name, method),
                beside(ours["accuracy"], accuracy),
                beside(ours["auc"], auc),
                beside(ours["recourse_ratio"], ratio),
                beside(ours["acceptance_rate"]),
                beside(ours["rejected_with_recourse"]),
                beside(ours["unknown"]),
                f"{ours['fit_seconds']:.2f}",
                verdict(kind, ours, accuracy, ratio) if method == "RACT" else "",
            )
            print("| " + " | ".join(cells) + " |", flush=True)


def beside(ours, published=None):
    text = "-" if math.isnan(ours) else f"{ours:.3f}"
    return text if published is None else f"{text} ({published:.3f})"


def verdict(kind, ours, accuracy, ratio):
    least = {"accuracy": accuracy - 0.015, "recourse_ratio": ratio - 0.03 * (kind == "tree")}
    missed = [name.replace("_", " ") for name, floor in least.items() if ours[name] < floor]
    return "missed: " + ", ".join(missed) if missed else "met"


def cases(options):
    for kind in options.kinds:
        for name in options.datasets:
            yield kind, datasets.load(options.data, name)


def curves(options):
    every = list(cases(options))
    figure = Figure((SIZE[0], SIZE[1] * len(every)), layout="constrained")
    rows = figure.subfigures(len(every), squeeze=False)[:, 0]
    for (kind, data), row in zip(every, rows, strict=True):
        estimator = estimator_for(kind, data, "Vanilla", options)
        weights = np.round(np.multiply(CURVE, WEIGHT[kind][data.name]), 6)
        cv = splits_for(kind, data, options)
        result = tc.trade_off(estimator, data.X, data.y, weights, cv=cv, **search_options(options))
        print(f"\n{data.name}, {kind}\n{result}", flush=True)
        row.suptitle(f"{data.name}, {kind}")
        draw_trade_off(row, result.to_frame())
    figure.savefig(options.plot)
    print(f"\nSaved {options.plot}")


def ranking(options):
    """The RACT forest's AUC. On bail, only test rows that repeat no training row count."""
    print("\n| Data | Votes | Refined | scikit-learn | Published | Relative fit time | Targets |")
    print("|---" * 7 + "|")
    for name in options.datasets:
        data = datasets.load(options.data, name)
        folds = [ranked(data, *fold, options) for fold in splits_for("forest", data, options)]
        votes, refined, peer, seconds, peer_seconds = np.mean(folds, axis=0)
        published = PUBLISHED_FOREST_AUC["RACT"][name]
        least = peer - 0.02 if name == "bail" else published - 0.01
        is_met = refined >= least and seconds <= 2 * peer_seconds
        cells = name, *map(beside, (votes, refined, peer, published))
        cells += f"{seconds / peer_seconds:.2f}", "met" if is_met else "missed"
        print("| " + " | ".join(cells) + " |", flush=True)


def ranked(data, train, test, options):
    """The three AUCs, and the seconds of the refined fit and of scikit-learn's."""
    if data.name == "bail":
        kinds = pd.util.hash_pandas_object(data.X, index=False).to_numpy()
        test = test[~np.isin(kinds[test], kinds[train])]
    X, y, X_test = data.X.iloc[train], data.y.iloc[train], data.X.iloc[test]
    votes = estimator_for("forest", data, "RACT", options)
    refined = clone(votes).set_params(scores="refined")
    models = votes, refined, RandomForestClassifier(n_jobs=options.jobs, **FOREST)
    seconds = [cpu_seconds(model, X, y, repeats=1) for model in models]
    assert (votes.predict(X_test) == refined.predict(X_test)).all()
    aucs = [roc_auc_score(data.y.iloc[test], one.predict_proba(X_test)[:, 1]) for one in models]
    return *aucs, *seconds[1:]


def lasting(options):
    """Each model at its own cutoff, on one 75/25 split."""
    titles = "Model", "Data", "Method", *refits.TITLES.values()
    print("\n| " + " | ".join(titles) + " |\n" + "|---" * len(titles) + "|")
    for kind, data in cases(options):
        X, X_test, y, _ = data.split()
        for method in ("Vanilla", "RACT"):
            model = estimator_for(kind, data, method, options).fit(X, y)
            found = refits.lasting_recourse(model, data, X, y, X_test, model.budget, options)
            cells = kind, data.name, method, *refits.cells(found)
            print("| " + " | ".join(cells) + " |", flush=True)


def cpu_seconds(estimator, X, y, repeats=3):
    def once():
        began = time.process_time()
        estimator.fit(X, y)
        return time.process_time() - began

    return min(once() for _ in range(repeats))


def fico_forest(options):
    data = datasets.load(options.data, "fico")
    return estimator_for("forest", data, "RACT", options), data.X, data.y


def peak_megabytes(options):
    """Of a whole process that loads the table and fits the forest."""
    estimator, X, y = fico_forest(options)
    estimator.fit(X, y)
    # Linux only. `getrusage` would report the parent's peak, where that is higher.
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def speed(options):
    estimator, X, y = fico_forest(options)
    ours = cpu_seconds(estimator, X, y)
    peer = cpu_seconds(RandomForestClassifier(n_jobs=options.jobs, **FOREST), X, y)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        memory = pool.apply(peak_megabytes, (options,))
    print(f"\nfico, 200 trees of depth 16: {ours:.2f} s of CPU, scikit-learn {peer:.2f} s")
    print(f"  time ratio {ours / peer:.2f} (target: at most 2)")
    print(f"  peak memory of the process {memory:.0f} MB (target: under 500)")


def scaling(options):
    credit = datasets.load(options.data, "credit")
    book = loan_book(200_000, 0)
    levers = dict.fromkeys(("loan_amount", "card_use", "cards_with_balance"), "decrease")
    tables = {
        "credit": (credit.X, credit.y, credit.actions),
        "loan book": (
            book.drop(columns=["id", TARGET]),
            book[TARGET],
            {"default": "fixed", "features": levers | {"income": "increase"}},
        ),
    }
    print("\nTen times the rows, 30 trees of depth 16:")
    for name, (X, y, actions) in tables.items():
        forest = tc.RecourseForestClassifier(actions, **FOREST | {"n_estimators": 30})
        n = len(X) // 10
        small, large = (cost_of(forest, X[:rows], y[:rows]) for rows in (n, 10 * n))
        print(
            f"  {name}, {n:,} to {10 * n:,} rows: time x{large[0] / small[0]:.1f}, memory "
            f"x{large[1] / small[1]:.1f}; n log n is x{10 * math.log(10 * n) / math.log(n):.1f}"
        )


def cost_of(estimator, X, y):
    """CPU seconds, and the most bytes that the fit allocates."""
    seconds = cpu_seconds(estimator, X, y, repeats=2)
    tracemalloc.start()
    estimator.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak


def main():
    parser = datasets.argument_parser(__doc__.splitlines()[0])
    names, kinds = list(WEIGHT["tree"]), list(WEIGHT)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--datasets", nargs="+", choices=names, default=names)
    parser.add_argument("--kinds", nargs="+", choices=kinds, default=kinds)
    parser.add_argument("--splits", type=int, default=30, help="75/25 splits for trees")
    parser.add_argument("--folds", type=int, default=10, help="how many of a forest's ten folds")
    parser.add_argument("--time-limit", type=float, default=1.0, help="seconds of search a row")
    parser.add_argument("--split-ties", action="store_true", help="grow on through ties")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--plot", type=Path, default=Path("ract-curves.png"))
    refits.add_arguments(parser, people=60)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "The max-percentile budget")  # the actions are the paper's
    compiling = tc.RecourseTreeClassifier({"default": "any"}, budget=1, scores="refined")
    compiling.fit([[0], [1]], [0, 1])
    parts = table, curves, ranking, lasting, speed, scaling
    for part in options.only:
        parts[PARTS.index(part)](options)


if __name__ == "__main__":
    main()
