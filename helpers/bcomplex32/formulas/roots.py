"""The principal square root and its reciprocal."""

import tensorflow as tf

from .. import floats as fl
from ..chain import holomorphic
from ..elementwise import Formula
from ..operands import Planes, Wide
from ..scaled import Scaled, scaled
from .polar import is_infinite


def _root_parts(z: Wide) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor, tf.Tensor]:
    """The larger and smaller component of sqrt z, in size; and s and n with `|z| = s * 4**n`.

    The larger is sqrt((|x| + |z|) / 2), which cannot cancel, and their product is |y| / 2.
    """
    n = fl.halve(fl.exponent_of(fl.sorted_sizes(z.x, z.y)[0]) + 1)
    scale = fl.power_of_two(-2 * n)
    x, y = z.x * scale, z.y * scale
    size = tf.sqrt(x * x + y * y)
    twice = tf.sqrt((tf.abs(x) + size) * 2.0) * fl.power_of_two(n)
    return twice * 0.5, tf.abs(z.y) / twice, size, n


def _placed(z: Wide, large: tf.Tensor, small: tf.Tensor) -> Planes:
    """Left of the imaginary axis the larger component is the imaginary one. It has y's sign."""
    left = z.x < 0.0
    return tf.where(left, small, large), fl.flip_by(tf.where(left, large, small), z.y)


def _sqrt(z: Wide) -> Planes:
    """0 -> 0     x + inf j -> inf + inf j, for any x     -inf + yj -> inf j     inf + yj -> inf"""
    large, small, size, _ = _root_parts(z)
    small = tf.where(fl.is_inf(z.y), fl.INF, tf.where(fl.is_zero(size), 0.0, small))
    return _placed(z, tf.where(is_infinite(z), fl.INF, large), small)


def _rsqrt(z: Wide) -> Planes:
    """conj(sqrt z) / |z|.     0 -> inf + NaN j, as 1 / 0     infinity -> 0"""
    large, small, size, n = _root_parts(z)
    scale, infinite = fl.power_of_two(-2 * n), is_infinite(z)
    # Twice the scale and half the quotient, since a size below 1 can lift what has just underflowed.
    parts = [
        tf.where(infinite, 0.0, part * (scale * 2.0) / (size * 2.0)) for part in (large, small)
    ]
    x, y = _placed(z, tf.where(fl.is_zero(size), fl.INF, parts[0]), parts[1])
    return x, fl.flip(y)


def _sqrt_derivatives(z: Wide) -> tuple[Scaled, Scaled]:
    first = scaled(*_sqrt(z)).inverse() * 0.5
    return first, first * scaled(z.x, z.y).inverse() * -0.5


def _rsqrt_derivatives(z: Wide) -> tuple[Scaled, Scaled]:
    inverse = scaled(z.x, z.y).inverse()
    first = scaled(*_sqrt(z)).inverse() * inverse * -0.5
    return first, first * inverse * -1.5


SQRT = Formula("sqrt", _sqrt, holomorphic(_sqrt_derivatives))
RSQRT = Formula("rsqrt", _rsqrt, holomorphic(_rsqrt_derivatives))
