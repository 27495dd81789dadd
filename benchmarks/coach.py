"""COACH on five public tables: exactness, validity under the actions, effort, realism and speed.

python -m benchmarks.coach --data FOLDER
"""

import math
import time
from dataclasses import dataclass
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import xgboost

import treecourse as tc
from benchmarks.datasets import argument_parser, load
from treecourse.actions.checker import is_legal, violations
from treecourse.actions.moves import Quantity
from treecourse.actions.space import differs
from treecourse.advice.coach.drafts import ledger_by_column
from treecourse.advice.options import SearchOptions
from treecourse.advice.solving import solve
from treecourse.explainer import advisor_of
from treecourse.search.query import Aim

TABLES = ("heloc", "adult", "taiwan", "hmeq", "south_german")
METHODS = {
    "COACH ranked, one copy": "coach-once",
    "COACH arbitrary, one copy": "coach-arbitrary",
    "COACH constraint-aware": "coach",
    "exact search": "exact",
}
AWARE, EXACT, NICE = "COACH constraint-aware", "exact search", "NICE filtered afterwards"


@dataclass
class Trial:
    """One model, under the table's actions and under actions that allow everything."""

    model: xgboost.XGBClassifier
    bound: tc.Explainer
    free: tc.Explainer
    people: pd.DataFrame
    labels: pd.Series  # of the training rows

    @classmethod
    def of(cls, folder: Path, name: str, n_people: int) -> "Trial":
        data = load(folder, name)
        train, test, y, _ = data.split()
        model = xgboost.XGBClassifier(
            n_estimators=300, max_depth=4, learning_rate=0.05, enable_categorical=True, n_jobs=1
        ).fit(train, y)
        anything = {"features": {name: {"change": "any", "fillable": True} for name in train}}
        bound, free = (tc.Explainer(model, one, train, 0) for one in (data.actions, anything))
        return cls(model, bound, free, test[model.predict(test) == 1].head(n_people), y)

    @property
    def rows(self) -> np.ndarray:
        return self.bound.schema.encode(self.people).values

    def accepted(self, rows: np.ndarray) -> np.ndarray:
        """By XGBoost's own predict."""
        frame = self.bound.schema.decode(rows)[self.people.columns]
        return self.model.predict(frame.astype(self.people.select_dtypes("category").dtypes)) == 0


def copied_once(trial: Trial) -> np.ndarray:
    """The best-ranked comparator's values of every feature that holds a positive share."""
    pool, rows = advisor_of(trial.bound).comparators, trial.rows
    score = pool.scores[0]
    others = pool.rows[[pool.ranked(row, score)[0] for row in rows]]
    return np.where(ledger_by_column(score, rows, others) > 0, others, rows)


def nice(trial: Trial) -> np.ndarray:
    """From the nearest accepted row, copy the value that gains most until the decision flips."""
    advisor, rows = advisor_of(trial.bound), trial.rows
    pool, forest = advisor.comparators, advisor.decision.forests[0]
    spread = np.nanmax(pool.rows, axis=0) - np.nanmin(pool.rows, axis=0)
    is_category = [column.levels is not None for column in advisor.space.schema.columns]
    for row in rows:
        gaps = np.abs(pool.rows - row) / np.where(spread > 0, spread, 1)
        gaps = np.where(np.isnan(gaps) | is_category, differs(pool.rows, row), gaps)
        nearest = pool.rows[gaps.sum(axis=1).argmin()]
        while not forest.passes(row[None])[0]:
            edits = np.where(np.eye(len(row), dtype=bool)[differs(row, nearest)], nearest, row)
            row[:] = edits[forest.score(edits).argmax()]
    return rows


def struck_out(trial: Trial, after: np.ndarray) -> np.ndarray:
    """Without the steps that the actions forbid. A value is first rounded to its step."""
    space, before = advisor_of(trial.bound).space, trial.rows
    kept, joint = before.copy(), {requirement.text for requirement in space.requirements}
    for move in space.moves:
        edited = before.copy()
        edited[:, move.columns] = after[:, move.columns]
        if isinstance(move, Quantity):
            old, new = before[:, move.feature.index], after[:, move.feature.index]
            snapped = np.where(new < old, move.grid.at_most(new), move.grid.at_least(new))
            edited[:, move.feature.index] = np.where(np.isnan(new) | (new == old), old, snapped)
        legal = np.ones(len(before), bool)
        for fault in violations(space, before, space.with_derived(before, edited)):
            legal &= ~fault.rows | (fault.subject in joint)
        kept[np.ix_(legal, move.columns)] = edited[np.ix_(legal, move.columns)]
    return space.with_derived(before, kept)


def planned(trial: Trial, explainer: tc.Explainer, method: str) -> np.ndarray:
    if method == "exact" and explainer is trial.free:  # only its validity is wanted
        return solve(advisor_of(explainer), trial.rows, None, SearchOptions(aim=Aim.ANY)).rows
    plans = explainer.recourse_many(trial.people, method=method, n_jobs=1, progress=False)
    return explainer.schema.encode(plans.rows).values


def compare(trial: Trial) -> pd.DataFrame:
    advisor, before, edits, seconds = advisor_of(trial.bound), trial.rows, {}, {}
    for name, method in METHODS.items():
        trial.bound.recourse(trial.people.iloc[0], method=method)
        free, began = planned(trial, trial.free, method), time.process_time()
        edits[name] = free, planned(trial, trial.bound, method)
        seconds[name] = time.process_time() - began
    for name, baseline in (("COACH filtered afterwards", copied_once), (NICE, nice)):
        free = baseline(trial)
        edits[name] = free, struck_out(trial, free)
    least, lines = advisor.space.cost(before, edits[EXACT][1], "percentile"), {}
    for name, (free, bound) in edits.items():
        valid = trial.accepted(bound) & is_legal(advisor.space, before, bound)
        cost = advisor.space.cost(before, bound, "percentile")
        figures = {
            "effort": cost,
            "effort / least": cost / np.maximum(least, 1e-12),
            "changes": advisor.space.moves_made(before, bound).sum(axis=1),
            "distance": advisor.neighbours.distance(bound),
        }
        lines[name] = {
            "unconstrained": trial.accepted(free).mean(),
            "constrained": valid.mean(),
            "retained": valid.mean() / trial.accepted(free).mean(),
            **{key: pd.Series(values[valid]).median() for key, values in figures.items()},
            "ms a person": 1000 * seconds.get(name, math.nan) / len(before),
        }
    return pd.DataFrame(lines).T


def errors(explainer: tc.Explainer, people: pd.DataFrame, margins: np.ndarray) -> dict[str, float]:
    """The largest of each, over every person's ledger and reasons."""
    lines, forest = [], advisor_of(explainer).decision.forests[0]
    for place, margin in enumerate(margins):
        row = people.iloc[[place]]
        ledger, reasons = explainer.contrast(row), explainer.reasons(row)
        by_tree = math.fsum(ledger.by_tree.contribution)
        lines.append(
            {
                "by tree": by_tree - ledger.gap,
                "by tree, running sums": by_tree - np.diff(forest.score(ledger._contrast.rows))[0],
                "by feature": math.fsum(ledger.by_feature.contribution) - ledger.gap,
                "reasons": math.fsum(reasons.by_feature.contribution) - reasons.gap,
                "the library's own score": -float(margin) - ledger.score,
            }
        )
    return pd.DataFrame(lines).abs().max().to_dict()


def exactness(trial: Trial) -> pd.DataFrame:
    """XGBoost's leaves are float32 and so add without rounding. LightGBM's are the harder test."""
    people, train = trial.people, advisor_of(trial.bound).table
    second = lightgbm.LGBMClassifier(
        n_estimators=300, max_depth=4, learning_rate=0.05, verbose=-1, n_jobs=1
    ).fit(train, trial.labels)
    explainer = tc.Explainer(second, trial.bound.actions, train, 0)
    lines = {
        "XGBoost": errors(trial.bound, people, trial.model.predict(people, output_margin=True)),
        "LightGBM": errors(explainer, people, second.predict(people, raw_score=True)),
    }
    return pd.DataFrame(lines).T


def against_treeshap(trial: Trial) -> pd.DataFrame:
    """How the principal reasons agree with the features that TreeSHAP finds most adverse."""
    matrix = xgboost.DMatrix(trial.people, enable_categorical=True)
    adverse = trial.model.get_booster().predict(matrix, pred_contribs=True)[:, :-1]
    lines = []
    for place, values in enumerate(adverse):
        theirs = pd.Series(values, trial.people.columns).sort_values(ascending=False)
        for against in ("cutoff", "all"):
            reasons = trial.bound.reasons(trial.people.iloc[[place]], against=against)
            ours = reasons.by_feature.contribution
            lines.append(
                {
                    "against": against,
                    "same first reason": ours.index[0] == theirs.index[0],
                    "shared of four": len(set(ours.index[:4]) & set(theirs.index[:4])),
                    "rank correlation": ours.rank().corr(theirs.rank()),
                }
            )
    return pd.DataFrame(lines).groupby("against").mean()


def ranking_speed(trial: Trial, size: int = 100_000) -> str:
    """On a reference of accepted rows only, so that every one of them is ranked."""
    table = advisor_of(trial.bound).table
    reference = table[trial.model.predict(table) == 0].sample(size, replace=True, random_state=0)
    pool = advisor_of(tc.Explainer(trial.model, trial.bound.actions, reference, 0)).comparators

    def seconds(work):
        began = time.process_time()
        work()
        return time.process_time() - began

    rows, array = trial.rows, reference.to_numpy(np.float32)
    first = seconds(lambda: pool.ranked(rows[0], pool.scores[0]))
    rank = np.median([seconds(lambda r=r: pool.ranked(r, pool.scores[0])) for r in rows[:20]])
    predict = min(seconds(lambda: trial.model.predict(array)) for _ in range(3))
    return (
        f"Ranking {size:,} rows: {1000 * rank:.1f} ms, or {rank / predict:.3f} of one predict "
        f"({1000 * predict:.0f} ms; target 0.2). The index takes {first / predict:.1f}, once."
    )


def targets(results: pd.DataFrame) -> pd.DataFrame:
    free, bound = results["unconstrained"].unstack(), results["constrained"].unstack()
    return pd.DataFrame(
        {
            "one copy (0.967)": free["COACH ranked, one copy"],
            "repeated (1.0)": free[AWARE],
            "lead over NICE (above 0)": bound[AWARE] - bound[NICE],
            "share of the exact search's (0.8)": bound[AWARE] / bound[EXACT],
        }
    )


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--people", type=int, default=200, help="rejected test rows a table")
    parser.add_argument("--tables", nargs="+", default=TABLES)
    given = parser.parse_args()
    trials = {name: Trial.of(given.data, name, given.people) for name in given.tables}
    results = pd.concat({name: compare(trial) for name, trial in trials.items()})
    print({name: len(trial.people) for name, trial in trials.items()})
    for table in (results, results.groupby(level=1).mean(), targets(results)):
        print(table.round(3).to_string(), end="\n\n")
    largest = pd.concat({name: exactness(trial) for name, trial in trials.items()})
    print(largest.to_string(float_format="{:.1e}".format), end="\n\n")
    if "heloc" in trials:
        print(against_treeshap(trials["heloc"]).round(2).to_string(), end="\n\n")
        print(ranking_speed(trials["heloc"]))


if __name__ == "__main__":
    main()
