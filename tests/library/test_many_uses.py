"""A Pair that is used a thousand times gets the gradient 1000. A sum in bfloat16 stops at 256."""

import gc

import keras
import numpy as np
import pytest
import tensorflow as tf

import bcomplex32 as bc
from bcomplex32._core import uses
from modes import bits, in_mode, run, values

# Each gives a Pair whose real parts add up to that of z[0, 0], and has no other gradient.
USES = {
    "index": lambda z: z[0],
    "reshape": lambda z: bc.reshape(z, -1),
    "transpose": bc.transpose,
    "concat": lambda z: bc.concat([z]),
    "conj": bc.conj,
    "sum": bc.sum,
    "product": lambda z: z * 1,
    "as_pair": lambda z: bc.as_pair(z.real, z.imag),
    "complex64": lambda z: bc.as_pair(bc.to_complex64(z)),
    "interleaved": lambda z: bc.from_interleaved(bc.to_interleaved(z)),
}


def unrolled(term, count):
    return tf.add_n([term() for _ in range(count)])


def looped(term, count):
    def body(total):
        return [total + term()]

    return tf.while_loop(lambda _: True, body, [0.0], maximum_iterations=count)[0]


def mapped(term, count):
    return tf.reduce_sum(tf.map_fn(lambda _: term(), tf.zeros(count)))


def in_branches(term, count):
    return unrolled(lambda: tf.cond(tf.random.uniform([]) < 2, term, lambda: 0.0), count)


def gradient(repeat, use, z, count=1000):
    """The first use weighs so much that bfloat16 would lose each of the others."""

    def term():
        return tf.reduce_sum(tf.cast(use(z).real, tf.float32))

    with tf.GradientTape() as tape:
        tape.watch(list(z))
        loss = (1000 - count) * term() + repeat(term, count)
    return tape.gradient(loss, z.real)


def assert_a_thousand(found):
    assert abs(values(found).item() - 1000) <= 4  # one ulp


@pytest.mark.parametrize("name", USES)
def test_every_kind_of_use_in_a_loop(name):
    assert_a_thousand(run("graph", lambda z: gradient(looped, USES[name], z), bc.as_pair([[1j]])))


@pytest.mark.parametrize(
    ("mode", "repeat", "count"),
    [
        ("eager", unrolled, 40),
        pytest.param("graph", unrolled, 40, marks=pytest.mark.full),
        ("graph", mapped, 1000),
        ("xla", unrolled, 40),
        ("xla", looped, 1000),
        pytest.param("graph", in_branches, 40, marks=pytest.mark.full),
    ],
)
@pytest.mark.parametrize("hold", [tf.identity, tf.Variable])
def test_every_kind_of_repetition(mode, repeat, count, hold):
    z = bc.Pair(*map(hold, bc.as_pair([[1j]])))
    assert_a_thousand(run(mode, lambda: gradient(repeat, USES["index"], z, count)))


@pytest.mark.parametrize("mode", ["graph", pytest.param("saved_model", marks=pytest.mark.full)])
@pytest.mark.parametrize(("repeat", "count"), [(unrolled, 40), (looped, 1000)])
def test_a_tape_outside_the_function(mode, repeat, count):
    def loss(z):
        def term():
            return tf.reduce_sum(bc.real(z[0], tf.float32))

        return (1000 - count) * term() + repeat(term, count)

    (found,) = bc.value_and_grad(lambda z: run(mode, loss, z))(bc.as_pair([[1j]]))[1]
    assert_a_thousand(found.real)


@pytest.mark.parametrize(
    ("mode", "repeat", "count"), [("eager", unrolled, 40), ("graph", looped, 1000)]
)
@pytest.mark.parametrize("way", ["passed", "closed over", "reloaded"])
def test_many_calls_of_a_function(mode, repeat, count, way):
    z = bc.as_pair([[1j]])
    closure = tf.function(lambda: z * 1)
    call = in_mode("saved_model" if way == "reloaded" else "graph", bc.transpose, z)
    use = (lambda _: closure()) if way == "closed over" else call
    assert_a_thousand(run(mode, lambda: gradient(repeat, use, z, count)))


@pytest.mark.parametrize(
    ("mode", "repeat", "count"), [("eager", unrolled, 40), ("graph", looped, 1000)]
)
@pytest.mark.parametrize("way", ["tf.function", "compiled", "port", "loop in a port"])
@pytest.mark.full
def test_many_calls_of_a_function_that_reads_variables(mode, repeat, count, way):
    z = bc.Pair(*map(tf.Variable, bc.as_pair([[1j]])))

    def read(_=None):
        return bc.to_complex64(z)

    call = {
        "tf.function": tf.function(lambda: z * 1),
        "compiled": tf.function(lambda: z * 1, jit_compile=True),
        "port": bc.port(read),
        "loop in a port": bc.port(lambda: tf.map_fn(read, tf.zeros(1), tf.complex64)),
    }[way]
    assert_a_thousand(run(mode, lambda: gradient(repeat, lambda _: call(), z, count)))


@pytest.mark.parametrize("mode", ["eager", "graph"])
@pytest.mark.parametrize("use", [lambda z, i: z[i], lambda z, i: z[i : i + 1, 0]])
def test_rows_of_a_vectorised_map(mode, use):
    def vectorised(z):
        with tf.GradientTape() as tape:
            tape.watch(z)
            rows = tf.vectorized_map(lambda i: use(z, i).real, tf.zeros(1000, tf.int32), warn=False)
            loss = tf.reduce_sum(tf.cast(rows, tf.float32))
        return tape.gradient(loss, z.real)

    assert_a_thousand(run(mode, vectorised, bc.as_pair([[1j]])))


def test_tapes_that_begin_and_end_among_the_uses():
    z = bc.as_pair([[1j]])
    with tf.GradientTape() as outer:
        outer.watch(z)
        early = unrolled(lambda: bc.real(z, tf.float32), 8)
        dropped = [bc.transpose(z) for _ in range(8)]
        assert_a_thousand(gradient(unrolled, bc.transpose, z, 40))
        dropped.clear()
        total = early + bc.real(z, tf.float32)
    assert values(outer.gradient(total, z.real)) == 9


def test_a_variable_is_read_afresh_at_each_use():
    z = bc.Pair(*(keras.Variable([1.0], dtype="bfloat16") for _ in range(2)))

    def body(total):
        z.real.assign_add(tf.ones(1, tf.bfloat16))
        return [total + bc.real(z, tf.float32)[0]]

    assert run(
        "graph", lambda: tf.while_loop(lambda _: True, body, [0.0], maximum_iterations=3)
    ) == [9]


@pytest.mark.parametrize("mode", ["eager", "graph"])
def test_higher_orders_and_forward_mode_pass_through_the_copy(mode):
    def power(z):
        return unrolled(lambda: tf.square(bc.real(z, tf.float32)), 8)

    def derivatives(z):
        with tf.GradientTape() as tape, tf.autodiff.ForwardAccumulator(z, z) as forward:
            tape.watch(z)
            result = power(z)
        curvature = bc.jvp(lambda z: bc.value_and_grad(power)(z)[1][0], [z], [z])[1]
        return forward.jvp(result), curvature.real

    assert [*map(values, run(mode, derivatives, bc.as_pair(2)))] == [64, 32]


def test_every_use_gets_the_planes_own_bits():
    patterns = tf.bitcast(np.arange(2**16, dtype=np.uint16), tf.bfloat16)
    results = run("graph", lambda z: [z[:] for _ in range(6)], bc.Pair(patterns, patterns))
    np.testing.assert_array_equal(bits(results[-1]), bits(results[0]))


def test_nothing_outlives_its_tape():
    gc.collect()
    z, before = bc.as_pair([[1j]]), set(uses._USES)
    gradient(unrolled, bc.transpose, z, 8)
    assert set(uses._USES) <= before
