"""Tells which variable of the port stands for which of the reference."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from ..numerics.distance import relative_error
from .side import Variables

_SAME_VALUES = 2.0**-7  # a port may hold them in bfloat16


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
