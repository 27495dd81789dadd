"""Which columns of a ledger make one reason."""

from dataclasses import dataclass

import numpy as np

from treecourse.arrays import Floats, ints
from treecourse.ledger.comparators import Comparators
from treecourse.ledger.scores import Score
from treecourse.ledger.tables import ledger_features
from treecourse.models.policy.file import ReasonSpec
from treecourse.models.policy.protection import with_sources
from treecourse.tables.names import match_name
from treecourse.trees import LEAF


@dataclass(frozen=True)
class ReasonGroup:
    """`spec` is the policy's reason. Without one, `label` is the action file's, if it gives any."""

    spec: ReasonSpec | None
    label: str | None
    columns: tuple[int, ...]
    features: tuple[str, ...]
    protected: tuple[str, ...]  # the protected features that its scored columns are made from
    is_scored: bool
    sources: tuple[tuple[int, ...], ...]  # for each of its columns, the raw ones that it reads


def reason_groups(pool: Comparators, score: Score) -> tuple[ReasonGroup, ...]:
    """Every column of the score's ledger is in exactly one."""
    if score.index not in pool.reason_groups:
        pool.reason_groups[score.index] = _groups(pool, score)
    return pool.reason_groups[score.index]


def summed_by_group(groups: tuple[ReasonGroup, ...], ledgers: Floats) -> Floats:
    """[rows, groups], added in one order, so that a row's sums do not depend on its batch."""
    sums = np.zeros((len(ledgers), len(groups)))
    for place, group in enumerate(groups):
        for column in group.columns:
            sums[:, place] += ledgers[:, column]
    return sums


def _groups(pool: Comparators, score: Score) -> tuple[ReasonGroup, ...]:
    space, policy, forest = pool.space, pool.decision.policy, score.forest
    names, lines = space.schema.names, forest.computed.lines
    coded = policy.reason_of if policy else {}
    # A key is a reason of the policy, or else the name of the feature that stands for the group.
    keys: dict[str, ReasonSpec | str] = {name: coded.get(name, name) for name in names}
    labels = {feature.name: feature.spec.label for feature in space.features}
    for rule in space.actions.spec.rules:
        dummies = (match_name(name, names) for name in rule.one_hot or rule.thermometer or ())
        if uncoded := [name for name in dummies if name and name not in coded]:
            keys |= dict.fromkeys(uncoded, uncoded[0])
            labels[uncoded[0]] = rule.label
    made = [(one.feature.name, one.inputs) for one in space.derived]
    made += zip((one.column.name for one in lines.columns), lines.sources, strict=True)
    for name, inputs in made:
        shared = {keys[names[column]] for column in inputs}
        keys[name] = coded.get(name) or (shared.pop() if len(shared) == 1 else name)

    features = ledger_features(space, lines, score.n_raw)[: score.n_raw + len(lines)]
    sources = [[column] for column in range(score.n_raw)] + list(lines.sources)
    scored = set(score.columns_at(ints(np.flatnonzero(forest.trees.column != LEAF))).tolist())
    scored |= set() if forest.offset is None else {forest.offset.column}
    members: dict[ReasonSpec | str, list[int]] = {}
    for column, feature in enumerate(features):
        members.setdefault(keys[feature.name], []).append(column)
    groups = []
    for key, columns in members.items():
        read = with_sources(space, [raw for c in columns if c in scored for raw in sources[c]])
        protected = [names[c] for c in sorted(read) if policy and names[c] in policy.protected]
        own = tuple(features[column].name for column in columns)
        spec, label = (None, labels.get(key)) if isinstance(key, str) else (key, None)
        is_scored = not scored.isdisjoint(columns)
        about = tuple(protected), is_scored, tuple(tuple(sources[c]) for c in columns)
        groups.append(ReasonGroup(spec, label, tuple(columns), own, *about))
    return tuple(groups)
