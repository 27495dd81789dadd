"""The table that `treecourse train` learns from."""

from dataclasses import dataclass
from typing import Annotated, Any

from typer import Argument, Option

from treecourse.cli.options import Reading
from treecourse.errors import DataError
from treecourse.printing import remark


@dataclass(frozen=True, kw_only=True)
class TrainingFlags:
    table: Annotated[str, Argument(metavar="TABLE", help="Past applicants and their outcomes.")]
    target: Annotated[str, Option("--target", metavar="COLUMN", help="The outcome to predict.")]
    id: Annotated[
        str | None, Option("--id", metavar="COLUMN", help="A column that names each applicant.")
    ] = None
    drop: Annotated[
        list[str] | None,
        Option("--drop", metavar="A,B,...", help="Columns that the model must not read."),
    ] = None


def read_training_table(
    source: TrainingFlags, reading: Reading, desired: str | None
) -> tuple[Any, Any]:
    """The features and the labels, checked while rows still have their places in the file."""
    from treecourse.actions.drafting.profiles import sketch_columns
    from treecourse.cli.loading import split_list
    from treecourse.learn import inputs
    from treecourse.tables.names import locate_columns
    from treecourse.tables.reading.formats import display_name
    from treecourse.tables.reading.opening import read_table
    from treecourse.tables.schema import Schema

    unread = [name for item in source.drop or () for name in split_list(item)]
    unread += [] if source.id is None else [source.id]
    name = display_name(source.table)
    table = read_table(source.table, needed=[source.target], text=unread, **vars(reading))
    if not len(table):
        raise DataError(f"{name} has no rows below its header.")
    places = locate_columns([source.target, *unread], table.columns.tolist(), name)
    for place in set(range(table.shape[1])) - set(places[1:]):
        table.isetitem(place, _spelt_one_way(table.iloc[:, place]))
    X = table.iloc[:, [place for place in range(table.shape[1]) if place not in places]]
    if source.id is None:
        for sketch in sketch_columns(X):
            if sketch.left_out == "looks like an id":
                remark(f"Note: {sketch.name!r} looks like an id, and is left out. See --id.")
                X = X.drop(columns=sketch.name)
    labels = inputs.read_labels(table.iloc[:, places[0]], len(table))
    training = inputs.read_training(X, labels, None, "0" if desired is None else desired)
    inputs.encode(Schema(training.columns), training.frame, "the table")
    if desired is None:
        remark("Note: class 0 is taken to mean accepted. To say so or otherwise, give --desired.")
    return X, labels


def _spelt_one_way(cells: Any) -> Any:
    """Labels that differ only in letter case or spaces are one level, in its commonest spelling."""
    from treecourse.tables.names import fold

    if cells.dtype.kind != "O":
        return cells
    commonest: dict[str, str] = {}
    try:
        labels = [label for label in cells.value_counts().index if isinstance(label, str)]
    except (TypeError, NotImplementedError):  # nested values, which are refused by name later
        return cells
    spelling = {label: commonest.setdefault(fold(label), label) for label in labels}
    if len(commonest) == len(spelling):
        return cells
    return cells.astype(object).map(lambda cell: spelling.get(cell, cell))
