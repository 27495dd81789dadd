"""Run the `python` and `sh` blocks of every page, in order, beside the demo's files."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import treecourse as tc
from treecourse.demo.files import write_demo_files

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def blocks_of(page):
    return BLOCK.findall(page.read_text(encoding="utf-8"))


@pytest.fixture(scope="session")
def demo_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    write_demo_files(folder)
    return folder


@pytest.fixture(scope="session")
def shell_environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bin")
    (folder / "treecourse").write_text(f'#!/bin/sh\nexec "{sys.executable}" -m treecourse "$@"\n')
    (folder / "treecourse").chmod(0o755)
    path = os.pathsep.join([str(folder), str(Path(sys.executable).parent), os.environ["PATH"]])
    return os.environ | {"PATH": path, "PYTHONPATH": str(Path(tc.__file__).parents[1])}


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(kind in ("python", "sh") for kind, _ in blocks_of(page))],
    ids=lambda page: page.name,
)
def test_examples_run(page, demo_files, shell_environment, tmp_path, monkeypatch):
    shutil.copytree(demo_files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for kind, code in blocks_of(page):
        if kind == "python":
            exec(compile(code, str(page), "exec"), namespace)
        elif kind == "sh":
            command = ["bash", "-euc", code]
            result = subprocess.run(command, env=shell_environment, capture_output=True, text=True)
            assert result.returncode == 0, f"{code}\n{result.stdout}\n{result.stderr}"


def test_action_files_load(tmp_path):
    examples = [code for page in PAGES for kind, code in blocks_of(page) if kind == "toml"]
    assert examples
    for code in examples:
        (tmp_path / "actions.toml").write_text(code, encoding="utf-8")
        tc.Actions.load(tmp_path / "actions.toml")


def anchors_of(page):
    titles = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
