import gzip
import io
import warnings

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from treecourse.columns import Column
from treecourse.errors import DataError, OptionError, TreecourseError, TreecourseWarning
from treecourse.tables.reading import delimited
from treecourse.tables.reading.opening import open_table, read_table
from treecourse.tables.schema import Schema

pytestmark = pytest.mark.filterwarnings("ignore::treecourse.errors.TreecourseWarning")

COLUMNS = [Column("income"), Column("home", ("None", "café", "01")), Column("cards")]
SCHEMA = Schema(COLUMNS)
CLEAN = "id,income,home,cards\n007,12345.5,café,3\n008,,None,-7\n009,1500,01,1\n"
VALUES = [[12345.5, 1, 3], [np.nan, 0, -7], [1500, 2, 1]]
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
FRAME = pd.read_csv(io.StringIO(CLEAN), dtype={"id": str}, keep_default_na=False, na_values=[""])


def each_line(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("12345", "12.345").replace("1500", "1.500"),
    "thousands spaces": SEMICOLONS.replace("12345", "12\u202f345"),
    "thousands commas": CLEAN.replace("12345.5", '"12,345.5"').replace("1500", '"1,500"'),
    "currency": CLEAN.replace("12345.5", "$12345.50").replace("1500", "1500 €"),
    "brackets": CLEAN.replace("-7", "(7)"),
    "minus sign": CLEAN.replace("-7", "\u22127"),
    "exponent": CLEAN.replace("1500", "1.5E+03"),
    "missing in words": CLEAN.replace(",,", ",#N/A,"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r").rstrip(),
    "titles": "Loan book,,,\n,,,\n# Exported: 2024-01-31\n" + CLEAN,
    "title over semicolons": "Loans, spring\n\n" + SEMICOLONS,
    "group names": "Person,Money,,\n" + CLEAN,
    "units": CLEAN.replace("cards\n", "cards\n,EUR,,count\n"),
    "totals and a note": CLEAN + "Total,13845.5,,-3\n\nSource: the branch\n",
    "empty rows": CLEAN.replace("\n008", "\n\n  \n,,,\n008") + "\n\n",
    "sep line": "sep=;\n" + SEMICOLONS,
    "code fence": f"```csv\n{CLEAN}```\n",
    "quoted": each_line(lambda line: '"' + line.replace(",", '", "') + '"'),
    "closing separators": each_line(lambda line: line + ","),
    "closing separators below": each_line(lambda line: line + "," * line[0].isdigit()),
    "index": FRAME.to_csv(),
    "broken note": each_line(lambda line: line + ',"two\nlines, ""quoted"""'),
    "case and spaces": CLEAN.replace("income", " Income ").replace("café", " CAFE\u0301"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "json lines": FRAME.to_json(orient="records", lines=True),
    "json array": FRAME.to_json(orient="records", indent=2),
    "parquet": FRAME.set_axis([5, 3, 9]).astype({"home": "category"}).to_parquet(),
}


@pytest.fixture
def saved(tmp_path):
    def save(contents):
        path = tmp_path / "people.csv"
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return path

    return save


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cell in (cell for row in sheet.iter_rows() for cell in row):
            cell.number_format = {7: "000", 0.07: "0%"}.get(cell.value, "General")
    book.save(file)
    return file.getvalue()


@pytest.mark.parametrize("hinted", [True, False])
@pytest.mark.parametrize("form", SAME)
def test_an_ordinary_file_reads_like_a_clean_one(saved, form, hinted):
    frame = read_table(
        saved(SAME[form]), **({"columns": COLUMNS, "text": ["id"]} if hinted else {})
    )
    values, errors = SCHEMA.encode(frame)
    np.testing.assert_array_equal(values, VALUES)
    assert not errors and frame["id"].tolist() == ["007", "008", "009"]


def test_types_follow_the_contents(saved):
    frame = read_table(saved("n,x,flag,word\n1,1,true,NA\n2,0.1,FALSE,None\n3,2,false,own\n"))
    assert [dtype.kind for dtype in frame.dtypes[:3]] == ["i", "f", "b"]
    assert frame.word.isna().tolist() == [True, False, False]


def test_a_level_wins_over_a_spelling_of_missing(saved):
    frame = read_table(saved("a,b\nNA,1\nnull,2\n"), columns=[Column("a", ("NA", "EU"))])
    assert frame.a.fillna("-").tolist() == ["NA", "-"]


def test_numbers_are_read_to_the_last_bit(saved):
    numbers = np.random.default_rng(0).lognormal(0, 9, 200)
    for mark in ".,":
        text = "x;y\n" + "".join(f"{number!r};1\n" for number in numbers.tolist())
        assert (read_table(saved(text.replace(".", mark))).x == numbers).all()


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("008,about 5,None,1", "people.csv, line 3: income is 'about 5', which is not a number"),
        ("008,#DIV/0!,None,1", "not a number"),
        ("008,10²,None,1", "not a number"),
        ('008,"1,5",None,1', "decimal mark"),
        ("008,1,500,None,", "line 3: it has 5 fields, but the header has 4"),
        ("008,5", "it has 2 fields"),
        ('008,5,"None,1', "line 3: a quote is opened"),
        ('008,5,None,"1', "line 3: a quote is opened"),
    ],
)
def test_a_bad_line_spoils_only_its_row(saved, line, reason):
    text = CLEAN.replace("008,,None,-7", line).replace("1500", "1500.0")
    frame = read_table(saved(text), columns=COLUMNS, text=["id"])
    values, errors = SCHEMA.encode(frame)
    assert list(errors) == [1] and reason in errors[1] and frame["id"][1] == "008"
    np.testing.assert_array_equal(values[::2], VALUES[::2])


def test_a_bad_json_line_spoils_only_its_row(saved):
    frame = read_table(saved('{"a": 1}\n{"a": \n{"a": 1, "a": 2}\n{"a": "3", "b": 1}\n'))
    values, errors = Schema([Column("a")]).encode(frame)
    assert values[[0, 3], 0].tolist() == [1, 3]
    assert "line 2: the JSON is not valid" in errors[1] and "twice" in errors[2]


def test_a_mark_that_could_be_either_is_asked_about(saved):
    path = saved("a;b\n1;2\n1.234;5\n")
    with pytest.raises(DataError, match=r"line 3: a is '1\.234'.*--decimal"):
        read_table(path)
    assert [read_table(path, decimal=mark).a[1] for mark in ".,"] == [1.234, 1234]
    assert read_table(saved("a;b\n1;2,5\n1.234;5\n")).a[1] == 1234
    with warnings.catch_warnings(action="error"):
        assert read_table(saved("a,b\n1.234,5\n")).a[0] == 1.234
    with pytest.warns(TreecourseWarning, match="taken to mark thousands"):
        assert read_table(saved('a,b\n"1,234",5\n')).a[0] == 1234


@pytest.mark.parametrize("contents", ["rate,b\n7%,1\n", workbook(a=[["rate", "b"], [0.07, 1]])])
@pytest.mark.parametrize(
    ("known", "rate"),
    [
        ({}, 0.07),
        ({"typical": {"rate": 12}}, 7),
        ({"typical": {"rate": 12}, "percent": "fraction"}, 0.07),
    ],
)
def test_a_percent_sign_follows_the_models_scale_and_says_so(saved, contents, known, rate):
    with pytest.warns(TreecourseWarning, match=f"read as {rate}"):
        assert read_table(saved(contents), columns=[Column("rate")], **known).rate[0] == rate


def test_a_category_that_the_model_has_not_seen_is_pointed_out(saved):
    with pytest.warns(TreecourseWarning, match="line 2: home is 'cafe'.*Did you mean 'café'"):
        read_table(saved(CLEAN.replace("é", "e")), columns=COLUMNS)


def test_a_column_that_an_export_left_empty_is_pointed_out(saved):
    with pytest.warns(TreecourseWarning, match="income is missing in every row"):
        read_table(saved("income,home,cards\n" + ",01,1\n" * 5), columns=COLUMNS)


def test_only_a_column_that_matters_can_be_a_reason_to_refuse(saved):
    path = saved("a;b\n1.234;5\n")
    assert read_table(path, needed=["b"]).b[0] == 5
    with pytest.raises(DataError, match="--decimal"):
        read_table(path, needed=["a"])


def test_another_encoding_can_be_named(saved):
    assert read_table(saved("a,b\nжизнь,1\n".encode("cp1251")), encoding="cp1251").a[0] == "жизнь"


def test_the_sheet_with_the_table_is_found_or_asked_for(saved):
    rows = [[], [None, "id", "income"], [None, 7, 1.234], [None, 8, "2,5"], [None, 9, "=1+1"]]
    frame = read_table(saved(workbook(Notes=[["Read me"]], People=rows)), text=["id"])
    assert frame["id"][0] == "007" and frame.income.tolist()[:2] == [1.234, 2.5]
    assert "sheet 'People', row 5" in frame.income[2].reason and "formula" in frame.income[2].reason
    path = saved(workbook(May=rows, June=rows[:3]))
    with pytest.raises(DataError, match=r"'May', 'June'.*--sheet"):
        read_table(path)
    assert len(read_table(path, sheet="june")) == 1


def test_standard_input_is_read(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(SAME["parquet"])))
    assert read_table("-")["id"].tolist() == ["007", "008", "009"]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("", "is empty"),
        ("1.5,2\n3,4\n", "names the columns"),
        (b"\xd0\xcf\x11\xe0", "old or password-protected"),
        (bytes(range(256)), "is not a table"),
        (SAME["parquet"][:-20], "damaged Parquet"),
        (SAME["gzip"][:-12], "damaged gzip"),
        (workbook(a=[["a"]])[:-30], "damaged workbook"),
        ("[" * 5000, "nested too deeply"),
        ("a," * 20_001, "the limit is 20,000"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_what_is_no_table_is_refused(saved, contents, message):
    with pytest.raises(DataError, match=message):
        read_table(saved(contents))


@pytest.mark.parametrize("option", ["decimal", "delimiter", "encoding", "percent", "sheet"])
def test_a_wrong_option_is_refused(saved, option):
    with pytest.raises(OptionError):
        read_table(saved(CLEAN), **{option: "nonsense"})


@pytest.mark.parametrize("block", [30, 200, 10**6])
@pytest.mark.parametrize(("size", "start"), [(1, 0), (7, 0), (7, 21), (500, 0)])
def test_chunking_changes_nothing(saved, monkeypatch, block, size, start):
    lines = [f"{row};1.{row:03};café;{row};" for row in range(60)]
    lines[20], lines[33], lines[59] = "20;short", '33;1;01;2;"a\nb"', "59;0,5;None;x;"
    path = saved("id;income;home;cards;note\n" + "\n".join(lines))
    values, errors = SCHEMA.encode(read_table(path, columns=COLUMNS))
    assert values[1, 0] == 1001 and list(errors) == [20, 59] and "line 62" in errors[59]
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", block)
    with open_table(path, columns=COLUMNS) as table:
        chunks = list(table.chunks(size, start))
    assert {len(chunk) for chunk in chunks[:-1]} <= {size}
    joined = pd.concat(chunks)
    again = SCHEMA.encode(joined)
    np.testing.assert_array_equal(again.values, values[start:])
    assert {joined.index[row]: why for row, why in again.errors.items()} == {
        row: why for row, why in errors.items() if row >= start
    }


@settings(max_examples=250)
@given(form=st.sampled_from(list(SAME)), hinted=st.booleans(), data=st.data())
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, form, hinted, data):
    contents = SAME[form] if isinstance(SAME[form], bytes) else SAME[form].encode()
    for _ in range(data.draw(st.integers(1, 3))):
        at, cut = data.draw(st.integers(0, len(contents))), data.draw(st.integers(0, 12))
        piece = st.binary(max_size=3) | st.sampled_from([b'"', b"\n", b",", b"-", b"9" * 30, b"{"])
        contents = contents[:at] + data.draw(piece) + contents[at + cut :]
    (path := tmp_path_factory.getbasetemp() / "damaged").write_bytes(contents)
    try:
        frame = read_table(path, columns=COLUMNS if hinted else ())
        assert SCHEMA.encode(frame).values.shape == (len(frame), 3)
    except TreecourseError as error:
        assert str(error)
