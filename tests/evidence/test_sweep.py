"""The accuracy measure can fail, the sweep misses no input, and its record is about this code."""

import itertools

import mpmath
import numpy as np
import pytest
import tensorflow as tf

import bcomplex32 as bc
from bcomplex32._elementwise.formulas import real_functions
from bcomplex32.evidence.modes import compiled
from bcomplex32.evidence.numerics import accuracy, contract, sweep
from bcomplex32.evidence.numerics.accuracy import Tally
from bcomplex32.evidence.numerics.reference import from_bits, round_to_bits, true_values
from bcomplex32.evidence.numerics.sweep import graph_digest
from bcomplex32.evidence.numerics.twins import through_complex64
from bcomplex32.evidence.records import recorded
from bcomplex32.table import OPERATIONS


def as_bits(*rows):
    return round_to_bits(np.array(rows, np.float64).reshape(len(rows), -1))


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ((2, -0.0), {}),
        ((2 + 2**-6, -0.0), {"misrounded": 1, "worst_ulps": 1}),
        ((2 + 2**-5, -0.0), {"misrounded": 1, "over_one_ulp": 1, "worst_ulps": 2}),
        ((np.nan, -0.0), {"misrounded": 1, "over_one_ulp": 1, "spurious": 1}),
        ((np.inf, -0.0), {"misrounded": 1, "over_one_ulp": 1, "spurious": 1}),
        ((2, 0.0), {"wrong_zero_sign": 1}),
    ],
)
def test_each_kind_of_fault_is_counted(result, expected):
    assert accuracy.measure("sqrt", as_bits(4, -0.0), as_bits(*result))["ordinary"] == Tally(
        2, **expected
    )


def test_a_subnormal_may_be_read_exactly_or_as_zero_and_no_other_way():
    for root, holds in [(2.0**-65, True), (0.0, True), (2.0**-64, False)]:
        tallies = accuracy.measure("sqrt", as_bits(2.0**-130, 0), as_bits(root, 0))
        assert tallies["subnormal"].within_bound is holds


def test_only_the_smallest_results_may_be_flushed():
    assert accuracy.measure("real", as_bits(2.0**-126, 1), as_bits(0))["ordinary"].flushed == 1
    assert accuracy.measure("real", as_bits(2.0**-125, 1), as_bits(0))["ordinary"].over_one_ulp == 1


def test_the_reference_settles_ties_that_double_precision_cannot():
    def rounded(name, z):
        return from_bits(round_to_bits(true_values(name, [np.array([z])])[-1])).item()

    assert (rounded("abs2", 17 + 0j), rounded("abs2", 17 + 2**-60 * 1j)) == (288, 290)
    # 17 * 17 is a tie, and the next term has the sign of y*y - x*x.
    assert rounded("cos", 17 * 2**-50 + 17j * 2**-40) == -290 * 2**-90
    assert rounded("cos", 17 * 2**-40 + 17j * 2**-50) == -288 * 2**-90


@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_tables_hold_for_huge_angles(name):
    bits = np.arange(0x0080, 0x7F80, 7, dtype=np.uint16)
    with mpmath.workprec(200):
        truth = [float(getattr(mpmath, name)(x)) for x in from_bits(bits).tolist()]
    np.testing.assert_allclose(
        real_functions.table(getattr(tf, name)).numpy()[bits], truth, rtol=2**-24
    )


@pytest.mark.full
@pytest.mark.any_version
def test_blocks_cover_every_input_once():
    job = sweep.Job("exp", sweep.EVERY_INPUT, 2**32)
    sizes = []
    for block in (0, 1, job.blocks - 1):
        x, y = sweep.block_inputs(block).astype(np.int64)
        assert np.unique(x << 16 | y).size == sweep.BLOCK == np.unique(x).size * 2**16
        sizes.append(np.unique(x).tolist())
    assert sizes == [[*range(8)], [*range(8, 16)], [*range(2**16 - 8, 2**16)]]


@pytest.mark.full
def test_a_stopped_job_resumes_and_a_changed_formula_starts_afresh():
    job = sweep.Job("abs", "standard_normal", 3 * sweep.BLOCK)
    first, _, whole = sweep.advance(job, None)
    assert list(sweep.advance(job, first))[-1] == whole
    assert sweep.tallies_of(whole)["ordinary"].components == job.size
    assert next(sweep.advance(job, whole | {"formula": "older"})) == first


def plant(monkeypatch, name, function):
    function.__name__ = name
    monkeypatch.setitem(OPERATIONS, name, OPERATIONS[name]._replace(function=function))


def test_a_careless_formula_fails_the_sweep_and_the_check(monkeypatch, workload):
    before = sweep.fingerprint("abs")
    plant(monkeypatch, "abs", lambda z: tf.cast(tf.sqrt(bc.abs2(z, tf.float32)), tf.bfloat16))
    assert sweep.fingerprint("abs") != before
    job = sweep.Job("abs", sweep.EVERY_INPUT, 2**32)
    tallies = sweep.measure_block(job, job.blocks * 7 // 8, OPERATIONS["abs"].function)
    assert tallies["ordinary"].spurious and not job.holds(tallies)
    monkeypatch.setattr(contract, "PER_COMPONENT", ["abs"])
    assert contract.check_accuracy(workload, 0).status == "failed"


def test_the_digest_follows_the_values_and_nothing_else():
    def digest(function):
        return graph_digest(compiled(function).get_concrete_function(tf.TensorSpec([2])))

    def branch(x, factor=2.0, dtype=tf.float16):
        return tf.cond(x[0] > 0, lambda: tf.cast(x * factor - x, dtype), lambda: tf.cast(x, dtype))

    @tf.custom_gradient
    def disguised(x):
        tf.exp(x)
        with tf.name_scope("elsewhere"):
            return tf.function(branch, autograph=False)(tf.stop_gradient(x)), tf.sin

    assert digest(disguised) == digest(branch)
    others = [
        lambda x: branch(x, 3.0),
        lambda x: branch(x, dtype=tf.bfloat16),
        lambda x: x[::-1] - x,
        lambda x: x - x[::-1],
    ]
    assert len({digest(function) for function in [branch, *others]}) == 5


def test_a_conjugated_gradient_fails_the_check(monkeypatch, workload):
    @tf.custom_gradient
    def wrong_exp(z):
        return tf.exp(z), lambda g: g * tf.exp(z)

    plant(monkeypatch, "exp", through_complex64(wrong_exp))
    monkeypatch.setattr(contract, "DIFFERENTIABLE", ["exp"])
    assert contract.check_derivatives(workload, 0).status == "failed"


def test_the_recorded_sweep_is_whole_and_about_these_formulas():
    record = recorded("sweep")["jobs"]
    assert set(record) == {job.key for job in sweep.JOBS}
    for name, jobs in itertools.groupby(sorted(sweep.JOBS), lambda job: job.operation):
        formula = sweep.fingerprint(name)
        for job in jobs:
            done, tallies = record[job.key], sweep.tallies_of(record[job.key])
            assert done["formula"] == formula, f"{name} has changed: run ci/sweep.py {name}"
            planes = 2 if OPERATIONS[name].result == "pair" else 1
            assert sum(tallies.values(), Tally()).components == job.size * planes
            assert job.holds(tallies), job
