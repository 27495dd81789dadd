"""The peer of a build: its last estimator, given its own inputs as plain, independent columns."""

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

import treecourse as tc
from benchmarks.builds.build import Build

_DRAWS = 40


def bare_problem(
    build: Build, actions: tc.Actions, reference: pd.DataFrame, rows: pd.DataFrame
) -> tuple[tc.Explainer, pd.DataFrame] | None:
    """Its explainer and applicants, at the policy's general cutoff. None without steps or trees.

    An input may move as random plans move it: that way, and as far as for the median applicant.
    """
    if not isinstance(build.model, Pipeline) or hasattr(build.model[-1], "coef_"):
        return None
    steps, last = build.model[:-1], build.model[-1]
    if isinstance(last, Pipeline):
        steps, last = Pipeline([*steps.steps, *last[:-1].steps]), last[-1]

    def inputs_of(table: pd.DataFrame) -> pd.DataFrame:
        for _, step in steps.steps:
            table = step.transform(table)
        table = pd.DataFrame(table.toarray() if hasattr(table, "toarray") else table)
        return table.reset_index(drop=True).rename(columns=str)

    inputs, own = inputs_of(reference), inputs_of(rows)
    moved = inputs_of(_random_plans(actions, reference, rows))
    features = {}
    for name in inputs.select_dtypes(["number", "bool"]):
        shifts = moved[name].to_numpy(float).reshape(len(rows), -1) - own[[name]].to_numpy(float)
        shifts = np.nan_to_num(shifts, posinf=0, neginf=0)
        values = np.union1d(inputs[name].dropna(), moved[name].dropna()).astype(float)
        if not shifts.any():
            continue
        way = "increase" if shifts.min() >= 0 else "decrease" if shifts.max() <= 0 else "any"
        reach = np.abs(shifts).max(axis=1)
        features[name] = {"change": way, "max_change": 1.000001 * np.median(reach[reach > 0])}
        if len(values) <= 100:
            features[name]["allowed"] = values.tolist()
    policy = build.policy and {key: build.policy[key] for key in ("scale", "cutoff")}
    actions = tc.Actions.from_dict({"default": "fixed", "features": features})
    return tc.Explainer(last, actions, inputs, 0, policy=policy), own


def _random_plans(actions: tc.Actions, reference: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Each row many times, with other people's values as far as the action file lets it go."""
    random = np.random.default_rng(0)
    plans = rows.iloc[np.repeat(np.arange(len(rows)), _DRAWS)].reset_index(drop=True)
    for name, limits in actions.to_dict()["features"].items():
        own, levels = plans[name], limits.get("levels")
        new = pd.Series(random.choice(limits.get("allowed", reference[name].dropna()), len(own)))
        if "allowed" not in limits:
            if levels:
                own, new = (one.map(levels.index) for one in (own, new))
            percent = limits.get("max_change_percent")
            reach = own.abs() * percent / 100 if percent else limits.get("max_change", np.inf)
            low = own - (0 if limits["change"] == "increase" else reach)
            high = own + (0 if limits["change"] == "decrease" else reach)
            new = new.clip(low, high).where(own.notna())
            new = new.map(dict(enumerate(levels))) if levels else new
        plans[name] = new.astype(reference[name].dtype)
    return plans
