"""Models of complex signals whose time is not in FFTs: a solve, dense layers and convolutions."""

import keras
import numpy as np
import tensorflow as tf

from .base import Batch, ComplexWeight, Model, complex_noise, parts_of

ANTENNAS = 4  # at each end


class Equaliser(Model):
    """A MIMO-OFDM receiver of `size` carriers. Each sender's pilot comes first, and then data."""

    title, sizes, batch = "MIMO-OFDM equaliser", (16, 64), 128

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.correction = ComplexWeight(size, 1, 1, scale=0.05)
        self.log_noise = self.add_weight((), keras.initializers.Constant(-2))

    def call(self, received: tf.Tensor) -> tf.Tensor:
        """`received` is [batch, antenna, symbol, time]."""
        spectrum = tf.transpose(tf.signal.fft(received), [0, 3, 1, 2])
        channel, data = spectrum[..., :-1] * (1 + self.correction.value), spectrum[..., -1:]
        noise = tf.complex(tf.exp(self.log_noise) * tf.eye(ANTENNAS), 0.0)
        factor = tf.linalg.cholesky(tf.matmul(channel, channel, adjoint_a=True) + noise)
        return parts_of(tf.linalg.cholesky_solve(factor, tf.linalg.adjoint(channel) @ data))

    def examples(self, count: int, seed: int = 0) -> Batch:
        rng = np.random.default_rng(seed)
        symbols = 1j ** (rng.integers(4, size=(count, self.size, ANTENNAS, 1)) + 0.5)
        channel = np.fft.fft(complex_noise(rng, count, 4, ANTENNAS, ANTENNAS) / 2, self.size, 1)
        spectrum = np.concatenate([channel, channel @ symbols], axis=-1)
        spectrum += 0.1 * complex_noise(rng, *spectrum.shape)
        received = np.fft.ifft(spectrum.transpose(0, 2, 3, 1))
        return received.astype(np.complex64), symbols.astype(np.complex64)[..., None].view("f4")


class ComplexDense(keras.Layer):
    """A complex product, and then a gate on each value's size."""

    def __init__(self, width: int) -> None:
        super().__init__(dtype="float32")
        self.kernel = ComplexWeight(width, width, scale=0.8 / width**0.5)
        self.bias = self.add_weight((width,), keras.initializers.Constant(0.5))

    def call(self, z: tf.Tensor) -> tf.Tensor:
        z = z @ self.kernel.value
        return z * tf.complex(tf.sigmoid(tf.abs(z) + self.bias), 0.0)


class DenseNet(Model):
    """Six complex layers of width `size` learn to take noise off a signal."""

    title, sizes, batch = "Complex dense layers", (16, 256), 512

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.blocks = [ComplexDense(size) for _ in range(6)]

    def call(self, z: tf.Tensor) -> tf.Tensor:
        return parts_of(self.through_blocks(z))

    def examples(self, count: int, seed: int = 0) -> Batch:
        clean, noise = complex_noise(np.random.default_rng(seed), 2, count, self.size)
        return clean + 0.3 * noise, clean[..., None].view("f4")


class ComplexConvolution(keras.Layer):
    """Two real convolutions of both parts, and then modReLU. TensorFlow has no complex one."""

    def __init__(self, width: int) -> None:
        super().__init__(dtype="float32")
        self.real, self.imag = (keras.layers.Conv2D(width, 3, padding="same") for _ in "xy")

    def call(self, z: tf.Tensor) -> tf.Tensor:
        x, y = tf.math.real(z), tf.math.imag(z)
        parts = self.real(x) - self.imag(y), self.real(y) + self.imag(x)
        z = tf.complex(*(tf.cast(part, tf.float32) for part in parts))
        return z * tf.complex(tf.nn.relu(tf.abs(z) - 0.05) / (tf.abs(z) + 1e-3), 0.0)


class ConvolutionalNet(Model):
    """Four complex convolutions learn to take noise off images of `size` pixels a side."""

    title, sizes, batch = "Complex convolutions", (8, 32), 8

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.blocks = [ComplexConvolution(width) for width in (32, 32, 32, 1)]

    def call(self, z: tf.Tensor) -> tf.Tensor:
        return parts_of(self.through_blocks(z[..., None])[..., 0])

    def examples(self, count: int, seed: int = 0) -> Batch:
        clean, noise = complex_noise(np.random.default_rng(seed), 2, count, self.size, self.size)
        return clean + 0.3 * noise, clean[..., None].view("f4")
