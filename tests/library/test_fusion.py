"""The loops that XLA makes on a CPU: what they store, what they join, and how they round."""

import functools
import re

import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf

import bcomplex32 as bc
from bcomplex32._core.internals import xla_buffers
from bcomplex32._core.precision import narrow_in_integers
from bcomplex32._core.target import CPU, building_for
from bcomplex32.evidence.benchmark.operations import CHAINS
from modes import in_mode, run, values

SPECTRA = {
    "rfft": lambda x: bc.rfft(x, 512),
    "halves": lambda x: bc.as_pair(x[:, :32], x[:, 32:]),
    "neighbours": lambda x: (z := bc.as_pair(x, x * x))[:, 1:] * z[:, :-1],
    "split": lambda x: bc.as_pair(*tf.split(tf.cast(x, tf.bfloat16), 2)),
}


def gradient_of(spectrum):
    def loss(x):
        z = spectrum(x)
        compressed = z * (bc.abs2(z, tf.float32) + 1e-8) ** -0.35
        return tf.reduce_mean(bc.abs2(compressed - 1j, tf.float32))

    return lambda x: bc.value_and_grad(loss)(x)[1][0]


@pytest.mark.parametrize("name", SPECTRA)
@pytest.mark.full
def test_no_loop_both_computes_and_joins_the_gradients(name):
    x = tf.constant(np.random.default_rng(0).normal(size=(16, 64)), tf.float32)
    gradient = gradient_of(SPECTRA[name])
    compiled = in_mode("xla", gradient, x)
    hlo = compiled.experimental_get_compiler_ir(x)(stage="optimized_hlo")
    costly = [loop for loop in re.findall(r"(?ms)^%fused.*?^}", hlo) if " power(" in loop]
    assert costly
    assert not any(
        len(re.findall(r" pad\(", loop)) > 1 or " concatenate(" in loop for loop in costly
    )
    expected = values(gradient(x))
    np.testing.assert_allclose(values(compiled(x)), expected, atol=2**-7 * abs(expected).max())


@pytest.mark.parametrize("length", [0, 1, 3])
def test_stored_gradients_of_any_length(length):
    step = bc.value_and_grad(lambda x: tf.reduce_sum(bc.abs2(bc.as_pair(x, 2 * x))))
    x = tf.range(length, dtype=tf.float32) + 1
    np.testing.assert_array_equal(values(run("xla", step, x, dynamic=True)[1][0]), 10 * x)


def test_a_ported_chain_stores_no_more_than_the_terms_of_its_loss():
    task = CHAINS["polynomial"]
    batch = task.operands(2**16)
    with tf.device("CPU:0"), building_for(CPU):
        _, temporary = xla_buffers(in_mode("xla", task.pair, *batch), *batch)
    assert temporary < 1.5 * 4 * 2**16


def test_a_chain_computes_no_product_more_than_twice():
    """XLA repeats a product that was rounded in integers in each loop that reads it."""

    def multiplications(count):
        z = bc.as_pair(np.full(2**14, 1 + 2j))
        with tf.device("CPU:0"), building_for(CPU):
            chain = in_mode("xla", lambda a: functools.reduce(bc.multiply, [a] * (count + 1)), z)
            return chain.experimental_get_compiler_ir(z)(stage="optimized_hlo").count(" multiply(")

    assert 0 < multiplications(6) <= 2 * 4 * 6


def test_rounding_in_integers_is_to_nearest_even():
    tails = np.uint32([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF])
    floats = (np.arange(2**16, dtype=np.uint32)[:, None] << 16 | tails).view(np.float32)
    found = run("xla", narrow_in_integers, tf.constant(floats)).numpy()
    with np.errstate(invalid="ignore"):
        expected = floats.astype(ml_dtypes.bfloat16)
    assert np.isnan(found[np.isnan(floats)].astype(np.float32)).all()
    np.testing.assert_array_equal(*(x.view("u2")[~np.isnan(floats)] for x in (found, expected)))


def test_xla_keeps_the_rounding_before_each_kind_of_sum():
    def real_total(z):
        return tf.reduce_sum(tf.math.real(z), -1)

    def totals(a, b):
        z = a + b
        return {
            "sum": bc.sum(z, axis=-1),
            "einsum": bc.einsum("ij->i", z),
            "real": tf.reduce_sum(bc.real(z, tf.float32), -1),
            "to_complex64": real_total(bc.to_complex64(z)),
            "port": bc.port(real_total)(z),
        }

    a, b = (bc.as_pair(*x) for x in np.random.default_rng(0).normal(size=(2, 2, 64, 1024)))
    for name, expected in totals(a, b).items():
        found = run("xla", lambda a, b, name=name: totals(a, b)[name], a, b)
        np.testing.assert_allclose(values(found), values(expected), atol=1e-4, err_msg=name)
