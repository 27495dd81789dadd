"""OCEAN's CP-SAT back end on one worker. `benchmarks.peers` runs this under another Python.

It reads the problem as JSON from standard input, and writes each row's answer likewise.
"""

import json
import sys
import time
import warnings

import numpy as np
import pandas as pd
from ocean.cp import Explainer
from ocean.feature import parse_features
from xgboost import XGBClassifier


class Weighted(Explainer):
    """OCEAN has no weights and no fixed features, so they are added to its program."""

    def __init__(self, model, mapper, deviations: dict[str, float]) -> None:
        super().__init__(model, mapper=mapper)
        self.deviations = {id(self.mapper[name]): size for name, size in deviations.items()}

    def Lp(self, x, v, code=None, *, norm=1):
        if (deviation := self.deviations.get(id(v))) is None:
            self.add_garbage(self.Add(v.xget() == int(x)))
        self._obj_scale = round(Explainer._obj_scale / (deviation or 1))
        return super().Lp(x, v, code, norm=norm)


def main() -> None:
    warnings.simplefilter("ignore")
    problem, model, answers = json.load(sys.stdin), XGBClassifier(), []
    model.load_model(bytearray(problem["model"], "utf-8"))
    reference = pd.DataFrame(problem["reference"])
    _, mapper = parse_features(reference, discretes=tuple(reference), scale=False)
    peer = Weighted(model.get_booster(), mapper, problem["deviations"])
    for row in np.array(problem["rows"], float):
        start = time.process_time()
        found = peer.explain(row, y=0, norm=1, max_time=problem["seconds"], num_workers=1)
        seconds = time.process_time() - start
        edited = np.full(len(row), np.nan) if found is None else found.x
        answers.append([edited.tolist(), seconds, peer.get_solving_status().lower()])
    json.dump(answers, sys.stdout)


if __name__ == "__main__":
    main()
