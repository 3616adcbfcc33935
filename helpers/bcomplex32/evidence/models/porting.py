"""Runs a complex64 model through `bc.port`, and compares it with itself unported."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

import bcomplex32 as bc

from ..modes import in_mode
from ..numerics.distance import decibels
from ..quiet import warnings_hidden
from ..records import Check, judge
from ..scans import scan_graphdef
from ..setup.devices import Device
from . import SAMPLE, build
from .base import Model, rounded, training_step

REQUIRED_DB = 50
BATCH = 2


def measure_port(
    model: Model, device: Device, mode: str = "graph", seed: int = 0, **options: Any
) -> dict[str, Any]:
    """Decibels against the original on the same rounded inputs, and both graphs' complex nodes.

    The original runs on the CPU, since a GPU lacks some `complex64` kernels.
    """

    def outputs_and_gradients(wrap: Callable[..., Any]) -> Callable[..., Any]:
        step = training_step(wrap(model.objective), model.trainable_variables)
        return lambda *examples: (wrap(model)(*examples[:-1]), *step(*examples))

    def complex_nodes(function: Any, examples: list[Any]) -> int:
        return len(scan_graphdef(function.get_concrete_function(*examples).graph.as_graph_def()))

    pairs, originals = rounded(model.examples(BATCH, seed))
    ported = in_mode(outputs_and_gradients(bc.port(**options)), mode)
    original = in_mode(outputs_and_gradients(lambda function: function), "graph")
    with tf.device(device.name):
        ours = ported(*pairs)
    with tf.device("CPU:0"):
        output, loss, gradient, *weights = map(decibels, ours, original(*originals))
    found = {"output": output, "loss": loss, "input_gradient": gradient}
    found["weight_gradients"] = float(np.min(weights))
    nodes = {"original": complex_nodes(original, originals)}
    if mode != "eager":
        nodes["ported"] = complex_nodes(ported, pairs)
    return {"snr_db": found, "complex_nodes": nodes}


@warnings_hidden()  # TensorFlow's own gradient of a cast to complex64 warns
def check_ported_models(device: Device, seed: int, all_models: bool = True) -> Check:
    """Ports a sample of the models at their tiny size, or only the last, which takes a pair."""
    found, faults = {}, []
    for name in SAMPLE if all_models else SAMPLE[-1:]:
        with tf.device("CPU:0"):
            model = build(name, tiny=True)
        found[name] = measured = measure_port(model, device, seed=seed)
        faults += [
            f"the {what.replace('_', ' ')} of {name} has {snr:.0f} dB"
            for what, snr in measured["snr_db"].items()
            if not snr >= REQUIRED_DB
        ]
        if measured["complex_nodes"]["ported"]:
            faults.append(f"the port of {name} has complex nodes")
        if not measured["complex_nodes"]["original"]:
            faults.append(f"the scan missed the complex nodes of {name}")
    success = (
        "Outputs and gradients agree with the original's, and the ported graph has no complex "
        f"dtype. The pass mark is a signal-to-noise ratio of {REQUIRED_DB} dB."
    )
    worst = np.min([snr for measured in found.values() for snr in measured["snr_db"].values()])
    models = f"{len(found)} models" if len(found) > 1 else "one model"
    result = f"The worst output or gradient of {models} has {worst:.0f} dB"
    title = "Unchanged complex64 models run on pairs"
    return judge("ported_models", title, faults, success, found, result)
