"""The reference: reading its file knowing the model's columns, and testing the model on it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from treecourse.actions.file import Actions
from treecourse.actions.left_out import names_in_expressions, with_derived_columns
from treecourse.actions.space import ActionSpace
from treecourse.columns import Column
from treecourse.files import FilePath
from treecourse.models.decision import Decision
from treecourse.models.loading import feature_names, raw_trees
from treecourse.models.options import ModelOptions
from treecourse.models.policy.file import Policy
from treecourse.models.raw_rows import RawRows
from treecourse.notes import muted, warn
from treecourse.tables.names import locate_columns
from treecourse.tables.reading.opening import open_table
from treecourse.trees import Trees

_ROWS_CHECKED = 500


def check_live(decision: Decision, space: ActionSpace, table: pd.DataFrame) -> None:
    """Compare our reading of model and reference with the objects' own, on a sample of rows."""
    sample = np.unique(np.linspace(0, len(table) - 1, _ROWS_CHECKED).astype(int))
    raw = RawRows.of(decision.columns, table.iloc[sample])
    rows = space.reference[sample]
    decision.check_against_live(raw, rows)
    if listed := [index for index, column in enumerate(decision.columns) if column.levels]:
        varied = rows.copy()  # the sample may lack a label that a plan or an applicant has
        for index in listed:
            varied[:, index] = np.resize(decision.columns[index].codes, len(rows))
        decision.check_against_live(raw.edited(rows, varied), varied)
    _warn_of_special_codes(decision, space)


def _warn_of_special_codes(decision: Decision, space: ActionSpace) -> None:
    """A plan must not move a number onto a code that a scorecard gives a bin of its own."""
    special = dict(pair for m in decision.members if m.live for pair in m.live.predictor.special)
    for feature in space.features:
        lacking = [code for code in special.get(feature.name, ()) if code not in feature.special]
        if lacking and space.changeable[feature.index]:
            warn(
                f"The scorecard has special codes for {feature.name!r} that the action file "
                "lacks, so plans treat them as amounts. Add to its `special`: "
                f"{', '.join(f'{code:.15g}' for code in lacking)}."
            )


def read_reference(
    path: FilePath,
    model: Any,
    actions: Actions | None,
    options: ModelOptions | None,
    policy: Policy | None = None,
    **reading: Any,
) -> pd.DataFrame:
    """A first reading, by the contents alone, ties the model to its columns; the second counts."""
    names = feature_names(model, options)
    in_rules = [] if actions is None else _names_in_rules(actions)
    in_rules += [name for _, name in policy.names_read()] if policy else []
    with open_table(path, needed=[] if names is None else [*names, *in_rules], **reading) as table:
        first = table.whole()
        if actions is not None and names is not None:
            first = with_derived_columns(first, actions, names)
        with muted():
            columns, trees = raw_trees(model, first, options)
            # Where a model takes no gaps in a category, "NA" and the like can only be labels.
            strict = [c.name for c in columns if c.levels is not None and not c.allows_missing]
            labels = first.columns[locate_columns(strict, first.columns.tolist(), table.name)]
            if gapped := [label for label in labels if first[label].isna().any()]:
                written = table.knowing(text=gapped).whole()[gapped]
                worded = written.columns[(written.notna() & first[gapped].isna()).any()]
                first[worded] = written[worded]
                columns, trees = raw_trees(model, first, options)
        del first
        return table.knowing(**known_from(columns, trees)).whole()


def known_from(columns: Sequence[Column], trees: Sequence[Trees]) -> dict[str, Any]:
    """What a model tells a table's reader: its columns, and the size of the numbers in each."""
    owners = np.concatenate([np.repeat(one.column, np.diff(one.cut_start)) for one in trees])
    sizes = np.abs(np.concatenate([one.cuts for one in trees]))
    typical = {
        column.name: float(np.median(own))
        for index, column in enumerate(columns)
        if len(own := sizes[(owners == index) & (sizes < 1e30)])
    }
    return {"columns": columns, "typical": typical}


def _names_in_rules(actions: Actions) -> list[str]:
    time = actions.spec.time
    names = [*time.per_month, *time.per_year] if time else []
    for rule in actions.spec.rules:
        names += [*(rule.one_hot or rule.thermometer or ()), *filter(None, [rule.derive])]
    return names + names_in_expressions(actions)
