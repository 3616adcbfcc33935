"""Builds the two sides of an audit: the port on Pairs, and the reference on `complex64`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from ..._core.convert import as_pair, to_complex64
from ..._files.entries import is_complex
from ...pair import Pair
from ..calls import Call, is_setting
from ..records import RequestError
from .inputs import Arrays
from .side import Side, Values
from .user_code import blamed_on
from .variables import matched

Sides = dict[str, Side]  # the "port", and the "reference" if there is one


def sides_of(functions: list[Callable[..., Any]], arrays: Arrays) -> Sides:
    """Each function with the arrays that it takes, in its own dtypes."""
    settings = {name: array.item() for name, array in arrays.items() if is_setting(array)}
    sides = {}
    for who, function in zip(("port", "reference"), functions, strict=False):
        call = Call(function, list(arrays), settings)
        convert = for_port if who == "port" else _for_reference
        arguments = {name: convert(arrays[name]) for name in call.takes if name not in settings}
        sides[who] = Side(call, arguments)
    return sides


def try_out(sides: Sides) -> dict[str, Values]:
    """Returns each side's outputs, and gives it the variables that it was seen to read."""
    outputs, read = {}, {"reference": ()}
    # The reference goes first, since `bc.port` of a broken one would take the blame.
    for who, side in reversed(sides.items()):
        with blamed_on(f"the {who}"), tf.GradientTape() as tape:
            outputs[who] = side.forward(side.arguments)
        if not outputs[who]:
            raise RequestError(f"the {who} returns no tensor: return one, or a nest of them")
        read[who] = tape.watched_variables()
    variables = matched(read["port"], read["reference"])
    for side, own in zip(sides.values(), variables, strict=False):
        side.variables = own
    return outputs


def on_arrays(port: Side, reference: Side, arrays: Arrays) -> tuple[Side, Side]:
    """Both sides on other arrays."""
    return (
        replace(port, arguments={name: for_port(arrays[name]) for name in port.arguments}),
        replace(reference, arguments={n: _for_reference(arrays[n]) for n in reference.arguments}),
    )


def on_rounded(reference: Side, port: Side) -> Side:
    """The reference on the complex values that the port gets."""
    pairs = {name: Pair(*parts) for name, parts in port.arguments.items() if parts[1:]}
    rounded = {name: [to_complex64(pairs[name])] for name in reference.arguments if name in pairs}
    return replace(reference, arguments=reference.arguments | rounded)


def for_port(array: np.ndarray) -> list[tf.Tensor]:
    return list(as_pair(array)) if is_complex(array) else [tf.constant(array)]


def _for_reference(array: np.ndarray) -> list[tf.Tensor]:
    with np.errstate(over="ignore"):
        return [tf.constant(array.astype(np.complex64, copy=False) if is_complex(array) else array)]
