"""Compile the search into Numba's cache."""

import pandas as pd
from sklearn.tree import DecisionTreeClassifier

import treecourse as tc

if __name__ == "__main__":
    X = pd.DataFrame({"income": [1, 2, 3, 4]})
    model = DecisionTreeClassifier().fit(X, [0, 0, 1, 1])
    print(tc.Explainer(model, {"default": "any"}, X, desired=1).recourse(X.iloc[0]).status)
