"""Runs a converted model in its runtime, and compares it with the original."""

import contextlib
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from .._porting.rules.known_ops import RULES
from .._porting.rules.node import Node
from .._porting.tracing.func_graphs import function_graph
from . import ExportError
from .frozen import frozen, ops_of
from .signature import Arrays, Input, Signature, interleave

MIN_DECIBELS = 60  # float32 gives about 120, and a wrong value far less

# Two sizes for a dynamic first axis, and two for any other. A model may need a least length, such
# as that of a frame, so they are tried in turn.
_BATCH, _LENGTHS = (1, 3), [(1024, 1536), (32, 48), (16384, 24576)]
_SIZES = [*((_BATCH, both) for both in _LENGTHS), *((both, both) for both in _LENGTHS)]
_MAX_ELEMENTS = 2**21

_GAINS = (10, 1000, 1e-4, 1e-8, -1)

# How far two sound kernels may differ: by a share of the result, and for some by an amount. A
# product may or may not keep a subnormal, and TensorFlow's ELU subtracts 1 from an exponential.
_SHARE = 2.0**-20
_AMOUNTS = {
    **dict.fromkeys(["Mul", "Square", "Pow", "Prod", "Exp", "MatMul", "BatchMatMulV2"], 1e-37),
    **dict.fromkeys(["Elu", "Selu"], _SHARE),
}

Sizes = tuple[tuple[int, int], tuple[int, int]]
Run = Callable[[Arrays], Arrays]


class Trial(NamedTuple):
    """An error is set against the power of `expected`, or of `like` if that is greater."""

    name: str
    arguments: Arrays
    inputs: Arrays  # the arguments as the file takes them
    expected: Arrays
    like: Arrays


def trials_for(signature: Signature) -> list[Trial]:
    """The example, a second size of each dynamic axis, and silence if the original takes it."""
    trials = [_as_given(trial, signature) for trial in _sized_trials(signature)]
    with contextlib.suppress(tf.errors.OpError):  # such as a solve, whose matrix is then singular
        silence = _scaled("silence", trials[0], signature, 0)
        trials.append(silence._replace(like=trials[0].expected))  # its own may be all zeros
    return trials


def agreement(run: Run, trials: list[Trial], runtime: str) -> dict[str, float]:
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
        found[trial.name] = _compared(outputs, trial, f"on {_described(trial)}, {runtime}'s")
    return found


def at_other_levels(
    run: Run, example: Trial, signature: Signature, ported: Any, runtime: str
) -> dict[str, float]:
    """As `agreement`, on multiples of the example, where the original is finite and steady."""
    ops = ops_of(ported)
    if any(map(_may_not_end, ops)):
        return {}
    kinds = {op.type for op in ops} - {"Const", *RULES["Control flow"]}
    rule = functools.partial(_shaken, np.random.default_rng(0))
    shaken = frozen(ported, dict.fromkeys(kinds, rule))
    found: dict[str, float] = {}
    for gain in _GAINS:
        # The original may refuse such an input, or give results whose shapes depend on rounding.
        with contextlib.suppress(tf.errors.OpError, ValueError):
            trial = _scaled(f"{gain:g} times the example", example, signature, gain)
            try:
                ratio = agreement(run, [trial], runtime)
            except ExportError:
                trial = _steady(trial, shaken)
                ratio = agreement(run, [trial], runtime)
            if any(np.isfinite(x).any() for x in trial.expected.values()):
                found |= ratio
    return found


def _may_not_end(op: tf.Operation) -> bool:
    """Whether it is a loop that waits for more than a counter, as one that must converge does."""
    read = function_graph(op, op.get_attr("cond")).inputs if op.type.endswith("While") else []
    return any(x.consumers() and not x.dtype.is_integer for x in read)


def _shaken(rng: np.random.Generator, node: Node, *inputs: tf.Tensor) -> list[tf.Tensor]:
    """The op with random rounding errors. A NaN, which kernels order as they like, is noise."""

    @np.errstate(all="ignore")
    def shake(x: np.ndarray) -> np.ndarray:
        noise = rng.uniform(-1, 1, x.shape)
        moved = x * (1 + _SHARE * noise) + _AMOUNTS.get(node.op.type, -0.0) * abs(noise)
        return np.where(np.isnan(x), 1e9 * noise, moved).astype(x.dtype)

    return [  # a scalar may be a length
        tf.numpy_function(shake, [x], x.dtype) if x.dtype.is_floating and x.shape.rank != 0 else x
        for x in node.copy(*inputs)
    ]


def _steady(trial: Trial, shaken: Any) -> Trial:
    """With NaN for each result that is infinite, or that rounding errors alone can move."""
    steady = dict(trial.expected)
    for _ in range(16):  # enough to see both sides of a tie
        for name, result in shaken(*trial.inputs.values()).items():
            limit = 10 ** (-MIN_DECIBELS / 20) * math.sqrt(_power(trial.expected[name]))
            moved = np.isinf(steady[name]) | (_errors(result.numpy(), steady[name]) > limit)
            steady[name] = np.where(moved, math.nan, steady[name])
    return trial._replace(expected=steady)


def _as_given(trial: Trial, signature: Signature) -> Trial:
    """With the original's results on a float64 example, unless it takes only float32."""
    for convert in (tf.constant, np.array) if signature.wide else ():
        with contextlib.suppress(tf.errors.OpError, TypeError, ValueError, AttributeError):
            given = _trial(trial.name, signature, trial.arguments, convert)
            cause = f"the file takes float32, which is too coarse for {signature.wide}: in that,"
            _compared(trial.expected, given, f"{cause} the model's own")
            return given
    return trial


def _scaled(name: str, example: Trial, signature: Signature, gain: float) -> Trial:
    floats = {key: x for key, x in example.arguments.items() if x.dtype.kind in "fc"}
    scaled = {key: x * gain if gain else np.zeros_like(x) for key, x in floats.items()}
    return _trial(name, signature, example.arguments | scaled)


def _compared(outputs: Arrays, trial: Trial, whose: str) -> float:
    ratios = []
    for name, truth in trial.expected.items():
        found = outputs[name]
        if found.shape != truth.shape:
            raise ExportError(f"{whose} {name!r} has the shape {found.shape}, not {truth.shape}")
        ratios.append(_decibels(found, truth, _power(trial.like[name])))
        if ratios[-1] < MIN_DECIBELS:
            raise ExportError(f"{whose} {name!r} {_difference(found, truth, ratios[-1])}")
    return min(ratios)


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
            values = _noise(rng, shape, x.dtype)
        arrays[x.spec.name] = np.asarray(values, x.dtype.as_numpy_dtype)
    return arrays


def _noise(rng: np.random.Generator, shape: list[int], dtype: tf.DType) -> np.ndarray:
    if dtype.is_complex:
        return rng.normal(size=[*shape, 2]) @ [1, 1j]
    return rng.normal(size=shape) if dtype.is_floating else rng.integers(2, size=shape)


def _trial(name: str, signature: Signature, arguments: Arrays, convert: Any = None) -> Trial:
    """The original gets the file's dtypes, or what `convert` makes of the arguments."""
    dtypes = {x.spec.name: x.spec.dtype.as_numpy_dtype for x in signature.inputs}
    narrow = {key: np.asarray(x, dtypes[key]) for key, x in arguments.items()}
    given = tf.nest.map_structure(convert or tf.constant, arguments if convert else narrow)
    expected = {key: interleave(x) for key, x in signature.results(given).items()}
    return Trial(name, arguments, tf.nest.map_structure(interleave, narrow), expected, expected)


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
