"""The audit from Python: each check passes a sound port, and a planted fault turns it red."""

import inspect
import math
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import bcomplex32 as bc
from bcomplex32.evidence.audit import UserCodeError, audit, cost, preparation
from bcomplex32.evidence.numerics.distance import distance
from bcomplex32.evidence.records import RequestError

RNG = np.random.default_rng(0)
X, H = (RNG.standard_normal((4, 32)) + 1j * RNG.standard_normal((4, 32)) for _ in range(2))
EAGER = "graph,xla,saved_model,timing"
SCANS = "saved_model,timing"


def times(x, h):
    return x * h


def failed(result):
    return {
        name.removeprefix("audit_") for name, c in result.checks.items() if c.status == "failed"
    }


def marked_line(function):
    lines, first = inspect.getsourcelines(function)
    (offset,) = (i for i, line in enumerate(lines) if line.rstrip().endswith("# here"))
    return f"test_audit.py:{first + offset}"


def test_distance_against_figures_worked_by_hand():
    truth = [np.array([1.0, 4, 1, 1, 1e-39, np.nan]), np.array([0.0, 2**-10, 0, 0, 0, 0])]
    got = [np.array([1 + 2**-6, 4, np.nan, np.inf, 0, 1]), np.array([0.0, 2**-9, 0, 0, 0, 0])]
    found = distance(got, truth)
    assert found["snr_db"] == pytest.approx(10 * math.log10((17 + 2**-20) / (2**-12 + 2**-20)))
    assert [found[key] for key in ("new_nans", "overflows", "flushed", "left_out")] == [1] * 4
    assert found["worst_ulps"] == 2
    long = distance([np.full(50_000, 1.5)], [np.ones(50_000)])
    assert (long["snr_db"], long["energy"]) == (pytest.approx(20 * math.log10(2)), 50_000)


@pytest.mark.full
def test_a_sound_port_with_nests_real_arguments_and_a_variable():
    gain = tf.Variable(2.0, name="gain")
    seen = []

    def port(x, rows, *, window, h=None):
        seen.append((type(x), rows.dtype, window.dtype, h))
        y = (x * window * gain)[rows]
        return {"y": y, "more": [tf.reduce_sum(bc.abs2(y, tf.float32)), rows, None]}

    def reference(window, rows, x):
        y = tf.gather(x * tf.cast(window, tf.complex64) * tf.complex(gain, 0.0), rows)
        return {"more": (tf.reduce_sum(tf.abs(y) ** 2), rows), "y": y}

    data = {"x": X, "rows": np.array([3, 1, 1]), "window": np.hanning(32), "unused": "text"}
    result = audit(port, reference, data).require()
    assert {check.status for check in result.checks.values()} == {"passed"}
    assert set(seen) == {(bc.Pair, tf.int64, tf.float64, None)}
    gradients = result.checks["audit_gradients"].details["arrays"]
    assert list(gradients) == [f"gradient of {name}" for name in ("window", "x", "variable gain")]
    cost = result.checks["audit_cost"].details
    assert cost["bytes"]["reference"]["inputs"] - cost["bytes"]["port"]["inputs"] == 4 * X.size
    assert all(cost["step"][who]["median"] > 0 for who in ("port", "reference"))


@pytest.mark.parametrize("from_file", [True, False])
@pytest.mark.full
def test_scalars_are_python_values_in_every_mode(tmp_path, from_file):
    def port(x, gain, *, start=0, flip=False):
        assert (type(gain), start, flip) == (float, 16, True)
        return bc.fft(x[:, start:]) * gain

    def reference(x, gain, start):
        return tf.signal.fft(x[:, start:]) * gain

    data = {"x": X, "gain": 0.5, "start": 16, "flip": True}
    np.savez(tmp_path / "in.npz", **data)
    audit(port, reference, tmp_path / "in.npz" if from_file else data, skip=SCANS).require()


@pytest.mark.parametrize("data", [None, {"arr_0": X}, {"x": X}, {"signal": X}])
def test_a_lone_array_goes_to_parameters_of_two_names(data):
    result = audit(lambda x: x * 2, lambda signal, g=2: signal * g, data, skip=EAGER).require()
    assert result.checks["audit_gradients"].status == "passed"


def test_a_default_never_stands_in_for_an_entry_that_cannot_be_read(tmp_path):
    np.savez(tmp_path / "in.npz", x=X, mode="same", note="skipped")
    with pytest.raises(RequestError, match="mode has dtype <U4"):
        audit(reference=lambda x, mode="valid": x, data=tmp_path / "in.npz", skip=EAGER)
    audit(reference=lambda x: x, data=tmp_path / "in.npz", skip=EAGER).require()


def test_a_lone_array_goes_to_a_parameter_that_only_the_port_requires():
    audit(lambda x: x * 2, lambda x=None: x * 2, {"arr_0": X}, skip=EAGER).require()


def test_a_failure_says_which_function_alone_got_an_array():
    result = audit(lambda x, g=2: x * g, lambda x, gain=2: x * gain, {"x": X, "g": 3}, skip=EAGER)
    assert result.checks["audit_outputs"].summary.endswith("Only the port has a parameter for g.")


@pytest.mark.parametrize(("wrong", "passes"), [(0, True), (1, True), (2, False), (5000, False)])
def test_integers_are_judged_by_how_many_differ(wrong, passes):
    data = {"labels": np.full(5000, 10**6), "error": np.int64(np.arange(5000) < wrong)}
    result = audit(lambda labels, error: labels + error, lambda labels: labels, data, skip=EAGER)
    check = result.checks["audit_outputs"]
    assert check.details["arrays"]["output"]["differing"] == wrong
    assert (check.status == "passed") == passes


def test_a_keras_layer_that_casts_its_pair_is_told_the_remedy():
    class Layer(tf.keras.layers.Layer):
        def call(self, z):
            return bc.abs2(z)

    with pytest.raises(UserCodeError, match="autocast=False") as error:
        audit(Layer())
    assert "\x1b" not in "".join([str(error.value), *error.value.__notes__])


def test_the_decibels_are_those_that_numpy_gives():
    arrays = audit(times, times, {"x": X, "h": H}, skip=EAGER).checks["audit_outputs"].details
    x, h = (bc.as_pair(z).numpy().astype(complex) for z in (X, H))
    ours, found = bc.as_pair(x * h).numpy(), arrays["arrays"]["output"]
    for measured, got, true in [
        (found, ours, X * H),
        (found["inputs_alone"], x * h, X * H),
        (found["arithmetic_alone"], ours, x * h),
    ]:
        expected = 20 * np.log10(np.linalg.norm(true) / np.linalg.norm(got - true))
        assert measured["snr_db"] == pytest.approx(expected, abs=0.01)


def frozen(z):
    return bc.Pair(*map(tf.stop_gradient, z))


@pytest.mark.parametrize(
    ("port", "checks", "cause"),
    [
        (lambda x, h: x * bc.conj(h), {"outputs", "gradients"}, "under the mark of 35"),
        (lambda x, h: x * frozen(h), {"gradients"}, "no gradient of h"),
        (lambda x, h: (x * h)[:2], {"outputs"}, "shape (2, 32), but (4, 32)"),
        (lambda x, h: tuple(x * h), {"outputs"}, "the port returns output[0], output[1]"),
        (lambda x, h: bc.real(x * h), {"outputs"}, "under the mark"),
        (lambda x, h: x * h * 3e38 * 4, {"outputs", "gradients"}, "overflows"),
        (lambda x, h: bc.where(x.real > 1, np.nan, x * h), {"outputs", "gradients"}, "new NaNs"),
    ],
)
def test_wrong_numbers_fail(port, checks, cause):
    result = audit(port, times, {"x": X, "h": H}, skip=EAGER)
    assert failed(result) == checks
    assert not result
    with pytest.raises(AssertionError, match=r"^FAILED") as failure:
        result.require()
    assert cause in str(failure.value)


def test_the_mark_and_the_share_of_the_inputs():
    data = {"x": X, "h": X * 1.001}
    result = audit(lambda x, h: x - h, lambda x, h: x - h, data, skip=EAGER)
    assert "(caused by the inputs' rounding)" in result.checks["audit_outputs"].summary
    assert audit(times, times, data, min_snr=45, skip=EAGER).passed
    assert failed(audit(times, times, data, min_snr=60, skip=EAGER)) >= {"inputs", "outputs"}


def test_zeros_prove_nothing_and_more_bytes_fail():
    assert audit(times, times, {"x": X * 0, "h": H}, skip=EAGER).status == "inconclusive"
    result = audit(
        lambda x: tf.cast(x, tf.float64), lambda x: x, {"x": np.float32(X.real)}, skip=EAGER
    )
    assert failed(result) == {"cost"}


def plain(x):
    return bc.as_pair(tf.math.conj(bc.to_complex64(x)))  # here


@tf.function
def nested(x):
    wide = tf.cast(x.real, tf.float64)
    return tf.abs(tf.complex(wide, wide))  # here


def in_a_branch(x):
    def leak():
        return tf.abs(bc.to_complex64(x))  # here

    return tf.cond(x.real[0, 0] > 0, leak, lambda: tf.cast(x.real, tf.float32))


def in_a_loop_that_needs_autograph(x):
    y = tf.cast(x.real, tf.float32)
    for _ in tf.range(2):
        y = tf.abs(tf.complex(y, y))  # here
    return y


def only_in_the_gradient(x):
    @tf.custom_gradient
    def same(y):
        return y, lambda g: tf.math.real(tf.complex(g, g))  # here

    return same(tf.cast(x.real, tf.float32))


@pytest.mark.parametrize(
    "port", [plain, nested, in_a_branch, in_a_loop_that_needs_autograph, only_in_the_gradient]
)
def test_a_fallback_is_traced_to_its_line(port):
    result = audit(port, data={"x": X}, skip=SCANS)
    line = marked_line(getattr(port, "python_function", port))
    seen = {
        (p["where"], p["direction"]) for p in result.places() if str(p["source"]).endswith(line)
    }
    directions = ["backward"] if port is only_in_the_gradient else ["forward", "backward"]
    assert seen >= {(where, d) for where in ("graphdef", "hlo") for d in directions}
    assert failed(result) == {"graphdef", "hlo"}
    assert f"{line}: complex" in str(result)
    assert all("test_audit.py:" in source for source in result.lines() if "no source" not in source)
    if port in (plain, nested):
        assert all(p["source"] for p in result.places() if p["where"] == "graphdef")


def test_a_mode_that_cannot_run_is_a_finding():
    def eager_only(x):
        return x * float(x.real.numpy().max())  # here

    result = audit(eager_only, data={"x": X})
    assert failed(result) == {"modes"}
    assert result.checks["audit_graphdef"].status == "inconclusive"
    assert result.checks["audit_modes"].summary.count(marked_line(eager_only)) == 3
    assert not failed(audit(eager_only, data={"x": X}, skip=EAGER))


def test_a_mode_that_only_cannot_run_backward_says_so():
    def port(x):
        @tf.custom_gradient
        def same(y):
            return y, lambda g: g * float(g.numpy().any())

        return same(x.real)

    summary = audit(port, data={"x": X}, skip=f"xla,{SCANS}").checks["audit_modes"].summary
    assert "graph mode cannot run backward" in summary and "skip gradients" in summary


def test_a_port_with_a_branch_passes_in_every_mode():
    def port(x):
        return tf.cond(tf.reduce_max(x.real) > 1, lambda: -x, lambda: x)

    audit(port, data={"x": X}, skip="timing").require()


def test_the_audit_adds_nothing_that_xla_would_refuse():
    audit(lambda x: x[x.real > 0], data={"x": X}, skip=f"gradients,{SCANS}").require()


def test_a_python_call_is_not_taken_for_clean():
    def port(x):
        return tf.numpy_function(np.abs, [tf.cast(x.real, tf.float32)], tf.float32)  # here

    check = audit(port, data={"x": X}, skip=f"xla,{SCANS}").checks["audit_graphdef"]
    assert (check.status, marked_line(port) in check.summary) == ("inconclusive", True)


@pytest.mark.parametrize(("eager", "traced"), [(1.0, 1.25), (np.nan, 1.0), (1.0, np.inf)])
def test_modes_that_disagree_fail(eager, traced):
    def port(x):
        return tf.cast(x.real, tf.float32) * (eager if tf.executing_eagerly() else traced)

    modes = audit(port, data={"x": X}, skip="timing").checks["audit_modes"].details["modes"]
    assert [mode["status"] for mode in modes.values()] == ["failed"] * 3


def test_a_backward_pass_that_raises_is_a_finding():
    def port(x):
        @tf.custom_gradient
        def same(y):
            return y, lambda g: 1 / 0  # here

        return same(x.real)

    result = audit(port, data={"x": X}, skip=SCANS)
    assert failed(result) == {"gradients"}
    assert marked_line(port) in result.checks["audit_gradients"].summary
    assert audit(port, data={"x": X}, skip=f"gradients,xla,{SCANS}").passed


@pytest.mark.parametrize(
    ("port", "elements"),
    [(lambda x: -x, 32), (lambda x: bc.reshape(x, [-1, 4, 32]), 128)],
    ids=["any length", "fixed lengths"],
)
def test_large_inputs_are_cut_for_graph_mode_if_the_function_allows(monkeypatch, port, elements):
    monkeypatch.setattr(preparation, "MAX_UNFUSED_ELEMENTS", 32)
    check = audit(port, data={"x": X}, skip=SCANS).require().checks["audit_modes"]
    assert [check.details["modes"][m]["components"] for m in ("graph", "xla")] == [
        4 * elements,
        512,
    ]
    assert ("slice of 32 elements" in check.summary) == (elements == 32)


def test_nothing_is_timed_once_a_check_of_the_port_is_out(monkeypatch):
    events = []
    monkeypatch.setattr(cost, "_measure_step", lambda *_: events.append("timed") or {})
    result = audit(times, times, skip="graph,xla,saved_model", on_check=events.append)
    first, *rest = result.checks.values()
    assert events == [first, "timed", *rest]
    assert first.name == "audit_inputs"


def test_an_error_shows_the_users_frames_alone():
    def port(x):
        return x + x[..., :3]  # here

    with pytest.raises(
        UserCodeError, match=f"the port raised ValueError at .*{marked_line(port)}"
    ) as e:
        audit(port)
    note, about_data = e.value.__notes__
    assert "no data given" in about_data
    assert "x + x[..., :3]" in note
    assert note.count("File ") == 1


@pytest.mark.parametrize(
    ("data", "status", "count"),
    [
        (X, "passed", None),
        (X * 1e39, "failed", "overflows"),
        (X * 1e-40, "failed", "flushed"),
        (X * 1e-200, "failed", "flushed"),
        (np.append(X, np.nan), "passed", "left_out"),
    ],
)
def test_data_alone(data, status, count):
    result = audit(data={"x": data, "labels": np.arange(3)})
    found = result.checks["audit_inputs"].details["arrays"]["x"]
    assert (result.status, list(result.checks)) == (status, ["audit_inputs"])
    assert [k for k in ("overflows", "flushed", "left_out") if found[k]] == [count] * bool(count)


@pytest.mark.parametrize("with_lines", [True, False])
def test_a_saved_model_is_scanned_and_never_run(tmp_path, with_lines):
    def hidden(x):
        tf.io.write_file(str(tmp_path / "ran"), "")
        return tf.abs(tf.complex(x, x))  # here

    module, spec = tf.Module(), [tf.TensorSpec([3])]
    module.clean = tf.function(lambda x: x + 1, input_signature=spec)
    options = tf.saved_model.SaveOptions(save_debug_info=with_lines)
    tf.saved_model.save(module, str(tmp_path / "clean"), module.clean, options)
    module.in_no_signature = tf.function(hidden, input_signature=spec)
    tf.saved_model.save(module, str(tmp_path / "leaky"), module.clean, options)

    assert "serving_default" in str(audit(tmp_path / "clean").require())
    result = audit(tmp_path / "leaky")
    assert failed(result) == {"graphdef"}
    assert (marked_line(hidden) if with_lines else "Complex (no source recorded)") in str(result)
    assert not (tmp_path / "ran").exists()


def test_a_saved_fft_is_found_although_saving_drops_its_default_dtype(tmp_path):
    def smooth(x):
        return tf.signal.irfft(tf.signal.rfft(x))  # here

    module = tf.Module()
    module.smooth = tf.function(smooth, input_signature=[tf.TensorSpec([4, 32])])
    options = tf.saved_model.SaveOptions(save_debug_info=True)
    tf.saved_model.save(module, str(tmp_path), module.smooth, options)
    assert f"{marked_line(smooth)}: complex64 in IRFFT, RFFT" in str(audit(tmp_path))


def test_files_in_two_folders_each_get_their_own_neighbours(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))
    for folder, factor in {"new": 2, "old": 3}.items():
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "audited_gain.py").write_text(f"GAIN = {factor}")
        code = "from audited_gain import GAIN\ndef f(x): return x * GAIN"
        (tmp_path / folder / "model.py").write_text(code)
    port, reference = (f"{tmp_path}/{folder}/model.py:f" for folder in ("new", "old"))
    assert "outputs" in failed(audit(port, reference, skip=EAGER))


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({}, "nothing to audit"),
        ({"port": Path(__file__).parent, "reference": times}, "needs a port"),
        ({"reference": times, "data": {"x": X}}, "no array named 'h'.* the reference has"),
        ({"port": times, "keep": "fft"}, "keep is for a reference with no port"),
        ({"port": times, "recompute": True}, "recompute is for a reference with no port"),
        ({"reference": times, "recompute": "half"}, "true or bfloat16, not 'half'"),
        ({"port": times, "precision": "bfloat16"}, "precision is for a reference with no port"),
        ({"reference": times, "precision": "bf16"}, "precision is .* not 'bf16'"),
        ({"reference": times, "keep": "fourier"}, "keep takes .* not 'fourier'"),
        ({"port": times, "data": {"x": X, "g": H}}, "no array named 'h'.* the port has"),
        ({"port": times, "reference": lambda x, g: x, "data": {"x": X, "h": H}}, "reference has"),
        ({"port": "model/saved_model.pb"}, "name its folder"),
        ({"port": times, "data": {"x": X[:0], "h": H}}, "is empty"),
        ({"port": lambda x: None}, "returns no tensor"),
        ({"port": lambda x: object()}, "output has type object"),
        ({"port": times, "min_snr": "nan"}, "not a number of decibels"),
        ({"port": times, "skip": "eager"}, "cannot skip 'eager'"),
        ({"data": {"x": X.real}}, "is complex, so none"),
    ],
)
def test_bad_requests(request_, cause):
    with pytest.raises(RequestError, match=cause):
        audit(**request_)
