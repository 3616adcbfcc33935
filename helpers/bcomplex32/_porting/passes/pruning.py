"""Computes only the modes of a transform that are read, and skips those known to be zero.

Such a transform becomes a rectangular matrix product along each axis. The ops that picked its
modes, or padded them, are built again for just that part.
"""

import functools
import math
from collections.abc import Collection, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ..._core import internals
from ..._core.saved_products import ALL_BITS
from ..._linear.linear import sizes
from ..._linear.partial_dft import (
    LARGEST_MATRIX,
    Axis,
    cheapest_order,
    in_stages,
    partial_transform,
    whole_lengths,
)
from ..tracing import func_graphs
from ..tracing.program import Key, Program, Step, Writer, needed
from .dataflow import NATIVE
from .moves import ELEMENTWISE, SCALING, Box, Move, union, whole
from .parts import OF_THE_SHAPE, SCATTERS, Parts, scatter_indices
from .precision import between_roundings, joined, planes_of

# So many multiplications in a matrix product take as long as an FFT does, for each n log2(n).
_KEPT_COST, _PORTED_COST = 12, 24

Order = Sequence[int]  # in which a tensor has the axes of the value that it stands for


class Pruned(NamedTuple):
    op: tf.Operation
    axes: list[Axis]


def prune(program: Program, keep: frozenset[str], rounded: Collection[Step] = ()) -> list[Pruned]:
    """Changes the program and its bodies in place, wherever that is cheaper.

    The transforms among the `rounded` steps become products in bfloat16, even if they are whole.
    """
    bodies = [body for step in program.steps for body in step.bodies.values()]
    found = [x for body in bodies for x in prune(body, keep, rounded)]
    transforms = [step for step in program.steps if _lengths(step.op)]
    if not transforms:
        return found
    parts, chosen = Parts(program, transforms), {}
    for step in transforms:
        axes, is_kept = _axes(step, parts), step.op.type in keep
        is_cheaper = bool(axes) and _is_cheaper(step.op, axes, is_kept)
        if is_cheaper:
            found.append(Pruned(step.op, axes))
            chosen[step] = axes
        staged = [*filter(None, map(in_stages, axes))]
        if step in rounded and (is_cheaper or not is_kept) and 0 < len(staged) == len(axes):
            chosen[step] = staged
    if chosen:
        rewriter = _Rewriter(parts, rounded)
        steps = [new for step in program.steps for new in rewriter.steps(step, chosen.get(step))]
        program.steps = needed(steps, program.outputs)
    return found


def _lengths(op: tf.Operation) -> list[int]:
    """Those of a transform along its last axes, if they are static."""
    kind, is_transform, dimensions = op.type.partition("FFT")
    if not is_transform or kind not in ("", "I", "R", "IR") or dimensions == "ND":
        return []
    count = int(dimensions[:1] or 1)
    given, made = (x.shape[-count:] for x in (op.inputs[0], op.outputs[0]))
    lengths = internals.static_value(op.inputs[1]) if "R" in kind else given
    is_static = given.is_fully_defined() and made.is_fully_defined() and lengths is not None
    return [*map(int, lengths)] if is_static and all(lengths) else []


def _axes(step: Step, parts: Parts) -> list[Axis]:
    """What a transform takes and makes. Empty if either is nothing."""
    op, lengths = step.op, _lengths(step.op)
    nonzero = parts.nonzero.get(step.inputs[0], whole(op.inputs[0]))
    read = parts.read.get(step.outputs[0], whole(op.outputs[0]))
    if nonzero is None or read is None:
        return []
    kind, axes = op.type.partition("FFT")[0], []
    counts = whole_lengths(kind, lengths)
    for axis in range(-len(lengths), 0):
        taken = np.arange(op.inputs[0].shape[axis]) if nonzero[axis] is None else nonzero[axis]
        made = np.arange(counts[axis][1]) if read[axis] is None else read[axis]
        axes.append(Axis(lengths[axis], taken[taken < counts[axis][0]], made))
    return axes if all(len(x.taken) and len(x.made) for x in axes) else []


def _is_cheaper(op: tf.Operation, axes: list[Axis], is_kept: bool) -> bool:
    kind, lengths = op.type.partition("FFT")[0], [x.n for x in axes]
    part = [(len(x.taken), len(x.made)) for x in axes]
    if part == whole_lengths(kind, lengths) or max(map(math.prod, part)) > LARGEST_MATRIX:
        return False
    values = math.prod(lengths) * (1 if "R" in kind else 2)
    fft = values * math.log2(math.prod(lengths)) * (_KEPT_COST if is_kept else _PORTED_COST)
    return cheapest_order(kind, axes)[0] < fft


class _Rewriter:
    def __init__(self, parts: Parts, rounded: Collection[Step]) -> None:
        self.parts, self.rounded, self.writer = parts, rounded, Writer()
        self.gone: set[Key] = set()  # the values that the program no longer computes whole
        self._sizes = functools.cache(self._lengths_of)
        self.built: dict[Hashable, tf.Tensor] = {}
        self.stored: dict[Key, tuple[tf.Tensor, Box, Order]] = {}  # the results of transforms

    def steps(self, step: Step, axes: list[Axis] | None) -> list[Step]:
        """Those that take the step's place."""
        if not axes and self.gone.isdisjoint(step.inputs):
            return [step]
        with self.writer.in_place_of(step):
            if step.op.type in OF_THE_SHAPE:
                shape = tf.stack(self._sizes(step.inputs[0]))
                dtype = step.op.outputs[0].dtype
                made = tf.cast(shape, dtype) if step.op.type == "Shape" else tf.zeros(shape, dtype)
                return self.writer.steps_for(step, {step.outputs[0]: made})
            if axes:
                self._transform(step, axes)
            self.gone.update(step.outputs)
            wanted = [key for key in step.outputs if not self._may_go(key)]
            made = {key: self._part(key, whole(self.parts.tensors[key])) for key in wanted}
            self.gone.difference_update(wanted)
            return self.writer.steps_for(step, made)

    def _may_go(self, key: Key) -> bool:
        is_transposed = key in self.stored and self._order_read(key) is not None
        return key in self.parts.read or is_transposed

    def _order_read(self, key: Key) -> Order | None:
        """That of a transpose, if nothing else reads the value."""
        readers = self.parts.readers[key]
        if [step.op.type for step in readers] != ["Transpose"] or key in self.parts.outputs:
            return None
        return next((move.axes for move in self.parts.moves(readers[0].outputs[0])), None)

    def _transform(self, step: Step, axes: list[Axis]) -> None:
        """Works in the order of axes that the larger side has, which then needs no transpose."""
        (key,), source, rank = step.outputs, step.inputs[0], step.op.outputs[0].shape.rank
        maker = self.parts.makers.get(source)
        real = step.op.inputs[0].dtype.real_dtype
        if maker and maker.op.type == "Cast" and maker.op.inputs[0].dtype == real:
            source = maker.inputs[0]
            maker = self.parts.makers.get(source)
        order = self._order_read(key) or range(rank)
        if math.prod(len(x.taken) for x in axes) > math.prod(len(x.made) for x in axes):
            moves = maker and maker.op.type == "Transpose" and self.parts.moves(source)
            order = np.argsort(moves[0].axes).tolist() if moves else range(rank)
        outer = (None,) * (rank - len(axes))
        given = self._part(source, (*outer, *(x.taken for x in axes)), order)
        places = [order.index(axis) for axis in range(len(outer), rank)]
        kind = step.op.type.partition("FFT")[0]
        transform = functools.partial(partial_transform, kind, axes=axes, places=places)
        if step in self.rounded:
            result = between_roundings(NATIVE, transform, given)
        else:
            with tf.name_scope(ALL_BITS):
                result = joined(transform(planes_of(given)))
        self.stored[key] = result, (*outer, *(x.made for x in axes)), order

    def _part(self, key: Key, box: Box, order: Order | None = None) -> tf.Tensor:
        """Builds a part of a value once, though a stencil may ask for it along many paths."""
        order = order or range(len(box))
        name = key, key in self.gone, *(x if x is None else tuple(x) for x in box), *order
        if name not in self.built:
            self.built[name] = self._new_part(key, box, order)
        return self.built[name]

    def _new_part(self, key: Key, box: Box, order: Order) -> tf.Tensor:
        step = self.parts.makers.get(key)
        if key in self.stored and key in self.gone:
            return _within(*self.stored[key], box, order)
        if not (step and self._is_rebuilt(key, step)):
            return _within(self._given(key), (None,) * len(box), range(len(box)), box, order)
        if step.op.type in SCATTERS:
            return _within(*self._scattered(step, box), range(len(box)), box, order)
        if step.op.type in ELEMENTWISE or step.op.type in SCALING:
            inputs = [
                self._part(source, box, order) if x.shape.rank else self._given(source)
                for source, x in zip(step.inputs, step.op.inputs, strict=True)
            ]
            return func_graphs.copy_op(step.op, inputs, lambda dtype: dtype)[0][0]
        moves = self.parts.moves(key)
        if step.op.type != "ConcatV2":
            return self._moved(key, moves[0], box, order)
        (axis,), pieces = moves[0].changes, []
        for move in moves:
            own = np.flatnonzero(move.changes[axis] >= 0)
            own = own if box[axis] is None else np.intersect1d(own, box[axis])
            if own.size:
                pieces.append(self._moved(key, move, (*box[:axis], own, *box[axis + 1 :]), order))
        return tf.concat(pieces, order.index(axis))

    def _moved(self, key: Key, move: Move, box: Box, order: Order) -> tf.Tensor:
        source, origin = self.parts.makers[key].inputs[move.source], move.origin(box)
        if origin is None or self.parts.nonzero.get(source, ()) is None:
            both = zip(self._sizes(key), box, strict=True)
            lengths = [n if at is None else len(at) for n, at in both]
            return tf.zeros([lengths[axis] for axis in order], self.parts.tensors[key].dtype)
        part = self._part(source, origin, [move.axes[axis] for axis in order])
        own = tuple(origin[axis] for axis in move.axes)
        return _within(part, own, order, move.picked(box), order)

    def _is_rebuilt(self, key: Key, step: Step) -> bool:
        if key in self.gone:
            return True
        if step.op.type in SCATTERS:
            return key in self.parts.nonzero
        is_sparse = self.parts.nonzero.get(key) is not None
        return (is_sparse or step.op.type == "Transpose") and bool(self.parts.moves(key))

    def _scattered(self, step: Step, box: Box) -> tuple[tf.Tensor, Box]:
        """A scatter's result in a part that holds this one and all the indices, and that part."""
        (key,), rows = step.outputs, scatter_indices(step)
        count, is_onto = rows.shape[1], step.op.type != "ScatterNd"
        cover = union([self.parts.nonzero[key], box], self.parts.tensors[key]) or box
        cover = cover[:count] + (None,) * (len(box) - count)
        columns = [
            x if at is None else np.searchsorted(at, x)
            for at, x in zip(cover, rows.T, strict=False)
        ]
        given = internals.static_value(step.op.inputs[is_onto])
        indices = np.stack(columns, -1).astype(np.int32).reshape(given.shape)
        updates = self._given(step.inputs[1 + is_onto])
        if is_onto and self.parts.nonzero.get(step.inputs[0], ()) is not None:
            scatter = (
                tf.tensor_scatter_nd_add if "Add" in step.op.type else tf.tensor_scatter_nd_update
            )
            return scatter(self._part(step.inputs[0], cover), indices, updates), cover
        shape = self.parts.tensors[key].shape
        lengths = [shape[i] if at is None else len(at) for i, at in enumerate(cover[:count])]
        return tf.scatter_nd(indices, updates, lengths + sizes(updates)[indices.ndim - 1 :]), cover

    def _lengths_of(self, key: Key) -> list[Any]:
        """The whole value's lengths. No op here changes a dynamic one, except to broadcast it."""
        shape = self.parts.tensors[key].shape
        if shape.is_fully_defined():
            return shape.as_list()
        if key not in self.gone and not (self.parts.nonzero.get(key) and self.parts.moves(key)):
            return sizes(self._given(key))
        if key in self.stored:
            tensor, _, order = self.stored[key]
            found = [sizes(tensor)[order.index(axis)] for axis in range(shape.rank)]
        else:
            found = [1] * shape.rank
            for move in self.parts.moves(key):
                before = self._sizes(self.parts.makers[key].inputs[move.source])
                found = [_broadcast(n, before[i]) for n, i in zip(found, move.axes, strict=True)]
        return [own if n is None else n for n, own in zip(shape, found, strict=True)]

    def _given(self, key: Key) -> tf.Tensor:
        return self.writer.tensor(key, self.parts.tensors[key])


def _broadcast(a: Any, b: Any) -> Any:
    return (b if a == 1 else a) if isinstance(a, int) else tf.where(tf.equal(a, 1), b, a)


def _within(tensor: tf.Tensor, own: Box, own_order: Order, box: Box, order: Order) -> tf.Tensor:
    """From one part of a value to another within it. There the position -1 gives a zero."""
    for place, axis in enumerate(own_order):
        if (at := box[axis]) is not None:
            at = at if own[axis] is None else np.where(at < 0, -1, np.searchsorted(own[axis], at))
            tensor = _take(tensor, at, place)
    moved = [own_order.index(axis) for axis in order]
    return tensor if moved == sorted(moved) else tf.transpose(tensor, moved)


def _take(x: tf.Tensor, positions: np.ndarray, axis: int) -> tf.Tensor:
    """As `tf.gather`, with zeros for -1. A slice and a pad have the cheaper gradient."""

    def padded(x: tf.Tensor, *widths: int) -> tf.Tensor:
        paddings = [widths if place == axis else (0, 0) for place in range(x.shape.rank)]
        return tf.pad(x, paddings) if any(widths) else x

    first, last = np.flatnonzero(positions >= 0)[[0, -1]]
    inner = positions[first : last + 1]
    if (np.diff(inner) != 1).any() or inner.min() < 0:
        x = tf.gather(padded(x, 1, 0), inner.astype(np.int32) + 1, axis=axis)
    elif len(inner) != x.shape[axis]:
        x = x[(*[slice(None)] * axis, slice(int(inner[0]), int(inner[-1]) + 1))]
    return padded(x, int(first), int(len(positions) - 1 - last))
