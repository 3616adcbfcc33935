"""Applies a float32 formula to operands: widen, compute, round once, and the same going back."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from . import compiled
from .floats import opaque
from .operands import Planes, Wide, operand_planes, to_wide
from .precision import narrow
from .rules import Tensors, with_rule
from .shapes import require_broadcastable, sum_to_shape


class Formula(NamedTuple):
    """An operation in float32."""

    name: str
    # (*operands) -> the result's two planes, or its one plane if it is real
    value: Callable[..., Planes]
    # (incoming gradient, *operands) -> for each operand, the planes dL/dx and dL/dy
    pullback: Callable[..., Sequence[Planes]]


def apply(
    formula: Formula, operands: Mapping[str, Any], dtype: tf.DType = tf.bfloat16
) -> list[tf.Tensor]:
    """The planes of `formula` on the named operands, which broadcast."""
    with tf.name_scope(formula.name):
        groups = [operand_planes(x, f"{formula.name}: {name}") for name, x in operands.items()]
        require_broadcastable(formula.name, [planes[0].shape for planes in groups])
        return apply_to_planes(formula, groups, dtype, broadcasts=len(groups) > 1)


def apply_to_planes(
    formula: Formula, groups: Sequence[Planes], dtype: tf.DType, *, broadcasts: bool
) -> list[tf.Tensor]:
    """As `apply`, for operands that are checked already."""
    counts = tuple(len(planes) for planes in groups)
    total = sum(counts)

    def regroup(planes: Tensors) -> list[Planes]:
        remaining = iter(planes)
        return [[next(remaining) for _ in range(count)] for count in counts]

    def value(planes: Tensors) -> Tensors:
        operands = [_hidden_from_folding(group) for group in regroup(planes)]
        return [narrow(plane, dtype) for plane in formula.value(*operands)]

    def pullback(tensors: Tensors) -> Tensors:
        inputs = regroup(tensors[:total])
        gradients = formula.pullback(to_wide(tensors[total:]), *map(to_wide, inputs))
        return [
            narrow(sum_to_shape(gradient, plane) if broadcasts else gradient, plane.dtype)
            for group, pulled in zip(inputs, gradients, strict=True)
            for plane, gradient in zip(group, pulled, strict=False)  # a real operand has no dL/dy
        ]

    key = (formula, counts, dtype, broadcasts)
    return with_rule(
        lambda planes: compiled.run(("value", key), value, planes),
        lambda planes, incoming: compiled.run(("pullback", key), pullback, [*planes, *incoming]),
        [plane for planes in groups for plane in planes],
    )


def _hidden_from_folding(planes: Planes) -> Wide:
    z = to_wide(planes)
    return z._replace(x=opaque(z.x), y=opaque(z.y))
