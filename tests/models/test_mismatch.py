"""Tables that are not what the model was trained on, and tables that are."""

import warnings

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from scipy.sparse import csr_matrix
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import treecourse as tc
from treecourse.models.loading import load_decision

RANDOM = np.random.default_rng(0)
SIZE = 900
X = pd.DataFrame(
    {
        "income": RANDOM.normal(3000, 700, SIZE).round(),
        "used": RANDOM.random(SIZE).round(3),
        "late": RANDOM.poisson(0.8, SIZE).astype(float),
        "owner": RANDOM.integers(0, 2, SIZE).astype(float),
    }
)
Y = (X.income / 600 - 3 * X.used - X.late + X.owner + RANDOM.normal(0, 1, SIZE) > 3).astype(int)
GAPS = X.assign(income=X.income.mask(RANDOM.random(SIZE) < np.where(Y, 0.1, 0.15)))
BOOSTERS = {
    "xgboost": lambda: XGBClassifier(n_estimators=30, max_depth=3),
    "lightgbm": lambda: LGBMClassifier(n_estimators=20, verbose=-1),
    "catboost": lambda: CatBoostClassifier(
        30, 0.3, 3, verbose=0, thread_count=1, allow_writing_files=False
    ),
}
MODELS = BOOSTERS | {"scikit-learn": lambda: HistGradientBoostingClassifier(max_iter=10)}


def warnings_of(model, reference, **options):
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        load_decision(model, reference, 1, options=tc.ModelOptions(**options))
    return [str(one.message) for one in seen if one.category is tc.TreecourseWarning]


def saved(model, folder):
    path = str(folder / "model.json")
    settings = {"format": "json"} if isinstance(model, CatBoostClassifier) else {}
    getattr(model, "booster_", model).save_model(path, **settings)
    return path


def assert_read_as(given, table, code, probabilities):
    options = tc.ModelOptions(missing=code)
    ex = tc.Explainer(given, {"default": "fixed"}, table, 1, model_options=options)
    np.testing.assert_allclose(ex.probability(table), probabilities[:, 1], atol=2e-7)


@pytest.mark.parametrize("library", MODELS)
@pytest.mark.parametrize(
    ("other", "names"),
    [
        ((X - X.mean()) / X.std(), ["income"]),
        (X.assign(income=np.log(X.income)), ["income"]),
        (X.assign(income=X.income / 12, used=X.used * 100), ["income", "used"]),
    ],
    ids=["scaled", "logged", "units"],
)
def test_other_units_in_either_direction(library, other, names):
    for trained_on, reference in ((X, other), (other, X)):
        model = MODELS[library]().fit(trained_on, Y)
        (message,) = warnings_of(model, reference)
        assert [name for name in X if repr(name) in message] == names
        assert not warnings_of(model, trained_on)


def test_values_of_the_same_size_from_another_origin():
    model = BOOSTERS["xgboost"]().fit(X.assign(used=X.used + 10), Y)
    (message,) = warnings_of(model, X.assign(used=X.used + 13))
    assert "'used'" in message


def test_the_pipeline_that_the_warning_asks_for_is_quiet():
    scaler = StandardScaler().set_output(transform="pandas").fit(X)
    model = BOOSTERS["xgboost"]().fit(scaler.transform(X), Y)
    assert "give a Pipeline" in warnings_of(model, X)[0]
    assert not warnings_of(make_pipeline(scaler, model), X)


@pytest.mark.parametrize("library", BOOSTERS)
@pytest.mark.parametrize("code", [-1, -999, 99999999, 88888888])
def test_a_code_that_was_a_gap_in_training(library, code, tmp_path):
    model, table = BOOSTERS[library](), GAPS.fillna(code)
    if library == "catboost":  # gaps go to one end, and a code at that end needs no warning
        model.set_params(nan_mode="Max" if code < 0 else "Min")
    model.fit(GAPS, Y)
    for given in (model, saved(model, tmp_path)):
        assert any(f"--missing {code} " in text for text in warnings_of(given, table))
        assert not warnings_of(given, table, missing=np.nan)
        assert not warnings_of(given, GAPS)
        assert_read_as(given, table, code, model.predict_proba(GAPS))


@pytest.mark.parametrize("library", BOOSTERS)
@pytest.mark.parametrize("code", [-999, 99999999])
def test_a_code_that_was_a_number_in_training(library, code, tmp_path):
    table = X.assign(income=X.income.mask((Y == 1) & (X.index % 3 == 0), code))
    assert not warnings_of(saved(BOOSTERS[library]().fit(table, Y), tmp_path), table)


@pytest.mark.parametrize("library", MODELS)
def test_the_code_is_a_gap_before_a_pipeline(library):
    model = make_pipeline(SimpleImputer(), StandardScaler(), MODELS[library]()).fit(GAPS, Y)
    assert_read_as(model, GAPS.fillna(-999), -999, model.predict_proba(GAPS))


def test_categories_keep_their_labels_beside_a_code():
    table = GAPS.astype({"owner": int}).astype({"owner": "category"})
    with_gaps = table.assign(late=table.late.mask(table.late == 0))
    model = BOOSTERS["lightgbm"]().fit(with_gaps, Y)
    assert_read_as(model, table, 0, model.predict_proba(with_gaps))


@pytest.mark.parametrize("with_other_gaps", [False, True])
def test_a_code_for_several_boosters_is_said_to_reach_them_all(with_other_gaps):
    table = GAPS.fillna(-999).assign(used=X.used.mask(with_other_gaps & (X.index % 7 == 0)))
    first, second = XGBClassifier(n_estimators=5, missing=-999), BOOSTERS["lightgbm"]()
    (message,) = warnings_of([first.fit(table, Y), second.fit(table, Y)], table, missing=-999)
    assert "LightGBM" in message and "'income'" in message
    assert not warnings_of([first, second.fit(GAPS, Y)], table, missing=-999)


@pytest.mark.parametrize("library", BOOSTERS)
@pytest.mark.parametrize("code", [99999999, -999.99])
def test_a_code_that_float32_rounds(library, code):
    gaps = X.assign(income=X.income.mask((Y == 1) & (X.index % 3 == 0))).astype(np.float32)
    model = BOOSTERS[library]().fit(gaps, Y)
    table = gaps.fillna(np.float32(code))
    assert_read_as(model, table, code, model.predict_proba(gaps))


@pytest.mark.parametrize("method", ["hist", "exact"])
def test_training_on_a_sparse_matrix(method, tmp_path):
    rows = csr_matrix(X.to_numpy())
    model = XGBClassifier(n_estimators=20, max_depth=3, tree_method=method).fit(rows, Y)
    for given in (model, model.get_booster(), saved(model, tmp_path)):
        assert any("--missing 0" in text and "'late'" in text for text in warnings_of(given, X))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The model file has no feature names")
            assert_read_as(given, X, 0, model.predict_proba(rows))
    assert not warnings_of(model.fit(X, Y), X)


@pytest.mark.parametrize(
    ("name", "target"),
    [("heloc", "RiskPerformance"), ("hmeq", "BAD"), ("credit", "DefaultNextMonth")],
)
def test_public_tables_fit_their_models(public_data, name, target, tmp_path):
    table = pd.read_csv(public_data / f"{name}.csv").head(6000)
    y = pd.factorize(table.pop(target))[0]
    table = table.select_dtypes("number")
    models = [make().fit(table[::2], y[::2]) for make in MODELS.values()]
    models += [DecisionTreeClassifier(max_depth=3).fit(table, y), saved(models[0], tmp_path)]
    references = (
        table[1::2],
        table[y == 1],
        table.head(30),
        table.dropna().sample(40, random_state=0),
    )
    assert not [text for one in models for rows in references for text in warnings_of(one, rows)]
