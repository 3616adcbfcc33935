"""Products along an axis. They multiply, since logarithms would lose zeros and their gradients."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from ..._core import internals
from ..._core.algebra import Complex, where
from ..._linear.linear import sizes
from .node import Node

_UNROLLED = 24  # steps


def repeat(count: Any, step: Callable[[Any, Any], Any], state: Any) -> Any:
    """Applies `step(index, state)` `count` times. A short loop is written out."""
    if isinstance(count, int) and count <= _UNROLLED:
        for index in range(count):
            state = step(index, state)
        return state
    return tf.while_loop(
        lambda *_: True,
        lambda index, state: (index + 1, step(index, state)),
        (0, state),
        maximum_iterations=count,
    )[1]


def cumprod(node: Node, z: Complex, axis: tf.Tensor) -> Complex:
    (place,) = _axes(node, axis)

    def turned(z: Complex) -> Complex:
        return z.map(lambda plane: tf.reverse(plane, [place])) if node["reverse"] else z

    z = _running_product(turned(z), place)
    return turned(_delayed(z, place, 1) if node["exclusive"] else z)


def prod(node: Node, z: Complex, axes: tf.Tensor) -> Complex:
    places = _axes(node, axes)
    for place in places:
        z = _product(z, place)
    return z if node["keep_dims"] or not places else z.map(lambda plane: tf.squeeze(plane, places))


def _axes(node: Node, axes: tf.Tensor) -> list[int]:
    known, rank = internals.static_value(node.op.inputs[1], axes), node.op.inputs[0].shape.rank
    if known is None or rank is None:
        node.refuse(
            "its axes and its input's rank must be known while tracing",
            f'Make them static, or pass keep="{node.op.type}"',
        )
    return [int(axis) % rank for axis in np.ravel(known)]


def _product(z: Complex, axis: int) -> Complex:
    """Halves a static axis until its length is 1."""
    n, z = z.any_plane.shape[axis], z.tensors()
    if n == 1:
        return z
    if not n or n % 2:
        widths = [[0, int(place == axis)] for place in range(z.x.shape.rank)]
        z = Complex(tf.pad(z.x, widths, constant_values=1), tf.pad(z.y, widths))
    if not n:
        return _running_product(z, axis).map(lambda p: p[(*[slice(None)] * axis, slice(-1, None))])
    first, second = map(Complex, *(tf.split(plane, 2, axis) for plane in z))
    return _product(first * second, axis)


def _running_product(z: Complex, axis: int) -> Complex:
    """After k steps, each element is the product of the last 2**k (Hillis and Steele)."""
    n = sizes(z.any_plane)[axis]
    if isinstance(n, int):
        steps = math.ceil(math.log2(max(n, 1)))
    else:
        steps = tf.reduce_sum(tf.cast(2 ** tf.range(31) < n, tf.int32))
    return repeat(steps, lambda k, z: z * _delayed(z, axis, 2**k), z.tensors())


def _delayed(z: Complex, axis: int, delay: Any) -> Complex:
    """Moves `z` along the axis, and lets in ones."""
    shape = sizes(z.x)
    index = tf.reshape(tf.range(shape[axis]), [-1] + [1] * (len(shape) - 1 - axis))
    return where(index < delay, 1.0, z.map(lambda plane: tf.roll(plane, delay, axis)))
