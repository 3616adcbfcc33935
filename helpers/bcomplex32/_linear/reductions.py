"""Sums. Each accumulates in float32 or more, and rounds once. In bfloat16, 256 + 1 is 256."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from .._core import accumulate
from .._core.convert import both_planes
from .._core.docstrings import documented
from .._core.operands import Planes, operand_planes
from ..pair import Pair
from . import linear

Axes = tuple[int, ...] | None

# No tensor has 2^64 elements, so terms that are scaled by this cannot overflow their sum.
_HEADROOM = 2.0**-64

_reduction = documented(
    "A Pair, added up in float32 or wider and rounded once.",
    axis="One axis, several, or None for all. It must be known while tracing.",
    keepdims="Whether those axes stay, with length 1.",
)


@_reduction
def sum(z: Any, axis: int | Sequence[int] | None = None, *, keepdims: bool = False) -> Pair:
    """Adds up elements along axes, as `np.sum` does.

    Do not use Python's own `sum(z)`: a Pair is a tuple, so that adds the real part to the imaginary
    part.

    Example:
        >>> bc.sum(bc.as_pair(np.full((1000, 2), 1 + 2j)), axis=0)
        Pair([1000.+2000.j, 1000.+2000.j], shape=(2,))
    """
    return _reduce("sum", _sum, z, axis, keepdims)


@_reduction
def mean(z: Any, axis: int | Sequence[int] | None = None, *, keepdims: bool = False) -> Pair:
    """Averages elements along axes, as `np.mean` does.

    The mean is finite even where the sum would overflow. The mean of no elements is NaN.

    Example:
        >>> bc.mean(bc.as_pair([1 + 2j, 3j]))
        Pair(0.5+2.5j, shape=())
    """
    return _reduce("mean", _mean, z, axis, keepdims)


def cumsum(z: Any, axis: int | None = None) -> Pair:
    """Computes the running sum along an axis, as `np.cumsum` does.

    Args:
        z: A Pair, a number, a NumPy array or a real tensor.
        axis: The axis. The default, None, flattens `z` first, unlike `tf.cumsum`.

    Returns:
        A Pair. Each partial sum is rounded once, from a total in float32 or wider.

    Example:
        >>> bc.cumsum(bc.as_pair([1, 1j, 2]))
        Pair([1.+0.j, 1.+1.j, 3.+1.j], shape=(3,))
    """
    with tf.name_scope("cumsum"):
        planes = operand_planes(z, "cumsum: z")
        if axis is None or planes[0].shape.rank == 0:
            planes, axis = [tf.reshape(plane, [-1]) for plane in planes], axis or 0
        axis = linear.checked_axis(axis, planes[0].shape, "cumsum")
        return Pair(*both_planes(linear.apply(_cumsum, planes, axis)))


def _reduce(name: str, function: Callable[..., Planes], z: Any, axis: Any, keepdims: bool) -> Pair:
    with tf.name_scope(name):
        planes = operand_planes(z, f"{name}: z")
        axes: Axes = None
        shape = planes[0].shape
        is_scalars_axis = shape.rank == 0 and linear.listed(axis) in ([0], [-1])  # NumPy allows it
        if axis is not None and not is_scalars_axis:
            axes = tuple(linear.checked_axis(each, shape, name) for each in linear.listed(axis))
            if len(set(axes)) < len(axes):
                raise ValueError(f"{name}: axis {axis} names one axis twice")
        return Pair(*both_planes(linear.apply(function, planes, axes, bool(keepdims))))


def _sum(planes: Planes, axes: Axes, keepdims: bool) -> Planes:
    return [accumulate.total(plane, axes, keepdims) for plane in planes]


def _mean(planes: Planes, axes: Axes, keepdims: bool) -> Planes:
    sizes = tf.shape(planes[0], tf.int64)
    if axes is not None:
        sizes = tf.gather(sizes, tf.constant(axes, tf.int32) % tf.maximum(tf.size(sizes), 1))
    count = tf.cast(tf.reduce_prod(sizes), tf.float32)
    totals = _sum(planes, axes, keepdims)
    # Scaling first saves the mean of [3e38, 3e38], but would flush that of [1e-30, 1e-30].
    scaled = _sum([plane * _HEADROOM for plane in planes], axes, keepdims)
    return [
        tf.where(tf.math.is_finite(total), total / count, small / (count * _HEADROOM))
        for total, small in zip(totals, scaled, strict=True)
    ]


def _cumsum(planes: Planes, axis: int) -> Planes:
    dtype = accumulate.running_dtype([planes[0].shape[axis]])
    return [tf.cast(tf.cumsum(tf.cast(plane, dtype), axis), tf.float32) for plane in planes]
