"""Times calls against each other in one run."""

import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

MIN_ROUNDS, MAX_ROUNDS = 3, 25

Call = Callable[[], Any]
Row = dict[str, Any]


def finished(function: Callable[..., Any], *arguments: Any) -> Call:
    """A call that returns only when its work is done, on a GPU too."""
    has_gpu = bool(tf.config.get_visible_devices("GPU"))

    def call() -> Any:
        result = function(*arguments)
        if has_gpu:
            tf.test.experimental.sync_devices()
        return result

    return call


def milliseconds(seconds: float) -> str:
    """For a reader: three digits or more, and never an exponent."""
    return f"{1e3 * seconds:.3g}" if seconds < 0.1 else f"{1e3 * seconds:,.0f}"


def seconds_of(call: Call) -> float:
    """The time of one call."""
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def interleaved(calls: Mapping[str, Call], seconds: float) -> dict[str, Row]:
    """The `median` seconds of each call, with the quartiles `low` and `high`.

    The calls take turns for about `seconds`, so that a slow spell of the machine falls on all of
    them alike. Each timed call follows an untimed one, which leaves the caches as a loop would.
    """
    samples: dict[str, list[float]] = {name: [] for name in calls}
    end = time.perf_counter() + seconds
    for done in range(MAX_ROUNDS):
        if done >= MIN_ROUNDS and time.perf_counter() > end:
            break
        for name, call in calls.items():
            call()
            samples[name].append(seconds_of(call))
    quartiles = {"median": 50, "low": 25, "high": 75}
    return {
        name: {key: float(np.percentile(times, rank)) for key, rank in quartiles.items()}
        for name, times in samples.items()
    }
