"""How far one array lies from another: in bits, in norm, in decibels and in ulps."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .accuracy import ulp_of
from .reference import SMALLEST_NORMAL

# Beyond this many decibels lies the noise of float32, which differs from one CPU to the next.
CLEAN_DB = 100
_FAULTS = {
    "new_nans": "new NaNs",
    "overflows": "overflows to infinity",
    "misplaced": "other values where an infinity or a NaN belongs",
}
COUNTS = _FAULTS | {"flushed": "flushed", "left_out": "left out"}

_CHUNK = 2**14  # elements: float64 copies of this many stay in the cache

Parts = Sequence[np.ndarray]  # a real array, or a real and an imaginary one


def differing_bits(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Where two float arrays differ. Zeros of opposite sign do; two NaNs do not."""
    if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
        return np.ones(theirs.shape, bool)
    unsigned = f"u{ours.itemsize}"
    differs = ours.view(unsigned) != theirs.view(unsigned)
    return differs & ~(np.isnan(ours) & np.isnan(theirs)) if differs.any() else differs


def compare_bits(
    ours: np.ndarray, theirs: np.ndarray, promised: np.ndarray | bool = True
) -> dict[str, Any]:
    """Counts the differences among the `promised` elements, and how many of those had a say."""
    differs = differing_bits(ours, theirs) & promised
    with np.errstate(invalid="ignore"):
        errors = np.abs(ours[differs].astype(np.float64) - theirs[differs].astype(np.float64))
    telling = np.isfinite(theirs) & (theirs != 0) & promised
    return {
        "dtype": ours.dtype.name,
        "finite_nonzero": int(np.count_nonzero(telling)),
        "differing": int(np.count_nonzero(differs)),
        "max_error": float(errors.max(initial=0)),
    }


def relative_error(values: np.ndarray, truth: np.ndarray) -> float:
    """The 2-norm of the error over that of the truth, or the error's own if the truth is zero."""
    return float(np.linalg.norm(values - truth) / (np.linalg.norm(truth) or 1))


def distance(got: Parts, truth: Parts, with_ulps: bool = True) -> dict[str, Any]:
    """`snr_db` is over the components that are finite in both, and None if these are all zero.

    `flushed` counts components that are zero or subnormal where the true one is not zero, and
    `left_out` those whose true value is not finite. Of the latter, `misplaced` are not that same
    infinity or NaN. Ulps are those of an element's larger part.
    Integers may be labels, where near is no better than far: their `snr_db` is the ratio of all
    components to those `differing`.
    """
    size, count = got[0].size, max(len(got), len(truth))
    signal = noise = worst = 0.0
    counts: dict[str, Any] = dict.fromkeys([*COUNTS, "within_own_ulp"], 0)
    for ours, true in _chunks(got, truth):
        with np.errstate(all="ignore"):
            known = np.isfinite(true)
            usable = known & np.isfinite(ours)
            if not usable.all():
                counts["new_nans"] += np.count_nonzero(known & np.isnan(ours))
                counts["overflows"] += np.count_nonzero(known & np.isinf(ours))
                alike = (ours == true) | (np.isnan(ours) & np.isnan(true))
                counts["misplaced"] += np.count_nonzero(~known & ~alike)
                counts["left_out"] += np.count_nonzero(~known)
                ours, true = np.where(usable, ours, 0.0), np.where(usable, true, 0.0)
            errors, sizes = np.abs(ours - true), np.abs(true)
            signal += float(np.square(true).sum())
            noise += float(np.square(errors).sum())
            counts["flushed"] += np.count_nonzero((np.abs(ours) < SMALLEST_NORMAL) & (true != 0))
        if with_ulps:
            gaps = ulp_of(sizes)
            counts["within_own_ulp"] += np.count_nonzero(usable & (errors <= gaps))
            ulps = (errors.max(0) / gaps.max(0))[sizes.max(0) >= SMALLEST_NORMAL]
            worst = max(worst, float(ulps.max(initial=0.0)))

    found: dict[str, Any] = {name: int(counts[name]) for name in COUNTS}
    found |= {"energy": signal, "error_energy": noise}
    found |= {"components": size * count, "snr_db": snr_db(signal, noise, found["flushed"])}
    if all(part.dtype.kind in "biu" for part in (*got, *truth)):
        found["differing"] = differing = int(np.count_nonzero(got[0] != truth[0]))
        found["snr_db"] = snr_db(size, differing, 0) if differing else found["snr_db"]
    if with_ulps:
        share = counts["within_own_ulp"] / max(size * count - counts["left_out"], 1)
        found |= {"worst_ulps": worst, "within_own_ulp": float(share)}
    return found


def worst_element(got: Parts, truth: Parts, typical: float) -> tuple[float, list[int]]:
    """The largest finite error of an element, and its index.

    It is relative to the element's true size, or to the `typical` one if that is larger.
    """
    worst = (0.0, 0)
    for number, (ours, true) in enumerate(_chunks(got, truth)):
        with np.errstate(all="ignore"):
            error, size = np.nan_to_num(np.linalg.norm([ours - true, true], axis=1), posinf=0.0)
        errors = error / np.maximum(size, typical)
        worst = max(worst, (float(errors.max()), number * _CHUNK + int(errors.argmax())))
    return worst[0], [*map(int, np.unravel_index(worst[1], truth[0].shape))]


def faults_of(name: str, found: dict[str, Any], min_snr: float) -> list[str]:
    """What in a `distance` is reason to fail."""
    faults = [f"{name} has {found[key]:,} {what}" for key, what in _FAULTS.items() if found[key]]
    if found["snr_db"] is not None and not found["snr_db"] >= min_snr:
        fault = f"{name} has {found['snr_db']:.1f} dB, under the mark of {min_snr:g}"
        if "differing" in found:
            fault += f", as {found['differing']:,} of its {found['components']:,} integers differ"
        faults.append(fault)
    if wrong := found.get("wrong_element"):
        faults.append(f"{name} is off by {wrong['error']:.0%} at index {wrong['index']}")
    return faults


def snr_of(found: dict[str, Any]) -> float:
    """A `distance`'s decibels. JSON holds an infinity as text, and all zeros as None."""
    return math.inf if found["snr_db"] is None else float(found["snr_db"])


def decibels(found: Any, truth: Any) -> float:
    """The signal-to-noise ratio of a tensor or a Pair. It is NaN if both are all zero."""
    found, truth = np.asarray(found), np.asarray(truth)
    ratio = snr_db(float(np.linalg.norm(truth)) ** 2, float(np.linalg.norm(found - truth)) ** 2)
    return math.nan if ratio is None else ratio


def at_least(snr_db: float) -> str:
    """Whole decibels, which do not vary with the CPU as the decimals may."""
    return "no error" if snr_db == math.inf else f"at least {math.floor(min(snr_db, CLEAN_DB))} dB"


def _chunks(got: Parts, truth: Parts) -> Iterator[np.ndarray]:
    """Stretches of both in float64, with a row for each part. A missing part is zero."""
    flat = [[part.reshape(-1) for part in parts] for parts in (got, truth)]
    for start in range(0, got[0].size, _CHUNK):
        chunk = np.zeros((2, max(map(len, flat)), min(_CHUNK, got[0].size - start)))
        for rows, parts in zip(chunk, flat, strict=True):
            with np.errstate(invalid="ignore"):
                rows[: len(parts)] = [part[start : start + _CHUNK] for part in parts]
        yield chunk


def snr_db(signal: float, noise: float, flushed: int = 0) -> float | None:
    """The ratio of two energies, or None if both are zero."""
    if not signal:  # the squares of flushed values may vanish even in float64
        return -math.inf if noise else 0.0 if flushed else None
    if math.isinf(noise):
        return -math.inf
    return 10 * (math.log10(signal) - math.log10(noise)) if noise else math.inf
