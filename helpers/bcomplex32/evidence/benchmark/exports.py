"""Runs exported files: on examples that the export never saw, and timed beside `complex64`."""

import inspect
import re
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

import bcomplex32 as bc

from ..._exporting.export import TARGETS, require
from ..._exporting.signature import interleave
from ..models import build
from ..modes import in_mode
from ..numerics.distance import decibels
from ..records import Check, judge
from .measuring import MODE_NAMES, Row, Trial, measured

MIN_SNR_DB = 90
BATCHES = (1, 128)


def file_call(
    path: Path, model: Callable[..., Any], arrays: Sequence[np.ndarray]
) -> Callable[[], np.ndarray]:
    """Runs the file that was exported from `model`, on one thread."""
    run = TARGETS[path.suffix].load(path, threads=1)
    names = inspect.signature(getattr(model, "call", model)).parameters
    inputs = dict(zip(names, map(interleave, arrays), strict=True))
    return lambda: run(inputs)["output"]


def check_export(model: Callable[..., Any], path: Path, unseen: Sequence[np.ndarray]) -> Check:
    """Writes `path` with a dynamic batch, and compares it with the model on `unseen`."""
    target = TARGETS[path.suffix]
    name, title = f"export_{target.EXTRA}", f"The exported model runs in {target.RUNTIME}"
    try:
        require(target)
    except ImportError as missing:
        return Check(name, title, "not run", f"{missing}.")
    specs = tuple(tf.TensorSpec([None, *x.shape[1:]], x.dtype) for x in unseen)
    try:
        written = bc.export(model, path, specs)
    except RuntimeError as refusal:
        return judge(name, title, [str(refusal)], "", {})
    truth = interleave(model(*map(tf.constant, unseen)))
    snr = decibels(file_call(path, model, unseen)(), truth)
    return judge(
        name,
        title,
        [f"it agrees with the original to only {snr:.0f} dB"] if not snr >= MIN_SNR_DB else [],
        f"On new inputs it agrees with the complex64 original to {MIN_SNR_DB} dB or better.",
        {"snr_db": snr, "bytes": written.size, "self_check": written.agreement},
        f"{snr:.0f} dB in {target.RUNTIME}, from a file of {written.size / 1000:,.0f} kB",
    )


def measure_export(name: str, seconds: float = 0.5) -> list[Row]:
    """A row for each of `BATCHES`, from one file for each runtime."""
    model, paths, not_run, rows = build(name), [], {}, []
    with tempfile.TemporaryDirectory() as folder:
        for path in (Path(folder, name + suffix) for suffix in TARGETS):
            try:
                bc.export(model, path, model.examples(2)[:1], dynamic_axes=[0])
                paths.append(path)
            except (ImportError, RuntimeError) as refusal:  # whose text has this machine's paths
                not_run[f"{path.suffix[1:]}_file"] = re.sub(r"\S*[/\\]", "", str(refusal))
        for batch in BATCHES:
            x, _ = model.examples(batch)
            calls = {m: partial(in_mode(model, m), tf.constant(x)) for m in MODE_NAMES}
            trials = [Trial("complex64", mode, call, []) for mode, call in calls.items()]
            trials += [Trial(p.suffix[1:], "file", file_call(p, model, [x]), []) for p in paths]
            row = {"task": name, "kind": "export", "batch": batch, "not_run": not_run}
            rows.append(row | {"contenders": measured(trials, seconds)})
    return rows
