"""The complex64 code that both example ports start from."""

import tensorflow as tf


def equalise(signal: tf.Tensor, filter: tf.Tensor, noise: float = 0.125) -> dict[str, tf.Tensor]:
    """Undoes a filter, without blowing up the bins that it nearly silenced."""
    power = tf.math.real(filter) ** 2 + tf.math.imag(filter) ** 2 + noise
    matched = signal * tf.math.conj(filter)
    return {"estimate": matched / tf.cast(power, tf.complex64), "power": power}
