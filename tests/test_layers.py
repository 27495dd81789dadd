"""The shape of the package: its layers, no import circles, and no reaching into private parts."""

import ast
import subprocess
import sys
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import treecourse

PACKAGE = Path(treecourse.__file__).parent
LAYERS = [
    {"errors", "notes", "pickles", "printing", "checks", "cancelling"},
    {"arrays", "binomial", "columns", "linking", "jit", "trees"},
    {"files"},
    {"tables"},
    {"actions"},
    {"forest", "blend"},
    {"models"},
    {"search"},
    {"ledger"},
    {"advice"},
    {"verifier"},
    {"cases", "audit", "learn"},
    {"report"},
    {"results"},
    {"runs"},
    {"explainer"},
    {"confirming", "verifying"},
    {"demo", "service"},
    {"cli", "__init__", "__main__"},
]
RANK = {name: rank for rank, layer in enumerate(LAYERS) for name in layer}
SOURCES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts): ast.parse(path.read_text("utf-8"))
    for path in sorted(PACKAGE.rglob("*.py"))
}
# Public parts of every named tuple.
TUPLE_METHODS = {"_replace", "_asdict", "_fields", "_make"}


def imports_of(tree):
    """Every import, those inside functions and under TYPE_CHECKING too, by its full name."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, "a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def modules_imported(tree):
    for name in imports_of(tree):
        if name.startswith("treecourse."):
            name = name.removeprefix("treecourse.")
            yield name if name in SOURCES else name.rpartition(".")[0]


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def names_defined(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store):
            yield node.id if isinstance(node, ast.Name) else node.attr


def test_no_layer_imports_a_later_one():
    wrong = [
        f"{module} imports {other}"
        for module, tree in SOURCES.items()
        for other in modules_imported(tree)
        if RANK[other.split(".")[0]] > RANK[module.split(".")[0]]
    ]
    assert not wrong


def test_no_imports_go_in_a_circle():
    graph = {module: set(modules_imported(tree)) for module, tree in SOURCES.items()}
    TopologicalSorter(graph).prepare()


def test_no_module_uses_anothers_private_names():
    ours = {name for tree in SOURCES.values() for name in names_defined(tree) if is_private(name)}
    wrong = []
    for module, tree in SOURCES.items():
        foreign = ours - set(names_defined(tree)) - TUPLE_METHODS
        used = {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
        imported = [name for name in imports_of(tree) if name.startswith("treecourse.")]
        wrong += [f"{module} reads {name}" for name in sorted(used & foreign)]
        wrong += [f"{module} imports {n}" for n in imported if any(map(is_private, n.split(".")))]
    assert not wrong


def test_each_class_name_means_one_thing():
    classes = Counter(
        node.name.lstrip("_")
        for tree in SOURCES.values()
        for node in ast.walk(tree)
        if isinstance(node, ast.ClassDef)
    )
    assert not [name for name, count in classes.items() if count > 1]


def test_the_verifier_needs_only_the_standard_library():
    own = ("treecourse.verifier.", "treecourse.errors.")
    wrong = [
        f"{module} imports {name}"
        for module, tree in SOURCES.items()
        if module.startswith("verifier.")
        for name in imports_of(tree)
        if name.split(".")[0] not in sys.stdlib_module_names and not name.startswith(own)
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
