"""Einsum as a matrix product. LiteRT's converter fails on one that sums nothing."""

from typing import Any

import tensorflow as tf

from .._linear.real_products import as_matmul
from .._linear.subscripts import Labels, labels_in
from .._porting.rules.node import Node


def einsum(node: Node, *operands: tf.Tensor) -> Any:
    labels = labels_in(node["equation"].decode(), *(x.shape for x in operands))
    if len(operands) == 1 or not labels or any(len(set(own)) < len(own) for own in labels):
        return node.copy(*operands)
    *given, result = labels
    (a, left), (b, right) = (
        _summed(x, own, [*result, *other])
        for x, own, other in zip(operands, given, given[::-1], strict=True)
    )
    if a.shape.is_fully_defined() and not b.shape.is_fully_defined():
        a, left, b, right = b, right, a, left  # that converter crashes on dynamic columns
    return as_matmul([left, right, result], a, b)


def _summed(x: tf.Tensor, own: Labels, needed: Labels) -> tuple[tf.Tensor, Labels]:
    axes = [axis for axis, label in enumerate(own) if label not in needed]
    return tf.reduce_sum(x, axes) if axes else x, [label for label in own if label in needed]
