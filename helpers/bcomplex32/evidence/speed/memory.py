"""The bytes that tensors, a call and a saved function take."""

import ctypes
import re
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from .. import modes


def peak_bytes(call: Callable[[], Any], operands: Sequence[Any]) -> int | None:
    """The operands' bytes, plus the most that a call adds. None where that cannot be measured."""
    if "GPU" in tf.nest.flatten(operands)[0].backing_device:
        return None
    grown = _growth_in_pool(call) if has_memory_pool() else resident_growth(call)
    return None if grown is None else grown + modes.bytes_of(operands)


def has_memory_pool() -> bool:
    """Whether TensorFlow keeps the CPU memory that it frees, as it does when oneDNN is on.

    Resident memory then says nothing about a call. Only that allocator has statistics to reset.
    """
    try:
        tf.config.experimental.reset_memory_stats("CPU:0")
    except ValueError:
        return False
    return True


def saved_bytes(function: Callable[..., Any], operands: Sequence[Any]) -> int:
    """The size of the function's SavedModel."""
    # A serving signature cannot return a Pair inside a list.
    flat = modes.in_mode(
        lambda *x: tf.nest.flatten(function(*x)), "graph", modes.specs_like(operands)
    )
    with tempfile.TemporaryDirectory() as folder:
        modes.save(flat.get_concrete_function(), folder, serve=True)
        return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())


def _growth_in_pool(call: Callable[[], Any]) -> int:
    tf.config.experimental.reset_memory_stats("CPU:0")
    before = tf.config.experimental.get_memory_info("CPU:0")["current"]
    call()
    return tf.config.experimental.get_memory_info("CPU:0")["peak"] - before


def resident_growth(call: Callable[[], Any]) -> int | None:
    """The most that a call adds to the process's resident memory. Only Linux tells."""
    if sys.platform != "linux":
        return None
    try:
        ctypes.CDLL(None).malloc_trim(0)  # so that memory freed earlier is not reused unseen
        Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    except (AttributeError, OSError):
        return None
    before = _status_bytes("VmRSS")
    call()
    return _status_bytes("VmHWM") - before


def _status_bytes(field: str) -> int:
    return int(re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]) * 1024
