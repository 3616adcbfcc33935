"""sin, cos and atan2 of planes. XLA on a CPU computes its own one element at a time.

There they are polynomials, which vectorise, with the true derivatives as their rules. Elsewhere,
and in the rules that a SavedModel stores, they are TensorFlow's ops.
"""

import tensorflow as tf

from ..._core.derivative_rules import Tensors, with_rule
from ..._core.target import Target
from ..._elementwise.formulas import real_functions

# 1 / (2 pi) in pieces. Three have 29 bits, so their products with a float32 are exact in float64.
_INVERSE_TURN = 0x28BE60DB9391054A7F09D5F47D4D377036D8A566  # times 2**160
_PIECES = [(_INVERSE_TURN >> 160 - bits) % 2**29 / 2**bits for bits in (31, 60, 89)]
_PIECES.append(_INVERSE_TURN % 2 ** (160 - 89) / 2**160)


def cos_sin(angle: tf.Tensor) -> Tensors:
    def rule(inputs: Tensors, incoming: Tensors) -> Tensors:
        cos, sin = cos_sin(inputs[0])
        return [incoming[1] * cos - incoming[0] * sin]

    if not _is_scalar_code(angle):
        return tf.cos(angle), tf.sin(angle)
    return with_rule(lambda inputs: _cos_sin(*inputs), rule, [angle])


def atan2(y: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    """For planes of one shape, whose squares neither overflow nor both vanish."""

    def rule(inputs: Tensors, incoming: Tensors) -> Tensors:
        y, x = inputs
        factor = incoming[0] * tf.math.reciprocal(tf.square(x) + tf.square(y))
        return [factor * x, -factor * y]

    if not _is_scalar_code(x):
        return tf.atan2(y, x)
    return with_rule(lambda inputs: [real_functions.atan2(*inputs)], rule, [y, x])[0]


def _is_scalar_code(plane: tf.Tensor) -> bool:
    return plane.dtype == tf.float32 and Target.current().xla_on_cpu


def _cos_sin(angle: tf.Tensor) -> Tensors:
    """Takes whole turns off in float64, so that an angle of any size keeps its last fraction."""
    parts = [tf.cast(angle, tf.float64) * piece for piece in _PIECES]
    quarters = 4 * tf.add_n([part - tf.round(part) for part in parts])
    whole = tf.round(quarters)
    narrow = (tf.cast(x, tf.float32) for x in (whole, quarters - whole))
    sin, cos = real_functions.sin_cos_of_quarters(*narrow)
    return cos, tf.where(tf.equal(angle, 0.0), angle, sin)  # the sums have lost the sign of -0
