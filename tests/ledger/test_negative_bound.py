"""A lower bound below zero claims nothing, so there is nothing to search for."""

import json

import treecourse as tc
from tests.search.support import GRID, tree_for, verified


def test_a_negative_lower_bound_gets_a_verdict(tmp_path):
    model, path = tree_for(GRID, GRID.a >= 8), tmp_path / "case.json"
    verified(model, {"features": {"a": "any"}}, GRID, {"a": 2, "b": 5}, tmp_path)
    case = json.loads(path.read_text())
    case["plan"] |= {"status": "feasible", "lower_bound": -1.0}
    path.write_text(json.dumps(case))
    assert tc.verify(path, model).ok == tc.verify(path).ok
