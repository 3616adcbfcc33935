"""Every way to nest derivatives, higher orders, and derivatives around `tf.vectorized_map`."""

import functools
import itertools

import numpy as np
import pytest
import tensorflow as tf

import bcomplex32 as bc
from bcomplex32._core import compiled
from bcomplex32.evidence.numerics.accuracy import error_of_larger
from modes import MODES, in_mode, run, specs_like, values

POINTS = np.array([0, 1, 0.5 - 0.75j, 2j, -3 + 0.25j])
TANGENTS = np.array([4, 2.0**20, -3j, 2.0**-20, 48 + 64j])
Z, T = bc.as_pair(POINTS), bc.as_pair(TANGENTS)


# Each of these turns a holomorphic, elementwise f into `z -> f'(z) * t`.
def tape(f, t):
    def derivative(z):
        with tf.GradientTape() as recorder:
            recorder.watch(z)
            result = bc.as_pair(f(z))
        return bc.conj(recorder.gradient(list(result), z, list(bc.conj(t)), "zero"))

    return derivative


def value_and_grad(f, t):
    def loss(z):
        x, y = (tf.cast(plane, tf.float32) for plane in f(z))
        return tf.reduce_sum(x * bc.real(t, tf.float32) - y * bc.imag(t, tf.float32))

    return lambda z: bc.value_and_grad(loss, "jax")(z)[1][0]


def jvp(f, t):
    return lambda z: bc.jvp(f, [z], [t])[1]


def accumulator(f, t):
    def derivative(z):
        with tf.autodiff.ForwardAccumulator(z, t) as forward:
            result = bc.as_pair(f(z))
        return forward.jvp(result, "zero")

    return derivative


WAYS = [tape, value_and_grad, jvp, accumulator]


def nested(ways, f, t):
    for way in ways:
        f = way(f, t)
    return f


def assert_close(result, truth, label=""):
    result, truth = values(result) + 0j, np.asarray(truth) + 0j
    assert not result[truth == 0].any(), (label, result)
    assert np.all(error_of_larger(result, truth)[truth != 0] <= 1), (label, result, truth)


SECOND_DERIVATIVES = {
    bc.tanh: lambda z: -2 * np.tanh(z) / np.cosh(z) ** 2,
    (lambda z: z**2): lambda z: 2,
    (lambda z: z * z): lambda z: 2,
}


def slow(*cases):
    return pytest.param(*cases, marks=pytest.mark.full)


def nestings():
    """All sixteen in every mode. The quick check has them all eagerly, and a few in each other."""
    quick = {
        "graph": [(tape, tape), (value_and_grad, accumulator), (accumulator, jvp)],
        "xla": [(jvp, value_and_grad), (tape, accumulator)],
        "saved_model": [(value_and_grad, jvp), (jvp, tape), (accumulator, tape)],
    }
    for mode, *ways in itertools.product(MODES, WAYS, WAYS):
        yield (mode, *ways) if tuple(ways) in quick.get(mode, [tuple(ways)]) else slow(mode, *ways)


@functools.cache
def reloaded_sin():
    return in_mode("saved_model", bc.sin, Z)


@pytest.mark.parametrize(("mode", "inner", "outer"), list(nestings()))
def test_every_nesting_to_second_order(mode, inner, outer):
    f = bc.sin
    if mode == "saved_model":  # the derivatives are outside, so the saved rules are what runs
        f, mode = reloaded_sin(), "eager"
    result = run(mode, lambda z, t: nested([inner, outer], f, t)(z), Z, T)
    assert_close(result, -np.sin(POINTS) * TANGENTS**2)


@pytest.mark.parametrize(
    ("around", "called"),
    [
        ("graph", "graph"),
        ("eager", "port"),
        *(slow("eager", called) for called in ("graph", "xla")),
        *(slow(around, "saved_model") for around in ("graph", "xla")),
    ],
)
def test_a_tape_and_an_accumulator_around_a_call(around, called):
    """Left to itself, TensorFlow gives zeros where the tape is the outer one."""
    f = bc.port(tf.sin) if called == "port" else in_mode(called, bc.sin, Z)
    for ways in (accumulator, tape), (tape, accumulator):
        result = run(around, lambda z, ways=ways: nested(ways, f, T)(z), Z)
        assert_close(result, -np.sin(POINTS) * TANGENTS**2, ways)


@pytest.mark.full
def test_a_tape_around_an_accumulator_around_a_large_eager_call(monkeypatch):
    monkeypatch.setattr(compiled, "MIN_ELEMENTS", 1)
    result = nested([accumulator, tape], lambda z: bc.sum(bc.sin(z)[None], 0), T)(Z)
    assert_close(result, -np.sin(POINTS) * TANGENTS**2)


@pytest.mark.full
@pytest.mark.parametrize("mode", ["eager", "graph"])
@pytest.mark.parametrize("f", SECOND_DERIVATIVES)
def test_every_nesting_of_other_functions(f, mode):
    for ways in itertools.product(WAYS[1:], repeat=2):
        result = run(mode, lambda z, t, ways=ways: nested(ways, f, t)(z), Z, T)
        assert_close(result, SECOND_DERIVATIVES[f](POINTS) * TANGENTS**2, ways)


@pytest.mark.full
@pytest.mark.parametrize("mode", MODES[1:])
@pytest.mark.parametrize("inner", WAYS)
def test_every_nesting_with_a_function_between_the_two(inner, mode):
    first = in_mode(mode, lambda z: inner(bc.sin, T)(z), Z)
    for outer in WAYS:
        assert_close(outer(first, T)(Z), -np.sin(POINTS) * TANGENTS**2, outer.__name__)


@pytest.mark.parametrize("mode", ["eager", *map(slow, MODES[1:])])
@pytest.mark.parametrize(
    ("f", "third"),
    [(bc.sin, -1), slow(bc.tanh, -2), (lambda z: z**3, 6), slow(lambda z: z**3.0, 6)],
)
def test_third_derivatives_at_the_origin(f, third, mode):
    zero, one = bc.as_pair([0]), bc.as_pair([1])
    if mode == "saved_model":
        f, mode = in_mode(mode, f, zero), "eager"
    assert values(run(mode, nested([tape] * 3, f, one), zero)) == third


@pytest.mark.full
def test_a_fourth_derivative():
    z = bc.as_pair(POINTS[1:])
    assert_close(nested([tape] * 4, bc.log, bc.full_like(z, 1))(z), -6 / POINTS[1:] ** 4)


@pytest.mark.parametrize("ways", list(itertools.product([tape, jvp, accumulator], repeat=2)))
@pytest.mark.full
def test_a_discarded_pole_puts_no_nan_into_a_second_derivative(ways):
    z = bc.as_pair([0, 2])
    second = nested(ways, lambda z: bc.where([False, True], bc.log(z), 0), bc.full_like(z, 1))
    assert values(second(z)).tolist() == [0, -0.25]


@pytest.mark.parametrize("f", [bc.log, lambda z: z**1.5])
def test_a_pole_of_the_second_derivative_is_not_finite(f):
    assert not np.isfinite(values(nested([tape, tape], f, bc.as_pair(1))(bc.as_pair(0))))


@pytest.mark.parametrize("mode", ["graph", slow("xla")])
def test_forward_mode_around_padding_and_a_checked_loss(mode):
    def transforms(x):
        spectrum = bc.rfft(x)
        slope = bc.value_and_grad(lambda x: tf.reduce_sum(x**3))(x)[1][0]
        return spectrum, bc.irfft(spectrum), bc.fft(x, 8), slope

    def tangents(x, t):
        with tf.autodiff.ForwardAccumulator(x, t) as forward:
            results = transforms(x)
        return forward.jvp(results)

    x, t = np.float32([1, 2, 3, 4]), np.float32([1, 0, -2, 0.5])
    expected = np.fft.rfft(t), t, np.fft.fft(t, 8), 6 * x * t
    for result, truth in zip(run(mode, tangents, *map(tf.constant, (x, t))), expected, strict=True):
        np.testing.assert_allclose(values(result), truth, rtol=2**-8, atol=1e-6)


def slope(function, *args):
    return bc.value_and_grad(lambda *args: tf.reduce_sum(function(*args)))(*args)[1]


@pytest.mark.parametrize("mode", [*MODES[:3], slow("saved_model")])
def test_the_origin_sends_back_zero_whatever_arrives(mode):
    def gradients(x, z, g):
        polar = [bc.abs, bc.angle, lambda z, dtype: bc.imag(bc.sign(z), dtype)]
        compressed = slope(lambda x: bc.abs(bc.rfft(x), tf.float32) ** 0.5, x)
        return compressed + tuple(slope(lambda z, f=f: f(z, tf.float32) * g, z)[0] for f in polar)

    arriving = tf.constant([np.inf, -np.inf, np.nan, 3e38])
    compressed, *others = run(mode, gradients, tf.ones(4), bc.as_pair(np.zeros(4)), arriving)
    assert values(compressed).tolist() == [0.25] * 4
    assert not any(values(gradient).any() for gradient in others)


ROWS = tf.constant([[1, 2], [0.5, -1]])


def mapped(function):
    return lambda rows, *others: tf.vectorized_map(lambda row: function(row, *others), rows)


@pytest.mark.parametrize("mode", ["eager", "graph", "xla"])
@pytest.mark.full
def test_a_tape_around_vectorized_map(mode):
    a = bc.as_pair([[1, 1j], [2, -1]])
    energies = mapped(lambda v, w: bc.abs2(a @ bc.as_pair(v) * w, tf.float32))
    by_rows, by_shared = run(mode, lambda *args: slope(energies, *args), ROWS, bc.as_pair(1))
    assert values(by_rows).tolist() == [[2, 4], [9, -6]]
    assert values(by_shared) == 2 * (5 + 5.25)


@pytest.mark.full
def test_a_hessian_from_two_jacobians():
    x = tf.constant([4, 0.25])
    with tf.GradientTape() as outer:
        outer.watch(x)
        with tf.GradientTape() as inner:
            inner.watch(x)
            total = tf.reduce_sum(bc.real(bc.sqrt(x), tf.float32))
        gradient = inner.jacobian(total, x)
    assert values(outer.jacobian(gradient, x)).tolist() == [[-0.03125, 0], [0, -2]]


def test_a_lost_rule_raises_an_error_and_never_gives_zeros(tmp_path):
    module = tf.Module()
    module.call = tf.function(lambda row: bc.abs2(row), input_signature=specs_like([ROWS[0]]))
    tf.saved_model.save(module, tmp_path / "whole")
    with pytest.raises(LookupError, match=r"Use tf\.map_fn .* bc\.port"):
        slope(mapped(tf.saved_model.load(tmp_path / "whole").call), ROWS)
