"""Labels for the categories that a model knows only by code."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from treecourse.errors import ModelError
from treecourse.models.imported import KnownLabels
from treecourse.models.pipelines.steps import Codes, Lookup, Step
from treecourse.notes import warn
from treecourse.tables.names import listing
from treecourse.tables.schema import describe_column


def advice_on_labels(name: str) -> str:
    return f"Give the labels in code order: --categories {name}=A,B or ModelOptions(categories=)."


def unlabelled_step(evidence: KnownLabels, split_codes: Iterable[int], are_codes: bool) -> Step:
    """The step for a categorical feature whose labels the model does not hold.

    `are_codes` says that the model was certainly fitted on the codes themselves.
    """
    name, cells, labels = evidence
    used = sorted(set(split_codes))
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
