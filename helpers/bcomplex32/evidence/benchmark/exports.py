"""Times exported files beside TensorFlow's `complex64`."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import tensorflow as tf

import bcomplex32 as bc

from ..._exporting.export import TARGETS
from ..models import build
from ..models.base import Model
from ..models.exports import file_call
from ..modes import in_mode
from .measuring import MODE_NAMES, Row, Trial, measured

EXPORTED = ("speech_mask", "operator_2d", "state_space", "reconstruction")
BATCHES = (1, 4)


def latencies(model: Model, paths: Sequence[Path], batch: int, seconds: float) -> dict[str, Row]:
    """The model in graph mode and under XLA, and its files as `onnx_file` or `tflite_file`."""
    x, _ = model.examples(batch)
    trials = [Trial("complex64", m, in_mode(model, m), [tf.constant(x)]) for m in MODE_NAMES]
    for path in paths:
        trials.append(Trial(path.suffix[1:], "file", file_call(path, model, [x]), []))
        trials[-1].figures["file_bytes"] = path.stat().st_size
    return measured(trials, seconds)


def measure_export(name: str, seconds: float = 0.5) -> list[Row]:
    """A row for each of `BATCHES`, from one file for each runtime."""
    model, paths, not_run = build(name), [], {}
    with tempfile.TemporaryDirectory() as folder:
        for suffix in TARGETS:
            try:
                path = Path(folder, name + suffix)
                bc.export(model, path, model.examples(2)[:1], dynamic_axes=[0])
                paths.append(path)
            except (ImportError, RuntimeError) as refusal:
                not_run[f"{suffix[1:]}_file"] = str(refusal).replace(folder, "").split(" at /")[0]
        row = {"task": name, "kind": "export", "not_run": not_run}
        return [
            row | {"batch": batch, "contenders": latencies(model, paths, batch, seconds)}
            for batch in BATCHES
        ]
