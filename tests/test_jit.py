import os
import subprocess
import sys

import pytest

KERNELS = "from treecourse.jit import kernel\n@kernel\ndef one(): pass\n@kernel\ndef two(): pass\n"


@pytest.mark.parametrize(("folder", "count"), [("__pycache__", 1), ("writable", 0)])
def test_having_no_writable_cache_is_said_once(folder, count, tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
    (blocked := tmp_path / "__pycache__").touch()  # a file, which stops even the root user
    places = {"HOME": blocked, "XDG_CACHE_HOME": blocked, "NUMBA_CACHE_DIR": tmp_path / folder}
    result = subprocess.run(
        [sys.executable, "-W", "always", tmp_path / "kernels.py"],
        env=os.environ | places | {"PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
        check=True,
    )
    assert result.stderr.count("Set NUMBA_CACHE_DIR") == count
