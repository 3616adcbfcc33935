"""TensorFlow finds pip's CUDA libraries. No GPU is needed to show that."""

import os
import subprocess
import sys
from importlib import metadata

import pytest

# TensorFlow's own test of its libraries, which it otherwise makes only once it has found a driver.
# The function writes an absl::Status, which is 1 for OK.
LOADS_ALL = """if True:
    import ctypes, tensorflow as tf
    from bcomplex32.evidence.setup import devices
    devices.select_device("auto")
    framework = ctypes.CDLL(f"{tf.sysconfig.get_lib()}/libtensorflow_framework.so.2")
    status = ctypes.c_uint64()
    framework._ZN3tsl8internal9DsoLoader22TryDlopenCUDALibrariesEv(ctypes.byref(status))
    print(status.value == 1, devices.missing_libraries())
"""

LOADS_FIRST = """if True:
    import importlib, pkgutil, bcomplex32
    from tensorflow.python.eager import context
    for module in pkgutil.walk_packages(bcomplex32.__path__, "bcomplex32."):
        importlib.import_module(module.name)
    from bcomplex32.evidence.setup import devices
    from bcomplex32.report.parameters import Parameters
    devices._loads = lambda path: print(path, context.context()._physical_devices)
    Parameters.parse().workload()
"""


def printed_by(code):
    environment = {name: x for name, x in os.environ.items() if name != "LD_LIBRARY_PATH"}
    return subprocess.check_output([sys.executable, "-c", code], text=True, env=environment)


@pytest.mark.skipif(
    not list(metadata.distributions(name="nvidia-cusolver-cu12")),
    reason="not run: needs tensorflow[and-cuda], as `--device gpu` installs it",
)
def test_tensorflow_loads_every_cuda_library():
    assert printed_by(LOADS_ALL) == "True []\n"


@pytest.mark.any_version
@pytest.mark.full
def test_cusolver_is_loaded_before_anything_lists_the_devices():
    assert printed_by(LOADS_FIRST).endswith("/nvidia/cusolver/lib/libcusolver.so.11 None\n")
