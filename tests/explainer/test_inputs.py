from types import MappingProxyType

import pandas as pd
import pytest
from lightgbm import LGBMClassifier

import treecourse as tc


def test_lightgbm_fitted_on_names_with_stray_spaces(book, tmp_path):
    X = book[0].rename(columns={"income": " net  income "})
    model = LGBMClassifier(n_estimators=20, verbose=-1).fit(X, book[1])
    actions = {"default": "fixed", "features": {"net income": "increase"}}
    plan = tc.Explainer(model, actions, X, "yes").recourse(X.iloc[0])
    assert list(plan.changes) == ["net income"]
    assert model.predict(pd.DataFrame([plan.row]))[0] == "yes"
    model.booster_.save_model(tmp_path / "model.txt")
    X.to_csv(tmp_path / "train.csv", index=False)
    from_files = tc.Explainer(tmp_path / "model.txt", actions, tmp_path / "train.csv", 1)
    assert from_files.recourse(X.iloc[0]).changes == plan.changes


def test_named_tuples_and_any_mapping_are_matched_by_name(ex, row):
    expected = ex.recourse(row).changes
    [named] = pd.DataFrame([row]).iloc[:, ::-1].itertuples()
    for plan in ex.recourse(named), ex.recourse_many([named])[0]:
        assert plan.changes == expected
        assert plan.row["income"] == 2800
    assert ex.recourse(MappingProxyType(row)).changes == expected
    assert ex.probability(MappingProxyType(row)) == ex.probability(row)


def test_an_empty_list_is_an_empty_batch(ex):
    assert ex.recourse_many([]).to_frame().empty


def test_arguments_of_the_wrong_kind(ex, row, actions):
    with pytest.raises(tc.TreecourseError, match="from_dict"):
        tc.Actions.load(actions)
    with pytest.raises(tc.TreecourseError, match="list of numbers"):
        ex.realism_tradeoff(row, 0.3)
