"""Brings a Pair or a tensor onto planes, so that its gradient finds the way back."""

from typing import Any

import tensorflow as tf

from ..._core import internals
from ..._core.precision import widen_argument
from ..._core.uses import captured_in_float32
from ...pair import Pair
from ..tracing import func_graphs
from .planes import Complex, Value, split


def as_value(given: Any) -> Value:
    """What the rules see of an argument, or of a tensor that the function closes over."""
    if isinstance(given, Pair):
        # Going back, the reshape adds up a gather's repeated rows before they are rounded, and
        # `identity_n` gives an unused plane zeros in place of None.
        wide = [widen_argument(plane) for plane in given]
        return Complex(*tf.identity_n([tf.reshape(plane, tf.shape(plane)) for plane in wide]))
    if isinstance(given, Complex):
        return given
    if tf.executing_eagerly() or tf.is_symbolic_tensor(given) or not given.dtype.is_complex:
        return split(captured_in_float32(given))
    return _split_outside(given)


def _split_outside(tensor: tf.Tensor) -> Complex:
    """Splits an eager tensor once, so that the graph holds only its planes.

    A tape may watch the tensor now, or in any later call of the graph. Each is told of the split.
    """
    with tf.init_scope():
        planes = split(tensor)

    def joined(x: tf.Tensor, y: tf.Tensor) -> list[tf.Tensor]:
        return [tf.complex(tf.convert_to_tensor(x), tf.convert_to_tensor(y))]

    func_graphs.now_and_on_each_call(
        lambda: internals.record_operation("Bcomplex32Split", [*planes], [tensor], joined)
    )
    return planes
