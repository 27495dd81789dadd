import shlex
from pathlib import Path


def test_the_demo_advises_and_its_next_steps_run(tmp_path, monkeypatch, treecourse):
    done = treecourse("demo", tmp_path / "a demo")
    assert done.status == 0 and "synthetic" in done.out
    assert done.out.count("The cheapest plan") == 2 and "no allowed plan exists" in done.out
    assert "people this model rejects" in (tmp_path / "a demo" / "report.html").read_text()
    assert "Plan 1" in (tmp_path / "a demo" / "applicant.html").read_text()
    assert "(R0" in (tmp_path / "a demo" / "notice-eu.html").read_text()
    lines = [
        shlex.split(line)
        for line in done.out.splitlines()
        if line.startswith(("  cd", "  treecourse "))
    ]
    monkeypatch.chdir(lines[0][1])
    sample = Path(__file__).parents[1] / "samples" / "treecourse-1.toml"
    assert Path("treecourse.toml").read_text() == sample.read_text()
    assert [treecourse(*line[1:]).status for line in lines[1:]] == [0] * len(lines[1:])


def test_the_demo_keeps_an_edited_file(demo_folder, treecourse):
    (demo_folder / "actions.toml").write_text("mine")
    refused = treecourse("demo", ".")
    assert refused.status == 2 and "--force" in refused.err
    assert (demo_folder / "actions.toml").read_text() == "mine"
