"""Times training steps beside each other, for the benchmark and for the audit."""

import itertools
from collections.abc import Sequence
from typing import Any

from ..._core.internals import xla_buffers
from .timing import Row, finished, interleaved, seconds_of

MODE_NAMES = {"graph": "graph mode", "xla": "XLA"}
_ALIKE = 1.1  # within this factor, a time or a size counts as unchanged


class Step:
    """A contender's `tf.function` in one of `MODE_NAMES`. Making this runs it once.

    Each call gets the next of the `batches`, so that no result can be folded into the program.
    """

    def __init__(self, contender: str, mode: str, function: Any, *batches: Sequence[Any]) -> None:
        self.contender, self.mode, self.label = contender, mode, f"{contender}_{mode}"
        self._calls = itertools.cycle([finished(function, *batch) for batch in batches])
        self.figures: Row = {"first_call": seconds_of(self), "buffer_bytes": None}
        if mode == "xla":
            self.figures["buffer_bytes"], _ = xla_buffers(function, *batches[0])

    def __call__(self) -> Any:
        return next(self._calls)()


def time_steps(steps: Sequence[Step], seconds: float) -> dict[str, Row]:
    """Each step's figures and times, under a label such as `port_xla`."""
    timings = interleaved({step.label: step for step in steps}, seconds)
    return {step.label: step.figures | timings[step.label] for step in steps}


def fastest(found: dict[str, Row], contender: str) -> Row | None:
    """A contender's figures in its faster `mode`, with XLA's bytes. None if it did not run."""
    runs = [found[key] | {"mode": m} for m in MODE_NAMES if (key := f"{contender}_{m}") in found]
    buffers = {"buffer_bytes": found.get(f"{contender}_xla", {}).get("buffer_bytes")}
    return min(runs, key=lambda run: run["median"]) | buffers if runs else None


def change(factor: float) -> str:
    """Whether being `factor` times as fast, or as small, is a `gain`, a `loss` or the `same`."""
    return "gain" if factor > _ALIKE else "loss" if factor < 1 / _ALIKE else "same"
