"""`treecourse init`"""

import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from treecourse.cli.options import Reading
from treecourse.cli.terminal import counted, say
from treecourse.errors import DataError, OptionError


def command(
    table: Annotated[
        str, Argument(metavar="TABLE", help="Past applicants, such as the training table.")
    ],
    reading: Reading,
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
    from treecourse.tables import read_table
    from treecourse.tables.files import replacing
    from treecourse.tables.names import locate_columns
    from treecourse.tables.sources import display_name

    refuse_overwriting(out, table, model)
    if out != "-" and os.path.isfile(out) and not force:
        raise OptionError(f"{out} exists already. Give --force to replace it, or another --out.")
    names = None if model is None else _feature_names(model)
    frame = read_table(table, needed=names or (), **vars(reading))
    if not len(frame):
        raise DataError(f"{display_name(table)} has no rows below its header.")
    if names is not None:
        places = locate_columns(names, frame.columns.tolist(), display_name(table))
        names = frame.columns[places].tolist()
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


def _feature_names(model: Path) -> list[str]:
    from treecourse.models.loading import feature_names

    names = feature_names(model)
    if names is None:
        raise OptionError(f"{model} was saved without feature names. Leave out --model.")
    return names
