"""The audit as an instrument: each planted mistake fails, and its right port passes on any seed."""

from typing import NamedTuple

import numpy as np
import pytest
import tensorflow as tf

import bcomplex32 as bc
from bcomplex32.evidence.audit import audit

EAGER = "graph,xla,saved_model,timing"
SEEDS = [
    pytest.param(range(1), id="1 seed"),
    pytest.param(range(1, 20), id="19 more", marks=[pytest.mark.full, pytest.mark.any_version]),
]
WINDOW = np.float32(np.hanning(16))


class Case(NamedTuple):
    reference: object
    right: object
    wrong: object
    fails: str = "outputs"
    shape: tuple = (4, 16, 16)


def frozen(z):
    return bc.Pair(*map(tf.stop_gradient, z))


def complex64(real):
    return tf.cast(real, tf.complex64)


def running_sum_in_bf16(x):
    """A segment sum adds its rows one by one, in their own dtype."""
    ids = tf.zeros(x.shape[0], tf.int32)
    return bc.Pair(*(tf.math.unsorted_segment_sum(plane, ids, 1)[0] for plane in x))


def with_gradient(backward):
    """The identity on a Pair, with a gradient that someone wrote."""

    @tf.custom_gradient
    def planes(real, imag):
        return (tf.identity(real), tf.identity(imag)), backward

    return lambda z: bc.Pair(*planes(*z))


def one_element_of(z, index):
    return tf.reshape(tf.range(np.prod(z.shape)) == index, z.shape)


def power(x):
    return bc.abs2(x, tf.float32)


CASES = {
    "a lost conjugate": Case(
        lambda x, h: x * tf.math.conj(h), lambda x, h: x * bc.conj(h), lambda x, h: x * h
    ),
    "the other operand conjugated": Case(
        lambda x, h: tf.reduce_sum(tf.math.conj(x) * h),
        lambda x, h: bc.sum(bc.conj(x) * h),
        lambda x, h: bc.sum(x * bc.conj(h)),
    ),
    "swapped planes": Case(
        lambda x: x * 1j, lambda x: bc.Pair(-x.imag, x.real), lambda x: bc.Pair(x.imag, x.real)
    ),
    "a product plane by plane": Case(
        lambda x, h: x * h,
        lambda x, h: x * h,
        lambda x, h: bc.Pair(x.real * h.real, x.imag * h.imag),
    ),
    "a dropped imaginary part": Case(
        lambda x: tf.exp(x), lambda x: bc.exp(x), lambda x: bc.real(bc.exp(x))
    ),
    "an FFT's norm": Case(
        lambda x: tf.signal.fft(x) / 4, lambda x: bc.fft(x) / 4, lambda x: bc.fft(x) / 16
    ),
    "an FFT's axis": Case(
        lambda x: tf.signal.fft(x),
        lambda x: bc.fft(x),
        lambda x: bc.transpose(bc.fft(bc.transpose(x, [0, 2, 1])), [0, 2, 1]),
    ),
    "an FFT's direction": Case(
        lambda x: tf.signal.ifft(x), lambda x: bc.ifft(x), lambda x: bc.fft(x) / 16
    ),
    "fftshift for ifftshift": Case(
        lambda x: tf.signal.ifftshift(x, -1),
        lambda x: bc.port(tf.signal.ifftshift)(x, -1),
        lambda x: bc.port(tf.signal.fftshift)(x, -1),
        shape=(4, 15),
    ),
    "a periodic window for a symmetric one": Case(
        lambda x: tf.signal.fft(x * complex64(WINDOW)),
        lambda x: bc.fft(x * WINDOW),
        lambda x: bc.fft(x * tf.signal.hann_window(16)),
    ),
    "a sum in bf16": Case(
        lambda x: tf.reduce_sum(x * tf.math.conj(x), 0),
        lambda x: bc.sum(x * bc.conj(x), 0),
        lambda x: running_sum_in_bf16(x * bc.conj(x)),
        shape=(2000, 8),
    ),
    "a mean over n - 1": Case(
        lambda x: tf.reduce_mean(x, -1),
        lambda x: bc.mean(x, -1),
        lambda x: bc.sum(x, -1) / 15,
    ),
    "a transpose for an adjoint": Case(
        lambda x, h: tf.matmul(x, h, adjoint_b=True),
        lambda x, h: bc.matmul(x, bc.conj(bc.transpose(h, [0, 2, 1]))),
        lambda x, h: bc.matmul(x, bc.transpose(h, [0, 2, 1])),
    ),
    "a square for a power": Case(
        lambda x: tf.reduce_mean(tf.abs(x) ** 2),
        lambda x: tf.reduce_mean(power(x)),
        lambda x: tf.reduce_mean(tf.cast(bc.real(x * x), tf.float32)),
    ),
    "a lost regulariser": Case(
        lambda x, h: x * tf.math.conj(h) / complex64(tf.abs(h) ** 2 + 0.01),
        lambda x, h: x * bc.conj(h) / (power(h) + 0.01),
        lambda x, h: x / h,
    ),
    "a phase in bf16": Case(
        lambda x: x * tf.exp(1j * complex64(tf.range(256.0) * 0.7)),
        lambda x: x * bc.as_pair(np.exp(0.7j * np.arange(256))),
        lambda x: x * bc.exp(bc.as_pair(0.7j * np.arange(256))),
        shape=(2, 256),
    ),
    "atan for atan2": Case(
        lambda x, h: tf.math.angle(x * h),
        bc.port(lambda x, h: tf.math.angle(x * h)),
        lambda x, h: tf.atan(tf.cast((x * h).imag, tf.float32) / tf.cast((x * h).real, tf.float32)),
    ),
    "ReLU on the planes for modReLU": Case(
        lambda x: tf.sign(x) * complex64(tf.nn.relu(tf.abs(x) - 1)),
        lambda x: x * tf.nn.relu(1 - tf.math.rsqrt(power(x))),
        lambda x: bc.Pair(*map(tf.nn.relu, x)),
    ),
    "a slice that is off by one": Case(
        lambda x: x[..., 2:] - x[..., :-2],
        lambda x: x[..., 2:] - x[..., :-2],
        lambda x: x[..., 1:-1] - x[..., :-2],
    ),
    "0 where -inf masks": Case(
        lambda x: tf.where(tf.abs(x) > 1, tf.abs(x), -np.inf),
        lambda x: tf.where(power(x) > 1, tf.sqrt(power(x)), -np.inf),
        lambda x: tf.where(power(x) > 1, tf.sqrt(power(x)), 0.0),
    ),
    "a mask's threshold on the power": Case(
        lambda x: x[tf.abs(x) > 1.5], lambda x: x[power(x) > 2.25], lambda x: x[power(x) > 1.5]
    ),
    "a lost stop_gradient": Case(
        lambda x, t: x - tf.stop_gradient(t),
        lambda x, t: x - frozen(t),
        lambda x, t: x - t,
        "gradients",
    ),
    "a stop_gradient too many": Case(
        lambda x, h: x * h + h, lambda x, h: x * h + h, lambda x, h: x * frozen(h) + h, "gradients"
    ),
    "a conjugated gradient": Case(
        lambda x: x * 2,
        lambda x: with_gradient(lambda real, imag: (real, imag))(x) * 2,
        lambda x: with_gradient(lambda real, imag: (real, -imag))(x) * 2,
        "gradients",
    ),
    "a NaN gradient at the origin": Case(
        lambda x: tf.abs(x * complex64(WINDOW)),
        lambda x: bc.abs(x * WINDOW),
        lambda x: tf.sqrt(power(x * WINDOW)),
        "gradients",
    ),
    "one element of a million": Case(
        lambda x: x + 3,
        lambda x: x + 3,
        lambda x: bc.where(one_element_of(x, 765_432), 0, x + 3),
        shape=(1000, 1000),
    ),
}


@pytest.mark.parametrize("seeds", SEEDS)
@pytest.mark.parametrize("mistake", CASES)
def test_the_mistake_fails_and_the_right_port_passes(mistake, seeds):
    reference, right, wrong, fails, shape = CASES[mistake]
    is_slow = np.prod(shape) > 10**4
    for seed in seeds[:1] if is_slow else seeds:
        options = {"skip": EAGER, "shape": shape, "seed": seed}
        audit(right, reference, **options).require()
        result = audit(wrong, reference, **options)
        assert result.checks[f"audit_{fails}"].status == "failed", (seed, result)
        assert "(caused by the inputs' rounding)" not in str(result)


def test_what_is_below_the_audits_sight_needs_a_higher_mark():
    assert audit(lambda x: x * 1.01, lambda x: x, skip=EAGER).passed
    assert not audit(lambda x: x * 1.02, lambda x: x, skip=EAGER).passed
    assert not audit(lambda x: x * 1.01, lambda x: x, skip=EAGER, min_snr=45).passed
