"""`treecourse init`"""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from treecourse.cli.options import ModelFacts, Reading
from treecourse.cli.terminal import counted, say
from treecourse.errors import DataError, OptionError

if TYPE_CHECKING:
    import pandas as pd


def command(
    table: Annotated[
        str, Argument(metavar="TABLE", help="Past applicants, such as the training table.")
    ],
    reading: Reading,
    facts: ModelFacts,
    out: Annotated[
        str, Option("--out", "-o", metavar="FILE", help="Where to write it; - for stdout.")
    ] = "actions.toml",
    model: Annotated[
        Path | None,
        Option("--model", metavar="FILE", help="List only the features that this model reads."),
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Draft an action file from a table, for you to edit."""
    from treecourse.actions.draft import draft
    from treecourse.actions.sketch import sketch_columns
    from treecourse.actions.suggest import suggest
    from treecourse.cli.loading import refuse_overwriting
    from treecourse.tables.files import replacing
    from treecourse.tables.sources import display_name

    refuse_overwriting(out, table, model)
    if out != "-" and os.path.isfile(out) and not force:
        raise OptionError(f"{out} exists already. Give --force to replace it, or another --out.")
    frame, names = _read(table, reading, model, facts)
    if not len(frame):
        raise DataError(f"{display_name(table)} has no rows below its header.")
    sketches = sketch_columns(frame, names)
    if all(one.left_out for one in sketches):
        raise DataError(f"No column of {display_name(table)} looks like a feature.")
    suggestions = suggest(sketches)
    text = draft(sketches, suggestions)
    if out == "-":
        sys.stdout.buffer.write(text.encode())  # TOML is UTF-8, whatever the locale
        return
    with replacing(out) as temporary:
        temporary.write_text(text, "utf-8")
    features = counted(sum(not one.left_out for one in sketches), "feature")
    rules = counted(len(suggestions.rules) + bool(suggestions.clocks), "suggestion")
    say(f"Wrote {out} from {counted(len(frame), 'row')}: {features}, all fixed, and {rules}.")
    say("Edit it to say what a person can change, then run: treecourse explain --help")


def _read(
    table: str, reading: Reading, path: Path | None, facts: ModelFacts
) -> tuple["pd.DataFrame", list[str] | None]:
    """The table, and its own names for the model's features."""
    from treecourse.tables import read_table

    if path is None:
        if facts != ModelFacts():
            raise OptionError("The options that describe a model go with --model.")
        return read_table(table, **vars(reading)), None

    from treecourse.cli.loading import model_options
    from treecourse.explainer.reference import read_reference
    from treecourse.models.dispatch import import_model
    from treecourse.models.loading import raw_trees
    from treecourse.models.options import ModelOptions
    from treecourse.tables.names import locate_columns

    options = ModelOptions(**model_options(facts))
    model = import_model(path, options)
    frame = read_reference(table, model, None, options, **vars(reading))
    names = [column.name for column in raw_trees(model, frame, options)[0]]
    return frame, frame.columns[locate_columns(names, list(frame), table)].tolist()
