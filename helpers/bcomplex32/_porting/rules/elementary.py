"""Complex functions as plain real ops, which TensorFlow differentiates to any order.

Each choice between two formulas feeds the unused one a safe operand, or its NaN would reach the
gradient. No formula takes `tf.abs` of a plane, whose derivative would be wrong on an axis.

XLA stores the result of each division and root. So the formulas multiply by `tf.math.reciprocal`,
whose gradient needs no second division.
"""

import math
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from ..._core.algebra import Complex, abs2, by_squaring, where
from ..._core.target import Target
from . import zeros
from .planes import swap, unmoved
from .trigonometry import atan2, cos_sin

Scale = Callable[[tf.Tensor], tf.Tensor]


def _scales(z: Complex) -> tuple[Scale, tf.Tensor]:
    """What divides a plane by a constant near the size of z's larger plane, and that constant.

    Without it `x*x + y*y` would overflow from 2**64 on, and vanish below 2**-63.
    """
    x, y = map(tf.stop_gradient, z.tensors())
    info, larger = np.finfo(x.dtype.as_numpy_dtype), tf.maximum(tf.abs(x), tf.abs(y))
    if Target.current().exported:  # float16 has no room for a floor, or for a small z's inverse
        up = tf.maximum(tf.minimum(larger, info.max), 1 - tf.math.ceil(larger))  # 1 at the origin
        return lambda plane: plane / up, up
    limit = 2.0 ** (info.maxexp - info.nmant - 3)
    larger = tf.minimum(tf.maximum(larger, 1 / limit), limit)
    if Target.current().xla:  # which would store a quotient, and take up to a quarter longer
        integers = tf.as_dtype(f"uint{info.bits}")
        mask = tf.constant(2**info.nexp - 1 << info.nmant, integers)
        exponent = tf.bitcast(larger, integers) & mask
        down, power = tf.bitcast(exponent ^ mask, x.dtype), tf.bitcast(exponent, x.dtype)
    else:
        # Adding over half a unit in the last place adds a whole one, which is a power of two
        # (Rump). It is subtracted, or Grappler would factor out `larger`.
        lifted = larger * 2.0**info.nmant
        power = (lifted - larger * -0.625) - lifted
        down = 2.0 / power
    return lambda plane: plane * down, power * 0.5


def _held(condition: tf.Tensor, plane: tf.Tensor) -> tf.Tensor:
    """The plane, which passes on no derivative, not even a NaN, where `condition` holds."""
    return tf.where(condition, tf.stop_gradient(plane), plane)


def sign_of(plane: tf.Tensor) -> tf.Tensor:
    """A constant 1 or -1. The reciprocal shows the sign of -0."""
    plane = tf.stop_gradient(plane)
    return tf.sign(plane + tf.math.reciprocal(plane))


def _scaled_sine(sine: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """Their product, which on the real axis is zero even if `size` has overflowed."""
    return sine * tf.where(
        tf.equal(sine, 0.0) & (tf.abs(size) > size.dtype.max), tf.sign(size), size
    )


def abs(z: Complex) -> tf.Tensor:
    down, up = _scales(z)
    if Target.current().exported:  # a phone's float16 root is rough, so it only gives the excess
        x, y = map(tf.abs, z.tensors())
        larger, smaller = tf.maximum(x, y), tf.minimum(y, x)  # in this order, one keeps a NaN
        ratio = up / smaller
        return larger + smaller / (ratio + tf.sqrt(tf.square(ratio) + 1))
    square = abs2(zeros.skipping(z).map(down))
    origin = tf.equal(square, 0.0)
    return _held(origin, tf.sqrt(_held(origin, square))) * up


def sign(z: Complex) -> Complex:
    unit = z.map(_scales(z)[0])
    square = abs2(unit)
    origin = tf.equal(square, 0.0)
    return where(origin, 0.0, unit * tf.math.rsqrt(tf.where(origin, tf.ones_like(square), square)))


def angle(z: Complex) -> tf.Tensor:
    origin = z.at_origin()
    x, y = (_held(origin, plane) for plane in z.map(_scales(z)[0]).tensors())
    return _held(origin, atan2(y, x))


def inverse(z: Complex) -> Complex:
    if zeros.vanishes(z.y):
        return zeros.conj(Complex(tf.math.reciprocal(z.x), z.y))
    large, down = _scaled_inverse(z)
    return large.map(down)


def _scaled_inverse(z: Complex) -> tuple[Complex, Scale]:
    """`conj(z) / |z|**2` before its last step. Only an infinity is clipped, so that it gives 0."""
    if zeros.vanishes(z.y):
        return zeros.conj(Complex(sign_of(z.x), z.y)), lambda plane: plane / tf.abs(z.x)
    down = _scales(z)[0]
    unit = z.map(lambda plane: tf.clip_by_value(down(plane), -(2.0**60), 2.0**60))
    return unit.conj() * tf.math.reciprocal(abs2(unit)), down


def divide(a: Complex, b: Complex) -> Complex:
    if not Target.current().exported:
        return zeros.multiply(a, inverse(b))
    large, down = _scaled_inverse(b)  # in float16 the inverse overflows before the quotient does
    return zeros.multiply(a, large).map(down)


def reciprocal(z: Complex) -> Complex:
    return divide(Complex(tf.ones([], z.any_plane.dtype), 0.0), z)


def divide_no_nan(a: Complex, b: Complex) -> Complex:
    origin = b.at_origin()
    return where(origin, 0.0, divide(a, where(origin, 1.0, b)))


def exp(z: Complex) -> Complex:
    if zeros.vanishes(z.y):
        return Complex(tf.exp(z.x), z.y)
    cos, sin = cos_sin(z.y)
    if zeros.vanishes(z.x):
        return Complex(cos, sin)
    size = tf.exp(z.x)
    return Complex(cos * size, _scaled_sine(sin, size))


def expm1(z: Complex) -> Complex:
    """The real part is `(e**x - 1) cos y + (cos y - 1)`, in which nothing cancels near 0."""
    x, y = z.tensors()
    cos, sin = cos_sin(y * 0.5)
    less = -2 * tf.square(sin)
    return Complex(tf.math.expm1(x) * (1 + less) + less, _scaled_sine(2 * sin * cos, tf.exp(x)))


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
    origin, z = z.at_origin(), z.tensors()
    x, y = z = Complex(tf.where(origin, tf.ones_like(z.x), z.x), _held(origin, z.y))
    left, side = x < 0, sign_of(y)
    large = tf.sqrt(tf.where(left, -x, x) * 0.5 + abs(z) * 0.5)
    small = y * 0.5 * tf.math.reciprocal(large)
    root = where(left, Complex(side * small, side * large), Complex(large, small))
    return Complex(tf.where(origin, tf.zeros_like(x), root.x), root.y)


def power(z: Complex, w: Complex) -> Complex:
    """At the origin it is 1 for w = 0, z itself for w = 1, 0 for Re w > 0, and otherwise a pole."""
    origin = z.at_origin()
    there = where(
        ~(w.tensors().x > 0), complex(math.inf, math.nan), Complex(tf.zeros_like(z.any_plane), 0.0)
    )
    there = where(w.at_origin(), 1.0, where((w + -1.0).at_origin(), z, there))
    return where(origin, there, exp(zeros.multiply(w, log(where(origin, 1.0, z)))))


def integer_power(z: Complex, n: int) -> Complex:
    """By squaring, which is quicker than `power`, and has every derivative at the origin."""
    if n == 0:
        return Complex(unmoved(tf.ones_like(z.any_plane), z), 0.0)
    return by_squaring(z, n) if n > 0 else by_squaring(reciprocal(z), -n)


def sinh(z: Complex) -> Complex:
    x, y = z.tensors()
    cos, sin = cos_sin(y)
    return Complex(tf.sinh(x) * cos, _scaled_sine(sin, tf.cosh(x)))


def cosh(z: Complex) -> Complex:
    x, y = z.tensors()
    cos, sin = cos_sin(y)
    return Complex(tf.cosh(x) * cos, _scaled_sine(sin, tf.sinh(x)))


def tanh(z: Complex) -> Complex:
    """`sinh z / cosh z`, with both divided by cosh x so that neither overflows."""
    x, y = z.tensors()
    t, (cos, sin) = tf.tanh(x), cos_sin(y)
    return Complex(t, sin * cos * (1 - t * t)) * tf.math.reciprocal(abs2(Complex(cos, t * sin)))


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
    return swap(-acos(z)).conj() * sign_of(z.tensors().y)


def atanh(z: Complex) -> Complex:
    """It is odd, so it is computed on the right, where the real part's zero is +0."""
    side = sign_of(z.tensors().x)
    z = z.tensors() * side
    return zeros.add(log1p(z), -log1p(-z)) * (0.5 * side)
