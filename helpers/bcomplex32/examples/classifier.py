"""A Keras model in complex64 that tells how many phases a radio signal's symbols take."""

import keras
import numpy as np
import tensorflow as tf

LENGTH = 64


@keras.saving.register_keras_serializable("example")
class ComplexBlock(keras.layers.Layer):
    """A learnt filter, and then the strongest frequency of the signal's first four powers."""

    def build(self, shape: tuple[int, ...]) -> None:
        self.change = self.add_weight((2, shape[-1]), "zeros")

    def call(self, z: tf.Tensor) -> tf.Tensor:
        z = tf.signal.ifft(tf.signal.fft(z) * tf.complex(1 + self.change[0], self.change[1]))
        powers = tf.stack([z**n for n in (1, 2, 3, 4)], axis=1)
        return tf.reduce_max(tf.abs(tf.signal.fft(powers)), axis=-1) / LENGTH


def classifier() -> keras.Model:
    return keras.Sequential(
        [
            keras.Input([LENGTH], dtype="complex64"),
            ComplexBlock(),
            keras.layers.BatchNormalization(momentum=0.8),
            keras.layers.Dense(16, "tanh"),
            keras.layers.Dropout(0.2),
            keras.layers.Dense(3, "softmax"),
        ]
    )


def signals(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Symbols of 2, 4 or 8 phases, with an unknown drift and with noise, and their labels."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(3, size=count)
    phases = 2 ** (labels[:, None] + 1)
    turns = rng.integers(phases, size=(count, LENGTH)) / phases
    drift = rng.uniform(-0.02, 0.02, (count, 1)) * np.arange(LENGTH)
    noise = rng.normal(0, 0.15, (count, LENGTH, 2)) @ [1, 1j]
    return (np.exp(2j * np.pi * (turns + drift)) + noise).astype(np.complex64), labels
