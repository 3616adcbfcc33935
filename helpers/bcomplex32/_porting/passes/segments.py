"""Divides a program into segments, from the sizes of its values and what may run twice."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import tensorflow as tf

from ..._core.target import Target
from ..tracing.program import CALLS, Key, Program, Step
from .planner import Cost, plan

_UNKNOWN_LENGTH = 64  # mostly a batch, which scales all sizes alike
_UNKNOWN_RANK = 2**20  # elements

# Parts of the names of heavy ops. XLA fuses most others, and so holds a share of their results.
_HEAVY = ("MatMul", "Einsum", "FFT", "Conv", "Matrix", "Cholesky", "Pool", "Norm", "While", "If")
_FUSED_SHARE, _UNFUSED_SHARE = 0.25, 0.75
# No gradient needs the results of these more than it needs their inputs.
_FREE = ("Const", "ExpandDims", "Identity", "IdentityN", "Reshape", "Squeeze", "StopGradient")

# Checkpoints must bring a whole model's memory down to this share.
_WORTH_A_WHOLE = 0.8
# Any other function may be one layer of many, and its checkpoints would add up over them all.
_WORTH_A_LAYER = 0.5


class Segment(NamedTuple):
    steps: Sequence[Step]
    repeated: Sequence[Step] = ()  # what the backward pass runs again
    reads: Sequence[Key] = ()  # the values that those steps need
    seeds: Sequence[Key] = ()  # those of them from which it makes random numbers again
    results: Sequence[Key] = ()  # the values whose gradients they take back
    checkpoints: Sequence[Key] = ()  # the large values that it leaves for later segments


def segments_of(
    program: Program, target: Target, stored_share: float = 1.0, is_whole: bool = False
) -> list[Segment]:
    """`stored_share` is the size of a checkpoint over that of its value.

    `is_whole` says that the program is all of a model, as one that returns a loss is anyway.
    """
    return [*_Division(program, target, stored_share, is_whole).segments()]


def size_of(tensor: tf.Tensor) -> float:
    """In bytes, with a guess for what is unknown."""
    if tensor.shape.rank is None:
        return _UNKNOWN_RANK * tensor.dtype.size
    return math.prod(_UNKNOWN_LENGTH if n is None else n for n in tensor.shape) * tensor.dtype.size


class _Division:
    def __init__(
        self, program: Program, target: Target, stored_share: float, is_whole: bool
    ) -> None:
        self.share = _FUSED_SHARE if target.xla else _UNFUSED_SHARE
        self.steps, self.stored_share, self.is_whole = program.steps, stored_share, is_whole
        self.tensors = {
            key: tensor
            for step in self.steps
            for key, tensor in zip(step.outputs, step.op.outputs, strict=True)
        }
        self.constants = {s.outputs[0]: s for s in self.steps if s.op.type == "Const"}
        self.draws, self.written = _draws(self.steps), _written(self.steps)
        self.seeds = _seeds(self.steps).difference(self.constants)
        self.last_use = {key: place for place, step in enumerate(self.steps) for key in step.reads}
        self.last_use |= dict.fromkeys(program.outputs, len(self.steps))
        self.last_gradient = self._gradient_paths(program.outputs)
        outputs = [self.tensors[key] for key in program.outputs if key in self.tensors]
        self.output_size = sum(size_of(tensor) for tensor in outputs if tensor.shape.rank != 0)

    def segments(self) -> Iterator[Segment]:
        """A gradient that passes through a step that runs once needs a cut on either side."""
        places = range(len(self.steps))
        for is_fixed, group in itertools.groupby(places, lambda i: self._is_fixed(self.steps[i])):
            run = [*group]
            if is_fixed:
                yield Segment([self.steps[place] for place in run])
            else:
                yield from self._planned(run[0], run[-1] + 1)

    def _planned(self, start: int, end: int) -> Iterator[Segment]:
        costs = [self._cost(step, start) for step in self.steps[start:end]]
        found, total = plan(costs), sum(cost.held for cost in costs)
        is_whole = self.is_whole or self.output_size <= total / 100
        is_worth = found.peak < total * (_WORTH_A_WHOLE if is_whole else _WORTH_A_LAYER)
        for part in found.segments if is_worth else [range(end - start)]:
            if is_whole and start + part.stop == len(
                self.steps
            ):  # the backward pass begins with it
                yield Segment(self.steps[start + part.start : end])
            else:
                yield self._recomputed(start + part.start, start + part.stop)

    def _recomputed(self, start: int, end: int) -> Segment:
        steps = self.steps[start:end]
        own = [step for step in steps if step.inputs and self._is_repeatable(step)]
        made = [key for step in own for key in step.outputs]
        results = [key for key in made if self.last_gradient.get(key, -1) >= end]
        needed, repeated = set(results), []
        for step in reversed(own):
            if not needed.isdisjoint(step.outputs):
                needed.update(step.reads)
                repeated.append(step)
        if sum(self._held(step) > 0 for step in repeated) < 2:  # nothing lies inside it
            return Segment(steps)
        outside = sorted(needed.difference(made))
        later = [key for key in made if end <= self.last_use.get(key, 0) < len(self.steps)]
        largest = max((size_of(self.tensors[key]) for key in later), default=0)
        return Segment(
            steps,
            [self.constants[key] for key in outside if key in self.constants] + repeated[::-1],
            [key for key in outside if key not in self.constants],
            [key for key in outside if key in self.seeds],
            results,
            [key for key in later if size_of(self.tensors[key]) > largest / 8],
        )

    def _cost(self, step: Step, start: int) -> Cost:
        if not (step.inputs and self._is_repeatable(step)):
            return Cost(0)
        stored = [
            (size_of(self.tensors[key]) * self.stored_share, self.last_use[key] - start)
            for key in step.outputs
            if key in self.last_use
        ]
        return Cost(self._held(step), stored)

    def _held(self, step: Step) -> float:
        keys = [] if step.op.type in _FREE else self.last_gradient.keys() & step.outputs
        return sum(
            size_of(self.tensors[k]) * (1 if k in self.written else self.share) for k in keys
        )

    def _is_repeatable(self, step: Step) -> bool:
        has_effect = step.op.op_def.is_stateful and step.op.type != "CheckNumerics"
        has_array = any(x.dtype == tf.variant for x in (*step.op.inputs, *step.op.outputs))
        return not (has_effect or has_array or step.op.type in CALLS or step in self.draws)

    def _is_fixed(self, step: Step) -> bool:
        is_between = all(self.last_gradient.keys() & keys for keys in (step.inputs, step.outputs))
        return is_between and step not in self.draws and not self._is_repeatable(step)

    def _gradient_paths(self, outputs: list[Key]) -> dict[Key, int]:
        """For each value that an output's gradient reaches, the last step that passes it on."""
        last: dict[Key, int] = {}

        def reach(keys: Sequence[Key], place: int) -> None:
            for key in keys:
                if key in self.tensors and _has_gradient(self.tensors[key]):
                    last.setdefault(key, place)

        reach(outputs, len(self.steps))
        for place, step in reversed([*enumerate(self.steps)]):
            if step.op.type != "StopGradient" and any(key in last for key in step.outputs):
                chosen = step.gradient.inputs if step.gradient else range(len(step.inputs))
                reach([step.inputs[each] for each in chosen], place)
        return last


def _has_gradient(tensor: tf.Tensor) -> bool:
    return tensor.dtype.is_floating or tensor.dtype.is_complex or tensor.dtype == tf.variant


def _draws(steps: list[Step]) -> set[Step]:
    """The random steps, and those that only shape their numbers, as into a mask."""
    constant = {key for step in steps if step.op.type == "Const" for key in step.outputs}
    draws: set[Step] = set()
    drawn: set[Key] = set()
    for step in steps:
        given = set(step.reads) - constant
        if step.is_random or (given and given <= drawn):
            draws.add(step)
            drawn.update(step.outputs)
    return draws


def _seeds(steps: list[Step]) -> set[Key]:
    """The values that lead to the seed of a stateless random op, such as Keras's dropout has."""
    keys: set[Key] = set()
    for step in reversed(steps):
        if not keys.isdisjoint(step.outputs):
            keys.update(step.inputs)
        elif step.op.type.startswith("StatelessRandomGetKeyCounter"):
            keys.add(step.inputs[0])
    return keys


def _written(steps: list[Step]) -> set[Key]:
    """The operands and results of heavy steps, which XLA cannot fuse away."""
    keys: set[Key] = set()
    for step in reversed(steps):
        is_heavy = any(part in step.op.type for part in _HEAVY)
        if is_heavy or (step.op.type in _FREE and not keys.isdisjoint(step.outputs)):
            keys.update(step.inputs, step.outputs)
    return keys
