"""Keeps long sums accurate. Added one by one in float32, 2^24 terms come out 3% too small."""

import math
from collections.abc import Iterable

import tensorflow as tf

from .target import Target

# Up to here, float32 loses at most a quarter of a bfloat16 ulp, whatever the order of the terms.
SHORT = 2**14
# XLA drifts later, but on any axis: with AVX-512, a sum of 2^25 products came out 13% off.
_SHORT_IN_XLA = 8 * SHORT


def is_long(lengths: Iterable[int | None], limit: int = SHORT) -> bool:
    """Whether a sum over axes of these lengths may have more than `limit` terms."""
    return math.prod(math.inf if n is None else n for n in lengths) > limit


def running_dtype(lengths: Iterable[int | None]) -> tf.DType:
    """The dtype for a sum whose terms may be added one by one."""
    limit = _SHORT_IN_XLA if Target.current().xla else SHORT
    return tf.float64 if is_long(lengths, limit) else tf.float32


def total(values: tf.Tensor, axes: tuple[int, ...] | None, keepdims: bool = False) -> tf.Tensor:
    """The sum of float32 values over axes that count from the front, if the rank is known."""
    rank = values.shape.rank
    is_last = axes is None or (
        rank is not None and sorted(axes) == [*range(rank - len(axes), rank)]
    )
    if is_last and not Target.current().xla:
        return tf.reduce_sum(values, axes, keepdims)  # TensorFlow adds the last axes in a tree
    if axes is None:
        dtype = running_dtype([values.shape.num_elements()])
    else:
        dtype = running_dtype(None if rank is None else values.shape[axis] for axis in axes)
    return tf.cast(tf.reduce_sum(tf.cast(values, dtype), axes, keepdims), tf.float32)
