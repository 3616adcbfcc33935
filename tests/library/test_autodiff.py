"""Conventions, forward mode, broadcast gradients, and the policy at special points."""

import subprocess
import sys
from collections import namedtuple

import numpy as np
import pytest
import tensorflow as tf

import bcomplex32 as bc
from bcomplex32.evidence.numerics.accuracy import error_of_larger
from bcomplex32.evidence.numerics.contract import pull_back
from bcomplex32.table import DIFFERENTIABLE, OPERATIONS
from modes import (
    every_mode,
    every_mode_but_by_default,
    every_third_by_default,
    in_mode,
    modes_in_turn,
    run,
    specs_like,
    values,
)

VALUES = np.array([3 + 4j, -0.75 + 1j])
Z = bc.as_pair(VALUES)


def total(x):
    return tf.reduce_sum(bc.real(x, tf.float32))


def gradient(function, *args, convention="tensorflow"):
    return bc.value_and_grad(lambda *args: total(function(*args)), convention)(*args)[1]


def assert_close(result, truth):
    assert np.nanmax(error_of_larger(values(result) + 0j, truth + 0j)) <= 1


@every_mode_but_by_default("eager", "xla")
def test_conventions(mode):
    functions = [bc.abs2, bc.abs, bc.real, bc.imag]
    halves = [VALUES, VALUES / abs(VALUES) / 2, np.full(2, 0.5), np.full(2, 0.5j)]
    conventions = ["wirtinger", "tensorflow", "jax"]
    results = run(
        mode,
        lambda z: [[gradient(f, z, convention=c)[0] for c in conventions] for f in functions],
        Z,
    )
    for (wirtinger, tensorflow, jax), half in zip(results, halves, strict=True):
        assert_close(wirtinger, half)
        assert_close(tensorflow, 2 * half)
        assert_close(jax, 2 * half.conj())


def test_wirtinger_gradient_of_an_expectation_value_is_h_psi():
    h, psi = np.array([[2, 1 - 1j], [1 + 1j, 3]]), np.array([1 + 0.5j, -2j])
    (result,) = gradient(
        lambda z: bc.conj(z)[:, None] * h * z, bc.as_pair(psi), convention="wirtinger"
    )
    np.testing.assert_array_equal(values(result), h @ psi)


@pytest.mark.parametrize("convention", ["tensorflow", "wirtinger", "jax"])
@pytest.mark.parametrize("dtype", [tf.bfloat16, tf.float16, tf.float32, tf.float64])
def test_real_arguments_get_real_gradients_of_their_dtype(convention, dtype):
    (result,) = gradient(lambda x: bc.imag(Z * x), tf.constant(2, dtype), convention=convention)
    assert result.dtype == dtype and float(result) == 5


def test_each_argument_gets_its_own_gradient_and_unused_ones_zeros():
    variable = tf.Variable([1.0, 2.0])
    a, b, unused, nest, count = gradient(
        lambda a, b, unused, nest, count: a.real * 2 + bc.imag(b * nest["w"]) ** count,
        Z,
        Z,
        Z,
        {"w": variable, "z": [Z]},
        1,
    )
    assert values(a).tolist() == [2, 2] and values(b).tolist() == [1j, 2j]
    assert type(unused) is bc.Pair and not values(unused).any() and not values(nest["z"][0]).any()
    assert values(nest["w"]).tolist() == [4, 1] and count is None


@pytest.mark.parametrize("convention", ["wirtinger", "jax"])
@pytest.mark.parametrize("make", [tuple, namedtuple("Gains", "left right")._make])
def test_two_real_tensors_stay_real(make, convention):
    xs = make(tf.constant([[1, 2], [10, 20]], tf.bfloat16))
    (result,) = gradient(lambda xs: xs[0] * xs[1], xs, convention=convention)
    assert type(result) is type(xs)
    assert [values(part).tolist() for part in result] == [[10, 20], [1, 2]]
    assert values(bc.jvp(lambda xs: xs[0] * xs[1], [xs], [xs])[1]).tolist() == [20, 80]


def test_lists_that_cannot_be_a_pair_are_taken():
    ((by_vector, by_scalar),) = gradient(lambda xs: xs[0] * xs[1], [Z.real, Z.imag[0]])
    assert values(by_vector).tolist() == [4, 4] and values(by_scalar) == 2.25
    assert values(bc.jvp(tf.add, list(Z), list(Z))[1]).tolist() == [7, 0.25]


@pytest.mark.parametrize(
    "loss", [lambda z: z[0], lambda z: bc.to_complex64(z)[0], bc.abs, lambda z: 1.0]
)
def test_a_loss_must_be_one_real_number(loss):
    with pytest.raises((TypeError, ValueError), match="reduce it to one real number first"):
        bc.value_and_grad(loss)(Z)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bc.value_and_grad(total, "torch"), "convention must be one of"),
        (lambda: bc.value_and_grad(total)(tf.constant(1j)), r"bc\.as_pair"),
        (lambda: bc.jvp(bc.exp, Z, Z), "primals must be a list or tuple"),
        (lambda: bc.jvp(bc.exp, [Z], []), "1 primals but 0 tangents"),
        (lambda: bc.jvp(bc.exp, [Z], [Z[:1]]), r"tangent has shape \(1,\), but its primal \(2,\)"),
        (lambda: bc.jvp(bc.exp, [Z.real], [Z]), "needs a real tangent"),
        (lambda: bc.value_and_grad(total)(list(Z)), r"ambiguous\. Pass bc\.as_pair"),
        (lambda: bc.value_and_grad(total)({"x": (1, list(Z))}), "ambiguous"),
        (lambda: bc.jvp(bc.exp, [list(Z)], [list(Z)]), r"ambiguous\. Pass bc\.as_pair"),
        (lambda: bc.value_and_grad(total)(VALUES), r"complex128.*bc\.as_pair"),
        (lambda: bc.value_and_grad(total)(VALUES[0]), r"complex128.*bc\.as_pair"),
        (lambda: bc.value_and_grad(total)(tf.constant(VALUES)), r"complex128.*bc\.as_pair"),
        (lambda: bc.jvp(bc.exp, [VALUES], [Z]), r"complex128.*bc\.as_pair"),
        (lambda: bc.jvp(bc.exp, [Z], [VALUES]), r"complex128.*bc\.as_pair"),
        (lambda: bc.jvp(bc.exp, [Z], [tf.constant(VALUES)]), r"complex128.*bc\.as_pair"),
    ],
)
def test_bad_requests_name_their_cause(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@every_mode_but_by_default("graph", "xla")
def test_broadcast_gradients_are_summed_in_float32(mode):
    def spread(scalar, z):
        ways = [
            z + scalar,
            z * scalar,
            scalar / z,
            bc.where(z.real > 0, scalar, z),
            bc.full_like(z, scalar),
        ]
        return [*ways, scalar[None][np.zeros(1000, int)]]

    scalar, ones = bc.as_pair(2 + 1j), bc.as_pair(np.ones(1000))
    function = in_mode(mode, spread, scalar, ones, dynamic=True)
    for place in range(6):
        assert complex(gradient(lambda s, at=place: function(s, ones)[at], scalar)[0]) == 1000


SPECIAL_POINTS = [
    (bc.abs, 0, 0),
    (bc.angle, 0, 0),
    (bc.sign, 0, 0),
    (bc.abs, -(2.0**-76), -1),
    (lambda z: z * z, 0.125j, -0.25j),
    (bc.sqrt, 1 + 0.5j, 0.4609375 + 0.10888671875j),
    *((lambda z, n=n: z**n, 0, float(n == 1)) for n in (0, 1, 2)),
]


@every_mode_but_by_default("eager")
def test_gradients_at_special_points(mode):
    def gradients(points):
        return [gradient(f, z)[0] for (f, _, _), z in zip(SPECIAL_POINTS, points, strict=True)]

    function = None
    for length in (1, 5, 16):
        points = [bc.as_pair(np.full(length, z)) for _, z, _ in SPECIAL_POINTS]
        function = function or in_mode(mode, gradients, points, dynamic=True)
        for place, result in enumerate(function(points)):
            np.testing.assert_allclose(
                values(result), SPECIAL_POINTS[place][2], 1e-7, err_msg=str(place)
            )


@every_mode_but_by_default("eager", "xla")
def test_gradients_of_real_powers_at_the_origin(mode):
    zeros, exponents = bc.as_pair(np.zeros(4)), tf.constant([0, 1, 2, 1.5])
    by_base, by_exponent = run(mode, lambda z, w: gradient(bc.pow, z, w), zeros, exponents)
    assert values(by_base).tolist() == [0, 1, 0, 0]
    assert values(by_exponent)[1:].tolist() == [0, 0, 0]


@pytest.mark.parametrize("n", [2, 2.0])
def test_second_derivative_of_a_square_at_the_origin(n):
    assert complex(gradient(lambda z: gradient(lambda z: z**n, z)[0], bc.as_pair(0))[0]) == 2


@pytest.mark.parametrize(
    "function", [bc.reciprocal, bc.log, bc.sqrt, bc.rsqrt, lambda z: 1 / z, lambda z: z**-2]
)
def test_a_pole_gives_a_gradient_that_is_not_finite(function):
    assert not np.isfinite(values(gradient(function, bc.as_pair(0))[0]))


# Small eager calls run a graph, so "eager" covers the graph optimiser too.
@modes_in_turn("name", DIFFERENTIABLE, ["eager", "xla"])
def test_discarded_elements_put_no_nan_into_the_gradient(name, mode):
    operation = OPERATIONS[name]
    inf, nan = np.inf, np.nan
    z = bc.as_pair([0, inf, complex(-inf, inf), complex(1, nan), nan, 3e38, 3e38j, 2e-38])

    def gradients(z):
        arguments = [
            {"pair": z, "real": z.real, "bool": z.real > 0}[k] for k in operation.arguments
        ]
        return pull_back(
            lambda *x: bc.where(False, operation.function(*x), 1),
            arguments,
            bc.full_like(z, 1 + 1j),
        )

    for result in run(mode, gradients, z):
        assert not values(result).any()


def test_mixed_real_and_complex_graphs_compose_exactly():
    def model(x):
        z = bc.as_pair(x, 2 * x) * tf.square(x)  # x**3 (1 + 2j)
        return tf.square(bc.imag(z, tf.float32))  # 4 x**6

    assert float(gradient(model, tf.constant(2.0))[0]) == 24 * 2**5


def accumulate(function, primals, tangents):
    with tf.autodiff.ForwardAccumulator(primals, tangents) as accumulator:
        output = function(*primals)
    return output, accumulator.jvp(output)


FORWARD = {
    bc.exp: lambda z, t: np.exp(z) * t,
    bc.sqrt: lambda z, t: t / (2 * np.sqrt(z)),
    bc.conj: lambda z, t: t.conj(),
    bc.abs: lambda z, t: (z.conj() * t).real / abs(z),
    (lambda z: 1j * bc.as_pair(bc.real(z, tf.float32), bc.imag(z, tf.float32))): lambda z, t: (
        1j * t
    ),
}


@modes_in_turn("forward_mode", [accumulate, bc.jvp])
def test_forward_mode_inside_each_mode(mode, forward_mode):
    t = VALUES[::-1] * 1j + 1
    results = run(mode, lambda z, t: [forward_mode(f, [z], [t]) for f in FORWARD], Z, bc.as_pair(t))
    for (function, truth), (output, tangent) in zip(FORWARD.items(), results, strict=True):
        np.testing.assert_array_equal(values(output), values(function(Z)))
        assert_close(tangent, truth(VALUES, t))


@every_mode
@pytest.mark.parametrize("forward_mode", [bc.jvp, accumulate])
def test_forward_mode_around_each_mode(mode, forward_mode):
    _, tangent = forward_mode(in_mode(mode, bc.sin, Z), [Z], [bc.conj(Z)])
    assert_close(tangent, np.cos(VALUES) * VALUES.conj())


@every_third_by_default("name", DIFFERENTIABLE)
def test_both_forward_modes_agree_for_every_operation(name):
    operation = OPERATIONS[name]
    fixed = [tf.constant([True, False])] if name == "where" else []
    primals = [
        Z * k if kind == "pair" else Z.imag * k
        for k, kind in enumerate(operation.arguments, 1)
        if kind != "bool"
    ]

    def both(primals, tangents):
        return [
            way(lambda *x: operation.function(*fixed, *x), primals, tangents)[1]
            for way in (bc.jvp, accumulate)
        ]

    ours, accumulated = run("graph", both, primals, [x[::-1] for x in primals[::-1]])
    assert values(ours).any()
    np.testing.assert_array_equal(values(ours), values(accumulated))


@pytest.mark.full
@pytest.mark.parametrize("mode", ["eager", "xla"])
def test_forward_and_reverse_mix_at_second_order(mode):
    def curvatures(z):
        one = bc.full_like(z, 1)

        def f(z):
            return bc.exp(bc.log(z) * 2)

        over_reverse = bc.jvp(lambda z: gradient(f, z)[0], [z], [one])[1]
        return over_reverse, gradient(lambda z: bc.jvp(f, [z], [one])[1], z)[0]

    for result in run(mode, curvatures, Z):
        np.testing.assert_allclose(values(result), 2, rtol=2**-4)  # a dozen roundings


def test_jacobians_vectorise():
    with tf.GradientTape() as tape:
        tape.watch(Z)
        result = bc.exp(Z).real
    assert_close(tf.linalg.diag_part(tape.jacobian(result, Z.real)), np.exp(VALUES).real)


@pytest.mark.any_version
@pytest.mark.full
def test_a_saved_model_has_both_orders_without_this_package(tmp_path):
    module = tf.Module()
    module.call = tf.function(
        lambda x, y: bc.sqrt(bc.Pair(x, y)).real, input_signature=specs_like(Z)
    )
    tf.saved_model.save(module, tmp_path)
    code = """if True:
        import sys, tensorflow as tf
        model = tf.saved_model.load(sys.argv[1])
        x, y = tf.constant([4, 0.25], tf.bfloat16), tf.zeros(2, tf.bfloat16)
        with tf.GradientTape() as outer:
            outer.watch(x)
            with tf.GradientTape() as inner:
                inner.watch(x)
                root = model.call(x, y)
            slope = inner.gradient(root, x)
        print(*map(float, [*slope, *outer.gradient(slope, x)]))
    """
    printed = subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True)
    assert printed.split() == ["0.25", "1.0", "-0.03125", "-2.0"]


def test_a_composition_rounds_at_every_link():
    assert_close(gradient(lambda z: bc.sin(z + 1), bc.as_pair(256))[0], np.cos(np.array(256.0)))


def test_autograph_converts_the_users_function_and_warns_of_nothing(caplog):
    def loss(z):
        if total(z) > 0:
            z = bc.exp(z)
        return total(z)

    @tf.function
    def step(z):
        return bc.value_and_grad(loss)(z)[1][0], bc.jvp(loss, [z], [z])[1]

    assert_close(step(Z)[0], np.exp(VALUES).conj())
    assert_close(step(-Z)[0], np.ones(2))
    assert "AutoGraph" not in caplog.text
