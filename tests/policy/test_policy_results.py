"""The sample policy in every kind of result, against the same policy in plain pandas."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier

import treecourse as tc
from tests.policy import lender
from tests.policy.lender import ACTIONS, BOOK, FEATURES, POLICY, POLICY_FILE, explainer
from treecourse.cli import app
from treecourse.explainer import advisor_of
from treecourse.models.decision import Decision

SAFE = {"income": 5000.0, "debt": 100.0, "amount": 6000.0, "tenure": 50.0, "price": 20000.0}
SAFE |= {"debt_ratio": 0.02, "bankrupt": 0, "age": 40.0, "region": "north"}
NO_DEPOSIT = SAFE | {"price": 7000.0}
BANKRUPT = SAFE | {"bankrupt": 1}
PEOPLE = BOOK.head(120)


@pytest.fixture(scope="module")
def plans(ex):
    return ex.recourse_many(PEOPLE, n_jobs=1, progress=False)


def test_the_whole_decision_is_the_lenders(ex, booster, plans):
    assert (ex.accepts(BOOK) == lender.accepted(booster, BOOK)).all()
    table = plans.to_frame()
    assert set(table.status) == {"accepted", "optimal", "impossible"}
    assert ((table.status == "accepted") == lender.accepted(booster, PEOPLE)).all()
    assert (lender.accepted(booster, plans.rows) == (table.status != "impossible")).all()
    assert table.points.to_numpy() == pytest.approx(lender.points(booster, plans.rows))
    assert (table.cutoff == np.where(plans.rows.amount > 12000, 535, 520)).all()
    assert (table.cutoff < table.cutoff_before).any()  # a plan can lead into another segment
    assert (table.declined_by.notna() == lender.is_declined(PEOPLE)).all()


def test_someone_declined_by_policy_alone_is_told_so_everywhere(ex):
    report = ex.report(NO_DEPOSIT)
    plan, reasons = report.plans[0], report.reasons
    assert plan.changes["amount"].after == 5500 and plan.points_before > 520
    assert [one.code for one in plan.declines] == [one.code for one in reasons.declines] == ["K2"]
    assert str(plan).startswith("The score passes (") and "cutoff 520" in str(plan)
    assert not reasons.is_accepted and not list(reasons)
    assert "Its score is high enough" in report.letter() and "counted most" not in report.letter()
    for text in (str(plan), str(reasons), str(plan.ledger), report.letter(), report._repr_html_()):
        assert "The deposit is too small" in text
    assert plan.safe_ranges["amount"][1] == 5500
    assert ex.recourse(NO_DEPOSIT, method="coach").changes["amount"].after <= 5500
    assert ex.recourse(NO_DEPOSIT, steady=True).has_plan


def test_a_knock_out_that_blocks_is_named(ex):
    plan = ex.recourse(BANKRUPT)
    assert plan.status == "impossible" and plan.why_not.best_points >= plan.points_before
    assert ("K1", "declines") in {(one.subject, one.key) for one in plan.why_not.blocking}
    assert "The policy's knock-out K1: A bankruptcy is on record" in plan.describe()


def test_knock_outs_with_one_code_and_text_are_one_limit(booster):
    declines = [{"when": when, "code": "K", "text": "No"} for when in ("bankrupt == 1", "age < 9")]
    plan = explainer(booster, {"declines": declines}).recourse(BANKRUPT)
    assert [one.subject for one in plan.why_not.blocking if one.key == "declines"] == ["K"]


def test_a_plan_does_not_trigger_a_knock_out(booster, plans):
    by_amount = (set(plan.changes) == {"amount"} and not plan.declines for plan in plans)
    row = PEOPLE[list(by_amount)].iloc[0]
    floor = [{"when": f"amount < {row.amount}"}]
    plan = explainer(booster, POLICY | {"declines": floor}).recourse(row)
    assert plan.status != "accepted" and not plan.declines and "amount" not in plan.changes
    only = ACTIONS | {"features": {"amount": ACTIONS["features"]["amount"]}}
    plan = explainer(booster, POLICY | {"declines": floor}, only).recourse(row)
    assert "if the policy's conditions are left aside" in str(plan.why_not)


@pytest.mark.parametrize(
    ("when", "value", "is_declined", "is_open"),
    [
        ("price < 100", np.nan, True, True),
        ("price < 100", -9, True, True),
        ("not price >= 100", np.nan, True, True),
        ("price == 100", -9, True, True),
        ("price == -9", -9, True, False),
        ("price != -9 and price < 100", -9, False, False),
        ("not missing(price) and price < 100", np.nan, False, False),
        ("default(price, 1000) < 100", np.nan, False, False),
        ("price < 100 and tenure < 5", np.nan, False, False),
        ("price < 100", np.inf, False, False),
        ("amount / price > 0.8", 0, True, False),
        ("price - price > 1", np.inf, True, True),
    ],
)
def test_a_gap_never_clears_a_person(booster, when, value, is_declined, is_open, tmp_path):
    actions = ACTIONS | {"special": [-9]}
    ex = explainer(booster, {"declines": [{"when": when}]}, actions)
    plan = ex.recourse(SAFE | {"price": value})
    assert (plan.status != "accepted") == is_declined
    assert [one.is_open for one in plan.declines] == [is_open] * is_declined
    assert ("could not be ruled out" in str(plan)) == is_open
    plan.save(tmp_path / "case.json")
    assert tc.verify(tmp_path / "case.json").ok


def test_gaps_in_the_reference_are_said_aloud(booster):
    reference = BOOK.assign(price=BOOK.price.mask(BOOK.index < 7))
    with pytest.warns(tc.TreecourseWarning, match="open for 7 of 600 reference rows"):
        tc.Explainer(booster, ACTIONS, reference, 1, policy=POLICY_FILE)


def test_ledgers_and_reasons_are_in_points(ex, booster, plans):
    place = next(n for n, p in enumerate(plans) if p.has_plan and p.points_before < 500)
    ledger, row = plans[place].ledger, PEOPLE.iloc[place]
    assert ledger.unit == "points"
    own = plans[place].points_before, plans[place].points, 535 if row.amount > 12000 else 520
    assert (ledger.score, ledger.other_score, ledger.cutoff) == pytest.approx(own, abs=1e-3)
    assert ledger.by_feature.contribution.sum() == pytest.approx(ledger.gap)
    comparator = ex.contrast(row, reveal=True).comparator
    assert lender.accepted(booster, BOOK.loc[[comparator]])[0]
    for _, person in PEOPLE[~lender.score_passes(booster, PEOPLE)].iterrows():
        reasons = ex.reasons(person)
        assert reasons.score + reasons.gap >= (535 if person.amount > 12000 else 520)


@pytest.mark.parametrize("is_calibrated", [False, True])
def test_a_ledger_that_cannot_be_in_points_says_so(is_calibrated):
    model = RandomForestClassifier(5, max_depth=3, random_state=0)
    model = CalibratedClassifierCV(model, cv=2, ensemble=False) if is_calibrated else model
    ex = explainer(model.fit(BOOK[FEATURES], BOOK.good))
    assert (ex.accepts(BOOK) == lender.accepted(model, BOOK)).all()
    row = BOOK[~lender.score_passes(model, BOOK)].iloc[0]
    assert "points" in str(ex.recourse(row))
    for result in (ex.contrast(row), ex.reasons(row)):
        assert "share of votes" in result.unit and "This is not in points" in str(result)
    ledger = ex.contrast(row, reveal=True)
    both = lender.points(model, BOOK.loc[[row.name, ledger.comparator]])
    assert [ledger.to_dict()[key] for key in ("points", "other_points")] == pytest.approx(both)
    assert f"that is {both[0]:.1f} points and {both[1]:.1f} points" in str(ledger)


@pytest.mark.parametrize("desired", [0, 1])
def test_a_sigmoid_of_the_score_keeps_a_ledger_in_points(desired, tmp_path):
    model = CalibratedClassifierCV(GradientBoostingClassifier(n_estimators=5), cv=2, ensemble=False)
    model.fit(BOOK[FEATURES], BOOK.good == desired)
    ex = tc.Explainer(model, ACTIONS, BOOK, bool(desired), policy=POLICY)
    ledger = ex.contrast(row := BOOK[~ex.accepts(BOOK) & (BOOK.amount < 9000)].iloc[0], reveal=True)
    chances = model.predict_proba(BOOK.loc[[row.name, ledger.comparator], FEATURES])[:, desired]
    points = 600 + 20 * np.log2(chances / (1 - chances) / 50)
    assert (ledger.score, ledger.other_score, ledger.cutoff) == pytest.approx((*points, 520))
    ledger.save(tmp_path / "case.json")
    assert (result := tc.verify(tmp_path / "case.json", model)).ok, result


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_an_offset_is_in_points_too(library, tmp_path):
    module, book = pytest.importorskip(library), BOOK.assign(prior=BOOK.age / 70)
    if library == "xgboost":
        model = module.XGBClassifier(n_estimators=5, n_jobs=1)
        model.fit(book[FEATURES], book.good, base_margin=book.prior)
    else:
        model = module.LGBMClassifier(n_estimators=5, n_jobs=1, verbose=-1)
        model.fit(book[FEATURES], book.good, init_score=book.prior)
    options = tc.ModelOptions(offset="prior")
    policy = {"scale": POLICY["scale"], "cutoff": 505}
    ex = explainer(model, policy, reference=book, model_options=options)
    for place in np.flatnonzero(~ex.accepts(book))[:8]:
        ledger = ex.contrast(book.iloc[place])
        assert ledger.score == pytest.approx(ex.points(book.iloc[place])[0], abs=1e-3)
        ledger.save(tmp_path / "case.json")
        assert (result := tc.verify(tmp_path / "case.json", model, model_options=options)), result
    if library == "lightgbm":
        with pytest.raises(tc.PolicyError, match="adds an offset last"):
            explainer(model, reference=book, model_options=options)


def test_the_live_check_applies_the_policy(booster, monkeypatch):
    ex = explainer(booster)
    bare = property(lambda decision: decision.members[0].forests)
    monkeypatch.setattr(Decision, "forests", bare)  # a search that has lost the policy
    with pytest.warns(tc.TreecourseWarning, match="turned down"):
        found = ex.recourse_many(PEOPLE, n_jobs=1, progress=False)
    claimed = found.to_frame().status.isin(["accepted", "optimal", "feasible"])
    assert lender.accepted(booster, found.rows[claimed]).all()


def test_other_tools_advice_is_judged_by_the_policy(ex):
    people = pd.DataFrame([NO_DEPOSIT] * 2)
    judgement = ex.judge(people, people.assign(amount=[6000, 5500], tenure=[55, 50]))
    assert judgement.to_frame().valid.tolist() == [False, True]


def test_an_audit_counts_who_is_declined(ex, booster, plans, tmp_path):
    audit = ex.audit(PEOPLE, "region", "percentile", None, n_jobs=1, progress=False, sample=5)
    deposit, passes = PEOPLE.amount > 0.8 * PEOPLE.price, lender.score_passes(booster, PEOPLE)
    helped = plans.to_frame().status == "optimal"
    counts = audit.declines.loc["K2", ["people", "score_passes", "with_recourse"]].tolist()
    assert counts == [deposit.sum(), (deposit & passes).sum(), (deposit & helped).sum()]
    assert audit.declines.people["any"] == lender.is_declined(PEOPLE).sum()
    north = audit.declines_by_group.people["region", "north", "K2"]
    assert north == deposit[PEOPLE.region == "north"].sum()
    assert audit.to_frame().declined_by.equals(plans.to_frame().declined_by)
    assert "K2: The deposit is too small" in str(audit)
    audit.save_json(tmp_path / "audit.json")
    assert tc.Audit.load(tmp_path / "audit.json").declines.equals(audit.declines)
    parts = pytest.importorskip("dask.dataframe").from_pandas(PEOPLE, npartitions=2)
    again = ex.audit(parts, "region", "percentile", None, decide_only=True)
    assert again.declines_by_group.equals(audit.declines_by_group)


def test_a_saved_audit_keeps_its_policy():
    audit = tc.Audit.load(POLICY_FILE.with_name("audit-2-policy.json"))
    assert audit.declines.people["any"] == lender.is_declined(BOOK.head(20)).sum()
    assert "K2: The deposit is too small" in str(audit)


def test_an_explainer_keeps_its_policy_in_a_pickle(ex):
    plan = pickle.loads(pickle.dumps(ex)).recourse(NO_DEPOSIT)
    assert plan.to_dict() == ex.recourse(NO_DEPOSIT).to_dict()


def test_reasons_are_known_by_feature(ex):
    codes = {name: one.code for name, one in advisor_of(ex).decision.policy.reason_of.items()}
    assert codes == dict.fromkeys(["debt", "income", "debt_ratio"], "R07")


@pytest.mark.parametrize(
    ("old", "new", "claim"),
    [
        ('"declined_by": [1]', '"declined_by": []', "policy"),
        ('"amount > 0.8 * price"', '"amount > 0.7 * price"', "policy"),
        ('"price": 7000', '"price": 6000', "policy"),
        ('"protected": ["age"]', '"protected": ["amount"]', "protected"),
        ('"cutoff": 520.0', '"cutoff": 900.0', "points"),
        ('"cutoff": 520.0', '"cutoff": 400.0', "cutoffs"),
        ('"amount > 12000"', '"amount > 5900"', "cutoffs"),
        ('"odds": 50.0', '"odds": 40.0', "points"),
    ],
)
def test_the_verifier_catches_a_case_that_breaks_its_policy(ex, old, new, claim, tmp_path):
    path = tmp_path / "case.json"
    ex.recourse(NO_DEPOSIT).save(path)
    assert json.loads(path.read_text())["version"] == 2 and tc.verify(path).ok
    path.write_text(path.read_text().replace(old, new))
    assert claim in {one.name for one in tc.verify(path).failed}


def test_the_commands_take_a_policy(booster, plans, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    booster.save_model("model.json")
    BOOK.to_csv("book.csv", index=False)
    PEOPLE.head(12).to_csv("people.csv", index=False)
    lines = [
        f"{name} = {json.dumps(keys, separators=(', ', ' = '))}"
        for name, keys in ACTIONS["features"].items()
    ]
    rule = '[[rules]]\nderive = "debt_ratio"\nformula = "debt / income"'
    (tmp_path / "a.toml").write_text("\n".join(['default = "fixed"', "[features]", *lines, rule]))
    (tmp_path / "other.toml").write_text("cutoff = 0.5")

    def run(line, policy=POLICY_FILE):
        return app.run([*line.split(), "--policy", str(policy)])

    setup = "model.json people.csv --actions a.toml --reference book.csv --desired 1 -j 1"
    assert run(f"explain {setup} -o plans.csv --save-cases cases") == 0
    assert pd.read_csv("plans.csv").status.tolist() == plans[:12].to_frame().status.tolist()
    assert run("verify cases --model model.json") == 0
    assert run("verify cases", "other.toml") == 1
    assert run(f"audit {setup} --decide-only --baseline-policy other.toml -o audit.html") == 0
    assert "Declined by policy" in capsys.readouterr().out
    assert "Declined when bankrupt == 1 (K1)." in (tmp_path / "audit.html").read_text()
    assert run("init book.csv --model model.json") == 0
    assert set(tc.Actions.load("actions.toml").spec.features) == {*FEATURES, "price", "bankrupt"}
