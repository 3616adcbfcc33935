"""Models of long signals: a speech mask, a vocoder and a state-space model."""

import functools

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from .base import Batch, ComplexWeight, Model

FRAME, HOP, BINS = 512, 128, 257


def voices(rng: np.random.Generator, count: int, frames: int) -> np.ndarray:
    """Breathy tones of five harmonics, each with a wavering pitch."""
    time = np.arange(FRAME + HOP * (frames - 1))
    phase = rng.uniform(0.05, 0.2, (count, 1)) * (time + 40 * np.sin(time / 500))
    tone = sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 6))
    return (tone + rng.normal(0, 0.02, phase.shape)).astype(np.float32)


def waveform(spectrum: tf.Tensor) -> tf.Tensor:
    window = tf.signal.inverse_stft_window_fn(HOP)
    return tf.signal.inverse_stft(spectrum, FRAME, HOP, window_fn=window)


class SpeechMask(Model):
    """An LSTM and a GRU read the STFT of `size` frames, and give a complex mask for it."""

    title, sizes, batch = "Recurrent speech mask", (8, 250), 8

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.blocks = [kind(128, return_sequences=True) for kind in (layers.LSTM, layers.GRU)]
        self.to_mask = layers.Dense(2 * BINS, "tanh")

    def call(self, noisy: tf.Tensor) -> tf.Tensor:
        spectrum = tf.signal.stft(noisy, FRAME, HOP)
        mask = self.to_mask(self.through_blocks(tf.math.log1p(tf.abs(spectrum))))
        return waveform(spectrum * tf.complex(*tf.split(tf.cast(mask, tf.float32), 2, axis=-1)))

    def examples(self, count: int, seed: int = 0) -> Batch:
        rng = np.random.default_rng(seed)
        clean = voices(rng, count, self.size)
        return clean + 0.3 * rng.standard_normal(clean.shape, np.float32), clean


class Vocoder(Model):
    """Convolutions turn `size` frames of a coarse spectrogram into magnitudes and phases."""

    title, sizes, batch = "Vocoder under an STFT loss", (16, 128), 8

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.blocks = [layers.Conv1D(128, 5, padding="same", activation="gelu") for _ in range(3)]
        self.head = layers.Dense(2 * BINS)

    def call(self, features: tf.Tensor) -> tf.Tensor:
        polar = tf.cast(self.head(self.through_blocks(features)), tf.float32)
        return waveform(tf.exp(tf.complex(*tf.split(polar, 2, axis=-1))))

    def error(self, target: tf.Tensor, output: tf.Tensor) -> tf.Tensor:
        """Compares magnitudes, and their logarithms, at six resolutions."""

        def distance(frame: int, *signals: tf.Tensor) -> tf.Tensor:
            a, b = (tf.abs(tf.signal.stft(x, frame, frame // 4)) + 1e-2 for x in signals)
            return tf.reduce_mean(tf.abs(a - b) + tf.abs(tf.math.log(a) - tf.math.log(b)))

        resolutions = (functools.partial(distance, 2**power) for power in range(6, 12))
        return sum(self.checkpoint(each)(target, output) for each in resolutions)

    def examples(self, count: int, seed: int = 0) -> Batch:
        clean = voices(np.random.default_rng(seed), count, self.size)
        frames = np.lib.stride_tricks.sliding_window_view(clean, FRAME, axis=1)[:, ::HOP]
        bands = abs(np.fft.rfft(frames * np.hanning(FRAME)))[..., :64]
        return np.log1p(bands).astype(np.float32), clean


class StateSpaceBlock(keras.Layer):
    """Each channel is a few damped oscillators, whose response is convolved in by FFT."""

    def __init__(self, width: int, states: int = 8) -> None:
        super().__init__(dtype="float32")
        self.log_step = self.add_weight((width, 1), keras.initializers.RandomUniform(-7, -2))
        self.log_decay = self.add_weight((width, states), keras.initializers.Constant(-0.7))
        self.frequency = self.add_weight((width, states), keras.initializers.RandomUniform(0, 25))
        self.readout = ComplexWeight(width, states, scale=0.7)
        self.norm, self.mix = layers.LayerNormalization(), layers.Dense(width)

    def call(self, hidden: tf.Tensor) -> tf.Tensor:
        length = hidden.shape[1]
        poles = tf.complex(-tf.exp(self.log_decay), self.frequency)
        steps = poles * tf.complex(tf.exp(self.log_step), 0.0)
        powers = tf.exp(steps[..., None] * np.arange(length, dtype=np.complex64))
        gains = self.readout.value * (tf.exp(steps) - 1) / poles
        kernel = 2 * tf.math.real(tf.einsum("cs,csl->cl", gains, powers))

        signal = tf.transpose(tf.cast(self.norm(hidden), tf.float32), [0, 2, 1])
        spectrum = tf.signal.rfft(signal, [2 * length]) * tf.signal.rfft(kernel, [2 * length])
        filtered = tf.transpose(tf.signal.irfft(spectrum)[..., :length] + signal, [0, 2, 1])
        return hidden + tf.cast(self.mix(tf.nn.gelu(filtered)), tf.float32)


class StateSpace(Model):
    """Four diagonal state-space layers learn to delay a signal of `size` steps."""

    title, sizes, batch = "State-space model", (32, 1024), 8

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.lift, self.project = layers.Dense(32), layers.Dense(4, dtype="float32")
        self.blocks = [StateSpaceBlock(32) for _ in range(4)]

    def call(self, signal: tf.Tensor) -> tf.Tensor:
        return self.project(self.through_blocks(self.lift(signal)))

    def examples(self, count: int, seed: int = 0) -> Batch:
        noise = np.random.default_rng(seed).standard_normal((count, self.size + 8, 4), np.float32)
        return noise[:, 8:], noise[:, :-8]
