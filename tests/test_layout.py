"""Imports run one way, and few modules touch private names or ask what is being built for."""

import ast
import graphlib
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
OUR_SUFFIXES = {"_fields", "_imag", "_narrow", "_real", "_rewritten", "_rule", "_widen", "_out"}
OUR_SUFFIXES |= {"_audited_", "_axis_", "_branch", "_file", "_mask", "_MatMul"}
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


def test_no_two_folders_import_each_other():
    needs = {}
    for path in MODULES:
        own = path.relative_to(HELPERS).with_suffix("").parts
        for name in imports_of(path):
            other = name.split(".")
            if (HELPERS / Path(*other)).with_suffix(".py").exists():
                other.append("")  # a module, and not a name in one
            for depth, (a, b) in enumerate(zip(own, other[:-1], strict=False)):
                if a != b and depth and "__init__" not in (a, b):
                    needs.setdefault(own[: depth + 1], set()).add((*own[:depth], b))
                if a != b:
                    break
    order = [*graphlib.TopologicalSorter(needs).static_order()]  # raises at a cycle
    rooms = [room for *_, above, room in order if above == "_porting"]
    assert rooms == ["tracing", "passes", "rules", "wrappers", "port"]


def modules_with(is_chosen):
    trees = {path: ast.parse(path.read_text(encoding="utf-8")) for path in MODULES}
    return {path.name for path, tree in trees.items() if any(map(is_chosen, ast.walk(tree)))}


def test_few_modules_touch_private_names():
    def is_private(node):
        if isinstance(node, ast.ImportFrom):
            return (node.module or "").startswith(("tensorflow.", "keras.src"))
        if isinstance(node, ast.Constant):
            is_name = re.fullmatch(r"_[A-Za-z]{3}\w+", str(node.value))
            return is_name and node.value not in OUR_SUFFIXES
        is_ours = isinstance(node, ast.Attribute) and ast.unparse(node.value) in ("self", "super()")
        name = getattr(node, "attr", "")
        is_pythons = re.fullmatch(r"_(replace|asdict|fields|make)|__(?!internal)\w+__", name)
        return name.startswith("_") and not is_ours and not is_pythons

    named = "internals.py _patches.py func_graphs.py keras_state.py keras_views.py"
    named += " notebook.py registry.py"  # one attribute each, of ipykernel and of a GraphDef
    assert modules_with(is_private) == set(named.split())


def test_one_module_reads_the_target_and_none_patches_with_a_mock():
    asking = "in_xla", "is_saving", "tensor_float_32_execution_enabled"
    assert modules_with(lambda node: getattr(node, "attr", "") in asking) == {"target.py"}
    assert modules_with(lambda node: isinstance(node, ast.alias) and "mock" in node.name) == set()
