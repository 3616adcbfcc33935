"""The look of the plots, and what keeps them legible for data of any rank and size."""

import base64
import io
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from IPython.display import display

from ..evidence.numerics.accuracy import ulp_of
from .cells import PICTURES_KEY

# Okabe and Ito's colour-blind-safe palette, with a darker purple. Pairs are blue, oracles orange.
BLUE, ORANGE, GREEN, RED, PURPLE = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#9E3A78"
GREY = "#777777"

_DOTS_PER_INCH = 130


def use_style() -> None:
    """Narrow figures with large type, which stay readable when a phone shrinks them."""
    plt.rcParams.update(
        {
            "figure.figsize": (6.4, 3.6),
            "figure.constrained_layout.use": True,
            "figure.titlesize": 12,
            "figure.titleweight": "bold",
            "font.size": 11,
            "axes.titlesize": 11,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.prop_cycle": plt.cycler(color=[BLUE, ORANGE, GREEN, RED, PURPLE, GREY]),
            "legend.frameon": False,
            "legend.fontsize": 10,
        }
    )


def finish(figure: Any, finding: str, alt: str) -> None:
    """Titles a figure with its finding and shows it. `alt` describes it to those who cannot see.

    nbval compares both texts but never the picture, so put the numbers that matter in them.
    """
    figure.suptitle(finding, wrap=True)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=_DOTS_PER_INCH, metadata={"Software": None})
    plt.close(figure)
    text = f"{finding}. {alt}"
    about = {"alt": text, "width": round(figure.get_figwidth() * 100)}
    drawn = [each for axes in figure.axes for each in [*axes.images, *axes.collections]]
    is_picture = any(each.get_array() is not None for each in drawn)
    display(
        {"image/png": base64.b64encode(picture.getvalue()).decode(), "text/plain": text},
        metadata={"image/png": about, PICTURES_KEY: is_picture},
        raw=True,
    )


def sample(values: np.ndarray, limit: int = 2000) -> np.ndarray:
    """At most `limit` elements, flat. Arrays of one size give the same positions."""
    flat = np.ravel(values)
    if flat.size <= limit:
        return flat
    # Evenly spaced positions could all fall in one frequency bin.
    return flat[np.sort(np.random.default_rng(0).choice(flat.size, limit, replace=False))]


def per_bin(values: np.ndarray, limit: int = 256) -> tuple[np.ndarray, np.ndarray]:
    """Bin numbers and means over all axes but the last, pooled to at most `limit` points."""
    means = np.reshape(values, (-1, values.shape[-1])).mean(axis=0, dtype=np.float64)
    starts = np.linspace(0, means.size, min(means.size, limit), endpoint=False).astype(int)
    return starts, np.add.reduceat(means, starts) / np.diff(starts, append=means.size)


def ulp_errors(values: np.ndarray, exact: np.ndarray) -> np.ndarray:
    """Each component's error, in gaps between bf16 values at the exact one. Finite ones only."""
    ours, true = (np.stack([z.real, z.imag]).astype(np.float64) for z in (values, exact))
    usable = np.isfinite(ours) & np.isfinite(true) & (np.abs(true) >= 2.0**-126)
    return np.abs(ours[usable] - true[usable]) / ulp_of(np.abs(true[usable]))
