"""A discrete Fourier transform as a product with its matrix, for planes `[outer, n, inner]`."""

import math

import numpy as np
import tensorflow as tf

from .._core.algebra import product
from .._core.barriers import gradients_apart, stored
from .._core.operands import Planes
from .._core.saved_products import ALL_BITS
from .._core.target import Target
from .linear import sizes


def transform(n: int, sign: int, power: float, planes: Planes) -> Planes:
    """The transform with this sign in its exponent, divided by `n**power`."""
    matrix = _matrix(n, sign, power)
    return product([_transposed(x, planes) for x in (matrix.real, matrix.imag)], planes, _product)


def half_spectrum(n: int, power: float, planes: Planes) -> Planes:
    """The first `n // 2 + 1` frequencies of a real signal."""
    packed = _product(_transposed(_packed_matrix(n, power), planes), planes[0])
    x, y = tf.split(packed, [n // 2 + 1, (n - 1) // 2], 1)
    return gradients_apart([x, tf.pad(y, [[0, 0], [1, 1 - n % 2], [0, 0]])])


def real_signal(n: int, power: float, planes: Planes) -> Planes:
    """The inverse transform of `n // 2 + 1` frequencies and their mirror images."""
    counts = np.where(2 * np.arange(n) % n == 0, 1, 2)  # frequencies 0 and n/2 have no image
    packed = tf.concat([stored(planes[0]), stored(planes[1])[:, 1 : (n + 1) // 2]], 1)
    return [_product(_transposed(_packed_matrix(n, power).T * counts, planes), packed)]


def unit_roots(n: int, sign: int) -> np.ndarray:
    return np.exp(sign * 1j * math.tau / n * np.arange(n)).round(15)


def along_axis(matrix: np.ndarray, x: tf.Tensor, axis: int) -> tf.Tensor:
    """The matrix times each line of `x` along an axis, with no transpose of `x`."""
    shape, transposed = sizes(x), _transposed(matrix, [x])
    before, after = shape[:axis], shape[axis + 1 :]
    wide = tf.cast(x, transposed.dtype)
    with tf.name_scope(ALL_BITS):
        if after:
            wide = tf.reshape(wide, [math.prod(before), shape[axis], math.prod(after)])
            result = tf.matmul(tf.constant(matrix, wide.dtype), wide)
        else:
            result = tf.matmul(tf.reshape(wide, [-1, shape[axis]]), transposed)
    return tf.reshape(tf.cast(result, x.dtype), [*before, len(matrix), *after])


def _packed_matrix(n: int, power: float) -> np.ndarray:
    """The rows for a half spectrum's real parts, and for the imaginary parts that are not 0.

    That makes n rows. Two products with `n // 2 + 1` each take twice as long, for an even n.
    """
    matrix = _matrix(n, -1, power)
    return np.vstack([matrix.real[: n // 2 + 1], matrix.imag[1 : (n + 1) // 2]])


def _matrix(n: int, sign: int, power: float) -> np.ndarray:
    return n**-power * unit_roots(n, sign)[np.outer(range(n), range(n)) % n]


def _transposed(matrix: np.ndarray, planes: Planes) -> tf.Tensor:
    """In a dtype of which a matrix product reads all the bits."""
    return tf.constant(matrix.T, tf.float64 if Target.current().cuts_products else planes[0].dtype)


def _product(transposed: tf.Tensor, plane: tf.Tensor) -> tf.Tensor:
    wide = tf.cast(plane, transposed.dtype)
    with tf.name_scope(ALL_BITS):
        if plane.shape[2] == 1:
            result = tf.expand_dims(tf.matmul(tf.squeeze(wide, 2), transposed), 2)
        else:
            result = tf.einsum("jk,ajb->akb", transposed, wide)
    return tf.cast(result, plane.dtype)
