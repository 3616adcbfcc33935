"""Honours `tf.custom_gradient`, by porting the user's gradient function too."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from ..._core.derivative_rules import Tensors, with_rule
from ..rules.planes import Value, written_out
from . import func_graphs


class CustomGradient(NamedTuple):
    """An op's gradient function, traced from some of the op's outputs to some of its inputs."""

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
        op.bcomplex32_traced = function and _traced(op, function)
    return op.bcomplex32_traced


def with_gradient(
    outputs: Sequence[Value],
    inputs: Sequence[Value],
    closure: Sequence[Value],
    backward: Callable[[list[Value]], list[Value]],
) -> list[Value]:
    """`outputs`, whose gradient for `inputs` is `backward` of the incoming ones and the closure."""
    groups = [[*map(written_out, group)] for group in (outputs, inputs, closure)]
    outline = tf.nest.map_structure(lambda _: None, groups)
    count = len(tf.nest.flatten(groups[0]))

    def rule(tensors: Tensors, incoming: Tensors) -> list[Any]:
        held = tf.nest.pack_sequence_as(outline, tensors)[2]
        found = backward([*tf.nest.pack_sequence_as(outline[0], incoming), *held])
        return tf.nest.flatten([outline[0], [*map(written_out, found)], outline[2]])

    marked = with_rule(lambda tensors: tensors[:count], rule, tf.nest.flatten(groups))
    return tf.nest.pack_sequence_as(outline[0], marked)


def _traced(op: tf.Operation, function: Callable[..., Any]) -> CustomGradient | None:
    used = [x for x in op.outputs if x.consumers() and _is_inexact(x)]
    # tf.recompute_grad changes no gradient, and TensorFlow cannot trace it for a complex result.
    if not used or (op.outputs[0].dtype.is_complex and func_graphs.only_recomputes(function)):
        return None

    def gradient(*incoming: tf.Tensor) -> list[tf.Tensor | None]:
        given = dict(zip(map(id, used), incoming, strict=True))
        every = [given[id(x)] if id(x) in given else tf.zeros_like(x) for x in op.outputs]
        return [
            tf.convert_to_tensor(found) if found is not None and _is_inexact(x) else None
            for x, found in zip(op.inputs, tf.nest.flatten(function(op, *every)), strict=True)
        ]

    outputs = [x.value_index for x in used]
    try:
        with op.graph.as_default():
            graph = func_graphs.traced(gradient, [*map(tf.TensorSpec.from_tensor, used)])
    except Exception as error:
        return CustomGradient(outputs, [], failure=repr(error))
    inputs = [place for place, found in enumerate(graph.structured_outputs) if found is not None]
    return CustomGradient(outputs, inputs, graph)


def _is_inexact(tensor: tf.Tensor) -> bool:
    return tensor.dtype.is_floating or tensor.dtype.is_complex
