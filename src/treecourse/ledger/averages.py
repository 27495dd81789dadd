"""The ledger of an average of probabilities, which is not a sum of trees.

Between two given rows it is one. Each member's share of the average changes by some rate times the
change in its score, so its leaves, at that rate, add up to its part of the gap.
"""

from dataclasses import dataclass, replace

import numpy as np

from treecourse.arrays import Floats, Ints, floats
from treecourse.blend import Blend

_DECIMALS = 12  # so that a case file does not depend on the last bit of a machine's `exp`


@dataclass(frozen=True, eq=False)
class Rates:
    """Methods take leaves of the blend, as [rows, trees]."""

    blend: Blend

    def gains(self, leaves: Ints, others: Ints) -> Floats:
        """[rows, trees] each tree's part of the gap from each row to the other beside it."""
        rates = self._by_tree(self._between(leaves, others))
        return rates * (self.blend.value[others] - self.blend.value[leaves])

    def as_sum(self, leaves: Ints) -> Blend:
        """With leaf values and a bias that add up to the average for both of these two rows."""
        (rates,), (shares,) = self._between(leaves[:1], leaves[1:]), self._shares(leaves[:1])
        sizes = [len(part.value) for part in self.blend.parts]
        bias = float((shares - rates * self._sums(leaves[:1])[0]).sum())
        return replace(self.blend, value=np.repeat(rates, sizes) * self.blend.value, bias=bias)

    def from_start(self, leaves: Ints) -> tuple[float, Floats]:
        """The average before any tree, and [rows, trees] what each tree adds to it."""
        parts = self.blend.parts
        start = floats([part.curve(floats([part.tally.own_start]))[0] for part in parts])
        rates = self._rates(self._shares(leaves) - start, self._sums(leaves))
        return float(start.sum()), self._by_tree(rates) * self.blend.value[leaves]

    def _between(self, leaves: Ints, others: Ints) -> Floats:
        rises = self._shares(others) - self._shares(leaves)
        return self._rates(rises, self._sums(others) - self._sums(leaves))

    def _rates(self, rises: Floats, runs: Floats) -> Floats:
        """Where a member's trees cancel, its rate is the one near the cutoff, which is 1."""
        is_apart = np.abs(runs) > [1e-9 * part.magnitude for part in self.blend.parts]
        return np.divide(rises, runs, out=np.ones(runs.shape), where=is_apart)

    def _shares(self, leaves: Ints) -> Floats:
        pairs = zip(self.blend.parts, self.blend.split(leaves), strict=True)
        shares = [part.curve(part.totals(own)[:, 0]) for part, own in pairs]
        return np.column_stack(shares).round(_DECIMALS)

    def _sums(self, leaves: Ints) -> Floats:
        pairs = zip(self.blend.parts, self.blend.split(leaves), strict=True)
        return np.column_stack([part.value[own].sum(axis=1) for part, own in pairs])

    def _by_tree(self, rates: Floats) -> Floats:
        return np.repeat(rates, [part.n_trees for part in self.blend.parts], axis=1)
