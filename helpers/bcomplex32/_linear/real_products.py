"""Einsum of two real tensors as one matrix product, on bfloat16 operands where that is exact.

Products of bfloat16 values are exact in float32, and recent CPUs and GPUs have an instruction that
adds them up in it. Only XLA has a kernel for that.
"""

import functools
import math
from collections.abc import Callable, Sequence

import tensorflow as tf

from .._core import internals
from .._core.algebra import is_zero
from .._core.derivative_rules import with_rule
from .._core.operands import Planes
from .._core.precision import holds_bfloat16, widen_for_product
from .._core.saved_products import ALL_BITS
from .._core.target import Target
from .linear import sizes
from .subscripts import Labels, labels_in

Product = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]

# A matrix with a shorter side waits for memory and not for multiplications, and may be slower.
_SHORTEST = 16


def as_matmul(
    labels: Sequence[Labels], a: tf.Tensor, b: tf.Tensor, matmul: Product = tf.matmul
) -> tf.Tensor:
    """`labels` are those of a, b and the result. Each stands in two of them or in all three."""
    left, right, result = labels
    inner = [label for label in left if label not in result]
    batch = [label for label in result if label in left and label in right]
    rows = [label for label in left if label not in right]
    columns = [label for label in right if label not in left]
    a, b = _ordered(a, left, batch + rows + inner), _ordered(b, right, batch + inner + columns)
    free = sizes(a)[len(batch) : len(batch + rows)] + sizes(b)[len(batch + inner) :]
    a, b = _matrices(a, len(batch), len(rows)), _matrices(b, len(batch), len(inner))
    product = matmul(a, b) if inner else a * b
    return _ordered(tf.reshape(product, sizes(product)[:-2] + free), batch + rows + columns, result)


def in_bfloat16(equation: str, a: Planes, b: Planes) -> Product | None:
    """The product of a plane of `a` with one of `b`, or None if that would round or gain nothing.

    With only AVX2 it would take half as long again. A SavedModel keeps the plain product, because
    it may run anywhere.
    """
    target = Target.current()
    if not (target.xla and target.multiplies_bfloat16) or target.saved:
        return None
    a, b = ([plane for plane in planes if not is_zero(plane)] for planes in (a, b))
    labels = labels_in(equation, a[0].shape, b[0].shape)
    if labels and _suits(labels, a[0].shape, b[0].shape) and all(map(holds_bfloat16, a + b)):
        return functools.partial(_product, labels)
    return None


def _suits(labels: Sequence[Labels], *shapes: tf.TensorShape) -> bool:
    """Whether the matrices are large enough. A diagonal or a broadcast needs another gradient."""
    left, right, result = map(set, labels)
    a, b = (dict(zip(own, shape, strict=True)) for own, shape in zip(labels, shapes, strict=False))
    parts = left - right, right - left, left & right - result  # rows, columns and terms
    return (
        all(shape.num_elements() for shape in shapes)
        and all(len(set(own)) == len(own) for own in labels)
        and left ^ right <= result <= left | right
        and all(a[label] == b[label] for label in left & right)
        and all(math.prod(map((a | b).__getitem__, part)) >= _SHORTEST for part in parts)
    )


def _product(labels: Sequence[Labels], a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    left, right, result = labels

    def rule(factors: Planes, incoming: Planes) -> Planes:
        (a, b), (g,) = factors, incoming
        return [_product([result, right, left], g, b), _product([left, result, right], a, g)]

    if holds_bfloat16(a) and holds_bfloat16(b):
        return with_rule(lambda x: [as_matmul(labels, x[0], x[1], _narrow_matmul)], rule, [a, b])[0]
    with tf.name_scope(ALL_BITS):
        return tf.cast(as_matmul(labels, widen_for_product(a), widen_for_product(b)), tf.float32)


def _narrow_matmul(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    product = _compiled_matmul(*(tf.TensorSpec(x.shape) for x in (a, b)))(a, b)
    internals.vectorise_as(product.op, tf.matmul)
    return product


@functools.lru_cache(maxsize=256)
def _compiled_matmul(*specs: tf.TensorSpec) -> Product:
    """Compiled by itself, because tf.vectorized_map runs a compiled function's ops uncompiled."""

    def matmul(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
        # Without the barriers, XLA on a CPU folds transposes into a product that it cannot run.
        x, y = internals.optimization_barrier([tf.cast(a, tf.bfloat16), tf.cast(b, tf.bfloat16)])
        product = tf.raw_ops.BatchMatMulV3(x=x, y=y, Tout=tf.float32)
        return internals.optimization_barrier([product])[0]

    return tf.function(matmul, jit_compile=True, autograph=False).get_concrete_function(*specs)


def _ordered(x: tf.Tensor, own: Labels, wanted: Labels) -> tf.Tensor:
    return x if own == wanted else tf.transpose(x, [own.index(label) for label in wanted])


def _matrices(x: tf.Tensor, batch: int, rows: int) -> tf.Tensor:
    shape, cut = sizes(x), batch + rows
    return tf.reshape(x, [*shape[:batch], math.prod(shape[batch:cut]), math.prod(shape[cut:])])
