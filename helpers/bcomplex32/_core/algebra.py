"""A plain complex number on planes, whose arithmetic skips a plane that is known to be zero."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

# A plane that is known to be zero is the Python number 0.0 or -0.0. Its sign picks a side of a cut.
Plane = Any  # a tensor or a float


def is_zero(plane: Plane) -> bool:
    return isinstance(plane, float)


class Complex(NamedTuple):
    """`x + iy`. At least one plane is a tensor, and two tensors have the same shape."""

    x: Plane
    y: Plane

    @property
    def any_plane(self) -> tf.Tensor:
        """A tensor with the shape and dtype of the planes."""
        return self.y if is_zero(self.x) else self.x

    def tensors(self) -> "Complex":
        """The same value, with its zeros written out."""

        def written(zero: float) -> tf.Tensor:
            zeros = tf.zeros_like(self.any_plane)
            return -zeros if math.copysign(1, zero) < 0 else zeros

        return Complex(*(written(plane) if is_zero(plane) else plane for plane in self))

    def map(self, linear: Callable[[tf.Tensor], tf.Tensor]) -> "Complex":
        """A real function that takes 0 to 0, applied to each plane."""
        return Complex(*(plane if is_zero(plane) else linear(plane) for plane in self))

    def __neg__(self) -> "Complex":
        return Complex(-self.x, -self.y)

    def __add__(self, real: Any) -> "Complex":
        return Complex(self.tensors().x + real, self.y)

    def __mul__(self, other: Any) -> "Complex":
        return product(self, other) if isinstance(other, Complex) else self.map(lambda p: p * other)

    def conj(self) -> "Complex":
        return Complex(self.x, -self.y)

    def times_i(self) -> "Complex":
        return Complex(-self.y, self.x)

    def at_origin(self) -> tf.Tensor:
        x, y = self.tensors()
        return tf.equal(x, 0.0) & tf.equal(y, 0.0)


def product(
    a: Sequence[Plane], b: Sequence[Plane], times: Callable[..., tf.Tensor] = operator.mul
) -> Complex:
    """Extends the real bilinear `times` to complex operands. A real one may come as one plane.

    Three products could do for four, but they mix the planes: the imaginary part of
    `(1 + 2**-30 j) * (1 + 2**-30 j)` would be lost in the rounding of the real part.
    """
    (ax, ay), (bx, by) = ([*planes, 0.0][:2] for planes in (a, b))
    xx, yy, xy, yx = (
        0.0 if is_zero(p) or is_zero(q) else times(p, q)
        for p, q in [(ax, bx), (ay, by), (ax, by), (ay, bx)]
    )
    real = xx if is_zero(yy) else -yy if is_zero(xx) else xx - yy
    return Complex(real, xy if is_zero(yx) else yx if is_zero(xy) else xy + yx)


def by_squaring(base: Any, n: int, tidy: Callable[[Any], Any] = lambda z: z) -> Any:
    """`base**n` for n >= 1. `tidy` takes the result of each binary digit."""
    result = base
    for digit in f"{n:b}"[1:]:
        result = result * result
        result = tidy(result * base if digit == "1" else result)
    return result


def abs2(z: Complex) -> tf.Tensor:
    first, *rest = (tf.square(plane) for plane in z if not is_zero(plane))
    return sum(rest, first)


def where(condition: tf.Tensor, a: Complex | complex, b: Complex) -> Complex:
    """`a`, which may be a number, where `condition` holds, and `b` elsewhere."""
    b = b.tensors()
    parts = a.tensors() if isinstance(a, Complex) else (a.real, a.imag)
    chosen = (tf.convert_to_tensor(part, b.x.dtype) for part in parts)
    return Complex(*(tf.where(condition, p, q) for p, q in zip(chosen, b, strict=True)))
