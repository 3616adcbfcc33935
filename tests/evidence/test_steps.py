"""The bookkeeping of the training steps' benchmark. No test here judges a time."""

import sys

import pytest
import tensorflow as tf
from bcomplex32.evidence.models.chains import CHAINS
from bcomplex32.evidence.models.nets import NETS
from bcomplex32.evidence.speed import capacity, gains, steps
from bcomplex32.evidence.speed.step_tasks import KINDS, net_task, step_task

from bcomplex32.evidence.numerics.distance import decibels
from bcomplex32.evidence.records import RequestError, recorded
from bcomplex32.evidence.setup.registry import survey

pytestmark = pytest.mark.any_version


@pytest.mark.parametrize("name", CHAINS)
def test_a_chain_is_the_same_in_both_spellings(name):
    batches = step_task(name, 256).batches()
    pairs, originals = batches["operations"], batches["complex64"]
    assert decibels(CHAINS[name].operations(*pairs), CHAINS[name].complex64(*originals)) > 40


@pytest.mark.parametrize("name", [*CHAINS, *NETS])
def test_a_gpu_has_every_kernel_of_the_baseline(name):
    task = net_task(name, 1, depth=1) if name in NETS else step_task(name, 1)
    assert not survey(task.step("complex64"), task.batches()["complex64"]).missing


def test_the_largest_batch_nearly_fills_the_cap_and_a_smaller_one_fails_the_check():
    task, cap = net_task("dense_net", 2**18, depth=1), 2**21
    found = capacity.largest_batch(task, "complex64", cap)
    assert 0.98 * cap <= found["buffer_bytes"] <= cap and found["batch"] > task.size
    stuck = found | {"batch": 2 * found["batch"], "losses": [1.0, 1.0]}
    ways = {"complex64": found, "port_recompute": found, "port_bfloat16": stuck}
    assert capacity.check_batches([{"task": "it", "contenders": ways}]).summary == (
        "Found: it fits no larger batch with recompute=True; "
        'it does not train with recompute="bfloat16".'
    )
    with pytest.raises(RequestError, match="not one example fits"):
        capacity.largest_batch(task, "complex64", 100)


@pytest.mark.full
@pytest.mark.skipif(sys.platform != "linux", reason="not run: resident memory needs Linux")
def test_a_fresh_process_grows_with_the_buffers():
    buffers = capacity.by_depth("spectral_net", 12, 2**24)["contenders"]["complex64"]
    grown = capacity.resident("spectral_net", 2**20, ["complex64"])["resident_bytes"]
    assert min(grown.values()) > buffers["buffer_bytes"] / 2


def test_a_step_that_does_other_work_fails_the_check(monkeypatch):
    wrong = CHAINS["quotient"]._replace(operations=lambda a, b: a + b)
    monkeypatch.setitem(CHAINS, "quotient", wrong)
    check = gains.check_steps([gains.measure_step("quotient", 96, seconds=0)])
    assert check.summary == "Found: quotient as operations_xla differs."


def test_the_calls_alternate_between_batches():
    call = steps.Step("any", "graph", tf.identity, [1], [2])
    assert [int(call()) for _ in range(4)] == [2, 1, 2, 1]


def row(**medians):
    found = {
        label: {"median": t, "first_call": 10 * t, "buffer_bytes": 100 * t, "snr_db": 50 + t}
        for label, t in medians.items()
    }
    return {"kind": "model", "contenders": found}


def test_each_side_counts_with_its_faster_mode():
    rows = [
        row(complex64_graph=2, complex64_xla=8, port_graph=9, port_xla=4),
        row(complex64_graph=8, port_graph=1, port_xla=3),
    ]
    assert gains.compare(rows[0], "port") == ("xla", 0.5, 0.5, 0.5, 54)
    assert gains.compare(rows[1], "port") == ("graph", 8, 1 / 8, None, 51)
    (found,) = gains.gains_of(rows)
    assert found["key"] == "models_port" and found["speed"] == pytest.approx(2)
    assert [found[key] for key in ("slowest", "fastest", "snr_db")] == [0.5, 8, 51]


def test_the_records_summary_follows_from_its_steps():
    record = recorded("steps")
    assert record["gains"] == [pytest.approx(gain) for gain in gains.gains_of(record["steps"])]


def test_the_record_has_every_step_and_every_net():
    record = recorded("steps")
    assert [row["task"] for row in record["steps"]] == list(KINDS)
    assert [gain["key"] for gain in record["gains"]] == list(gains.GROUPS)
    assert [row["task"] for row in record["capacity"]["batches"]] == list(NETS)
    assert capacity.check_batches(record["capacity"]["batches"]).status == "passed"
