"""The audit of a lone reference: `bc.port` of it, what it keeps, and the answer."""

import contextlib
import inspect
import io
import re

import numpy as np
import pytest
import tensorflow as tf

import bcomplex32 as bc
from bcomplex32.evidence.audit import Audit, UserCodeError, audit
from bcomplex32.evidence.records import Check, RequestError

EAGER = "graph,xla,saved_model,timing"
SCANS = "saved_model,timing"
MIXED, PRECISIONS = 'precision="bfloat16"', ("float32", "bfloat16")


def smooth(x):
    return tf.signal.ifft(tf.signal.fft(x) * 0.5) + x


def spectrum(x):
    return tf.linalg.svd(tf.signal.fft(x), compute_uv=False)


@pytest.mark.full
def test_a_lone_reference_gets_the_whole_answer():
    result = audit(reference=smooth).require()
    assert result.subject["port"] == "bc.port(smooth)"
    answer, cost = result.as_json()["answer"], result.checks["audit_cost"].details
    own = [x for x in answer["lines"] if not x.startswith(("Write", "With", "The next"))]
    accuracy, time, memory, dtypes = own[:4]
    assert re.match(r"Accuracy: outputs 5\d\.\d dB, gradients 5\d\.\d dB", accuracy)
    for line, key, unit in [(time, "step", "median"), (memory, "memory", "bytes")]:
        assert f": {cost[key]['port'][unit] / cost[key]['reference'][unit]:.2f} times as" in line
    assert cost["step"]["with_backward"] and cost["step"]["replaces_fft"]
    assert dtypes == "Complex dtypes: none in the graph."
    assert str(result).startswith(answer["verdict"])


@pytest.mark.full
def test_both_steps_get_their_incoming_gradient_in_their_own_dtype():
    result = audit(reference=lambda x: x * x, shape=(64, 256), skip="graph,saved_model")
    memory = result.checks["audit_cost"].details["memory"]
    # The input, the output and their two gradients.
    assert memory["reference"]["bytes"] == pytest.approx(4 * 8 * 64 * 256, rel=0.01)
    assert memory["port"]["bytes"] == pytest.approx(4 * 4 * 64 * 256, rel=0.01)
    ending = "0.50 of complex64's memory, so leave it off."
    assert sum(line.endswith(ending) for line in result.answer().lines) == 2
    assert not result.details("cost")["precision"]  # there is no heavy op to round


def with_cost(time, memory, replaces_fft=False):
    """A right port's audit, as if its step took these multiples of the reference's."""
    result = audit(reference=lambda x: x * x, skip=EAGER)
    step = {"port": {"median": time, "mode": "xla"}, "reference": {"median": 1, "mode": "graph"}}
    step |= {"elements": 2**20, "with_backward": True, "replaces_fft": replaces_fft}
    sizes = {"port": {"bytes": memory * 100}, "reference": {"bytes": 100}}
    details = {"step": step, "memory": sizes | {"measure": "XLA's buffers"}}
    details = result.checks["audit_cost"].details | details
    cost = Check("audit_cost", "", "passed", "", details)
    return Audit(result.subject, result.checks | {"audit_cost": cost})


@pytest.mark.parametrize(
    ("time", "memory", "verdict", "is_gain"),
    [
        (4, 1, "Correct, but 4.0 times slower and no smaller", False),
        (4, 1.19, "Correct, but 4.0 times slower and 1.2 times larger", False),
        (2, 0.5, "Correct, but 2.0 times slower, though 2.0 times smaller", False),
        (1, 1, "Correct, but no faster and no smaller", False),
        (1, 0.5, "Correct, and 2.0 times smaller, but no faster", True),
        (0.25, 0.5, "Correct, and 4.0 times faster and 2.0 times smaller", True),
    ],
)
def test_a_loss_comes_first_and_has_no_pass_beside_it(time, memory, verdict, is_gain):
    result = with_cost(time, memory)
    assert (result.passed, *result.answer()[:2]) == (True, verdict, is_gain)
    assert str(result).startswith(f"{verdict}: audit of")
    assert "pass" not in str(result).lower()


def test_advice_is_given_only_where_it_could_help():
    advice = "".join(with_cost(4, 1.2, replaces_fft=True).answer().lines)
    assert "--keep fft" in advice
    assert "Try" not in str(with_cost(0.5, 0.5, replaces_fft=True)) + str(with_cost(4, 0.5))


@pytest.mark.parametrize(
    ("plain", "exact", "rounded", "written"),
    [
        ((1.4, 1), (62, "inf"), (60, 50), ", recompute=True"),
        ((1.4, 1), (62, "inf"), (40, 50), ', recompute="bfloat16"'),
        ((1.4, 1), (62, "inf"), (40, 30), ", recompute=True"),
        ((1.4, 1), None, (40, 35.01), None),  # with the port's own error it misses the mark
        ((1.4, 1), (95, "inf"), (40, "-inf"), None),
        ((0.5, 0.6), (30, "inf"), None, ""),  # a gain in both is not traded for a loss
    ],
)
def test_the_headline_names_the_best_setting_and_its_line(plain, exact, rounded, written):
    result = with_cost(*plain)
    result.details("cost")["recompute"] = {
        name: trial and {"bytes": trial[0], "snr_db": trial[1], "median": 2, "mode": "xla"}
        for name, trial in {"true": exact, "bfloat16": rounded}.items()
    }
    verdict, _, lines = result.answer()
    if written is None:
        assert verdict == "Correct, but 1.4 times slower and no smaller"
        assert "Write" not in str(result)
    else:
        assert lines[0] == f"Write: bc.port(model{written})"
        assert verdict.startswith(f"Correct{written.replace(',', ' with')}, ")
        assert verdict.endswith("times smaller")
        assert ("2.0 times slower" in verdict) == bool(written)


@pytest.mark.parametrize(
    ("mixed", "both", "written", "remark"),
    [
        ((0.3, 100, 45, 45), None, MIXED, "audit with --precision bfloat16 --recompute true."),
        ((0.4, 50, 45, 45), (0.5, 30, 45, 45), f"{MIXED}, recompute=True", "outputs 45.0 dB"),
        ((0.4, 50, 45, 45), (0.6, 35, 45, 45), MIXED, "0.35 times as much memory"),
        ((0.4, 50, 30, 45), None, "recompute=True", "leaves the outputs under the mark"),
        ((0.4, 50, 45, 30), None, "recompute=True", "leaves the gradients under the mark"),
        ((1.4, 100, 45, 45), None, "recompute=True", "so leave it off"),
    ],
)
def test_mixed_precision_is_the_headline_if_it_is_best_and_right(mixed, both, written, remark):
    def run(figures):
        keys = ["median", "bytes", "output_snr_db", "snr_db"]
        return figures and dict(zip(keys, figures, strict=True), mode="xla")

    result = with_cost(1.4, 1)
    result.details("cost")["recompute"] = {"true": run((1, 40, "inf", "inf"))}
    result.details("cost")["precision"] = {"mixed": run(mixed), "mixed_recompute": run(both)}
    verdict, is_gain, lines = result.answer()
    assert is_gain and verdict.startswith(f"Correct with {written}, and ")
    assert lines[0] == f"Write: bc.port(model, {written})"
    assert lines[1].startswith(f"With {written}: ") and "without that setting" in lines[2]
    assert any(remark in line for line in lines if line.startswith("With precision"))


def offset(x):
    x = tf.signal.fft(x)
    x = tf.signal.ifft(x + 3000) - tf.signal.ifft(0 * x + 3000)
    return tf.signal.fft(x)


@pytest.mark.full
def test_mixed_precision_is_tried_unasked_and_the_line_that_loses_most_is_named():
    result = audit(reference=offset, skip="xla,saved_model,gradients").require()
    cost, line = result.details("cost"), inspect.getsourcelines(offset)[1] + 2
    assert cost["precision"].keys() == {"mixed"} and not cost["recompute"]
    assert max(cost["precision"]["mixed"]["output_snr_db"], cost["worst_line"]["snr_db"]) < 20
    assert re.search(rf"most accuracy is lost at \S*test_automatic.py:{line}\.", str(result))
    assert "precision" not in result.answer().verdict

    asked = audit(reference=offset, skip=EAGER, precision="bfloat16")
    assert asked.checks["audit_outputs"].status == "failed"
    assert asked.details("cost")["worst_line"]["source"] == cost["worst_line"]["source"]


def test_mixed_precision_goes_through_the_checks_when_asked_for():
    exact, mixed = (audit(reference=smooth, skip=EAGER, precision=x) for x in PRECISIONS)
    assert mixed.passed and mixed.subject["precision"] == "bfloat16"
    assert "The port says: 2 heavy op(s) run in bfloat16." in mixed.answer().lines
    assert exact.details("cost")["worst_line"] is None
    ratios = [x.arrays("outputs")["output"]["arithmetic_alone"]["snr_db"] for x in (exact, mixed)]
    assert ratios[0] > ratios[1]


@pytest.mark.full
def test_the_worst_of_many_lines_is_found_in_few_runs(tmp_path):
    lines = ["x = tf.signal.fft(x) / 4"] * 20
    lines[13] = "x = tf.signal.ifft(tf.signal.fft(x + 300)) - 300"
    lines = ["def model(x):", "print(end='.')", *lines, "return x"]
    (tmp_path / "deep.py").write_text("import tensorflow as tf\n" + "\n    ".join(lines))
    calls = {}
    for precision in PRECISIONS:
        with contextlib.redirect_stdout(io.StringIO()) as dots:
            options = {"skip": EAGER, "precision": precision, "min_snr": -20}
            result = audit(reference=f"{tmp_path}/deep.py:model", **options)
        calls[precision] = len(dots.getvalue())
    assert result.details("cost")["worst_line"]["source"].endswith("deep.py:17")
    assert 8 < calls["bfloat16"] - calls["float32"] <= 1 + 8 + 3


def deep(x):
    for _ in range(8):
        x = tf.signal.fft(x) / 16
        x *= tf.cast(tf.sigmoid(tf.abs(x) + 1), tf.complex64)
    return tf.reduce_sum(tf.abs(x) ** 2)


@pytest.mark.full
def test_with_no_flag_the_answer_has_each_setting_and_the_line_to_write():
    options = {"reference": deep, "keep": "fft", "shape": (64, 256), "skip": "graph,saved_model"}
    options["precision"] = "float32"
    result = audit(**options).require()
    cost, lines = result.details("cost"), result.answer().lines
    exact, rounded = cost["recompute"].values()
    assert 35 < rounded["snr_db"] < 60 < exact["snr_db"]
    assert lines[0].startswith('Write: bc.port(deep, keep="fft", recompute=')
    share = rounded["bytes"] / cost["memory"]["reference"]["bytes"]
    assert any(x.startswith(f'With recompute="bfloat16": {share:.2f} times as') for x in lines)

    chosen = audit(**options, recompute="bfloat16").require()
    assert chosen.details("cost")["memory"]["port"]["bytes"] == rounded["bytes"]
    assert chosen.subject["recompute"] == "bfloat16" and not chosen.details("cost")["recompute"]


@pytest.mark.parametrize(("keep", "remedy"), [((), "linalg"), ("fft", "fft,linalg")])
def test_an_op_without_a_rule_is_refused_with_its_line_and_the_flag(keep, remedy):
    line = inspect.getsourcelines(spectrum)[1] + 1
    with pytest.raises(
        RequestError, match=rf"Svd at \S*test_automatic.py:{line}: .*keep {remedy} "
    ):
        audit(reference=spectrum, keep=keep)


def test_a_broken_reference_takes_the_blame_itself():
    with pytest.raises(UserCodeError, match=r"^the reference raised"):
        audit(reference=lambda x: x + x[..., :3])


def in_a_loop(x):
    for _ in tf.range(2):
        x = smooth(x)
    return x


@pytest.mark.parametrize(
    ("reference", "keep", "kept"),
    [
        (smooth, "fft", ["FFT", "IFFT"]),
        pytest.param(
            lambda x: tf.linalg.cholesky(tf.matmul(x, x, adjoint_b=True)),
            "linalg",
            ["Cholesky"],
            marks=pytest.mark.full,
        ),
        pytest.param(in_a_loop, ["IFFT"], ["IFFT"], marks=pytest.mark.full),
    ],
)
@pytest.mark.full
def test_kept_ops_are_listed_and_fail_no_scan(reference, keep, kept):
    result = audit(reference=reference, keep=keep, skip=SCANS).require()
    for scan in (result.checks["audit_graphdef"], result.checks["audit_hlo"]):
        assert (scan.status, scan.details["kept"]) == ("passed", kept)
        assert scan.summary.endswith(f"what you chose to keep: {', '.join(kept)}.")
    assert f"you chose to keep ({', '.join(kept)})" in result.answer().lines[3]


def test_a_kept_op_that_xla_lacks_is_no_fault_of_the_port():
    result = audit(reference=spectrum, keep="fft,linalg", skip=SCANS).require()
    assert result.checks["audit_graphdef"].details["kept"] == ["FFT", "Svd"]


def leaks_an_op(x):
    return tf.abs(tf.signal.fft(bc.to_complex64(bc.port(smooth, keep="fft")(x))))


def leaks_a_constant(x):
    return bc.port(smooth, keep="fft")(x), tf.fill([2], np.complex64(1j))


@pytest.mark.parametrize("port", [leaks_an_op, leaks_a_constant])
@pytest.mark.full
def test_a_kept_op_hides_no_other(port):
    result = audit(port, skip=SCANS)
    assert [result.checks[f"audit_{k}"].status for k in ("graphdef", "hlo")] == ["failed"] * 2
    line = inspect.getsourcelines(port)[1] + 1
    assert any(source.endswith(f"test_automatic.py:{line}") for source in result.lines())


@pytest.mark.full
def test_a_keras_layer_is_built_once_and_its_weights_are_compared():
    class Mask(tf.keras.layers.Layer):
        def __init__(self):
            super().__init__()
            self.dense = tf.keras.layers.Dense(16, "sigmoid", name="gate")

        def call(self, x):
            return x * tf.cast(self.dense(tf.abs(x)), tf.complex64)

    tf.keras.utils.set_random_seed(0)
    result = audit(reference=Mask(), skip="timing").require()
    names = result.checks["audit_gradients"].details["arrays"]
    assert sorted(name.rpartition("/")[2] for name in names) == ["bias", "gradient of x", "kernel"]


@pytest.mark.full
def test_the_answer_names_the_pruned_transforms_and_the_plan():
    def low_modes(x):
        return tf.tanh(tf.abs(tf.signal.fft(x)[..., :3]) / 4) ** 2

    lines = audit(reference=low_modes, skip=["xla", "saved_model"]).as_json()["answer"]["lines"]
    said = [line for line in lines if line.startswith("The port says")]
    assert "is pruned: it computes 3 of 16 values" in said[0] and "recompute" in said[1]
