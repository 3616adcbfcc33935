"""Indices, subscripts and axes that NumPy accepts give NumPy's result."""

import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

import bcomplex32 as bc
from linear_cases import assert_rounded_once, normal
from modes import MODES, every_mode, run, values

ARRAY = (np.arange(120) - 1j * np.arange(120)[::-1]).reshape(2, 3, 4, 5)
Z = bc.as_pair(ARRAY)
MASK = np.array([True, False, True])
ITEMS = [0, -1, np.uint8(1), np.array(1), None, ..., *np.s_[:, 1:, ::-2], True, False, MASK]
ITEMS += [[1, 0], [-1], [], [[0], [1]], (0, 1), range(2), np.uint32([1, 1]), [3, 0], [True, False]]
ITEMS += [np.arange(12).reshape(3, 4) % 3 == 0, np.arange(5) > 1]


def test_random_keys_give_numpys_result_or_are_refused_as_there():
    rng, accepted = np.random.default_rng(0), 0
    for _ in range(600):
        key = tuple(ITEMS[i] for i in rng.integers(len(ITEMS), size=rng.integers(5)))
        try:
            expected = ARRAY[key]
        except IndexError:
            with pytest.raises((IndexError, tf.errors.InvalidArgumentError)):
                Z[key]
        else:
            np.testing.assert_array_equal(values(Z[key]), expected, str(key), strict=True)
            accepted += 1
    assert 300 < accepted < 550


@pytest.mark.parametrize(("mode", "dynamic"), [(mode, mode != "eager") for mode in MODES])
def test_tensors_as_indices(mode, dynamic):
    def select(z, rows, mask, one):
        picks = [z[rows], z[:, rows], z[:, mask], z[..., rows, one], z[rows, :, rows], z[[]]]
        return [*picks, z[:, rows[:, None], rows], z[one, one:], z[one, mask], z[None, :, [-1, 0]]]

    given = np.uint32([1, 0, 1]), MASK, np.int8(1)
    found = run(mode, select, Z, *map(tf.constant, given), dynamic=dynamic)
    for result, expected in zip(found, select(ARRAY, *given), strict=True):
        np.testing.assert_array_equal(values(result), expected, strict=True)


@every_mode
def test_a_repeated_index_sums_its_gradient_before_rounding(mode):
    rows = np.zeros(1000, int)
    loss = bc.value_and_grad(lambda z: bc.real(bc.sum(z[:, rows]) + bc.sum(z[rows, rows + 1])))
    (gradient,) = run(mode, lambda z: loss(z)[1], bc.as_pair([[1, 1j]]))
    assert values(gradient).tolist() == [[1000, 1000]]


def test_an_index_out_of_range_is_refused_wherever_complex64_refuses_it():
    with pytest.raises(IndexError, match="out of range for axis 1"):
        Z[:, [3]]
    with pytest.raises(tf.errors.InvalidArgumentError):
        run("graph", lambda z, rows: z[:, rows], Z, tf.constant([-4]))
    rows = tf.constant([2, -3])
    nearest = run("xla", tf.gather, bc.to_complex64(Z), rows)  # XLA cannot raise an error
    for select in lambda z, rows: z[rows], lambda z, rows: tf.scan(lambda _, i: z[i], rows, z[0]):
        np.testing.assert_array_equal(values(run("xla", select, Z, rows)), nearest)
    with pytest.raises(tf.errors.InvalidArgumentError):
        run("graph", lambda z, mask: z[:, mask], Z, tf.constant([True, True]), dynamic=True)
    with pytest.raises(ValueError, match="index in two steps"):
        run("xla", lambda z, mask: z[[0, 1], mask], Z, tf.constant(MASK))
    with pytest.raises(TypeError, match="integers or booleans"):
        Z[[0.5]]


CALLS = {
    "axis array": lambda m, z: m.sum(z, np.int64(-1)),
    "axes": lambda m, z: m.mean(z, (np.uint8(0), -1)),
    "scalar's axis": lambda m, z: m.sum(z[0, 0, 0], -1),
    "scalar's cumsum": lambda m, z: m.cumsum(z[0, 0, 0], 0),
    "transpose array": lambda m, z: m.transpose(z, np.array([-1, 0, 1], np.int8)),
    "transpose one": lambda m, z: m.transpose(z[0, 0], 0),
    "transpose none": lambda m, z: m.transpose(z[0, 0, 0], ()),
    "reshape": lambda m, z: m.reshape(z, np.uint8(24)),
    "reshape to a scalar": lambda m, z: m.reshape(z[:1, 0, 0], ()),
    "reshape like": lambda m, z: m.reshape(z, z.shape[::-1]),
    "concat flat": lambda m, z: m.concat([z, z[0]], axis=None),
    "concat": lambda m, z: m.concat((z, z), axis=np.int8(-1)),
    "stack": lambda m, z: m.stack((z, z), axis=np.int64(-1)),
    "fft2 all": lambda m, z: getattr(m, "fft2", np.fft.fft2)(z, axes=None),
    "fft2 array": lambda m, z: getattr(m, "fft2", np.fft.fft2)(z, np.array([2, -1]), np.arange(2)),
    "ifft2 none": lambda m, z: getattr(m, "ifft2", np.fft.ifft2)(z, axes=()),
    "ellipses": lambda m, z: m.einsum("...ij,...kj", z, z[0]),
    "empty ellipsis": lambda m, z: m.einsum("...ij,...kj->ik", z[0], z[1]),
    "output's ellipsis": lambda m, z: m.einsum("ij,kj->...ik", z[0], z[1]),
    "inner ellipsis": lambda m, z: m.einsum("b...A, b", z, z[:, 0, 0]),
    "capitals first": lambda m, z: m.einsum("aj,Bj", z[0], z[1, :2]),
    "scalar": lambda m, z: m.einsum(",i", 2j, z[0, 0]),
    "trace": lambda m, z: m.einsum("...ii", z[..., :3]),
    "diagonal of one": lambda m, z: m.einsum("ii,i->i", z[0, :1, :1], z[0, 0]),
    "lists": lambda m, z: m.einsum(z, [..., 0, 30], z[0], [1, 30], [1, ..., 0]),
    "optimize": lambda m, z: m.einsum("ij,kj", z[0], z[1], optimize=True),
    "implicit lists": lambda m, z: m.einsum(z[0], [27, 1]),
}


@pytest.mark.parametrize("mode", ["eager", "graph", "xla"])
def test_axes_and_subscripts(mode):
    z = normal((2, 3, 4))
    found = run(mode, lambda z: {name: call(bc, z) for name, call in CALLS.items()}, z)
    for name, call in CALLS.items():
        assert_rounded_once(found[name], call(np, values(z)))


@every_mode
def test_axes_and_shapes_that_are_tensors(mode):
    def move(z):
        order = tf.roll(tf.range(4), 1, 0)
        flat = bc.reshape(z, [tf.shape(z.real)[0], -1])
        return bc.transpose(z, order), bc.transpose(z, order - 4), bc.sum(flat, tf.constant([1]))

    rolled, from_the_end, sums = run(mode, move, Z, dynamic=True)
    for result in rolled, from_the_end:
        np.testing.assert_array_equal(values(result), ARRAY.transpose(3, 0, 1, 2), strict=True)
    assert_rounded_once(sums, ARRAY.sum((1, 2, 3)))


@every_mode
def test_two_planes_broadcast_as_in_tf_complex(mode):
    def build(x, y):
        with tf.GradientTape() as tape:
            tape.watch(y)
            grid = bc.as_pair(x[:, None], y)
        return bc.as_pair(x, 0.0), bc.as_pair(2, x), grid, tape.gradient(grid.imag, y)

    x, y = np.ones(1000, np.float32), tf.constant([2, 3], tf.bfloat16)
    *pairs, gradient = run(mode, build, tf.constant(x), y, dynamic=True)
    for z, expected in zip(pairs, [x + 0j, 2 + 1j * x, x[:, None] + [2j, 3j]], strict=True):
        np.testing.assert_array_equal(z.numpy(), expected.astype(np.complex64), strict=True)
    assert values(gradient).tolist() == [1000, 1000]


def test_a_plain_graph_and_session():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        x = tf.ones(2)
        z = bc.sum(bc.fft(bc.as_pair(x) * 1j)[[0]] / 2)
        value, (gradient,) = session.run([z, tf.gradients(z.imag, x)])
    assert value.numpy() == 1j and gradient.tolist() == [0.5, 0.5]


@pytest.mark.any_version
@pytest.mark.full
def test_numpy_behaviour_changes_no_bit():
    # In a process of its own, because the behaviour cannot be switched off again.
    code = """if True:
        import numpy as np, tensorflow as tf, bcomplex32 as bc
        def compute():
            z = bc.as_pair([1j, 1e-39, 1 + 2**-8 + 2**-30, -1e300])
            return bc.concat([z, tf.ones(2) * z[[0, 2]] / 3])
        before = bc.to_ml_dtypes(compute()).tobytes()
        tf.experimental.numpy.experimental_enable_numpy_behavior(dtype_conversion_mode="all")
        for run in compute, tf.function(compute, autograph=False):
            assert bc.to_ml_dtypes(run()).tobytes() == before
    """
    subprocess.run([sys.executable, "-c", code], check=True)
