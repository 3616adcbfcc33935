"""Each elementwise rule beside its original at zeros, poles, axes, cuts and overflow.

At the edges TensorFlow's kernels differ from one another and from C's. So an element counts only
where the original and NumPy agree, and most must count.
"""

import itertools

import numpy as np
import pytest
import tensorflow as tf

import bcomplex32 as bc
from modes import run
from port_cases import BINARY, UNARY

# The grid fills whole vector registers: a kernel's scalar remainder gives other signs of zero.
PARTS = [0.0, -0.0, 1.0, -1.0, 0.5, -0.25, 2.0, -2.5, 100.0, -100.0, 800.0, -800.0]
GRID = np.array(list(itertools.product(PARTS, repeat=2))).T
SMALL = np.array(list(itertools.product([0.0, -0.0, 1.0, -1.5], repeat=4))).T

IN_NUMPY = {
    "ComplexAbs": np.abs,
    "Real": np.real,
    "Imag": np.imag,
    "Neg": np.negative,
    "Rsqrt": lambda z: 1 / np.sqrt(z),
    "Reciprocal": lambda z: 1 / z,
    "Sigmoid": lambda z: 1 / (1 + np.exp(-z)),
    "Add": np.add,
    "AddV2": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "RealDiv": np.divide,
    "SquaredDifference": lambda a, b: (a - b) * np.conj(a - b),
    "DivNoNan": lambda a, b: np.where(b == 0, 0, a / b),
    "MulNoNan": lambda a, b: np.where(b == 0, 0, a * b),
    "Xdivy": lambda a, b: np.where(a == 0, 0, a / b),
    "Xlogy": lambda a, b: np.where(a == 0, 0, a * np.log(b)),
    "Xlog1py": lambda a, b: np.where(a == 0, 0, a * np.log1p(b)),
}
FUNCTIONS = {name: f for name, f in UNARY.items() if not name.endswith("Like")}
OF_TWO = BINARY | {"DivNoNan": tf.math.divide_no_nan, "MulNoNan": tf.math.multiply_no_nan}

# Ways to make an operand from two planes. All but the first leave a plane that is known to be zero.
FORMS = {
    "complex": tf.complex,
    "real": lambda x, y: tf.complex(x, tf.zeros_like(x)),
    "negated": lambda x, y: -tf.complex(x, tf.zeros_like(x)),
    "imaginary": lambda x, y: 1j * tf.complex(y, tf.zeros_like(y)),
}


def parts(z):
    return tf.stack([tf.math.real(z), tf.math.imag(z)])


def faults(found, original, exact):
    """Where a port differs from what the original and NumPy agree on, and the share that counts."""
    exact = np.stack([exact.real, exact.imag])

    def same(a, b):
        size = np.where(np.isfinite(b), abs(b), 0).max(0)
        return ((a == b) | (abs(a - b) <= 2e-5 * size + 1e-30)).all(0)

    def same_zeros(a, b):
        return ((a != 0) | (b != 0) | (np.signbit(a) == np.signbit(b)))[1]

    pole = ~np.isfinite(original).all(0) & ~np.isfinite(exact).all(0)
    # Where no part is finite, any mixture of infinity and NaN will do.
    agreed = same(original, exact) & np.isfinite(exact).any(0)
    wrong = (pole & np.isfinite(found).all(0)) | (agreed & ~same(found, original))
    wrong |= agreed & same_zeros(original, exact) & ~same_zeros(found, original)
    return wrong, np.mean(agreed | pole)


def compare(functions, forms, planes, mode):
    def operands(planes):
        return [FORMS[form](*planes[2 * i : 2 * i + 2]) for i, form in enumerate(forms)]

    def program(*planes):
        return {name: parts(f(*operands(planes))) for name, f in functions.items()}

    planes = [*map(tf.constant, planes)]
    found, original = run(mode, bc.port(program), *planes), program(*planes)
    given, failures = [z.numpy() for z in operands(planes)], {}
    for name in functions:
        with np.errstate(all="ignore"):
            exact = (IN_NUMPY.get(name) or getattr(np, name.lower()))(*given)
            wrong, share = faults(found[name].numpy(), original[name].numpy(), exact)
        assert share > 0.5, name
        if wrong.any():
            rows = zip(*given, found[name].numpy().T, original[name].numpy().T, strict=True)
            failures[name] = sorted({str(row) for row in itertools.compress(rows, wrong)})[:3]
    assert not failures, "\n".join(f"{name}: {rows}" for name, rows in failures.items())


def settings(forms):
    """By default each form runs in one setting, and they take turns."""
    each = list(itertools.product(["graph", "xla"], [np.float32, np.float64]))
    each.insert(1, ("eager", np.float32))
    cases = [
        pytest.param(form, *one, marks=[] if one == each[place % len(each)] else [pytest.mark.full])
        for place, form in enumerate(forms)
        for one in each
    ]
    return pytest.mark.parametrize(("form", "mode", "dtype"), cases)


@settings(FORMS)
def test_functions(form, mode, dtype):
    compare(FUNCTIONS, [form], dtype(GRID), mode)


@settings(f"{a} {b}" for a, b in itertools.combinations_with_replacement(FORMS, 2))
def test_arithmetic(form, mode, dtype):
    compare(OF_TWO, form.split(), dtype(SMALL), mode)


@pytest.mark.parametrize("mode", ["eager", "xla"])
def test_a_quotient_by_an_overflow_is_zero(mode):
    logistic = bc.port(lambda z: tf.abs(1 / (1 + tf.exp(z))))
    np.testing.assert_array_equal(run(mode, logistic, bc.as_pair([100, 100 + 1j])), [0, 0])


REAL_VALUES = {
    "sum": lambda z: tf.reduce_sum(-z),
    "mean": lambda z: tf.reduce_mean(tf.math.conj(-z * z), 0),
    "pad": lambda z: tf.pad(-z, [[1, 1], [0, 0]]) - 1,
    "pad and add": lambda z: tf.pad(-z, [[1, 1], [0, 0]]) + (-1),
    "cumsum": lambda z: tf.cumsum(-z, exclusive=True) - 1,
    "scatter": lambda z: tf.scatter_nd([[1]], -z[:1], [2, 4]) - 1,
    "diagonal": lambda z: tf.linalg.diag(-z) - 1,
    "matmul": lambda z: tf.matmul(-z, z, adjoint_b=True),
    "product of negatives": lambda z: -((z - 9) * (z - 8)),
    "quotient": lambda z: z / (z - 9),
    "spectrum": lambda z: tf.signal.rfft(tf.math.real(-tf.tile(z[0], [200])))[::400],
}


@pytest.mark.parametrize("mode", ["eager", "graph"])
def test_a_real_value_lies_on_the_originals_side_of_the_cut(mode):
    def program(x):
        return {name: tf.math.angle(f(tf.cast(x, tf.complex64))) for name, f in REAL_VALUES.items()}

    x = tf.constant(np.float32([[4, 1, 3, 2], [2, 1, 2, 1]]))
    found = run(mode, bc.port(program), x)
    for name, truth in program(x).items():
        assert (abs(truth) > 3).numpy().any()
        np.testing.assert_allclose(found[name], truth, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("length", [8, 400, 512])
def test_the_phase_of_silence(length):
    def program(x):
        return [tf.math.angle(z) for z in (tf.signal.rfft(x), tf.signal.fft(tf.complex(x, x)))]

    silence = tf.zeros([2, length])
    for found, truth in zip(bc.port(program)(silence), program(silence), strict=True):
        np.testing.assert_array_equal(found, truth)


@pytest.mark.parametrize(
    "constant",
    [
        lambda x: tf.math.real(tf.complex(x, x) ** 0),
        lambda x: tf.math.real(tf.complex(1.0, x) ** 0),
        lambda x: tf.math.imag(tf.cast(x, tf.complex64)),
        lambda x: tf.math.real(1j * tf.cast(x, tf.complex64)),
    ],
)
def test_what_does_not_change_has_a_gradient_of_zeros(constant):
    x = tf.constant([0.0, 2.0])
    with tf.GradientTape() as tape:
        tape.watch(x)
        value = bc.port(constant)(x)
    np.testing.assert_array_equal(tape.gradient(value, x), [0, 0])
