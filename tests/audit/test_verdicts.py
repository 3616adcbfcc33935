"""Verdicts that one run, or a comparison of finite outputs alone, would get wrong."""

import numpy as np
import pytest
import tensorflow as tf

import bcomplex32 as bc
from bcomplex32.evidence.audit import audit
from bcomplex32.evidence.records import RequestError

EAGER = "graph,xla,saved_model,timing"


def noise(shape, seed=0):
    return np.random.default_rng(seed).standard_normal((*shape, 2)) @ [1, 1j]


def arrays(result, kind):
    return result.checks[f"audit_{kind}"].details["arrays"]


def summary(result, kind):
    return result.checks[f"audit_{kind}"].summary


def mod_relu(x):
    return tf.sign(x) * tf.cast(tf.nn.relu(tf.abs(x) - 1), tf.complex64)


def test_a_variables_gradient_that_is_summed_in_bf16_fails():
    table = tf.Variable([[1.0, 2, 3, 4], [4, 3, 2, 1]], name="table")

    def reference(at):
        return tf.reduce_sum(tf.abs(tf.gather(tf.complex(table[0], table[1]), at)))

    def port(at):
        planes = (tf.gather(plane, at) for plane in tf.unstack(tf.cast(table, tf.bfloat16)))
        return tf.reduce_sum(tf.sqrt(bc.abs2(bc.Pair(*planes), tf.float32)))

    data = {"at": np.arange(40_000) % 4}
    result = audit(port, reference, data, skip=EAGER)
    assert result.checks["audit_outputs"].status == "passed"
    assert summary(result, "gradients").startswith("Found: gradient of variable table has ")
    audit(None, reference, data, skip=EAGER).require()


@pytest.mark.parametrize(("frozen", "other"), [("port", "reference"), ("reference", "port")])
def test_a_variable_that_only_one_side_trains_fails(frozen, other):
    gain = tf.Variable(2.0, name="gain")
    functions = {
        frozen: lambda x: x * tf.stop_gradient(gain),
        other: lambda x: x * gain,
    }
    result = audit(**functions, data={"x": np.float32([1, 2])}, skip=EAGER)
    assert f"the {frozen} gives no gradient of variable gain." in summary(result, "gradients")


def test_variables_are_matched_by_their_values_and_two_planes_stand_for_a_complex_one():
    taps = np.complex64(noise([16]))
    whole, bias = tf.Variable(taps, name="taps"), tf.Variable(0.5, name="bias")
    offset, imag, real = map(tf.Variable, (0.5, taps.imag, taps.real))

    def reference(x):
        return x * whole + tf.complex(bias, 0.0)

    def port(x):
        return x * bc.Pair(*(tf.cast(plane, tf.bfloat16) for plane in (real, imag))) + offset

    result = audit(port, reference, skip=EAGER).require()
    assert set(arrays(result, "gradients")) == {
        f"gradient of {name}" for name in ("x", "variable taps", "variable bias")
    }
    offset.assign(1.5)
    assert "Only the reference trains the values of variable bias" in summary(
        audit(port, reference, skip=EAGER), "outputs"
    )


@pytest.mark.parametrize(
    ("port", "reference", "skip"),
    [
        (lambda x: x * float("nan"), None, "xla,saved_model,timing"),
        (lambda x: x * 0, None, "xla,saved_model,timing"),
        (lambda x: x * float("nan"), lambda x: x * float("nan"), EAGER),
        (lambda x: x[:0], lambda x: x[:0], EAGER),
        (lambda x: x * 2, None, EAGER),
    ],
    ids=["NaN", "zeros", "NaN on both sides", "empty", "every mode skipped"],
)
def test_nothing_compared_is_inconclusive(port, reference, skip):
    assert audit(port, reference, skip=skip).status == "inconclusive"


@pytest.mark.parametrize("with_variable", [False, True])
def test_a_saved_model_with_no_function_is_inconclusive(tmp_path, with_variable):
    module = tf.Module()
    module.weights = tf.Variable(1.0) if with_variable else None
    tf.saved_model.save(module, str(tmp_path))
    assert audit(tmp_path).status == "inconclusive"


@pytest.mark.parametrize("ours", [0.0, np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("true", [0.0, np.nan, -np.inf])
def test_infinities_and_nans_must_be_the_same_on_both_sides(ours, true):
    def masked(fill):
        return lambda x: tf.where(x > 1, x, fill)

    result = audit(masked(ours), masked(true), {"x": np.float32([1, 2, 3])}, skip=EAGER)
    assert result.status == ("passed" if str(ours) == str(true) else "failed")


@pytest.mark.parametrize(
    ("port", "gap", "cause"),
    [
        (lambda x, h: h - x, 0.05, "(caused by the port's arithmetic"),
        (lambda x, h: x - h, 0.05, "(caused by the inputs' rounding)"),
        (lambda x, h: (x - h) * 1.03, 0.005, "rounding, and less by the port's arithmetic)"),
    ],
)
def test_the_explanation_blames_the_larger_error(port, gap, cause):
    x = noise([8, 64])
    data = {"x": x, "h": x + gap * noise([8, 64], 1)}
    result = audit(
        lambda x, h: port(x, h) * bc.abs(port(x, h)),
        lambda x, h: (x - h) * tf.cast(tf.abs(x - h), tf.complex64),
        data,
        skip=EAGER,
    )
    assert arrays(result, "gradients")["gradient of x"]["inputs_alone"]["snr_db"] < 35
    assert cause in summary(result, "outputs") and cause in summary(result, "gradients")


@pytest.mark.any_version
@pytest.mark.parametrize("seeds", [range(25), range(25, 200)])
@pytest.mark.full
def test_a_gradient_whose_sum_cancels_does_not_fail_by_luck(seeds):
    def reference(x, g):
        return x * tf.cast(g, tf.complex64)

    for seed in seeds:
        data = {"x": noise([4, 32], seed), "g": np.float32(0.7)}
        audit(lambda x, g: x * g, reference, data, skip=EAGER, seed=seed).require()


@pytest.mark.parametrize("shape", [(2, 3, 16), (32,)])
@pytest.mark.full
def test_a_mask_passes_under_xla_backward(shape):
    def port(x):
        return x[bc.real(x) > 0], x[x.real[..., 0] > 0] if shape[1:] else x

    def reference(x):
        return x[tf.math.real(x) > 0], x[tf.math.real(x)[..., 0] > 0] if shape[1:] else x

    result = audit(port, reference, shape=shape, skip="timing").require()
    assert result.checks["audit_modes"].details["modes"]["xla"]["status"] == "passed"


def test_a_mode_that_cannot_run_the_reference_either_does_not_count():
    def no_xla(x):
        return x * tf.strings.to_number(tf.strings.as_string(tf.stop_gradient(x)))

    options = {"data": {"x": np.float32([1, 2])}, "skip": "saved_model,timing"}
    result = audit(no_xla, no_xla, **options).require()
    assert result.checks["audit_hlo"].status == "not run"
    assert "cannot run in XLA mode either" in summary(result, "modes")
    assert "XLA mode cannot run" in summary(audit(no_xla, lambda x: x, **options), "modes")


@pytest.mark.parametrize("rows", [32, 2048], ids=["a few", "so many that any step crosses it"])
def test_a_gradient_across_a_jump_is_judged_on_equal_inputs(rows):
    data = {"x": noise([rows, 256]) / 2**0.5}
    result = audit(None, mod_relu, data, skip=EAGER).require()
    found = arrays(result, "gradients")["gradient of x"]
    assert found["jumps"] and found["snr_db"] < 35 < found["arithmetic_alone"]["snr_db"]
    assert f"with it, {found['snr_db']:.1f} dB are left" in result.answer().lines[0]
    assert not audit(bc.port(lambda x: mod_relu(x * 1.03)), mod_relu, data, skip=EAGER)


@pytest.mark.parametrize(
    "reference",
    [
        lambda x: tf.where(tf.abs(x) > 1, x, 0),
        lambda x: x[tf.abs(x) > 1],
        lambda x: tf.argmax(tf.abs(x), -1),
    ],
    ids=["threshold", "mask", "argmax"],
)
def test_an_output_across_a_jump_fails_on_data_but_not_by_the_luck_of_a_seed(reference):
    for seed in range(4):
        audit(None, reference, shape=(128, 8), seed=seed, skip=EAGER).require()
    result = audit(None, reference, {"x": np.complex64([[1, 1.001, 0.5], [0, 2, 0]])}, skip=EAGER)
    assert result.checks["audit_outputs"].status == "failed"
    assert "rounding" in summary(result, "outputs")


def test_a_smooth_function_that_magnifies_rounding_is_not_taken_for_a_jump():
    result = audit(None, lambda x: tf.exp(50j * tf.cast(tf.abs(x), tf.complex64)), skip=EAGER)
    assert all(
        "caused by the inputs' rounding)" in summary(result, k) for k in ("outputs", "gradients")
    )


def test_a_random_reference_is_refused_and_the_port_is_not_blamed():
    with pytest.raises(RequestError, match="other results each time"):
        audit(None, lambda x: x + tf.cast(tf.random.normal([16]), tf.complex64), skip=EAGER)
