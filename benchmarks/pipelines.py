"""The pipeline that the benchmark measures and the tests check."""

from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def lender_pipeline(booster: object, **settings: object) -> Pipeline:
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    labels = make_pipeline(
        SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")
    )
    columns = [
        ("numbers", numbers, make_column_selector(dtype_include="number")),
        ("labels", labels, make_column_selector(dtype_exclude="number")),
    ]
    return make_pipeline(ColumnTransformer(columns, **settings), booster)
