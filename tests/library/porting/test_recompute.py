"""Checkpoints change no result and no derivative, repeat no effect, and shrink XLA's buffers."""

import functools
import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf

import bcomplex32 as bc
from bcomplex32._core.internals import xla_buffers
from bcomplex32._porting.passes.planner import Cost, best_cuts
from modes import bits, in_mode, modes_in_turn, run
from porting import H, X, assert_close, gradient


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


def peak_of(costs, cuts):
    peak = stored = 0
    for start, end in itertools.pairwise([0, *cuts, len(costs)]):
        stored += sum(size for c in costs[start:end] for size, last in c.stored if last >= end)
        peak = max(peak, stored + sum(cost.held for cost in costs[start:end]))
    return peak


@pytest.mark.any_version
@pytest.mark.parametrize("seed", range(5))
def test_no_other_cuts_need_less(seed):
    rng, count = np.random.default_rng(seed), 9
    uses = np.minimum(np.arange(count) + rng.choice([1, 1, 2, 5], count), count)
    costs = [Cost(rng.integers(9), [(rng.integers(1, 5), last)]) for last in uses]
    choices = (c for n in range(count) for c in itertools.combinations(range(1, count), n))
    found = best_cuts(costs)
    assert [*itertools.chain(*found.segments)] == [*range(count)]
    cuts = [segment.start for segment in found.segments[1:]]
    assert found.peak == peak_of(costs, cuts) == min(peak_of(costs, cuts) for cuts in choices)


def deep(z, block=lambda z: z, depth=8):
    """Each block also reads the first value, and every other one an earlier value."""
    earlier = first = z * 0.5
    for place in range(depth):
        z = block(tf.tanh(z * 0.3 + 0.5) + first * z[::-1] * 0.1)
        z, earlier = (z + earlier, z) if place % 2 else (z, earlier)
    return z


def loss_of(function):
    return lambda z: tf.reduce_mean(tf.abs(function(z)) ** 2)


def ops_of(function, *args):
    graph = in_mode("graph", function, *args).get_concrete_function().graph
    return [op.type for op in graph.get_operations()]


@modes_in_turn("recompute", ["bfloat16", True], ["eager", "graph", "xla", "saved_model"])
def test_the_same_result_and_gradient(mode, recompute):
    weight = tf.Variable(np.float32(np.ones(8)))
    function = functools.partial(deep, block=lambda z: z * tf.complex(weight, 0.5), depth=6)
    plain, again = (bc.port(loss_of(function), recompute=x) for x in (False, recompute))
    if mode == "saved_model":  # which has a copy of the weight
        again = in_mode(mode, again, X)
        assert_close([again(X), *gradient(again, X)], [plain(X), *gradient(plain, X)])
        return

    def step(z):
        return [[f(z), *gradient(f, z, variables=[weight])] for f in (again, plain)]

    found, truth = run(mode, step, X, dynamic=mode == "graph")
    assert_close(found[0], truth[0], 120)
    assert_close(found[1], truth[1], 50 if recompute is True else 40)
    assert_close(found[2], truth[2], 110 if recompute is True else 40)
    assert recompute is True or (found[2].numpy() != truth[2].numpy()).any()


@pytest.mark.parametrize("mode", ["eager", full("graph"), full("xla")])
def test_nothing_with_an_effect_runs_twice(mode):
    def results(recompute):
        keras.utils.set_random_seed(0)
        norm, dropout = keras.layers.BatchNormalization(), keras.layers.Dropout(0.3)
        count, noise = tf.Variable(0.0), tf.random.Generator.from_seed(1)
        norm.build([3, 8])

        def block(z):
            gain = dropout(norm(tf.abs(z), training=True), training=True) * count.assign_add(0.1)
            return z * tf.complex(gain + 1, noise.normal([3, 8]) * 0.1)

        ported = bc.port(
            loss_of(functools.partial(deep, block=block, depth=2)), recompute=recompute
        )
        step = in_mode(mode, lambda z: gradient(ported, z, variables=[norm.gamma.value]), X)
        return [*step(X), *step(X), norm.moving_mean.value, count, dropout.seed_generator.state]

    try:
        found, truth = results(True), results(False)
    finally:
        tf.random.set_seed(None)
    assert_close(found[:4], truth[:4])
    assert_close([x.numpy() for x in found[4:]], [x.numpy() for x in truth[4:]], 120)


def test_an_unseeded_mask_is_the_same_both_times():
    @bc.port(recompute=True)
    def function(x):
        for _ in range(6):
            x = tf.exp(tf.math.log(tf.nn.dropout(x, 0.1) + 1e-30))
        return x

    ones = tf.ones(200)
    with tf.GradientTape() as tape:
        tape.watch(ones)
        result = function(ones)
    assert 0 < np.mean(result > 1) < 1
    np.testing.assert_allclose(tape.gradient(result, ones), result, rtol=1e-4, atol=1e-20)


def looped(z):
    z = tf.scan(lambda h, x: tf.tanh(h * 0.5) * x + x, z)
    return tf.cond(tf.abs(z[0, 0]) > 0, lambda: z * 0.5, lambda: z)


@pytest.mark.parametrize(
    "block", [looped, tf.function(tf.sin), tf.function(tf.sin, jit_compile=True)]
)
def test_loops_branches_and_calls(block):
    function = loss_of(lambda z: deep(block(deep(z, depth=2) * 0.3), depth=3))
    assert_close(gradient(bc.port(function, recompute=True), X), gradient(bc.port(function), X))


def test_a_value_that_no_gradient_reaches_spoils_none():
    def block(z):
        unused = tf.sqrt(tf.abs(z) * 0)  # of infinite slope
        return tf.sin(z) + tf.cast(tf.stop_gradient(unused), z.dtype)

    function = loss_of(functools.partial(deep, block=block, depth=4))
    assert_close(gradient(bc.port(function, recompute=True), X), gradient(bc.port(function), X))


@pytest.mark.parametrize(
    ("mode", "recompute"),
    [("graph", True), full("xla", "bfloat16")],
)
def test_higher_derivatives_and_forward_mode(mode, recompute):
    def derivatives(function, z, t):
        with tf.autodiff.ForwardAccumulator(z, t) as accumulator:
            value = function(z)
        second = gradient(lambda z: gradient(function, z)[0], z)
        return [*second, accumulator.jvp(value), bc.jvp(function, [z], [t])[1]]

    loss = loss_of(lambda x: deep(tf.complex(x, x[:, ::-1]), depth=2))
    ported = [bc.port(loss, recompute=x) for x in (recompute, False)]
    reals = [bc.real(z, tf.float32) for z in (X, H)]
    found = run(mode, lambda z, t: [derivatives(f, z, t) for f in ported], *reals)
    assert_close(*found, 100 if recompute is True else 35)


def test_with_nothing_to_gain_it_does_nothing_and_says_so_once(monkeypatch):
    said = []
    monkeypatch.setattr(tf.get_logger(), "warning", lambda form, *x: said.append(form % x))
    model = keras.Sequential([keras.layers.Lambda(lambda z: z * z * 2j)])
    model(bc.to_complex64(X))
    for function in lambda z: z * 2j, loss_of(lambda z: z * z), model:
        both = [bc.port(function, recompute=x) for x in (False, True)]
        assert ops_of(both[0], X) == ops_of(both[1], X)
        np.testing.assert_array_equal(*(bits(bc.as_pair(f(X))) for f in both))
    assert sum(text.startswith("bc.port: recompute is skipped") for text in said) == 3


@pytest.mark.parametrize("way", ["whole", full("in bfloat16"), full("each layer")])
def test_xlas_buffers_shrink(way):
    weights = [tf.Variable(tf.eye(16)) for _ in range(12)]

    def layer(z, weight):
        z = z @ tf.complex(weight, weight)
        return z * tf.cast(tf.sigmoid(tf.math.real(z)), z.dtype)

    def net(z, layer=layer):
        return functools.reduce(layer, weights, z)

    def buffers(loss, z):
        step = in_mode("xla", lambda z: gradient(loss, z, variables=weights)[1:], z)
        return xla_buffers(step, z)[0]

    loss = {
        "whole": bc.port(loss_of(net), recompute=True),
        "in bfloat16": bc.port(loss_of(net), recompute="bfloat16"),
        "each layer": lambda z: bc.abs2(net(z, bc.port(layer, recompute=True)), tf.float32),
    }[way]
    z = bc.as_pair(np.ones((4096, 16)))
    assert buffers(loss, z) < 0.35 * buffers(loss_of(net), bc.to_complex64(z))


def recurrent(kind):
    keras.utils.set_random_seed(0)
    layer = kind(32, return_sequences=True, dropout=0.2, recurrent_dropout=0.2)
    return keras.Sequential([keras.Input([None, 8]), keras.layers.Masking(), layer])


STEPS = tf.constant(
    np.float32(np.random.default_rng(0).normal(size=(4, 50, 8)) * (np.arange(50) % 7 > 0)[:, None])
)


@pytest.mark.parametrize(
    ("kind", "mode", "length"),
    [
        ("LSTM", "graph", None),
        ("GRU", "xla", 50),
        ("GRU", "eager", 6),
        full("GRU", "graph", 50),
        full("LSTM", "xla", None),
    ],
)
def test_a_recurrent_layer_with_a_mask_and_dropout_has_the_same_gradient(kind, mode, length):
    def gradients(wrap):
        model = wrap(recurrent(getattr(keras.layers, kind)))
        weights, x = [w.value for w in model.trainable_weights], STEPS[:, :length]

        def step(x):
            return gradient(lambda x: model(x, training=True), x, variables=weights)

        spec = [tf.TensorSpec([None, length, 8])]
        return (step if mode == "eager" else tf.function(step, spec, jit_compile=mode == "xla"))(x)

    try:
        assert_close(gradients(bc.port(recompute=True)), gradients(lambda model: model), 100)
    finally:
        tf.random.set_seed(None)


def scanned(x, weight):
    def turn(h, row):
        for _ in range(6):
            h = tf.sin(h @ weight + row) * tf.tanh(h + 1)
        return h

    return tf.reduce_mean(tf.scan(turn, x, tf.zeros_like(x[0])) ** 2)


def resolutions(x, weight):
    signal = tf.reshape(x @ weight, [8, -1])
    sizes = (tf.abs(tf.signal.stft(signal, 2**n, 2**n // 8)) + 1 for n in range(4, 12))
    return sum(tf.reduce_mean(tf.math.log(size) ** 2) for size in sizes)


@pytest.mark.parametrize("loss", [scanned, resolutions])
@pytest.mark.full
def test_turns_and_branches_are_not_all_held_at_once(loss):
    weight = tf.Variable(tf.eye(16) / 2)
    x = tf.constant(np.random.default_rng(0).normal(size=(64, 64, 16)), tf.float32)

    def measured(function):
        step = in_mode(
            "xla", lambda x: gradient(lambda x: function(x, weight), x, variables=[weight])[1], x
        )
        return step(x), xla_buffers(step, x)[0]

    (found, needed), (truth, before) = map(
        measured, [bc.port(loss, keep="fft", recompute=True), loss]
    )
    assert_close(found, truth, 90)
    assert needed < 0.45 * before


@pytest.mark.full
def test_a_compiled_loss_is_planned_with_its_model():
    model = keras.Sequential([keras.Input([64, 16]), keras.layers.Dense(16)])
    ported, x = bc.port(model, keep="fft", recompute=True), np.ones((64, 64, 16), np.float32)
    ported.compile("sgd", lambda y, out: resolutions(out - y, tf.eye(16)))
    tf.function(ported.train_step).get_concrete_function((x, x))
    assert "recompute expects to hold" in ported.porting.notes.lines[-1]


def test_a_loop_that_assigns_a_variable_reads_it_on_each_turn():
    def result(wrap):
        gain = tf.Variable(1.0)

        def turn(h, x):
            gain.assign_add(0.5)
            return tf.sin(h * gain) + x

        function = wrap(lambda x: tf.scan(turn, x))
        return run("graph", lambda x: [function(x), *gradient(function, x)], tf.ones(5))

    assert_close(result(bc.port(recompute=True)), result(lambda f: f), 110)


@pytest.mark.parametrize("mode", ["eager", "graph"])
def test_a_random_op_with_a_gradient_and_an_op_with_none(mode):
    """The first kind includes cuDNN's recurrent layers, which have a seed for their dropout."""
    weight, image = (
        tf.Variable(0.5),
        tf.constant(np.float32(np.arange(64).reshape(1, 8, 8, 1) / 64)),
    )

    def loss(x):
        h = tf.sin(tf.sin(tf.image.resize(x, [8, 8], "area") * weight))
        h = tf.nn.fractional_max_pool(h, 2.0, seed=1)[0]
        return tf.reduce_sum(functools.reduce(lambda h, _: tf.sin(h * weight + 1), range(8), h))

    def slope(function):
        return gradient(lambda: function(image), variables=[weight])

    assert_close(*run(mode, lambda: [slope(bc.port(loss, recompute=True)), slope(loss)]), 110)
