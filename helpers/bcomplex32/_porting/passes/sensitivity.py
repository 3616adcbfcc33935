"""Finds the values that must not be rounded, because what follows would magnify the error."""

from collections.abc import Callable

import tensorflow as tf

from ..tracing.func_graphs import carried, is_inexact
from ..tracing.program import Key, Program, Step
from .dataflow import FREE, has_gradient, is_heavy, op_types

# The error of their result grows with the size of their operand, and not with its relative error.
_OF_A_PHASE = op_types("Cos Cosh Exp Expm1 FloorMod Mod Sin Sinh Tan")
_BOUNDED = op_types(
    """Acos Angle Asin Atan Atan2 Cos Erf OnesLike Relu6 Sigmoid Sign Sin Softmax Softsign Tanh
    ZerosLike"""
)
# They multiply an error by the matrix's condition, and a rounded matrix may not be definite.
_OF_A_MATRIX = op_types(
    """Cholesky Eig LogMatrixDeterminant Lu MatrixDeterminant MatrixInverse MatrixSolve
    MatrixSolveLs MatrixTriangularSolve Qr SelfAdjointEigV2 Svd"""
)


def phases(program: Program) -> set[Key]:
    """The phases and exponents: they reach `sin`, `cos` or `exp` with no bounded function between.

    0.4% of 1,000 radians is a random phase.
    """
    keys = {key for step in program.all_steps() for key in _phases_of(step)}
    return _leading_to(program, keys, _is_bounded)


def left_in_float32(program: Program) -> dict[Step, str]:
    """The heavy steps that `precision` does not round, each with what its result leads to."""
    steps = [*program.all_steps()]
    solved = {key for step in steps if step.op.type in _OF_A_MATRIX for key in step.inputs}
    reasons = {
        "a loop's state": {key for step in steps if step.is_loop for key in _state_of(step)},
        "a solve": _leading_to(program, solved, lambda step: _is_bounded(step) or is_heavy(step)),
        "a phase or an exponent": phases(program),
    }
    heavy = [*filter(is_heavy, steps)]
    return {step: why for why, keys in reasons.items() for step in heavy if step.outputs[0] in keys}


def _phases_of(step: Step) -> list[Key]:
    op = step.op
    if op.type == "Pow" and op.inputs[1].op.type != "Const":
        return step.inputs[1:]
    if op.type == "Exp" and op.outputs[0].dtype.is_floating:
        # A softplus or a softmax that is written out, as in the usual cross-entropies.
        is_shifted = op.inputs[0].op.type == "Sub" and _is_from_a_maximum(op.inputs[0].op.inputs[1])
        if is_shifted or {user.type for user in op.outputs[0].consumers()} == {"Log1p"}:
            return []
    is_phase = op.type in _OF_A_PHASE and is_inexact(op.outputs[0])
    return step.inputs if is_phase else []


def _is_from_a_maximum(tensor: tf.Tensor) -> bool:
    op = tensor.op
    if op.type in FREE or op.type == "SelectV2":
        return any(map(_is_from_a_maximum, op.inputs))
    return op.type == "Max"


def _is_bounded(step: Step) -> bool:
    return step.op.type in _BOUNDED


def _state_of(loop: Step) -> set[Key]:
    """The values on the way from one turn's state to the next, unless a function bounds them.

    Their errors would add up over the turns, as in an oscillator that never moves.
    """
    _, (graph, body) = loop.bodies.items()
    places = [place for place in carried(graph) if is_inexact(graph.inputs[place])]
    varying = {body.inputs[place] for place in places}
    for step in body.all_steps():
        if not varying.isdisjoint(step.inputs):
            varying.update(step.outputs, *(inner.inputs for inner in step.bodies.values()))
    return varying & _leading_to(body, {body.outputs[place] for place in places}, _is_bounded)


def _leading_to(program: Program, keys: set[Key], stops: Callable[[Step], bool]) -> set[Key]:
    """Adds to `keys` the values that lead to them, also through branches and around loops."""
    for step in reversed(program.steps):
        count = -1
        while step.bodies and count < len(keys):
            count = len(keys)
            for body in step.bodies.values():
                keys.update(_beside(body.outputs, step.outputs, keys))
                _leading_to(body, keys, stops)
                keys.update(_beside(step.inputs[::-1], body.inputs[::-1], keys))
                keys.update(_beside(step.outputs, body.inputs, keys) if step.is_loop else ())
        if not (step.bodies or stops(step) or keys.isdisjoint(step.outputs)):
            keys.update(
                key for key, x in zip(step.inputs, step.op.inputs, strict=False) if has_gradient(x)
            )
    return keys


def _beside(these: list[Key], those: list[Key], chosen: set[Key]) -> list[Key]:
    return [this for this, that in zip(these, those, strict=False) if that in chosen]
