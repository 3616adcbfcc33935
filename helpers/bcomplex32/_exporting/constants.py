"""Hides constants from a converter as further inputs, which the target later fills in.

The converter then cannot copy, round or fold them.
"""

import hashlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from .._porting.rules.node import Node
from .._porting.rules.planes import Value
from .._porting.tracing.func_graphs import origin_of
from . import loops
from .frozen import Graph

LARGE = 1024  # elements. LiteRT's converter quantises nothing smaller
_WEIGHTED = ("MatMul", "Conv", "GatherV2", "PyFunc")  # parts of op types. The last is `onnx.native`


class Constant(NamedTuple):
    """Its `role` is "transform", "weight", or "constant" for any other that must stay exact."""

    role: str
    values: np.ndarray
    is_in_a_loop: bool


def constants_of(graph: Graph) -> dict[int, Constant]:
    """The float32 ones, by their keys in the program."""
    known = {key: np.asarray(x) for key, x in graph.closure.items()}
    made = [step for step in graph.steps if step.op.type == "Const"]
    known |= {step.outputs[0]: np.asarray(tf.get_static_value(step.op.outputs[0])) for step in made}
    read, found = graph.program.readers(), {}
    for key, values in known.items():
        products = [op for op in read[key] if any(part in op.type for part in _WEIGHTED)]
        role = "weight" if products and values.size >= LARGE else "constant"
        role = "transform" if any("FFT" in origin_of(op).type for op in products) else role
        if values.dtype == np.float32:
            found[key] = Constant(role, values, any(op.type in loops.LOOPS for op in read[key]))
    return found


def hiding(graph: Graph, hides: Callable[[Constant], bool]) -> tuple[Any, dict[str, Constant]]:
    """A `tf.function` that takes the chosen constants last, and those by name. Equal ones merge.

    The other weights become variables, which a graph does not copy.
    """
    weights: dict[int, tf.Variable] = {}
    hidden: dict[str, Constant] = {}
    names: dict[int, str] = {}
    for key, x in constants_of(graph).items():
        if hides(x):
            digest = hashlib.sha256(np.ascontiguousarray(x.values).data)
            digest.update(repr(x.values.shape).encode())
            names[key] = f"{x.role}_{digest.hexdigest()[:16]}"
            hidden[names[key]] = x
        elif x.role == "weight" and key in graph.closure:
            weights[key] = tf.Variable(graph.closure[key])
    made = {step.op: step.outputs[0] for step in graph.steps if step.op.type == "Const"}

    def call(*tensors: tf.Tensor) -> dict[str, tf.Tensor]:
        given = dict(zip(hidden, tensors[len(graph.specs) :], strict=True))

        def rule(node: Node, *inputs: Value) -> Any:
            if made.get(node.op) in names:
                return given[names[made[node.op]]]
            if node.op.type in loops.REBUILT:
                return loops.REBUILT[node.op.type](node, *inputs)
            return node.copy(*map(_at_hand, inputs))

        values = {key: given[name] for key, name in names.items()}
        values |= {key: x.read_value() for key, x in weights.items()}
        closure = [
            values[k] if k in values else tf.constant(x.numpy()) for k, x in graph.closure.items()
        ]
        return graph.run(rule, [*tensors[: len(graph.specs)], *closure])

    specs = [tf.TensorSpec(x.values.shape, name=name) for name, x in hidden.items()]
    return tf.function(call, [*graph.specs, *specs], autograph=False), hidden


def _at_hand(x: tf.Tensor) -> tf.Tensor:
    """tf2onnx must find an axis or a shape in the loop or the branch that uses it."""
    is_outside = x.op.type == "Const" and x.graph is not tf.compat.v1.get_default_graph()
    return tf.constant(tf.get_static_value(x)) if is_outside and not x.dtype.is_floating else x
