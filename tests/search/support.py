"""Tiny grids of whole numbers, on which the right answer can be seen by eye."""

import pandas as pd
from sklearn.tree import DecisionTreeClassifier

import treecourse as tc

GRID = pd.DataFrame([(a, b) for a in range(11) for b in range(11)], columns=["a", "b"], dtype=float)


def tree_for(X, accepted):
    return DecisionTreeClassifier(random_state=0).fit(X, accepted)


def verified(model, actions, reference, row, path, **options):
    """The plan, once its case file has passed `verify` with the model."""
    plan = tc.Explainer(model, {"default": "fixed"} | actions, reference, True).recourse(
        row, **options
    )
    plan.save(path / "case.json")
    result = tc.verify(path / "case.json", model)
    assert result.ok, result
    return plan
