import subprocess
import sys

import pandas as pd
import pytest

from tests.audit.test_commands import INPUTS
from tests.cli.test_resumable import EXPECTED, Job, results
from treecourse.errors import DataError, OptionError
from treecourse.runs.options import RunOptions
from treecourse.runs.output_lock import locked
from treecourse.runs.resumable import answered
from treecourse.tables.reading.opening import open_table
from treecourse.tables.reading.table import Table


def test_a_second_run_is_refused_and_spoils_nothing(tmp_path):
    job = Job(tmp_path)

    def answer(rows):
        for restart in (False, True):
            with pytest.raises(OptionError, match=r"Another run is writing .*out\.csv"):
                job.run(cost="changes", restart=restart)
        return results(rows.n)

    run = RunOptions({}, chunk_rows=3)
    with open_table(job.table) as table, answered(table, answer, job.output, run) as frames:
        pd.testing.assert_frame_equal(pd.concat(frames), EXPECTED)
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


def test_the_lock_is_freed_when_its_process_is_killed(tmp_path):
    job = Job(tmp_path)
    program = (
        f"import sys; sys.path[:0] = {sys.path!r}\n"
        "from treecourse.runs.output_lock import locked\n"
        "with locked(sys.argv[1]): print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program, job.output], **pipes) as holder:
        holder.stdout.readline()
        with pytest.raises(OptionError, match="Another run"):
            job.run()
        holder.kill()
    pd.testing.assert_frame_equal(job.run(), EXPECTED)
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


@pytest.mark.parametrize(
    "command",
    [
        ["explain", "--out", "busy.csv"],
        ["explain", "--out", "link.csv"],
        ["audit", "--rows", "busy.csv"],
        ["audit", "--out", "free.json", "--rows", "busy.csv"],
    ],
)
def test_every_output_of_a_command_is_locked(command, demo_folder, treecourse):
    (demo_folder / "link.csv").symlink_to("busy.csv")
    with locked("busy.csv"):
        result = treecourse(*command, "model.json", "applicants.csv", *INPUTS)
    assert result.status == 2 and f"Another run is writing {command[-1]}" in result.err


def test_rows_that_vanish_during_a_run_are_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(Table, "chunks", lambda *_: iter([pd.DataFrame({"n": range(4)})]))
    with pytest.raises(DataError, match="had 10 rows, and 4 when"):
        Job(tmp_path).run()
