"""The layout of the key `proof` in a case file."""

from dataclasses import dataclass
from typing import Annotated, Literal

from treecourse.verifier.validation import NumberRange


@dataclass(frozen=True)
class SavedComputed:
    """A column that the model works out, and the values of it that the model can score."""

    name: str
    program: list[str]
    low: float
    high: float
    allows_missing: bool
    infinities: list[Literal["inf", "-inf"]]


@dataclass(frozen=True)
class SavedScore:
    own_start: float
    rival_start: float
    divisor: Annotated[float, NumberRange(1e-18, 1e18)]
    in_float32: bool
    floors: list[float | Literal["inf", "-inf"]]  # for each segment of a policy, then in general
    trees: list[str]


@dataclass(frozen=True)
class SavedProof:
    computed: list[SavedComputed]
    scores: list[SavedScore]
    barred: list[list[int]]  # sets of moves, for an alternative
    steps: list[str]
