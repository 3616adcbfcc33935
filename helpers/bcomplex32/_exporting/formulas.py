"""Real functions that a runtime computes badly somewhere in their range.

Each is applied once, so it may use the op that it replaces. None relies on a constant that float16
lacks, because phones run a file in that.
"""

import math
from collections.abc import Callable

import tensorflow as tf

from .._porting.rules.elementary import sign_of
from .._porting.rules.known_ops import Rule

Formula = Callable[..., tf.Tensor]

# erfc(x) exp(x*x) as b1 / (x + c1 + b2 / (x + c2 + ...)), fitted to 4e-7 until erfc underflows.
_ERFC = [
    (0.564115418, -0.004304197),
    (0.561986769, 0.948975372),
    (-3.748627027, 4.147805299),
    (11.095076408, -0.112578080),
]


def for_floats(formulas: dict[str, Formula]) -> dict[str, Rule]:
    def rule(formula: Formula) -> Rule:
        return lambda node, *x: formula(*x) if x[0].dtype.is_floating else node.copy(*x)

    return {kind: rule(formula) for kind, formula in formulas.items()}


def sqrt(x: tf.Tensor) -> tf.Tensor:
    """LiteRT's is wrong from 2**126 on, and is fused into a norm that has a floor of its own."""
    part = tf.clip_by_value(x, 1, 4)
    return tf.sqrt(x / part) * tf.sqrt(part)


def log(x: tf.Tensor) -> tf.Tensor:
    """LiteRT's loses its digits near 1, and overflows from 2**127.5 on."""
    return _log(x, x - 1)


def log1p(x: tf.Tensor) -> tf.Tensor:
    return _log(1 + x, x)


def _log(x: tf.Tensor, less_one: tf.Tensor) -> tf.Tensor:
    """The factor of x that is near 1 gets a Newton step on `tanh(log(x) / 2) = (x-1) / (x+1)`."""
    near = tf.clip_by_value(less_one, -0.5, 1)
    rough = tf.math.log(1 + near)
    step = near / (1 + near * 0.5) - 2 * tf.tanh(rough * 0.5)
    return tf.math.log(x / (1 + near)) + (rough + step)


def expm1(x: tf.Tensor) -> tf.Tensor:
    return tf.tanh(x * 0.5) * (exp(x) + 1)


def exp(x: tf.Tensor) -> tf.Tensor:
    """LiteRT's overflows too early."""
    return tf.square(tf.exp(x * 0.5))


def cosh(x: tf.Tensor) -> tf.Tensor:
    root = tf.exp(tf.abs(x) * 0.5)
    return (root * 0.5) * root + 0.5 / tf.square(root)


def sinh(x: tf.Tensor) -> tf.Tensor:
    return tf.tanh(x) * cosh(x)


def atan(x: tf.Tensor) -> tf.Tensor:
    """For float64, a Newton step from float32's, which is all that ONNX Runtime has."""
    if x.dtype != tf.float64:
        return tf.atan(x)
    rough = tf.cast(tf.atan(tf.cast(x, tf.float32)), x.dtype)
    x, cos, sin = tf.clip_by_value(x, -1e300, 1e300), tf.cos(rough), tf.sin(rough)
    return rough - (sin - x * cos) / (cos + x * sin)


def asinh(x: tf.Tensor) -> tf.Tensor:
    """`log(a + sqrt(a*a + 1))` for a = |x|, in a form that neither cancels nor overflows."""
    inverse = 1 / tf.abs(x)
    rest = 1 / ((1 + inverse) * (inverse + tf.sqrt(inverse * inverse + 1)))
    return sign_of(x) * (log1p(tf.abs(x)) + log1p(rest))


def atan2(y: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    """With the signs of zeros, which tf2onnx's own form ignores."""
    side, up, across = sign_of(x), tf.abs(y), tf.abs(x)
    acute = atan(tf.where(tf.equal(up, across), tf.sign(up), up / across))
    return sign_of(y) * ((1 - side) * (math.pi / 2) + side * acute)


def erfc(x: tf.Tensor) -> tf.Tensor:
    """`1 - erf(x)` is 0 from 4 on. Each op is a pass over memory, and a GELU has many values."""
    size = below = tf.abs(x)
    for b, c in _ERFC[:0:-1]:
        below = size + b / (below + c)
    tail = _ERFC[0][0] * tf.exp(x * -x) / (below + _ERFC[0][1])
    return tf.abs(tail + 2 * tf.floor(tf.clip_by_value(x, -1, 0)))


def _unless_zero(formula: Formula) -> Formula:
    return lambda x, y: tf.where(tf.equal(x, 0), tf.zeros([], x.dtype), x * formula(y))


SHARED: dict[str, Formula] = {
    "Log1p": log1p,
    "Expm1": expm1,
    "Erfc": erfc,
    "Xlogy": _unless_zero(log),
    "Xlog1py": _unless_zero(log1p),
}
