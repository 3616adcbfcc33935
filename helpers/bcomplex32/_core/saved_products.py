"""Keeps TensorFloat-32 away from products that were traced without a GPU, and are then saved."""

from typing import Any

import tensorflow as tf

# The name scope of products that must read all bits of their operands. Their gradients inherit it.
ALL_BITS = "bcomplex32_all_bits"

# Each has one result, of the dtype `T` that its operands have too.
_PRODUCTS = frozenset(
    """BatchMatMul BatchMatMulV2 Cholesky Einsum MatMul MatrixInverse MatrixSolve
    MatrixTriangularSolve""".split()  # noqa: SIM905
)
_SINGLE, _DOUBLE = tf.float32.as_datatype_enum, tf.float64.as_datatype_enum


def widen_products(graph_def: Any) -> None:
    """Has those that are still in float32 compute in float64."""
    for function in graph_def.library.function:
        nodes = [node for node in function.node_def if ALL_BITS in node.name]
        chosen = [x for x in nodes if x.op in _PRODUCTS and x.attr["T"].type == _SINGLE]
        if not (casts := dict(_widen(function, node) for node in chosen)):
            continue
        for node in function.node_def:
            node.input[:] = [
                x if casts.get(x) == f"{node.name}:y:0" else casts.get(x, x) for x in node.input
            ]
        function.ret.update({name: casts.get(x, x) for name, x in function.ret.items()})


def _widen(function: Any, node: Any) -> tuple[str, str]:
    """Returns the names of the node's result, and of that result in float32."""

    def cast(name: str, tensor: str, source: int, dtype: int) -> str:
        made = function.node_def.add(name=f"{node.name}/{name}", op="Cast", input=[tensor])
        made.attr["SrcT"].type, made.attr["DstT"].type = source, dtype
        made.attr["Truncate"].b = False
        return f"{made.name}:y:0"

    node.attr["T"].type = _DOUBLE
    node.input[:] = [
        x if x.startswith("^") else cast(f"wide_{place}", x, _SINGLE, _DOUBLE)
        for place, x in enumerate(node.input)
    ]
    result = f"{node.name}:{'product' if node.op == 'MatMul' else 'output'}:0"
    return result, cast("narrow", result, _DOUBLE, _SINGLE)
