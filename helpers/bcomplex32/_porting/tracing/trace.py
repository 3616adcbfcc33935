"""Runs the user's Python once, with a `complex64` placeholder for each Pair."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ..._core import internals
from ..._core.algebra import Complex
from ..._core.convert import checked_pair, is_tensor
from ...pair import holds_pair, is_named_pair, refuse_ambiguous_lists
from . import func_graphs, keras_state


class Trace:
    """The graph of one call. `arguments` has the Pair, planes or tensor for each placeholder."""

    def __init__(
        self, fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        refuse_ambiguous_lists((args, kwargs), "bc.port")
        outline, leaves = internals.flatten_until(_is_leaf, (args, kwargs))
        self.asks_for_pairs = _asks_for_pairs(leaves)
        fed = [leaf for leaf in leaves if _is_fed(leaf)]
        self.arguments = [
            checked_pair(x, "bc.port: an argument") if is_named_pair(x) else x for x in fed
        ]

        def call(*placeholders: tf.Tensor) -> list[Any]:
            for placeholder, value in zip(placeholders, fed, strict=True):
                keras_state.set_mask(placeholder, keras_state.mask_of(value))
            given = tf.nest.pack_sequence_as(outline, _replaced(leaves, _is_fed, placeholders))
            before = tf.nest.flatten(given)
            with keras_state.left_behind() as self.state:
                self.result = func_graphs.with_autograph(fn)(*given[0], **given[1])
            _require_unchanged(before, tf.nest.flatten(given))
            results = [x for x in tf.nest.flatten(self.result) if _is_computed(x)]
            return [results, [*map(keras_state.mask_of, results)], self.state.tensors()]

        self.graph = func_graphs.traced(call, [*map(_spec, self.arguments)])

    def finish(self, outputs: Sequence[Any]) -> Any:
        """What the call returns, given a value for each output of the graph."""
        results, masks, state = func_graphs.structured_outputs(self.graph, outputs)
        for result, mask in zip(results, masks, strict=True):
            keras_state.set_mask(result, mask)
        self.state.replace(state)
        leaves = _replaced(tf.nest.flatten(self.result), _is_computed, results)
        return tf.nest.pack_sequence_as(self.result, leaves)


def _is_leaf(value: Any) -> bool:
    """A list or a dict with no tensor in it reaches the function as the same object."""
    return _is_planes(value) or not (holds_pair(value) or any(map(_is_fed, tf.nest.flatten(value))))


def _is_fed(leaf: Any) -> bool:
    return _is_planes(leaf) or isinstance(leaf, tf.Tensor)


def _is_planes(value: Any) -> bool:
    return is_named_pair(value) or isinstance(value, Complex)


def _asks_for_pairs(leaves: list[Any]) -> bool:
    """True for Pairs with no `complex64` value beside them, and for no complex value at all."""
    others = tf.nest.flatten([x for x in leaves if not is_named_pair(x)])
    dtypes = [getattr(x, "dtype", type(x).__name__) for x in others]
    names = {getattr(dtype, "name", str(dtype)) for dtype in dtypes}
    if "complex64" in names:
        return False
    return any(map(is_named_pair, leaves)) or not names & {"complex", "complex128"}


def _is_computed(leaf: Any) -> bool:
    """Python's and NumPy's values come back as they are, but for what must become a Pair."""
    if isinstance(leaf, np.ndarray | np.generic):
        return leaf.dtype == np.complex64
    return not isinstance(leaf, str | bytes | int | float | complex | None)


def _replaced(leaves: list[Any], chosen: Callable[[Any], bool], new: Sequence[Any]) -> list[Any]:
    remaining = iter(new)
    return [next(remaining) if chosen(leaf) else leaf for leaf in leaves]


def _spec(value: Any) -> tf.TensorSpec:
    if _is_planes(value):
        x, y = value
        return tf.TensorSpec(x.shape.merge_with(y.shape), tf.complex64)
    return tf.TensorSpec(value.shape, value.dtype)


def _require_unchanged(before: list[Any], after: list[Any]) -> None:
    """The function got a copy of each list or dict of tensors, so its caller would not see this."""
    if {id(x) for x in before if is_tensor(x)} != {id(x) for x in after if is_tensor(x)}:
        raise TypeError(
            "bc.port: the function put a tensor into a list or a dict that it was given, or took "
            "one out. Return the new value instead, or hold it in a tf.Variable"
        )
