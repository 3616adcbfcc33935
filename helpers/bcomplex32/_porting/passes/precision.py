"""`precision="bfloat16"`: rounds the operands of each heavy op, and runs it on bfloat16 values.

The roundings are steps of their own, so that the plan can hold just the values between them.
"""

import functools
from collections.abc import Callable, Collection, Sequence

import tensorflow as tf

from ..._core.operands import Planes
from ..._core.saved_products import ALL_BITS
from ..._core.target import Target
from ..._linear.real_products import as_matmul
from ..._linear.subscripts import Labels, labels_in
from ..tracing import func_graphs
from ..tracing.program import Key, Program, Step, Writer, needed
from .dataflow import (
    EMULATED,
    NATIVE,
    ROUNDING,
    equation_of,
    is_heavy,
    kernel_of,
    labels_if_tiny,
    size_of,
)
from .schedule import reordered

# Labels for the two planes of a complex value, in a product's operands and in its result.
_PART_IN, _PART_OUT = "in", "out"


def may_round(step: Step) -> bool:
    """A heavy op in single precision or in bfloat16, which no other port has built."""
    op = step.op
    if not is_heavy(step) or step.gradient or kernel_of(step) or ALL_BITS in op.name:
        return False
    return op.outputs[0].dtype.real_dtype in (tf.float32, tf.bfloat16)


def round_heavy_ops(
    program: Program,
    chosen: Collection[Step],
    is_kept: Callable[[tf.Operation], bool],
    target: Target,
) -> None:
    """Changes the program and its bodies in place."""
    writer, steps = Writer(), []
    makers = {key: step for step in program.steps for key in step.outputs}
    for step in program.steps:
        for body in step.bodies.values():
            round_heavy_ops(body, chosen, is_kept, target)
        if step not in chosen:
            steps.append(step)
            continue
        with writer.in_place_of(step):
            given = zip(step.inputs, step.op.inputs, strict=True)
            inputs = [writer.tensor(*_real_source(key, x, makers)) for key, x in given]
            result = _rounded(step.op, inputs, is_kept(step.op), target)
            steps += writer.steps_for(step, {step.outputs[0]: result})
    program.steps = reordered(needed(steps, program.outputs))


def between_roundings(
    scope: str, heavy: Callable[..., Planes], *operands: tf.Tensor, dtype: tf.DType = tf.float32
) -> tf.Tensor:
    """`heavy` takes the bfloat16 planes of each operand, and gives those of the result."""
    planes = [[tf.cast(x, tf.bfloat16, ROUNDING) for x in planes_of(z)] for z in operands]
    with tf.name_scope(scope):
        results = heavy(*planes)
    return joined([tf.cast(plane, dtype, ROUNDING) for plane in results])


def planes_of(z: tf.Tensor) -> list[tf.Tensor]:
    return [tf.math.real(z), tf.math.imag(z)] if z.dtype.is_complex else [z]


def joined(planes: Planes) -> tf.Tensor:
    return tf.complex(*planes) if planes[1:] else planes[0]


def _real_source(key: Key, x: tf.Tensor, makers: dict[Key, Step]) -> tuple[Key, tf.TensorSpec]:
    """A real value that was only cast to a complex one needs no second plane."""
    maker = makers.get(key)
    if maker and maker.op.type == "Cast" and maker.op.inputs[0].dtype == x.dtype.real_dtype:
        return maker.inputs[0], tf.TensorSpec(x.shape, x.dtype.real_dtype)
    return key, tf.TensorSpec(x.shape, x.dtype)


def _rounded(op: tf.Operation, inputs: list[tf.Tensor], is_kept: bool, target: Target) -> tf.Tensor:
    places = [place for place, x in enumerate(inputs) if func_graphs.is_inexact(x)]
    operands, dtype = [inputs[place] for place in places], op.outputs[0].dtype

    def same_op(dtype_for: Callable[[tf.DType], tf.DType], *given: tf.Tensor) -> tf.Tensor:
        replaced = dict(enumerate(inputs)) | dict(zip(places, given, strict=True))
        return func_graphs.copy_op(op, [*replaced.values()], dtype_for)[0][0]

    def native(*given: Planes) -> Planes:
        return [same_op(lambda x: tf.bfloat16 if x.is_floating else x, *map(joined, given))]

    def emulated(*given: Planes) -> Planes:
        wide = [joined([tf.cast(x, tf.float32, ROUNDING) for x in planes]) for planes in given]
        wide = [tf.cast(x, _single(op.inputs[i].dtype)) for x, i in zip(wide, places, strict=True)]
        return [tf.cast(x, tf.bfloat16, ROUNDING) for x in planes_of(same_op(_single, *wide))]

    scope, heavy = EMULATED, emulated
    if "Conv" in op.type and _convolves_bfloat16(op, target):
        scope, heavy = NATIVE, native
    elif not ("Conv" in op.type or "FFT" in op.type or is_kept) and (labels := _as_matrices(op)):
        flags = [op.type.startswith("Batch") and op.get_attr(flag) for flag in ("adj_x", "adj_y")]
        scope, heavy = NATIVE, functools.partial(_product, labels, flags)
    result = between_roundings(scope, heavy, *operands, dtype=dtype.real_dtype)
    return tf.cast(result, dtype)


def _single(dtype: tf.DType) -> tf.DType:
    return tf.float32 if dtype == tf.bfloat16 else dtype


def _convolves_bfloat16(op: tf.Operation, target: Target) -> bool:
    """On a CPU only oneDNN does. TensorFlow's own gradients add up in bfloat16, and slowly."""
    if target.saved or not target.multiplies_bfloat16 or "Depthwise" in op.type:
        return False
    if not target.is_cpu:
        return True
    if (
        target.xla
        or not target.onednn
        or op.type != "Conv2D"
        or op.get_attr("padding") == b"EXPLICIT"
    ):
        return False
    is_grouped = op.inputs[0].shape[-1] != op.inputs[1].shape[-2]
    return not is_grouped and set(op.get_attr("dilations")) == {1}


def _as_matrices(op: tf.Operation) -> list[Labels] | None:
    """The labels of a product that is one matrix product, with None for an axis that broadcasts.

    The gradient of a broadcast would be a sum in bfloat16.
    """
    shapes = [x.shape for x in op.inputs]
    labels = labels_in(equation_of(op), *shapes)
    if not labels or labels_if_tiny(op):
        return None
    a, b = (dict(zip(own, shape, strict=True)) for own, shape in zip(labels, shapes, strict=False))
    for place, (own, other) in enumerate([(a, b), (b, a)]):
        labels[place] = [None if n == 1 != other.get(x, 1) else x for x, n in own.items()]
    left, right, result = (set(own) - {None} for own in labels)
    return labels if left ^ right <= result and left & right - result else None


def _product(labels: Sequence[Labels], adjoints: list[bool], *operands: Planes) -> Planes:
    """One real product, which adds up all terms of a complex one before it rounds.

    The larger operand has its planes side by side. The smaller becomes `[[x, y], [-y, x]]`.
    """
    *terms, result = ([label for label in own if label is not None] for own in labels)
    factors = []
    for planes, own, is_adjoint in zip(operands, labels, adjoints, strict=False):
        single = [axis for axis, label in enumerate(own) if label is None]
        x, *rest = (tf.squeeze(plane, single) if single else plane for plane in planes)
        factors.append([x, *(-y if is_adjoint else y for y in rest)])

    def with_part(own: Labels, part: str, before: Labels) -> int:
        """Its place is before the first of some labels, where it needs no transpose."""
        own.insert(next((own.index(x) for x in own if x in before), len(own)), part)
        return own.index(part)

    both = [place for place in (0, 1) if factors[place][1:]]
    if not both:
        return [as_matmul([*terms, result], factors[0][0], factors[1][0])]
    small = min(both, key=lambda place: size_of(factors[place][0]))
    inner = [label for label in terms[0] if label not in result]
    free = [label for label in terms[small] if label not in terms[1 - small]]
    (x, y), other = factors[small], factors[1 - small][0]
    if both[1:]:
        other = tf.stack(factors[1 - small], with_part(terms[1 - small], _PART_IN, inner))
        axis = with_part(terms[small], _PART_IN, inner)
        x, y = tf.stack([x, -y], axis), tf.stack([y, x], axis)
    stacked = tf.stack([x, y], with_part(terms[small], _PART_OUT, free))
    axis = with_part(result, _PART_OUT, free)
    ordered = (other, stacked) if small else (stacked, other)
    return tf.unstack(as_matmul([*terms, result], *ordered), 2, axis)
