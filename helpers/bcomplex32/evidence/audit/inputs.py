"""Finds an array for each parameter of the user's functions."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ml_dtypes
import numpy as np
import tensorflow as tf

from ...pair import Pair
from ...reader import is_complex
from ..arrays import read_data
from ..records import RequestError

MAX_ELEMENTS = 2**26

Data = str | os.PathLike[str] | Mapping[str, Any]
Arrays = dict[str, np.ndarray]


def parameters_of(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """The named parameters. A Keras layer has them on `call`."""
    signature = inspect.signature(getattr(function, "call", function))
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    return {name: p for name, p in signature.parameters.items() if p.kind not in variadic}


def inputs_for(
    functions: Sequence[Callable[..., Any]], data: Data | None, shape: Sequence[int], seed: int
) -> Arrays:
    """The arrays that the functions name, or all if there is no function. No data: seeded noise."""
    parameters = [p for function in functions for p in parameters_of(function).values()]
    named = list(dict.fromkeys(p.name for p in parameters))
    needed = list(dict.fromkeys(p.name for p in parameters if p.default is p.empty))
    if data is None:
        rng = np.random.default_rng(seed)
        noise = (rng.standard_normal((*shape, 2), np.float32).view(np.complex64) for _ in needed)
        return {name: values[..., 0] for name, values in zip(needed, noise, strict=True)}

    renamed = {}

    def choose(offered: list[str]) -> list[str]:
        if not functions:
            return offered
        if len(offered) == len(needed) == 1 and offered[0] not in named:
            renamed[offered[0]] = needed[0]  # a .npy file names nothing
            return offered
        return [name for name in named if name in needed or name in offered]

    if isinstance(data, Mapping):
        chosen = choose(list(data))
        if missing := [name for name in chosen if name not in data]:
            raise RequestError(f"data: no array named {missing[0]!r} among {list(data)}")
        arrays = {name: _on_host(name, data[name]) for name in chosen}
    else:
        arrays = read_data(data, choose, MAX_ELEMENTS)
    if functions and not arrays:
        raise RequestError(f"no array of the data is named after a parameter, which are {named}")
    for name, array in arrays.items():
        if is_complex(array) and not array.size:
            raise RequestError(f"data: {name} has shape {array.shape}, which is empty")
    return {renamed.get(name, name): array for name, array in arrays.items()}


def _on_host(name: str, value: Any) -> np.ndarray:
    array = np.asarray(value.numpy() if isinstance(value, Pair | tf.Tensor) else value)
    if not (array.dtype.kind in "biuf" or array.dtype == ml_dtypes.bfloat16 or is_complex(array)):
        raise RequestError(f"data: {name} has dtype {array.dtype}, not one of numbers")
    return array.astype(array.dtype.newbyteorder("="), copy=False)
