"""The public credit tables that the benchmarks read. None of them is part of the project."""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

import treecourse as tc

ACTIONS = Path(__file__).parent / "actions"
_JITTER = 0.05

# name: (target column, the label that means accepted, columns that are not features)
_TABLES = {
    "heloc": ("RiskPerformance", "Good", ()),
    "fico": ("RiskPerformance", 0, ()),
    "compas": ("RecidivateWithinTwoYears", 0, ()),
    "credit": ("DefaultNextMonth", 0, ()),
    "bail": ("Recidivate", 0, ()),
    "adult": ("income", ">50K", ()),
    "south_german": ("credit_risk", "good", ()),
    "taiwan": ("default payment next month", 0, ("ID",)),
    "hmeq": ("BAD", 0, ()),
}


@dataclass(frozen=True)
class Dataset:
    name: str
    X: pd.DataFrame  # text columns are pandas categories
    y: pd.Series  # 0 is the desired class

    @property
    def actions_path(self) -> Path:
        return ACTIONS / f"{self.name}.toml"

    @property
    def actions(self) -> tc.Actions:
        return tc.Actions.load(self.actions_path)

    def split(self, seed: int = 0) -> list:
        """X_train, X_test, y_train, y_test, three to one."""
        return train_test_split(self.X, self.y, test_size=0.25, random_state=seed)


def load(folder: Path, name: str) -> Dataset:
    target, desired, unused = _TABLES[name]
    table = pd.read_csv(folder / f"{name}.csv")
    X = table.drop(columns=[target, *unused])
    text = X.columns.difference(X.select_dtypes(["number", "bool"]).columns)
    return Dataset(
        name,
        X.astype(dict.fromkeys(text, "category")),
        (table[target] != desired).astype(int),
    )


def portfolio(table: pd.DataFrame, n_rows: int) -> pd.DataFrame:
    """Every amount is scaled by its own random factor, and rows that repeat are dropped."""
    rng = np.random.default_rng(0)
    rows = table.sample(int(1.1 * n_rows), replace=True, random_state=0).reset_index(drop=True)
    for name in rows.columns[rows.columns.str.contains("AMT|LIMIT")]:
        rows[name] = np.rint(rows[name] * rng.lognormal(0, _JITTER, len(rows))).astype(np.int64)
    rows = rows.drop_duplicates(ignore_index=True)
    assert len(rows) >= n_rows
    return rows[:n_rows]


def argument_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public tables")
    return parser
