"""Einsum as a matrix product. LiteRT's converter fails on one that sums nothing."""

import math
from typing import Any

import tensorflow as tf

from .._linear.linear import sizes
from .._porting.node import Node
from .._porting.products import Labels, labels_of


def einsum(node: Node, *operands: tf.Tensor) -> Any:
    shapes = [tensor.shape for tensor in (*operands, *node.op.outputs)]
    if any(shape.rank is None for shape in shapes):
        return node.copy(*operands)
    terms = node["equation"].decode().replace("->", ",").split(",")
    *given, result = map(labels_of, terms, shapes)
    if len(operands) == 1 or any(len(set(own)) < len(own) for own in (*given, result)):
        return node.copy(*operands)
    (a, left), (b, right) = (
        _summed(x, own, [*result, *other])
        for x, own, other in zip(operands, given, given[::-1], strict=True)
    )
    if a.shape.is_fully_defined() and not b.shape.is_fully_defined():
        a, left, b, right = b, right, a, left  # that converter crashes on dynamic columns
    inner = [label for label in left if label not in result]
    batch = [label for label in result if label in left and label in right]
    rows = [label for label in left if label not in right]
    columns = [label for label in right if label not in left]
    a, b = _ordered(a, left, batch + rows + inner), _ordered(b, right, batch + inner + columns)
    free = sizes(a)[len(batch) : len(batch + rows)] + sizes(b)[len(batch + inner) :]
    a, b = _matrices(a, len(batch), len(rows)), _matrices(b, len(batch), len(inner))
    product = tf.matmul(a, b) if inner else a * b
    return _ordered(tf.reshape(product, sizes(product)[:-2] + free), batch + rows + columns, result)


def _summed(x: tf.Tensor, own: Labels, needed: Labels) -> tuple[tf.Tensor, Labels]:
    axes = [axis for axis, label in enumerate(own) if label not in needed]
    return tf.reduce_sum(x, axes) if axes else x, [label for label in own if label in needed]


def _ordered(x: tf.Tensor, own: Labels, wanted: Labels) -> tf.Tensor:
    return x if own == wanted else tf.transpose(x, [own.index(label) for label in wanted])


def _matrices(x: tf.Tensor, batch: int, rows: int) -> tf.Tensor:
    shape, cut = sizes(x), batch + rows
    return tf.reshape(x, [*shape[:batch], math.prod(shape[batch:cut]), math.prod(shape[cut:])])
