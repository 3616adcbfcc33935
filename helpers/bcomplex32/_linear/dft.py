"""The discrete Fourier transform of float planes, for any length.

`short_dft` multiplies by the matrix, and `long_dft` has the algorithms for a long transform.
"""

import functools
import math
from collections.abc import Callable, Hashable, Sequence

import numpy as np
import tensorflow as tf

from .._core import compiled
from .._core.derivative_rules import with_rule
from .._core.operands import Planes
from .._core.target import Target
from . import long_dft, short_dft
from .linear import resize, sizes

# Up to this length, the matrix is faster than the further passes over memory of an FFT.
_SHORT = 64


# From planes of shape `[outer, length, inner]` to the same with the middle axis transformed.
Map = Callable[[Planes], Planes]


def transform(planes: Planes, axis: int, sign: int, power: float) -> Planes:
    """`n**-power * sum(z[j] * exp(sign * 2 pi i j k / n))` along an axis of static length n.

    A real input may come as one plane. The scale is applied on the way, because the plain sum can
    overflow where the result does not.
    """
    n = planes[0].shape[axis]
    if _is_short(n, planes[0], axis):
        return _along(axis, planes, functools.partial(short_dft.transform, n, sign, power))
    forward, adjoint = (_shared(long_dft.transform, way, power) for way in (sign, -sign))
    return _along(axis, planes, forward, adjoint)


def along_axes(planes: Planes, steps: Sequence[tuple[int, int]], sign: int, power: float) -> Planes:
    """`transform` for each `(axis, n)` of `steps`, the last first, each cropped or padded to n."""
    for axis, n in reversed(steps):
        planes = transform([resize(plane, axis, n) for plane in planes], axis, sign, power)
    return planes


def half_spectrum(planes: Planes, axis: int, n: int, power: float) -> Planes:
    """The first `n // 2 + 1` frequencies of a real signal."""
    planes = [resize(planes[0], axis, n)]
    if _is_short(n, planes[0], axis, is_real=True):
        return _along(axis, planes, functools.partial(short_dft.half_spectrum, n, power))
    return _along(axis, planes, *_real_maps(n, power))


def real_signal(planes: Planes, axis: int, n: int, power: float) -> Planes:
    """Twice the real part of a one-sided sum, in which frequencies 0 and n/2 count half.

    Those two have no mirror image, and as in NumPy their imaginary parts are ignored.
    """
    x, *rest = (resize(plane, axis, n // 2 + 1) for plane in planes)
    if _is_short(n, x, axis, is_real=True):
        planes = [x, *(rest or [tf.zeros_like(x)])]
        return _along(axis, planes, functools.partial(short_dft.real_signal, n, power))
    index = np.arange(n // 2 + 1).reshape([-1] + [1] * (x.shape.rank - 1 - axis))
    mirrored = tf.constant((index > 0) & (2 * index < n))
    y = tf.where(mirrored, rest[0], 0.0) if rest else tf.zeros_like(x)
    one_sided = [tf.where(mirrored, x, x * 0.5), y]
    return [2 * _along(axis, one_sided, *reversed(_real_maps(n, power)))[0]]


def _is_short(n: int, plane: tf.Tensor, axis: int, is_real: bool = False) -> bool:
    """Passes cost more without XLA. With it, a product along an earlier axis needs them too.

    A real transform's matrix has a quarter of the entries, and its FFT has more passes.
    """
    if not Target.current().xla:
        return n <= (4 if is_real else 2) * _SHORT
    return n <= (4 if is_real else 1) * _SHORT and axis == plane.shape.rank - 1


def _real_maps(n: int, power: float) -> tuple[Map, Map]:
    """Each is the other's adjoint."""
    return _shared(long_dft.half_spectrum, power), _shared(long_dft.one_sided_sum, n, power)


def _shared(function: Callable[..., Planes], *options: Hashable) -> Map:
    """Under XLA, transforms of one shape share a trace, which shortens a model's first call."""

    def call(planes: Planes) -> Planes:
        if not Target.current().xla:
            return inline(planes)
        specs = [tf.TensorSpec(plane.shape, plane.dtype) for plane in planes]
        return compiled.graphs.get((function, options), inline, specs, at_once=True)(*planes)

    def inline(planes: Planes) -> Planes:
        return function(planes, *options)

    return call


def _along(axis: int, planes: Planes, forward: Map, adjoint: Map | None = None) -> Planes:
    shape = sizes(planes[0])
    before, after = shape[:axis], shape[axis + 1 :]
    folded = [tf.reshape(x, [math.prod(before), shape[axis], math.prod(after)]) for x in planes]
    results = _with_adjoint(forward, adjoint, folded) if adjoint else forward(folded)
    return [tf.reshape(x, [*before, x.shape[1], *after]) for x in results]


def _with_adjoint(forward: Map, adjoint: Map, planes: Planes) -> Planes:
    """Under XLA the gradient is a transform too. TensorFlow's own takes three times as long."""
    if not Target.current().xla:
        return forward(planes)
    return with_rule(forward, lambda z, g: _with_adjoint(adjoint, forward, g)[: len(z)], planes)
