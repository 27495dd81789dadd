import datetime
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from treecourse.columns import Column
from treecourse.tables.reading.opening import read_table
from treecourse.tables.schema import Schema

LONG = 900719925474099301
DAY = datetime.date(2024, 1, 31)


@pytest.fixture
def saved(tmp_path):
    def save(cells, **options):
        pq.write_table(pa.table({"x": cells}), tmp_path / "table.parquet", **options)
        return tmp_path / "table.parquet"

    return save


@pytest.mark.parametrize(
    ("value", "kind", "text"),
    [
        (Decimal(LONG), pa.decimal128(38, 0), str(LONG)),
        (Decimal(40000000000), pa.decimal128(38, 10), "40000000000"),
        (Decimal("0.0000001"), pa.decimal256(50, 10), "0.0000001"),
        (Decimal(0), pa.decimal128(20, 10), "0"),
        (123456789012.0, pa.float64(), "123456789012"),
        (0.1, pa.float32(), "0.1"),
        (2**64 - 1, pa.uint64(), str(2**64 - 1)),
        (UUID(int=5).bytes, pa.uuid(), "00000000-0000-0000-0000-000000000005"),
        ("café".encode(), pa.binary(), "café"),
        (b"a\xff", pa.binary(2), "a\\xff"),
        (DAY, pa.date32(), "2024-01-31"),
        (61, pa.duration("s"), "0 days 00:01:01"),
    ],
)
def test_an_id_keeps_every_digit(saved, value, kind, text):
    first, second = read_table(saved(pa.array([value, None], kind)), text=["x"]).x
    assert first == text and pd.isna(second)


@pytest.mark.parametrize("kind", [pa.int64(), pa.decimal128(20, 0)])
def test_long_codes_stay_apart(saved, kind):
    path = saved(pa.array([LONG + 1, LONG, None], kind))
    assert read_table(path).x.tolist()[:2] == [str(LONG + 1), str(LONG)]
    columns = [Column("x", (str(LONG), str(LONG + 1)))]
    values = Schema(columns).encode(read_table(path, columns=columns)).values
    np.testing.assert_array_equal(values.ravel(), [1, 0, np.nan])


@pytest.mark.parametrize(
    "kind", [pa.binary(), pa.large_binary(), pa.binary(3), pa.dictionary(pa.int8(), pa.binary())]
)
def test_text_stored_as_bytes_is_text(saved, kind):
    path, columns = saved(pa.array([b"own", b"let"], kind)), [Column("x", ("let", "own"))]
    assert read_table(path).x.tolist() == ["own", "let"]
    assert Schema(columns).encode(read_table(path, columns=columns)).values.tolist() == [[1], [0]]


@pytest.mark.parametrize(
    ("cells", "number"),
    [
        (pa.array([Decimal("0.1")], pa.decimal128(38, 30)), 0.1),
        (pa.array([255], pa.uint8()), 255),
        (pa.array([2**32 - 1], pa.uint32()), 2**32 - 1),
        (pa.array(np.array([1.5], np.float16)), 1.5),
        (pa.array([True]), 1),
        (pa.array([b"12.5"]), 12.5),
        (pa.nulls(1), np.nan),
    ],
)
def test_numbers(saved, cells, number):
    columns = [Column("x")]
    values, errors = Schema(columns).encode(read_table(saved(cells), columns=columns))
    assert not errors
    np.testing.assert_array_equal(values, [[number]])


@pytest.mark.parametrize(
    "cells",
    [
        pa.array([DAY]),
        pa.array([10**8], pa.date32()),
        pa.array([1], pa.time64("ns")),
        pa.array([1], pa.time32("ms")),
        pa.array([1], pa.timestamp("ns", "UTC")),
        pa.array([1], pa.duration("ns")),
        pa.array([UUID(int=5).bytes], pa.uuid()),
        pa.array([[1]]),
        pa.array([[1]], pa.list_(pa.time64("ns"))),
        pa.array([{"a": 1}]),
        pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8())),
        pa.array(pd.Series(pd.period_range("2024", periods=1, freq="M"))),
        pa.array(pd.Series(pd.interval_range(0, 1))),
    ],
    ids=lambda cells: str(cells.type),
)
def test_other_types_are_carried_along_and_never_taken_for_numbers(saved, cells):
    path, columns = saved(cells), [Column("x")]
    assert len(read_table(path)) == len(read_table(path, text=["x"])) == 1
    [error] = Schema(columns).encode(read_table(path, columns=columns)).errors.values()
    assert "x is " in error and "not a number" in error


def test_a_far_int96_time_does_not_wrap_around(saved):
    never = datetime.datetime(9999, 12, 31)
    path = saved(pa.array([never]), use_deprecated_int96_timestamps=True, store_schema=False)
    assert read_table(path).x[0] == never


def test_bytes_in_a_frame_are_text_too():
    table = pa.table({"x": [b"own", b"let"]})
    assert Schema([Column("x", ("let", "own"))]).encode(table).values.tolist() == [[1], [0]]
