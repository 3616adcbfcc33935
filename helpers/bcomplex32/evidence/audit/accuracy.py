"""Measures the port against the reference, and looks again where one run could mislead."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from ..numerics.distance import distance, faults_of, snr_db, snr_of, worst_element
from .preparation import elements_of, on_rounded
from .side import Arrays, Results, Side, Values

# The size of an array this small is a matter of luck: its terms may cancel for one seed.
SMALL_ARRAY = 64
DRAWS = 8
# Up to this many elements an input, further draws cost next to nothing.
CHEAP_INPUT = 2**16
# One element may be this many decibels worse than the mark for its array.
ELEMENT_ALLOWANCE = 17
# It may also be off by this many times what a rounding of the inputs does to any element.
SENSITIVITY_FACTOR = 16
# If the inputs move by this share of their rounding, a smooth function moves by that share too,
# to within `_SMOOTH_DB`.
_SMALL_STEP = 2.0**-8
_SMOOTH_DB = 6

Found = dict[str, Any]  # an array's `distance`, and what this module adds to it
Figures = dict[str, Found]


class Runs:
    """The results of the port, of the reference, and of the reference on the rounded inputs."""

    def __init__(self, port: Side, reference: Side) -> None:
        self.reference, self.rounded = reference, on_rounded(reference, port)
        self.ours, self.true = port.eager.arrays(), reference.eager.arrays()
        self.on_rounded = _moved(self.rounded, self.rounded.arguments)

    @functools.cached_property
    def nudged(self) -> Arrays:
        """The reference's results after a small part of the inputs' rounding."""

        def moved(start: tf.Tensor, end: tf.Tensor) -> tf.Tensor:
            return start + (end - start) * _SMALL_STEP if start.dtype.is_complex else start

        ends = self.reference.arguments, self.rounded.arguments
        return _moved(self.reference, tf.nest.map_structure(moved, *ends))

    @functools.cached_property
    def jittered(self) -> Arrays:
        """The reference's results after each rounded input has moved by about one more rounding."""
        rng = np.random.default_rng(0)

        def moved(tensor: tf.Tensor) -> tf.Tensor:
            if tensor.dtype.is_complex:
                return tf.complex(moved(tf.math.real(tensor)), moved(tf.math.imag(tensor)))
            if not tensor.dtype.is_floating:
                return tensor
            noise = rng.standard_normal(tensor.shape.as_list(), np.float32)
            return tensor * tf.cast(1 + 2.0**-9 * noise, tensor.dtype)

        return _moved(self.rounded, tf.nest.map_structure(moved, self.rounded.arguments))


def _moved(side: Side, arguments: Values) -> Arrays:
    try:
        return replace(side, arguments=arguments).eager.arrays()
    except (tf.errors.InvalidArgumentError, ValueError):
        return {}  # an output changed its shape, and no longer fits its weights


def measure(runs: Runs, redraw: Callable[[int], Runs], min_snr: float, is_seeded: bool) -> Figures:
    """The figures of each array that both sides have. `redraw(n)` gives the nth further draw."""
    figures = _one_draw(runs, min_snr, is_seeded)
    is_cheap = elements_of(runs.reference) <= CHEAP_INPUT
    if doubtful := [label for label in figures if _may_be_luck(figures[label], min_snr, is_cheap)]:
        draws = [figures, *(_one_draw(redraw(n), min_snr, is_seeded) for n in range(1, DRAWS))]
        for label in doubtful:
            _average([draw[label] for draw in draws if label in draw])
    for label, found in figures.items():
        if wrong := _wrong_element(label, found, runs, min_snr):
            found["wrong_element"] = wrong
    return figures


def judged(found: Found) -> Found:
    """The figures that an array is held to: across a jump, those on equal inputs."""
    return found | found["arithmetic_alone"] if found.get("jumps") else found


def is_repeatable(side: Side, min_snr: float) -> bool:
    """Whether two calls on equal inputs give outputs that would pass for each other."""
    first, second = (Results(side.forward(side.arguments), {}).arrays() for _ in range(2))
    return all(
        _is_alike(second, first, name) and not faults_of("", distance(second[name], parts), min_snr)
        for name, parts in first.items()
    )


def _one_draw(runs: Runs, min_snr: float, is_seeded: bool) -> Figures:
    """Each array's distance, and the two causes of it."""
    figures = {}
    for label, truth in runs.true.items():
        if not _is_alike(runs.ours, runs.true, label):
            continue
        found = figures[label] = distance(runs.ours[label], truth)
        if not _is_alike(runs.on_rounded, runs.true, label):
            continue
        between = runs.on_rounded[label]
        found["inputs_alone"] = distance(between, truth)
        found["arithmetic_alone"] = distance(runs.ours[label], between, with_ulps=False)
        # The gradient of ReLU is as right on one side of its jump as on the other. An output that
        # jumps on the user's data has really changed, but on seeded noise that is luck.
        may_jump = is_seeded or label not in runs.reference.eager.outputs
        if may_jump and _jumps(label, found, runs, min_snr):
            found["jumps"] = True
    return figures


def _jumps(label: str, found: Found, runs: Runs, min_snr: float) -> bool:
    """Whether an array fails only because the inputs' rounding crosses a jump of the reference.

    A small step tells what the whole rounding would cost if the reference were smooth. A jump makes
    that far less than the real cost, or far more if the small step crosses one too.
    """
    parts = found, found["inputs_alone"], found["arithmetic_alone"]
    whole, inputs, arithmetic = (faults_of("", part, min_snr) for part in parts)
    if not (whole and inputs) or arithmetic or not _is_alike(runs.nudged, runs.true, label):
        return False
    near = distance(runs.nudged[label], runs.true[label], with_ulps=False)
    smooth = snr_of(near) + 20 * math.log10(_SMALL_STEP)
    real = min(snr_of(found["inputs_alone"]), min_snr)
    is_less, is_more = smooth >= max(min_snr, real + _SMOOTH_DB), smooth < real - _SMOOTH_DB
    return is_less or (is_more and label not in runs.reference.eager.outputs)


def _may_be_luck(found: Found, min_snr: float, is_cheap: bool) -> bool:
    """More draws are taken for any two of three reasons. Zeros and integers need none."""
    reasons = [found["components"] <= SMALL_ARRAY, snr_of(judged(found)) < min_snr, is_cheap]
    return found["snr_db"] is not None and "differing" not in found and sum(reasons) >= 2


def _average(draws: list[Found]) -> None:
    """Gives the first draw the decibels of all. A draw across a jump only tells of arithmetic."""
    first, smooth = draws[0], [found for found in draws if "jumps" not in found]
    if "jumps" not in first:
        _pool(smooth)
    if "jumps" not in first and "inputs_alone" in first:
        _pool([found["inputs_alone"] for found in smooth if "inputs_alone" in found])
    if "arithmetic_alone" in first:
        _pool([found["arithmetic_alone"] for found in draws if "arithmetic_alone" in found])


def _pool(draws: list[Found]) -> None:
    """The signal is the draws' mean. So is the error, unless the first draw's was larger."""
    first = draws[0]
    signal, error = (np.mean([x[key] for x in draws]) for key in ("energy", "error_energy"))
    first["snr_db"] = snr_db(signal, max(error, first["error_energy"]), first["flushed"])
    first["draws"] = len(draws)


def _wrong_element(label: str, found: Found, runs: Runs, min_snr: float) -> Found | None:
    """An element that is far off, in an array of floats whose decibels are fine.

    It is held to the reference on the rounded inputs. Near a threshold or a pole a right port has
    such elements too, but so has the reference when its inputs move by a rounding.
    """
    if "arithmetic_alone" not in found or "differing" in found or snr_of(judged(found)) < min_snr:
        return None
    truth, energy = runs.on_rounded[label], found["arithmetic_alone"]["energy"]
    if not energy:
        return None
    root_mean_square = math.sqrt(energy / truth[0].size)
    error, index = worst_element(runs.ours[label], truth, root_mean_square)
    allowed = 10 ** ((ELEMENT_ALLOWANCE - min_snr) / 20)
    if error <= allowed or not _is_alike(runs.jittered, runs.on_rounded, label):
        return None
    sensitivity, _ = worst_element(runs.jittered[label], truth, root_mean_square)
    return {"index": index, "error": error} if error > SENSITIVITY_FACTOR * sensitivity else None


def _is_alike(arrays: Arrays, truth: Arrays, label: str) -> bool:
    """Whether both have it in one shape. That may depend on the values, as a mask's does."""
    return label in arrays and arrays[label][0].shape == truth[label][0].shape
