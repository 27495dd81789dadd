"""Short and nearly ASCII files, on which a statistical guess at the encoding goes wrong."""

import pytest

from treecourse import DataError, TreecourseWarning, files, read_table

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("word", ["é", "€", "£5", "ÉTÉ", "½", "plain"])
def test_short_texts(word, encoding):
    for text in (f"a\n{word}\n", f"a\n{word}\n\n", f"BMI,b\n1,{word}", f"a,b\n1,{word}\n\x1a"):
        assert files.decode(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_one_accent_at_the_end_of_a_long_table(tmp_path, encoding):
    text = "income,home\n" + "2300,rent\n" * 20_000 + "900,café\n"
    (path := tmp_path / "a.csv").write_bytes(text.encode(encoding))
    assert read_table(path).home.tolist()[-2:] == ["rent", "café"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be"])
def test_a_character_across_two_blocks(encoding):
    for block in (files._BLOCK_BYTES, files._BLOCK_BYTES // 2):
        for length in range(block - 4, block + 1):
            text = "a" * length + "😀\n"
            assert files.decode(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["shift_jis", "utf-8", "utf-16"])
def test_a_named_encoding_is_for_files_that_are_not_unicode(tmp_path, encoding):
    (path := tmp_path / "a.csv").write_bytes(("a,b\n" + "持ち家,1\n" * 9_000).encode(encoding))
    assert set(read_table(path, encoding="shift_jis").a) == {"持ち家"}


def test_json_lines_after_a_mark(tmp_path):
    (path := tmp_path / "a.jsonl").write_text('{"a": "é"}\n', "utf-8-sig")
    assert read_table(path).a.tolist() == ["é"]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("header", ["年齢,b", "Имя,b"])
def test_utf_16_without_a_mark_may_start_outside_ascii(header, encoding):
    text = f"{header}\n1,café\n"
    assert files.decode(text.encode(encoding)) == text


@pytest.mark.parametrize(
    ("encoding", "named", "word", "stray"),
    [
        ("utf-8-sig", None, "café", b"\xe9"),
        ("utf-16", None, "café", b"x"),
        ("cp1252", None, "€uro", b"\x81"),
        ("shift_jis", "shift_jis", "持ち家", b"\x87"),
    ],
)
def test_a_stray_byte_spoils_only_its_own_cell(tmp_path, encoding, named, word, stray):
    (path := tmp_path / "a.csv").write_bytes(f"a,b\n1,{word}\n2,x".encode(encoding) + stray)
    assert read_table(path, encoding=named).to_dict("list") == {"a": [1, 2], "b": [word, "x\ufffd"]}


def test_a_document_that_is_cut_within_a_character_is_refused(tmp_path):
    (path := tmp_path / "a.toml").write_bytes("a = 1".encode("utf-16")[:-1])
    with pytest.raises(DataError, match="not valid utf-16 at byte 10"):
        files.read_text(path)


@pytest.mark.parametrize("rows_between", [0, 50_000])
def test_a_file_that_mixes_encodings_gets_a_note(tmp_path, rows_between):
    lines = "a,b\n1,café\n" + "2,tea\n" * rows_between
    (path := tmp_path / "a.csv").write_bytes(lines.encode() + "3,café\n".encode("cp1252"))
    with pytest.warns(TreecourseWarning, match="a.csv is read as Windows-1252"):
        assert read_table(path).b.iloc[-1] == "café"
