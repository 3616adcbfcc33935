"""A seeded sample of the sweep, in every mode."""

import functools
import itertools

import numpy as np
import pytest
import tensorflow as tf

import bcomplex32 as bc
from bcomplex32._core import compiled
from bcomplex32._core.operands import Wide
from bcomplex32._elementwise import apply as elementwise
from bcomplex32._elementwise import operations
from bcomplex32._elementwise.formulas.arithmetic import DIVIDE
from bcomplex32.evidence.numerics import accuracy
from bcomplex32.evidence.numerics.accuracy import (
    SAMPLES,
    error_of_larger,
    random_bits,
    special_grid,
    standard_normal,
    to_bits,
    to_complex,
    to_pairs,
)
from bcomplex32.evidence.numerics.reference import REFERENCES, from_bits, join, round_to_bits
from bcomplex32.table import OPERATIONS, UNARY
from modes import (
    MODES,
    bits,
    every_mode,
    every_mode_but_by_default,
    every_third_by_default,
    in_mode,
    run,
    values,
)

PER_COMPONENT = [*UNARY, "add", "subtract", "divide"]
# Enough that 99.99% is a real test, and in all just below the size at which eager calls compile.
COUNTS = {
    "random_bits": 112_000,
    "standard_normal": 112_000,
    "extreme_exponents": 4_000,
    "cancelling": 4_000,
}


@functools.cache
def samples(planes):
    rng = np.random.default_rng(planes)
    drawn = {name: SAMPLES[name](rng, planes, count) for name, count in COUNTS.items()}
    return drawn | {"special_grid": special_grid(planes)}


def test_every_operation_has_a_reference_and_is_exported():
    assert set(OPERATIONS) == set(REFERENCES)
    public = {n for n in bc.__all__ if getattr(bc, n) is getattr(operations, n, None)} - {"Pair"}
    assert public == {*OPERATIONS, "bcomplex32_mul"}


@every_third_by_default("name", PER_COMPONENT)
def test_contract_holds_in_every_mode(name, monkeypatch, workload):
    operation = OPERATIONS[name]
    sets = samples(2 * len(operation.arguments))
    inputs = np.concatenate(list(sets.values()), axis=1)
    assert inputs.shape[1] < compiled.MIN_ELEMENTS
    pairs = to_pairs(inputs)
    results = {mode: to_bits(run(mode, operation.function, *pairs)) for mode in MODES}
    monkeypatch.setattr(compiled, "MIN_ELEMENTS", 1)
    results["large eager"] = to_bits(operation.function(*pairs))

    ends = np.cumsum([sample.shape[1] for sample in sets.values()])[:-1]
    distinct = {outputs.tobytes(): (mode, outputs) for mode, outputs in results.items()}
    for mode, outputs in distinct.values():
        for (label, sample), got in zip(sets.items(), np.split(outputs, ends, 1), strict=True):
            tallies = accuracy.measure(name, sample, got)
            assert all(tally.within_bound for tally in tallies.values()), (mode, label, tallies)
            if label in ("random_bits", "standard_normal"):
                assert accuracy.meets_contract(tallies, workload.device.kind), (mode, label)


@every_mode
def test_multiply_is_the_stated_formula_bit_for_bit(mode):
    rng = np.random.default_rng(1)
    inputs = np.concatenate([random_bits(rng, 4, 2**16), standard_normal(rng, 4, 2**16)], axis=1)
    ar, ai, br, bi = planes = from_bits(inputs)
    with np.errstate(all="ignore"):
        sizes = np.abs([*planes, ar * br, ai * bi, ar * bi, ai * br])
        sums = np.float32([ar * br - ai * bi, ar * bi + ai * br]).astype(np.float64)
    covered = ((sizes == 0) | ((sizes >= 2.0**-126) & (sizes < 2.0**128))).all(0)
    covered &= (np.abs(sums) >= 2.0**-126).all(0)
    assert covered.sum() > 2**16
    for result in run(mode, lambda a, b: [a * b, bc.bcomplex32_mul(*a, *b)], *to_pairs(inputs)):
        np.testing.assert_array_equal(bits(result)[:, covered], round_to_bits(sums)[:, covered])


def test_divide_shortcut_changes_no_bit():
    rng = np.random.default_rng(2)
    shape = (4, elementwise.SHORTCUT_MIN_ELEMENTS)
    sizes = rng.uniform(1.01, 1.99, shape) * 2.0 ** rng.choice([-55, -54, -3, 0, 1, 54], shape)
    sizes[:3] *= rng.random((3, shape[1])) > 0.1
    moderate = round_to_bits(sizes * rng.choice([-1, 1], shape))
    divide = in_mode("xla", bc.divide, *to_pairs(moderate))
    quick = to_bits(divide(*to_pairs(moderate)))
    for outlier in (2.0**70, 2.0**-70, 0.0, np.inf):
        mixed = moderate.copy()
        mixed[2:, 0] = round_to_bits(np.array([outlier, outlier]))
        full = to_bits(divide(*to_pairs(mixed)))
        np.testing.assert_array_equal(full[:, 1:], quick[:, 1:])
        assert all(t.within_bound for t in accuracy.measure("divide", mixed, full).values())


def test_divide_takes_its_shortcut_only_for_moderate_values():
    edges = [0, 2.0**-126, 2.0**-55, 1.01 * 2.0**-55, 1, 0.99 * 2.0**55, 2.0**55, np.inf, np.nan]
    grid = np.float32(list(itertools.product(edges + [-x for x in edges], repeat=4))).T
    allowed = DIVIDE.shortcut.allows(Wide(*grid[:2]), Wide(*grid[2:]))
    inside = (grid == 0) | (abs(grid) > 2.0**-55) & (abs(grid) < 2.0**55)
    np.testing.assert_array_equal(allowed, inside.all(0) & (grid[2:] != 0).any(0))


def worst(result, truth):
    errors = error_of_larger(values(result), np.asarray(truth, np.complex128))
    assert np.count_nonzero(~np.isnan(errors)) > errors.size / 8
    return np.nanmax(errors)


def wide_and_normal(seed, count=2**13):
    """Values from all over the range and standard-normal ones, with no subnormal."""
    rng = np.random.default_rng(seed)
    planes = np.concatenate([random_bits(rng, 2, count), standard_normal(rng, 2, count)], axis=1)
    exponents = planes & 0x7F80
    return to_complex(np.where((exponents == 0) | (exponents == 0x7F80), 0x3F80, planes))[0]


@every_mode_but_by_default("xla")
def test_pow_is_within_an_ulp_of_the_larger_component(mode):
    z, rng = wide_and_normal(3), np.random.default_rng(4)
    z[:2000] = 1 + 1j * values(bc.as_pair(2.0 ** rng.uniform(-60, -4, 2000))).real
    target = rng.uniform(0, 63, z.size) * np.exp(2j * np.pi * rng.random(z.size))
    w = values(bc.as_pair(target / np.log(z)))
    real = np.float32(np.abs(w) * rng.choice([-0.99, 0.99], z.size))
    results = run(
        mode, lambda z, w, r: [z**w, z**r], bc.as_pair(z), bc.as_pair(w), tf.constant(real)
    )
    assert worst(results[0], np.exp(w * np.log(z))) <= 1
    assert worst(results[1], np.exp(real * np.log(z))) <= 1


@every_mode_but_by_default("graph")
def test_integer_powers(mode):
    z, exponents = wide_and_normal(5), (-7, -2, -1, 2, 3, 16)
    results = run(mode, lambda z: [z**n for n in exponents], bc.as_pair(z))
    for n, result in zip(exponents, results, strict=True):
        with np.errstate(all="ignore"):
            assert worst(result, np.exp(n * np.log(z))) <= 1, n


@every_mode_but_by_default("eager")
def test_float32_operands_are_not_rounded_first(mode):
    rng = np.random.default_rng(6)
    z = wide_and_normal(7, 2**10)
    z[np.abs(z) < 2.0**-100] = 1j  # a product's terms must stay normal
    r = np.float32(rng.standard_normal(z.size) * 10.0 ** rng.uniform(-3, 2, z.size))

    def apply_all(z, r):
        unary = {name: OPERATIONS[name].function(r) for name in UNARY if name != "imag"}
        return unary, [z + r, r - z, z * r, z / r, r / z, z * (0.1 + 0.7j), bc.polar(z.real, r)]

    unary, mixed = run(mode, apply_all, bc.as_pair(z), tf.constant(r))
    r = r.astype(np.float64)
    for name, result in unary.items():
        assert worst(result, REFERENCES[name].double(join(r, 0.0))) <= 1, name
    truths = [
        z + r,
        r - z,
        z * r,
        z / r,
        r / z,
        z * np.complex64(0.1 + 0.7j),
        z.real * np.exp(1j * r),
    ]
    for place, (result, truth) in enumerate(zip(mixed, truths, strict=True)):
        assert worst(result, truth) <= 1, place


@pytest.mark.parametrize("name", ["abs", "abs2", "angle", "real", "imag"])
def test_float32_results_skip_the_rounding(name):
    z = wide_and_normal(8)[2**13 :]
    result = OPERATIONS[name].function(bc.as_pair(z), dtype=tf.float32)
    assert result.dtype == tf.float32
    np.testing.assert_allclose(values(result), REFERENCES[name].double(z), rtol=2**-21)
    with pytest.raises(TypeError, match=r"dtype must be tf\.bfloat16 or tf\.float32, not float16"):
        OPERATIONS[name].function(1.0, dtype=tf.float16)


def test_an_ulp_is_the_gap_to_the_next_bfloat16_value():
    grid = from_bits(np.arange(0x7F80, dtype=np.uint16))
    for size in (grid[:-1], np.nextafter(grid[1:], 0)):
        np.testing.assert_array_equal(accuracy.ulp_of(size), np.diff(grid))
    assert accuracy.ulp_of(np.float32(np.inf)) == grid[-1] - grid[-2]
