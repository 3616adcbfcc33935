"""Complex functions as plain real ops, which TensorFlow differentiates to any order.

Each choice between two formulas feeds the unused one a safe operand, or its NaN would reach the
gradient. No formula takes `tf.abs` of a plane, whose derivative would be wrong on an axis.

XLA stores the result of each division and root. So the formulas multiply by `tf.math.reciprocal`,
whose gradient needs no second division.
"""

import tensorflow as tf

from .._core.algebra import Complex, abs2, by_squaring, is_zero, where
from .planes import add, swap
from .trigonometry import atan2, cos_sin

# For each dtype of a plane: the integers of its width, its exponent's bits, and its usable range.
_FORMATS = {
    tf.float32: (tf.uint32, 0xFF << 23, 2.0**125),
    tf.float64: (tf.uint64, 0x7FF << 52, 2.0**1021),
}


def _scales(z: Complex) -> tuple[tf.Tensor, tf.Tensor]:
    """A constant power of two that brings z's larger plane to between 2 and 4, and its inverse.

    Without it `x*x + y*y` would overflow from 2**64 on, and vanish below 2**-63.
    """
    x, y = map(tf.stop_gradient, z.tensors())
    integers, exponent_bits, limit = _FORMATS[x.dtype]
    larger = tf.minimum(tf.maximum(tf.maximum(tf.abs(x), tf.abs(y)), 1 / limit), limit)
    mask = tf.constant(exponent_bits, integers)
    exponent = tf.bitcast(larger, integers) & mask
    return tf.bitcast(exponent ^ mask, x.dtype), tf.bitcast(exponent, x.dtype) * 0.5


def _sign_of(plane: tf.Tensor) -> tf.Tensor:
    """A constant 1 or -1, by the sign bit, which -0 has too."""
    integers = _FORMATS[plane.dtype][0]
    sign_bit = tf.constant(1 << 8 * integers.size - 1, integers)
    one = tf.bitcast(tf.ones([], plane.dtype), integers)
    return tf.bitcast(tf.bitcast(tf.stop_gradient(plane), integers) & sign_bit | one, plane.dtype)


def _safe_square(z: Complex) -> tuple[tf.Tensor, tf.Tensor]:
    """Where a scaled `z` is zero, and its squared size, with 1 in those places."""
    square = abs2(z)
    origin = tf.equal(square, 0.0)
    return origin, tf.where(origin, tf.ones_like(square), square)


def abs(z: Complex) -> tf.Tensor:
    down, up = _scales(z)
    origin, square = _safe_square(z * down)
    return tf.where(origin, tf.zeros_like(square), tf.sqrt(square) * up)


def sign(z: Complex) -> Complex:
    unit = z * _scales(z)[0]
    origin, square = _safe_square(unit)
    return where(origin, 0.0, unit * tf.math.rsqrt(square))


def angle(z: Complex) -> tf.Tensor:
    x, y = (z * _scales(z)[0]).tensors()
    x, y = where(z.at_origin(), Complex(_sign_of(x), tf.stop_gradient(y)), Complex(x, y))
    return atan2(y, x)


def reciprocal(z: Complex) -> Complex:
    if is_zero(z.y):
        return Complex(tf.math.reciprocal(z.x), -z.y)
    down = _scales(z)[0]
    unit = z * down
    return unit.conj() * (down * tf.math.reciprocal(abs2(unit)))


def divide(a: Complex, b: Complex) -> Complex:
    return a * reciprocal(b)


def divide_no_nan(a: Complex, b: Complex) -> Complex:
    origin = b.at_origin()
    return where(origin, 0.0, divide(a, where(origin, 1.0, b)))


def exp(z: Complex) -> Complex:
    if is_zero(z.y):
        return Complex(tf.exp(z.x), z.y)
    turn = Complex(*cos_sin(z.y))
    return turn if is_zero(z.x) else turn * tf.exp(z.x)


def expm1(z: Complex) -> Complex:
    """The real part is `(e**x - 1) cos y + (cos y - 1)`, in which nothing cancels near 0."""
    x, y = z.tensors()
    cos, sin = cos_sin(y * 0.5)
    less = -2 * tf.square(sin)
    return Complex(tf.math.expm1(x) * (1 + less) + less, tf.exp(x) * (2 * sin * cos))


def log(z: Complex) -> Complex:
    return Complex(tf.math.log(abs(z)), angle(z))


def log1p(z: Complex) -> Complex:
    """Near 0, the real part comes from `|1 + z|**2 - 1 = x (2 + x) + y*y`."""
    x, y = z = z.tensors()
    is_far = tf.maximum(tf.abs(x), tf.abs(y)) > 0.5
    x, y = where(is_far, 0.0, z)
    far = log(z + 1.0)
    return Complex(tf.where(is_far, far.x, tf.math.log1p(x * (2 + x) + y * y) * 0.5), far.y)


def sqrt(z: Complex) -> Complex:
    """The larger part is `sqrt((|x| + |z|) / 2)`, which cannot cancel. Their product is y / 2."""
    origin = z.at_origin()
    x, y = z = where(origin, Complex(tf.ones_like(z.any_plane), z.y), z)
    left, side = x < 0, _sign_of(y)
    large = tf.sqrt(tf.where(left, -x, x) * 0.5 + abs(z) * 0.5)
    small = y * 0.5 * tf.math.reciprocal(large)
    return where(
        origin, 0.0, where(left, Complex(side * small, side * large), Complex(large, small))
    )


def power(z: Complex, w: Complex) -> Complex:
    """At the origin it is 1 for w = 0, z itself for w = 1, and otherwise 0."""
    origin = z.at_origin()
    there = where(w.at_origin(), 1.0, z * tf.cast((w + -1.0).at_origin(), z.any_plane.dtype))
    return where(origin, there, exp(w * log(where(origin, 1.0, z))))


def integer_power(z: Complex, n: int) -> Complex:
    """By squaring, which is quicker than `power`, and has every derivative at the origin."""
    if n == 0:
        return Complex(tf.ones_like(z.any_plane), 0.0)
    return by_squaring(z, n) if n > 0 else by_squaring(reciprocal(z), -n)


def sinh(z: Complex) -> Complex:
    x, y = z.tensors()
    cos, sin = cos_sin(y)
    return Complex(tf.sinh(x) * cos, tf.cosh(x) * sin)


def cosh(z: Complex) -> Complex:
    x, y = z.tensors()
    cos, sin = cos_sin(y)
    return Complex(tf.cosh(x) * cos, tf.sinh(x) * sin)


def tanh(z: Complex) -> Complex:
    """`sinh z / cosh z`, with both divided by cosh x so that neither overflows."""
    x, y = z.tensors()
    t, (cos, sin) = tf.tanh(x), cos_sin(y)
    inverse = tf.math.reciprocal(abs2(Complex(cos, t * sin)))
    return Complex(t, sin * cos * (1 - t * t)) * inverse


def sigmoid(z: Complex) -> Complex:
    """`1 / (1 + e**-z)` on the right and `e**z / (1 + e**z)` on the left, so nothing overflows."""
    right = z.tensors().x >= 0
    small = exp(where(right, -z, z))
    return divide(where(right, 1.0, small), small + 1.0)


# The inverses are Kahan's ("Branch cuts for complex elementary functions"): each cut is a root's.
def asin(z: Complex) -> Complex:
    below, above = sqrt(-z + 1.0), sqrt(z + 1.0)
    real = angle(Complex((below * above).x, z.x))
    return Complex(real, tf.asinh((below.conj() * above).y))


def acos(z: Complex) -> Complex:
    below, above = sqrt(-z + 1.0), sqrt(z + 1.0)
    real = 2 * angle(Complex(above.x, below.x))
    return Complex(real, tf.asinh((above.conj() * below).y))


def acosh(z: Complex) -> Complex:
    """`i acos z` above the real axis, and `-i acos z` below it."""
    return swap(-acos(z)).conj() * _sign_of(z.tensors().y)


def atanh(z: Complex) -> Complex:
    return add(log1p(z), -log1p(-z)) * 0.5
