"""Counter-offers: for each term, the largest amount that is accepted with nothing else changed."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from treecourse.actions.changes import plain_value
from treecourse.actions.checker import is_legal
from treecourse.actions.features import Feature
from treecourse.actions.grid import Grid
from treecourse.actions.moves import Choice, Quantity, Waiting
from treecourse.actions.space import ActionSpace, differs
from treecourse.advice.advisor import Advisor
from treecourse.advice.solving import GivenRows
from treecourse.advice.sweeping import Sweep, can_be_scored, confirmed, rows_with
from treecourse.arrays import Bools, Floats, floats, offsets
from treecourse.columns import Level
from treecourse.errors import OptionError
from treecourse.notes import warn
from treecourse.tables.names import match_name

MAX_TERMS = 2000
MAX_AMOUNTS_TRIED = 20_000_000  # over all terms, where a formula or a rule reads the amount


class Offer(NamedTuple):
    term: Level | None  # None if no terms were asked for
    amount: Level | None  # None where no allowed amount is accepted
    lowest: Level | None  # every allowed amount from here up to `amount` is accepted
    smaller_accepted: bool  # so is every smaller allowed amount
    row: Floats | None  # encoded, as offered


def offers(
    advisor: Advisor, row: Floats, given: GivenRows | None, amount: str, by: str | None
) -> list[Offer]:
    """One for each value of `by` that the actions allow this person, their own among them."""
    space, feature = advisor.space, _chosen(advisor.space, amount, "amount")
    if feature.column.is_text:
        raise OptionError(f"The amount must be a number, and {feature.name!r} holds text.")
    terms = [(None, row)] if by is None else _terms(space, row, by, feature)
    sweep, (grid, spans) = Sweep(advisor, feature, with_rules=True), _open_to(space, row, feature)
    count = len(terms) * sum(_count(grid, *span) for span in spans)
    if sweep.tries_every_value and count > MAX_AMOUNTS_TRIED:
        raise OptionError(
            f"A formula or a rule reads {feature.name!r}, so each of {count:,} amounts and terms "
            f"would be tried; the limit is {MAX_AMOUNTS_TRIED:,}. Give it a coarser `step`."
        )
    own, parts = row[[feature.index]], []
    for _, held in terms:
        ends = [end for span in spans for end in sweep.runs(row, held, grid, *span)]
        values = np.unique(np.concatenate([own[feature.is_known(own)], *ends]))
        parts.append(rows_with(space, row, held, [feature.index], values[:, None]))
    rows, term_of = np.vstack(parts), np.repeat(range(len(parts)), list(map(len, parts)))
    allowed = is_legal(space, np.broadcast_to(row, rows.shape), rows)
    allowed &= can_be_scored(advisor, row, rows)
    rows, starts = rows[allowed], offsets(np.bincount(term_of[allowed], minlength=len(terms)))

    def choose(accepted: Bools) -> tuple[list[Offer], list[int]]:
        found, places = [], []
        for (term, _), (first, end) in zip(terms, pairwise(starts.tolist()), strict=True):
            if not accepted[first:end].any():
                found.append(Offer(term, None, None, False, None))
                continue
            top = first + int(np.flatnonzero(accepted[first:end])[-1])
            bottom = first + 1 + int(np.flatnonzero(~accepted[first:top]).max(initial=-1))
            ends = [
                plain_value(space, feature.index, rows[at, feature.index]) for at in (top, bottom)
            ]
            found.append(Offer(term, ends[0], ends[1], bottom == first, rows[top]))
            places += [top, bottom]
        return found, places

    return confirmed(advisor, row, given, rows, choose)


def _chosen(space: ActionSpace, name: str, role: str) -> Feature:
    """A feature that an offer can set by itself."""
    if not isinstance(name, str):
        raise OptionError(f"The {role} is the name of a feature, not {name!r:.40}.")
    feature = space.features[space.schema.index(name)]
    if any(derived.feature is feature for derived in space.derived):
        raise OptionError(f"{feature.name!r} follows from a formula, so it cannot be the {role}.")
    if feature.index not in space.move_of_column:
        warn(
            f"{feature.name!r} is fixed in {space.actions.source}, so only the person's own {role} "
            "is tried. Let it change there, or in the limits."
        )
    elif isinstance(move := space.moves[space.move_of_column[feature.index]], Waiting):
        raise OptionError(f"{feature.name!r} moves with time, so it cannot be the {role}.")
    elif len(move.columns) > 1:
        raise OptionError(f"{feature.name!r} is one dummy of the group {move.name!r}.")
    return feature


def _open_to(
    space: ActionSpace, row: Floats, feature: Feature
) -> tuple[Grid, list[tuple[float, float]]]:
    """The feature's grid, and the ranges on it that its own limits leave this person."""
    index, limits = feature.index, space.limits
    if index not in space.move_of_column:
        return Grid(), []
    move = space.moves[space.move_of_column[index]]
    low, high = (float(bound[0, index]) for bound in limits.bounds(row[None]))
    if not isinstance(move, Quantity):
        assert isinstance(move, Choice)
        return Grid(listed=np.sort(move.states[:, 0])), [(low, high)]
    below, above = (float(end[0, index]) for end in limits.nearest(row[None]))
    spans = [(low, min(high, below)), (max(low, above), high)] if below < above else [(low, high)]
    return move.grid, [(first, last) for first, last in spans if first <= last]


def _count(grid: Grid, low: float, high: float) -> int:
    if grid.listed is not None:
        return len(grid.listed)
    return round(float(grid.at_most(high) - grid.at_least(low)) / grid.step) + 1


def _terms(
    space: ActionSpace, row: Floats, by: str, amount: Feature
) -> list[tuple[Level | None, Floats]]:
    """Each term, and the row with it. Rules are left for later, since they may read the amount."""
    groups = {m.name: m for m in space.moves if isinstance(m, Choice) and len(m.columns) > 1}
    if match_name(by, space.schema.names) is None and (name := match_name(by, groups)):
        return _states(space, row, groups[name])
    feature = _chosen(space, by, "term")
    if feature is amount:
        raise OptionError(f"{feature.name!r} cannot be both the amount and the term.")
    if feature.index in space.move_of_column:
        move = space.moves[space.move_of_column[feature.index]]
        if isinstance(move, Choice):
            return _states(space, row, move)
    (grid, spans), index = _open_to(space, row, feature), feature.index
    if (count := sum(_count(grid, *span) for span in spans)) > MAX_TERMS:
        raise OptionError(
            f"{feature.name!r} can take {count:,} values, and offers are made for at most "
            f"{MAX_TERMS:,} terms. Give it a coarser `step`, or list them in `allowed`."
        )
    values = floats([])
    for low, high in spans:
        steps = grid.at_least(low) + (np.arange(_count(grid, low, high)) + 0.25) * grid.step
        listed = grid.at_most(steps) if grid.listed is None else grid.listed
        values = np.append(values, listed[(low <= listed) & (listed <= high)])
    values = np.unique(np.append(values[feature.is_known(values)], row[index]))
    rows = np.repeat(row[None], len(values), axis=0)
    rows[:, index] = values
    return [(plain_value(space, index, one[index]), one) for one in rows]


def _states(space: ActionSpace, row: Floats, move: Choice) -> list[tuple[Level | None, Floats]]:
    own, (low, high) = int(move.state_of(row[None])[0]), space.limits.bounds(row[None])
    rows = np.repeat(row[None], len(move.states) + 1, axis=0)
    rows[:-1, move.columns] = move.states
    is_inside = (((low <= rows) & (rows <= high)) | ~differs(row, rows)).all(axis=1)
    is_open = np.append(move.allowed[own], False) & is_inside
    is_open[own] = True
    names: list[Level] = [*move.state_names, "no listed level"]
    if len(move.columns) == 1:
        names = [plain_value(space, move.columns[0], one[move.columns[0]]) for one in rows]
    return [(names[state], rows[state]) for state in np.flatnonzero(is_open)]
