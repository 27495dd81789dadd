import json

import numpy as np
import openpyxl
import pandas as pd
import pytest

from treecourse.errors import DataError, OptionError
from treecourse.tables.reading.opening import read_table
from treecourse.tables.writing import FORMATS, output_format, write_table

FRAME = pd.DataFrame(
    {
        "id": ["007", "008", "009"],
        "cost": [0.1 + 0.2, -2.0, np.nan],
        "plan": [None, 'é, "b"\nc', "d"],
    }
)
HOSTILE = pd.DataFrame({"=name": ["=1+1", " @SUM(A1)", "-2+3", "-7", "a\x00\r=1"], "n": [-1.5] * 5})


@pytest.mark.parametrize("format", FORMATS)
def test_chunks_written_in_any_format_read_back_exactly(tmp_path, format):
    write_table([FRAME[:1].astype({"plan": object}), FRAME[1:]], tmp_path / "out", format=format)
    pd.testing.assert_frame_equal(read_table(tmp_path / "out"), FRAME, check_exact=True)


def test_no_csv_cell_runs_as_a_formula(tmp_path):
    write_table(HOSTILE, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().splitlines()[:6] == [
        *("'=name,n", "'=1+1,-1.5", "' @SUM(A1),-1.5", "'-2+3,-1.5", "-7,-1.5", '"a\x00'),
    ]


def test_no_sheet_cell_runs_as_a_formula(tmp_path):
    write_table(HOSTILE, tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert {cell.data_type for cell in sheet["A"]} == {"s"}
    assert (sheet["A2"].value, sheet["B2"].value) == ("=1+1", -1.5)


def test_json_has_no_bare_nan_or_infinity(capsys):
    write_table(pd.DataFrame({"x": [np.nan, np.inf]}), "-", format="jsonl")
    assert list(map(json.loads, capsys.readouterr().out.splitlines())) == [
        {"x": None},
        {"x": "inf"},
    ]


@pytest.mark.parametrize("format", FORMATS)
def test_a_failure_midway_leaves_no_file(tmp_path, format):
    def frames():
        yield FRAME
        raise DataError("no more")

    with pytest.raises(DataError, match="no more"):
        write_table(frames(), tmp_path / "out", format=format)
    assert not list(tmp_path.iterdir())


def test_an_output_that_cannot_work_is_refused_beforehand():
    with pytest.raises(OptionError, match="which format"):
        output_format("plans.xls")
    with pytest.raises(DataError, match="at most 1,048,575 rows"):
        output_format("plans.XLSX", n_rows=2_000_000)
