"""CatBoost's categories, which it knows only by the hashes of their labels.

The labels come from the reference. If the model knows others too, a label outside the reference is
an error for that row. If it knows just the codes of the given labels, it was fitted on those.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from treecourse.arrays import floats
from treecourse.columns import Level
from treecourse.errors import ModelError
from treecourse.models.float_boundaries import as_float32
from treecourse.models.imported import KnownLabels, plain_values
from treecourse.models.importers.cityhash import cityhash64
from treecourse.models.importers.node_arrays import Damaged, real_numbers
from treecourse.models.pipelines.steps import Lookup, Step
from treecourse.notes import warn
from treecourse.tables.cells import meaning

KEY_FACTOR = 0x4906BA494954CB65
_EMPTY_KEY = 2**64 - 1
_ENCODER_CODES = range(-2, 1000)


class CategoryValues(NamedTuple):
    """A number for each category of one column: its code, or a statistic of the target."""

    column: int
    by_key: dict[int, float]
    unseen: float


def key_of_hash(signed_hash: int) -> int:
    """The key under which CatBoost's tables keep a lone category."""
    return KEY_FACTOR * KEY_FACTOR * signed_hash % 2**64


def _key_of_text(text: str) -> int:
    unsigned = cityhash64(text.encode(errors="replace")) % 2**32
    return key_of_hash(unsigned - 2**32 if unsigned >= 2**31 else unsigned)


def statistic_table(column: int, ctr: dict[str, Any], data: dict[str, Any]) -> CategoryValues:
    """A target statistic ("CTR"), computed in float32 as CatBoost does."""
    stride, cells = int(data["hash_stride"]), data["hash_map"]
    if not 2 <= stride <= max(2, len(cells)) or len(cells) % stride:
        raise Damaged("a table of category counts has the wrong length")
    keys = [int(key) for key in cells[::stride]]
    counts = np.column_stack([real_numbers([*cells[i::stride], 0]) for i in range(1, stride)])
    kind, border = ctr["ctr_type"], int(ctr["target_border_idx"])
    if kind in ("Counter", "FeatureFreq"):
        hits, total = counts[:, 0], np.full(len(counts), float(data["counter_denominator"]))
    elif kind in ("Borders", "Buckets") and border >= 0:
        hits = counts[:, border] if kind == "Buckets" else counts[:, border + 1 :].sum(axis=1)
        total = counts.sum(axis=1)
    elif kind in ("BinarizedTargetMeanValue", "FloatTargetMeanValue"):
        hits, total = counts[:, 0], counts[:, 1]
    else:
        raise ModelError(f"CatBoost's {str(kind)[:40]} statistic is not supported.")
    numerator, denominator, shift, scale = as_float32(
        real_numbers([ctr[k] for k in ("prior_numerator", "prior_denomerator", "shift", "scale")])
    )
    with np.errstate(all="ignore"):
        values = (
            (as_float32(hits) + numerator) / (as_float32(total) + denominator) + shift
        ) * scale
    *known, unseen = values.tolist()
    by_key = {key: value for key, value in zip(keys, known, strict=True) if key != _EMPTY_KEY}
    return CategoryValues(column, by_key, unseen)


@dataclass(frozen=True)
class CatBoostLabeller:
    tables: dict[int, CategoryValues]  # by feature

    def __call__(self, evidence: Sequence[KnownLabels]) -> dict[int, Step]:
        by_column: dict[int, list[int]] = {}
        for feature, table in self.tables.items():
            by_column.setdefault(table.column, []).append(feature)
        steps: dict[int, Step] = {}
        for features in by_column.values():
            known = {key for feature in features for key in self.tables[feature].by_key}
            keys, codes = _keys_of_labels(evidence[features[0]], known), None
            given = tuple(map(_whole, evidence[features[0]].labels or ()))
            if _was_fitted_on_codes(given, keys, known):
                keys = {label: _key_of_text(str(code)) for code, label in enumerate(given)}
                codes = np.arange(len(keys)).astype(object)
            places = {label: place for place, label in enumerate(keys)}
            # A label that we lack could be any category whose hash is still unexplained.
            is_complete = codes is None and known <= set(keys.values())
            for feature in features:
                _, by_key, unseen = self.tables[feature]
                values = floats([by_key.get(key, unseen) for key in keys.values()])
                steps[feature] = Lookup(
                    places, values, unseen if is_complete else None, None, "label", originals=codes
                )
        return steps


def _was_fitted_on_codes(given: Sequence[Level], keys: dict[Level, int], known: set[int]) -> bool:
    """Whether the places of the given labels explain the model's hashes, and the labels do not."""
    if set(given) != keys.keys() or known <= set(keys.values()):
        return False
    return known <= {_key_of_text(str(code)) for code in range(len(given))}


def _keys_of_labels(evidence: KnownLabels, known: set[int]) -> dict[Level, int]:
    name, cells, given = evidence
    if cells is None:  # an encoder's codes
        return {code: _key_of_text(str(code)) for code in _ENCODER_CODES}
    found = plain_values(cells.dropna().unique().tolist())
    if cells.isna().any() and _key_of_text("") in known:
        found = (*found, "")  # a file has no other way to write that label
    if any(isinstance(label, bytes) for label in found):
        raise ModelError(f"{name!r} holds bytes. Decode them to text, which CatBoost reads alike.")
    respelt = set(map(meaning, given or ()))
    labels = {_whole(label) for label in found if meaning(label) not in respelt}
    labels.update(map(_whole, given or ()))
    ordered = sorted(labels, key=lambda label: (isinstance(label, str), label))
    keys = {label: _key_of_label(label, known) for label in ordered}
    own = set(keys.values())
    is_explained = given is not None and (known & own or _was_fitted_on_codes(given, keys, known))
    if known - own and own - known and not is_explained:
        warn(
            f"The CatBoost model knows {len(known - own)} categories of {name!r} that the "
            "reference lacks, or spells differently. It holds only their hashes, so list "
            f"their labels: --categories {name}=A,B or ModelOptions(categories=)."
        )
    return keys


def _whole(label: Any) -> Level:
    if isinstance(label, float) and label.is_integer():
        return int(label)
    return label if isinstance(label, Level) else str(label)


def _key_of_label(label: Level, known: set[int]) -> int:
    spellings = [str(label)]
    if isinstance(label, int):
        spellings += [str(int(label)), str(float(label))]
    keys = [_key_of_text(text) for text in spellings]
    return next((key for key in keys if key in known), keys[0])
