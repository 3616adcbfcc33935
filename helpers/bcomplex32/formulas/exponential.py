"""exp, log, sin, cos and tanh."""

import math

import tensorflow as tf

from .. import floats as fl
from .. import real_functions as rf
from ..chain import holomorphic
from ..elementwise import Formula
from ..operands import Planes, Wide
from ..scaled import Scaled, scaled
from .polar import is_infinite

# e**x overflows at 88.7, but e**x * sin(2**-126) only at 254 ln 2. Past these limits every
# non-zero component overflows, and the exponent still fits `two_factors`.
_EXP_LIMIT = 254.4 * rf.LN2
_COSH_LIMIT = _EXP_LIMIT + rf.LN2


def _grown(mantissa: tf.Tensor, wave: tf.Tensor, exponent: tf.Tensor) -> tf.Tensor:
    """`mantissa * 2**exponent * wave`, in an order that keeps a tiny sine in range."""
    first, second = fl.two_factors(exponent)
    return mantissa * first * wave * second


def _exp(z: Wide) -> Planes:
    """x + 0j -> real, for any x     with y not finite: -inf -> 0, and inf -> inf + NaN j"""
    mantissa, n = rf.exp(z.x, _EXP_LIMIT)
    sin, cos = rf.sin_cos(z.y, z.is_bf16)
    aimless = fl.is_inf(z.x) & ~fl.is_finite(z.y)
    vanishes = fl.is_zero(z.y) | (aimless & (z.x < 0.0))
    return (
        tf.where(aimless, tf.where(z.x < 0.0, 0.0, fl.INF), _grown(mantissa, cos, n)),
        tf.where(vanishes, fl.signed_zero(z.y), _grown(mantissa, sin, n)),
    )


def _exp_derivatives(z: Wide) -> tuple[Scaled, Scaled]:
    mantissa, n = rf.exp(z.x, _EXP_LIMIT)
    sin, cos = rf.sin_cos(z.y, z.is_bf16)
    value = Scaled(mantissa * cos, mantissa * sin, n)
    return value, value


def log(z: Wide) -> Planes:
    """0 -> -inf     infinity, even beside NaN -> inf     the imaginary part is the angle

    Near |z| = 1, as in 1 + 2**-20 j, only `(large**2 - 1) + small**2` keeps the real part.
    """
    unit = scaled(*fl.sorted_sizes(z.x, z.y))
    norm = unit.norm()
    n = fl.exponent_of(norm * math.sqrt(2))  # puts norm / 2**n between sqrt(1/2) and sqrt(2)
    scale = fl.power_of_two(-n)
    excess = (unit.x * unit.x * scale - 1.0) + unit.y * unit.y * scale
    size = tf.cast(2 * unit.exponent + n, tf.float32) * (rf.LN2 / 2) + rf.half_log1p(excess)
    size = tf.where(is_infinite(z), fl.INF, tf.where(fl.is_zero(norm), -fl.INF, size))
    return size, rf.atan2(z.y, z.x)


def _log_derivatives(z: Wide) -> tuple[Scaled, Scaled]:
    inverse = scaled(z.x, z.y).inverse()
    return inverse, inverse * inverse * -1.0


def _sin(z: Wide) -> Planes:
    """sin x cosh y + i cos x sinh y.

    Each axis maps to itself, for any value.     x not finite, y infinite -> NaN + inf j
    """
    sin, cos = rf.sin_cos(z.x, z.is_bf16)
    sinh, cosh, n = rf.sinh_cosh(z.y, _COSH_LIMIT)
    imag = tf.where(fl.is_inf(z.y) & ~fl.is_finite(z.x), z.y, _grown(sinh, cos, n))
    return (
        tf.where(fl.is_zero(z.x), fl.signed_zero(z.x), _grown(cosh, sin, n)),
        tf.where(fl.is_zero(z.y), fl.flip_by(fl.signed_zero(z.y), cos), imag),
    )


def _cos(z: Wide) -> Planes:
    """cos x cosh y - i sin x sinh y.

    Both axes map to real values.     x not finite, y infinite -> inf + NaN j

    Near 0 the imaginary part is `xy (1 + (y*y - x*x)/6)`, and xy can be an exact tie.
    """
    sin, cos = rf.sin_cos(z.x, z.is_bf16)
    sinh, cosh, n = rf.sinh_cosh(z.y, _COSH_LIMIT)
    imag = fl.break_tie(_grown(sinh, sin, n), tf.where(tf.abs(z.y) > tf.abs(z.x), 1, -1))
    on_axis = fl.is_zero(z.x) | fl.is_zero(z.y)
    return (
        tf.where(fl.is_inf(z.y) & ~fl.is_finite(z.x), fl.INF, _grown(cosh, cos, n)),
        fl.flip(tf.where(on_axis, fl.flip_by(fl.signed_zero(z.y), sin), imag)),
    )


def _scaled_sin_cos(z: Wide) -> tuple[Scaled, Scaled]:
    sin, cos = rf.sin_cos(z.x, z.is_bf16)
    sinh, cosh, n = rf.sinh_cosh(z.y, _COSH_LIMIT)
    return Scaled(sin * cosh, cos * sinh, n), Scaled(cos * cosh, -sin * sinh, n)


def _sin_derivatives(z: Wide) -> tuple[Scaled, Scaled]:
    sin, cos = _scaled_sin_cos(z)
    return cos, sin * -1.0


def _cos_derivatives(z: Wide) -> tuple[Scaled, Scaled]:
    sin, cos = _scaled_sin_cos(z)
    return sin * -1.0, cos * -1.0


def _tanh(z: Wide) -> Planes:
    """(sinh x cosh x + i sin y cos y) / (sinh**2 x + cos**2 y), whose denominator cannot cancel.

    Each axis maps to itself, for any value.     x infinite -> 1 with x's sign, for any y
    """
    sinh, cosh, n = rf.sinh_cosh(z.x, fl.BIAS * rf.LN2)
    sin, cos = rf.sin_cos(z.y, z.is_bf16)
    scale = fl.power_of_two(-n)
    damped = cos * scale
    norm = sinh * sinh + damped * damped
    saturated = fl.is_inf(z.x)
    real = tf.where(saturated, fl.flip_by(tf.constant(1.0), z.x), sinh * (cosh / norm))
    vanishes = fl.is_zero(z.y) | (saturated & ~fl.is_finite(z.y))
    return (
        tf.where(fl.is_zero(z.x), fl.signed_zero(z.x), real),
        tf.where(vanishes, fl.signed_zero(z.y), sin * (damped / norm * scale)),
    )


def _tanh_derivatives(z: Wide) -> tuple[Scaled, Scaled]:
    """From 1 / cosh z: `1 - tanh**2` would cancel to nothing from x = 9 on."""
    sinh, cosh, n = rf.sinh_cosh(z.x, _COSH_LIMIT)
    sin, cos = rf.sin_cos(z.y, z.is_bf16)
    sech = Scaled(cosh * cos, sinh * sin, n).normalised().inverse()
    first = sech * sech
    return first, first * sech * Scaled(sinh * cos, cosh * sin, n).normalised() * -2.0


EXP = Formula("exp", _exp, holomorphic(_exp_derivatives))
LOG = Formula("log", log, holomorphic(_log_derivatives))
SIN = Formula("sin", _sin, holomorphic(_sin_derivatives))
COS = Formula("cos", _cos, holomorphic(_cos_derivatives))
TANH = Formula("tanh", _tanh, holomorphic(_tanh_derivatives))
