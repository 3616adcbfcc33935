"""The oracle: the workload in `complex64`. It shares no arithmetic with the pair path."""

import tensorflow as tf

from ..setup.workload import GRADIENTS, Outputs


def oracle_step(
    signal_real: tf.Tensor, signal_imag: tf.Tensor, filter_real: tf.Tensor, filter_imag: tf.Tensor
) -> Outputs:
    """Multiplies in complex64 and rounds to bf16, forward and backward."""
    operands = [_join(signal_real, signal_imag), _join(filter_real, filter_imag)]
    with tf.GradientTape() as product_tape:
        product_tape.watch(operands)
        product = operands[0] * operands[1]

    rounded = _split(product)
    with tf.GradientTape() as loss_tape:
        loss_tape.watch(rounded)
        squares = [tf.square(tf.cast(part, tf.float32)) for part in rounded]
        loss = tf.reduce_mean(squares[0] + squares[1])

    # One tape would add the gradients of real() and imag(), and so turn each -0 into +0.
    incoming = _join(*loss_tape.gradient(loss, rounded))
    to_signal, to_filter = product_tape.gradient(product, operands, incoming)
    gradients = dict(zip(GRADIENTS, [*_split(to_signal), *_split(to_filter)], strict=True))
    return {"real": rounded[0], "imag": rounded[1], "loss": loss} | gradients


def _join(real: tf.Tensor, imag: tf.Tensor) -> tf.Tensor:
    return tf.complex(tf.cast(real, tf.float32), tf.cast(imag, tf.float32))


def _split(z: tf.Tensor) -> list[tf.Tensor]:
    return [tf.cast(part, tf.bfloat16) for part in (tf.math.real(z), tf.math.imag(z))]
