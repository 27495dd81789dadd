"""The checker's own reasoning, against an enumeration and against single values."""

import itertools
import math
import os

import numpy as np
import pytest

from tests.search.enumeration import COSTS, every_plan
from tests.search.formula_worlds import make_formula_world
from tests.search.test_against_enumeration import explainer_for, rejected_rows
from tests.search.worlds import RULES, make_world
from treecourse.tables.json_values import strict
from treecourse.verifier.case_format import Case
from treecourse.verifier.proofs.boxes import Allowance
from treecourse.verifier.proofs.ranges import OPERATIONS, hull, operate
from treecourse.verifier.proofs.spaces import plan_space
from treecourse.verifier.validation import validate

EXAMPLES = int(os.environ.get("TREECOURSE_EXAMPLES", "4"))
VALUES = [-math.inf, -1e308, -3, -2, -1, -0.5, 0, 1e-310, 0.3, 1, 2, 2.5, 800, 1e308, math.inf]


@pytest.mark.parametrize(("name", "count"), OPERATIONS)
def test_a_range_holds_every_value(name, count):
    rng = np.random.default_rng(0)
    for _ in range(25 * EXAMPLES):
        ends = np.sort(rng.integers(len(VALUES), size=(count, 2)))
        inputs = [
            [*map(float, VALUES[a : b + 1]), *[math.nan] * (rng.random() < 0.2)] for a, b in ends
        ]
        found = operate(name, *map(hull, inputs))
        for value in itertools.starmap(OPERATIONS[name, count], itertools.product(*inputs)):
            assert found.nan if math.isnan(value) else found.holds(value), inputs


def position_of(axis, after):
    held = {name: after[name] for name in axis.names}
    listed = (piece.low for piece in axis.pieces if axis.values(piece.low) == held)
    return next(listed, held[axis.names[0]])


@pytest.mark.filterwarnings("ignore::treecourse.TreecourseWarning")
@pytest.mark.parametrize("seed", range(2 * EXAMPLES))
def test_no_allowed_plan_is_ever_narrowed_away(seed):
    rng, cost = np.random.default_rng(seed), COSTS[seed % 4]
    if seed % 2:
        world, *follow = make_formula_world(seed, "lightgbm")
    else:
        world, follow = make_world(seed, "lightgbm", rng.choice(RULES, 4).tolist()), []
    ex = explainer_for(world)
    for row in rejected_rows(world, 2):
        case, plans = (
            validate(Case, ex.recourse(row, cost=cost).to_case()),
            every_plan(world, row, *follow),
        )
        for _, line in plans.sample(min(len(plans), 15), random_state=seed).iterrows():
            space, after = (
                plan_space(case, [], Allowance(cost, line[cost] + 1e-9)),
                strict(line.row),
            )
            box, positions = space.root, {n: position_of(a, after) for n, a in space.axes.items()}
            for number in rng.choice(list(box), 12).tolist():
                own, box = positions[number], space.narrowed(box)
                cut = float(np.nan_to_num(own) + rng.choice([-1, -0.1, 0, 0.1, 1, 100]))
                box = space.split(box, number, -math.inf, cut)[own <= cut]
            for number, pieces in space.narrowed(box).items():
                own = positions[number]
                assert any(
                    low <= own <= high or (low != low and own != own) for low, high, *_ in pieces
                )
