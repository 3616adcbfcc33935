"""An FFT as one or two real matrix products for each axis.

The runtimes make a pass over memory for each elementwise op, and are slow to reverse or to
broadcast. So the twiddle factors are part of the second product's matrices.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from .._core import internals
from .._core.operands import Planes
from .._linear.linear import resize, sizes
from .._linear.partial_dft import Axis, partial_transform, whole_lengths
from .._porting.rules import transforms
from .._porting.rules.known_ops import GROUPS, Rule
from .._porting.rules.node import Node
from .._porting.rules.planes import Complex, Value
from .._porting.rules.zeros import vanishes
from . import ExportError
from .frozen import place_of

# The most points of a direct transform, and of the first and the second of two products. The
# second has a matrix for each point of the first, so it decides the size of the file.
_DIRECT, _FIRST, _SECOND = 128, 256, 32

# The unscaled transform of the last axis, given its length and the sign of the exponent.
Dynamic = Callable[[Planes, tf.Tensor, int], Planes]


def rules(dynamic: Dynamic | None) -> dict[str, Rule]:
    """`dynamic` is the target's own transform, for a length that is not static."""

    def rule(node: Node, value: Value, *settings: tf.Tensor) -> Value:
        kind = node.op.type.partition("FFT")[0]
        planes = [value] if kind == "R" else [value.x] if vanishes(value.y) else value.tensors()
        *outer, last = steps = _steps(node, planes[0], settings)
        if not dynamic and any(tf.is_tensor(n) for _, n in steps):
            raise ExportError(
                f"{node.op.type} at {place_of(node.op)} has a dynamic length, and the target has "
                "no such op. Give that axis a static length, use frames of one length as "
                "tf.signal.stft does, or export to .onnx"
            )
        if not all(tf.is_tensor(n) or _second_stage(n) for _, n in steps):
            return transforms.transform(node, value, *settings)
        order = [(*step, "I" if "I" in kind else "") for step in outer]
        order.insert(0 if kind == "R" else len(order), (*last, kind))
        for axis, n, own in order:
            along = functools.partial(_of_any_length, dynamic) if tf.is_tensor(n) else _as_products
            planes = along(own, planes, axis, n)
        return planes[0] if kind == "IR" else Complex(*planes)

    return dict.fromkeys(GROUPS["fft"], rule)


def _steps(node: Node, x: tf.Tensor, settings: Sequence[tf.Tensor]) -> list[tuple[int, Any]]:
    """Each axis with its length, which is a tensor if it is dynamic."""
    if node.op.type.endswith("ND") or x.shape.rank is None:
        return transforms.axes_and_lengths(node, tuple(settings))
    count = int(node.op.type.partition("FFT")[2][:1] or 1)
    lengths = tf.unstack(settings[0], count) if settings else sizes(x)[-count:]
    known = [internals.static_value(n) if tf.is_tensor(n) else n for n in lengths]
    lengths = [n if value is None else int(value) for n, value in zip(lengths, known, strict=True)]
    return list(enumerate(lengths, x.shape.rank - count))


def _second_stage(n: int) -> int:
    """1 for a direct transform, and 0 if two products do not suffice."""
    if n <= _DIRECT:
        return int(n > 0)
    factor = max(b for b in range(1, min(_SECOND, math.isqrt(n)) + 1) if n % b == 0)
    return factor if n // factor <= _FIRST else 0


def _as_products(kind: str, planes: Planes, axis: int, n: int) -> Planes:
    ((taken, made),) = whole_lengths(kind, [n])
    taken = min(taken, planes[0].shape[axis] or taken)  # zeros that are padded on need no column
    whole = Axis(n, np.arange(taken), np.arange(made), _second_stage(n))
    planes = [resize(x, axis, taken) for x in planes]
    return partial_transform(kind, planes, [whole], [axis], _in_rows)


def _in_rows(planes: Planes, place: int, axis: Axis, matrices: Sequence[np.ndarray]) -> Planes:
    """Two stages, with all other axes as the rows. That is the faster layout in ONNX Runtime."""
    (first, second), (j1, n2, n1, k2), dtype = matrices, axis.digits, planes[0].dtype
    planes = [_swapped(x, place) for x in planes]
    outer, made, width = sizes(planes[0])[:-1], len(axis.made), second.shape[1] * n1
    x = tf.concat([tf.reshape(resize(x, len(outer), j1 * n2), [-1, j1, n2]) for x in planes], 1)
    x = tf.transpose(tf.reshape(tf.constant(first, dtype) @ x, [-1, n1, 2 * n2]), [1, 0, 2])
    x = x @ tf.constant(second.swapaxes(1, 2), dtype)
    x = tf.reshape(tf.transpose(tf.reshape(x, [n1, -1])), [-1, width])
    planes = [x[:, start : start + made] for start in range(0, width, k2 * n1)]
    return [_swapped(tf.reshape(x, [*outer, made]), place) for x in planes]


def _of_any_length(dynamic: Any, kind: str, planes: Planes, axis: int, n: tf.Tensor) -> Planes:
    planes, dtype = [_swapped(x, axis) for x in planes], planes[0].dtype
    if kind == "IR":  # most frequencies also stand for their mirror images
        planes = [x[..., : n // 2 + 1] for x in planes]
        index = tf.range(sizes(planes[0])[-1])
        images = tf.cast((index > 0) & (2 * index < n), dtype)
        planes = [x * w for x, w in zip(planes, [1 + images, 2 * images], strict=False)]
    planes = dynamic(planes, n, 1 if "I" in kind else -1)[: 1 if kind == "IR" else 2]
    planes = [x / tf.cast(n, dtype) if "I" in kind else x for x in planes]
    return [_swapped(x[..., : n // 2 + 1] if kind == "R" else x, axis) for x in planes]


def _swapped(x: tf.Tensor, axis: int) -> tf.Tensor:
    """Has the axis change places with the last one."""
    order = [*range(x.shape.rank)]
    order[axis], order[-1] = order[-1], axis
    return x if axis == len(order) - 1 else tf.transpose(x, order)
