"""A scaler or an encoder that was saved apart from its model."""

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import LabelEncoder, OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

import treecourse as tc
from tests.models.probed_world import ACTIONS, NUMBERS, X, Y, assert_exact

FILLED = X.fillna({"job": "clerk"})


class Script:
    """A model and the lines that a scoring script runs before it."""

    def __init__(self, prepare):
        self.prepare = prepare
        self.model = XGBClassifier(n_estimators=10, max_depth=3, n_jobs=1).fit(prepare(FILLED), Y)

    def predict(self, rows):
        return self.model.predict(self.prepare(rows))

    def predict_proba(self, rows):
        return self.model.predict_proba(self.prepare(rows))


@pytest.mark.parametrize("as_files", [False, True])
def test_steps_for_some_columns_each(as_files, tmp_path):
    scaler = StandardScaler().set_output(transform="pandas").fit(FILLED[["months", "income"]])
    encoder = OneHotEncoder(sparse_output=False).set_output(transform="pandas").fit(FILLED[["job"]])
    script = Script(
        lambda x: encoder.transform(x[["job"]]).join(
            [x.region, scaler.transform(x[["months", "income"]])]
        )
    )
    model, steps = script.model, [scaler, encoder]
    if as_files:
        model, steps = tmp_path / "model.json", [tmp_path / "scaler.skops", tmp_path / "jobs.skops"]
        script.model.save_model(model)
        for step, path in zip((scaler, encoder), steps, strict=True):
            skops.io.dump(step, path)
    options = tc.ModelOptions(steps=steps)
    ex = tc.Explainer(model, ACTIONS, FILLED, 1, model_options=options)
    assert_exact(script, FILLED, explainer=ex)
    ex.recourse(FILLED.iloc[0]).save(tmp_path / "case.json")
    assert tc.verify(tmp_path / "case.json", model=model, model_options=options).ok


def test_label_encoders_by_column_and_steps_fitted_on_arrays():
    encoder, imputer = LabelEncoder().fit(FILLED.job), SimpleImputer().fit(FILLED[NUMBERS])
    scaler = StandardScaler().fit(imputer.transform(FILLED[NUMBERS]))

    def encoded(x):
        return np.c_[scaler.transform(imputer.transform(x[NUMBERS])), encoder.transform(x.job)]

    last = StandardScaler().fit(encoded(FILLED) * 2)
    script = Script(lambda x: last.transform(encoded(x)))
    options = tc.ModelOptions(
        steps=[{"job": encoder}, imputer, scaler, last], feature_names=list(X)
    )
    ex = tc.Explainer(script.model, ACTIONS, FILLED, 1, model_options=options)
    assert_exact(script, FILLED, explainer=ex)


def test_a_step_over_all_the_columns_settles_their_order():
    encoder = LabelEncoder().fit(FILLED.job)

    def encoded(x):
        return x.assign(job=encoder.transform(x.job)).iloc[:, ::-1]

    scaler = StandardScaler().fit(encoded(FILLED))
    script = Script(lambda x: scaler.transform(encoded(x)))
    options = tc.ModelOptions(steps=[{"job": encoder}, scaler])
    ex = tc.Explainer(script.model, ACTIONS, FILLED, 1, model_options=options)
    assert ex.probability(FILLED) == pytest.approx(script.predict_proba(FILLED)[:, 1], abs=1e-6)


def test_a_pickled_scaler_on_the_command_line(tmp_path, capsys):
    from treecourse.cli.app import run

    scaler = StandardScaler().fit(X[NUMBERS])
    script = Script(lambda x: scaler.transform(x[NUMBERS]))
    script.model.save_model(tmp_path / "model.json")
    joblib.dump(scaler, tmp_path / "scaler.pkl")
    X.to_csv(tmp_path / "table.csv", index=False)
    (tmp_path / "actions.toml").write_text('default = "any"')
    paths = {"actions": "actions.toml", "reference": "table.csv", "steps": "scaler.pkl"}
    line = ["explain", str(tmp_path / "model.json"), str(tmp_path / "table.csv"), "--desired", "1"]
    line += [f"--{flag}={tmp_path / name}" for flag, name in paths.items()]
    line += ["-o", str(tmp_path / "plans.csv")]
    assert run(line) == 2
    assert "--allow-pickle" in capsys.readouterr().err
    assert run([*line, "--allow-pickle"]) == 0
    found = pd.read_csv(tmp_path / "plans.csv").probability_before
    assert np.allclose(found, script.predict_proba(X)[:, 1], atol=1e-5)


def test_what_is_no_step_is_refused():
    model = Script(lambda x: x[NUMBERS]).model
    with pytest.raises(tc.OptionError, match="XGBClassifier is not a preprocessing step"):
        tc.Explainer(model, ACTIONS, X, 1, model_options=tc.ModelOptions(steps=model))
    with pytest.raises(tc.OptionError, match="float32 applies to pipelines"):
        tc.Explainer(model, ACTIONS, X, 1, model_options=tc.ModelOptions(float32=True))
