"""What a Pair stores: half the bytes, every bit pattern, and the nearest bf16 value."""

import numpy as np

import bcomplex32 as bc

from ..numerics.reference import from_bits
from ..records import Check, judge
from ..setup.workload import Workload

_INFINITY_BITS = 0x7F80


def bits_of(values: np.ndarray) -> np.ndarray:
    """The bf16 bit patterns of float32 values that hold bf16 values."""
    return (np.ascontiguousarray(values, np.float32).view(np.uint32) >> 16).astype(np.uint16)


def rounding_cases() -> tuple[np.ndarray, np.ndarray]:
    """Float64 values on and beside every tie between two bf16 values, and the right bits.

    No rounding is done here: each value is built from the neighbours that it lies between.
    """
    lower = np.arange(_INFINITY_BITS - 1, dtype=np.uint16)
    upper = lower + 1
    ties = (from_bits(lower) + from_bits(upper)) / 2
    values = np.concatenate([np.nextafter(ties, 0), ties, np.nextafter(ties, np.inf)])
    return values, np.concatenate([lower, np.where(lower % 2, upper, lower), upper])


def check_storage(workload: Workload) -> Check:
    """Converts every bf16 bit pattern, the hardest values to round, and the workload's signal."""
    patterns = np.arange(2**16, dtype=np.uint16)
    interleaved = np.stack([patterns, patterns[::-1]], axis=-1)
    returned = bc.as_pair((interleaved.astype(np.uint32) << 16).view(np.complex64)).numpy()
    changed = int(np.count_nonzero(bits_of(returned.view(np.float32)) != interleaved))

    values, expected = rounding_cases()
    rounded = bc.as_pair(values, -values).numpy()
    wrong = (bits_of(rounded.real) != expected) | (bits_of(rounded.imag) != (expected | 0x8000))
    misrounded = int(np.count_nonzero(wrong))

    pair_bytes = sum(plane.numpy().nbytes for plane in workload.planes[:2])
    complex64_bytes = workload.signal.size * np.dtype(np.complex64).itemsize

    faults = []
    if changed:
        faults.append(f"{changed:,} bit patterns changed on the way in and out")
    if misrounded:
        faults.append(f"{misrounded:,} of {values.size:,} values were rounded the wrong way")
    if 2 * pair_bytes != complex64_bytes:
        faults.append(f"the pair takes {pair_bytes:,} bytes and complex64 {complex64_bytes:,}")
    success = (
        f"The signal takes {pair_bytes:,} bytes as a pair and {complex64_bytes:,} as complex64. "
        f"All {patterns.size:,} bit patterns survive conversion, and all {values.size:,} values "
        "on or beside a rounding tie go the right way."
    )
    details = {"pair_bytes": pair_bytes, "complex64_bytes": complex64_bytes}
    result = (
        f"{pair_bytes:,} bytes against {complex64_bytes:,}; "
        f"{misrounded:,} of {values.size:,} hard cases misrounded"
    )
    title = "A pair takes half the bytes and rounds once"
    return judge("storage", title, faults, success, details, result)
