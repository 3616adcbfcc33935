"""Each call of a port sees what the same call of its original sees."""

import dataclasses
import functools
import gc
import weakref

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.eager import context

import bcomplex32 as bc
from bcomplex32._porting.port import original_of
from modes import run, values
from porting import H, X, assert_close, complex_ops, gradient

ORIGINAL = bc.to_complex64(X)
J = bc.as_pair(1j)
GAIN = 1


@pytest.fixture
def no_seed_after():
    yield
    tf.random.set_seed(None)


def test_a_global_and_an_attribute_are_read_on_each_call(monkeypatch):
    ported = bc.port(lambda z, config: z * GAIN * config.gain * config.taps[1000])
    config = dataclasses.make_dataclass("Config", ["gain", "taps"])(1, np.ones(2000))
    assert complex(ported(J, config)) == 1j
    monkeypatch.setitem(globals(), "GAIN", 5)
    assert complex(ported(J, config)) == 5j
    config.gain = 3
    assert complex(ported(J, config)) == 15j
    config.taps[1000] = 2
    assert complex(ported(J, config)) == 30j


@pytest.mark.parametrize(
    "make",
    [float, np.float32, tf.constant, tf.Variable, lambda x: tf.fill([200], x), keras.Variable],
)
def test_a_rebound_closure(make):
    gain = None
    ported = bc.port(lambda z: tf.reduce_mean(z * tf.cast(gain, z.dtype)))
    for value in 1.0, 5.0, 0.0, 1.0:
        gain = make(value)
        assert complex(ported(J)) == value * 1j


def test_a_length_that_changes_no_shape():
    signal, length = tf.range(10.0), None
    ported = bc.port(lambda x: tf.signal.rfft(x, length))
    for n in 8, 9:
        length = tf.constant([n])
        assert_close(ported(signal), np.fft.rfft(signal, n))


def test_python_runs_exactly_once_for_each_call_and_keeps_its_objects():
    module, log = tf.Module(), []

    @bc.port
    def function(z, log):
        if not log:
            module.gain = tf.Variable(tf.ones([]) * 2)
        log.append(len(log))
        return z * tf.cast(module.gain, z.dtype), len(log), "done"

    for count in 1, 2, 3:
        result, *rest = function(J, log)
        assert complex(result) == 2j and rest == [count, "done"] and len(log) == count


def test_a_change_that_the_caller_would_not_see_is_refused():
    with pytest.raises(TypeError, match="Return the new value instead"):
        bc.port(lambda state: state.update(h=state["h"] * 2))({"h": J})


def test_what_a_rule_reads_as_a_constant_is_read_on_each_call():
    spectrum = bc.port(lambda x, d: tf.signal.rfft(x, [tf.cast(tf.constant(d) * 10, tf.int32)]))
    for d, n in (0.61, 6), (0.71, 7):
        assert_close(spectrum(tf.range(10.0), d), np.fft.rfft(np.arange(10), n))
    flag = None
    running = bc.port(lambda z: tf.math.cumprod(z, tf.cast(flag, tf.int32)))
    for axis in 0, 1:
        flag = tf.constant(bool(axis))
        assert_close(running(X), np.cumprod(values(X), axis))


@pytest.mark.parametrize("mode", ["eager", "graph"])
@pytest.mark.parametrize("make", [complex, lambda k: tf.constant(k, tf.complex64)])
def test_a_custom_gradient_sees_the_values_of_the_backward_pass(mode, make):
    first, second = make(1), make(-3)
    settings = {}
    ported = bc.port(tf.custom_gradient(lambda z: (z, lambda g: g * settings["k"])))

    def step(z):
        settings["k"] = first
        with tf.GradientTape() as tape:
            tape.watch(z)
            result = ported(z)
        settings["k"] = second
        return tape.gradient(result.real, z)

    assert complex(run(mode, step, J)) == -3


def test_a_custom_gradient_that_comes_to_read_another_of_the_functions_values_is_refused():
    read = []

    @bc.port
    def function(z):
        read[:] = z * 2, z * 3
        return tf.custom_gradient(lambda h: (h, lambda g: g * read[0]))(z)

    with tf.GradientTape() as tape:
        tape.watch(J)
        result = function(J)
    read.reverse()
    with pytest.raises(TypeError, match="now uses other tensors"):
        tape.gradient(result.real, J)


@pytest.mark.parametrize("recompute", [False, True])
def test_a_call_keeps_nothing_of_the_users_alive(recompute):
    graphs = []

    @bc.port(recompute=recompute)
    def function(z, gain):
        graphs.append(weakref.ref(z.graph))
        return tf.map_fn(lambda x: tf.nn.silu(x * gain), tf.math.real(z))

    gc.disable()  # the memory must be free at once, and not after the next collection
    try:
        gain = tf.Variable(2.0)
        handle = weakref.ref(gain.handle)
        function(X, gain)
        del gain
        assert handle() is None
    finally:
        gc.enable()
    gc.collect()
    assert graphs[0]() is None


def test_an_eager_call_builds_no_function_and_compiles_a_compiled_one_once():
    compiled = tf.function(lambda z: tf.exp(z) * 2, jit_compile=True)
    ported = bc.port(lambda z: compiled(tf.signal.fft(z)))
    ported(X)
    known = context.context().list_function_names()
    assert_close(ported(H), 2 * np.exp(np.fft.fft(values(H))))
    assert context.context().list_function_names() <= known


def test_an_eager_call_may_read_a_dataset():
    items = iter(tf.data.Dataset.from_tensor_slices(ORIGINAL))
    assert_close(bc.port(lambda z: z * next(items))(J), 1j * values(X)[0])


def test_eager_forward_mode_through_a_tensor_array():
    x = tf.range(3.0)
    with tf.autodiff.ForwardAccumulator(x, tf.ones(3)) as accumulator:
        result = bc.port(lambda x: tf.map_fn(tf.sin, x))(x)
    assert_close(accumulator.jvp(result), np.cos(x), 120)


def noisy(z, gain=1):
    return tf.math.real(z) * gain + tf.random.normal([3, 8]) * tf.random.uniform([], seed=7)


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "graph"])
def test_random_ops_draw_what_the_originals_draw(wrap, no_seed_after):
    def draws(function, z):
        found = []
        for seed in 1, 2, 1:
            tf.random.set_seed(seed)
            twice = wrap(lambda z: [function(z), function(z)])
            found += [*twice(z), *twice(z), tf.random.normal([3, 8])]
        return np.stack(found)

    np.testing.assert_allclose(draws(bc.port(noisy), X), draws(noisy, ORIGINAL), atol=1e-6)


def test_draws_in_a_loop_or_from_data_are_the_originals(no_seed_after):
    def function(z):
        rows = tf.map_fn(lambda x: x * tf.random.normal([]), tf.math.real(z))
        return tf.concat([rows[-1], tf.random.shuffle(tf.math.imag(z[0]))], 0)

    def draws(function, z):
        tf.random.set_seed(1)
        return [function(z) for _ in range(3)]

    np.testing.assert_array_equal(draws(bc.port(function), X), draws(function, ORIGINAL))


def test_a_seed_that_the_function_sets(no_seed_after):
    def function(z):
        tf.random.set_seed(3)
        return noisy(z)

    ported = bc.port(function)
    np.testing.assert_allclose([ported(X), ported(X)], [function(ORIGINAL)] * 2, atol=1e-6)


@pytest.mark.parametrize("mode", ["eager", "graph", "xla"])
def test_a_computed_complex_closure_gets_its_gradient(mode):
    a, b = tf.Variable(1.0), tf.Variable(2.0)

    def step(z):
        with tf.GradientTape() as tape:
            h = tf.complex(a, b)
            loss = bc.port(lambda z: tf.abs(z * h) ** 2)(z) + 0.01 * (a**2 + b**2)
        return tape.gradient(loss, [a, b])

    np.testing.assert_allclose(run(mode, step, J), [2.02, 4.04], rtol=1e-6)


def product(z, h):
    return tf.abs(z * h + 1)


WAYS = {
    "closure": lambda port, h: port(lambda z: product(z, h)),
    "partial": lambda port, h: port(functools.partial(product, h)),
    "argument": lambda port, h: lambda z: port(product)(z, h),
    "loop": lambda port, h: lambda z: tf.map_fn(port(lambda z: product(z, h[0])), z, tf.float32),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("where", ["eager", "tape inside", "tape outside", "tape between"])
def test_a_watched_eager_complex_tensor_gets_its_gradient(way, where):
    h = bc.to_complex64(H)
    function = WAYS[way](bc.port, h)
    if where in ("tape outside", "tape between"):
        function = tf.function(function)
        function(X)  # traced before anything watches h

    def step(function, z):
        with tf.GradientTape() as tape:
            tape.watch(h)
            result = function(z) + function(z)
        return tape.gradient(result, h)

    found = (step if where in ("eager", "tape outside") else tf.function(step))(function, X)
    assert_close(found, step(WAYS[way](lambda f: f, h), ORIGINAL), 100)
    assert complex_ops(function, X) == set()


def test_a_closed_over_complex_tensor_is_saved():
    h = bc.to_complex64(H)
    assert_close(run("saved_model", WAYS["closure"](bc.port, h), X), product(ORIGINAL, h), 100)


@pytest.mark.parametrize("mode", ["graph", "xla"])
def test_a_pairs_gradient_over_a_thousand_turns_of_a_loop(mode):
    ported = bc.port(lambda z, x: tf.math.real(z) * x)

    def mapped(z):
        return tf.map_fn(lambda x: ported(z, x), tf.ones(1000))

    assert complex(run(mode, lambda z: gradient(mapped, z, weigh=False), J)[0]) == 1000


def test_the_original_of_a_port():
    class Model:
        method = bc.port(product)

    model, wrapped = Model(), functools.wraps(bc.port(product))(lambda: None)
    assert original_of(bc.port(bc.port(product))) is product and original_of(wrapped) is wrapped
    assert (original_of(model.method).__func__, model.method.__self__) == (product, model)
