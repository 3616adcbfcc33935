"""Real ops that both converters lack or get wrong, written with ops that they have.

An exported file has no gradient, so these need only give the right values.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from .._core import internals
from .._linear.linear import sizes
from .._linear.real_products import as_matmul
from .._linear.subscripts import Labels, labels_in
from .._porting.passes import moves
from .._porting.rules.known_ops import Rule
from .._porting.rules.node import Node
from . import loops, small_matrices
from .frozen import is_known


def _einsum(node: Node, *operands: tf.Tensor) -> Any:
    """As a matrix product. LiteRT's converter fails on one that sums nothing."""
    labels = labels_in(node["equation"].decode(), *(x.shape for x in operands))
    if len(operands) == 1 or not labels:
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


def select(node: Node, condition: tf.Tensor, a: tf.Tensor, b: tf.Tensor) -> Any:
    """`bc.port` selects between a value and itself only to steer a gradient."""
    if a is b and condition.shape.is_compatible_with(a.shape):
        return a
    return node.copy(condition, a, b)


def _reshape(node: Node, x: tf.Tensor, shape: tf.Tensor) -> Any:
    """To a constant shape if it can be. LiteRT's converter multiplies a dynamic length as -1."""
    known = tf.reshape(x, shape).shape.merge_with(node.op.outputs[0].shape)
    if known.rank is None or list(known).count(None) > 1 or 0 in known:
        return node.copy(x, shape)
    return tf.reshape(x, [n or -1 for n in known])


def index_of(node: Node, x: tf.Tensor, *bounds: tf.Tensor) -> list[Any]:
    items = [each.numpy().tolist() if is_known(each) else tf.unstack(each) for each in bounds]
    return moves.index_of(node.op, x.shape.rank, *items)


def _broadcast_shapes(node: Node, a: tf.Tensor, b: tf.Tensor) -> Any:
    if (rank := node.op.outputs[0].shape[0]) is None:
        return node.copy(a, b)
    a, b = (tf.concat([tf.ones([rank - x.shape[0]], x.dtype), x], 0) for x in (a, b))
    return tf.where(tf.equal(a, 1), b, a)


def _on_main_diagonal(function: Callable[..., tf.Tensor], place_of_k: int) -> Rule:
    """For square matrices of a static size. `function` also gets the diagonal as a mask."""

    def rule(node: Node, *inputs: tf.Tensor) -> Any:
        matrix = max(node.op.inputs[0], node.op.outputs[0], key=lambda x: x.shape.rank or 0).shape
        k = internals.static_value(inputs[place_of_k])
        if k is None or np.any(k) or not matrix.rank or not matrix[-1] or matrix[-1] != matrix[-2]:
            return node.copy(*inputs)
        return function(np.eye(matrix[-1], dtype=bool), *inputs[:place_of_k])

    return rule


def _diagonal(mask: np.ndarray, matrix: tf.Tensor) -> tf.Tensor:
    flat = tf.reshape(matrix, [*sizes(matrix)[:-2], mask.size])
    return tf.gather(flat, np.flatnonzero(mask).astype(np.int32), axis=flat.shape.rank - 1)


def _band(node: Node, matrix: tf.Tensor, below: tf.Tensor, above: tf.Tensor) -> tf.Tensor:
    rows, columns = (tf.range(n) for n in sizes(matrix)[-2:])
    offset = columns - rows[:, None]
    below, above = tf.cast(below, tf.int32), tf.cast(above, tf.int32)
    outside = ((below >= 0) & (-offset > below)) | ((above >= 0) & (offset > above))
    return tf.where(outside, tf.zeros([], matrix.dtype), matrix)


def _roll(node: Node, x: tf.Tensor, shifts: tf.Tensor, axes: tf.Tensor) -> Any:
    if (known := internals.static_value(axes)) is None:
        return node.copy(x, shifts, axes)
    for place, axis in enumerate(np.ravel(known) % x.shape.rank):
        cut = -tf.cast(tf.reshape(shifts, [-1])[place], tf.int32) % sizes(x)[axis]
        cut = cut if (value := internals.static_value(cut)) is None else int(value)
        before = [slice(None)] * axis
        x = tf.concat([x[(*before, slice(cut, None))], x[(*before, slice(cut))]], int(axis))
    return x


_IDENTITIES = "EnsureShape Identity PlaceholderWithDefault PreventGradient Snapshot StopGradient"
SHARED: dict[str, Rule] = {
    **dict.fromkeys(_IDENTITIES.split(), lambda _, x: x),
    "IdentityN": lambda _, *inputs: list(inputs),
    "Reshape": _reshape,
    "SelectV2": select,
    "BroadcastArgs": _broadcast_shapes,
    **loops.REBUILT,
    "TensorListGetItem": loops.item,
    "TensorListStack": loops.stack,
    "Rank": lambda _, x: tf.rank(x),
    "Einsum": _einsum,
    "Roll": _roll,
    "MatrixBandPart": _band,
    "MatrixDiagPartV3": _on_main_diagonal(_diagonal, 1),
    "MatrixDiagV3": _on_main_diagonal(
        lambda mask, x: tf.where(mask, x[..., None], tf.zeros([], x.dtype)), 1
    ),
    "MatrixSetDiagV3": _on_main_diagonal(lambda mask, a, x: tf.where(mask, x[..., None], a), 2),
    "Cholesky": small_matrices.cholesky,
    "MatrixInverse": small_matrices.inverse,
    "MatrixSolve": small_matrices.solve,
    "MatrixTriangularSolve": small_matrices.triangular_solve,
}
