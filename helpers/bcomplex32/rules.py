"""Attaches a derivative rule to a computation that TensorFlow should not differentiate itself."""

from collections.abc import Callable, Sequence

import tensorflow as tf
from tensorflow.python.eager import record

Tensors = Sequence[tf.Tensor]


def with_rule(
    forward: Callable[[Tensors], Tensors],
    rule: Callable[[Tensors, Tensors], Tensors],
    inputs: Tensors,
) -> list[tf.Tensor]:
    """Returns `forward(inputs)`, whose gradient is `rule(inputs, incoming gradients)`.

    The rule must consist of plain differentiable ops: a SavedModel keeps one level of custom
    gradients, so a nested one would be lost at second order.
    """

    def backward(*incoming: tf.Tensor) -> list[tf.Tensor]:
        return list(rule(inputs, [tf.convert_to_tensor(gradient) for gradient in incoming]))

    @tf.custom_gradient
    def in_graph(*tensors: tf.Tensor) -> tuple[list[tf.Tensor], Callable[..., Tensors]]:
        return list(forward([tf.stop_gradient(tensor) for tensor in tensors])), backward

    # Inside a graph, ForwardAccumulator would record custom_gradient's marker op without its rule
    # and give silent zeros. So tapes and accumulators are shown the rule and nothing else.
    with record.stop_recording():
        if tf.executing_eagerly():
            outputs = [tf.identity(output) for output in forward(inputs)]
        else:
            outputs = in_graph(*inputs)
    record.record_operation("Bcomplex32Rule", outputs, list(inputs), backward)
    return outputs
