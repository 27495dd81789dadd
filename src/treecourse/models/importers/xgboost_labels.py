"""The labels of an XGBoost model's categories, which it stores from version 3.1 on.

Version 3.2 cuts labels outside ASCII short, so those are taken from the reference. Labels that are
cut alike score alike, as in XGBoost, with a warning.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from treecourse.arrays import Longs, floats, offsets
from treecourse.columns import Level
from treecourse.errors import ModelError
from treecourse.models.imported import KnownLabels
from treecourse.models.importers import code_labels
from treecourse.models.importers.node_arrays import Damaged, whole_numbers
from treecourse.models.pipelines.steps import Lookup, Step
from treecourse.notes import warn
from treecourse.tables.names import listing
from treecourse.tables.schema import describe_column

_UNSIGNED_BITS = {12: 16, 14: 32}  # by XGBoost's number for the type; UBJ holds these as signed
# By XGBoost's number for the type
_WHOLE_TYPES = dict(enumerate((f"{s}int{n}" for n in (8, 16, 32, 64) for s in ("", "u")), 9))


@dataclass(frozen=True)
class _GarbledText:
    """Labels outside ASCII as XGBoost 3.2 stores them: counted in characters, cut in bytes."""

    bounds: list[int]
    data: bytes

    def step(self, evidence: KnownLabels) -> Step:
        """XGBoost finds a category by its cut label, so those that are cut alike score alike."""
        labels, first = self._recovered(evidence), dict[bytes, int]()
        cuts = (self.data[start:end] for start, end in pairwise(self.bounds))
        codes = [first.setdefault(cut, code) for code, cut in enumerate(cuts)]
        if merged := [code for code, scored_as in enumerate(codes) if code != scored_as]:
            warn(
                f"XGBoost cut the labels of {evidence.name!r} short, as 3.2 does outside ASCII, "
                f"and so scores {labels[merged[0]]!r} as {labels[codes[merged[0]]]!r} "
                f"({len(merged)} of {len(labels)} labels). treecourse does the same. To keep them "
                "apart, train again with ASCII labels or with XGBoost 3.4."
            )
        return replace(Lookup.of_codes(labels, None, "category"), values=floats(codes))

    def _recovered(self, evidence: KnownLabels) -> Sequence[Level]:
        """The labels from outside the model, provided that they would be stored this way."""
        name, cells, labels = evidence
        if labels is None and cells is not None:
            labels = describe_column(name, cells).levels
        advice = code_labels.advice_on_labels(name)
        texts = [str(label) for label in labels or ()]
        bounds = offsets([len(text) for text in texts]).tolist()
        if bounds != self.bounds or not "".join(texts).encode().startswith(self.data):
            raise ModelError(
                f"XGBoost stored the labels of {name!r} cut short, as 3.2 does outside ASCII. "
                + advice
            )
        is_category = isinstance(getattr(cells, "dtype", None), pd.CategoricalDtype)
        confirms_order = len("".join(texts[:-1]).encode()) <= len(self.data)
        if evidence.labels is None and not is_category and not confirms_order:
            warn(
                f"XGBoost stored the labels of {name!r} cut short, as 3.2 does outside ASCII. They "
                f"are taken from the reference, sorted: {listing(texts)}. {advice}"
            )
        return texts


@dataclass(frozen=True)
class XGBoostLabeller:
    split_codes: dict[int, list[int]]  # for each categorical feature
    stored: dict[int, tuple[Level, ...] | _GarbledText]
    would_store: bool
    label_types: dict[int, str | None]  # of whole numbers; XGBoost insists on their width

    @classmethod
    def read(
        cls, document: dict[str, Any], ensemble: dict[str, Any], features: Longs, codes: Longs
    ) -> "XGBoostLabeller":
        types = document["learner"].get("feature_types") or ()
        categorical = {place for place, kind in enumerate(types) if kind == "c"}
        entries = ensemble.get("cats", {}).get("enc", ())
        garbles = list(document["version"]) < [3, 3]
        stored = {
            place: _labels(e, garbles)
            for place, e in enumerate(entries)
            if len(e.get("values", ()))
        }
        split_codes = code_labels.codes_by_feature({*categorical, *stored}, features, codes)
        label_types = {place: _WHOLE_TYPES.get(entries[place].get("type")) for place in stored}
        return cls(split_codes, stored, "cats" in ensemble, label_types)

    def __call__(self, evidence: Sequence[KnownLabels]) -> dict[int, Step]:
        return {
            f: self._step(f, known) for f, known in enumerate(evidence) if f in self.split_codes
        }

    def _step(self, feature: int, evidence: KnownLabels) -> Step:
        stored = self.stored.get(feature)
        if stored is None:
            return code_labels.unlabelled_step(
                evidence, self.split_codes[feature], self.would_store
            )
        if isinstance(stored, _GarbledText):
            return stored.step(evidence)
        step = code_labels.labelled_step(evidence, stored, None)
        return replace(step, label_dtype=self.label_types[feature])


def _labels(entry: dict[str, Any], garbles: bool) -> tuple[Level, ...] | _GarbledText:
    values = whole_numbers(entry["values"])
    if bits := _UNSIGNED_BITS.get(entry.get("type", 0)):
        values = values % 2**bits
    labels: list[Any] = values.tolist()
    if "offsets" in entry:
        bounds, data = whole_numbers(entry["offsets"]).tolist(), values.astype(np.uint8).tobytes()
        if bounds[0] != 0 or bounds[-1] != len(data) or bounds != sorted(bounds):
            raise Damaged("the labels of a category do not match their offsets")
        labels = [data[first:end].decode(errors="replace") for first, end in pairwise(bounds)]
        if not data.isascii() and (garbles or "".join(labels).encode() != data):
            return _GarbledText(bounds, data)
    if len(set(labels)) < len(labels):
        raise Damaged("a category has the same label twice")
    return tuple(labels)
