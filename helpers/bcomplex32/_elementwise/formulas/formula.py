"""What defines an elementwise operation, and its chain rule in float32 over the whole range."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import tensorflow as tf

from ..._core.operands import Planes, Wide
from . import floats as fl
from .scaled import Scaled

# (incoming gradient, *operands) -> for each operand, the planes dL/dx and dL/dy
Pullback = Callable[..., Sequence[Planes]]


class Shortcut(NamedTuple):
    """A cheaper formula with the same results, which XLA takes if every element allows it."""

    allows: Callable[..., tf.Tensor]
    value: Callable[..., Planes]


class Formula(NamedTuple):
    """An operation in float32."""

    name: str
    # (*operands) -> the result's two planes, or its one plane if it is real
    value: Callable[..., Planes]
    pullback: Pullback
    # The same gradient in differentiable ops, if `pullback` is made of others.
    textbook: Pullback | None = None
    # (incoming gradient, operands, their tangents) -> the result's tangent. It only adds speed.
    pushforward: Callable[..., Planes] | None = None
    shortcut: Shortcut | None = None
    is_cheap: bool = False  # a faster rounding pays, since it is much of the work


def grouped(planes: Planes, counts: Sequence[int]) -> list[Planes]:
    """Splits a flat list of planes into operands, which have these numbers of planes."""
    remaining = iter(planes)
    return [[next(remaining) for _ in range(count)] for count in counts]


def holomorphic(
    name: str,
    value: Callable[..., Planes],
    slopes: Callable[..., Sequence[Scaled]],
    textbook: Pullback,
) -> Formula:
    """The formula of a function with these complex derivatives, one by each operand.

    A gradient goes back as `g * conj(slope)`, and a tangent goes forward as `t * slope`. The slope
    is a Scaled number, because it can overflow where those products do not.
    """

    def pullback(g: Wide, *operands: Wide) -> list[Planes]:
        return [_times_conj_slope(g, slope, is_unused(g)) for slope in slopes(*operands)]

    def pushforward(g: Wide, operands: Sequence[Wide], tangents: Sequence[Wide]) -> Planes:
        terms = [
            _times_conj_slope(t, replace(slope, y=-slope.y), is_unused(g) | is_unused(t))
            for t, slope in zip(tangents, slopes(*operands), strict=True)
        ]
        return [tf.add_n(planes) for planes in zip(*terms, strict=True)]

    return Formula(name, value, pullback, textbook, pushforward)


def _times_conj_slope(z: Wide, slope: Scaled, unused: tf.Tensor) -> Planes:
    slope = slope.normalised()
    slope = slope.zero_where(unused & ~slope.is_finite())
    x, y = times_conj(z.x, z.y, slope.x, slope.y)
    return Scaled(x, y, slope.exponent).planes()


def times_conj(gx: tf.Tensor, gy: tf.Tensor, x: tf.Tensor, y: tf.Tensor) -> Planes:
    return gx * x + gy * y, gy * x - gx * y


def is_unused(g: Wide) -> tf.Tensor:
    """Where the incoming gradient is zero."""
    return fl.is_zero(g.x) & fl.is_zero(g.y)


def finite_where_unused(g: Wide, *factors: tf.Tensor) -> list[tf.Tensor]:
    """Zeroes infinite and NaN factors where the incoming gradient is zero.

    Masking the product instead would also erase its derivative by that gradient.
    """
    unused = is_unused(g)
    return [tf.where(unused & ~fl.is_finite(factor), 0.0, factor) for factor in factors]
