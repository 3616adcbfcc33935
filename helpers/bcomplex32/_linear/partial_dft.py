"""Some frequencies of a Fourier transform of some samples, as one real product for each axis.

A `kind` is what stands before "FFT" in the name of TensorFlow's op: "", "I", "R" or "IR".
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from .short_dft import along_axis, unit_roots


class Axis(NamedTuple):
    n: int  # the transform's length
    taken: np.ndarray  # the positions that the input has. The others are zero
    made: np.ndarray  # those that the result has


def whole_lengths(kind: str, lengths: Sequence[int]) -> list[tuple[int, int]]:
    """For each axis, the positions that a whole transform takes and makes."""
    *outer, n = lengths
    last = {"R": (n, n // 2 + 1), "IR": (n // 2 + 1, n)}.get(kind, (n, n))
    return [*((n, n) for n in outer), last]


def cheapest_order(kind: str, axes: Sequence[Axis]) -> tuple[int, Sequence[int]]:
    """The fewest multiplications, and the order of the axes that needs so few."""

    def cost(order: Sequence[int]) -> int:
        size, total = math.prod(len(x.taken) for x in axes) * (1 if kind == "R" else 2), 0
        planes = 1 if kind == "R" else 2
        for place in order:
            taken, made = map(len, axes[place][1:])
            following = 1 if kind == "IR" and place == order[-1] else 2
            total += size * made * following
            size, planes = size // (taken * planes) * made * following, following
        return total

    return min((cost(order), order) for order in itertools.permutations(range(len(axes))))


def partial_transform(
    kind: str, x: tf.Tensor, axes: Sequence[Axis], places: Sequence[int]
) -> tf.Tensor:
    """`places` says where `x` has each of the axes. A real `x` stands for a complex one too."""
    planes = [tf.math.real(x), tf.math.imag(x)] if x.dtype.is_complex else [x]
    order = cheapest_order(kind, axes)[1]
    for index in order:
        (n, taken, made), place = axes[index], places[index]
        matrix = unit_roots(n, 1 if "I" in kind else -1)[np.outer(made, taken) % n]
        matrix = matrix / n if "I" in kind else matrix
        if (
            kind == "IR" and index == len(axes) - 1
        ):  # each frequency also stands for its mirror image
            matrix = matrix * np.where(2 * taken % n == 0, 1, 2)
        blocks = [[matrix.real, -matrix.imag], [matrix.imag, matrix.real]]
        rows = 1 if kind == "IR" and index == order[-1] else 2
        matrix = np.block([row[: len(planes)] for row in blocks[:rows]])
        result = along_axis(matrix, tf.concat(planes, place), place)
        planes = tf.split(result, 2, place) if rows == 2 else [result]
    return tf.complex(*planes) if planes[1:] else planes[0]
