"""The type, the ways in and out, and the strict multiply."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf

import bcomplex32 as bc
from bcomplex32._core import compiled
from bcomplex32.evidence.numerics.accuracy import to_pairs
from bcomplex32.evidence.numerics.reference import from_bits, round_to_bits
from modes import bits, every_mode, in_mode, run, values

ALL_BITS = np.stack([np.arange(2**16), np.arange(2**16)[::-1]]).astype(np.uint16)


def ones(*shape):
    return tf.ones(shape, tf.bfloat16)


@pytest.mark.parametrize(
    "value",
    [
        1.5 - 2j,
        [1.5 - 2j],
        np.complex64(1.5 - 2j),
        np.array([[1.5 - 2j]], ">c16"),
        np.array([1.5 - 2j], ml_dtypes.bcomplex32),
        tf.constant(1.5 - 2j, tf.complex64),
        tf.Variable([1.5 - 2j]),
    ],
)
def test_as_pair_takes_complex_values(value):
    z = bc.as_pair(value)
    assert z.real.dtype == z.imag.dtype == tf.bfloat16
    assert z.shape == np.shape(value)
    assert z.numpy().dtype == np.complex64
    assert z.numpy().item() == 1.5 - 2j


@pytest.mark.parametrize(
    "value", [3, 3.0, np.int8(3), np.float16(3), tf.constant(3), tf.constant(3, tf.bfloat16)]
)
def test_as_pair_takes_real_values(value):
    np.testing.assert_array_equal(bits(bc.as_pair(value)), [0x4040, 0])


@every_mode
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_as_pair_rounds_once_beside_every_tie(mode, dtype):
    grid = from_bits(np.arange(0x7F81, dtype=np.uint16))
    grid[-1] = 2.0**128
    ties = ((grid[:-1] + grid[1:]) / 2).astype(dtype)
    around = np.r_[ties, np.nextafter(ties, dtype(0)), np.nextafter(ties, dtype(np.inf)), np.inf]
    around = around.astype(dtype)
    z = run(mode, bc.as_pair, tf.constant(around), tf.constant(-around))
    lower = np.arange(0x7F80)
    expected = np.r_[lower + lower % 2, lower, lower + 1, 0x7F80]
    np.testing.assert_array_equal(bits(z), [expected, expected | 0x8000])
    np.testing.assert_array_equal(round_to_bits(around.astype(np.float64)), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_large_array_is_rounded_by_xla_to_the_same_bits(monkeypatch, dtype):
    # Around each bfloat16 value and each tie, with subnormals and NaN payloads.
    words = np.arange(2**16, dtype=np.uint32)[:, None] << 16 | np.uint32([0, 1, 0x8000, 0x8001])
    with np.errstate(invalid="ignore"):
        large = words.view(np.float32).astype(dtype)
    monkeypatch.setattr(compiled, "programs", compiled.Cache(jit_compile=True))
    in_pieces = np.concatenate([bits(bc.as_pair(piece)) for piece in np.split(large, 2)], axis=1)
    assert not compiled.programs.traces
    np.testing.assert_array_equal(bits(bc.as_pair(large)), in_pieces)
    assert len(compiled.programs.traces) == 1


def test_python_numbers_round_once():
    assert complex(bc.as_pair((1 + 2**-8 + 2**-30) * (1 + 1j))) == 1.0078125 * (1 + 1j)


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16, tf.float32, tf.float64])
def test_conversions_are_differentiable(dtype):
    x, y = tf.constant([1.0], dtype), tf.constant([2.0], dtype)
    with tf.GradientTape() as tape:
        tape.watch([x, y])
        z = bc.to_complex64(bc.as_pair(bc.to_complex64(bc.as_pair(x, y))))
        loss = tf.math.real(z * (3 - 4j))
    assert [(g.dtype, float(g[0])) for g in tape.gradient(loss, [x, y])] == [(dtype, 3), (dtype, 4)]


def test_interleaving_is_differentiable():
    woven = tf.constant([[1, 2], [3, 4]], tf.bfloat16)
    with tf.GradientTape() as tape:
        tape.watch(woven)
        result = bc.to_interleaved(bc.from_interleaved(woven) * 1j)
    assert values(tape.gradient(result, woven, woven)).tolist() == [[2, -1], [4, -3]]


def test_host_conversions_keep_every_bit_pattern():
    (z,) = to_pairs(ALL_BITS)
    for converted in (z.numpy(), np.asarray(z), bc.to_complex64(z), bc.to_ml_dtypes(z)):
        np.testing.assert_array_equal(bits(bc.as_pair(converted)), ALL_BITS)
    assert bc.to_ml_dtypes(z).dtype == ml_dtypes.bcomplex32
    assert complex(bc.to_ml_dtypes(bc.as_pair(1 - 2j)).astype(np.complex64)) == 1 - 2j


@every_mode
def test_tensor_conversions_and_sign_changes_keep_every_bit_pattern(mode):
    (z,) = to_pairs(ALL_BITS)
    woven, negated, mirrored = run(mode, lambda z: [bc.to_interleaved(z), -z, bc.conj(z)], z)
    np.testing.assert_array_equal(bits(woven)[0], ALL_BITS.T)
    np.testing.assert_array_equal(bits(run(mode, bc.from_interleaved, woven)), ALL_BITS)
    np.testing.assert_array_equal(bits(negated), ALL_BITS ^ 0x8000)
    np.testing.assert_array_equal(bits(mirrored), ALL_BITS ^ np.uint16([[0], [0x8000]]))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: bc.as_pair("1+2j"), TypeError, "must hold numbers, not str"),
        (lambda: bc.as_pair(None), TypeError, "must hold numbers"),
        (lambda: bc.as_pair(1j, 2), TypeError, "real is complex"),
        (lambda: bc.as_pair([1.0] * 3, [1.0, 2.0]), ValueError, r"\(3,\) and \(2,\) do not"),
        (lambda: bc.as_pair(bc.Pair(ones(1), tf.ones(1))), TypeError, r"z\.imag must be bfloat16"),
        (lambda: bc.to_complex64(tf.ones(2)), TypeError, "must be a Pair"),
        (lambda: bc.from_interleaved(ones(2, 3)), ValueError, r"last axis of 2.*\(2, 3\)"),
        (lambda: bc.from_interleaved(ones()), ValueError, "last axis of 2"),
        (lambda: bc.exp(bc.Pair(ones(1), ones(3))), ValueError, r"z\.imag has shape \(3,\)"),
        (lambda: bc.as_pair([bc.as_pair(1j)] * 3), TypeError, r"join them with bc\.stack"),
        (lambda: bc.exp([[bc.as_pair(1j)]]), TypeError, r"join them with bc\.stack"),
        (lambda: bc.polar(1j, 0.0), TypeError, "magnitude must be real"),
        (lambda: bc.where([1], 1, 2), TypeError, "condition must be boolean"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()


PLANES = ["a_real", "a_imag", "b_real", "b_imag"]


@pytest.mark.parametrize("name", PLANES)
def test_strict_multiply_names_the_wrong_plane(name):
    good = dict.fromkeys(PLANES, ones(3))
    with pytest.raises(TypeError, match=f"{name} must be bfloat16, not float32"):
        bc.bcomplex32_mul(**good | {name: tf.ones(3)})
    with pytest.raises(ValueError, match=rf"(?=.*{name} has shape \(1,\))(?=.*\(3,\))"):
        bc.bcomplex32_mul(**good | {name: ones(1)})


@pytest.mark.parametrize("mode", ["graph", "xla", "saved_model"])
def test_strict_multiply_never_broadcasts_at_run_time(mode):
    planes = [ones(3)] * 4
    multiply = in_mode(mode, bc.bcomplex32_mul, *planes, dynamic=True)
    np.testing.assert_array_equal(values(multiply(*planes)), [2j] * 3)
    for place, name in enumerate(PLANES):
        message = "planes_must_have_equal_shapes" if mode == "xla" else rf"{name} has shape\] \[1\]"
        with pytest.raises(tf.errors.InvalidArgumentError, match=message):
            multiply(*planes[:place], ones(1), *planes[place + 1 :])


def test_strict_multiply_checks_unknown_ranks():
    multiply = tf.function(
        bc.bcomplex32_mul, input_signature=[tf.TensorSpec(None, tf.bfloat16)] * 4
    )
    assert multiply(*[ones(2, 3)] * 4).shape == (2, 3)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"b_imag has shape\] \[1 3\]"):
        multiply(ones(3), ones(3), ones(3), ones(1, 3))


def test_strict_multiply_under_xla_checks_sizes_that_depend_on_values():
    @tf.function(jit_compile=True)
    def square(x, length):
        return bc.bcomplex32_mul(x, x, x, x[:length])

    assert square(ones(3), tf.constant(3)).shape == (3,)
    with pytest.raises(tf.errors.InvalidArgumentError):
        square(ones(3), tf.constant(1))


def test_masks_under_xla_work_on_pairs_and_are_refused_by_the_strict_multiply():
    z, mask = bc.as_pair([1j, 2j, 3j]), tf.constant([False, True, False])
    assert values(run("xla", lambda z, mask: z[mask] * z[mask], z, mask)).tolist() == [-4]
    with pytest.raises(tf.errors.OpError, match="planes_must_have_equal_shapes"):
        run("xla", lambda z, mask: bc.bcomplex32_mul(*z, *z[mask]), z, mask)


@pytest.mark.parametrize("mode", ["graph", "xla"])
def test_a_pair_of_unequal_planes_is_refused_at_run_time(mode):
    z = bc.Pair(ones(1), ones(3))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"has shape|must_have_equal_shapes"):
        run(mode, bc.exp, z, dynamic=True)


@pytest.mark.any_version
@pytest.mark.full
def test_import_loads_neither_the_report_nor_its_libraries():
    # TensorFlow's own import pulls in Keras and through it whatever plotting is installed.
    code = """if True:
        import sys
        sys.modules.update(dict.fromkeys(["matplotlib", "IPython", "papermill", "mpmath"]))
        import bcomplex32
        print(sorted({"bcomplex32.evidence", "bcomplex32.report"} & set(sys.modules)))
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
