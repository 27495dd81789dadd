import math

import pytest

from treecourse.tables.reading.opening import read_table


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["INF", "INF", "INF", "FIN"], ["INF", "INF", "INF", "FIN"]),
        (["inf", "inf", "-inf", "2"], [math.inf, math.inf, -math.inf, 2]),
        (["inf", "true"], [math.inf, 1]),
    ],
)
def test_inf_is_a_label_among_words_and_a_number_among_numbers(tmp_path, cells, expected):
    (tmp_path / "table.csv").write_text("n,x\n" + "".join(f"1,{cell}\n" for cell in cells))
    assert read_table(tmp_path / "table.csv").x.tolist() == expected
