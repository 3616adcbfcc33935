"""A Fourier transform, or a part of one, as one or two real matrix products for each axis.

A `kind` is what stands before "FFT" in the name of TensorFlow's op: "", "I", "R" or "IR".
"""

import itertools
import math
from collections.abc import Callable, Sequence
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
    second: int = 1  # the length of a second stage. With one, both lists of positions start at 0

    @property
    def digits(self) -> tuple[int, int, int, int]:
        """The numbers of j1, j2, k1 and k2, for sample `j1 n2 + j2` and frequency `k1 + n1 k2`."""
        n1, n2 = self.n // self.second, self.second
        return -(-len(self.taken) // n2), n2, n1, -(-len(self.made) // n1)


def whole_lengths(kind: str, lengths: Sequence[int]) -> list[tuple[int, int]]:
    """For each axis, the positions that a whole transform takes and makes."""
    *outer, n = lengths
    last = {"R": (n, n // 2 + 1), "IR": (n // 2 + 1, n)}.get(kind, (n, n))
    return [*((n, n) for n in outer), last]


def in_stages(axis: Axis) -> Axis | None:
    """For bfloat16, with a second stage if that is faster. None if it is too long for two."""
    n, taken, made, _ = axis
    if len(taken) * len(made) <= _DENSE * (len(taken) + len(made)):
        return axis
    second = max(factor for factor in range(1, math.isqrt(n) + 1) if n % factor == 0)
    if second == 1 or max((n // second) ** 2, n * second) > LARGEST_MATRIX:
        return None
    return Axis(n, np.arange(taken[-1] + 1), np.arange(made[-1] + 1), second)


def cheapest_order(kind: str, axes: Sequence[Axis]) -> tuple[int, Sequence[int]]:
    """The fewest multiplications, and the order of the axes that needs so few."""

    def cost(order: Sequence[int]) -> int:
        size, total = math.prod(len(x.taken) for x in axes) * (1 if kind == "R" else 2), 0
        planes = 1 if kind == "R" else 2
        for place in order:
            taken, made = len(axes[place].taken), len(axes[place].made)
            following = 1 if kind == "IR" and place == order[-1] else 2
            total += size * made * following
            size, planes = size // (taken * planes) * made * following, following
        return total

    return min((cost(order), order) for order in itertools.permutations(range(len(axes))))


def _in_columns(planes: Planes, place: int, axis: Axis, matrices: Sequence[np.ndarray]) -> Planes:
    """Two stages, with all other axes as the columns. That is the faster layout in TensorFlow."""
    first, second = (constant(x, planes[0].dtype) for x in matrices)
    j1, n2, n1, k2 = axis.digits
    others = [each for each in range(planes[0].shape.rank) if each != place]
    rest, count = [sizes(planes[0])[each] for each in others], second.shape[1] // k2
    x = tf.stack([tf.transpose(plane, [place, *others]) for plane in planes])
    x = tf.pad(x, [[0, 0], [0, j1 * n2 - len(axis.taken)], *[[0, 0]] * len(rest)])
    x = first @ tf.reshape(x, [len(planes) * j1, n2 * math.prod(rest)])
    x = second @ tf.reshape(x, [n1, 2 * n2, math.prod(rest)])
    before, after = range(3, 3 + place), range(3 + place, 3 + len(rest))
    x = tf.transpose(tf.reshape(x, [n1, count, k2, *rest]), [1, *before, 2, 0, *after])
    x = tf.reshape(x, [count, *rest[:place], k2 * n1, *rest[place:]])
    return [resize(plane, place, len(axis.made)) for plane in tf.unstack(x, count)]


def partial_transform(
    kind: str,
    planes: Planes,
    axes: Sequence[Axis],
    places: Sequence[int],
    two_stages: Callable[..., Planes] = _in_columns,
) -> Planes:
    """`places` says where the planes have each of the axes. A real input may be one plane."""
    order, sign = cheapest_order(kind, axes)[1], 1 if "I" in kind else -1
    for index in order:
        axis, place, count = axes[index], places[index], 2 - (kind == "IR" and index == order[-1])
        n, taken, made, second = axis
        roots, shares, scale = unit_roots(n, sign), np.ones(len(taken)), 1 / n if sign > 0 else 1
        if kind == "IR" and index == len(axes) - 1:  # all but 0 and n/2 have a mirror image too
            shares, scale = np.where(2 * taken % n == 0, 0.5, 1), 2 * scale
        if second == 1:
            matrix = _real(roots[np.outer(made, taken) % n] * shares * scale, count, len(planes))
            result = along_axis(matrix, tf.concat(planes, place), place)
            planes = tf.split(result, 2, place) if count == 2 else [result]
            continue
        if shares.min() < 1:
            shares = shares.reshape([-1] + [1] * (planes[0].shape.rank - 1 - place))
            planes = [x * constant(shares, x.dtype) for x in planes]
        # The first stage sums over j1. The second has a matrix for each k1, twiddles included.
        j1, j2, k1, k2 = map(np.arange, axis.digits)
        k1 = k1[:, None, None]
        matrices = [
            _real(roots[k1 * j1 * second % n] * scale, 2, len(planes)).reshape(2 * len(k1), -1),
            _real(roots[(k1 + len(k1) * k2[:, None]) * j2 % n], count, 2),
        ]
        planes = two_stages(planes, place, axis, matrices)
    return planes


def _real(matrix: np.ndarray, made: int, taken: int) -> np.ndarray:
    """The real form of complex matrices, from `taken` planes to `made` planes."""
    blocks = [[matrix.real, -matrix.imag], [matrix.imag, matrix.real]]
    return np.block([row[:taken] for row in blocks[:made]])
