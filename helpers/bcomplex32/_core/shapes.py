"""Shape checks and broadcasting. A check runs while tracing if it can, and else at run time."""

import functools
from collections.abc import Mapping

import tensorflow as tf

from . import accumulate
from .target import Target


def require_equal_shapes(planes: Mapping[str, tf.Tensor], strict: bool = False) -> list[tf.Tensor]:
    """Returns the named planes, guarded so that unequal shapes fail and never broadcast.

    XLA cannot compare data-dependent sizes, as after a mask. With `strict`, those do not compile.
    """
    named = list(planes.items())
    for position, (name, plane) in enumerate(named):
        for earlier_name, earlier in named[:position]:
            if not plane.shape.is_compatible_with(earlier.shape):
                raise ValueError(
                    f"{name} has shape {plane.shape}, but {earlier_name} has shape "
                    f"{earlier.shape}: these planes must have equal shapes"
                )
    tensors = list(planes.values())
    if all(plane.shape.is_fully_defined() for plane in tensors):
        return tensors

    shapes = {name: tf.shape(plane) for name, plane in named}
    (first_name, first), *others = shapes.items()
    assertions = [
        tf.debugging.Assert(
            _same_shape(shape, first),
            [f"{name} has shape", shape, f"but {first_name} has shape", first],
            summarize=32,
        )
        for name, shape in others
    ]
    # XLA drops Assert, but will not join unequal shapes. Empty tensors cost nothing.
    with tf.control_dependencies(assertions):
        empties = [tf.zeros(tf.concat([shape, [0]], 0)) for shape in shapes.values()]
        guard = (tf.stack if strict else tf.add_n)(empties, name="planes_must_have_equal_shapes")
    with tf.control_dependencies([*assertions, guard]):
        return [tf.identity(plane) for plane in tensors]


def _same_shape(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    # Joining them both ways gives equal lengths to compare, even if the ranks differ.
    joined = tf.equal(tf.concat([a, [-1], b], 0), tf.concat([b, [-1], a], 0))
    return tf.reduce_all(joined)


def require_broadcastable(operation: str, shapes: list[tf.TensorShape]) -> None:
    """Refuses static shapes that NumPy would not broadcast. The kernels refuse dynamic ones."""
    for position, shape in enumerate(shapes):
        for earlier in shapes[:position]:
            try:
                tf.broadcast_static_shape(earlier, shape)
            except ValueError:
                raise ValueError(
                    f"{operation}: shapes {earlier} and {shape} do not broadcast together"
                ) from None


def sum_to_shape(gradient: tf.Tensor, operand: tf.Tensor) -> tf.Tensor:
    """Sums a gradient over the axes along which `operand` was broadcast."""
    if operand.shape.is_fully_defined() and operand.shape == gradient.shape:
        return gradient
    shape = tf.shape(operand)
    if operand.shape.is_fully_defined() and gradient.shape.rank is not None:
        padded = [1] * (gradient.shape.rank - operand.shape.rank) + operand.shape.as_list()
        axes = tuple(axis for axis, n in enumerate(padded) if n == 1)
        return tf.reshape(accumulate.total(gradient, axes), shape)
    axes, _ = tf.raw_ops.BroadcastGradientArgs(s0=shape, s1=tf.shape(gradient))
    total = tf.reduce_sum(tf.cast(gradient, accumulate.running_dtype([None])), axes)
    return tf.reshape(tf.cast(total, gradient.dtype), shape)


def may_drift(own: tf.TensorShape, full: tf.TensorShape) -> bool:
    """Whether broadcasting `own` to `full` gives a gradient that is too long a sum for float32."""
    if own.rank is None or full.rank is None:
        return False
    if own.num_elements() == 1 and not Target.current().xla:
        return False  # TensorFlow adds a sum over all axes in a tree
    padded = [1] * (full.rank - own.rank) + own.as_list()
    lengths = [n for size, n in zip(padded, full, strict=True) if size == 1]
    return accumulate.running_dtype(lengths) == tf.float64


def broadcast_against(values: tf.Tensor, *others: tf.Tensor) -> tf.Tensor:
    """Broadcasts values against other tensors, so that the gradient's sum does not drift."""
    full = functools.reduce(tf.broadcast_static_shape, [x.shape for x in (values, *others)])
    shape = functools.reduce(tf.broadcast_dynamic_shape, map(tf.shape, (values, *others)))
    dtype = (
        tf.float64 if values.dtype == tf.float32 and may_drift(values.shape, full) else values.dtype
    )
    return tf.cast(tf.broadcast_to(tf.cast(values, dtype), shape), values.dtype)
