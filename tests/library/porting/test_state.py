"""Variables, Keras, random numbers, assertions, custom gradients and recomputation."""

import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

import bcomplex32 as bc
from bcomplex32.evidence import modes
from modes import bits, every_mode, in_mode, run, values
from porting import H, X, assert_close, complex_ops, gradient

ORIGINAL = bc.to_complex64(X)
recompute_or_not = pytest.mark.parametrize("recompute", [False, True])


def recurrence(weights, inside=True):
    """Reads one variable in a loop, in a branch, in a nested function and by rows."""

    @tf.function(autograph=False)
    def gain():
        return tf.complex(weights[0], weights[1])

    def function(z):
        outside = gain()

        def step(n, h):
            return n + 1, tf.cond(n > 0, lambda: h * (gain() if inside else outside), lambda: h) + z

        end = tf.while_loop(lambda n, _: n < 3, step, (0, z), maximum_iterations=3)[1]
        return end * tf.cast(tf.gather(weights, [1, 1, 0]), z.dtype)

    return function


@every_mode
@recompute_or_not
def test_variables_get_float32_gradients(mode, recompute):
    weights = tf.Variable(np.random.default_rng(1).normal(size=(2, 8)), dtype=tf.float32)
    # TensorFlow cannot differentiate a reloaded loop that reads a variable, in any dtype.
    ported = bc.port(recurrence(weights, inside=mode != "saved_model"), recompute=recompute)
    if mode == "saved_model":
        model = modes.reloaded(in_mode("graph", ported, X).get_concrete_function())
        found = gradient(model.call, X, variables=model.held)
    else:
        found = run(mode, lambda z: gradient(ported, z, variables=[weights]), X)
    truth = gradient(recurrence(weights), ORIGINAL, variables=[weights])
    assert found[1].dtype == tf.float32
    assert_close(found[0], truth[0])
    assert_close(found[1], truth[1], decibels=110)


def test_a_variable_is_read_on_each_call_and_assigned_in_order():
    count, gain = tf.Variable(0.0), tf.Variable(1.0)

    @bc.port
    def function(z, gain):
        before = count.read_value()
        count.assign_add(tf.math.real(z))
        return tf.complex(before, count * gain)

    assert complex(function(bc.as_pair(2), gain)) == 2j
    gain.assign(3)
    assert complex(function(bc.as_pair(2), gain)) == 2 + 12j


@pytest.mark.parametrize("mode", ["eager", "graph", "xla"])
def test_a_complex_variable_is_read_and_written_and_the_rest_ported(mode):
    weight, total = (tf.Variable(values(H), dtype=tf.complex64) for _ in range(2))

    def function(z):
        total.assign_add(z * 1j)
        return tf.exp(z * weight) + tf.gather(weight, [2, 0, 0])

    found = run(mode, lambda z: gradient(bc.port(function), z, variables=[weight]), X)
    assert_close(total, values(H) + 1j * values(X))
    assert_close(found, gradient(function, ORIGINAL, variables=[weight]))
    on_variables = {"ReadVariableOp", "ResourceGather", "AssignAddVariableOp"}
    assert complex_ops(bc.port(function), X) == {"Complex", "Real", "Imag", *on_variables}


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "graph"])
@recompute_or_not
def test_a_keras_layer_builds_on_its_first_call(wrap, recompute):
    dense = keras.layers.Dense(8, activation="swish")

    def function(z):
        return z * tf.cast(dense(tf.abs(z)), z.dtype)

    found = wrap(lambda z: gradient(bc.port(function, recompute=recompute), z))(X)
    assert_close(found, gradient(function, ORIGINAL))
    found = gradient(bc.port(function, recompute=recompute), X, variables=[dense.kernel.value])
    assert_close(found, gradient(function, ORIGINAL, variables=[dense.kernel.value]))


@keras.saving.register_keras_serializable("tests")
class PortedFilter(keras.layers.Layer):
    def build(self, shape):
        self.gain = self.add_weight((2, shape[-1] // 2 + 1), "zeros")

    @bc.port
    def call(self, signal, training=False):
        return tf.signal.irfft(tf.signal.rfft(signal) * tf.complex(self.gain[0], self.gain[1]))


@pytest.mark.parametrize("jit_compile", [False, True])
@pytest.mark.full
def test_a_ported_layer_trains_saves_and_exports(jit_compile, tmp_path):
    signals = np.random.default_rng(0).normal(size=(44, 16)).astype(np.float32)
    model = keras.Sequential([keras.Input([16]), PortedFilter()])
    model.compile(keras.optimizers.SGD(2.0), "mse", jit_compile=jit_compile)
    model.fit(signals, np.roll(signals, 1, 1), batch_size=16, epochs=16, shuffle=False, verbose=0)
    model.save(tmp_path / "model.keras")
    model.export(str(tmp_path / "exported"), verbose=False)
    exported = tf.saved_model.load(tmp_path / "exported")
    for function in (keras.saving.load_model(tmp_path / "model.keras"), exported.serve):
        assert_close(function(signals), np.roll(signals, 1, 1))


def test_two_replicas_each_differentiate_their_own_variable():
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    with strategy.scope():
        gain = tf.Variable(2.0)
    ported = bc.port(lambda z: z * tf.complex(gain, 0.0))
    found = strategy.run(lambda: gradient(ported, bc.as_pair(3), weigh=False, variables=[gain])[1])
    assert [float(x) for x in strategy.experimental_local_results(found)] == [3, 3]


@pytest.mark.parametrize("mode", ["eager", "graph"])
@pytest.mark.parametrize("seed", [None, 1])
def test_random_ops_stay_random(mode, seed):
    def noisy(z):
        return z + tf.complex(tf.random.normal([3, 8]), tf.random.normal([3, 8]))

    tf.random.set_seed(seed)
    try:
        first, second = bc.port(noisy), bc.port(noisy)
        function = in_mode(mode, lambda z: [first(z), first(z), second(z)], X)
        assert len({bits(z).tobytes() for _ in range(2) for z in function(X)}) == 6
    finally:
        tf.random.set_seed(None)


@pytest.mark.parametrize("mode", ["eager", "graph", "saved_model"])
def test_assertions_keep_working(mode):
    @bc.port
    def function(z):
        tf.debugging.assert_less(tf.reduce_max(tf.abs(z)), 10.0, message="too loud")
        return tf.ensure_shape(z, [3, None])

    checked = in_mode(mode, function, X, dynamic=True)
    np.testing.assert_array_equal(bits(checked(X)), bits(X))
    with pytest.raises(tf.errors.InvalidArgumentError, match="too loud"):
        checked(X * 100)
    with pytest.raises((tf.errors.InvalidArgumentError, ValueError), match=r"[Ss]hape"):
        checked(X[:2])


def with_custom_gradients(weight):
    @tf.custom_gradient
    def quantise(z):
        size = tf.cast(tf.abs(z), z.dtype) * tf.cast(weight, z.dtype)

        def backward(incoming, variables):
            return incoming * size * 1j, [tf.reduce_sum(tf.math.imag(incoming))]

        return tf.complex(tf.round(tf.math.real(z)), tf.math.imag(z)), backward

    nested = tf.function(quantise, autograph=False)
    return lambda z: quantise(z) * tf.stop_gradient(z) + nested(z * z)


@every_mode
@recompute_or_not
def test_custom_and_stopped_gradients_are_honoured(mode, recompute):
    weight = tf.Variable(0.5)
    ported = bc.port(with_custom_gradients(weight), recompute=recompute)
    truth = gradient(with_custom_gradients(weight), ORIGINAL, variables=[weight])
    if mode == "saved_model":
        model = modes.reloaded(in_mode("graph", ported, X).get_concrete_function())
        found = gradient(model.call, X, variables=model.held)
    else:
        found = run(mode, lambda z: gradient(ported, z, variables=[weight]), X)
        assert complex_ops(lambda z: gradient(ported, z), X) == set()
    assert_close(found, truth)


def test_a_reloaded_function_keeps_its_custom_gradient():
    @tf.custom_gradient
    def straight_through(x):
        return tf.round(x), lambda incoming: incoming

    def function(z):
        return z * tf.cast(straight_through(tf.abs(z)), z.dtype)

    reloaded = in_mode("saved_model", function, ORIGINAL)
    assert_close(gradient(bc.port(reloaded), X), gradient(function, ORIGINAL))


def test_a_custom_gradient_that_cannot_be_traced_is_refused_once_it_is_needed():
    ported = bc.port(tf.custom_gradient(lambda z: (tf.exp(z), lambda g: g * g.numpy())))
    assert_close(ported(X), tf.exp(ORIGINAL))
    with pytest.raises(TypeError, match=r"test_state\.py:\d+: its custom gradient cannot be"):
        gradient(lambda z: ported(z), X)


@pytest.mark.parametrize("mode", ["eager", "xla"])
@pytest.mark.parametrize("inner", [tf.exp, tf.abs])
def test_recompute_grad(mode, inner):
    found = run(mode, lambda z: gradient(bc.port(tf.recompute_grad(inner)), z), X)
    assert_close(found, gradient(inner, ORIGINAL))


def test_a_custom_gradient_in_a_loop_may_read_what_the_loop_does_not():
    def function(z):
        gain = tf.exp(z[0])
        scaled = tf.custom_gradient(lambda h: (h, lambda g: g * gain))
        return tf.while_loop(lambda n, _: n < 2, lambda n, h: (n + 1, scaled(h * h)), (0, z))[1]

    assert_close(gradient(bc.port(function), X), gradient(function, ORIGINAL))


def test_complex_values_are_asserted_and_printed(tmp_path):
    @bc.port
    def function(z, w):
        tf.print("z is", z, tf.as_string(z, precision=1), output_stream=f"file://{tmp_path}/out")
        tf.debugging.assert_near(z, w, atol=0.5, message="too far")
        tf.debugging.assert_equal(z, w, message="unequal")
        return z

    z = bc.as_pair([1 + 2j])
    function(z, z)
    assert (tmp_path / "out").read_text().strip() == 'z is "[1] + 1j * [2]" ["(1.0,2.0)"]'
    for shift, message in (1j, "too far"), (0.25j, "unequal"):
        with pytest.raises(tf.errors.InvalidArgumentError, match=rf"{message}(.|\n)*1j \* \[2\]"):
            function(z, z + shift)


def test_a_function_that_the_user_compiled_stays_compiled():
    ported = bc.port(tf.function(tf.exp, jit_compile=True))
    graph = in_mode("graph", ported, X).get_concrete_function().graph
    assert any(op.node_def.attr["_XlaMustCompile"].b for op in graph.get_operations())
    assert_close(gradient(ported, X), gradient(tf.exp, ORIGINAL))


@pytest.mark.any_version
@pytest.mark.full
def test_a_saved_model_needs_no_bcomplex32(tmp_path):
    ported = bc.port(lambda z: tf.math.real(tf.sqrt(z)), recompute=True)
    z = bc.as_pair([4, 0.25])
    modes.save(
        in_mode("graph", lambda x, y: ported(bc.Pair(x, y)), *z).get_concrete_function(),
        str(tmp_path),
    )
    code = """if True:
        import sys, tensorflow as tf
        model, x = tf.saved_model.load(sys.argv[1]), tf.constant([4, 0.25], tf.bfloat16)
        with tf.GradientTape() as tape:
            tape.watch(x)
            root = model.call(x, x * 0)
        print(*map(float, [*root, *tape.gradient(root, x)]), "bcomplex32" in sys.modules)
    """
    printed = subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True)
    assert printed.split() == ["2.0", "0.5", "0.25", "1.0", "False"]


def test_eager_forward_mode_through_a_tensor_array_never_repeats_its_draws():
    def noisy(x, seed=None):
        return tf.map_fn(lambda row: 2 * row, x) * tf.random.normal([2], seed=seed)

    def call(**options):
        with tf.autodiff.ForwardAccumulator(x := tf.ones(2), x):
            return bc.port(noisy)(x, **options).numpy()

    tf.random.set_seed(None)
    assert (call() != call()).all()
    with pytest.raises(TypeError, match=r"test_state\.py:\d+: it is seeded.* Use bc\.jvp"):
        call(seed=1)
