"""Boosting scikit-learn's trees on the loan book, saved in XGBoost's JSON layout.

XGBoost itself is no dependency, yet its files are what most users bring.
"""

from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeRegressor

from treecourse.arrays import Floats
from treecourse.demo.book import HOUSING, SAVINGS, TARGET

# Whether more of a feature raises the risk (1) or lowers it (-1), as lenders' models are bound to.
FEATURES = {
    "income": -1,
    "debt_payments": 1,
    "debt_ratio": 1,
    "loan_amount": 1,
    "savings": -1,
    "housing": -1,
    "cards": 1,
    "cards_with_balance": 1,
    "card_use": 1,
    "late_payments": 1,
    "months_since_late": -1,
    "months_employed": -1,
    "history_months": -1,
}
LEVELS = {"savings": SAVINGS, "housing": HOUSING}

_ROUNDS = 100
_LEARNING_RATE = 0.08
_NO_PARENT = 2**31 - 1


def train_model(book: pd.DataFrame, seed: int) -> dict[str, Any]:
    """The contents of a model file that gives the probability of default."""
    trees = [_tree_layout(number, tree) for number, tree in enumerate(boost(book, seed)[0])]
    model = {
        "cats": _category_layout(),
        "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(len(trees))},
        "iteration_indptr": list(range(len(trees) + 1)),
        "tree_info": [0] * len(trees),
        "trees": trees,
    }
    learner = {
        "attributes": {},
        "feature_names": list(FEATURES),
        "feature_types": ["c" if name in LEVELS else "float" for name in FEATURES],
        "gradient_booster": {"model": model, "name": "gbtree"},
        "learner_model_param": {
            "base_score": "[5E-1]",
            "boost_from_average": "0",
            "num_class": "0",
            "num_feature": str(len(FEATURES)),
            "num_target": "1",
        },
        "objective": {"name": "binary:logistic", "reg_loss_param": {"scale_pos_weight": "1"}},
    }
    return {"learner": learner, "version": [3, 2, 0]}


def boost(book: pd.DataFrame, seed: int) -> tuple[list[Any], Floats]:
    """Trees from Newton steps on the log loss, and the margins that they give the book."""
    ranks = {name: book[name].map(levels.index) for name, levels in LEVELS.items()}
    rows = book.assign(**ranks)[list(FEATURES)].to_numpy(np.float32)
    defaulted, margin = book[TARGET].to_numpy(), np.zeros(len(book))
    rng, trees = np.random.RandomState(seed), []
    for _ in range(_ROUNDS):
        risk = 1 / (1 + np.exp(-margin))
        curvature = np.maximum(risk * (1 - risk), 0.01)
        learner = DecisionTreeRegressor(
            max_depth=4,
            min_samples_leaf=25,
            max_features=0.5,
            monotonic_cst=list(FEATURES.values()),
            random_state=rng,
        )
        learner.fit(rows, (defaulted - risk) / curvature, sample_weight=curvature)
        margin += _LEARNING_RATE * learner.predict(rows)
        trees.append(learner.tree_)
    return trees, margin


def _tree_layout(number: int, tree: Any) -> dict[str, Any]:
    # XGBoost takes a right child to follow its left one, so the nodes go breadth first.
    order, parents = [0], [_NO_PARENT]
    for place, node in enumerate(order):
        if tree.children_left[node] >= 0:
            order += [tree.children_left[node], tree.children_right[node]]
            parents += [place, place]
    is_leaf = tree.children_left[order] < 0
    left = np.where(is_leaf, -1, 2 * np.cumsum(~is_leaf) - 1)
    columns, cuts = np.where(is_leaf, 0, tree.feature[order]), tree.threshold[order]
    values = _LEARNING_RATE * tree.value[order, 0, 0]
    names = list(FEATURES)
    to_right = {
        place: [code for code in range(len(levels)) if code > cuts[place]]
        for place in np.flatnonzero(~is_leaf).tolist()
        if (levels := LEVELS.get(names[columns[place]]))
    }
    sizes = [len(codes) for codes in to_right.values()]
    return {
        "base_weights": values.round(6).tolist(),
        "categories": [code for codes in to_right.values() for code in codes],
        "categories_nodes": list(to_right),
        "categories_segments": [0, *accumulate(sizes)][:-1],
        "categories_sizes": sizes,
        "default_left": [1] * len(order),
        "id": number,
        "left_children": left.tolist(),
        "loss_changes": [0.0] * len(order),
        "parents": parents,
        "right_children": np.where(is_leaf, -1, left + 1).tolist(),
        "split_conditions": np.where(is_leaf, values, cuts).round(6).tolist(),
        "split_indices": columns.tolist(),
        "split_type": [int(place in to_right) for place in range(len(order))],
        "sum_hessian": tree.weighted_n_node_samples[order].round(3).tolist(),
        "tree_param": {
            "num_deleted": "0",
            "num_feature": str(len(FEATURES)),
            "num_nodes": str(len(order)),
            "size_leaf_vector": "1",
        },
    }


def _category_layout() -> dict[str, Any]:
    every = [LEVELS.get(name, ()) for name in FEATURES]
    return {
        "enc": [
            {
                "offsets": [0, *accumulate(map(len, levels))] if levels else [],
                "values": list("".join(levels).encode()),
            }
            for levels in every
        ],
        "feature_segments": [0, *accumulate(map(len, every))],
        "sorted_idx": [levels.index(level) for levels in every for level in sorted(levels)],
    }
