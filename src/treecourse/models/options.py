"""What a model's file may leave open."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

from treecourse.errors import OptionError

LARGEST_OFFSET = 1e30  # so that no total overflows a float32


@dataclass(frozen=True)
class ModelOptions:
    """Facts about a model that it does not hold itself.

    rounds: use only the first so many boosting rounds.
    missing: the number that stands for a missing value to a booster.
    feature_names: the names of the model's columns, in its order, if it has none.
    categories: for a feature that the model knows by code, its labels in code order.
    classes: the class labels in the model's order, if it knows them only as 0, 1, ...
    allow_pickle: load pickle and joblib files, which runs any code in them.
    offset: a booster's base_margin, init_score or baseline: a number, or the name of a column.
    steps: scalers or encoders that were saved apart from the model, or their files, in order.
    float32: the steps are fed their numbers as float32, whatever types the reference has.
    """

    rounds: int | None = None
    missing: float | None = None
    feature_names: Sequence[str] | None = None
    categories: Mapping[str, Sequence[Any]] | None = None
    classes: Sequence[Any] | None = None
    allow_pickle: bool = False
    offset: float | str | None = None
    steps: Any = field(default=None, kw_only=True)
    float32: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        rounds, missing = self.rounds, self.missing
        if rounds is not None and not (_is_a(rounds, Integral) and rounds >= 1):
            raise OptionError(f"rounds must be a whole number of at least 1, not {rounds!r}.")
        if missing is not None and not (_is_a(missing, Real) and not math.isinf(missing)):
            raise OptionError(f"missing must be a finite number or NaN, not {missing!r}.")
        offset: Any = self.offset
        is_number = _is_a(offset, Real) and abs(offset) <= LARGEST_OFFSET
        if not (offset is None or is_number or (isinstance(offset, str) and offset.strip())):
            raise OptionError(
                f"offset must be a finite number or the name of a column, not {offset!r:.60}."
            )
        for name in ("allow_pickle", "float32"):
            if not isinstance(getattr(self, name), bool):
                raise OptionError(f"{name} must be True or False, not {getattr(self, name)!r}.")
        for name in ("feature_names", "classes"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, _distinct(getattr(self, name), name))
        if self.steps is not None:
            steps = self.steps if isinstance(self.steps, list | tuple) else [self.steps]
            object.__setattr__(self, "steps", tuple(steps) or None)
        if self.categories is not None:
            if not isinstance(self.categories, Mapping):
                raise OptionError("categories must map each feature's name to a list of labels.")
            categories = {
                str(name): _distinct(labels, f"The categories of {name!r}")
                for name, labels in self.categories.items()
            }
            object.__setattr__(self, "categories", categories)


def _is_a(value: object, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _distinct(items: Any, what: str) -> tuple[Any, ...]:
    if isinstance(items, str | bytes | set | Mapping) or not isinstance(items, Iterable):
        raise OptionError(f"{what} must be a list, not {items!r}.")
    values = tuple(items.tolist() if hasattr(items, "tolist") else items)
    values = tuple(
        value.item() if isinstance(value, Real) and hasattr(value, "item") else value
        for value in values
    )
    if not values or not all(isinstance(value, str | int | float) for value in values):
        raise OptionError(f"{what} must be a list of names or numbers, with at least one.")
    if len(set(values)) < len(values):
        raise OptionError(f"{what} must not hold the same item twice.")
    return values
