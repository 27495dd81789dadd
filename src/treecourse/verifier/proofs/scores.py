"""The trees in a proof, and two bounds on their score over a box.

Leaves are rounded up to whole units, and all that follows is arithmetic on integers.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import accumulate
from typing import Any

from treecourse.verifier.claims import require
from treecourse.verifier.proofs.boxes import FAILS, HOLDS, Box, Piece, PlanSpace
from treecourse.verifier.proofs.layout import SavedScore
from treecourse.verifier.proofs.limits import MOST_CELLS, MOST_LEAVES, check_time
from treecourse.verifier.proofs.ranges import as_float32

_LARGEST_SUM = 1e30  # so that float32 does not overflow

Needs = dict[int, int]  # by variable, a bit for each of its cells that leads to a leaf
Tolls = dict[int, list[float]]  # by variable: the gap's toll, then tolls with cuts between them


class Grove:
    """A node is (test, left, right), or for a leaf (None, its own value, its rival's)."""

    def __init__(self, texts: Iterable[str]) -> None:
        tests: dict[tuple[int, bool, tuple[float, ...]], int] = {}
        self.trees: list[list[tuple[Any, Any, Any]]] = []
        for text in texts:
            check_time()
            nodes: list[tuple[Any, Any, Any]] = []
            for place, words in enumerate(map(str.split, parts := text.split(";"))):
                if len(words) <= 2:
                    nodes.append((None, float(words[0]), float(words[-1]) * (len(words) - 1)))
                    continue
                column, left, right, missing_left = map(int, words[:4])
                require(place < left < len(parts) > right > place, "a child is out of place")
                test = column, bool(missing_left), tuple(map(float, words[4:]))
                nodes.append((tests.setdefault(test, len(tests)), left, right))
            self.trees.append(nodes)
        self.tests, self.cuts = list(tests), dict[int, set[float]]()
        for column, _, cuts in tests:
            is_rising = all(a <= b for a, b in zip((-math.inf, *cuts), cuts, strict=False))
            require(is_rising and column >= 0, "a split has no column, or cuts that do not rise")
            self.cuts.setdefault(column, set()).update(cuts)
        leaves = [[node for node in nodes if node[0] is None] for nodes in self.trees]
        values = [value for own in leaves for leaf in own for value in leaf[1:]]
        require(all(abs(value) < _LARGEST_SUM for value in values), "a leaf is too large")
        self.is_whole = all(value % 1 == 0 for value in values)
        self.largest = [[max(abs(leaf[side]) for leaf in own) for own in leaves] for side in (1, 2)]


class Total:
    """One score: a row passes when `own / divisor - rival / divisor >= floor`, in floats."""

    def __init__(self, saved: SavedScore, grove: Grove) -> None:
        self.saved, self.grove, starts = saved, grove, (saved.own_start, saved.rival_start)
        sums = [
            list(accumulate(own, initial=abs(at)))
            for own, at in zip(grove.largest, starts, strict=True)
        ]
        self.size = sums[0][-1] + sums[1][-1]
        require(self.size < _LARGEST_SUM, "the leaves are too large")
        self.exponent = max(70 - math.frexp(self.size)[1], 0)
        # Each addition is off by at most half a last place of its sum; the last term is for the
        # two divisions and the subtraction.
        unit, count = 2.0 ** -(24 if saved.in_float32 else 53), len(grove.trees)
        error = unit * math.fsum(sums[0] + sums[1]) + count * 2.0**-148 * saved.in_float32
        self.rounding = 1.01 * (1 + unit) ** count * error + 2.0**-50 * self.size + 2.0**-1000
        self._is_whole = grove.is_whole and not any(at % 1 for at in starts) and self.size < 2**24

    def need(self, floor: float) -> Fraction:
        """A row whose leaves add up to less than this, exactly, does not pass."""
        saved, reach = self.saved, 2 * self.size + 1
        total = max(floor * saved.divisor, -2 * reach) if floor * saved.divisor < reach else reach
        need = Fraction(total) - Fraction(self.rounding)
        if self._is_whole:  # votes add without rounding, and a tie is a difference of 0
            need = Fraction(math.ceil(need))
            has_rival = any(self.grove.largest[1]) or saved.rival_start
            need += (need == 0 or not has_rival) and float(need) / saved.divisor < floor
        return need - Fraction(saved.own_start) + Fraction(saved.rival_start)

    def floor_in(self, box: Box, segments: Sequence[int]) -> float:
        """The least that a row of the box must reach: the cutoff of the first segment that holds,
        or else the general one, and that of each open segment before it."""
        *own, general = map(float, self.saved.floors)
        least, surely = math.inf, -math.inf
        for floor, number in zip(own, segments, strict=True):
            positions = {piece.low for piece in box[number]}
            least = min(least, max(surely, floor)) if HOLDS in positions else least
            if positions == {HOLDS}:
                return least
            surely = surely if FAILS in positions else max(surely, floor)
        return min(least, max(surely, general))


class LeavesInBox:
    """The leaves of one score that the affordable plans of a box can reach.

    A variable's *cells* are its affordable pieces, cut wherever some tree cuts.
    """

    def __init__(self, space: PlanSpace, total: Total, view: int, box: Box) -> None:
        self._space, self._total, self._view, self._box = space, total, view, box
        self._spare, self._n_leaves = space.spare(box), 0
        self._floor = total.floor_in(box, space.segments[view])
        cuts = {self._variable(column): own for column, own in total.grove.cuts.items()}
        self._cells = {number: self._cut(number, cuts.get(number, set())) for number in box}
        self._all = {number: (1 << len(cells)) - 1 for number, cells in self._cells.items()}
        self._sides: dict[int, tuple[int, int]] = {}
        self._uses: dict[tuple[int, int], tuple[int, int]] = {}

    def fails_as_tallied(self) -> bool:
        """By the library's own sums, of each tree's best leaf. Rounding keeps any order."""
        saved, grove = self._total.saved, self._total.grove
        own, rival, has_rival = saved.own_start, saved.rival_start, any(grove.largest[1])
        rounded = as_float32 if saved.in_float32 else float
        for tree, nodes in enumerate(grove.trees):
            leaves = [nodes[node] for node, *_ in self._walk(tree, {}, *self._spare)]
            own = rounded(own + max(leaf[1] for leaf in leaves))
            rival = rounded(rival + min(leaf[2] for leaf in leaves)) if has_rival else rival
        return own / saved.divisor - rival / saved.divisor < self._floor

    def falls_short(
        self, unit: float, prices: list[float], bundles: dict[tuple[int, ...], Tolls]
    ) -> bool:
        """Whether the bound at these tolls and prices lies below the need."""
        allowance, scale = self._space.allowance, 2**self._total.exponent
        step, price, change_price = (math.floor(Fraction(one) * scale) for one in (unit, *prices))
        require(min(price, change_price) >= 0, "a price is below 0")
        tolled = [tree for trees in bundles for tree in trees]
        plain = set(range(len(self._total.grove.trees)))
        require(len(set(tolled)) == len(tolled) and plain >= set(tolled), "it lists a wrong tree")
        gains = {number: [0] * len(cells) for number, cells in self._cells.items()}
        bound = sum(self._tolled(trees, own, step, gains) for trees, own in bundles.items())
        bound += sum(self._untolled(tree, gains) for tree in plain.difference(tolled))
        bound += (price * allowance.total >> allowance.exponent) + 1
        bound += change_price * self._space.max_changes
        for number, cells in self._cells.items():
            each = change_price * (number in self._space.moves)
            charges = ((price * c.cost >> allowance.exponent) + each * (not c.stays) for c in cells)
            bound += max(map(int.__sub__, gains[number], charges))
        return bound < self._total.need(self._floor) * scale

    def _tolled(
        self, trees: tuple[int, ...], tolls: Tolls, step: int, gains: dict[int, list[int]]
    ) -> int:
        """Their best leaf, less the least toll that its cells take. The variables collect them."""
        paid = {}
        for number, (at_gap, *rest) in tolls.items():
            check_time()
            amounts, cuts = [int(toll) * step for toll in rest[::2]], rest[1::2]
            by_amount: dict[int, int] = {}
            for place, cell in enumerate(self._cells[number]):
                is_gap = math.isnan(cell.low)
                toll = int(at_gap) * step if is_gap else amounts[bisect_left(cuts, cell.low)]
                gains[number][place] += toll
                by_amount[toll] = by_amount.get(toll, 0) | 1 << place
            paid[number] = sorted(by_amount.items())

        def least(number: int, cells: int) -> int:
            check_time()
            return next(toll for toll, among in paid[number] if among & cells)

        leaves = self._leaves(trees)
        return max(value - sum(least(n, needs.get(n, -1)) for n in paid) for value, needs in leaves)

    def _untolled(self, tree: int, gains: dict[int, list[int]]) -> int:
        """Its best leaf; or, if only one variable decides between its leaves, a gain for that."""
        leaves = self._leaves((tree,))
        lowest = min(value for value, _ in leaves)
        deciding = {number for value, needs in leaves if value > lowest for number in needs}
        if len(deciding) != 1:
            return max(value for value, _ in leaves)
        [number] = deciding
        higher = sorted((value, needs[number]) for value, needs in leaves if value > lowest)[::-1]
        for place in range(len(gains[number])):
            check_time()
            gains[number][place] += next((v for v, cells in higher if cells >> place & 1), lowest)
        return 0

    def _leaves(self, trees: tuple[int, ...]) -> list[tuple[int, Needs]]:
        """For several trees, every way to reach a leaf in each."""
        ways: list[tuple[Any, ...]] = [(0, {}, *self._spare)]
        exponent = self._total.exponent
        for tree in trees:
            nodes, earlier, ways = self._total.grove.trees[tree], ways, []
            for value, *start in earlier:
                for node, needs, cost, changes in self._walk(tree, *start):
                    own, rival = (math.ldexp(part, exponent) for part in nodes[node][1:])
                    ways.append((value + math.ceil(own) - math.floor(rival), needs, cost, changes))
        return [(value, needs) for value, needs, _, _ in ways]

    def _walk(
        self, tree: int, needs: Needs, cost: int, changes: int
    ) -> list[tuple[int, Needs, int, int]]:
        """Each leaf within what is left to spend, with what is left there."""
        nodes, found, pending = self._total.grove.trees[tree], [], [(0, needs, cost, changes)]
        while pending:
            check_time()
            node, needs, cost, changes = pending.pop()
            test, left, right = nodes[node]
            while test is not None:
                number, going_left = self._sides.get(test) or self._side(test)
                had = needs.get(number) or self._all.get(number, 1)
                if had & going_left not in (0, had):
                    break
                test, left, right = nodes[node := left if had & going_left else right]
            if test is None:
                found.append((node, needs, cost, changes))
                self._n_leaves += 1
                require(self._n_leaves <= MOST_LEAVES, f"a box reaches over {MOST_LEAVES:,} leaves")
                continue
            spent, made = self._use(number, had)
            for child, cells in ((left, had & going_left), (right, had & ~going_left)):
                least, fewest = self._use(number, cells)
                if least - spent <= cost and fewest - made <= changes:
                    rest = cost - (least - spent), changes - (fewest - made)
                    pending.append((child, needs | {number: cells}, *rest))
        return found

    def _use(self, number: int, cells: int) -> tuple[int, int]:
        """The least cost among these cells, and the least number of changes."""
        if (use := self._uses.get((number, cells))) is None:
            own = [cell for place, cell in enumerate(self._cells[number]) if cells >> place & 1]
            is_change = number in self._space.moves and not any(cell.stays for cell in own)
            use = self._uses[number, cells] = min(cell.cost for cell in own), is_change
        return use

    def _side(self, test: int) -> tuple[int, int]:
        """The variable that a test reads, or -1, and the cells that it sends left."""
        check_time()
        space, (column, missing_left, cuts) = self._space, self._total.grove.tests[test]
        number = self._variable(column)
        values = [cell.low for cell in self._cells.get(number, ())]
        if column < len(space.names):
            rows = [space.row] if number < 0 else map(space.axes[number].values, values)
            facts = space.columns[space.names[column]]
            values = [facts.encoded(row[facts.name]) for row in rows]
        lefts = (missing_left if math.isnan(x) else bisect_left(cuts, x) % 2 == 0 for x in values)
        self._sides[test] = number, sum(left << place for place, left in enumerate(lefts))
        return self._sides[test]

    def _variable(self, column: int) -> int:
        space = self._space
        if column >= len(space.names):
            return space.views[self._view][column]
        is_frozen = self._view and space.names[column] in space.frozen
        return -1 if is_frozen else space.axis_of.get(space.names[column], -1)

    def _cut(self, number: int, cuts: set[float]) -> list[Piece]:
        axis, pieces, cells = self._space.axes[number], self._box[number], list[Piece]()
        most = self._spare[0] + min(piece.cost for piece in pieces)
        for piece in axis.affordable(pieces, most):
            low = piece.low
            for cut in sorted(cut for cut in cuts if piece.low <= cut < piece.high):
                cells += axis.within((piece,), low, cut)
                low = math.nextafter(cut, math.inf)
            cells += axis.within((piece,), low, piece.high) if piece.low < piece.high else [piece]
        cells = [cell for cell in cells if cell.cost <= most]
        require(len(cells) <= MOST_CELLS, f"a variable is cut into over {MOST_CELLS:,} parts")
        return cells
