import shutil
from pathlib import Path

import pandas as pd
import pytest

from treecourse.errors import DataError, OptionError
from treecourse.runs.options import RunOptions
from treecourse.runs.resumable import answered
from treecourse.tables.reading.opening import open_table


class Job:
    def __init__(self, folder):
        self.table, self.kept = folder / "in.csv", folder / "out.csv.unfinished"
        self.table.write_text("n,m\n" + "".join(f"{n},1\n" for n in range(10)))
        self.output, self.seen = folder / "out.csv", []

    def run(self, fail_at=None, cost="mad", **more):
        def answer(rows):
            if fail_at in rows.n.tolist():
                raise DataError("stopped")
            self.seen += rows.n.tolist()
            return results(rows.n)

        run = RunOptions({"--cost": cost}, **{"chunk_rows": 3, **more})
        with open_table(self.table) as table, answered(table, answer, self.output, run) as frames:
            return pd.concat(frames)

    def stop_at(self, row):
        with pytest.raises(DataError, match="stopped"):
            self.run(fail_at=row)


def results(n):
    return pd.DataFrame({"third": n / 3, "odd": n.where(n % 2 == 1).astype("Int64")})


EXPECTED = results(pd.Series(range(10)))


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)


def test_a_stopped_run_goes_on_with_nothing_lost_or_repeated(job):
    job.stop_at(7)
    (leftover := job.output.with_name(".out.0123abcd.csv")).write_text("half a table")
    pd.testing.assert_frame_equal(job.run(chunk_rows=2), EXPECTED, check_exact=True)
    assert job.seen == list(range(10)) and not job.kept.exists() and not leftover.exists()


def test_a_damaged_piece_is_answered_again(job):
    job.stop_at(9)
    sorted(job.kept.glob("rows-*"))[1].write_bytes(b"")
    pd.testing.assert_frame_equal(job.run(), EXPECTED)
    assert job.seen[9:] == list(range(3, 10))


def test_changed_inputs_or_options_are_named_and_refused(job):
    job.stop_at(7)
    with pytest.raises(OptionError, match=r"differs from this one in --cost\. Give --restart"):
        job.run(cost="changes")
    job.table.write_text(job.table.read_text().replace("0,1", "0,2"))
    with pytest.raises(OptionError, match="in the applicants"):
        job.run()
    (job.kept / "notes.txt").write_text("mine")
    pd.testing.assert_frame_equal(job.run(restart=True), EXPECTED)
    assert [path.name for path in job.kept.iterdir()] == ["notes.txt"]


def test_a_run_that_answered_nothing_leaves_nothing(job):
    job.stop_at(0)
    assert not job.kept.exists()


def test_without_an_output_file_nothing_is_kept(job):
    job.output = None
    job.stop_at(7)
    assert not job.kept.exists()
    pd.testing.assert_frame_equal(job.run(), EXPECTED)


def test_a_checkpoint_of_version_1_resumes(job):
    shutil.copytree(Path(__file__).parents[1] / "samples" / "checkpoint-1", job.kept)
    pd.testing.assert_frame_equal(job.run(), EXPECTED)
    assert job.seen == list(range(3, 10))
