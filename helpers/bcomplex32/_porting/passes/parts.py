"""Which part of each value may be other than zero, and which part of a transform is read."""

from collections import defaultdict
from typing import Any

import numpy as np
import tensorflow as tf

from ..._core import internals
from ..tracing.func_graphs import is_inexact
from ..tracing.program import Key, Program, Step, operands
from .moves import Box, Move, is_whole, moves_of, union, whole

OF_THE_SHAPE = ("Shape", "ZerosLike")  # they read no value
SCATTERS = ("ScatterNd", "TensorScatterAdd", "TensorScatterUpdate")


class Parts:
    """A box of None is empty. A key that `nonzero` or `read` lacks counts whole."""

    def __init__(self, program: Program, transforms: list[Step]) -> None:
        self.makers = {key: step for step in program.steps for key in step.outputs}
        self.readers = defaultdict[Key, list[Step]](list)
        self.outputs, self.tensors = program.outputs, dict[Key, tf.TensorSpec]()
        self.nonzero: dict[Key, Box | None] = {}
        self.read: dict[Key, Box | None] = {}
        self._moves: dict[Key, list[Move]] = {}

        after = [step.outputs[0] for step in transforms]  # all that is only moved from those
        for step in program.steps:
            for key, x in zip(
                step.inputs + step.outputs, [*operands(step.op), *step.op.outputs], strict=True
            ):
                known = self.tensors.get(key, x).shape  # a function that was inlined may know less
                self.tensors[key] = tf.TensorSpec(x.shape.merge_with(known), x.dtype)
            for key in set(step.reads):
                self.readers[key].append(step)
            for key in step.outputs:
                if not is_whole(box := self._nonzero(step, key)):
                    self.nonzero[key] = box
        followed = set(after)
        for step in program.steps:
            if not followed.isdisjoint(step.inputs):
                followed.update(filter(self.moves, step.outputs))
        for key in reversed(self.makers):
            if key in followed and key not in program.outputs:
                boxes = [box for step in self.readers[key] for box in self._read_by(step, key)]
                if not is_whole(box := union(boxes, self.tensors[key])):
                    self.read[key] = box

    def moves(self, key: Key) -> list[Move]:
        """Empty unless the value's op only moves, joins, scales or adds."""
        if key not in self._moves and (step := self.makers.get(key)):
            found = None if step.gradient else moves_of(step.op, step.outputs.index(key))
            self._moves[key] = found or []
        return self._moves.get(key, [])

    def _nonzero(self, step: Step, key: Key) -> Box | None:
        op, tensor = step.op, self.tensors[key]
        if not is_inexact(tensor) or tensor.shape.rank is None:
            return ()
        if op.type == "Const":
            return whole(tensor) if tf.get_static_value(op.outputs[0]).any() else None
        if op.type == "ZerosLike" or (op.type == "Fill" and step.inputs[1] in self.nonzero):
            return None
        if op.type in SCATTERS and (indices := scatter_indices(step)) is not None:
            own = (*map(np.unique, indices.T), *whole(tensor)[indices.shape[1] :])
            base = None if op.type == "ScatterNd" else self._of(step.inputs[0])
            return union([own, base], tensor)
        is_sparse = op.type == "Pad" or any(key in self.nonzero for key in step.inputs)
        if is_sparse and (moves := self.moves(key)):
            boxes = [self._of(step.inputs[move.source]) for move in moves]
            return union(
                [box and move.image(box) for move, box in zip(moves, boxes, strict=True)], tensor
            )
        return whole(tensor)

    def _of(self, key: Key) -> Box | None:
        return self.nonzero.get(key, whole(self.tensors[key]))

    def _read_by(self, step: Step, key: Key) -> list[Box | None]:
        if step.op.type in OF_THE_SHAPE:
            return []
        if not all(map(self.moves, step.outputs)) or not step.outputs:
            return [whole(self.tensors[key])]
        return [
            move.origin(box)
            for output in step.outputs
            if (box := self.read.get(output, whole(self.tensors[output])))
            for move in self.moves(output)
            if step.inputs[move.source] == key
        ]


def scatter_indices(step: Step) -> Any:
    """As rows, if they are constant, distinct and within static lengths. Otherwise None."""
    indices = internals.static_value(step.op.inputs[step.op.type != "ScatterNd"])
    if indices is None or not indices.size or indices.ndim < 2:
        return None
    rows = indices.reshape(-1, indices.shape[-1])
    lengths = [n or 0 for n in step.op.outputs[0].shape[: rows.shape[1]]]
    is_plain = ((rows >= 0) & (rows < lengths)).all() and len(np.unique(rows, axis=0)) == len(rows)
    return rows if is_plain else None
