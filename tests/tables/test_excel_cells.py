import datetime
from contextlib import contextmanager

import pytest
import xlsxwriter

from treecourse.columns import Column
from treecourse.errors import TreecourseWarning
from treecourse.tables.reading.opening import read_table
from treecourse.tables.schema import Schema

NUMBER, CATEGORY = Column("x"), Column("x", ("let", "own"))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "book.xlsx"


@contextmanager
def sheet_at(path, n_rows=1, **options):
    """Column B is x, from row 2 on."""
    with xlsxwriter.Workbook(path, options) as book:
        sheet = book.add_worksheet()
        sheet.write_row("A1", ["n", "x"])
        sheet.write_column("A2", range(n_rows))
        yield book, sheet


def encoded(path, column, **known):
    return Schema([column]).encode(read_table(path, columns=[column], **known))


@pytest.mark.parametrize(
    ("value", "shown", "text"),
    [
        (0.25, "0%", "25%"),
        (0.25, "0.0%_);(0.0%)", "25%"),
        (-0.25, "0.0%_);[Red](0.0%)", "-25%"),
        (0.25, '0.0 %" a year"', "25%"),
        (0.25, "%0", "25%"),
        (0.25, 67, "25%"),
        (0.25, "[<1]0%;0", "25%"),
        (25, "[<1]0%;0", "25"),
        (25, '0"%"', "25"),
        (25, "0\\%", "25"),
        (25, "0_%", "25"),
        (25, '0" months"', "25"),
        (1234567, '#,##0,"k"', "1234567"),
        (1234.567, "[$€-407] #,##0.00", "1234.567"),
        (1.5, "# ?/?", "1.5"),
        (1200, "0.00E+00", "1200"),
        (5, ";;;", "5"),
        (501, "00000", "00501"),
        (501, "[Blue]00000;-00000", "00501"),
        (12345678, "000\\-00\\-0000", "012345678"),
        (501, "[<=99999]00000;00000\\-0000", "00501"),
        (501.5, "00000", "501.5"),
    ],
)
def test_a_format_adds_only_percent_and_zeros(path, value, shown, text, recwarn):
    with sheet_at(path) as (book, sheet):
        sheet.write("B2", value, book.add_format({"num_format": shown}))
    assert read_table(path, text=["x"]).x[0] == text
    assert encoded(path, NUMBER, percent="fraction").values[0, 0] == value
    assert encoded(path, NUMBER, percent="points").values[0, 0] == float(text.rstrip("%"))


@pytest.mark.parametrize("from_1904", [False, True])
@pytest.mark.parametrize(
    ("value", "shown", "text"),
    [
        (datetime.date(2024, 1, 31), 14, "2024-01-31"),
        (datetime.date(2024, 1, 31), 31, "2024-01-31"),
        (datetime.datetime(2024, 1, 31, 12), "yyyy", "2024-01-31 12:00:00"),
        (0.5, "h:mm", "12:00:00"),
        (1.5, "[h]:mm", "1 day, 12:00:00"),
    ],
)
def test_a_date_is_never_its_serial_number(path, value, shown, text, from_1904):
    with sheet_at(path, date_1904=from_1904) as (book, sheet):
        sheet.write("B2", value, book.add_format({"num_format": shown}))
    assert f"row 2: x is '{text}', which is not a number" in encoded(path, NUMBER).errors[0]


@pytest.mark.parametrize("column", [NUMBER, CATEGORY])
@pytest.mark.parametrize("shown", ["General", "0.0%", "000"])
@pytest.mark.parametrize("mode", ["auto", "manual", "array"])
def test_a_formula_that_nothing_calculated_is_an_error(path, column, shown, mode):
    with sheet_at(path, 2) as (book, sheet):
        style = book.add_format({"num_format": shown})
        if mode == "array":
            sheet.write_array_formula("B2:B3", "{=A2:A3+1}", style)
        else:
            book.set_calc_mode(mode)
            sheet.write_column("B2", ["=A2+1", "=A3+1"], style)
    errors = encoded(path, column).errors
    assert list(errors) == [0, 1] and "row 3" in errors[1] and "without its result" in errors[1]


@pytest.mark.filterwarnings("error")
def test_saved_results_are_used(path):
    with sheet_at(path, 2) as (book, sheet):
        sheet.write_formula("B2", "=A2", None, 0)
        sheet.write_formula("B3", "=A3", None, 1)
    with pytest.warns(TreecourseWarning, match="marked for recalculation"):
        assert encoded(path, NUMBER).values.tolist() == [[0], [1]]
    with sheet_at(path) as (book, sheet):
        book.calc_on_load = False  # as Excel saves it
        sheet.write_formula("B2", "=A2", None, 0)
    assert encoded(path, NUMBER).values.tolist() == [[0]]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("column", "good"), [(NUMBER, 1), (CATEGORY, "own")])
def test_an_error_value_is_its_rows_error(path, column, good):
    with sheet_at(path, 3) as (book, sheet):
        book.calc_on_load = False
        for row, result in enumerate([good, "#REF!", "#N/A"], 1):
            sheet.write_formula(row, 1, "=Z1", None, result)
    values, errors = encoded(path, column)
    assert values[0, 0] == 1 and list(errors) == [1] and "row 3: x is '#REF!'" in errors[1]


def test_merged_cells_and_escaped_line_ends(path):
    with sheet_at(path, 4) as (_, sheet):
        sheet.merge_range("B2:B4", "own")
        sheet.write("B5", "let\r")
    assert encoded(path, CATEGORY).values.ravel().tolist() == [1, 1, 1, 0]


@pytest.mark.parametrize("result", [0, "#DIV/0!"])
def test_a_row_of_totals_is_left_out_whatever_its_formulas_hold(path, result):
    with sheet_at(path, 3) as (book, sheet):
        book.calc_on_load = result == 0
        sheet.write_column("B2", [4, 5, 6])
        sheet.write("A5", "Total")
        sheet.write_formula("B5", "=AVERAGE(B2:B4)", None, result)
    with pytest.warns(TreecourseWarning, match="row 5 was left out as a row of totals"):
        assert read_table(path, columns=[NUMBER]).x.tolist() == [4, 5, 6]
