import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

import treecourse as tc
from tests.audit import world
from tests.audit.world import FEATURES, cheapest, explainer, outcomes, people
from treecourse.audit.counts import figures_of, gap_between
from treecourse.audit.findings import sample_keys
from treecourse.audit.record import Group
from treecourse.runs import audit_runs as auditing

BUDGET = 0.215
COUNTS = ["accepted", "with_recourse", "without_recourse"]
SAMPLE = Path(__file__).parents[1] / "samples" / "audit-1.json"


@pytest.fixture(scope="module")
def audit():
    return explainer().audit(people(), "side", budget=BUDGET)


def test_outcomes_are_those_of_listing_every_plan(audit):
    expected = outcomes(people(), BUDGET)
    assert audit.to_frame().outcome.to_dict() == expected.to_dict()
    assert {name: audit.summary[name] for name in COUNTS} == expected.value_counts().to_dict()
    assert min(audit.summary[name] for name in COUNTS) > 50
    by_side = pd.crosstab(people().side, expected)[COUNTS]
    assert audit.by_group.loc["side"][COUNTS].to_numpy().tolist() == by_side.to_numpy().tolist()


def test_deciding_alone_gives_the_same_shares(audit):
    quick = explainer().audit(people(), "side", budget=BUDGET, decide_only=True)
    assert dict(quick.summary) == dict(audit.summary) | {"median_cost": None}
    assert quick.gaps.equals(audit.gaps)
    assert quick.effort is None and quick.curve.empty and quick.blockers.empty


def test_shares_and_intervals(audit):
    found = audit.summary
    for name, extra in (("rejected_with_recourse", 0), ("recourse_ratio", found["accepted"])):
        test = binomtest(found["with_recourse"] + extra, found["rejected"] + extra)
        assert found[name] == found[f"{name}_max"] == test.statistic
        limits = found[f"{name}_ci_low"], found[f"{name}_ci_high"]
        assert limits == pytest.approx(tuple(test.proportion_ci()))
    shares, gap = audit.by_group.loc["side"].rejected_with_recourse, audit.gaps.iloc[0]
    assert (gap.highest, gap.lowest) == ("west", "east")
    assert gap.ci_low < gap.gap == shares["west"] - shares["east"] < gap.ci_high


def test_the_interval_of_a_gap_rarely_finds_one_among_equal_groups():
    rng, sizes, alarms = np.random.default_rng(0), [30, 60, 100, 200, 400, 800], 0
    for _ in range(300):
        groups = [
            Group(
                **vars(figures_of([0, helped, size - helped, 0, 0], None, 0.95)),
                column="c",
                group=str(size),
                small=False,
            )
            for size, helped in zip(sizes, rng.binomial(sizes, 0.7).tolist(), strict=True)
        ]
        alarms += gap_between(groups, "rejected_with_recourse", 0.95).ci_low > 0
    assert alarms <= 15


def test_the_curve_is_exact_below_and_beyond_the_budget(audit):
    costs = cheapest(people())
    costs = costs[(costs > 0) & np.isfinite(costs)]
    assert BUDGET in audit.curve.index and (costs > BUDGET).any() and not audit.curve.unknown.any()
    expected = [(costs <= budget + 1e-12).sum() for budget in audit.curve.index]
    assert audit.curve.with_recourse.tolist() == expected


def test_effort_features_and_realism_are_those_of_the_plans(audit):
    plans = [p for p in explainer().recourse_many(people(), "max-percentile", BUDGET) if p.has_plan]

    def median(values):
        return np.quantile(values, 0.5, method="inverted_cdf")

    assert 0 <= audit.effort["median"] - median([plan.cost for plan in plans]) + 1e-12 < 0.001
    assert sum(one["count"] for one in audit.effort["bins"]) == len(plans)
    used = {name: sum(name in plan.changes for plan in plans) for name in ("pay", "debt")}
    assert audit.features.plans.to_dict() == used
    assert audit.realism["median"] == median([plan.distance for plan in plans])
    assert audit.realism["count"] == audit.realism["out_of"] == len(plans)


def test_blocking_limits_are_those_of_lifting_each_by_hand(audit):
    stuck = people()[outcomes(people(), BUDGET) == "without_recourse"]
    opens = audit.blockers.set_index(["subject", "key"]).opens
    assert opens["plan", "budget"] == np.isfinite(cheapest(stuck)).sum()
    assert opens.get(("debt", "max_change"), 0) == (cheapest(stuck, most_debt=9) <= BUDGET).sum()
    assert opens.idxmax() == ("late", "change") and (audit.blockers.examined == len(stuck)).all()


def test_chunks_and_threads_change_nothing_and_a_sample_is_declared(monkeypatch):
    options = {"groups": ["side", "age"], "cross": True, "sample": 20, "date": "2026-03-31"}
    whole = explainer().audit(people(), n_jobs=1, **options)
    monkeypatch.setattr(auditing, "_ROWS_AT_A_TIME", 77)
    assert explainer().audit(people(), n_jobs=2, **options)._record == whole._record
    assert not explainer().audit(people(), seed=1, **options).blockers.equals(whole.blockers)
    assert " ".join(str(whole).split()).count("a seeded sample of 20 of the") >= 2


def test_a_sample_favours_no_part_of_the_table():
    chosen = np.argsort(sample_keys(np.arange(100_000), seed=0))[:2000]
    for counts in (np.bincount(chosen // 10_000), np.bincount(chosen % 10)):
        assert counts.min() > 150 and counts.max() < 250


def test_unknown_rows_make_a_range(audit, monkeypatch):
    world.leave_undecided(monkeypatch, lambda rows: rows[:, 0] % 3 == 0)
    unsure = explainer().audit(people(), "side", budget=BUDGET)
    found, truth = unsure.summary, audit.summary
    assert found["unknown"] == ((people().pay % 3 == 0) & ~world.accepts(people())).sum()
    for name in ("rejected_with_recourse", "recourse_ratio"):
        ends = [found[name + ending] for ending in ("_ci_low", "", "_max", "_ci_high")]
        assert ends[0] < ends[1] < truth[name] < ends[2] < ends[3]
    assert (unsure.gaps.gap_min < audit.gaps.gap).all()
    assert (audit.gaps.gap < unsure.gaps.gap_max).all()
    assert (unsure.curve.unknown == found["unknown"]).all() and "undecided" in unsure.finding


def test_unreadable_rows_are_counted_apart():
    table = people().head(50).astype({"pay": object})
    table.iloc[[3, 7], 0] = "lots"
    found = explainer().audit(table)
    clean = explainer().audit(table.drop(table.index[[3, 7]]))
    assert dict(found.summary) == dict(clean.summary) | {"errors": 2, "rows": 50}
    assert "Row 4: pay is 'lots'" in str(found) and found.to_frame().outcome.iloc[7] == "error"


def test_two_models_are_compared_person_by_person(audit):
    both = explainer().audit(people(), "side", budget=BUDGET, baseline=explainer(0.9))
    before, now = outcomes(people(), BUDGET, 0.9), outcomes(people(), BUDGET)
    change = both.change
    for (one, other), count in pd.crosstab(before, now).stack().items():
        assert change["transitions"][one][other] == count
    assert both.summary == audit.summary and both.baseline.by_group.shape == both.by_group.shape
    assert both.to_frame().baseline_outcome.tolist() == before.tolist()
    difference = both.summary["recourse_ratio"] - both.baseline.summary["recourse_ratio"]
    assert change["gained"] / len(now) == pytest.approx(difference) and change["lost"] == 0
    assert change["recourse_ratio_change_min"] == pytest.approx(difference)
    assert 0 < change["ci_low"] < difference < change["ci_high"]


def test_a_comparison_allows_for_unknown_rows(monkeypatch):
    world.leave_undecided(monkeypatch, lambda rows: rows[:, 0] == 0)
    both = explainer().audit(people(), baseline=explainer(0.9), decide_only=True)
    now, before, change = both.summary, both.baseline.summary, both.change
    least = now["recourse_ratio"] - before["recourse_ratio_max"]
    most = now["recourse_ratio_max"] - before["recourse_ratio"]
    assert least < most
    assert change["recourse_ratio_change_min"] == pytest.approx(least)
    assert change["recourse_ratio_change_max"] == pytest.approx(most)


@pytest.mark.parametrize("kind", [*COUNTS, "error"])
def test_a_table_with_one_outcome_only(kind):
    table = people()[outcomes(people(), 0.3) == kind].head(5)
    found = explainer().audit(
        people().head(5).assign(pay="?") if kind == "error" else table, "side"
    )
    assert found.summary["errors" if kind == "error" else kind] == 5
    assert found.finding in found._repr_html_() and "nan" not in str(found)


def test_arrays_other_costs_and_no_budget():
    found = explainer().audit(people()[FEATURES].to_numpy(), cost="changes", budget=None)
    assert found.summary["without_recourse"] == np.isinf(cheapest(people())).sum()
    assert found.curve.index.tolist() == [0, 1, 2, np.inf]
    assert explainer().audit(people(), budget=0).curve.with_recourse[0] == 0


@pytest.mark.parametrize(
    "options",
    [{"confidence": 95}, {"sample": 0}, {"budget": -1}, {"baseline": "old.json"}, {"seed": 0.5}],
)
def test_bad_options_are_named(options):
    with pytest.raises(tc.OptionError, match=next(iter(options))):
        explainer().audit(people(), **options)


def test_an_empty_table_is_refused():
    with pytest.raises(tc.DataError, match="no applicants"):
        explainer().audit(people().head(0))


def test_json_and_pickle_keep_everything(audit, tmp_path):
    audit.save_json(tmp_path / "audit.json")
    assert json.loads((tmp_path / "audit.json").read_text())["summary"] == dict(audit.summary)
    for copy in (tc.Audit.load(tmp_path / "audit.json"), pickle.loads(pickle.dumps(audit))):
        assert copy._record == audit._record


def test_version_1_opens(tmp_path):
    saved = tc.Audit.load(SAMPLE)
    assert saved.summary["rows"] == 200 and saved.baseline.summary["rows"] == 200
    assert saved.by_group.loc["region"].rows.sum() == 200
    saved.save_json(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text()) == json.loads(SAMPLE.read_text())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 3', "Upgrade"),
        ('"rows": 200', '"rows": "many"', "damaged at summary.rows"),
        ("treecourse-audit", "other", "not a saved audit"),
        ("{", "", "not valid JSON"),
    ],
)
def test_other_files_are_refused(old, new, message, tmp_path):
    (tmp_path / "audit.json").write_text(SAMPLE.read_text().replace(old, new, 1))
    with pytest.raises(tc.DataError, match=message):
        tc.Audit.load(tmp_path / "audit.json")


def test_the_default_budget_is_not_silently_a_count_of_changes():
    with pytest.warns(tc.TreecourseWarning, match="less than one change"):
        explainer().audit(people(), cost="changes", decide_only=True)
