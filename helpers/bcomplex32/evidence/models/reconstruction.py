"""Unrolled MRI reconstruction from several coils: steps towards the data, and a learnt denoiser."""

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from . import mri
from .model import Model, Net, complex_noise


class Scanner:
    """Coils around a square image. It reads the centre of k-space, and every third line."""

    def __init__(self, size: int = 64, coils: int = 4) -> None:
        self.size = size
        y, x = np.meshgrid(*[np.linspace(-1, 1, size)] * 2, indexing="ij")
        positions = np.exp(2j * np.pi * np.arange(coils) / coils)[:, None, None]
        maps = 1 / (x + 1j * y - 1.6 * positions)
        self.maps = (maps / np.linalg.norm(maps, axis=0)).astype(np.complex64)
        lines = np.arange(size)[:, None]
        self.mask = ((lines % 3 == 0) | (abs(lines - size / 2) < size / 12)).astype(np.complex64)

    def measure(self, image: tf.Tensor) -> tf.Tensor:
        spectrum = tf.signal.fft2d(image[:, None] * self.maps) / self.size
        return tf.signal.fftshift(spectrum, axes=(-2, -1)) * self.mask

    def back_project(self, k_space: tf.Tensor) -> tf.Tensor:
        images = tf.signal.ifft2d(tf.signal.ifftshift(k_space, axes=(-2, -1))) * self.size
        return tf.reduce_sum(images * tf.math.conj(self.maps), axis=1)

    def improve(
        self,
        image: tf.Tensor,
        k_space: tf.Tensor,
        rate: tf.Tensor,
        denoise: Callable[..., tf.Tensor],
    ) -> tf.Tensor:
        """One iteration. `denoise` gives a change, for the image's parts as two channels."""
        image -= tf.complex(rate, 0.0) * self.back_project(self.measure(image) - k_space)
        change = denoise(tf.stack([tf.math.real(image), tf.math.imag(image)], axis=-1))
        return image + tf.complex(change[..., 0], change[..., 1])

    def examples(self, count: int, seed: int = 0) -> list[np.ndarray]:
        crops = mri.training_and_held_out(seed, self.size, count)[0].clean
        images = (crops * np.exp(1j * np.linspace(0, 2, self.size))).astype(np.complex64)
        k_space = self.measure(tf.constant(images)).numpy()
        noise = 0.01 * complex_noise(np.random.default_rng(seed), *k_space.shape)
        return [k_space + noise * self.mask, images]


class Reconstruction(Model):
    """A few iterations that share one small denoiser."""

    def __init__(self, size: int = 64, coils: int = 4, iterations: int = 3) -> None:
        super().__init__()
        self.scanner = Scanner(size, coils)
        self.rates = self.weight(iterations, scale=0.05, mean=1.0)
        self.first = self.weight(3, 3, 2, 8, scale=0.2)
        self.second = self.weight(3, 3, 8, 2, scale=0.02)

    def denoise(self, parts: tf.Tensor) -> tf.Tensor:
        hidden = tf.nn.elu(tf.nn.conv2d(parts, self.first, 1, "SAME"))
        return tf.nn.conv2d(hidden, self.second, 1, "SAME")

    def __call__(self, k_space: tf.Tensor) -> tf.Tensor:
        image = self.scanner.back_project(k_space)
        for rate in tf.unstack(self.rates):
            image = self.scanner.improve(image, k_space, rate, self.denoise)
        return image

    def examples(self, count: int, seed: int = 0) -> list[np.ndarray]:
        return self.scanner.examples(count, seed)


class Cascade(Model):
    """One iteration with a Keras denoiser of its own, which is always in training."""

    def __init__(self, seed: int, scanner: Scanner, channels: int = 16) -> None:
        super().__init__(seed)
        self.scanner, self.rate = scanner, self.weight(scale=0.05, mean=1.0)

        def convolution(filters: int, scale: float) -> keras.Layer:
            start = keras.initializers.RandomNormal(0, scale, int(self.rng.integers(2**31)))
            return keras.layers.Conv2D(
                filters, 3, padding="same", use_bias=False, kernel_initializer=start
            )

        self.denoiser = keras.Sequential(
            [
                keras.Input((scanner.size, scanner.size, 2)),
                convolution(channels, 0.2),
                keras.layers.BatchNormalization(),
                keras.layers.ReLU(),
                convolution(2, 0.002),
            ]
        )
        # A tf.Module does not look for variables inside a Keras layer.
        self.held = [weight.value for weight in self.denoiser.trainable_variables]

    def __call__(self, image: tf.Tensor, k_space: tf.Tensor) -> tf.Tensor:
        return self.scanner.improve(
            image, k_space, self.rate, lambda parts: self.denoiser(parts, training=True)
        )


class UnrolledNet(Net):
    def __init__(self, depth: int) -> None:
        super().__init__()
        self.scanner = Scanner()
        self.blocks = [Cascade(seed, self.scanner) for seed in range(depth)]

    def __call__(self, k_space: tf.Tensor) -> tf.Tensor:
        return super().__call__(self.scanner.back_project(k_space), k_space)

    def examples(self, count: int, seed: int = 0) -> list[np.ndarray]:
        return self.scanner.examples(count, seed)
