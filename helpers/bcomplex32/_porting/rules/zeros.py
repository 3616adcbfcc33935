"""Sums and products that give each zero the sign that `complex64` gives it.

That sign picks the side of a cut, so a real operand's zero plane cannot just be skipped:
`-1 * (1 + 0j)` is `-1 + 0j`, whose angle is pi, but `-1 * 0.0` is -0. A plane of zeros whose signs
depend on the data is a marked tensor. Costly rules skip it, and then it is never computed.
"""

import math

import numpy as np
import tensorflow as tf

from ..._core.algebra import Complex, Plane, is_zero
from ..._core.barriers import opaque
from .planes import broadcast

_MARK = "bcomplex32_zeros"


def marked(zeros: tf.Tensor) -> tf.Tensor:
    zeros = tf.stop_gradient(zeros)
    setattr(zeros, _MARK, True)
    return zeros


def vanishes(plane: Plane) -> bool:
    """Whether the plane is known to hold only zeros, of either sign."""
    return is_zero(plane) or hasattr(plane, _MARK)


def is_plus_zero(plane: Plane) -> bool:
    return is_zero(plane) and math.copysign(1, plane) > 0


def skipping(z: Complex) -> Complex:
    """`z`, for a formula in which the signs of its zeros do not matter."""
    return Complex(*(0.0 if vanishes(plane) else plane for plane in z))


def conj(z: Complex) -> Complex:
    return Complex(z.x, _minus(z.y))


def negative(z: Complex) -> Complex:
    return Complex(_minus(z.x), _minus(z.y))


def add(a: Complex, b: Complex) -> Complex:
    planes = _plus(a.x, b.x), _plus(a.y, b.y)
    if not any(map(is_zero, (*a, *b))):
        return Complex(*planes)
    both = zip(planes, broadcast(*planes), strict=True)
    return Complex(*(marked(new) if new is not old and vanishes(old) else new for old, new in both))


def multiply(a: Complex, b: Complex) -> Complex:
    if not any(map(vanishes, (*a, *b))):
        return a * b
    x = _plus(_times(a.x, b.x), _minus(_times(a.y, b.y)))
    return Complex(x, _plus(_times(a.x, b.y), _times(a.y, b.x)))


def _minus(p: Plane) -> Plane:
    return marked(-p) if vanishes(p) and not is_zero(p) else -p


def _plus(p: Plane, q: Plane) -> Plane:
    p, q = (q, p) if is_zero(p) else (p, q)
    if is_zero(p):
        return p + q
    if not is_zero(q):
        total = p + q
    elif is_plus_zero(q):  # XLA would drop a constant 0, and leave -0 as it is
        total = p + tf.stop_gradient(tf.minimum(tf.abs(p), 0.0))
    else:
        return p
    return marked(total) if vanishes(p) and vanishes(q) else total


def _times(p: Plane, q: Plane) -> Plane:
    p, q = (q, p) if is_zero(p) else (p, q)
    if is_zero(p):
        return p * q
    # As an array, since eager mode caches Python's numbers, and takes -0.0 for 0.0 there.
    total = p * (opaque(tf.constant(np.array(q), p.dtype)) if is_zero(q) else q)
    return marked(total) if vanishes(p) or vanishes(q) else total
