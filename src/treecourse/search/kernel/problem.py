"""The tables that the search reads and never writes: the forests, the variables and the rules.

A variable is one move, or one derived column. The thresholds on a numeric variable cut it into
cells, inside which no tree can tell two values apart.
"""

from typing import Any, NamedTuple

import numpy as np

from treecourse.arrays import Floats, Ints
from treecourse.trees import Trees

Records = Any  # a structured array, whose fields compiled code reads as attributes
Record = Any

NUMBER, DERIVED, CHOICE, WAIT = range(4)
FIXED = -1  # the variable of a column that nothing moves


def record(ints: str = "", floats: str = "", flags: str = "") -> np.dtype:
    """A record type from its field names."""
    kinds = ((floats, np.float64), (ints, np.int32), (flags, np.bool_))
    return np.dtype([(name, kind) for names, kind in kinds for name in names.split()], align=True)


# One per forest. `base` is what a score is measured from when the highest is sought.
GOAL = record(
    ints="first_tree end_tree",
    floats="bias base least_passing magnitude own_start rival_start divisor floor",
    flags="in_float32",
)


class JoinedForests(NamedTuple):
    """Every forest that must pass, one after another."""

    trees: Trees
    value: Floats  # [nodes]
    own: Floats  # [nodes] see `Tally`
    rival: Floats
    rank: Ints  # [nodes] how many of its variable's cells a single threshold sends left
    goals: Records


# A numerator of 0 allows every value. A CHOICE's states are [states, members] from `first_state`,
# and its prices [states + 1, states] from `first_price`; WAIT has one price a month.
VARIABLE = record(
    ints="kind column first_member end_member first_cell end_cell first_knot end_knot "
    "n_states first_state first_price",
    floats="numerator denominator weight deviation median fill_cost fill_shift",
    flags="in_rules",
)
# The least and greatest value that may be advised in the cell, and their percentiles.
CELL = record(floats="low high low_share high_share")
# `slot` is the column's place among its variable's members. The rest describes a clock.
COLUMN = record(ints="variable slot period", floats="rate stop_low stop_high")
PRICE = record(floats="cost shift")  # infinite where the move is not allowed


class Variables(NamedTuple):
    table: Records
    columns: Records
    members: Ints  # the columns of each variable
    cells: Records
    knots: Floats  # each variable's, padded by one to line up with `share_below`
    share_below: Floats
    states: Floats
    prices: Records
    special: Floats  # [codes, columns]
    banned: Floats  # those of them that a new value may not be


INSTRUCTION = record(ints="op column", floats="number")
# A formula for the column `target`, or with FIXED there a requirement's breach. `first_read` to
# `end_read` are the variables that it reads, and up to `end_source` those that they derive from.
# A requirement's allowance follows its breach in the code, up to `end_allowance`.
RULE = record(
    ints="first_instruction end_instruction end_allowance target first_read end_read end_source"
)


class Rules(NamedTuple):
    table: Records  # formulas first, each after those that it reads
    code: Records
    reads: Ints


class Problem(NamedTuple):
    model: JoinedForests
    variables: Variables
    rules: Rules
