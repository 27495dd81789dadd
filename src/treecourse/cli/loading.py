"""From the shared options to an Explainer and its tables. Import this inside a command."""

import csv
import os
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from treecourse.cli.options import ModelFlags, Reading, Setup
from treecourse.errors import OptionError
from treecourse.files import FilePath
from treecourse.tables.reading.opening import open_table
from treecourse.tables.reading.table import Table

if TYPE_CHECKING:
    from treecourse.explainer import Explainer


def build_explainer(setup: Setup, reading: Reading, also: Sequence[Path] = ()) -> "Explainer":
    """The Explainer that the options describe. The models in `also` must accept as well."""
    from treecourse.actions.empty_columns import EmptyColumnWarning
    from treecourse.actions.file import Actions
    from treecourse.explainer import Explainer
    from treecourse.models.loading import import_models
    from treecourse.models.options import ModelOptions
    from treecourse.models.reference import read_reference

    warnings.simplefilter("ignore", EmptyColumnWarning)  # the reader says it, naming the file
    actions, options = Actions.load(setup.actions), ModelOptions(**model_options(setup))
    models = import_models([setup.model, *also], options)
    known = vars(replace(reading, sheet=setup.reference_sheet))
    reference = read_reference(setup.reference, models, actions, options, **known)
    return Explainer(
        models, actions, reference, setup.desired, setup.threshold, model_options=options
    )


def open_applicants(
    path: str,
    reading: Reading,
    explainer: "Explainer",
    text: Sequence[str | None] = (),
    needed: Sequence[str] = (),
) -> AbstractContextManager[Table]:
    """A table to go through in chunks, read knowing the explainer's columns."""
    from treecourse.models.reference import known_from

    trees = [forest.trees for forest in explainer._advisor.decision.forests]
    known = known_from(explainer.schema.columns, trees)
    names = [name for name in text if name is not None]
    return open_table(path, text=names, needed=needed, **known, **vars(reading))


def note_contradictions(explainer: "Explainer", table: Table, chunk_rows: int) -> None:
    """Count over the whole table, and silence its pieces for the rest of the command."""
    from treecourse.actions import contradictions

    if (space := explainer._advisor.space).derived:
        chunks = (contradictions.check_chunk(space, rows) for rows in table.chunks(chunk_rows))
        contradictions.warn_of_contradictions(chunks, table.name)
        warnings.simplefilter("ignore", contradictions.ContradictionWarning)


def model_options(given: ModelFlags) -> dict[str, Any]:
    """The keyword arguments of `ModelOptions`."""
    categories = {}
    for item in given.categories or ():
        name, equals, labels = item.partition("=")
        if not equals:
            raise OptionError(f"--categories takes NAME=A,B,..., not {item!r}.")
        categories[name.strip()] = split_list(labels)
    return {
        "rounds": given.rounds,
        "missing": given.missing,
        "offset": None if given.offset is None else _number_or_name(given.offset),
        "feature_names": split_list(given.feature_names) if given.feature_names else None,
        "categories": categories or None,
        "classes": split_list(given.classes) if given.classes else None,
        "allow_pickle": given.allow_pickle,
    }


def _number_or_name(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def split_list(text: str) -> list[str]:
    """The items of a comma-separated option; an item holding a comma goes in double quotes."""
    fields = next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True), [])
    return [field.strip() for field in fields]


def refuse_overwriting(output: FilePath | None, *inputs: FilePath | None) -> None:
    """Stop before a result takes the place of a file that it was made from."""
    if output is not None and os.path.isfile(output):
        for path in inputs:
            if path is not None and os.path.isfile(path) and os.path.samefile(path, output):
                raise OptionError(f"{output} is one of the inputs. Write to another file.")


def check_outputs(
    outputs: Sequence[str | None],
    setup: Setup,
    tables: Sequence[str],
    others: Sequence[FilePath | None] = (),
) -> None:
    """Refuse, before any long work, outputs that could not be written or would cost a file."""
    if [*tables, setup.reference].count("-") > 1:
        raise OptionError("Only one table can come from standard input.")
    check_writable(outputs, setup.model, setup.actions, setup.reference, *tables, *others)


def check_writable(outputs: Sequence[FilePath | None], *inputs: FilePath | None) -> None:
    names = [name for name in outputs if name is not None]
    if len(set(map(os.path.realpath, names))) < len(names):
        raise OptionError("Two outputs have the same name.")
    for name in names:
        refuse_overwriting(name, *inputs)
        if os.path.isdir(name):
            raise OptionError(f"Cannot write {name}: it is a folder.")
        if not os.path.isdir(os.path.dirname(name) or "."):
            raise OptionError(f"Cannot write {name}: there is no such folder.")
