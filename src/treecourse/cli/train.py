"""`treecourse train`"""

import json
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from treecourse.cli.options import ActionsPath, Jobs, Reading, TimeLimit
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


@dataclass(frozen=True, kw_only=True)
class TableFlags:
    table: Annotated[str, Argument(metavar="TABLE", help="Past applicants and their outcomes.")]
    target: Annotated[str, Option("--target", metavar="COLUMN", help="The outcome to predict.")]
    id: Annotated[
        str | None, Option("--id", metavar="COLUMN", help="A column that names each applicant.")
    ] = None
    drop: Annotated[
        list[str] | None,
        Option("--drop", metavar="A,B,...", help="Columns that the model must not read."),
    ] = None


@dataclass(frozen=True, kw_only=True)
class EstimatorFlags:
    actions: ActionsPath
    desired: Annotated[
        str | None,
        Option("--desired", metavar="CLASS", help="The class that means accepted. Default: 0."),
    ] = None
    kind: Annotated[Kind, Option("--kind", help="The kind of model.")] = Kind.FOREST
    budget: Annotated[
        float,
        Option("--budget", metavar="SHIFT", min=0, help="The largest percentile shift in a plan."),
    ] = 0.3
    recourse_weight: Annotated[
        float,
        Option(
            "--recourse-weight",
            metavar="LAMBDA",
            min=0,
            help="The price of a person without recourse, in errors; for a booster, in rows.",
        ),
    ] = 0.1
    max_risk: Annotated[
        float | None,
        Option(
            "--max-risk",
            metavar="SHARE",
            min=0,
            max=1,
            help="The largest share of people that may be left without recourse.",
        ),
    ] = None
    trees: Annotated[
        int | None, Option("--trees", metavar="N", min=1, help="How many trees. Default: 100.")
    ] = None
    max_depth: Annotated[
        int | None, Option("--max-depth", metavar="N", min=1, help="The deepest that a tree grows.")
    ] = None
    min_leaf: Annotated[
        int | None, Option("--min-leaf", metavar="N", min=1, help="The fewest rows in a leaf.")
    ] = None
    split_ties: Annotated[
        bool, Option("--split-ties", help="Grow on by Gini impurity where nothing else helps.")
    ] = False
    changeable_only: Annotated[
        bool, Option("--changeable-only", help="Split only on features that a plan can alter.")
    ] = False
    threshold: Annotated[
        float | None,
        Option("--threshold", metavar="P", help="Boosters: accept from this probability up."),
    ] = None
    no_monotone: Annotated[
        bool, Option("--no-monotone", help="Boosters: add no monotone constraints.")
    ] = False
    param: Annotated[
        list[str] | None,
        Option("--param", metavar="NAME=VALUE", help="Boosters: a setting of the library's own."),
    ] = None
    seed: Annotated[
        int, Option("--seed", metavar="N", min=0, max=2**32 - 1, help="Fixes the random choices.")
    ] = 0
    jobs: Jobs = -1


def command(
    source: TableFlags,
    flags: EstimatorFlags,
    reading: Reading,
    out: Annotated[
        Path | None,
        Option(
            "--out",
            "-o",
            metavar="FILE",
            help="Where to save the model. Default: recourse-model.json, or .txt for LightGBM.",
        ),
    ] = None,
    hold_out: Annotated[
        float, Option("--hold-out", metavar="SHARE", help="The share of rows kept for measuring.")
    ] = 0.25,
    time_limit: TimeLimit = 1.0,
    sweep: Annotated[
        str | None,
        Option("--sweep", metavar="A,B,...", help="Also measure these recourse weights."),
    ] = None,
    plot: Annotated[
        Path | None,
        Option("--plot", metavar="FILE", help="Save a plot of the sweep: .png, .svg or .pdf."),
    ] = None,
    rules: Annotated[bool, Option("--rules", help="Print a tree's rules.")] = False,
) -> None:
    """Train a model that leaves rejected people a way out."""
    from treecourse.cli.flag_values import split_list
    from treecourse.files import check_writable
    from treecourse.learn.boosting.sample import with_categories
    from treecourse.learn.sweep import splits
    from treecourse.report.figure_files import check_figure_path
    from treecourse.runs.training_runs import BOOSTER_CLASSES, fit_and_compare
    from treecourse.runs.training_table import read_training_table

    if not 0 < hold_out < 1:
        raise OptionError(f"--hold-out takes a share between 0 and 1, not {hold_out:g}.")
    estimator = _estimator(flags)
    if rules and not hasattr(estimator, "rules"):
        raise OptionError("--rules goes with --kind tree.")
    weights = _weights(sweep) if sweep is not None or plot else None
    out = out or Path("recourse-model" + (".txt" if flags.kind == Kind.LIGHTGBM else ".json"))
    if plot is not None:
        check_figure_path(plot)
    check_writable([out, plot], source.table, flags.actions)
    dropped = [name for item in source.drop or () for name in split_list(item)]
    X, labels = read_training_table(
        source.table, source.target, flags.desired, source.id, dropped, **vars(reading)
    )
    X = with_categories(X)
    (split,) = splits(X, labels, hold_out, flags.seed)
    options: dict[str, Any] = {"time_limit": time_limit, "n_jobs": flags.jobs}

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
        ("--threshold", "threshold", flags.threshold),
        ("--no-monotone", "monotone", False if flags.no_monotone else None),
    ):
        if value is not None and not set_if_known(estimator, name, value):
            raise OptionError(f"{flag} does not go with --kind {flags.kind}.")
    if flags.param:
        if not flags.kind.is_booster:
            raise OptionError(f"--param does not go with --kind {flags.kind}.")
        set_library_parameters(estimator.booster, dict(map(_read_setting, flags.param)))
    return estimator


def _weights(text: str | None) -> list[float]:
    from treecourse.checks import checked_number
    from treecourse.cli.flag_values import split_list
    from treecourse.learn.sweep import WEIGHTS

    try:
        items = WEIGHTS if text is None else split_list(text) or [""]
        return [checked_number("weight", float(item)) for item in items]
    except ValueError:
        raise OptionError(f"--sweep takes weights such as 0,0.1,0.5, not {text!r}.") from None


def _read_setting(text: str) -> tuple[str, Any]:
    """A value is JSON where it can be, and else text."""
    name, _, value = (part.strip() for part in text.partition("="))
    if not name.isidentifier() or not value:
        raise OptionError(f"--param takes NAME=VALUE, such as subsample=0.8, not {text!r}.")
    try:
        return name, json.loads({"True": "true", "False": "false"}.get(value, value))
    except (ValueError, RecursionError):
        return name, value
