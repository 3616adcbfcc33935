"""exp, log, sin, cos and tanh.

All but log are products of a real function of x and one of y, which are looked up. Their special
cases are read off those values too: XLA's loop takes twice as long if it needs x and y themselves.
"""

import math

import tensorflow as tf

from ..._core.operands import Planes, Wide
from . import floats as fl
from . import real_functions as rf
from . import textbook
from .formula import holomorphic
from .polar import is_infinite
from .real_functions import look_up
from .scaled import Scaled, scaled

# Past this, no gradient is small enough to bring a derivative back into range.
_SLOPE_LIMIT = 256.0
_TINY, _HUGE = 2.0**-126, 1.99 * 2.0**127


def _clipped(value: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    """Clips a positive value to float32's range, so that 0 and inf mark a special `x`."""
    ordinary = tf.math.is_finite(x) & tf.not_equal(x, 0.0)
    return tf.where(ordinary, tf.clip_by_value(value, _TINY, _HUGE), value)


def _root_of_exp(x: tf.Tensor) -> tf.Tensor:
    """sqrt(e**x), because e**x overflows at 88.7, but e**x * sin(2**-126) only at 176."""
    return _clipped(tf.exp(x * 0.5), x)


def _root_of_cosh(x: tf.Tensor) -> tf.Tensor:
    return _clipped(tf.exp(tf.abs(x) * 0.5) * tf.sqrt(tf.exp(tf.abs(x) * -2.0) * 0.5 + 0.5), x)


def _compressed_sinh(x: tf.Tensor) -> tf.Tensor:
    """s with `sinh x = s * max(|s|, 1)`: sinh x below 1 and its root above, against overflow."""
    small = tf.abs(tf.sinh(x))
    root = _root_of_cosh(x) * tf.sqrt(tf.abs(tf.tanh(x)))
    size = tf.where(small < 1.0, small, root)
    return tf.where(tf.equal(x, 0.0), x, size * tf.sign(x))


def _tanh_or_inf(x: tf.Tensor) -> tf.Tensor:
    return tf.where(tf.math.is_inf(x), x, tf.tanh(x))


def _abs_sinh(x: tf.Tensor) -> tf.Tensor:
    return _clipped(tf.abs(tf.sinh(x)), x)


def _sin_cos(x: tf.Tensor, is_bf16: bool) -> Planes:
    return look_up(tf.sin, x, is_bf16), look_up(tf.cos, x, is_bf16)


def _is_zero_or_inf(x: tf.Tensor) -> tf.Tensor:
    return fl.is_zero(x) | fl.is_inf(x)


def _exp(z: Wide) -> Planes:
    """e**x (cos y + i sin y).

    x + 0j, for any x       -> real
    -inf + yj, y not finite -> 0
    inf + yj, y not finite  -> inf + NaN j
    """
    root = look_up(_root_of_exp, z.x, z.is_bf16)
    sin, cos = _sin_cos(z.y, z.is_bf16)
    is_real = fl.is_zero(sin) | (tf.math.is_nan(sin) & fl.is_zero(root))
    return (
        tf.where(tf.math.is_nan(cos) & _is_zero_or_inf(root), root, root * cos * root),
        tf.where(is_real, fl.signed_zero(sin), root * sin * root),
    )


def _exp_slope(z: Wide) -> list[Scaled]:
    mantissa, n = rf.exp(z.x, _SLOPE_LIMIT)
    sin, cos = _sin_cos(z.y, z.is_bf16)
    return [Scaled(mantissa * cos, mantissa * sin, n)]


def log(z: Wide) -> Planes:
    """log |z| + i angle(z). The real part has these special cases:

    0                         -> -inf
    infinity, even beside NaN -> inf

    Near |z| = 1, as in 1 + 2**-20 j, only `(large**2 - 1) + small**2` keeps the real part.
    """
    unit = scaled(*fl.sorted_sizes(z.x, z.y))
    norm = unit.norm()
    n = fl.exponent_of(norm * math.sqrt(2))  # puts norm / 2**n between sqrt(1/2) and sqrt(2)
    scale = fl.power_of_two(-n)
    excess = (unit.x * unit.x * scale - 1.0) + unit.y * unit.y * scale
    size = (tf.cast(2 * unit.exponent + n, tf.float32) * rf.LN2 + rf.log1p(excess)) * 0.5
    size = tf.where(is_infinite(z), fl.INF, tf.where(fl.is_zero(norm), -fl.INF, size))
    return size, rf.atan2(z.y, z.x)


def _log_slope(z: Wide) -> list[Scaled]:
    return [scaled(z.x, z.y).inverse()]


def _sinh_times(sinh: tf.Tensor, factor: tf.Tensor) -> tf.Tensor:
    size = tf.abs(sinh)
    return sinh * factor * tf.where(size > 1.0, size, 1.0)


def _sin(z: Wide) -> Planes:
    """sin x cosh y + i cos x sinh y.

    x + 0j, for any x        -> real
    0 + yj, for any y        -> imaginary
    x not finite, y infinite -> NaN + inf j
    """
    sin, cos = _sin_cos(z.x, z.is_bf16)
    root, sinh = (look_up(f, z.y, z.is_bf16) for f in (_root_of_cosh, _compressed_sinh))
    return (
        tf.where(fl.is_zero(sin), fl.signed_zero(sin), root * sin * root),
        tf.where(tf.math.is_nan(cos) & _is_zero_or_inf(sinh), sinh, _sinh_times(sinh, cos)),
    )


def _cos(z: Wide) -> Planes:
    """cos x cosh y - i sin x sinh y.

    x + 0j, for any x        -> real
    0 + yj, for any y        -> real
    x not finite, y infinite -> inf + NaN j

    Near 0 the imaginary part is `-xy (1 + (y*y - x*x)/6)`, and xy can be an exact tie.
    """
    sin, cos = _sin_cos(z.x, z.is_bf16)
    root, sinh = (look_up(f, z.y, z.is_bf16) for f in (_root_of_cosh, _compressed_sinh))
    imag = fl.break_tie(_sinh_times(sinh, sin), tf.where(tf.abs(sinh) > tf.abs(sin), 1, -1))
    on_axis = fl.is_zero(sin) | fl.is_zero(sinh)
    return (
        tf.where(tf.math.is_nan(cos) & fl.is_inf(root), root, root * cos * root),
        fl.flip(tf.where(on_axis, fl.flip_by(fl.signed_zero(sinh), sin), imag)),
    )


def _sin_slope(z: Wide) -> list[Scaled]:
    sin, cos = _sin_cos(z.x, z.is_bf16)
    sinh, cosh, n = rf.sinh_cosh(z.y, _SLOPE_LIMIT)
    return [Scaled(cos * cosh, -sin * sinh, n)]


def _cos_slope(z: Wide) -> list[Scaled]:
    sin, cos = _sin_cos(z.x, z.is_bf16)
    sinh, cosh, n = rf.sinh_cosh(z.y, _SLOPE_LIMIT)
    return [Scaled(sin * cosh, cos * sinh, n) * -1.0]


def _tanh(z: Wide) -> Planes:
    """From tanh x, sinh x and tan y, in sums of positive terms that cannot cancel.

    x + 0j, for any x     -> real
    0 + yj, for any y     -> imaginary
    x infinite, for any y -> 1, with the sign of x
    """
    tanh, sinh = (look_up(f, z.x, z.is_bf16) for f in (_tanh_or_inf, _abs_sinh))
    tan = look_up(tf.tan, z.y, z.is_bf16)
    sec_squared, slope = tan * tan + 1.0, tanh * tan
    cos_squared = 1.0 / sec_squared
    real = tanh * sec_squared / (slope * slope + 1.0)
    imag = tan * cos_squared / (sinh * sinh + cos_squared)
    real = tf.where(fl.is_inf(tanh), fl.flip_by(tf.constant(1.0), tanh), real)
    is_real = fl.is_zero(tan) | (fl.is_inf(sinh) & tf.math.is_nan(tan))
    return (
        tf.where(fl.is_zero(tanh), fl.signed_zero(tanh), real),
        tf.where(is_real, fl.signed_zero(tan), imag),
    )


def _tanh_slope(z: Wide) -> list[Scaled]:
    """From 1 / cosh z: `1 - tanh**2` would cancel to nothing from x = 9 on."""
    sinh, cosh, n = rf.sinh_cosh(z.x, _SLOPE_LIMIT)
    sin, cos = _sin_cos(z.y, z.is_bf16)
    sech = Scaled(cosh * cos, sinh * sin, n).normalised().inverse()
    return [sech * sech]


EXP = holomorphic("exp", _exp, _exp_slope, textbook.exp)
LOG = holomorphic("log", log, _log_slope, textbook.log)
SIN = holomorphic("sin", _sin, _sin_slope, textbook.sin)
COS = holomorphic("cos", _cos, _cos_slope, textbook.cos)
TANH = holomorphic("tanh", _tanh, _tanh_slope, textbook.tanh)
