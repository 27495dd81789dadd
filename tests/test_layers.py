"""A layer imports only from itself and those before it."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import treecourse

PACKAGE = Path(treecourse.__file__).parent
LAYERS = [
    {"errors", "printing", "checks"},
    {"arrays", "binomial", "columns", "linking", "jit", "trees", "forest", "tables", "actions"},
    {"models"},
    {"search"},
    {"ledger", "learn", "audit", "verifier"},
    {"report"},
    {"explainer"},
    {"demo"},
    {"cli", "__init__", "__main__"},
]
RANK = {name: rank for rank, layer in enumerate(LAYERS) for name in layer}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (name.split(".")[1] for name in names if name.startswith("treecourse."))


def test_no_layer_imports_a_later_one():
    wrong = [
        f"{path.relative_to(PACKAGE)} imports {part}"
        for path in PACKAGE.rglob("*.py")
        for part in imported_parts(path)
        if RANK[part] > RANK[path.relative_to(PACKAGE).parts[0].removesuffix(".py")]
    ]
    assert not wrong


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import treecourse", ["numpy", "pandas"]),
        ("from treecourse.cli.app import run; run(['--help'])", ["numpy", "pandas"]),
        ("from treecourse import Explainer", ["sklearn", "matplotlib", "xgboost", "dask"]),
    ],
)
def test_heavy_libraries_load_only_when_needed(code, unwanted):
    check = f"import sys; sys.exit(' '.join(set({unwanted}) & set(sys.modules)) or 0)"
    program = f"import sys; sys.path.insert(0, {str(PACKAGE.parent)!r}); {code}; {check}"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_every_export_exists():
    assert all(getattr(treecourse, name) for name in treecourse.__all__)
