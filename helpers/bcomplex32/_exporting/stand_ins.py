"""Real ops that a converter lacks or gets wrong, written with ops that it has.

An exported file has no gradient, so these need only give the right values.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from .._core import internals
from .._linear.linear import sizes
from .._porting.rules.elementary import sign_of
from .._porting.rules.known_ops import Rule
from .._porting.rules.node import Node
from . import loops, small_matrices
from .einsum import einsum

_TINY = float(np.finfo(np.float32).tiny)


def of_values(function: Callable[..., tf.Tensor]) -> Rule:
    return lambda _, *inputs: function(*inputs)


def log1p(x: tf.Tensor) -> tf.Tensor:
    """The logarithm of the rounded sum, less what the rounding added."""
    finite = tf.minimum(x, 1e30)
    total = tf.maximum(1 + finite, _TINY)  # which also keeps Grappler from cancelling the ones
    return tf.math.log(1 + x) - ((total - 1) - finite) / total


def expm1(x: tf.Tensor) -> tf.Tensor:
    return tf.tanh(x * 0.5) * (tf.exp(x) + 1)


def cosh(x: tf.Tensor) -> tf.Tensor:
    return (tf.exp(x) + tf.exp(-x)) * 0.5


def sinh(x: tf.Tensor) -> tf.Tensor:
    return tf.tanh(x) * cosh(x)


def asinh(x: tf.Tensor) -> tf.Tensor:
    """`log(a + sqrt(a*a + 1))` for a = |x|, in a form that neither cancels nor overflows."""
    size = tf.abs(x)
    inverse = 1 / size
    return sign_of(x) * log1p(size + size / (inverse + tf.sqrt(inverse * inverse + 1)))


def atan2(y: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    """With the signs of zeros, which tf2onnx's own form ignores."""
    side, acute = sign_of(x), tf.atan(tf.abs(y) / tf.maximum(tf.abs(x), _TINY))
    return sign_of(y) * ((1 - side) * (math.pi / 2) + side * acute)


def _select(node: Node, condition: tf.Tensor, a: tf.Tensor, b: tf.Tensor) -> Any:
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


# What both targets need.
SHARED: dict[str, Rule] = {
    **dict.fromkeys(
        ["Identity", "StopGradient", "EnsureShape", "PreventGradient", "Snapshot"],
        lambda _, x: x,
    ),
    "PlaceholderWithDefault": lambda _, x: x,
    "IdentityN": lambda _, *inputs: list(inputs),
    "Reshape": _reshape,
    "SelectV2": _select,
    "BroadcastArgs": _broadcast_shapes,
    "Log1p": of_values(log1p),
    "Expm1": of_values(expm1),
    **dict.fromkeys(["While", "StatelessWhile"], loops.loop),
    "TensorListGetItem": loops.item,
    "TensorListStack": loops.stack,
    "Rank": of_values(tf.rank),
    "Einsum": einsum,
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
