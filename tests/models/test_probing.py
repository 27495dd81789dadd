"""Steps that are known only by what they give, against enumeration through `predict`."""

import copy
import json
import pickle
import threading
import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn import preprocessing as pre
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline, make_union
from xgboost import XGBClassifier

import treecourse as tc
from tests.models.probed_world import ACTIONS, NUMBERS, X, Y, assert_exact, fitted
from treecourse.cli.app import run
from treecourse.notes import silenced

Apply = pre.FunctionTransformer
RATES = {"clerk": 0.3, "nurse": 0.1, "driver": 0.7, "judge": 0.9}


class Tidy(TransformerMixin, BaseEstimator):
    """Records no names, and writes into its input."""

    def fit(self, X, y=None):
        self.middle_ = X["income"].median()
        return self

    def transform(self, X):
        X["no_income"] = X["income"].isna()
        X["income"] = X["income"].fillna(self.middle_).clip(1.5, 7.25)
        X["months"] = X["months"].replace(-9, np.nan) % 12
        X["job"] = X["job"].map(RATES).fillna(0.5)
        return X


class Shifted(pre.StandardScaler):
    def transform(self, X):
        return np.abs(super().transform(X) + 0.3)


def by_type(*numeric, text=None):
    text = text or pre.OneHotEncoder(handle_unknown="ignore")
    return make_column_transformer((make_pipeline(*numeric), NUMBERS), (text, ["job"]))


def special(frame):
    return frame.where(frame != 4.5, 100.0).where(frame != 17, -3.0)


OWN_STEPS = {
    "class": lambda: [Tidy()],
    "clip": lambda: [by_type(Apply(np.clip, kw_args={"a_min": 1, "a_max": 20}))],
    "cast": lambda: [by_type(Apply(lambda x: x.astype("float32")), pre.StandardScaler())],
    "special values": lambda: [by_type(Apply(special), pre.MinMaxScaler())],
    "subclass": lambda: [by_type(SimpleImputer(), Shifted())],
    "union on arrays": lambda: [
        by_type(SimpleImputer(), make_union(Apply(np.sin), Apply(lambda x: x // 3), "passthrough"))
    ],
    "splines": lambda: [by_type(SimpleImputer(), pre.SplineTransformer(n_knots=3, degree=2))],
    "one column": lambda: [
        by_type("passthrough", text=Apply(lambda x: x.fillna("").map(len))),
        Apply(np.square),
    ],
    "numbers as text": lambda: [
        make_column_transformer(
            (
                make_pipeline(
                    Apply(lambda x: x.astype(str)), pre.OneHotEncoder(handle_unknown="ignore")
                ),
                ["region", "job"],
            ),
            remainder="passthrough",
        )
    ],
    "sparse": lambda: [
        by_type(SimpleImputer()).set_params(sparse_threshold=1),
        Apply(lambda x: x.multiply(x).tocsr(), accept_sparse=True),
    ],
}


@cache
def explained(kind):
    model = fitted(*OWN_STEPS[kind]())
    return model, tc.Explainer(model, ACTIONS, X, 1)


@pytest.mark.parametrize("kind", OWN_STEPS)
def test_a_users_own_steps(kind):
    model, ex = explained(kind)
    assert_exact(model, explainer=ex)


@pytest.mark.parametrize("kind", ["class", "numbers as text"])
def test_a_case_file_names_the_steps_and_is_replayed_without_the_reference(kind, tmp_path):
    model, ex = explained(kind)
    plan = ex.recourse(X[model.predict(X.copy()) == 0].iloc[0])
    plan.save(tmp_path / "case.json")
    assert json.loads((tmp_path / "case.json").read_text())["probed"]["steps"]
    assert tc.verify(tmp_path / "case.json", model=model).ok
    assert kind != "class" or not tc.verify(tmp_path / "case.json", explained("clip")[0]).ok


def test_an_identifier_that_a_step_drops_stays_out_of_the_case_file(tmp_path):
    table = X.assign(ref=[f"AB{number}" for number in range(len(X))])
    step = Apply(lambda x: x[x.columns[:3]].assign(months=x.months.abs()))
    model = fitted(step, table=table)
    tc.Explainer(model, ACTIONS, table, 1).recourse(table.iloc[0]).save(tmp_path / "case.json")
    assert "AB0" not in (tmp_path / "case.json").read_text()
    assert tc.verify(tmp_path / "case.json", model=model).ok


def test_results_name_the_probed_steps_and_only_those():
    ex = pickle.loads(
        pickle.dumps(tc.Explainer(fitted(Tidy(), pre.StandardScaler()), ACTIONS, X, 1))
    )
    plan, audit = (
        ex.recourse(X[~ex.accepts(X)].iloc[0]),
        ex.audit(X.head(20), budget=None, decide_only=True),
    )
    assert plan.to_dict()["probed"] == audit.to_dict()["model"]["probed"] == ["Tidy"]
    assert str(plan).endswith("when probed: Tidy.")
    assert "Tidy" in ex.reasons(X[~ex.accepts(X)].iloc[0]).notes[0]
    parsed = tc.Explainer(fitted(by_type(pre.StandardScaler())), ACTIONS, X, 1).recourse(X.iloc[0])
    assert "probed" not in parsed.to_dict()


def singling_out(value):
    """Trained as if it did nothing. No trial value hints at the one that it treats as 8.9."""
    key = repr(value)
    step = Apply(lambda x: x.assign(income=x.income.mask(x.income == float(key), 8.9)))
    return fitted(step, by_type("passthrough"))


def test_a_value_singled_out_on_the_grid_is_found(tmp_path):
    model, row = singling_out(1.00037), pd.Series([1.0, 20, 10, "clerk"], X.columns)
    income = {"change": "increase", "min": 1, "max": 1.5, "step": 1e-5}
    actions = {"default": "fixed", "features": {"income": income}}
    plan = tc.Explainer(model, actions, X, 1).recourse(row, "mad")
    assert (plan.status, plan.row.income) == ("optimal", 1.00037)
    plan.save(tmp_path / "case.json")
    assert tc.verify(tmp_path / "case.json", model=model).ok


def test_a_lifted_step_is_probed_too():
    model, row = singling_out(1.00037), pd.Series([1.0, 20, 10, "clerk"], X.columns)
    income = {"change": "increase", "min": 1, "max": 1.5, "step": 0.25}
    plan = tc.Explainer(model, {"default": "fixed", "features": {"income": income}}, X, 1).recourse(
        row
    )
    assert plan.status == "impossible"
    assert "steps of 1e-05 were tried" in str(plan.why_not)


def test_an_applicants_own_value_is_held_to_the_live_step():
    model = singling_out(0.123456)
    people = pd.DataFrame(
        [[0.123456, 20, 10, "clerk"], [0.123457, 20, 10, "clerk"]], columns=X.columns
    )
    assert model.predict(people).tolist() == [1, 0]
    ex = assert_exact(model, people=people)
    assert ex.accepts(people).tolist() == [True, False]
    with pytest.raises(tc.DataError, match=r"0\.123456 in 'income'.*reference"):
        copy.deepcopy(ex).accepts(people)  # a copy cannot probe again, and says so


def test_a_cycle_is_right_far_beyond_the_reference():
    model, ex = explained("class")
    assert_exact(model, people=X.head(12).assign(months=5000 + np.arange(12)), explainer=ex)


def test_unseen_labels_that_a_step_tells_apart(tmp_path):
    initial = Apply(lambda x: (x.fillna("").map(lambda label: label[:1] == "n")).astype(int))
    model = fitted(by_type("passthrough", text=initial))
    people = pd.DataFrame([[5.5, 5, 10, job] for job in ("notary", "baker")], columns=X.columns)
    assert len(set(model.predict_proba(people)[:, 1])) == 2
    ex = assert_exact(model, people=people)
    assert ex.probability(people) == pytest.approx(model.predict_proba(people)[:, 1])
    plans = ex.recourse_many(people)
    assert plans[1].row.job != "notary"
    plans[0].save(tmp_path / "case.json")
    assert tc.verify(tmp_path / "case.json", model=model).ok


def years(dates):
    return pd.to_datetime(dates, format="%Y-%m-%d").dt.year


DATED = X.assign(born=[f"{1950 + 9 * y + n % 20}-01-{1 + n % 28:02}" for n, y in enumerate(Y)])
NEWCOMERS = DATED.head(4).assign(born=["1951-05-05", "1975-06-06", "soon", DATED.born[0]])


def test_a_date_that_the_reference_lacks_is_scored(tmp_path):
    step = Apply(lambda x: x[NUMBERS].assign(year=years(x.born) + x.region / 10))
    model, dated = fitted(step, table=DATED), NEWCOMERS.drop(index=2)
    ex = tc.Explainer(model, ACTIONS | {"default": "fixed"}, DATED, 1)
    plans = ex.recourse_many(NEWCOMERS, n_jobs=1).to_frame()
    assert (plans.status == "error").tolist() == [False, False, True, False]
    assert plans.probability_before.dropna().tolist() == pytest.approx(
        model.predict_proba(dated)[:, 1], abs=1e-6
    )
    assert ex.contrast(NEWCOMERS.iloc[0], NEWCOMERS.iloc[1]).gap > 0
    ex.recourse(NEWCOMERS.iloc[0]).save(tmp_path / "case.json")
    assert tc.verify(tmp_path / "case.json", model=model).ok


def with_year(x):
    return x[NUMBERS].assign(year=years(x.born))


def test_the_commands_probe_again_for_their_applicants(tmp_path, monkeypatch):
    model, people = fitted(Apply(with_year), table=DATED), NEWCOMERS.drop(index=2)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(model))
    (tmp_path / "actions.toml").write_text('default = "fixed"\n[features]\nmonths = "any"')
    DATED.to_csv("reference.csv", index=False)
    people.to_csv("people.csv", index=False)
    line = "model.pkl people.csv --actions actions.toml --reference reference.csv --desired 1"
    assert run(f"explain {line} --allow-pickle -o plans.csv".split()) == 0
    found = pd.read_csv("plans.csv").probability_before
    assert found.tolist() == pytest.approx(model.predict_proba(people)[:, 1], abs=1e-5)
    assert run(f"audit {line} --allow-pickle --rows rows.csv".split()) == 0


def test_a_value_on_which_a_step_raises_fails_only_its_row():
    def checked(x):
        if (x.income == float("0.123456")).any():
            raise ValueError("a test account")
        return x[NUMBERS].abs()

    ex = tc.Explainer(fitted(Apply(checked)), ACTIONS, X, 1)
    people = X.head(2).assign(income=[0.123456, 2.0])
    assert [plan.status == "error" for plan in ex.recourse_many(people)] == [True, False]
    with pytest.raises(tc.DataError, match=r"raises an error on 0\.123456 in 'income'"):
        ex.recourse(people.iloc[0])


def test_a_step_that_refuses_some_combinations_is_refused_with_a_remedy():
    def checked(x):
        if (x.income > x.region).any():
            raise ValueError("too rich for the region")
        return x[NUMBERS].abs()

    table = X.assign(income=X.income * X.region / 10)
    with pytest.raises(tc.ModelError, match=r"\(checked\) raised ValueError: too rich.*`require`"):
        tc.Explainer(fitted(Apply(checked), table=table), ACTIONS, table, 1)


def test_a_steps_warnings_are_silenced_in_its_own_thread_only():
    with warnings.catch_warnings(record=True, action="always") as caught:
        filters, other = list(warnings.filters), threading.Thread(target=warnings.warn, args=["b"])
        with silenced():
            warnings.warn("a", stacklevel=1)
            other.start()
            other.join()
        assert warnings.filters == filters
    assert [str(one.message) for one in caught] == ["b"]


def test_infinities_that_a_step_turns_into_gaps():
    table = X.assign(income=X.income.mask((Y == 1) & (X.index % 4 == 0), np.inf))
    model = fitted(by_type(Apply(lambda x: x.replace(np.inf, np.nan))), table=table)
    found = tc.Explainer(model, ACTIONS, table, 1).probability(table)
    assert found == pytest.approx(model.predict_proba(table)[:, 1], abs=1e-6)


def test_the_inputs_are_found_among_other_columns():
    ex = tc.Explainer(fitted(Tidy()), ACTIONS, X.assign(id=range(len(X)), bad=Y).iloc[:, ::-1], 1)
    assert ex.schema.names == tuple(X)
    assert "judge" in ex.schema.columns[3].levels  # which only the step knows


@pytest.mark.parametrize(
    ("types", "step"),
    [
        ({"income": "float32", "months": "int16", "region": "int8"}, pre.StandardScaler()),
        ({"income": "float32", "months": "float32", "region": "float32"}, pre.MinMaxScaler()),
        ({"months": "int8", "region": "int8"}, Apply(np.cbrt)),
    ],
)
def test_narrow_types_are_exact(types, step, tmp_path):
    table = X.astype(types)
    model = fitted(by_type(step), table=table)
    ex = assert_exact(model, table)
    plans = ex.recourse_many(table.head(40))
    assert {plan.status for plan in plans} <= {"optimal", "accepted", "impossible"}
    plans[0].save(tmp_path / "case.json")
    assert tc.verify(tmp_path / "case.json", model=model).ok


def test_float32_that_the_reference_does_not_show():
    table = X.astype(dict.fromkeys(NUMBERS, "float32"))
    model = fitted(by_type(SimpleImputer(), pre.StandardScaler()), table=table)
    with pytest.warns(tc.TreecourseWarning) as caught:
        tc.Explainer(model, ACTIONS, X, 1).recourse_many(table.head(5))
    assert "'region' as float32, but the reference does not" in str(caught[0].message)
    ex = tc.Explainer(model, ACTIONS, X, 1, model_options=tc.ModelOptions(float32=True))
    assert_exact(model, table, explainer=ex)


def test_a_plan_in_float32_stays_float32():
    values = np.random.default_rng(0).integers(0, 30, (300, 3)) / 10
    table = pd.DataFrame(values, columns=list("abc"), dtype="float32")
    model = make_pipeline(pre.StandardScaler(), XGBClassifier(n_estimators=10, n_jobs=1))
    model.fit(table, values.sum(axis=1) > 4.4)
    actions = {"features": {name: {"change": "any", "step": 0.1} for name in "abc"}}
    plans = tc.Explainer(model, actions, table, True).recourse_many(
        table[model.predict(table) == 0]
    )
    after = pd.DataFrame([plan.row for plan in plans])
    assert {plan.status for plan in plans} == {"optimal"}
    assert set(after.dtypes) == {np.dtype("float32")}
    assert model.predict(after).all()


@pytest.mark.parametrize(
    ("function", "fault"),
    [
        (lambda x: x + np.random.default_rng().normal(size=x.shape), "is random"),
        (lambda x: x + np.random.default_rng(0).normal(size=x.shape), "reads other rows"),
        (lambda x: x.rank(), "reads other rows"),
        (lambda x: x.fillna(x.mean()), "reads other rows"),
        (lambda x: x.shift(), "reads other rows"),
        (lambda x: x / 10 if x.region.max() > 1 else x, "reads other rows"),
        (lambda x: x.clip(upper=x.quantile(0.99), axis=1), "reads other rows"),
        (
            lambda x: x.assign(months=x.groupby("region").months.transform("max")),
            "reads other rows",
        ),
    ],
)
def test_a_step_that_is_random_or_reads_other_rows_is_refused(function, fault):
    with pytest.raises(tc.ModelError, match=rf"FunctionTransformer\(<lambda>\) {fault}"):
        tc.Explainer(fitted(by_type(Apply(function))), ACTIONS, X, 1)


def test_a_rare_case_that_mixes_columns_unseen_is_caught():
    def waived(x):
        pairs = zip(x.income.tolist(), x.months.tolist(), strict=True)
        return x[NUMBERS].assign(income=[9.0 if (a, b) == (1.125, 77) else a for a, b in pairs])

    with pytest.raises(tc.ModelError, match=r"waived.*'income'"):
        tc.Explainer(fitted(Apply(waived)), ACTIONS, X, 1)


def test_small_integers_overflow_as_they_do_in_the_step():
    table = X.assign(months=X.months.abs() // 3, region=X.region // 10)
    table = table.astype({"months": "int8", "region": "int8"})
    step = Apply(lambda x: x[NUMBERS].assign(both=x.months * x.region * 3 + x.months))
    assert_exact(fitted(step, table=table), table)


def test_dummies_made_from_the_batch_are_refused():
    model = fitted(Apply(pd.get_dummies))
    with pytest.raises(tc.ModelError, match=r"get_dummies\) reads other rows.*OneHotEncoder"):
        tc.Explainer(model, ACTIONS, X, 1)


def test_the_remedy_for_noise_works():
    class Noise(TransformerMixin, BaseEstimator):
        def fit(self, X, y=None):
            return self

        def fit_transform(self, X, y=None):
            return X + np.random.default_rng(0).normal(0, 0.1, X.shape)

        def transform(self, X):
            return X

        def __sklearn_is_fitted__(self):
            return True

    assert_exact(fitted(by_type(Noise())))
