"""Measures calls against each other in one run, for the benchmark and for the audit."""

import contextlib
import ctypes
import itertools
import math
import os
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from ..modes import bytes_of
from ..numerics.distance import relative_error

MODE_NAMES = {"graph": "graph mode", "xla": "XLA"}
MIN_ROUNDS, MAX_ROUNDS = 3, 25
_SHORT = 0.02  # seconds. A longer call does not care what the caches hold.
_ALIKE = 1.1  # within this factor, a time or a size counts as unchanged
_READINGS = 4  # of a peak
_COMPARED = 2**22  # elements of each result

Row = dict[str, Any]


class Trial:
    """A contender's function in one mode. Making this runs it once.

    Each call gets the next of the `batches`, so that no result can be folded into the program.
    """

    def __init__(self, contender: str, mode: str, function: Any, *batches: Sequence[Any]) -> None:
        self.contender, self.mode, self.label = contender, mode, f"{contender}_{mode}"
        self.function, self.held, self._batches = function, [*batches[0]], itertools.cycle(batches)
        self._has_gpu = bool(tf.config.get_visible_devices("GPU"))
        start = time.perf_counter()
        self()
        self.figures: Row = {"first_call": time.perf_counter() - start}

    def __call__(self) -> Any:
        result = self.function(*next(self._batches))
        if self._has_gpu:
            tf.test.experimental.sync_devices()
        return result


def timed(trials: Sequence[Trial], seconds: float) -> dict[str, Row]:
    """Each trial's figures and `median` seconds, with the quartiles `low` and `high`.

    They take turns for about `seconds`, so that a slow spell of the machine falls on all alike.
    """
    samples: dict[Trial, list[float]] = {trial: [] for trial in trials}
    end = time.perf_counter() + seconds
    for done in range(MAX_ROUNDS):
        if done >= MIN_ROUNDS and time.perf_counter() > end:
            break
        for trial, times in samples.items():
            if times and times[-1] < _SHORT:
                trial()  # leaves the caches as a loop would
            start = time.perf_counter()
            trial()
            times.append(time.perf_counter() - start)
    ranks = {"median": 50, "low": 25, "high": 75}
    return {
        trial.label: trial.figures | {key: np.percentile(times, x) for key, x in ranks.items()}
        for trial, times in samples.items()
    }


def measured(trials: Sequence[Trial], seconds: float, results: Any = None) -> dict[str, Row]:
    """As `timed`, with each one's `peak_bytes`, and its worst `snr_db` against the first.

    That compares what the trials return, unless their `results` are given.
    """
    arrays = [_arrays(result) for result in results or (trial() for trial in trials)]
    for trial, found in zip(trials, arrays, strict=True):
        error = np.max(list(map(relative_error, found, arrays[0])))
        trial.figures["snr_db"] = -20 * math.log10(error) if error else math.inf
        trial.figures["peak_bytes"] = peak_bytes(trial, trial.held) if trial.held else None
    return timed(trials, seconds)


def _arrays(result: Any) -> list[np.ndarray]:
    results = result if isinstance(result, list) else [result]
    return [np.ravel(np.asarray(x))[:_COMPARED].astype(np.complex64) for x in results]


def fastest(found: dict[str, Row], contender: str) -> Row | None:
    """A contender's figures in its fastest `mode`. None if it did not run."""
    runs = [
        run | {"mode": label.rpartition("_")[2]}
        for label, run in found.items()
        if label.rpartition("_")[0] == contender
    ]
    return min(runs, key=lambda run: run["median"], default=None)


def change(factor: float) -> str:
    """Whether being `factor` times as fast, or as small, is a `gain`, a `loss` or the `same`."""
    return "gain" if factor > _ALIKE else "loss" if factor < 1 / _ALIKE else "same"


def milliseconds(seconds: float) -> str:
    """For a reader: three digits or more, and never an exponent."""
    return f"{1e3 * seconds:.3g}" if seconds < 0.1 else f"{1e3 * seconds:,.0f}"


def count_allocations() -> None:
    """Picks the CPU allocator that counts every tensor. Call it before the first operation.

    That one also reuses memory. Fresh pages would cost time by the byte, which flatters pairs.
    """
    os.environ["TF_CPU_ALLOCATOR_USE_BFC"] = "true"


def peak_bytes(call: Callable[[], Any], held: Sequence[Any]) -> int | None:
    """The bytes of `held`, plus the most that a call adds to the allocator of their device.

    Where the allocator does not count, resident memory stands in, which only Linux tells.
    """
    device = tf.nest.flatten(held)[0].backing_device
    with contextlib.suppress(ValueError):
        return bytes_of(held) + _allocated(call, device)
    try:
        ctypes.CDLL(None).malloc_trim(0)  # so that memory freed earlier is not reused unseen
        Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    except (AttributeError, OSError, TypeError):
        return None
    before = _status_bytes("VmRSS")
    call()
    return bytes_of(held) + _status_bytes("VmHWM") - before


def _allocated(call: Callable[[], Any], device: str) -> int:
    """The allocator counts a free block whole if a tensor fills over half of it.

    XLA asks for one large block, so its peak would be up to twice too high, by chance. On a CPU,
    each further reading is therefore taken with the blocks of those before it out of the way.
    """
    peaks, ballast = [], []
    for _ in range(_READINGS if "CPU" in device else 1):
        tf.config.experimental.reset_memory_stats(device)
        before = tf.config.experimental.get_memory_info(device)["current"]
        call()
        peaks.append(tf.config.experimental.get_memory_info(device)["peak"] - before)
        with tf.device("CPU:0"):  # four fifths of the bytes, which take the same block
            ballast.append(tf.raw_ops.Empty(shape=[peaks[-1] // 5], dtype=tf.float32))
    return min(peaks)


def _status_bytes(field: str) -> int:
    return int(re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]) * 1024
