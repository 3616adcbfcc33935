"""Adds up the gradients of a plane's many uses in float32. In bfloat16, 256 + 1 is 256.

TensorFlow adds a tensor's gradients in that tensor's dtype. So each use gets the plane's own bits,
but sends its gradient to one float32 copy, which they all share.
"""

import contextlib
import weakref
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from . import internals
from .derivative_rules import with_rule
from .precision import narrow, widen

# So many gradients are added with three roundings, which are not worth the copy's memory.
_FEW = 4


@dataclass
class _Uses:
    source: weakref.ref[tf.Tensor]
    count: int = 0
    copy: tf.Tensor | None = None


# By the ids of a source and a graph. An entry lives as long as that graph, or as the eager tapes.
_USES: weakref.WeakValueDictionary[tuple[int, int], _Uses] = weakref.WeakValueDictionary()


def captured_in_float32(plane: Any) -> Any:
    """A bfloat16 tensor or variable, for one use. Any other value is returned as it is."""
    source = getattr(plane, "handle", plane)  # all reads of a variable count together
    if not isinstance(source, tf.Tensor) or plane.dtype != tf.bfloat16:
        return plane
    value = tf.convert_to_tensor(plane)
    if tf.executing_eagerly() and not internals.is_watched([value]):
        return value
    uses, graph, is_often = _count_use(source)
    if is_often:
        with graph.as_default() if graph else contextlib.nullcontext():
            _connect_copy(uses, tf.convert_to_tensor(plane))
        bits = tf.stop_gradient(value)
        value = with_rule(lambda _: [bits], lambda _, g: [widen(g[0])], [uses.copy])[0]
        internals.keep_alive(value, graph, source)  # a tape that saw it die could forget the copy
    return value


def is_used_often(source: tf.Tensor) -> bool:
    """Counts a use of a tensor, or of a variable's handle."""
    return _count_use(source)[2]


def _count_use(source: tf.Tensor) -> tuple[_Uses, tf.Graph | None, bool]:
    graph, is_in_loop = internals.graph_around(source)
    uses = _USES.get(key := (id(source), id(graph)))
    if uses is None or uses.source() is not source:
        uses = _USES[key] = _Uses(weakref.ref(source))
    uses.count += 1
    internals.keep_alive(uses, graph, source)
    return uses, graph, is_in_loop or uses.count > _FEW


def _connect_copy(uses: _Uses, plane: tf.Tensor) -> None:
    """Tapes are told of the copy at each use, because one may have begun since the last."""
    if uses.copy is None:
        with internals.stop_recording():
            uses.copy = widen(plane)
    internals.record_operation("Widen", [uses.copy], [plane], lambda g: [narrow(g)])
