"""True gradients in `complex128`, and ours beside them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

Gradients = Callable[..., list[Any]]  # each operand's, from the incoming gradient and the operands


def cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a.real * b.imag - a.imag * b.real


def power(z: np.ndarray, w: np.ndarray) -> np.ndarray:
    return np.exp(w * np.log(z))


def _holomorphic(*slopes: Callable[..., np.ndarray]) -> Gradients:
    return lambda g, *z: [g * np.conj(slope(*z)) for slope in slopes]


GRADIENTS: dict[str, Gradients] = {
    "add": lambda g, a, b: [g, g],
    "subtract": lambda g, a, b: [g, -g],
    "multiply": _holomorphic(lambda a, b: b, lambda a, b: a),
    "divide": _holomorphic(lambda a, b: 1 / b, lambda a, b: -a / b**2),
    "pow": _holomorphic(lambda z, w: w * power(z, w - 1), lambda z, w: power(z, w) * np.log(z)),
    "negative": lambda g, z: [-g],
    "conj": lambda g, z: [g.conj()],
    "reciprocal": _holomorphic(lambda z: -1 / z**2),
    "sign": lambda g, z: [1j * z * cross(z, g) / abs(z) ** 3],
    "real": lambda g, z: [g + 0j],
    "imag": lambda g, z: [g * 1j],
    "abs": lambda g, z: [g * z / abs(z)],
    "abs2": lambda g, z: [2 * g * z],
    "angle": lambda g, z: [1j * g / z.conj()],
    "exp": _holomorphic(np.exp),
    "log": _holomorphic(lambda z: 1 / z),
    "sin": _holomorphic(np.cos),
    "cos": _holomorphic(lambda z: -np.sin(z)),
    "tanh": _holomorphic(lambda z: 1 / np.cosh(z) ** 2),
    "sqrt": _holomorphic(lambda z: 0.5 / np.sqrt(z)),
    "rsqrt": _holomorphic(lambda z: -0.5 / np.sqrt(z) ** 3),
    "polar": lambda g, r, t: [(g * np.exp(-1j * t)).real, r * (g * np.exp(-1j * t)).imag],
    "where": lambda g, c, a, b: [np.where(c, g, 0), np.where(c, 0, g)],
}


def pull_back(function: Callable[..., Any], operands: Sequence[Any], incoming: Any) -> list[Any]:
    """What a plain tape sends back to each operand that is not boolean."""
    sources = [x for x in operands if getattr(x, "dtype", None) != tf.bool]
    with tf.GradientTape() as tape:
        tape.watch(sources)
        result = function(*operands)
    return tape.gradient(
        tf.nest.flatten(result), sources, tf.nest.flatten(incoming), tf.UnconnectedGradients.ZERO
    )
