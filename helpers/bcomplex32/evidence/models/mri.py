"""Faulty scans to learn from: crops of a real MRI slice, spoilt by a simulated scanner."""

import gzip
from pathlib import Path
from typing import NamedTuple

import matplotlib
import numpy as np

SLICE_SIZE = 256
NOISE = 0.01  # in each part of each sample, where the brightest pixel is 1


class Scans(NamedTuple):
    """Complex images as the scanner gives them, and the real images that it should have given."""

    faulty: np.ndarray
    clean: np.ndarray


def load_slice() -> np.ndarray:
    """The sagittal head slice `s1045.ima.gz` of Matplotlib's sample data, scaled to 0..1."""
    with gzip.open(Path(matplotlib.get_data_path(), "sample_data", "s1045.ima.gz")) as file:
        pixels = np.frombuffer(file.read(), ">u2").reshape(SLICE_SIZE, SLICE_SIZE)
    return pixels / pixels.max()


def scanner_fault(size: int) -> np.ndarray:
    """The factor on each k-space sample: alternate lines are out of phase, and outer ones fade."""
    line, sample = np.arange(size)[:, None], np.fft.fftfreq(size)
    ghost = np.exp(1j * (-1) ** line * (0.5 + 2 * sample))
    return ghost * np.exp(-2 * np.abs(sample[:, None]))


def training_and_held_out(seed: int, size: int, count: int) -> tuple[Scans, Scans]:
    """`count` crops of the slice's lower half, flipped and turned, and five of its upper half."""
    rng = np.random.default_rng(seed)
    upper, lower = np.split(load_slice(), 2)
    crops = []
    for _ in range(count):
        top, left = (rng.integers(length - size + 1) for length in lower.shape)
        crop = np.rot90(lower[top : top + size, left : left + size], int(rng.integers(4)))
        crops.append(crop[:: rng.choice([1, -1])])
    middle = (SLICE_SIZE - size) // 2
    held_out = [upper[-size:, middle + shift :][:, :size] for shift in (0, -64, -32, 32, 64)]
    return _scanned(np.stack(crops), rng), _scanned(np.stack(held_out), rng)


def _scanned(clean: np.ndarray, rng: np.random.Generator) -> Scans:
    real, imag = rng.normal(0, NOISE, (2, *clean.shape))
    spoilt = np.fft.ifft2(np.fft.fft2(clean) * scanner_fault(clean.shape[-1]))
    return Scans(spoilt + real + 1j * imag, clean)
