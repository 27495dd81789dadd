"""A derived value that its formula does not give is pointed out, on every path."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier

import treecourse as tc
from treecourse.cli.app import run

pytestmark = pytest.mark.filterwarnings("error::treecourse.TreecourseWarning")

ACTIONS = """default = "fixed"
[features]
amount = { change = "decrease", step = 100 }
[[rules]]
derive = "lti"
formula = "amount / income"
"""
STALE = {"income": 3000, "amount": 6000, "lti": 8.0}


@pytest.fixture(scope="module")
def loans():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"income": random.integers(20, 80, 300) * 100})
    X["amount"] = random.integers(10, 300, 300) * 100
    X["lti"] = X.amount / X.income
    return X, LGBMClassifier(n_estimators=5, verbose=-1).fit(X, X.lti > 4)


@pytest.fixture
def actions_file(tmp_path):
    (tmp_path / "actions.toml").write_text(ACTIONS)
    return tmp_path / "actions.toml"


@pytest.fixture
def lender(loans, actions_file):
    return tc.Explainer(loans[1], actions_file, loans[0], False)


@pytest.fixture
def applicants(loans):
    X = loans[0].copy()
    X.loc[[7, 150, 299], list(STALE)] = list(STALE.values())
    return X


@pytest.mark.parametrize(
    "method",
    ["recourse", "alternatives", "contrast", "reasons", "report", "accepts", "probability"],
)
def test_one_row(lender, method):
    with pytest.warns(tc.TreecourseWarning, match=r"^lti is 8, but amount / income gives 2\."):
        getattr(lender, method)(STALE)


def test_a_table_gets_one_count(lender, loans, applicants, actions_file):
    import dask.dataframe

    X, model = loans
    for ask in (
        lender.recourse_many,
        lender.accepts,
        lambda rows: lender.audit(rows, decide_only=True),
        lambda rows: lender.audit(dask.dataframe.from_pandas(rows, 3), decide_only=True),
        lambda rows: lender.judge(rows, X),
        lambda rows: tc.evaluate(
            model, rows, X.lti > 4, reference=X, actions=actions_file, desired=False
        ),
    ):
        with pytest.warns(tc.TreecourseWarning, match="3 of 300 rows. In row 8, lti is 8,") as seen:
            ask(applicants)
        assert sum(issubclass(one.category, tc.TreecourseWarning) for one in seen) == 1


@pytest.mark.parametrize("command", ["explain", "audit"])
def test_a_command_counts_over_its_chunks(
    loans, applicants, actions_file, command, capsys, monkeypatch
):
    monkeypatch.chdir(actions_file.parent)
    loans[1].booster_.save_model("model.txt")
    loans[0].to_csv("train.csv", index=False)
    applicants.to_csv("new.csv", index=False)
    options = "--actions actions.toml --reference train.csv --desired 0 --chunk-rows 128"
    assert run([command, "model.txt", "new.csv", *options.split()]) == 0
    [note] = [line for line in capsys.readouterr().err.splitlines() if "formula" in line]
    assert "In new.csv, lti contradicts its formula in 3 of 300 rows. In row 8," in note


@pytest.mark.parametrize(
    ("amount", "stored", "is_rounding"),
    [
        (1000, 0.33, True),
        (1000, np.float32(0.33), True),
        (1000, np.float32(1 / 3), True),
        (8000, 2.7, True),
        (8000, 2.667, True),
        (8000, 2.6, False),
        (8000, 3, False),
        (1000, 0, False),
        (1000, 0.35, False),
        (1000, np.nan, False),
        (np.nan, 5, True),
    ],
)
def test_rounding_is_no_contradiction(lender, amount, stored, is_rounding, recwarn):
    lender.accepts({"income": 3000, "amount": amount, "lti": stored})
    assert len(recwarn) == (0 if is_rounding else 1)


@pytest.mark.parametrize("rounded", [np.round, np.floor])
def test_a_value_may_be_rounded_as_the_reference_is(loans, actions_file, rounded):
    X = loans[0].assign(lti=rounded(loans[0].lti * 10) / 10)
    lender = tc.Explainer(loans[1], actions_file, X, False)
    lender.accepts(X)
    with pytest.warns(tc.TreecourseWarning, match="in 300 of 300 rows"):
        lender.accepts(X.assign(lti=X.lti + 0.3))


def test_an_unreadable_row_is_an_error_only(lender):
    assert lender.recourse_many([STALE | {"lti": "high"}])[0].status == "error"
