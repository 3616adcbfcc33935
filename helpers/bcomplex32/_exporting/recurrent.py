"""Finds the loops that are an LSTM or a GRU, so that a target can give them its fastest form.

A loop is told by what it computes, so it may come from any version of Keras, or a SavedModel.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from .._core import internals
from .._porting.rules.node import Node
from .._porting.rules.planes import Value
from .._porting.rules.walk import Walk
from .._porting.tracing import func_graphs
from .._porting.tracing.program import read
from . import loops
from .frozen import is_known

Tensors = Sequence[tf.Tensor]

# None of these has a threshold, so two steps that agree on random values agree everywhere.
_IN_A_STEP = """AddV2 BiasAdd Const Identity MatMul Mul NoOp Placeholder Sigmoid Split StridedSlice
Sub Tanh TensorListGetItem TensorListSetItem"""
_IN_A_COUNT = {"Const", "Identity", "Less", "LogicalAnd", "Placeholder"}
_PROBED_STEPS = 3


class Layer(NamedTuple):
    """With Keras's order of gates. The state is `[h, c]` for an LSTM, and `[h]` for a GRU."""

    kernel: tf.Tensor
    recurrent_kernel: tf.Tensor
    bias: tf.Tensor
    recurrent_bias: tf.Tensor

    def steps(self, x: tf.Tensor, state: Tensors) -> tuple[tf.Tensor, Tensors]:
        """Written out, with one product for the inputs of all steps. Time is the first axis."""
        outputs = []
        for given in tf.unstack(x @ self.kernel + self.bias):
            inner = state[0] @ self.recurrent_kernel + self.recurrent_bias
            if len(state) == 2:
                i, f, c, o = tf.split(given + inner, 4, 1)
                c = tf.sigmoid(f) * state[1] + tf.sigmoid(i) * tf.tanh(c)
                state = [tf.sigmoid(o) * tf.tanh(c), c]
            else:
                z, r, _ = tf.split(given + inner, 3, 1)
                z, r, units = tf.sigmoid(z), tf.sigmoid(r), z.shape[1]
                new = tf.tanh(given[:, -units:] + r * inner[:, -units:])
                state = [z * state[0] + (1 - z) * new]
            outputs.append(state[0])
        return tf.stack(outputs), state


Form = Callable[[Layer, tf.Tensor, Tensors], tuple[tf.Tensor, Tensors]]


def replaced(form: Form, node: Node, inputs: Sequence[Value]) -> list[Value] | None:
    """The loop's results by the target's `form` of `Layer.steps`, or None for any other loop."""
    condition, body = func_graphs.function_graphs(node.op)
    if not _kinds(body) <= {*_IN_A_STEP.split()} or not _kinds(condition) <= _IN_A_COUNT:
        return None
    carried = func_graphs.carried(body)
    counters, states, written = (
        [place for place in carried if inputs[place].dtype == dtype]
        for dtype in (tf.int32, tf.float32, tf.variant)
    )
    sources = [place for place, x in enumerate(inputs) if loops.tensor_in(x) is not None]
    if len(states) not in (1, 2) or len(sources) != 1 or len(written) != 1:
        return None
    x, state = loops.tensor_in(inputs[sources[0]]), [inputs[place] for place in states]
    if any(internals.static_value(inputs[place]) != 0 for place in counters) or x.shape.rank != 3:
        return None
    with tf.init_scope():
        found = _probed(body, inputs, counters, states, sources[0], written[0])
    if not found:
        return None
    layer, keeps_all = found
    length = _length(condition, inputs)
    outputs, last = form(layer, x[:length], state)
    results = dict.fromkeys(counters, length) | dict(zip(states, last, strict=True))
    results[written[0]] = loops.as_list(outputs if keeps_all else last[0][None])
    return [results.get(place, value) for place, value in enumerate(inputs)]


def _kinds(graph: Any) -> set[str]:
    return {op.type for op in graph.get_operations()}


def _length(condition: Any, inputs: Sequence[Value]) -> Any:
    """The least of the bounds on the counters."""
    given = dict(zip(map(id, condition.inputs), inputs, strict=True))
    bounds = [op.inputs[1] for op in condition.get_operations() if op.type == "Less"]
    bounds = [given.get(id(x), tf.get_static_value(x)) for x in bounds]
    return (
        tf.reduce_min(bounds) if any(map(tf.is_symbolic_tensor, bounds)) else min(map(int, bounds))
    )


def _probed(
    body: Any, inputs: Sequence[Value], counters: list[int], states: list[int], *lists: int
) -> tuple[Layer, bool] | None:
    """The layer that a few steps on random values equal, and whether all outputs are kept."""
    (source, written), rng = lists, np.random.default_rng(0)
    widths = [loops.tensor_in(inputs[source]).shape[-1], *(inputs[p].shape[-1] for p in states)]
    if not all(widths):
        return None
    x, *start = (tf.constant(rng.normal(size=(_PROBED_STEPS, 2, n)), tf.float32) for n in widths)
    start = [each[0] for each in start]
    given = {place: value for place, value in enumerate(inputs) if is_known(value)}
    given |= {source: loops.as_list(x), written: loops.as_list(tf.zeros([len(x), *start[0].shape]))}
    given |= dict(zip(states, start, strict=True)) | {place: tf.constant(0) for place in counters}
    values = [given.get(place, tf.zeros([], tf.int32)) for place in range(len(inputs))]
    try:
        for _ in range(_PROBED_STEPS):
            values = Walk(lambda node, *x: node.copy(*x))(read(body)[0], values)
    except tf.errors.OpError:  # it reads more than a layer does
        return None
    if any(values[place] != _PROBED_STEPS for place in counters):
        return None
    kept = tf.raw_ops.TensorListStack(
        input_handle=values[written], element_shape=-1, element_dtype=tf.float32
    )
    made = (x for op in body.get_operations() for x in op.outputs)
    own = [tf.get_static_value(x) for x in made if func_graphs.is_own_constant(x)]
    for layer in _candidates([*filter(is_known, inputs), *own], *widths):
        outputs, state = layer.steps(x, start)
        if all(map(_are_close, state, [values[place] for place in states])):
            keeps_all = _are_close(kept, outputs)
            return (layer, keeps_all) if keeps_all or _are_close(kept[0], state[0]) else None
    return None


def _candidates(constants: list[Any], features: int, units: int, *cell: int) -> list[Layer]:
    width = (4 if cell else 3) * units
    floats = [tf.convert_to_tensor(x) for x in constants if x.dtype == np.float32]
    matrices = [x for x in floats if x.shape in ((features, width), (units, width))]
    biases = [x for x in floats if x.shape == (width,)] + [tf.zeros([width])] * 2
    return [
        Layer(kernel, recurrent, *both)
        for kernel, recurrent in itertools.permutations(matrices, 2)
        for both in itertools.permutations(biases[:2])
        if (len(kernel), len(recurrent)) == (features, units) and cell in ((), (units,))
    ]


def _are_close(a: tf.Tensor, b: tf.Tensor) -> bool:
    return a.shape == b.shape and np.allclose(a, b, rtol=0, atol=1e-4)
