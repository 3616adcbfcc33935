"""Builds the steps of a program again from planes: in the current graph, or by running them.

An eager call runs op by op, as its original does. So a tape differentiates only what the loss uses,
random ops draw the original's numbers, and nothing is left over that could grow stale.
"""

import functools
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import tensorflow as tf

from ..._core import internals
from ..._core.barriers import before_total, between_casts
from ..._core.derivative_rules import Tensors, with_rule
from ..._core.saved_products import ALL_BITS
from ..._core.target import Target
from ..._core.uses import captured_in_float32
from ..._linear.real_products import exact_product, narrow_product
from ..passes.dataflow import EMULATED, NATIVE, equation_of, rounds_to
from ..tracing import func_graphs
from ..tracing.custom_gradient import CustomGradient, traced_gradient
from ..tracing.program import CALLS, Key, Program, Step, read, squares_a_size
from .elementary import abs2
from .known_ops import GROUPS, RULE_OF, RULES, Rule
from .node import Node
from .planes import Complex, Value, as_value, joined, split, written_out

# The name scope of an op that stays complex, with its conversions and so with its gradient.
KEPT_SCOPE = "bcomplex32_keep"

_CONVERSIONS = ("Complex", "Real", "Imag")


class Walk:
    """`build_op(node, *inputs)` gives the values of one op's outputs. It is a rule for every op."""

    turns = 2**31  # of a loop, that may run at once

    def __init__(self, build_op: Rule) -> None:
        self.build_op, self.target = build_op, Target.current()
        self.settings: Hashable = build_op
        self.values: dict[Key, Value] = {}
        self.effects: dict[Step, list[Any]] = {}

    def __call__(self, program: Program, inputs: Sequence[Any]) -> list[Value]:
        """The values of the program's outputs."""
        self.values |= zip(program.inputs, map(as_value, inputs), strict=True)
        for step in program.steps:
            self.build(step)
            self.forget(program.last_uses[step])
        return self.of(program.outputs)

    def of(self, keys: Iterable[Key]) -> list[Value]:
        return [self.values[key] for key in keys]

    def forget(self, keys: Iterable[Key]) -> None:
        """An eager call would otherwise hold all its values to its end."""
        for key in keys:
            del self.values[key]

    def build(self, step: Step) -> None:
        """Adds the step's outputs to `values`."""
        op = step.op
        bodies = step.bodies.values() if op.type in CALLS else ()  # a pass may have changed them
        settings = self.settings, *(inner.op.name for body in bodies for inner in body.all_steps())
        node = Node(op, self.target, functools.partial(self.body, step), settings, self.turns)
        before = [effect for other in step.after for effect in self.effects.get(other, [])]
        with tf.control_dependencies(before), func_graphs.in_place_of(op):
            build, inputs = functools.partial(self.build_op, node), self.of(step.inputs)
            outputs = in_a_graph(build, inputs) if _is_faster_in_a_graph(step) else build(*inputs)
            outputs = outputs if isinstance(outputs, list) else [outputs]
            self.values |= zip(step.outputs, outputs, strict=True)
            if not tf.executing_eagerly():
                self.effects[step] = node.effects
                for old, new in zip(op.outputs, outputs, strict=True):
                    for plane in filter(tf.is_symbolic_tensor, tf.nest.flatten(new)):
                        plane.set_shape(None if old.dtype == tf.resource else old.shape)
            if step.gradient:
                self._attach(step.gradient, step, node)

    def body(self, step: Step, graph: Any, inputs: Sequence[Value]) -> list[Value]:
        """The outputs of a branch, of a loop's body or of a compiled function."""
        walk = self.body_walk(step)
        walk.values = {key: self.values[key] for key in step.closure}
        return walk(step.bodies[graph], inputs)

    def body_walk(self, step: Step) -> "Walk":
        return Walk(self.build_op)

    def _attach(self, gradient: CustomGradient, step: Step, node: Node) -> None:
        """Gives the values of the step's outputs the user's gradient."""
        keys = [step.outputs[place] for place in gradient.outputs]
        sources = [step.inputs[place] for place in gradient.inputs]
        groups = [[*map(written_out, self.of(group))] for group in (keys, sources, step.closure)]
        outputs, _, closure = outline = tf.nest.map_structure(lambda _: None, groups)
        build_op = self.build_op

        def rule(tensors: Tensors, incoming: Tensors) -> list[Any]:
            held = tf.nest.pack_sequence_as(outline, tensors)[2]
            program, captured = _present_gradient(gradient, node, held)
            given = [*tf.nest.pack_sequence_as(outputs, incoming), *captured]
            found = [*map(written_out, Walk(build_op)(program, given))]
            return tf.nest.flatten([outputs, found, closure])

        count = len(tf.nest.flatten(outputs))
        marked = with_rule(lambda tensors: tensors[:count], rule, tf.nest.flatten(groups))
        self.values |= zip(keys, tf.nest.pack_sequence_as(outputs, marked), strict=True)


def _is_faster_in_a_graph(step: Step) -> bool:
    """An eager loop, unless a tape must see each turn, or a new graph would repeat its draws."""
    if not (step.is_loop and tf.executing_eagerly()) or internals.is_recording():
        return False
    return not any(inner.is_random for body in step.bodies.values() for inner in body.all_steps())


def in_a_graph(build: Rule, inputs: list[Value]) -> list[Value]:
    """Runs `build` as a graph that serves this one call."""
    given = [*map(written_out, inputs)]
    function = tf.function(lambda *x: [*map(written_out, build(*x))], autograph=False)
    return function.get_concrete_function(*given)(*given)


def _present_gradient(
    earlier: CustomGradient, node: Node, held: list[Value]
) -> tuple[Program, list[Value]]:
    """Traces the user's gradient again, since it may read Python values that have changed.

    `held` has the values of what it read when the op ran. Returns the values of what it reads now.
    """
    gradient = traced_gradient(node.op, earlier.function) or earlier
    if gradient.failure:
        node.refuse(f"its custom gradient cannot be traced ({gradient.failure})", "Mend it")
    program, closure = read(gradient.graph, Target.current().xla)
    known = dict(zip(map(id, earlier.closure), held, strict=True))
    is_lost = any(tf.is_symbolic_tensor(x) and id(x) not in known for x in gradient.closure)
    if is_lost or gradient.inputs != earlier.inputs:
        node.refuse(
            "its custom gradient now uses other tensors than when the function was called",
            "Take the gradient before you change what it reads",
        )
    return program, [known.get(id(tensor), tensor) for tensor in closure]


def on_planes(node: Node, *inputs: Value) -> Any:
    """A complex op by its rule, and a real one as it is."""
    op = node.op
    if op.type in RULES["Control flow"]:
        return RULE_OF[op.type](node, *inputs)
    if func_graphs.function_graphs(op):
        node.refuse("it holds a function that cannot be rebuilt", "Call it outside bc.port")
    if squares_a_size(op):
        return abs2(*inputs)
    if is_complex(node, inputs):
        return RULE_OF[op.type](node, *inputs) if op.type in RULE_OF else _refuse(node)
    if op.type == "ReadVariableOp" and inputs[0].dtype != tf.resource:  # it was read ahead
        return captured_in_float32(inputs[0])
    if dtype := rounds_to(op):
        is_bare = EMULATED in op.name  # no bfloat16 kernel stands between its two casts
        return between_casts(tf.cast(between_casts(inputs[0], is_bare), dtype), is_bare)
    if "MatMul" in op.type and NATIVE in op.name and op.outputs[0].dtype == tf.bfloat16:
        return narrow_product(equation_of(op), *inputs)
    if "MatMul" in op.type and ALL_BITS in op.name and node.target.cuts_products:  # a pruned FFT
        return exact_product(equation_of(op), *inputs)
    if op.type in ("Sum", "Mean") and op.outputs[0].shape.rank == 0:  # such as a loss
        return node.copy(before_total(inputs[0]), *inputs[1:])
    return node.copy(*inputs)


def is_kept(keep: frozenset[str], op: tf.Operation) -> bool:
    if op.type in keep:
        return not (squares_a_size(op) or func_graphs.function_graphs(op))
    if KEPT_SCOPE in op.name:  # by a port that this one calls
        return op.type not in _CONVERSIONS
    # A complex variable can be read and written in no other dtype.
    return op.type not in RULE_OF and any(x.dtype == tf.resource for x in op.inputs)


@functools.cache
def keeping(keep: frozenset[str]) -> Rule:
    """As `on_planes`, but the op types in `keep` stay on TensorFlow's complex kernels."""

    def build_op(node: Node, *inputs: Value) -> Any:
        if not (is_kept(keep, node.op) and is_complex(node, inputs)):
            return on_planes(node, *inputs)
        with tf.name_scope(KEPT_SCOPE):
            return [split(output) for output in node.copy(*map(joined, inputs), real=False)]

    return build_op


def is_complex(node: Node, inputs: Sequence[Value]) -> bool:
    return _makes_complex(node.op) or any(isinstance(value, Complex) for value in inputs)


def _makes_complex(op: tf.Operation) -> bool:
    """A list of tensors has its dtype only in an attribute."""
    listed = [op.get_attr(a.name) for a in op.op_def.attr if a.name == "element_dtype"]
    return any(dtype.is_complex for dtype in [*listed, *(x.dtype for x in op.outputs)])


def _refuse(node: Node) -> Any:
    group = next((name for name, types in GROUPS.items() if node.op.type in types), None)
    keep = f'keep="{group}" or keep="{node.op.type}"' if group else f'keep="{node.op.type}"'
    node.refuse(
        "there is no rule for it", f"Pass {keep} to leave it on TensorFlow's complex kernel"
    )
