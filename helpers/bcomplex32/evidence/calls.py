"""Passes named values to the parameters of the user's function."""

import copy
import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np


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
    """A function with its settings. `takes` has the parameter for each name that it is given."""

    def __init__(
        self, function: Callable[..., Any], names: Collection[str], settings: Mapping[str, Any]
    ) -> None:
        self.function, self.parameters = function, parameters_of(function)
        self.takes = {name: name for name in self.parameters if name in names}
        if unnamed := [name for name in required_of(function) if name not in names]:
            self.takes = dict(zip(names, unnamed, strict=True))  # a lone array fits any name
        self.settings = {name: value for name, value in settings.items() if name in self.takes}

    def of(self, function: Callable[..., Any]) -> "Call":
        """The same call of another function with the same parameters."""
        other = copy.copy(self)
        other.function = function
        return other

    def __call__(self, values: Mapping[str, Any]) -> Any:
        given = {self.takes[name]: value for name, value in {**self.settings, **values}.items()}
        leading = []  # by position while it can be, as Keras layers and `def f(x, /)` require
        for name, parameter in self.parameters.items():
            if name not in given or parameter.kind is parameter.KEYWORD_ONLY:
                break
            leading.append(given.pop(name))
        return self.function(*leading, **given)
