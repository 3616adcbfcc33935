"""A backward pass that holds only checkpoints, and computes each segment between them again."""

import contextlib
import itertools
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from ..._core import internals
from ..._core.algebra import is_zero
from ..._core.derivative_rules import Tensors, with_cheaper_rule
from ..._core.precision import narrow, widen
from ...pair import Pair
from ..passes.dataflow import size_of
from ..passes.segments import Extent, Recompute, Replay, Segment, plan_for
from ..tracing.program import CALLS, Key, Program, Step
from .known_ops import GROUPS
from .ordering import after, after_transforms, pairs_written, set_aside, together
from .planes import Complex, Value, as_value
from .walk import Walk, keeping


class RecomputingWalk(Walk):
    turns = 4  # each turn that runs ahead holds its own temporaries, such as its weights' gradient

    def __init__(self, keep: frozenset[str], recompute: Recompute, extent: Extent) -> None:
        super().__init__(keeping(keep))
        self.keep, self.recompute, self.extent = keep, recompute, extent
        self.settings = keep, recompute
        self.stored: dict[Key, Value] = {}  # bfloat16 copies, which the backward pass reads
        self.latest: list[tf.Tensor] = []  # the gradients of the replay that was built last

    def __call__(self, program: Program, inputs: Sequence[Any]) -> list[Value]:
        inputs = pairs_written(inputs)
        given = dict(zip(program.inputs, inputs, strict=True))
        self.values |= {key: as_value(value) for key, value in given.items()}
        self.stored = {key: Complex(*z) for key, z in given.items() if isinstance(z, Pair)}
        is_eager, earlier = tf.executing_eagerly(), list[tf.Tensor]()
        self.plan = plan_for(program, self.target, self.extent, self.recompute, is_eager)
        for segment in self.plan.segments:
            self._forward(segment, [] if is_eager else earlier)
            for replay in segment.replays:
                self._recompute(replay)
                earlier = _tensors(self.of(replay.results))
            for key in segment.rounded:
                self._store(key)
            self.forget(key for step in segment.steps for key in program.last_uses[step])
        return self.of(program.outputs)

    def body_walk(self, step: Step) -> Walk:
        """A compiled function and each turn of a loop get checkpoints. A branch does not."""
        if step.op.type in CALLS:
            return RecomputingWalk(self.keep, self.recompute, "layer")
        if step.is_loop:
            return RecomputingWalk(self.keep, True, "turn")
        return super().body_walk(step)

    def _forward(self, segment: Segment, earlier: Tensors) -> None:
        """A parallel branch waits for the results of the one before it, or both would be held."""
        repeated = {step for replay in segment.replays for step in replay.steps}
        early = self.of(segment.early)
        if early and earlier:
            waiting = _with(early, after(_tensors(early), [], earlier)[0])
            self.values |= zip(segment.early, waiting, strict=True)
        for step in segment.steps:
            with internals.stop_recording() if step in repeated else contextlib.nullcontext():
                self.build(step)
        self.values |= zip(segment.early, early, strict=True)

    def _store(self, key: Key) -> None:
        """Only the copy is rounded. The forward pass goes on from the value itself."""
        planes = _tensors(self.values[key])
        if all(plane.dtype == tf.float32 for plane in planes):
            copies, pinned = set_aside([narrow(plane) for plane in planes], planes)
            self.stored[key] = _with(self.values[key], copies)
            self.values[key] = _with(self.values[key], pinned)

    def _recompute(self, replay: Replay) -> None:
        """Gives the results a gradient that reads nothing but the inputs of the replayed steps."""
        results, sources = self.of(replay.results), self.of(replay.reads)
        copies = [self.stored.get(key, self.values[key]) for key in replay.reads]
        inputs, keep, latest = _tensors(sources), self.keep, self.latest
        # The rule holds no tensor, or an eager call would free none.
        dtypes, outline = [x.dtype for x in inputs], _with(copies, [None] * len(inputs))
        is_there = [*map(tf.is_tensor, tf.nest.flatten(results))]
        is_watched = [internals.is_watched([x]) for x in inputs]

        def rule(tensors: Tensors, incoming: Tensors) -> list[Any]:
            graph = tf.compat.v1.get_default_graph()
            first = [g for g in latest if g.graph is graph]  # so that parallel branches take turns
            held = _with(outline, tensors[len(dtypes) :])
            gradients = _backward(keep, replay, dtypes, held, is_there, incoming, first)
            needed = filter(tf.is_symbolic_tensor, itertools.compress(gradients, is_watched))
            # Only the largest: oneDNN merges a bias's gradient with the next replay's convolution.
            latest[:] = sorted(needed, key=size_of)[-1:]
            return [*gradients, *[None] * len(dtypes)]

        marked = with_cheaper_rule(_tensors(results), rule, [*inputs, *_tensors(copies)])
        self.values |= zip(replay.results, _with(results, marked), strict=True)


def _backward(
    keep: frozenset[str],
    replay: Replay,
    dtypes: list[tf.DType],
    held: list[Value],
    is_there: list[bool],
    incoming: Tensors,
    first: Tensors,
) -> list[Any]:
    """A gradient or None for each tensor that is held. `dtypes` are theirs before any rounding.

    `is_there` says which planes of the results were tensors, and so have an incoming gradient.
    """
    tensors = _tensors(held)
    keys = [key for key, value in zip(replay.reads, held, strict=True) for _ in _tensors(value)]
    floats = [place for place, dtype in enumerate(dtypes) if dtype.is_floating]
    # Other integers may be shapes, which XLA must know while it compiles.
    late = [place for place, key in enumerate(keys) if place in floats or key in replay.seeds]
    waiting, incoming = after([tensors[place] for place in late], incoming, first)
    for place, tensor in zip(late, waiting, strict=True):
        tensors[place] = tensor if tensor.dtype == dtypes[place] else widen(tensor)
    sources, walk = [tensors[place] for place in floats], Walk(keeping(keep))
    walk.values = dict(zip(replay.reads, _with(held, tensors), strict=True))
    # In a graph, a tape would record nothing while a ForwardAccumulator transposes this rule.
    tape = tf.GradientTape(watch_accessed_variables=False) if tf.executing_eagerly() else None
    with tape or contextlib.nullcontext():
        if tape:
            tape.watch(sources)
        for step in replay.steps:
            walk.build(step)
    kept = [step for step in replay.steps if step.op.type in GROUPS["fft"] & keep]
    spectra = [key for step in kept for key in step.outputs if key not in replay.results]
    incoming = after_transforms(incoming, _tensors(walk.of(spectra)))
    differentiate = tape.gradient if tape else tf.gradients
    results = itertools.compress(tf.nest.flatten(walk.of(replay.results)), is_there)
    found = differentiate([*results], sources, list(incoming))
    gradients = dict(zip(floats, found, strict=True))
    dense = {place: g for place, g in gradients.items() if isinstance(g, tf.Tensor)}
    gradients |= zip(dense, together([*dense.values()]), strict=True)
    return [gradients.get(place) for place in range(len(tensors))]


def _tensors(values: Any) -> list[tf.Tensor]:
    """All but the planes that are known to be zero."""
    return [leaf for leaf in tf.nest.flatten(values) if tf.is_tensor(leaf)]


def _with(values: Any, tensors: Sequence[Any]) -> Any:
    remaining = iter(tensors)
    return tf.nest.map_structure(lambda x: x if is_zero(x) else next(remaining), values)
