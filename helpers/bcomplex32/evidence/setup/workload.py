"""The workload that the checks run: filter a spectrum, take its energy, differentiate."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

import bcomplex32 as bc

from ..modes import in_mode
from .devices import Device

MODES = ("eager", "graph", "xla")
PLANES = ("signal_real", "signal_imag", "filter_real", "filter_imag")
GRADIENTS = tuple(f"grad_{plane}" for plane in PLANES)

Outputs = dict[str, tf.Tensor]
Computation = Callable[..., Outputs]


def pair_step(
    signal_real: tf.Tensor, signal_imag: tf.Tensor, filter_real: tf.Tensor, filter_imag: tf.Tensor
) -> Outputs:
    """The pair path, forward and backward."""
    planes = [signal_real, signal_imag, filter_real, filter_imag]
    with tf.GradientTape() as tape:
        tape.watch(planes)
        real, imag = bc.bcomplex32_mul(*planes)
        energy = tf.square(tf.cast(real, tf.float32)) + tf.square(tf.cast(imag, tf.float32))
        loss = tf.reduce_mean(energy)
    gradients = tape.gradient(loss, planes)
    return {"real": real, "imag": imag, "loss": loss} | dict(zip(GRADIENTS, gradients, strict=True))


def seeded_spectra(shape: tuple[int, ...], seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Noise that fades with frequency, and a delayed low-pass filter for each of its rows."""
    rng = np.random.default_rng(seed)
    frequency = (np.arange(shape[-1]) + 0.5) / shape[-1]
    noise = rng.standard_normal(shape) + 1j * rng.standard_normal(shape)
    cutoff = rng.uniform(0.2, 0.6, (*shape[:-1], 1))
    delay = rng.uniform(0.5, 2.0, (*shape[:-1], 1))
    low_pass = np.exp(-1j * np.pi * frequency * delay) / (1 + 1j * frequency / cutoff)
    return noise / np.sqrt(1 + 3 * frequency), low_pass


@dataclass(eq=False)
class Workload:
    """A complex signal and filter of one shape, before rounding, and the device to run on."""

    signal: np.ndarray
    filter: np.ndarray
    device: Device
    note: str = ""  # where an array came from, if not from where the other did

    def __post_init__(self) -> None:
        # Several checks look at the same step, and tracing and compiling it is most of their cost.
        self.function = functools.cache(self._function)
        self.run = functools.cache(self._run)

    @functools.cached_property
    def planes(self) -> list[tf.Tensor]:
        """The four bf16 planes, in the order of `PLANES`, on the device."""
        with tf.device("CPU:0"):
            planes = [*bc.as_pair(self.signal), *bc.as_pair(self.filter)]
        with self.device.scope():
            return [tf.identity(plane) for plane in planes]

    def specs(self, dynamic: bool = False) -> list[tf.TensorSpec]:
        """A named signature for the planes, of their shape or of any lengths at their rank."""
        shape = [None] * self.signal.ndim if dynamic else self.signal.shape
        return [tf.TensorSpec(shape, tf.bfloat16, name) for name in PLANES]

    def _function(self, step: Computation, mode: str) -> Any:
        """`step` as it runs in one of `MODES`, with a fully defined signature."""
        return in_mode(step, mode, self.specs())

    def _run(self, step: Computation, mode: str) -> Outputs:
        planes = self.planes
        with self.device.scope():
            return self.function(step, mode)(*planes)
