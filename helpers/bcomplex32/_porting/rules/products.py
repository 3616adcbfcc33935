"""Matrix products and einsum. A batch of tiny matrices needs care: each costs a call of its own."""

import functools
import string
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import tensorflow as tf

from ..._core import algebra
from ..._core.saved_products import ALL_BITS
from ..._linear.real_products import exact_product, in_bfloat16
from ..._linear.subscripts import Labels
from ..passes.dataflow import equation_of, labels_if_tiny, size_of
from .node import Node
from .planes import Complex, is_zero
from .zeros import skipping


def with_all_bits(rule: Callable[..., Any]) -> Callable[..., Any]:
    """Runs a rule in float64 where TensorFloat-32 would cut its real products, or its gradient's.

    The complex kernel that it replaces is not cut.
    """

    def cast(value: Any, dtype: tf.DType) -> Any:
        if isinstance(value, list):
            return [cast(item, dtype) for item in value]
        return value.map(lambda plane: tf.cast(plane, dtype))

    def widened(node: Node, *operands: Complex) -> Any:
        if not node.target.cuts_products:
            with tf.name_scope(ALL_BITS):
                return rule(node, *operands)
        results = rule(replace(node, in_float64=True), *cast([*operands], tf.float64))
        return cast(results, operands[0].any_plane.dtype)

    return widened


def product(node: Node, a: Complex, b: Complex) -> Complex:
    """The op's own flags transpose the planes. An adjoint conjugates them too."""
    a, b = skipping(a), skipping(b)
    if node.op.type.startswith("Batch"):
        a, b = a.conj() if node["adj_x"] else a, b.conj() if node["adj_y"] else b
    if exact := in_bfloat16(equation_of(node.op), a, b):
        return algebra.product(a, b, exact)
    if node.target.spares_float64:
        equation = equation_of(node.op)
        plain = functools.partial(tf.einsum, equation) if node.op.type == "Einsum" else None
        return algebra.product(a, b, functools.partial(exact_product, equation, plain=plain))
    return with_all_bits(_wide_product)(node, a, b)


def _wide_product(node: Node, a: Complex, b: Complex) -> Complex:
    labels = labels_if_tiny(node.op)
    if labels and node.target.xla_on_cpu:
        return algebra.product(a, b, functools.partial(_elementwise, labels))
    if labels and node.op.type.startswith("Batch") and not any(map(is_zero, [*a, *b])):
        # One product serves for four, with a's planes along its rows and b's along its columns.
        rows = tf.concat(a, -1 if node["adj_x"] else -2)
        columns = tf.concat(b, -2 if node["adj_y"] else -1)
        halves = tf.split(node.copy(rows, columns)[0], 2, -2)
        (xx, xy), (yx, yy) = (tf.split(half, 2, -1) for half in halves)
        return Complex(xx - yy, xy + yx)
    if node.op.type == "Einsum" and node.target.op_by_op and not any(map(is_zero, [*a, *b])):
        sizes = [size_of(tensor) for tensor in node.op.inputs]
        if max(sizes) > 4 * min(sizes):
            return _with_stacked(node["equation"].decode(), [a, b], sizes.index(min(sizes)))
    return algebra.product(a, b, lambda p, q: node.copy(p, q)[0])


def _with_stacked(equation: str, operands: list[Complex], small: int) -> Complex:
    """Two products serve for four, so that the large operand is transposed half as often."""
    *terms, result = equation.replace("->", ",").split(",")
    label = min(set(string.ascii_letters) - set(equation))
    equation = f"{label}{terms[small]},{terms[1 - small]}->{label}{result}"
    stacked, large = tf.stack(operands[small]), operands[1 - small]
    (xx, yx), (xy, yy) = (tf.unstack(tf.einsum(equation, stacked, plane), 2) for plane in large)
    return Complex(xx - yy, xy + yx)


def sparse_product(node: Node, at: tf.Tensor, a: Complex, shape: tf.Tensor, b: Complex) -> Complex:
    a, b = a.conj() if node["adjoint_a"] else a, b.conj() if node["adjoint_b"] else b
    return algebra.product(a, b, lambda p, q: node.copy(at, p, shape, q)[0])


def _elementwise(labels: list[Labels], *planes: tf.Tensor) -> tf.Tensor:
    """The product as a sum of broadcast factors, which XLA fuses into one loop."""
    *operands, result = labels
    order = list(dict.fromkeys(result + operands[0] + operands[1]))
    a, b = (
        tf.transpose(plane, [own.index(label) for label in order if label in own])[
            tuple(slice(None) if label in own else None for label in order)
        ]
        for plane, own in zip(planes, operands, strict=True)
    )
    return tf.reduce_sum(a * b, list(range(len(result), len(order))))
