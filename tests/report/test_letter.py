from pathlib import Path

import pandas as pd
import pytest

import treecourse as tc
from tests.audit import world
from tests.audit.test_commands import INPUTS
from tests.audit.world import explainer
from tests.report.test_pages import person


@pytest.fixture(scope="module")
def report():
    return explainer().report(person("with_recourse"), name="Ms {{ 1 + 1 }}")


def test_the_letter_gives_every_reason_and_step(report):
    letter = report.letter()
    assert letter.startswith("Dear Ms {{ 1 + 1 }},") and "not a\npromise" in letter
    assert all(step in letter for plan in report.plans for step in plan.steps)
    assert f"1. {report.reasons[0].label}" in letter


@pytest.mark.filterwarnings("ignore:A principal reason, .pay., may be untrue")
def test_only_a_proof_says_that_nothing_would_help(monkeypatch):
    assert "meets the requirements" in explainer().report(person("accepted")).letter()
    assert "none of\nthem" in explainer().report(person("without_recourse")).letter()
    world.leave_undecided(monkeypatch, lambda rows: rows[:, 0] >= 0)
    unsure = explainer().report(person("without_recourse"))
    assert "does not mean that there are none" in unsure.letter()
    assert "none is ruled out" in unsure._repr_html_()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_template_of_ones_own(report, tmp_path, encoding):
    source = "Gr\u00fc\u00dfe\r\n{{ status }}: {{ plans[0].steps[0].text }}\r\n"
    (tmp_path / "own.txt").write_bytes(source.encode(encoding))
    expected = f"Gr\u00fc\u00dfe\noptimal: {report.plans[0].steps[0]}\n"
    assert report.letter(tmp_path / "own.txt") == expected


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("{{ nmae }}", "'nmae' is undefined. A letter can use: name,"),
        ("{% if accepted %}", "endif"),
        ("{{ name | shout }}", "No filter named 'shout'"),
        ("{{ 1 / 0 }}", "division by zero"),
        ("{{ name.__class__.__name__ }}", "not allowed"),
        ("{{ plans.clear() }}", "not allowed"),
        ("{{ '-' * 5000000 }}", "not allowed"),
        ("{% include 'own.txt' %}", "cannot include other files"),
        ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "nested too deeply"),
    ],
)
def test_a_faulty_template_is_refused_with_its_line(report, tmp_path, source, message):
    (tmp_path / "own.txt").write_text(f"Dear reader,\n{source}")
    with pytest.raises(tc.DataError, match=r"own\.txt, line 2: ") as caught:
        report.letter(tmp_path / "own.txt")
    assert message in str(caught.value)


def test_the_command(demo_folder, treecourse):
    def report(*more):
        return treecourse("report", "model.json", "applicants.csv", *INPUTS, *more)

    table, demo = pd.read_csv("applicants.csv"), tc.Explainer("model.json", *INPUTS[1::2])
    place = int(demo.accepts(table).argmin())
    expected = demo.report(table.iloc[[place]], name=table.id[place]).letter()
    Path("own.txt").write_text(treecourse("report", "--show-template").out)
    outputs = ["--out", "p.html", "--letter", "p.txt", "--template", "own.txt"]
    assert report("--id", "id", "--applicant", table.id[place], *outputs).status == 0
    assert Path("p.txt").read_text() == expected and table.id[place] in Path("p.html").read_text()
    assert report("--applicant", place + 1, "--name", table.id[place]).out == expected
    for arguments, message in (
        ([], "Choose one with --applicant"),
        (["--applicant", "P05001"], "a row number"),
        (["--id", "id", "--applicant", "P9"], "No row of applicants.csv"),
        (["--id", "region", "--applicant", "east"], "rows of applicants.csv have"),
    ):
        refused = report(*arguments)
        assert refused.status == 2 and message in refused.err


def test_a_limited_search_does_not_say_that_nothing_would_help():
    limited = explainer().report(person("with_recourse"), budget=1e-6)
    assert limited.plans[0].status == "impossible"
    assert "alone or together" not in limited.letter() and "Larger changes" in limited.letter()
