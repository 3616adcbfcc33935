"""Add, subtract, multiply, divide and reciprocal."""

import functools

import tensorflow as tf

from ..._core.algebra import product
from ..._core.barriers import opaque
from ..._core.operands import Planes, Wide
from . import floats as fl
from . import textbook
from .formula import Formula, Shortcut, finite_where_unused, holomorphic, times_conj
from .scaled import Scaled, scaled

# The exponent given to zero: below that of any product of two normal numbers.
_ZERO_EXPONENT = -8 * fl.BIAS


def _sum(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    # Graph optimisers turn x + 0 into x, which is wrong for x = -0.
    zero = fl.from_bits(fl.sign_bit(a) & fl.sign_bit(b))
    return tf.where(fl.is_zero(a) & fl.is_zero(b), zero, a + b)


ADD = Formula(
    "add",
    lambda a, b: (_sum(a.x, b.x), _sum(a.y, b.y)),
    lambda g, a, b: [(g.x, g.y), (g.x, g.y)],
)
SUBTRACT = Formula(
    "subtract",
    lambda a, b: (_sum(a.x, fl.flip(b.x)), _sum(a.y, fl.flip(b.y))),
    lambda g, a, b: [(g.x, g.y), (-g.x, -g.y)],
)


def _multiply(a: Wide, b: Wide) -> Planes:
    """The plain formula. Products of bfloat16 values are exact in float32, fused or not."""
    # A real factor comes as one plane, or 2 * (inf + 1j) would hold 0 * inf.
    left, right = ([z.x] if z.is_real else [z.x, z.y] for z in (a, b))
    return product(left, right).tensors()


def _pull_through_factor(g: Wide, factor: Wide) -> Planes:
    """`g * conj(factor)`. Near either end of the range, one product can leave it before the sum."""
    x, y = finite_where_unused(g, factor.x, factor.y)
    if factor.is_real:
        return g.x * x, g.y * x
    size = tf.abs(x) + tf.abs(y)
    tiny, huge = size < 2.0**-64, size > 2.0**64
    outer = tf.where(tiny, 2.0**-16, tf.where(huge, 2.0, 1.0))
    inner = tf.where(tiny, 2.0**32, tf.where(huge, 0.25, 1.0))
    return [outer * plane for plane in times_conj(g.x * outer, g.y * outer, x * inner, y * inner)]


MULTIPLY = Formula(
    "multiply",
    _multiply,
    lambda g, a, b: [_pull_through_factor(g, b), _pull_through_factor(g, a)],
    is_cheap=True,
)


def _split(x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Mantissa and exponent. Zero, infinity and NaN are their own mantissas."""
    exponent = fl.exponent_of(x)
    return x * fl.power_of_two(-exponent), tf.where(fl.is_zero(x), _ZERO_EXPONENT, exponent)


def _aligned(mantissa: tf.Tensor, shift: tf.Tensor) -> tf.Tensor:
    return mantissa * fl.power_of_two(tf.maximum(shift, -60))  # far below the last bit


def _direction(x: tf.Tensor) -> tf.Tensor:
    """A component of an infinity's direction: 1 if it is infinite and 0 if not, with its sign."""
    return fl.flip_by(tf.where(fl.is_inf(x), 1.0, 0.0), x)


def _divide(numerator: Wide, divisor: Wide) -> Planes:
    """`(a + ib) / (c + id) = ((ac + bd) + i(bc - ad)) / (c*c + d*d)`, an exponent per component.

    infinity / finite -> infinity
    finite / infinity -> 0
    non-zero / 0      -> infinity

    One exponent per operand would lose the imaginary part of (2**100 + 2**-100 j) / 1.
    """
    (a, ea), (b, eb), (c, ec) = _split(numerator.x), _split(numerator.y), _split(divisor.x)
    if divisor.is_real:
        real = fl.ldexp(a / c, ea - ec)
        return real, tf.zeros_like(real) if numerator.is_real else fl.ldexp(b / c, eb - ec)
    d, ed = _split(divisor.y)
    unit = scaled(divisor.x, divisor.y)

    infinite_numerator = fl.is_inf(numerator.x) | fl.is_inf(numerator.y)
    infinite_divisor = fl.is_inf(divisor.x) | fl.is_inf(divisor.y)
    norm = tf.where(infinite_divisor, fl.INF, unit.norm())
    norm = tf.where(infinite_numerator, tf.where(norm < fl.INF, 0.0, fl.NAN), norm)
    a = tf.where(infinite_numerator, _direction(numerator.x), a)
    b = tf.where(infinite_numerator, _direction(numerator.y), b)
    c = tf.where(infinite_divisor, _direction(divisor.x), c)
    d = tf.where(infinite_divisor, _direction(divisor.y), d)
    c = tf.where(fl.is_zero(c) & fl.is_zero(d), fl.flip_by(tf.constant(1.0), c), c)

    def component(p: tf.Tensor, ep: tf.Tensor, q: tf.Tensor, eq: tf.Tensor) -> tf.Tensor:
        exponent = tf.maximum(ep, eq)
        total = _aligned(p, ep - exponent) + _aligned(q, eq - exponent)
        return fl.ldexp(total / norm, exponent - 2 * unit.exponent)

    return (
        component(a * c, ea + ec, b * d, eb + ed),
        component(b * c, eb + ec, fl.flip(a * d), ea + ed),
    )


def _divide_slopes(numerator: Wide, divisor: Wide) -> list[Scaled]:
    inverse = scaled(divisor.x, divisor.y).inverse()
    return [inverse, scaled(numerator.x, numerator.y) * (inverse * inverse * -1.0)]


def _is_moderate(numerator: Wide, divisor: Wide) -> tf.Tensor:
    """Where the plain formula stays in range, even if a difference of products cancels 16 bits."""
    sizes = [_size(x) for x in (numerator.x, numerator.y, divisor.x, divisor.y)]
    # Less 1, a zero becomes the largest size. Only the divisor as a whole must not be zero.
    lowered = [(size - 1) & 0x7FFF for size in sizes]
    smallest = functools.reduce(tf.minimum, lowered, tf.maximum(*sizes[2:]))
    largest = functools.reduce(tf.maximum, sizes)
    return (smallest >= (fl.BIAS - 55) << 7) & (largest < (fl.BIAS + 55) << 7)


def _size(x: tf.Tensor) -> tf.Tensor:
    """The bfloat16 bits of |x|, cut short. A vector holds twice as many of them as of floats."""
    return tf.cast(tf.bitwise.right_shift(fl.to_bits(x), 16), tf.int16) & 0x7FFF


def _divide_moderate(numerator: Wide, divisor: Wide) -> Planes:
    if divisor.is_real:
        return _divide(numerator, divisor)
    norm = divisor.x * divisor.x + divisor.y * divisor.y
    return [plane / norm for plane in times_conj(numerator.x, numerator.y, divisor.x, divisor.y)]


DIVIDE = holomorphic("divide", _divide, _divide_slopes, textbook.divide)._replace(
    shortcut=Shortcut(_is_moderate, _divide_moderate)
)


def reciprocal(z: Wide) -> Planes:
    one = Wide(tf.constant(1.0), opaque(tf.constant(0.0)), is_real=True)
    return _divide(one, z)


def _reciprocal_slope(z: Wide) -> list[Scaled]:
    inverse = scaled(z.x, z.y).inverse()
    return [inverse * inverse * -1.0]


RECIPROCAL = holomorphic("reciprocal", reciprocal, _reciprocal_slope, textbook.integer_power(-1))
