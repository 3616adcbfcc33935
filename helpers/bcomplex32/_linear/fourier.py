"""Fourier transforms with NumPy's arguments. Each computes in float32 and rounds once."""

import functools
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from .._core.convert import both_planes
from .._core.docstrings import documented
from .._core.operands import operand_planes
from ..pair import Pair
from . import dft, linear
from .long_dft import FORWARD, INVERSE

# The forward transform is divided by this power of its length, and the inverse by the rest.
_FORWARD_POWERS = {None: 0.0, "backward": 0.0, "ortho": 0.5, "forward": 1.0}

_documented = functools.partial(
    documented,
    x="A real array or tensor. A float32 signal is not rounded first, and a Pair is refused.",
    n="The length of the transform, to which the axis is cropped or padded with zeros. It "
    "defaults to the axis's length, and must be known while tracing.",
    s="The length for each of `axes`, to which it is cropped or padded with zeros. The lengths "
    "default to the axes' own, and must be known while tracing.",
    axis="The axis to transform.",
    axes="Any number of axes to transform. None means the last `len(s)`, or all.",
    norm='Which direction is divided by the length: `"backward"` (the default), `"forward"`, or '
    '`"ortho"` for both by its root.',
)
_one_axis = _documented("A Pair of length `n` along `axis`, computed in float32 and rounded once.")
_several_axes = _documented("A Pair with lengths `s` along `axes`, rounded after the last axis.")


@_one_axis
def fft(z: Any, n: int | None = None, axis: int = -1, norm: str | None = None) -> Pair:
    """Computes the discrete Fourier transform along one axis, as `np.fft.fft` does.

    Any length works. On a CPU, TensorFlow's `complex64` kernel is faster: `bc.port(tf.signal.fft,
    keep="fft")` runs it on Pairs.

    Example:
        >>> bc.fft(bc.as_pair([1 + 2j, 3]))
        Pair([ 4.+2.j, -2.+2.j], shape=(2,))
    """
    return _complex_transform("fft", z, [n], [axis], norm, FORWARD)


@_one_axis
def ifft(z: Any, n: int | None = None, axis: int = -1, norm: str | None = None) -> Pair:
    """Computes the inverse of `fft` along one axis, as `np.fft.ifft` does.

    Any length works. On a CPU, TensorFlow's `complex64` kernel is faster: `bc.port(tf.signal.ifft,
    keep="fft")` runs it on Pairs.

    Example:
        >>> bc.ifft(bc.as_pair([4 + 2j, -2 + 2j]))
        Pair([1.+2.j, 3.+0.j], shape=(2,))
    """
    return _complex_transform("ifft", z, [n], [axis], norm, INVERSE)


@_several_axes
def fft2(
    z: Any,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = (-2, -1),
    norm: str | None = None,
) -> Pair:
    """Computes the discrete Fourier transform along several axes, as `np.fft.fft2` does.

    On a CPU, TensorFlow's `complex64` kernel is faster: `bc.port(tf.signal.fft2d, keep="fft")` runs
    it on Pairs.

    Example:
        >>> bc.fft2(bc.as_pair([[1, 2], [3, 4j]])).numpy().tolist()
        [[(6+4j), (2-4j)], [-4j, (-4+4j)]]
    """
    return _complex_transform("fft2", z, *_lengths_and_axes("fft2", z, s, axes), norm, FORWARD)


@_several_axes
def ifft2(
    z: Any,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = (-2, -1),
    norm: str | None = None,
) -> Pair:
    """Computes the inverse of `fft2` along several axes, as `np.fft.ifft2` does.

    On a CPU, TensorFlow's `complex64` kernel is faster: `bc.port(tf.signal.ifft2d, keep="fft")`
    runs it on Pairs.

    Example:
        >>> bc.ifft2(bc.as_pair([[4 + 8j, 0], [0, 0]]))
        Pair([[1.+2.j, 1.+2.j],
              [1.+2.j, 1.+2.j]], shape=(2, 2))
    """
    return _complex_transform("ifft2", z, *_lengths_and_axes("ifft2", z, s, axes), norm, INVERSE)


@_documented("A Pair with length `n // 2 + 1` along `axis`, computed in float32 and rounded once.")
def rfft(x: Any, n: int | None = None, axis: int = -1, norm: str | None = None) -> Pair:
    """Computes the non-negative frequencies of a real signal, as `np.fft.rfft` does.

    Example:
        >>> bc.rfft(tf.constant([1.0, 2.0, 3.0, 4.0]))
        Pair([10.+0.j, -2.+2.j, -2.+0.j], shape=(3,))
    """
    with tf.name_scope("rfft"):
        planes = operand_planes(x, "rfft: x")
        if len(planes) == 2:
            raise TypeError("rfft: x is complex: use bc.fft, or pass bc.real(x)")
        axis, n = _axis_and_length("rfft", planes[0].shape, axis, n)
        return Pair(
            *linear.apply(dft.half_spectrum, planes, axis, n, _power("rfft", norm, FORWARD))
        )


@_documented(
    "A real tensor with length `n` along `axis`.",
    n="The signal's length, known while tracing. It defaults to `2 * (z.shape[axis] - 1)`, so an "
    "odd length must be given.",
)
def irfft(
    z: Any,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    *,
    dtype: tf.DType = tf.bfloat16,
) -> tf.Tensor:
    """Computes the real signal whose `rfft` is `z`, as `np.fft.irfft` does.

    The imaginary parts of frequencies 0 and `n / 2` are ignored.

    Example:
        >>> bc.irfft(bc.as_pair([10, -2 + 2j, -2]), dtype=tf.float32).numpy()
        array([1., 2., 3., 4.], dtype=float32)
    """
    if dtype not in (tf.bfloat16, tf.float32):
        raise TypeError(f"irfft: dtype must be tf.bfloat16 or tf.float32, not {dtype!r}")
    with tf.name_scope("irfft"):
        planes = operand_planes(z, "irfft: z")
        if n is None:
            n = 2 * (_axis_and_length("irfft", planes[0].shape, axis, None)[1] - 1)
        axis, n = _axis_and_length("irfft", planes[0].shape, axis, n)
        power = _power("irfft", norm, INVERSE)
        return linear.apply(dft.real_signal, planes, axis, n, power, dtype=dtype)[0]


def _complex_transform(
    name: str, z: Any, lengths: Sequence[Any], axes: Sequence[int], norm: str | None, sign: int
) -> Pair:
    with tf.name_scope(name):
        planes = operand_planes(z, f"{name}: z")
        steps = tuple(
            _axis_and_length(name, planes[0].shape, axis, n)
            for axis, n in zip(axes, lengths, strict=True)
        )
        spectrum = linear.apply(dft.along_axes, planes, steps, sign, _power(name, norm, sign))
        return Pair(*both_planes(spectrum))  # with no axes, a real input is still one plane


def _lengths_and_axes(name: str, z: Any, s: Any, axes: Any) -> tuple[list[Any], list[Any]]:
    """No axes means the last `len(s)`, or all. A length of -1 or None is the axis's own."""
    if axes is None:
        # If the rank is unknown, take one axis, so that `_axis_and_length` raises its error.
        rank = operand_planes(z, f"{name}: z")[0].shape.rank
        axes = range(-((rank or 1) if s is None else len(linear.listed(s))), 0)
    axes = linear.listed(axes)
    lengths = [None] * len(axes) if s is None else linear.listed(s)
    if len(lengths) != len(axes):
        raise ValueError(f"{name}: s must have one length for each of axes {axes}, but is {s!r}")
    lengths = [-1 if n is None else linear.static_integer(n, f"{name}: a length") for n in lengths]
    return [None if n == -1 else n for n in lengths], axes


def _axis_and_length(name: str, shape: tf.TensorShape, axis: Any, n: Any) -> tuple[int, int]:
    if shape.rank is None:
        raise ValueError(
            f"{name} needs the input's rank while tracing: set it with tf.ensure_shape"
        )
    axis = linear.checked_axis(axis, shape, name)
    if n is None and shape[axis] is None:
        raise ValueError(
            f"{name} needs its length while tracing, but axis {axis} of shape {shape} is dynamic: "
            "pass the length, to which the axis is then cropped or padded"
        )
    n = shape[axis] if n is None else linear.static_integer(n, f"{name}: a length")
    if n < 1:
        raise ValueError(f"{name} needs a length of at least 1, but got {n} for shape {shape}")
    return axis, n


def _power(name: str, norm: str | None, sign: int) -> float:
    if norm not in _FORWARD_POWERS:
        raise ValueError(f"{name}: norm must be one of {list(_FORWARD_POWERS)}, not {norm!r}")
    return _FORWARD_POWERS[norm] if sign == FORWARD else 1 - _FORWARD_POWERS[norm]
