"""`bc.export` and its command: the file's interface, the self-check and the refusals."""

import inspect
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

import bcomplex32 as bc
from bcomplex32._exporting import litert, onnx
from bcomplex32.evidence.benchmark.exports import check_export, interleave
from running import both, refused, run_file

RNG = np.random.default_rng(0)
Z = (RNG.normal(size=(5, 8)) + 1j * RNG.normal(size=(5, 8))).astype(np.complex64)
ROWS = tf.TensorSpec([None, 8], tf.complex64)


def line_of(function):
    return f"test_export.py:{inspect.getsourcelines(function)[1] + 1}"


@both
def test_names_shapes_and_values(tmp_path, suffix):
    def model(H, gains, power, index):
        y = tf.signal.fft(H) * tf.cast(gains["low"], tf.complex64)
        return {"y": y**power, "H": tf.gather(tf.abs(H), index, axis=1)}

    path, index = tmp_path / f"model{suffix}", np.int32([7, 0])
    written = bc.export(model, path, (ROWS, {"low": np.ones(8)}, 2, index))
    assert written.inputs == {"H": (None, 8, 2), "gains_low": (8,), "index": (2,)}
    assert written.outputs == {"y": (None, 8, 2), "H_out": (None, 2)}
    assert written.size == path.stat().st_size

    found = run_file(path, H=interleave(Z), gains_low=np.full(8, 3, np.float32), index=index)
    np.testing.assert_allclose(found["y"], interleave((3 * np.fft.fft(Z)) ** 2), atol=1e-3)
    np.testing.assert_allclose(found["H_out"], abs(Z)[:, index], rtol=1e-6)


class Filter(keras.Model):
    def __init__(self):
        super().__init__()
        self.stack = keras.Sequential(
            [
                keras.layers.BatchNormalization(),
                keras.layers.Dropout(0.5),
                keras.layers.Dense(8, "gelu"),
            ]
        )
        self.turn = tf.Variable(np.complex64(0.6 + 0.8j), trainable=False)

    def call(self, z, training=False):
        tf.debugging.assert_all_finite(tf.abs(z), "z")
        spectrum = tf.signal.fft(z)
        gain = self.stack(tf.math.log1p(tf.abs(spectrum)), training=training)
        return spectrum * tf.cast(gain, z.dtype) * self.turn


@both
def test_a_ported_keras_model_is_frozen_for_inference(tmp_path, suffix):
    model, path = Filter(), tmp_path / f"filter{suffix}"
    model(tf.constant(Z), training=True)
    truth = interleave(model(tf.constant(Z)))
    bc.export(bc.port(model, keep="fft"), path, (bc.as_pair(Z[:2]),), dynamic_axes=[0])
    model.turn.assign(0)
    np.testing.assert_allclose(run_file(path, z=interleave(Z))["output"], truth, atol=1e-4)


@pytest.mark.full
@pytest.mark.parametrize("suffix", [".onnx", ".tflite"])
def test_a_recurrent_layer_on_a_spectrogram(tmp_path, suffix):
    layer = keras.layers.GRU(4, return_sequences=True)

    def model(signal):
        return layer(tf.abs(tf.signal.stft(signal, 16, 8)))

    length = None if suffix == ".onnx" else 40
    assert (
        bc.export(model, tmp_path / f"gru{suffix}", (tf.TensorSpec([None, length]),)).snr_db > 100
    )


def special(z):
    return tf.math.digamma(tf.abs(z) + 1)


def noisy(z):
    return tf.abs(z) + tf.random.normal([8])


def singular_values(z):
    return tf.linalg.svd(z, compute_uv=False)


def large_inverse(z):
    return tf.linalg.inv(z)


@both
def test_an_op_that_the_target_lacks_is_named_with_its_line(tmp_path, suffix):
    refused(tmp_path, special, (Z,), f"Digamma at .*{line_of(special)}", suffix)


@pytest.mark.parametrize(
    ("model", "example", "op"),
    [
        (noisy, Z, "RandomStandardNormal"),
        (singular_values, Z, "Svd"),
        (large_inverse, np.eye(17) + 0j, "MatrixInverse"),
    ],
)
def test_what_no_file_can_hold_is_named_with_its_line(tmp_path, model, example, op):
    refused(tmp_path, model, (example,), f"{op} at .*{line_of(model)}")


@pytest.mark.parametrize(
    ("fault", "match"),
    [
        (lambda x, y: y * 1.01, r"the example .* agrees with the original to 40 dB"),
        (lambda x, y: y if len(x) == 1 else y[:1], r"a second size .* has the shape \(1, 8\)"),
        (lambda x, y: y if x.any() else y * np.nan, r"silence .* it is nan"),
        (lambda x, y: 1 / 0, "cannot run the file on the example"),
    ],
)
def test_a_faulty_file_is_not_written(tmp_path, monkeypatch, fault, match):
    def load(_):
        return lambda inputs: {"output": fault(inputs["z"], inputs["z"][..., 0])}

    monkeypatch.setattr(onnx, "convert", lambda *_: None)
    monkeypatch.setattr(onnx, "load", load)
    refused(tmp_path, lambda z: tf.math.real(z), (ROWS,), match)


@pytest.mark.parametrize(
    ("fault", "gain"),
    [
        (lambda x: np.clip(x, -8, 8), "10"),
        (lambda x: np.where(abs(x) > 500, np.nan, x), "1000"),
        (lambda x: np.where(abs(x) > 1e-6, x, 0), "1e-08"),
        (abs, "-1"),
    ],
)
def test_a_file_that_is_right_only_at_the_examples_level(tmp_path, monkeypatch, fault, gain):
    monkeypatch.setattr(onnx, "convert", lambda *_: None)
    monkeypatch.setattr(onnx, "load", lambda _: lambda inputs: {"output": fault(inputs["x"])})
    refused(tmp_path, lambda x: x * 1, (abs(Z),), f"on {gain} times the example")


def touchy(x, matrix):
    """Sound, though at some level each result is not finite, or rounding decides it."""
    spectrum = tf.signal.rfft(x)
    size = tf.abs(spectrum)
    return {
        "phase": tf.sin(30 * size),
        "cancelled": tf.exp(x) - 1 + (tf.sigmoid(x) - 0.5),
        "elu": tf.nn.elu(x),
        "saturated": tf.argmax(tf.sigmoid(x), -1),
        "threshold": tf.tanh(x) < 1,
        "of_nan": tf.argmax(tf.sqrt(x + 5), -1),
        "underflow": tf.sqrt(tf.square(x * x) * tf.abs(x)),
        "solve": tf.linalg.solve(matrix + tf.eye(2), x[:2, :3]),
    }


@both
def test_what_rounding_decides_does_not_count_against_a_file(tmp_path, suffix):
    example = tf.TensorSpec([64, 16]), tf.TensorSpec([2, 2])
    written = bc.export(touchy, tmp_path / f"touchy{suffix}", example)
    assert len(written.levels) == 5 and written.snr_db > 80


def test_a_level_that_the_original_refuses_is_left_out(tmp_path):
    def root(x):
        tf.debugging.assert_non_negative(x)
        return tf.sqrt(x)

    levels = bc.export(root, tmp_path / "root.onnx", (abs(Z),)).levels
    assert len(levels) == 4 and "-1 times the example" not in levels


def test_a_loop_that_must_converge_is_not_run_at_other_levels(tmp_path):
    def doubled(x):  # which on a negative number would never end
        return tf.while_loop(lambda y: y[0] < 100, lambda y: [y * 2], [x + 1])[0]

    assert bc.export(doubled, tmp_path / "loop.onnx", (np.float32([2]),)).levels == {}


@pytest.mark.full
@pytest.mark.parametrize("suffix", [".onnx", ".tflite"])
def test_keras_models_as_people_write_them_pass_at_every_level(tmp_path, suffix):
    layers = keras.layers
    keras.utils.set_random_seed(0)
    frames = keras.Input([6, 9])
    hidden = layers.LayerNormalization()(layers.Dense(8, "elu")(frames))
    attended = layers.MultiHeadAttention(2, 4)(frames, frames, use_causal_mask=True)
    convolved = layers.BatchNormalization()(layers.Conv1D(8, 3, activation="selu")(frames))
    heads = [
        layers.Dense(9, "sigmoid")(layers.LSTM(4)(hidden)),
        layers.Dense(5, "softmax")(layers.GlobalAveragePooling1D()(attended)),
        layers.GroupNormalization(2)(layers.Dense(4, "gelu")(convolved)),
        layers.UnitNormalization()(layers.Dense(4, "softplus")(frames)),
    ]
    net = keras.Model(frames, heads)

    def model(signal):
        spectrum = tf.signal.stft(signal, 16, 8)
        size = tf.abs(spectrum)
        found = [*net(size), *net(tf.math.log(size + 1e-6))]
        return found, tf.argmax(found[1], -1), tf.math.angle(spectrum), size > 1

    written = bc.export(model, tmp_path / f"net{suffix}", (tf.TensorSpec([8, 56]),))
    assert len(written.levels) == 5 and written.snr_db > 90


def tone(t):
    return tf.exp(tf.complex(0 * t, 2 * np.pi * 1000 * t))


@pytest.mark.parametrize(
    ("model", "example", "match"),
    [
        (tone, 1e3 + np.arange(64) / 48000, r"float32, which is too coarse for \['t'\]"),
        (lambda z: z - z[0], 1e6 + np.complex128(Z), r"too coarse for \['z'\]"),
        (lambda x: x * x, np.array([1, 1e30]), r"too coarse for \['x'\]"),
        (lambda x: x * tf.ones(3, tf.float64), np.ones(3), r"needs one of \['x'\] to be wider"),
    ],
)
def test_an_example_that_float32_cannot_hold_is_refused(tmp_path, model, example, match):
    refused(tmp_path, model, (example,), match)


def test_a_wide_example_is_what_the_original_runs_on(tmp_path):
    t = np.arange(64) / 48000
    written = bc.export(tone, tmp_path / "tone.onnx", (t,))
    found = run_file(written.path, t=np.float32(t))["output"]
    truth = interleave(np.exp(2j * np.pi * 1000 * t))
    decibels = 10 * np.log10(np.sum(truth**2) / np.sum((found - truth) ** 2))
    assert written.agreement["the example"] == pytest.approx(decibels, abs=0.01)


def test_a_model_that_takes_only_float32_may_have_a_wide_example(tmp_path):
    def model(x):
        return tf.signal.rfft(x) * tf.constant(Z[0, :5])

    assert bc.export(model, tmp_path / "model.onnx", (np.float64(Z.real),)).snr_db > 100


@pytest.mark.parametrize("axes", [[5], [0, 2], [-3], 0, "0", [0.5], [True], [[0]], {"z": [0]}])
def test_bad_dynamic_axes(tmp_path, axes):
    with pytest.raises((TypeError, ValueError), match="dynamic_axes is"):
        bc.export(lambda z: z, tmp_path / "model.onnx", (Z,), dynamic_axes=axes)


def test_a_file_that_does_not_load_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr(litert, "convert", lambda _, path, *rest: path.write_text("not a model"))
    refused(tmp_path, lambda z: z, (Z,), "LiteRT cannot load the file", ".tflite")


def test_a_crash_of_the_converter_is_a_refusal(tmp_path, monkeypatch):
    monkeypatch.setattr(litert, "_CONVERT", "import os; os.kill(os.getpid(), 9)")
    refused(tmp_path, lambda z: z, (Z,), "converter (crashed|failed)", ".tflite")


def test_an_example_that_checks_nothing_is_refused(tmp_path):
    refused(tmp_path, lambda x: tf.sqrt(-tf.abs(x)), (np.ones(3),), "nothing to compare")


@pytest.mark.parametrize(
    ("name", "example", "error", "match"),
    [
        ("model.pb", (Z,), ValueError, r"\.onnx or \.tflite"),
        ("absent/model.onnx", (Z,), FileNotFoundError, "folder does not exist"),
        ("model.onnx", Z, TypeError, r"write \(x,\)"),
        ("model.onnx", bc.as_pair(Z), TypeError, r"write \(x,\)"),
        ("model.onnx", (Z, Z), TypeError, "does not fit"),
        ("model.onnx", (3,), ValueError, "no array"),
        ("model.onnx", (tf.TensorSpec(None),), ValueError, "z has no rank"),
        ("model.onnx", (np.array(["a"]),), TypeError, "not one of numbers"),
    ],
)
def test_a_bad_request(tmp_path, name, example, error, match):
    with pytest.raises(error, match=match):
        bc.export(lambda z: z, tmp_path / name, example)


@pytest.mark.parametrize(
    ("package", "suffix", "extra"),
    [("tf2onnx", ".onnx", "onnx"), ("ai_edge_litert.interpreter", ".tflite", "litert")],
)
def test_a_missing_extra_gives_its_install_command(tmp_path, monkeypatch, package, suffix, extra):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=rf'pip install "bcomplex32\[{extra}\]"'):
        bc.export(lambda z: z, tmp_path / f"model{suffix}", (Z,))
    check = check_export(lambda z: z, tmp_path / f"model{suffix}", [Z])
    assert check.status == "not run" and package in check.summary


def test_the_check_fails_on_a_refusal(tmp_path):
    assert check_export(noisy, tmp_path / "model.onnx", [Z]).status == "failed"


def test_the_command(tmp_path, cli):
    source, data, out = tmp_path / "model.py", tmp_path / "example.npz", tmp_path / "model.onnx"
    source.write_text(
        "import tensorflow as tf\n"
        "def padded(iq, length): return tf.signal.fft(tf.pad(iq, [[0, 0], [0, length - 8]]))\n"
        "def special(iq): return tf.math.digamma(tf.abs(iq))\n"
    )
    np.savez(data, iq=Z[:2], length=12)
    done = cli("export", f"{source}:padded", "--data", data, "--out", out, "--dynamic-axes", 0)
    assert done.status == 0 and done.record["inputs"] == {"iq": [None, 8, 2]}
    found = run_file(out, iq=interleave(Z))["output"]
    np.testing.assert_allclose(found, interleave(np.fft.fft(Z, 12)), atol=1e-5)

    written = out.read_bytes()
    failed = cli("export", f"{source}:special", "--data", data, "--out", out)
    assert failed.status == 1 and "Digamma at" in failed.record["error"]
    assert "model.py:3" in failed.record["error"] and out.read_bytes() == written
    assert cli("export", f"{source}:padded", "--data", data, "--out", data).status == 2
    absent = cli("export", f"{source}:padded", "--data", data, "--out", out, "--dynamic-axes", 5)
    assert absent.status == 2 and "dynamic_axes is [5]" in absent.record["error"]


def test_the_command_quantises_and_gives_the_state(tmp_path, cli):
    source, data, out = tmp_path / "model.py", tmp_path / "example.npz", tmp_path / "model.onnx"
    source.write_text(
        "import tensorflow as tf\n"
        "weight, total = tf.Variable(tf.random.normal([8, 4096])), tf.Variable(2.0)\n"
        "def step(x): return x @ weight + total.assign_add(1.0)\n"
    )
    np.savez(data, x=Z.real)
    done = cli("export", f"{source}:step", "--data", data, "--out", out, "--quantize", "float16")
    assert done.status == 0 and done.record["size"] < 0.55 * 4 * 8 * 4096
    assert done.record["state"] == {"state_0": "state_0_out"}
    assert done.record["initial_state"] == {"state_0": 2}
