"""What the linear operations share: NumPy's axes, and one rounding around a float32 map."""

import operator
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import tensorflow as tf

from .._core import compiled
from .._core.operands import Planes
from .._core.precision import narrow, widen_operand


def apply(
    function: Callable[..., Planes],
    planes: Planes,
    *options: Hashable,
    dtype: tf.DType = tf.bfloat16,
) -> list[tf.Tensor]:
    """Rounds `function(widened planes, *options)`.

    No derivative rule is needed: TensorFlow differentiates the float32 ops, and the gradient of
    widening is the one rounding on the way back.
    """

    def rounded(tensors: Planes) -> Planes:
        return [narrow(x, dtype) for x in function([*map(widen_operand, tensors)], *options)]

    return list(compiled.run((function, options, dtype), rounded, planes))


def sizes(plane: tf.Tensor) -> list[Any]:
    """The length of each axis: an integer if it is static, and a tensor otherwise."""
    return [tf.shape(plane)[axis] if n is None else n for axis, n in enumerate(plane.shape)]


def resize(plane: tf.Tensor, axis: int, n: int) -> tf.Tensor:
    """Crops an axis to length `n`, or pads its end with zeros."""
    if plane.shape[axis] == n:
        return plane
    if plane.shape[axis] is None:  # or XLA may fail on the gradient of a slice that made it
        plane = tf.reshape(plane, sizes(plane))
    plane = plane[(*[slice(None)] * axis, slice(n))]
    shape = sizes(plane)
    paddings = [[0, n - size if place == axis else 0] for place, size in enumerate(shape)]
    # The reshape makes the length static. ForwardAccumulator fails on tf.ensure_shape in a graph.
    return tf.reshape(tf.pad(plane, paddings), [*shape[:axis], n, *shape[axis + 1 :]])


def static_integer(value: Any, name: str) -> int:
    """`value` as a Python integer, which it must be while a graph is traced."""
    known = tf.get_static_value(value) if tf.is_tensor(value) else value
    if isinstance(known, bool) or not hasattr(known, "__index__"):
        raise TypeError(f"{name} must be an integer that is known while tracing, not {value!r}")
    return operator.index(known)


def listed(values: Any) -> list[Any]:
    """The items of a sequence, an array or a tensor, or one value as a list."""
    known = tf.get_static_value(values) if tf.is_tensor(values) else None
    values = values if known is None else known
    return list(values) if np.iterable(values) and not tf.is_tensor(values) else [values]


def checked_axis(axis: Any, shape: tf.TensorShape, operation: str) -> int:
    """`axis` counted from the front, if the rank is known."""
    axis = static_integer(axis, f"{operation}: an axis")
    if shape.rank is None:
        return axis
    if not -shape.rank <= axis < shape.rank:
        raise ValueError(f"{operation}: axis {axis} is out of range for shape {shape}")
    return axis % shape.rank
