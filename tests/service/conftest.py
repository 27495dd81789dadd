"""One real server process on loopback, which all these tests share."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

import treecourse
from treecourse.demo.files import write_demo_files

FLAGS = (
    "model.json --actions actions.toml --reference train.csv --desired 0 --policy policy.toml "
    "--applicants applicants.csv --id id --offer loan_amount --offer-by cards"
)


@contextmanager
def serving(folder, *flags, **variables):
    """`log` is the file that holds its standard error."""
    source, log = Path(treecourse.__file__).parents[1], folder / "server.log"
    paths = os.pathsep.join([str(source), os.environ.get("PYTHONPATH", "")])
    env = os.environ | {"PYTHONPATH": paths, "TREECOURSE_TOKEN": ""} | variables
    command = [sys.executable, "-m", "treecourse", "serve", "--port", "0", *flags]
    with log.open("w") as errors:
        process = subprocess.Popen(
            command, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=errors, text=True
        )
    try:
        line = process.stdout.readline()
        assert line.startswith("Serving at http://127.0.0.1:"), log.read_text()
        url = line.split()[-1]
        with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
            yield SimpleNamespace(url=url, client=client, process=process, folder=folder, log=log)
    finally:
        process.kill()
        process.communicate()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    write_demo_files(folder)
    with serving(folder, *FLAGS.split()) as running:
        yield running
