"""Writes the parts of a public docstring that several functions share."""

import inspect
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

_OPERAND = "A Pair, a number, a NumPy array or a real tensor."
_USUAL = {
    "z": _OPERAND,
    "a": _OPERAND,
    "b": "The same. Its shape broadcasts against that of `a`.",
    "dtype": "`tf.bfloat16`, or `tf.float32` to skip the rounding, as for a loss.",
}


def documented(returns: str, **arguments: str) -> Callable[[Function], Function]:
    """Puts Args and Returns before a docstring's example. `arguments` adds to the usual ones."""

    def decorate(function: Function) -> Function:
        known, names = _USUAL | arguments, inspect.signature(function).parameters
        items = (textwrap.fill(f"{x}: {known[x]}", 90, subsequent_indent="    ") for x in names)
        listed = textwrap.indent("\n".join(items), "    ")
        sections = f"Args:\n{listed}\n\nReturns:\n    {returns}\n\nExample:"
        function.__doc__ = (inspect.getdoc(function) or "").replace("Example:", sections)
        return function

    return decorate
