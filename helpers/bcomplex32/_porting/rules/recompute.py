"""A backward pass that holds only checkpoints, and computes each segment between them again."""

import functools
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from ..._core.derivative_rules import Tensors, with_rule
from ..._core.precision import narrow, widen
from ...pair import Pair
from ..passes.segments import Segment, segments_of
from ..tracing.program import CALLS, Key, Program, Step
from .captures import as_value
from .known_ops import GROUPS
from .ordering import after, after_transforms, set_aside, together
from .planes import Complex, Value
from .walk import Walk, keeping


class RecomputingWalk(Walk):
    def __init__(self, keep: frozenset[str], in_bfloat16: bool, is_whole: bool = False) -> None:
        super().__init__(functools.partial(keeping, keep))
        self.keep = keep
        self.in_bfloat16, self.is_whole = in_bfloat16, is_whole
        self.stored: dict[Key, Value] = {}  # bfloat16 copies, which the backward pass reads

    def __call__(self, program: Program, inputs: Sequence[Any]) -> list[Value]:
        given = dict(zip(program.inputs, inputs, strict=True))
        self.values |= {key: as_value(value) for key, value in given.items()}
        self.stored = {key: Complex(*z) for key, z in given.items() if isinstance(z, Pair)}
        for segment in segments_of(
            program, self.target, 0.5 if self.in_bfloat16 else 1, self.is_whole
        ):
            self.build(segment.steps)
            if segment.repeated:
                self._recompute(segment)
            for key in segment.checkpoints if self.in_bfloat16 else ():
                self._store(key)
        return self.of(program.outputs)

    def body_walk(self, step: Step) -> Walk:
        """A compiled function gets checkpoints of its own. A loop or a branch does not."""
        if step.op.type in CALLS:
            return RecomputingWalk(self.keep, self.in_bfloat16)
        return super().body_walk(step)

    def _store(self, key: Key) -> None:
        """Only the copy is rounded. The forward pass goes on from the value itself."""
        planes = _tensors(self.values[key])
        if all(plane.dtype == tf.float32 for plane in planes):
            copies, pinned = set_aside([narrow(plane) for plane in planes], planes)
            self.stored[key] = _with(self.values[key], copies)
            self.values[key] = _with(self.values[key], pinned)

    def _recompute(self, segment: Segment) -> None:
        """Gives the segment's results a gradient that reads nothing but the segment's inputs."""
        results, sources = self.of(segment.results), self.of(segment.reads)
        copies = [self.stored.get(key, self.values[key]) for key in segment.reads]
        outputs, inputs, keep = _tensors(results), _tensors(sources), self.keep

        def rule(tensors: Tensors, incoming: Tensors) -> list[tf.Tensor | None]:
            held = _with(copies, tensors[len(outputs) + len(inputs) :])
            gradients = _backward(keep, segment, sources, held, incoming)
            return [*[None] * len(outputs), *gradients, *[None] * len(inputs)]

        given = [*outputs, *inputs, *_tensors(copies)]
        marked = with_rule(lambda tensors: tensors[: len(outputs)], rule, given)
        self.values |= zip(segment.results, _with(results, marked), strict=True)


def _backward(
    keep: frozenset[str], segment: Segment, like: list[Value], held: list[Value], incoming: Tensors
) -> list[tf.Tensor | None]:
    """A gradient or None for each tensor that is held. `like` has their unrounded dtypes."""
    tensors, dtypes = _tensors(held), [tensor.dtype for tensor in _tensors(like)]
    keys = [key for key, value in zip(segment.reads, held, strict=True) for _ in _tensors(value)]
    floats = [place for place, dtype in enumerate(dtypes) if dtype.is_floating]
    # Other integers may be shapes, which XLA must know while it compiles.
    late = [place for place, key in enumerate(keys) if place in floats or key in segment.seeds]
    waiting, incoming = after([tensors[place] for place in late], incoming)
    for place, tensor in zip(late, waiting, strict=True):
        tensors[place] = tensor if tensor.dtype == dtypes[place] else widen(tensor)
    walk = Walk(functools.partial(keeping, keep))
    walk.values = dict(zip(segment.reads, _with(held, tensors), strict=True))
    walk.build(segment.repeated)
    kept = [step for step in segment.repeated if step.op.type in GROUPS["fft"] & keep]
    spectra = [key for step in kept for key in step.outputs if key not in segment.results]
    incoming = after_transforms(incoming, _tensors(walk.of(spectra)))
    # Not a tape, which would record nothing while a ForwardAccumulator transposes this rule.
    results, sources = _tensors(walk.of(segment.results)), [tensors[place] for place in floats]
    found = zip(floats, tf.gradients(results, sources, list(incoming)), strict=True)
    dense = {place: tf.convert_to_tensor(g) for place, g in found if g is not None}
    gradients = dict(zip(dense, together([*dense.values()]), strict=True))
    return [gradients.get(place) for place in range(len(tensors))]


def _tensors(values: Any) -> list[tf.Tensor]:
    """All but the planes that are known to be zero."""
    return [leaf for leaf in tf.nest.flatten(values) if tf.is_tensor(leaf)]


def _with(values: Any, tensors: Tensors) -> Any:
    remaining = iter(tensors)
    return tf.nest.map_structure(lambda x: next(remaining) if tf.is_tensor(x) else x, values)
