"""Identity functions that keep Grappler or XLA from making a harmful optimisation."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from . import internals
from .derivative_rules import with_rule
from .target import Target

_SIGN_BIT = -(2**31)
_SOURCES = ("Const", "Placeholder", "ReadVariableOp")


def is_computed(x: tf.Tensor) -> bool:
    """Whether the graph computes `x`, rather than reading it from memory."""
    return tf.is_symbolic_tensor(x) and x.op.type not in _SOURCES


def opaque(x: tf.Tensor) -> tf.Tensor:
    """Hides that `x` is a constant.

    Without it, Grappler folds `y * 0` to +0, which is wrong for a negative, infinite or NaN `y`.
    """
    if tf.executing_eagerly():
        return x
    return tf.raw_ops.PlaceholderWithDefault(input=x, shape=x.shape)


def twin(x: tf.Tensor) -> tf.Tensor:
    """A copy of a float32 tensor, made by flipping its sign twice.

    XLA on a CPU makes one loop for each plane of a result. Without a copy for the second plane, it
    computes what the two share in a third loop and writes that to memory, which is slower than
    computing it twice.
    """
    for _ in range(2):
        x = tf.bitcast(tf.bitcast(x, tf.int32) ^ _SIGN_BIT, tf.float32)
    return x


def before_total(x: tf.Tensor) -> tf.Tensor:
    """Keeps XLA on a CPU from handing the last ops before a sum to the library that adds up.

    Without it, TensorFlow 2.22 stores their operands and most values that lead to those, where a
    gradient would otherwise compute them again within its own loop.
    """
    if x.dtype != tf.float32 or not Target.current().xla_here_only:
        return x
    return with_rule(lambda inputs: [twin(*inputs)], lambda _, incoming: incoming, [x])[0]


def fused_gather(entries: tf.Tensor, index: tf.Tensor) -> tf.Tensor:
    """The float32 `entries`, gathered at a 16-bit `index`, ORed with a zero that XLA cannot fold.

    The OR is then the gather's only user. Without it, XLA writes the gather's result to memory.
    """
    bits = tf.bitcast(entries, tf.int32) | tf.bitwise.right_shift(index, 16)
    return tf.bitcast(bits, tf.float32)


def stored(x: tf.Tensor) -> tf.Tensor:
    """Has XLA on a CPU write `x` to memory, by adding -0 to two elements: it fuses no such scatter.

    Without it, XLA fuses the reversals of an inverse real FFT into a loop that does not vectorise.
    """
    if not Target.current().xla_on_cpu:
        return x
    places = tf.range(tf.minimum(tf.size(x), 2))
    zeros = tf.fill(tf.shape(places), np.array(-0.0).astype(x.dtype.as_numpy_dtype))
    flat = tf.tensor_scatter_nd_add(tf.reshape(x, [-1]), places[:, None], zeros)
    return tf.reshape(flat, tf.shape(x))


def gradients_apart(planes: Sequence[tf.Tensor]) -> Sequence[tf.Tensor]:
    """Has XLA on a CPU store the gradients of computed planes, which may be parts of one tensor.

    Without it, the op that joins those gradients draws their whole computation into its own loop.
    TensorFlow 2.21 then evaluates a value that both planes need once for each path that leads to
    it, which takes a hundred times as long after a few operations.
    """
    if not (Target.current().xla_on_cpu and all(map(is_computed, planes))):
        return planes
    return with_rule(list, lambda _, incoming: [*map(stored, incoming)], planes)


def between_casts(x: tf.Tensor, before_a_sum: bool = False) -> tf.Tensor:
    """Selects a bfloat16 tensor by a condition that always holds, where a GPU may compile it.

    Without it, XLA on a GPU drops a cast to bfloat16 that a cast back follows, and so the rounding.
    So does the library that adds up on a CPU, from TensorFlow 2.22 on. A bitcast would stop that
    too, but has no gradient.
    """
    target = Target.current()
    if x.dtype != tf.bfloat16 or not target.xla or (target.xla_here_only and not before_a_sum):
        return x
    return tf.where(_opaque_true()(), x, tf.zeros((), x.dtype))


@functools.cache
def _opaque_true() -> Callable[[], tf.Tensor]:
    # Compiled by itself, because tf.vectorized_map runs a compiled function's ops uncompiled.
    return tf.function(
        lambda: internals.optimization_barrier([tf.constant(True)])[0],
        jit_compile=True,
        autograph=False,
    ).get_concrete_function()
