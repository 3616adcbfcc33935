"""Sums of millions of like terms stay within one rounding."""

import functools

import numpy as np
import pytest
import tensorflow as tf

import bcomplex32 as bc
from modes import MODES, in_mode, run, values


def gradient_of_gain(z, shape, incoming):
    gain = tf.ones(shape)
    with tf.GradientTape() as tape:
        tape.watch(gain)
        scaled = z * gain
    return bc.as_pair(tape.gradient(scaled.real, gain, incoming))


# Each takes a Pair of two columns.
TOTALS = {
    "sum": bc.sum,
    "first axis": lambda z: bc.sum(z, 0),
    "last axis": lambda z: bc.sum(bc.transpose(z), 1),
    "middle axis": lambda z: bc.sum(z[None], 1),
    "outer axes": lambda z: bc.sum(bc.reshape(z, [-1, 2, 1]), (0, 2)),
    "mean": lambda z: bc.mean(z, 0),
    "cumsum": lambda z: bc.cumsum(z, 0)[-1],
    "flat cumsum": lambda z: bc.cumsum(z[:, 0])[-1],
    "vdot": lambda z: bc.vdot(z[:, 0], z[:, 0]),
    "einsum": lambda z: bc.einsum("i,i", z[:, 0], z[:, 0]),
    "einsum alone": lambda z: bc.einsum("ij->j", z),
    "vectors": lambda z: z[:, 0] @ z[:, 0],
    "matrices": lambda z: bc.reshape(bc.transpose(z), [2, -1]) @ bc.reshape(z, [-1, 2]),
    "gradient": lambda z: gradient_of_gain(z, [2], tf.ones_like(z.real)),
    "scalar's gradient": lambda z: gradient_of_gain(z, [], z.real),
}


def totals(names, z):
    return {name: TOTALS[name](z) for name in names}


def exact(z):
    flat = z[:, 0]
    columns = dict.fromkeys(["first axis", "last axis", "outer axes", "einsum alone"], z.sum(0))
    return columns | {
        "sum": z.sum(),
        "middle axis": z.sum(0)[None],
        "mean": z.mean(0),
        "cumsum": z.sum(0),
        "flat cumsum": flat.sum(),
        "vdot": np.vdot(flat, flat),
        "einsum": flat @ flat,
        "vectors": flat @ flat,
        "matrices": z.T @ z,
        "gradient": z.real.sum(0) + 0j,
        "scalar's gradient": (z.real**2).sum() + 0j,
    }


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("rows", "dynamic"),
    [
        (2**21, False),
        pytest.param(2**16, False, marks=pytest.mark.full),  # the most that XLA adds in float32
        pytest.param(2**21, True, marks=pytest.mark.full),
        pytest.param(2**25, False, marks=[pytest.mark.full, pytest.mark.any_version]),
    ],
)
def test_like_terms(mode, rows, dynamic):
    # One value throughout, so that each addition rounds the same way.
    z = bc.Pair(*(tf.fill([rows, 2], tf.constant(x, tf.bfloat16)) for x in (1.3359375, 0.7109375)))
    found, truths = {}, exact(values(z))
    # One program is quicker, but at the largest size it would take 15 GiB.
    for names in [TOTALS] if rows < 2**25 else [[name] for name in TOTALS]:
        found |= run(mode, functools.partial(totals, names), z, dynamic=dynamic)
    for name, truth in truths.items():
        error = values(found[name]) - truth
        for part in np.real, np.imag:
            half_ulp = np.ldexp(1.0, np.frexp(part(truth))[1] - 9)
            assert np.all(np.abs(part(error)) <= half_ulp + 2**-18 * np.abs(truth)), name


@pytest.mark.parametrize(
    "mode", ["graph", *(pytest.param(mode, marks=pytest.mark.full) for mode in MODES[2:])]
)
def test_a_long_product_whose_size_is_known_only_at_run_time(mode):
    def gram(z):
        return bc.matmul(z, z, adjoint_a=True)

    def filled(rows):
        return bc.as_pair(tf.fill([rows, 1], 1.3359375), tf.fill([rows, 1], 0.7109375))

    function = in_mode(mode, gram, filled(3), dynamic=True)
    for rows in 3, 2**22:
        expected = bc.as_pair(np.full((1, 1), rows * (1.3359375**2 + 0.7109375**2)))
        np.testing.assert_array_equal(values(function(filled(rows))), values(expected))
    (gradient,) = bc.value_and_grad(lambda z: bc.real(bc.sum(function(z))))(filled(3))[1]
    np.testing.assert_allclose(values(gradient), 2 * values(filled(3)), rtol=2**-8)


BROADCASTS = {
    "add": lambda z, row: z + row,
    "where": lambda z, row: bc.where(False, z, row),
    "as_pair": lambda z, row: bc.as_pair(row, z.imag),
}


@pytest.mark.parametrize(
    ("mode", "dynamic"),
    [
        ("graph", True),
        *(pytest.param(mode, False, marks=pytest.mark.full) for mode in MODES),
    ],
)
def test_the_gradient_of_a_broadcast_row(mode, dynamic):
    def gradient(broadcast, z):
        row = tf.ones(2)
        with tf.GradientTape() as tape:
            tape.watch(row)
            result = broadcast(z, row).real
        return tape.gradient(result, row, z.real)

    z = bc.Pair(*[tf.fill([2**21, 2], tf.constant(1.3359375, tf.bfloat16))] * 2)
    found = run(
        mode, lambda z: {k: gradient(f, z) for k, f in BROADCASTS.items()}, z, dynamic=dynamic
    )
    for name, total in found.items():
        np.testing.assert_allclose(values(total), 1.3359375 * 2**21, rtol=2**-10, err_msg=name)


@pytest.mark.parametrize(
    "mode", ["graph", "xla", pytest.param("saved_model", marks=pytest.mark.full)]
)
def test_the_gradient_of_a_pair_that_a_loop_closes_over(mode):
    def loss(w, rows):
        def inner(row):
            return tf.cond(row[0] > 0, lambda: bc.real(w * row, tf.float32), lambda: row)

        return tf.reduce_sum(tf.map_fn(lambda row: tf.map_fn(inner, row), rows))

    arguments = bc.as_pair([1j]), tf.ones((500, 2, 1))
    step = bc.value_and_grad(loss)
    gradient = run(mode, lambda *x: step(*x)[1][0], *arguments, dynamic=mode == "graph")
    assert values(gradient) == 1000  # a sum in bfloat16 stops at 256
