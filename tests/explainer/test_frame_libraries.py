"""Every form of a row or table gives the answer of a pandas frame, whatever its column order."""

import dataclasses
import pickle
import sqlite3
from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pydantic
import pytest

import treecourse as tc


def database_rows(frame):
    connection = sqlite3.connect(":memory:")
    frame.to_sql("people", connection, index=False)
    connection.row_factory = sqlite3.Row
    rows = connection.execute("select * from people").fetchall()
    connection.close()
    return rows


def instances(make):
    return lambda frame: [make(list(frame))(**row) for row in frame.to_dict("records")]


class Stream:
    def __init__(self, frame):
        self.table = pa.table(frame)

    def __arrow_c_stream__(self, requested_schema=None):
        return self.table.__arrow_c_stream__(requested_schema)


ROWS = {
    "mappings": lambda frame: frame.to_dict("records"),
    "named tuples": instances(lambda names: namedtuple("Person", names)),
    "dataclasses": instances(lambda names: dataclasses.make_dataclass("Person", names)),
    "namespaces": instances(lambda names: SimpleNamespace),
    "pydantic": instances(lambda ns: pydantic.create_model("P", **dict.fromkeys(ns, (object, 0)))),
    "sqlite": database_rows,
    "records": lambda frame: list(frame.to_records(index=False)),
    "structs": lambda frame: list(pa.record_batch(frame).to_struct_array()),
    "odd tuples": lambda frame: list(frame.assign(**{"a note": 0}).itertuples()),
}
TABLES = ROWS | {
    "polars": pl.from_pandas,
    "lazy polars": lambda frame: pl.from_pandas(frame).lazy(),
    "polars structs": lambda frame: pl.from_pandas(frame).to_struct(),
    "arrow": pa.table,
    "arrow batch": pa.record_batch,
    "arrow stream": Stream,
    "columns": lambda frame: frame.to_dict("list"),
    "structured": lambda frame: frame.to_records(index=False),
}
ROW = {name: lambda frame, form=form: form(frame)[0] for name, form in ROWS.items()} | {
    f"table of {name}": form for name, form in TABLES.items()
}


@pytest.fixture
def people(row):
    rows = [row, row | {"income": 3000, "cards": 1}, row | {"cards": 5}]
    return pd.DataFrame(rows).iloc[:, ::-1]


@pytest.mark.parametrize("form", ROW.values(), ids=ROW)
def test_a_row_is_matched_by_name(ex, row, people, form):
    given, expected = form(people[:1]), ex.recourse(row)
    plan = pickle.loads(pickle.dumps(ex.recourse(given)))
    assert plan.changes == expected.changes == ex.alternatives(given)[0].changes
    assert (plan.row["income"], plan.row["cards"], plan.row["age"]) == (2800, 2, 20)
    assert ex.accepts(given).tolist() == [False]
    assert ex.accepts(form(people[1:2].reset_index(drop=True))).tolist() == [True]
    assert repr(ex.contrast(given, plan)) == repr(ex.contrast(row, expected))
    assert ex.report(given).letter() == ex.report(row).letter()


@pytest.mark.parametrize("form", TABLES.values(), ids=TABLES)
def test_a_table_is_matched_by_name(ex, model, actions, book, people, form):
    table = form(people)
    plans = ex.recourse_many(table)
    assert [plan.status for plan in plans] == ["optimal", "accepted", "impossible"]
    assert ex.probability(table).tolist() == [0, 1, 0]
    assert ex.judge(table, form(plans.rows[list(people)])).summary["validity"] == 0.5
    audit = ex.audit(table, "cards", decide_only=True).to_frame()
    assert audit.equals(ex.audit(people, "cards", decide_only=True).to_frame())
    other = tc.Explainer(model, actions, form(book[0].iloc[:, ::-1]), "yes")
    assert other.recourse(people[:1]).cost == plans[0].cost


@pytest.mark.parametrize("name", sorted(TABLES.keys() - {"odd tuples"}))
def test_an_estimator_reads_names(book, actions, people, name):
    form, (X, y) = TABLES[name], book
    tree = tc.RecourseTreeClassifier(actions, desired="yes", recourse_weight=0).fit(form(X), y)
    assert tree.predict(form(people)).tolist() == ["no", "yes", "no"]
    assert tc.evaluate(tree, form(X.iloc[:, ::-1]), y, reference=form(X)).accuracy == 1


@pytest.mark.parametrize(
    "form",
    [
        lambda groups: pl.Series("sex", groups["sex"]),
        lambda groups: [pl.Series("sex", groups["sex"])],
        pl.DataFrame,
        pl.LazyFrame,
        pa.table,
        dict,
    ],
)
def test_groups_keep_their_name(ex, people, form):
    groups = {"sex": ["f", "m", "f"]}
    expected = ex.audit(people, pd.DataFrame(groups), decide_only=True).to_frame()
    assert ex.audit(people, form(groups), decide_only=True).to_frame().equals(expected)


def test_a_masked_cell_is_missing(ex, row):
    cells = np.ma.array([2000, 4, 20, 1, 0.1], mask=[1, 0, 0, 0, 0])
    assert np.isnan(ex.schema.encode_row(cells)).tolist() == [True, False, False, False, False]
    assert np.isnan(ex.schema.encode(cells[None]).values[0, 0])


def test_what_fits_no_form_is_refused(ex, row, people):
    with pytest.raises(tc.DataError, match="frame of 3 rows"):
        ex.recourse(pl.from_pandas(people))
    with pytest.raises(tc.DataError, match="no column 'income'"):
        ex.recourse(pl.from_pandas(people[:1]).rename({"income": "wage"}))
    with pytest.raises(tc.DataError, match="Row 2 has no names"):
        ex.recourse_many([row, list(row.values())])
    with pytest.raises(tc.DataError, match="do not make a table"):
        ex.recourse_many({"income": [1, 2], "cards": [1]})
    with pytest.raises(tc.DataError, match="list of rows"):
        ex.recourse_many([[1, 2, 3, 4, 5], [1, 2]])


def test_a_series_of_groups_is_one_column_matched_by_index(ex, people):
    Place = namedtuple("Place", ["town", "ward"])
    groups = pd.Series([Place("a", 1), Place("a", 1), Place("b", 2)], [2, 1, 0], name="place")
    found = ex.audit(people, groups, decide_only=True).by_group
    assert found.loc["place"].accepted.tolist() == [1, 0]
