import pytest

from treecourse.errors import DataError
from treecourse.files import read_text, replacing


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_text_reads_alike_however_it_was_saved(tmp_path, encoding, line_end):
    (path := tmp_path / "a.toml").write_bytes(f'unit = "€"{line_end}é{line_end}'.encode(encoding))
    assert read_text(path) == 'unit = "€"\né\n'


def test_what_is_not_a_small_text_file_is_refused(tmp_path):
    (path := tmp_path / "a").write_bytes(b"\x89PNG\0\0\1\2" * 10)
    for arguments, message in [
        ({"path": path}, "not a text file"),
        ({"path": path, "max_bytes": 5}, "larger than the limit"),
        ({"path": tmp_path}, "it is a folder"),
        ({"path": tmp_path / "b"}, "no such file"),
    ]:
        with pytest.raises(DataError, match=message):
            read_text(**arguments)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "plans.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


def test_a_written_file_has_ordinary_permissions(tmp_path):
    (plain := tmp_path / "plain").touch()
    with replacing(tmp_path / "new") as temporary:
        temporary.write_text("new")
    assert (tmp_path / "new").stat().st_mode == plain.stat().st_mode


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(DataError, match="no such folder"), replacing(tmp_path / "no" / "a.csv"):
        pass
