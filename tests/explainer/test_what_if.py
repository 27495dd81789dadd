"""Limits, offers and single-feature values, against every value through the object's predict."""

import copy
import itertools
import json
import os
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import treecourse as tc
from treecourse.explainer import advisor_of, with_limits

pytestmark = pytest.mark.filterwarnings("ignore::treecourse.TreecourseWarning")

PEOPLE = 4 * int(os.environ.get("TREECOURSE_EXAMPLES", 1))
VALUES = {
    "amount": range(1000, 9001, 100),
    "term": range(12, 49, 12),
    "income": range(1000, 4001, 50),
    "age": range(20, 61),
    "home": ["own", "rent", "family"],
}
ACTIONS = {
    "default": "fixed",
    "features": {
        "amount": {"change": "any", "step": 200, "min": 2000, "min_change": 500},
        "term": {"change": "any", "allowed": [12, 24, 36, 48]},
        "income": {"change": "increase", "step": 250, "max_change": 750},
        "home": "any",
    },
    "rules": [
        {"derive": "burden", "formula": "amount / term / income", "decimals": 3},
        {"require": "amount <= 8000", "when": "term == 48"},
    ],
}
POLICY = {
    "cutoff": 0.5,
    "protected": ["age"],
    "cutoffs": [{"when": "amount > 6500", "cutoff": 0.65}],
    "declines": [{"when": "amount > 3 * income", "code": "K1"}],
}


def completed(X):
    return X.assign(burden=(X.amount / X.term / X.income).round(3))


def with_share(X):
    return X.assign(share=X.amount / X.income)


def by_digits(X):
    """No formula follows this, so it is probed."""
    return X.map(lambda value: float(str(int(value) + 10_000)[1:3]) if value == value else value)


def _fitted(kind, X, y):
    boosted = GradientBoostingClassifier(n_estimators=12, learning_rate=0.5, random_state=0)
    coded = (OneHotEncoder(handle_unknown="ignore"), ["home"])
    probed = [(FunctionTransformer(by_digits), ["amount", "income"])] * (kind == "probed")
    steps = [FunctionTransformer(with_share)] * (kind == "computed")
    last = {
        "forest": RandomForestClassifier(5, max_depth=5, random_state=0),
        "average": CalibratedClassifierCV(boosted, cv=2),
    }.get(kind, boosted)
    columns = make_column_transformer(coded, *probed, remainder="passthrough")
    return make_pipeline(*steps, columns, last).fit(X, y)


class Lender:
    """The decision, worked out with nothing of ours."""

    def __init__(self, kinds, policy):
        random = np.random.default_rng(1)
        self.X = X = completed(pd.DataFrame({n: random.choice(v, 500) for n, v in VALUES.items()}))
        lead = 0.09 - X.burden + 0.04 * np.sin(X.amount / 500) + 0.002 * (X.age - 40)
        y = (lead + 0.04 * (X.home == "own") + random.normal(0, 0.02, 500) > 0).astype(int)
        self.models, self.policy = [_fitted(kind, X, y) for kind in kinds], policy
        self.ex = self.explainer(ACTIONS)
        accepted = self.accepts(X)
        self.people = [row for part in (X[accepted], X[~accepted]) for row in _rows(part)]

    def explainer(self, actions, **more):
        with warnings.catch_warnings(action="ignore"):
            return tc.Explainer(self.models, actions, self.X, 1, policy=self.policy, **more)

    def accepts(self, X):
        if self.policy is None:
            return np.all([model.predict(X) == 1 for model in self.models], axis=0)
        lowest = np.min([model.predict_proba(X)[:, 1] for model in self.models], axis=0)
        passes = lowest >= np.where(X.amount > 6500, 0.65, 0.5)
        return passes & (X.amount <= 3 * X.income).to_numpy()

    def variants(self, row, **values):
        X = pd.DataFrame(itertools.product(*values.values()), columns=list(values))
        X = completed(X.assign(**row.drop(list(values))))[self.X.columns]
        return X.assign(accepted=self.accepts(X))


def _rows(X):
    return [row for _, row in X.head(PEOPLE // 2).iterrows()]


LENDERS = {
    "plain": (["boosted"], None),
    "computed": (["computed"], POLICY),
    "probed": (["probed"], POLICY),
    "average": (["average"], POLICY),
    "two models": (["boosted", "forest"], POLICY),
}


@pytest.fixture(scope="module")
def lenders():
    return {name: Lender(*recipe) for name, recipe in LENDERS.items()}


@pytest.fixture(params=LENDERS)
def lender(request, lenders):
    return lenders[request.param]


def test_offers_are_those_of_enumeration(lender):
    gaps = 0
    for row in lender.people:
        amounts = [a for a in range(2000, 9001, 200) if abs(a - row.amount) >= 500]
        every = lender.variants(row, term=VALUES["term"], amount=sorted([*amounts, row.amount]))
        most = max(8000, row.amount if row.term == 48 else 0)
        every = every[(every.term != 48) | (every.amount <= most)]
        found = lender.ex.offers(row, "amount", by="term")
        assert found.index.name == "term" and found.index.tolist() == [*VALUES["term"]]
        for term, tried in every.groupby("term"):
            offer, top = found.loc[term], tried.amount[tried.accepted].max()
            assert offer.amount == pytest.approx(top, nan_ok=True)
            if tried.accepted.any():
                refused = tried.amount[~tried.accepted & (tried.amount < top)].to_numpy()
                assert offer.smaller_accepted == (not len(refused))
                assert (
                    offer.accepted_from == tried.amount[tried.amount > refused.max(initial=0)].min()
                )
                assert ("not every smaller" in offer.text) == bool(len(refused))
                gaps += bool(len(refused))
    assert gaps


def test_each_feature_alone_is_that_of_enumeration(lender):
    flipped = set()
    for row in lender.people:
        found, own = lender.ex.each_alone(row), lender.variants(row, age=[row.age]).accepted[0]
        assert found.index.tolist() == list(VALUES)
        for name, values in VALUES.items():
            every, entry = lender.variants(row, **{name: values}), found.loc[name]
            flips = every[name][every.accepted != own].tolist()
            flipped |= {own} if flips else set()
            if name == "home":
                assert set(entry.levels) == set(flips) and entry.nearest in (flips or [None])
                continue
            assert entry.below == max((one for one in flips if one < row[name]), default=None)
            assert entry.above == min((one for one in flips if one > row[name]), default=None)
            assert entry.nearest == min(flips, key=lambda one: abs(one - row[name]), default=None)
            assert (entry.tried_from, entry.tried_to) == (values[0], values[-1])
    assert flipped == {True, False}


LIMITS = [
    {"income": "fixed", "amount": {"min": 5000}},
    {"amount": {"weight": 5, "step": 50}, "home": {"allowed": ["rent"]}},
    {"INCOME": {"max_change": None, "max": 6000}, "term": "fixed", "burden": {"min": 0.06}},
    {"amount": {"special": [2000, 2200, 2400]}, "home": {"levels": ["family", "rent", "own"]}},
]


def rewritten(limits):
    actions = copy.deepcopy(ACTIONS)
    for name, entry in limits.items():
        old = actions["features"].get(name.lower(), {})
        old, new = ({"change": one} if isinstance(one, str) else one for one in (old, entry))
        actions["features"][name.lower()] = old | new
    return actions


def told(plan, **more):
    data = plan.to_dict(**more)
    return {key: data[key] for key in data.keys() - {"notes", "limits"}}


@pytest.mark.parametrize(
    ("name", "limits"),
    [*zip(LENDERS, LIMITS, strict=False), ("two models", LIMITS[2])],
)
def test_limits_answer_as_a_rewritten_file(lenders, name, limits):
    lender = lenders[name]
    ex, other, X = lender.ex, lender.explainer(rewritten(limits)), lender.X[: 10 * PEOPLE]
    before = ex.recourse_many(X).to_frame()
    for options in {}, {"steady": True, "cost": "mad"}:
        found = ex.recourse_many(X, limits=limits, **options)
        pd.testing.assert_frame_equal(
            found.to_frame(), other.recourse_many(X, **options).to_frame()
        )
    assert not ex.recourse_many(X, limits=limits).to_frame().equals(before)
    everything = dict.fromkeys(["safe_ranges", "why_not", "distance", "steady"], True)
    for row, budget in zip(lender.people[::-1], [None, 0.01], strict=False):
        ours, theirs = (
            ex.recourse(row, budget=budget, limits=limits),
            other.recourse(row, budget=budget),
        )
        assert told(ours, **everything) == told(theirs, **everything)
        offered = ex.offers(row, "amount", "term", limits=limits)
        pd.testing.assert_frame_equal(offered, other.offers(row, "amount", "term"))
    pd.testing.assert_frame_equal(ex.recourse_many(X).to_frame(), before)


def test_limited_plans_are_the_cheapest_of_enumeration(lenders):
    lender, statuses = lenders["computed"], set()
    limits = {"income": "fixed", "home": "fixed", "amount": {"min": 5000, "weight": 3}}
    for _, row in lender.X[: 10 * PEOPLE].iterrows():
        amounts = [a for a in range(5000, 9001, 200) if abs(a - row.amount) >= 500]
        every = lender.variants(row, term=VALUES["term"], amount=[*amounts, row.amount])
        most = max(8000, row.amount if row.term == 48 else 0)
        every = every[every.accepted & ((every.term != 48) | (every.amount <= most))]
        least = (3 * (every.amount != row.amount) + (every.term != row.term)).min()
        plan = lender.ex.recourse(row, "changes", limits=limits)
        assert plan.cost == (None if every.empty else least)
        statuses.add(plan.status)
    assert statuses == {"accepted", "optimal", "impossible"}


def test_limits_reach_every_search(lenders):
    lender, limits = lenders["plain"], LIMITS[0]
    replicas = tc.retrain(lender.models[0], lender.X, lender.accepts(lender.X).astype(int), 4)
    ex, other = (lender.explainer(one, replicas=replicas) for one in (ACTIONS, rewritten(limits)))
    X, free = lender.X[:30], ex.recourse_many(lender.X[:30])
    held = other.recourse_many(X)
    row = next(X.iloc[i] for i in range(30) if held[i].has_plan and held[i].cost > free[i].cost)
    edited = pd.DataFrame([plan.row if plan.has_plan else X.iloc[i] for i, plan in enumerate(free)])
    questions = [
        lambda ex, **more: [told(plan) for plan in ex.alternatives(row, **more)],
        lambda ex, **more: told(ex.recourse(row, survival=0.5, **more)),
        lambda ex, **more: ex.recourse_many(X, method="coach", **more).to_frame().to_csv(),
        lambda ex, **more: told(ex.what_if(row, {"age": row.age + 1}, **more)),
        lambda ex, **more: ex.realism_tradeoff(row, [0.3], **more).to_csv(),
        lambda ex, **more: ex.notice(row, steady=False, **more).text(),
        lambda ex, **more: ex.report(row, **more).letter(),
        lambda ex, **more: ex.audit(X, "home", baseline=ex, sample=3, **more).by_group.to_csv(),
        lambda ex, **more: ex.judge(X, edited, **more).to_frame().to_csv(),
    ]
    for question in questions:
        assert question(ex, limits=limits) == question(other) != question(ex)


def test_a_case_file_records_the_limits_and_verify_honours_them(lenders, tmp_path):
    lender, path = lenders["two models"], tmp_path / "case.json"
    free, held = (lender.ex.recourse_many(lender.X[:40], limits=one) for one in (None, LIMITS[0]))
    for status in "optimal", "impossible":
        plan = next(
            b for a, b in zip(free, held, strict=True) if b.status == status and a.cost != b.cost
        )
        assert "Under these limits: income fixed; amount min 5000." in str(plan)
        assert pickle.loads(pickle.dumps(plan)).to_dict() == plan.to_dict()
        plan.save(path)
        case = json.loads(path.read_text())
        assert case["plan"]["limits"] == {"income": {"change": "fixed"}, "amount": {"min": 5000}}
        states = {claim.name: claim.state for claim in tc.verify(path, lender.models).claims}
        assert "failed" not in states.values() and states["proof"] == states["limits"] == "checked"
    case["plan"]["limits"]["amount"]["min"] = 4000
    path.write_text(json.dumps(case))
    assert {claim.name: claim.state for claim in tc.verify(path).claims}["limits"] == "failed"


def test_new_limits_on_many_threads_keep_the_caches_small(lenders):
    lender = lenders["probed"]
    ex, row = lender.ex, lender.people[-1]
    asked = [
        {"amount": {"min": 2000 + 100 * k}, "home": ["any", "fixed"][k % 2]} for k in range(24)
    ]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda limits: told(ex.recourse(row, limits=limits)), asked))
    assert found == [told(ex.recourse(row, limits=limits)) for limits in asked]
    assert len(advisor_of(ex)._kept) <= 8
    assert len(ex.schema.columns[0].probes[0].grids["amount"]) <= 8


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"age": "increase"}, "cannot free 'age'"),
        ({"incme": "fixed"}, "Did you mean 'income'"),
        ({"income": "fixd"}, "In the limits.*Did you mean 'fixed'"),
        ({"income": {"mn": 1}}, "In the limits.*mn"),
        ({"amount": {"max": 1000}}, "with the limits.*above max"),
        ({"home": {"allowed": ["boat"]}}, "no level 'boat'"),
        ({"burden": "any"}, "is derived"),
        ({"income": "fixed", "Income": "any"}, "named twice"),
        (["income"], "must be a dictionary"),
    ],
)
def test_bad_limits_are_refused(lenders, limits, message):
    with pytest.raises(tc.TreecourseError, match=message):
        lenders["computed"].ex.recourse(lenders["computed"].people[0], limits=limits)


def test_a_limit_without_effect_is_noted_each_time(lenders):
    lender = lenders["plain"]
    for _ in range(2):
        plan = lender.ex.recourse(lender.people[0], limits={"burden": {"weight": 2}})
        assert any("`weight` has no effect" in note for note in plan.notes)


@pytest.fixture(scope="module")
def patient():
    """Accepted, from the cheapest way to the dearest, by waiting, by less debt, or by saving."""
    X = pd.DataFrame(itertools.product(range(4), repeat=3), columns=["months", "debt", "saved"])
    X["load"] = 2 * X.debt
    model = DecisionTreeClassifier().fit(X, (X.months > 0) | (X.load < 6) | (X.saved > 2))
    actions = {
        "default": "fixed",
        "features": {"debt": "decrease", "saved": "increase", "load": {"min_change": 1}},
        "rules": [{"derive": "load", "formula": "2 * debt"}],
        "time": {"max_months": 3, "per_month": {"months": 1}},
    }
    return tc.Explainer(model, actions, X, True), dict(zip(X, [0, 3, 0, 6], strict=True))


@pytest.mark.parametrize(
    ("held", "changed"),
    [([], {"months"}), (["months"], {"debt", "load"}), (["months", "load"], {"saved"})],
)
def test_fixed_holds_a_clock_and_a_derived_feature(patient, held, changed, tmp_path):
    ex, row = patient
    plan = ex.recourse(row, limits=dict.fromkeys(held, "fixed"))
    assert plan.status == "optimal" and plan.changes.keys() == changed
    plan.save(tmp_path / "case.json")
    assert tc.verify(tmp_path / "case.json").ok


def test_limits_over_limits_are_all_recorded(patient):
    ex, row = patient
    served = with_limits(ex, {"debt": "fixed", "saved": {"weight": 2}})
    assert served.recourse(row, limits={"saved": {"max": 2}}).to_dict()["limits"] == {
        "debt": {"change": "fixed"},
        "saved": {"weight": 2, "max": 2},
    }


def test_what_if_answers_for_the_changed_row(lender):
    for row in lender.people:
        changes, kept = {"amount": 2345, "age": 33, "home": "boat"}, row.copy()
        edited = completed(pd.DataFrame([dict(row) | changes]))
        assert told(lender.ex.what_if(row, changes, "mad")) == told(
            lender.ex.recourse(edited, "mad")
        )
        assert (lender.ex.what_if(row, changes).status == "accepted") == lender.accepts(edited)[0]
        assert row.equals(kept)


def test_a_misspelt_category_is_said_aloud(lenders):
    ex, row = lenders["computed"].ex, lenders["computed"].people[-1]
    for home, is_said in ("rents", True), ("Rent", False):
        changes = {"home": home, "amount": 9000, "income": 1000}
        plan = ex.what_if(row, changes, max_changes=0)
        assert any("not seen. Did you mean 'rent'" in note for note in plan.notes) == is_said
        flags = ex.notice(completed(pd.DataFrame([dict(row) | changes])), max_changes=0).flags
        assert [flag.features for flag in flags if flag.kind == "unseen"] == [("home",)] * is_said


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda ex, row: ex.what_if(row, {"burden": 0.1}), "follows from amount / term"),
        (lambda ex, row: ex.what_if(row, {"amont": 1}), "Did you mean 'amount'"),
        (lambda ex, row: ex.what_if(row, {"amount": "much"}), "In the changes"),
        (lambda ex, row: ex.what_if(row, 5), "must be a dictionary"),
        (lambda ex, row: ex.offers(row, "home"), "must be a number"),
        (lambda ex, row: ex.offers(row, "burden"), "follows from a formula"),
        (lambda ex, row: ex.offers(row, "amount", "amount"), "both the amount and the term"),
        (lambda ex, row: ex.offers(row, "amount", limits={"amount": {"step": 1e-6}}), "coarser"),
        (lambda ex, row: ex.offers(row, "term", "amount", limits={"amount": {"step": 1}}), "2,000"),
    ],
)
def test_bad_questions_are_refused(lenders, ask, message):
    with pytest.raises(tc.TreecourseError, match=message):
        ask(lenders["plain"].ex, lenders["plain"].people[0])


@pytest.fixture(scope="module")
def coded():
    """Accepted for the code 999, or when `load` is at most 0.5 and the home is not rented."""
    rows = itertools.product([1, 5, 9, 999, np.nan], [10, 20, 40, np.nan], [10, 20], np.eye(3))
    X = pd.DataFrame([(*row[:3], *row[3]) for row in rows])
    X.columns = ["late", "pay", "debt", "home_own", "home_rent", "home_other"]
    X["load"] = X.debt / X.pay
    y = (X.late == 999) | (X.load <= 0.5) & (X.home_rent == 0)
    actions = {
        "default": "any",
        "features": {"late": {"special": [999]}},
        "rules": [{"one_hot": list(X)[3:6]}, {"derive": "load", "formula": "debt / pay"}],
    }
    ex = tc.Explainer(DecisionTreeClassifier(random_state=0).fit(X, y), actions, X, True)
    return ex, dict(zip(X, [5, 40, 10, 0, 1, 0, 0.25], strict=True))


def test_dummies_codes_and_gaps(coded):
    ex, row = coded
    found = ex.each_alone(row)
    assert found.index.tolist() == ["late", "pay", "debt", "home"]
    assert found.levels.to_dict() == {
        "late": (999,),
        "pay": (),
        "debt": (),
        "home": ("home_own", "home_other"),
    }
    assert (
        found.text["late"] == "late: 5. At the code 999, the application would have been accepted."
    )
    assert ex.offers(row, "debt", "home").debt.fillna(0).tolist() == [20, 0, 20]
    assert ex.what_if(row, {"home_own": 1}).row.home_rent == 0
    with pytest.raises(tc.OptionError, match="one clear level"):
        ex.what_if(row, {"home_rent": 0})
    unpaid = ex.what_if(row, {"pay": None, "late": 999}).row
    assert np.isnan(unpaid.pay) and np.isnan(unpaid.load)
    entry = ex.each_alone(row | {"home_own": 1, "home_rent": 0, "pay": None, "load": None}).loc[
        "pay"
    ]
    assert (entry.nearest, entry.below, entry.above) == (20, None, None)


def test_a_code_is_told_in_its_own_words_and_never_as_a_quantity(coded, tmp_path):
    ex, row = coded
    assert ex.each_alone(row | {"late": 999}).text["late"].startswith("late: the code 999. At 5,")
    for labels in None, {999: "never"}:
        limits = {"late": {"special_labels": labels}}
        notice = ex.notice(row, style="eu", limits=limits)
        assert ('At "never"' in notice.text()) == ("999" not in notice.text()) == bool(labels)
        assert any("special_labels" in flag.text for flag in notice.flags) == (not labels)
    notice.save(tmp_path / "case.json")
    assert tc.verify(tmp_path / "case.json").ok
    notes = ex.recourse(row, limits={"late": {"special_labels": {998: "never"}}}).notes
    assert any("'998' is not one of its special numbers" in note for note in notes)


def test_a_ratio_with_every_digit_is_tried_in_readable_steps():
    X = pd.DataFrame({"ratio": [10.12345678, 30.12345678, 39.43210987, 60.12345678]})
    model = DecisionTreeClassifier().fit(X, [1, 1, 0, 0])
    entry = tc.Explainer(model, {"default": "fixed"}, X, 1).each_alone(X.iloc[3]).loc["ratio"]
    assert (entry.nearest, entry.step) == (34.777, 0.001)


def with_year(X):
    return X.assign(born=pd.to_datetime(X.born, format="%Y-%m-%d").dt.year)


@pytest.fixture(scope="module")
def dated():
    """Accepted if born before 1970 and paid over 20. The first three dates are new."""
    rows = itertools.product([f"{year}-01-01" for year in range(1990, 1949, -5)], [10, 20, 30])
    X = pd.DataFrame(rows, columns=["born", "pay"])
    model = make_pipeline(FunctionTransformer(with_year), DecisionTreeClassifier(random_state=0))
    model.fit(X, (X.born < "1970") & (X.pay > 20))
    ex = tc.Explainer(model, {"default": "fixed", "features": {"pay": "any"}}, X, True)
    born = ["1966-06-06", "1981-02-03", "1952-03-04", "1960-01-01"]
    return ex, model, pd.DataFrame({"born": born, "pay": [10, 30, 10, 10]})


def test_what_if_takes_a_new_date(dated):
    ex, _, people = dated
    plan = ex.what_if(people.iloc[1], {"born": "1961-07-07"})
    assert plan.status == "accepted" and plan.row.born == "1961-07-07"
    assert "not seen" not in str(plan.notes) + repr(ex.notice(people.iloc[1]))
    with pytest.raises(tc.DataError, match="soon"):
        ex.what_if(people.iloc[3], {"born": "soon"})


def test_nothing_of_one_person_shows_the_dates_of_their_batch(dated, tmp_path):
    (ex, model, people), path = dated, tmp_path / "case.json"
    notices = ex.notices(people, style="eu", limits={"pay": {"min": 10}})
    assert 'At "1965-01-01", the' in " ".join(notices[1].text().split())
    for place, save in (1, notices[1].save), (2, notices[2].plan.save), (3, notices[3].save):
        save(path)
        shown = [born for born in people.born[:3] if born in path.read_text()]
        assert shown == [*people.born[:3][place : place + 1]] and tc.verify(path, model).ok


def test_far_values_are_tried_in_coarser_steps_only_where_a_formula_reads_them():
    X = pd.DataFrame({"pay": [1, 2, 1_234_567, 3_000_000], "debt": [1, 1, 1, 1]})
    model = DecisionTreeClassifier().fit(X, [0, 0, 1, 1])
    policy = {"declines": [{"when": "pay * debt < 20"}]}
    for own, answer in ({}, (617_285, 1)), (policy, (617_300, 100)):
        ex = tc.Explainer(model, {"default": "fixed"}, X, 1, policy=own or None)
        entry = ex.each_alone(X.iloc[0]).loc["pay"]
        assert (entry.nearest, entry.step) == answer


def test_the_object_has_the_last_word(ex, row, model, monkeypatch):
    row |= {"cards": 2}
    assert ex.each_alone(row).nearest["income"] == 2800
    honest = model.predict
    monkeypatch.setattr(model, "predict", lambda X: np.where(X.income < 3000, "no", honest(X)))
    with pytest.warns(tc.TreecourseWarning, match="decides some values otherwise"):
        assert ex.each_alone(row).nearest["income"] >= 3000
