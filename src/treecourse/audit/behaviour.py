"""Where the model misbehaves: the declared directions and the protected features."""

import numpy as np

from treecourse.advice.advisor import Advisor
from treecourse.audit.counts import Outcome
from treecourse.audit.directions import Directions
from treecourse.audit.people import People
from treecourse.audit.record import Behaviour
from treecourse.audit.scope import Scope, work_for
from treecourse.audit.turning import protected_figures

_ONE_IN = 50  # of a large table are examined, which keeps this a small part of the audit's time


def behaviour_of(
    advisor: Advisor, people: People, n_rows: int, scope: Scope, n_jobs: int | None, deadline: float
) -> Behaviour:
    is_accepted = people.outcomes == Outcome.ACCEPTED
    rank = np.where(is_accepted, np.cumsum(is_accepted), np.cumsum(~is_accepted))
    is_examined = rank <= max(scope.sample, n_rows // _ONE_IN)
    examined = people.take(is_examined)
    return Behaviour(
        accepted=int((is_examined & is_accepted).sum()),
        rejected=int((is_examined & ~is_accepted).sum()),
        directions=tuple(Directions(advisor, examined, work_for(n_rows), n_jobs, deadline)),
        protected=tuple(protected_figures(advisor, examined, n_jobs, deadline)),
    )
