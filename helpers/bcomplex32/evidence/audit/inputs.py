"""Finds an array for each parameter of the user's functions, and calls them with those."""

import copy
import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ml_dtypes
import numpy as np
import tensorflow as tf

from ..._files.entries import DataError, is_complex, missing
from ...pair import Pair
from ..records import RequestError
from ..setup.arrays import read_data

MAX_ELEMENTS = 2**26

Data = str | os.PathLike[str] | Mapping[str, Any]
Arrays = dict[str, np.ndarray]


def inputs_for(
    functions: Sequence[Callable[..., Any]], data: Data | None, shape: Sequence[int], seed: int
) -> Arrays:
    """The arrays that the functions name, or all if there is no function. No data: seeded noise."""
    named = list(dict.fromkeys(name for function in functions for name in parameters_of(function)))
    needed = list(dict.fromkeys(name for function in functions for name in required_of(function)))
    is_lone = len(needed) == 1 or all(len(required_of(f)) == 1 for f in functions)
    if data is None:
        names, rng = needed[:1] if is_lone else needed, np.random.default_rng(seed)
        noise = (rng.standard_normal((*shape, 2), np.float32).view(np.complex64) for _ in names)
        return {name: values[..., 0] for name, values in zip(names, noise, strict=True)}

    renamed = {}

    def choose(offered: list[str]) -> list[str]:
        if not functions:
            return offered
        if is_lone and len(offered) == 1 and (offered[0] in needed or offered[0] not in named):
            renamed[offered[0]] = needed[0]  # a .npy file names nothing
            return offered
        # A file offers `x` for its two planes, and still gives them one by one.
        suffixes = [""] if isinstance(data, Mapping) else ["", "_real", "_imag"]
        available = {name + suffix for name in offered for suffix in suffixes}
        for who, function in [*zip(("port", "reference"), functions, strict=False)][::-1]:
            if absent := [name for name in required_of(function) if name not in available]:
                raise missing(absent[0], offered, f", but the {who} has a parameter of that name")
        return [name for name in named if name in needed or name in offered]

    if isinstance(data, Mapping):
        try:
            arrays = {name: _on_host(name, data[name]) for name in choose(list(data))}
        except DataError as error:
            raise RequestError(f"data: {error}") from None
    else:
        arrays = read_data(data, choose, MAX_ELEMENTS, optional=named)
    if functions and not arrays:
        raise RequestError(f"no array of the data is named after a parameter, which are {named}")
    for name, array in arrays.items():
        if is_complex(array) and not array.size:
            raise RequestError(f"data: {name} has shape {array.shape}, which is empty")
    return {renamed.get(name, name): array for name, array in arrays.items()}


def _on_host(name: str, value: Any) -> np.ndarray:
    array = np.asarray(value.numpy() if isinstance(value, Pair | tf.Tensor) else value)
    is_real = array.dtype.kind in "biuf" or array.dtype == ml_dtypes.bfloat16
    if not (is_real or is_complex(array) or is_setting(array)):
        raise RequestError(f"data: {name} has dtype {array.dtype}, not one of numbers")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def parameters_of(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """The named parameters. A Keras layer has them on `call`."""
    signature = inspect.signature(getattr(function, "call", function))
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    return {name: p for name, p in signature.parameters.items() if p.kind not in variadic}


def required_of(function: Callable[..., Any]) -> list[str]:
    """The parameters without a default."""
    return [name for name, p in parameters_of(function).items() if p.default is p.empty]


def is_setting(array: np.ndarray) -> bool:
    """Whether it stands for a Python value, such as a length that tracing must know."""
    return not array.ndim and (array.dtype.kind in "biuU" or array.dtype == np.float64)


class Call:
    """A function with its settings. `takes` has the parameter for each array's name."""

    def __init__(self, function: Callable[..., Any], arrays: Mapping[str, np.ndarray]) -> None:
        self.function, self.parameters = function, parameters_of(function)
        self.takes = {name: name for name in self.parameters if name in arrays}
        if unnamed := [name for name in required_of(function) if name not in arrays]:
            self.takes = dict(zip(arrays, unnamed, strict=True))  # a lone array fits any name
        self.tensors = [name for name in self.takes if not is_setting(arrays[name])]
        self.settings = {x: arrays[x].item() for x in self.takes if x not in self.tensors}

    def of(self, function: Callable[..., Any]) -> "Call":
        """The same call of another function with the same parameters."""
        other = copy.copy(self)
        other.function = function
        return other

    def __call__(self, values: Mapping[str, Any]) -> Any:
        # These go by position while they can, as Keras layers and `def f(x, /)` require.
        bound = inspect.Signature([*self.parameters.values()]).bind_partial()
        bound.arguments.update(
            {self.takes[name]: x for name, x in {**self.settings, **values}.items()}
        )
        return self.function(*bound.args, **bound.kwargs)
