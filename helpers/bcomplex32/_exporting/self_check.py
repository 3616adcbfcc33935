"""Runs a converted model in its runtime, and compares it with the original."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from .errors import ExportError
from .signature import Arrays, Input, Signature, interleave

MIN_DECIBELS = 60  # float32 gives about 120, and a wrong value far less

# Two sizes for a dynamic first axis, and two for any other. A model may need a least length, such
# as that of a frame, so they are tried in turn.
_BATCH, _LENGTHS = (1, 3), [(1024, 1536), (32, 48), (16384, 24576)]
_SIZES = [*((_BATCH, both) for both in _LENGTHS), *((both, both) for both in _LENGTHS)]
_MAX_ELEMENTS = 2**21


Sizes = tuple[tuple[int, int], tuple[int, int]]


class Trial(NamedTuple):
    name: str
    inputs: Arrays
    expected: Arrays


def trials_for(signature: Signature) -> list[Trial]:
    """The example, a second size of each dynamic axis, and silence if the original takes it."""
    example, *others = _sized_trials(signature)
    zeros = {
        name: np.zeros_like(x) if x.dtype.kind == "f" else x for name, x in example.inputs.items()
    }
    try:
        return [example, *others, _trial("silence", signature, zeros)]
    except tf.errors.OpError:  # such as a solve, whose matrix is then singular
        return [example, *others]


def agreement(
    run: Callable[[Arrays], Arrays], trials: list[Trial], runtime: str
) -> dict[str, float]:
    """For each trial, the signal-to-noise ratio in dB of the worst output."""
    found = {}
    for trial in trials:
        try:
            given = run(trial.inputs)
            outputs = {name: given[name] for name in trial.expected}
        except Exception as error:  # the runtimes' errors share no narrower class
            raise ExportError(
                f"{runtime} cannot run the file on {_described(trial)}: {error}"
            ) from None
        ratios = []
        for name, truth in trial.expected.items():
            problem = f"on {_described(trial)}, {runtime}'s {name!r}"
            if outputs[name].shape != truth.shape:
                raise ExportError(
                    f"{problem} has the shape {outputs[name].shape}, not {truth.shape}"
                )
            # Silence may give zeros, so its error is also set against the example's result.
            floor = _power(trials[0].expected[name]) if trial.name == "silence" else 0.0
            ratios.append(_decibels(outputs[name], truth, floor))
            if ratios[-1] < MIN_DECIBELS:
                raise ExportError(f"{problem} {_difference(outputs[name], truth, ratios[-1])}")
        found[trial.name] = min(ratios)
    return found


def _sized_trials(signature: Signature) -> list[Trial]:
    is_dynamic = not all(x.spec.shape.is_fully_defined() for x in signature.inputs)
    names = ["the example", "a second size"][: 1 + is_dynamic]
    failure = None
    for sizes in _SIZES if is_dynamic else _SIZES[:1]:
        try:
            trials = [
                _trial(name, signature, _inputs(signature.inputs, sizes, turn))
                for turn, name in enumerate(names)
            ]
        except (tf.errors.OpError, ValueError) as error:
            failure = (
                failure or f"it raises {type(error).__name__}: {getattr(error, 'message', error)}"
            )
            continue
        if all(map(_is_telling, trials)):
            return trials
        failure = failure or "its results are empty, all zero or not finite"
    raise ExportError(
        f"the original gives nothing to compare the file with: {failure}. Give arrays that it "
        "accepts as the example, and name their dynamic axes in dynamic_axes"
    )


def _is_telling(trial: Trial) -> bool:
    """A signal that is shorter than a frame gives zeros, and a bad matrix NaN."""
    results = trial.expected.values()
    return all(np.isfinite(x).any() for x in results) and any(x.any() for x in results)


def _inputs(inputs: list[Input], sizes: Sizes, turn: int) -> Arrays:
    """A dynamic axis has the length of the arrays, if there are any, and then twice that."""
    rng, arrays = np.random.default_rng(turn), {}
    given = {
        place: x.values.shape[place]
        for x in inputs
        for place, n in enumerate(x.spec.shape)
        if n is None and x.values is not None
    }
    for x in inputs:
        known = given if x.values is None else dict(enumerate(x.values.shape))
        shape = list(x.spec.shape)
        for place in [place for place, n in enumerate(shape) if n is None]:
            shape[place] = known[place] * (1 + turn) if place in known else sizes[place > 0][turn]
        if x.values is not None:
            repeats = [n // max(m, 1) for n, m in zip(shape, x.values.shape, strict=True)]
            values = np.tile(x.values, repeats)
        elif (
            math.prod(shape) > _MAX_ELEMENTS and max(sizes[1]) > 100 and None in list(x.spec.shape)
        ):
            raise ValueError(f"the shape {shape} is too large to try")
        else:
            values = _noise(rng, shape, x.spec.dtype)
        arrays[x.spec.name] = interleave(np.asarray(values, x.spec.dtype.as_numpy_dtype))
    return arrays


def _noise(rng: np.random.Generator, shape: list[int], dtype: tf.DType) -> np.ndarray:
    if dtype.is_complex:
        return rng.normal(size=[*shape, 2]) @ [1, 1j]
    return rng.normal(size=shape) if dtype.is_floating else rng.integers(2, size=shape)


def _trial(name: str, signature: Signature, inputs: Arrays) -> Trial:
    outputs = signature.call(*map(tf.constant, inputs.values()))
    return Trial(name, inputs, {key: np.asarray(value) for key, value in outputs.items()})


def _described(trial: Trial) -> str:
    shapes = ", ".join(f"{name} of shape {x.shape}" for name, x in trial.inputs.items())
    return f"{trial.name} ({shapes})"


def _power(values: np.ndarray) -> float:
    finite = values[np.isfinite(values)].astype(np.float64)
    return float(np.mean(finite**2)) if finite.size else 0.0


def _errors(found: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Where the original gives NaN, anything will do. An infinity must not become finite."""
    with np.errstate(invalid="ignore"):
        errors = np.nan_to_num(abs(found.astype(np.float64) - truth), nan=math.inf, posinf=math.inf)
    return np.where(np.isnan(truth) | (np.isinf(truth) & ~np.isfinite(found)), 0, errors)


def _decibels(found: np.ndarray, truth: np.ndarray, floor: float) -> float:
    errors = _errors(found, truth)
    if not errors.any():
        return math.inf
    with np.errstate(divide="ignore"):
        return float(10 * np.log10(max(_power(truth), floor) / np.mean(errors**2)))


def _difference(found: np.ndarray, truth: np.ndarray, decibels: float) -> str:
    at = np.unravel_index(_errors(found, truth).argmax(), truth.shape)
    return (
        f"agrees with the original to {decibels:.0f} dB, and {MIN_DECIBELS} are needed. At "
        f"{[*map(int, at)]} it is {found[at]:.6g}, where the original has {truth[at]:.6g}"
    )
