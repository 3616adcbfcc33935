"""The file's inputs and outputs: their names, and a last axis of 2 for complex values."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from .._core import internals
from .._core.convert import as_pair
from ..pair import is_named_pair
from . import Arrays


class Input(NamedTuple):
    """`spec` is what the model is traced with. `values` is None if the example gave no array."""

    spec: tf.TensorSpec
    values: np.ndarray | None
    dtype: tf.DType  # the example's, if that is wider than the spec's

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
        axes = np.asarray([*dynamic_axes] if isinstance(dynamic_axes, Set) else dynamic_axes)
        if axes.ndim != 1 or (axes.size and axes.dtype.kind not in "iu"):
            raise TypeError(f"bc.export: dynamic_axes is a list such as [0], not {dynamic_axes!r}")
        self.fn, self.returned_pairs = fn, False  # a port may round only when it runs by itself
        self.outline, self.leaves = internals.flatten_until(is_named_pair, example)
        parameters, (own, self.output_names) = _parameter_names(fn, len(example)), _keras_names(fn)
        if own and isinstance(example[0], Mapping):  # a Keras model's inputs keep their keys
            parameters[0], own = "", []
        places = tf.nest.pack_sequence_as(self.outline, range(len(self.leaves)))
        named = (leaf for both in zip(parameters, places, strict=True) for leaf in _leaves(*both))
        given = dict(enumerate(own))
        self.names = {i: given.get(i) or name for name, i in named if _is_input(self.leaves[i])}
        self.inputs = [_input(name, self.leaves[i], dynamic_axes) for i, name in self.names.items()]
        self.wide = [x.spec.name for x in self.inputs if x.dtype != x.spec.dtype]
        if not self.inputs:
            raise ValueError("bc.export: example holds no array, Pair or tf.TensorSpec")
        if len(set(names := [*self.names.values()])) < len(names):
            raise ValueError(f"bc.export: two inputs would share one of the names {names}")
        rank = max(x.spec.shape.rank for x in self.inputs)
        if not all(-rank <= axis < rank for axis in axes):
            raise ValueError(f"bc.export: dynamic_axes is {axes}, but the highest rank is {rank}")

    def call(self, *tensors: tf.Tensor) -> dict[str, tf.Tensor]:
        given = {
            x.spec.name: tf.complex(*tf.unstack(t, axis=-1)) if x.spec.dtype.is_complex else t
            for t, x in zip(tensors, self.inputs, strict=True)
        }
        return {name: _in_file(name, value) for name, value in self.results(given).items()}

    def run(self, arrays: Arrays, convert: Callable[..., Any] = tf.constant) -> Arrays:
        """Runs the model itself, on arrays like the file's."""
        given = {x.spec.name: (x.spec.dtype, arrays[x.spec.name]) for x in self.inputs}
        given = {
            k: convert(as_complex(x) if dtype.is_complex else x) for k, (dtype, x) in given.items()
        }
        results = {name: interleave(x) for name, x in self.results(given).items()}
        is_wide = any(arrays[x.spec.name].dtype == np.float64 for x in self.inputs)
        return {
            name: _as_float(x, np.float64 if is_wide else np.float32) for name, x in results.items()
        }

    def results(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The model's own results, by their names in the file."""
        leaves = [given[self.names[i]] if i in self.names else x for i, x in enumerate(self.leaves)]
        result = self.fn(*tf.nest.pack_sequence_as(self.outline, leaves))
        outputs, is_named = {}, isinstance(result, Mapping)
        own = iter([] if is_named else self.output_names)
        for name, value in _leaves("" if is_named else "output", result):
            name = next(own, None) or name
            self.returned_pairs |= is_named_pair(value)
            while name in given or name in outputs:
                name += "_out"
            if value is not None:
                outputs[name] = value
        if not outputs:
            raise ValueError("bc.export: the model returns nothing")
        return outputs


def interleave(values: Any) -> np.ndarray:
    """An array as the file takes and returns it."""
    array = np.asarray(as_pair(values).numpy() if is_named_pair(values) else values).copy("C")
    return np.stack([array.real, array.imag], -1) if np.iscomplexobj(array) else array


def as_complex(array: np.ndarray) -> np.ndarray:
    """Undoes `interleave`."""
    return np.ascontiguousarray(array).view(np.result_type(array, np.complex64))[..., 0]


def scaled(inputs: Arrays, gain: float) -> Arrays:
    """With the real and complex ones multiplied."""
    floats = {name: x for name, x in inputs.items() if x.dtype.kind == "f"}
    return inputs | {
        k: np.asarray(x * gain) if gain else np.zeros_like(x) for k, x in floats.items()
    }


@np.errstate(over="ignore")
def _as_float(array: np.ndarray, dtype: type) -> np.ndarray:
    return array.astype(dtype) if tf.as_dtype(array.dtype).is_floating else array


def _keras_names(fn: Any) -> tuple[list[str | None], list[str | None]]:
    """Those of a built Keras model's inputs and outputs, with None where Keras made one up."""
    if type(fn).__name__ == "RestoredFunction" and "args_0" in inspect.signature(fn).parameters:
        return [spec.name for spec in tf.nest.flatten(fn.input_signature or [])], []  # model.export
    if not isinstance(fn, keras.Model) or not getattr(fn, "inputs", None):
        return [], []
    kinds = {op.name: type(op).__name__ for op in getattr(fn, "operations", fn.layers)}

    def chosen(name: str, kind: str) -> str | None:
        is_made_up = re.fullmatch(rf"({kind}|kerastensor)\d*", name.replace("_", ""), re.I)
        return None if is_made_up else name

    outputs = getattr(fn, "output_names", None) or [fn.layers[-1].name]
    inputs = [chosen(x.name, "InputLayer") for x in fn.inputs]
    return inputs, [chosen(name, kinds[name]) for name in outputs]


def _parameter_names(fn: Callable[..., Any], count: int) -> list[str]:
    signature = inspect.signature(fn.call if isinstance(fn, keras.Layer) else fn)
    try:
        bound = signature.bind(*range(count)).arguments
    except TypeError as error:
        raise TypeError(f"bc.export: the example does not fit {signature}: {error}") from None
    return [name for both in bound.items() for name, _ in _leaves(*both)]


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """With their names. Unlike `tf.nest.flatten`, it keeps the order of a dict."""
    if is_named_pair(value) or not tf.nest.is_nested(value):
        yield name, value
    elif isinstance(value, Mapping):
        for key in value:
            yield from _leaves(f"{name}_{key}" if name else str(key), value[key])
    else:
        for key, item in zip(getattr(value, "_fields", range(len(value))), value, strict=True):
            yield from _leaves(f"{name}_{key}", item)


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
    wider = max(dtype, tf.as_dtype(leaf.dtype), key=lambda x: x.size)
    values = None if isinstance(leaf, tf.TensorSpec) else np.asarray(leaf, wider.as_numpy_dtype)
    if values is not None and values.dtype.kind in "fc" and not values.any():
        values = None  # zeros stand for a shape, and would check nothing
    return Input(tf.TensorSpec(lengths, dtype, name), values, wider)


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
