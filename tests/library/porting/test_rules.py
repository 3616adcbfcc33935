"""Each rule against TensorFlow's kernels in complex128, and its derivatives against differences.

The programs take and return float32 planes, so no rounding to bfloat16 hides an error.
"""

import functools

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import bcomplex32 as bc
from bcomplex32._porting.rules.known_ops import RULE_OF
from bcomplex32.evidence.numerics.distance import relative_error
from bcomplex32.evidence.scans import graph_nodes, scan_graphdef
from modes import in_mode
from port_cases import BINARY, CASES, UNARY

# The planes of both matrices, and two directions in which to move them.
POINT, FIRST, SECOND = np.float32(np.random.default_rng(3).normal(size=(3, 4, 3, 3)))
STEP = 1e-4
NOT_COMPILED = {"SegmentMean", "SegmentSum", "Slice", "TensorListSplit"}
NOT_COMPILED |= {"TensorListElementShape", "TensorListScatterIntoExistingList"}
NOT_COMPILED |= {"DeepCopy", "RaggedGather", "RaggedTensorToTensor", "StatelessShuffle"}
NOT_COMPILED |= {name for name in CASES if name.startswith("Sparse") and name != "SparseToDense"}
NOT_COMPILED |= {"Where", "Prod unsized", "MatrixDeterminant unsized"}  # shapes depend on the data


def on_planes(case):
    """The case as a function from one real tensor to one real vector."""

    def function(planes):
        a, b = tf.complex(planes[0], planes[1]), tf.complex(planes[2], planes[3])
        results = tf.nest.flatten(case(a, b))
        parts = [part(x) for x in results for part in (tf.math.real, tf.math.imag)]
        return tf.concat([tf.reshape(x, [-1]) for x in parts], 0)

    return function


def weights(size):
    return np.cos(np.arange(size) + 1.0)


def expected(case):
    """The value, its tangent, the gradient along both directions, and the second derivative."""

    def at(first=0, second=0):
        point = POINT + STEP * (first * np.float64(FIRST) + second * np.float64(SECOND))
        return on_planes(case)(tf.constant(point)).numpy()

    tangents = [(at(1, 0) - at(-1, 0)) / (2 * STEP), (at(0, 1) - at(0, -1)) / (2 * STEP)]
    mixed = (at(1, 1) - at(1, -1) - at(-1, 1) + at(-1, -1)) / (2 * STEP) ** 2
    w = weights(mixed.size)
    return at(), tangents[0], np.array([w @ t for t in tangents]), w @ mixed


def derivatives(function, point, w):
    """The tangent is the gradient's own derivative by the weights."""
    zero = tf.UnconnectedGradients.ZERO
    with tf.GradientTape() as outer:
        outer.watch([point, w])
        with tf.GradientTape() as tape:
            tape.watch(point)
            value = function(point)
        gradient = tape.gradient(value, point, w, zero)
    bend, tangent = outer.gradient(gradient, [point, w], tf.constant(FIRST), zero)
    return value, tangent, gradient, bend


def assert_matches(found, truth):
    value, tangent, gradient, bend = (x.numpy().astype(np.float64) for x in found)
    scale = np.linalg.norm(gradient) + np.linalg.norm(bend)
    assert relative_error(value, truth[0]) < 1e-5
    assert relative_error(tangent, truth[1]) < 1e-4
    along = [np.vdot(gradient, direction) for direction in (FIRST, SECOND)]
    np.testing.assert_allclose(along, truth[2], atol=1e-4 * np.linalg.norm(gradient))
    np.testing.assert_allclose(np.vdot(bend, SECOND), truth[3], atol=2e-4 * scale)


def check(case, mode):
    truth, ported = expected(case), bc.port(on_planes(case))
    arguments = tf.constant(POINT), tf.constant(weights(truth[0].size), tf.float32)
    if mode == "saved_model":
        ported, mode = in_mode(mode, ported, arguments[0]), "eager"
    function = in_mode(mode, functools.partial(derivatives, ported), *arguments)
    assert_matches(function(*arguments), truth)
    if mode != "eager":
        assert scan_graphdef(function.get_concrete_function().graph.as_graph_def()) == []


def complex_ops(case, mode="graph"):
    traced = in_mode(mode, on_planes(case), tf.constant(POINT)).get_concrete_function()
    return {node.op for _, node in graph_nodes(traced.graph.as_graph_def())}


@pytest.mark.any_version
def test_the_cases_hold_every_op_of_the_table():
    found = {name: complex_ops(case) for name, case in CASES.items()}
    assert [name for name in CASES if name.split()[0] not in found[name]] == []
    compiled = complex_ops(CASES["OptionalFromValue"], "xla")  # has FakeParam in its place
    without_value = {"AsString", "StringFormat"}  # test_state.py reads their text
    assert set(RULE_OF) - compiled.union(*found.values()) == without_value


OTHER_MODES = [pytest.param(m, marks=pytest.mark.full) for m in ("eager", "xla", "saved_model")]


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("mode", ["graph", *OTHER_MODES])
def test_value_tangent_gradient_and_second_derivative(name, mode):
    if mode == "xla" and name in NOT_COMPILED:
        pytest.skip("not run: XLA lacks this op, or its second derivative, in every dtype")
    check(CASES[name], mode)


def test_an_eager_call_may_put_constants_through_an_op_that_has_no_gradient():
    check(CASES["Snapshot"], "eager")


WIDE = ["ComplexAbs", "Pow", "Asin", "RFFT", "MatrixSolve", "Prod"]


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name in WIDE else pytest.mark.full) for name in CASES]
)
def test_float64_planes_keep_their_digits(name):
    function, point = on_planes(CASES[name]), tf.constant(np.float64(POINT))
    found = in_mode("graph", bc.port(function), point)(point)
    assert found.dtype == tf.float64
    assert relative_error(found.numpy(), function(point).numpy()) < 1e-11


# These keep their operands of moderate size, and away from poles. They make planes of zeros too.
STEPS = [
    *(lambda a, b, f=UNARY[name]: f(a) for name in ("Conj", "Neg", "Sin")),
    *(BINARY[name] for name in ("AddV2", "Sub", "Mul")),
    lambda a, b: a / (tf.cast(tf.abs(b + 3j), b.dtype) + 1),
    lambda a, b: tf.cast(tf.math.imag(a), a.dtype),
    lambda a, b: 1j * tf.cast(tf.math.real(a[0]), a.dtype) + tf.cast(tf.math.real(b), b.dtype),
    lambda a, b: tf.exp(1j * tf.cast(tf.math.real(a), a.dtype)),
    lambda a, b: tf.matmul(a, b, adjoint_a=True) / 3,
    lambda a, b: tf.signal.ifft(a),
    lambda a, b: tf.concat([a[1:], b[:1]], 0),
    lambda a, b: tf.where(np.eye(3, dtype=bool), a, b),
    lambda a, b: tf.roll(a, 1, 0) - tf.reduce_mean(b, 0),
]


@settings(max_examples=8, derandomize=True, deadline=None, database=None)
@given(seed=st.integers(0, 2**32))
@pytest.mark.full
def test_random_programs(seed):
    def program(a, b):
        rng, values = np.random.default_rng(seed), [a, b]
        for _ in range(6):
            step, other = rng.integers(len(STEPS)), rng.integers(len(values))
            values.append(STEPS[step](values[-1], values[other]))
        return values[2:]

    check(program, "graph")
