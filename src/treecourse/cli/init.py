"""`treecourse init`"""

import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument

from treecourse.cli.flag_values import model_options
from treecourse.cli.options import ModelFlags, Reading, option, switch
from treecourse.cli.settings import FILE_NAME, write_settings
from treecourse.cli.terminal import say
from treecourse.errors import OptionError
from treecourse.printing import counted, remark


def command(
    table: Annotated[
        str, Argument(metavar="TABLE", help="Past applicants, such as the training table.")
    ],
    reading: Reading,
    facts: ModelFlags,
    out: str = option(
        "FILE", "Where to write it; - for stdout.", "--out", "-o", default="actions.toml"
    ),
    model: Path | None = option("FILE", "List only the features that this model reads."),
    policy: Path | None = option("FILE", "With --model: also list those that this policy reads."),
    force: bool = switch("--force", "Replace the file if it exists."),
) -> None:
    """Draft an action file from a table, for you to edit, and a treecourse.toml beside it."""
    from treecourse.files import refuse_overwriting, write_text
    from treecourse.runs.drafting_runs import draft_action_file
    from treecourse.tables.names import listing

    refuse_overwriting(out, table, model, policy)
    if out != "-" and os.path.isfile(out) and not force:
        raise OptionError(f"{out} exists already. Give --force to replace it, or another --out.")
    if model is None and (facts.any_given() or policy):
        raise OptionError("The options that describe a model go with --model.")
    draft = draft_action_file(table, model, model_options(facts), policy, **vars(reading))
    if out == "-":
        sys.stdout.buffer.write(draft.text.encode())  # TOML is UTF-8, whatever the locale
        return
    write_text(out, draft.text)
    rows, features = counted(draft.n_rows, "row"), counted(draft.n_features, "feature")
    suggestions = counted(draft.n_suggestions, "suggestion")
    say(f"Wrote {out} from {rows}: {features}, all fixed, and {suggestions}.")
    if model is None and draft.left_out:
        say(f"Left out, for the reasons in the file: {listing(draft.left_out)}.")
    say("Edit it to say what a person can change, then run: treecourse explain --help")
    settings = Path(out).parent / FILE_NAME
    if os.path.lexists(settings):
        remark(f"Note: {settings} is there already, and is left as it is.")
    elif os.path.isfile(out) and not os.path.islink(out):  # and not /dev/stdout
        named = {"model": model, "actions": out, "policy": policy, "reference_sheet": reading.sheet}
        named["reference"] = table if os.path.isfile(table) else None
        write_settings(settings.parent, vars(reading) | vars(facts) | named, {})
        remark(f"Wrote {settings}. Fill in its last lines, and commands need not name these files.")
