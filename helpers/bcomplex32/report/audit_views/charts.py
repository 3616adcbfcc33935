"""The plots of notebook 08."""

import itertools
import math
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

from ...evidence.audit import Audit
from ...evidence.numerics.distance import BAND_EDGES, CLEAN_DB, snr_of
from .. import plots
from .tables import snr_text

_MAX_PLOTTED = 12  # the worst arrays; the tables have them all


def plot_decibels(result: Audit) -> None:
    """Each array's signal-to-noise against the mark: the outputs', or else the inputs'."""
    arrays, mark = _plotted(result), result.subject["min_snr"]
    if not arrays:
        print("No number was compared, so there is nothing to plot.")
        return
    series = _series(arrays)
    ratios = np.array([[snr_of(x) if x else 0 for x in each] for each, _ in series.values()])
    finite = [*np.minimum(ratios[np.isfinite(ratios)], CLEAN_DB), mark]
    low, high = min(0, min(finite)), max(finite) + 10
    figure, axes = plt.subplots(figsize=(6.4, 1.7 + 0.55 * len(arrays)))
    height = 0.8 / len(series)
    for number, (label, (each, colour)) in enumerate(series.items()):
        places = np.arange(len(arrays)) + (number + 0.5) * height - 0.4
        lengths = np.clip(ratios[number], low, high)
        bars = axes.barh(places, lengths, height, color=colour, label=label)
        axes.bar_label(bars, [snr_text(found) for found in each], padding=3, size=9)
    axes.axvline(mark, color="black", linestyle="--", linewidth=1, label="required")
    labels = [name if len(name) <= 28 else f"{name[:12]}…{name[-15:]}" for name in arrays]
    axes.set_yticks(range(len(arrays)), labels, parse_math=False)
    axes.set(xlabel="signal-to-noise (dB, more is better)", xlim=(low, high + 0.12 * (high - low)))
    axes.invert_yaxis()
    figure.legend(loc="outside lower center", ncols=3)
    worst = next(iter(arrays.values()))
    finding = f"The worst array has {snr_text(worst)} dB, and {mark:g} are required"
    if "jumps" in worst:
        finding = f"Rounding the inputs across a jump leaves {snr_text(worst)} dB"
    alt = ", ".join(f"{name} {snr_text(found)}" for name, found in arrays.items())
    finding = "Every array is exact" if snr_of(worst) == math.inf else finding
    plots.finish(figure, finding, f"Bars of signal-to-noise in dB: {alt}.")


def plot_ulps(result: Audit) -> None:
    """How the errors of the plotted arrays are spread."""
    series = _series(_plotted(result))
    bands = {
        label: np.sum([found["bands"] for found in each if found], axis=0)
        for label, (each, _) in series.items()
        if any(found and sum(found["bands"]) for found in each)
    }
    if not bands:
        print("No error was measured, so there is nothing to plot.")
        return
    names = [f"{low:g} to {high:g}" for low, high in itertools.pairwise([0, *BAND_EDGES])]
    names.append(f"over {BAND_EDGES[-1]}")
    shares = {label: 100 * counts / counts.sum() for label, counts in bands.items()}
    figure, axes = plt.subplots()
    plots.share_bars(axes, names, shares, [series[label][1] for label in shares])
    axes.set(xlabel="band of error (ulps of the larger part)", ylabel="share of elements (%)")
    first = next(iter(shares.values()))
    alt = ", ".join(f"{name}: {share:.0f}%" for name, share in zip(names, first, strict=True))
    finding = f"{math.floor(first[:2].sum() + 1e-9)}% of the elements lie within 1 ulp"
    plots.finish(figure, finding, f"Share of elements in each band of error. {alt}.")


def _plotted(result: Audit) -> dict[str, Any]:
    arrays = result.arrays("outputs", "gradients") or result.arrays("inputs")
    telling = [item for item in arrays.items() if item[1]["snr_db"] is not None]
    return dict(sorted(telling, key=lambda item: snr_of(item[1]))[:_MAX_PLOTTED])


def _series(arrays: dict[str, Any]) -> dict[str, tuple[list[Any], str]]:
    alone = [found.get("inputs_alone") for found in arrays.values()]
    if not any(alone):
        return {"as pairs": (list(arrays.values()), plots.BLUE)}
    return {
        "port": (list(arrays.values()), plots.BLUE),
        "input rounding alone": (alone, plots.ORANGE),
    }
