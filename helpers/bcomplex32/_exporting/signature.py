"""The file's inputs and outputs: their names, and a last axis of 2 for complex values."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from .._core import internals
from .._core.convert import as_pair
from ..pair import is_named_pair

Arrays = dict[str, np.ndarray]


class Input(NamedTuple):
    """`spec` is what the model takes. `values` is None if the example gave only that."""

    spec: tf.TensorSpec
    values: np.ndarray | None

    @property
    def in_file(self) -> tf.TensorSpec:
        shape, dtype = self.spec.shape, self.spec.dtype
        return tf.TensorSpec(shape + [2] * dtype.is_complex, dtype.real_dtype, self.spec.name)


class Signature:
    """The model as a function of real tensors, whose results are real and have names."""

    def __init__(self, fn: Callable[..., Any], example: Any, dynamic_axes: Sequence[int]) -> None:
        if not isinstance(example, tuple) or is_named_pair(example):
            raise TypeError(
                f"bc.export: example must be a tuple of arguments, not a {type(example).__name__}: "
                "write (x,) for one argument"
            )
        self.fn = fn
        self.outline, self.leaves = internals.flatten_until(is_named_pair, example)
        named = zip(_parameter_names(fn, len(example)), example, strict=True)
        names = [name for both in named for name in _leaf_names(*both)]
        self.inputs = [
            _input(name, leaf, dynamic_axes)
            for name, leaf in zip(names, self.leaves, strict=True)
            if _is_input(leaf)
        ]
        if not self.inputs:
            raise ValueError("bc.export: example holds no array, Pair or tf.TensorSpec")
        if len({x.spec.name for x in self.inputs}) < len(self.inputs):
            raise ValueError(f"bc.export: two inputs would share one of the names {names}")

    def call(self, *tensors: tf.Tensor) -> dict[str, tf.Tensor]:
        given = (
            tf.complex(*tf.unstack(tensor, axis=-1)) if x.spec.dtype.is_complex else tensor
            for tensor, x in zip(tensors, self.inputs, strict=True)
        )
        leaves = [next(given) if _is_input(leaf) else leaf for leaf in self.leaves]
        result = self.fn(*tf.nest.pack_sequence_as(self.outline, leaves))
        names = _leaf_names("" if isinstance(result, Mapping) else "output", result)
        taken, outputs = {x.spec.name for x in self.inputs}, {}
        for name, value in zip(
            names, internals.flatten_until(is_named_pair, result)[1], strict=True
        ):
            while name in taken or name in outputs:
                name += "_out"
            if value is not None:
                outputs[name] = _in_file(name, value)
        if not outputs:
            raise ValueError("bc.export: the model returns nothing")
        return outputs


def interleave(values: Any) -> np.ndarray:
    """An array as the file takes and returns it."""
    array = np.array(values, order="C")
    return np.stack([array.real, array.imag], -1) if np.iscomplexobj(array) else array


def _parameter_names(fn: Callable[..., Any], count: int) -> list[str]:
    signature = inspect.signature(fn.call if isinstance(fn, keras.Layer) else fn)
    try:
        bound = signature.bind(*range(count)).arguments
    except TypeError as error:
        raise TypeError(f"bc.export: the example does not fit {signature}: {error}") from None
    return [name for both in bound.items() for name in _leaf_names(*both)]


def _leaf_names(name: str, value: Any) -> Iterator[str]:
    """In the order of `tf.nest.flatten`."""
    if is_named_pair(value) or not tf.nest.is_nested(value):
        yield name
    elif isinstance(value, Mapping):
        for key in sorted(value):
            yield from _leaf_names(f"{name}_{key}" if name else str(key), value[key])
    else:
        for key, item in zip(getattr(value, "_fields", range(len(value))), value, strict=True):
            yield from _leaf_names(f"{name}_{key}", item)


def _is_input(leaf: Any) -> bool:
    return is_named_pair(leaf) or isinstance(
        leaf, np.ndarray | tf.Tensor | tf.Variable | tf.TensorSpec
    )


def _input(name: str, leaf: Any, dynamic_axes: Sequence[int]) -> Input:
    leaf = as_pair(leaf).numpy() if is_named_pair(leaf) else leaf
    dtype, shape = _file_dtype(name, tf.as_dtype(leaf.dtype)), tf.TensorShape(leaf.shape)
    if shape.rank is None:
        raise ValueError(f"bc.export: {name} has no rank: give its shape, with None for any length")
    lengths = [None if {i, i - shape.rank} & {*dynamic_axes} else n for i, n in enumerate(shape)]
    values = None if isinstance(leaf, tf.TensorSpec) else np.asarray(leaf, dtype.as_numpy_dtype)
    if values is not None and values.dtype.kind in "fc" and not values.any():
        values = None  # zeros stand for a shape, and would check nothing
    return Input(tf.TensorSpec(lengths, dtype, name), values)


def _file_dtype(name: str, dtype: tf.DType) -> tf.DType:
    if not (dtype.is_numeric or dtype.is_bool):
        raise TypeError(f"bc.export: {name} has the dtype {dtype.name}, not one of numbers")
    return tf.complex64 if dtype.is_complex else tf.float32 if dtype.is_floating else dtype


def _in_file(name: str, value: Any) -> tf.Tensor:
    if is_named_pair(value):
        return tf.stack([tf.cast(plane, tf.float32) for plane in value], -1)
    tensor = tf.convert_to_tensor(value)
    tensor = tf.cast(tensor, _file_dtype(name, tensor.dtype))
    if not tensor.dtype.is_complex:
        return tensor
    return tf.stack([tf.math.real(tensor), tf.math.imag(tensor)], -1)
