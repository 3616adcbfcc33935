"""Einsum of two real tensors as one matrix product, in the form that suits the operands and device.

Products of bfloat16 values are exact in float32, and recent CPUs and GPUs have an instruction that
adds them up in it. Those GPUs also cut float32 operands to TensorFloat-32, unless told not to.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from .._core import internals
from .._core.algebra import is_zero
from .._core.derivative_rules import with_rule
from .._core.operands import Planes
from .._core.precision import holds_bfloat16, narrow, widen, widen_for_product
from .._core.saved_products import ALL_BITS
from .._core.shapes import sum_to_shape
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
    suits = labels and is_matmul(labels, a[0], b[0]) and _is_large(labels, a[0], b[0])
    if labels and suits and all(map(holds_bfloat16, a + b)):
        return functools.partial(_product, labels)
    return None


def is_matmul(labels: Sequence[Labels], a: tf.Tensor, b: tf.Tensor) -> bool:
    """Whether `as_matmul` can do it, with terms to add up and no axis known to broadcast."""
    left, right, result = map(set, labels)
    lengths = _lengths(labels, a, b)
    is_product = left ^ right <= result <= left | right and bool(left & right - result)
    return is_product and all(len(lengths[label] - {None}) < 2 for label in left & right)


def _is_large(labels: Sequence[Labels], a: tf.Tensor, b: tf.Tensor) -> bool:
    left, right, result = map(set, labels)
    lengths = _lengths(labels, a, b)
    parts = left - right, right - left, left & right - result  # rows, columns and terms
    is_static = bool(a.shape.num_elements() and b.shape.num_elements())
    return is_static and all(
        math.prod(max(lengths[x]) for x in part) >= _SHORTEST for part in parts
    )


def _lengths(labels: Sequence[Labels], a: tf.Tensor, b: tf.Tensor) -> dict[Any, set[Any]]:
    found = defaultdict(set)
    for label, n in zip(labels[0] + labels[1], [*a.shape, *b.shape], strict=True):
        found[label].add(n)
    return found


def narrow_product(equation: str, a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """A matrix product of bfloat16 tensors, added up in float32 and rounded once."""
    target, labels = Target.current(), labels_in(equation, a.shape, b.shape) or []
    if target.saved:  # it may run anywhere
        return narrow(_matmul(equation, widen(a), widen(b)))
    if target.multiplies_bfloat16 and not target.xla_on_cpu:
        return _matmul(equation, a, b)
    # XLA's own gradient has transposed operands. For those it may add up in bfloat16, and slowly.
    return _product(labels, a, b)


def exact_product(
    equation: str, a: tf.Tensor, b: tf.Tensor, plain: Product | None = None
) -> tf.Tensor:
    """`plain(a, b)`, in a form of which TensorFloat-32 cuts neither the value nor the gradient."""
    target, plain = Target.current(), plain or functools.partial(_matmul, equation)
    labels = labels_in(equation, a.shape, b.shape)
    if a.dtype == tf.float32 and target.spares_float64 and labels and is_matmul(labels, a, b):
        return _product(labels, a, b)
    with tf.name_scope(ALL_BITS):
        return tf.cast(plain(widen_for_product(a), widen_for_product(b)), a.dtype)


def _matmul(equation: str, a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    return tf.matmul(a, b, "...ji," in equation, ",...kj" in equation)


def _product(labels: Sequence[Labels], a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """Its gradients are products of the same kind."""
    left, right, result = labels

    def rule(factors: Planes, incoming: Planes) -> Planes:
        (a, b), (g,) = factors, incoming
        found = _product([result, right, left], g, b), _product([left, result, right], a, g)
        return [*map(sum_to_shape, found, factors)]

    target = Target.current()
    has_kernel = target.xla and target.multiplies_bfloat16 and not target.saved
    if has_kernel and (a.dtype == tf.bfloat16 or (holds_bfloat16(a) and holds_bfloat16(b))):
        matmul: Product = functools.partial(_compiled, _in_bfloat16)
    elif a.dtype == tf.bfloat16:
        matmul = _widened
    elif target.spares_float64:
        is_compiled = target.xla and not target.saved
        matmul = functools.partial(_compiled, _at_full_precision) if is_compiled else _in_three
    else:
        with tf.name_scope(ALL_BITS):
            return tf.cast(as_matmul(labels, widen_for_product(a), widen_for_product(b)), a.dtype)
    is_plain = matmul is _in_three
    return with_rule(
        lambda x: [as_matmul(labels, x[0], x[1], matmul)], rule, [a, b], None, is_plain
    )[0]


def _widened(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    return narrow(widen(a) @ widen(b))


def _in_bfloat16(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    # Without the barriers, XLA on a CPU folds transposes into a product that it cannot run.
    x, y = internals.optimization_barrier([tf.cast(a, tf.bfloat16), tf.cast(b, tf.bfloat16)])
    product = tf.raw_ops.BatchMatMulV3(x=x, y=y, Tout=tf.float32)
    return internals.optimization_barrier([tf.cast(product, a.dtype)])[0]


def _at_full_precision(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    batch = tf.broadcast_dynamic_shape(tf.shape(a)[:-2], tf.shape(b)[:-2])
    shape = tf.broadcast_static_shape(a.shape[:-2], b.shape[:-2]) + a.shape[-2:-1] + b.shape[-1:]
    a, b = (tf.broadcast_to(x, tf.concat([batch, tf.shape(x)[-2:]], 0)) for x in (a, b))
    return tf.ensure_shape(internals.dot_at_full_precision(a, b, shape.rank), shape)


def _in_three(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """Splits each operand into the 11 bits that TensorFloat-32 holds, and the rest.

    What the three products lose is about 2^-21 of each term.
    """

    def parts(x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        bits = tf.bitcast(tf.stop_gradient(x), tf.uint32)
        low = tf.stop_gradient(x) - tf.bitcast(bits + 2**12 & 2**32 - 2**13, tf.float32)
        return x - low, low

    (a, a_low), (b, b_low) = parts(a), parts(b)
    return a @ b + (a @ b_low + a_low @ b)


def _compiled(matmul: Product, a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """Compiled by itself, because tf.vectorized_map runs a compiled function's ops uncompiled."""
    product = _traced(matmul, *(tf.TensorSpec(x.shape, x.dtype) for x in (a, b)))(a, b)
    internals.vectorise_as(product.op, tf.matmul)
    return product


@functools.lru_cache(maxsize=256)
def _traced(matmul: Product, *specs: tf.TensorSpec) -> Product:
    return tf.function(matmul, jit_compile=True, autograph=False).get_concrete_function(*specs)


def _ordered(x: tf.Tensor, own: Labels, wanted: Labels) -> tf.Tensor:
    return x if own == wanted else tf.transpose(x, [own.index(label) for label in wanted])


def _matrices(x: tf.Tensor, batch: int, rows: int) -> tf.Tensor:
    shape, cut = sizes(x), batch + rows
    return tf.reshape(x, [*shape[:batch], math.prod(shape[batch:cut]), math.prod(shape[cut:])])
