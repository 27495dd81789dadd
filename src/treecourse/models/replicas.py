"""Replicas: the model as it might be after retraining, reading the explainer's own rows."""

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from treecourse.actions.space import ActionSpace
from treecourse.arrays import Bools, Floats, floats
from treecourse.columns import UNSEEN, Column
from treecourse.errors import ModelError, OptionError, TreecourseError
from treecourse.files import file_errors
from treecourse.models.decision import Decision
from treecourse.models.loading import load_decision
from treecourse.models.options import ModelOptions
from treecourse.models.pipelines.steps import Cells
from treecourse.models.policy.binding import bind_with_policy
from treecourse.notes import muted, warn
from treecourse.tables.names import match_name

MOST_REPLICAS = 1000
_UNLIKE = 1.5
_ROWS_SAMPLED = 200
_ROWS_CHECKED = 32  # against a replica's own predict


def lead_of(decision: Decision, rows: Floats) -> Floats:
    """How far each row's worst score is above its cutoff."""
    leads = [forest.score(rows) - forest.cutoff for forest in decision.score_forests]
    return np.clip(np.min(leads, axis=0), -1e30, 1e30)


@dataclass(frozen=True, eq=False)
class Replica:
    """A refit can know other levels than the model, so it has columns of its own."""

    decision: Decision
    sources: tuple[tuple[int, Column, Column], ...] | None  # each column's place, ours and its
    spread: float = 1.0  # of its scores, so that models of any kind count alike

    def read(self, rows: Floats) -> tuple[Floats, Bools]:
        """The rows in its own codes, and which of them it can score."""
        usable = np.ones(len(rows), bool)
        if self.sources is None:
            return rows, usable
        own = floats(rows[:, [place for place, _, _ in self.sources]])
        for values, (_, ours, its) in zip(own.T, self.sources, strict=True):
            if ours == its:
                continue
            is_gap = np.isnan(values)
            if its.is_text:
                code_of = {level: code for code, level in enumerate(its.levels or ())}
                codes = floats([*(code_of.get(one, UNSEEN) for one in ours.levels or ()), UNSEEN])
                values[~is_gap] = codes[values[~is_gap].astype(np.int64)]
            fits = ~np.isfinite(values) | ((its.low <= values) & (values <= its.high))
            if its.levels is not None and not its.allows_unseen:
                fits &= np.isin(values, its.codes)
            usable &= np.where(is_gap, its.allows_missing, fits)
        return own, usable

    def accepts(self, rows: Floats) -> Bools:
        own, usable = self.read(rows)
        return usable & self.decision.accepts(own)

    def lead(self, rows: Floats) -> Floats:
        """In units of its spread. A row that it cannot score is one whole unit short."""
        own, usable = self.read(rows)
        return np.where(usable, lead_of(self.decision, own) / self.spread, -1.0)


@dataclass(frozen=True, eq=False)
class Replicas:
    """Every other one helps to choose plans. The rest only measure, so they flatter none."""

    every: tuple[Replica, ...]
    model_spread: float  # of the model's own scores
    noise: float  # how much a probability or prediction varies between them, where it varies much

    @cached_property
    def fingerprint(self) -> str:
        digests = "".join(one.decision.fingerprint for one in self.every)
        return hashlib.sha256(digests.encode()).hexdigest()

    @property
    def choosing(self) -> tuple[Replica, ...]:
        return self.every[1::2]

    def measuring(self, helped: bool) -> tuple[Replica, ...]:
        """Those that judge a plan, which the others `helped` to choose or did not."""
        return self.every[::2] if helped else self.every

    def survival(self, rows: Floats, helped: bool) -> Floats:
        return np.mean([one.accepts(rows) for one in self.measuring(helped)], axis=0)


def listed_replicas(given: Any) -> list[Any]:
    """The models, with each folder replaced by its files in the order of their names."""
    if isinstance(given, str | os.PathLike):
        given = [given]
    if not isinstance(given, Iterable) or hasattr(given, "predict") or isinstance(given, dict):
        raise OptionError(
            f"replicas must be a list of models or files, not a {type(given).__name__}. "
            "tc.retrain makes one."
        )
    models: list[Any] = []
    for one in given:
        if isinstance(one, str | os.PathLike) and _is_collection(Path(one)):
            with file_errors("read", one):
                models += sorted(path for path in Path(one).iterdir() if path.name[0] != ".")
        else:
            models.append(one)
    if not 1 <= len(models) <= MOST_REPLICAS:
        raise OptionError(f"Give from 1 to {MOST_REPLICAS:,} replicas, not {len(models):,}.")
    return models


def _is_collection(path: Path) -> bool:
    """MLflow keeps one model in a folder."""
    return os.path.isdir(path) and not (path / "MLmodel").exists()


def load_replicas(
    models: Sequence[Any],
    decision: Decision,
    space: ActionSpace,
    table: pd.DataFrame,
    options: ModelOptions | None,
    also: Mapping[str, Cells],
) -> Replicas:
    """Each faces the same cutoff and policy as the model, and is probed on the same values."""
    sample = np.unique(np.linspace(0, len(table) - 1, _ROWS_SAMPLED).astype(int))
    rows, given_rows = space.reference[sample], table.iloc[sample]
    replicas, seen = [], {decision.fingerprint}
    for number, model in enumerate(models, 1):
        try:
            with muted():  # its notes would repeat the model's
                own = _decision_like(model, decision, space, table, options, also)
            replicas.append(_replica(own, decision, space, rows, given_rows))
        except TreecourseError as error:
            name = f" ({os.fspath(model)})" if isinstance(model, str | os.PathLike) else ""
            raise type(error)(f"Replica {number}{name}: {error}") from None
        seen.add(own.fingerprint)
    if repeats := len(replicas) + 1 - len(seen):
        warn(
            f"{repeats} of the {len(replicas)} replicas are the same as the model or as another "
            "replica, so survival may be overstated."
        )
    chances = np.array([one.decision.probability(one.read(rows)[0]) for one in replicas])
    _warn_if_unlike(decision.probability(rows), chances)
    noise = np.quantile(np.std([decision.probability(rows), *chances[1::2]], axis=0), 0.75)
    return Replicas(tuple(replicas), _spread(decision, rows), float(noise))


def _warn_if_unlike(ours: Floats, theirs: Floats) -> None:
    """A true refit is no further from the model than from another refit."""
    if len(theirs) < 2:
        return
    from_model, between = np.abs(theirs - ours).mean(), np.abs(np.diff(theirs, axis=0)).mean()
    if from_model > _UNLIKE * between > 0:
        warn(
            f"The replicas differ from the model by {from_model:.2g} on average, but from each "
            f"other by only {between:.2g}. Check that they were fitted as it was: to the same "
            "rows, labels and weights, with the same settings."
        )


def _decision_like(
    model: Any,
    decision: Decision,
    space: ActionSpace,
    table: pd.DataFrame,
    options: ModelOptions | None,
    also: Mapping[str, Cells],
) -> Decision:
    goal = decision.desired, decision.threshold
    policy = decision.policy.file if decision.policy else None
    own = load_decision(model, table, *goal, options, also=also, policy=policy)
    if decision.policy is None or own.columns == decision.columns:
        return replace(own, policy=decision.policy)
    return bind_with_policy(space.actions, own, table, decision.policy.file)[1]


def _replica(
    own: Decision, decision: Decision, space: ActionSpace, rows: Floats, given: pd.DataFrame
) -> Replica:
    if len(own.members) != len(decision.members):
        raise ModelError(
            f"It holds {len(own.members)} model(s) where {len(decision.members)} must accept. "
            "Give each replica as a list, with one model for each."
        )
    replica = Replica(own, _sources(own.all_columns, space.schema.columns))
    values, usable = replica.read(rows)
    checked = np.flatnonzero(usable)[:_ROWS_CHECKED]
    own.check_against_live(given.iloc[checked], values[checked])
    trees_only = replace(own, members=tuple(replace(one, live=None) for one in own.members))
    return Replica(trees_only, replica.sources, _spread(own, values))


def _sources(
    its: Sequence[Column], ours: Sequence[Column]
) -> tuple[tuple[int, Column, Column], ...] | None:
    if tuple(its) == tuple(ours[: len(its)]):
        return None
    names, sources = [column.name for column in ours], []
    for column in its:
        name = match_name(column.name, names)
        if name is None:
            raise ModelError(f"It reads {column.name!r}, which the model does not.")
        place = names.index(name)
        if column.is_text != ours[place].is_text:
            raise ModelError(f"It and the model differ on whether {name!r} holds text or numbers.")
        sources.append((place, ours[place], column))
    return tuple(sources)


def _spread(decision: Decision, rows: Floats) -> float:
    return float(np.std(lead_of(decision, rows))) or 1.0
