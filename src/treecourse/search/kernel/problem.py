"""The tables that the search reads and never writes: the forests, the variables and the rules.

A variable is one move, or one derived column. The thresholds on a numeric variable cut it into
cells, inside which no tree can tell two values apart.
"""

from typing import Any, NamedTuple

from treecourse.arrays import Floats, Ints
from treecourse.jit import record
from treecourse.trees import Trees

Records = Any  # an array of one of the record types, whose fields are read as attributes
Record = Any  # one entry of it; writing to its fields writes to the array

NUMBER, DERIVED, CHOICE, WAIT = range(4)
FIXED = -1  # the variable of a column that nothing moves
NONE = -1  # no index

# One forest that must pass. The last five fields repeat the library's arithmetic: see `Tally`.
GOAL = record(
    first_tree=int,  # its trees in `JoinedForests.trees`
    end_tree=int,
    bias=float,  # the score before any tree
    origin=float,  # what the score is measured from when the highest is sought
    least_passing=float,  # no lower score passes, however the library rounds
    magnitude=float,  # no score is further from 0
    n_parts=int,  # for a blend, how many of the goals just before it are its parts; else 0
    first_knot=int,  # for a part, its curve in `JoinedForests.knots`; else an empty range
    end_knot=int,
    own_start=float,  # the desired class's sum before any tree
    rival_start=float,  # the other class's
    divisor=float,  # of both sums
    floor=float,  # the least difference between them that passes
    in_float32=bool,  # the sums are rounded to float32 after each tree
)


class JoinedForests(NamedTuple):
    """Every forest that must pass, one after another."""

    trees: Trees
    value: Floats  # [nodes] what a leaf adds to the score
    own: Floats  # [nodes] what it adds to the desired class's sum: see `Tally`
    rival: Floats  # [nodes] and to the other class's
    rank: Ints  # [nodes] how many of its variable's cells a single threshold sends left
    goals: Records  # GOAL
    knots: Floats  # each part's ascending scores
    heights: Floats  # the most that the part adds to its blend, for a score up to that knot
    near_misses: Floats  # [rows, goals, 2] the parts' own and rival sums at rows known to fail


VARIABLE = record(
    kind=int,  # NUMBER, DERIVED, CHOICE or WAIT
    column=int,  # its first column; a NUMBER or DERIVED has no other
    first_member=int,  # its columns in `Variables.members`
    end_member=int,
    first_cell=int,  # its cells in `Variables.cells`
    end_cell=int,
    first_knot=int,  # its distinct reference values in `Variables.knots`
    end_knot=int,
    n_states=int,  # a CHOICE's states, or a WAIT's months counting 0
    first_state=int,  # a CHOICE's [states, members] in `Variables.states`
    first_cost=int,  # in `state_costs`: a CHOICE's [states + 1, states], or a WAIT's [months]
    numerator=float,  # of the step between its values; 0 allows every value
    denominator=float,
    min_change=float,  # the shortest move of a NUMBER from a known value
    weight=float,  # multiplies its cost
    deviation=float,  # the divisor of the "mad" cost
    median=float,  # a missing value is filled as near to this as may be
    fill_cost=float,  # the cost of filling one
    fill_shift=float,  # the same under the "percentile" cost
    in_rules=bool,  # some rule reads or sets it
)
CELL = record(
    low=float,  # the least value that may be advised in the cell
    high=float,  # the greatest
    low_share=float,  # the percentile of `low`
    high_share=float,  # of `high`
)
COLUMN = record(
    variable=int,  # the variable that moves it, or FIXED
    slot=int,  # its place among that variable's members
    period=int,  # for a clock, the months between ticks
    rate=float,  # what each tick adds
    stop_low=float,  # the clock stops at these values
    stop_high=float,
)
# Going from one state to another.
STATE_COST = record(
    cost=float,  # infinite where the move is not allowed
    shift=float,  # the same under the "percentile" cost
)


class Variables(NamedTuple):
    table: Records  # VARIABLE
    columns: Records  # COLUMN
    members: Ints  # the columns of each variable
    cells: Records  # CELL
    knots: Floats  # each variable's, padded by one to line up with `share_below`
    share_below: Floats  # the share of the reference below each knot
    states: Floats  # what each member holds in each state
    state_costs: Records  # STATE_COST
    special: Floats  # [codes, columns] values that are codes, not quantities
    banned: Floats  # those of them that a new value may not be


INSTRUCTION = record(
    number=float,  # the constant, the value that EQUALS looks for, or a LOOKUP's default
    op=int,  # an `Op`
    column=int,  # the column read, or -1
    first_entry=int,  # its table in `Rules.tables`
    end_entry=int,
    n_keys=int,  # the operands of a LOOKUP
)
# A formula for a derived column, or a requirement, whose program gives the size of its breach.
RULE = record(
    first_instruction=int,  # its program in `Rules.code`
    end_instruction=int,
    end_allowance=int,  # the program for the breach allowed follows, up to here
    target=int,  # a formula's column; FIXED for a requirement
    first_read=int,  # the variables that it reads, in `Rules.reads`
    end_read=int,
    end_source=int,  # those that they derive from, and its target, follow up to here
)


class Rules(NamedTuple):
    table: Records  # RULE; formulas first, each after those that it reads
    code: Records  # INSTRUCTION
    reads: Ints  # variables
    tables: Floats  # the edges of bands, and lookups as `lookup_range` reads them


class Problem(NamedTuple):
    model: JoinedForests
    variables: Variables
    rules: Rules
