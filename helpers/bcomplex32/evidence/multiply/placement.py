"""What the device did: where the outputs were made, and whether fusion keeps our rounding."""

import subprocess

import ml_dtypes
import numpy as np
import tensorflow as tf

import bcomplex32 as bc

from ..._core.internals import device_details
from ..modes import compiled
from ..numerics.distance import differing_bits
from ..records import Check, judge
from ..setup.devices import KEEP_ROUNDING_FLAG, short_name
from ..setup.workload import MODES, Workload, pair_step, seeded_spectra

_PROBE_SIZE = 4096


def check_placement(workload: Workload) -> Check:
    """Reads the device of every output in every mode."""
    outputs = {
        mode: {
            name: short_name(x.backing_device) for name, x in workload.run(pair_step, mode).items()
        }
        for mode in MODES
    }
    chosen = workload.device.name
    faults = [
        f"in {mode} mode, outputs were made on {', '.join(sorted(others))} and not on {chosen}"
        for mode, devices in outputs.items()
        if (others := set(devices.values()) - {chosen})
    ]
    count = sum(map(len, outputs.values()))
    success = f"All {count} outputs of the eager, graph and XLA runs were made on {chosen}."
    title = "Everything ran on the chosen device"
    there = sum([*devices.values()].count(chosen) for devices in outputs.values())
    result = f"{there} of {count} outputs made on {chosen}"
    return judge("placement", title, faults, success, {"outputs": outputs}, result)


def multiply_twice(signal: bc.Pair, filter_: bc.Pair) -> bc.Pair:
    """Two products in a row, with a rounding between them that a compiler might drop."""
    return bc.bcomplex32_mul(*bc.bcomplex32_mul(*signal, *filter_), *filter_)


def check_fused_rounding(workload: Workload) -> Check:
    """Compiles two products together, on a fixed probe for which the rounding matters."""
    probe = Workload(*seeded_spectra((_PROBE_SIZE,), seed=0), workload.device)
    signal, filter_ = bc.Pair(*probe.planes[:2]), bc.Pair(*probe.planes[2:])
    with workload.device.scope():
        fused = compiled(multiply_twice)(signal, filter_)

    # Products of bf16 values are exact in complex128, so only the named roundings happen.
    first, second = (pair.numpy().astype(np.complex128) for pair in (signal, filter_))
    once = (first * second).astype(np.complex64)
    kept = _rounded(_rounded(once) * second).view(np.float32)
    dropped = _rounded(once * second).view(np.float32)
    ours = fused.numpy().view(np.float32)
    counts = {
        "components": ours.size,
        "sensitive": int(np.count_nonzero(differing_bits(kept, dropped))),
        "differing_from_kept": int(np.count_nonzero(differing_bits(ours, kept))),
        "differing_from_dropped": int(np.count_nonzero(differing_bits(ours, dropped))),
    }
    faults = []
    if counts["differing_from_kept"]:
        faults.append(
            f"{counts['differing_from_kept']:,} of {ours.size:,} components are not those of two "
            f"rounded products; if XLA drops the rounding, set XLA_FLAGS={KEEP_ROUNDING_FLAG}"
        )
    success = (
        f"Two products compiled together match two rounded products in all {ours.size:,} "
        f"components. Dropping the rounding between them would change {counts['sensitive']:,}."
    )
    result = f"{counts['differing_from_kept']:,} of {ours.size:,} components change when compiled"
    title = "Fusion keeps the bf16 rounding"
    return judge("fused_rounding", title, faults, success, counts, result)


def check_gpu(workload: Workload) -> Check:
    """Names the GPU that made the outputs. On any other device it is not run."""
    title = "The workload runs on a GPU"
    if workload.device.kind != "gpu":
        return Check("gpu", title, "not run", "This run used the CPU: it says nothing about GPUs.")
    about = device_details(tf.config.get_visible_devices("GPU")[0])
    name = about.get("device_name", "an unnamed GPU")
    details = {
        "name": name,
        "compute_capability": about.get("compute_capability", "unknown"),
        "total_memory": _total_memory(name),
        "peak_bytes_used": tf.config.experimental.get_memory_info(workload.device.name)["peak"],
    }
    faults = (
        [] if check_placement(workload).status == "passed" else ["some outputs were made elsewhere"]
    )
    success = (
        f"The outputs were made on {name}: compute capability {details['compute_capability']}, "
        f"memory {details['total_memory']}."
    )
    return judge("gpu", title, faults, success, details, f"Ran on {name}")


def _rounded(values: np.ndarray) -> np.ndarray:
    parts = values.astype(np.complex64).view(np.float32)
    return parts.astype(ml_dtypes.bfloat16).astype(np.float32).view(np.complex64)


def _total_memory(name: str) -> str:
    """Asks the driver's tool, since TensorFlow only knows its own share."""
    command = ["nvidia-smi", "--query-gpu=name,memory.total", "--format=csv,noheader"]
    try:
        listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return "unknown"
    rows = (line.rpartition(", ") for line in listing.splitlines())
    return next((memory for listed, _, memory in rows if listed == name), "unknown")
