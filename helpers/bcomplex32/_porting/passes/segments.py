"""Divides a program into segments, from the sizes of its values and what may run twice."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import tensorflow as tf

from ..._core.target import Target
from ..tracing.func_graphs import lacks_gradient
from ..tracing.program import CALLS, Key, Program, Step
from . import dataflow
from .dataflow import FREE, NATIVE, kernel_of, size_of
from .planner import Cost, best_cuts
from .sensitivity import phases

# XLA stores the results of heavy ops and of these. It fuses most others, and so holds a share.
_UNFUSED = ("Matrix", "Cholesky", "Pool", "Norm", "While", "If")
_FUSED_SHARE = 0.25

# Checkpoints must bring a whole model's memory down to this share.
_WORTH_A_WHOLE = 0.8
# Any other function may be one layer of many, and its checkpoints would add up over them all.
_WORTH_A_LAYER = 0.5

# What a program is: all of a model, something that may be one layer of many, or a loop's body.
Extent = Literal["whole", "layer", "turn"]
Recompute = bool | Literal["bfloat16"]


class Replay(NamedTuple):
    """Steps that the backward pass runs again, and differentiates together.

    They all lead to the same outputs. Otherwise an output that the loss does not use would send
    back zeros, which turn into NaN at an infinite slope.
    """

    steps: Sequence[Step]
    reads: Sequence[Key]  # the values that they need
    seeds: Sequence[Key]  # those of them from which they make random numbers again
    results: Sequence[Key]  # the values whose gradients they take back


class Segment(NamedTuple):
    steps: Sequence[Step]
    replays: Sequence[Replay] = ()  # none takes a gradient from an earlier one
    rounded: Sequence[Key] = ()  # the large values that later segments may read in bfloat16
    early: Sequence[Key] = ()  # the large values that it reads, and that were ready long before


class Plan(NamedTuple):
    segments: list[Segment]
    share: float  # of the bytes that the backward pass would hold otherwise, outside loops
    loops: int  # whose turns it computes again
    calls: int  # of compiled functions, which have plans of their own

    @property
    def saves_memory(self) -> bool:
        return bool(self.loops or self.calls) or any(segment.replays for segment in self.segments)


def plan_for(
    program: Program,
    target: Target,
    extent: Extent,
    recompute: Recompute = True,
    is_eager: bool = False,
) -> Plan:
    """Without `recompute`, only what lies between heavy ops in bfloat16 is computed again."""
    division = _Division(program, target, extent, recompute, is_eager)
    segments = [*division.segments()]
    nested = [step for step in program.steps if step.bodies and division.leads_to(step)]
    loops, calls = sum(x.is_loop for x in nested), sum(x.op.type in CALLS for x in nested)
    return Plan(segments, division.peak / division.total if division.total else 1.0, loops, calls)


def _kernel(step: Step) -> str:
    """A heavy op that stays in float32 must not run twice either."""
    return kernel_of(step) or (NATIVE if dataflow.is_heavy(step) else "")


def _heavy_ends(steps: list[Step], is_eager: bool) -> list[int]:
    """The places after each heavy op, and eagerly those before it too. None if none is rounded."""
    kernels, ends = ["", *map(_kernel, steps), ""], []
    for place, (before, after) in enumerate(itertools.pairwise(kernels)):
        if before == NATIVE and not is_eager:
            ends += [place] * dataflow.is_heavy(steps[place - 1])
        elif before != after and (before or is_eager):
            ends.append(place)
    return ends if any(map(kernel_of, steps)) else []


class _Division:
    def __init__(
        self, program: Program, target: Target, extent: Extent, recompute: Recompute, is_eager: bool
    ) -> None:
        self.steps = steps = program.steps
        self.extent, self.recompute, self.is_eager = extent, recompute, is_eager
        self.heavy_ends = _heavy_ends(steps, is_eager)
        self.total = self.peak = 0.0  # the bytes that are held, without and with checkpoints
        self.share = _FUSED_SHARE if target.xla else 1
        self.tensors = {
            key: tensor
            for step in steps
            for key, tensor in zip(step.outputs, step.op.outputs, strict=True)
        }
        self.constants = {s.outputs[0]: s for s in steps if s.op.type == "Const"}
        self.draws = dataflow.draws(steps)
        self.seeds = dataflow.seeds(steps).difference(self.constants)
        heavy = [*filter(dataflow.is_heavy, steps)]
        unfused = [step for step in steps if any(part in step.op.type for part in _UNFUSED)]
        self.written = dataflow.operands_and_results(steps, heavy + unfused)
        self.roundable: set[Key] = set()
        if recompute == "bfloat16":
            self.roundable = {key for key, x in self.tensors.items() if x.dtype == tf.complex64}
            self.roundable |= dataflow.operands_and_results(steps, heavy)
            self.roundable -= phases(program)

        self.last_use = {key: place for place, step in enumerate(steps) for key in step.reads}
        self.last_use |= dict.fromkeys(program.outputs, len(steps))
        reached = dataflow.outputs_reached(program, is_eager)
        self.residuals = dataflow.residuals(steps, reached)
        self.reached = {key: bits for key, bits in reached.items() if key in self.tensors}
        # The steps from which each value gets a gradient. None stands for the caller.
        self.senders = defaultdict[Key, set[Step | None]](set, {k: {None} for k in program.outputs})
        for step in steps:
            for key in dataflow.gradient_inputs(step) if self.leads_to(step) else ():
                self.senders[key].add(step)
        outputs = [self.tensors[key] for key in program.outputs if key in self.tensors]
        self.output_size = sum(size_of(tensor) for tensor in outputs if tensor.shape.rank != 0)

    def segments(self) -> Iterator[Segment]:
        """A gradient that passes through a step that runs once needs a cut on either side."""
        places = range(len(self.steps))
        for is_fixed, group in itertools.groupby(places, lambda i: self._is_fixed(self.steps[i])):
            run = [*group]
            if is_fixed:
                yield Segment([self.steps[place] for place in run])
            elif self.recompute:
                yield from self._planned(run[0], run[-1] + 1)
            else:
                yield from self._between_heavy_ops(run[0], run[-1] + 1)

    def _between_heavy_ops(self, start: int, end: int) -> Iterator[Segment]:
        """Each segment ends with a heavy op in bfloat16, so that only their results are held.

        No gradient reads that op's result, so a graph does not compute it again. An eager call
        would, and so holds the op's operands too.
        """
        inner = [place for place in self.heavy_ends if start < place < end]
        previous = start
        for first, last in itertools.pairwise([start, *inner, end]):
            is_last = self.extent == "whole" and last == len(self.steps)  # its gradient comes first
            if is_last or not self.heavy_ends or (self.is_eager and _kernel(self.steps[first])):
                yield Segment(self.steps[first:last])
            else:
                yield self._recomputed(previous, first, last)
            previous = first

    def _planned(self, start: int, end: int) -> Iterator[Segment]:
        costs = [self._cost(step, start) for step in self.steps[start:end]]
        found, total = best_cuts(costs), sum(cost.held for cost in costs)
        is_turn = self.extent == "turn"  # its checkpoints would add up over all turns
        is_whole = self.extent == "whole" or (self.output_size <= total / 100 and not is_turn)
        worth = 0 if is_turn else _WORTH_A_WHOLE if is_whole else _WORTH_A_LAYER
        is_worth = found.peak < total * worth
        self.total, self.peak = self.total + total, self.peak + (found.peak if is_worth else total)
        previous = start
        for part in found.segments if is_worth else [range(end - start)]:
            first, last = start + part.start, start + part.stop
            if is_whole and last == len(self.steps):  # the backward pass begins with it
                yield from self._between_heavy_ops(first, last)
            else:
                yield self._recomputed(previous, first, last)
            previous = first

    def _recomputed(self, previous: int, start: int, end: int) -> Segment:
        """`previous` is where the segment before this one starts."""
        steps = self.steps[start:end]
        own = [step for step in steps if step.inputs and self._is_repeatable(step)]
        inside = {key for step in own for key in step.outputs if self.last_use.get(key, 0) < end}
        if not any(self._held(step) for step in own if inside.intersection(step.outputs)):
            return Segment(steps)
        # A step leads to every output that its users lead to, so its number is at least theirs.
        groups = sorted({*map(self.leads_to, own)} - {0}, reverse=True)
        made = [key for step in own for key in step.outputs if key in self.roundable]
        later = [key for key in made if end <= self.last_use.get(key, 0) < len(self.steps)]
        replays = [self._replay(own, outputs) for outputs in groups]
        return Segment(steps, replays, self._largest(later), self._early(previous, start, own))

    def _early(self, previous: int, start: int, steps: list[Step]) -> list[Key]:
        """The large values that the steps start from, unless one is from the previous segment."""
        made = {key for step in self.steps[:start] if step.inputs for key in step.outputs}
        read = {key for step in steps for key in step.inputs if key in made}
        large = self._largest([key for key in read if dataflow.is_inexact(self.tensors[key])])
        recent = {key for step in self.steps[previous:start] for key in step.outputs}
        return large if recent.isdisjoint(large) else []

    def _largest(self, keys: list[Key]) -> list[Key]:
        largest = max((size_of(self.tensors[key]) for key in keys), default=0)
        return sorted(key for key in keys if size_of(self.tensors[key]) > largest / 8)

    def _replay(self, steps: list[Step], outputs: int) -> Replay:
        """Of the steps that lead to these outputs, with what they need that has no gradient."""
        group = {step for step in steps if self.leads_to(step) == outputs}
        made = [key for step in steps if step in group for key in step.outputs]
        results = [key for key in made if key in self.reached and self.senders[key] - group]
        needed, repeated = set(results), []
        for step in reversed(steps):
            if self.leads_to(step) in (0, outputs) and not needed.isdisjoint(step.outputs):
                needed.update(step.reads)
                repeated.append(step)
        outside = sorted(needed.difference(key for step in repeated for key in step.outputs))
        return Replay(
            [self.constants[key] for key in outside if key in self.constants] + repeated[::-1],
            [key for key in outside if key not in self.constants],
            [key for key in outside if key in self.seeds],
            results,
        )

    def _cost(self, step: Step, start: int) -> Cost:
        if not (step.inputs and self._is_repeatable(step)):
            return Cost(0)
        stored = [
            (size_of(self.tensors[key]) / (1 + (key in self.roundable)), self.last_use[key] - start)
            for key in step.outputs
            if key in self.last_use
        ]
        return Cost(self._held(step), stored)

    def _held(self, step: Step) -> float:
        keys = [] if step.op.type in FREE else self.residuals.intersection(step.outputs)
        return sum(
            size_of(self.tensors[k]) * (1 if k in self.written else self.share) for k in keys
        )

    def leads_to(self, step: Step) -> int:
        return dataflow.reached_by(step, self.reached)

    def _is_repeatable(self, step: Step) -> bool:
        """A replay differentiates all its steps, by all that they read. That is too much for an op
        with no gradient, and for an eager branch or loop, which may leave some values out.
        """
        has_effect = step.op.op_def.is_stateful and step.op.type != "CheckNumerics"
        has_array = any(x.dtype == tf.variant for x in (*step.op.inputs, *step.op.outputs))
        is_call = step.op.type in CALLS or (self.is_eager and bool(step.bodies))
        is_once = step in self.draws or lacks_gradient(step.op)
        return not (has_effect or has_array or is_call or is_once)

    def _is_fixed(self, step: Step) -> bool:
        is_between = all(self.reached.keys() & keys for keys in (step.inputs, step.outputs))
        return is_between and not self._is_repeatable(step)
