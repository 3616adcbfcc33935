"""A pruned transform gives what the whole one gives, and no FFT is left in its graph."""

import re

import keras
import numpy as np
import pytest
import tensorflow as tf

import bcomplex32 as bc
from modes import in_mode, modes_in_turn, run
from porting import assert_close, complex_ops, gradient

FIELD = tf.constant(np.random.default_rng(0).normal(size=(2, 3, 12, 16)), tf.float32)
LOW = np.r_[:3, 9:12]


def sliced_and_padded(x):
    modes = tf.signal.rfft(x)[..., :4] * (1 + 2j)
    return tf.signal.irfft(tf.pad(modes, [[0, 0]] * 3 + [[0, 5]]))


def joined_with_zeros(x):
    z = tf.signal.rfft2d(x)
    between, beside = tf.zeros_like(z)[:, :, 3:9, :4], tf.zeros([tf.shape(z)[0], 3, 12, 5], z.dtype)
    rows = tf.concat([z[:, :, :3, :4] * 1j, between, z[:, :, -3:, :4] ** 2], 2)
    return tf.signal.irfft2d(tf.concat([rows, beside], 3))


def scattered(x):
    z = tf.transpose(tf.gather(tf.signal.rfft2d(x), LOW, axis=2)[..., :2], [2, 3, 0, 1]) ** 2
    places = np.stack(np.meshgrid(LOW, [0, 8], indexing="ij"), -1)
    full = tf.scatter_nd(places[:3], z[:3], [12, 9, tf.shape(x)[0], 3])
    full = tf.tensor_scatter_nd_update(full, places[3:], z[3:])
    return tf.signal.irfft2d(tf.transpose(full, [2, 3, 0, 1]), [12, 17])


def shifted_and_scaled(x):
    z = tf.signal.fftshift(tf.signal.fft2d(tf.cast(x, tf.complex64)) / 14, axes=(2, 3))
    middle = tf.exp(z[:, :, 4:8, 6:10] * 0.1)
    z = tf.signal.ifftshift(tf.pad(middle, [[0, 0], [0, 0], [4, 4], [6, 6]]), axes=(2, 3))
    return tf.signal.ifft2d(z * tf.cast(x[0, 0, 0, 0], z.dtype))


def channels_last(x):
    z = tf.signal.rfft(tf.transpose(x, [0, 1, 3, 2]))
    low, _ = tf.split(z, [3, 4], -1)
    return tf.transpose(tf.signal.irfft(low * low, [12]), [0, 1, 3, 2])


def in_keras_ops(x):
    real, imag = (part[..., :3] for part in keras.ops.rfft(x))
    return keras.ops.irfft((real * imag, imag), fft_length=16)


def in_a_loop(x):
    return tf.map_fn(lambda row: sliced_and_padded(row[None])[0], x)


LAYERS = {
    function.__name__: function
    for function in (
        sliced_and_padded,
        joined_with_zeros,
        scattered,
        shifted_and_scaled,
        channels_last,
        in_keras_ops,
        in_a_loop,
    )
} | {
    "padded input": lambda x: tf.signal.rfft(x, [40]),
    "cropped output": lambda x: tf.signal.ifft(tf.complex(x, x * x))[..., 7:1:-2],
    "sum of pads": lambda x: tf.signal.fft(
        tf.complex(*(tf.pad(x, [[0, 0]] * 3 + [both]) for both in ([0, 40], [40, 0])))
    ),
}


@modes_in_turn("name", LAYERS, ["graph", "eager", "xla"])
def test_values_and_gradients(name, mode):
    layer, ported = LAYERS[name], bc.port(lambda x: tf.abs(LAYERS[name](x) + 1), keep="fft")
    spec = tf.TensorSpec([None, *FIELD.shape[1:]])
    graph = tf.function(ported, autograph=False).get_concrete_function(spec)
    assert not any("FFT" in kind for kind in complex_ops(graph, FIELD))
    function = graph if mode == "graph" else ported
    found = run(mode, lambda x: [function(x), *gradient(function, x)], FIELD)
    original = lambda x: tf.abs(layer(x) + 1)  # noqa: E731
    assert_close(found, [original(FIELD), *gradient(original, FIELD)], 105)


def test_an_input_that_is_longer_than_the_transform_is_cropped():
    def layer(x):
        return tf.signal.irfft(tf.complex(x, x * x), [10])[..., :3]

    assert_close(bc.port(layer)(FIELD), layer(FIELD), 120)


def test_three_dimensions_have_the_gradient_that_tensorflow_lacks():
    def layer(x):
        return tf.signal.irfft3d(tf.signal.rfft3d(x)[:, :2, :3, :4] * (1 + 2j), [3, 12, 16])

    ported, direction = bc.port(layer, keep="fft"), FIELD[::-1] ** 2
    with tf.GradientTape() as tape:
        tape.watch(FIELD)
        result = ported(FIELD)
    assert_close(result, layer(FIELD), 120)
    slope = tape.gradient(result, FIELD, FIELD)
    np.testing.assert_allclose(np.vdot(slope, direction), np.vdot(FIELD, layer(direction)), 1e-5)


MOVES = [
    lambda z, rng, n: z[..., rng.integers(n // 3) : n - rng.integers(n // 3)],
    lambda z, rng, n: tf.gather(z, rng.integers(n, size=6), axis=-1),
    lambda z, rng, n: tf.roll(z, int(rng.integers(-n, n)), -1),
    lambda z, rng, n: tf.pad(z, [[0, 0], [0, 0], rng.integers(5, size=2)]),
    lambda z, rng, n: tf.concat([z[..., -3:], tf.zeros_like(z), tf.math.conj(z)], -1),
    lambda z, rng, n: z - 0.5j * tf.roll(z, 1, -1),
    lambda z, rng, n: tf.transpose(z, [0, 2, 1]),
]


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.full) for n in (1, 2, 3))])
def test_random_moves_around_transforms(seed):
    def program(z, seed):
        rng = np.random.default_rng(seed)
        for transform in rng.choice([tf.signal.fft, tf.signal.ifft, tf.signal.fft2d], 2):
            z = transform(z)
            for move in rng.choice(MOVES, 3):
                z = move(z, rng, z.shape[-1]) if z.shape[-1] > 2 else z
        return z * z / 100 + z + 1

    z = tf.complex(FIELD[0], FIELD[1])
    for number in range(15 * seed, 15 * seed + 15):
        both = [lambda z, f=f, n=number: f(z, n) for f in (bc.port(program), program)]
        assert_close(*([f(z), *gradient(f, z)] for f in both), 105)


@pytest.mark.parametrize(
    "layer",
    [
        lambda x: tf.signal.rfft(x),
        lambda x: (z := tf.signal.rfft(x))[..., :2] * tf.reduce_sum(z),
        lambda x: tf.signal.rfft(tf.tile(x, [1, 1, 1, 256]))[..., :1500],
        lambda x: tf.signal.rfft(x)[..., : tf.cast(x[0, 0, 0, 0] ** 2, tf.int32) + 1],
    ],
    ids=["all modes", "another reader", "too many modes", "a computed bound"],
)
def test_what_would_not_gain_stays_a_transform(layer):
    assert "RFFT" in complex_ops(bc.port(layer, keep="fft"), FIELD)


PICKED = np.arange(16) % 5 == 0
DYNAMIC = {
    "a gather at a mask": lambda x: tf.gather(
        tf.signal.fft(tf.complex(x, x)), tf.where(PICKED)[:, 0], axis=-1
    ),
    "a broadcast batch": lambda x: tf.signal.rfft(x[: tf.shape(x)[0] - 1]) + tf.signal.rfft(x),
    "a scatter at a mask": lambda x: tf.signal.ifft(
        tf.scatter_nd(tf.where(PICKED), tf.cast(x[0, 0, 0, :4], tf.complex64), [16])
    ),
}


@pytest.mark.parametrize("name", DYNAMIC)
def test_lengths_that_tracing_does_not_know(name):
    def layer(x):
        z = DYNAMIC[name](x)
        return [tf.abs(z[..., :2]), tf.cast(tf.shape(z), tf.float32)]

    ported = tf.function(bc.port(layer), [tf.TensorSpec([None, *FIELD.shape[1:]])])
    assert_close(ported(FIELD), layer(FIELD), 110)


def test_a_stencil_after_a_transform_is_not_built_once_for_each_path():
    def layer(x):
        u = tf.signal.irfft(tf.signal.rfft(tf.tile(x, [1, 1, 1, 4])) * 2)
        for _ in range(7):
            u += 0.1 * (tf.roll(u, 1, -1) + tf.roll(u, -1, -1) - 2 * u)
        return u[..., 20:24]

    ported = in_mode("graph", bc.port(layer), FIELD)
    assert len(ported.get_concrete_function().graph.get_operations()) < 1000
    assert_close(ported(FIELD), layer(FIELD), 110)


def test_zeros_that_a_tape_watches_are_not_skipped():
    zeros = tf.zeros([2, 3, 12, 2])

    def layer(x):
        return tf.signal.rfft(tf.concat([x, zeros], -1))

    found, truth = (gradient(lambda _, f=f: f(FIELD), zeros) for f in (bc.port(layer), layer))
    assert_close(found, truth, 45)  # a Pair's gradient is rounded


def test_the_phase_of_the_mean_is_on_the_originals_side():
    def phases(x):
        mean = tf.signal.rfft2d(-tf.abs(x))[:, :, :2, :1]
        return tf.math.angle(tf.concat([tf.math.conj(mean), mean], -1)[:, :, :1])

    np.testing.assert_array_equal(in_mode("graph", bc.port(phases), FIELD)(FIELD), phases(FIELD))


def test_the_summary_says_what_was_pruned():
    layers = [keras.layers.Lambda(sliced_and_padded) for _ in range(2)]
    lines = []
    model = bc.port(keras.Sequential([keras.Input(FIELD.shape[1:]), *layers]))
    model.summary(print_fn=lambda text, **_: lines.append(text))
    said = r" RFFT at test_pruning\.py:\d+ is pruned: it computes 4 of 9 values, 2 times"
    assert re.search(said, lines[-1])
