from pathlib import Path

import pytest

import treecourse as tc
from tests.ledger.support import names, read, write_resealed

SAMPLE = Path(__file__).parents[1] / "samples" / "case-v2-notice.json"


def swap(items, a, b):
    items[a], items[b] = items[b], items[a]


def shift(entry, key, by=0.01):
    entry[key] += by


def move_a_feature(reasons):
    groups = reasons["gap"]["by_group"]
    name = groups[0]["features"].pop()
    groups[1]["features"].append(name)
    for group, sign in zip(groups, (-1, 1), strict=False):
        group["contribution"] += sign * reasons["gap"]["by_feature"][name]


def test_the_sample_verifies():
    result = tc.verify(SAMPLE)
    assert result.ok and "baseline" in names(result.unchecked)


@pytest.mark.parametrize(
    ("forge", "claim"),
    [
        (lambda r: shift(r["gap"]["by_tree"][0], "mean_leaf_value"), "reasons"),
        (lambda r: shift(r["gap"]["by_feature"], "tenure"), "reasons"),
        (lambda r: shift(r["gap"], "mean_score"), "reasons"),
        (lambda r: r["gap"]["by_tree"].pop(), "reasons"),
        (lambda r: r.update(gap=None, stated=r["stated"][:1]), "reasons"),
        (lambda r: shift(r["gap"]["by_group"][0], "contribution"), "groups"),
        (lambda r: r["gap"]["by_group"].pop(), "groups"),
        (move_a_feature, "groups"),
        (lambda r: swap(r["stated"], 0, 1), "ranking"),
        (lambda r: swap(r["stated"], 1, 2), "ranking"),
        (lambda r: r["stated"].pop(0), "ranking"),
        (lambda r: r["stated"].pop(1), "ranking"),
        (lambda r: r["stated"].pop(), "ranking"),
        (lambda r: r["stated"].clear(), "ranking"),
        (lambda r: r["stated"].append(r["stated"][1]), "ranking"),
        (lambda r: r["stated"][0].update(text="Bad luck"), "ranking"),
        (lambda r: r["stated"][1].update(text="Bad luck"), "ranking"),
        (lambda r: r["stated"][1].update(code="R99"), "ranking"),
        (lambda r: r["stated"][1].update(group=99), "ranking"),
        (lambda r: r.update(skipped=[r["stated"][1]["group"]]), "ranking"),
        (lambda r: r.update(skipped=[99]), "ranking"),
        (
            lambda r: r.update(skipped=[*range(len(r["gap"]["by_group"]))], stated=r["stated"][:1]),
            "ranking",
        ),
    ],
)
def test_a_forged_reason_fails(tmp_path, forge, claim):
    case = read(SAMPLE)
    forge(case["reasons"])
    assert claim in names(tc.verify(write_resealed(case, tmp_path / "case.json")).failed)
