"""`treecourse train`"""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit

from treecourse.cli.flag_values import read_setting, split_list, steady_of
from treecourse.cli.options import (
    ActionsPath,
    Jobs,
    Reading,
    SteadyWithin,
    TimeLimit,
    option,
    switch,
)
from treecourse.cli.terminal import ExitStatus, say
from treecourse.errors import OptionError
from treecourse.printing import counted


class Kind(StrEnum):
    TREE = "tree"
    FOREST = "forest"
    XGBOOST = "xgboost"
    LIGHTGBM = "lightgbm"

    @property
    def is_booster(self) -> bool:
        return self in (Kind.XGBOOST, Kind.LIGHTGBM)


class ScoreKind(StrEnum):
    VOTES = "votes"
    REFINED = "refined"


@dataclass(frozen=True, kw_only=True)
class TableFlags:
    table: Annotated[str, Argument(metavar="TABLE", help="Past applicants and their outcomes.")]
    target: str = option("COLUMN", "The outcome to predict.", default=...)
    id: str | None = option("COLUMN", "A column that names each applicant.")
    drop: list[str] | None = option("A,B,...", "Columns that the model must not read.")


@dataclass(frozen=True, kw_only=True)
class EstimatorFlags:
    actions: ActionsPath
    desired: str | None = option("CLASS", "The class that means accepted. Default: 0.")
    kind: Kind = option(None, "The kind of model.", default=Kind.FOREST)
    budget: float = option("SHIFT", "The largest percentile shift in a plan.", default=0.3, min=0)
    recourse_weight: float = option(
        "LAMBDA",
        "The price of a person without recourse, in errors; for a booster, in rows.",
        default=0.1,
        min=0,
    )
    max_risk: float | None = option(
        "SHARE", "The largest share of people that may be left without recourse.", min=0, max=1
    )
    trees: int | None = option("N", "How many trees. Default: 100.", min=1)
    max_depth: int | None = option("N", "The deepest that a tree grows.", min=1)
    min_leaf: int | None = option("N", "The fewest rows in a leaf.", min=1)
    split_ties: bool = switch("--split-ties", "Grow on by Gini impurity where nothing else helps.")
    changeable_only: bool = switch(
        "--changeable-only", "Split only on features that a plan can alter."
    )
    scores: ScoreKind | None = option(
        None, "Trees and forests: refined scores rank better, and change no decision."
    )
    threshold: float | None = option("P", "Boosters: accept from this probability up.")
    no_monotone: bool = switch("--no-monotone", "Boosters: add no monotone constraints.")
    param: list[str] | None = option("NAME=VALUE", "Boosters: a setting of the library's own.")
    seed: int = option("N", "Fixes the random choices.", default=0, min=0, max=2**32 - 1)
    jobs: Jobs = -1


def command(
    source: TableFlags,
    flags: EstimatorFlags,
    reading: Reading,
    out: Path | None = option(
        "FILE",
        "Where to save the model. Default: recourse-model.json, or .txt for LightGBM.",
        "--out",
        "-o",
    ),
    hold_out: float = option("SHARE", "The share of rows kept for measuring.", default=0.25),
    time_limit: TimeLimit = 1.0,
    steady: bool = switch("--steady", "Also measure who has a plan that holds if they go further."),
    steady_within: SteadyWithin = None,
    sweep: str | None = option("A,B,...", "Also measure these recourse weights."),
    plot: Path | None = option("FILE", "Save a plot of the sweep: .png, .svg or .pdf."),
    rules: bool = switch("--rules", "Print a tree's rules."),
) -> None:
    """Train a model that leaves rejected people a way out."""
    from treecourse.files import check_writable
    from treecourse.learn.boosting.sample import with_categories
    from treecourse.learn.evaluation import figures_for
    from treecourse.learn.sweep import splits
    from treecourse.runs.training_runs import BOOSTER_CLASSES, fit_and_compare, read_training_table

    if not 0 < hold_out < 1:
        raise OptionError(f"--hold-out takes a share between 0 and 1, not {hold_out:g}.")
    options: dict[str, Any] = {"time_limit": time_limit, "n_jobs": flags.jobs}
    options["steady"] = steady_of(steady, steady_within)
    figures_for("train", options)  # checks them before anything is fitted
    estimator = _estimator(flags)
    if rules and not hasattr(estimator, "rules"):
        raise OptionError("--rules goes with --kind tree.")
    weights = _weights(sweep) if sweep is not None or plot else None
    out = out or Path("recourse-model" + (".txt" if flags.kind == Kind.LIGHTGBM else ".json"))
    if plot is not None:
        from treecourse.report.canvas import check_figure_path

        check_figure_path(plot)
    check_writable([out, plot], source.table, flags.actions)
    dropped = [name for item in source.drop or () for name in split_list(item)]
    X, labels = read_training_table(
        source.table, source.target, flags.desired, source.id, dropped, **vars(reading)
    )
    X = with_categories(X)
    (split,) = splits(X, labels, hold_out, flags.seed)

    model, figures = fit_and_compare(estimator, X, labels, split, **options)
    model.save(out)
    trained_on = f"{counted(len(split[0]), 'row')} and {counted(X.shape[1], 'feature')}"
    kind = BOOSTER_CLASSES.get(flags.kind, f"a {flags.kind}")
    say(f"Trained {kind} on {trained_on}. Class {model.desired_} means accepted.\n")
    say(figures)
    if hasattr(model, "pac_bound"):
        say(f"\n{model.pac_bound()}")
    if rules:
        say(f"\n{model.rules()}")
    if weights is not None:
        from treecourse.results.trade_off import trade_off

        say(f"\n{trade_off(estimator, X, labels, weights, cv=[split], plot=plot, **options)}")
    say(f"\nSaved {out}" + (f" and {plot}." if plot else "."))
    if flags.kind.is_booster:
        _finish_booster(model)


def _finish_booster(model: Any) -> None:
    """Say what the library's file does not hold, and fail if the goal was missed."""
    from treecourse.learn.boosting.libraries import missing_code

    needed = f"--desired {model.classes_.tolist().index(model.desired_)}"
    if model.threshold is not None:
        needed += f" --threshold {model.threshold!r}"
    if (missing := missing_code(model.estimator_)) is not None:
        needed += f" --missing {missing!r}"
    say(f"It is the library's own file, with classes 0 and 1. Explain it with {needed}.")
    if model.report_.goal is not None and not model.report_.goal.met:
        raise Exit(ExitStatus.CHECK_FAILED)


def _estimator(flags: EstimatorFlags) -> Any:
    from treecourse.actions.file import Actions
    from treecourse.runs.training_runs import new_estimator, set_if_known, set_library_parameters

    estimator = new_estimator(
        flags.kind.value,
        flags.seed,
        flags.jobs,
        actions=Actions.load(flags.actions),
        desired="0" if flags.desired is None else flags.desired,
        budget=flags.budget,
        recourse_weight=flags.recourse_weight,
    )
    for flag, name, value in (
        ("--max-risk", "max_risk", flags.max_risk),
        ("--trees", "n_estimators", flags.trees),
        ("--max-depth", "max_depth", flags.max_depth),
        ("--min-leaf", "min_samples_leaf", flags.min_leaf),
        ("--split-ties", "split_ties", flags.split_ties or None),
        ("--changeable-only", "changeable_only", flags.changeable_only or None),
        ("--scores", "scores", flags.scores and flags.scores.value),
        ("--threshold", "threshold", flags.threshold),
        ("--no-monotone", "monotone", False if flags.no_monotone else None),
    ):
        if value is not None and not set_if_known(estimator, name, value):
            raise OptionError(f"{flag} does not go with --kind {flags.kind}.")
    if flags.param:
        if not flags.kind.is_booster:
            raise OptionError(f"--param does not go with --kind {flags.kind}.")
        set_library_parameters(estimator.booster, dict(map(read_setting, flags.param)))
    return estimator


def _weights(text: str | None) -> list[float]:
    from treecourse.checks import checked_number
    from treecourse.learn.sweep import WEIGHTS

    try:
        items = WEIGHTS if text is None else split_list(text) or [""]
        return [checked_number("weight", float(item)) for item in items]
    except ValueError:
        raise OptionError(f"--sweep takes weights such as 0,0.1,0.5, not {text!r}.") from None
