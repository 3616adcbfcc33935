"""Powers: square roots, integer powers by multiplication, and any other as exp(w log z)."""

import functools

import tensorflow as tf

from ..._core.algebra import by_squaring
from ..._core.operands import Planes, Wide
from . import floats as fl
from . import real_functions as rf
from . import textbook
from .arithmetic import reciprocal
from .exponential import log
from .formula import Formula, holomorphic
from .polar import is_infinite
from .scaled import Scaled, scaled

# An exponent far outside float32's range, and far inside int32's.
_MAX_EXPONENT = 1024


def _root_parts(z: Wide) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor, tf.Tensor]:
    """sqrt z's larger component, twice its smaller one, and s and n with `|z| = s * 4**n`.

    The larger is sqrt((|x| + |z|) / 2), which cannot cancel, and their product is |y| / 2.
    """
    n = fl.halve(fl.exponent_of(fl.sorted_sizes(z.x, z.y)[0]) + 1)
    scale = fl.power_of_two(-2 * n)
    x, y = z.x * scale, z.y * scale
    size = tf.sqrt(x * x + y * y)
    large = tf.sqrt((tf.abs(x) + size) * 0.5) * fl.power_of_two(n)
    return large, tf.abs(z.y) / large, size, n


def _to_planes(z: Wide, large: tf.Tensor, small: tf.Tensor) -> Planes:
    """Left of the imaginary axis the larger component is the imaginary one. It has y's sign."""
    left = z.x < 0.0
    return tf.where(left, small, large), fl.flip_by(tf.where(left, large, small), z.y)


def _sqrt(z: Wide) -> Planes:
    """The principal square root.

    0                    -> 0
    x + inf j, for any x -> inf + inf j
    -inf + yj            -> inf j
    inf + yj             -> inf
    """
    large, twice_small, size, _ = _root_parts(z)
    small = tf.where(fl.is_inf(z.y), fl.INF, tf.where(fl.is_zero(size), 0.0, twice_small * 0.5))
    return _to_planes(z, tf.where(is_infinite(z), fl.INF, large), small)


def _rsqrt(z: Wide) -> Planes:
    """conj(sqrt z) / |z|.

    0        -> inf + NaN j, as for 1 / 0
    infinity -> 0
    """
    large, twice_small, size, n = _root_parts(z)
    # Halved last: for 0.75 + 2**-126 j, sqrt's smaller component underflows and this one does not.
    large, small = (
        tf.where(is_infinite(z), 0.0, twice * fl.power_of_two(-2 * n) / (size + size))
        for twice in (large + large, twice_small)
    )
    x, y = _to_planes(z, tf.where(fl.is_zero(size), fl.INF, large), small)
    return x, fl.flip(y)


def _sqrt_slope(z: Wide) -> list[Scaled]:
    return [scaled(*_sqrt(z)).inverse() * 0.5]


def _rsqrt_slope(z: Wide) -> list[Scaled]:
    return [scaled(*_sqrt(z)).inverse() * scaled(z.x, z.y).inverse() * -0.5]


SQRT = holomorphic("sqrt", _sqrt, _sqrt_slope, textbook.sqrt)
RSQRT = holomorphic("rsqrt", _rsqrt, _rsqrt_slope, textbook.rsqrt)


def _times_no_nan(factor: tf.Tensor, value: tf.Tensor) -> tf.Tensor:
    """As `tf.math.multiply_no_nan`: 0 times infinity or NaN is 0, so z**0 is 1 for every z."""
    return tf.where(fl.is_zero(factor), 0.0, factor * value)


def _exp_of_product(w: Wide, logarithm: Planes) -> Scaled:
    size, angle = logarithm
    if w.is_real:
        log_size, phase = _times_no_nan(w.x, size), _times_no_nan(w.x, angle)
    else:
        log_size = _times_no_nan(w.x, size) - _times_no_nan(w.y, angle)
        phase = _times_no_nan(w.x, angle) + _times_no_nan(w.y, size)
    vanishes = tf.equal(log_size, -fl.INF)
    mantissa, n = rf.exp(log_size, _MAX_EXPONENT * rf.LN2)
    mantissa = tf.where(vanishes, 0.0, tf.where(tf.equal(log_size, fl.INF), fl.INF, mantissa))
    sin, cos = rf.sin_cos(tf.where(vanishes, 0.0, phase))
    return Scaled(_times_no_nan(cos, mantissa), _times_no_nan(sin, mantissa), n)


def _pow(z: Wide, w: Wide) -> Planes:
    """exp(w log z).

    z**0, for any z -> 1
    0**w, Re w > 0  -> 0
    0**w, otherwise -> an infinity or NaN
    """
    x, y = _exp_of_product(w, log(z)).planes()
    # A real power commutes with conj, so a zero imaginary part takes its sign from both.
    return x, tf.where(fl.is_zero(z.y) & fl.is_zero(y), fl.flip_by(fl.signed_zero(z.y), w.x), y)


def _times(factor: Scaled, value: Scaled) -> Scaled:
    return (factor * value).zero_where(factor.is_zero())


def _pow_slopes(z: Wide, w: Wide) -> list[Scaled]:
    """z**(w - 1) is computed separately: dividing z**w by z would fail at the origin."""
    logarithm = log(z)
    power, lower = (_exp_of_product(v, logarithm) for v in (w, w._replace(x=w.x - 1.0)))
    return [_times(scaled(w.x, w.y), lower), _times(power, scaled(*logarithm))]


POW = holomorphic("pow", _pow, _pow_slopes, textbook.pow)


def _by_squaring(z: Wide, n: int) -> Scaled:
    """z**n for n >= 0."""
    if n == 0:
        return Scaled(tf.ones_like(z.x), tf.zeros_like(z.x), tf.zeros_like(z.x, tf.int32))
    return by_squaring(scaled(z.x, z.y), n, _in_range)


def _in_range(z: Scaled) -> Scaled:
    z = z.normalised()
    return Scaled(z.x, z.y, fl.clip(z.exponent, -_MAX_EXPONENT, _MAX_EXPONENT))


@functools.lru_cache(maxsize=256)
def integer_power(n: int) -> Formula:
    """The formula of `z**n`. Intermediate products neither round to bfloat16 nor overflow."""

    def value(z: Wide) -> Planes:
        if n == 1:
            return z.x, z.y
        if n == -1:
            return reciprocal(z)
        power = _by_squaring(z, abs(n))
        if n >= 0:
            return power.planes()
        x, y = reciprocal(Wide(power.x, power.y))
        return Scaled(x, y, -power.exponent).zero_where(is_infinite(z)).planes()

    def slope(z: Wide) -> list[Scaled]:
        power = _by_squaring(z, abs(n - 1) if n else 0)
        return [(power.inverse() if n < 0 else power) * float(n)]

    return holomorphic("pow", value, slope, textbook.integer_power(n))
