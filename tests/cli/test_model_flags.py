import pytest

from treecourse.cli.app import run


@pytest.mark.parametrize("command", ["init", "verify"])
@pytest.mark.parametrize("flags", [[], ["--missing", "0"], ["--allow-pickle"]])
def test_flags_about_a_model_are_refused_without_one(command, flags, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert run([command, "absent", *flags]) == 2
    assert ("go with --model" in capsys.readouterr().err) == bool(flags)
