"""Trains a model from the same starts in complex64 and in mixed precision, and compares them."""

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

import bcomplex32 as bc

from ..numerics.distance import relative_error
from ..records import Check, RequestError, judge
from .base import Batch, complex_noise
from .operators import Operator1D
from .radio import DenseNet
from .training import ALLOWED_EXCESS

FORMAT = 1  # of recorded/learning.json
# The last is no run of its own: it tests the weights of the bfloat16 run in the unported model.
SERIES = ("complex64", "bfloat16", "bfloat16_weights")
HELD_OUT, TESTS = 512, 20  # examples, and how often a run is tested on them
REQUIRED_GAIN = 2  # over the start, and over an output of zeros: two idle runs would agree

Runs = dict[str, list[list[float]]]  # by series and seed, the held-out errors from the start on


def solve_burgers(start: np.ndarray, viscosity: float = 0.1, steps: int = 250) -> np.ndarray:
    """`u_t + u u_x = viscosity * u_xx` on a circle, from time 0 to 1.

    Diffusion is exact in Fourier space, and the rest takes classical Runge-Kutta steps.
    """
    u, waves = np.fft.rfft(start), np.arange(start.shape[-1] // 2 + 1)
    half = np.exp(-viscosity * waves**2 / steps / 2)

    def change(spectrum: np.ndarray) -> np.ndarray:
        return -0.5j * waves / steps * np.fft.rfft(np.fft.irfft(spectrum) ** 2)

    for _ in range(steps):
        a = change(u)
        b = change(half * (u + a / 2))
        c = change(half * u + b / 2)
        d = change(half**2 * u + half * c)
        u = half**2 * (u + a / 6) + half * (b + c) / 3 + d / 6
    return np.fft.irfft(u)


class Burgers(Operator1D):
    """Learns how a random smooth wave steepens under Burgers' equation."""

    title, width = "Fourier operator on Burgers' equation", 24
    grid, batch, count, rate = 64, 16, 2048, 0.003

    def examples(self, count: int, seed: int = 0) -> Batch:
        waves = np.arange(self.size // 2)  # solved on a grid twice as fine
        spectrum = complex_noise(np.random.default_rng(seed), count, waves.size) / (1 + waves**2)
        start = np.fft.irfft(spectrum * (waves > 0), 2 * self.size, norm="forward")
        return tuple(np.stack([start, solve_burgers(start)])[..., ::2, None].astype(np.float32))


class Denoiser(DenseNet):
    """Learns to take noise off a tone of random frequency and phase, which is 6 dB louder."""

    title = "Complex dense denoiser on noisy tones"
    grid, batch, count, rate = 16, 64, 32768, 0.02

    def examples(self, count: int, seed: int = 0) -> Batch:
        rng = np.random.default_rng(seed)
        frequency, phase = rng.uniform(-np.pi, np.pi, (2, count, 1))
        clean = np.exp(1j * (frequency * np.arange(self.size) + phase)).astype(np.complex64)
        return clean + 0.5 * complex_noise(rng, count, self.size), clean[..., None].view("f4")


TASKS: dict[str, type[Burgers | Denoiser]] = {"burgers": Burgers, "denoiser": Denoiser}


def train(task: str, seeds: Sequence[int], steps: int) -> Runs:
    """A seed fixes the first weights and the order of the batches, for both precisions."""
    if task not in TASKS:
        raise RequestError(f"task is {' or '.join(TASKS)}, not {task!r}")
    if not (seeds and isinstance(steps, int) and steps > 0 and steps % TESTS == 0):
        raise RequestError(f"training needs at least one seed, and steps is a multiple of {TESTS}")
    kind = TASKS[task]
    data = kind(kind.grid).examples(HELD_OUT + kind.count)
    runs: Runs = {name: [] for name in SERIES}
    for seed in seeds:
        found = [*_run(kind, data, seed, steps, False), *_run(kind, data, seed, steps, True)]
        for name, errors in zip(SERIES, found, strict=True):
            runs[name].append(errors)
    return runs


def _run(
    kind: type[Burgers | Denoiser], data: Batch, seed: int, steps: int, is_ported: bool
) -> list[list[float]]:
    """Adam under XLA, with a rate that falls to zero. Returns the curve of each model tested."""
    (x, y), (inputs, targets) = (
        [part[:HELD_OUT] for part in data],
        [part[HELD_OUT:] for part in data],
    )
    keras.utils.set_random_seed(seed % 2**32)
    model = kind(kind.grid)
    model(x[:1])
    tested = [bc.port(model, precision="bfloat16"), model] if is_ported else [model]
    rate = keras.optimizers.schedules.CosineDecay(kind.rate, steps)
    tested[0].compile(keras.optimizers.Adam(rate), model.error, jit_compile=True)
    model.jit_compile = True  # so that the same weights give the same bits in both runs
    picks = np.random.default_rng(seed).integers(kind.count, size=(steps, kind.batch))
    batches = tf.data.Dataset.from_tensor_slices(picks).map(
        lambda rows: (tf.gather(inputs, rows), tf.gather(targets, rows))
    )
    curves: list[list[float]] = [[] for _ in tested]

    def test(*_: object) -> None:
        for each, curve in zip(tested, curves, strict=True):
            curve.append(relative_error(each.predict_on_batch(x), y))

    test()
    after_each = keras.callbacks.LambdaCallback(on_epoch_end=test)
    options = {"steps_per_epoch": steps // TESTS, "shuffle": False, "verbose": 0}
    tested[0].fit(batches, epochs=TESTS, callbacks=[after_each], **options)
    return curves


def check_learning(runs: Runs) -> Check:
    """Compares the last held-out errors, as means over the seeds."""
    curves = {name: np.array(runs[name]) for name in SERIES[:2]}
    exact, rounded = (each[:, -1] for each in curves.values())
    faults = [
        f"the {name} runs did not cut the error {REQUIRED_GAIN} times"
        for name, each in curves.items()
        if not np.all(each[:, -1] * REQUIRED_GAIN <= np.minimum(each[:, 0], 1))
    ]
    if rounded.mean() - exact.mean() > max(ALLOWED_EXCESS * exact.mean(), np.ptp(exact)):
        faults.append(
            f"the error in bfloat16 is {rounded.mean() / exact.mean():.2f} times complex64's"
        )
    success = (
        f"To pass, each run must cut the held-out error {REQUIRED_GAIN} times. In bfloat16 it may "
        f"end above complex64's by {ALLOWED_EXCESS:.0%}, or by the spread of complex64's seeds."
    )
    result = (
        f"The held-out error falls from {curves['complex64'][:, 0].mean():.0%} to "
        f"{rounded.mean():.2%} in bfloat16, and to {exact.mean():.2%} in complex64"
    )
    title = "A short run in mixed precision learns as well as complex64"
    return judge("learning", title, faults, success, {"held_out_error": runs}, result)
