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

MODEL_FILE = Path(__file__).parents[1] / "src" / "treecourse" / "demo" / "model.json"

# Whether more of a feature raises the risk (1) or lowers it (-1), as lenders' models are bound to.
# Categories cannot be constrained (0).
FEATURES = {
    "income": -1,
    "debt_payments": 1,
    "debt_ratio": 1,
    "loan_amount": 1,
    "savings": 0,
    "housing": 0,
    "cards": 1,
    "cards_with_balance": 1,
    "card_use": 1,
    "late_payments": 1,
    "months_since_late": -1,
    "months_employed": -1,
    "history_months": -1,
}
LEVELS = {"savings": SAVINGS, "housing": HOUSING}


def train() -> xgboost.XGBClassifier:
    categories = {name: pd.CategoricalDtype(levels) for name, levels in LEVELS.items()}
    loans = pd.read_csv(io.StringIO(demo_tables()["train.csv"]), dtype=categories)
    model = xgboost.XGBClassifier(
        n_estimators=70,
        max_depth=4,
        learning_rate=0.11,
        min_child_weight=5,
        colsample_bynode=0.5,
        monotone_constraints=FEATURES,
        enable_categorical=True,
        random_state=7,
        n_jobs=1,
    )
    return model.fit(loans[list(FEATURES)], loans[TARGET])


if __name__ == "__main__":
    train().save_model(MODEL_FILE)
