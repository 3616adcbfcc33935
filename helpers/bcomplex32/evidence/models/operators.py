"""Fourier neural operators of four blocks. Each picks and pads its modes in another usual way."""

from typing import ClassVar

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from .base import Batch, ComplexWeight, Model


def padded_1d(field: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
    size, modes = field.shape[-1], weight.shape[-1]
    mixed = tf.einsum("bix,iox->box", tf.signal.rfft(field)[..., :modes], weight)
    return tf.signal.irfft(tf.pad(mixed, [[0, 0], [0, 0], [0, size // 2 + 1 - modes]]), [size])


def concatenated_2d(field: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
    batch, width, size = tf.shape(field)[0], field.shape[1], field.shape[2]
    modes = weight.shape[-1]
    spectrum = tf.signal.rfft2d(field)
    top = tf.einsum("bixy,ioxy->boxy", spectrum[..., :modes, :modes], weight[:, :, :modes])
    bottom = tf.einsum("bixy,ioxy->boxy", spectrum[..., -modes:, :modes], weight[:, :, modes:])
    between = tf.zeros([batch, width, size - 2 * modes, modes], tf.complex64)
    beside = tf.zeros([batch, width, size, size // 2 + 1 - modes], tf.complex64)
    padded = tf.concat([tf.concat([top, between, bottom], axis=2), beside], axis=3)
    return tf.signal.irfft2d(padded, [size, size])


def scattered_3d(field: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
    batch, width, size = tf.shape(field)[0], field.shape[1], field.shape[2]
    modes = weight.shape[-1]
    low = np.r_[:modes, size - modes : size]
    kept = tf.gather(tf.gather(tf.signal.rfft3d(field)[..., :modes], low, axis=2), low, axis=3)
    places = np.stack(np.meshgrid(low, low, np.arange(modes), indexing="ij"), axis=-1)
    zeros = tf.zeros([size, size, size // 2 + 1, batch, width], tf.complex64)
    padded = tf.tensor_scatter_nd_update(
        zeros, places, tf.einsum("bixyz,ioxyz->xyzbo", kept, weight)
    )
    return tf.signal.irfft3d(tf.transpose(padded, [3, 4, 0, 1, 2]), [size] * 3)


class FourierBlock(keras.Layer):
    """Mixes the channels of a field, which come last: in its lowest modes, and point by point."""

    def __init__(self, rank: int, width: int, modes: int) -> None:
        super().__init__()
        self.rank, self.pointwise = rank, layers.Dense(width)
        self.mixing = ComplexWeight(width, width, *[2 * modes] * (rank - 1), modes, scale=1 / width)

    def call(self, hidden: tf.Tensor) -> tf.Tensor:
        convolve = (padded_1d, concatenated_2d, scattered_3d)[self.rank - 1]
        field = keras.ops.moveaxis(tf.cast(hidden, tf.float32), -1, 1)
        smooth = keras.ops.moveaxis(convolve(field, self.mixing.value), 1, -1)
        return tf.nn.gelu(tf.cast(smooth, hidden.dtype) + self.pointwise(hidden))


class Operator(Model):
    """Learns how a field diffuses and drifts, on a periodic grid with `size` points a side."""

    rank: ClassVar[int]
    width: ClassVar[int]
    modes: ClassVar[int]

    def __init__(self, size: int) -> None:
        super().__init__(size)
        modes = min(self.modes, size // 4)
        self.lift, self.project = layers.Dense(self.width), layers.Dense(1, dtype="float32")
        self.blocks = [FourierBlock(self.rank, self.width, modes) for _ in range(4)]

    def call(self, field: tf.Tensor) -> tf.Tensor:
        return self.project(self.through_blocks(self.lift(field)))

    def examples(self, count: int, seed: int = 0) -> Batch:
        waves = np.stack(np.meshgrid(*[np.fft.fftfreq(self.size, 1 / self.size)] * self.rank))
        squares, axes = np.sum(waves**2, axis=0), range(1, self.rank + 1)
        noise = np.random.default_rng(seed).standard_normal((count, *squares.shape))
        spectrum = np.fft.fftn(noise, axes=axes) / (9 + squares)
        later = spectrum * np.exp(-0.02 * squares - 0.3j * waves[0])
        fields = np.stack([np.fft.ifftn(each, axes=axes).real for each in (spectrum, later)])
        return tuple((fields / fields.std()).astype(np.float32)[..., None])


class Operator1D(Operator):
    title, sizes, batch = "Fourier operator, 1-D", (32, 1024), 16
    rank, width, modes = 1, 64, 16


class Operator2D(Operator):
    title, sizes, batch = "Fourier operator, 2-D", (16, 128), 2
    rank, width, modes = 2, 32, 12


class Operator3D(Operator):
    title, sizes, batch = "Fourier operator, 3-D", (8, 32), 1
    rank, width, modes = 3, 20, 4
