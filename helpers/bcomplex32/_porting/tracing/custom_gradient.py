"""Traces the gradient function of a `tf.custom_gradient`, so that it can be ported too."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from . import func_graphs


class CustomGradient(NamedTuple):
    """An op's gradient function, traced from some of the op's outputs to some of its inputs."""

    function: Callable[..., Any]
    outputs: list[int]
    inputs: list[int]
    graph: Any = None
    failure: str = ""  # why it could not be traced, which matters only once a gradient is asked for

    @property
    def closure(self) -> list[tf.Tensor]:
        """The forward values that it reads."""
        return func_graphs.captures(self.graph) if self.graph else []


def custom_gradient(op: tf.Operation) -> CustomGradient | None:
    """None if the op has its usual gradient."""
    if not hasattr(op, "bcomplex32_traced"):
        function = func_graphs.take_custom_gradient(op)
        op.bcomplex32_traced = function and traced_gradient(op, function)
    return op.bcomplex32_traced


def traced_gradient(op: tf.Operation, function: Callable[..., Any]) -> CustomGradient | None:
    used = [x for x in op.outputs if x.consumers() and func_graphs.is_inexact(x)]
    # tf.recompute_grad changes no gradient, and TensorFlow cannot trace it for a complex result.
    if not used or (op.outputs[0].dtype.is_complex and func_graphs.only_recomputes(function)):
        return None

    def gradient(*incoming: tf.Tensor) -> list[tf.Tensor | None]:
        given = dict(zip(map(id, used), incoming, strict=True))
        every = [given[id(x)] if id(x) in given else tf.zeros_like(x) for x in op.outputs]
        return [
            tf.convert_to_tensor(found) if found is not None and func_graphs.is_inexact(x) else None
            for x, found in zip(op.inputs, tf.nest.flatten(function(op, *every)), strict=True)
        ]

    outputs = [x.value_index for x in used]
    try:
        with op.graph.as_default():
            graph = func_graphs.traced(gradient, [*map(tf.TensorSpec.from_tensor, used)])
    except Exception as error:
        return CustomGradient(function, outputs, [], failure=repr(error))
    inputs = [place for place, found in enumerate(graph.structured_outputs) if found is not None]
    return CustomGradient(function, outputs, inputs, graph)
