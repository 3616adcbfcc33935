"""A Fourier neural operator that learns one time step of the Schrödinger equation."""

import numpy as np
import tensorflow as tf

from .model import Model, Net, complex_noise


class FourierBlock(Model):
    """Mixes the channels of a real `[batch, size, width]`: in its lowest modes, and pointwise."""

    def __init__(self, seed: int, size: int, width: int, modes: int) -> None:
        super().__init__(seed)
        self.size, self.modes = size, modes
        self.real, self.imag = (self.weight(width, width, modes, scale=1 / width) for _ in "xy")
        self.pointwise = self.weight(width, width, scale=width**-0.5)

    def __call__(self, hidden: tf.Tensor) -> tf.Tensor:
        spectrum = tf.signal.rfft(tf.transpose(hidden, [0, 2, 1]))[..., : self.modes]
        mixed = tf.einsum("bim,iom->bom", spectrum, tf.complex(self.real, self.imag))
        padded = tf.pad(mixed, [[0, 0], [0, 0], [0, self.size // 2 + 1 - self.modes]])
        smooth = tf.transpose(tf.signal.irfft(padded, [self.size]), [0, 2, 1])
        return tf.nn.gelu(smooth + hidden @ self.pointwise)


class NeuralOperator(Net):
    def __init__(self, depth: int = 3, size: int = 256, width: int = 16, modes: int = 32) -> None:
        super().__init__()
        self.size = size
        self.lift = self.weight(2, width, scale=1.0)
        self.blocks = [FourierBlock(seed + 1, size, width, modes) for seed in range(depth)]
        self.project = self.weight(width, 2, scale=width**-0.5)

    def __call__(self, wave: tf.Tensor) -> tf.Tensor:
        hidden = tf.stack([tf.math.real(wave), tf.math.imag(wave)], axis=-1) @ self.lift
        parts = super().__call__(hidden) @ self.project
        return tf.complex(parts[..., 0], parts[..., 1])

    def examples(self, count: int, seed: int = 0) -> list[np.ndarray]:
        wavenumber = np.fft.fftfreq(self.size, 1 / self.size)
        noise = complex_noise(np.random.default_rng(seed), count, self.size)
        spectrum = noise * np.exp(-((wavenumber / 8) ** 2)) * self.size / 3
        later = spectrum * np.exp(-0.01j * wavenumber**2)
        return [np.fft.ifft(each).astype(np.complex64) for each in (spectrum, later)]
