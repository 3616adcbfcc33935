"""Imports run one way, and two modules alone touch TensorFlow's private names."""

import ast
import importlib.util
import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.any_version

HELPERS = Path(__file__).resolve().parents[1] / "helpers"
MODULES = sorted(HELPERS.glob("bcomplex32/**/*.py"))
# From the bottom up. A module may import from its own layer and from those before it.
LAYERS = [
    {"pair"},
    {"_core"},
    {"_elementwise", "_linear", "_porting", "_exporting", "_files"},
    {"__init__", "_patches", "_protocols", "table", "refusals"},
    {"evidence", "examples"},
    {"report"},
]
SHOWING = {"pyplot", "IPython", "nbformat", "papermill"}
CHECKING = {"matplotlib", "mpmath"}


def imports_of(path):
    package = ".".join(path.relative_to(HELPERS).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)


def layer_of(name):
    (layer,) = (place for place, members in enumerate(LAYERS) if name in members)
    return layer


@pytest.mark.parametrize("path", MODULES, ids=lambda path: str(path.relative_to(HELPERS)))
def test_imports_run_one_way(path):
    own = layer_of(path.relative_to(HELPERS).parts[1].removesuffix(".py"))
    forbidden = {layer_of("report"): set(), layer_of("evidence"): SHOWING}.get(
        own, SHOWING | CHECKING
    )
    for name in imports_of(path):
        package, *below = name.split(".")
        assert not forbidden & {package, *below}, name
        if package == "bcomplex32":
            assert layer_of(below[0] if below else "__init__") <= own, name


def test_three_modules_touch_private_names():
    def is_private(node):
        is_ours = isinstance(node, ast.Attribute) and ast.unparse(node.value) in ("self", "super()")
        name = getattr(node, "attr", "")
        is_pythons = re.fullmatch(r"_(replace|asdict|fields|make)|__(?!internal)\w+__", name)
        return name.startswith("_") and not is_ours and not is_pythons

    users = {
        path.name
        for path in MODULES
        if any(map(is_private, ast.walk(ast.parse(path.read_text(encoding="utf-8")))))
        or any(name.startswith("tensorflow.") for name in imports_of(path))
    }
    assert users == {"internals.py", "_patches.py", "func_graphs.py"}
