"""A model that assigns variables becomes a file whose state is further inputs and outputs."""

import keras
import numpy as np
import pytest
import scipy.signal
import tensorflow as tf

import bcomplex32 as bc
from bcomplex32._exporting import onnx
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
FRAMES = np.float32(RNG.normal(size=(12, 1, 16)))


def stream(written, frames):
    state, outputs = written.initial_state, []
    for frame in frames:
        found = run_file(written.path, x=frame, **state)
        state = {name: found[source] for name, source in written.state.items()}
        outputs.append(found["output"])
    return np.stack(outputs)


class Resonator(tf.Module):
    def __init__(self):
        self.pole, self.last = (
            tf.Variable(np.complex64(0.6 + 0.7j)),
            tf.Variable(np.complex64([1j] * 9)),
        )

    def __call__(self, x):
        return self.last.assign(self.pole * self.last + tf.signal.rfft(x[0]))


@each_target
def test_a_complex_recurrence(tmp_path, suffix):
    model = Resonator()
    written = bc.export(model, tmp_path / f"model{suffix}", (FRAMES[0],))
    assert written.state == {"state_0": "state_0_out"}
    assert written.inputs == {"x": (1, 16), "state_0": (9, 2)}
    assert written.outputs == {"output": (9, 2), "state_0_out": (9, 2)}
    np.testing.assert_array_equal(model.last, [1j] * 9)
    assert metadata(written.path) == {
        "version": 1,
        "state": written.state,
        "initial_state": {"state_0": [[0, 1]] * 9},
        "quantize": None,
    }
    pole, spectra = 0.6 + 0.7j, np.fft.rfft(np.float64(FRAMES[:, 0]))
    truth, _ = scipy.signal.lfilter([1], [1, -pole], spectra, 0, np.full((1, 9), 1j * pole))
    assert snr(stream(written, FRAMES), np.stack([truth.real, truth.imag], -1)) > 110


class Denoiser(keras.Model):
    def __init__(self):
        super().__init__()
        self.cells = [
            kind(8, stateful=True, return_sequences=True)
            for kind in (keras.layers.LSTM, keras.layers.GRU)
        ]
        self.mask = keras.layers.Dense(17, "sigmoid")
        self.heard, self.tail = (self.add_weight((1, 16), "zeros", trainable=False) for _ in "ab")

    def call(self, x):
        spectrum = tf.signal.rfft(tf.concat([self.heard, x], 1))
        hidden = tf.math.log1p(tf.abs(spectrum))[:, None]
        for cell in self.cells:
            hidden = cell(hidden)
        frame = tf.signal.irfft(spectrum * tf.complex(self.mask(hidden[:, 0]), 0.0))
        output = frame[:, :16] + self.tail
        self.heard.assign(x)
        self.tail.assign(frame[:, 16:])
        return output


@both
@pytest.mark.full
@pytest.mark.parametrize("form", ["keras", "saved"])
def test_stateful_layers_and_buffers_go_on_from_where_they_are(tmp_path, suffix, form):
    model = keras_model = Denoiser()
    model(FRAMES[0])
    if form == "saved":
        module = tf.Module()
        module.weights = [
            x.value for x in [*model.variables, *(s for c in model.cells for s in c.states)]
        ]
        module.step = tf.function(lambda x: keras_model(x), [tf.TensorSpec([1, 16])])
        tf.saved_model.save(module, str(tmp_path / "saved"))
        loaded = tf.saved_model.load(str(tmp_path / "saved"))
        model = loaded.step
    written = bc.export(model, tmp_path / f"model{suffix}", (FRAMES[0],))
    assert len(written.state) == 5
    assert snr(stream(written, FRAMES), np.stack([model(x) for x in FRAMES])) > 100


class Ring(tf.Module):
    """Assigns in each way, and also inside a branch and a loop."""

    def __init__(self):
        self.count, self.ring = tf.Variable(0), tf.Variable(tf.zeros([3, 16]))
        self.level, self.sums = tf.Variable(1.0), tf.Variable(tf.zeros([4]))

    def __call__(self, x):
        self.ring[self.count % 3].assign(x[0])
        self.sums.scatter_nd_add([[self.count % 4]], x[0, :1])
        self.sums.scatter_update(tf.IndexedSlices(x[0, 1:2], tf.constant([3])))
        if self.count.assign_add(1) % 5 == 0:
            self.level.assign(1.0)
        for place in tf.range(self.count % 4):
            self.level.assign_sub(0.1 * x[0, place])
        return tf.reduce_sum(self.ring, 0) * self.level + tf.reduce_sum(self.sums)


@both
def test_each_kind_of_assignment(tmp_path, suffix):
    model = Ring()
    written = bc.export(model, tmp_path / f"model{suffix}", (FRAMES[0],))
    assert snr(stream(written, FRAMES), np.stack([model(x) for x in FRAMES])) > 120


@pytest.mark.full
@each_target
def test_chunks_of_any_length(tmp_path, suffix):
    layer = keras.layers.LSTM(4, stateful=True, return_sequences=True)
    chunks = np.float32(RNG.normal(size=(3, 1, 21, 16)))
    path = tmp_path / f"model{suffix}"
    written = bc.export(lambda x: layer(x), path, (chunks[0, :, :3],), dynamic_axes=[1])
    assert snr(stream(written, chunks), np.stack([layer(x) for x in chunks])) > 100


def test_a_file_that_forgets_its_state_is_refused_and_the_variables_stay(tmp_path, monkeypatch):
    def forgetful(path, load=onnx.load):
        return lambda inputs: load(path)(inputs | {"state_0": np.float32([[0, 1]] * 9)})

    monkeypatch.setattr(onnx, "load", forgetful)
    model = Resonator()
    refused(tmp_path, model, (FRAMES[0],), "agrees with the original to")
    np.testing.assert_array_equal(model.last, [1j] * 9)


def test_a_name_of_the_models_own_is_not_taken(tmp_path):
    total = tf.Variable(0.0)
    written = bc.export(
        lambda state_0: total.assign_add(state_0), tmp_path / "a.onnx", (np.ones(()),)
    )
    assert written.state == {"state_1": "state_1_out"}


@both
def test_a_variable_that_is_only_written_and_one_that_grows(tmp_path, suffix):
    peak, heard = tf.Variable(0.0), tf.Variable(tf.zeros([0, 16]), shape=[None, 16])

    def model(x):
        peak.assign(tf.reduce_max(x))
        return tf.reduce_mean(heard.assign(tf.concat([heard, x], 0)), 0)

    written = bc.export(model, tmp_path / f"model{suffix}", (FRAMES[0],))
    means = np.cumsum(FRAMES[:, 0], 0) / np.arange(1, 13)[:, None]
    assert len(written.state) == 2 and snr(stream(written, FRAMES), means) > 120


def test_a_seeded_layer_is_still_random(tmp_path):
    layer = keras.layers.Dropout(0.5, seed=1)
    refused(tmp_path, lambda x: layer(x, training=True), (FRAMES[0],), "Random.* is random")
