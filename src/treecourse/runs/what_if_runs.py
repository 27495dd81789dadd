"""The questions after a refusal: an edited row, counter-offers, and each feature alone."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from treecourse.actions import programs
from treecourse.actions.changes import Change, changes_between
from treecourse.actions.move_builder import group_name, group_states
from treecourse.actions.space import ActionSpace, differs
from treecourse.advice.advisor import Advisor
from treecourse.advice.each_alone import Alone, each_alone
from treecourse.advice.offers import Offer, offers
from treecourse.advice.refitting import with_exact_tables
from treecourse.arrays import Floats, floats
from treecourse.columns import UNSEEN, Column
from treecourse.errors import DataError, OptionError, suggestion
from treecourse.models.raw_rows import RawRows
from treecourse.notes import warn
from treecourse.report.what_if_text import alone_sentence, offer_sentence
from treecourse.results.edited_rows import edited_row
from treecourse.runs.advice_runs import checked_row
from treecourse.tables.cells import BadCell, CellCoder, is_missing
from treecourse.tables.names import match_name


def changed_row(advisor: Advisor, row: Any, edits: Any) -> pd.Series:
    """The row with the edits, and with the derived features and dummies that follow from them."""
    if not isinstance(edits, Mapping | pd.Series):
        raise OptionError(
            f'The changes must be a dictionary, such as {{"amount": 6000}}, not {edits!r:.40}.'
        )
    return with_exact_tables(advisor, _changed_row, advisor, row, edits)


def _changed_row(advisor: Advisor, row: Any, edits: Mapping[Any, Any]) -> pd.Series:
    space, row = advisor.space, advisor.space.schema.row(row)
    before, cells = checked_row(space, row), {}
    after = before.copy()
    for name, cell in edits.items():
        feature = space.features[space.schema.index(str(name))]
        if feature.index in cells:
            raise OptionError(f"The changes name {feature.name!r} twice.")
        for derived in (one for one in space.derived if one.feature is feature):
            raise OptionError(
                f"{feature.name!r} follows from {derived.text}. Change those instead."
            )
        cells[feature.index], after[feature.index] = cell, _encoded_edit(feature.column, cell)
    _settle_groups(space, after, list(cells))
    changes = changes_between(space, before, _with_derived(space, before, after))
    for index, cell in cells.items():
        feature = space.features[index]
        if feature.column.is_text and after[index] < 0:  # a label that the model has not seen
            changes[feature.name] = Change("", str(cell), feature.label, None, "direct")
    return edited_row(space.schema, row, changes)


def _encoded_edit(column: Column, cell: Any) -> float:
    """Probed steps may take a new label, such as a date. They are asked when the row is read."""
    coder = CellCoder(column)
    is_new = column.is_text and not is_missing(coder.new_label(cell))
    if is_new and column.allows_unseen:
        hint = suggestion(cell, column.levels or ())
        warn(f"{column.name} is {cell!r:.60}, a category that the model has not seen.{hint}")
    try:
        return UNSEEN if is_new and column.probes else coder.encode(cell)
    except BadCell as error:
        raise DataError(f"In the changes: {error}") from None


def _settle_groups(space: ActionSpace, row: Floats, edited: list[int]) -> None:
    """The other dummies of a group go to the one nearest state that agrees with the edited ones."""
    for rule in space.actions.spec.rules:
        names = rule.one_hot or rule.thermometer or ()
        members = [space.features[space.schema.index(name)] for name in names]
        columns = [member.index for member in members]
        if (is_edited := np.isin(columns, edited)).any():
            states = group_states(rule, members)[0]
            flips = states != row[columns]
            counts = np.where(flips[:, is_edited].any(axis=1), np.inf, flips.sum(axis=1))
            if np.isinf(counts.min()) or (counts == counts.min()).sum() > 1:
                raise OptionError(
                    f"The changes leave {group_name(members)!r} without one clear level. "
                    "Set the dummy of the new level to 1."
                )
            row[columns] = states[counts.argmin()]


def _with_derived(space: ActionSpace, before: Floats, after: Floats) -> Floats:
    """As after a plan. But an edit can also take a value away, and then its results go too."""
    old, new, special = before[None], after[None].copy(), space.limits.special
    for derived in space.derived:
        new = replace(space, derived=(derived,)).with_derived(old, new)
        had, has = (programs.applies(derived.formula, rows, special)[0] for rows in (old, new))
        if had and not has and differs(old, new)[0, derived.inputs].any():
            new[0, derived.feature.index] = np.nan
    return floats(new[0])


def offer_table(advisor: Advisor, row: Any, amount: str, by: str | None) -> pd.DataFrame:
    decision, found = advisor.decision, offers(advisor, *_own_row(advisor, row), amount, by)
    has_offer = np.array([offer.row is not None for offer in found])
    probability = np.full(len(found), np.nan)
    if has_offer.any():
        rows = np.array([offer.row for offer in found if offer.row is not None])
        probability[has_offer] = decision.probability(rows)
    smaller = [None if offer.row is None else offer.smaller_accepted for offer in found]
    columns = {
        "accepted_from": np.array([offer.lowest for offer in found], float),
        "smaller_accepted": pd.array(smaller, "boolean"),
        "probability": probability,
        **({"points": decision.scale.points_for(probability)} if decision.scale else {}),
        "text": [entry["text"] for entry in offer_entries(advisor.space, found, amount, by)],
    }
    index = None if by is None else pd.Index([offer.term for offer in found], name=by)
    table = pd.DataFrame(columns, index)
    table.insert(0, amount, np.array([offer.amount for offer in found], float), True)
    return table


def offer_entries(
    space: ActionSpace, found: Sequence[Offer], amount: str, by: str | None
) -> list[dict[str, Any]]:
    """As plain data, each with its `text`."""
    wording = _wording(space, amount), None if by is None else _wording(space, by)
    entries = [
        {key: one for key, one in offer._asdict().items() if key != "row"} for offer in found
    ]
    return [entry | {"text": offer_sentence(entry, *wording)} for entry in entries]


def alone_text(space: ActionSpace, one: Alone, is_accepted: bool) -> str:
    return alone_sentence(one._asdict(), space.features[one.columns[0]], is_accepted)


def each_alone_table(advisor: Advisor, row: Any) -> pd.DataFrame:
    encoded, given = _own_row(advisor, row)
    is_accepted, lines = bool(advisor.decision.accepts(encoded[None])[0]), []
    for one in each_alone(advisor, encoded, given):
        text = alone_text(advisor.space, one, is_accepted)
        values = one.value, one.nearest, one.below, one.above, one.levels
        lines.append((one.name, one.label, *values, *(one.tried or (None, None)), one.step, text))
    names = "feature label value nearest below above levels tried_from tried_to step text"
    table = pd.DataFrame(lines, columns=names.split(), dtype=object).set_index("feature")
    return table.astype(dict.fromkeys(("tried_from", "tried_to", "step"), float))


def _own_row(advisor: Advisor, row: Any) -> tuple[Floats, RawRows | None]:
    row, decision = advisor.space.schema.row(row), advisor.decision
    encoded = checked_row(advisor.space, row)
    return encoded, RawRows.of_row(decision.columns, row) if decision.is_live else None


def _wording(space: ActionSpace, name: str) -> dict[str, Any]:
    if match_name(name, space.schema.names) is None:  # a group of dummies
        return {"label": name, "unit": None}
    feature = space.features[space.schema.index(name)]
    return {"label": feature.label, "unit": feature.spec.unit}
