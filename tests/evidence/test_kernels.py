"""The look-up of GPU kernels, and the pass marks and references off the CPU."""

import pytest
import tensorflow as tf

import bcomplex32 as bc
from bcomplex32._core.target import H100, building_for
from bcomplex32.evidence import gpu
from bcomplex32.evidence.benchmark.operations import TASKS, measure_operation
from bcomplex32.evidence.benchmark.results import check_same_work
from bcomplex32.evidence.gpu import check_kernels
from bcomplex32.evidence.numerics import accuracy, contract
from bcomplex32.evidence.numerics.accuracy import Tally
from bcomplex32.evidence.setup.devices import Device
from bcomplex32.evidence.setup.registry import survey

needs_registry = pytest.mark.skipif(
    not tf.test.is_built_with_cuda(), reason="not run: this build has no GPU kernels"
)


@needs_registry
def test_a_missing_kernel_fails_the_check_even_in_a_branch(monkeypatch):
    def stacks_uint16(z):
        words = tf.bitcast(z.real, tf.uint16)
        return tf.cond(z.real[0, 0] > 0, lambda: tf.stack([words]), lambda: words[None])

    monkeypatch.setattr(gpu, "TASKS", {n: TASKS[n] for n in ("fft", "step")})
    monkeypatch.setattr(gpu, "SAMPLE", ())
    monkeypatch.setattr(gpu, "oracle_step", lambda x, *_: tf.math.log(tf.cast(x, tf.complex64)))
    monkeypatch.setattr(gpu, "LINEAR", {"planted": stacks_uint16})
    check = check_kernels()
    assert check.summary == (
        "Found: planted lacks Pack(uint16); complex64 workload lacks Log(complex64)."
    )
    assert check.details["host_nodes"]["from float32"] == 0


@needs_registry
def test_only_full_size_nodes_in_host_memory_are_counted():
    def add_twice(x):
        return tf.cast(x + x + tf.cast(tf.size(x) + 1, x.dtype), tf.float32)

    counts = [survey(add_twice, [tf.ones(64, dtype)]).host_nodes for dtype in (tf.int32, tf.int64)]
    assert counts == [2, 0]


@needs_registry
def test_a_twin_with_no_gpu_kernel_is_timed_on_the_cpu_and_labelled():
    with building_for(H100):
        rows = [measure_operation(name, 96, seconds=0) for name in ("conj", "sqrt")]
    assert [row["moved_to_cpu"] for row in rows] == [[], ["complex64_eager"]]
    check = check_same_work(rows)
    assert check.status == "passed" and check.summary.endswith("ran on the CPU in sqrt.")


def test_the_eager_reference_runs_on_the_cpu_whatever_the_device(make_workload, monkeypatch):
    places = []
    monkeypatch.setattr(contract, "to_bits", lambda z: places.append(z.real.backing_device))
    route = contract.routes("log", make_workload(device="CPU:1"))["cast, eager"]
    with tf.device("CPU:1"):
        route(accuracy.to_bits(bc.as_pair([1j])))
    assert places[0].endswith("CPU:0")


@pytest.mark.parametrize(
    ("kind", "over_one_ulp", "status"),
    [("cpu", 0, "failed"), ("gpu", 0, "passed"), ("gpu", 1, "failed")],
)
def test_a_gpu_is_held_to_the_bound_alone(make_workload, monkeypatch, kind, over_one_ulp, status):
    tallies = {"ordinary": Tally(1000, misrounded=2, over_one_ulp=over_one_ulp)}
    monkeypatch.setattr(contract, "PER_COMPONENT", ["conj"])
    monkeypatch.setattr(accuracy, "measure", lambda *_: tallies)
    monkeypatch.setattr(Device, "kind", kind)
    check = contract.check_accuracy(make_workload(), seed=0)
    assert check.status == status
    assert ("99.800% are correctly rounded" in check.summary) == (status == "passed")


@needs_registry
@pytest.mark.full
def test_every_model_has_its_kernels():
    check = check_kernels()
    assert check.status == "passed" and set(gpu.SAMPLE) <= set(check.details["host_nodes"])
