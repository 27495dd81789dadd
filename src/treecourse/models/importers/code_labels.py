"""Labels for the categories that a model's trees read by code."""

import numpy as np
import pandas as pd

from treecourse.arrays import Longs
from treecourse.columns import Level
from treecourse.errors import ModelError, OptionError
from treecourse.models.imported import KnownLabels
from treecourse.models.pipelines.steps import Codes, Lookup, Step
from treecourse.notes import warn
from treecourse.tables.names import listing
from treecourse.tables.schema import describe_column


def codes_by_feature(declared: set[int], features: Longs, codes: Longs) -> dict[int, list[int]]:
    """For each feature that is declared or split as a category, the codes in its splits."""
    return {f: np.unique(codes[features == f]).tolist() for f in declared | set(features.tolist())}


def labelled_step(evidence: KnownLabels, labels: tuple[Level, ...], unseen: float | None) -> Lookup:
    """The step for a categorical feature whose labels the model holds."""
    if evidence.labels not in (None, labels):
        raise OptionError(
            f"The model has its own labels for {evidence.name!r}, and they differ: "
            f"{listing(labels)}."
        )
    return Lookup.of_codes(labels, unseen, "category")


def advice_on_labels(name: str) -> str:
    return f"Give the labels in code order: --categories {name}=A,B or ModelOptions(categories=)."


def unlabelled_step(evidence: KnownLabels, used: list[int], are_codes: bool) -> Step:
    """The step for a categorical feature whose labels the model does not hold.

    `used` are the codes in its splits, ascending. `are_codes` says that the model was certainly
    fitted on the codes themselves.
    """
    name, cells, labels = evidence
    advice = advice_on_labels(name)
    if labels is None and cells is not None:
        column = describe_column(name, cells)
        labels = None if are_codes and not column.is_text else column.levels
        # Given a pandas category, the library itself would go by its codes.
        if labels is not None and (are_codes or not isinstance(cells.dtype, pd.CategoricalDtype)):
            warn(
                f"The model holds no labels for the categories of {name!r}. They are taken from "
                f"the reference, in the order in which pandas numbers them: {listing(labels)}. "
                + advice
            )
    if labels is not None:
        if used and used[-1] >= len(labels):
            raise ModelError(
                f"The model knows at least {used[-1] + 1} categories of {name!r}, but there are "
                f"labels for {len(labels)}. {advice}"
            )
        return Lookup.of_codes(labels, None, "code" if are_codes else "category")
    if cells is None:
        return Codes(tuple(used))
    seen = pd.to_numeric(cells.astype(object), errors="coerce").dropna().to_numpy(np.float64)
    codes = np.unique(seen[(seen >= 0) & (seen < 2**31)]).astype(np.int64).tolist()
    if not are_codes and codes != list(range(len(codes))):
        warn(
            f"The model holds no labels for the categories of {name!r}, so its numbers are taken "
            f"as the codes. That is wrong if it was a pandas category in training. {advice}"
        )
    return Codes(tuple(sorted({*codes, *used})))
