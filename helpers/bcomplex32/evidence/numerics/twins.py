"""Each operation as people write it without pairs, to set beside ours."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from ..._core.convert import to_complex64
from ..._core.precision import narrow, widen
from ...pair import Pair

_TENSORFLOW: dict[str, Callable[..., Any]] = {
    "abs2": lambda z: tf.square(tf.math.real(z)) + tf.square(tf.math.imag(z)),
    "polar": lambda r, t: tf.complex(r * tf.cos(t), r * tf.sin(t)),
    "where": tf.where,
    "matmul": tf.matmul,
    "fft": tf.signal.fft,
}
_NUMPY: dict[str, Callable[..., Any]] = {
    "abs2": lambda z: np.abs(z) ** 2,
    "rsqrt": lambda z: np.reciprocal(np.sqrt(z)),
}


def complex64_twin(name: str) -> Callable[..., Any]:
    return _TENSORFLOW.get(name) or getattr(tf.math, name)


def array_twin(name: str) -> Callable[..., Any]:
    return _NUMPY.get(name) or getattr(np, name)


def through_complex64(twin: Callable[..., Any]) -> Callable[..., Any]:
    """Pairs in and out, with a cast to `complex64` and back around the work."""

    def route(*operands: Any) -> Any:
        return tf.nest.map_structure(_back, twin(*map(off_the_pair_path, operands)))

    return route


def off_the_pair_path(operand: Any) -> tf.Tensor:
    if isinstance(operand, Pair):
        return to_complex64(operand)
    return widen(operand) if operand.dtype == tf.bfloat16 else operand


def _back(result: tf.Tensor) -> Any:
    if result.dtype.is_complex:
        return Pair(narrow(tf.math.real(result)), narrow(tf.math.imag(result)))
    return narrow(result) if result.dtype.is_floating else result
