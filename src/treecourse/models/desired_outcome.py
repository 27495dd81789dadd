"""Reading `desired` and `threshold` against a model's classes."""

import math
from numbers import Real
from typing import Any

from treecourse.errors import OptionError
from treecourse.models.decision_rules import Goal
from treecourse.models.imported import ImportedModel
from treecourse.models.options import ModelOptions
from treecourse.printing import in_full
from treecourse.tables.cells import meaning
from treecourse.tables.names import fold, listing, quoted

_DIRECTIONS = ("low", "high")


def as_desired(model: ImportedModel, desired: Any) -> ImportedModel:
    """A scorecard that is asked for a high or low score decides by its own points."""
    points = model.in_points
    is_direction = fold(desired) in _DIRECTIONS and desired not in (model.classes or ())
    if points is None or not is_direction:
        return model
    if not (points.predictor and model.predictor) or (
        points.predictor.model is not model.predictor.model
    ):
        raise OptionError("A scorecard gives points only by itself, not inside another object.")
    return points


def read_goal(
    model: ImportedModel, desired: Any, threshold: Any, options: ModelOptions
) -> tuple[Goal, Any]:
    """The goal, and the model's own spelling of `desired`."""
    if threshold is not None:
        if isinstance(threshold, bool) or not (
            isinstance(threshold, Real) and math.isfinite(threshold)
        ):
            raise OptionError(f"threshold must be a finite number, not {threshold!r}.")
        threshold = float(threshold)
    if model.classes is None:
        if fold(desired) not in _DIRECTIONS or threshold is None or options.classes:
            raise OptionError(
                f"The model ({model.description}) is a regressor, so it has no classes. Give "
                "desired as 'high' or 'low', and the score to reach as the threshold."
            )
        return Goal(_DIRECTIONS.index(fold(desired)), threshold), fold(desired)
    if threshold is not None and not 0 <= threshold <= 1:
        hint = " For a cutoff in points, give desired as 'high' or 'low'." * bool(model.in_points)
        raise OptionError(
            f"threshold is a probability from 0 to 1, not {in_full(threshold)}.{hint}"
        )
    classes = _classes(model.classes, options)
    position = _position(desired, classes)
    return Goal(position, threshold), classes[position]


def _are_numbered(classes: tuple[Any, ...]) -> bool:
    return classes == tuple(range(len(classes)))


def _classes(own: tuple[Any, ...], options: ModelOptions) -> tuple[Any, ...]:
    if options.classes is None:
        return own
    if len(options.classes) != len(own):
        raise OptionError(
            f"There are {len(options.classes)} labels for the model's {len(own)} classes."
        )
    if _are_numbered(own):
        return tuple(options.classes)
    if list(map(meaning, options.classes)) != list(map(meaning, own)):
        raise OptionError(
            f"The model has class labels of its own, and they differ: {listing(own)}."
        )
    return own


def _position(desired: Any, classes: tuple[Any, ...]) -> int:
    for key in (str, meaning):
        matches = [place for place, label in enumerate(classes) if key(label) == key(desired)]
        if len(matches) == 1:
            return matches[0]
    hint = ""
    if _are_numbered(classes):
        hint = " To rename them, list your labels: --classes A,B or ModelOptions(classes=)."
    raise OptionError(
        f"desired is {quoted(desired)}, but the model's classes are {listing(classes)}.{hint}"
    )
