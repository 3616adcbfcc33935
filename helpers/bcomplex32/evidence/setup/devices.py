"""Chooses the device, loads the CUDA libraries that it needs, and says why a GPU cannot be had."""

import contextlib
import ctypes
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import tensorflow as tf

from ..records import RequestError

# Without it, XLA on a GPU drops a plain cast to bf16 that a cast to float32 follows.
KEEP_ROUNDING_FLAG = "--xla_allow_excess_precision=false"
# On a CPU, TensorFlow 2.22's XLA hangs once each of its threads is in an FFT and waits for help.
_FEWEST_THREADS = 8

# TensorFlow 2.20 and 2.21 list no GPU unless all of these load. Each has its folder in pip's tree.
LIBRARIES = {
    "libcudart.so.12": "cuda_runtime",
    "libcublas.so.12": "cublas",
    "libcublasLt.so.12": "cublas",
    "libcufft.so.11": "cufft",
    "libcusolver.so.11": "cusolver",
    "libcusparse.so.12": "cusparse",
    "libcudnn.so.9": "cudnn",
}


@dataclass(frozen=True)
class Device:
    """The device that was asked for (auto, cpu or gpu) and the one in use, such as `CPU:0`."""

    requested: str
    name: str

    @property
    def kind(self) -> str:
        """`cpu` or `gpu`."""
        return self.name.partition(":")[0].lower()

    @property
    def label(self) -> str:
        """The name, and what `select_device` has changed for it."""
        return f"{self.name} with TensorFloat-32 off" if self.kind == "gpu" else self.name

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Runs operations here or raises, where `tf.device` alone would move to the CPU."""
        soft = tf.config.get_soft_device_placement()
        tf.config.set_soft_device_placement(False)
        try:
            with tf.device(self.name):
                yield
        finally:
            tf.config.set_soft_device_placement(soft)


CPU = Device("cpu", "CPU:0")


def select_device(requested: str) -> Device:
    """Prepares this process for `auto`, `cpu` or `gpu`. Call it before the first operation."""
    if (
        not tf.__version__.startswith(("2.20.", "2.21."))
        and (os.cpu_count() or 1) < _FEWEST_THREADS
    ):
        os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(_FEWEST_THREADS))
    if requested == "cpu":
        _hide_gpus()
    else:
        load_cusolver()
    visible = tf.config.get_visible_devices("GPU")
    if not visible:
        if requested == "gpu":
            raise RequestError(f"device=gpu, but {why_no_gpu()}, or ask for device=cpu")
        return Device(requested, "CPU:0")

    # Both are for the complex64 references, which have none of the library's precautions.
    tf.config.experimental.enable_tensor_float_32_execution(False)
    flags = os.environ.get("XLA_FLAGS", "")
    if KEEP_ROUNDING_FLAG.partition("=")[0] not in flags:
        os.environ["XLA_FLAGS"] = f"{flags} {KEEP_ROUNDING_FLAG}".strip()
    # The runner and a kernel share the GPU. It is too late to ask only if it is already in use.
    with contextlib.suppress(RuntimeError):
        for gpu in visible:
            tf.config.experimental.set_memory_growth(gpu, True)
    device = Device(requested, "GPU:0")
    _try_out(device)
    return device


def why_no_gpu() -> str:
    """The reason that TensorFlow lists no GPU, and its remedy."""
    if not tf.test.is_built_with_gpu_support():
        return "this TensorFlow has no GPU build: install tensorflow[and-cuda] on Linux"
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is not None and visible.strip() in ("", "-1"):
        return f"no device is visible, as CUDA_VISIBLE_DEVICES={visible!r} hides them: unset it"
    if gpus_seen_by_driver() == 0:
        return "no device is visible: use a machine where nvidia-smi lists a GPU"
    if missing := missing_libraries():
        return (
            f"a GPU is there with no working CUDA runtime, as {', '.join(missing)} cannot be "
            f'loaded: run pip install "tensorflow[and-cuda]=={tf.__version__}"'
        )
    return (
        "TensorFlow does not list the GPU, though its CUDA libraries load now: restart the kernel "
        "and choose the device before any other use of TensorFlow, or update NVIDIA's driver"
    )


def short_name(device: str) -> str:
    """`CPU:0` for `/job:localhost/replica:0/task:0/device:CPU:0`."""
    return device.rpartition("device:")[2]


def _hide_gpus() -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    if tf.config.get_visible_devices("GPU"):  # CUDA started before it could read the variable
        try:
            tf.config.set_visible_devices([], "GPU")
        except RuntimeError:
            raise RequestError(
                "device=cpu, but this process already uses a GPU: restart the kernel"
            ) from None


def _try_out(device: Device) -> None:
    try:
        with device.scope():
            tf.function(tf.exp, jit_compile=True)(tf.ones(2) + 1.0).numpy()
    except (tf.errors.OpError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise RequestError(
            f"{device.name} has no working CUDA runtime ({cause}): "
            "install tensorflow[and-cuda], or ask for device=cpu"
        ) from None


def load_cusolver() -> None:
    """TensorFlow 2.21 does not look where pip puts cuSOLVER, but takes it if it is loaded.

    This must come before the first listing of devices, whose result TensorFlow keeps.
    """
    _loads(_from_pip("libcusolver.so.11"))


def missing_libraries() -> list[str]:
    """Those of `LIBRARIES` that load neither from pip's packages nor from the system's."""
    return [name for name in LIBRARIES if not (_loads(_from_pip(name)) or _loads(name))]


def gpus_seen_by_driver() -> int:
    """Asks the driver itself: TensorFlow also lists no GPU when it lacks a library."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int(0)
    if driver.cuInit(0) == 0:
        driver.cuDeviceGetCount(ctypes.byref(count))
    return count.value


def _from_pip(name: str) -> str:
    packages = Path(tf.sysconfig.get_lib()).parent
    return str(packages / "nvidia" / LIBRARIES[name] / "lib" / name)


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True
