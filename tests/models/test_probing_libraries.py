"""Other libraries' steps, none of which has a reader of its own."""

import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer

from tests.models.probed_world import X, assert_exact, fitted

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


@pytest.mark.parametrize("name", ["WOE", "CatBoost", "Count", "Binary", "Ordinal"])
def test_category_encoders(name):
    encoder = getattr(pytest.importorskip("category_encoders"), f"{name}Encoder")
    ex = assert_exact(fitted(encoder(cols=["job", "region"])))
    assert set(ex.schema.columns[2].levels) == {10, 20, 40}


def test_feature_engine():
    pytest.importorskip("feature_engine")
    from feature_engine import discretisation, encoding, imputation, outliers, transformation

    model = fitted(
        imputation.AddMissingIndicator(),
        imputation.MeanMedianImputer(),
        imputation.CategoricalImputer(),
        encoding.RareLabelEncoder(n_categories=2),
        encoding.MeanEncoder(),
        outliers.Winsorizer(fold=1.5, tail="both", variables=["income"]),
        transformation.LogTransformer(variables=["region"]),
        discretisation.EqualFrequencyDiscretiser(variables=["months"]),
    )
    ex = assert_exact(model)
    assert 0 < ex.schema.columns[2].low < 1e-300  # the logarithm raises below


@pytest.mark.parametrize("is_nested", [False, True])
def test_binning_process(is_nested):
    binning = pytest.importorskip("optbinning").BinningProcess
    names = ["months", "job"] if is_nested else list(X)
    step = binning(names, categorical_variables=["job"], special_codes=[-9], max_n_prebins=8)
    if is_nested:
        step = make_column_transformer((step, names), remainder=SimpleImputer())
    assert_exact(fitted(step))
