"""Whether a learner's recourse is real: steady plans, and plans that refits of it accept."""

from dataclasses import replace

import numpy as np

import treecourse as tc
from treecourse.advice.advisor import Advisor
from treecourse.advice.options import SearchOptions
from treecourse.advice.solving import solve
from treecourse.advice.survival import SurvivalSearch
from treecourse.learn import inputs
from treecourse.learn.evaluation import shown
from treecourse.models.loading import load_decision
from treecourse.models.replicas import load_replicas
from treecourse.notes import muted
from treecourse.search.query import Aim, Status

ASKED = 0.8
# Searches stop on work, since a clock would hold a busy machine against the harder model.
_WORK_A_SECOND, _PATIENCE = 1e9, 60
TITLES = {
    "accepted": "Accepted",
    "refits_accept": "Accepted by refits",
    "any": "Any plan",
    "survival": "Cheapest plan survives",
    "steady": "Steady plan",
    "steady_undecided": "Steady undecided",
    "lasting": "Steady and survives",
    "generous": "Each, by some plan",
}


def add_arguments(parser, people):
    parser.add_argument("--people", type=int, default=people, help="rejected rows to follow")
    parser.add_argument("--refits", type=int, default=20, help="half choose plans, half judge")


def lasting_recourse(model, data, X, y, X_test, budget, options, threshold=None):
    """The figures of TITLES, which from "any" on are for the first rejected rows of `X_test`.

    refits_accept: the refits keep the model's cutoff, and would flatter it if they accepted more.
    survival: the mean share of the refits that accept a person's cheapest plan.
    lasting: the steady plan that half of the refits like best is accepted by ASKED of the others.
    generous: a steady plan is not ruled out, and some plan, steady or not, passes that test. The
    search for a durable plan is local and finds steadiness a burden, so this is the safer figure
    to hold against a baseline.
    """
    with muted():
        decision = load_decision(model, X, 0, threshold)
        percentiles = getattr(model, "percentiles", "empirical")
        space = inputs.action_space(data.actions, decision.columns, X, percentiles)
        advisor = Advisor(space, decision, X)
        refits = tc.retrain(model, X, y, options.refits, progress=False)
        advisor.replicas = replicas = load_replicas(refits, decision, space, X, None, {})
        held_out = inputs.encode(space.schema, X_test, "the held-out rows")
        accepted = decision.accepts(held_out)
        rows = held_out[~accepted][: options.people]
        seconds, work = _PATIENCE * options.time_limit, _WORK_A_SECOND * options.time_limit
        asked = SearchOptions("max-percentile", budget, None, seconds, work_limit=work)
        cheapest = solve(advisor, rows, None, asked)
        planned, plans = rows[cheapest.has_plan], cheapest.rows[cheapest.has_plan]
        steady = solve(advisor, planned, None, replace(asked, steady=True, aim=Aim.ANY))
        found, is_possible = steady.has_plan, steady.status != Status.IMPOSSIBLE
        lasts = np.zeros(len(planned), bool)
        lasts[found] = survives(
            advisor, planned[found], steady.rows[found], replace(asked, steady=True)
        )
        rest = is_possible & ~lasts
        apart = survives(advisor, planned[rest], plans[rest], asked)
    counts = {
        "any": len(planned),
        "steady": found.sum(),
        "steady_undecided": (is_possible & ~found).sum()
        + (cheapest.status == Status.UNKNOWN).sum(),
        "lasting": lasts.sum(),
        "generous": lasts.sum() + apart.sum(),
    }
    survival = replicas.survival(plans, helped=False).mean() if len(plans) else np.nan
    return {name: count / len(rows) for name, count in counts.items()} | {
        "accepted": accepted.mean(),
        "refits_accept": replicas.survival(held_out, helped=True).mean(),
        "survival": survival,
    }


def survives(advisor, rows, starts, asked):
    """Asked for every refit, the search gives the most durable plan that it meets."""

    def exact(row, options, deadline):
        return solve(advisor, row[None], None, options, deadline=deadline)

    search = SurvivalSearch(advisor, replace(asked, survival=1.0), exact)
    plans = np.array([search.durable(*pair).row for pair in zip(rows, starts, strict=True)])
    return (
        advisor.replicas.survival(plans, helped=True) >= ASKED if len(rows) else np.zeros(0, bool)
    )


def cells(means):
    return [shown(means[name]) for name in TITLES]
