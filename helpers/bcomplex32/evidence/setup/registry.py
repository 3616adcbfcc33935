"""Reads TensorFlow's registry of GPU kernels, which is there without a GPU too."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from ..._core.internals import registered_kernels
from ..modes import in_mode, specs_like
from ..scans import graph_nodes, op_definition


class Survey(NamedTuple):
    """How a program would fare on a GPU without XLA."""

    ops: list[str]  # each with its dtypes, such as `Cast(bfloat16, float32)`
    missing: list[str]  # those of them that have no GPU kernel
    host_nodes: int  # nodes with a result of the input's size that their kernel keeps on the host


def survey(function: Callable[..., Any], arguments: Sequence[Any]) -> Survey:
    """Traces `function`, and looks up each node. Nothing runs."""
    graph = in_mode(function, "graph", specs_like(arguments)).get_concrete_function().graph
    size = tf.nest.flatten(arguments)[0].shape.num_elements()
    graph_def = graph.as_graph_def(add_shapes=True)
    ops, missing, host_nodes = set(), set(), 0
    for _, node in graph_nodes(graph_def):
        if _label(node) == "Const(string)":  # an assertion's message, which the host holds anyway
            continue
        ops.add(_label(node))
        if (kernel := _gpu_kernel(node)) is None:
            missing.add(_label(node))
        elif any(out.name in kernel.host_memory_arg for out in op_definition(node.op).output_arg):
            shapes = map(tf.TensorShape, node.attr["_output_shapes"].list.shape)
            host_nodes += any((shape.num_elements() or 0) >= size for shape in shapes)
    return Survey(sorted(ops), sorted(missing), host_nodes)


def _gpu_kernel(node: Any) -> Any:
    for kernel in _gpu_kernels(node.op):
        if all(
            set(_types(node.attr[limit.name])) <= set(limit.allowed_values.list.type)
            for limit in kernel.constraint
        ):
            return kernel
    return None


@functools.cache
def _gpu_kernels(op: str) -> list[Any]:
    """A DEFAULT kernel serves any device that has none of its own."""
    kernels = [kernel for kernel in registered_kernels(op).kernel if not kernel.label]
    return [k for device in ("GPU", "DEFAULT") for k in kernels if k.device_type == device]


def _types(attribute: Any) -> list[int]:
    return [attribute.type] if attribute.type else list(attribute.list.type)


def _label(node: Any) -> str:
    types = dict.fromkeys(t for name in sorted(node.attr) for t in _types(node.attr[name]))
    return f"{node.op}({', '.join(tf.as_dtype(t).name for t in types)})"
