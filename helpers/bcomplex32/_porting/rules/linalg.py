"""Complex linear algebra through TensorFlow's real kernels.

Each entry `x + iy` of a matrix becomes the block `[[x, -y], [y, x]]`. Sums, products and inverses
of such matrices have that form too, and the adjoint becomes the transpose. Their even columns hold
all that they know, so a right-hand side or a result is only those.
"""

import tensorflow as tf

from ..._core.algebra import Complex
from ..._linear.linear import sizes
from . import elementary as fn
from .running_products import repeat


def solve(matrix: Complex, rhs: Complex, adjoint: bool) -> Complex:
    return _from_columns(tf.linalg.solve(_blocks(matrix), _columns(rhs), adjoint))


def inverse(matrix: Complex, adjoint: bool) -> Complex:
    return _from_columns(tf.linalg.inv(_blocks(matrix), adjoint)[..., ::2])


def cholesky(matrix: Complex) -> Complex:
    """The factor's diagonal is real, so its blocks make a triangular matrix: the real factor."""
    x, y = matrix.tensors()
    return _from_columns(tf.linalg.cholesky(_blocks(Complex(x, _with_diagonal(y, 0))))[..., ::2])


def triangular_solve(matrix: Complex, rhs: Complex, lower: bool, adjoint: bool) -> Complex:
    """Each row is divided by its diagonal entry, whose block would not be triangular."""
    band = (-1, 0) if lower else (0, -1)
    matrix = Complex(*(tf.linalg.band_part(plane, *band) for plane in matrix.tensors()))
    if adjoint:
        matrix, lower = Complex(*map(tf.linalg.matrix_transpose, matrix)).conj(), not lower
    factors = fn.inverse(Complex(*(tf.linalg.diag_part(plane)[..., None] for plane in matrix)))
    x, y = matrix * factors
    unit = _blocks(Complex(_with_diagonal(x, 1), _with_diagonal(y, 0)))
    return _from_columns(tf.linalg.triangular_solve(unit, _columns(rhs * factors), lower))


def log_determinant(matrix: Complex) -> list[Complex]:
    """The determinant's sign, and the logarithm of its size. The blocks would lose the sign.

    This is Gaussian elimination with partial pivoting, in which each pivot's row becomes zero.
    """
    matrix = matrix.tensors()
    n, dtype = sizes(matrix.x)[-1], matrix.x.dtype

    def step(k: int, state: tuple) -> tuple:
        rest, unused, sign, log_size = state
        column = rest.map(lambda plane: tf.gather(plane, k, axis=-1))
        size = tf.abs(column.x) + tf.abs(column.y)
        chosen = tf.one_hot(tf.argmax(size - (1 - unused), -1), n, dtype=dtype)
        row = rest.map(lambda plane: tf.reduce_sum(plane * chosen[..., None], -2, keepdims=True))
        pivot = column.map(lambda plane: tf.reduce_sum(plane * chosen, -1))
        factors = fn.divide_no_nan(column, pivot.map(lambda plane: plane[..., None]))
        taken = factors.map(lambda plane: plane[..., None]) * row
        swaps = tf.reduce_sum(tf.cumsum(unused, -1, exclusive=True) * chosen, -1)
        return (
            Complex(rest.x - taken.x, rest.y - taken.y) * (1 - chosen[..., None]),
            unused - chosen,
            sign * fn.sign(pivot) * (1 - 2 * (swaps % 2)),
            log_size + tf.math.log(fn.abs(pivot)),
        )

    unused = tf.ones(sizes(matrix.x)[:-1], dtype)
    zero = tf.zeros(sizes(matrix.x)[:-2], dtype)
    *_, sign, log_size = repeat(n, step, (matrix, unused, Complex(zero + 1, zero), zero))
    return [sign, Complex(log_size, 0.0)]


def determinant(matrix: Complex) -> Complex:
    sign, log_size = log_determinant(matrix)
    return sign * tf.exp(log_size.x)


def _with_diagonal(plane: tf.Tensor, value: int) -> tf.Tensor:
    """Not `set_diag`, whose gradient XLA cannot compile with a dynamic batch."""
    places = tf.range(plane.shape[-1] or tf.shape(plane)[-1])
    return tf.where(places[:, None] == places, tf.constant(value, plane.dtype), plane)


def _columns(z: Complex) -> tf.Tensor:
    return _interleaved(*z.tensors(), axis=-2)


def _blocks(z: Complex) -> tf.Tensor:
    x, y = z.tensors()
    return _interleaved(_columns(Complex(x, y)), _columns(Complex(-y, x)), axis=-1)


def _from_columns(columns: tf.Tensor) -> Complex:
    return Complex(columns[..., ::2, :], columns[..., 1::2, :])


def _interleaved(even: tf.Tensor, odd: tf.Tensor, axis: int) -> tf.Tensor:
    stacked = tf.stack([even, odd], axis)
    if even.shape.rank is None:
        doubled = tf.shape(even)[-2:] * ([2, 1] if axis == -2 else [1, 2])
        return tf.reshape(stacked, tf.concat([tf.shape(even)[:-2], doubled], 0))
    shape = sizes(even)  # which keeps the static ones beside a dynamic batch
    shape[axis] *= 2
    return tf.reshape(stacked, shape)
