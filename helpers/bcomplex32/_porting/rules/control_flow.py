"""Calls, branches and loops. Each is made anew around its rebuilt functions."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from ..._core import internals
from ..tracing import func_graphs
from .node import Node
from .planes import Complex, Value, written_out


def call(node: Node, *inputs: Value) -> list[Value]:
    """A function that the user asked to have compiled. Other calls were inlined when read."""
    (graph,) = func_graphs.function_graphs(node.op)
    rebuilt = functools.partial(results_of, node, graph)
    if not tf.executing_eagerly():
        return tf.function(lambda: rebuilt(inputs), autograph=False, jit_compile=True)()
    # The user's graph holds the compiled port, so that the next eager call compiles nothing.
    given = [*map(written_out, inputs)]
    key = node.settings, node.target, *((x.shape, x.dtype) for x in tf.nest.flatten(given))
    ports = graph.bcomplex32_ports = getattr(graph, "bcomplex32_ports", {})
    if key not in ports:
        compiled = tf.function(lambda *x: rebuilt(x), autograph=False, jit_compile=True)
        ports[key] = compiled.get_concrete_function(*given)
    return ports[key](*given)


def branch(node: Node, choice: tf.Tensor, *inputs: Value) -> list[Value]:
    """`tf.cond` and `tf.switch_case`."""
    two_planes: set[int] = set()

    def run(graph: Any) -> dict[str, Any]:
        results = results_of(node, graph, inputs)
        two_planes.update(i for i, value in enumerate(results) if isinstance(value, Complex))
        # An empty optional has no dtype, so one branch may not know that a variant is complex.
        both = [Complex(x, x) if tf.is_tensor(x) and x.dtype == tf.variant else x for x in results]
        return {"results": both, "done": tf.constant(True)}

    chosen = choose(node, choice, run)
    node.effects.append(chosen["done"])
    return [
        value.x if isinstance(value, Complex) and place not in two_planes else value
        for place, value in enumerate(chosen["results"])
    ]


def choose(node: Node, choice: tf.Tensor, run: Callable[[Any], Any]) -> Any:
    """What `run` gives for the graph of the chosen branch."""
    branches = [functools.partial(run, graph) for graph in func_graphs.function_graphs(node.op)]
    is_case = node.op.type.endswith("Case")
    return tf.switch_case(choice, branches) if is_case else tf.cond(choice, *branches)


def results_of(node: Node, graph: Any, inputs: Sequence[Value]) -> list[Value]:
    """A tape may have given the graph more outputs than its op has."""
    return [*map(written_out, node.walk(graph, inputs)[: len(node.op.outputs)])]


def loop(node: Node, *inputs: Value) -> list[Value]:
    """`tf.while_loop`, and with it `tf.scan` and `tf.map_fn`. Only what changes is carried."""
    condition, body = func_graphs.function_graphs(node.op)
    carried = func_graphs.carried(body)

    def with_state(state: Any) -> list[Value]:
        changed = dict(zip(carried, state, strict=True))
        return [changed.get(place, value) for place, value in enumerate(inputs)]

    def step(*state: Value) -> list[Value]:
        results = node.walk(body, with_state(state))
        return [written_out(results[place]) for place in carried]

    start = [written_out(inputs[place]) for place in carried]
    shapes = [
        tf.nest.map_structure(lambda _, shape=body.inputs[place].shape: shape, value)
        for place, value in zip(carried, start, strict=True)
    ]
    # The second input is the limit on iterations, or -1. A gradient under XLA needs it.
    limit = None if internals.static_value(node.op.inputs[1]) == -1 else inputs[1]
    end = tf.while_loop(
        lambda *state: node.walk(condition, with_state(state))[0],
        step,
        start,
        shape_invariants=shapes,
        parallel_iterations=min(node["parallel_iterations"], node.turns),
        maximum_iterations=limit,
    )
    node.effects.append(end[0])
    return with_state(end)
