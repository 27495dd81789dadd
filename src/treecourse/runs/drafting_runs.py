"""From a table's file, and perhaps a model, to the draft of an action file."""

from typing import Any, NamedTuple

import pandas as pd

from treecourse.actions.drafting.profiles import profile_columns
from treecourse.actions.drafting.suggestions import suggest
from treecourse.actions.drafting.toml_text import draft
from treecourse.columns import Column
from treecourse.errors import DataError
from treecourse.files import FilePath
from treecourse.models.options import ModelOptions
from treecourse.tables.names import locate_columns
from treecourse.tables.reading.formats import display_name
from treecourse.tables.reading.opening import read_table


class ActionFileDraft(NamedTuple):
    text: str
    n_rows: int
    n_features: int
    n_suggestions: int
    left_out: list[str]


def draft_action_file(
    path: FilePath,
    model: FilePath | None = None,
    options: ModelOptions | None = None,
    policy: FilePath | None = None,
    **hints: Any,
) -> ActionFileDraft:
    """With a `model`, only what it and the `policy` read is listed. `hints` go to `read_table`."""
    if model is None:
        table, columns = read_table(path, **hints), None
    else:
        table, columns = _read_for_model(path, model, options or ModelOptions(), policy, hints)
    if not len(table):
        raise DataError(f"{display_name(path)} has no rows below its header.")
    profiles = profile_columns(table, columns)
    left_out = [one.name for one in profiles if one.left_out]
    if len(left_out) == len(profiles):
        raise DataError(f"No column of {display_name(path)} looks like a feature.")
    found = suggest(profiles)
    n_suggestions = len(found.rules) + len(found.equations) + bool(found.clocks)
    n_features = len(profiles) - len(left_out)
    return ActionFileDraft(draft(profiles, found), len(table), n_features, n_suggestions, left_out)


def _read_for_model(
    path: FilePath,
    model: FilePath,
    options: ModelOptions,
    policy: FilePath | None,
    hints: dict[str, Any],
) -> tuple[pd.DataFrame, dict[str, Column]]:
    """The table, and the model's columns under the table's names for them."""
    from treecourse.models.loading import import_models, raw_trees
    from treecourse.models.policy.file import as_policy
    from treecourse.models.reference import read_reference

    imported, rules = import_models(model, options), as_policy(policy)
    table = read_reference(path, imported, None, options, rules, **hints)
    columns = raw_trees(imported, table, options)[0]
    places = locate_columns([column.name for column in columns], list(table), str(path))
    found = dict(zip(table.columns[places], columns, strict=True))
    for _, name in rules.names_read() if rules else ():
        [label] = table.columns[locate_columns([name], list(table), str(path))]
        found.setdefault(label, Column(label))
    return table, found
