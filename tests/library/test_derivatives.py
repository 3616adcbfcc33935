"""Every operation's first and second derivative against `complex128`, in every mode."""

import numpy as np
import pytest
import tensorflow as tf

import bcomplex32 as bc
from bcomplex32._core import compiled
from bcomplex32.evidence.numerics.accuracy import (
    error_of_larger,
    extreme_exponents,
    random_bits,
    standard_normal,
)
from bcomplex32.evidence.numerics.contract import pull_back
from bcomplex32.evidence.numerics.reference import GRADIENTS, REFERENCES, from_bits, join
from bcomplex32.table import DIFFERENTIABLE, OPERATIONS
from modes import in_mode, modes_in_turn, run, values
from second_derivatives import SECOND

COUNT = 2**12


def to_tensor(array):
    if array.dtype == bool:
        return tf.constant(array)
    return bc.as_pair(array) if np.iscomplexobj(array) else bc.as_pair(array).real


def draw_operand(rng, kind):
    samples = [
        sample(rng, 2, COUNT) for sample in (random_bits, standard_normal, extreme_exponents)
    ]
    edge = rng.uniform(-120, 120, (2, COUNT))  # where exp and its kin leave the range
    x, y = planes = np.concatenate([*map(from_bits, samples), edge], axis=1)
    planes[~np.isfinite(planes) | ((planes != 0) & (np.abs(planes) < 2.0**-126))] = 1
    return values(to_tensor({"pair": join(x, y), "real": x, "bool": x > 0}[kind]))


def draw_incoming(rng, kind):
    """From 2**-20 to 2**20. Half lie on an axis, as those of a real loss or a Hessian's rows do."""
    count = 4 * COUNT
    on_axis = rng.choice([1, 1j, -1, -1j], count)
    turn = np.where(rng.random(count) < 0.5, on_axis, np.exp(2j * np.pi * rng.random(count)))
    size = 2.0 ** np.clip(rng.uniform(-25, 25, count), -20, 20)
    return values(to_tensor(size * (turn if kind == "pair" else rng.choice([-1, 1], count))))


def draw_problem(name):
    rng, operation = np.random.default_rng(11), OPERATIONS[name]
    operands = [draw_operand(rng, kind) for kind in operation.arguments]
    if name == "pow":  # keep |w log z| <= 64
        with np.errstate(all="ignore"):
            w = rng.uniform(0, 63, 4 * COUNT) * np.exp(2j * np.pi * rng.random(4 * COUNT))
            w = values(to_tensor(w / np.log(operands[0])))
        operands[1] = np.nan_to_num(w, posinf=1, neginf=1)  # rounding can overflow too
    kinds = [kind for kind in operation.arguments if kind != "bool"]
    return operands, draw_incoming(rng, operation.result), [draw_incoming(rng, k) for k in kinds]


def both_orders(function, operands, g, directions):
    """The gradients, and for each of them its derivative by every operand and by `g`."""
    sources = [x for x in operands if getattr(x, "dtype", None) != tf.bool]
    with tf.GradientTape(persistent=True) as tape:
        tape.watch([sources, g])
        first = pull_back(function, operands, g)
    second = [
        tape.gradient(gradient, [sources, g], h, tf.UnconnectedGradients.ZERO)
        for gradient, h in zip(first, directions, strict=True)
    ]
    return first, second


def assert_within_an_ulp(result, truth, label):
    got, truth = values(result) + 0j, np.asarray(truth) + 0j
    errors = error_of_larger(got, truth)
    if truth.any():
        assert np.count_nonzero(~np.isnan(errors)) > errors.size / 8, label
        assert np.nanmax(errors) <= 1, (label, np.nanargmax(errors), np.sum(errors > 1))
    else:
        assert not got.any(), label


@pytest.mark.parametrize("truth", [[0, 0], [0, 1]])
@pytest.mark.parametrize("wrong", [np.nan, np.inf])
def test_what_is_not_finite_is_never_within_an_ulp(wrong, truth):
    with pytest.raises(AssertionError):
        assert_within_an_ulp(bc.as_pair([wrong, truth[1]]), truth, "planted")


def tangent(first, h, j, operands, result):
    """The transpose of a gradient rule, from the rule at g = 1 and g = i."""
    ones = np.ones(len(h), complex if result == "pair" else float)
    along = [
        (np.conj(h) * first(unit * ones, *operands)[j]).real
        for unit in (1, 1j)[: ones.itemsize // 8]
    ]
    return join(*along) if result == "pair" else along[0]


def check_both_orders(name, outcome, operands, g, directions):
    first, second = outcome
    with np.errstate(all="ignore"):
        for j, h in enumerate(directions):
            assert_within_an_ulp(first[j], GRADIENTS[name](g, *operands)[j], f"first {j}")
            by_operand, by_incoming = second[j]
            for k, truth in enumerate(SECOND[name](g, h, j, *operands)):
                assert_within_an_ulp(by_operand[k], truth, f"second {j} by {k}")
            truth = tangent(GRADIENTS[name], h, j, operands, OPERATIONS[name].result)
            assert_within_an_ulp(by_incoming, truth, f"second {j} by the incoming gradient")


def test_every_differentiable_operation_has_a_reference():
    assert set(GRADIENTS) == set(SECOND) == set(DIFFERENTIABLE)


@modes_in_turn("name", DIFFERENTIABLE)
def test_both_orders_over_the_whole_range(name, mode):
    problem = draw_problem(name)
    operands, g, directions = tensors = tf.nest.map_structure(to_tensor, problem)
    function = OPERATIONS[name].function
    if mode == "saved_model":  # the tapes are outside, so the saved rules are what runs
        outcome = both_orders(in_mode(mode, function, *operands), operands, g, directions)
    else:
        outcome = run(mode, lambda *args: both_orders(function, *args), *tensors)
    check_both_orders(name, outcome, *problem)


@pytest.mark.parametrize("name", ["multiply", "exp"])
def test_both_orders_of_large_eager_calls(name, monkeypatch):
    monkeypatch.setattr(compiled, "MIN_ELEMENTS", 1)
    problem = draw_problem(name)
    outcome = both_orders(OPERATIONS[name].function, *tf.nest.map_structure(to_tensor, problem))
    check_both_orders(name, outcome, *problem)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_reference_agrees_with_finite_differences(name):
    rng, operation = np.random.default_rng(12), OPERATIONS[name]

    def draw(kind):
        x, y = rng.uniform(0.3, 1.2, (2, 8))
        return {"pair": x + 1j * y, "real": x, "bool": x > 0.7}[kind]

    operands, g = [draw(kind) for kind in operation.arguments], draw(operation.result)
    places = [place for place, kind in enumerate(operation.arguments) if kind != "bool"]

    def gradient(loss, place):
        def slope(unit):
            ends = [
                [x + unit * step if at == place else x for at, x in enumerate(operands)]
                for step in (1e-6, -1e-6)
            ]
            return unit * (loss(*ends[0]) - loss(*ends[1])).real / 2e-6

        return slope(1) + (slope(1j) if np.iscomplexobj(operands[place]) else 0)

    for j, place in enumerate(places):
        expected = gradient(lambda *z: np.conj(g) * REFERENCES[name].double(*z), place)
        np.testing.assert_allclose(GRADIENTS[name](g, *operands)[j], expected, atol=1e-6)
        h = draw(operation.arguments[place])
        for k, other in enumerate(places):
            expected = gradient(lambda *z, h=h, j=j: np.conj(h) * GRADIENTS[name](g, *z)[j], other)
            np.testing.assert_allclose(SECOND[name](g, h, j, *operands)[k], expected, atol=1e-6)
