"""The checks of notebook 07 on small scans, and faults that must turn them red."""

import numpy as np
import pytest

from bcomplex32.evidence.models import mri, training
from bcomplex32.evidence.records import RequestError

pytestmark = [pytest.mark.any_version, pytest.mark.full]  # the notebook itself always runs


@pytest.fixture(scope="module")
def runs():
    scans, held_out = mri.training_and_held_out(seed=1, size=32, count=64)
    models = training.PairFilter(32), training.Complex64Filter(32)
    return *(training.train(model, scans, held_out, epochs=12) for model in models), held_out


def test_held_out_crops_share_no_pixel_with_training_crops(monkeypatch):
    numbered = np.arange(mri.SLICE_SIZE**2).reshape(mri.SLICE_SIZE, -1)
    monkeypatch.setattr(mri, "load_slice", lambda: numbered)
    scans, held_out = mri.training_and_held_out(seed=0, size=128, count=16)
    assert not np.intersect1d(scans.clean, held_out.clean).size


def test_pairs_train_as_well_in_half_the_bytes(runs):
    assert training.check_training(*runs).status == "passed"
    assert 2 * runs[0].data_bytes == runs[1].data_bytes == 64 * 32 * 32 * 8


@pytest.mark.parametrize(
    ("factors", "fault"),
    [((1.06, 1), "1.060 of complex64's"), ((np.nan, 1), "nan"), ((9, 9), "did not cut")],
)
def test_a_worse_run_fails(runs, factors, fault):
    _, complex64, held_out = runs
    planted = [complex64._replace(error=factor * complex64.error) for factor in factors]
    check = training.check_training(*planted, held_out)
    assert check.status == "failed"
    assert fault in check.summary


def test_the_scans_tell_the_two_steps_apart(runs):
    pair, complex64, _ = runs
    swapped = training.check_training_step(complex64, pair)
    assert swapped.status == "failed"
    assert swapped.summary.count("is complex") == swapped.summary.count("missed") == 3


@pytest.mark.parametrize("epochs", [0, 1.5, "six"])
def test_a_count_of_epochs_that_is_not_one_is_refused(epochs):
    scans, held_out = mri.training_and_held_out(seed=1, size=32, count=4)
    with pytest.raises(RequestError, match="epochs is a whole number"):
        training.train(training.PairFilter(32), scans, held_out, epochs)
