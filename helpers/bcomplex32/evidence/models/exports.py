"""Exports models of different kinds, and runs the files on examples that the export never saw."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

import bcomplex32 as bc

from ..._exporting.export import TARGETS, require
from ..._exporting.signature import interleave
from ..calls import parameters_of
from ..numerics.distance import decibels
from ..records import Check, judge

MIN_SNR_DB = 90


def file_call(
    path: Path, model: Callable[..., Any], arrays: Sequence[np.ndarray]
) -> Callable[[], np.ndarray]:
    """Runs the file that was exported from `model`, on one thread."""
    run = TARGETS[path.suffix].load(path.read_bytes(), threads=1)
    inputs = dict(zip(parameters_of(model), map(interleave, arrays), strict=True))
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
