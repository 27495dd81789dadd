"""Recourse-aware boosting against three baselines, all accepting as many test rows.

python -m benchmarks.boosting --data FOLDER
"""

import time
import warnings

import pandas as pd
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

import treecourse as tc
from benchmarks import datasets, refits
from treecourse.learn.evaluation import threshold_for
from treecourse.learn.inputs import action_space, read_training

BUDGET = 0.2
PLAIN, CHANGEABLE, FOREST, OURS = "Plain", "Changeable only", "RACT forest", "Ours"
METHODS = (PLAIN, CHANGEABLE, FOREST, OURS)
# The RACT paper's weights for fico and bail; heloc and taiwan take those of its related tables.
FOREST_WEIGHT = {"fico": 1.0, "heloc": 1.0, "adult": 0.1, "taiwan": 0.2, "bail": 0.1}
# Kanamori et al., "Learning Gradient Boosted Decision Trees with Algorithmic Recourse":
# accuracy, AUC and recourse ratio, each model at its own acceptance rate.
PUBLISHED = {
    "fico": {"RABIT's plain": (0.734, 0.802, 0.538), "RABIT": (0.728, 0.795, 0.794)},
    "adult": {"RABIT's plain": (0.853, 0.907, 0.273), "RABIT": (0.850, 0.902, 0.448)},
}
FIRST_SEED = 100  # the defaults were chosen on lower seeds
MOST_TIMES_PLAIN = 20


def booster_for(options):
    size = {"n_estimators": 100, "max_depth": options.depth, "learning_rate": 0.1, "n_jobs": 1}
    if options.library == "lightgbm":
        from lightgbm import LGBMClassifier

        return LGBMClassifier(**size, verbose=-1)
    from xgboost import XGBClassifier

    return XGBClassifier(**size, enable_categorical=True)


def estimator_for(method, data, options):
    if method == FOREST:
        size = {"n_estimators": options.forest_trees, "max_depth": 16, "random_state": 0}
        return tc.RecourseForestClassifier(
            data.actions, budget=BUDGET, recourse_weight=FOREST_WEIGHT[data.name], **size
        )
    if method == OURS:
        own = {"recourse_weight": options.weight, "monotone": not options.no_monotone}
        return tc.RecourseBoostingClassifier(booster_for(options), data.actions, 0, BUDGET, **own)
    return booster_for(options)


def changeable_columns(data):
    columns = read_training(data.X, data.y, None, 0).columns
    return data.X.columns[action_space(data.actions, columns, data.X, "empirical").changeable]


def one_split(data, seed, options):
    """The figures of each method, with its cutoff moved to the plain booster's acceptance rate."""
    X, X_test, y, y_test = data.split(seed)
    rate = None
    for method in options.methods:
        read = changeable_columns(data) if method == CHANGEABLE else X.columns
        estimator, began = estimator_for(method, data, options), time.process_time()
        model = clone(estimator).fit(X[read], y)
        seconds = time.process_time() - began
        chances = model.predict_proba(X_test[read])[:, 0].astype(float)
        rate = (chances >= 0.5).mean() if rate is None else rate
        cutoff = threshold_for(chances, rate)
        accepted = chances >= cutoff
        most = options.forest_rows if method == FOREST else None
        found = tc.evaluate(
            model,
            X_test[~accepted][:most],
            reference=X,
            actions=data.actions,
            desired=0,
            budget=BUDGET,
            threshold=cutoff,
            time_limit=options.time_limit,
        )
        helped = found.rejected_with_recourse
        more = side_effects(model, X, X_test, y_test) if method == OURS else {}
        if data.name in options.lasting and method != CHANGEABLE:
            more |= refits.lasting_recourse(model, data, X, y, X_test, BUDGET, options, cutoff)
        yield {
            "method": method,
            "accuracy": (accepted == (y_test == 0)).mean(),
            "auc": roc_auc_score(y_test == 0, chances),
            "accepted": accepted.mean(),
            "helped": helped,
            "ratio": accepted.mean() + (1 - accepted.mean()) * helped,
            "undecided": found.unknown / found.rows,
            "seconds": seconds,
        } | more


def side_effects(model, X, X_test, y_test):
    found, report = model.compare(X_test, y_test, reference=X), model.report_
    return {
        "Calibration error, before": report.calibration_before.error,
        "Calibration error, after": report.calibration_after.error,
        "Plan distance, plain": found.plain.plan_distance,
        "Plan distance, ours": found.aware.plan_distance,
        "Decisions changed": (found.now_accepted.people + found.now_rejected.people) / len(X_test),
        "Good among now accepted": found.now_accepted.desired_share,
        "Good among now rejected": found.now_rejected.desired_share,
    }


def print_row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def print_header(*titles):
    print_row(*titles)
    print("|---" * len(titles) + "|")


def print_means(name, means):
    for method, row in means.iterrows():
        print_row(
            *(name, method, f"{row.accuracy:.3f}", f"{row.auc:.4f}"),
            *(f"{share:.1%}" for share in (row.accepted, row.helped, row.ratio, row.undecided)),
            f"{row.seconds / means.seconds[PLAIN]:.1f}",
        )
    for method, (accuracy, auc, ratio) in PUBLISHED.get(name, {}).items():
        figures = f"{accuracy:.3f}", f"{auc:.3f}", "", "", f"{ratio:.1%}", "", ""
        print_row(name, f"{method} (published)", *figures)


def targets(name, means):
    ours, plain = means.loc[OURS], means.loc[PLAIN]
    if name == "fico":
        loss = plain.auc - ours.auc
        yield ours.helped >= 0.85 and loss <= 0.005, f"{ours.helped:.1%} for {loss:.4f} of AUC"
        if "lasting" in means:
            text = (
                f"{ours.lasting:.1%} have a steady plan that survives, against {plain.generous:.1%}"
            )
            yield ours.lasting >= 2 * plain.generous and loss <= 0.005, text
    # A baseline's undecided rows count in its favour.
    ahead = (means.auc > ours.auc) & (means.helped + means.undecided > ours.helped)
    yield not ahead.any(), f"beaten on both by {', '.join(means.index[ahead]) or 'no baseline'}"
    times = ours.seconds / plain.seconds
    yield times <= MOST_TIMES_PLAIN, f"fits in {times:.1f} times the plain fit"


def read_options():
    parser = datasets.argument_parser(__doc__.splitlines()[0])
    names = list(FOREST_WEIGHT)
    parser.add_argument("--datasets", nargs="+", choices=names, default=names)
    parser.add_argument("--library", choices=("xgboost", "lightgbm"), default="xgboost")
    parser.add_argument("--depth", type=int, default=4, help="of the booster's 100 trees")
    parser.add_argument("--weight", type=float, default=0.1, help="our recourse weight")
    parser.add_argument("--no-monotone", action="store_true", help="leave ours unconstrained")
    parser.add_argument("--splits", type=int, default=5, help="75/25 splits")
    parser.add_argument("--forest-trees", type=int, default=200, help="0 leaves the forest out")
    parser.add_argument("--forest-rows", type=int, help="rejected rows to search; default: all")
    parser.add_argument("--time-limit", type=float, default=1.0, help="seconds of search a row")
    parser.add_argument("--lasting", nargs="*", default=["fico"], help="tables to refit models on")
    refits.add_arguments(parser, people=60)
    options = parser.parse_args()
    options.methods = [one for one in METHODS if one != FOREST or options.forest_trees]
    return options


def warm_up(options):
    """Compile the kernels, so that no fit pays for it."""
    data = datasets.load(options.data, "fico")
    for method in options.methods:
        estimator_for(method, data, options).fit(data.X[:600], data.y[:600])


def main():
    options, results = read_options(), {}
    warnings.filterwarnings("ignore", "The max-percentile budget")  # the actions are published ones
    warm_up(options)
    print_header(
        *("Data", "Model", "Accuracy", "AUC", "Accepted", "Rejected with recourse"),
        *("Recourse ratio", "Undecided", "Fit time / plain"),
    )
    for name in options.datasets:
        data, seeds = datasets.load(options.data, name), range(options.splits)
        runs = [run for seed in seeds for run in one_split(data, FIRST_SEED + seed, options)]
        results[name] = pd.DataFrame(runs).groupby("method", sort=False).mean()
        print_means(name, results[name])
    effects = pd.DataFrame({name: means.loc[OURS] for name, means in results.items()})
    print()
    print_header("Ours", *effects.columns)
    for title, row in effects.loc["Calibration error, before":"Good among now rejected"].iterrows():
        print_row(title, *(f"{value:.3f}" for value in row))
    print()
    print_header("Data", "Model", *refits.TITLES.values())
    for name in filter(options.lasting.__contains__, results):
        for method, means in results[name].drop(CHANGEABLE).iterrows():
            print_row(name, method, *refits.cells(means))
    print()
    for name, means in results.items():
        for is_met, text in targets(name, means):
            print(f"{name}: {'met' if is_met else 'MISSED'}: {text}")


if __name__ == "__main__":
    main()
