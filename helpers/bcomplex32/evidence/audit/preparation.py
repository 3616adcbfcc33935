"""Gives an audit's two sides, the port and the reference, their arguments and variables."""

import contextlib
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from ..._core.convert import as_pair, to_complex64
from ..._files.entries import is_complex
from ...pair import Pair
from ..modes import bytes_of
from ..numerics.distance import relative_error
from ..records import RequestError
from .inputs import Arrays, Call
from .side import Side, Values, Variables
from .user_code import blamed_on

Sides = dict[str, Side]  # the "port", and the "reference" if there is one
# Without XLA, a graph holds dozens of float32 arrays at a time, so it runs on a slice of this size.
MAX_UNFUSED_ELEMENTS = 2**20
_SAME_VALUES = 2.0**-7  # a port may hold them in bfloat16


def sides_of(functions: list[Callable[..., Any]], arrays: Arrays) -> Sides:
    """Each function with the arrays that it takes, in its own dtypes."""
    calls = zip(("port", "reference"), (Call(f, arrays) for f in functions), strict=False)
    return {who: Side(who, call, arguments_of(who, call, arrays)) for who, call in calls}


def arguments_of(who: str, call: Call, arrays: Arrays) -> Values:
    """A complex array reaches the port as two planes, and the reference as `complex64`."""

    def parts(array: np.ndarray) -> list[tf.Tensor]:
        if is_complex(array) and who == "port":
            return list(as_pair(array))
        return [tf.constant(array.astype(np.complex64, copy=False) if is_complex(array) else array)]

    with np.errstate(over="ignore"):
        return {name: parts(arrays[name]) for name in call.tensors}


def try_out(sides: Sides) -> dict[str, Values]:
    """Returns each side's outputs, and gives it the variables that it was seen to read."""
    outputs, read = {}, {"reference": ()}
    # The reference goes first, since `bc.port` of a broken one would take the blame.
    for who, side in reversed(sides.items()):
        with blamed_on(f"the {who}"), tf.GradientTape() as tape:
            outputs[who] = side.forward(side.arguments)
        if not outputs[who]:
            raise RequestError(f"the {who} returns no tensor: return one, or a nest of them")
        read[who], side.output_bytes = tape.watched_variables(), bytes_of(outputs[who])
    variables = matched(read["port"], read["reference"])
    for side, own in zip(sides.values(), variables, strict=False):
        side.variables = own
    return outputs


def on_rounded(reference: Side, port: Side) -> Side:
    """The reference on the complex values that the port gets, and with the port's weights."""
    pairs = {name: Pair(*parts) for name, parts in port.arguments.items() if parts[1:]}
    rounded = {name: [to_complex64(pairs[name])] for name in reference.arguments if name in pairs}
    weights = reference.weights and port.weights
    return replace(reference, arguments=reference.arguments | rounded, weights=weights)


def elements_of(side: Side) -> int:
    """The size of its largest argument."""
    return math.prod(_largest_shape(side))


def sliced(sides: Sides, seed: int) -> Sides:
    """Both sides on the start of one axis, or as they are if they are small or refuse that."""
    shape = _largest_shape(sides["port"])
    factor = 2 ** math.ceil(math.log2(max(math.prod(shape) / MAX_UNFUSED_ELEMENTS, 1)))
    for length in dict.fromkeys(n for n in shape if n >= factor > 1):
        with contextlib.suppress(Exception):  # the function depends on this length
            return {
                who: side.on(_cut(side.arguments, length, length // factor), seed)
                for who, side in sides.items()
            }
    return sides


def _largest_shape(side: Side) -> list[int]:
    shapes = [parts[0].shape.as_list() for parts in side.arguments.values()]
    return max(shapes, key=math.prod, default=[])


def _cut(arguments: Values, length: int, to: int) -> Values:
    """Axes of one length probably belong together, so all of them are cut."""

    def cut(tensor: tf.Tensor) -> tf.Tensor:
        return tf.slice(tensor, [0] * tensor.ndim, [to if n == length else n for n in tensor.shape])

    return {name: [cut(part) if part.ndim else part for part in x] for name, x in arguments.items()}


def matched(ours: Sequence[tf.Variable], theirs: Sequence[tf.Variable]) -> list[Variables]:
    """The port's and the reference's variables, under names that are equal where they correspond.

    They correspond if they are the same object, or else hold the same values. Among several such,
    an equal name decides, and then the order of creation. Two planes may stand for a complex one.
    """
    shared = {id(variable) for variable in ours} & {id(variable) for variable in theirs}
    free = [variable for variable in ours if id(variable) not in shared]

    def take(values: np.ndarray, name: str) -> list[tf.Variable]:
        alike = [
            place
            for place, variable in enumerate(free)
            if variable.shape == values.shape
            and relative_error(variable.numpy().astype(np.complex128), values) <= _SAME_VALUES
        ]
        alike.sort(key=lambda place: free[place].name != name)
        return [free.pop(place) for place in alike[:1]]

    def counterpart(variable: tf.Variable) -> list[tf.Variable]:
        if id(variable) in shared:
            return [variable]
        values = np.asarray(variable.numpy()).astype(np.complex128)
        found = take(values, variable.name)
        if found or not variable.dtype.is_complex:
            return found
        return take(values.real, "") + take(values.imag, "")

    named: list[Variables] = [{}, {}]
    for variable in theirs:
        name = _label(variable, named[1])
        named[1][name] = [variable]
        if found := counterpart(variable):
            named[0][name] = found
    for variable in free:
        named[0][_label(variable, named[0] | named[1])] = [variable]
    return named


def _label(variable: tf.Variable, taken: Variables) -> str:
    """Such as `variable kernel`, with a number if names repeat."""
    base = f"variable {variable.name.removesuffix(':0')}"
    labels = (base, *(f"{base} ({number})" for number in range(2, len(taken) + 2)))
    return next(label for label in labels if label not in taken)
