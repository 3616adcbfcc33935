"""The rule for every FFT."""

from typing import Any

import numpy as np
import tensorflow as tf

from ..._core import internals
from ..._linear import dft
from ..._linear.long_dft import FORWARD, INVERSE
from .node import Node
from .planes import Complex, Value
from .zeros import vanishes


def transform(node: Node, value: Value, *settings: tf.Tensor) -> Value:
    """`settings` are the lengths, and after them the axes, where the op has these."""
    kind = node.op.type.partition("FFT")[0]
    *outer, last = steps = axes_and_lengths(node, settings)
    if kind == "R":
        half = _with_real_ends(Complex(*dft.half_spectrum([value], *last, 0.0)), *last)
        return Complex(*dft.along_axes(half, outer, FORWARD, 0.0))
    planes = [value.x] if vanishes(value.y) else value.tensors()
    if kind == "IR":
        return dft.real_signal(dft.along_axes(planes, outer, INVERSE, 1.0), *last, 1.0)[0]
    sign, power = (INVERSE, 1.0) if kind == "I" else (FORWARD, 0.0)
    return Complex(*dft.along_axes(planes, steps, sign, power))


def axes_and_lengths(node: Node, settings: tuple[tf.Tensor, ...]) -> list[tuple[int, int]]:
    kind, _, dimensions = node.op.type.partition("FFT")
    shape = node.op.inputs[0].shape
    known = [
        internals.static_value(*both) for both in zip(node.op.inputs[1:], settings, strict=True)
    ]
    lengths: list[Any] = [None]
    if shape.rank is not None and all(setting is not None for setting in known):
        axes = known[1] if dimensions == "ND" else range(-int(dimensions[:1] or 1), 0)
        axes = [int(axis) % shape.rank for axis in axes]
        lengths = known[0].tolist() if known else [shape[axis] for axis in axes]
    if not all(lengths):
        node.refuse(
            f"its length must be positive and known while tracing, and the input has shape {shape}",
            'Give the transformed axes and fft_length static sizes, or pass keep="fft"',
        )
    traced = node.op.outputs[0].shape[axes[-1]]
    true = lengths[-1] // 2 + 1 if kind == "R" else lengths[-1]
    if traced not in (None, true):
        node.refuse(
            f"TensorFlow traces its result with the length {traced} in place of {true}",
            "Use tf.signal.rfft, rfft2d or rfft3d and their inverses, which take the last axes",
        )
    return list(zip(axes, lengths, strict=True))


def _with_real_ends(half: Complex, axis: int, n: int) -> Complex:
    """Frequencies 0 and n/2 are real. Noise in their imaginary parts would turn pi into -pi."""
    index = np.arange(n // 2 + 1).reshape([-1] + [1] * (half.y.shape.rank - 1 - axis))
    return Complex(half.x, tf.where(2 * index % n == 0, tf.zeros([], half.y.dtype), half.y))
