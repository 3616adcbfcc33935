"""The benchmark's bookkeeping. No test here judges a time."""

import os
import subprocess
import sys

import pytest
from bcomplex32.evidence.speed import benchmark, memory, timing
from bcomplex32.evidence.speed.tasks import TASKS

import bcomplex32 as bc
from bcomplex32.evidence.records import recorded
from bcomplex32.table import OPERATIONS


def test_calls_take_turns_and_each_is_warmed_up():
    order = []
    calls = {name: lambda name=name: order.append(name) for name in "ab"}
    timings = timing.interleaved(calls, seconds=0)
    assert "".join(order) == "aabb" * timing.MIN_ROUNDS
    assert all(0 <= t["low"] <= t["median"] <= t["high"] for t in timings.values())


def test_a_time_is_written_without_an_exponent():
    assert [*map(timing.milliseconds, [2.5e-5, 0.09996, 1.16])] == ["0.025", "100", "1,160"]


def test_a_task_that_does_other_work_fails_the_check(monkeypatch):
    monkeypatch.setitem(TASKS, "exp", TASKS["exp"]._replace(pair=bc.conj))
    assert benchmark.check_same_work([benchmark.measure("exp", 96, seconds=0)]).status == "failed"


@pytest.mark.parametrize("name", ["step", "equal", "where"])
def test_any_kind_of_result_has_a_saved_size(name):
    assert memory.saved_bytes(TASKS[name].pair, TASKS[name].operands(4)) > 0


@pytest.mark.skipif(sys.platform != "linux", reason="not run: resident memory needs Linux")
@pytest.mark.parametrize("one_dnn", [pytest.param("0", marks=pytest.mark.full), "1"])
def test_peak_memory_counts_a_result_whichever_allocator_tensorflow_has(one_dnn):
    code = """if True:
        import tensorflow as tf
        from bcomplex32.evidence.speed.memory import peak_bytes
        x = tf.ones(2**24)
        x + x  # leaves a free buffer in the pool, if there is one
        print(round(peak_bytes(lambda: x + x, [x]) / 2**26))
    """
    variables = os.environ | {"TF_ENABLE_ONEDNN_OPTS": one_dnn, "CUDA_VISIBLE_DEVICES": "-1"}
    assert int(subprocess.check_output([sys.executable, "-c", code], env=variables)) == 2


@pytest.mark.any_version
def test_the_command_measures_every_contender_under_both_allocators(cli):
    status, record, _ = cli(
        "benchmark", "--only", "multiply", "--sizes", f"96,{2**20}", "--device", "cpu"
    )
    assert status == 0
    small, large = record["allocators"]["default"]
    assert set(small["timings"]) == set(benchmark.CONTENDERS)
    assert large["peak_bytes"]["pair_xla"] >= 8 * 2**20 and large["saved_bytes"]["pair"] > 0
    assert [row["elements"] for row in record["allocators"]["reusing"]] == [2**20]


@pytest.mark.parametrize(
    "arguments", [["--only", "mul"], ["--sizes", "0"], ["--sizes", "2^22"], ["--sizes", 2**40]]
)
def test_bad_requests_are_refused(cli, arguments):
    status, record, _ = cli("benchmark", *arguments)
    assert status == 2 and str(arguments[1]) in record["error"]


def test_the_recorded_run_has_every_task():
    runs = recorded("benchmark")["allocators"]
    assert {row["task"] for row in runs["default"]} == {*OPERATIONS, "step", "matmul", "fft"}
