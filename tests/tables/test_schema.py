import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from treecourse.columns import UNSEEN, Column
from treecourse.errors import DataError
from treecourse.tables.cells import Unreadable
from treecourse.tables.names import match_name
from treecourse.tables.schema import Schema, describe_column

NAN = np.nan
SCHEMA = Schema([Column("income"), Column("home", ("own", "rent", "None")), Column("cards")])
FRAME = pd.DataFrame({"income": [1.5, NAN, 3], "home": ["rent", None, "boat"], "cards": [1, 2, 3]})
VALUES = np.array([[1.5, 1, 1], [NAN, NAN, 2], [3, UNSEEN, 3]])


@pytest.mark.parametrize(
    "table",
    [
        FRAME,
        FRAME.convert_dtypes(),
        FRAME.convert_dtypes(dtype_backend="pyarrow"),
        FRAME.astype(object),
        FRAME.astype("category"),
        FRAME.astype({"cards": "int8", "income": "float32"}),
        FRAME.assign(id=7)[["cards", "id", "home", "income"]],
        FRAME.rename(columns={"income": " Income\u00a0"}),
        FRAME.assign(home=[" RENT ", None, "boat"], income=["1.5", "", Decimal(3)]),
        FRAME.to_dict("records"),
        FRAME.to_numpy(),
        FRAME.to_numpy().tolist(),
        pd.DataFrame(FRAME.to_numpy()),
        pa.table(FRAME),
    ],
)
def test_every_form_of_a_table_encodes_alike(table):
    values, errors = SCHEMA.encode(table)
    np.testing.assert_array_equal(values, VALUES)
    assert values.flags.c_contiguous and values.flags.writeable and not errors


@pytest.mark.parametrize("place", range(3))
def test_every_form_of_a_row_encodes_alike(place):
    row = FRAME.iloc[place]
    forms = (row, row[::-1], dict(row), FRAME.iloc[[place]], row.to_numpy(), row.tolist())
    for form in forms:
        np.testing.assert_array_equal(SCHEMA.encode_row(form), VALUES[place])


@pytest.mark.parametrize("levels", [(0, 1), (False, True), ("0", "1"), ("False", "True")])
@pytest.mark.parametrize(
    "cells", [[1, 0], [1.0, 0.0], [True, False], ["1", "0"], ["TRUE", "false"]]
)
@pytest.mark.parametrize("dtype", [None, "category"])
def test_a_category_encodes_alike_in_any_type(levels, cells, dtype):
    schema = Schema([Column("flag", levels, allows_unseen=False)])
    frame = pd.DataFrame({"flag": cells}, dtype=dtype)
    assert schema.encode(frame).values.tolist() == [[1], [0]]
    assert schema.encode_row(frame.iloc[0]).tolist() == [1]


@pytest.mark.parametrize(
    ("column", "good", "bad", "message"),
    [
        (Column("x"), 1, "lots", "x is 'lots', which is not a number"),
        (Column("x"), 1, np.inf, "x is inf, which is not a finite"),
        (Column("x"), 1, [1], "not a number"),
        (Column("x"), 1, pd.Timestamp("2020"), "not a number"),
        (Column("x"), 1, Unreadable("?", "Line 3 is short."), "Line 3 is short"),
        (Column("x", low=0), 1, -2, "x is -2, which is outside"),
        (Column("x", allows_missing=False), 1, None, "x is missing"),
        (Column("x", (1, 2), allows_unseen=False), 1, 3, "x is 3, which is not a category"),
        (Column("x", ("car",), allows_unseen=False), "car", "cart", "Did you mean 'car'"),
        (Column("x", ("ab", "AB")), " AB", "Ab", "more than one"),
    ],
)
def test_a_bad_cell_is_its_rows_error(column, good, bad, message):
    schema, frame = Schema([column]), pd.DataFrame({"x": [good, bad, good]})
    errors = schema.encode(frame).errors
    assert list(errors) == [1] and message in errors[1]
    with pytest.raises(DataError, match=message):
        schema.encode_row(frame.iloc[1])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (FRAME.rename(columns={"income": "incom"}), "no column 'income'.*Did you mean 'incom'"),
        (FRAME.rename(columns={"cards": "Cards"}).assign(CARDS=1), "More than one column"),
        (pd.concat([FRAME, FRAME.cards], axis=1), "More than one column"),
        (np.zeros((2, 4)), "reads 3 columns, but there are 4"),
        ("applicants.csv", "must be a data frame"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(table, message):
    with pytest.raises(DataError, match=message):
        SCHEMA.encode(table)


def test_one_label_never_serves_two_names():
    with pytest.raises(DataError, match="no column 'A'"):
        Schema([Column("A"), Column("a")]).encode(pd.DataFrame({"a": [1]}))


def test_decoding_restores_levels_and_unseen_labels():
    decoded = pickle.loads(pickle.dumps(SCHEMA)).decode(VALUES, like=FRAME.set_axis([7, 8, 9]))
    assert decoded.home.dtype == object and decoded.home.fillna("-").tolist() == [
        "rent",
        "-",
        "boat",
    ]
    np.testing.assert_array_equal(SCHEMA.encode(SCHEMA.decode(VALUES)).values, VALUES)
    assert SCHEMA.decode_value(1, 2.0) == "None"
    assert Schema([Column("flag", (False, True))]).decode_value(0, 1.0) is True


def test_labels_are_the_tables_own():
    assert SCHEMA.labels(FRAME.rename(columns=str.upper)) == ["INCOME", "HOME", "CARDS"]
    assert match_name("loan_amount", ["Loan amount", "loan"]) == "Loan amount"
    assert match_name("ab", ["AB", "Ab"]) is None


def test_columns_are_described_from_data():
    assert describe_column("x", pd.Series(["b", None, "a"])).levels == ("a", "b")
    assert describe_column("x", pd.Series(pd.Categorical(["a"], ["b", "a"]))).levels == ("b", "a")
    assert describe_column("x", pd.Series([1, None, 2.5], dtype=object)).levels is None
