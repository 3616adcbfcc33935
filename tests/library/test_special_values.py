"""Annex G of the C standard: zeros, infinities, NaN and branch cuts, with their signs."""

import numpy as np

import bcomplex32 as bc
from bcomplex32.evidence.numerics.accuracy import special_grid, to_complex, to_pairs
from bcomplex32.evidence.numerics.reference import (
    components,
    from_bits,
    join,
    round_to_bits,
    true_values,
)
from bcomplex32.table import OPERATIONS, UNARY
from modes import every_mode, every_mode_but_by_default, in_mode, modes_in_turn, run, values

INF, NAN = np.inf, np.nan


def open_signs(name, x, y):
    """Where the standard leaves the sign of the real and of the imaginary part open."""
    wild_x, wild_y = ~np.isfinite(x), ~np.isfinite(y)
    return {
        "exp": (np.isinf(x) & wild_y, (x == -INF) & wild_y),
        "sqrt": (False, np.isnan(y)),
        "rsqrt": (False, np.isnan(y)),
        "sin": (False, wild_x),
        "cos": (np.isinf(x) & np.isinf(y), wild_x | np.isnan(y)),
        "tanh": (False, np.isinf(x) & wild_y),
        "reciprocal": (np.isnan(x) | np.isnan(y),) * 2,
    }.get(name, (False, False))


def assert_same(got, truth, label, either_sign=False):
    expected = from_bits(round_to_bits(np.ascontiguousarray(truth)))
    expected = np.where(either_sign, np.copysign(expected, got), expected)
    np.testing.assert_array_equal(got, expected, label)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(got)[numbers], np.signbit(expected)[numbers], label)


@every_mode_but_by_default("eager", "xla")
def test_grid_of_one_argument_operations(mode):
    grid = special_grid(2)
    (z,) = to_complex(grid)
    results = run(mode, lambda z: {n: OPERATIONS[n].function(z) for n in UNARY}, *to_pairs(grid))
    for name, result in results.items():
        free = open_signs(name, z.real, z.imag)
        parts = zip(components(values(result)), true_values(name, [z]), free, strict=False)
        for got, truth, either_sign in parts:
            assert_same(got, truth, name, either_sign)


@every_mode
def test_grid_of_arithmetic(mode):
    grid = special_grid(4)
    a, b = to_complex(grid)
    results = run(mode, lambda a, b: [a + b, a - b, a * b, a / b], *to_pairs(grid))
    total, difference, product, quotient = map(values, results)
    with np.errstate(all="ignore"):
        plain = join(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)
        for got, truth in [(total, a + b), (difference, a - b), (product, plain)]:
            assert_same(got.real, truth.real, "real")
            assert_same(got.imag, truth.imag, "imag")

    finite_a, finite_b = np.isfinite(a), np.isfinite(b)
    assert np.isinf(quotient[np.isinf(a) & finite_b]).all()
    assert (quotient[finite_a & np.isinf(b)] == 0).all()
    assert np.isinf(quotient[finite_a & (a != 0) & (b == 0)]).all()
    assert np.isnan(quotient[(np.isinf(a) & np.isinf(b)) | ((a == 0) & (b == 0))]).all()
    ordinary = finite_a & finite_b & (b != 0)
    for got, truth in zip(components(quotient), true_values("divide", [a, b]), strict=True):
        assert_same(got[ordinary], truth[ordinary], "divide")


PI = 3.140625
# Written out from the standard, so that NumPy is not the only witness.
CASES = [
    ("sqrt", (-4, 0.0), (0.0, 2)),
    ("sqrt", (-4, -0.0), (0.0, -2)),
    ("sqrt", (-1, -0.0), (0.0, -1)),
    ("sqrt", (NAN, -INF), (INF, -INF)),
    ("sqrt", (-INF, 1), (0.0, INF)),
    ("rsqrt", (-4, 0.0), (0.0, -0.5)),
    ("rsqrt", (-4, -0.0), (0.0, 0.5)),
    ("log", (-1, 0.0), (0.0, PI)),
    ("log", (-1, -0.0), (0.0, -PI)),
    ("log", (-0.0, -0.0), (-INF, -PI)),
    ("log", (NAN, INF), (INF, NAN)),
    ("log", (1, 2**-20), (2**-41, 2**-20)),
    ("exp", (NAN, -0.0), (NAN, -0.0)),
    ("exp", (-INF, 2), (-0.0, 0.0)),
    ("exp", (200, INF), (NAN, NAN)),
    ("sin", (-0.0, INF), (-0.0, INF)),
    ("cos", (0.0, 0.0), (1, -0.0)),
    ("tanh", (1000, 0.0), (1, 0.0)),
    ("tanh", (-0.0, INF), (-0.0, NAN)),
    ("reciprocal", (INF, 0.0), (0.0, 0.0)),
    ("sign", (-INF, 5), (-1, 0.0)),
    ("divide", (2**-80, 0.0), (2**-80, 0.0), (1, 0.0)),
    ("divide", (2.0**127, 2.0**127), (2.0**127, 2.0**127), (1, 0.0)),
    ("divide", (2.0**100, 2**-100), (1, 0.0), (2.0**100, 2**-100)),
    ("pow", (0.0, 0.0), (0.0, 0.0), (1, 0.0)),
    ("pow", (-4, 0.0), (0.5, 0.0), (0.0, 2)),
    ("pow", (-4, -0.0), (0.5, 0.0), (0.0, -2)),
]
LENGTHS = (1, 5, 16)  # vector kernels treat the tail of a tensor apart


@modes_in_turn("name", sorted({case[0] for case in CASES}))
def test_named_cases_at_every_length(mode, name):
    function = None
    for _, *operands, (real, imag) in (case for case in CASES if case[0] == name):
        for length in LENGTHS:
            pairs = [bc.as_pair(np.full(length, complex(*z))) for z in operands]
            function = function or in_mode(mode, OPERATIONS[name].function, *pairs, dynamic=True)
            got = values(function(*pairs))
            assert_same(got.real, np.full(length, float(real)), f"{name}{operands}")
            assert_same(got.imag, np.full(length, float(imag)), f"{name}{operands}")


@every_mode
def test_constants_are_not_folded_into_other_special_values(mode):
    grid = special_grid(2)
    (z,) = to_complex(grid)
    results = run(mode, lambda z: [z * 1j, z + 0, 0 - z, z * 0.0, 2 * z, z / 2], *to_pairs(grid))
    x, y = z.real, z.imag
    with np.errstate(all="ignore"):
        expected = [
            (x * 0.0 - y, x + y * 0.0),
            (x + 0.0, y + 0.0),
            (0.0 - x, 0.0 - y),
            (x * 0.0, y * 0.0),
            (2 * x, 2 * y),
            (x / 2, y / 2),
        ]
    for place, (result, (real, imag)) in enumerate(zip(results, expected, strict=True)):
        assert_same(values(result).real, real, f"real {place}")
        assert_same(values(result).imag, imag, f"imag {place}")
