"""How the demo's model was trained, and stand-ins for its retraining."""

from typing import Any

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
SETTINGS: dict[str, Any] = {
    "n_estimators": 70,
    "max_depth": 4,
    "learning_rate": 0.11,
    "min_child_weight": 5,
    "colsample_bynode": 0.5,
    "monotone_constraints": FEATURES,
}


def look_alike() -> Any:
    """scikit-learn's booster with the nearest settings, since the demo runs without XGBoost."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    return HistGradientBoostingClassifier(
        max_iter=SETTINGS["n_estimators"],
        max_depth=SETTINGS["max_depth"],
        learning_rate=SETTINGS["learning_rate"],
        max_features=SETTINGS["colsample_bynode"],
        monotonic_cst=FEATURES,
        l2_regularization=1,
        min_samples_leaf=40,
    )
