"""The forms that rules take for speed give what the plain ones do."""

import numpy as np
import pytest
import tensorflow as tf

import bcomplex32 as bc
from modes import in_mode, run
from porting import X, assert_close, complex_ops, gradient


def turn(angle):
    z = tf.exp(tf.complex(0.0, angle))
    return tf.math.real(z), tf.math.imag(z)


def op_types(mode, function, *args):
    """Of the ops that the results depend on."""
    graph = in_mode(mode, function, *args).get_concrete_function().graph
    needed = {tensor.op for tensor in graph.outputs}
    for op in reversed(graph.get_operations()):
        needed |= {tensor.op for tensor in op.inputs if op in needed}
    return [op.type for op in needed]


def test_compiled_phases_of_any_size():
    rng = np.random.default_rng(0)
    angles = np.float32(rng.uniform(-2, 2, 4000) * 2.0 ** rng.integers(-100, 100, 4000))
    angles = tf.constant([*angles, *np.arange(1, 200) * np.pi / 2], tf.float32)
    assert "Sin" not in op_types("xla", bc.port(turn), angles)
    truth = np.exp(1j * np.float64(angles))
    np.testing.assert_allclose(run("xla", bc.port(turn), angles), [truth.real, truth.imag], 1e-6)
    assert np.isnan(run("xla", bc.port(turn), tf.constant([np.inf, np.nan]))).all()


def derivative(function, order):
    def differentiated(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            value = derivative(function, order - 1)(x)
        return tape.gradient(value, x)

    return differentiated if order else function


@pytest.mark.parametrize("reloaded", [False, True])
def test_compiled_phases_have_true_higher_derivatives(reloaded):
    @bc.port
    def function(x):
        return turn(x)[1] + tf.math.angle(tf.complex(1.0, x))

    x = np.float32([0, 0.7, -3, 1000])
    if reloaded:
        third = derivative(in_mode("saved_model", tf.function(function, jit_compile=True), x), 3)
    else:
        third = in_mode("xla", derivative(function, 3), x)
    assert_close(third(tf.constant(x)), -np.cos(x) + (6 * x**2 - 2) / (1 + x**2) ** 3, 100)


def tiny_products(a, b):
    flat = tf.reshape(b, [-1])
    results = [
        tf.matmul(a, b, adjoint_b=True),
        tf.matmul(a, b[:1, :, :3], adjoint_a=True),
        a[:, None] @ tf.reshape(flat[:16], [2, 4, 2]),
        tf.cast(tf.math.real(a), a.dtype) @ tf.reshape(b, [3, 4, 2]),
        tf.einsum("bij,bkj->kbi", a, b),
        tf.einsum("...j,...j->...", a, b[0]),
        tf.einsum("bii,bij->bj", a[:, :, :2], b),
    ]
    return tf.concat([tf.reshape(z, [-1]) for z in results], 0)


@pytest.mark.parametrize("mode", ["graph", "xla"])
def test_batches_of_tiny_matrices(mode):
    pairs = [bc.reshape(z, [3, 2, 4]) for z in (X, bc.exp(X))]
    originals, ported = [*map(bc.to_complex64, pairs)], bc.port(tiny_products)
    found = run(mode, lambda *z: [ported(*z), *gradient(ported, *z)], *pairs)
    assert_close(found, [tiny_products(*originals), *gradient(tiny_products, *originals)])
    products = op_types(mode, bc.port(lambda z: z @ tf.linalg.adjoint(z)), pairs[0])
    assert products.count("BatchMatMulV2") == {"graph": 1, "xla": 0}[mode]


def test_a_slice_of_large_weights_meets_a_small_operand():
    def mixed(z, weights):
        large = tf.tile(weights[:, :, None], [1, 1, 30])[:, 2:7, 3:]
        first = tf.einsum("...i,ijk->...jk", z[:2, :3], large)
        return first + tf.einsum("ijk,bi->bjk", large, z[1:, 5:])

    ported, originals = bc.port(mixed), [bc.to_complex64(z) for z in (X, bc.exp(X))]
    found = run("graph", lambda *z: [ported(*z), *gradient(ported, *z)], *originals)
    assert_close(found, [mixed(*originals), *gradient(mixed, *originals)], 120)
    kinds = op_types("graph", ported, *originals)
    assert (kinds.count("Einsum"), kinds.count("Slice")) == (4, 6)


@pytest.mark.parametrize(
    "power",
    [
        lambda z: tf.abs(z) ** 2,
        lambda z: tf.square(tf.abs(z)),
        lambda z: tf.math.real(1 / (z * tf.math.conj(z) + 1)),
    ],
)
def test_a_squared_size_needs_no_scaling(power):
    ported, original = bc.port(power), bc.to_complex64(X)
    assert_close([ported(X), *gradient(ported, X)], [power(original), *gradient(power, original)])
    assert "Bitcast" in op_types("xla", bc.port(tf.abs), X)  # which reads the exponent
    assert "Bitcast" not in op_types("xla", ported, X)


def test_two_kept_ops_are_joined_directly():
    ported = bc.port(lambda z: tf.signal.ifft(tf.signal.fft(z)), keep="fft")
    assert op_types("graph", ported, X).count("Complex") == 1
    assert complex_ops(ported, X) >= {"FFT", "IFFT"}
    assert_close(gradient(ported, X), gradient(lambda z: z, bc.to_complex64(X)))
