"""Runs exported files as a user would, with the runtime alone."""

import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
from ai_edge_litert.interpreter import Interpreter
from ai_edge_litert.tools import flatbuffer_utils

import bcomplex32 as bc
from bcomplex32._exporting import litert

# LiteRT's converter needs a process of its own, which takes seconds to start.
both = pytest.mark.parametrize("suffix", [".onnx", pytest.param(".tflite", marks=pytest.mark.full)])
each_target = pytest.mark.parametrize("suffix", [".onnx", ".tflite"])


def run_file(path, **inputs):
    if path.suffix == ".tflite":
        return Interpreter(str(path)).get_signature_runner()(**inputs)
    session = onnxruntime.InferenceSession(path)
    names = [x.name for x in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def metadata(path):
    if path.suffix == ".onnx":
        notes = onnxruntime.InferenceSession(path).get_modelmeta().custom_metadata_map
    else:
        model = flatbuffer_utils.read_model(str(path))
        notes = {x.name.decode(): bytes(model.buffers[x.buffer].data) for x in model.metadata}
    return json.loads(notes["bcomplex32"])


def snr(found, truth):
    assert np.shape(found) == np.shape(truth)
    error = np.sum(np.square(np.float64(found) - truth))
    return 10 * np.log10(np.sum(np.square(np.float64(truth))) / error) if error else np.inf


def refused(tmp_path, model, example, match, suffix=".onnx", **options):
    path = tmp_path / f"model{suffix}"
    path.write_bytes(b"the old file")
    with pytest.raises((RuntimeError, TypeError), match=match) as caught:
        bc.export(model, path, example, **options)
    assert [*tmp_path.iterdir()] == [path] and path.read_bytes() == b"the old file"
    return str(caught.value)


@pytest.fixture
def converter_in_this_process(monkeypatch):
    """Saves importing TensorFlow for each case that does not crash LiteRT's converter."""

    def run(command, **_):
        *_, script, folder, quantize = command
        monkeypatch.setattr(sys, "argv", ["-c", folder, quantize])
        try:
            exec(script, {})
        except Exception as error:
            return subprocess.CompletedProcess(command, 1, "", str(error))
        return subprocess.CompletedProcess(command, 0)

    monkeypatch.setattr(litert, "subprocess", SimpleNamespace(run=run))
