"""What the passes know about a program's values: their sizes, and what they lead to."""

import itertools
import math
from collections.abc import Iterable

import tensorflow as tf

from ..._linear.subscripts import Labels, labels_in, of_matmul
from ..tracing.func_graphs import is_inexact
from ..tracing.program import Key, Program, Step

# In the names of what `precision` builds: the casts, and between them a heavy op on bfloat16
# kernels, or on float32 kernels where there are no others.
ROUNDING, NATIVE, EMULATED = "bcomplex32_rounding", "bcomplex32_native", "bcomplex32_emulated"

_TINY = 8**3  # multiplications for one pair of matrices
_UNKNOWN_LENGTH = 64  # mostly a batch, which scales all sizes alike
_UNKNOWN_RANK = 2**20  # elements
_HOLDERS = (tf.resource, tf.variant)  # of values that may have a gradient


def op_types(names: str) -> frozenset[str]:
    return frozenset(names.split())


# No gradient needs the results of these more than it needs their inputs.
FREE = op_types("Const ExpandDims Identity IdentityN Reshape Squeeze StopGradient")
# The gradients of these read no value, and those of the next only the result.
_LINEAR = op_types(
    """AddN AddV2 BiasAdd BroadcastTo Cast Complex ConcatV2 Conj Cumsum GatherV2 Imag Mean Neg Pack
    Pad ReadVariableOp Real ReverseV2 Roll Slice Split SplitV StridedSlice Sub Sum Tile Transpose
    Unpack"""
)
_FROM_THE_RESULT = op_types("Elu Exp Reciprocal Relu Rsqrt Sigmoid Softmax Sqrt Tanh")
# TensorFlow sends no gradient back through these.
_FLAT = op_types("Ceil Floor FloorDiv OnesLike Rint Round StopGradient ZerosLike")


def is_heavy(step: Step) -> bool:
    """A matrix product, a contraction, a convolution or a Fourier transform."""
    kind = step.op.type
    is_product = kind == "MatMul" or kind.startswith(("BatchMatMul", "Conv", "DepthwiseConv"))
    return is_product or "FFT" in kind or (kind == "Einsum" and len(step.inputs) == 2)


def rounds_to(op: tf.Operation) -> tf.DType | None:
    """The dtype of a cast that `precision` made."""
    return op.outputs[0].dtype if op.type == "Cast" and ROUNDING in op.name else None


def kernel_of(step: Step) -> str:
    """`NATIVE` or `EMULATED` for a part of a heavy op between its roundings, and else empty."""
    return next((scope for scope in (NATIVE, EMULATED) if scope in step.op.name), "")


def equation_of(product: tf.Operation) -> str:
    if product.type == "Einsum":
        return product.get_attr("equation").decode()
    flags = ("transpose_a", "transpose_b") if product.type == "MatMul" else ("adj_x", "adj_y")
    return of_matmul(*map(product.get_attr, flags))


def labels_if_tiny(product: tf.Operation) -> list[Labels] | None:
    """Those of the operands and the result, if the op multiplies a batch of tiny matrices."""
    shapes = [tensor.shape for tensor in product.inputs]
    labels = labels_in(equation_of(product), *shapes)
    if not labels:
        return None
    batch = set.intersection(*map(set, labels))
    lengths = dict(zip(labels[0] + labels[1], [*shapes[0], *shapes[1]], strict=True))
    work = math.prod(n or math.inf for label, n in lengths.items() if label not in batch)
    return labels if batch and work <= _TINY else None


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


def gradient_inputs(step: Step) -> list[Key]:
    """The inputs to which the step passes a gradient on."""
    if step.op.type in _FLAT:
        return []
    places = step.gradient.inputs if step.gradient else range(len(step.inputs))
    return [step.inputs[place] for place in places if has_gradient(step.op.inputs[place])]


def outputs_reached(program: Program, is_eager: bool) -> dict[Key, int]:
    """For each value that has a gradient, the outputs that it may come from, as a set of bits.

    Two values with equal sets get a gradient in the same cases. An eager branch or loop may leave
    out any of its inputs, so each of those counts as one more output.
    """
    varying = set(program.inputs)
    for step in program.steps:
        if not varying.isdisjoint(gradient_inputs(step)):
            varying.update(itertools.compress(step.outputs, map(has_gradient, step.op.outputs)))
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


def has_gradient(tensor: tf.Tensor) -> bool:
    return is_inexact(tensor) or tensor.dtype in _HOLDERS
