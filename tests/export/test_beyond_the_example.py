"""A file stays right on inputs unlike its example, when it is fed by index, and in float16.

The cases share one file for each runtime, because a conversion takes seconds.
"""

from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
import pytest
import tensorflow as tf
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.cpu_options import CpuOptions
from ai_edge_litert.interpreter import Interpreter
from ai_edge_litert.options import Options
from onnx.reference import ReferenceEvaluator
from onnxruntime.transformers.float16 import convert_float_to_float16

import bcomplex32 as bc
from bcomplex32._exporting.export import TARGETS
from bcomplex32._exporting.signature import interleave
from bcomplex32.evidence.numerics.distance import decibels

RNG = np.random.default_rng(0)
X = np.float32(RNG.normal(size=(8, 64)))
Z, W = np.complex64(RNG.normal(size=(2, 256, 2)) @ [1, 1j])
FORCE_FP16 = 4  # a flag of XNNPACK's


def size(x):
    return tf.abs(tf.signal.rfft(x))


# With the gain at which a runtime's own op is wrong.
OF_SIGNALS = {
    "softplus": (lambda x: tf.nn.softplus(size(x)), 10),
    "log_sigmoid": (lambda x: tf.math.log_sigmoid(-size(x)), 10),
    "normalised": (lambda x: x / tf.sqrt(tf.reduce_sum(x * x, -1, True)), 1e-8),
    "log_erfc": (lambda x: tf.math.log(0.5 * tf.math.erfc(0.1 * size(x))), 3),
    "log_of_sigmoid": (lambda x: tf.math.log(tf.sigmoid(-0.25 * size(x))), 10),
    "wrapped": (lambda x: x % (2 * np.pi), 1e7),
    "conjugate_phase": (lambda x: tf.math.angle(tf.math.conj(tf.signal.rfft(x))), -1),
}
POLAR = {
    "size": lambda z, w: tf.abs(z),
    "angle": lambda z, w: tf.math.angle(z),
    "sign": lambda z, w: tf.raw_ops.Sign(x=z),
    "quotient": lambda z, w: z / w,
    "over_size": lambda z, w: z / tf.cast(tf.abs(w), z.dtype),
}
# Each decides the sign of a zero, and with it the side of a cut.
SIGNED = {
    "negative": lambda z, w: -z,
    "conjugate": lambda z, w: tf.math.conj(z),
    "chosen": lambda z, w: tf.where(tf.math.real(w) > 0, z, w),
    "masked": lambda z, w: tf.where(tf.math.real(w) > 0, z, -1),
    "product": lambda z, w: z * w,
    "turned": lambda z, w: z * 1j,
    "scaled": lambda z, w: z * tf.cast(tf.math.real(w), z.dtype),
    "difference": lambda z, w: z - w,
    "shifted": lambda z, w: z + -1,
    "real_negated": lambda z, w: -tf.cast(tf.math.real(z), z.dtype),
    "real_conjugate": lambda z, w: tf.math.conj(tf.cast(tf.math.real(z), z.dtype)),
    "constant": lambda z, w: z + tf.constant(complex(-1, -0.0), z.dtype),
    "phasor": lambda z, w: -tf.exp(tf.complex(0.0, tf.math.imag(z))),
}


class Step(NamedTuple):
    state: tf.Tensor
    counts: list


def model(x, planes):
    z, w = planes["z"], planes["w"]
    return {
        **{name: case(x) for name, (case, _) in OF_SIGNALS.items()},
        **{name: case(z, w) for name, case in (POLAR | SIGNED).items()},
        "root": tf.sqrt(z),
        "step": Step(x, [x[0, : n + 1] for n in range(12)]),
    }


@pytest.fixture(scope="module", params=TARGETS)
def written(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("beyond") / f"model{request.param}"
    return bc.export(model, path, (X, {"z": Z, "w": W}))


def inputs(x=X, z=Z, w=W):
    planes = (interleave(np.resize(np.complex64(values), Z.shape)) for values in (z, w))
    return dict(zip(["x", "planes_z", "planes_w"], [np.float32(x), *planes], strict=True))


def run(written, **values):
    return TARGETS[written.path.suffix].load(written.path)(inputs(**values))


def run_in_float16(written, **values):
    """ONNX Runtime has few float16 kernels for a CPU, so ONNX's own evaluator stands in."""
    if written.path.suffix == ".onnx":
        narrow = onnx.load(written.path)
        for weight in narrow.graph.initializer:  # or the tool would clamp those that do not fit
            if weight.data_type == onnx.TensorProto.FLOAT:
                with np.errstate(over="ignore"):
                    rounded = np.float32(np.float16(onnx.numpy_helper.to_array(weight)))
                weight.CopyFrom(onnx.numpy_helper.from_array(np.asarray(rounded), weight.name))
        narrow = convert_float_to_float16(narrow, op_block_list=[])
        halves = {name: np.float16(x) for name, x in inputs(**values).items()}
        with np.errstate(all="ignore"):
            found = ReferenceEvaluator(narrow).run(None, halves)
        return dict(zip(written.outputs, map(np.float32, found), strict=True))
    options = Options(cpu_options=CpuOptions(xnnpack_flags=FORCE_FP16))
    compiled = CompiledModel.from_file(str(written.path), options=options)
    given, found = compiled.create_input_buffers(0), compiled.create_output_buffers(0)
    for buffer, x in zip(given, inputs(**values).values(), strict=True):
        buffer.write(x)
    compiled.run_by_index(0, given, found)
    return {
        name: buffer.read(np.prod(shape), np.float32).reshape(shape)
        for buffer, (name, shape) in zip(found, written.outputs.items(), strict=True)
    }


def polar(z, w):
    z, w = np.complex128(z), np.complex128(w)
    sign = z / np.where(z == 0, 1, abs(z))
    values = abs(z), np.angle(z), sign, z / w, z / abs(w)
    return dict(zip(POLAR, map(interleave, values), strict=True))


@pytest.mark.parametrize("name", OF_SIGNALS)
def test_louder_quieter_and_negated_signals(written, name):
    case, gain = OF_SIGNALS[name]
    truth = case(tf.constant(X * gain))
    assert np.isfinite(truth).all()
    np.testing.assert_allclose(run(written, x=X * gain)[name], truth, rtol=1e-4, atol=1e-5)


def test_inputs_and_outputs_keep_their_order(written):
    names = [*OF_SIGNALS, *POLAR, *SIGNED, "root", "step_state"]
    names += [f"step_counts_{n}" for n in range(12)]
    assert (list(written.inputs), list(written.outputs)) == (list(inputs()), names)
    if written.path.suffix == ".onnx":
        session = onnxruntime.InferenceSession(written.path)
        given = zip(session.get_inputs(), inputs().values(), strict=True)
        found = session.run(None, {detail.name: x for detail, x in given})
    else:
        lite = Interpreter(str(written.path))
        lite.allocate_tensors()
        for detail, x in zip(lite.get_input_details(), inputs().values(), strict=True):
            lite.set_tensor(detail["index"], x)
        lite.invoke()
        found = [lite.get_tensor(detail["index"]) for detail in lite.get_output_details()]
    by_name = run(written)
    for name, values in zip(names, found, strict=True):
        np.testing.assert_array_equal(values, by_name[name])


PARTS = np.float32([[x, y] for x in (0.0, -0.0, 2, -2) for y in (0.0, -0.0, 1, -1)])
ON_AXES = [x.ravel() for x in np.meshgrid(*[PARTS.view(np.complex64)[:, 0]] * 2)]


def with_other_signs(found):
    truths = {name: case(*map(tf.constant, ON_AXES)) for name, case in SIGNED.items()}
    signs = {name: np.signbit(interleave(truth)) for name, truth in truths.items()}
    return [name for name in SIGNED if (np.signbit(found[name]) != signs[name]).any()]


def test_a_value_on_a_cut_stays_on_its_side(written):
    z, w = ON_AXES
    found = run(written, z=z, w=w)
    np.testing.assert_allclose(found["angle"], np.angle(z), atol=1e-6)
    np.testing.assert_allclose(found["root"], interleave(np.sqrt(z)), atol=1e-6)
    assert not with_other_signs(found)


@pytest.mark.full
@pytest.mark.parametrize("suffix", TARGETS)
def test_zeros_keep_their_signs_with_a_dynamic_shape(tmp_path, suffix):
    def signed(z, w):
        return {name: case(z, w) for name, case in SIGNED.items()}

    path = bc.export(signed, tmp_path / f"signed{suffix}", (Z, W), dynamic_axes=[0]).path
    given = dict(zip("zw", map(interleave, ON_AXES), strict=True))
    assert not with_other_signs(TARGETS[suffix].load(path)(given))


@pytest.mark.parametrize("gain", [1e-30, 1e-20, 1e20, 1e37])
def test_float32_keeps_its_range(written, gain):
    z, w = Z * np.float32(gain), W * np.float32(gain)
    found = run(written, z=z, w=w)
    for name, truth in polar(z, w).items():
        assert decibels(np.float64(found[name]), truth) > 125, name


def test_a_size_keeps_an_infinity_or_a_nan_of_either_part(written):
    parts = np.float32([[x, y] for x in (0, 2, np.inf, np.nan) for y in (0, -2, -np.inf, np.nan)])
    found = run(written, z=parts.view(np.complex64))["size"][: len(parts)]
    np.testing.assert_allclose(found, np.sqrt(np.square(parts).sum(-1)), rtol=1e-6)


@pytest.mark.parametrize("gain", [1e-5, 1e-3, 1, 1e4])
def test_float16_execution(written, gain):
    """Sizes under 6e-5 are subnormal there, and have fewer digits."""
    z, w = (np.float16(interleave(x * gain)) @ np.array([1, 1j]) for x in (Z, W + np.sign(W)))
    z[:8] = 0
    found = run_in_float16(written, x=0 * X, z=z, w=w)
    ratios = {name: decibels(found[name], truth) for name, truth in polar(z, w).items()}
    least, least_size = (65, 70) if gain > 1e-4 else (45, 55)
    assert min(ratios.values()) > least and least_size < ratios["size"] < 90  # float32 gives 140
    names = {*OF_SIGNALS, *POLAR, "root"} - {"normalised"}  # which is 0 / 0 on silence
    assert not [name for name in names if np.isnan(found[name]).any()]
