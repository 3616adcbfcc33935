"""`z[key]`, by NumPy's rules. TensorFlow's own indexing takes no arrays but one lone mask."""

import functools
import operator
from typing import Any

import numpy as np
import tensorflow as tf

from .._core.barriers import gradients_apart
from .._core.convert import checked_pair, tensor_in
from .._core.derivative_rules import rule_of, with_rule
from .._core.operands import Planes
from .._core.precision import narrow, widen
from .._core.shapes import require_equal_shapes
from .._core.target import Target
from ..pair import Pair

_ALL = slice(None)


def index(z: Pair, key: Any) -> Pair:
    """The elements that integers, slices, `None`, `...`, integer arrays and masks select."""
    z = checked_pair(z)
    items = [_checked_item(item) for item in (key if isinstance(key, tuple) else [key])]
    if not any(map(tf.is_tensor, items)):
        return Pair(*gradients_apart(_sliced(z, items)))
    axes = _first_axes(items, z.shape)
    arrays = [x for x in items if tf.is_tensor(x) and (x.dtype.is_bool or x.shape.rank != 0)]
    has_arrays = bool(arrays)
    if arrays[1:] and Target.current().xla and any(map(_is_run_time_mask, arrays)):
        raise ValueError(
            "XLA cannot broadcast a mask's indices against another array's: index in two steps"
        )

    # Beside an array, an integer counts as one too. Slices go first, and leave those axes whole.
    slices: list[Any] = []
    indices: dict[int, tf.Tensor] = {}  # by axis of the sliced planes
    places, shift = [], 0
    for place, (item, axis) in enumerate(zip(items, axes, strict=True)):
        if not (tf.is_tensor(item) or (has_arrays and isinstance(item, int))):
            slices.append(item)
            shift += item is None
            continue
        places.append(place)
        if tf.is_tensor(item) and item.dtype.is_bool:
            columns = _mask_indices(item, z.real, axis)
            indices |= dict(enumerate(columns, axis + shift))
            slices += [_ALL] * item.shape.rank or [None]
            shift += item.shape.rank == 0
        else:
            rows = _from_front(item, z.real, axis)
            indices[axis + shift] = rows
            slices.append(_ALL if has_arrays else rows)

    planes = _sliced(z, slices)
    if has_arrays:
        may_repeat = any(tf.is_tensor(item) and item.dtype.is_integer for item in items)
        adjacent = places[-1] - places[0] < len(places)
        planes = [_gather(plane, indices, adjacent, may_repeat) for plane in planes]
    return Pair(*gradients_apart(planes))


def _sliced(z: Pair, key: list[Any]) -> Planes:
    """The planes at a key without arrays. A key that the graph computes gets a rule of its own.

    Without one, `tf.vectorized_map` would add up the gradients of its rows in bfloat16.
    """
    if all(item is _ALL for item in key):
        return list(z)
    bounds = [[x.start, x.stop, x.step] if isinstance(x, slice) else x for x in key]
    computed = list(filter(tf.is_symbolic_tensor, tf.nest.flatten(bounds)))

    def select(inputs: Planes) -> Planes:
        own = iter(inputs[2:])
        given = tf.nest.map_structure(
            lambda x: next(own) if tf.is_symbolic_tensor(x) else x, bounds
        )
        items = tuple(slice(*x) if isinstance(x, list) else x for x in given)
        return [plane[items] for plane in inputs[:2]]

    return with_rule(select, rule_of(select), [*z, *computed]) if computed else select([*z])


def _checked_item(item: Any) -> Any:
    """One item of a key as None, `...`, a slice, an integer, an int64 tensor or a mask."""
    if item is None or item is Ellipsis:
        return item
    if isinstance(item, slice):
        return slice(*map(_checked_bound, (item.start, item.stop, item.step)))
    if isinstance(item, int | np.integer) and not isinstance(item, bool):
        return int(item)
    array: Any = tensor_in(item, "An index")
    if array is None:
        array = np.asarray(item)
        if array.size == 0 and not isinstance(item, np.ndarray):
            array = array.astype(np.int64)  # `[]` would be floats
        if array.dtype.kind in "biu":
            array = tf.constant(array.astype(bool if array.dtype == bool else np.int64))
    if not (tf.is_tensor(array) and (array.dtype.is_bool or array.dtype.is_integer)):
        raise TypeError(f"An index must hold integers or booleans, but its dtype is {array.dtype}")
    if array.dtype.is_bool and array.shape.rank is None:
        raise ValueError("A mask needs its rank while tracing: set it with tf.ensure_shape")
    return array if array.dtype.is_bool else tf.cast(array, tf.int64)


def _checked_bound(bound: Any) -> Any:
    if tf.is_tensor(bound) and tf.as_dtype(bound.dtype).is_integer:
        return tf.cast(bound, tf.int64)
    return None if bound is None else operator.index(bound)


def _is_run_time_mask(array: tf.Tensor) -> bool:
    return array.dtype.is_bool and tf.get_static_value(array) is None


def _first_axes(items: list[Any], shape: tf.TensorShape) -> list[int]:
    """The axis at which each item starts."""

    def width(item: Any) -> int:
        if tf.is_tensor(item) and item.dtype.is_bool:
            return item.shape.rank
        return 0 if item is None or item is Ellipsis else 1

    widths = list(map(width, items))
    ellipses = [place for place, item in enumerate(items) if item is Ellipsis]
    if ellipses[1:] or (shape.rank is not None and sum(widths) > shape.rank):
        raise IndexError(f"Too many indices, or more than one `...`, for shape {shape}")
    if ellipses and ellipses[0] < len(items) - 1:
        if shape.rank is None:
            raise ValueError("A tensor index beside `...` needs the rank: use tf.ensure_shape")
        widths[ellipses[0]] = shape.rank - sum(widths)
    return [sum(widths[:place]) for place in range(len(items))]


def _mask_indices(mask: tf.Tensor, plane: tf.Tensor, axis: int) -> list[tf.Tensor]:
    """One array of indices for each of the mask's axes. A scalar mask selects along a new axis."""
    rank = mask.shape.rank
    masked = plane.shape[axis : axis + rank]
    if not mask.shape.is_compatible_with(masked):
        raise IndexError(f"A mask of shape {mask.shape} does not fit axes of shape {masked}")
    if not (mask.shape.is_fully_defined() and masked.is_fully_defined()):
        fitting = tf.zeros(tf.shape(plane)[axis : axis + rank], tf.bool)
        mask, _ = require_equal_shapes({"The mask": mask, "what it masks": fitting})
    mask = mask if rank else mask[None]
    known = tf.get_static_value(mask)
    found = tf.where(mask) if known is None else tf.constant(np.argwhere(known), tf.int64)
    return tf.unstack(found, max(rank, 1), axis=1)


def _from_front(rows: Any, plane: tf.Tensor, axis: int) -> tf.Tensor:
    """Resolves negative indices, and refuses those that are known to be out of range."""
    rows = tf.convert_to_tensor(rows, tf.int64)
    known, length = tf.get_static_value(rows), plane.shape[axis]
    if known is not None and length is not None:
        if np.any((known < -length) | (known >= length)):
            raise IndexError(f"An index is out of range for axis {axis} of shape {plane.shape}")
        return tf.constant(np.where(known < 0, known + length, known), tf.int64)
    length = tf.shape(plane, tf.int64)[axis]
    return tf.where((rows < 0) & (rows >= -length), rows + length, rows)


def _gather(
    plane: tf.Tensor, indices: dict[int, tf.Tensor], adjacent: bool, may_repeat: bool
) -> tf.Tensor:
    """The indices' broadcast shape replaces their axes if adjacent, and comes first otherwise."""
    if may_repeat:
        # A repeated element's gradient is a sum, which must be added up before it is rounded.
        return narrow(_gather(widen(plane), indices, adjacent, may_repeat=False))
    plane = tf.reshape(plane, tf.shape(plane))  # or the gradient would stay sparse, and unsummed
    axes, arrays = list(indices), list(indices.values())
    if len(axes) == 1:
        return tf.gather(plane, arrays[0], axis=axes[0])
    try:
        functools.reduce(tf.broadcast_static_shape, [array.shape for array in arrays])
    except ValueError:
        shapes = ", ".join(str(array.shape) for array in arrays)
        raise IndexError(f"Indices of shapes {shapes} do not broadcast together") from None
    zeros = functools.reduce(tf.add, map(tf.zeros_like, arrays))
    points = tf.stack([array + zeros for array in arrays], axis=-1)
    gathered = tf.gather_nd(_to_front(plane, axes), points)
    if not adjacent or axes[0] == 0:
        return gathered
    if zeros.shape.rank is None:
        raise ValueError("Several index arrays need their ranks: set them with tf.ensure_shape")
    return _to_front(gathered, [zeros.shape.rank + axis for axis in range(axes[0])])


def _to_front(plane: tf.Tensor, axes: list[int]) -> tf.Tensor:
    order = [*axes, *(axis for axis in range(max(axes)) if axis not in axes)]
    if plane.shape.rank is None:
        return tf.transpose(plane, tf.concat([order, tf.range(len(order), tf.rank(plane))], 0))
    return tf.transpose(plane, [*order, *range(len(order), plane.shape.rank)])
