"""Impact ratios, the differences that an audit states, and the sample for steady plans."""

import numpy as np
import pytest
from scipy import stats

import treecourse as tc
from tests.audit import world
from treecourse.audit.counts import figures_of
from treecourse.audit.differences import with_differences
from treecourse.audit.impact import with_impact
from treecourse.audit.record import Group, Tallied
from treecourse.results.audit import record_of
from treecourse.verifier.audits.statistics import Proportion, fisher


@pytest.fixture(scope="module")
def audit():
    return world.explainer().audit(world.people(), ["side", "age"])


def group(name, counts, column="g"):
    figures = figures_of(list(map(int, counts)), None, 0.95)
    return Group(**vars(figures), column=column, group=str(name), small=False)


def simulated(audit, columns, dear):
    """A record of these outcomes. `columns` gives each person's group, and `dear` their cost."""
    outcomes = columns.pop("outcome")

    def line(column, name, among):
        helped = among & (outcomes == 1)
        costs = {"0.1": int((helped & ~dear).sum()), "0.2": int((helped & dear).sum())}
        counts = np.bincount(outcomes[among], minlength=5)
        tallied = Tallied(column=column, group=name, people={}, costs=costs, digest="")
        return group(name, counts, column or ""), tallied

    everyone = line(None, None, outcomes >= 0)
    lines = [line(c, str(n), codes == n) for c, codes in columns.items() for n in set(codes)]
    groups, tallied = zip(*lines, strict=True)
    record = record_of(audit)
    saved = record.outcomes.model_copy(update={"groups": (everyone[1], *tallied)})
    summary = everyone[0].model_copy(update={"median_cost": 0.1})
    parts = {"summary": summary, "groups": groups, "outcomes": saved, "lasting": ()}
    return with_differences(record.model_copy(update=parts))


def test_the_impact_ratio_is_the_rate_over_the_best_groups(audit):
    rates = world.people().assign(ok=world.accepts(world.people())).groupby("side").ok.mean()
    found = audit.by_group.loc["side"]
    assert found.impact_ratio.to_dict() == pytest.approx((rates / rates.max()).to_dict())
    east = found.loc["east"]
    assert east.impact_ratio_ci_low < east.impact_ratio < east.impact_ratio_ci_high < 0.8
    assert f"impact ratio {east.impact_ratio:.2f}" in " ".join(str(audit).split()[:120])
    assert set(audit.differences.column) == {"side"}  # age says nothing of the features


def test_a_ratio_above_one_is_explained(audit, tmp_path):
    people = world.people()
    names = people.side.astype(str).rename("kind")
    names.iloc[np.flatnonzero(world.accepts(people))[:2]] = "few"
    with_few = world.explainer().audit(people, names, decide_only=True)
    with_few.save_html(tmp_path / "report.html")
    assert with_few.by_group.impact_ratio.max() > 1 and "can pass 1" not in str(audit)
    assert "can pass 1" in str(with_few) and "can pass 1" in (tmp_path / "report.html").read_text()


def test_a_handful_of_people_is_no_yardstick():
    groups = [group(n, [a, r, 0, 0, 0]) for n, (a, r) in enumerate([(40, 60), (80, 20), (2, 0)])]
    assert [one.impact_ratio for one in with_impact(groups, 0.95, 30)] == [0.5, 1, 1.25]
    nobody = [group(n, [0, 50, 0, 0, 0]) for n in range(2)]
    assert [one.impact_ratio for one in with_impact(nobody, 0.95, 30)] == [None, None]


@pytest.mark.parametrize("rates", [(0.7, 0.7, 0.7, 0.7, 0.7), (0.04, 0.1), (0.5, 0.78, 0.8)])
def test_the_interval_covers_the_true_ratio(rates):
    rng, covered = np.random.default_rng(0), []
    for _ in range(150):
        groups = [group(n, [a, 60 - a, 0, 0, 0]) for n, a in enumerate(rng.binomial(60, rates))]
        one = with_impact(groups, 0.9, 30)[0]
        covered.append(one.impact_ratio_ci_low <= rates[0] / max(rates) <= one.impact_ratio_ci_high)
    assert np.mean(covered) >= 0.9


def test_false_alarms_are_as_rare_as_stated(audit):
    rng, alarms = np.random.default_rng(1), []
    for _ in range(200):
        columns = {name: rng.integers(0, size, 3000) for name, size in (("a", 2), ("b", 6))}
        columns["outcome"] = rng.choice(3, 3000, p=[0.5, 0.3, 0.2])
        record = simulated(audit, columns, rng.random(3000) < 0.4)
        alarms.append(bool(record.differences))
    assert record.comparisons == 3 * (1 + 6)
    assert stats.binomtest(sum(alarms), 200, 0.05, "greater").pvalue > 0.05


@pytest.mark.parametrize("measure", ["acceptance", "recourse", "effort"])
def test_a_planted_difference_is_stated_and_no_other(audit, measure):
    rng = np.random.default_rng(2)
    columns = {"a": rng.integers(0, 2, 4000), "b": rng.integers(0, 4, 4000)}
    accepted, helped, cheap = (
        rng.random(4000) < 0.65 - 0.2 * (columns["a"] == 1) * (measure == name)
        for name in ("acceptance", "recourse", "effort")
    )
    outcomes = np.select([accepted, helped], [0, 1], 2)
    record = simulated(audit, columns | {"outcome": outcomes}, ~cheap)
    assert [(one.column, one.group, one.measure) for one in record.differences] == [
        ("a", "1", measure)
    ]


def test_unknown_people_never_make_a_difference(audit):
    outcomes = np.repeat([1, 2, 3, 2], 200)
    columns = {"a": np.repeat([0, 1], 400), "outcome": outcomes}
    assert not simulated(audit, columns, outcomes < 0).differences


@pytest.mark.parametrize(("count", "size"), [(0, 9), (1, 2), (9, 9), (3, 10**6), (400_000, 10**6)])
def test_the_checkers_statistics_agree_with_scipy(count, size):
    exact = stats.binomtest(count, size).proportion_ci(0.999)
    assert Proportion(count, 0, size).limits(0.999) == pytest.approx(exact, rel=1e-6, abs=1e-11)
    table = [[count, size - count], [30, 50]]
    tail = min(stats.fisher_exact(table, side).pvalue for side in ("less", "greater"))
    found = fisher(Proportion(count, 0, size), Proportion(30, 0, 80))
    assert found == pytest.approx(min(2 * tail, 1), rel=1e-5)


def test_the_gate_on_the_impact_ratio(audit):
    ratio = audit.by_group.impact_ratio.min()
    assert not audit.failures(min_impact_ratio=ratio)
    [failure] = audit.failures(min_impact_ratio=ratio + 0.01)
    assert failure.startswith(f"By side, the impact ratio of east is {ratio:.2f}")
    with pytest.raises(tc.OptionError, match="has none"):
        world.explainer().audit(world.people()[:20]).failures(min_impact_ratio=0.8)


def test_the_sample_has_the_steady_plans_of_a_steady_audit(audit):
    sampled = audit.to_dict()["outcomes"]["steady"]
    rows = world.people().iloc[[int(row) - 1 for row in sampled]]
    steady = world.explainer().audit(rows, steady=True, decide_only=True)
    assert list(sampled.values()) == steady.to_frame().outcome.tolist()
    assert set(audit.to_frame().outcome[rows.index]) == {"with_recourse"}
    assert audit.lasting.share[0] == steady.summary["rejected_with_recourse"]
    assert f"a seeded sample of {len(rows)} of the" in str(audit)
