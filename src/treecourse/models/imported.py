"""What every importer gives: one model, not yet tied to a reference or a desired class."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from treecourse.arrays import Floats, builtin
from treecourse.columns import Level
from treecourse.errors import OptionError
from treecourse.models.decision_rules import DecisionRule
from treecourse.models.importers.node_arrays import Damaged
from treecourse.models.live import Predictor
from treecourse.models.pipelines.running import Preprocessing
from treecourse.models.pipelines.steps import ANY_NUMBER, Chain, Step
from treecourse.models.pipelines.trials import Trials
from treecourse.models.sums import Sums


class KnownLabels(NamedTuple):
    """What is known of a feature's categories from outside the model."""

    name: str
    cells: pd.Series | None  # its column in the reference, unless a pipeline has changed it
    labels: tuple[Level, ...] | None  # from the user's options


# Gives the step from labels to codes for each feature that the trees read as a category.
Labeller = Callable[[Sequence[KnownLabels]], dict[int, Step]]


class PendingSteps(NamedTuple):
    """The steps before a model, kept until there is a reference to run them on."""

    steps: tuple[Any, ...]
    is_parsed: bool  # all are known, so the model's chains hold unless its inputs are narrow
    # As in the model behind the steps:
    names: tuple[str, ...] | None
    width: int
    chains: tuple[Chain, ...]
    unread: tuple[Chain, ...]


class Probing(NamedTuple):
    """What it takes to tabulate the steps that could not be parsed."""

    steps: tuple[str, ...]
    preprocessing: Preprocessing
    trials: Sequence[Trials]  # by input
    touched: frozenset[int]  # the inputs that reach such a step
    unlimited: frozenset[int] = frozenset()  # those refused, if at all, only in a combination


@dataclass(frozen=True, eq=False, kw_only=True)
class ImportedModel:
    """A value goes down its chain, then through the labeller's step, then through `last_steps`."""

    library: str
    names: tuple[str, ...] | None  # of the raw columns
    width: int  # 0 while only pending steps know it
    chains: tuple[Chain, ...]  # one per feature of the trees
    unread: tuple[Chain, ...] = ()  # these reach no tree, but can reject a value
    labeller: Labeller | None = None
    last_steps: tuple[Step, ...] = (ANY_NUMBER,)
    sums: Sums
    rule: DecisionRule
    classes: tuple[Any, ...] | None  # None for a regressor
    predictor: Predictor | None = None  # None for a file
    notes: tuple[str, ...] = ()  # for the description, such as "calibrated"
    # The models that an average is made of, each over the same inputs. Only they are then matched.
    parts: tuple["ImportedModel", ...] = ()
    takes_rounds: bool = False
    takes_offset: bool = False
    may_hide_missing: bool = False  # an XGBoost file, which does not record `missing=`
    trained_with_gaps: frozenset[int] = frozenset()  # the features known to have had missing values
    tree_word: str = "tree"  # what its owner calls each of the trees
    weights: Floats | None = None  # [outputs, features] of a linear model, which has no trees yet
    in_points: "ImportedModel | None" = None  # a scorecard, as judged by its own points
    has_saved_steps: bool = False  # those of the options are in place
    pending: PendingSteps | None = None
    probing: Probing | None = None

    def __post_init__(self) -> None:
        if self.names is not None and len(self.names) != self.width:
            raise Damaged(f"it has {len(self.names)} names for {self.width} features")
        if self.names is not None and len(set(self.names)) < self.width:
            raise Damaged("two of its features have the same name")
        if self.classes is not None and not (
            len(set(self.classes))
            == len(self.classes)
            == max(2, len(self.sums.leaf) // self.rule.layers)
        ):
            raise Damaged("its class labels do not match its outputs")

    @property
    def description(self) -> str:
        if self.parts:
            libraries = " and ".join(dict.fromkeys(part.library for part in self.parts))
            size = f"average of {len(self.parts)} model{'s' * (len(self.parts) > 1)}"
            return ", ".join([size, libraries, *self.notes])
        n_trees = self.sums.n_trees // self.rule.layers
        size = f"{n_trees:,} {self.tree_word}{'' if n_trees == 1 else 's'}"
        return ", ".join([self.library, *[size] * (self.weights is None), *self.notes])


def plain_chains(width: int) -> tuple[Chain, ...]:
    return tuple(map(Chain, range(width)))


def plain_values(values: Any) -> tuple[Any, ...]:
    """Python's own numbers and strings in place of NumPy's."""
    return tuple(map(builtin, values))


def checked_rounds(rounds: int, available: int) -> int:
    if rounds > available:
        raise OptionError(f"rounds is {rounds}, but the model has only {available}.")
    return int(rounds)
