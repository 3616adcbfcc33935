"""What Keras would lose at the edge of a port: masks, losses, a stateless call's state, and Pairs.

It uses private names of Keras.
"""

import contextlib
import contextvars
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf
from keras.src.backend.common.stateless_scope import get_stateless_scope

from ..._core import internals
from ..._core.algebra import Complex
from ..._core.target import holding
from ...pair import Pair, is_named_pair

# Whether Keras is building a Functional model from its config.
is_loading = contextvars.ContextVar("is_loading", default=False)


def mask_of(value: Any) -> Any:
    tensor, *_ = value if is_named_pair(value) or isinstance(value, Complex) else [value]
    return getattr(tensor, "_keras_mask", None)


def set_mask(value: Any, mask: Any) -> None:
    for tensor in tf.nest.flatten(value) if mask is not None else []:
        tensor._keras_mask = mask


def pairs_restored(nest: Any) -> Any:
    """A `.keras` file holds a Pair as a list. A port can have been given no other list like it."""

    def is_planes(value: Any) -> bool:
        dtypes = [getattr(x, "dtype", None) for x in value] if isinstance(value, list) else []
        return dtypes == ["bfloat16"] * 2

    return mapped(is_planes, Pair._make, nest) if is_loading.get() else nest


def mapped(chosen: Callable[[Any], bool], function: Callable[[Any], Any], nest: Any) -> Any:
    """The nest with `function` applied to its chosen parts, or itself if it has none."""
    outline, leaves = internals.flatten_until(chosen, nest)
    if not any(map(chosen, leaves)):
        return nest
    return tf.nest.pack_sequence_as(outline, [function(x) if chosen(x) else x for x in leaves])


class LeftBehind:
    """The tensors that layers store while one graph is traced: losses, and a stateless state."""

    def __init__(self) -> None:
        self.graph, self.scope = tf.compat.v1.get_default_graph(), get_stateless_scope()
        self.layers: dict[int, Any] = {}

    def tensors(self) -> list[tf.Tensor]:
        return [holder[key] for holder, key in self._places()]

    def replace(self, tensors: Sequence[tf.Tensor]) -> None:
        """Stores these in their place, which can be used outside the traced graph."""
        for (holder, key), tensor in zip(self._places(), tensors, strict=True):
            for layer in self.layers.values():
                if id(holder[key]) in layer._loss_ids:  # how a layer knows its own in a scope
                    layer._loss_ids.remove(id(holder[key]))
                    layer._loss_ids.add(id(tensor))
            holder[key] = tensor
        for layer in self.layers.values():
            note_loss(layer)  # for a ported function around this one

    def _places(self) -> list[tuple[Any, int]]:
        holders = [layer._losses for layer in self.layers.values()]
        holders += [self.scope.losses, self.scope.state_mapping] if self.scope else []
        return [
            (holder, key)
            for holder in holders
            for key, x in (holder.items() if isinstance(holder, dict) else enumerate(holder))
            if tf.is_symbolic_tensor(x) and x.graph is self.graph
        ]


_current: contextvars.ContextVar[LeftBehind | None] = contextvars.ContextVar("left", default=None)


@contextlib.contextmanager
def left_behind() -> Iterator[LeftBehind]:
    with holding(_current, state := LeftBehind()):
        yield state


def note_loss(layer: Any) -> None:
    """Keras's `add_loss` is made to call this, since nothing else tells which layers ran."""
    if state := _current.get():
        state.layers[id(vars(layer))] = layer  # a port and its original share their losses
