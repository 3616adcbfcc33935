"""The pullbacks as a textbook writes them, in float64, for TensorFlow to differentiate.

Only derivatives of a gradient run these. float64 has the range and the digits that the float32
pullbacks get from exponent bits, so plain differentiable ops are enough.
"""

import functools
import operator
from collections.abc import Callable, Sequence

import tensorflow as tf

from ..._core.algebra import Complex, abs2, by_squaring, where
from ..._core.operands import Planes, Wide
from .formula import Pullback

# Stands for infinity. It rounds to that in the end, but its product with zero is zero.
_HUGE = 2.0**300
# Whole powers up to this one are multiplied out, so their derivatives are exact near the origin.
_MAX_DEGREE = 4


def _inverse(z: Complex) -> Complex:
    return z.conj() * (1.0 / abs2(z))


def _exp(z: Complex) -> Complex:
    return Complex(tf.cos(z.y), tf.sin(z.y)) * tf.exp(z.x)


def _log(z: Complex) -> Complex:
    return Complex(tf.math.log(abs2(z)) * 0.5, tf.atan2(z.y, z.x))


def _cos(z: Complex) -> Complex:
    return Complex(tf.cos(z.x) * tf.cosh(z.y), -tf.sin(z.x) * tf.sinh(z.y))


def _are_finite(values: Sequence[Complex]) -> tf.Tensor:
    return functools.reduce(operator.and_, (tf.math.is_finite(p) for z in values for p in z))


def _one() -> Complex:
    return Complex(tf.ones([], tf.float64), 0.0).tensors()


def _pullback(gradients: Callable[..., Sequence[Complex]]) -> Pullback:
    """Runs `gradients(g, *operands)` in float64, and away from points where it is not finite.

    At such a point `0 * inf` would put NaN into the derivatives of elements that nothing uses. So
    the operands move to 1, and g is scaled: by 0 if it is zero, and otherwise by infinity.
    """

    def pullback(*given: Wide) -> list[Planes]:
        g, *operands = (Complex(tf.cast(z.x, tf.float64), tf.cast(z.y, tf.float64)) for z in given)
        singular = ~_are_finite(gradients(_one(), *(z.map(tf.stop_gradient) for z in operands)))
        # A NaN or an infinity that is in use stays as it is, and shows in the result.
        singular &= g.at_origin() | _are_finite(operands)
        g = where(singular, where(g.at_origin(), 0.0, g * _HUGE), g)
        results = gradients(g, *(where(singular, _moved_to_one(z), z) for z in operands))
        return [(tf.cast(z.x, tf.float32), tf.cast(z.y, tf.float32)) for z in results]

    return pullback


def _moved_to_one(z: Complex) -> Complex:
    """1, with the derivative of z."""
    return where(~_are_finite([z]), 0.0, z).map(lambda p: p - tf.stop_gradient(p)) + 1.0


def _holomorphic(slopes: Callable[..., Sequence[Complex]]) -> Pullback:
    return _pullback(lambda g, *operands: [g * slope.conj() for slope in slopes(*operands)])


exp = _holomorphic(lambda z: [_exp(z)])
log = _holomorphic(lambda z: [_inverse(z)])
sin = _holomorphic(lambda z: [_cos(z)])
cos = _holomorphic(lambda z: [-Complex(tf.sin(z.x) * tf.cosh(z.y), tf.cos(z.x) * tf.sinh(z.y))])
sqrt = _holomorphic(lambda z: [_exp(_log(z) * -0.5) * 0.5])
rsqrt = _holomorphic(lambda z: [_exp(_log(z) * -1.5) * -0.5])


@_holomorphic
def tanh(z: Complex) -> list[Complex]:
    x = tf.where(tf.abs(z.x) > 256.0, tf.constant(256.0, tf.float64), z.x)  # or cosh overflows
    sech = _inverse(_cos(Complex(x, z.y).times_i()))
    return [sech * sech]


@_holomorphic
def divide(numerator: Complex, divisor: Complex) -> list[Complex]:
    inverse = _inverse(divisor)
    return [inverse, -numerator * inverse * inverse]


def integer_power(n: int) -> Pullback:
    def slope(z: Complex) -> list[Complex]:
        if n in (0, 1):
            return [_one() * float(n)]
        return [(by_squaring(z, n - 1) if n > 0 else by_squaring(_inverse(z), 1 - n)) * float(n)]

    return _holomorphic(slope)


@_holomorphic
def pow(z: Complex, w: Complex) -> list[Complex]:
    """With `z**v = z**n * exp((v - n) log z)`, where n is Re v rounded up, if that is small.

    At the origin, derivatives below order n vanish. From there on they are infinite, unless v = n.
    """
    huge = tf.cast(z.at_origin(), tf.float64) * _HUGE  # at the origin, and 0 elsewhere
    logarithm = _log(where(z.at_origin(), z + 1.0, z))

    def power(v: Complex) -> Complex:
        n = tf.stop_gradient(tf.clip_by_value(tf.math.ceil(v.x), 0.0, _MAX_DEGREE))
        rest = v + -n
        result = _exp(rest * logarithm) * (rest * -huge + 1.0)
        for degree in range(_MAX_DEGREE):
            result = result * where(n > degree, z, _one())
        return result

    return [w * power(w + -1.0), power(w) * (logarithm + -huge)]


@_pullback
def polar(g: Complex, size: Complex, angle: Complex) -> list[Complex]:
    rotated = g * Complex(tf.cos(angle.x), -tf.sin(angle.x))
    return [rotated, rotated.times_i() * -size.x]


def _zero_at_the_origin(gradient: Callable[[Complex, Complex], Complex]) -> Pullback:
    def gradients(g: Complex, z: Complex) -> list[Complex]:
        origin = z.at_origin()
        return [gradient(where(origin, 0.0, g), where(origin, 1.0, z))]

    return _pullback(gradients)


def _polar_form(z: Complex) -> tuple[Complex, Complex, tf.Tensor]:
    """A constant z0 equal to z, c with `z / |z| = z0 * c`, and |z|.

    The derivative of `z / |z|` along z is a difference of equal terms. Measured from z0, it is
    exactly zero, and so its rounding cannot swamp a tangential derivative 2**100 times smaller.
    """
    z0 = z.map(tf.stop_gradient)
    relative = z * z0.conj()
    tangent = relative.y / relative.x
    secant, size = tf.sqrt(tangent * tangent + 1.0), tf.sqrt(abs2(z0))
    c = Complex(tf.ones_like(tangent), tangent) * (1.0 / (secant * size))
    return z0, c, relative.x * secant / size


@_zero_at_the_origin
def abs(g: Complex, z: Complex) -> Complex:
    z0, c, _ = _polar_form(z)
    return z0 * (c * g.x)


@_zero_at_the_origin
def sign(g: Complex, z: Complex) -> Complex:
    z0, c, size = _polar_form(z)
    return z0.times_i() * (c * ((g * z0.conj() * c.conj()).y / size))


@_zero_at_the_origin
def angle(g: Complex, z: Complex) -> Complex:
    return z.times_i() * (g.x / abs2(z))
