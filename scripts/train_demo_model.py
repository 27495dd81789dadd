"""Train the model that `treecourse demo` ships, on the demo's own past loans.

Run this again after a change to the loan book. It needs XGBoost 3.1 or later, which saves the
labels of categories with the model.
"""

import io
from pathlib import Path

import pandas as pd
import xgboost

from treecourse.demo.book import HOUSING, SAVINGS, TARGET
from treecourse.demo.files import demo_tables
from treecourse.demo.training import FEATURES, SETTINGS

MODEL_FILE = Path(__file__).parents[1] / "src" / "treecourse" / "demo" / "model.json"

LEVELS = {"savings": SAVINGS, "housing": HOUSING}


def train() -> xgboost.XGBClassifier:
    categories = {name: pd.CategoricalDtype(levels) for name, levels in LEVELS.items()}
    loans = pd.read_csv(io.StringIO(demo_tables()["train.csv"]), dtype=categories)
    model = xgboost.XGBClassifier(
        **SETTINGS,
        enable_categorical=True,
        random_state=7,
        n_jobs=1,
    )
    return model.fit(loans[list(FEATURES)], loans[TARGET])


if __name__ == "__main__":
    train().save_model(MODEL_FILE)
