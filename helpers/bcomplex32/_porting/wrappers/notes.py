"""What a port did when it was last traced, in words for its user."""

from collections import Counter
from pathlib import Path

import tensorflow as tf

from ..._linear.partial_dft import whole_lengths
from ..passes.pruning import Pruned
from ..passes.segments import Plan
from ..rules.node import source_of
from ..tracing.program import Step

_SKIPPED = "recompute is skipped: checkpoints would hold nearly all that the gradient needs."


class Notes:
    """They are text alone, so that they keep no graph alive."""

    def __init__(self) -> None:
        self.pruning: list[str] = []
        self.precision: list[str] = []
        self.memory: list[str] = []
        self.rounded_lines: list[str] = []  # each `file.py:LINE` with a heavy op in bfloat16
        self.is_traced = self.has_warned = False

    @property
    def lines(self) -> list[str]:
        if not self.is_traced:
            return ["Call or fit the model to see what its port does."]
        return (self.pruning or ["No Fourier transform was pruned."]) + self.precision + self.memory

    def note_pruning(self, pruned: list[Pruned]) -> None:
        self.pruning, self.is_traced = _with_counts(Counter(map(_described, pruned))), True

    def note_precision(self, rounded: set[Step], left: dict[Step, str]) -> None:
        counts = Counter(
            f"{step.op.type} at {Path(source_of(step.op)).name} stays float32: it leads to {why}"
            for step, why in left.items()
        )
        self.precision = [f"{len(rounded)} heavy op(s) run in bfloat16.", *_with_counts(counts)]
        self.rounded_lines = sorted({source_of(step.op) for step in rounded})

    def note_plan(self, plan: Plan) -> None:
        share = plan.share
        lines = {
            f"recompute expects to hold {share:.0%} of what the gradient needs.": share < 1,
            f"recompute holds only the state of each turn in {plan.loops} loop(s).": plan.loops,
        }
        self.memory = [line for line, holds in lines.items() if holds]
        if not plan.saves_memory:
            self.memory = [_SKIPPED]
            if not self.has_warned:
                tf.get_logger().warning("bc.port: %s", _SKIPPED)
            self.has_warned = True
        elif not self.memory:
            self.memory = ["recompute holds the inputs, and computes the rest again."]


def _with_counts(counts: Counter[str]) -> list[str]:
    return [f"{text}, {n} times." if n > 1 else f"{text}." for text, n in counts.items()]


def _described(pruned: Pruned) -> str:
    kind, axes = pruned.op.type, pruned.axes
    whole = zip(*whole_lengths(kind.partition("FFT")[0], [x.n for x in axes]), strict=True)
    part = [len(x.taken) for x in axes], [len(x.made) for x in axes]
    sides = [
        f"{verb} {' x '.join(map(str, some))} of {' x '.join(map(str, every))} values"
        for verb, some, every in zip(["reads", "computes"], part, whole, strict=True)
        if tuple(some) != every
    ]
    return f"{kind} at {Path(source_of(pruned.op)).name} is pruned: it {' and '.join(sides)}"
