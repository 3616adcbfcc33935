"""Reads a traced graph as a flat list of steps, with its calls inlined and its values numbered."""

import contextlib
import functools
import itertools
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

from ..._core import internals
from . import func_graphs
from .custom_gradient import CustomGradient, custom_gradient

CALLS = ("PartitionedCall", "StatefulPartitionedCall")

Key = int  # stands for one value of a program


@dataclass(eq=False)
class Step:
    """One op. A function that is called twice gives two steps for each of its ops."""

    op: tf.Operation
    inputs: list[Key]
    outputs: list[Key]
    after: list["Step"]  # its control inputs
    bodies: dict[Any, "Program"] = field(default_factory=dict)  # by graph, for control flow
    gradient: CustomGradient | None = None
    closure: list[Key] = field(default_factory=list)  # what its or its bodies' gradients also read

    @property
    def reads(self) -> list[Key]:
        return self.inputs + self.closure

    @property
    def is_loop(self) -> bool:
        return self.op.type.endswith("While")

    @property
    def is_random(self) -> bool:
        return any(attribute.name == "seed2" for attribute in self.op.op_def.attr)


@dataclass
class Program:
    inputs: list[Key]
    steps: list[Step]
    outputs: list[Key]

    def all_steps(self) -> Iterator[Step]:
        """With those of branches and loops."""
        for step in self.steps:
            yield step
            for body in step.bodies.values():
                yield from body.all_steps()

    def readers(self) -> dict[Key, list[tf.Operation]]:
        """The ops that read each value, also from inside branches and loops."""
        found: dict[Key, list[tf.Operation]] = defaultdict(list)
        for step in reversed(self.steps):
            for body in step.bodies.values():
                found |= body.readers()
                for key, own in zip(step.inputs[::-1], body.inputs[::-1], strict=False):
                    found[key] += found[own]
            for place, key in enumerate(step.inputs):
                is_passed_on = step.is_loop and step.op.inputs[place].dtype == tf.resource
                found[key] += [step.op, *(found[step.outputs[place]] if is_passed_on else [])]
        return found

    @functools.cached_property
    def last_uses(self) -> dict[Step, list[Key]]:
        """For each step, the values that nothing needs once it has run."""
        last = {key: step for step in self.steps for key in step.outputs + step.reads}
        found: dict[Step, list[Key]] = {step: [] for step in self.steps}
        for key in last.keys() - set(self.outputs):
            found[last[key]].append(key)
        return found


def read(graph: Any, is_compiled: bool = False) -> tuple[Program, list[tf.Tensor]]:
    """The program, and the tensors that it closes over. Their inputs follow the arguments'.

    A call of a compiled function stays one step, unless the whole program `is_compiled`.
    """
    reader = _Reader(is_compiled)
    program = reader.program(graph, ChainMap())
    program.inputs.extend(key for _, key in reader.free.values())
    return program, func_graphs.captures(graph) + [tensor for tensor, _ in reader.free.values()]


class _Reader:
    """A *scope* has the key of each tensor, by its id."""

    def __init__(self, is_compiled: bool) -> None:
        self.is_compiled, self.keys = is_compiled, itertools.count()
        self.free: dict[int, tuple[tf.Tensor, Key]] = {}  # only a custom gradient reads these

    def program(self, graph: Any, outer: ChainMap[int, Key]) -> Program:
        inputs = [next(self.keys) for _ in graph.inputs]
        steps, outputs = self._steps(graph, inputs, outer, [])
        return Program(inputs, needed(steps, outputs), outputs)

    def _steps(
        self, graph: Any, inputs: list[Key], outer: ChainMap[int, Key], after: list[Step]
    ) -> tuple[list[Step], list[Key]]:
        scope = outer.new_child(dict(zip(map(id, graph.inputs), inputs, strict=True)))
        scope.update({id(external): scope[id(own)] for external, own in graph.captures})
        steps: list[Step] = []
        effects: dict[tf.Operation, list[Step]] = {}
        for op in _in_order(graph.get_operations(), {tensor.op for tensor in graph.inputs}):
            given = [scope[id(tensor)] for tensor in operands(op)]
            before = after + [x for other in op.control_inputs for x in effects.get(other, [])]
            if op.type in CALLS and (self.is_compiled or not func_graphs.must_compile(op)):
                (called,) = func_graphs.function_graphs(op)
                inner, results = self._steps(called, given, scope, before)
                scope.update(zip(map(id, op.outputs), results, strict=False))
                effects[op] = [step for step in inner if step.op.op_def.is_stateful]
                steps += inner
            else:
                step = Step(op, given, [next(self.keys) for _ in op.outputs], before)
                scope.update(zip(map(id, op.outputs), step.outputs, strict=True))
                self._read_functions(step, scope)
                effects[op] = [step]
                steps.append(step)
        return steps, [scope[id(tensor)] for tensor in graph.outputs]

    def _read_functions(self, step: Step, scope: ChainMap[int, Key]) -> None:
        for graph in func_graphs.function_graphs(step.op):
            body = step.bodies[graph] = self.program(graph, scope)
            own = {*body.inputs, *(key for inner in body.steps for key in inner.outputs)}
            step.closure += [key for inner in body.steps for key in inner.closure if key not in own]
        if not step.bodies and (gradient := custom_gradient(step.op)):
            step.gradient = gradient
            step.closure = [self._key(tensor, scope) for tensor in gradient.closure]

    def _key(self, tensor: tf.Tensor, scope: ChainMap[int, Key]) -> Key:
        if id(tensor) in scope:
            return scope[id(tensor)]
        return self.free.setdefault(id(tensor), (tensor, next(self.keys)))[1]


class Writer:
    """Makes new steps for a pass, from TensorFlow ops on stand-ins for the program's values."""

    fresh = itertools.count(-1, -1)  # keys that no program has yet

    def __init__(self) -> None:
        self.graph = func_graphs.FuncGraph("new_steps")
        self.keys: dict[int, Key] = {}  # by the ids of the graph's tensors
        self.done = set[tf.Operation]()

    @contextlib.contextmanager
    def in_place_of(self, step: Step) -> Iterator[None]:
        with self.graph.as_default(), func_graphs.in_place_of(step.op), internals.stop_recording():
            yield

    def tensor(self, key: Key, spec: tf.TensorSpec) -> tf.Tensor:
        stand_in = tf.compat.v1.placeholder(spec.dtype, spec.shape)
        self.keys[id(stand_in)] = key
        return stand_in

    def steps_for(self, step: Step, results: dict[Key, tf.Tensor]) -> list[Step]:
        """Those that compute the results, and that no earlier call has returned."""
        results = {key: tf.identity(tensor) for key, tensor in results.items()}
        self.keys |= {id(tensor): key for key, tensor in results.items()}
        steps = []
        for op in _in_order((tensor.op for tensor in results.values()), self.done):
            outputs = [self.keys.setdefault(id(x), next(self.fresh)) for x in op.outputs]
            if op.type != "Placeholder":
                steps.append(Step(op, [self.keys[id(x)] for x in op.inputs], outputs, step.after))
        return steps


def squares_a_size(op: tf.Operation) -> bool:
    """Whether the op is `tf.abs(z) ** 2`, the usual loss. Its step reads z, and needs no root."""
    if op.type not in ("Square", "Pow") or op.inputs[0].op.type != "ComplexAbs":
        return False
    if op.type == "Square":
        return True
    exponent = op.inputs[1]
    is_scalar = exponent.shape.rank == 0
    return (
        is_scalar and func_graphs.is_own_constant(exponent) and tf.get_static_value(exponent) == 2
    )


def operands(op: tf.Operation) -> Iterable[tf.Tensor]:
    return op.inputs[0].op.inputs if squares_a_size(op) else op.inputs


def _in_order(ops: Iterable[tf.Operation], done: set[tf.Operation]) -> Iterator[tf.Operation]:
    """As they were made, but each after its inputs: a tape adds new inputs to an earlier loop."""
    for op in ops:
        if op not in done:
            done.add(op)
            yield from _in_order((tensor.op for tensor in op.inputs), done)
            yield op


def needed(steps: list[Step], outputs: list[Key]) -> list[Step]:
    """Those that have an effect or lead to an output, which are the ones that TensorFlow runs."""
    keys, awaited, needed = set(outputs), set(), []
    for step in reversed(steps):
        if step.op.op_def.is_stateful or step in awaited or not keys.isdisjoint(step.outputs):
            keys.update(step.reads)
            awaited.update(step.after)
            needed.append(step)
    return needed[::-1]
