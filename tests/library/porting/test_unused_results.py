"""A result that the loss does not use has no effect on any gradient."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import bcomplex32 as bc
from modes import in_mode, run
from porting import assert_close, gradient

Z = tf.constant([0j, 1 + 1j], "complex64")
every_recompute = pytest.mark.parametrize("recompute", [False, True, "bfloat16"])


@every_recompute
@pytest.mark.parametrize("mode", ["eager", "graph", "xla"])
def test_no_nan_and_none_stays_none(mode, recompute):
    w, shown = tf.Variable(1.0), tf.Variable(1.0)

    @bc.port(recompute=recompute)
    def function(z):
        size = tf.abs(z) * w
        decibels = 20 * tf.math.log(size * shown)
        return tf.tanh(size) ** 2 + tf.floor(tf.exp(decibels)), decibels

    found = run(
        mode, lambda z: gradient(lambda z: function(z)[0], z, weigh=False, variables=[w, shown]), Z
    )
    np.testing.assert_allclose(found[1], 0.5296, atol=1e-4)
    assert np.isfinite(found[0]).all() and found[2] is None


@pytest.mark.parametrize("around", ["tf.function", "saved_model", "loop"])
def test_a_gradient_that_is_taken_around_the_caller(around):
    ported = bc.port(lambda z: (tf.tanh(m := tf.abs(z) + 0) ** 2, tf.math.log(m)), recompute=True)
    function = {
        "tf.function": lambda: in_mode("graph", lambda z: ported(z)[0], Z),
        "saved_model": lambda: in_mode("saved_model", lambda z: ported(z)[0], Z),
        "loop": lambda: tf.function(lambda z: tf.map_fn(lambda x: ported(x)[0], z, tf.float32)),
    }[around]()
    assert_close(gradient(function, Z), gradient(lambda z: tf.tanh(tf.abs(z)) ** 2, Z), 110)


def in_a_branch(size, other):
    shown = tf.math.log(size * other)
    return tf.cond(size[1] > 0, lambda: (tf.tanh(size), tf.sqrt(size)), lambda: (shown, shown))


def in_a_loop(size, other):
    return tf.scan(lambda h, x: (h[0] / 2 + x, tf.math.log(x * other)), size, (0.0, 0.0))


def without_a_gradient(size, other):
    return tf.tanh(size), tf.random.experimental.stateless_shuffle(size * other, [1, 2])


@pytest.mark.parametrize("recompute", [False, True])
@pytest.mark.parametrize("body", [in_a_branch, in_a_loop, without_a_gradient])
def test_an_eager_tape_sees_only_what_ran_and_was_used(body, recompute):
    other = tf.Variable(1.0)

    def function(z):
        return body(tf.sin(tf.abs(z)) * 2, other)

    ported = bc.port(function, recompute=recompute)
    found, truth = (
        gradient(lambda z, f=f: f(z)[0], Z, variables=[other]) for f in (ported, function)
    )
    assert_close(found[0], truth[0], 110)
    assert found[1] is None and truth[1] is None


class Displayed(keras.Model):
    def __init__(self):
        super().__init__()
        self.stack = [keras.layers.Dense(16, "tanh", use_bias=False) for _ in range(8)]

    def call(self, h):
        for layer in self.stack:
            h = layer(h)
        return {"y": h, "db": tf.math.log(h * h)}

    def compute_loss(self, x, y, y_pred, sample_weight=None, training=True):
        return tf.reduce_mean((y_pred["y"] - y) ** 2)


@pytest.mark.parametrize("jit_compile", [False, True])
@pytest.mark.full
def test_fit_beside_an_output_that_has_no_loss(jit_compile):
    x = (
        np.float32(np.random.default_rng(0).normal(size=(8, 16)))
        * np.float32(np.arange(8) > 0)[:, None]
    )

    def weights(wrap):
        keras.utils.set_random_seed(0)
        model = wrap(Displayed())
        model.compile("sgd", jit_compile=jit_compile)
        model.fit(x, -x, epochs=3, shuffle=False, verbose=0)
        tf.random.set_seed(None)
        return model.get_weights()

    assert_close(weights(bc.port(recompute=True)), weights(lambda model: model), 110)
