"""Short loops are written out, and their tensor lists become stacks.

The converters take a loop's list only in a few patterns, and LiteRT's only with a static batch.
"""

from typing import Any

import tensorflow as tf

from .._core import internals
from .._porting.rules import control_flow
from .._porting.rules.node import Node
from .._porting.rules.planes import Value
from .._porting.tracing import func_graphs

MAX_STEPS = 128


def loop(node: Node, *inputs: Value) -> list[Value]:
    """If the loop stays a loop, the steps that were tried lead to no output, and are dropped."""
    condition, body = (func_graphs.function_graph(node.op, node[key]) for key in ("cond", "body"))
    state = list(inputs)
    for _ in range(MAX_STEPS + 1):
        goes_on = internals.static_value(node.walk(condition, state)[0])
        if goes_on is None:
            break
        if not goes_on:
            return state
        state = [*map(_folded, node.walk(body, state))]
    return control_flow.loop(node, *inputs)


def item(node: Node, items: tf.Tensor, index: tf.Tensor, shape: tf.Tensor) -> Any:
    """What a scan or a recurrent layer reads needs no list, whatever the loop's length."""
    if items.op.type != "TensorListFromTensor":
        return node.copy(items, index, shape)
    return tf.gather(items.op.inputs[0], index)


def stack(node: Node, items: tf.Tensor, shape: tf.Tensor) -> Any:
    written: dict[int, tf.Tensor] = {}
    op = items.op
    while op.type == "TensorListSetItem" and (at := tf.get_static_value(op.inputs[1])) is not None:
        written.setdefault(int(at), op.inputs[2])
        op = op.inputs[0].op
    count = internals.static_value(op.inputs[1]) if op.type == "TensorListReserve" else None
    if not count or set(written) != set(range(count)):
        return node.copy(items, shape)
    return tf.stack([written[place] for place in range(count)])


def _folded(value: Value) -> Value:
    """A counter becomes a constant."""
    is_counter = tf.is_tensor(value) and value.dtype.is_integer and value.shape.rank == 0
    known = internals.static_value(value) if is_counter else None
    return value if known is None else tf.constant(known, value.dtype)
