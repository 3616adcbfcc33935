"""Each check passes on the real pair path, and a planted fault turns it red."""

import numpy as np
import pytest
import tensorflow as tf

import bcomplex32 as bc
from bcomplex32.evidence.multiply import graphs, suite
from bcomplex32.evidence.multiply.agreement import check_gradients, check_values, compare_bits
from bcomplex32.evidence.multiply.graphs import check_graphdef, check_saved_model, check_xla
from bcomplex32.evidence.multiply.placement import check_fused_rounding
from bcomplex32.evidence.multiply.storage import check_storage
from bcomplex32.evidence.records import Check, merge, to_json, verdict
from bcomplex32.evidence.setup.workload import GRADIENTS, MODES, pair_step, seeded_spectra

MULTIPLY = bc.bcomplex32_mul


def unguarded(*planes, dtype=tf.bfloat16):
    ar, ai, br, bi = (tf.cast(plane, tf.float32) for plane in planes)
    return bc.Pair(tf.cast(ar * br - ai * bi, dtype), tf.cast(ar * bi + ai * br, dtype))


def detour(plane, dtype=tf.complex64):
    """The same bits, by way of a complex dtype."""
    wide = tf.cast(plane, dtype.real_dtype)
    return tf.cast(tf.math.real(tf.complex(wide, wide)), tf.bfloat16)


def complex64_fallback(first, *others):
    return MULTIPLY(detour(first), *others)


def complex128_fallback(first, *others):
    return MULTIPLY(detour(first, tf.complex128), *others)


def nested_fallback(first, *others):
    return MULTIPLY(tf.function(detour, autograph=False)(first), *others)


def gradient_fallback(first, *others):
    return MULTIPLY(tf.custom_gradient(lambda x: (tf.identity(x), detour))(first), *others)


def wrong_sign(ar, ai, br, bi):
    return MULTIPLY(ar, ai, br, -bi)


def three_roundings(ar, ai, br, bi):
    return bc.Pair(ar * br - ai * bi, ar * bi + ai * br)


def wrong_gradient(first, *others):
    return MULTIPLY(tf.custom_gradient(lambda x: (tf.identity(x), tf.negative))(first), *others)


def test_the_record_of_a_sound_run(cli):
    status, record, _ = cli("evidence")
    environment, checks = record["environment"], record["checks"]
    assert status == 0
    assert list(checks) == [check.__name__.removeprefix("check_") for check in suite.CHECKS]
    assert environment["tensorflow"] == tf.__version__
    assert environment["complex_dtypes"] == ["DT_COMPLEX64", "DT_COMPLEX128"]
    assert environment["device_used"] in environment["visible_devices"]
    assert checks["gpu"]["status"] == (
        "not run" if "CPU" in environment["device_used"] else "passed"
    )

    for mode in MODES:
        outputs = checks["values"]["details"]["modes"][mode]
        outputs |= checks["gradients"]["details"]["modes"][mode]
        assert {(c["differing"], c["max_error"]) for c in outputs.values()} == {(0, 0)}
        assert [c["finite_nonzero"] for c in outputs.values()] == [96, 96, 1, 96, 96, 96, 96]
        assert {outputs[name]["dtype"] for name in GRADIENTS} == {"bfloat16"}
    assert "may differ" not in checks["values"]["summary"]
    assert checks["graphdef"]["details"]["oracle"]
    assert set(checks["saved_model"]["details"]["differing"]) == {
        "real",
        "imag",
        "loss",
        *GRADIENTS,
    }
    assert "[1 1 3]" in checks["saved_model"]["details"]["mismatch_refusal"]


@pytest.mark.parametrize(
    ("fault", "red"),
    [
        pytest.param(complex64_fallback, {"graphdef", "xla"}, marks=pytest.mark.full),
        pytest.param(complex128_fallback, {"graphdef", "xla"}, marks=pytest.mark.full),
        pytest.param(nested_fallback, {"graphdef", "xla"}, marks=pytest.mark.full),
        (gradient_fallback, {"graphdef", "xla"}),
        (wrong_sign, {"values", "gradients"}),
        (three_roundings, {"values", "gradients", "xla"}),  # it has no shape guard either
        (wrong_gradient, {"gradients"}),
    ],
)
def test_a_planted_fault_gives_status_1(cli, monkeypatch, fault, red):
    monkeypatch.setattr(bc, "bcomplex32_mul", fault)
    monkeypatch.setattr(suite, "CHECKS", (check_values, check_gradients, check_graphdef, check_xla))
    status, record, _ = cli("evidence")
    failed = {name: c for name, c in record["checks"].items() if c["status"] == "failed"}
    assert (status, set(failed)) == (1, red)
    assert all(check["summary"].startswith("Found") for check in failed.values())


def test_a_blind_scan_fails_on_the_oracle(workload, monkeypatch):
    monkeypatch.setattr(graphs, "scan_graphdef", lambda _: [])
    monkeypatch.setattr(graphs, "count_hlo_types", lambda _: {"bf16": 1, "c64": 0, "c128": 0})
    for check in (check_graphdef(workload), check_xla(workload)):
        assert check.status == "failed"
        assert "missed" in check.summary


def test_a_missing_shape_guard_is_noticed(make_workload, monkeypatch):
    monkeypatch.setattr(bc, "bcomplex32_mul", unguarded)
    assert "did not refuse" in check_saved_model(make_workload()).summary
    assert "broadcast" in check_xla(make_workload()).summary


def test_a_model_that_reloads_differently_is_noticed(make_workload, monkeypatch):
    save = tf.saved_model.save

    def save_another(module, directory, signatures):
        def swapped(a, b, c, d):
            return pair_step(b, a, c, d)

        other = tf.function(swapped, signatures.structured_input_signature[0], autograph=False)
        save(module, directory, signatures=other)

    monkeypatch.setattr(tf.saved_model, "save", save_another)
    assert "real changed on reloading" in check_saved_model(make_workload()).summary


def test_a_dropped_rounding_is_noticed(workload, monkeypatch):
    dtypes = iter([tf.float32, tf.bfloat16])
    monkeypatch.setattr(bc, "bcomplex32_mul", lambda *p: unguarded(*p, dtype=next(dtypes)))
    check = check_fused_rounding(workload)
    assert check.status == "failed"
    assert check.details["differing_from_dropped"] < check.details["differing_from_kept"]


def test_rounding_twice_is_noticed(workload, monkeypatch):
    as_pair = bc.as_pair
    assert workload.planes  # cached before the fault is planted

    def through_float32(*values):
        return as_pair(*(v.astype(np.float32) if v.dtype == np.float64 else v for v in values))

    monkeypatch.setattr(bc, "as_pair", through_float32)
    assert "rounded the wrong way" in check_storage(workload).summary


def test_a_check_that_raises_fails_and_the_rest_run(cli, monkeypatch):
    def check_broken(_):
        raise RuntimeError("no\nluck")

    monkeypatch.setattr(suite, "CHECKS", (check_broken, check_storage))
    status, record, _ = cli("evidence")
    assert status == 1
    assert record["checks"]["broken"]["summary"] == "It raised RuntimeError: no luck"
    assert record["checks"]["storage"]["status"] == "passed"


@pytest.mark.parametrize("scale", [0, 1e-30, 1e30])
def test_data_with_nothing_in_range_is_inconclusive(make_workload, scale):
    workload = make_workload(*(scale * z for z in seeded_spectra((16,), seed=0)))
    assert check_values(workload).status == check_gradients(workload).status == "inconclusive"


def test_elements_out_of_range_are_counted_and_left_out(make_workload):
    signal, filter_ = seeded_spectra((16,), seed=0)
    signal[:3], filter_[:3] = 1e-30, 1e-30
    check = check_values(make_workload(signal, filter_))
    assert (check.status, check.details["out_of_range"]) == ("passed", 3)
    assert "Left out: 3 elements" in check.summary


def test_zeros_of_either_sign_match_the_oracle(make_workload):
    parts = np.random.default_rng(0).choice([0.0, -0.0, 1.0, -2.5], (2, 1000))
    workload = make_workload(*parts.view(np.complex128))
    assert check_values(workload).status == check_gradients(workload).status == "passed"


@pytest.mark.parametrize(
    ("size", "mode", "factor", "status"),
    [
        (2048, "xla", 1 + 1e-6, "passed"),
        (2048, "xla", 1 + 1e-4, "failed"),
        (2048, "graph", 1 + 1e-6, "failed"),
        (96, "xla", 1 + 1e-6, "failed"),
    ],
)
def test_only_a_long_xla_loss_has_a_tolerance(make_workload, size, mode, factor, status):
    workload = make_workload(*seeded_spectra((size,), seed=0))
    workload.run(pair_step, mode)["loss"] *= np.float32(factor)
    assert check_values(workload).status == status


def test_comparison_is_by_bits():
    ours, theirs = np.float32([[0.0, np.nan, np.inf, 1, 2], [-0.0, -np.nan, np.inf, 1, 2.5]])
    expected = {"dtype": "float32", "finite_nonzero": 2, "differing": 2, "max_error": 0.5}
    assert compare_bits(ours, theirs) == expected
    assert compare_bits(theirs.astype(np.float64), theirs)["differing"] == 5


def test_what_did_not_run_neither_passes_nor_fails():
    assert verdict(["passed", "not run"]) == "passed"
    assert verdict(["passed", "inconclusive"]) == "inconclusive"
    assert verdict(["inconclusive", "failed"]) == "failed"
    assert merge([Check("gpu", "GPU", "not run", "")])["passed"] is False


def test_records_are_strict_json():
    record = {"a": [np.float32("inf"), float("nan")], "b": np.arange(2)}
    assert to_json(record) == '{"a": ["inf", "nan"], "b": [0, 1]}'
