"""Size and direction: abs, abs2, angle, sign and polar."""

import tensorflow as tf

from .. import floats as fl
from ..chain import chain, displacement, frozen, harmless, is_silent, stretch
from ..elementwise import Formula
from ..operands import Planes, Wide
from ..real_functions import atan2
from ..scaled import Scaled, scaled

# Keeps a component 2**-146 times the other, which a gradient of 2**20 brings back into range.
_BOOST = 20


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
    silent = is_silent(g)
    return [[(g.x + g.x) * harmless(plane, silent) for plane in (z.x, z.y)]]


def _sign(z: Wide) -> Planes:
    """0 -> 0     one infinite component -> its axis     two, or a NaN -> NaN"""
    unit = scaled(z.x, z.y)
    size = tf.where(unit.is_zero(), 1.0, tf.sqrt(unit.norm()))
    return [
        tf.where(
            fl.is_inf(own) & fl.is_finite(other), fl.flip_by(tf.constant(1.0), own), own / size
        )
        for own, other in ((unit.x, unit.y), (unit.y, unit.x))
    ]


def _frame(g: Wide, z: Wide) -> tuple[Scaled, Scaled, tf.Tensor]:
    """z as a mantissa, z as a boosted mantissa, and 1 / |mantissa|.

    All three are zero at the origin, and where z is not finite and the incoming gradient is zero.
    """
    z = frozen(z)
    unit = scaled(z.x, z.y)
    flat = unit.is_zero() | (is_silent(g) & ~unit.is_finite())
    x, y = Scaled(z.x, z.y, _BOOST - unit.exponent).planes()
    boosted = Scaled(x, y, unit.exponent - _BOOST)
    inverse_size = tf.where(flat, 0.0, 1.0 / tf.sqrt(unit.norm()))
    return unit.zero_where(flat), boosted.zero_where(flat), inverse_size


def _cross(z: Scaled, x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    """Im(conj(z) * (x + iy)). Its products are exact, so it does not cancel for parallel values."""
    return z.x * y - z.y * x


def _abs_pullback(g: Wide, z: Wide) -> list[Planes]:
    """`g * z/|z|`. A step dz turns it by `cross(z, dz) / |z|**2`."""
    unit, boosted, inverse = _frame(g, z)
    dx, dy = displacement(z, -unit.exponent - 2 * _BOOST)
    turn = g.x * (inverse * inverse * inverse * _cross(boosted, dx, dy))
    x, y = g.x * (unit.x * inverse), g.x * (unit.y * inverse)
    return [(x - boosted.y * turn, y + boosted.x * turn)]


def _sign_pullback(g: Wide, z: Wide) -> list[Planes]:
    """`i z cross(z, g) / |z|**3`, and that expression's differential in z."""
    unit, boosted, inverse = _frame(g, z)
    cube = inverse * inverse * inverse

    def across(gx: tf.Tensor, gy: tf.Tensor) -> Planes:
        turn = _cross(boosted, gx, gy) * cube
        return -boosted.y * turn, boosted.x * turn

    x, y = stretch(across, g, -unit.exponent - 2 * _BOOST)
    dx, dy = displacement(z, -2 * unit.exponent - _BOOST)
    twist = _cross(boosted, g.x, g.y) * cube
    shrink = twist * (-3.0 * inverse * inverse * (unit.x * dx + unit.y * dy))
    swing = (dx * g.y - dy * g.x) * cube
    return [
        (
            x - (dy * twist + boosted.y * swing + unit.y * shrink),
            y + (dx * twist + boosted.x * swing + unit.x * shrink),
        )
    ]


def _angle_pullback(g: Wide, z: Wide) -> list[Planes]:
    """The angle is Im log z, so `ig` goes back through log. It is flat at the origin."""
    point = frozen(z)
    unit = scaled(point.x, point.y)
    inverse = unit.inverse().zero_where(unit.is_zero())
    return [chain(Wide(g.y, g.x), inverse, [(inverse * inverse * -1.0, z)])]


def _polar(size: Wide, angle: Wide) -> Planes:
    """An angle of zero gives a real result, even for an infinite size."""
    zero = fl.flip_by(fl.signed_zero(angle.x), size.x)
    return size.x * tf.cos(angle.x), tf.where(fl.is_zero(angle.x), zero, size.x * tf.sin(angle.x))


def _polar_pullback(g: Wide, size: Wide, angle: Wide) -> list[Planes]:
    silent = is_silent(g)
    turn = harmless(angle.x, silent)
    sin, cos = tf.sin(turn), tf.cos(turn)
    return [[g.x * cos + g.y * sin], [harmless(size.x, silent) * (g.y * cos - g.x * sin)]]


ABS = Formula("abs", _abs, _abs_pullback)
ABS2 = Formula("abs2", _abs2, _abs2_pullback)
ANGLE = Formula("angle", lambda z: [atan2(z.y, z.x)], _angle_pullback)
SIGN = Formula("sign", _sign, _sign_pullback)
POLAR = Formula("polar", _polar, _polar_pullback)
