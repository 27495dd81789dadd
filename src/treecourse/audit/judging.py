"""How well advice from elsewhere holds up: under the model, the actions and our optimum."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd

from treecourse.actions.checker import Violation, is_legal, violations
from treecourse.actions.space import ActionSpace
from treecourse.advice.advisor import Advisor
from treecourse.advice.options import SearchOptions
from treecourse.advice.solving import accepts, is_steady, solve
from treecourse.arrays import Bools, Floats, Longs
from treecourse.audit.declared import model_facts
from treecourse.audit.record import Count, ModelFacts, Part, Share
from treecourse.audit.samples import real_distances
from treecourse.printing import release
from treecourse.search.query import Answers, Status

_OFF_STEP = "is not a multiple of its step"
_SAME_COST = 1e-9


class Scores(Part):
    """Shares are of the rejected applicants. One with several rows counts by the best of them."""

    applicants: Count
    rejected: Count
    errors: Count  # applicants and edited rows that could not be read
    advised: Count
    valid: Count
    valid_and_legal: Count
    with_recourse: Count
    unknown: Count
    validity: Share | None
    constrained_validity: Share | None
    retained: Share | None
    constrained_validity_off_step: Share | None
    validity_after_undoing: Share | None
    best_possible: Share | None
    compared: Count  # valid and legal, with our optimum proved
    optimal: Count
    median_cost: float | None
    median_optimal_cost: float | None
    median_cost_ratio: float | None
    median_distance: float | None
    median_optimal_distance: float | None
    median_real_distance: float | None
    steady: Count | None = None  # valid, legal and proved steady, if that was asked


class Broken(Part):
    subject: str
    problem: str
    rows: Count
    share: Share  # of the edited rows of rejected applicants


class Verdict(Part):
    format: str = "treecourse-judgement"
    version: int = 1
    release: str
    cost: str
    summary: Scores
    broken: tuple[Broken, ...]
    model: ModelFacts


class JudgedTable(NamedTuple):
    given: pd.DataFrame
    values: Floats
    errors: dict[int, str]

    @property
    def readable(self) -> Bools:
        return ~np.isin(np.arange(len(self.values)), list(self.errors))

    @property
    def blank(self) -> Bools:
        """Tools give a row of gaps where they find no plan, and a model may well accept that."""
        return np.asarray(np.isnan(self.values).all(axis=1))


def judge(
    advisor: Advisor,
    people: JudgedTable,
    edits: JudgedTable,
    owners: Longs,
    options: SearchOptions,
    n_jobs: int | None,
) -> tuple[Verdict, pd.DataFrame]:
    """`owners` gives each edited row's applicant. The frame has one line per edited row."""
    best = _own_plans(advisor, people, options.plain(), n_jobs)
    rejected = ~np.isin(best.status, (Status.ACCEPTED, Status.ERROR))
    used = np.flatnonzero(edits.readable & ~edits.blank & rejected[owners])
    before = people.values[owners[used]]
    after = _without_rounding(advisor.space, before, edits.values[used])
    broken = violations(advisor.space, before, after) + _ageing(advisor, before, after)
    own = JudgedTable(edits.given.iloc[used], edits.values[used], {})
    lines = _lines(advisor, before, after, own, broken, options)
    lines = lines.assign(owner=owners[used], optimal_cost=np.nan).set_axis(used)
    proved = best.status[owners[used]] == Status.OPTIMAL
    lines.loc[proved, "optimal_cost"] = best.cost[owners[used]][proved]

    counts = Counter[tuple[str, str]]()
    for subject, problem, rows in broken:
        counts[subject, problem] = max(counts[subject, problem], int(rows.sum()))
    verdict = Verdict(
        release=release(),
        cost=options.cost,
        summary=_scores(advisor, lines, best, len(people.errors) + len(edits.errors)),
        broken=tuple(
            Broken(subject=subject, problem=problem, rows=count, share=count / len(used))
            for (subject, problem), count in sorted(counts.items(), key=lambda c: (-c[1], c[0]))
        ),
        model=model_facts(advisor),
    )
    return verdict, _per_row(lines, people, edits, owners)


def _own_plans(
    advisor: Advisor, people: JudgedTable, options: SearchOptions, n_jobs: int | None
) -> Answers:
    answers, readable = Answers.accepted(people.values), people.readable
    rows = people.values[readable]
    found = solve(advisor, rows, people.given[readable], options, n_jobs=n_jobs)
    answers.status[:] = Status.ERROR
    answers.put(readable, found)
    return answers


def _without_rounding(space: ActionSpace, before: Floats, after: Floats) -> Floats:
    """A value that has only been through float32, as in many tools, is not a change."""
    with np.errstate(over="ignore"):
        after = np.where(after == before.astype(np.float32), before, after)
        expected = space.with_derived(before, after)
        return np.where(after == expected.astype(np.float32), expected, after)


def _ageing(advisor: Advisor, before: Floats, after: Floats) -> list[Violation]:
    """Advice that is accepted only because waiting has moved a protected feature."""
    decision, waiting = advisor.decision, advisor.space.waiting
    if waiting is None or decision.policy is None or not decision.policy.protected_clocks:
        return []
    rows = decision.accepts(after) & ~decision.accepts_plans(before, after)
    return [Violation(waiting.name, "counts on a protected feature", rows)] if rows.any() else []


def _lines(
    advisor: Advisor,
    before: Floats,
    after: Floats,
    edits: JudgedTable,
    broken: list[Violation],
    options: SearchOptions,
) -> pd.DataFrame:
    space, texts = advisor.space, [dict[str, None]() for _ in before]
    legal, nearly_legal = np.ones((2, len(before)), bool)
    for subject, problem, rows in broken:
        legal &= ~rows
        nearly_legal &= ~rows | (problem == _OFF_STEP)
        for row in np.flatnonzero(rows):
            texts[row][f"{subject} {problem}"] = None
    undone = _undone(space, before, after, broken)
    valid = accepts(advisor, edits.values, after, edits.given)
    survives = accepts(advisor, edits.values, undone, edits.given) & is_legal(space, before, undone)
    table = {
        "valid": valid,
        "legal": legal,
        "valid_off_step": valid & nearly_legal,
        "valid_after_undoing": survives,
        "broken": ["; ".join(text) or None for text in texts],
        "cost": np.where(legal, space.cost(before, after, options.cost), np.nan),
        "distance": advisor.neighbours.distance(after),
    }
    if options.steady:
        works = np.flatnonzero(valid & legal)
        table["steady"] = steady = pd.array([None] * len(before), "boolean")
        steady[works] = [is_steady(advisor, before[row], after[row], options) for row in works]
    return pd.DataFrame(table)


def _undone(space: ActionSpace, before: Floats, after: Floats, broken: list[Violation]) -> Floats:
    """The advice with each forbidden change taken back, and formulas recomputed."""
    columns = {feature.name: [feature.index] for feature in space.features}
    for move in space.moves:
        columns |= dict.fromkeys(
            [move.name, *(space.features[c].name for c in move.columns)], move.columns
        )
    struck = np.zeros(before.shape, bool)
    for subject, _, rows in broken:
        struck[:, columns.get(subject, [])] |= rows[:, None]
    return space.with_derived(before, np.where(struck, before, after))


def _scores(advisor: Advisor, lines: pd.DataFrame, best: Answers, errors: int) -> Scores:
    rejected = int((~np.isin(best.status, (Status.ACCEPTED, Status.ERROR))).sum())
    works = lines[lines.valid & lines.legal].sort_values("cost").drop_duplicates("owner")
    compared, valid = works.dropna(subset="optimal_cost"), lines.owner[lines.valid].nunique()
    priced = compared[compared.optimal_cost > 0]
    has_plan = best.has_plan
    has_plan[works.owner] = True  # their plan is one too, where our search ran out of time

    def share(count: int) -> float | None:
        return count / rejected if rejected else None

    return Scores(
        applicants=len(best.status),
        rejected=rejected,
        errors=errors,
        advised=lines.owner.nunique(),
        valid=valid,
        valid_and_legal=len(works),
        with_recourse=int(has_plan.sum()),
        unknown=int(((best.status == Status.UNKNOWN) & ~has_plan).sum()),
        validity=share(valid),
        constrained_validity=share(len(works)),
        retained=len(works) / valid if valid else None,
        constrained_validity_off_step=share(lines.owner[lines.valid_off_step].nunique()),
        validity_after_undoing=share(lines.owner[lines.valid_after_undoing].nunique()),
        best_possible=share(int(has_plan.sum())),
        compared=len(compared),
        optimal=int((compared.cost <= compared.optimal_cost + _SAME_COST).sum()),
        median_cost=_median(compared.cost),
        median_optimal_cost=_median(compared.optimal_cost),
        median_cost_ratio=_median(priced.cost / priced.optimal_cost),
        median_distance=_median(lines.distance[lines.valid]),
        median_optimal_distance=_median(advisor.neighbours.distance(best.rows[best.has_plan])),
        median_real_distance=_median(real_distances(advisor, 0)),
        steady=lines.owner[lines.steady.fillna(False)].nunique() if "steady" in lines else None,
    )


def _median(values: Floats | pd.Series) -> float | None:
    finite = np.asarray(values, float)[np.isfinite(values)]
    return float(np.median(finite)) if len(finite) else None


def _per_row(
    lines: pd.DataFrame, people: JudgedTable, edits: JudgedTable, owners: Longs
) -> pd.DataFrame:
    flags = dict.fromkeys(["valid", "legal", "valid_after_undoing"], "boolean")
    flags |= {"steady": "boolean"} if "steady" in lines else {}
    names = [*flags, "broken", "cost", "optimal_cost", "distance"]
    table = lines[names].astype(flags | {"broken": "string"}).reindex(range(len(owners)))
    unused = np.where(edits.blank, "The row is empty.", "The applicant is accepted already.")
    messages = [
        edits.errors.get(row) or people.errors.get(owner) or str(unused[row])
        for row, owner in enumerate(owners.tolist())
    ]
    table["message"] = pd.Series(messages, dtype="string").where(table.valid.isna())
    return table.set_axis(edits.given.index)
