"""Attaches a derivative rule to a computation that TensorFlow should not differentiate itself."""

from collections.abc import Callable, Sequence

import tensorflow as tf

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

    @tf.custom_gradient
    def operation(*tensors: tf.Tensor) -> tuple[list[tf.Tensor], Callable[..., Tensors]]:
        outputs = forward([tf.stop_gradient(tensor) for tensor in tensors])
        return list(outputs), lambda *incoming: list(rule(tensors, incoming))

    return operation(*inputs)
