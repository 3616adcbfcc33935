"""A port rounds only where the user asked."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import bcomplex32 as bc
from bcomplex32._porting.passes.sensitivity import phases
from bcomplex32._porting.tracing.program import read
from modes import every_mode, in_mode, run, values
from porting import X, assert_close, gradient

Z = bc.to_complex64(X)


@every_mode
def test_an_oscillator_turns(mode):
    start = state = tf.constant(0.6 + 0.8j, tf.complex64)
    step = in_mode(mode, bc.port(lambda p: p * tf.exp(tf.complex(0.0, 0.001))), start)
    steps = 50 if mode == "eager" else 1000
    for _ in range(steps):
        state = step(state)
    np.testing.assert_allclose(state, start * np.exp(0.001j * steps), atol=1e-4)


def test_a_streamed_recurrence_keeps_its_state():
    def step(x, h):
        return complex(0.999 * np.exp(0.01j)) * h + x

    ported, found, truth = tf.function(bc.port(step)), Z * 0, np.zeros(Z.shape)
    for _ in range(2000):
        found, truth = ported(X, found), step(values(X), truth)
    assert_close(found, truth, 80)


ARGUMENTS = {
    "a Pair": (X, True),
    "a real tensor": (tf.ones(8), True),
    "a Pair and a number": ([X, 2j], True),
    "a Pair and complex128": ([X, np.ones(8, complex)], True),
    "complex64": (Z, False),
    "an array": (X.numpy(), False),
    "a scalar": (np.complex64(1), False),
    "a variable": (tf.Variable(Z), False),
    "a Pair and complex64": ({"a": X, "b": [Z]}, False),
    "complex128": (np.ones(8, complex), False),
    "a number": (2j, False),
}


@pytest.mark.parametrize("name", ARGUMENTS)
def test_the_arguments_choose_the_result(name):
    given, is_pair = ARGUMENTS[name]
    third = bc.port(lambda *, x: sum(tf.cast(z, tf.complex64) for z in tf.nest.flatten(x)) / 3)
    for function in third, tf.function(lambda x: third(x=given), autograph=False):
        result = function(x=given if function is third else None)
        assert isinstance(result, bc.Pair) if is_pair else result.dtype == tf.complex64


class Spectrum(keras.layers.Layer):
    def build(self, shape):
        self.gain = self.add_weight(shape[-1:], "ones")

    def call(self, x):
        return tf.signal.fft(tf.cast(x, tf.complex64) * tf.complex(self.gain, 0.3))


@pytest.mark.parametrize("given", [X, Z, tf.abs(Z)], ids=["Pair", "complex64", "real"])
def test_predict_and_the_loss_get_unrounded_values(given):
    model, plain = keras.Sequential([Spectrum()]), Z if given is X else given
    truth = model(plain)
    model.compile(loss=lambda _, z: tf.abs(z[:, 1] - 1), jit_compile=False)
    ported = bc.port(model, recompute=True)
    for found in ported.predict(given, verbose=0), ported.predict_on_batch(given):
        assert found.dtype == np.complex64
        assert_close(found, truth, 120)
    found = ported.evaluate(given, np.zeros(3), verbose=0)
    np.testing.assert_allclose(found, model.evaluate(plain, np.zeros(3), verbose=0), rtol=1e-6)


def synthesiser(f0, gates):
    phase, signal = 2 * np.pi * tf.cumsum(f0) / 16000, 0j
    for k in range(6):
        wave = tf.exp(tf.complex(0.0, (k + 1) * phase))
        signal = signal * 0.5 + wave * tf.cast(
            tf.sigmoid(gates[k] * tf.math.real(wave)), wave.dtype
        )
    return tf.reduce_mean(tf.abs(signal + 1) ** 2)


@pytest.mark.parametrize("mode", ["eager", "graph", pytest.param("xla", marks=pytest.mark.full)])
def test_a_phase_is_never_a_bfloat16_checkpoint(mode):
    f0, gates = tf.linspace(400.0, 460.0, 16000), tf.linspace(-1.0, 1.0, 6)
    ported = bc.port(synthesiser, recompute="bfloat16")
    found = run(mode, lambda *x: [gradient(f, *x)[1] for f in (ported, synthesiser)], f0, gates)
    assert_close(*found, 35)


@pytest.mark.parametrize(
    ("use", "is_phase"),
    [
        (lambda x: tf.sin(tf.cumsum(x @ x)), True),
        (lambda x: tf.exp(tf.complex(0.0, x)), True),
        (lambda x: 2.0**x, True),
        (lambda x: tf.map_fn(tf.cos, x), True),
        (lambda x: tf.exp(tf.tanh(x)), False),
        (lambda x: x**2.0, False),
        (lambda x: tf.nn.sigmoid_cross_entropy_with_logits(x, x), False),
        (tf.reduce_logsumexp, False),
        (lambda x: tf.cond(x[0, 0] > 0, lambda: x, lambda: tf.sin(tf.ones_like(x))), False),
        (lambda x: x * tf.sin(tf.ones(tf.shape(x))), False),
    ],
)
def test_what_counts_as_a_phase(use, is_phase):
    traced = tf.function(use, autograph=False).get_concrete_function(tf.TensorSpec([None, None]))
    program, _ = read(traced.graph)
    assert (program.inputs[0] in phases(program)) == is_phase
