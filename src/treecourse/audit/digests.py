"""Digests of an audit's inputs. They are of the values read, whatever file or frame held them."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from treecourse.actions.space import ActionSpace
from treecourse.advice.advisor import Advisor
from treecourse.arrays import Floats, Longs
from treecourse.audit.record import Inputs, Tallied, json_digest
from treecourse.cases.snapshot import actions_of, columns_of
from treecourse.errors import OptionError
from treecourse.models.decision import Decision
from treecourse.tables.json_values import strict

_ROW_BYTES = 16


def row_digests(rows: Floats, positions: Longs) -> np.ndarray:
    """One for each encoded row, with its number. A table's is their sum, in any order of work."""
    numbered = _canonical(np.column_stack([positions + 1, rows]))
    lines = numbered.view(f"V{8 * numbered.shape[1]}").ravel().tolist()
    return np.array([hashlib.sha256(line).digest()[:_ROW_BYTES] for line in lines], object)


def digest_sums(digests: Sequence[bytes], groups: dict[int, np.ndarray]) -> Counter[Any]:
    """By grouping and group."""
    words = np.frombuffer(b"".join(digests), ">u4").reshape(-1, _ROW_BYTES // 4).astype(np.uint64)
    sums = Counter[Any]()
    for grouping, codes in groups.items():
        totals = np.zeros((codes.max(initial=0) + 1, words.shape[1]), np.uint64)
        for word, total in zip(words.T, totals.T, strict=True):
            np.add.at(total, codes, word)
        for code, own in enumerate(totals.tolist()):
            sums[grouping, code] = sum(word << 32 * n for n, word in enumerate(reversed(own)))
    return sums


def sum_text(total: int) -> str:
    return f"{total % 256**_ROW_BYTES:0{2 * _ROW_BYTES}x}"


def model_digest(decision: Decision, threshold: float | None = 0.5) -> str:
    """The fingerprint that the model would have at this cutoff, without any policy."""
    members = decision.members
    with suppress(OptionError):  # a multiclass booster takes no cutoff, so it has none to leave out
        members = tuple(replace(m, goal=replace(m.goal, threshold=threshold)) for m in members)
    columns = tuple(
        replace(one, levels=tuple(x for x in one.levels or () if x not in one.named_levels))
        if one.named_levels
        else one
        for one in decision.columns
    )
    return Decision(columns, members, decision.desired).fingerprint


def reference_digest(space: ActionSpace) -> str:
    return hashlib.sha256(_canonical(space.reference).tobytes()).hexdigest()


def inputs_of(advisor: Advisor, tallied: Sequence[Tallied]) -> Inputs:
    space, decision, (everyone, *groups) = advisor.space, advisor.decision, tallied
    return Inputs(
        model=model_digest(decision),
        actions=json_digest(strict(actions_of(space))),
        policy=decision.policy.file.fingerprint if decision.policy else None,
        reference=reference_digest(space),
        applicants=everyone.digest,
        groups=json_digest([[g.column, g.group, g.digest] for g in groups]) if groups else None,
        layout=json_digest(
            [[c.name, c.levels if c.is_text else None] for c in space.schema.columns]
        ),
        columns=strict(columns_of(space, advisor.table))[: len(decision.columns)],
        desired_position=decision.members[0].goal.position,
    )


def _canonical(values: Floats) -> Floats:
    """With one kind of zero and one of NaN."""
    return np.ascontiguousarray(np.where(np.isnan(values), np.nan, values + 0.0), "<f8")
