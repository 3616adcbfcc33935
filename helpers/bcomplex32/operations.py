"""The elementwise operations."""

import tensorflow as tf

from .convert import checked_planes
from .pair import Pair
from .precision import narrow, widen


def bcomplex32_mul(
    a_real: tf.Tensor, a_imag: tf.Tensor, b_real: tf.Tensor, b_imag: tf.Tensor
) -> Pair:
    """Multiplies four bfloat16 planes of one shape, in float32, rounding once."""
    planes = {"a_real": a_real, "a_imag": a_imag, "b_real": b_real, "b_imag": b_imag}
    ar, ai, br, bi = map(widen, checked_planes(planes))
    return Pair(narrow(ar * br - ai * bi), narrow(ar * bi + ai * br))
