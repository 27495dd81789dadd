"""Probing a pipeline again when a plan or an applicant can have a value that its tables miss."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import pandas as pd

from treecourse.actions.file import Actions
from treecourse.actions.space import ActionSpace
from treecourse.advice.advisor import Advisor
from treecourse.arrays import Floats
from treecourse.errors import DataError
from treecourse.models.pipelines.probe import disputes_collected, joined, probes_of
from treecourse.models.pipelines.steps import Cells
from treecourse.models.plan_values import check_followed, values_to_probe
from treecourse.notes import muted

Result = TypeVar("Result")
Build = Callable[[Actions, Mapping[str, Cells]], Advisor]  # from the further values to probe


def exact_on_plans(build: Build, actions: Actions, also: Mapping[str, Cells]) -> Advisor:
    """An advisor whose tables hold for every value that a plan can take."""
    advisor = build(actions, also)
    if not probes_of(advisor.decision.columns):
        return advisor
    if wanted := values_to_probe(advisor.space):
        also = joined(also, wanted)
        with muted():
            advisor = build(actions, also)
        check_followed(advisor.space)
    space = advisor.space

    def rebuilt(more: Mapping[str, Cells]) -> Advisor:
        return exact_on_plans(build, _without_new_levels(space, more), joined(also, more))

    advisor.rebuilt = rebuilt
    return advisor


def _without_new_levels(space: ActionSpace, more: Mapping[str, Cells]) -> Actions:
    """One applicant's label must not become advice to another."""
    file, specs = space.actions.spec, {}
    for feature in space.features:
        spec, column = feature.spec, feature.column
        is_open = feature.change != "fixed" and spec.allowed is None and spec.levels is None
        if feature.name in more and column.levels and is_open:
            known = zip(column.levels, feature.is_known(column.codes), strict=True)
            spec = spec.model_copy(update={"allowed": tuple(one for one, kept in known if kept)})
        specs[feature.name] = spec
    return Actions(file.model_copy(update={"features": specs}), space.actions.source)


def exact_on_rows(advisor: Advisor, chunks: Iterable[pd.DataFrame]) -> Advisor:
    """An advisor whose tables hold for these applicants too, wherever it is sent."""
    return advisor if advisor.rebuilt is None else _knowing(advisor, _missed(advisor, chunks))


def exact_on_only(advisor: Advisor, rows: Floats) -> tuple[Advisor, Floats]:
    """An advisor that knows no applicant's values but those in `rows`, and them in its codes."""
    if advisor.before_applicants is None:
        return advisor, rows
    (first, added), schema = advisor.before_applicants, advisor.space.schema
    cells = [[schema.decode_value(*cell) for cell in enumerate(row)] for row in rows]
    table = pd.DataFrame(cells, columns=schema.names)
    own = _missed(first, [table])
    if all({*values} <= {*own.get(name, ())} for name, values in added.items()):
        return advisor, rows
    other = _knowing(first, own)
    return other, other.space.schema.encode(table)[0]


def _missed(advisor: Advisor, chunks: Iterable[pd.DataFrame]) -> dict[str, Cells]:
    with disputes_collected() as missed:
        for rows in chunks:
            advisor.space.schema.encode(rows)
    return missed


def _knowing(advisor: Advisor, missed: Mapping[str, Cells]) -> Advisor:
    if advisor.rebuilt is None or not missed:
        return advisor
    with muted():
        other = advisor.rebuilt(missed)
    first, added = advisor.before_applicants or (advisor, {})
    other.before_applicants = first, joined(added, missed)
    return other


def with_exact_tables(advisor: Advisor, run: Callable[..., Result], *arguments: Any) -> Result:
    """Call `run`, and if it met such values, again with an advisor that knows them."""

    def swapped(argument: Any) -> Any:
        if type(argument) is tuple:
            return tuple(other if one is advisor else one for one in argument)
        return other if argument is advisor else argument

    other = advisor
    for _ in range(2):  # a comparison reads two rows, and stops at the first that is wrong
        if other.rebuilt is None:
            break
        with disputes_collected() as missed:
            try:
                result = run(*map(swapped, arguments))
                if not missed:
                    return result
            except DataError:
                if not missed:
                    raise
        other = _knowing(other, missed)
    return run(*map(swapped, arguments))
