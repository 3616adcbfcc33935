"""An FFT as one or two real matrix products for each axis.

The runtimes make a pass over memory for each elementwise op, and are slow to reverse or to
broadcast. So the twiddle factors are part of the second product's matrices.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from .._core import internals
from .._core.operands import Planes
from .._linear.linear import resize, sizes
from .._linear.partial_dft import real_blocks
from .._linear.short_dft import along_axis, unit_roots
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
        if not all(tf.is_tensor(n) or _second_factor(n) for _, n in steps):
            return transforms.transform(node, value, *settings)
        order = [(*step, "I" if "I" in kind else "") for step in outer]
        order.insert(0 if kind == "R" else len(order), (*last, kind))
        for axis, n, own in order:
            planes = _along(planes, axis, n, own, dynamic)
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


def _second_factor(n: int) -> int:
    """1 for a direct transform, and 0 if two products do not suffice."""
    if n <= _DIRECT:
        return int(n > 0)
    factor = max(b for b in range(1, min(_SECOND, math.isqrt(n)) + 1) if n % b == 0)
    return factor if n // factor <= _FIRST else 0


def _along(planes: Planes, axis: int, n: Any, kind: str, dynamic: Any) -> Planes:
    """A `kind` is what stands before "FFT" in the name of the op."""
    sign, count = 1 if "I" in kind else -1, 1 if kind == "IR" else 2
    taken, made = (n // 2 + 1 if kind == half else n for half in ("IR", "R"))
    scale = 1 if sign < 0 else 1 / (tf.cast(n, planes[0].dtype) if tf.is_tensor(n) else n)
    is_direct = not tf.is_tensor(n) and _second_factor(n) == 1
    if not tf.is_tensor(n):  # zeros that would be padded on need no column
        taken = min(taken, planes[0].shape[axis] or taken)
        planes = [resize(x, axis, taken) for x in planes]
    if is_direct:
        weights = _mirrors(np.arange(taken), n) if kind == "IR" else 1
        matrix = _roots(n, sign, range(made), range(taken)) * scale * weights
        result = along_axis(real_blocks(matrix, count, len(planes)), tf.concat(planes, axis), axis)
        return tf.split(result, count, axis) if count > 1 else [result]
    order = [*range(planes[0].shape.rank)]
    order[axis], order[-1] = order[-1], axis
    planes = [x if axis == len(order) - 1 else tf.transpose(x, order) for x in planes]
    if kind == "IR":
        planes = [x[..., :taken] for x in planes]
        weights = _mirrors(tf.range(sizes(planes[0])[-1]), n, planes[0].dtype)
        planes = [x * w for x, w in zip(planes, [weights, 2 * weights - 2], strict=False)]
    if tf.is_tensor(n):
        planes = [x[..., :made] * scale for x in dynamic(planes, n, sign)[:count]]
    else:
        planes = _in_two(planes, n, sign, scale, made, count)
    return [x if axis == len(order) - 1 else tf.transpose(x, order) for x in planes]


def _in_two(planes: Planes, n: int, sign: int, scale: float, made: int, count: int) -> Planes:
    """Cooley and Tukey's split, for sample `b j1 + j2` and frequency `k1 + a k2`."""
    *outer, taken = sizes(planes[0])
    b, dtype = _second_factor(n), planes[0].dtype
    a, rows, columns = n // b, -(-taken // b), -(-made // (n // b))
    x = tf.concat([tf.reshape(resize(x, len(outer), rows * b), [-1, rows, b]) for x in planes], 1)
    first = _roots(a, sign, range(a), range(rows))[:, None] * scale
    first = real_blocks(first, 2, len(planes)).reshape(2 * a, -1)
    x = tf.transpose(tf.reshape(tf.constant(first, dtype) @ x, [-1, a, 2 * b]), [1, 0, 2])
    second = _roots(n, sign, range(a * columns), range(b)).reshape(columns, a, b).swapaxes(0, 1)
    x = x @ tf.constant(real_blocks(second, count, 2).swapaxes(1, 2), dtype)
    x = tf.reshape(tf.transpose(tf.reshape(x, [a, -1])), [-1, count * columns * a])
    starts = range(0, count * columns * a, columns * a)
    return [tf.reshape(x[:, start : start + made], [*outer, made]) for start in starts]


def _mirrors(index: Any, n: Any, dtype: tf.DType | None = None) -> Any:
    """2 for each frequency of a real signal that also stands for its mirror image, and else 1."""
    has_one = (index > 0) & (2 * index < n)
    return 1 + (tf.cast(has_one, dtype) if dtype else has_one)


def _roots(n: int, sign: int, made: range, taken: range) -> np.ndarray:
    return unit_roots(n, sign)[np.outer(made, taken) % n]
