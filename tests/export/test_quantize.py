"""Quantised files are small, agree with the original, and keep their transforms in float32."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from onnxruntime.quantization import quantize_dynamic

import bcomplex32 as bc
from bcomplex32._exporting import litert
from running import (  # noqa: F401
    both,
    converter_in_this_process,
    each_target,
    metadata,
    refused,
    run_file,
    snr,
)

pytestmark = pytest.mark.usefixtures("converter_in_this_process")

RNG = np.random.default_rng(0)
X, UNSEEN = np.float32(RNG.normal(size=(2, 1, 2048)))
TARGETS = {"float16": (0.55, 50), "int8": (0.30, 30)}  # a share of the size, and dB
NETS = {
    "dense": lambda: [layers.Dense(768, "relu"), layers.Dense(768, "relu")],
    "recurrent": lambda: [kind(448, return_sequences=True) for kind in (layers.LSTM, layers.GRU)],
    "convolutional": lambda: [
        layers.Conv1D(384, 3, padding="same", activation="relu") for _ in "ab"
    ],
}


def denoiser(name):
    keras.utils.set_random_seed(0)
    net = keras.Sequential([*NETS[name](), layers.Dense(129, "sigmoid")])

    def model(x):
        spectrum = tf.signal.stft(x, 256, 128)
        size = tf.abs(spectrum)
        level = tf.reduce_mean(size, -1, keepdims=True) + 1e-8  # which is 0 in float16
        return tf.signal.inverse_stft(spectrum * tf.complex(net(size / level), 0.0), 256, 128)

    model(X)
    return model, 4 * net.count_params()


@both
@pytest.mark.parametrize("quantize", TARGETS)
@pytest.mark.parametrize(
    "name", ["dense", *(pytest.param(x, marks=pytest.mark.full) for x in [*NETS][1:])]
)
def test_size_agreement_and_silence(tmp_path, suffix, quantize, name):
    (model, weights), (share, decibels) = denoiser(name), TARGETS[quantize]
    written = bc.export(model, tmp_path / f"model{suffix}", (X,), quantize=quantize)
    assert written.size == written.path.stat().st_size < share * weights
    assert written.quantize == metadata(written.path)["quantize"] == quantize
    found = snr(run_file(written.path, x=UNSEEN)["output"], model(UNSEEN))
    assert decibels < found < 100 and written.snr_db == pytest.approx(found, abs=3)
    assert not run_file(written.path, x=0 * X)["output"].any()


def round_trip(x):
    short = tf.signal.irfft(tf.signal.rfft(tf.reshape(x, [-1, 64])))
    return tf.signal.irfft(tf.signal.rfft(tf.reshape(short, [1, -1]))[:, :1025])


def pruned(x):
    return tf.signal.irfft(tf.signal.rfft(round_trip(x))[:, :20], [2048])


@pytest.mark.full
@each_target
@pytest.mark.parametrize("quantize", TARGETS)
def test_transforms_stay_in_float32(tmp_path, suffix, quantize):
    assert bc.export(pruned, tmp_path / f"model{suffix}", (X,), quantize=quantize).snr_db > 110


def test_onnx_runtimes_quantiser_leaves_the_transforms_alone(tmp_path):
    path = bc.export(round_trip, tmp_path / "model.onnx", (X,)).path
    quantize_dynamic(path, path)
    assert snr(run_file(path, x=UNSEEN)["output"], UNSEEN) > 110


def test_a_model_that_cannot_bear_it_is_refused(tmp_path):
    weight = tf.Variable(np.float32(RNG.normal(size=(2048, 4))))
    match = 'to -?\\d+ dB, and 20 are needed.* quantize="float16"'
    refused(tmp_path, lambda x: tf.sin(10 * x @ weight), (X,), match, quantize="int8")


@pytest.mark.parametrize("quantize", ["int4", True, "", np.int8])
def test_a_bad_value(tmp_path, quantize):
    with pytest.raises(ValueError, match="quantize is None"):
        bc.export(round_trip, tmp_path / "model.onnx", (X,), quantize=quantize)


@pytest.mark.full
@pytest.mark.parametrize("name", NETS)
def test_the_weights_of_a_large_model_go_past_literts_converter(tmp_path, monkeypatch, name):
    monkeypatch.setattr(litert, "_MAX_SHOWN", 0)
    model, weights = denoiser(name)
    written = bc.export(model, tmp_path / "model.tflite", (X,))
    assert written.size < 1.1 * weights and written.snr_db > 100
