import math

import pandas as pd
import pytest

import treecourse as tc


@pytest.mark.parametrize("against", ["cutoff", "all"])
def test_reasons_are_the_mean_of_single_ledgers(demo, against):
    reference = demo.train[:60]
    ex = tc.Explainer(demo.model, demo.ex.actions, reference, 0)
    accepted = reference[ex.accepts(reference)]
    assert len(accepted) > 30
    group = accepted.iloc[ex.probability(accepted).argsort()[: 30 if against == "cutoff" else None]]
    ledgers = [ex.contrast(demo.row, other) for _, other in group.iterrows()]
    mean = pd.concat([ledger.by_feature.contribution for ledger in ledgers], axis=1).mean(axis=1)
    reasons = ex.reasons(demo.row, against=against)
    assert reasons.n_compared == len(group)
    assert reasons.by_feature.contribution.to_dict() == pytest.approx(mean.to_dict(), abs=1e-14)
    assert reasons.gap == pytest.approx(sum(one.gap for one in ledgers) / len(group), abs=1e-14)
    assert abs(math.fsum(reasons.by_feature.contribution) - reasons.gap) <= 1e-14
    assert [reason.feature for reason in reasons] == mean.nlargest(4).index.tolist()


def test_fixed_features_count_and_labels_are_used(demo):
    reasons = demo.ex.reasons(demo.rejected.iloc[0], k=2)
    assert (reasons[0].label, reasons[0].changeable, reasons[0].value) == (
        "Late payments",
        False,
        6,
    )
    assert len(reasons) == len(reasons.to_frame()) == 2
    assert "1. Late payments" in str(reasons)


def test_what_helps_is_never_a_reason(demo):
    reasons = demo.ex.reasons(demo.row, k=13)
    assert 0 < len(reasons) < 13
    assert all(reason.contribution > 0 for reason in reasons)


def test_an_accepted_row_has_none(demo):
    reasons = demo.ex.reasons(demo.ex.recourse(demo.row).row)
    assert list(reasons) == [] and str(reasons).startswith("Accepted")


@pytest.mark.parametrize("options", [{"k": 0}, {"against": "near"}, {"score": -1}])
def test_bad_options(demo, options):
    with pytest.raises(tc.OptionError, match=next(iter(options))):
        demo.ex.reasons(demo.row, **options)
