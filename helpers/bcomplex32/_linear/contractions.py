"""Sums of products, of Pairs or real operands. Each rounds once."""

import functools
from typing import Any

import tensorflow as tf

from .._core import accumulate, algebra
from .._core.derivative_rules import rule_of, with_rule
from .._core.operands import Planes, operand_planes
from .._core.precision import holds_bfloat16, narrow, widen_for_product
from .._core.saved_products import ALL_BITS
from .._core.shapes import require_broadcastable, require_equal_shapes
from ..pair import Pair
from . import linear
from . import subscripts as notation
from .linear import sizes
from .real_products import Product, in_bfloat16

# Up to this inner length a matrix product keeps float32's speed, and loses less than half an ulp.
_LONG_PRODUCT = 2**16


def vdot(a: Any, b: Any) -> Pair:
    """Computes the inner product `sum(conj(a) * b)` of the flattened operands, as `np.vdot` does.

    Args:
        a: A Pair, a number, a NumPy array or a real tensor. It is conjugated.
        b: The same, with as many elements. The two do not broadcast.

    Returns:
        A scalar Pair, added up in float32 and rounded once.

    Example:
        >>> z = bc.as_pair([1 + 2j, 3j])
        >>> bc.vdot(z, z)
        Pair(14.+0.j, shape=())
    """
    with tf.name_scope("vdot"):
        left, right = operand_planes(a, "vdot: a"), operand_planes(b, "vdot: b")
        shapes = left[0].shape, right[0].shape
        if len({shape.num_elements() for shape in shapes} - {None}) > 1:
            raise ValueError(f"vdot: shapes {shapes[0]} and {shapes[1]} differ in size")
        flat = [tf.reshape(plane, [-1]) for plane in [*left, *right]]
        flat[0], flat[-1] = require_equal_shapes({"vdot: a": flat[0], "vdot: b": flat[-1]})
        return Pair(*linear.apply(_dot, flat, len(left)))


def matmul(a: Any, b: Any, *, adjoint_a: bool = False, adjoint_b: bool = False) -> Pair:
    """Multiplies matrices, as `a @ b` and `np.matmul` do.

    Leading axes broadcast, and a vector stands for a row on the left or a column on the right.

    Args:
        a: A Pair, a NumPy array or a real tensor, of shape `[..., m, k]` or `[k]`.
        b: The same, of shape `[..., k, n]` or `[k]`.
        adjoint_a: Whether to use the conjugate transpose of `a`. A vector is just conjugated.
        adjoint_b: The same for `b`.

    Returns:
        A Pair of shape `[..., m, n]`, less the axis of any vector, rounded once.

    Example:
        >>> a = bc.as_pair([[1, 1j], [0, 2]])
        >>> bc.matmul(a, bc.as_pair([1, 1]), adjoint_a=True)
        Pair([1.+0.j, 2.-1.j], shape=(2,))
    """
    with tf.name_scope("matmul"):
        left, right = _widened(a, "matmul: a", adjoint_a), _widened(b, "matmul: b", adjoint_b)
        shape_a, shape_b = left[0].shape, right[0].shape
        if 0 in (shape_a.rank, shape_b.rank):
            raise ValueError(f"matmul: shapes {shape_a} and {shape_b} include a scalar: use a * b")
        added = []
        if shape_a.rank == 1:
            left, adjoint_a = [plane[None, :] for plane in left], False
            added.append(-2)
        if shape_b.rank == 1:
            right, adjoint_b = [plane[:, None] for plane in right], False
            added.append(-1)
        terms = None
        if shape_a.rank and shape_b.rank:
            columns = left[0].shape[-2 if adjoint_a else -1]
            rows = right[0].shape[-1 if adjoint_b else -2]
            if len({columns, rows} - {None}) > 1:
                raise ValueError(
                    f"matmul: shapes {shape_a} and {shape_b} do not fit: "
                    f"a has {columns} columns, but b has {rows} rows"
                )
            require_broadcastable("matmul's leading axes", [shape_a[:-2], shape_b[:-2]])
            terms = rows if columns is None else columns
        product = functools.partial(tf.matmul, transpose_a=adjoint_a, transpose_b=adjoint_b)
        if terms is None:
            product = functools.partial(_in_float64_if_long, product, -2 if adjoint_a else -1)
        is_long = (terms or 0) > _LONG_PRODUCT
        equation = notation.of_matmul(adjoint_a, adjoint_b)
        result = Pair(*map(narrow, _contract(product, left, right, is_long, equation)))
        return Pair(*(tf.squeeze(plane, added) for plane in result)) if added else result


def _in_float64_if_long(product: Product, axis: int, a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """Chooses the dtype at run time, when the length of a's inner `axis` is known."""

    def forward(factors: Planes) -> Planes:
        def in_float64() -> tf.Tensor:
            return tf.cast(product(*(tf.cast(x, tf.float64) for x in factors)), a.dtype)

        is_long = tf.shape(factors[0], tf.int64)[axis] > _LONG_PRODUCT
        return [tf.cond(is_long, in_float64, lambda: product(*factors))]

    # A tape outside a compiled function cannot pass through a branch, and need not.
    return with_rule(forward, rule_of(lambda factors: [product(*factors)]), [a, b])[0]


def einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> Pair:
    """Computes an Einstein summation, as `np.einsum` does. Nothing is conjugated.

    The operands are contracted from left to right, so put first those whose product is small.

    Args:
        subscripts: An equation such as `"bij,jk->bik"`, with or without `...` and the output.
            NumPy's other form, `einsum(a, [0, 1], b, [1, 2])`, works too.
        *operands: Pairs, numbers, NumPy arrays or real tensors.
        optimize: Accepted as in NumPy, and ignored.

    Returns:
        A Pair, rounded once however many operands there are.

    Example:
        >>> bc.einsum("ij,j->i", bc.as_pair([[1, 1j], [0, 2]]), bc.as_pair([1, 1j]))
        Pair([0.+0.j, 0.+2.j], shape=(2,))
    """
    terms, output, given = notation.parse(subscripts, *operands)
    with tf.name_scope("einsum"):
        groups = [_widened(x, f"einsum: operand {place}") for place, x in enumerate(given)]
        try:
            planes = _einsum(terms, output, groups)
        except (ValueError, IndexError, tf.errors.InvalidArgumentError) as error:
            shapes = " and ".join(str(group[0].shape) for group in groups)
            equation = f"{','.join(terms)}->{output}"
            raise ValueError(f"einsum: {equation!r} does not fit shapes {shapes}") from error
        return Pair(*map(narrow, planes))


def _einsum(terms: list[str], output: str, groups: list[Planes]) -> Planes:
    if len(terms) == 1:
        terms, groups = [*terms, ""], [*groups, [tf.ones([])]]
    term, planes = terms[0], groups[0]
    for place in range(1, len(terms)):
        both, later = [term, terms[place]], terms[place + 1 :]
        term = notation.kept(both, [*later, output]) if later else output
        a, b = _broadcast_labels(both, planes, groups[place])
        summed = {
            label: x.shape[axis]
            for x, own in zip((a[0], b[0]), both, strict=True)
            for label, axis in notation.axes(own)
            if label not in term
        }
        equation = f"{','.join(both)}->{term}"
        product = functools.partial(tf.einsum, equation)
        planes = _contract(product, a, b, accumulate.is_long(summed.values()), equation)
        planes = [widen_for_product(plane) for plane in planes] if later else planes
    return planes


def _broadcast_labels(terms: list[str], a: Planes, b: Planes) -> list[Planes]:
    """Broadcasts axes of length 1 to their label's length, as NumPy does and eager einsum won't."""
    if None in (a[0].shape.rank, b[0].shape.rank):
        return [a, b]
    broadcast = []
    for planes, term, other, other_term in (a, terms[0], b, terms[1]), (b, terms[1], a, terms[0]):
        shape, other_shape = sizes(planes[0]), sizes(other[0])
        other_axes = dict(notation.axes(other_term))
        for label, axis in notation.axes(term):
            if label in other_axes and planes[0].shape[axis] in (1, None):
                wanted = other_shape[other_axes[label]]
                shape[axis] = tf.where(tf.equal(shape[axis], 1), wanted, shape[axis])
                planes = [tf.broadcast_to(plane, shape) for plane in planes]
        broadcast.append(planes)
    return broadcast


def _dot(planes: Planes, count: int) -> Planes:
    """Not a matrix product, which would add its terms one by one in float32."""
    conjugate = [planes[0], *(-y for y in planes[1:count])]
    products = _contract(tf.multiply, conjugate, planes[count:])
    return [accumulate.total(terms, None) for terms in products]


def _widened(operand: Any, name: str, conjugate: bool = False) -> Planes:
    """Widens each plane once, so that the gradients of its two uses are added in float32."""
    x, *rest = map(widen_for_product, operand_planes(operand, name))
    return [x, *(-y if conjugate else y for y in rest)]


def _contract(
    product: Product, a: Planes, b: Planes, is_long: bool = False, equation: str | None = None
) -> Planes:
    """Extends a real bilinear product to complex operands. A long one is computed in float64."""
    if is_long or a[0].dtype != b[0].dtype:
        a, b = ([tf.cast(plane, tf.float64) for plane in planes] for planes in (a, b))
    elif equation:
        product = in_bfloat16(equation, a, b) or product
    with tf.name_scope("exact" if all(map(holds_bfloat16, [*a, *b])) else ALL_BITS):
        return [tf.cast(plane, tf.float32) for plane in algebra.product(a, b, product).tensors()]
