"""From the shared flags to the library's own values."""

import csv
import json
import warnings
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from treecourse.cli.options import ModelFlags, Reading, RunFlags, SearchFlags, Setup
from treecourse.errors import OptionError
from treecourse.files import FilePath, check_writable
from treecourse.printing import release
from treecourse.runs.options import RunOptions

if TYPE_CHECKING:
    from treecourse.advice.options import SearchOptions
    from treecourse.explainer import Explainer
    from treecourse.models.options import ModelOptions


def build_explainer(
    setup: Setup,
    reading: Reading,
    also: Sequence[Path] = (),
    replicas: Sequence[Path] | None = None,
    limits: Sequence[str] | None = None,
) -> "Explainer":
    """The Explainer that the options describe. The models in `also` must accept as well."""
    from treecourse.actions.empty_columns import EmptyColumnWarning
    from treecourse.actions.file import Actions
    from treecourse.explainer import Explainer, with_limits
    from treecourse.models.loading import import_models
    from treecourse.models.policy.file import as_policy
    from treecourse.models.reference import read_reference

    warnings.simplefilter("ignore", EmptyColumnWarning)  # the reader says it, naming the file
    actions, options = Actions.load(setup.actions), model_options(setup)
    policy, entries = as_policy(setup.policy), _limit_entries(limits or ())
    models = import_models([setup.model, *also], options)
    known = vars(replace(reading, sheet=setup.reference_sheet))
    reference = read_reference(setup.reference, models, actions, options, policy, **known)
    goal = setup.desired, setup.threshold
    if also and replicas:
        replicas = _side_by_side(replicas, len(models))
    explainer = Explainer(
        models,
        actions,
        reference,
        *goal,
        model_options=options,
        policy=policy,
        replicas=replicas or None,
    )
    return with_limits(explainer, entries or None)


def _limit_entries(items: Sequence[str]) -> dict[str, dict[str, Any]]:
    """A name may hold dots and equals signs, so only a direction can stand without a key."""
    entries: dict[str, dict[str, Any]] = {}
    for item in items:
        subject, _, value = (part.strip() for part in item.rpartition("="))
        name, _, key = subject.rpartition(".")
        if key != "change" and value.lower() in ("fixed", "any", "increase", "decrease"):
            name, key = subject, "change"
        if not (name and key and value):
            raise OptionError(
                "--limit takes NAME=fixed, any, increase or decrease, or else NAME.KEY=VALUE such "
                f"as amount.min=5000, not {item!r}."
            )
        entries.setdefault(name, {})[key] = _json_or_text(value)
    return entries


def _side_by_side(folders: Sequence[Path], n_models: int) -> list[Any]:
    """Each replica is then one file for each of the models."""
    from treecourse.models.replicas import listed_replicas

    files = [listed_replicas(folder) for folder in folders]
    if len(files) != n_models or len(set(map(len, files))) > 1:
        raise OptionError(
            f"With --also-model, give --replicas once for each of the {n_models} models, in their "
            "order, and as many files in each folder."
        )
    return list(zip(*files, strict=True))


def search_options(flags: SearchFlags) -> "SearchOptions":
    from treecourse.advice.options import SearchOptions

    names = {field.name for field in fields(SearchOptions)} & vars(flags).keys()
    given = {name: getattr(flags, name) for name in names}
    given["steady"] = steady_of(flags.steady, flags.steady_within)
    return SearchOptions(**{name: getattr(one, "value", one) for name, one in given.items()})


def steady_of(steady: bool, within: float | None) -> bool | float:
    return steady if within is None else within


def run_options(flags: RunFlags, setup: Setup, reading: Reading, **own: Any) -> RunOptions:
    """`own` holds the command's other flags that the answers depend on.

    Each setting has the name that a message uses for it, which checkpoints store.
    """
    given = {**vars(setup), **vars(reading), **own}
    for name in ("replicas", "baseline_replicas"):
        if given.get(name):
            from treecourse.models.replicas import listed_replicas

            given[name] = listed_replicas(given[name])
    files = {f"the {name}": Path(given.pop(name)) for name in ("model", "actions", "reference")}
    options = {f"--{name.replace('_', '-')}": value for name, value in given.items()}
    return RunOptions({"the release of treecourse": release(), **files, **options}, **vars(flags))


def model_options(given: ModelFlags) -> "ModelOptions":
    from treecourse.models.options import ModelOptions

    categories = {}
    for item in given.categories or ():
        name, equals, labels = item.partition("=")
        if not equals:
            raise OptionError(f"--categories takes NAME=A,B,..., not {item!r}.")
        categories[name.strip()] = split_list(labels)
    return ModelOptions(
        rounds=given.rounds,
        missing=given.missing,
        offset=None if given.offset is None else _number_or_name(given.offset),
        feature_names=split_list(given.feature_names) if given.feature_names else None,
        categories=categories or None,
        classes=split_list(given.classes) if given.classes else None,
        allow_pickle=given.allow_pickle,
        steps=given.steps,
        float32=given.float32,
    )


def _number_or_name(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def read_setting(text: str) -> tuple[str, Any]:
    """A value is JSON where it can be, and else text."""
    name, _, value = (part.strip() for part in text.partition("="))
    if not name.isidentifier() or not value:
        raise OptionError(f"--param takes NAME=VALUE, such as subsample=0.8, not {text!r}.")
    return name, _json_or_text(value)


def _json_or_text(value: str) -> Any:
    try:
        return json.loads({"True": "true", "False": "false"}.get(value, value))
    except (ValueError, RecursionError):
        return value


def split_list(text: str) -> list[str]:
    """The items of a comma-separated option; an item holding a comma goes in double quotes."""
    items = next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True), [])
    return [item.strip() for item in items]


def check_outputs(
    outputs: Sequence[str | None],
    setup: Setup,
    tables: Sequence[str],
    others: Sequence[FilePath | None] = (),
) -> None:
    if [*tables, setup.reference].count("-") > 1:
        raise OptionError("Only one table can come from standard input.")
    inputs = setup.model, setup.actions, setup.policy, setup.reference
    check_writable(outputs, *inputs, *(setup.steps or ()), *tables, *others)
