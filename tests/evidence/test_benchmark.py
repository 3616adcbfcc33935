"""The benchmark's bookkeeping, and the docs that show its record. No test here judges a time."""

import importlib
import json
import math
import os
import subprocess
import sys
from pathlib import Path

import pytest
import tensorflow as tf

import bcomplex32 as bc
from bcomplex32.evidence.benchmark import measuring, training
from bcomplex32.evidence.benchmark.operations import CHAINS, TASKS, measure_operation
from bcomplex32.evidence.benchmark.results import PARTS, check_same_work, compare, renewed, typical
from bcomplex32.evidence.benchmark.training import SETTINGS
from bcomplex32.evidence.models import EVERYDAY, MODELS
from bcomplex32.evidence.numerics.twins import off_the_pair_path
from bcomplex32.evidence.records import recorded
from bcomplex32.evidence.setup.registry import survey
from bcomplex32.report import figures
from bcomplex32.table import OPERATIONS

pytestmark = pytest.mark.any_version


def test_calls_take_turns_and_alternate_between_batches():
    order = []
    trials = [measuring.Trial(x, "graph", order.append, [x], [x.upper()]) for x in "ab"]
    timings = measuring.timed(trials, seconds=0)
    assert "".join(order) == "ab" + "AB" + "aAbB" * (measuring.MIN_ROUNDS - 1)
    assert all(0 <= t["low"] <= t["median"] <= t["high"] for t in timings.values())


def test_a_time_is_written_without_an_exponent():
    assert [*map(measuring.milliseconds, [2.5e-5, 0.09996, 1.16])] == ["0.025", "100", "1,160"]


@pytest.mark.parametrize("wrong", [bc.conj, lambda z: z * math.nan])
def test_a_task_that_does_other_work_fails_the_check(monkeypatch, wrong):
    monkeypatch.setitem(TASKS, "exp", TASKS["exp"]._replace(pair=wrong))
    summary = check_same_work([measure_operation("exp", 96, seconds=0)]).summary
    assert summary == "Found: exp as pair_xla differs; exp as pair_eager differs."


@pytest.mark.parametrize("name", CHAINS)
def test_a_gpu_has_every_kernel_of_a_chains_baseline(name):
    operands = [*map(off_the_pair_path, CHAINS[name].operands(4))]
    assert not survey(CHAINS[name].complex64, operands).missing


def test_a_step_is_judged_by_its_gradient(monkeypatch):
    def changed(model, **options):
        if options:
            model.log_noise.assign(1)
        return model

    monkeypatch.setattr(bc, "port", changed)
    row = training.measure_model("equaliser", 1, ["port", "recompute"], ["graph"], seconds=0)
    assert check_same_work([row]).summary == "Found: equaliser as recompute_graph differs."


def test_a_step_without_a_gradient_is_recorded_as_not_run():
    row = training.measure_model("operator_3d", 1, [], ["graph"], seconds=0)
    assert not row["contenders"] and "IRFFT3D" in row["not_run"]["complex64_graph"]


def row_of(**medians):
    found = {
        label: {"median": t, "first_call": 10 * t, "peak_bytes": 100 * t, "snr_db": 50 + t}
        for label, t in medians.items()
    }
    return {"task": "it", "kind": "model", "contenders": found}


def test_speed_is_against_the_faster_mode_and_memory_against_the_same():
    rows = [
        row_of(complex64_graph=2, complex64_xla=8, port_graph=9, port_xla=4),
        row_of(complex64_graph=8, port_graph=1, port_xla=3),
        row_of(port_graph=1),
    ]
    assert compare(rows[0], "port") == (0.5, 0.5, 0.5, 54)
    assert compare(rows[0], "port", "graph") == (2 / 9, 4.5, 4.5, 59)
    assert compare(rows[2], "port") is None
    assert typical(rows, "port") == pytest.approx((2, 0.25, 0.25, 51))


def test_a_setting_that_is_not_measured_again_keeps_its_ratios():
    old = row_of(complex64_graph=2, port_graph=4, mixed_graph=1) | {"not_run": {"port_xla": "no"}}
    for seconds in 6, 8:
        new = row_of(complex64_graph=seconds, port_graph=2, port_xla=3) | {"not_run": {}}
        (old,) = renewed([old | {"batch": 1}], [new | {"batch": 1}])
    assert [compare(old, x).speed for x in ("port", "mixed")] == [4, 2] and not old["not_run"]


def test_a_port_that_cannot_train_fails_the_check_but_a_poor_peer_does_not():
    row = row_of(complex64_graph=1, mixed_graph=-49) | {"not_run": {"port_xla": "no kernel"}}
    assert check_same_work([row]).status == "passed"
    row["not_run"]["port_graph"] = "no gradient"
    assert check_same_work([row]).summary == "Found: it does not run as port_graph."


def test_a_batch_that_is_no_larger_or_does_not_train_fails_the_check():
    found = {
        "complex64": {"batch": 4, "losses": [2, 1]},
        "recompute": {"batch": 4, "losses": [1, 1]},
    }
    summary = training.check_batches(found).summary
    assert "does not train with keep" in summary and "no larger batch fits with keep" in summary


@pytest.mark.full
@pytest.mark.skipif(sys.platform != "linux", reason="not run: resident memory needs Linux")
@pytest.mark.parametrize("preparation", ["pass", "count_allocations()"])
def test_peak_memory_counts_a_result_whichever_allocator_tensorflow_has(preparation):
    code = f"""if True:
        import tensorflow as tf
        from bcomplex32.evidence.benchmark.measuring import count_allocations, peak_bytes
        {preparation}
        x = tf.ones(2**24)
        x + x  # leaves a free buffer in the pool, if there is one
        print(round(peak_bytes(lambda: x + x, [x]) / 2**26))
    """
    variables = os.environ | {"TF_ENABLE_ONEDNN_OPTS": "0", "CUDA_VISIBLE_DEVICES": "-1"}
    assert int(subprocess.check_output([sys.executable, "-c", code], env=variables)) == 2


@pytest.mark.full
def test_the_command_renews_a_part_of_a_record(cli, tmp_path):
    out, earlier = tmp_path / "record.json", recorded("benchmark")
    earlier["run"] |= {"processor": figures.processor(), "tensorflow": tf.__version__}
    out.write_text(json.dumps(earlier))
    done = cli(
        "benchmark", "--only=add", "--sizes=96,256", "--device=cpu", "--out", out, "--update"
    )
    assert done.status == 0 and done.record == json.loads(out.read_text())
    small, large = (row for row in done.record["operations"] if row["task"] == "add")
    # Two operands and a result, and the allocator counts even so few bytes.
    assert small["elements"] == 96
    assert 3 * 4 * 256 <= large["contenders"]["pair_xla"]["peak_bytes"] < 4 * 4 * 256
    assert done.record["steps"] == earlier["steps"]


@pytest.mark.parametrize(
    "text", ["[]", "{", json.dumps({"format": 2, "run": {"device": "abacus"}})]
)
def test_another_record_is_not_updated(cli, tmp_path, text):
    (out := tmp_path / "record.json").write_text(text)
    status, record, _ = cli("benchmark", "--out", out, "--update")
    assert status == 2 and "--update needs" in record["error"] and out.read_text() == text


@pytest.mark.parametrize(
    "arguments",
    [["--only", "mul"], ["--settings", "fast"], *(["--sizes", x] for x in ("0", "2^22", 2**40))],
)
def test_bad_requests_are_refused(cli, arguments):
    status, record, _ = cli("benchmark", *arguments)
    assert status == 2 and str(arguments[1]) in record["error"]


def test_the_record_has_every_task_and_setting():
    record = recorded("benchmark")
    tasks = {key: {row["task"] for row in record[key]} for key, *_ in PARTS.values()}
    assert record["passed"] and tasks == {
        "steps": {*MODELS},
        "chains": {*CHAINS},
        "operations": {*OPERATIONS, "step", "matmul", "fft"},
        "exports": {*EVERYDAY},
    }
    labels = {f"{name}_{mode}" for name in SETTINGS for mode in measuring.MODE_NAMES}
    assert all({*row["contenders"], *row["not_run"]} == labels for row in record["steps"])


def test_the_docs_show_the_record(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "ci")
    script = importlib.import_module("figures")
    texts = {page.name: page.read_text(encoding="utf-8") for page in script.PAGES}
    for name, text in texts.items():
        assert script.renewed(text) == text, f"{name} is out of date: run ci/figures.py"
    for name in "README.md", "performance.md", "export.md":
        wrong = texts[name].replace(" dB |", "0 dB |").replace("% |", "0% |")
        assert script.renewed(wrong) != wrong
