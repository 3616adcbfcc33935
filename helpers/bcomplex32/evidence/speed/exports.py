"""Times exported files beside TensorFlow's `complex64`, all on one thread.

`python -m bcomplex32.evidence.speed.exports > FILE` writes the record that the docs quote.
"""

import functools
import importlib.metadata
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

import bcomplex32 as bc

from ..._exporting.export import TARGETS
from ..models import MODELS, Model
from ..models.exports import file_call
from ..models.layers import ConvolutionLayer, DenseLayer, SpectralLayer, Stack
from ..records import stamped, to_json
from ..setup.environment import processor
from .timing import Call, Row, interleaved

BATCHES = (1, 128)
BUILDERS: dict[str, Callable[[], Model]] = {
    **MODELS,
    "dense_net": functools.partial(Stack, DenseLayer, 4),
    "convolutional_net": functools.partial(Stack, ConvolutionLayer, 2),
    "spectral_net": functools.partial(Stack, SpectralLayer, 2),
}
_PACKAGES = ("tensorflow", "tf2onnx", "onnxruntime", "ai-edge-litert")


def latencies(model: Any, paths: Sequence[Path], batch: int, seconds: float) -> dict[str, Row]:
    """Of each file, and of the faster of the model's graph and its XLA program."""
    arrays = model.examples(batch)[:-1]
    tensors = [*map(tf.constant, arrays)]
    calls: dict[str, Call] = {TARGETS[p.suffix].RUNTIME: file_call(p, model, arrays) for p in paths}
    for mode in ("graph", "xla"):
        function = tf.function(model.__call__, autograph=False, jit_compile=mode == "xla")
        calls[mode] = functools.partial(function.get_concrete_function(*tensors), *tensors)
    try:
        calls["xla"]()
    except tf.errors.InvalidArgumentError:  # XLA has no complex solve
        del calls["xla"]
    times = interleaved(calls, seconds)
    stock = {mode: times.pop(mode) for mode in ("graph", "xla") if mode in times}
    best = min(stock, key=lambda mode: stock[mode]["median"])
    return {"complex64": stock[best] | {"mode": best}, **times}


def measure() -> dict[str, Any]:
    """It must run before any other op, since TensorFlow sizes its thread pools once."""
    tf.config.set_visible_devices([], "GPU")
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    models = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, build in BUILDERS.items():
            print(name, file=sys.stderr, flush=True)
            model, paths = build(), [Path(folder, name + suffix) for suffix in TARGETS]
            example = tuple(model.examples(2)[:-1])
            files = [bc.export(model, path, example, dynamic_axes=[0]) for path in paths]
            models[name] = {
                "files": {x.runtime: {"bytes": x.size, "snr_db": x.snr_db} for x in files},
                "seconds": {batch: latencies(model, paths, batch, 2.0) for batch in BATCHES},
            }
    versions = {name: importlib.metadata.version(name) for name in _PACKAGES}
    return stamped("passed", processor=processor(), versions=versions, models=models)


if __name__ == "__main__":
    print(to_json(measure()))
