"""`treecourse init`"""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from treecourse.cli.options import ModelFlags, Reading
from treecourse.cli.terminal import say
from treecourse.errors import DataError, OptionError
from treecourse.printing import counted

if TYPE_CHECKING:
    import pandas as pd

    from treecourse.columns import Column


def command(
    table: Annotated[
        str, Argument(metavar="TABLE", help="Past applicants, such as the training table.")
    ],
    reading: Reading,
    facts: ModelFlags,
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
    from treecourse.actions.drafting.profiles import sketch_columns
    from treecourse.actions.drafting.suggestions import suggest
    from treecourse.actions.drafting.toml_text import draft
    from treecourse.cli.loading import refuse_overwriting
    from treecourse.files import replacing
    from treecourse.tables.names import listing
    from treecourse.tables.reading.formats import display_name

    refuse_overwriting(out, table, model)
    if out != "-" and os.path.isfile(out) and not force:
        raise OptionError(f"{out} exists already. Give --force to replace it, or another --out.")
    frame, columns = _read(table, reading, model, facts)
    if not len(frame):
        raise DataError(f"{display_name(table)} has no rows below its header.")
    sketches = sketch_columns(frame, columns)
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
    n_rules = len(suggestions.rules) + len(suggestions.equations) + bool(suggestions.clocks)
    rules = counted(n_rules, "suggestion")
    say(f"Wrote {out} from {counted(len(frame), 'row')}: {features}, all fixed, and {rules}.")
    if columns is None and (left_out := [one.name for one in sketches if one.left_out]):
        say(f"Left out, for the reasons in the file: {listing(left_out)}.")
    say("Edit it to say what a person can change, then run: treecourse explain --help")


def _read(
    table: str, reading: Reading, path: Path | None, facts: ModelFlags
) -> tuple["pd.DataFrame", dict[str, "Column"] | None]:
    """The table, and the model's columns under the table's names for them."""
    from treecourse.tables.reading.opening import read_table

    if path is None:
        if facts != ModelFlags():
            raise OptionError("The options that describe a model go with --model.")
        return read_table(table, **vars(reading)), None

    from treecourse.cli.loading import model_options
    from treecourse.models.importers.dispatch import import_model
    from treecourse.models.loading import raw_trees
    from treecourse.models.options import ModelOptions
    from treecourse.models.reference import read_reference
    from treecourse.tables.names import locate_columns

    options = ModelOptions(**model_options(facts))
    model = import_model(path, options)
    frame = read_reference(table, model, None, options, **vars(reading))
    columns = raw_trees(model, frame, options)[0]
    places = locate_columns([column.name for column in columns], list(frame), table)
    return frame, dict(zip(frame.columns[places], columns, strict=True))
