"""Follows positions through the ops that only move, join, scale or add values."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ..._core import internals
from ..tracing.func_graphs import is_inexact

# A part of a tensor: for each axis the sorted positions, or None for all of them.
Box = tuple[Any, ...]
# For each axis that an op changes, the output's positions in the input. A zero has -1.
Changes = dict[int, np.ndarray]

# They work on each position by itself, and make zeros of zeros.
ELEMENTWISE = ("AddN", "AddV2", "Cast", "Complex", "Conj", "Identity", "Imag", "Neg", "Real", "Sub")
SCALING = {"Mul": ([0], [1]), "RealDiv": ([0],)}  # which inputs may be arrays beside a scalar
WHOLE = slice(None, None, 1)
_MASKS = ("ellipsis", "new_axis", "shrink_axis", "begin", "end")


class Move(NamedTuple):
    """Where an op's output finds the values of one input."""

    source: int  # the input's place
    axes: Sequence[int]  # the input's axis for each of the output's
    changes: Changes

    def picked(self, box: Box) -> Box:
        """The input's positions for this part of the output, by the output's axes."""
        own = [self.changes.get(axis) for axis in range(len(box))]
        return tuple(
            y if x is None else x if y is None else x[y] for x, y in zip(own, box, strict=True)
        )

    def origin(self, box: Box) -> Box | None:
        """The part of the input that this part of the output holds, if any."""
        picked = dict(zip(self.axes, self.picked(box), strict=True))
        return _unless_empty(
            None if x is None else np.unique(x[x >= 0]) for x in map(picked.get, range(len(box)))
        )

    def image(self, box: Box) -> Box | None:
        """The part of the output to which this part of the input goes, if any."""
        found = [box[axis] for axis in self.axes]
        for axis, own in self.changes.items():
            chosen = found[axis]
            found[axis] = np.flatnonzero(own >= 0 if chosen is None else np.isin(own, chosen))
        return _unless_empty(found)


def whole(tensor: tf.Tensor) -> Box:
    return (None,) * (tensor.shape.rank or 0)


def is_whole(box: Box | None) -> bool:
    return box is not None and all(positions is None for positions in box)


def union(boxes: Iterable[Box | None], tensor: tf.Tensor) -> Box | None:
    """The least box that holds them all. None stands for an empty one."""
    if not (given := [box for box in boxes if box is not None]):
        return None
    joined = [
        None if any(x is None for x in axis) else functools.reduce(np.union1d, axis)
        for axis in zip(*given, strict=True)
    ]
    return tuple(
        None if x is None or len(x) == tensor.shape[i] else x for i, x in enumerate(joined)
    )


def moves_of(op: tf.Operation, place: int) -> list[Move] | None:
    """An output is an elementwise op of its moves, or else they fill it. None for any other op."""
    output = op.outputs[place]
    ranks = [x.shape.rank for x in op.inputs]
    if not is_inexact(output) or not output.shape.rank or None in ranks:
        return None
    axes = range(output.shape.rank)
    if op.type in ELEMENTWISE or op.type in SCALING:
        arrays = [i for i, rank in enumerate(ranks) if rank]
        is_alike = all(op.inputs[i].shape.as_list() == output.shape.as_list() for i in arrays)
        is_linear = arrays in SCALING.get(op.type, [[*range(len(ranks))]])
        return [Move(i, axes, {}) for i in arrays] if is_alike and is_linear else None
    if op.type not in _CHANGES:
        return None
    data = {"ConcatV2": range(len(ranks) - 1), "Split": [1]}.get(op.type, [0])
    settings = [_static(x) for i, x in enumerate(op.inputs) if i not in data]
    if any(x is None for x in settings) or ranks[data[0]] != len(axes):
        return None
    order = (settings[0] % len(axes)).tolist() if op.type == "Transpose" else axes
    try:
        return [Move(i, order, _CHANGES[op.type](op, i + place, *settings)) for i in data]
    except _NotStatic:
        return None


def _static(tensor: tf.Tensor) -> Any:
    """Also the shifts of `fftshift`, which it takes from a shape that may have a dynamic batch."""
    op = tensor.op
    if (value := internals.static_value(tensor)) is not None:
        return value
    if op.type == "GatherV2" and op.inputs[0].op.type == "Shape":
        shape, at = op.inputs[0].op.inputs[0].shape, _static(op.inputs[1])
        lengths = [None] if at is None or shape.rank is None else np.take(shape.as_list(), at)
        return None if None in np.ravel(np.array(lengths)) else np.asarray(lengths, int)
    function = {"FloorDiv": np.floor_divide, "Neg": np.negative}.get(op.type)
    given = [*map(_static, op.inputs)] if function else [None]
    return None if function is None or any(x is None for x in given) else function(*given)


class _NotStatic(Exception):
    """The op's positions cannot be known while tracing."""


def _all(tensor: tf.Tensor, axis: int) -> np.ndarray:
    if (n := tensor.shape[axis]) is None:
        raise _NotStatic
    return np.arange(n)


def _cut(x: tf.Tensor, slices: Iterable[slice]) -> Changes:
    return {i: _all(x, i)[own] for i, own in enumerate(slices) if own != WHOLE}


def index_of(op: tf.Operation, rank: int, *bounds: Sequence[Any]) -> list[Any]:
    """What stood between a StridedSlice's brackets, with its `...` written out."""
    masks = [op.get_attr(f"{x}_mask") for x in _MASKS]
    index, skipped = list[Any](), rank - (len(bounds[0]) - 1 - masks[1].bit_count())
    for place, (begin, end, stride) in enumerate(zip(*bounds, strict=True)):
        is_rest, is_new, is_one, *are_open = (mask >> place & 1 for mask in masks)
        span = slice(None if are_open[0] else begin, None if are_open[1] else end, stride)
        index += [WHOLE] * skipped if is_rest else [None if is_new else begin if is_one else span]
    return index


def _strided(op: tf.Operation, _: int, *bounds: Any) -> Changes:
    if op.get_attr("new_axis_mask"):
        raise _NotStatic
    return _cut(op.inputs[0], index_of(op, op.inputs[0].shape.rank, *bounds))


def _slice(op: tf.Operation, _: int, starts: np.ndarray, sizes: np.ndarray) -> Changes:
    both = zip(starts, sizes, strict=True)
    return _cut(op.inputs[0], (slice(i or None, None if n < 0 else i + n, 1) for i, n in both))


def _gather(op: tf.Operation, _: int, indices: np.ndarray, axis: int) -> Changes:
    is_plain = not op.get_attr("batch_dims") and op.outputs[0].shape[axis] is not None
    if not (is_plain and np.isin(indices, _all(op.inputs[0], axis)).all()):
        raise _NotStatic
    return {int(axis) % op.inputs[0].shape.rank: indices}


def _pad(op: tf.Operation, _: int, widths: np.ndarray) -> Changes:
    chosen = [(axis, both) for axis, both in enumerate(widths) if both.any()]
    return {
        axis: np.pad(_all(op.inputs[0], axis), both, constant_values=-1) for axis, both in chosen
    }


def _concat(op: tf.Operation, place: int, axis: int) -> Changes:
    parts = [_all(x, axis) for x in op.inputs[:-1]]
    own = [x if i == place else np.full_like(x, -1) for i, x in enumerate(parts)]
    return {int(axis) % op.inputs[0].shape.rank: np.concatenate(own)}


def _split(op: tf.Operation, place: int, axis: int) -> Changes:
    ends = np.cumsum([0, *(len(_all(x, axis)) for x in op.outputs)])
    return {int(axis) % op.outputs[0].shape.rank: np.arange(ends[place], ends[place + 1])}


def _roll(op: tf.Operation, _: int, shifts: np.ndarray, axes: np.ndarray) -> Changes:
    x, changes = op.inputs[0], Changes()
    for shift, axis in zip(np.ravel(shifts), np.ravel(axes) % x.shape.rank, strict=True):
        changes[axis] = np.roll(changes.get(axis, _all(x, axis)), shift)
    return changes


# Each takes the op, the sum of the input's and the output's place, and the other inputs' values.
_CHANGES: dict[str, Callable[..., Changes]] = {
    "ConcatV2": _concat,
    "GatherV2": _gather,
    "Pad": _pad,
    "Roll": _roll,
    "Slice": _slice,
    "Split": lambda op, place, axis: _split(op, place - 1, axis),
    "SplitV": lambda op, place, _, axis: _split(op, place, axis),
    "StridedSlice": _strided,
    "Transpose": lambda *_: {},
}


def _unless_empty(axes: Iterable[Any]) -> Box | None:
    box = tuple(axes)
    return box if all(x is None or x.size for x in box) else None
