"""What an operation accepts, and the float32 form in which a formula sees it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ..pair import is_pair
from .convert import both_planes, checked_pair, host_parts, tensor_in
from .precision import widen
from .uses import captured_in_float32

Planes = Sequence[tf.Tensor]


class Wide(NamedTuple):
    """An operand `x + iy` in float32."""

    x: tf.Tensor
    y: tf.Tensor
    is_real: bool = False  # it came as one plane, and y is +0
    is_bf16: bool = False  # both planes hold bfloat16 values


def operand_planes(value: Any, name: str) -> list[tf.Tensor]:
    """The two planes of a complex operand, or the one plane of a real operand, unrounded.

    Planes are bfloat16 or float32: numbers and other dtypes enter at float32 precision.
    """
    if is_pair(value):
        return list(checked_pair(value, name))
    tensor = tensor_in(captured_in_float32(value), name)
    if tensor is not None:
        planes = [tensor]
    else:
        with np.errstate(over="ignore"):
            parts = host_parts(value, name)
            planes = [tf.constant(p.astype(np.float32) if p.itemsize == 8 else p) for p in parts]
    dtype = planes[0].dtype
    if dtype.is_complex:
        raise TypeError(
            f"{name} is a {dtype.name} tensor, which would put a complex dtype in the graph: "
            "convert it with bc.as_pair first"
        )
    if not (dtype.is_floating or dtype.is_integer or dtype.is_bool):
        raise TypeError(f"{name} must hold numbers, not {dtype.name}")
    return [p if dtype == tf.bfloat16 else widen(p) for p in planes]


def to_wide(planes: Planes) -> Wide:
    """Widens the result of `operand_planes`."""
    x, y = both_planes([widen(plane) for plane in planes])
    return Wide(x, y, is_real=len(planes) == 1, is_bf16=planes[0].dtype == tf.bfloat16)
