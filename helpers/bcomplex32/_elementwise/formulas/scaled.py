"""Complex float32 numbers with an exponent of their own, for values that would overflow."""

from dataclasses import dataclass

import tensorflow as tf

from ..._core.algebra import product
from . import floats as fl


@dataclass(frozen=True)
class Scaled:
    """`(x + iy) * 2**exponent`. After `scaled`, the larger of x and y lies between 1 and 4."""

    x: tf.Tensor
    y: tf.Tensor
    exponent: tf.Tensor

    def __mul__(self, other: "Scaled | float") -> "Scaled":
        if not isinstance(other, Scaled):
            return Scaled(self.x * other, self.y * other, self.exponent)
        x, y = product((self.x, self.y), (other.x, other.y))
        return Scaled(x, y, self.exponent + other.exponent)

    def norm(self) -> tf.Tensor:
        """The squared size of `x + iy`."""
        return self.x * self.x + self.y * self.y

    def inverse(self) -> "Scaled":
        norm = self.norm()
        return Scaled(self.x / norm, fl.flip(self.y) / norm, -self.exponent)

    def normalised(self) -> "Scaled":
        z = scaled(self.x, self.y)
        return Scaled(z.x, z.y, z.exponent + self.exponent)

    def is_zero(self) -> tf.Tensor:
        return fl.is_zero(self.x) & fl.is_zero(self.y)

    def is_finite(self) -> tf.Tensor:
        return fl.is_finite(self.x) & fl.is_finite(self.y)

    def zero_where(self, condition: tf.Tensor) -> "Scaled":
        x, y = tf.where(condition, 0.0, self.x), tf.where(condition, 0.0, self.y)
        return Scaled(x, y, self.exponent)

    def planes(self) -> tuple[tf.Tensor, tf.Tensor]:
        first, second = fl.two_factors(self.exponent)
        return self.x * first * second, self.y * first * second


def scaled(x: tf.Tensor, y: tf.Tensor) -> Scaled:
    exponent = fl.exponent_of(fl.sorted_sizes(x, y)[0])
    scale = fl.power_of_two(-exponent)
    return Scaled(x * scale, y * scale, exponent)
