"""Magnitude and phase: abs, abs2, angle, sign and polar."""

from collections.abc import Callable

import tensorflow as tf

from ..._core.operands import Planes, Wide
from . import floats as fl
from . import textbook
from .formula import Formula, finite_where_unused, is_unused
from .real_functions import atan2
from .scaled import Scaled, scaled

# Mantissas are scaled up by 2**24, so that a component that is 2**-150 times the other does not
# underflow. An incoming gradient of 2**20 can bring such a component back into range.
_GUARD_BITS = 24


def is_infinite(z: Wide) -> tf.Tensor:
    """Whether either component is infinite, even beside a NaN."""
    return fl.is_inf(z.x) | fl.is_inf(z.y)


def _abs(z: Wide) -> Planes:
    """Scaled first: bfloat16 and float32 have one range, so x*x overflows from 2**64 on."""
    unit = scaled(z.x, z.y)
    size = tf.sqrt(unit.norm()) * fl.power_of_two(unit.exponent)
    return [tf.where(is_infinite(z), fl.INF, size)]


def _abs2(z: Wide) -> Planes:
    """The larger square can be an exact tie that the smaller decides, as in 17 + 2**-20 j."""
    large, small = fl.sorted_sizes(z.x, z.y)
    unit = scaled(large, small)
    square, norm = unit.x * unit.x, unit.norm()
    lost = unit.y * unit.y - (norm - square)
    above = (lost > 0.0) | (tf.equal(norm, square) & ~fl.is_zero(small))
    norm = fl.break_tie(norm, tf.where(above, 1, tf.where(lost < 0.0, -1, 0)))
    scale = fl.power_of_two(unit.exponent)
    return [tf.where(is_infinite(z), fl.INF, norm * scale * scale)]


def _abs2_pullback(g: Wide, z: Wide) -> list[Planes]:
    """`2gz`. The 2 comes first for a tiny z, which could underflow, and last for any other."""
    x, y = finite_where_unused(g, z.x, z.y)
    tiny = tf.abs(x) + tf.abs(y) < 2.0**-64
    lowered = g.x * tf.where(tiny, 2.0**-16, 1.0)
    raised, last = tf.where(tiny, 2.0**17, 1.0), tf.where(tiny, 1.0, 2.0)
    return [[lowered * (plane * raised) * last for plane in (x, y)]]


def _sign(z: Wide) -> Planes:
    """z / |z|.

    0                                 -> 0
    one infinite component            -> 1 or -1 in that component
    two infinite components, or a NaN -> NaN
    """
    unit = scaled(z.x, z.y)
    size = tf.where(unit.is_zero(), 1.0, tf.sqrt(unit.norm()))
    return [
        tf.where(
            fl.is_inf(own) & fl.is_finite(other), fl.flip_by(tf.constant(1.0), own), own / size
        )
        for own, other in ((unit.x, unit.y), (unit.y, unit.x))
    ]


def _cross(z: Scaled, x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    """Im(conj(z) * (x + iy)). Its products are exact, so it does not cancel for parallel values."""
    return z.x * y - z.y * x


def _zero_at_the_origin(gradient: Callable[..., Scaled]) -> Callable[..., list[Planes]]:
    """The pullback `gradient(g, z, 1 / |z|)`, which is 0 at the origin whatever g is.

    The function gets z with its mantissa scaled up, and 1 over the unscaled mantissa's magnitude.
    """

    def pullback(g: Wide, z: Wide) -> list[Planes]:
        unit = scaled(z.x, z.y)
        guarded = Scaled(
            *Scaled(z.x, z.y, _GUARD_BITS - unit.exponent).planes(), unit.exponent - _GUARD_BITS
        )
        is_zero = unit.is_zero() | (is_unused(g) & ~unit.is_finite())
        return [gradient(g, guarded, 1.0 / tf.sqrt(unit.norm())).zero_where(is_zero).planes()]

    return pullback


@_zero_at_the_origin
def _abs_pullback(g: Wide, z: Scaled, inverse: tf.Tensor) -> Scaled:
    """`g z / |z|`."""
    size = g.x * inverse
    return Scaled(z.x * size, z.y * size, tf.constant(-_GUARD_BITS))


@_zero_at_the_origin
def _sign_pullback(g: Wide, z: Scaled, inverse: tf.Tensor) -> Scaled:
    """`i z cross(z, g) / |z|**3`."""
    size = _cross(z, g.x, g.y) * (inverse * inverse * inverse)
    return Scaled(-z.y * size, z.x * size, -z.exponent - 3 * _GUARD_BITS)


@_zero_at_the_origin
def _angle_pullback(g: Wide, z: Scaled, inverse: tf.Tensor) -> Scaled:
    """`i g z / |z|**2`."""
    size = g.x * (inverse * inverse)
    return Scaled(-z.y * size, z.x * size, -z.exponent - 2 * _GUARD_BITS)


def _polar(size: Wide, angle: Wide) -> Planes:
    """An angle of zero gives a real result, even for an infinite size."""
    zero = fl.flip_by(fl.signed_zero(angle.x), size.x)
    return size.x * tf.cos(angle.x), tf.where(fl.is_zero(angle.x), zero, size.x * tf.sin(angle.x))


def _polar_pullback(g: Wide, size: Wide, angle: Wide) -> list[Planes]:
    """The magnitude gets g's radial component, and the angle `size` times its tangential one."""
    phase, radius = finite_where_unused(g, angle.x, size.x)
    direction = Scaled(tf.cos(phase), tf.sin(phase), tf.constant(-2 * _GUARD_BITS)) * 2.0 ** (
        2 * _GUARD_BITS
    )
    radial, tangential = direction.x * g.x + direction.y * g.y, _cross(direction, g.x, g.y)
    exponent = fl.exponent_of(radius)
    mantissa = radius * fl.power_of_two(-exponent)
    return [
        [fl.ldexp(radial, direction.exponent)],
        [fl.ldexp(tangential * mantissa, direction.exponent + exponent)],
    ]


ABS = Formula("abs", _abs, _abs_pullback, textbook.abs)
ABS2 = Formula("abs2", _abs2, _abs2_pullback)
ANGLE = Formula("angle", lambda z: [atan2(z.y, z.x)], _angle_pullback, textbook.angle)
SIGN = Formula("sign", _sign, _sign_pullback, textbook.sign)
POLAR = Formula("polar", _polar, _polar_pullback, textbook.polar)
