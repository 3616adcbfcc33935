"""Runs a converted model in its runtime, and compares it with the original."""

import contextlib
import functools
import math
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from .._core import internals
from .._porting.rules.known_ops import GROUPS, RULES
from .._porting.rules.node import Node
from .._porting.rules.planes import Value
from .._porting.rules.walk import keeping
from . import Arrays, ExportError, Run, loops
from .frozen import Graph, frozen
from .signature import Input, Signature, interleave, scaled
from .state import State

MIN_DECIBELS = 60  # float32 gives about 120, and a wrong value far less
# For what is meant to round. These tell a quantised or a mixed model from a ruined one.
LOWER_MARKS = {"float16": 40, "int8": 20, "mixed": 20}

# Two sizes for a dynamic first axis, and two for any other. A model may need a least length, such
# as that of a frame, so they are tried in turn.
_BATCH, _LENGTHS = (1, 3), [(1024, 1536), (32, 48), (16384, 24576)]
_SIZES = [*((_BATCH, both) for both in _LENGTHS), *((both, both) for both in _LENGTHS)]
_MAX_ELEMENTS = 2**21

_GAINS = (10, 1000, 1e-4, 1e-8, -1)

# How far two sound kernels may differ: by a share of the result, and for some by an amount. A
# product may or may not keep a subnormal, and TensorFlow's ELU subtracts 1 from an exponential.
# The gates of ONNX Runtime's recurrent ops also close fully.
_SHARE = 2.0**-20
_AMOUNTS = {
    **dict.fromkeys(["Mul", "Square", "Pow", "Prod", "Exp", "MatMul", "BatchMatMulV2"], 1e-37),
    **dict.fromkeys(["Elu", "Selu"], _SHARE),
}

Sizes = tuple[tuple[int, int], tuple[int, int]]


class Trial(NamedTuple):
    """An error is set against the power of `expected`, or of `like` if that is greater."""

    name: str
    inputs: Arrays
    expected: Arrays
    like: Arrays


class SelfCheck:
    """The trials are the example, a second size of each dynamic axis, and silence."""

    def __init__(self, signature: Signature, state: State, runtime: str) -> None:
        self.signature, self.state, self.runtime = signature, state, runtime
        self.trials = [self._as_given(*both) for both in self._sized_trials()]
        with contextlib.suppress(tf.errors.OpError):  # such as a solve, which is then singular
            silence = _trial("silence", self._original(), scaled(self.trials[0].inputs, 0))
            self.trials.append(silence._replace(like=self.trials[0].expected))

    @property
    def is_mixed(self) -> bool:
        return self.state.is_mixed or self.signature.returned_pairs

    def strictly(self, file: Run) -> tuple[dict[str, float], dict[str, float]]:
        """The agreement of a float32 file in the trials, and at other levels.

        A mixed model rounds too much to tell, so its own graph in float32 stands in for it.
        """
        if not self.is_mixed:
            return self.agreement(file, self.trials), self._at_other_levels(file, self._original())
        exact = self._in_tensorflow(self.state.pure)
        self.agreement(file, [x._replace(expected=exact(x.inputs)) for x in self.trials])
        levels = self._at_other_levels(file, exact)
        remedy = "The model computes in 16 bits, and the file in float32: give it a float32 policy"
        return self.loosely(file, LOWER_MARKS["mixed"], remedy), levels

    def loosely(self, file: Run, mark: int, remedy: str) -> dict[str, float]:
        """Rounding may flip a decision, so integers count only if there is no other result."""
        floats = [name for name, x in self.trials[0].expected.items() if x.dtype.kind == "f"]
        trials = [
            trial._replace(
                expected={name: trial.expected[name] for name in floats or trial.expected}
            )
            for trial in self.trials
        ]
        try:
            return self.agreement(file, trials, mark)
        except ExportError as error:
            raise ExportError(f"{error}. {remedy}") from None

    def agreement(
        self, file: Run, trials: list[Trial], mark: int = MIN_DECIBELS
    ) -> dict[str, float]:
        """For each trial, the signal-to-noise ratio in dB of the worst output."""
        found = {}
        for trial in trials:
            shapes = ", ".join(f"{name} of shape {x.shape}" for name, x in trial.inputs.items())
            where = f"on {trial.name} ({shapes})"
            try:
                given = self.state.streamed(file)(trial.inputs)
                outputs = {name: given[name] for name in trial.expected}
            except Exception as error:  # the runtimes' errors share no narrower class
                raise ExportError(f"{self.runtime} cannot run the file {where}: {error}") from None
            found[trial.name] = _compared(outputs, trial, f"{where}, {self.runtime}'s", mark)
        return found

    def _original(self, convert: Any = tf.constant) -> Run:
        model = functools.partial(self.signature.run, convert=convert)
        return self.state.streamed(functools.partial(self.state.on_variables, model))

    def _in_tensorflow(self, function: Any) -> Run:
        def step(inputs: Arrays) -> Arrays:
            results = function(*(inputs[spec.name] for spec in function.input_signature))
            return {name: np.asarray(x) for name, x in results.items()}

        return self.state.streamed(step)

    def _at_other_levels(self, file: Run, original: Run) -> dict[str, float]:
        """On multiples of the example, where the original is finite and steady."""
        steps = Graph(self.state.pure).steps
        if any(step.is_loop and _may_not_end(*step.bodies) for step in steps):
            return {}
        kinds = {step.op.type for step in steps} - {"Const", *RULES["Control flow"]}
        rule = functools.partial(_shaken, np.random.default_rng(0))
        shaken = frozen(self.state.pure, dict.fromkeys(kinds, rule) | loops.REBUILT)
        found: dict[str, float] = {}
        for gain in _GAINS:
            # The original may refuse such an input, or give shapes that depend on rounding.
            with contextlib.suppress(tf.errors.OpError, ValueError):
                inputs = scaled(self.trials[0].inputs, gain)
                trial = _trial(f"{gain:g} times the example", original, inputs)
                try:
                    ratio = self.agreement(file, [trial])
                except ExportError:
                    trial = _steady(trial, self._in_tensorflow(shaken))
                    ratio = self.agreement(file, [trial])
                if any(np.isfinite(x).any() for x in trial.expected.values()):
                    found |= ratio
        return found

    def _as_given(self, trial: Trial, arguments: Arrays) -> Trial:
        """With the original's results on a float64 example, unless it takes only float32."""
        wide = self.signature.wide
        for convert in (tf.constant, np.array) if wide else ():
            with contextlib.suppress(tf.errors.OpError, TypeError, ValueError, AttributeError):
                given = _trial(trial.name, self._original(convert), arguments)
                cause = f"the file takes float32, which is too coarse for {wide}: in that,"
                mark = LOWER_MARKS["mixed"] if self.is_mixed else MIN_DECIBELS
                _compared(trial.expected, given, f"{cause} the model's own", mark)
                return given._replace(inputs=trial.inputs)
        return trial

    def _sized_trials(self) -> list[tuple[Trial, Arrays]]:
        """Each with its inputs in the example's own width."""
        inputs, failure = self.signature.inputs, None
        is_dynamic = not all(x.spec.shape.is_fully_defined() for x in inputs)
        dtypes = {x.spec.name: x.in_file.dtype.as_numpy_dtype for x in inputs}
        for sizes in _SIZES if is_dynamic else _SIZES[:1]:
            trials = []
            try:
                for turn, name in enumerate(["the example", "a second size"][: 1 + is_dynamic]):
                    given = _inputs(inputs, sizes, turn)
                    narrow = {key: np.asarray(x, dtypes[key]) for key, x in given.items()}
                    trials.append((_trial(name, self._original(), narrow), given))
            except (tf.errors.OpError, ValueError) as error:
                cause = f"{type(error).__name__}: {getattr(error, 'message', error)}"
                failure = failure or f"it raises {cause}"
                continue
            if all(_is_telling(trial) for trial, _ in trials):
                return trials
            failure = failure or "its results are empty, all zero or not finite"
        raise ExportError(
            f"the original gives nothing to compare the file with: {failure}. Give arrays that it "
            "accepts as the example, and name their dynamic axes in dynamic_axes"
        )


def _may_not_end(condition: Any, _: Any) -> bool:
    """Whether a loop waits for more than a counter, as one that must converge does."""
    return any(x.consumers() and not x.dtype.is_integer for x in condition.inputs)


def _shaken(rng: np.random.Generator, node: Node, *inputs: Value) -> list[Value]:
    """The op with random rounding errors. A NaN, which kernels order as they like, is noise."""

    is_gate = node.op.type == "Sigmoid" and internals.in_control_flow()
    amount = _SHARE if is_gate else _AMOUNTS.get(node.op.type, -0.0)

    @np.errstate(all="ignore")
    def shake(x: np.ndarray) -> np.ndarray:
        noise = rng.uniform(-1, 1, x.shape)
        moved = x * (1 + _SHARE * noise) + amount * abs(noise)
        return np.where(np.isnan(x), 1e9 * noise, moved).astype(x.dtype)

    def shaken(x: Any) -> Any:
        if not (tf.is_tensor(x) and x.dtype.is_floating and x.shape.rank != 0):
            return x  # a scalar may be a length
        return tf.ensure_shape(tf.numpy_function(shake, [x], x.dtype), x.shape)

    return tf.nest.map_structure(shaken, keeping(GROUPS["fft"])(node, *inputs))


def _steady(trial: Trial, shaken: Run) -> Trial:
    """With NaN for each result that is infinite, or that rounding errors alone can move."""
    steady = dict(trial.expected)
    for _ in range(16):  # enough to see both sides of a tie
        for name, result in shaken(trial.inputs).items():
            limit = 10 ** (-MIN_DECIBELS / 20) * math.sqrt(_power(trial.expected[name]))
            moved = np.isinf(steady[name]) | (_errors(result, steady[name]) > limit)
            steady[name] = np.where(moved, math.nan, steady[name])
    return trial._replace(expected=steady)


def _compared(outputs: Arrays, trial: Trial, whose: str, mark: int) -> float:
    ratios = []
    for name, truth in trial.expected.items():
        found = outputs[name]
        if found.shape != truth.shape:
            raise ExportError(f"{whose} {name!r} has the shape {found.shape}, not {truth.shape}")
        ratios.append(_decibels(found, truth, _power(trial.like[name])))
        if not ratios[-1] >= mark:
            at = np.unravel_index(_errors(found, truth).argmax(), truth.shape)
            raise ExportError(
                f"{whose} {name!r} agrees with the original to {ratios[-1]:.0f} dB, and {mark} are "
                f"needed. At {[*map(int, at)]} it is {found[at]:.6g}, where the original has "
                f"{truth[at]:.6g}"
            )
    return min(ratios)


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
        arrays[x.spec.name] = interleave(np.asarray(values, x.dtype.as_numpy_dtype))
    return arrays


def _noise(rng: np.random.Generator, shape: list[int], dtype: tf.DType) -> np.ndarray:
    if dtype.is_complex:
        return rng.normal(size=[*shape, 2]) @ [1, 1j]
    return rng.normal(size=shape) if dtype.is_floating else rng.integers(2, size=shape)


def _trial(name: str, original: Run, inputs: Arrays) -> Trial:
    expected = original(inputs)
    return Trial(name, inputs, expected, expected)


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
