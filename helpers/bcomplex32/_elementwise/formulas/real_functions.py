"""Real float32 functions that vectorise, from polynomials and from tables of all bfloat16 values.

XLA's own sin, cos and atan2 call scalar libm on a CPU.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ..._core.barriers import fused_gather
from . import floats as fl

LN2 = math.log(2)
_LN2_HEAD = round(LN2 * 2**12) / 2**12  # so short that its multiples are exact
_INTEGER_SHIFT = 1.5 * 2**fl.FRACTION_BITS  # adding it leaves the nearest integer in the low bits

# Minimax fits with relative errors below 2**-25, lowest degree first.
# log(1 + u) = u + u*u * P(u), for 1 + u between sqrt(1/2) and sqrt(2):
_LOG1P = (
    -0.499999883,
    0.333333257,
    -0.250015831,
    0.200019747,
    -0.166090803,
    0.14181811,
    -0.132429914,
    0.129045186,
    -0.0762187093,
)
# atan t = t + t**3 * P(t*t), for t between 0 and 1:
_ATAN = (
    -0.333331527,
    0.199937728,
    -0.142110551,
    0.106660037,
    -0.0755221217,
    0.0432118343,
    -0.0163679108,
    0.00292068769,
)

RealFunction = Callable[[tf.Tensor], tf.Tensor]


def polynomial(x: tf.Tensor, coefficients: Sequence[Any]) -> tf.Tensor:
    """Estrin's scheme, lowest degree first. Horner's long chain would stall the processor."""
    terms = list(coefficients)
    joined = [x * high + low for low, high in zip(terms[::2], terms[1::2], strict=False)]
    joined += terms[2 * len(joined) :]
    return joined[0] if len(joined) == 1 else polynomial(x * x, joined)


def _taylor(degrees: range, sign: int = 1) -> list[float]:
    return [sign**index / math.factorial(degree) for index, degree in enumerate(degrees)]


def at_most(x: tf.Tensor, limit: float) -> tf.Tensor:
    """A minimum that keeps NaN on every device."""
    return tf.where(x > limit, limit, x)


def _reduced_exp(x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """cosh r, sinh r and n, where `x = n ln 2 + r` and `|r| <= ln(2)/2`."""
    shifted = x * (1 / LN2) + _INTEGER_SHIFT
    n = fl.to_bits(shifted) - int(np.float32(_INTEGER_SHIFT).view(np.int32))
    count = tf.cast(n, tf.float32)
    r = (x - count * _LN2_HEAD) - count * (LN2 - _LN2_HEAD)
    square = r * r
    return (
        polynomial(square, _taylor(range(0, 8, 2))),
        r * polynomial(square, _taylor(range(1, 9, 2))),
        n,
    )


def exp(x: tf.Tensor, limit: float) -> tuple[tf.Tensor, tf.Tensor]:
    """m and n with `e**x = m * 2**n` and m near 1, for `x` clipped to `-limit..limit`."""
    even, odd, n = _reduced_exp(tf.where(x < -limit, -limit, at_most(x, limit)))
    return even + odd, n


def sinh_cosh(x: tf.Tensor, limit: float) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """s, c and n with `sinh x = s * 2**n` and `cosh x = c * 2**n`, for `|x|` up to `limit`."""
    even, odd, n = _reduced_exp(at_most(tf.abs(x), limit))
    # Grouped so that n = 0 leaves sinh r alone, with no cancellation of e**r and e**-r.
    ratio = fl.power_of_two(tf.maximum(-2 * n, -fl.BIAS))
    less, more = 1.0 - ratio, 1.0 + ratio
    return fl.flip_by(even * less + odd * more, x), even * more + odd * less, n - 1


def log1p(u: tf.Tensor) -> tf.Tensor:
    """log(1 + u), for `1 + u` between sqrt(1/2) and sqrt(2)."""
    return u + u * u * polynomial(u, _LOG1P)


def atan2(y: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    large, small = fl.sorted_sizes(x, y)
    t = tf.where(fl.is_zero(large), 0.0, tf.where(tf.equal(small, large), 1.0, small / large))
    angle = t + t * t * t * polynomial(t * t, _ATAN)
    angle = tf.where(tf.abs(y) > tf.abs(x), math.pi / 2 - angle, angle)
    return fl.flip_by(tf.where(fl.is_negative(x), math.pi - angle, angle), y)


def sin_cos(x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """sin and cos of an angle that already carries a rounding error, to within that error."""
    quarters = x * (2 / math.pi)
    whole = tf.round(quarters)
    return sin_cos_of_quarters(whole, quarters - whole)


def sin_cos_of_quarters(whole: tf.Tensor, rest: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """sin and cos of `whole + rest` quarter turns, where `rest` is between -1/2 and 1/2."""
    r = rest * (math.pi / 2)
    square = r * r
    sin = r * polynomial(square, _taylor(range(1, 11, 2), -1))
    cos = polynomial(square, _taylor(range(0, 10, 2), -1))
    quadrant = whole - 4.0 * tf.floor(whole * 0.25)
    odd = tf.equal(quadrant, 1.0) | tf.equal(quadrant, 3.0)
    sin, cos = tf.where(odd, cos, sin), tf.where(odd, fl.flip(sin), cos)
    opposite = quadrant >= 2.0
    return tf.where(opposite, fl.flip(sin), sin), tf.where(opposite, fl.flip(cos), cos)


def look_up(function: RealFunction, x: tf.Tensor, is_bf16: bool) -> tf.Tensor:
    """`function(x)`. It is tabulated in float64, and called as it is for a float32 operand."""
    if not is_bf16:
        return function(x)
    index = tf.bitcast(tf.bitwise.right_shift(tf.bitcast(x, tf.uint32), 16), tf.int32)
    return fused_gather(tf.gather(_table_in_this_graph(function), index), index)


@functools.cache
def table(function: RealFunction) -> tf.Tensor:
    """`function` at all 65,536 bfloat16 values, in the order of their bits."""
    with tf.init_scope(), tf.device("/CPU:0"):
        inputs = tf.cast(fl.from_bits(tf.bitwise.left_shift(tf.range(2**16), 16)), tf.float64)
        return tf.cast(function(inputs), tf.float32)


def _table_in_this_graph(function: RealFunction) -> tf.Tensor:
    if tf.executing_eagerly():
        return table(function)
    # One constant of 256 KiB for each graph, however many operations read it.
    graph = tf.compat.v1.get_default_graph()
    tables = graph.bcomplex32_tables = getattr(graph, "bcomplex32_tables", {})
    if function not in tables:
        with tf.control_dependencies(None):
            tables[function] = tf.constant(table(function).numpy(), name="table")
    return tables[function]
