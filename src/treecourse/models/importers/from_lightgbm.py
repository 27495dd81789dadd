"""LightGBM: wrappers, boosters and their text."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from treecourse.arrays import Floats, Longs, floats, offsets
from treecourse.errors import ModelError
from treecourse.models import links
from treecourse.models.decision_rules import (
    Binary,
    DecisionRule,
    OneVersusRest,
    Regression,
    Softmax,
)
from treecourse.models.float_boundaries import below
from treecourse.models.imported import ImportedModel, checked_rounds, plain_chains, plain_values
from treecourse.models.importers import size_limits as limits
from treecourse.models.importers.lightgbm_labels import LightGBMLabeller
from treecourse.models.importers.node_arrays import (
    Damaged,
    NodeArrays,
    assemble,
    bitset_members,
    set_cuts,
)
from treecourse.models.live import BoosterPredictor, Predictor
from treecourse.models.options import ModelOptions
from treecourse.models.pipelines.folding import numeric_pieces, reroute
from treecourse.models.pipelines.steps import Blank, Chain
from treecourse.models.sums import by_output, make_sums

Fields = dict[str, str]

_ZERO = float(np.float32(1e-35))  # LightGBM reads anything this small as 0
_IS_CATEGORICAL, _DEFAULT_LEFT = 1, 2
_NOTHING_MISSING, _ZERO_MISSING, _NAN = 0, 1, 2
_PLAIN = {
    *("regression", "regression_l1", "huber", "fair", "quantile", "mape"),
    *("lambdarank", "rank_xendcg", "custom"),
}
_EXPONENTIAL = {"poisson", "gamma", "tweedie"}


def from_object(model: Any, options: ModelOptions) -> ImportedModel:
    is_wrapper = hasattr(model, "set_params")
    if not (is_wrapper or hasattr(model, "model_to_string")):
        raise ModelError(f"A {type(model).__name__} is not a LightGBM model.")
    if is_wrapper and getattr(model, "_Booster", None) is None:
        raise ModelError(f"The {type(model).__name__} has not been fitted.")
    booster = model.booster_ if is_wrapper else model
    text = booster.model_to_string(num_iteration=None if options.rounds is None else -1)
    kind = (
        ("classifier" if hasattr(model, "predict_proba") else "regressor") if is_wrapper else None
    )
    imported = from_text(text, options, kind)
    arguments = {} if options.rounds is None else {"num_iteration": options.rounds}
    names = tuple(booster.feature_name())
    # A frame lets LightGBM find the codes of its categories by itself.
    if not (booster.pandas_categorical or hasattr(model, "feature_names_in_")):
        names = ()
    predictor = (Predictor if is_wrapper else BoosterPredictor)(model, names or None, arguments)
    classes = plain_values(model.classes_) if kind == "classifier" else imported.classes
    return replace(imported, predictor=predictor, classes=classes)


def from_text(text: str, options: ModelOptions, kind: str | None = None) -> ImportedModel:
    header, entries, footer = _sections(text)
    n_outputs = int(header.get("num_tree_per_iteration", header["num_class"]))
    if n_outputs < 1 or n_outputs != int(header["num_class"]) or len(entries) % n_outputs:
        raise Damaged("its trees do not match its number of classes")
    if options.rounds is not None:
        entries = entries[: n_outputs * checked_rounds(options.rounds, len(entries) // n_outputs)]
    width = int(header["max_feature_idx"]) + 1
    nodes, values, missing_type, members = _nodes(entries)
    trees, kept = assemble(nodes, width)
    if len(kept) < len(values):
        raise Damaged("a tree has nodes that nothing leads to")
    zero_splits = np.flatnonzero(missing_type[kept] == _ZERO_MISSING)
    if len(zero_splits):
        trees = reroute(trees, [(zero_splits, numeric_pieces(Chain(0, (Blank(-_ZERO, _ZERO),))))])
    leaf = by_output(trees, values[kept], np.arange(len(entries)) % n_outputs, n_outputs)
    divisor = len(entries) // n_outputs if "average_output" in header else 1
    rule = _decision_rule(header.get("objective", "custom"), kind, n_outputs)
    return ImportedModel(
        library="LightGBM",
        names=_names(header["feature_names"].split(" "), width),
        width=width,
        chains=plain_chains(width),
        labeller=LightGBMLabeller.read(
            header["feature_infos"].split(" "),
            _label_lists(footer),
            width,
            nodes.column[members[0]],
            members[1],
        ),
        sums=make_sums(trees, leaf, 0.0, divisor=divisor),
        rule=rule,
        classes=None if isinstance(rule, Regression) else tuple(range(max(2, n_outputs))),
        takes_rounds=True,
        takes_offset=True,
        trained_with_gaps=frozenset(nodes.column[missing_type == _NAN].tolist()),
    )


def _sections(text: str) -> tuple[Fields, list[Fields], str]:
    body, end, footer = text.partition("\nend of trees")
    if not end:  # before version 2.2
        body, end, footer = text.partition("\nfeature importances:")
    if not end:
        raise Damaged("it ends before its last tree")
    if "\nparameters:" in footer and "\nend of parameters" not in footer:
        raise Damaged("it ends before the labels of its categories")
    first, *blocks = body.split("\nTree=")
    limits.within(len(blocks), limits.MAX_TREES, "trees")
    header = _fields(first)
    announced = len(header["tree_sizes"].split()) if "tree_sizes" in header else len(blocks)
    if [int(block[: block.index("\n")]) for block in blocks] != list(range(announced)):
        raise Damaged(f"it announces {announced} trees, but some are missing or repeated")
    return header, [_fields(block) for block in blocks], footer


def _fields(block: str) -> Fields:
    parts = (line.strip(" \t").partition("=") for line in block.split("\n"))
    return {key: value for key, _, value in parts}


def _label_lists(footer: str) -> list[list[Any]] | None:
    """The labels of each pandas category, or None if the file does not say."""
    match = re.search(r"^pandas_categorical:(.*)", footer, re.MULTILINE)
    return None if match is None else json.loads(match[1]) or []


def _names(names: list[str], width: int) -> tuple[str, ...] | None:
    is_made_up = len(names) == width and all(n == f"Column_{i}" for i, n in enumerate(names))
    return None if is_made_up else tuple(names)


def _decision_rule(objective: str, kind: str | None, n_outputs: int) -> DecisionRule:
    name, *words = objective.split()
    settings = dict(word.partition(":")[::2] for word in words)
    steepness = float(settings.get("sigmoid", 1))
    if not 0 < steepness < math.inf:
        raise Damaged("its sigmoid is not a positive number")
    if n_outputs > 1:
        if name in ("multiclass", "multiclassova") and kind != "regressor":
            return Softmax() if name == "multiclass" else OneVersusRest(steepness)
    elif name in ("binary", "cross_entropy", "xentropy"):
        link = links.Logistic(steepness)
        unit = "log-odds" if steepness == 1 else "raw score"
        return Regression(link.second) if kind == "regressor" else Binary(link, unit)
    elif kind != "classifier":
        if name in _PLAIN:
            return Regression(links.signed_square if "sqrt" in settings else links.identity)
        if name in _EXPONENTIAL or name == "cross_entropy_lambda":
            return Regression(links.exp if name in _EXPONENTIAL else links.softplus)
    advice = " Train it with objective='multiclass' or 'multiclassova'." * (n_outputs > 1)
    if n_outputs == 1 and name in _PLAIN | _EXPONENTIAL:
        advice = (
            " Its output is a score, not a probability: pass model.booster_, with desired as "
            "'high' or 'low' and the score to reach as the threshold (0 for even log-odds)."
        )
    raise ModelError(
        f"The LightGBM objective {name[:40]!r} is not supported in a {kind or 'model'} with "
        f"{n_outputs} output{'s' * (n_outputs > 1)}.{advice}"
    )


def _joined(entries: Sequence[Fields], key: str, lengths: Longs, kind: Any = np.int64) -> Any:
    parts = [e[key].split() if n else [] for e, n in zip(entries, lengths, strict=True)]
    if [len(part) for part in parts] != lengths.tolist():
        raise Damaged(f"the {key} of a tree do not match its number of leaves")
    return np.array([word for part in parts for word in part], kind)


def _nodes(entries: list[Fields]) -> tuple[NodeArrays, Floats, Longs, tuple[Longs, Longs]]:
    """Each tree's splits followed by its leaves, their values, what each split reads as
    missing, and the (node, code) pairs of their categories."""
    if any(entry.get("is_linear", "0") != "0" for entry in entries):
        raise ModelError("LightGBM's linear trees are not supported. Train with linear_tree=False.")
    n_leaves = np.array([entry["num_leaves"] for entry in entries], np.int64)
    leaf_values = _joined(entries, "leaf_value", n_leaves, np.float64)
    n_splits = n_leaves - 1
    is_leaf = np.repeat(
        np.tile([False, True], len(entries)), np.column_stack([n_splits, n_leaves]).ravel()
    )
    splits, first_leaf = np.flatnonzero(~is_leaf), np.repeat(n_splits, n_splits)

    def spread(values: Any, places: Any = splits) -> Any:
        spread = np.zeros(len(is_leaf), values.dtype)
        spread[places] = values
        return spread

    left, right = (_joined(entries, f"{side}_child", n_splits) for side in ("left", "right"))
    if (np.maximum(left, right) >= first_leaf).any():
        raise Damaged("a tree has a child out of range")
    left, right = (np.where(child < 0, first_leaf + ~child, child) for child in (left, right))
    flags = _joined(entries, "decision_type", n_splits)
    threshold = _joined(entries, "threshold", n_splits, np.float64)
    if ((flags < 0) | (flags > 11)).any():
        raise Damaged("a split is of an unknown type")
    is_set, missing_type = flags & _IS_CATEGORICAL > 0, flags >> 2
    missing_left = np.where(
        missing_type == _NOTHING_MISSING, threshold >= 0, flags & _DEFAULT_LEFT > 0
    )
    tree = np.repeat(np.arange(len(entries)), n_splits)
    members = _members(entries, splits[is_set], tree[is_set], threshold[is_set])
    set_node, cuts = set_cuts(*members, lambda codes: np.where(codes == 0, -1.0, below(codes)))
    nodes = NodeArrays(
        n_splits + n_leaves,
        is_leaf,
        spread(_joined(entries, "split_feature", n_splits)),
        spread(np.where(is_set, right, left)),  # LightGBM sends a set left, and `set_cuts` right
        spread(np.where(is_set, left, right)),
        spread(missing_left | is_set),
        np.concatenate([splits[~is_set], set_node]),
        np.concatenate([_cuts(threshold[~is_set]), cuts]),
    )
    missing_type[is_set & (missing_type == _ZERO_MISSING)] = _NOTHING_MISSING  # 0 is a code there
    return nodes, spread(leaf_values, is_leaf), spread(missing_type), members


def _cuts(thresholds: Floats) -> Floats:
    is_tiny = (thresholds >= -_ZERO) & (thresholds < _ZERO)
    return floats(np.where(is_tiny, np.where(thresholds < 0, below(-_ZERO), _ZERO), thresholds))


def _members(entries: list[Fields], node: Longs, tree: Longs, index: Floats) -> tuple[Longs, Longs]:
    """A categorical split's threshold is the index of a bit set within its tree."""
    nodes, codes = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    start = offsets(np.bincount(tree, minlength=len(entries)))
    for number in np.unique(tree):
        own = slice(start[number], start[number + 1])
        bounds = np.array(entries[number]["cat_boundaries"].split(), np.int64)
        words = np.array(entries[number]["cat_threshold"].split(), np.uint32)
        if not (
            bounds[0] == 0
            and bounds[-1] == len(words)
            and (np.diff(bounds) >= 0).all()
            and np.isin(index[own], np.arange(len(bounds) - 1)).all()
        ):
            raise Damaged(f"the categories of tree {number} do not match its splits")
        for split, which in zip(node[own], index[own].astype(np.int64), strict=True):
            codes.append(bitset_members(words[bounds[which] : bounds[which + 1]]))
            nodes.append(np.full(len(codes[-1]), split))
    return np.concatenate(nodes), np.concatenate(codes)
