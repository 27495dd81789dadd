"""Asking the user's own model object, as a second opinion on our forest.

Text becomes a pandas category where the object needs one. For speed, a single row goes to XGBoost
as codes, which were checked against its labels.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from treecourse.arrays import Bools, Floats, floats
from treecourse.errors import ModelError
from treecourse.models.pipelines.held_types import HeldType, as_category
from treecourse.models.pipelines.steps import Cells, Lookup
from treecourse.models.raw_rows import RawRows
from treecourse.notes import warn
from treecourse.pickles import former_names, renaming_fields
from treecourse.tables.names import listing


@contextmanager
def library_errors(failure: str) -> Iterator[None]:
    """Turn whatever a model's library raises into a ModelError that starts with `failure`."""
    try:
        yield
    except Exception as error:  # each library raises its own kinds
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0][:300]
        raise ModelError(f"{failure}: {cause}") from error


@dataclass(frozen=True, eq=False)
class Predictor:
    """An object with scikit-learn's methods."""

    model: Any
    labels: tuple[Any, ...] | None  # the column labels that it wants; None if it takes arrays
    arguments: dict[str, Any] = field(default_factory=dict)
    # A scorecard's special codes, by column.
    special: tuple[tuple[str, tuple[float, ...]], ...] = field(default=(), kw_only=True)

    def own_names(self) -> Any:
        """The names of its columns as the object itself gives them, or None."""
        found = (getattr(self.model, key, None) for key in ("feature_names_in_", "feature_names"))
        return self.labels or next((names for names in found if names is not None), None)

    def picks(self, data: Any, position: int) -> Bools:
        """Whether the model's own rule gives the class at `position`."""
        predicted = np.ravel(self.model.predict(data, **self.arguments))
        return np.asarray(predicted == self.model.classes_[position])

    def probabilities(self, data: Any) -> Floats:
        return floats(self.model.predict_proba(data, **self.arguments))

    def predictions(self, data: Any) -> Floats:
        return floats(np.ravel(self.model.predict(data, **self.arguments)))


class BoosterPredictor(Predictor):
    """A bare booster, whose one method gives probabilities."""

    def outputs(self, data: Any) -> np.ndarray:
        return self.model.predict(data, **self.arguments)

    def picks(self, data: Any, position: int) -> Bools:
        return self.probabilities(data).argmax(axis=1) == position

    def probabilities(self, data: Any) -> Floats:
        outputs = self.outputs(data)
        return floats(outputs if outputs.ndim == 2 else np.column_stack([1 - outputs, outputs]))

    def predictions(self, data: Any) -> Floats:
        return floats(np.ravel(self.outputs(data)))


class InputFormat(NamedTuple):
    """How to fill one of a live model's input columns."""

    name: str | None  # None for a column that the model drops unread
    is_text: bool = False
    lookup: Lookup | None = None
    missing_is_none: bool = False
    held: HeldType | None = None  # for an input of probed steps


@dataclass(frozen=True, eq=False)
class LiveModel:
    """The user's model object, and the form in which it takes each column."""

    predictor: Predictor
    formats: tuple[InputFormat, ...]
    # The reference's pandas categories. None in a pickle from before they were kept.
    held: tuple[tuple[str, pd.CategoricalDtype], ...] | None = None
    in_float64: frozenset[str] = frozenset()  # the columns whose steps we take to compute so

    __setstate__ = renaming_fields(feeds="formats")

    @classmethod
    def shared(cls, predictor: Predictor, members: Sequence["LiveModel"]) -> "LiveModel":
        """An object that hands its inputs to all these members. The most particular one decides."""
        formats = (
            max(own, key=_particularity)
            for own in zip(*(member.formats for member in members), strict=True)
        )
        held = {name: kind for member in members for name, kind in member.held or ()}
        if predictor.labels is None:  # a first step that records no names has since been run
            wanted = (member.predictor.labels for member in members)
            predictor = replace(predictor, labels=next(filter(None, wanted), None))
        wide = frozenset(name for member in members for name in member.in_float64)
        return cls(predictor, tuple(formats), tuple(held.items()), wide)

    def restore(self, rows: RawRows) -> Any:
        """Users' cells in the form that the model was fitted on, for it to encode by itself."""
        if narrow := sorted(n for n in self.in_float64 if rows.cells[n].dtype == np.float32):
            warn(
                f"The applicants hold {listing(narrow)} as float32, but the reference does not. "
                "Plans hold for a pipeline that is fed float64, and may fail in float32. If it is "
                "fed float32, say so with --float32 or ModelOptions(float32=True)."
            )
        labels = self.predictor.labels
        columns = [np.zeros(len(rows)) if n is None else rows.cells[n] for n in self._sources]
        # XGBoost takes ten times as long over a frame as over codes, which is most of the time for
        # one applicant. An older pickle may lack the type of its labels, and codes need none.
        by_code = labels is None and (len(rows) == 1 or self.held is None)
        for place, wanted in self._labelled:
            columns[place] = _in_form(columns[place], wanted, by_code)
        categories = {} if by_code else self._category_types(rows)
        if any(wanted.held for wanted in self.formats):
            return self._in_held_types(columns, categories)
        kinds = {cells.dtype for cells in columns}
        if not (categories or np.dtype(object) in kinds or (labels and len(kinds) > 1)):
            values = np.array(columns).T
            return pd.DataFrame(values, columns=self._header, copy=False) if labels else values
        typed: list[Any] = [
            as_category(cells, categories[place]) if place in categories else _as_held(cells)
            for place, cells in enumerate(columns)
        ]
        frame = pd.DataFrame(dict(enumerate(typed)), copy=False)
        if labels:
            frame.columns = self._header
        return frame

    def _in_held_types(self, columns: list[Cells], categories: dict[int, Any]) -> Any:
        typed: dict[int, Any] = {}
        for place, (cells, wanted) in enumerate(zip(columns, self.formats, strict=True)):
            if (held := wanted.held) is None:
                is_category = place in categories
                typed[place] = (
                    as_category(cells, categories[place]) if is_category else _as_held(cells)
                )
            elif wanted.name is None:
                typed[place] = held(
                    np.full(len(cells), held.filler, object if held.is_text else float)
                )
            else:
                typed[place] = held(cells)
        frame = pd.DataFrame(typed, copy=False)
        return frame.set_axis(self._header, axis=1) if self.predictor.labels else frame.to_numpy()

    @cached_property
    def _sources(self) -> list[str | None]:
        """The column for each input: the one that the object names, if it is there."""
        ours, own = [wanted.name for wanted in self.formats], self.predictor.own_names()
        if own is None or len(own) != len(ours):
            return ours
        known = set(ours)
        return [a if b is not None and a in known else b for a, b in zip(own, ours, strict=True)]

    @cached_property
    def _header(self) -> pd.Index:
        return pd.Index(self.predictor.labels)

    @cached_property
    def _labelled(self) -> list[tuple[int, InputFormat]]:
        formats = enumerate(self.formats)
        return [(place, wanted) for place, wanted in formats if wanted != InputFormat(wanted.name)]

    @cached_property
    def _read_types(self) -> dict[int, pd.CategoricalDtype]:
        """The inputs that we take for pandas categories."""
        return {
            place: pd.CategoricalDtype(pd.Index(lookup.levels, dtype=lookup.label_dtype))
            for place, wanted in self._labelled
            if (lookup := wanted.lookup) is not None and lookup.form == "category"
        }

    @cached_property
    def _reference_types(self) -> dict[int, pd.CategoricalDtype]:
        return self._users_types(dict(self.held or ())) or self._read_types

    def _category_types(self, rows: RawRows) -> dict[int, pd.CategoricalDtype]:
        """LightGBM goes by which columns are categories, so the user's say on that comes first."""
        return (rows.categories and self._users_types(rows.categories)) or self._reference_types

    def _users_types(self, types: dict[str, pd.CategoricalDtype]) -> dict[int, pd.CategoricalDtype]:
        """Nothing, unless the user's categories could be those that the model was fitted on."""
        own = {place: types[name] for place, name in enumerate(self._sources) if name in types}
        if len(own) != len(self._read_types):
            return {}
        # Only among columns of numbers can we have taken the wrong one for a category, and never
        # for XGBoost, which takes arrays and records which they were.
        disputed = (self.formats[place] for place in own.keys() ^ self._read_types.keys())
        if any(wanted.is_text or self.predictor.labels is None for wanted in disputed):
            return {}
        for place, read in self._read_types.items():
            # XGBoost refuses a label that it does not know, even if no row has it.
            if place in own and not _same_labels(own[place].categories, read.categories):
                own[place] = read
        return own


def _particularity(wanted: InputFormat) -> tuple[bool, ...]:
    """A pandas category serves a member that reads labels, but not the other way round."""
    is_category = wanted.lookup is not None and wanted.lookup.form == "category"
    asks = wanted.held, is_category, wanted.lookup, wanted.missing_is_none, wanted.name
    return tuple(map(bool, asks))


def _same_labels(one: pd.Index, other: pd.Index) -> bool:
    is_same_type = one.dtype == other.dtype or one.dtype.kind == other.dtype.kind == "O"
    return is_same_type and set(one) == set(other)


def _in_form(cells: Cells, wanted: InputFormat, by_code: bool) -> Cells:
    form = wanted.lookup and wanted.lookup.form
    if wanted.lookup and (form == "code" or (by_code and form == "category")):
        return wanted.lookup(cells)
    if wanted.lookup and form == "label":  # CatBoost takes 1 and "1", but not 1.0
        levels, codes = wanted.lookup.levels, wanted.lookup.originals
        own = dict[Any, Any](zip(levels, levels if codes is None else codes, strict=True))
        return np.array([own.get(cell, str(cell)) for cell in cells.tolist()], object)
    if wanted.lookup and (originals := wanted.lookup.originals) is not None:
        own = {label: originals[place] for label, place in wanted.lookup.places.items()}
        cells = np.fromiter(map(own.get, cells, cells), object, len(cells))
        if originals.dtype != object:
            return pd.Series(cells).astype(originals.dtype).to_numpy()
    if wanted.missing_is_none:
        return np.where(pd.isna(cells), np.array(None), cells.astype(object))
    return cells.astype(object) if form == "object" else cells


def _as_held(cells: Cells) -> Any:
    """Left to itself, pandas 3 would give text a type of its own."""
    return pd.Series(cells, dtype=object, copy=False) if cells.dtype == object else cells


__getattr__ = former_names(__name__)
