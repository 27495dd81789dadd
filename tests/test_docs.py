"""Run every page's examples in order, beside the demo's files, and compare the output shown.

python, sh    Are run.
text          Is all that the block before it prints. With "text xgboost=3.2", its numbers come from
              a model that this release trained, and under another only its words are compared.
toml          Is an action file or a policy. One that starts "# NAME.toml" is saved under that name.
console       Holds commands that install or test the project, and no output.
"""

import io
import os
import re
import shutil
import subprocess
import sys
from contextlib import redirect_stdout
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import pytest

import treecourse as tc
from treecourse.cli.demo import write_demo_settings
from treecourse.demo.files import write_demo_files
from treecourse.models.policy.file import read_policy

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*) ?([^\n]*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
LONG_DECIMAL = re.compile(r"\d+\.\d{3,}")
RUNNABLE = ("python", "sh")


class Block(NamedTuple):
    kind: str
    release: str
    text: str


def blocks_of(page):
    return [Block(*found) for found in BLOCK.findall(page.read_text(encoding="utf-8"))]


def prose_of(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def run(block, namespace):
    """What the block prints."""
    if block.kind == "python":
        with redirect_stdout(io.StringIO()) as printed:
            exec(block.text, namespace)
        return printed.getvalue()
    if block.kind == "sh":
        script = f'treecourse() {{ "{sys.executable}" -m treecourse "$@"; }}\n{block.text}'
        environment = os.environ | {"PYTHONPATH": str(Path(tc.__file__).parents[1])}
        done = subprocess.run(["bash", "-euc", script], env=environment, capture_output=True)
        assert done.returncode == 0, f"{block.text}\n{done.stderr.decode()}"
        return done.stdout.decode()
    if block.kind == "toml" and (name := re.match(r"# (\S+\.toml)\n", block.text)):
        Path(name[1]).write_text(block.text, encoding="utf-8")
    return ""


def is_installed(release):
    library, version = release.split("=")
    return import_module(library).__version__.startswith(f"{version}.")


def agrees(shown, printed):
    if shown.release and not is_installed(shown.release):
        return re.findall(r"[^\W\d]+", shown.text) == re.findall(r"[^\W\d]+", printed)
    shown_rest, printed_rest = (
        [line.rstrip() for line in LONG_DECIMAL.sub("#", text).rstrip().splitlines()]
        for text in (shown.text, printed)
    )
    # Another platform may round a long decimal the other way.
    pairs = zip(LONG_DECIMAL.findall(shown.text), LONG_DECIMAL.findall(printed), strict=True)
    return shown_rest == printed_rest and all(
        abs(float(ours) - float(real)) < 1.5 * 10 ** -len(ours.partition(".")[2])
        for ours, real in pairs
    )


@pytest.fixture(scope="session")
def demo_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    write_demo_files(folder)
    write_demo_settings(folder)
    return folder


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(block.kind in RUNNABLE for block in blocks_of(page))],
    ids=lambda page: page.name,
)
def test_examples_print_what_is_shown(page, demo_files, tmp_path, monkeypatch):
    shutil.copytree(demo_files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    namespace, printed = {"__name__": "__main__"}, ""
    for block in blocks_of(page):
        if block.kind == "text":
            assert agrees(block, printed), f"Shown:\n{block.text}\nPrinted:\n{printed}"
        printed = run(block, namespace)


@pytest.mark.parametrize(
    ("release", "printed", "expected"),
    [
        ("", "Lower to 660 for 0.2 (0.427)  \n", True),
        ("", "Lower to 660 for 0.2 (0.428)", True),
        ("", "Lower to 660 for 0.2 (0.429)", False),
        ("", "Lower to 660 for 0.3 (0.427)", False),
        ("", "Lower to 661 for 0.2 (0.427)", False),
        ("", "Raise to 660 for 0.2 (0.427)", False),
        ("", "Lower to 660 for 0.2 (0.427)\nMore", False),
        ("", "", False),
        ("numpy=0.1", "Lower to 700 for 0.3 (0.5)", True),
        ("numpy=0.1", "Raise to 660 for 0.2 (0.427)", False),
    ],
)
def test_only_rounding_is_forgiven(release, printed, expected):
    assert agrees(Block("text", release, "Lower to 660 for 0.2 (0.427)\n"), printed) is expected


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_block_escapes(page):
    assert not re.search(r"```|~~~|\n\n {4}", prose_of(page))
    for before, block in pairwise([Block("", "", ""), *blocks_of(page)]):
        assert block.kind in (*RUNNABLE, "text", "toml", "console"), block.text
        if block.kind == "text":
            assert before.kind in RUNNABLE and block.text.strip(), block.text
        if block.kind == "console":
            assert all(line.startswith(("make ", "pip ")) for line in block.text.splitlines())


def test_action_files_load(tmp_path):
    shown = [block.text for page in PAGES for block in blocks_of(page) if block.kind == "toml"]
    kept = [*ROOT.glob("examples/*.toml"), *ROOT.glob("benchmarks/actions/*.toml")]
    assert shown and kept
    for text in [*shown, *(path.read_text(encoding="utf-8") for path in kept)]:
        (tmp_path / "actions.toml").write_text(text, encoding="utf-8")
        load = read_policy if text.startswith("# policy") else tc.Actions.load
        load(tmp_path / "actions.toml")


def anchors_of(page):
    titles = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose_of(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
