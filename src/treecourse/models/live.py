"""Asking the user's own model object, as a second opinion on our forest."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from treecourse.arrays import Bools, Floats, floats
from treecourse.models.steps import Lookup


@dataclass(frozen=True, eq=False)
class Predictor:
    """An object with scikit-learn's methods."""

    model: Any
    labels: tuple[Any, ...] | None  # the column labels that it wants; None if it takes arrays
    arguments: dict[str, Any] = field(default_factory=dict)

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


class Feed(NamedTuple):
    """How to fill one of a live model's input columns."""

    name: str | None  # None for a column that the model drops unread
    is_text: bool = False
    lookup: Lookup | None = None
    missing_is_none: bool = False


@dataclass(frozen=True, eq=False)
class Live:
    predictor: Predictor
    feeds: tuple[Feed, ...]

    def restore(self, frame: pd.DataFrame) -> Any:
        """A decoded frame in the form that the model was fitted on."""
        labels = self.predictor.labels
        if self._is_numeric:
            same = frame.columns.tolist() == self._names
            values = (frame if same else frame[self._names]).to_numpy(np.float64, copy=True)
            return values if labels is None else pd.DataFrame(values, columns=self._header)
        if labels is None and self._is_coded:
            return np.column_stack([_coded(frame, feed) for feed in self.feeds])
        restored = pd.DataFrame({i: _restored(frame, feed) for i, feed in enumerate(self.feeds)})
        return restored if labels is None else restored.set_axis(self._header, axis=1)

    def restore_as(self, frame: pd.DataFrame, dtypes: Mapping[str, np.dtype]) -> Any:
        """Like `restore`, with the named columns of numbers in these types."""
        data = self.restore(frame)
        if isinstance(data, np.ndarray):
            return data.astype(np.result_type(*(dtypes.get(n or "", float) for n in self._names)))
        plain = ((feed.name or "") if feed == Feed(feed.name) else "" for feed in self.feeds)
        pairs = zip(data.columns, plain, strict=True)
        return data.astype({label: dtypes[name] for label, name in pairs if name in dtypes})

    @cached_property
    def _names(self) -> list[str | None]:
        return [feed.name for feed in self.feeds]

    @cached_property
    def _header(self) -> pd.Index:
        return pd.Index(self.predictor.labels)

    @cached_property
    def _is_numeric(self) -> bool:
        return all(feed == Feed(feed.name) and feed.name is not None for feed in self.feeds)

    @cached_property
    def _is_coded(self) -> bool:
        """Whether an array of numbers and category codes will do."""
        return all(
            feed.lookup.form in ("category", "code") if feed.lookup else not feed.is_text
            for feed in self.feeds
        )


def _cells(frame: pd.DataFrame, feed: Feed) -> np.ndarray:
    if feed.name is None:
        return np.zeros(len(frame))
    return frame[feed.name].to_numpy(object if feed.is_text else np.float64)


def _coded(frame: pd.DataFrame, feed: Feed) -> Floats:
    return feed.lookup(_cells(frame, feed)) if feed.lookup else _cells(frame, feed)


def _restored(frame: pd.DataFrame, feed: Feed) -> Any:
    cells, lookup = _cells(frame, feed), feed.lookup
    if lookup is None or lookup.form == "object":
        if lookup is not None or feed.missing_is_none:
            cells = cells.astype(object)
            cells[pd.isna(cells)] = None if feed.missing_is_none else np.nan
        return pd.Series(cells, dtype=cells.dtype)
    if lookup.form == "code":
        return lookup(cells)
    places = [lookup.places.get(cell, -1) for cell in cells.tolist()]
    if lookup.form == "category":
        return pd.Categorical.from_codes(places, pd.Index(lookup.levels, dtype=lookup.label_dtype))
    pairs = zip(places, cells.tolist(), strict=True)
    return pd.Series([str(cell) if p < 0 else lookup.levels[p] for p, cell in pairs], dtype=object)
