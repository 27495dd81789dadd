"""Plans that survive retraining. Survival is counted again with each replica's own predict."""

import os
import pickle
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import treecourse as tc
from tests.search.enumeration import COSTS, accepted, distance, every_plan, line_of
from tests.search.support import GRID, tree_for
from tests.search.test_against_enumeration import rejected_rows
from tests.search.worlds import RULES, make_world
from treecourse.search.engine import Engine

pytestmark = pytest.mark.filterwarnings("ignore:With only", "ignore:.* replicas (are|differ)")

EXAMPLES = int(os.environ.get("TREECOURSE_EXAMPLES", "4"))
ROW = {"a": 0.0, "b": 0.0}
MODEL = tree_for(GRID, GRID.a >= 3)
# The even places measure, and the odd ones choose.
REPLICAS = [tree_for(GRID, GRID.a >= least) for least in (4, 5, 5, 6, 6, 6, 9, 4)]


def explainer(most=10, replicas=REPLICAS, **more):
    actions = {"default": "fixed", "features": {"a": {"change": "increase", "max": most}}}
    return tc.Explainer(MODEL, actions, GRID, True, replicas=replicas, **more)


def test_it_is_measured_on_replicas_that_did_not_choose():
    ex = explainer()
    cheapest, lasting = ex.recourse(ROW), ex.recourse(ROW, survival=0.8)
    assert (cheapest.row["a"], cheapest.survival) == (3, 0)
    assert (lasting.status, lasting.row["a"], lasting.survival) == ("feasible", 6, 3 / 4)
    assert lasting.lower_bound == cheapest.cost
    assert lasting.safe_ranges == {"a": (6, 10)}
    assert "3 of 4 replicas" in str(lasting) and "0 of 8 replicas" in str(cheapest)
    assert "about 75% of retr" in str(lasting) and "hardly any retrainings" in str(cheapest)
    assert ex.recourse(ROW, margin=0.1).to_dict()["survival"] == 0
    assert explainer(replicas=None).recourse(ROW).survival is None


def test_only_the_cheapest_plan_of_all_is_optimal():
    easier = [tree_for(GRID, GRID.a >= least) for least in (1, 2, 4, 1)]
    plan = explainer(replicas=easier).recourse(ROW, survival=0.8)
    assert (plan.status, plan.row["a"], plan.survival) == ("optimal", 3, 0.5)


def test_without_a_lasting_plan_the_most_durable_stands_apart(tmp_path):
    plan = explainer(most=5).recourse(ROW, survival=0.8)
    assert (plan.status, plan.row, plan.survival) == ("unknown", None, None)
    with patch.object(Engine, "solve", side_effect=AssertionError("it searched again")):
        best = plan.most_durable
    assert explainer(most=5).alternatives(ROW, survival=0.8)[0].most_durable.row["a"] == 5
    assert (best.status, best.row["a"], best.survival) == ("feasible", 5, 0.5)
    assert "most durable" in plan.describe() and "most durable" in str(best)
    table = explainer(most=5).recourse_many(pd.DataFrame([ROW]), survival=0.8).to_frame()
    assert table.most_durable_plan[0] == best.steps[0] and table.plan.isna().all()
    split = [tree_for(GRID, GRID.a >= least) for least in (3, 9, 1, 8)]
    doubted = str(explainer(most=5, replicas=split).recourse(ROW, survival=0.8))
    assert "nearly all retrainings" in doubted and "too little room" in doubted
    stuck = explainer(most=2).recourse(ROW, survival=0.8)
    assert (stuck.status, stuck.most_durable) == ("impossible", None)
    assert [limit.key for limit in stuck.why_not.blocking] == ["max"]
    for one in (plan, best, stuck, explainer().recourse(ROW, survival=0.8)):
        one.save(tmp_path / "case.json")
        assert tc.verify(tmp_path / "case.json", MODEL).ok


def test_replicas_face_the_policy():
    ex = explainer(policy={"cutoffs": [{"when": "b > 5", "cutoff": 0.0001}], "cutoff": 0.5})
    assert ex.recourse(ROW, survival=0.8).row["a"] == 6
    ex = explainer(policy={"declines": [{"when": "a == 6", "code": "K", "text": "Six"}]})
    assert ex.recourse(ROW, survival=0.8).row["a"] == 7


@pytest.mark.filterwarnings("ignore:.*reads 'a'")
def test_no_plan_lasts_by_counting_on_ageing():
    model = tree_for(GRID, (GRID.b >= 1) | (GRID.a >= 10))
    replicas = [tree_for(GRID, (GRID.b >= 8) | (GRID.a >= 3))] * 4
    time = {"max_months": 9, "per_month": {"a": 1, "b": 1}}
    setup = model, {"default": "fixed", "time": time}, GRID, True
    for policy, months in ((None, 3), ({"protected": ["a"]}, 8)):
        ex = tc.Explainer(*setup, policy=policy, replicas=replicas)
        assert ex.recourse(ROW, survival=0.8).wait_months == months


def with_one_value_apart(table):
    return table.assign(a=np.where(table.a * 7 == 43_197, 1e6, table.a))


@pytest.mark.filterwarnings("ignore:.*probed")
def test_replicas_are_probed_on_the_values_that_plans_take():
    X = pd.DataFrame({"a": [0.0, 100, 5000, 9000, 30_000]})
    first = FunctionTransformer(with_one_value_apart)
    model = make_pipeline(first, tree_for([[0]], [0])).fit(X, X.a > 9000)
    actions = {"features": {"a": {"change": "increase", "step": 1}}}
    plan = tc.Explainer(model, actions, X, True, replicas=iter([model])).recourse({"a": 0.0})
    assert (plan.row["a"], plan.survival) == (6171, 1)


def test_a_replica_may_know_other_levels():
    X = GRID.assign(job=np.resize(["a", "b", "c", "d"], len(GRID)))

    def fitted(rows, good):
        first = make_column_transformer((OneHotEncoder(), ["job"]), remainder="passthrough")
        return make_pipeline(first, tree_for([[0]], [0])).fit(rows, rows.job.isin(good))

    replicas = [fitted(X[X.job != "a"], ["c"]), fitted(X[X.job != "c"], ["a", "d"])]
    actions = {"default": "fixed", "features": {"job": "any"}}
    ex = tc.Explainer(fitted(X, ["c"]), actions, X, True, replicas=[*replicas, replicas[0]])
    assert ex.recourse(X.iloc[1]).survival == 2 / 3


@pytest.mark.parametrize("seed", range(EXAMPLES))
def test_plans_keep_to_every_limit_in_random_worlds(seed):
    rng = np.random.default_rng(seed)
    world = make_world(seed, "histogram", rng.choice(RULES, 2))
    replicas = tc.retrain(world.models[0], world.X, world.y, 6)
    setup = world.actions, world.X, world.desired, world.threshold
    ex = tc.Explainer(world.models[0], *setup, replicas=replicas)
    cost, most, near = (
        COSTS[seed % 4],
        [None, 2, 1][seed % 3],
        [None, None, None, 0.4][seed // 2 % 4],
    )
    asked = {"cost": cost, "max_changes": most, "max_distance": near, "steady": seed % 5 == 1}
    for row in rejected_rows(world, 3):
        plans, cheapest = every_plan(world, row), ex.recourse(row, **asked)
        found = ex.alternatives(row, 2, survival=0.5, **asked)
        assert (found[0].status == "impossible") == (cheapest.status == "impossible")
        for plan in filter(None, (one if one.has_plan else one.most_durable for one in found)):
            line = line_of(plans, plan.row)
            assert line.accepted and line["count"] <= (most or 9)
            assert plan.cost == pytest.approx(line[cost]) and plan.cost >= cheapest.cost - 1e-9
            assert plan.steady or not asked["steady"]
            assert near is None or distance(world, [line.row])[0] <= near + 1e-9
            judges = (type(world)(**vars(world) | {"models": [one]}) for one in replicas[::2])
            assert plan.survival == np.mean([accepted(one, [line.row]) for one in judges])


def test_batches_threads_pickles_and_audits_agree():
    ex, rows = explainer(), GRID[::7]
    one, many = (
        own.recourse_many(rows, survival=0.8, n_jobs=jobs).to_frame()
        for own, jobs in ((ex, 1), (pickle.loads(pickle.dumps(ex)), 2))
    )
    pd.testing.assert_frame_equal(one, many)
    assert set(one.survival.dropna()) == {0.75}
    audit = explainer(most=5).audit(rows, budget=None, survival=0.8)
    rejected = audit.summary["rejected"]
    assert audit.summary["unknown"] == audit.any_plan.summary["with_recourse"] == rejected > 0
    assert "80% of retrainings" in str(audit)


@pytest.mark.parametrize(
    ("replicas", "asked", "message"),
    [
        (None, {}, "survival needs replicas"),
        (REPLICAS[:1], {}, "two replicas or more"),
        (REPLICAS, {"survival": 80}, "such as 0.8"),
        (REPLICAS, {"method": "coach"}, "needs the exact search"),
        (MODEL, {}, "must be a list"),
        ([], {}, "from 1 to"),
        (["nowhere.json"], {}, r"Replica 1 \(nowhere.json\)"),
        ([[MODEL, MODEL]], {}, "holds 2 model"),
    ],
)
def test_what_cannot_be_done_is_refused(replicas, asked, message):
    with pytest.raises(tc.TreecourseError, match=message):
        explainer(replicas=replicas).recourse(ROW, **{"survival": 0.8} | asked)


def test_doubtful_replicas_get_a_note():
    unlike = [tree_for(GRID, GRID.a + GRID.b / 9 >= least) for least in (9, 9.5, 9)]
    notes = " ".join(explainer(replicas=unlike).recourse(ROW, survival=0.8).notes)
    assert "1 of the 3 replicas are the same" in notes
    assert "Check that they were fitted as it was" in notes and "With only 3" in notes


def test_on_dask():
    dask = pytest.importorskip("dask.dataframe")
    ex, rows = explainer(most=5), GRID[::20]
    lazy = ex.recourse_many(dask.from_pandas(rows, 2), survival=0.8)
    expected = ex.recourse_many(rows, survival=0.8).to_frame()
    assert expected.most_durable_survival.notna().any()
    pd.testing.assert_frame_equal(lazy.compute(scheduler="sync"), expected)
