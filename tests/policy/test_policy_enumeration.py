"""Random policies over the search's random worlds, against a listing of every plan."""

import math
import operator
import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given

import treecourse as tc
from tests.search import enumeration
from tests.search.enumeration import COSTS, is_known, line_of
from tests.search.test_against_enumeration import (
    assert_cheapest,
    few,
    kinds,
    seeds,
    some_rules,
)
from tests.search.worlds import SPECIAL, make_world

SIGNS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
SIGNS |= {"==": operator.eq, "!=": operator.ne}
SCALE = {"points": 500, "odds": 2, "double": 40}


def comparison(rng, world):
    """Its text, and a function of a row that gives True, False, or None where it is open."""
    sign, k = rng.choice(list(SIGNS)), int(rng.integers(1, 5))
    text, names, sides = [
        (f"cards {sign} {k}", ["cards"], lambda r: (r["cards"], k)),
        (f"deposit {sign} {k - 1}", ["deposit"], lambda r: (r["deposit"], k - 1)),
        (f"{k * 0.5} {sign} debt", ["debt"], lambda r: (k * 0.5, r["debt"])),
        (f"months {sign} {4 * k}", ["months"], lambda r: (r["months"], 4 * k)),
        (f"ratio {sign} {k / 8}", ["ratio"], lambda r: (r["ratio"], k / 8)),
        (
            f"debt * 200 {sign} income",
            ["debt", "income"],
            lambda r: (r["debt"] * 200, r["income"]),
        ),
        (
            f"cards / deposit {sign} {k}",
            ["cards", "deposit"],
            lambda r: (np.float64(r["cards"]) / r["deposit"], k),
        ),
    ][rng.integers(7)]
    if rng.random() < 0.1:
        return f"cards == {SPECIAL}", lambda r: r["cards"] == SPECIAL
    if rng.random() < 0.15 and "grade" in world.X:
        return "grade in ['low', 'fair']", lambda r: r["grade"] != "good"

    def truth(row):
        if not all(is_known(row[name]) for name in names):
            return None
        with np.errstate(all="ignore"):
            left, right = sides(row)
        return None if math.isnan(left) else bool(SIGNS[sign](left, right))

    return text, truth


def condition(rng, world):
    (a, first), (b, second) = comparison(rng, world), comparison(rng, world)

    def joined(decisive):
        def truth(row):
            parts = first(row), second(row)
            return decisive if decisive in parts else None if None in parts else not decisive

        return truth

    return [
        (a, first),
        (f"{a} and {b}", joined(False)),
        (f"not ({a} or {b})", lambda row: {True: False, False: True}.get(joined(True)(row))),
    ][rng.integers(3)]


class Lender:
    """A world with a column that only its policy reads."""

    def __init__(self, seed, kind, rules, n_models=1):
        rng = np.random.default_rng(seed)
        self.world = world = make_world(seed, kind, rules)
        for more_seed in range(1, n_models):
            world.fit(seed + more_seed)
        self.models = world.models
        world.models = [
            SimpleNamespace(
                predict=lambda X, model=model: model.predict(X.drop(columns="deposit")),
                predict_proba=lambda X, m=model: m.predict_proba(X.drop(columns="deposit")),
            )
            for model in self.models
        ]
        world.X = world.X.assign(deposit=rng.choice([0, 1, 2, np.nan], len(world.X)))
        fillable = bool(rng.integers(2))
        world.actions["features"]["deposit"] = {"change": "increase", "fillable": fillable}
        self.has_scale = bool(rng.integers(2))
        # Cutoffs that some applicant scores exactly try the rule for ties.
        levels = rng.choice([0.35, 0.5, 0.8, *enumeration.probability(world, world.X[:2])], 3)
        cutoffs = rng.choice([440.0, 455.0, 470.0, 510.0], 3) if self.has_scale else levels
        cutoffs = cutoffs.astype(float).tolist()
        self.declines = [condition(rng, world) for _ in range(rng.integers(3))]
        self.segments = [(*condition(rng, world), c) for c in cutoffs[1 : 1 + rng.integers(3)]]
        self.cutoff = cutoffs[0]
        policy = {
            "cutoff": self.cutoff,
            "declines": [{"when": text} for text, _ in self.declines],
            "cutoffs": [{"when": text, "cutoff": cutoff} for text, _, cutoff in self.segments],
        } | ({"scale": SCALE} if self.has_scale else {})
        self.protects_time = "time" in world.actions and bool(rng.integers(2))
        policy["protected"] = ["months"] * self.protects_time
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", tc.TreecourseWarning)
            self.ex = tc.Explainer(
                self.models, world.actions, world.X, world.desired, policy=policy
            )

    def cutoff_for(self, row):
        in_force = []
        for _, truth, cutoff in self.segments:
            if (holds := truth(row)) is not False:
                in_force.append(cutoff)
            if holds:
                return max(in_force)
        return max([*in_force, self.cutoff])

    def accepted(self, rows, margin=0.0, without=None):
        cutoffs = np.array([self.cutoff_for(row) for row in rows])
        if self.has_scale:
            cutoffs = 1 / (1 + 0.5 * 2 ** ((500 - cutoffs) / 40))
        kept = [truth for text, truth in self.declines if text != without]
        clear = [all(truth(row) is False for truth in kept) for row in rows]
        return (enumeration.probability(self.world, rows).astype(float) >= cutoffs + margin) & clear

    def rejected(self, count):
        rows = self.world.X.astype(object).to_dict("records")
        accepted = self.accepted(rows)
        assert (self.ex.accepts(self.world.X) == accepted).all()
        return [pd.Series(rows[place], dtype=object) for place in np.flatnonzero(~accepted)[:count]]

    def works(self, row, rows, margin=0.0):
        works = self.accepted(rows, margin)
        if self.protects_time and works.any():
            unaged = [rows[place] | {"months": row["months"]} for place in np.flatnonzero(works)]
            works[works] = self.accepted(unaged, margin)
        return works

    def every_plan(self, row):
        plans = enumeration.every_plan(self.world, row)
        return plans.assign(accepted=self.works(row, list(plans.row)))


@few
@given(seed=seeds, kind=kinds, rules=some_rules)
def test_plans_and_their_case_files(seed, kind, rules, tmp_path_factory):
    lender = Lender(seed, kind, rules, n_models=1 + (seed % 5 == 0))
    path = tmp_path_factory.mktemp("case") / "case.json"
    for row, cost in zip(lender.rejected(2), np.roll(COSTS, seed).tolist(), strict=False):
        plans = lender.every_plan(row)
        plan = lender.ex.recourse(row, cost=cost)
        assert_cheapest(plan, plans, plans.accepted, cost)
        assert [one.when for one in plan.declines] == [
            text for text, truth in lender.declines if truth(row) is not False
        ]
        assert plan.to_dict()["policy"]["before"]["cutoff"] == lender.cutoff_for(row)
        plan.save(path)
        assert (result := tc.verify(path, lender.models)).ok, result
        clear = plans.accepted.to_numpy(copy=True)
        if clear.any():
            clear[clear] = lender.works(row, list(plans.row[clear]), margin=0.0837)
        assert_cheapest(lender.ex.recourse(row, cost=cost, margin=0.0837), plans, clear, cost)
        copied = lender.ex.recourse(row, method="coach")
        assert not copied.has_plan or line_of(plans, copied.row).accepted
        for other in lender.ex.alternatives(row):
            assert not other.has_plan or line_of(plans, other.row).accepted


@few
@given(seed=seeds, kind=kinds, rules=some_rules)
def test_safe_ranges_and_the_knock_outs_that_block(seed, kind, rules):
    lender, rng = Lender(seed, kind, rules - {"time", "keys"}), np.random.default_rng(seed)
    for row in lender.rejected(3):
        plan = lender.ex.recourse(row, max_changes=2)
        if plan.has_plan:
            tried = [dict(plan.row) for _ in range(100)]
            for after in tried:
                for name, (low, high) in plan.safe_ranges.items():
                    after[name] = rng.choice([low, high, rng.uniform(low, high)])
                enumeration.recomputed(lender.world, row, after)
            assert lender.accepted(tried).all()
            continue
        plans, why = lender.every_plan(row), plan.why_not
        rows = list(plans.row[plans["count"] <= 2])
        best = enumeration.probability(lender.world, rows).max()
        assert why.is_best_proved and why.best_probability == pytest.approx(best, abs=1e-6)
        texts = [text for text, _ in lender.declines]
        blocking = {t for t in texts if texts.count(t) == 1 and lender.accepted(rows, 0, t).any()}
        assert {one.subject for one in why.blocking if one.key == "declines"} == blocking
