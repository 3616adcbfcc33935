"""Models as people write them export. `bc.export` itself compares each with its original."""

import collections

import keras
import numpy as np
import onnx
import pytest
import tensorflow as tf
from keras import layers

import bcomplex32 as bc
from bcomplex32._exporting import export
from running import (  # noqa: F401
    both,
    converter_in_this_process,
    each_target,
    refused,
    run_file,
    snr,
)

pytestmark = pytest.mark.usefixtures("converter_in_this_process")
full = pytest.mark.full

RNG = np.random.default_rng(0)
X = np.float32(RNG.normal(size=(3, 40, 6)))
Z = np.complex64(RNG.normal(size=(2, 16, 2)) @ [1, 1j])
PILOTS = tf.constant(Z[0])
SEQUENCES = tf.TensorSpec([None, None, 6])


@tf.function(jit_compile=True)
def compiled(z):
    return tf.abs(tf.signal.fft(z))


def small_cases(θ):
    deep = tf.reshape(θ, [2, 2, 1, 2, 2, 1, 2])
    return {
        "closed_over": θ * PILOTS,
        "compiled": compiled(θ),
        "booleans": tf.where(tf.math.real(θ) > 0, tf.abs(θ) > 1, tf.math.imag(θ) > 0),
        "rank 7": deep[1:, ..., 0, None, ::-1],
    }


@each_target
def test_constants_compiled_functions_booleans_and_high_ranks(tmp_path, suffix):
    written = bc.export(small_cases, tmp_path / f"model{suffix}", (Z,))
    found = run_file(written.path, θ=Z[..., None].view("f4"))
    assert snr(found["closed_over"], (Z * Z[0])[..., None].view("f4")) > 120
    assert snr(found["compiled"], abs(np.fft.fft(Z))) > 120


@full
def test_complex128_inside_an_onnx_file(tmp_path):
    def model(z):
        wide = tf.cast(z, tf.complex128)
        return tf.math.angle(wide), tf.math.log(wide), tf.sin(wide), wide ** (0.3 + 1j)

    assert bc.export(model, tmp_path / "model.onnx", (Z,)).snr_db > 130


def convolutional_net(z, kernels=np.float32(RNG.normal(size=(4, 2, 3, 3, 4, 4)) / 8)):  # noqa: B008
    for real, imag in kernels:
        parts = tf.concat([tf.math.real(z), tf.math.imag(z)], -1)
        kernel = np.concatenate(
            [np.concatenate(row, 3) for row in [(real, imag), (-imag, real)]], 2
        )
        z = tf.complex(*tf.split(tf.nn.conv2d(parts, kernel, 1, "SAME"), 2, -1))
        size = tf.abs(z)
        z *= tf.cast(tf.nn.relu(size - 0.1) / (size + 1e-6), z.dtype)
    return z


@full
@each_target
@pytest.mark.parametrize("batch", [2, None])
def test_a_complex_convolutional_net(tmp_path, suffix, batch):
    example = tf.TensorSpec([batch, 8, 8, 4], tf.complex64)
    assert bc.export(convolutional_net, tmp_path / f"net{suffix}", (example,)).snr_db > 100


@both
@pytest.mark.parametrize("policy", ["mixed_bfloat16", pytest.param("mixed_float16", marks=full)])
def test_a_mixed_policy_gives_a_float32_file(tmp_path, suffix, policy):
    first, second = layers.Dense(8, "tanh", dtype=policy), layers.Dense(4, dtype=policy)

    def model(x):
        return second(first(tf.abs(tf.signal.rfft(x))))

    written = bc.export(model, tmp_path / f"model{suffix}", (X,))
    a, b, c, d = (np.float64(x) for x in first.weights + second.weights)
    assert (
        snr(run_file(written.path, x=X)["output"], np.tanh(abs(np.fft.rfft(X)) @ a + b) @ c + d)
        > 110
    )
    assert 35 < written.snr_db < 80  # the original's own rounding


@both
def test_a_port_in_bfloat16_gives_a_float32_file(tmp_path, suffix):
    inner = bc.port(lambda x: tf.abs(tf.signal.rfft(x @ X[0, :6])), precision="bfloat16")
    truth = abs(np.fft.rfft(np.float64(X) @ X[0, :6]))
    for model in inner, lambda x: inner(x):
        path = bc.export(model, tmp_path / f"model{suffix}", (X,)).path
        assert snr(run_file(path, x=X)["output"], truth) > 120


@full
@each_target
def test_a_recurrent_layer_under_a_mixed_policy(tmp_path, suffix):
    layer = layers.LSTM(8, dtype="mixed_bfloat16")
    assert 30 < bc.export(layer, tmp_path / f"model{suffix}", (X,)).snr_db < 80


def test_pairs_inside_a_model(tmp_path):
    refused(tmp_path, lambda z: bc.exp(bc.as_pair(z)), (Z,), "Bitcast at .* in complex64")
    inner = bc.port(tf.signal.rfft)
    path = bc.export(lambda x: inner(x), tmp_path / "model.onnx", (X,)).path
    assert snr(run_file(path, x=X)["output"][..., 0], np.fft.rfft(X).real) > 120


@full
def test_gates_that_close_fully_do_not_count_against_a_file(tmp_path):
    layer = layers.LSTM(1, kernel_initializer=keras.initializers.Constant(-0.02))
    written = bc.export(layer, tmp_path / "model.onnx", (np.ones((1, 3, 1), np.float32),))
    assert written.snr_db > 100


@full
def test_the_function_of_an_exported_keras_model(tmp_path):
    model = keras.Sequential([keras.Input(batch_shape=X.shape), layers.LSTM(4, stateful=True)])
    model.export(tmp_path / "saved", input_signature=[tf.TensorSpec(X.shape, name="frame")])
    loaded = tf.saved_model.load(str(tmp_path / "saved"))
    with pytest.raises(TypeError, match="Pass one of its functions"):
        bc.export(loaded, tmp_path / "model.onnx", (X,))
    written = bc.export(loaded.serve, tmp_path / "model.onnx", (X,))
    assert [*written.inputs] == ["frame", "state_0", "state_1"]


def test_a_mixed_model_that_float32_changes_is_refused(tmp_path):
    def model(x):
        return tf.cast(tf.cast(x + 256, tf.bfloat16), tf.float32) - 256

    refused(tmp_path, model, (X,), "computes in 16 bits")


def with_biases(layer):
    layer.build(SEQUENCES.shape)
    layer.set_weights([RNG.normal(size=x.shape) / 3 for x in layer.weights])
    return layer


RECURRENT = {
    "bidirectional": (lambda: layers.Bidirectional(layers.LSTM(6)), {"LSTM": 2}),
    "gru": (lambda: layers.GRU(24, return_sequences=True, return_state=True), {"GRU": 1}),
    "no bias": (lambda: layers.LSTM(24, use_bias=False, return_sequences=True), {"LSTM": 1}),
    "relu": (lambda: layers.LSTM(5, activation="relu6", return_sequences=True), {"Loop": 1}),
    "reset before": (lambda: layers.GRU(5, reset_after=False), {"Loop": 1}),
    "simple": (lambda: layers.SimpleRNN(2, return_sequences=True, go_backwards=True), {"Loop": 1}),
}


@both
@pytest.mark.parametrize(
    "name", [*RECURRENT][:1] + [pytest.param(x, marks=full) for x in [*RECURRENT][1:]]
)
def test_recurrent_layers_with_a_dynamic_batch_and_length(tmp_path, suffix, name):
    make, ops = RECURRENT[name]
    layer = with_biases(make())
    written = bc.export(lambda x: layer(x), tmp_path / f"model{suffix}", (X,), dynamic_axes=[0, 1])
    for x in X[:2, :1], X[:1, :37]:
        found = map(run_file(written.path, x=x).get, written.outputs)
        assert min(map(snr, found, tf.nest.flatten(layer(x)))) > 100
    if suffix == ".onnx":
        kinds = (node.op_type for node in onnx.load(written.path).graph.node)
        assert collections.Counter(x for x in kinds if x in ("LSTM", "GRU", "Loop")) == ops


@full
@each_target
def test_scans_masks_and_reversals_over_a_dynamic_length(tmp_path, suffix):
    masking, masked = layers.Masking(), layers.GRU(3, return_sequences=True)

    def model(x):
        z = tf.transpose(tf.signal.rfft(x), [1, 0, 2])
        return (
            tf.scan(lambda h, z: (0.5 + 0.5j) * h + z, z),
            tf.scan(lambda h, z: 0.5j * h + z, z, tf.zeros_like(z[0]), reverse=True),
            tf.map_fn(tf.square, x),
            tf.reverse(x, [1]),
            masked(masking(x * tf.cast(x[..., :1] > 0, x.dtype))),
        )

    assert bc.export(model, tmp_path / f"model{suffix}", (X,), dynamic_axes=[0, 1]).snr_db > 100


@both
@pytest.mark.parametrize(
    "n", [512, *(pytest.param(n, marks=full) for n in (129, 131, 405, 4096, 16384))]
)
def test_each_form_of_the_transforms(tmp_path, suffix, n):
    def model(x):
        z = tf.complex(x, x[::-1])
        return {
            "fft": tf.signal.fft(z),
            "ifft2": tf.signal.ifft2d(tf.transpose(z)),
            "rfft": tf.signal.rfft(x[:, : n // 2 + 3], [n]),
            "irfft": tf.signal.irfft(z, [n]),
            "rfft2": tf.signal.rfft2d(x, [5, n]),
        }

    x = np.float32(RNG.normal(size=(3, n)))
    found, z = (
        run_file(bc.export(model, tmp_path / f"a{suffix}", (x,)).path, x=x),
        x + 1j * np.float64(x[::-1]),
    )
    truths = np.fft.fft(z), np.fft.ifft2(z.T), np.fft.rfft(z.real[:, : n // 2 + 3], n)
    truths += np.fft.irfft(z, n), np.fft.rfft2(z.real, (5, n), (0, 1))
    for name, truth in zip(["fft", "ifft2", "rfft", "irfft", "rfft2"], truths, strict=True):
        assert (
            snr(found[name], np.stack([truth.real, truth.imag], -1) if name != "irfft" else truth)
            > 120
        )
    assert not np.signbit(found["rfft"][:, 0, 1]).any() and not found["rfft"][:, 0, 1].any()


def whole_signal(x):
    spectrum = tf.signal.rfft(x)
    return tf.signal.irfft(spectrum * spectrum), tf.signal.ifft(tf.signal.fft2d(spectrum))


@pytest.mark.full
def test_a_transform_of_dynamic_length(tmp_path):
    example = (tf.TensorSpec([2, None]),)
    remedy = "dynamic length.* Give that axis a static length"
    assert "keep" not in refused(tmp_path, whole_signal, example, remedy, ".tflite")
    path = bc.export(whole_signal, tmp_path / "model.onnx", example).path
    for n in 10, 37, 64:
        x = np.float32(RNG.normal(size=(2, n)))
        assert snr(run_file(path, x=x)["output_0"], np.fft.irfft(np.fft.rfft(x) ** 2)) > 90


@both
def test_the_names_of_a_keras_model(tmp_path, suffix):
    noisy, other = keras.Input([6], name="noisy"), keras.Input([6])
    outputs = [layers.Dense(2, name="mask")(noisy), layers.Dense(3)(noisy + other)]
    example = ([X[0], X[1]],)
    path = tmp_path / f"model{suffix}"
    written = bc.export(keras.Model([noisy, other], outputs), path, example, dynamic_axes=[0])
    assert [*written.inputs, *written.outputs] == ["noisy", "inputs_1", "mask", "output_1"]
    assert [*run_file(path, noisy=X[0], inputs_1=X[1])] == ["mask", "output_1"]
    if suffix == ".onnx":
        graph = onnx.load(path).graph
        axes = [x.type.tensor_type.shape.dim[0].dim_param for x in (*graph.input, *graph.output)]
        assert axes[:2] == ["noisy_axis_0", "inputs_1_axis_0"] and "unk" not in "".join(axes)


@full
def test_the_names_of_a_sequential_model_and_of_dicts(tmp_path):
    model = keras.Sequential([keras.Input([6], name="frame"), layers.Dense(2, name="gain")])
    written = bc.export(model, tmp_path / "model.onnx", (X[0],))
    assert [*written.inputs, *written.outputs] == ["frame", "gain"]
    given = {"b": keras.Input([6], name="b"), "a": keras.Input([6], name="a")}
    model = keras.Model(given, {"rest": given["a"] - given["b"]})
    written = bc.export(model, tmp_path / "model.onnx", ({"b": X[0], "a": X[1]},))
    assert [*written.inputs, *written.outputs] == ["b", "a", "rest"]
    assert snr(run_file(written.path, a=X[1], b=X[0])["rest"], X[1] - X[0]) > 140


def test_a_refusal_names_the_layer_and_logs_nothing(tmp_path, caplog):
    odd = layers.Lambda(tf.math.digamma, output_shape=(6,), name="odd")
    model = keras.Sequential([keras.Input([6]), odd])
    refused(tmp_path, model, (X[0],), r"Digamma at .*\(in .*odd.*\)\. Write that step")
    assert not [x for x in caplog.records if x.name.startswith("tf2onnx")]


def test_a_model_past_the_formats_limit_is_refused_before_it_is_run(tmp_path, monkeypatch):
    monkeypatch.setattr(export, "MAX_BYTES", 2**20)
    monkeypatch.setattr(export, "SelfCheck", None)
    weight = tf.Variable(tf.zeros([6, 2**16]))
    refused(tmp_path, lambda x: x @ weight, (X,), "the format's limit is 0.000977 GiB")


def test_only_a_long_export_names_its_stages(tmp_path, monkeypatch, caplog):
    for seconds, lines in (3600, 0), (0, 1):
        monkeypatch.setattr(export, "QUIET_SECONDS", seconds)
        bc.export(lambda x: 2 * x, tmp_path / "model.onnx", (X,))
        assert caplog.messages.count("bc.export: converting") == lines
