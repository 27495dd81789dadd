from types import SimpleNamespace

import pytest

from treecourse.cli.app import run
from treecourse.demo.files import write_demo_files


@pytest.fixture
def demo_folder(tmp_path, monkeypatch):
    """A working folder that holds the demo's files."""
    write_demo_files(tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def treecourse(capsys):
    """Run a command in this process."""

    def call(*arguments):
        status = run([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return call
