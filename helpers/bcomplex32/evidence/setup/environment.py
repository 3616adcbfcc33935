"""What this run stands on: versions, build flags, devices and dtypes."""

import os
import platform
import re
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import tensorflow as tf

from ..._core.internals import DataType
from ..._core.target import Target
from ..records import RequestError
from .devices import Device, short_name

_FEATURES = {"amx_bf16": "AMX", "avx512_bf16": "AVX-512 bf16", "avx512f": "AVX-512", "avx2": "AVX2"}


def tensorflow_version() -> str:
    """The running TensorFlow as `major.minor`."""
    return ".".join(tf.__version__.split(".")[:2])


def require_tensorflow(version: str | None) -> None:
    """Refuses to run on another TensorFlow than the one asked for, if one was."""
    if version not in (None, tensorflow_version()):
        raise RequestError(
            f"tf_version={version}, but this is TensorFlow {tf.__version__}: run in an environment "
            f"that has {version}, as `python ci/report.py --tf-version {version}` does"
        )


def describe_environment(device: Device) -> dict[str, Any]:
    """The environment part of a run's record."""
    build, dtypes = dict(tf.sysconfig.get_build_info()), DataType.keys()
    return {
        "python": platform.python_version(),
        "tensorflow": tf.__version__,
        "numpy": np.__version__,
        "ml_dtypes": ml_dtypes.__version__,
        "cuda": build.pop("cuda_version", None),  # as built against, whether or not it is installed
        "cudnn": build.pop("cudnn_version", None),
        "build": build | {"is_xla_build": tf.test.is_built_with_xla()},
        "xla_flags": os.environ.get("XLA_FLAGS", ""),
        "tensor_float_32": Target.current().cuts_products,
        "system": f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores",
        "visible_devices": [short_name(d.name) for d in tf.config.list_logical_devices()],
        "device_requested": device.requested,
        "device_used": device.name,
        "complex_dtypes": [x for x in dtypes if "COMPLEX" in x and not x.endswith("_REF")],
    }


def processor() -> str:
    """Such as "AMD EPYC, 2 cores, AVX2"."""
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    model = re.search(r"^model name\s*:\s*(.+)$", text, re.MULTILINE)
    vectors = [name for flag, name in _FEATURES.items() if flag in text]
    name = model[1].strip() if model else platform.processor() or platform.machine()
    return ", ".join([name, f"{os.cpu_count()} cores", *vectors[:1]])
