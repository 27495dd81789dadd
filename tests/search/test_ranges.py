"""The search's range of a random program holds every value that the checker gets in the box."""

import itertools
import os

import numpy as np
import pytest

from treecourse.actions import programs
from treecourse.actions.programs import Op, apply, constant
from treecourse.search import layout
from treecourse.search.allocation import operands_for
from treecourse.search.kernel import problem
from treecourse.search.kernel.rules_in_box import rules_hold_in_box
from treecourse.search.kernel.workspace import FIELD

EXAMPLES = int(os.environ.get("TREECOURSE_EXAMPLES", "4"))
NUMBERS = [-800.0, -3.0, -2.0, -1.0, -0.5, -0.0, 0.0, 0.1, 0.5, 1.0, 2.0, 3.0, 7.3, 800.0, 1e300]
ODD = [np.nan, np.inf, -np.inf]
UNARY = [Op.ABS, Op.ROUND, Op.POSITIVE, Op.IS_MISSING, *map(Op, range(Op.FLOOR, Op.POWER))]
BINARY = [*map(Op, range(Op.ADD, Op.BEFORE)), *map(Op, range(Op.POWER, Op.WHERE)), Op.POWER]


def random_program(rng, depth):
    def part():
        return random_program(rng, depth - 1 - rng.integers(2))

    if depth <= 0:
        if rng.random() < 0.3:
            return constant(rng.choice(NUMBERS + ODD))
        return (programs.own if rng.random() < 0.1 else programs.value)(int(rng.integers(3)))
    kind = rng.integers(10)
    if kind < 3:
        return apply(Op(rng.choice(UNARY)), part())
    if kind < 7:
        return apply(Op(rng.choice(BINARY)), part(), part())
    if kind == 7:
        return apply(Op.WHERE, part(), part(), part())
    if kind == 8:
        return programs.band(part(), np.sort(rng.choice(NUMBERS, 3)))
    keys = [part() for _ in range(rng.integers(1, 4))]
    entries = rng.integers(rng.choice([3, 40]), size=(20, len(keys)))
    return programs.lookup(keys, entries, rng.choice(NUMBERS + ODD, 20), rng.choice([5, np.nan]))


def range_in_box(program, before, low, high):
    """The least and greatest value, and whether the search holds all of them to be finite."""
    # A changed column makes the formula due, and the last column takes its result.
    program = apply(Op.WHERE, programs.value(3), program, constant(0))
    code, table = layout._Code(), np.zeros(1, problem.RULE)
    table["end_instruction"] = table["end_allowance"] = code.add(program)[1]
    table["target"] = 4
    instructions, entries = code.instructions.array(problem.INSTRUCTION), code.entries.array(float)
    rules = problem.Rules(table, instructions, np.zeros(0, np.int32), entries)
    fields = np.zeros(5, FIELD)
    box = np.r_[before, 0, 0.123], np.r_[low, 1, -np.inf], np.r_[high, 1, np.inf]
    holds = rules_hold_in_box(
        rules, np.zeros((0, 5)), *box, fields, np.zeros(1), operands_for(rules)
    )
    return fields[4]["low"], fields[4]["high"], holds


@pytest.mark.parametrize("is_point", [False, True])
def test_ranges_hold_every_value_and_are_exact_on_points(is_point):
    for seed in range(200 * EXAMPLES):
        rng = np.random.default_rng(seed)
        program = random_program(rng, rng.integers(1, 5))
        before = rng.choice(NUMBERS + ODD, 3)
        low, high = np.sort(rng.choice(NUMBERS, (2, 3)), axis=0)
        if is_point:
            low = high = np.where(rng.random(3) < 0.5, low, rng.normal(size=3) * 9)
        low, high = (np.where(np.isfinite(before), end, before) for end in (low, high))
        tried = [
            [a, b, a / 3 + b / 1.5 if b - a > 0.01 else a, *(x for x in NUMBERS if a < x < b)]
            for a, b in zip(low.tolist(), high.tolist(), strict=True)
        ]
        rows = np.array(list(itertools.product(*tried)))
        values = programs.run(program, rows, np.tile(before, (len(rows), 1)))
        least, most, is_finite = range_in_box(program, before, low, high)
        if np.isinf(before[programs.columns_of(program)]).any():  # only a number is then taken
            values = values[np.isfinite(values)]
            if not len(values):
                assert not is_point or (least > most and is_finite), seed
                continue
        numbers = values[~np.isnan(values)]
        assert ((least <= numbers) & (numbers <= most)).all(), seed
        assert not is_finite or np.isfinite(values).all(), seed
        if is_point:
            np.testing.assert_array_equal([least, most], values[:2], str(seed))
            assert is_finite == np.isfinite(values[0]), seed


def test_a_lookup_on_a_box_gives_only_the_entries_inside_it():
    entries = list(itertools.product(range(10), repeat=3))
    keys = [programs.value(column) for column in range(3)]
    program = programs.lookup(keys, entries, [a + 10 * c - 100 * b for a, b, c in entries], -5000)
    assert range_in_box(program, [0, 0, 0], [2, 4, 1], [7, 4, 3]) == (-388, -363, True)
    assert range_in_box(program, [0, 0, 0], [2, 4, 1], [10, 4, 3]) == (-5000, -361, True)


def test_bands_and_mapped_values():
    rows = np.array([[-1.0], [0], [0.5], [2], [2.5], [np.inf], [np.nan]])
    banded = programs.run(programs.bands(programs.value(0), [0, 2], [7, 8, 9], -1), rows)
    mapped = programs.run(programs.mapped(programs.value(0), {2.5: 1, -1: 2, 0: 3}, 4), rows)
    assert banded.tolist() == [7, 7, 8, 8, 9, 9, -1]
    assert mapped.tolist() == [2, 3, 4, 4, 1, 4, 4]
