"""A made-up book of consumer loans. No row describes a real person."""

import numpy as np
import pandas as pd

from treecourse.arrays import Floats

TARGET = "defaulted"
NEVER_LATE = 999
SAVINGS = ("none", "under 1000", "1000 to 5000", "over 5000")
HOUSING = ("renting", "with family", "mortgage", "owner")

_REGIONS = ("north", "east", "south", "west")
_REGION_SHARES = (0.3, 0.2, 0.2, 0.3)
_REGION_MEANS = np.array([0.25, -0.45, -0.1, 0.1])  # so that an audit has a gap to find


def loan_book(n_rows: int, seed: int) -> pd.DataFrame:
    """Borrowers, and whether each defaulted."""
    rng = np.random.default_rng(seed)
    region = rng.choice(len(_REGIONS), n_rows, p=_REGION_SHARES)
    age = np.clip(19 + rng.gamma(3.0, 7.0, n_rows), 19, 78).astype(np.int64)
    means = _REGION_MEANS[region] + (np.minimum(age, 55) - 38) / 25 + rng.normal(0, 0.85, n_rows)
    strain = rng.normal(0, 0.95, n_rows) - 0.35 * means
    book = pd.DataFrame(
        {
            "id": [f"P{number:05}" for number in range(1, n_rows + 1)],
            "region": np.array(_REGIONS)[region],
            "age": age,
            **_finances(rng, means, strain),
            **_cards(rng, strain),
            **_history(rng, age, strain),
        }
    )
    book[TARGET] = (rng.logistic(size=n_rows) < _log_odds_of_default(book)).astype(np.int64)
    return book


def _finances(rng: np.random.Generator, means: Floats, strain: Floats) -> dict[str, np.ndarray]:
    def noise(spread: float) -> Floats:
        return rng.normal(0, spread, len(means))

    income = _multiples(np.clip(2900 * np.exp(0.28 * means + noise(0.2)), 900, None), 10)
    debt = _multiples(income * 0.7 / (1 + np.exp(0.55 - 0.45 * strain + noise(0.55))), 5)
    return {
        "income": income,
        "debt_payments": debt,
        "debt_ratio": np.rint(debt / income * 1000) / 1000,
        "loan_amount": _multiples(np.clip(income * np.exp(1.2 + noise(0.5)), 2000, 50_000), 500),
        "savings": np.array(SAVINGS)[np.digitize(means - strain + noise(1.2), [-1.2, 0.3, 1.8])],
        "housing": np.array(HOUSING)[np.digitize(means + noise(1.0), [-0.1, 0.2, 1.5])],
    }


def _cards(rng: np.random.Generator, strain: Floats) -> dict[str, np.ndarray]:
    cards = 1 + rng.binomial(7, _share(0.3 * strain - 0.9))
    with_balance = rng.binomial(cards, _share(0.8 * strain + 0.8))
    use = 1 + np.rint(99 * _share(0.9 * strain - 0.2 + rng.normal(0, 0.9, len(strain))))
    return {
        "cards": cards,
        "cards_with_balance": with_balance,
        "card_use": np.where(with_balance > 0, use, 0).astype(np.int64),
    }


def _history(rng: np.random.Generator, age: np.ndarray, strain: Floats) -> dict[str, np.ndarray]:
    adult_months = (age - 18) * 12
    history = (adult_months * rng.beta(3, 2, len(age))).astype(np.int64)
    late = np.minimum(rng.poisson(np.exp(0.9 * strain - 0.7)), 9)
    since_late = np.minimum(1 + rng.exponential(30 / (1 + late)), np.minimum(history, 72))
    return {
        "late_payments": late,
        "months_since_late": np.where(late > 0, since_late, NEVER_LATE).astype(np.int64),
        "months_employed": (adult_months * rng.beta(1, 3.5, len(age))).astype(np.int64),
        "history_months": history,
    }


def _log_odds_of_default(book: pd.DataFrame) -> Floats:
    """Neither age nor region counts here; they act only through the other columns."""
    savings = book.savings.map(dict(zip(SAVINGS, (0.55, 0.1, -0.35, -0.8), strict=True)))
    housing = book.housing.map(dict(zip(HOUSING, (0.3, 0.15, -0.15, -0.4), strict=True)))
    odds = (
        -3.9
        + 3.0 * book.debt_ratio
        + 2.5 * (book.debt_ratio - 0.35).clip(lower=0)
        + 0.16 * book.loan_amount / book.income
        + 1.1 * (book.card_use / 100) ** 2
        + 0.1 * book.cards_with_balance
        + 0.04 * book.cards
        + 0.6 * book.late_payments
        + 0.7 * np.exp(-book.months_since_late / 12)
        + 0.6 * np.exp(-book.months_employed / 18)
        + 0.7 * np.exp(-book.history_months / 60)
        + savings
        + housing
    )
    return odds.to_numpy(np.float64)


def _share(log_odds: Floats) -> Floats:
    return 1 / (1 + np.exp(-log_odds))


def _multiples(values: Floats, step: int) -> np.ndarray:
    return np.rint(values / step).astype(np.int64) * step
