"""What Keras would lose at the edge of a port: masks, the losses of `add_loss`, and Pairs."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from ..._core import internals
from ...pair import Pair, is_named_pair
from .func_graphs import KERAS_MASK, keras_is_loading, own_losses


def mask_of(value: Any) -> Any:
    return getattr(value.real if is_named_pair(value) else value, KERAS_MASK, None)


def set_mask(value: Any, mask: Any) -> None:
    for tensor in tf.nest.flatten(value) if mask is not None else []:
        setattr(tensor, KERAS_MASK, mask)


def pairs_restored(nest: Any) -> Any:
    """A `.keras` file holds a Pair as a list. A port can have been given no other list like it."""

    def is_planes(value: Any) -> bool:
        dtypes = [getattr(x, "dtype", None) for x in value] if isinstance(value, list) else []
        return dtypes == ["bfloat16"] * 2

    return mapped(is_planes, Pair._make, nest) if keras_is_loading() else nest


def mapped(chosen: Callable[[Any], bool], function: Callable[[Any], Any], nest: Any) -> Any:
    """The nest with `function` applied to its chosen parts, or itself if it has none."""
    outline, leaves = internals.flatten_until(chosen, nest)
    if not any(map(chosen, leaves)):
        return nest
    return tf.nest.pack_sequence_as(outline, [function(x) if chosen(x) else x for x in leaves])


class Losses:
    """The losses that layers were given while one graph was traced."""

    def __init__(self) -> None:
        self.graph = tf.compat.v1.get_default_graph()
        self.layers: dict[int, Any] = {}

    def tensors(self) -> list[tf.Tensor]:
        return [losses[place] for losses, place in self._places()]

    def replace(self, tensors: Sequence[tf.Tensor]) -> None:
        """Gives the layers these, which can be used outside the traced graph."""
        for (losses, place), tensor in zip(self._places(), tensors, strict=True):
            losses[place] = tensor
        for layer in self.layers.values():
            note_loss(layer)  # for a ported function around this one

    def _places(self) -> list[tuple[list[Any], int]]:
        return [
            (losses, place)
            for losses in map(own_losses, self.layers.values())
            for place, loss in enumerate(losses)
            if tf.is_symbolic_tensor(loss) and loss.graph is self.graph
        ]


_current: contextvars.ContextVar[Losses | None] = contextvars.ContextVar("losses", default=None)


@contextlib.contextmanager
def added_losses() -> Iterator[Losses]:
    losses = Losses()
    token = _current.set(losses)
    try:
        yield losses
    finally:
        _current.reset(token)


def note_loss(layer: Any) -> None:
    """Keras's `add_loss` is made to call this, since nothing else tells which layers ran."""
    if losses := _current.get():
        losses.layers[id(layer)] = layer
