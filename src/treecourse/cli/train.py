"""`treecourse train`"""

from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from treecourse.cli import boosters
from treecourse.cli.options import ActionsPath, Jobs, Reading, TimeLimit
from treecourse.cli.terminal import say
from treecourse.cli.training_table import TrainingFlags, read_training_table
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
class Recipe:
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
    source: TrainingFlags,
    recipe: Recipe,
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
    from treecourse.learn.boosting.sample import with_categories
    from treecourse.learn.sweep import splits

    if not 0 < hold_out < 1:
        raise OptionError(f"--hold-out takes a share between 0 and 1, not {hold_out:g}.")
    estimator = _estimator(recipe)
    if rules and not hasattr(estimator, "rules"):
        raise OptionError("--rules goes with --kind tree.")
    weights = _weights(sweep) if sweep is not None or plot else None
    out = out or Path("recourse-model" + (".txt" if recipe.kind == Kind.LIGHTGBM else ".json"))
    _check_outputs(out, plot, source.table, recipe.actions)
    X, labels = read_training_table(source, reading, recipe.desired)
    X = with_categories(X)
    (split,) = splits(X, labels, hold_out, recipe.seed)
    options: dict[str, Any] = {"time_limit": time_limit, "n_jobs": recipe.jobs}

    if recipe.kind.is_booster:
        model, figures = boosters.fit_and_compare(estimator, X, labels, split)
    else:
        model, figures = _fit_and_compare(recipe, X, labels, split, options)
    model.save(out)
    trained_on = f"{counted(len(split[0]), 'row')} and {counted(X.shape[1], 'feature')}"
    kind = boosters.CLASSES.get(recipe.kind, f"a {recipe.kind}")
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
    if recipe.kind.is_booster:
        boosters.finish(model)


def _fit_and_compare(
    recipe: Recipe, X: Any, labels: Any, split: Any, options: dict[str, Any]
) -> tuple[Any, str]:
    """The model, and its held-out figures beside those without a recourse weight."""
    from treecourse.learn.evaluation import labelled, side_by_side
    from treecourse.learn.sweep import fit_and_evaluate

    model, found, _ = fit_and_evaluate(_estimator(recipe), X, labels, split, **options)
    results = {"This model": labelled(found)}
    if recipe.recourse_weight or recipe.max_risk is not None:
        plain = _estimator(replace(recipe, recourse_weight=0, max_risk=None))
        results["Weight 0"] = labelled(fit_and_evaluate(plain, X, labels, split, **options)[1])
    parts = side_by_side("On held-out rows", results), found.unaffordable
    return model, "\n\n".join(filter(None, parts))


def _estimator(recipe: Recipe) -> Any:
    from treecourse.actions.file import Actions
    from treecourse.learn.estimators import RecourseForestClassifier, RecourseTreeClassifier

    kinds = {Kind.TREE: RecourseTreeClassifier, Kind.FOREST: RecourseForestClassifier}
    make = kinds.get(recipe.kind) or boosters.maker(recipe.kind, recipe.seed, recipe.jobs)
    estimator = make(
        Actions.load(recipe.actions),
        desired="0" if recipe.desired is None else recipe.desired,
        budget=recipe.budget,
        recourse_weight=recipe.recourse_weight,
        random_state=recipe.seed,
    )
    for flag, name, value in (
        ("--max-risk", "max_risk", recipe.max_risk),
        ("--trees", "n_estimators", recipe.trees),
        ("--max-depth", "max_depth", recipe.max_depth),
        ("--min-leaf", "min_samples_leaf", recipe.min_leaf),
        ("--split-ties", "split_ties", recipe.split_ties or None),
        ("--changeable-only", "changeable_only", recipe.changeable_only or None),
        ("--threshold", "threshold", recipe.threshold),
        ("--no-monotone", "monotone", False if recipe.no_monotone else None),
    ):
        if value is not None:
            if recipe.kind.is_booster:
                name = boosters.SETTINGS.get(name, name)
            if name not in estimator.get_params():
                raise OptionError(f"{flag} does not go with --kind {recipe.kind}.")
            estimator.set_params(**{name: value})
    if recipe.param:
        if not recipe.kind.is_booster:
            raise OptionError(f"--param does not go with --kind {recipe.kind}.")
        boosters.apply_settings(estimator.booster, recipe.param)
    if "n_jobs" in estimator.get_params():
        estimator.set_params(n_jobs=recipe.jobs)
    return estimator


def _weights(text: str | None) -> list[float]:
    from treecourse.checks import checked_number
    from treecourse.cli.loading import split_list
    from treecourse.learn.sweep import WEIGHTS

    try:
        items = WEIGHTS if text is None else split_list(text) or [""]
        return [checked_number("weight", float(item)) for item in items]
    except ValueError:
        raise OptionError(f"--sweep takes weights such as 0,0.1,0.5, not {text!r}.") from None


def _check_outputs(out: Path, plot: Path | None, *inputs: str | Path) -> None:
    """Before the work, not after it."""
    from treecourse.cli.loading import check_writable
    from treecourse.report.figure_files import check_figure_path

    if plot is not None:
        check_figure_path(plot)
    check_writable([out, plot], *inputs)
