"""Keeps Grappler and XLA from undoing a checkpoint, by saying what must be computed before what.

XLA's optimization barrier says just that. But on a CPU it is dropped early before TensorFlow 2.22,
and Grappler has none. There a value is made to depend on another by a factor of 1.
"""

import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from ..._core import internals
from ..._core.barriers import is_computed, stored
from ..._core.derivative_rules import Tensors, with_rule
from ..._core.target import Target
from ...pair import Pair


def after(tensors: Tensors, others: Tensors, first: Tensors = ()) -> tuple[Tensors, Tensors]:
    """`tensors` and `others` again, with `tensors` waiting for `others` and for `first`.

    Without it, a recomputation is merged with the forward pass, whose values are then held.
    """
    if tf.executing_eagerly():  # the copies keep apart two values that are one tensor
        return [*map(tf.identity, tensors)], others
    if _has_barrier():
        both = together([*tensors, *others, *map(_first_element, first)])
        return both[: len(tensors)], both[len(tensors) :][: len(others)]
    if not Target.current().xla:
        with tf.control_dependencies([*others, *first]):
            return [*map(tf.identity, tensors)], others
    firsts = [tf.cast(_first_element(_bits(x)), tf.float32) for x in (*others, *first)]
    always = ~tf.reduce_any(tf.concat(firsts, 0) > math.inf)
    return [x * tf.cast(always, x.dtype) for x in tensors], others


def together(tensors: Tensors) -> Tensors:
    """Has XLA finish all of these before it uses any.

    Without it, XLA puts off a weight's gradient, and holds the large values that it is made from.
    """
    if not (tensors and _has_barrier()):
        return tensors
    return with_rule(internals.optimization_barrier, lambda _, incoming: incoming, tensors)


def after_transforms(gradients: Tensors, spectra: Tensors) -> Tensors:
    """Has the gradients wait for the recomputed results of TensorFlow's own FFT kernel.

    Without it, an FFT and the gradient of another run at once. XLA on a CPU hangs in TensorFlow
    2.22 if there are as many such FFTs as threads.
    """
    if not (spectra and _has_barrier()):
        return gradients
    return after(gradients, [], spectra)[0]


def set_aside(copies: Tensors, planes: Tensors) -> tuple[Tensors, Tensors]:
    """Has the bfloat16 copies written before the forward pass goes on from the planes.

    Without it, XLA holds the planes, and rounds them only in the backward pass.
    """
    if not Target.current().xla:
        return copies, planes
    planes, copies = after(planes, _written(copies))
    return copies, planes


def pairs_written(values: Sequence[Any]) -> list[Any]:
    """Has XLA hold each pair among these, and not the float32 values that it is made from."""
    return [Pair(*_written([*x])) if isinstance(x, Pair) else x for x in values]


def _written(planes: Tensors) -> Tensors:
    if _has_barrier() or not (Target.current().xla and any(map(is_computed, planes))):
        return planes
    return with_rule(lambda x: [*map(_stored_bits, x)], lambda _, incoming: incoming, planes)


def _first_element(x: tf.Tensor) -> tf.Tensor:
    return tf.stop_gradient(tf.reshape(x, [-1])[:1])


def _has_barrier() -> bool:
    version = tuple(map(int, tf.__version__.split(".")[:2]))
    target = Target.current()
    return target.xla and (version >= (2, 22) or not target.is_cpu)


def _stored_bits(copy: tf.Tensor) -> tf.Tensor:
    return tf.bitcast(stored(_bits(copy)), tf.bfloat16)


def _bits(x: tf.Tensor) -> tf.Tensor:
    """XLA on a CPU would widen a whole bfloat16 tensor to move a part of it."""
    return tf.bitcast(x, tf.int16) if x.dtype == tf.bfloat16 else x
