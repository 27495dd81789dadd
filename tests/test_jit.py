import ast
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import numba
import pytest

from treecourse import jit

PACKAGE = Path(jit.__file__).parent
ARRAY_TYPES = {"Floats", "Ints", "Longs", "Bools"}  # only ever annotations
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


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")
def test_a_helper_is_not_forced_inline_by_its_caller():
    double = jit.helper(lambda value: 2 * value)
    caller = jit.inline(lambda value: double(value) + 1)
    caller.compile(signature := (numba.float64,))
    assert "alwaysinline" in caller.inspect_llvm(signature)
    assert "alwaysinline" not in double.inspect_llvm(signature)


def names_in(node):
    """The names that a definition uses, apart from its decorators."""
    parts = [node.args, *node.body] if isinstance(node, ast.FunctionDef) else [node]
    return {one.id for part in parts for one in ast.walk(part) if isinstance(one, ast.Name)}


def follow(path, name, seen):
    """Add to `seen` this global of this file, and every one that its definition uses in turn."""
    if (path, name) in seen or name in ARRAY_TYPES:
        return
    seen.add((path, name))
    for node in parsed(path):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("treecourse"):
            for alias in node.names:
                if (alias.asname or alias.name) == name:
                    source = PACKAGE.parent / f"{node.module.replace('.', '/')}.py"
                    follow(source, alias.name, seen)
        elif name in names_bound(node):
            for used in names_in(node):
                follow(path, used, seen)


def names_bound(node):
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return {node.name}
    names = (one for one in ast.walk(node) if isinstance(one, ast.Name))
    return {one.id for one in names if isinstance(one.ctx, ast.Store)}


@cache
def parsed(path):
    return ast.parse(path.read_text("utf-8")).body


def test_the_digest_covers_every_file_that_a_kernel_depends_on():
    folders = set()
    for path in PACKAGE.rglob("*.py"):
        for node in parsed(path):
            if "kernel" in map(ast.unparse, getattr(node, "decorator_list", [])):
                follow(path, node.name, seen := set())
                assert {file for file, _ in seen} <= set(jit.sources_of(path.parent)), node.name
                folders.add(path.parent.name)
    assert folders >= {"treecourse", "kernel", "advice", "learn"}


def test_a_record_refuses_a_field_that_plain_python_could_not_read():
    with pytest.raises(ValueError, match="base"):
        jit.record(base=float)
