"""Times exported files beside TensorFlow's `complex64`."""

import re
import tempfile
from pathlib import Path

import tensorflow as tf

import bcomplex32 as bc

from ..._exporting.export import TARGETS
from ..models import build
from ..models.exports import file_call
from ..modes import in_mode
from .measuring import MODE_NAMES, Row, Trial, measured

EXPORTED = ("speech_mask", "operator_2d", "state_space", "reconstruction")
BATCHES = (1, 4)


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
            tensors = [tf.constant(x)]
            trials = [Trial("complex64", m, in_mode(model, m), tensors) for m in MODE_NAMES]
            trials += [Trial(p.suffix[1:], "file", file_call(p, model, [x]), []) for p in paths]
            row = {"task": name, "kind": "export", "batch": batch, "not_run": not_run}
            rows.append(row | {"contenders": measured(trials, seconds)})
    return rows
