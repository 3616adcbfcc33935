"""The Fourier transforms against NumPy's, in float64."""

import functools

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import bcomplex32 as bc
from bcomplex32._core import compiled
from bcomplex32.evidence.scans import count_hlo_types, graph_nodes, scan_graphdef
from linear_cases import Case, assert_rounded_once, check, normal, outcomes, rounding_error
from modes import MODES, every_mode_but_by_default, in_mode, run, values

NORMS = [None, "backward", "ortho", "forward"]


def transform(name, shape, kind="pair", **options):
    ours, numpy = (functools.partial(getattr(module, name), **options) for module in (bc, np.fft))
    return Case(ours, numpy, (normal(shape, kind),))


def assert_as_good_as_rounding(result, truth):
    assert result.shape == truth.shape
    assert np.linalg.norm(values(result) - truth) <= 1.2 * rounding_error(truth)


# Every length is given, since all axes of the traced functions are dynamic.
CASES = {
    "two_stages": transform("fft", (2, 96), n=96),
    "bluestein_padded": transform("ifft", (40, 2), n=131, axis=0, norm="ortho"),
    "cropped_real": transform("fft", (2, 9, 2), "float32", n=7, axis=-2, norm="forward"),
    "one_point": transform("ifft", (3,), n=1),
    "empty_batch": transform("fft", (0, 4), n=4),
    "rfft_padded": transform("rfft", (2, 6), "bfloat16", n=9),
    "irfft_even_cropped": transform("irfft", (2, 7), n=8),
    "irfft_odd_padded": transform("irfft", (3, 2), n=9, axis=0, norm="ortho"),
    "fft2": transform("fft2", (2, 3, 5), s=(4, 4)),
    "ifft2": transform("ifft2", (3, 2, 4), s=(4, 3), axes=(-1, 0), norm="forward"),
}


@functools.cache
def outcomes_in(mode):
    return outcomes(CASES, mode, dynamic=True)


@pytest.mark.parametrize("name", CASES)
@every_mode_but_by_default("eager", "xla")
def test_values_and_two_derivatives_match_numpy(name, mode):
    check(CASES[name], outcomes_in(mode)[name])


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.full
def test_long_real_transforms_have_two_derivatives(mode):
    cases = {
        "rfft": transform("rfft", (260, 2), "float32", n=260, axis=0, norm="ortho"),
        "irfft": transform("irfft", (1, 131), n=260),
    }
    for name, found in outcomes(cases, mode, dynamic=True).items():
        check(cases[name], found)


@pytest.mark.parametrize("first", [1, *(pytest.param(n, marks=pytest.mark.full) for n in (2, 3))])
def test_every_length_up_to_270(first):
    for n in range(first, 271, 3):
        z = normal((4, n))
        assert_rounded_once(bc.fft(z), np.fft.fft(values(z)))


@pytest.mark.parametrize("n", [258, 259, 262, 1024])  # half of 262 is a large prime
@pytest.mark.parametrize("mode", ["eager", pytest.param("xla", marks=pytest.mark.full)])
def test_long_real_transforms(mode, n):
    x, z = normal((3, n), "float32"), normal((3, n // 2 + 1))
    spectrum, signal = run(mode, lambda x, z: (bc.rfft(x), bc.irfft(z, n)), x, z)
    assert_rounded_once(spectrum, np.fft.rfft(values(x)))
    assert_rounded_once(signal, np.fft.irfft(values(z), n))


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(
    name=st.sampled_from(["fft", "ifft", "rfft", "irfft"]),
    shape=st.lists(st.integers(0, 6), min_size=1, max_size=3),
    n=st.none() | st.integers(1, 9) | st.sampled_from([100, 139]),
    axis=st.integers(-3, 2),
    norm=st.sampled_from(NORMS),
)
def test_arguments_mean_what_they_do_in_numpy(name, shape, n, axis, norm):
    kind = "float32" if name == "rfft" else "pair"
    ours, numpy, (z,) = transform(name, shape, kind, n=n, axis=axis, norm=norm)
    try:
        truth = numpy(values(z))
    except (ValueError, IndexError):
        with pytest.raises(ValueError, match=name):
            ours(z)
    else:
        if name == "irfft" and not values(z).size:
            truth = np.zeros_like(truth)  # NumPy leaves this result uninitialised
        assert_rounded_once(ours(z), truth)


@pytest.mark.parametrize("name", ["fft2", "ifft2"])
@pytest.mark.parametrize(
    "options",
    [{}, {"s": (-1, 7)}, {"axes": (1, 0), "norm": "ortho"}, {"axes": (0, 1, 2)}, {"axes": (1, 1)}],
)
def test_two_dimensions_round_once(name, options):
    ours, numpy, (z,) = transform(name, (3, 6, 5), **options)
    assert_rounded_once(ours(z), numpy(values(z)))


# 17^3 and 2 * 127^2 have awkward radices, and the last two are primes.
@pytest.mark.parametrize("n", [1024, 17**3, 2 * 127**2, 2**20, 65537, 2**20 - 3])
def test_long_transforms_are_accurate_and_their_graphs_small(n):
    z = normal((n,))
    traced = tf.function(lambda z: bc.fft(z), autograph=False).get_concrete_function(z)
    assert_as_good_as_rounding(traced(z), np.fft.fft(values(z)))
    assert traced.graph.as_graph_def().ByteSize() < 2**18
    sizes = [out.shape.num_elements() for op in traced.graph.get_operations() for out in op.outputs]
    assert max(sizes) <= max(2 * 3 * n, 2**15)  # two planes, which Bluestein pads to under 3n


def test_a_large_eager_call_compiles_and_differentiates():
    z = normal((compiled.MIN_ELEMENTS // 1024, 1024))
    incoming = normal(z.shape, seed=1)
    with tf.GradientTape() as tape:
        tape.watch(z)
        spectrum = bc.fft(z, norm="ortho")
    assert_as_good_as_rounding(spectrum, np.fft.fft(values(z), norm="ortho"))
    gradient = tape.gradient(spectrum, z, incoming)
    assert_as_good_as_rounding(gradient, np.fft.ifft(values(incoming), norm="ortho"))


@pytest.mark.parametrize("mode", ["eager", "graph", "xla"])
@pytest.mark.parametrize("n", [1024, 1021])
def test_range(mode, n):
    """The plain sum of the first row is 2^130, beyond float32."""
    z = normal((2, n))
    z = bc.as_pair((values(z) / 4 + 1) * [[2.0**120], [2.0**-90]])
    result = run(mode, bc.ifft, z)
    for row in range(2):
        assert_as_good_as_rounding(result[row], np.fft.ifft(values(z[row])))


def test_short_transforms_of_integers_are_exact():
    assert values(bc.fft([1, 2, 3, 4])).tolist() == [10, -2 + 2j, -2, -2 - 2j]
    assert values(bc.irfft([10, -2 + 2j, -2])).tolist() == [1, 2, 3, 4]


def test_irfft_ignores_what_a_real_signal_cannot_have():
    z = bc.as_pair([4.0, 0.0, 0.0], [np.nan, 0.0, np.inf])
    assert values(bc.irfft(z)).tolist() == [1, 1, 1, 1]
    long = bc.as_pair(np.eye(257)[0] * 512, [np.nan, *[0] * 255, np.inf])
    assert values(bc.irfft(long)).tolist() == [1] * 512


def test_irfft_can_skip_the_rounding():
    z = normal((2, 51))
    signal = bc.irfft(z, dtype=tf.float32)
    assert signal.dtype == tf.float32
    assert_rounded_once(signal, np.fft.irfft(values(z)))


@pytest.mark.parametrize("mode", ["graph", "xla"])
def test_one_trace_serves_every_batch_and_keeps_the_static_length(mode):
    spec = tf.TensorSpec([None, 12], tf.bfloat16)
    traced = tf.function(bc.rfft, input_signature=[spec], jit_compile=mode == "xla")
    assert traced.get_concrete_function().structured_outputs.shape.as_list() == [None, 7]
    for batch in 0, 1, 3:
        x = normal((batch, 12), "bfloat16")
        assert_rounded_once(traced(x), np.fft.rfft(values(x)))


def test_forward_mode():
    z, tangent = normal((2, 70)), normal((2, 70), seed=1)
    with tf.autodiff.ForwardAccumulator(z, tangent) as accumulator:
        spectrum = bc.fft(z)
    for found in accumulator.jvp(spectrum), bc.jvp(bc.fft, [z], [tangent])[1]:
        assert_rounded_once(found, np.fft.fft(values(tangent)))


def test_no_complex_dtype_in_graph_or_hlo():
    def loss(z):
        return tf.reduce_sum(bc.abs2(bc.rfft(bc.irfft(bc.ifft2(z))), tf.float32))

    z = normal((131, 4))
    step = in_mode("xla", bc.value_and_grad(loss), z)
    graph = step.get_concrete_function().graph.as_graph_def()
    assert "MatMul" in {node.op for _, node in graph_nodes(graph)}
    assert scan_graphdef(graph) == []
    types = count_hlo_types(step.experimental_get_compiler_ir(z)(stage="hlo"))
    assert types["bf16"] and not types["c64"] and not types["c128"]


def traced_with(shape):
    return tf.function(bc.fft).get_concrete_function(tf.TensorSpec(shape))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda z: bc.fft(z, 0), ValueError, "length of at least 1"),
        (lambda z: bc.fft(z, 2.5), TypeError, "length must be an integer"),
        (lambda z: bc.fft(z, norm="unitary"), ValueError, "norm must be one of"),
        (lambda z: bc.fft(bc.to_complex64(z)), TypeError, "bc.as_pair"),
        (lambda z: bc.fft2(z[0]), ValueError, "axis -2 is out of range"),
        (lambda z: bc.fft2(z, s=4), ValueError, "one length for each"),
        (lambda z: bc.ifft2(z, axes=[0.5]), TypeError, "axis must be an integer"),
        (lambda z: bc.rfft(z), TypeError, "x is complex"),
        (lambda z: bc.irfft(z, dtype=tf.float16), TypeError, "dtype must be"),
        (lambda z: traced_with([2, None]), ValueError, "pass the length"),
        (lambda z: traced_with(None), ValueError, "tf.ensure_shape"),
    ],
)
def test_bad_input_names_its_cause(call, error, message):
    with pytest.raises(error, match=message):
        call(normal((2, 3)))
