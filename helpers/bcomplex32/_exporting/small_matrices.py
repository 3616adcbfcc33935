"""Solves, inverses and Cholesky factors of small real matrices, written out step by step.

The batch is moved to the last axis, so that each step is a few long elementwise loops.
"""

import numpy as np
import tensorflow as tf

from .._linear.linear import sizes
from .._porting.rules.node import Node
from . import ExportError
from .frozen import place_of

MAX_ROWS = 32  # a complex matrix has become a real one of twice its size


def solve(node: Node, matrix: tf.Tensor, rhs: tf.Tensor) -> tf.Tensor:
    """Gaussian elimination with partial pivoting. Each pivot's row cancels itself to zeros."""
    n = _size(node, matrix)
    matrix = tf.linalg.matrix_transpose(matrix) if node["adjoint"] else matrix
    rest, rows = _batch_last(tf.concat([matrix, rhs], -1)), []
    places = np.arange(n, dtype=np.int32)[:, None, None]
    for _ in range(n):
        chosen = tf.argmax(tf.abs(rest[:, :1]), 0, tf.int32)
        row = tf.reduce_sum(rest * tf.cast(tf.equal(places, chosen), rest.dtype), 0)
        rest = rest[:, 1:] - rest[:, :1] / row[:1] * row[1:]
        rows.append(row[1:] / row[:1])
    solution = rows.pop()[None]
    for known, row in enumerate(reversed(rows), 1):
        unknown = row[known:] - tf.reduce_sum(row[:known, None] * solution, 0)
        solution = tf.concat([unknown[None], solution], 0)
    return _batch_first(solution, rhs)


def inverse(node: Node, matrix: tf.Tensor) -> tf.Tensor:
    identity = tf.constant(np.eye(_size(node, matrix)), matrix.dtype)
    return solve(node, matrix, tf.zeros_like(matrix) + identity)


def triangular_solve(node: Node, matrix: tf.Tensor, rhs: tf.Tensor) -> tf.Tensor:
    """Substitution, which reads only the one triangle. The batch axes broadcast."""
    n = _size(node, matrix)
    matrix = tf.linalg.matrix_transpose(matrix) if node["adjoint"] else matrix
    order = range(n) if node["lower"] != node["adjoint"] else reversed(range(n))
    rows = {}
    for k in order:
        column = matrix[..., k : k + 1]
        rows[k] = rhs[..., k : k + 1, :] / column[..., k : k + 1, :]
        rhs = rhs - column * rows[k]
    return tf.concat([rows[k] for k in range(n)], -2)


def cholesky(node: Node, matrix: tf.Tensor) -> tf.Tensor:
    rest, columns = _batch_last(matrix), []
    for k in range(n := _size(node, matrix)):
        column = rest[:, :1] / tf.sqrt(rest[:1, :1])
        columns.append(tf.pad(column, [[k, 0], [0, 0], [0, 0]]))
        if k < n - 1:
            rest = rest[1:, 1:] - column[1:] * column[1:, 0]
    return _batch_first(tf.concat(columns, 1), matrix)


def _size(node: Node, matrix: tf.Tensor) -> int:
    n = matrix.shape[-1] if matrix.shape.rank else None
    if not n or n > MAX_ROWS:
        raise ExportError(
            f"{node.op.type} at {place_of(node.op)} can be exported only for matrices of a static "
            f"size, with up to {MAX_ROWS // 2} complex or {MAX_ROWS} real rows"
        )
    return n


def _batch_last(x: tf.Tensor) -> tf.Tensor:
    return tf.transpose(tf.reshape(x, [-1, *sizes(x)[-2:]]), [1, 2, 0])


def _batch_first(x: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    return tf.reshape(tf.transpose(x, [2, 0, 1]), sizes(like))
