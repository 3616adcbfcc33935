import collections
import gc
import json
import os
from typing import NamedTuple

import numpy as np
import pytest
import tensorflow as tf

from bcomplex32.evidence.records import RequestError
from bcomplex32.evidence.setup.devices import Device, load_cusolver, select_device, why_no_gpu
from bcomplex32.evidence.setup.workload import Workload, seeded_spectra
from bcomplex32.report.commands.cli import main

REQUESTED = os.environ.get("BCOMPLEX32_DEVICE", "auto")

load_cusolver()  # before the devices are listed
# Both must precede the first operation. CPU:1 stands in for an accelerator in placement tests.
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
try:
    DEVICE = select_device("cpu" if REQUESTED == "cpu" else "auto")
except RequestError as error:
    raise pytest.UsageError(str(error)) from None


# Tracing makes millions of objects that live on. By default Python would search them all the time.
gc.set_threshold(100_000)


@pytest.fixture(scope="module", autouse=True)
def free_graphs():
    """Frees a file's dead graphs, and spares later collections the search of the cached ones."""
    yield
    gc.collect()
    gc.freeze()


# In these files, the default check runs one in four of a test's cases, and `--full` the others.
SAMPLED = """accuracy arguments audit autodiff bfloat16_products calls checks control_flow
derivatives edges fast_forms fourier fusion gpu_compile gpu_tracing instrument integration keras
long_sums many_uses models nestings operators port precision programs pruning recompute rounding
rules special_values state stopping sums unused_results verdicts"""


@pytest.hookimpl(tryfirst=True)  # before `-m` deselects
def pytest_collection_modifyitems(items):
    seen = collections.Counter()
    for item in items:
        is_sampled = item.path.stem.removeprefix("test_") in SAMPLED.split()
        if is_sampled and not item.get_closest_marker("full"):
            turn, place = divmod(seen[item.path, item.originalname], 4)
            seen[item.path, item.originalname] += 1
            if place != turn % 4:  # shifted, so that it is not always the same mode
                item.add_marker("full")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and DEVICE.kind != "gpu":
        if REQUESTED == "gpu":
            pytest.fail(f"a GPU was asked for, but {why_no_gpu()}", pytrace=False)
        pytest.skip(f"not run: {why_no_gpu()}")


@pytest.fixture(scope="session")
def workload():
    """The default workload. It caches its runs, so a test that plants a fault makes its own."""
    return Workload(*seeded_spectra((2, 3, 16), seed=0), DEVICE)


@pytest.fixture
def make_workload():
    def make(signal=None, filter_=None, device="CPU:0"):
        spectra = seeded_spectra((2, 3, 16), seed=0) if signal is None else (signal, filter_)
        return Workload(*map(np.asarray, spectra), Device("auto", device))

    return make


class Outcome(NamedTuple):
    status: int
    record: dict
    stderr: str


@pytest.fixture
def cli(capsys):
    """Runs `bcomplex32 ARGUMENTS` in this process, and insists on a last line of strict JSON."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        stdout, stderr = capsys.readouterr()
        record = json.loads(stdout.splitlines()[-1], parse_constant=pytest.fail)
        assert record["schema_version"] == 1
        assert record["passed"] is (status == 0)
        return Outcome(status, record, stderr)

    return run
