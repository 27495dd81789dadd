import numpy as np
import pandas as pd
import pytest

from treecourse.columns import Column
from treecourse.errors import TreecourseWarning
from treecourse.tables.reading.opening import read_table

WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
}
KNOWN = {
    "number": {"columns": [Column("x")]},
    "category": {"columns": [Column("x", ("let", "own"))]},
    "in a rule": {"columns": [Column("n")], "needed": ["x"]},
}


@pytest.mark.parametrize("gap", [None, np.nan, "N/A"])
@pytest.mark.parametrize("known", KNOWN.values(), ids=KNOWN)
@pytest.mark.parametrize("form", WRITERS)
def test_an_emptied_column_gets_a_note(tmp_path, form, known, gap):
    path = tmp_path / f"table.{form}"
    WRITERS[form](pd.DataFrame({"n": range(5), "x": gap}), path)
    with pytest.warns(TreecourseWarning, match="x is missing in every row"):
        read_table(path, **known)


def test_a_level_or_a_single_value_is_no_gap(tmp_path, recwarn):
    path = tmp_path / "table.csv"
    pd.DataFrame({"n": [None] * 4 + [1], "x": "None", "unread": None}).to_csv(path, index=False)
    read_table(path, columns=[Column("n"), Column("x", ("None", "own"))])
    assert not recwarn
