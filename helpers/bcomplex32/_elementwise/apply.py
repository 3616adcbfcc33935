"""Applies a float32 formula: widens the operands, computes, and rounds the result once."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from .._core import compiled
from .._core.barriers import is_computed, opaque, twin
from .._core.derivative_rules import Tensors
from .._core.operands import Planes, Wide, operand_planes, to_wide
from .._core.precision import narrow, narrow_in_integers
from .._core.shapes import require_broadcastable
from .._core.target import Target
from .formulas.formula import Formula, grouped
from .gradients import Gradient

# Below this many elements a faster form saves less time than its compilation costs.
SHORTCUT_MIN_ELEMENTS = 2**14


def apply(
    formula: Formula, operands: Mapping[str, Any], dtype: tf.DType = tf.bfloat16
) -> list[tf.Tensor]:
    """The planes of `formula` on the named operands, which broadcast."""
    with tf.name_scope(formula.name):
        groups = [operand_planes(x, f"{formula.name}: {name}") for name, x in operands.items()]
        require_broadcastable(formula.name, [planes[0].shape for planes in groups])
        first = groups[0][0].shape
        alike = all(first.is_fully_defined() and planes[0].shape == first for planes in groups[1:])
        return apply_to_planes(formula, groups, dtype, broadcasts=not alike)


def apply_to_planes(
    formula: Formula, groups: Sequence[Planes], dtype: tf.DType, *, broadcasts: bool
) -> list[tf.Tensor]:
    """As `apply`, for operands that are checked already."""
    counts = tuple(len(planes) for planes in groups)
    given = [plane for planes in groups for plane in planes]
    # Further down a chain, to compute the result again would mean computing all that came before.
    in_integers = formula.is_cheap and dtype == tf.bfloat16 and not any(map(is_computed, given))

    def rounded(plane: tf.Tensor) -> tf.Tensor:
        # A short sum of the result keeps the order that it has in complex64 only after a cast.
        if in_integers and Target.current().xla_on_cpu and _is_large(plane):
            return narrow_in_integers(plane)
        return narrow(plane, dtype)

    def value(planes: Tensors) -> Tensors:
        return _rounded_value(formula, grouped(planes, counts), rounded)

    key = ((formula.name, 0), formula, counts, dtype)
    return Gradient(formula, counts, broadcasts).attached_to(
        lambda planes: compiled.run(key, value, planes, any_shape=True), given
    )


def _rounded_value(
    formula: Formula, groups: Sequence[Planes], rounded: Callable[[tf.Tensor], tf.Tensor]
) -> Tensors:
    in_xla = Target.current().xla

    def evaluate(value: Callable[..., Planes]) -> Tensors:
        operands = [_hidden_from_folding(planes) for planes in groups]
        results = list(value(*operands))
        if in_xla and len(results) == 2:
            results[1] = value(*(z._replace(x=twin(z.x), y=twin(z.y)) for z in operands))[1]
        return list(map(rounded, results))

    shortcut = formula.shortcut
    if not (shortcut and in_xla and any(_is_large(planes[0]) for planes in groups)):
        return evaluate(formula.value)
    allowed = tf.reduce_all(shortcut.allows(*map(to_wide, groups)))
    return tf.cond(allowed, lambda: evaluate(shortcut.value), lambda: evaluate(formula.value))


def _is_large(plane: tf.Tensor) -> bool:
    return (plane.shape.num_elements() or 0) >= SHORTCUT_MIN_ELEMENTS


def _hidden_from_folding(planes: Planes) -> Wide:
    z = to_wide(planes)
    return z._replace(x=opaque(z.x), y=opaque(z.y))
