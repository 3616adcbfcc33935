"""Builds the steps of a program again in the current graph, from planes."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import tensorflow as tf

from ..._core.barriers import before_total
from ..._core.target import Target
from ..tracing import func_graphs
from ..tracing.custom_gradient import CustomGradient, with_gradient
from ..tracing.program import Key, Program, Step, read, squares_a_size
from .captures import as_value
from .elementary import abs2
from .known_ops import GROUPS, RULE_OF, RULES, Rule
from .node import Node
from .planes import Complex, Value, joined, split

# The name scope of an op that stays complex, with its conversions and so with its gradient.
KEPT_SCOPE = "bcomplex32_keep"

_CONVERSIONS = ("Complex", "Real", "Imag")


class Walk:
    """`build_op(node, *inputs)` gives the values of one op's outputs. It is a rule for every op."""

    def __init__(self, build_op: Rule) -> None:
        self.build_op, self.target = build_op, Target.current()
        self.values: dict[Key, Value] = {}
        self.effects: dict[Step, list[Any]] = {}

    def __call__(self, program: Program, inputs: Sequence[Any]) -> list[Value]:
        """The values of the program's outputs."""
        self.values |= zip(program.inputs, map(as_value, inputs), strict=True)
        self.build(program.steps)
        return self.of(program.outputs)

    def of(self, keys: Iterable[Key]) -> list[Value]:
        return [self.values[key] for key in keys]

    def build(self, steps: Iterable[Step]) -> None:
        """Adds the steps' outputs to `values`."""
        for step in steps:
            op = step.op
            node = Node(op, self.target, functools.partial(self.body, step), step.changed)
            before = [effect for other in step.after for effect in self.effects.get(other, [])]
            with tf.control_dependencies(before), func_graphs.in_place_of(op):
                outputs = self.build_op(node, *self.of(step.inputs))
                outputs = outputs if isinstance(outputs, list) else [outputs]
                for old, new in zip(op.outputs, outputs, strict=True):
                    for plane in filter(tf.is_symbolic_tensor, tf.nest.flatten(new)):
                        plane.set_shape(None if old.dtype == tf.resource else old.shape)
                self.values |= zip(step.outputs, outputs, strict=True)
                if step.gradient:
                    self._attach(step.gradient, step, node)
            self.effects[step] = node.effects

    def body(self, step: Step, graph: Any, inputs: Sequence[Value]) -> list[Value]:
        """The outputs of a branch, of a loop's body or of a compiled function."""
        walk = self.body_walk(step)
        walk.values = {key: self.values[key] for key in step.closure}
        return walk(step.bodies[graph], inputs)

    def body_walk(self, step: Step) -> "Walk":
        return Walk(self.build_op)

    def _attach(self, gradient: CustomGradient, step: Step, node: Node) -> None:
        """Gives the values of the step's outputs the user's gradient."""
        build_op = self.build_op

        def backward(given: list[Value]) -> list[Value]:
            if gradient.failure:
                node.refuse(f"its custom gradient cannot be traced ({gradient.failure})", "Mend it")
            program, closure = read(gradient.graph, Target.current().xla)
            return Walk(build_op)(program, [*given, *closure[len(step.closure) :]])

        outputs = [step.outputs[place] for place in gradient.outputs]
        inputs = [step.inputs[place] for place in gradient.inputs]
        marked = with_gradient(self.of(outputs), self.of(inputs), self.of(step.closure), backward)
        self.values |= zip(outputs, marked, strict=True)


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
    if op.type in ("Sum", "Mean") and op.outputs[0].shape.rank == 0:  # such as a loss
        return node.copy(before_total(inputs[0]), *inputs[1:])
    return node.copy(*inputs)


def keeping(keep: frozenset[str], node: Node, *inputs: Value) -> Any:
    """As `on_planes`, but the op types in `keep` stay on TensorFlow's complex kernels."""
    op = node.op
    by_inner_port = KEPT_SCOPE in op.name and op.type not in _CONVERSIONS
    # A complex variable can be read and written in no other dtype.
    on_variable = op.type not in RULE_OF and any(x.dtype == tf.resource for x in op.inputs)
    is_kept = op.type in keep or by_inner_port or on_variable
    is_special = is_kept and (squares_a_size(op) or func_graphs.function_graphs(op))
    if is_special or not (is_kept and is_complex(node, inputs)):
        return on_planes(node, *inputs)
    with tf.name_scope(KEPT_SCOPE):
        return [split(output) for output in node.copy(*map(joined, inputs), real=False)]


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
