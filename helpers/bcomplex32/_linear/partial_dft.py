"""Some frequencies of a Fourier transform of some samples, as one real product for each axis.

A `kind` is what stands before "FFT" in the name of TensorFlow's op: "", "I", "R" or "IR".
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from .._core.operands import Planes
from .linear import resize, sizes
from .short_dft import along_axis, constant, unit_roots

LARGEST_MATRIX = 2**20  # entries. A graph or an exported file holds them all
# With more multiplications than this for each value, two stages in bfloat16 are faster than one.
_DENSE = 100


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


def stages(axis: Axis) -> tuple[int, ...]:
    """The lengths of the one or two dense stages of a bfloat16 transform, or none if too long."""
    taken, made = len(axis.taken), len(axis.made)
    if taken * made <= _DENSE * (taken + made):
        return (axis.n,)
    second = max(n for n in range(1, math.isqrt(axis.n) + 1) if axis.n % n == 0)
    first = axis.n // second
    return (
        (first, second) if second > 1 and max(first**2, axis.n * second) <= LARGEST_MATRIX else ()
    )


def partial_transform(
    kind: str, planes: Planes, axes: Sequence[Axis], places: Sequence[int]
) -> Planes:
    """`places` says where the planes have each of the axes. A real input may be one plane."""
    order = cheapest_order(kind, axes)[1]
    for index in order:
        axis, place = axes[index], places[index]
        n, taken, made = axis
        roots = unit_roots(n, 1 if "I" in kind else -1)
        # In a real signal, each frequency also stands for its mirror image.
        is_half = kind == "IR" and index == len(axes) - 1
        weights = np.where(2 * taken % n == 0, 1, 2) if is_half else np.ones(len(taken))
        scale, count = 1 / n if "I" in kind else 1, 1 if kind == "IR" and index == order[-1] else 2
        if planes[0].dtype == tf.bfloat16 and stages(axis)[1:]:
            planes = _in_two_stages(planes, axis, place, roots, weights, scale, count)
        else:
            matrix = roots[np.outer(made, taken) % n] * weights * scale
            matrix = real_blocks(matrix, count, len(planes))
            result = along_axis(matrix, tf.concat(planes, place), place)
            planes = tf.split(result, 2, place) if count == 2 else [result]
    return planes


def _in_two_stages(
    planes: Planes,
    axis: Axis,
    place: int,
    roots: np.ndarray,
    weights: np.ndarray,
    scale: float,
    count: int,
) -> Planes:
    """For positions from 0 on. With `j = j1 n2 + j2` and `k = k1 + n1 k2`, it sums over j1 and j2.

    The second stage has a matrix for each k1, which holds the twiddle factors too.
    """
    (n1, n2), n, made, dtype = stages(axis), axis.n, len(axis.made), planes[0].dtype
    j1, k2 = np.arange(-(-len(axis.taken) // n2)), np.arange(-(-made // n1))
    k1 = np.arange(n1)[:, None, None]
    first = real_blocks(roots[k1 * j1 * n2 % n], 2, len(planes)).reshape(2 * n1, -1)
    second = real_blocks(roots[(k1 + n1 * k2[:, None]) * np.arange(n2) % n] * scale, count, 2)

    others = [each for each in range(planes[0].shape.rank) if each != place]
    rest = [sizes(planes[0])[each] for each in others]
    x = tf.stack([tf.transpose(plane, [place, *others]) for plane in planes])
    if weights.max() > 1:
        x *= constant(weights.reshape([-1] + [1] * len(rest)), dtype)
    x = tf.pad(x, [[0, 0], [0, len(j1) * n2 - len(axis.taken)], *[[0, 0]] * len(rest)])
    x = constant(first, dtype) @ tf.reshape(x, [len(planes) * len(j1), n2 * math.prod(rest)])
    x = constant(second, dtype) @ tf.reshape(x, [n1, 2 * n2, math.prod(rest)])
    x = tf.reshape(x, [n1, count, len(k2), *rest])
    before, after = range(3, 3 + place), range(3 + place, 3 + len(rest))
    x = tf.transpose(x, [1, *before, 2, 0, *after])
    x = tf.reshape(x, [count, *rest[:place], len(k2) * n1, *rest[place:]])
    return [resize(plane, place, made) for plane in tf.unstack(x, count)]


def real_blocks(matrix: np.ndarray, made: int, taken: int) -> np.ndarray:
    """The real form of complex matrices, from `taken` planes to `made` planes."""
    blocks = [[matrix.real, -matrix.imag], [matrix.imag, matrix.real]]
    return np.block([row[:taken] for row in blocks[:made]])
