"""A discrete Fourier transform as a product with its matrix, for planes `[outer, n, inner]`."""

import functools
import math

import numpy as np
import tensorflow as tf

from .._core.algebra import product
from .._core.barriers import gradients_apart, stored
from .._core.operands import Planes
from .linear import sizes
from .real_products import exact_product


def transform(n: int, sign: int, power: float, planes: Planes) -> Planes:
    """The transform with this sign in its exponent, divided by `n**power`."""
    matrix = _matrix(n, sign, power)
    parts = [constant(part, planes[0].dtype) for part in (matrix.real, matrix.imag)]
    return product(parts, planes, _product)  # the matrix is its own transpose


def half_spectrum(n: int, power: float, planes: Planes) -> Planes:
    """The first `n // 2 + 1` frequencies of a real signal."""
    packed = _product(constant(_packed_matrix(n, power).T, planes[0].dtype), planes[0])
    x, y = tf.split(packed, [n // 2 + 1, (n - 1) // 2], 1)
    return gradients_apart([x, tf.pad(y, [[0, 0], [1, 1 - n % 2], [0, 0]])])


def real_signal(n: int, power: float, planes: Planes) -> Planes:
    """The inverse transform of `n // 2 + 1` frequencies and their mirror images."""
    counts = np.where(2 * np.arange(n) % n == 0, 1, 2)  # frequencies 0 and n/2 have no image
    packed = tf.concat([stored(planes[0]), stored(planes[1])[:, 1 : (n + 1) // 2]], 1)
    return [_product(constant(_packed_matrix(n, power) * counts[:, None], packed.dtype), packed)]


def unit_roots(n: int, sign: int) -> np.ndarray:
    return np.exp(sign * 1j * math.tau / n * np.arange(n)).round(15)


def constant(values: np.ndarray, dtype: tf.DType) -> tf.Tensor:
    """Rounded once. A cast from float64 to bfloat16 would round to float32 first."""
    if dtype == tf.bfloat16:
        fractions, exponents = np.frexp(values)
        values = np.ldexp(np.rint(fractions * 2**8), exponents - 8)
    return tf.constant(values.astype(dtype.as_numpy_dtype))


def along_axis(matrix: np.ndarray, x: tf.Tensor, axis: int) -> tf.Tensor:
    """The matrix times each line of `x` along an axis, with no transpose of `x`.

    These are plain ops for a pass to write. The port gives the product its form for the device.
    """
    shape = sizes(x)
    before, after = shape[:axis], shape[axis + 1 :]
    if after:
        lines = tf.reshape(x, [math.prod(before), shape[axis], math.prod(after)])
        result = constant(matrix, x.dtype) @ lines
    else:
        result = tf.reshape(x, [-1, shape[axis]]) @ constant(matrix.T, x.dtype)
    return tf.reshape(result, [*before, len(matrix), *after])


def _packed_matrix(n: int, power: float) -> np.ndarray:
    """The rows for a half spectrum's real parts, and for the imaginary parts that are not 0.

    That makes n rows. Two products with `n // 2 + 1` each take twice as long, for an even n.
    """
    matrix = _matrix(n, -1, power)
    return np.vstack([matrix.real[: n // 2 + 1], matrix.imag[1 : (n + 1) // 2]])


def _matrix(n: int, sign: int, power: float) -> np.ndarray:
    return n**-power * unit_roots(n, sign)[np.outer(range(n), range(n)) % n]


def _product(transposed: tf.Tensor, plane: tf.Tensor) -> tf.Tensor:
    if plane.shape[2] == 1:
        return tf.expand_dims(exact_product("ij,jk->ik", tf.squeeze(plane, 2), transposed), 2)
    equation = "jk,ajb->akb"
    return exact_product(equation, transposed, plane, functools.partial(tf.einsum, equation))
