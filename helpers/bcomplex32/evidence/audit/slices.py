"""Cuts large arguments short for the modes that run a graph without XLA.

Those hold dozens of float32 arrays at a time, and would take gigabytes where XLA takes none.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

import tensorflow as tf

from .side import Side, Values, seeded_weights

MAX_UNFUSED_ELEMENTS = 2**20


def elements_of(side: Side) -> int:
    """The size of its largest argument."""
    return math.prod(_largest_shape(side))


def sliced(sides: Mapping[str, Side], seed: int) -> dict[str, Side]:
    """The sides on the start of one axis, or as they are if they are small or refuse that."""
    shape = _largest_shape(sides["port"])
    factor = 2 ** math.ceil(math.log2(max(math.prod(shape) / MAX_UNFUSED_ELEMENTS, 1)))
    for length in dict.fromkeys(n for n in shape if n >= factor > 1):
        cut = {
            who: replace(side, arguments=_cut(side.arguments, length, length // factor))
            for who, side in sides.items()
        }
        try:
            outputs = {who: side.forward(side.arguments) for who, side in cut.items()}
        except Exception:  # the function depends on this length
            continue
        for side in cut.values():
            side.weights = side.weights and seeded_weights(outputs["port"], seed)
        return cut
    return dict(sides)


def _largest_shape(side: Side) -> list[int]:
    shapes = [parts[0].shape.as_list() for parts in side.arguments.values()]
    return max(shapes, key=math.prod, default=[])


def _cut(arguments: Values, length: int, to: int) -> Values:
    """Axes of one length probably belong together, so all of them are cut."""

    def cut(tensor: tf.Tensor) -> tf.Tensor:
        return tf.slice(tensor, [0] * tensor.ndim, [to if n == length else n for n in tensor.shape])

    return {name: [cut(part) if part.ndim else part for part in x] for name, x in arguments.items()}
