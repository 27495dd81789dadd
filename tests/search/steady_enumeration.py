"""Which of the listed plans are steady, by the definition. Nothing here uses treecourse."""

import copy

import numpy as np

from tests.search.enumeration import every_plan, is_known, known_values, percentile
from tests.search.worlds import DUMMIES, GRADES, STAIRS, make_world

# Every value of the reference is a multiple of these, so a person comes back with one too.
UNITS = {"cards": 1, "debt": 0.5, "income": 100}


def noisy_world(seed, kind, rules=()):
    """With noisy labels, so that doing more often hurts, and with values between some steps."""
    world, rng = make_world(seed, kind, rules), np.random.default_rng(seed + 1)
    X = world.X
    for name, unit in UNITS.items():
        X[name] = X[name] if name == "cards" else (X[name] / unit).round() * unit
        world.actions["features"][name]["step"] = unit * int(rng.choice([1, 1, 2]))
    X["ratio"] = X.debt * 100 / X.income
    world.y = np.where(rng.random(len(X)) < 0.4, 1 - world.y, world.y)
    world.models.clear()
    world.fit(seed)
    return world


class Listing:
    """Every legal row on or between the steps; `plans` are those on them."""

    def __init__(self, world, row):
        self.world, self.own = world, dict(row)
        between = copy.copy(world)
        between.actions = copy.deepcopy(world.actions)
        features = world.actions["features"]
        for name, unit in UNITS.items():
            if "allowed" not in features[name]:
                between.actions["features"][name]["step"] = unit
        self.rows = every_plan(between, row)
        on_steps = [
            all(one[name] % features[name]["step"] == 0 for name in moves & set(UNITS))
            for one, moves in zip(self.rows.row, self.rows.moves, strict=True)
        ]
        self.plans = self.rows[on_steps].reset_index(drop=True)

    def steady(self, reach=np.inf):
        """For each plan, whether it is accepted and no rejected row lies beyond it."""
        steady = self.plans.accepted.copy()
        rejected = dict(list(self.rows[~self.rows.accepted].groupby("moves", sort=False).row))
        for moves, rows in self.plans[self.plans.accepted].groupby("moves", sort=False).row:
            if moves not in rejected:
                continue
            beyond = np.ones((len(rows), len(rejected[moves])), bool)
            for move in moves:
                own, share_of, has_direction = self._scale(move)
                ours, theirs = (
                    np.array([self._position(move, one) for one in part])
                    for part in (rows, rejected[moves])
                )
                further = theirs[None, :] - ours[:, None]
                if has_direction:
                    shares = {value: share_of(value) for value in {*ours, *theirs}}
                    gap = np.subtract.outer([shares[v] for v in ours], [shares[v] for v in theirs])
                    beyond &= further * np.sign(ours - own)[:, None] >= 0
                    beyond &= np.abs(gap) <= reach + 1e-9
                else:
                    beyond &= further == 0
            steady[rows.index] = ~beyond.any(axis=1)
        return steady

    def _position(self, move, row):
        if move == "grade":
            return GRADES.index(row[move])
        if move == "saved":
            return sum(row[name] for name in STAIRS)
        if move == "home":
            return sum(row[name] << place for place, name in enumerate(DUMMIES))
        if move == "time":  # the shortest wait that gives these clocks
            months = row["months"] - self.own["months"] if is_known(row["months"]) else 0
            return max(months, 12 * (row["age"] - self.own["age"]))
        return row[move]

    def _scale(self, move):
        """The person's own position, a position's percentile, and whether the move has a way."""
        world, own = self.world, self._position(move, self.own)
        if move == "time":
            return own, lambda months: months * world.actions["time"]["cost_per_month"], True
        if move in UNITS:
            values, has_direction = known_values(world, move), is_known(own)
        else:
            values = np.array([self._position(move, row) for row in world.X.to_dict("records")])
            has_direction = move == "saved" or "levels" in world.actions["features"].get(move, {})
        return own, lambda value: percentile(values, value), has_direction
