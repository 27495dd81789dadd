"""A person's offset never changes, so it can go into the goals of that person's search."""

from collections.abc import Iterator, Sequence

import numpy as np

from treecourse.forest import Forest
from treecourse.search.kernel.problem import Problem
from treecourse.search.kernel.workspace import Batch


def by_offset(
    problem: Problem, forests: Sequence[Forest], batch: Batch
) -> Iterator[tuple[Problem, Batch]]:
    """The whole batch if no forest has an offset, or else each row with goals of its own."""
    if all(forest.offset is None for forest in forests):
        yield problem, batch
        return
    rows = batch.rows
    goals = np.repeat(problem.model.goals[None], len(rows), axis=0)
    for own, forest in zip(goals.T, forests, strict=True):
        offsets = forest.offsets(rows)
        own["bias"] += offsets
        own["magnitude"] += np.abs(offsets)
        own["least_passing"] -= np.abs(offsets) * forest.slack_per_offset
        own["own_start"], own["rival_start"] = forest.starts(rows)
    for row in range(len(rows)):
        model = problem.model._replace(goals=goals[row])
        yield problem._replace(model=model), Batch._make(part[row : row + 1] for part in batch)
