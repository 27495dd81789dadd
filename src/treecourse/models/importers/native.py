"""The forests that treecourse trains itself, and their pickle-free file."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from treecourse.arrays import LARGEST, Floats, Ints, floats, ints
from treecourse.columns import UNSEEN, Column
from treecourse.errors import ModelError
from treecourse.files import FilePath, write_text
from treecourse.models.decision_rules import RefinedVote, Shares
from treecourse.models.imported import ImportedModel, KnownLabels, plain_chains, plain_values
from treecourse.models.importers.node_arrays import (
    Damaged,
    NodeArrays,
    assemble,
    real_numbers,
    whole_numbers,
)
from treecourse.models.live import Predictor
from treecourse.models.pipelines.steps import Chain, Codes, Domain, Lookup, Step
from treecourse.models.sums import Sums, make_sums
from treecourse.trees import LEAF, Trees, join_trees

FORMAT = "treecourse-model"
VERSION = 2  # adds "refined". A model without it is written as version 1, which 0.1 reads too


class Refinement(NamedTuple):
    """A forest's trees grown further, which give its scores but have no say in its decisions."""

    trees: Trees
    share: Floats  # [nodes] of classes[1]


@dataclass(frozen=True, eq=False)
class VotingForest:
    """Each tree casts one vote, and the probability of a class is its share of the votes."""

    columns: Sequence[Column]
    classes: Sequence[Any]  # two labels
    trees: Trees
    vote: Ints  # [nodes] the position of the class that a leaf votes for
    tie_class: int  # the position that wins a tied vote
    share: Floats | None = None  # [nodes] for a single tree, P(classes[1]) in place of the vote
    refined: Refinement | None = None


def save_voting_forest(forest: VotingForest, path: FilePath) -> None:
    write_text(path, json.dumps(_document(forest), allow_nan=False, separators=(",", ":")) + "\n")


def from_voting_forest(forest: VotingForest, owner: Any = None) -> ImportedModel:
    """`owner` is the estimator that gave the forest, if any."""
    names = tuple(column.name for column in forest.columns)
    return from_document(_document(forest), None if owner is None else Predictor(owner, names))


def _document(forest: VotingForest) -> dict[str, Any]:
    document = {
        "format": FORMAT,
        "version": 1 if forest.refined is None else VERSION,
        "columns": [_column_entry(column) for column in forest.columns],
        "classes": list(plain_values(forest.classes)),
        "tie_class": int(forest.tie_class),
        **_trees_entry(forest.trees, forest.share),
        "vote": ints(np.where(forest.trees.column == LEAF, forest.vote, 0)).tolist(),
    }
    if forest.refined is not None:
        document["refined"] = _trees_entry(*forest.refined)
    return document


def _trees_entry(trees: Trees, share: Floats | None) -> dict[str, Any]:
    return {
        "start": trees.start.tolist(),
        "column": trees.column.tolist(),
        "left": trees.left.tolist(),
        "right": trees.right.tolist(),
        "missing_left": ints(trees.missing_left).tolist(),
        "cut_start": trees.cut_start.tolist(),
        "cuts": np.clip(trees.cuts, -LARGEST, LARGEST).tolist(),
        "share": None if share is None else np.where(trees.column == LEAF, share, 0.0).tolist(),
    }


def _column_entry(column: Column) -> dict[str, Any]:
    return {
        "name": column.name,
        "levels": None if column.levels is None else list(plain_values(column.levels)),
        "allows_missing": bool(column.allows_missing),
        "allows_unseen": bool(column.allows_unseen),
        "low": max(float(column.low), -LARGEST),
        "high": min(float(column.high), LARGEST),
    }


def from_document(document: dict[str, Any], predictor: Predictor | None = None) -> ImportedModel:
    if document["version"] not in range(1, VERSION + 1):
        raise ModelError(
            f"The model file has format version {str(document['version'])[:20]}, and this release "
            f"reads up to {VERSION}. Upgrade treecourse."
        )
    columns = [_column(entry) for entry in document["columns"]]
    trees, kept = assemble(_nodes(document), len(columns))
    second, tie_class = _second_shares(document, trees, kept), int(document["tie_class"])
    is_refined = document["version"] > 1 and document["refined"] is not None
    if is_refined:
        sums = _refined_sums(document, trees, second, len(columns))
    else:
        sums = make_sums(trees, [1 - second, second], 0.0, divisor=len(trees.start) - 1)
    unit = "share of votes" if document["share"] is None else "probability"
    return ImportedModel(
        library="treecourse",
        names=tuple(column.name for column in columns),
        width=len(columns),
        chains=plain_chains(len(columns)),
        unread=tuple(Chain(place, (_guard(column),)) for place, column in enumerate(columns)),
        labeller=partial(_label_steps, columns),
        last_steps=(),
        sums=sums,
        rule=RefinedVote(tie_class) if is_refined else Shares(tie_class, unit),
        classes=_labels(document["classes"]),
        predictor=predictor,
        notes=("refined scores",) * is_refined,
    )


def _refined_sums(document: dict[str, Any], voting: Trees, vote: Floats, width: int) -> Sums:
    """Laid out as `RefinedVote` reads them."""
    trees, kept = assemble(_nodes(document["refined"]), width)
    share = real_numbers(document["refined"]["share"])
    if (
        document["share"] is not None
        or len(trees.start) != len(voting.start)
        or len(share) != len(document["refined"]["column"])
        or not ((share >= 0) & (share <= 1)).all()
    ):
        raise Damaged("its refined scores do not match its trees")
    leaf = np.zeros((4, len(vote) + len(kept)))
    leaf[:2, : len(vote)], leaf[2:, len(vote) :] = (1 - vote, vote), (1 - share[kept], share[kept])
    return make_sums(join_trees([voting, trees]), leaf, 0.0, divisor=len(trees.start) - 1)


def _labels(values: Any) -> tuple[Any, ...]:
    if not (
        isinstance(values, list)
        and all(isinstance(value, str) or math.isfinite(value) for value in values)
        and len(set(values)) == len(values)
    ):
        raise Damaged("a list of labels holds repeats or something else")
    return tuple(values)


def _column(entry: dict[str, Any]) -> Column:
    flags = entry["allows_missing"], entry["allows_unseen"]
    low, high = real_numbers([entry["low"], entry["high"]]).tolist()
    if not (isinstance(entry["name"], str) and {*map(type, flags)} == {bool} and low <= high):
        raise Damaged("the description of a column has the wrong form")
    levels = None if entry["levels"] is None else _labels(entry["levels"])
    return Column(entry["name"], levels, *flags, low, high)


def _nodes(document: dict[str, Any]) -> NodeArrays:
    start, column, left, right, missing_left, cut_start = (
        whole_numbers(document[key])
        for key in ("start", "column", "left", "right", "missing_left", "cut_start")
    )
    cuts = real_numbers(document["cuts"])
    for bounds, end in ((start, len(column)), (cut_start, len(cuts))):
        if bounds[0] != 0 or bounds[-1] != end or bounds.max() > end or (np.diff(bounds) < 0).any():
            raise Damaged("its offsets do not match its arrays")
    root = np.repeat(start[:-1], np.diff(start))
    cut_node = np.repeat(np.arange(len(column)), np.diff(cut_start))
    if (np.diff(cuts)[np.diff(cut_node) == 0] < 0).any():
        raise Damaged("the cuts of a split are out of order")
    return NodeArrays(
        np.diff(start),
        column == LEAF,
        column,
        left - root,
        right - root,
        missing_left != 0,
        cut_node,
        cuts,
    )


def _second_shares(document: dict[str, Any], trees: Trees, kept: Any) -> Floats:
    vote, tie_class = whole_numbers(document["vote"]), document["tie_class"]
    if (
        len(vote) != len(document["column"])
        or not np.isin([*np.unique(vote), tie_class], (0, 1)).all()
    ):
        raise Damaged("a vote is not for one of its two classes")
    if document["share"] is None:
        return floats(vote[kept])
    share = real_numbers(document["share"])[kept]
    implied = np.where(share == 0.5, tie_class, share > 0.5)
    sound = (implied == vote[kept]) & (share >= 0) & (share <= 1)
    if len(trees.start) != 2 or not sound[trees.column == LEAF].all():
        raise Damaged("its probabilities do not match its votes")
    return share


def _guard(column: Column) -> Step:
    """The step that rejects what the column cannot hold."""
    if column.levels is None or (column.allows_unseen and not column.is_text):
        return Domain(column.allows_missing, column.low, column.high)
    return Lookup(
        {level: place for place, level in enumerate(column.levels)},
        column.codes,
        UNSEEN if column.allows_unseen else None,
        math.nan if column.allows_missing else None,
    )


def _label_steps(columns: Sequence[Column], _: Sequence[KnownLabels]) -> dict[int, Step]:
    return {
        place: _guard(column) if column.is_text else Codes(column.levels)
        for place, column in enumerate(columns)
        if column.levels is not None
    }
