"""What the rules, the formulas and the policy leave possible, given the rows that a box holds."""

import ast
import math
from functools import partial

from treecourse.verifier.arithmetic import FUNCTIONS
from treecourse.verifier.case_format import Level, Rule
from treecourse.verifier.claims import passes
from treecourse.verifier.expressions import Expression
from treecourse.verifier.facts import Facts
from treecourse.verifier.move_checks import check_derived
from treecourse.verifier.proofs.boxes import FAILS, HOLDS, OPEN, Pieces
from treecourse.verifier.proofs.formulas import Possible, RangeReading, most_trace, run_program
from treecourse.verifier.proofs.ranges import Extent, hull, over, union
from treecourse.verifier.proofs.variables import FOLLOWER

_POSITIONS = {False: FAILS, None: OPEN, True: HOLDS}


def may_keep_rule(
    rule: RangeReading, when: RangeReading | None, part: ast.expr, allowed: float, rows: Possible
) -> bool:
    if when and when.truths(when.expression.root, rows, False, False) != {True}:
        return True
    return rule.least_breach(part, rows) <= allowed


def derived_values(
    facts: Facts, old: Level | None, rule: Rule, formula: RangeReading, rows: Possible, own: Pieces
) -> Pieces:
    """It keeps its value unless an input changes, and also where the formula meets a gap."""
    expression = formula.expression
    value = formula.number(expression.root, rows) if rows.changed or rows.open else Extent()
    may_stay = (
        not rows.changed or value.gap or (value.nan and old is None and expression.reads_gaps)
    )
    if any(_may_be_infinite(_as_read(one, rows)) for one in expression.columns):
        may_stay |= value.nan or _may_be_infinite(value)
    if rule.decimals is not None:
        value = over(partial(_rounded, rule.decimals), value)
    may_stay |= value.holds(facts.encoded(old))
    kept = [piece for piece in FOLLOWER.within(own, value.low, value.high) if not piece.stays]
    kept += [piece for piece in own if piece.stays and may_stay]
    return tuple(sorted(kept, key=lambda piece: (not math.isnan(piece.low), piece.low)))


def marks_of(facts: Facts, old: Level | None) -> list[float]:
    """The values at which a derived feature's limits can change their verdict, if it has any."""
    declared, own = facts.declared, facts.number(old) if facts.is_known(old) else 0.0
    percent = declared.max_change_percent
    reaches = declared.min_change, declared.max_change, percent and percent / 100 * abs(own)
    marks = [own + way * reach for reach in reaches if reach is not None for way in (-1, 1)]
    listed = (declared.allowed, declared.levels, *(declared.transitions or {}).values())
    ends = [declared.min, declared.max, *(facts.find_level(x) for one in listed for x in one or ())]
    marks += (end for end in ends if isinstance(end, float))
    has_lists = declared.allowed is not None or declared.transitions is not None
    return [own, *marks] if marks or has_lists else []


def may_keep_limits(
    facts: Facts, old: Level | None, formula: Expression | None, marks: list[float], rows: Possible
) -> bool:
    """For a derived feature. One value speaks for a range that is clear of all its marks."""
    if facts.name not in rows.changed:
        return True
    held, trace = _as_read(facts, rows), most_trace(formula, rows) if formula else 0.0
    near = trace + 1e-13 * max(map(abs, marks))
    if rows.open and any(held.low - near <= mark <= held.high + near for mark in marks):
        return True
    trace = formula.trace(rows.row) if formula and not rows.open else 0.0
    return passes(partial(check_derived, facts, old, held.low, trace))


def computed_values(
    program: list[str], columns: list[Facts], rows: Possible, own: Pieces
) -> Pieces:
    value = run_program(program, lambda column: _as_read(columns[column], rows))
    gaps = [piece for piece in own if math.isnan(piece.low) and value.nan]
    return (*gaps, *FOLLOWER.within(own, value.low, value.high))


def condition_values(condition: RangeReading, rows: Possible, own: Pieces) -> Pieces:
    truths = condition.truths(condition.expression.root, rows, False, True)
    return tuple(piece for piece in own if piece.low in map(_POSITIONS.get, truths))


def _as_read(facts: Facts, rows: Possible) -> Extent:
    """A column as the trees read it, with a special code as a number and a missing value as NaN."""
    held, own = rows.open.get(facts.name), hull([facts.encoded(rows.row[facts.name])])
    return own if held is None else union([held._replace(gap=False), *[own] * held.gap])


def _may_be_infinite(value: Extent) -> bool:
    return value.holds(-math.inf) or value.holds(math.inf)


def _rounded(decimals: int, value: float) -> float:
    scale, whole = 10.0 ** abs(decimals), FUNCTIONS["round", 1]
    return whole(value * scale) / scale if decimals >= 0 else whole(value / scale) * scale
