"""Runs a program at once, and reuses what was built for it while later traces are the same."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ..._core import internals
from ..._core.target import Target
from ...pair import Pair
from ..rules.captures import as_value
from ..rules.known_ops import RULE_OF
from ..rules.node import Node
from ..rules.walk import KEPT_SCOPE
from ..tracing import func_graphs
from ..tracing.program import Program, Step, read

MAX_BUILT = 32  # for one ported function

# They differ between two traces of the same code.
_NAMING_ATTRIBUTES = ("_gradient_op_type", "_class")

# The rules of these ops build something cheaper for a whole number.
_INSPECTING = ("Pow", "Complex", "Fill")

Build = Callable[[Program, list[Any]], list[Any]]


class EagerRunner:
    """`build` adds a program to the current graph, and returns its outputs."""

    def __init__(self, build: Build) -> None:
        self.build = build
        self.built: dict[bytes, Any] = {}  # the most recently used comes last

    def __call__(self, graph: Any, arguments: Sequence[Any]) -> list[Any]:
        constants = _fed_constants(graph)
        program, closure = read(graph)
        # The graph's inputs are now its arguments, its captures and the constants.
        captured = len(graph.inputs) - len(arguments) - len(constants)
        given = [*arguments, *closure[:captured], *constants, *closure[captured:]]
        program, draws = _with_draws_fed(program)
        inputs = [x if isinstance(x, Pair) else as_value(x) for x in [*given, *draws]]

        leaves = tf.nest.flatten(inputs)
        specs = tf.nest.pack_sequence_as(inputs, [_spec(leaf) for leaf in leaves])
        if any(step.changed for step in program.all_steps()):  # its kernels must start afresh
            return self._built(program, specs, graph.variables)(*filter(_is_fed, leaves))
        key = _digest(program, graph, specs)
        function = self.built.pop(key, None) or self._built(program, specs, graph.variables)
        self.built[key] = function
        if len(self.built) > MAX_BUILT:
            del self.built[next(iter(self.built))]
        return function(*filter(_is_fed, leaves))

    def _built(self, program: Program, specs: Any, variables: Sequence[tf.Variable]) -> Any:
        leaves = tf.nest.flatten(specs)

        def build(*tensors: tf.Tensor) -> list[Any]:
            for variable in variables:
                func_graphs.watch_variable(variable)
            fed = iter(tensors)
            inputs = [next(fed) if isinstance(x, tf.TensorSpec) else x for x in leaves]
            return self.build(program, tf.nest.pack_sequence_as(specs, inputs))

        fed_specs = [leaf for leaf in leaves if isinstance(leaf, tf.TensorSpec)]
        return func_graphs.concrete(build, fed_specs)


def _is_fed(leaf: Any) -> bool:
    """A plane of zeros and a variable's handle are built in."""
    return tf.is_tensor(leaf) and leaf.dtype != tf.resource


def _spec(leaf: Any) -> Any:
    return tf.TensorSpec(leaf.shape, leaf.dtype) if _is_fed(leaf) else leaf


def _fed_constants(graph: Any) -> list[Any]:
    """Makes inputs of the graph's real and complex constants, and returns their values.

    So a new array or a new Python number needs no new build. A tape differentiates a graph by all
    its inputs, so they stay constants if that could fail.
    """
    if any(map(func_graphs.lacks_gradient, graph.get_operations())):
        return []
    values = []
    for tensor in (op.outputs[0] for op in graph.get_operations() if op.type == "Const"):
        dtype = tensor.dtype
        if not ((dtype.is_floating or dtype.is_complex) and func_graphs.is_own_constant(tensor)):
            continue
        value = tf.get_static_value(tensor)
        is_whole = tensor.shape.rank == 0 and value == np.round(value)
        if not (is_whole and any(user.type in _INSPECTING for user in tensor.consumers())):
            graph.inputs.append(tensor)
            is_real = dtype.is_floating
            values.append(
                tf.constant(value)
                if is_real
                else RULE_OF["Const"](Node(tensor.op, Target.current()))
            )
    return values


def _with_draws_fed(program: Program) -> tuple[Program, list[tf.Tensor]]:
    """Runs the seeded random ops now, as the original does, and makes inputs of what they draw.

    A built graph would start its own sequence again whenever it is built. So an op that cannot run
    yet, because it waits for data or is in a loop, gets a new seed and with it a new build.
    """
    drawn: dict[Step, list[tf.Tensor]] = {}
    for step in program.all_steps():
        op = step.op
        seeds = {name: op.get_attr(name) for name in ("seed", "seed2") if step.is_random}
        if not any(seeds.values()):
            continue
        if is_numbered := func_graphs.has_numbered_seed(op):
            seeds["seed2"] = tf.compat.v1.get_seed(None)[1]
        sizes = [internals.static_value(x) if x.dtype.is_integer else None for x in op.inputs]
        if step in program.steps and all(size is not None for size in sizes):
            drawn[step] = func_graphs.run_now(op, [*map(tf.constant, sizes)], **seeds)
        else:
            step.changed["seed2"] = seeds["seed2"] if is_numbered else _next(seeds)
    for loop in (step for step in program.all_steps() if step.op.type == "While"):
        if any(step.changed for body in loop.bodies.values() for step in body.all_steps()):
            loop.changed["parallel_iterations"] = 1  # or its turns would draw in any order
    inputs = program.inputs + [key for step in drawn for key in step.outputs]
    steps = [step for step in program.steps if step not in drawn]
    return Program(inputs, steps, program.outputs), tf.nest.flatten([*drawn.values()])


def _next(seeds: dict[str, int]) -> int:
    """The next number of the eager sequence that has these seeds."""
    return int(tf.raw_ops.RandomUniformInt(shape=[1], minval=1, maxval=2**31 - 1, **seeds)[0])


def _digest(program: Program, graph: Any, specs: Any) -> bytes:
    """Equal for two calls that one built function can serve."""
    inputs = tf.nest.map_structure(lambda x: id(x) if tf.is_tensor(x) else x, specs)
    # TensorFlow captures a small tensor as a constant, and the rules may read a length from it.
    lengths = [tf.get_static_value(x) for x in graph.inputs if x.dtype.is_integer]
    facts = inputs, [x is None or x.tolist() for x in lengths]
    digest = hashlib.sha256(repr([facts, internals.eager_device()]).encode())
    for part in Target.current(), *_description(program, with_gradients=True):
        digest.update(part if isinstance(part, bytes) else repr(part).encode())
    return digest.digest()


def _description(program: Program, with_gradients: bool) -> Iterator[Any]:
    """All that a build depends on. A gradient's own custom gradients count as new each time."""
    places = {step: place for place, step in enumerate(program.steps)}
    yield program.inputs, program.outputs
    for step in program.steps:
        op, after = step.op, [places.get(other) for other in step.after]
        yield op.type, op.device, KEPT_SCOPE in op.name, step.reads, step.outputs, after
        yield [tensor.shape for tensor in op.outputs]
        for name, value in sorted(op.node_def.attr.items()):
            if not (name in _NAMING_ATTRIBUTES or value.HasField("func") or value.list.func):
                yield from (name, value.SerializeToString(deterministic=True))
        for body in step.bodies.values():
            yield from _description(body, with_gradients)
        if gradient := step.gradient:
            yield gradient.outputs, gradient.inputs, gradient.failure
            if gradient.graph and with_gradients:
                yield from _description(read(gradient.graph)[0], with_gradients=False)
            elif gradient.graph:
                yield op.get_attr("_gradient_op_type")
