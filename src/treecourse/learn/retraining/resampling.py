"""The rows that each refit gets."""

import numpy as np
import pandas as pd

from treecourse.arrays import Longs

_MOST_LEVELS = 256  # a column with more holds identifiers, free text or amounts


class Resampler:
    """Draws without replacement, since a repeated row would fall on both sides of a model's folds.

    Each draw also has a row of every class and level, so that a refit can score the same rows.
    """

    def __init__(self, table: pd.DataFrame, labels: np.ndarray, share: float) -> None:
        self._n_rows, self._size = len(table), max(round(share * len(table)), 1)
        texts = [cells for _, cells in table.items() if cells.dtype.kind not in "fiub"]
        coded = [pd.factorize(one.astype(str))[0] for one in (pd.Series(labels), *texts)]
        self._coded = [codes for codes in coded if codes.max() < min(_MOST_LEVELS, len(table) / 5)]

    def draw(self, rng: np.random.Generator) -> Longs:
        order = rng.permutation(self._n_rows)
        firsts = [order[np.unique(codes[order], return_index=True)[1]] for codes in self._coded]
        return np.unique(np.concatenate([order[: self._size], *firsts]))
