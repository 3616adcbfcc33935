"""Fast Fourier transforms of the middle axis of planes of shape `[outer, n, inner]`.

Stockham's algorithm splits the length into a few large radices, so that the work is a few real
matrix products. A length with a large prime factor becomes a convolution (Bluestein).
"""

import math

import numpy as np
import tensorflow as tf

from .._core.algebra import product
from .._core.barriers import stored
from .._core.operands import Planes
from . import short_dft
from .linear import resize, sizes
from .real_products import exact_product

FORWARD, INVERSE = -1, 1  # the sign of the exponent

# A stage costs a pass over memory and `radix` multiplications a point: these balance near here.
_GOOD_RADIX = 64
# The last radix is the length of the innermost loops, and shorter ones do not vectorise.
_MIN_LAST_RADIX = 16
# Beyond this, one stage would cost about as much as Bluestein's two longer transforms.
_MAX_RADIX = 128


def transform(planes: Planes, sign: int, power: float) -> Planes:
    """The transform with this sign in its exponent, divided by `n**power`."""
    is_smooth = max(_prime_factors(planes[0].shape[1]), default=1) <= _MAX_RADIX
    return (_stockham if is_smooth else _bluestein)(planes, sign, power)


def half_spectrum(planes: Planes, power: float) -> Planes:
    """The first `n // 2 + 1` frequencies of a real signal.

    The even and the odd samples are the two planes of one transform Z of half the length.
    """
    outer, n, inner = sizes(planes[0])
    if n % 2:
        return [resize(plane, 1, n // 2 + 1) for plane in transform(planes, FORWARD, power)]
    samples = tf.unstack(tf.reshape(planes[0], [outer, n // 2, 2, inner]), axis=2)
    spectrum = transform(samples, FORWARD, power)
    periodic = [tf.concat([plane, plane[:, :1]], 1) for plane in spectrum]
    return _untangled(periodic, FORWARD, 0.5**power)


def one_sided_sum(planes: Planes, n: int, power: float) -> Planes:
    """The real part of the inverse transform of `n // 2 + 1` frequencies, padded with zeros."""
    if n % 2:
        return transform([resize(plane, 1, n) for plane in planes], INVERSE, power)[:1]
    outer, _, inner = sizes(planes[0])
    at_an_end = tf.range(n // 2 + 1)[:, None] % (n // 2) == 0
    x, y = tf.where(at_an_end, 2 * planes[0], planes[0]), tf.where(at_an_end, 0.0, planes[1])
    spectrum = [stored(p[:, :-1]) for p in _untangled([stored(x), stored(y)], INVERSE, 0.5**power)]
    return [tf.reshape(tf.stack(transform(spectrum, INVERSE, power), 2), [outer, n, inner])]


def _untangled(planes: Planes, sign: int, scale: float) -> Planes:
    """`E + sign i exp(sign pi i k / h) O` for k from 0 to h, which undoes itself for -sign.

    E and O are half the sum and half the difference of Z[k] and conj(Z[h - k]). Going forward,
    they are the spectra of the even samples and of i times the odd ones.
    """
    x, y = (plane * (scale / 2) for plane in planes)
    mirror_x, mirror_y = tf.reverse(x, [1]), tf.reverse(y, [1])
    h = x.shape[1] - 1
    cos, sin = _unit_roots(tf.range(h + 1)[:, None], 2 * h, x.dtype)
    odd = product([x - mirror_x, y + mirror_y], [-sin, sign * cos])
    return [x + mirror_x + odd[0], y - mirror_y + odd[1]]


def _stockham(planes: Planes, sign: int, power: float) -> Planes:
    """Each stage turns the time index's leading digit into the frequency's leading digit."""
    outer, n, inner = sizes(planes[0])
    done, rest = 1, n
    for radix in _radices(n):
        rest //= radix
        blocks = [tf.reshape(plane, [outer * done, radix, rest * inner]) for plane in planes]
        if blocks[0].shape[2] == 1:  # the digit's values lie side by side, and need no transpose
            planes = short_dft.transform(radix, sign, power, blocks)
            planes = [tf.transpose(tf.reshape(x, [outer, done, radix]), [0, 2, 1]) for x in planes]
            break
        planes = _butterflies(blocks, sign, radix**-power)
        planes = [tf.reshape(plane, [radix, outer, done, rest, inner]) for plane in planes]
        if rest > 1:
            steps = tf.range(radix)[:, None, None, None, None] * tf.range(rest)[:, None]
            planes = product(planes, _unit_roots(sign * steps, radix * rest, planes[0].dtype))
        planes = [tf.transpose(plane, [1, 0, 2, 3, 4]) for plane in planes]
        done *= radix
    return [tf.reshape(plane, [outer, n, inner]) for plane in planes]


def _butterflies(blocks: Planes, sign: int, scale: float) -> Planes:
    """The direct transform of the middle axis of `[a, radix, b]`, as `[radix, a * b]`.

    Rows k and -k of Hartley's matrix, cos + sin, add up to the cosine sums and differ by the sine
    sums. So each plane needs one real product, not two.
    """
    a, radix, b = sizes(blocks[0])
    angles = sign * math.tau / radix * (np.outer(range(radix + 1), range(radix)) % radix)
    hartley = tf.constant(scale / 2 * (np.cos(angles) + np.sin(angles)).round(15), blocks[0].dtype)
    sums = []
    for block in blocks:
        columns = tf.reshape(tf.transpose(block, [1, 0, 2]), [radix, a * b])
        rows = exact_product("ij,jk->ik", hartley, columns)
        ahead, behind = rows[:-1], tf.reverse(rows[1:], [0])
        sums.append((ahead + behind, ahead - behind))
    if len(sums) == 1:
        return sums[0]
    (cos_x, sin_x), (cos_y, sin_y) = sums
    return cos_x - sin_y, cos_y + sin_x


def _bluestein(planes: Planes, sign: int, power: float) -> Planes:
    """As `_stockham`. Since 2jk = j^2 + k^2 - (k - j)^2, the sum is a convolution with a chirp."""
    n = planes[0].shape[1]
    length = min(odd << ((2 * n - 2) // odd).bit_length() for odd in (1, 3, 5, 7))

    def chirp(index: tf.Tensor, sign: int) -> Planes:
        # Reduced in integers: float32 could not hold an angle of a million turns.
        return _unit_roots(sign * (index * index % (2 * n))[None, :, None], 2 * n, planes[0].dtype)

    index = tf.range(length, dtype=tf.int64)
    kernel = _stockham(chirp(tf.minimum(index, length - index), -sign), FORWARD, 0.0)
    weights = chirp(index[:n], sign)
    weighted = product(planes, [weight * n**-power for weight in weights])
    # Unitary both ways, so that nothing on the way is much larger than the result's norm.
    spectrum = _stockham([resize(plane, 1, length) for plane in weighted], FORWARD, 0.5)
    convolved = _stockham(product(spectrum, kernel), INVERSE, 0.5)
    return product([plane[:, :n] for plane in convolved], weights)


def _unit_roots(steps: tf.Tensor, n: int, dtype: tf.DType) -> Planes:
    """`exp(2 pi i steps / n)`. A table for 2^20 points would add 8 MiB to each graph."""
    angles = tf.cast(steps, dtype) * (math.tau / n)
    return tf.cos(angles), tf.sin(angles)


def _radices(n: int) -> list[int]:
    """Few factors of `n`, of like size, in the order of the stages."""
    radices = [1]
    while _GOOD_RADIX ** len(radices) < n:
        radices.append(1)
    for prime in reversed(_prime_factors(n)):
        radices.sort()
        if radices[0] * prime > _MAX_RADIX:
            radices.insert(0, 1)
        radices[0] *= prime
    *radices, last = sorted((radix for radix in radices if radix > 1), reverse=True) or [1]
    return [*radices, last] if last >= _MIN_LAST_RADIX else [last, *radices]


def _prime_factors(n: int) -> list[int]:
    factors = []
    for candidate in range(2, math.isqrt(n) + 1):
        while n % candidate == 0:
            factors.append(candidate)
            n //= candidate
    return [*factors, n] if n > 1 else factors
