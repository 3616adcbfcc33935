"""Records a release: the interface that its docs show, and small files that it stored.

Run this from a checkout of the release, on the oldest TensorFlow, whose files the others read:
`.envs/tf220/bin/python tests/compatibility/release.py tests/compatibility/COMMIT`.
"""

import inspect
import json
import pickle
import re
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import papermill
import tensorflow as tf

import bcomplex32 as bc
from bcomplex32.evidence.audit import audit

VALUES = np.array([1 + 2j, 3 - 4j, -0.5j, 0.25])  # exact in bfloat16


def signature_of(function):
    """The signature as text, without its annotations."""
    signature = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return re.sub(r" at 0x\w+", "", str(inspect.Signature(bare)))


def flags_in(text):
    return " ".join(sorted(set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))))


def parameters_of(notebook):
    return [f"{k}={p['default']}" for k, p in papermill.inspect_notebook(notebook).items()]


def stored_module(z):
    module = tf.Module()
    module.z = bc.Pair(*map(tf.Variable, z))
    return module


class Gain(keras.layers.Layer):
    """Returns a Pair, which the next layer receives."""

    def build(self, shape):
        self.gain = self.add_weight((2, shape[-1]), "zeros")

    def call(self, x):
        return x * bc.as_pair(self.gain[0], self.gain[1])


def _keras_model():
    x = keras.Input([4])
    imag = keras.layers.Lambda(bc.imag, output_shape=(4,), dtype="mixed_bfloat16")(Gain()(x))
    model = keras.Model(x, [imag, keras.layers.Lambda(bc.exp)(x)])
    model.set_weights([np.stack([VALUES.real, VALUES.imag])])
    return model


class Turn(keras.layers.Layer):
    def build(self, shape):
        self.gain = self.add_weight((2, shape[-1]), "zeros")

    def call(self, z):
        return z * tf.complex(self.gain[0], self.gain[1]) / 3


class Size(keras.layers.Layer):
    def call(self, z):
        return tf.abs(z)


class PairSize(keras.layers.Layer):
    def call(self, z):
        return bc.abs(z, tf.float32)


def ported_models():
    """A ported model, and ported layers that feed a ported layer and one of the user's own."""
    z = keras.Input([4], dtype="complex64")
    first = bc.port(Turn(), recompute=True)(z)
    layers = keras.Model(z, [bc.port(Size())(bc.port(Turn())(first)), first])
    if isinstance(first, bc.Pair):
        layers = keras.Model(z, [*layers.output, PairSize(dtype="mixed_bfloat16")(first)])
    models = {"layers": layers, "whole": bc.port(keras.Sequential([z, Turn()]), keep="fft")}
    for model in models.values():
        model.set_weights([np.stack([VALUES.real, VALUES.imag])] * len(model.weights))
    return models


def results_of(model):
    return [np.asarray(x, np.complex64) for x in tf.nest.flatten(model(np.complex64([VALUES])))]


def _output(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def write_files(folder):
    z = bc.as_pair(VALUES)
    bc.save(folder / "pair.npz", z=z)
    public = {name: getattr(bc, name) for name in bc.__all__}
    (folder / "pair.pickle").write_bytes(pickle.dumps({"z": z, "public": public}))
    tf.train.Checkpoint(model=stored_module(z)).write(str(folder / "checkpoint"))
    module = stored_module(z)
    spec = bc.Pair(*[tf.TensorSpec([4], tf.bfloat16)] * 2)
    module.call = tf.function(lambda x: bc.multiply(x, module.z), input_signature=[spec])
    tf.saved_model.save(module, str(folder / "saved_model"))
    _keras_model().save(folder / "model.keras")
    for name, model in ported_models().items():
        model.save(folder / f"ported_{name}.keras")
        np.save(folder / f"ported_{name}.npy", results_of(model))


def describe(program):
    commands = re.findall(r"^    (\w+)", _output(program, "--help"), re.MULTILINE)
    scripts = {path.name: path.read_text("utf-8") for path in sorted(Path().glob("ci/*.py"))}
    functions = {name: getattr(bc, name) for name in bc.__all__} | {"audit": audit}
    return {
        "signatures": {name: signature_of(function) for name, function in functions.items()},
        "commands": {name: flags_in(_output(program, name, "--help")) for name in commands},
        "scripts": {
            name: flags_in(" ".join(re.findall(r'add_argument\(\s*"(.+?)"', text)))
            for name, text in scripts.items()
            if "__main__" in text
        },
        "notebooks": {p.name: parameters_of(p) for p in sorted(Path().glob("notebooks/*.ipynb"))},
    }


if __name__ == "__main__":
    target, program = Path(sys.argv[1]), Path(sys.executable).with_name("bcomplex32")
    target.mkdir(parents=True)
    write_files(target)
    _output(program, "report", "--only", "01", "--out", target / "report")
    target.with_name("offered.json").write_text(json.dumps(describe(program), indent=1) + "\n")
