"""What `bc.port` promises of arguments, results, ranges, gradients and refusals."""

import inspect
from typing import NamedTuple

import numpy as np
import pytest
import tensorflow as tf

import bcomplex32 as bc
from bcomplex32.evidence.numerics.accuracy import error_of_larger
from bcomplex32.evidence.scans import count_hlo_types, scan_graphdef
from modes import bits, every_mode, in_mode, run, values
from porting import H, X, assert_close, complex_ops, gradient


def equalise(y, h):
    return tf.signal.ifft(y * tf.math.conj(h) / (h * tf.math.conj(h) + 0.25))


def line_of(function):
    lines, first = inspect.getsourcelines(function)
    (offset,) = (i for i, line in enumerate(lines) if line.rstrip().endswith("# here"))
    return f"test_port.py:{first + offset}"


@every_mode
@pytest.mark.parametrize("dynamic", [False, True])
def test_values_and_gradients_in_every_mode(mode, dynamic):
    def model(y, h):
        y, h = (tf.ensure_shape(z, [None, 8]) for z in (y, h))
        return equalise(y + tf.cast(tf.math.real(h[:1]), y.dtype), h)

    originals = [bc.to_complex64(z) for z in (X, H)]
    ported = in_mode(mode, bc.port(model), X, H, dynamic=dynamic)
    assert_close(ported(X, H), model(*originals))
    assert_close(gradient(ported, X, H), gradient(model, *originals))


def test_an_argument_of_a_tf_function_is_not_swapped_for_the_function_that_it_wraps():
    class Model:
        @bc.port
        def spectrum(self, x):
            return tf.signal.rfft(x)

    apply, x = tf.function(lambda function, x: function(x)), tf.ones(4)
    for ported in bc.port(tf.signal.rfft), Model().spectrum:
        result = apply(ported, x)
        assert isinstance(result, bc.Pair) and values(result).tolist() == [4, 0, 0]
    assert list(inspect.signature(Model().spectrum).parameters) == ["x"]
    loss, (slope,) = apply(bc.value_and_grad(tf.reduce_sum), x)
    assert loss == 4 and values(slope).tolist() == [1] * 4


def test_a_result_is_rounded_once_and_a_real_one_not_at_all():
    z = bc.as_pair([256 + 1j])
    sums = bc.port(lambda z: (z + 0.75 + 0.75, tf.abs(z), tf.size(z), tf.math.real(z) > 0, None))(z)
    assert type(sums[0]) is bc.Pair and values(sums[0]) == 258 + 1j != values(z + 0.75 + 0.75)
    assert [x.dtype for x in sums[1:4]] == [tf.float32, tf.int32, tf.bool] and sums[4] is None


class Inputs(NamedTuple):
    z: object
    rest: object


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "graph"])
def test_nests_keywords_arrays_and_captures(wrap):
    captured, constant = tf.constant(np.full(200, 1 / 3 + 1j), tf.complex64), np.full(8, 0.1j)

    @bc.port
    def function(given, exact, *, gain=1.0, name="y"):
        z = given.z * gain + given.rest["list"][0] * tf.cast(given.rest["window"], tf.complex64)
        return {name: [z * constant + captured[:8]], "exact": tf.math.real(exact)}

    window, exact = np.hanning(8), np.array([1 / 3 + 1j])
    call = wrap(lambda x, h: function(Inputs(x, {"list": [h], "window": window}), exact, gain=2j))
    found = call(X, H)
    assert_close(found["y"][0], (values(X) * 2j + values(H) * window) * 0.1j + (1 / 3 + 1j))
    assert found["exact"].numpy() == 1 / 3
    if wrap is tf.function:
        assert scan_graphdef(call.get_concrete_function(X, H).graph.as_graph_def()) == []


def test_arrays_that_must_stay_numpys():
    function = bc.port(lambda z, window: z * np.sqrt(window))
    for window in (np.hanning(8), np.hamming(8)):
        assert_close(function(X, window), values(X) * np.sqrt(window))


def test_stand_ins_for_a_pair_and_tensorflows_own_functions():
    module = tf.Module()
    module.z = bc.Pair(*map(tf.Variable, X))
    for z in (X, module.z, run("saved_model", lambda z: z, X)):
        padded = bc.port(tf.pad)(z, [[0, 1], [2, 0]])
        np.testing.assert_array_equal(values(padded), np.pad(values(X), [[0, 1], [2, 0]]))
    assert bc.port(tf.add)(*X).dtype == tf.bfloat16  # two arguments are not one Pair


def test_methods_and_pythons_control_flow():
    class Model:
        @bc.port
        def call(self, z, times):
            for _ in tf.range(times):
                z = z * 1j if tf.math.real(z[0]) > 0 else -z
            return z

    assert values(Model().call(bc.as_pair([1]), tf.constant(3))) == 1j
    assert list(inspect.signature(Model().call).parameters) == ["z", "times"]


def test_new_values_compile_nothing():
    """XLA compiles again for each value of an argument that it must know, and folds it away."""
    step = in_mode("xla", lambda y, h: gradient(bc.port(equalise), y, h), X, H)
    first, second = (step.experimental_get_compiler_ir(*z)(stage="hlo") for z in [(X, H), (H, X)])
    assert first.partition("\n")[0].count("bf16[3,8]") == 8  # four planes in, and four out
    assert len(first) == len(second) and count_hlo_types(first)["c64"] == 0


WIDE = {
    "abs": (tf.abs, np.abs, lambda z: z / abs(z)),
    "angle": (tf.math.angle, np.angle, lambda z: 1j / z.conj()),
    "sign": (tf.sign, np.sign, lambda z: -1j * z * z.imag / abs(z) ** 3),
    "reciprocal": (tf.math.reciprocal, np.reciprocal, None),
    "quotient": (
        lambda z: tf.stop_gradient(z * 1j) / z,
        lambda z: 1j + 0 * z,
        lambda z: 1j / z.conj(),
    ),
    "log": (tf.math.log, np.log, lambda z: 1 / z.conj()),
    "sqrt": (tf.sqrt, np.sqrt, lambda z: 0.5 / np.sqrt(z).conj()),
    "rsqrt": (tf.math.rsqrt, lambda z: 1 / np.sqrt(z), None),
}


@pytest.mark.parametrize("mode", ["graph", "xla"])
def test_nothing_leaves_the_range_on_the_way(mode):
    turns = np.array([3 + 4j, -4 + 3j, 1j, -1 - 2j])
    z = bc.as_pair(2.0 ** np.arange(-100, 99, 9)[:, None] * turns)

    def both(z):
        ported = {name: bc.port(case[0]) for name, case in WIDE.items()}
        return {name: (f(z), gradient(f, z, weigh=False)[0]) for name, f in ported.items()}

    for name, (value, slope) in run(mode, both, z).items():
        for found, truth in zip((value, slope), WIDE[name][1:], strict=True):
            if truth:
                errors = error_of_larger(values(found) + 0j, truth(values(z)) + 0j)
                assert (errors <= 1).all(), name


@pytest.mark.parametrize("mode", ["eager", "xla"])
def test_cuts_are_those_of_our_operations(mode):
    z = bc.as_pair([-4.0, -4.0, -0.0], [0.0, -0.0, 0.0])
    functions = {tf.sqrt: bc.sqrt, tf.math.log: bc.log, tf.math.angle: bc.angle}
    found = run(mode, bc.port(lambda z: [f(z) for f in functions]), z)
    for ours, result in zip(functions.values(), found, strict=True):
        np.testing.assert_allclose(values(result), values(ours(z)), rtol=2**-8)

    def signed_zeros(x):
        z = tf.cast(x, tf.complex64)
        return tf.sqrt(tf.stack([z, tf.math.conj(z)])), tf.sqrt(-tf.cast(-x, tf.complex64))

    roots = run(mode, bc.port(signed_zeros), tf.constant(-4.0))
    assert [values(root).tolist() for root in roots] == [[2j, -2j], -2j]


@pytest.mark.parametrize("mode", ["eager", "xla"])
@pytest.mark.parametrize("function", [tf.abs, tf.math.angle, tf.sign])
def test_the_origin_sends_back_zero_whatever_arrives(mode, function):
    ported = bc.port(lambda z: tf.math.real(function(z)) ** 0.5)
    (found,) = run(mode, lambda z: gradient(ported, z), bc.as_pair([0]))
    assert values(found) == 0


def test_powers_at_the_origin():
    power = bc.port(lambda z, w: z ** tf.cast(w, z.dtype))
    zeros, exponents = bc.as_pair(np.zeros(4)), tf.constant([0, 1, 2, 1.5])
    assert values(power(zeros, exponents)).tolist() == [1, 0, 0, 0]
    assert values(gradient(power, zeros, exponents, weigh=False)[0]).tolist() == [0, 1, 0, 0]


@every_mode
def test_higher_derivatives_on_the_axes(mode):
    def derivatives(function, x):
        with tf.GradientTape() as third:
            third.watch(x)
            with tf.GradientTape() as second:
                second.watch(x)
                with tf.GradientTape() as first:
                    first.watch(x)
                    y = function(x)
                slope = first.gradient(y, x)
            bend = second.gradient(slope, x)
        return third.gradient(bend, x)

    @bc.port
    def function(x):
        z = tf.cast(x, tf.complex64)
        return tf.math.real(tf.stack([tf.sin(z[0]), tf.tanh(z[1]), z[2] ** 3, tf.sqrt(z[3] + 2j)]))

    x = tf.zeros(4)
    if mode == "saved_model":
        found = derivatives(in_mode(mode, function, x), x)
    else:
        found = run(mode, lambda x: derivatives(function, x), x)
    np.testing.assert_allclose(found, [-1, -2, 6, (0.375 * 2j**-2.5).real], rtol=1e-5)


@pytest.mark.parametrize("mode", ["eager", "graph", "xla"])
def test_forward_mode(mode):
    def original(z):
        return tf.signal.rfft(tf.abs(tf.ensure_shape(tf.exp(z), [3, 8]))[::2], [10])

    def accumulate(function, z, t):
        with tf.autodiff.ForwardAccumulator(z, t) as accumulator:
            result = function(z)
        return accumulator.jvp(result)

    ported, x, t = bc.port(original), values(X), values(H)
    found = run(mode, lambda z, t: [accumulate(ported, z, t), bc.jvp(ported, [z], [t])[1]], X, H)
    for tangent in found:
        assert_close(tangent, np.fft.rfft((np.exp(x.real) * t.real)[::2], 10))


@pytest.mark.parametrize("inside", [False, True])
def test_a_tape_around_vectorized_map(inside):
    def row(z):
        return tf.abs(tf.signal.fft(z / (z + 3)))

    ported = bc.port(lambda z: tf.vectorized_map(row, z))
    function = ported if inside else lambda z: tf.vectorized_map(bc.port(row), z)
    assert_close(gradient(function, X), gradient(row, bc.to_complex64(X)))


@pytest.mark.parametrize("mode", ["eager", "xla"])
def test_gradients_add_up_in_float32_and_fill_both_planes(mode):
    function = bc.port(lambda z: tf.math.real(tf.gather(z, np.zeros(1000, int))))
    (found,) = run(mode, lambda z: gradient(function, z, weigh=False), bc.as_pair([1j, 2]))
    assert values(found).tolist() == [1000, 0]


def test_a_plane_of_zeros_costs_no_product():
    def products(function):
        graph = (
            in_mode("graph", bc.port(function), X, tf.ones([8, 8])).get_concrete_function().graph
        )
        return sum(op.type == "MatMul" for op in graph.get_operations())

    assert products(lambda z, w: z @ tf.complex(w, w)) == 4
    assert products(lambda z, w: z @ tf.transpose(tf.cast(w, z.dtype))) == 2
    assert products(lambda z, w: z @ tf.complex(w, 0.0)) == 2
    assert products(lambda z, w: tf.complex(w, tf.zeros_like(w)) @ (1j * tf.cast(w, z.dtype))) == 1


def test_a_watched_zero_is_not_taken_for_a_constant():
    zero = tf.zeros(2)
    with tf.GradientTape() as tape:
        tape.watch(zero)
        result = bc.port(lambda x: tf.math.real(tf.complex(x, zero) * 2j))(tf.ones(2))
    assert tape.gradient(result, zero).numpy().tolist() == [-2, -2]


@pytest.mark.parametrize("length", [1, 131, 400])
def test_any_static_length_and_the_short_time_transform(length):
    def original(x):
        frames = tf.signal.stft(x, length, max(length // 4, 1), length)
        return frames, tf.signal.inverse_stft(frames * 1j + 1, length, max(length // 4, 1), length)

    signal = tf.constant(np.random.default_rng(0).normal(size=(2, 3 * length)), tf.float32)
    traced = tf.function(bc.port(original), input_signature=[tf.TensorSpec([None, None])])
    assert_close(traced(signal), original(signal))


def test_complex128_keeps_its_precision():
    @bc.port
    def carrier(time):
        return tf.signal.ifft(tf.signal.fft(tf.exp(1j * tf.cast(time, tf.complex128))))

    time = 1e9 + np.arange(6.0)
    np.testing.assert_allclose(carrier(time), np.exp(1j * time), rtol=1e-12, strict=True)
    assert complex_ops(carrier, tf.constant(time)) == {"Complex", "Identity"}  # its result alone
    a, b = (tf.constant(x, tf.complex128) for x in (1e8 + 1, 1e8))
    difference = bc.port(lambda a, b: tf.math.real(a - b))(a, b)
    assert difference.dtype == tf.float64 and difference == 1
    phase = np.array(2j * np.pi * 2.4e9 * 0.0123456789)
    np.testing.assert_allclose(bc.port(tf.exp)(phase), np.exp(phase), rtol=1e-12)


def test_two_real_tensors_stay_real_or_are_refused():
    first, second = (tf.constant(x, tf.bfloat16) for x in ([1, 2], [10, 20]))
    total = bc.port(lambda xs: xs[0] + xs[1])
    for xs in (first, second), Inputs(first, second):
        assert values(total(xs)).tolist() == [11, 22]
    with pytest.raises(TypeError, match=r"ambiguous.*bc\.as_pair"):
        total([first, second])


def singular_values(z):
    return tf.linalg.svd(tf.signal.fft(z), compute_uv=False)  # here


def test_an_op_without_a_rule_is_refused_with_its_line_and_the_remedy():
    for function in (bc.port(singular_values), tf.function(bc.port(tf.function(singular_values)))):
        with pytest.raises(TypeError, match=f'Svd at .*{line_of(singular_values)}.*keep="linalg"'):
            function(X)
    with pytest.raises(TypeError, match=r'SegmentProd at .*test_port\.py:\d+.*keep="SegmentP'):
        bc.port(tf.math.segment_prod)(X, [0, 0, 1])
    with pytest.raises(TypeError, match=r'FFT at .*known while tracing.*keep="fft"'):
        in_mode("graph", bc.port(tf.signal.fft), X, dynamic=True)(X)


@pytest.mark.parametrize(
    ("keep", "kept"),
    [
        ("Svd", {"Svd"}),
        ("linalg", {"Svd"}),
        (["fft", "Svd"], {"Svd", "FFT"}),
        ("fft, linalg", {"Svd", "FFT"}),
    ],
)
def test_keep(keep, kept):
    ported, original = bc.port(keep=keep)(singular_values), bc.to_complex64(X)
    assert_close(ported(X), singular_values(original))
    assert_close(gradient(ported, X), gradient(singular_values, original))
    assert complex_ops(ported, X) - {"Complex", "Real", "Imag"} == kept


def test_bad_requests_name_their_cause():
    with pytest.raises(ValueError, match="not 'svd'"):
        bc.port(tf.abs, keep="svd")
    with pytest.raises(ValueError, match="not 'float16'"):
        bc.port(tf.abs, recompute="float16")
    with pytest.raises(TypeError, match="give its options by name"):
        bc.port("fft")
    with pytest.raises(TypeError, match="must be bfloat16, not float32"):
        bc.port(tf.abs)(bc.Pair(tf.ones(2), tf.ones(2)))


@pytest.mark.parametrize("options", [{}, {"recompute": True}, {"keep": "fft"}], ids=str)
def test_one_ported_function_calls_another_and_only_the_outer_rounds(options):
    inner = bc.port(equalise, **options)
    outer = bc.port(lambda y, h: tf.signal.fft(inner(y, h) * h))
    whole = bc.port(lambda y, h: tf.signal.fft(equalise(y, h) * h))
    np.testing.assert_array_equal(bits(outer(X, H)), bits(whole(X, H)))
    assert_close(gradient(outer, X, H), gradient(whole, X, H))
    assert complex_ops(outer, X, H) - {"Complex", "Real", "Imag"} == (
        {"IFFT"} if "keep" in options else set()
    )


def test_the_outer_keep_holds_for_the_inner_function():
    found = bc.port(bc.port(singular_values), keep="Svd")(X)
    assert_close(found, singular_values(bc.to_complex64(X)))


def test_our_own_operations_inside():
    function = bc.port(lambda z: bc.to_complex64(bc.exp(bc.as_pair(z))) * bc.to_complex64(H))
    np.testing.assert_array_equal(bits(function(X)), bits(bc.exp(X) * H))
    assert_close(gradient(function, X), gradient(lambda z: bc.exp(z) * H, X))
