"""Builds a graph again by a table of rules, and computes at once what needs no input.

A value that is known is an eager tensor, so a weight is never copied into a graph.
"""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from .._porting.rules.known_ops import Rule
from .._porting.rules.node import Node, source_of
from .._porting.rules.planes import Complex, Value
from .._porting.rules.walk import Walk, on_planes
from .._porting.tracing import func_graphs
from .._porting.tracing.program import read

_UNKNOWN = -(2**31)  # stands for a dynamic length in the `outline` of a shape
_MOVES = {"ConcatV2", "GatherV2", "Identity", "Pack", "Split", "SplitV", "StridedSlice", "Unpack"}
_REPEATS = {"BroadcastTo", "Fill", "Tile"}
_MAX_REPEATED = 2**16  # elements. A file should not store more than these of one value


class Graph:
    """What a `tf.function` does, with its calls inlined."""

    def __init__(self, function: Any) -> None:
        self.specs, self.function = function.input_signature, function.get_concrete_function()
        self.program, closure = read(self.function.graph, is_compiled=True)
        self.closure = dict(zip(self.program.inputs[len(self.specs) :], closure, strict=True))
        self.steps = [*self.program.all_steps()]
        for step in self.steps:
            step.after, step.gradient = [], None

    def run(self, rule: Rule, values: Sequence[Value]) -> dict[str, tf.Tensor]:
        """`values` are the inputs and then the closure."""
        outputs = Walk(rule)(self.program, values)
        return tf.nest.pack_sequence_as(self.function.structured_outputs, outputs)


def frozen(function: Any, rules: Mapping[str, Rule]) -> Any:
    """A `tf.function` like `function`, in which the rules have replaced their ops."""
    graph = Graph(function)

    def rule(node: Node, *inputs: Value) -> Any:
        return folded(rules.get(node.op.type, on_planes), node, *inputs)

    return tf.function(
        lambda *x: graph.run(rule, [*x, *graph.closure.values()]), graph.specs, autograph=False
    )


def place_of(op: tf.Operation) -> str:
    """The user's line. A Keras model has none of its own, but its scopes name the layer."""
    scope = func_graphs.origin_of(op).name.rpartition("/")[0]
    return source_of(op) + (f" (in {scope})" if scope else "")


def is_known(value: Value) -> bool:
    return isinstance(value, tf.Tensor) and not tf.is_symbolic_tensor(value)


def folded(rule: Rule, node: Node, *inputs: Value) -> Any:
    """The op's results if they are known, and otherwise what the rule builds."""
    if node.op.type == "Complex":  # only a port has made one, from planes that need no broadcast
        return Complex(inputs[0], 0.0 if node.op.inputs[1].op.type == "ZerosLike" else inputs[1])
    outlines = _outlines(node, inputs)
    if outlines and not any(x.dtype.is_integer and (x.numpy() == _UNKNOWN).any() for x in outlines):
        return outlines
    results = rule(node, *inputs)
    for result, outline in zip(tf.nest.flatten(results), outlines, strict=False):
        result.outline = outline
    return results


def _outlines(node: Node, inputs: Sequence[Value]) -> list[tf.Tensor]:
    """So the static lengths of a shape are known, even if it has a dynamic one too."""
    op, kind = node.op, node.op.type
    if kind == "Shape" and op.outputs[0].shape[0] is not None and tf.is_tensor(inputs[0]):
        shape = op.inputs[0].shape.merge_with(inputs[0].shape)
        with tf.init_scope():
            return [tf.constant([_UNKNOWN if n is None else n for n in shape], node["out_type"])]
    moved = len(inputs) if kind in ("ConcatV2", "Pack") else 1 if kind in _MOVES else 0
    given = [getattr(x, "outline", x) if place < moved else x for place, x in enumerate(inputs)]
    is_plain = all(x.dtype.is_numeric or x.dtype.is_bool for x in op.outputs)
    if not all(map(is_known, given)) or not is_plain or any(x.dtype.is_complex for x in op.outputs):
        return []
    if op.op_def.is_stateful or func_graphs.function_graphs(op):
        return []
    if kind in _REPEATS and (op.outputs[0].shape.num_elements() or 0) > _MAX_REPEATED:
        return []
    with tf.init_scope(), contextlib.suppress(tf.errors.OpError):  # in a branch that never runs
        return node.copy(*given)
    return []
