"""Finds complex dtypes and ops in a GraphDef, and complex types in HLO text."""

import functools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import tensorflow as tf

COMPLEX_OPS = frozenset(
    ["Complex", "ComplexAbs", "Conj", "ConjugateTranspose", "Real", "Imag", "Angle"]
)
HLO_STAGES = ("hlo", "optimized_hlo")
HLO_TYPES = ("bf16", "c64", "c128")

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_METADATA = re.compile(rf",? ?metadata=\{{(?:{_QUOTED}|[^\"}}])*\}}")
_SOURCE_TABLES = re.compile(
    r"^(?:FileNames|FunctionNames|FileLocations|StackFrames)\n(?:\d+ .*\n)*\n*", re.MULTILINE
)
# A type stands alone before its dimensions, as in `c64[2,3]`. A name never does.
_TYPE_TOKEN = re.compile(rf"(?<![\w.%-])({'|'.join(HLO_TYPES)})\[")


class Finding(NamedTuple):
    """A node that is complex. `function` is empty in the main graph, `node` for a signature."""

    function: str
    node: str
    op: str
    dtypes: tuple[str, ...]


def graph_nodes(graph_def: Any) -> Iterator[tuple[str, Any]]:
    """Each node with its function's name. Branches and loop bodies are library functions."""
    yield from (("", node) for node in graph_def.node)
    for function in graph_def.library.function:
        yield from ((function.signature.name, node) for node in function.node_def)


def scan_graphdef(graph_def: Any) -> list[Finding]:
    """Every node and function signature that has a complex dtype or is a complex op."""
    findings = []
    for function, node in graph_nodes(graph_def):
        dtypes = _complex_dtypes(node, *_implied(node))
        if dtypes or node.op in COMPLEX_OPS:
            findings.append(Finding(function, node.name, node.op, dtypes))
    for function in graph_def.library.function:
        if dtypes := _complex_dtypes(function.signature):
            findings.append(Finding(function.signature.name, "", "signature", dtypes))
    return findings


def strip_hlo_metadata(hlo: str) -> str:
    """HLO without its source locations, which hold absolute paths."""
    return _METADATA.sub("", _SOURCE_TABLES.sub("", hlo)).strip()


def hlo_stages(compiled: Any, *arguments: Any) -> dict[str, str]:
    """A compiled function's HLO, before and after optimisation."""
    compiler_ir = compiled.experimental_get_compiler_ir(*arguments)
    return {stage: strip_hlo_metadata(compiler_ir(stage=stage)) for stage in HLO_STAGES}


def count_hlo_types(hlo: str) -> dict[str, int]:
    """How often each of `HLO_TYPES` occurs as a type. Names and quoted text do not count."""
    tokens = _TYPE_TOKEN.findall(re.sub(_QUOTED, "", hlo))
    return {name: tokens.count(name) for name in HLO_TYPES}


def _implied(node: Any) -> list[Any]:
    """What its op fixes, and the defaults that a SavedModel leaves out, such as an FFT's dtype."""
    if (op := op_definition(node.op)) is None:
        return []
    defaults = [attr.default_value for attr in op.attr if attr.name not in node.attr]
    return [*op.input_arg, *op.output_arg, *defaults]


@functools.cache
def op_definition(op: str) -> Any:
    """The arguments and attributes of a type of op, or None if it is not registered."""
    try:
        return tf.Graph().op_def_for_type(op)
    except tf.errors.NotFoundError:  # a call by a function's name, or a custom op
        return None


def _complex_dtypes(*messages: Any) -> tuple[str, ...]:
    return tuple(sorted({n for each in messages for n in _dtype_names(each) if "COMPLEX" in n}))


def _dtype_names(message: Any) -> Iterator[str]:
    """Walks every field of a protocol buffer, so that no kind of attribute can be forgotten."""
    for field, value in message.ListFields():
        if field.message_type is not None:
            if field.message_type.GetOptions().map_entry:
                children = value.values()
            else:
                children = [value] if hasattr(value, "ListFields") else value
            for child in children:
                if hasattr(child, "ListFields"):
                    yield from _dtype_names(child)
        elif field.enum_type is not None and field.enum_type.name in ("DataType", "FullTypeId"):
            for number in [value] if isinstance(value, int) else value:
                # A file from a newer TensorFlow may hold a number that this one cannot name.
                if known := field.enum_type.values_by_number.get(number):
                    yield known.name
