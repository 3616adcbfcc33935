"""Crops of a real MRI slice, spoilt by a simulated scanner, and a net that reconstructs them."""

import gzip
from pathlib import Path
from typing import NamedTuple

import keras
import matplotlib
import numpy as np
import tensorflow as tf
from keras import layers

from .base import Batch, Model, complex_noise, parts_of

SLICE_SIZE = 256
NOISE = 0.01  # in each part of each sample, where the brightest pixel is 1


class Scans(NamedTuple):
    """Complex images as the scanner gives them, and the real images that it should have given."""

    faulty: np.ndarray
    clean: np.ndarray


def load_slice() -> np.ndarray:
    """The sagittal head slice `s1045.ima.gz` of Matplotlib's sample data, scaled to 0..1."""
    with gzip.open(Path(matplotlib.get_data_path(), "sample_data", "s1045.ima.gz")) as file:
        pixels = np.frombuffer(file.read(), ">u2").reshape(SLICE_SIZE, SLICE_SIZE)
    return pixels / pixels.max()


def scanner_fault(size: int) -> np.ndarray:
    """The factor on each k-space sample: alternate lines are out of phase, and outer ones fade."""
    line, sample = np.arange(size)[:, None], np.fft.fftfreq(size)
    ghost = np.exp(1j * (-1) ** line * (0.5 + 2 * sample))
    return ghost * np.exp(-2 * np.abs(sample[:, None]))


def training_and_held_out(seed: int, size: int, count: int) -> tuple[Scans, Scans]:
    """`count` crops of the slice's lower half, flipped and turned, and five of its upper half."""
    rng = np.random.default_rng(seed)
    upper, lower = np.split(load_slice(), 2)
    crops = []
    for _ in range(count):
        top, left = (rng.integers(length - size + 1) for length in lower.shape)
        crop = np.rot90(lower[top : top + size, left : left + size], int(rng.integers(4)))
        crops.append(crop[:: rng.choice([1, -1])])
    middle = (SLICE_SIZE - size) // 2
    held_out = [upper[-size:, middle + shift :][:, :size] for shift in (0, -64, -32, 32, 64)]
    return _scanned(np.stack(crops), rng), _scanned(np.stack(held_out), rng)


def _scanned(clean: np.ndarray, rng: np.random.Generator) -> Scans:
    real, imag = rng.normal(0, NOISE, (2, *clean.shape))
    spoilt = np.fft.ifft2(np.fft.fft2(clean) * scanner_fault(clean.shape[-1]))
    return Scans(spoilt + real + 1j * imag, clean)


class Scanner:
    """Coils around a square image. It reads the centre of k-space, and every third line."""

    def __init__(self, size: int, coils: int = 4) -> None:
        y, x = np.meshgrid(*[np.linspace(-1, 1, size)] * 2, indexing="ij")
        maps = 1 / (x + 1j * y - 1.6 * np.exp(2j * np.pi * np.arange(coils) / coils)[:, None, None])
        self.size, self.maps = size, (maps / np.linalg.norm(maps, axis=0)).astype(np.complex64)
        lines = np.arange(size)[:, None]
        self.mask = ((lines % 3 == 0) | (abs(lines - size / 2) < size / 12)).astype(np.complex64)

    def measure(self, image: tf.Tensor) -> tf.Tensor:
        spectrum = tf.signal.fft2d(image[:, None] * self.maps) / self.size
        return tf.signal.fftshift(spectrum, axes=(-2, -1)) * self.mask

    def back_project(self, k_space: tf.Tensor) -> tf.Tensor:
        images = tf.signal.ifft2d(tf.signal.ifftshift(k_space, axes=(-2, -1))) * self.size
        return tf.reduce_sum(images * tf.math.conj(self.maps), axis=1)


class Cascade(keras.Layer):
    """A step towards the measured data, and then a learnt denoiser."""

    def __init__(self, scanner: Scanner) -> None:
        super().__init__(dtype="float32")
        self.scanner, self.rate = scanner, self.add_weight((), "ones")
        self.widen = layers.Conv2D(16, 3, padding="same", activation="relu")
        self.narrow = layers.Conv2D(2, 3, padding="same", kernel_initializer="random_normal")

    def call(self, image: tf.Tensor, k_space: tf.Tensor) -> tf.Tensor:
        residual = self.scanner.back_project(self.scanner.measure(image) - k_space)
        image -= tf.complex(self.rate, 0.0) * residual
        change = tf.cast(self.narrow(self.widen(parts_of(image))), tf.float32)
        return image + tf.complex(change[..., 0], change[..., 1])


class Reconstruction(Model):
    """Four cascades make an image of `size` pixels a side from part of its k-space."""

    title, sizes, batch = "Unrolled MRI net", (16, 64), 8

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.scanner = Scanner(size)
        self.blocks = [Cascade(self.scanner) for _ in range(4)]

    def call(self, k_space: tf.Tensor) -> tf.Tensor:
        return tf.abs(self.through_blocks(self.scanner.back_project(k_space), k_space))

    def examples(self, count: int, seed: int = 0) -> Batch:
        crops = training_and_held_out(seed, self.size, count)[0].clean.astype(np.float32)
        images = crops * np.exp(1j * np.linspace(0, 2, self.size))
        k_space = self.scanner.measure(tf.constant(images, tf.complex64)).numpy()
        noise = NOISE * complex_noise(np.random.default_rng(seed), *k_space.shape)
        return k_space + noise * self.scanner.mask, crops
