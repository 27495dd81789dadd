"""The exact search beside treecf, OCEAN and DiCE on fico, with the "mad" cost, on one thread.

pip install -e ".[benchmarks]"
python -m benchmarks.peers --data FOLDER [--ocean PYTHON]

OCEAN needs Python 3.12, so `--ocean` names an interpreter that has oceanpy installed.
"""

import contextlib
import io
import json
import os
import subprocess
import warnings
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", RAYON_NUM_THREADS="1")

import numpy as np
import pandas as pd

import treecourse as tc
from benchmarks import datasets
from benchmarks.timing import booster, count_proved, rejected, time_each, time_plans, verdict

TARGETS = {(100, 4): 1500, (300, 6): 600}  # times faster than treecf's exact search
PEER_SECONDS = 5.0


def deviations(X: pd.DataFrame) -> pd.Series:
    distance = (X - X.median()).abs()
    return distance.median().where(distance.median() > 0, distance.mean())


def run_treecf(model, X, changeable, rows, backend):
    """The same problem in treecf's terms: whole numbers within the training range."""
    import treecf

    limits = [
        treecf.Range(name, X[name].min(), X[name].max())
        if name in changeable
        else treecf.Freeze(name)
        for name in X
    ]
    peer = treecf.Explainer(
        model,
        constraints=limits,
        normalizers=deviations(X).to_dict(),
        value_policy=dict.fromkeys(changeable, "integer"),
    )
    target = treecf.Target.probability(op="<=", value=0.5)
    found, seconds = time_each(
        lambda row: peer.explain(row, target, backend=backend, time_budget_s=PEER_SECONDS, seed=0),
        rows.to_numpy(float),
    )
    edited = [getattr(one, "x_cf", np.full(X.shape[1], np.nan)) for one in found]
    return pd.DataFrame(edited, rows.index, X.columns), seconds, [one.proof for one in found]


def run_ocean(model, X, changeable, rows, python):
    """All of fico's values are whole numbers, which OCEAN takes as ordered discrete features."""
    assert (X.round() == X).all(axis=None)
    problem = {
        "model": model.get_booster().save_raw("json").decode(),
        "reference": X.to_dict("list"),
        "deviations": deviations(X)[changeable].to_dict(),
        "rows": rows.to_numpy().tolist(),
        "seconds": PEER_SECONDS,
    }
    command = [python, "-I", Path(__file__).with_name("ocean_peer.py")]
    output = subprocess.check_output(command, input=json.dumps(problem), text=True)
    edited, seconds, proofs = zip(*json.loads(output), strict=True)
    return pd.DataFrame(edited, rows.index, X.columns), np.array(seconds), proofs


def run_dice(model, X, y, changeable, rows):
    import dice_ml

    data = dice_ml.Data(
        dataframe=X.assign(outcome=y), continuous_features=list(X), outcome_name="outcome"
    )

    class Numeric:
        """DiCE hands the model columns of objects, which XGBoost refuses."""

        def predict_proba(self, frame):
            return model.predict_proba(frame.astype(float))

        def predict(self, frame):
            return model.predict(frame.astype(float))

    peer = dice_ml.Dice(data, dice_ml.Model(model=Numeric(), backend="sklearn"), method="random")

    def answer(row):
        try:
            found = peer.generate_counterfactuals(
                row.astype(float), 1, desired_class=0, features_to_vary=changeable, random_seed=0
            )
        except Exception:  # it raises when it finds nothing
            return np.full(X.shape[1], np.nan)
        return found.cf_examples_list[0].final_cfs_df[list(X)].to_numpy(float)[0]

    with contextlib.redirect_stderr(io.StringIO()), contextlib.redirect_stdout(io.StringIO()):
        edited, seconds = time_each(answer, [rows.iloc[[i]] for i in range(len(rows))])
    return pd.DataFrame(edited, rows.index, X.columns), seconds, []


def compare(data: datasets.Dataset, trees: int, depth: int, count: int, ocean: Path | None) -> bool:
    X, X_test, y, _ = data.split()
    model = booster(X, y, trees, depth)
    ex = tc.Explainer(model, data.actions, X, desired=0)
    rows, changeable = rejected(ex, X_test, count), list(data.actions.to_dict()["features"])
    plans, ours = time_plans(ex, rows, cost="mad")
    best = np.array([plan.cost for plan in plans], float)
    proofs = ["optimal" if plan.status == "optimal" else "" for plan in plans]
    runs = {
        "treecourse": (pd.DataFrame([plan.row for plan in plans]), ours, proofs),
        "treecf exact": run_treecf(model, X, changeable, rows, "exact"),
        "treecf genetic": run_treecf(model, X, changeable, rows, "genetic"),
        "DiCE random": run_dice(model, X, y, changeable, rows),
    }
    if ocean:
        runs["OCEAN CP-SAT"] = run_ocean(model, X, changeable, rows, ocean)
    print(f"\nXGBoost {trees} x {depth}, {len(rows)} rejected rows")
    print(
        f"{'':16}{'total s':>9}{'median ms':>11}{'x ours':>8}{'valid':>7}{'proved':>8}{'cost':>7}"
    )
    agrees = True
    for name, (edited, seconds, proofs) in runs.items():
        valid = edited.notna().all(axis=1) & (model.predict(edited) == 0)
        cost = ((edited - rows).abs() / deviations(X)).sum(axis=1).to_numpy()
        proved = np.array([proof == "optimal" for proof in proofs] or [False] * len(rows))
        agrees &= bool(np.allclose(cost[proved], best[proved], rtol=1e-9))
        print(
            f"{name:16}{seconds.sum():9.3f}{1e3 * np.median(seconds):11.1f}"
            f"{seconds.sum() / ours.sum():8.0f}{valid.sum():7}{proved.sum():8}"
            f"{cost[valid].sum() / best[valid].sum():6.2f}x"
        )
    target = TARGETS[trees, depth]
    checks = {
        "every row proved": count_proved(plans) == len(rows),
        "the same cost wherever a peer proves one": agrees,
        f"{target} times faster than treecf's exact search": runs["treecf exact"][1].sum()
        >= target * ours.sum(),
        "faster than its genetic search": runs["treecf genetic"][1].sum() > ours.sum(),
    }
    for text, is_met in checks.items():
        print(f"  {verdict(is_met)}: {text}")
    return all(checks.values())


def main() -> int:
    parser = datasets.argument_parser(__doc__)
    parser.add_argument("--rows", type=int, default=20)
    parser.add_argument("--ocean", type=Path, metavar="PYTHON")
    parser.add_argument("--trees", type=int, choices=dict(TARGETS.keys()), help="only this model")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    data = datasets.load(options.data, "fico")
    sizes = [size for size in TARGETS if options.trees in (None, size[0])]
    results = [compare(data, *size, options.rows, options.ocean) for size in sizes]
    return 0 if all(results) else 1


if __name__ == "__main__":
    raise SystemExit(main())
