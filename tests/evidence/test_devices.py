"""Placement, tested on logical devices, and every reason that a GPU can be refused."""

import os
import subprocess
import sys

import pytest
import tensorflow as tf

from bcomplex32._core import internals
from bcomplex32.evidence.multiply.placement import check_gpu, check_placement
from bcomplex32.evidence.multiply.suite import run_checks
from bcomplex32.evidence.records import RequestError
from bcomplex32.evidence.setup import devices
from bcomplex32.evidence.setup.devices import Device, select_device, why_no_gpu
from bcomplex32.evidence.setup.workload import pair_step


@pytest.fixture
def gpus(monkeypatch):
    """The list of GPUs that TensorFlow claims to see."""
    listed = []
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda _=None: listed)
    monkeypatch.setattr(tf.config.experimental, "set_memory_growth", lambda *_: None)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setenv("XLA_FLAGS", "")
    was_enabled = tf.config.experimental.tensor_float_32_execution_enabled()
    yield listed
    tf.config.experimental.enable_tensor_float_32_execution(was_enabled)


@pytest.mark.full
def test_every_check_runs_on_a_second_device(make_workload):
    checks = {check.name: check for check in run_checks(make_workload(device="CPU:1"))}
    assert checks.pop("gpu").status == "not run"
    assert {check.status for check in checks.values()} == {"passed"}
    assert set(checks["placement"].details["outputs"]["xla"].values()) == {"CPU:1"}


def test_an_output_made_elsewhere_is_noticed(make_workload, monkeypatch):
    mean = tf.reduce_mean

    def mean_on_the_first_device(values):
        with tf.device("CPU:0"):
            return mean(values)

    monkeypatch.setattr(tf, "reduce_mean", mean_on_the_first_device)
    check = check_placement(make_workload(device="CPU:1"))
    assert check.status == "failed"
    assert check.details["outputs"]["eager"]["loss"] == "CPU:0"


def test_a_missing_device_is_never_replaced_by_the_cpu(make_workload):
    with pytest.raises((tf.errors.InvalidArgumentError, RuntimeError), match="GPU:9"):
        make_workload(device="GPU:9").run(pair_step, "eager")
    assert tf.config.get_soft_device_placement()


@pytest.mark.parametrize(
    ("built", "visible", "seen_by_driver", "cause", "remedy"),
    [
        (False, "0", 1, "no GPU build", "tensorflow[and-cuda]"),
        (True, "-1", 0, "no device is visible", "unset it"),
        (True, "0", 0, "no device is visible", "nvidia-smi"),
        (True, "0", 1, "libmissing.so.1 cannot be loaded", "tensorflow[and-cuda]==2."),
    ],
)
def test_gpu_is_refused_with_cause_and_remedy(
    cli, gpus, monkeypatch, built, visible, seen_by_driver, cause, remedy
):
    monkeypatch.setattr(tf.test, "is_built_with_gpu_support", lambda: built)
    monkeypatch.setattr(devices, "gpus_seen_by_driver", lambda: seen_by_driver)
    monkeypatch.setattr(devices, "LIBRARIES", devices.LIBRARIES | {"libmissing.so.1": "missing"})
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    status, _, stderr = cli("evidence", "--device", "gpu")
    assert status == 2
    assert cause in stderr
    assert remedy in stderr


def test_a_gpu_that_was_listed_too_early_asks_for_a_restart(gpus, monkeypatch):
    monkeypatch.setattr(tf.test, "is_built_with_gpu_support", lambda: True)
    monkeypatch.setattr(devices, "gpus_seen_by_driver", lambda: 1)
    monkeypatch.setattr(devices, "missing_libraries", list)
    assert "restart the kernel" in why_no_gpu()


def test_a_listed_gpu_that_cannot_compute_is_refused(gpus, monkeypatch):
    gpus.append("a GPU")
    monkeypatch.setattr(devices, "Device", lambda requested, _: Device(requested, "GPU:9"))
    with pytest.raises(RequestError, match="no working CUDA runtime"):
        select_device("auto")


def test_auto_takes_a_gpu_if_there_is_one_and_keeps_its_rounding(gpus, monkeypatch):
    monkeypatch.setattr(devices, "_try_out", lambda _: None)
    tf.config.experimental.enable_tensor_float_32_execution(True)
    assert (select_device("auto").label, os.environ["XLA_FLAGS"]) == ("CPU:0", "")
    assert tf.config.experimental.tensor_float_32_execution_enabled()
    gpus.append("a GPU")
    assert select_device("auto").label == "GPU:0 with TensorFloat-32 off"
    assert not tf.config.experimental.tensor_float_32_execution_enabled()
    assert os.environ["XLA_FLAGS"] == "--xla_allow_excess_precision=false"

    monkeypatch.setenv("XLA_FLAGS", "--xla_allow_excess_precision=true")
    select_device("gpu")
    assert os.environ["XLA_FLAGS"] == "--xla_allow_excess_precision=true"


def test_cpu_hides_gpus(gpus, monkeypatch):
    gpus.append("a GPU")
    monkeypatch.setattr(tf.config, "set_visible_devices", lambda *_: gpus.clear())
    assert select_device("cpu") == Device("cpu", "CPU:0")
    assert (gpus, os.environ["CUDA_VISIBLE_DEVICES"]) == ([], "-1")
    assert "CUDA_VISIBLE_DEVICES" in why_no_gpu() or "no GPU build" in why_no_gpu()


def test_the_gpu_check_describes_its_card(make_workload, gpus, monkeypatch, tmp_path):
    # TensorFlow 2.21 describes an H100 so, and its own get_device_details then raises.
    about = {"device_name": "Card B", "compute_capability": "9.0a"}
    gpus.append(tf.config.list_physical_devices("CPU")[0])
    monkeypatch.setattr(Device, "kind", "gpu")
    monkeypatch.setattr(internals.pywrap_tfe, "TF_GetDeviceDetails", lambda _: about)
    monkeypatch.setattr(tf.config.experimental, "get_memory_info", lambda _: {"peak": 512})
    tool = tmp_path / "nvidia-smi"
    tool.write_text("#!/bin/sh\necho 'Card A, 1 MiB'\necho 'Card B, 2 MiB'\n")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    summary = check_gpu(make_workload(device="CPU:1")).summary
    assert summary == "The outputs were made on Card B: compute capability 9.0a, memory 2 MiB."


@pytest.mark.gpu
def test_every_check_passes_on_the_gpu(workload):
    checks = {check.name: check for check in run_checks(workload)}
    assert {check.status for check in checks.values()} == {"passed"}
    assert checks["gpu"].details["peak_bytes_used"] > 0
    assert set(checks["placement"].details["outputs"]["xla"].values()) == {"GPU:0"}


@pytest.mark.full
def test_xla_does_not_hang_on_several_ffts_at_once():
    code = """if True:
        import tensorflow as tf
        from bcomplex32.evidence.setup.devices import select_device
        select_device("cpu")
        x = tf.complex(tf.random.normal([512, 1024]), 0.0)
        transforms = lambda x: [tf.signal.ifft(tf.signal.fft(x * n) * x) for n in range(2, 10)]
        compiled = tf.function(transforms, jit_compile=True, autograph=False)
        for _ in range(20):
            compiled(x)
    """
    variables = {k: v for k, v in os.environ.items() if k != "TF_NUM_INTRAOP_THREADS"}
    assert subprocess.run([sys.executable, "-c", code], env=variables, timeout=300).returncode == 0
