"""The bookkeeping of the training steps' benchmark. No test here judges a time."""

import pytest
import tensorflow as tf

from bcomplex32.evidence.models.chains import CHAINS
from bcomplex32.evidence.models.model import rounded
from bcomplex32.evidence.numerics.distance import decibels
from bcomplex32.evidence.product.kernels import survey
from bcomplex32.evidence.recordings import recorded
from bcomplex32.evidence.speed import gains, steps
from bcomplex32.evidence.speed.step_tasks import KINDS, step_task

pytestmark = pytest.mark.any_version


@pytest.mark.parametrize("name", CHAINS)
def test_a_chain_is_the_same_in_both_spellings(name):
    pairs, originals = rounded(step_task(name, 256).examples(0))
    assert decibels(CHAINS[name].operations(*pairs), CHAINS[name].complex64(*originals)) > 40


@pytest.mark.parametrize("name", [*CHAINS, "spectral_net", "dense_net"])
def test_a_gpu_has_every_kernel_of_the_baseline(name):
    task = step_task(name, 1)
    assert not survey(task.step("complex64"), rounded(task.examples(0))[1]).missing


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


@pytest.mark.parametrize("name", ["steps", "steps_avx2"])
def test_the_record_has_every_step_and_its_summary_follows_from_them(name):
    record = recorded(name)
    assert [row["task"] for row in record["steps"]] == list(KINDS)
    assert record["gains"] == [pytest.approx(gain) for gain in gains.gains_of(record["steps"])]
    assert [gain["key"] for gain in record["gains"]] == list(gains.GROUPS)
