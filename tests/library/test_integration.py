"""A Pair inside TensorFlow's and Keras's own machinery."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import bcomplex32 as bc
from bcomplex32.evidence.scans import scan_graphdef
from linear_cases import assert_rounded_once, normal
from modes import bits, every_mode, run, values


def test_tf_data_slices_maps_and_batches_pairs():
    z = normal((5, 8))
    dataset = tf.data.Dataset.from_tensor_slices(z).map(lambda z: bc.fft(z) * 2j).cache().batch(2)
    batches = list(dataset.map(lambda z: {"mean": bc.mean(z, -1), "z": z}).prefetch(1))
    assert all(type(batch["z"]) is bc.Pair for batch in batches)
    joined = bc.concat(batch["z"] for batch in batches)
    assert_rounded_once(joined, np.fft.fft(values(z)) * 2j)
    assert_rounded_once(bc.concat(batch["mean"] for batch in batches), values(joined).mean(-1))


@every_mode
def test_tf_scan_carries_a_pair_and_its_gradient(mode):
    def recurrence(inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            states = tf.scan(lambda h, x: h * 1j + x, inputs, bc.zeros_like(inputs[0]))
            loss = bc.real(bc.sum(states[-1]))
        return states, tape.gradient(loss, inputs)

    states, gradient = run(mode, recurrence, bc.as_pair([[1], [2], [3], [4]]))
    assert values(states).ravel().tolist() == [1, 2 + 1j, 2 + 2j, 2 + 2j]
    assert values(gradient).ravel().tolist() == [1j, -1, -1j, 1]


def test_a_checkpoint_keeps_every_bit(tmp_path):
    def model(z):
        module = tf.Module()
        module.z = bc.Pair(*map(tf.Variable, z))
        return module

    patterns = tf.bitcast(np.arange(2**16, dtype=np.uint16), tf.bfloat16)
    z = bc.Pair(patterns, patterns[::-1])
    path = tf.train.Checkpoint(model=model(z)).save(str(tmp_path / "checkpoint"))
    restored = model(bc.zeros_like(z))
    tf.train.Checkpoint(model=restored).restore(path).assert_consumed()
    np.testing.assert_array_equal(bits(restored.z), bits(z))
    ones = slice(0x3F80, 0x3F84)  # a module wraps the Pair, which must still act as one
    assert_rounded_once(restored.z[ones] * 1j, values(z[ones]) * 1j)


@pytest.mark.parametrize("jit_compile", [False, True])
def test_a_saved_signature_keeps_the_planes_apart(tmp_path, jit_compile):
    spec = bc.Pair(*(tf.TensorSpec([None], tf.bfloat16, name) for name in ("z_real", "z_imag")))
    module = tf.Module()
    module.call = tf.function(bc.as_pair, input_signature=[spec], jit_compile=jit_compile)
    serve = tf.function(lambda z: module.call(z)._asdict(), input_signature=[spec])
    tf.saved_model.save(module, tmp_path, signatures=serve)
    reloaded = tf.saved_model.load(tmp_path)
    for length in 1, 5, 16:
        expected = np.resize([1 + 2j, 3 - 4j], length)
        z = bc.as_pair(expected)
        served = reloaded.signatures["serving_default"](z_real=z.real, z_imag=z.imag)
        for result in reloaded.call(z), bc.Pair(**served):
            np.testing.assert_array_equal(values(result), expected)


@keras.saving.register_keras_serializable("tests")
class ToSpectrum(keras.layers.Layer):
    def call(self, signal):
        return bc.rfft(signal, norm="ortho")


@keras.saving.register_keras_serializable("tests")
class Gain(keras.layers.Layer):
    def build(self, shapes):
        self.planes = self.add_weight((2, 9), "zeros")

    def call(self, spectrum):
        # as_pair(spectrum), because a reloaded model passes the planes as a list.
        return bc.as_pair(spectrum) * bc.as_pair(self.planes[0], self.planes[1])


@keras.saving.register_keras_serializable("tests")
class ToSignal(keras.layers.Layer):
    def call(self, spectrum):
        return bc.irfft(spectrum, norm="ortho", dtype=tf.float32)


SIGNALS = np.random.default_rng(0).normal(size=(44, 16)).astype(np.float32)
DELAYED = np.roll(SIGNALS, 1, axis=1)


@pytest.fixture(scope="module", params=[False, True], ids=["graph", "xla"])
def fitted(request):
    """A Functional model, with Pairs between its layers, that has learnt to delay a signal."""
    signal = keras.Input([16])
    spectrum = Gain(dtype="mixed_bfloat16")(ToSpectrum()(signal))
    model = keras.Model(signal, ToSignal(dtype="mixed_bfloat16")(spectrum))
    model.compile(keras.optimizers.SGD(2.0), "mse", jit_compile=request.param)
    model.fit(SIGNALS, DELAYED, batch_size=16, epochs=12, shuffle=False, verbose=0)
    return model


def test_keras_fit_finds_the_true_filter(fitted):
    real, imag = fitted.get_weights()[0]
    assert real.dtype == np.float32
    assert np.abs(real + 1j * imag - np.exp(-2j * np.pi * np.arange(9) / 16)).max() < 2**-7


def test_keras_reload_predicts_the_same_and_trains_on(fitted, tmp_path):
    fitted.save(tmp_path / "model.keras")
    reloaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_array_equal(reloaded(SIGNALS), fitted(SIGNALS))
    losses = reloaded.fit(SIGNALS, -DELAYED, batch_size=44, epochs=2, verbose=0).history["loss"]
    assert losses[1] < losses[0]


def test_keras_export_serves_any_batch_with_no_complex_dtype(fitted, tmp_path):
    fitted.export(str(tmp_path), verbose=False)
    reloaded = tf.saved_model.load(tmp_path)
    for batch in 1, 5:
        np.testing.assert_allclose(reloaded.serve(SIGNALS[:batch]), DELAYED[:batch], atol=2**-5)
    assert scan_graphdef(reloaded.signatures["serve"].graph.as_graph_def()) == []


def test_a_keras_model_takes_a_pair_as_its_input():
    planes = bc.Pair(*(keras.Input([9], dtype="bfloat16") for _ in range(2)))
    model = keras.Model(planes, ToSignal(dtype="mixed_bfloat16")(planes))
    z = normal((5, 9))
    predicted = model.predict(tf.data.Dataset.from_tensor_slices((z,)).batch(2), verbose=0)
    assert_rounded_once(tf.constant(predicted), np.fft.irfft(values(z), norm="ortho"))


def test_a_layer_that_casts_the_planes_is_told_so():
    with pytest.raises(TypeError, match="must be bfloat16, not float32"):
        ToSignal()(normal((2, 9)))
