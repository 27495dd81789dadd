"""Small random loan books, each with a model and an action file, few enough to enumerate."""

import operator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, tree

DUMMIES = ["home_own", "home_rent", "home_other"]
STAIRS = ["saved_some", "saved_much"]
GRADES = ["low", "fair", "good"]
SPECIAL = -7
HIGH_CODE = 9999999
RULES = ["linear", "when", "derived", "time", "stairs", "transitions", "outliers", "keys", "least"]

PLAIN_MODELS = ["tree", "forest", "extra", "xgboost", "dart", "lightgbm", "histogram", "boosting"]
TAKE_CATEGORIES = {"xgboost", "dart", "lightgbm", "histogram"}


@dataclass
class World:
    X: pd.DataFrame
    y: np.ndarray
    actions: dict
    kind: str
    desired: int
    threshold: float | None
    # The rules again, as plain functions of a row.
    breaches: list = field(default_factory=list)  # (the quantities read, the function)
    formulas: dict = field(default_factory=dict)  # column: (the columns read, the function)
    models: list = field(default_factory=list)

    def fit(self, seed):
        self.models.append(make_model(self.kind, seed).fit(self.X, self.y))


def make_model(kind, seed):
    small = {"max_depth": 3 + seed % 2, "random_state": seed}
    if kind in ("xgboost", "dart"):
        extra = {"booster": "dart", "rate_drop": 0.3} if kind == "dart" else {}
        xgboost = pytest.importorskip("xgboost")
        return xgboost.XGBClassifier(
            n_estimators=12, enable_categorical=True, subsample=0.8, n_jobs=1, **small, **extra
        )
    if kind == "lightgbm":
        return pytest.importorskip("lightgbm").LGBMClassifier(
            n_estimators=12,
            learning_rate=0.3,
            min_child_samples=4,
            min_data_per_group=4,
            zero_as_missing=seed % 3 == 0,
            colsample_bytree=0.8,
            verbose=-1,
            n_jobs=1,
            **small,
        )
    return {
        "tree": tree.DecisionTreeClassifier(max_depth=7, min_samples_leaf=2, random_state=seed),
        "forest": ensemble.RandomForestClassifier(6, max_depth=5, random_state=seed),
        "extra": ensemble.ExtraTreesClassifier(4, random_state=seed),  # pure leaves, so many ties
        "boosting": ensemble.GradientBoostingClassifier(
            n_estimators=10, learning_rate=0.5, **small
        ),
        "histogram": ensemble.HistGradientBoostingClassifier(
            max_iter=10, learning_rate=0.4, min_samples_leaf=4, **small
        ),
    }[kind]


def make_world(seed, kind, rules=()):
    """`rules` names what to add, from RULES. "keys" limits derived features, clocks and dummies."""
    rng = np.random.default_rng(seed)
    n = 160
    X = pd.DataFrame(
        {
            "cards": rng.integers(0, 6, n).astype(float),
            "debt": rng.integers(0, 30, n) / 10 + rng.choice([0, 0.03], n),
            "income": rng.integers(1, 9, n) * 100,
            "age": rng.integers(20, 26, n),
            "months": rng.integers(0, 20, n).astype(float),
        }
    )
    X[DUMMIES] = np.eye(3, dtype=int)[rng.integers(0, 3, n)]
    X[STAIRS] = np.tri(3, 2, -1, dtype=int)[rng.integers(0, 3, n)]
    X["ratio"] = X.debt * 100 / X.income
    grade = rng.integers(0, 3, n)
    numbers = ((X - X.mean()) / X.std()).to_numpy()
    signal = numbers @ rng.normal(size=X.shape[1]) + rng.normal(size=3)[grade] * 2
    signal += numbers[:, 0] * numbers[:, 1] + rng.normal(size=n)
    X.loc[rng.random(n) < 0.1, ["cards", "months"]] = SPECIAL
    if kind != "boosting":
        X.loc[rng.random(n) < 0.1, ["debt", "ratio"]] = np.nan
    if kind in TAKE_CATEGORIES:
        X["grade"] = pd.Categorical(np.array(GRADES)[grade])
    actions = {"default": "fixed", "special": [SPECIAL], "features": {}, "rules": []}
    threshold = rng.choice([None, None, 0.5, 0.7])
    y = (signal > np.median(signal)).astype(int)
    world = World(X, y, actions, kind, int(rng.integers(2)), threshold)
    _add_features(world, rng, rules)
    _add_rules(world, rng, {*rules, "derived", "time"} if "keys" in rules else rules)
    if "outliers" in rules:
        _add_outliers(world, rng)
    if "keys" in rules:
        _add_keys(world, rng)
    if "least" in rules:
        _add_min_changes(world, rng)
    world.fit(seed)
    return world


def _add_features(world, rng, rules):
    def pick(*choices):
        return choices[rng.integers(len(choices))]

    def some(**keys):
        return {key: value for key, value in keys.items() if rng.random() < 0.3}

    directions = ("any", "any", "increase", "decrease")
    features = world.actions["features"]
    features["cards"] = {"change": pick(*directions)} | some(
        max_change=2, min=1, weight=pick(0.5, 2), fillable=True
    )
    features["debt"] = {"change": pick(*directions), "step": pick(0.3, 0.5)} | some(
        max=2.2, max_change=1.2, fillable=True, weight=3
    )
    features["income"] = {"change": pick(*directions, "fixed"), "step": pick(100, 150)} | some(
        max_change_percent=50, allowed=[300, 600, 900]
    )
    if "grade" in world.X and (rng.random() < 0.7 or "transitions" in rules):
        ordered = {"change": pick(*directions), "levels": GRADES} | some(max_change=1)
        features["grade"] = pick(ordered, {"change": "any"} | some(allowed=["good", "low"]))
        features["grade"] |= some(cost=0.2, weight=2)
        if "transitions" in rules:
            features["grade"]["transitions"] = {"low": ["fair"], "fair": ["good", "low"]}
    if "stairs" in rules:
        features |= dict.fromkeys(STAIRS, {"change": pick(*directions)})  # noqa: RUF024
        world.actions["rules"].append({"thermometer": STAIRS})
    elif rng.random() < 0.6 or "when" in rules:
        members = pick(DUMMIES, DUMMIES[:2])
        features |= {name: {"change": pick("any", "any", "decrease")} for name in members}
        rule = {"one_hot": members, "optional": len(members) == 2} | some(cost=0.1)
        world.actions["rules"].append(rule)


def _add_rules(world, rng, rules):
    listed = world.actions["rules"]
    if "linear" in rules:
        bound = int(rng.integers(-2, 3))
        listed.append({"require": f"cards - 2 * debt <= {bound}"})
        world.breaches.append((["cards", "debt"], lambda r: r["cards"] - 2 * r["debt"] - bound))
        if rng.random() < 0.5:
            listed.append({"require": "income / 100 + cards >= months / 2"})
            world.breaches.append(
                (
                    ["income", "cards", "months"],
                    lambda r: r["months"] / 2 - r["income"] / 100 - r["cards"],
                )
            )
    if "when" in rules:
        sign, holds = [("==", operator.eq), ("!=", operator.ne)][rng.integers(2)]
        listed.append({"when": f"home_own {sign} 1", "require": "debt <= 1"})
        world.breaches.append((["debt"], lambda r: holds(r["home_own"], 1) * (r["debt"] - 1)))
        listed.append({"when": "income > 400", "require": "cards >= 2"})
        world.breaches.append((["cards"], lambda r: (r["income"] > 400) * (2 - r["cards"])))
    if "derived" in rules:
        listed.append({"derive": "ratio", "formula": "debt * 100 / income"})
        world.formulas["ratio"] = (["debt", "income"], lambda r: r["debt"] * 100 / r["income"])
        if rng.random() < 0.5:
            listed.append({"require": "ratio <= 0.5"})
            world.breaches.append((["ratio"], lambda r: r["ratio"] - 0.5))
    if "time" in rules:
        world.actions["time"] = {
            "max_months": int(rng.choice([3, 13])),
            "cost_per_month": 0.03,
            "per_month": {"months": 1},
            "per_year": {"age": 1},
        }


def _add_outliers(world, rng):
    """Huge values in the last rows, a high code anywhere, and rules that multiply them."""
    X, features = world.X, world.actions["features"]
    X.loc[X.index[-2:], ["cards", "debt", "income"]] = 99999999
    X.loc[X.index[-2:], "ratio"] = 100
    X.loc[rng.random(len(X)) < 0.08, "cards"] = HIGH_CODE
    world.actions["special"].append(HIGH_CODE)
    for name, most in {"cards": 5, "debt": 2.9, "income": 800}.items():
        features[name].setdefault("max", most)
    most = int(rng.choice([900, 1200, 2000]))
    world.actions["rules"] += [
        {"require": f"cards * income <= {most}"},
        {"when": "debt * income >= 600", "require": "cards >= 2"},
    ]
    world.breaches += [
        (["cards", "income"], lambda r: r["cards"] * r["income"] - most),
        (
            ["cards", "debt", "income"],
            lambda r: (r["debt"] * r["income"] >= 600 - 1e-9) * (2 - r["cards"]),
        ),
    ]


def _add_min_changes(world, rng):
    """On every sort of feature that the world has, on and off the steps."""
    sizes = {"cards": [1.5, 2], "debt": [0.6, 0.7, 1.2], "income": [200, 250], "grade": [1, 2]}
    sizes |= {"ratio": [0.05, 0.2], "months": [2, 4], "home_own": [1, 2], "saved_some": [1, 2]}
    for name, spec in list(world.actions["features"].items()):
        if name in sizes and (name != "grade" or "levels" in spec) and rng.random() < 0.7:
            least = min(float(rng.choice(sizes[name])), spec.get("max_change", 999))
            world.actions["features"][name] = spec | {"min_change": least}


def _add_keys(world, rng):
    def some(chance, **keys):
        return {key: value for key, value in keys.items() if rng.random() < chance}

    features = world.actions["features"]
    features["ratio"] = {"change": "fixed"} | some(
        0.3, min=0.15, max=0.6, max_change=0.3, max_change_percent=70
    )
    features["ratio"] |= some(0.1, allowed=[0, 0.1, 0.15, 0.2, 0.25, 0.3, 0.5, 0.6])
    features["months"] = {"change": "fixed"} | some(
        0.2, max=15, max_change=4, max_change_percent=50, allowed=[3, 6, 9, 12, 15, 18, 21, 24]
    )
    features["age"] = {"change": "fixed"} | some(
        0.2, max_change=0, transitions={20: [21], 22: [23], 23: [25]}, levels=[*range(20, 26)]
    )
    for name in sorted({*DUMMIES, *STAIRS} & set(features)):
        features[name] = features[name] | some(0.1, max_change=0.5, max_change_percent=100, step=2)
        features[name] |= some(0.1, allowed=[0], transitions={0: [1]}, max=0, min=1, weight=2)
        features[name] |= some(0.2, cost=0.05)
        if "max" in features[name]:
            features[name].pop("min", None)
