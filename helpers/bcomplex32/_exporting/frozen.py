"""Builds a ported graph again, with constants for its weights and stand-ins for missing ops."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from .._porting.rules.known_ops import RULES, Rule
from .._porting.rules.node import Node
from .._porting.rules.planes import Complex, Value
from .._porting.rules.walk import Walk, on_planes
from .._porting.tracing.program import read
from . import ExportError

# A variable's value stands in the place of its handle. A file asserts and prints nothing.
_WITHOUT_STATE: dict[str, Rule] = {
    "ReadVariableOp": lambda _, value: value,
    "ResourceGather": lambda node, value, at: _each(
        value, tf.gather, at, batch_dims=node["batch_dims"]
    ),
    "ResourceGatherNd": lambda _, value, at: _each(value, tf.gather_nd, at),
    "VariableShape": lambda node, value: tf.shape(tf.nest.flatten(value)[0], node["out_type"]),
    "DeepCopy": lambda _, value: value,
    "CheckNumerics": lambda _, value: value,
    "Assert": lambda *_: [],
    "PrintV2": lambda *_: [],
}


def frozen(function: Any, stand_ins: Mapping[str, Rule]) -> Any:
    """A `tf.function` like `function`, with no state and no complex op."""
    rebuilt = functools.partial(_rebuilt, function.get_concrete_function(), stand_ins)
    return tf.function(rebuilt, function.input_signature, autograph=False)


def ops_of(function: Any) -> list[tf.Operation]:
    """With those of its calls, branches and loops."""
    return [step.op for step in read(function.get_concrete_function().graph, True)[0].all_steps()]


def _rebuilt(function: Any, stand_ins: Mapping[str, Rule], *inputs: tf.Tensor) -> Any:
    program, closure = read(function.graph, is_compiled=True)  # which inlines every call
    variables = {id(variable.handle): variable for variable in function.variables}
    for step in program.all_steps():
        step.after, step.gradient = [], None
    constants = [_constant(variables.get(id(tensor), tensor)) for tensor in closure]
    outputs = Walk(functools.partial(_frozen_op, stand_ins))(program, [*inputs, *constants])
    return tf.nest.pack_sequence_as(function.structured_outputs, outputs)


def _constant(tensor: Any) -> Value:
    if tensor.dtype == tf.resource:
        return tensor  # such as a lookup table, whose ops are refused
    with tf.init_scope():
        values = np.asarray(tensor)
    if np.iscomplexobj(values):
        return Complex(tf.constant(values.real), tf.constant(values.imag))
    return tf.constant(values)


def _each(value: Value, function: Any, *args: Any, **kwargs: Any) -> Value:
    return tf.nest.map_structure(lambda plane: function(plane, *args, **kwargs), value)


def _frozen_op(stand_ins: Mapping[str, Rule], node: Node, *inputs: Value) -> Any:
    kind = node.op.type
    if kind in _WITHOUT_STATE:
        return _WITHOUT_STATE[kind](node, *inputs)
    if node.op.op_def.is_stateful and kind not in RULES["Control flow"]:
        raise ExportError(
            f"{kind} at {node.source} is random or has state, which a frozen file cannot "
            "reproduce. Make that value an argument"
        )
    if kind in stand_ins and not any(isinstance(value, Complex) for value in inputs):
        return stand_ins[kind](node, *inputs)
    return on_planes(node, *inputs)
