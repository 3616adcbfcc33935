"""Loops and branches. A short loop is written out, and a tensor list becomes a tensor.

The converters take a loop's list only in a few patterns, and LiteRT's only with a static batch.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from .._core import internals
from .._linear.linear import sizes
from .._porting.rules import control_flow
from .._porting.rules.known_ops import Rule
from .._porting.rules.node import Node
from .._porting.rules.planes import Value, written_out
from .._porting.tracing import func_graphs

MAX_STEPS = 128
LOOPS = ("While", "StatelessWhile")


@dataclass
class Cell:
    """Stands for the handle of a variable that the model assigns, and holds its present value."""

    value: Value
    dtype: tf.DType = tf.resource


def as_list(x: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.TensorListFromTensor(tensor=x, element_shape=-1)


def tensor_in(items: Value) -> Any:
    """What a list was made from, or None."""
    is_made = tf.is_symbolic_tensor(items) and items.op.type == "TensorListFromTensor"
    return items.op.inputs[0] if is_made else None


def rolled(node: Node, *inputs: Value) -> list[Value]:
    """Carries a cell as its value, and a list as its tensor.

    The condition already holds the limit on iterations, whose dtype tf2onnx would get wrong.
    """
    condition, body = func_graphs.function_graphs(node.op)
    cells = [place for place, x in enumerate(inputs) if isinstance(x, Cell)]
    is_counted = condition.inputs[0].consumers() or node.op.outputs[0].consumers()
    carried = sorted({*func_graphs.carried(body), *cells} - (set() if is_counted else {0}))
    lists = [place for place in carried if tensor_in(inputs[place]) is not None]

    def packed(values: Sequence[Value]) -> list[Value]:
        inner = {p: values[p].value for p in cells} | {p: tensor_in(values[p]) for p in lists}
        return [written_out(inner.get(place, values[place])) for place in carried]

    def unpacked(state: Sequence[Value]) -> list[Value]:
        values = dict(enumerate(inputs)) | dict(zip(carried, state, strict=True))
        for place in cells:
            inputs[place].value, values[place] = values[place], inputs[place]
        return [as_list(x) if place in lists else x for place, x in values.items()]

    def shapes(place: int, value: Value) -> Any:
        is_own = place in cells or place in lists
        return tf.nest.map_structure(lambda x: (x if is_own else body.inputs[place]).shape, value)

    start = packed(inputs)
    end = tf.while_loop(
        lambda *state: node.walk(condition, unpacked(state))[0],
        lambda *state: packed(node.walk(body, unpacked(state))),
        start,
        [*map(shapes, carried, start)],
    )
    return unpacked(end)


def _branch(node: Node, choice: tf.Tensor, *inputs: Value) -> list[Value]:
    """Each branch starts from the cells' earlier values, and also returns their later ones."""
    cells = [x for x in inputs if isinstance(x, Cell)]
    before = [cell.value for cell in cells]

    def fill(values: Sequence[Value]) -> None:
        for cell, value in zip(cells, values, strict=False):
            cell.value = value

    def run(graph: Any) -> list[Value]:
        fill(before)
        results = control_flow.results_of(node, graph, inputs)
        return [*(cell.value for cell in cells), *results, tf.constant(0)]

    chosen = control_flow.choose(node, choice, run)
    fill(chosen)
    return chosen[len(cells) : -1]


REBUILT: dict[str, Rule] = {
    **dict.fromkeys(LOOPS, rolled),
    **dict.fromkeys(["If", "StatelessIf", "Case", "StatelessCase"], _branch),
}


def unrolled(node: Node, *inputs: Value, appends: bool) -> list[Value]:
    """If the loop stays a loop, the steps that were tried lead to no output, and are dropped.

    With `appends`, the converter is left each list that is filled from its start.
    """
    condition, body = func_graphs.function_graphs(node.op)
    state = list(inputs)
    for _ in range(MAX_STEPS + 1):
        goes_on = internals.static_value(node.walk(condition, state)[0])
        if goes_on is None:
            break
        if not goes_on:
            return state
        state = node.walk(body, state)

    def with_room(items: Value, after: Value) -> Value:
        kinds = [x.op.type for x in (items, after) if tf.is_symbolic_tensor(x)]
        if kinds == ["TensorListSetItem"] * 2:  # a scan writes its first item before the loop
            earlier, index, item = items.op.inputs
            whole = tensor_in(with_room(earlier, after))
            return as_list(tf.tensor_scatter_nd_update(whole, [[index]], item[None]))
        if kinds != ["TensorListReserve", "TensorListSetItem"]:
            return items
        first, index, item = after.op.inputs
        if appends and first is items and internals.static_value(index) == 0:
            return items
        return as_list(tf.zeros([items.op.inputs[1], *sizes(item)], item.dtype))

    return rolled(node, *map(with_room, inputs, node.walk(body, inputs)))


def item(node: Node, items: tf.Tensor, index: tf.Tensor, shape: tf.Tensor) -> Any:
    whole = tensor_in(items)
    return node.copy(items, index, shape) if whole is None else tf.gather(whole, index)


def writing(write: Callable[[tf.Tensor, tf.Tensor, tf.Tensor], tf.Tensor]) -> Rule:
    """The rule for TensorListSetItem, from a function of a tensor, an index and a block of rows."""

    def rule(node: Node, items: tf.Tensor, index: tf.Tensor, item: tf.Tensor) -> Any:
        if (whole := tensor_in(items)) is None:
            return node.copy(items, index, item)
        return as_list(write(whole, index, item[None]))

    return rule


def stack(node: Node, items: tf.Tensor, shape: tf.Tensor) -> Any:
    if (whole := tensor_in(items)) is not None:
        return whole
    written: dict[int, tf.Tensor] = {}
    op = items.op
    while op.type == "TensorListSetItem" and (at := tf.get_static_value(op.inputs[1])) is not None:
        written.setdefault(int(at), op.inputs[2])
        op = op.inputs[0].op
    count = internals.static_value(op.inputs[1]) if op.type == "TensorListReserve" else None
    if not count or set(written) != set(range(count)):
        return node.copy(items, shape)
    return tf.stack([written[place] for place in range(count)])
