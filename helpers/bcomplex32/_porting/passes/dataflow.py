"""What the passes know about a program's values: their sizes, and what they lead to."""

import itertools
import math
from collections.abc import Iterable

import tensorflow as tf

from ..tracing.func_graphs import is_inexact
from ..tracing.program import Key, Program, Step

_UNKNOWN_LENGTH = 64  # mostly a batch, which scales all sizes alike
_UNKNOWN_RANK = 2**20  # elements
_HOLDERS = (tf.resource, tf.variant)  # of values that may have a gradient


def _types(names: str) -> frozenset[str]:
    return frozenset(names.split())


# No gradient needs the results of these more than it needs their inputs.
FREE = _types("Const ExpandDims Identity IdentityN Reshape Squeeze StopGradient")
# The gradients of these read no value, and those of the next only the result.
_LINEAR = _types(
    """AddN AddV2 BiasAdd BroadcastTo Cast Complex ConcatV2 Conj Cumsum GatherV2 Imag Mean Neg Pack
    Pad ReadVariableOp Real ReverseV2 Roll Slice Split SplitV StridedSlice Sub Sum Tile Transpose
    Unpack"""
)
_FROM_THE_RESULT = _types("Elu Exp Reciprocal Relu Rsqrt Sigmoid Softmax Sqrt Tanh")
# TensorFlow sends no gradient back through these.
_FLAT = _types("Ceil Floor FloorDiv OnesLike Rint Round StopGradient ZerosLike")
# The error of their result grows with the size of their operand, and not with its relative error.
_OF_A_PHASE = _types("Cos Cosh Exp Expm1 FloorMod Mod Sin Sinh Tan")
_BOUNDED = _types("Acos Angle Asin Atan Atan2 Cos Erf Relu6 Sigmoid Sign Sin Softmax Softsign Tanh")


def is_heavy(step: Step) -> bool:
    """A matrix product, a contraction, a convolution or a Fourier transform."""
    kind = step.op.type
    is_product = kind == "MatMul" or kind.startswith(("BatchMatMul", "Conv", "DepthwiseConv"))
    return is_product or "FFT" in kind or (kind == "Einsum" and len(step.inputs) == 2)


def size_of(tensor: tf.Tensor) -> float:
    """In bytes, with a guess for what is unknown."""
    if tensor.shape.rank is None:
        return _UNKNOWN_RANK * tensor.dtype.size
    return math.prod(_UNKNOWN_LENGTH if n is None else n for n in tensor.shape) * tensor.dtype.size


def operands_and_results(steps: list[Step], chosen: Iterable[Step]) -> set[Key]:
    """Of the chosen steps, also before a reshape."""
    return _through_reshapes(steps, {key for step in chosen for key in step.inputs + step.outputs})


def _through_reshapes(steps: list[Step], keys: set[Key]) -> set[Key]:
    for step in reversed(steps):
        if step.op.type in FREE and not keys.isdisjoint(step.outputs):
            keys.update(step.inputs, step.outputs)
    return keys


def phases(program: Program) -> set[Key]:
    """The phases and exponents: they reach `sin`, `cos` or `exp` with no bounded function between.

    They must not be rounded, since 0.4% of 1,000 radians is a random phase.
    """
    keys: set[Key] = set()
    for step in reversed(program.steps):
        is_used = not keys.isdisjoint(step.outputs) and step.op.type not in _BOUNDED
        if is_used or step.op.type in _OF_A_PHASE or any(map(phases, step.bodies.values())):
            keys.update(
                key for key, x in zip(step.inputs, step.op.inputs, strict=False) if _has_gradient(x)
            )
        elif step.op.type == "Pow" and step.op.inputs[1].op.type != "Const":
            keys.update(step.inputs[1:])
    return keys


def gradient_inputs(step: Step) -> list[Key]:
    """The inputs to which the step passes a gradient on."""
    if step.op.type in _FLAT:
        return []
    places = step.gradient.inputs if step.gradient else range(len(step.inputs))
    return [step.inputs[place] for place in places if _has_gradient(step.op.inputs[place])]


def outputs_reached(program: Program, is_eager: bool) -> dict[Key, int]:
    """For each value that has a gradient, the outputs that it may come from, as a set of bits.

    Two values with equal sets get a gradient in the same cases. An eager branch or loop may leave
    out any of its inputs, so each of those counts as one more output.
    """
    varying = set(program.inputs)
    for step in program.steps:
        if not varying.isdisjoint(gradient_inputs(step)):
            varying.update(itertools.compress(step.outputs, map(_has_gradient, step.op.outputs)))
    bits = (1 << place for place in itertools.count())
    reached = {key: next(bits) for key in program.outputs if key in varying}
    for step in reversed(program.steps):
        if joint := reached_by(step, reached):
            for key in varying.intersection(gradient_inputs(step)):
                own = next(bits) if is_eager and step.bodies else 0
                reached[key] = reached.get(key, 0) | joint | own
    return reached


def residuals(steps: list[Step], reached: dict[Key, int]) -> set[Key]:
    """The values that the gradients of the steps read."""
    keys: set[Key] = set()
    for step in steps:
        kind = step.op.type
        if not reached_by(step, reached) or kind in FREE | _LINEAR or "FFT" in kind:
            continue
        if kind in _FROM_THE_RESULT:
            keys.update(step.outputs)
        elif (kind == "Mul" or is_heavy(step)) and len(step.inputs) == 2:
            keys.update(a for a, b in itertools.permutations(step.inputs) if b in reached)
        elif kind != "RealDiv" or step.inputs[1] in reached:
            keys.update(step.inputs)
    return _through_reshapes(steps, keys)


def reached_by(step: Step, reached: dict[Key, int]) -> int:
    joint = 0
    for key in step.outputs:
        joint |= reached.get(key, 0)
    return joint


def only_reads(loop: Step) -> dict[int, tf.DType]:
    """The places and dtypes of the real variables that a loop reads, and does nothing else with."""
    found = {}
    for place, tensor in enumerate(loop.op.inputs if loop.is_loop else ()):
        if tensor.dtype == tf.resource:
            users = [op for graph in loop.bodies for op in graph.inputs[place].consumers()]
            if users and all(op.type == "ReadVariableOp" for op in users):
                found[place] = users[0].outputs[0].dtype
    return {place: dtype for place, dtype in found.items() if dtype.is_floating}


def draws(steps: list[Step]) -> set[Step]:
    """The random steps, and those that only shape their numbers, as into a mask."""
    constant = {key for step in steps if step.op.type == "Const" for key in step.outputs}
    found: set[Step] = set()
    drawn: set[Key] = set()
    for step in steps:
        given = set(step.reads) - constant
        if step.is_random or (given and given <= drawn):
            found.add(step)
            drawn.update(step.outputs)
    return found


def seeds(steps: list[Step]) -> set[Key]:
    """The values that lead to the seed of a stateless random op, such as Keras's dropout has."""
    keys: set[Key] = set()
    for step in reversed(steps):
        if not keys.isdisjoint(step.outputs):
            keys.update(step.inputs)
        elif step.op.type.startswith("StatelessRandomGetKeyCounter"):
            keys.add(step.inputs[0])
    return keys


def _has_gradient(tensor: tf.Tensor) -> bool:
    return is_inexact(tensor) or tensor.dtype in _HOLDERS
