"""Each operation's true values and gradients, from NumPy's doubles. No TensorFlow, no float32.

Double precision cannot tell on which side of a bfloat16 tie a result lies when a term is tiny, so
mpmath decides every result that comes close to one.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import mpmath
import numpy as np

SMALLEST_NORMAL = 2.0**-126
_DROPPED_BITS = 52 - 7
_NEAR_TIE = 2**8  # in float64 ulps; far more than NumPy's error
_EXACT_BITS = 700  # the square of the smallest ratio of two bfloat16 values is 2**-522

Gradients = Callable[..., list[Any]]  # each operand's, from the incoming gradient and the operands


class Reference(NamedTuple):
    double: Callable[..., np.ndarray]
    # In mpmath; None where `double` already lies on the right side of every tie.
    exact: Callable[..., Any] | None = None


def join(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """`x + iy` with no arithmetic, which would spoil infinities and signs of zero."""
    z = np.empty(np.broadcast(x, y).shape, np.complex128)
    z.real, z.imag = x, y
    return z


def components(values: np.ndarray) -> list[np.ndarray]:
    return [values.real, values.imag] if np.iscomplexobj(values) else [values]


def _direction(z: np.ndarray) -> np.ndarray:
    """For an infinity, its infinite components as 1 and the others as 0; else `z` itself."""
    axes = (np.copysign(np.isinf(part) * 1.0, part) for part in components(z))
    return np.where(np.isinf(z), join(*axes), z)


def _divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The textbook formula, whose products are exact here. NumPy's leaves noise in place of 0.

    Annex G asks only for some infinity or some zero in the special cases. These are the ones that
    point the way of the limit.
    """

    def turned(a: np.ndarray, b: np.ndarray, divisor: Any) -> np.ndarray:
        real, imag = a.real * b.real + a.imag * b.imag, a.imag * b.real - a.real * b.imag
        return join(real / divisor, imag / divisor)

    quotient = turned(a, b, b.real**2 + b.imag**2)
    vanishes = np.isinf(b) & np.isfinite(a)
    unbounded = (b == 0) | (np.isinf(a) & np.isfinite(b))
    for chosen, divisor in ((vanishes, np.inf), (unbounded, 0.0)):
        bottom = _direction(b[chosen])
        bottom = np.where(bottom == 0, np.copysign(1, bottom.real), bottom)
        quotient[chosen] = turned(_direction(a[chosen]), bottom, divisor)
    return quotient


def _abs2(z: np.ndarray) -> np.ndarray:
    """Rounded to odd, from the sum's exact error: 2% of all results are ties but for that."""
    large, small = np.maximum(z.real**2, z.imag**2), np.minimum(z.real**2, z.imag**2)
    total = large + small
    error = small - (total - large)
    bits = total.view(np.int64)
    odd = np.where((error != 0) & np.isfinite(total), (bits - (error < 0)) | 1, bits)
    return np.where(np.isinf(z), np.inf, odd.view(np.float64))


def _sign(z: np.ndarray) -> np.ndarray:
    size = np.abs(z)
    unit = join(z.real / size, z.imag / size)
    on_axis = np.isinf(z) & (np.isfinite(z.real) | np.isfinite(z.imag))
    unit[on_axis] = _direction(z[on_axis])
    unit[np.isnan(z) | (np.isinf(z.real) & np.isinf(z.imag))] = complex(np.nan, np.nan)
    return np.where(z == 0, z, unit)


def _rsqrt(z: np.ndarray) -> np.ndarray:
    root = np.sqrt(z)
    inverse = _divide(np.ones_like(root), root)
    return join(inverse.real, np.copysign(inverse.imag, -z.imag))


REFERENCES = {
    "add": Reference(np.add),
    "subtract": Reference(np.subtract),
    "multiply": Reference(np.multiply, operator.mul),
    "divide": Reference(_divide, operator.truediv),
    "pow": Reference(np.power, mpmath.power),
    "negative": Reference(np.negative),
    "conj": Reference(np.conj),
    "reciprocal": Reference(lambda z: _divide(np.ones_like(z), z), lambda z: 1 / z),
    "sign": Reference(_sign, mpmath.sign),
    "real": Reference(np.real),
    "imag": Reference(np.imag),
    "abs": Reference(np.abs, abs),
    "abs2": Reference(_abs2),
    "angle": Reference(np.angle, mpmath.arg),
    "exp": Reference(np.exp, mpmath.exp),
    "log": Reference(np.log, mpmath.log),
    "sin": Reference(np.sin, mpmath.sin),
    "cos": Reference(np.cos, mpmath.cos),
    "tanh": Reference(np.tanh, mpmath.tanh),
    "sqrt": Reference(np.sqrt, mpmath.sqrt),
    "rsqrt": Reference(_rsqrt, lambda z: 1 / mpmath.sqrt(z)),
    "polar": Reference(lambda r, t: join(r * np.cos(t), r * np.sin(t)), mpmath.rect),
    "where": Reference(np.where),
    "equal": Reference(np.equal),
    "not_equal": Reference(np.not_equal),
}


def true_values(name: str, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The result's components in float64, close enough that `round_to_bits` rounds them right."""
    reference = REFERENCES[name]
    with np.errstate(all="ignore"):
        planes = [np.array(plane) for plane in components(reference.double(*inputs))]
    if reference.exact is None:
        return planes
    for part, plane in zip(("real", "imag"), planes, strict=False):
        for place in _near_ties(plane):
            with mpmath.workprec(_EXACT_BITS):
                exact = reference.exact(*(mpmath.mpmathify(x[place].item()) for x in inputs))
                # mpmath has no -0, so it cannot tell the sides of a cut: the sign stays NumPy's.
                plane[place] = np.copysign(_round_to_odd(abs(getattr(exact, part))), plane[place])
    return planes


def _near_ties(plane: np.ndarray) -> np.ndarray:
    offset = 2 ** (_DROPPED_BITS - 1) + _NEAR_TIE
    (places,) = np.nonzero((plane.view(np.int64) + offset) & (2**_DROPPED_BITS - 1) < 2 * _NEAR_TIE)
    size = np.abs(plane[places])
    return places[(size >= SMALLEST_NORMAL) & (size < 2.0**128)]


def _round_to_odd(exact: mpmath.mpf) -> float:
    """A float64 that lies on a tie only if `exact` does."""
    nearest = float(exact)
    if nearest == exact or np.float64(nearest).view(np.int64) & 1:
        return nearest
    return float(np.nextafter(nearest, np.inf if exact > nearest else 0.0))


def round_to_bits(values: np.ndarray) -> np.ndarray:
    """The bit patterns of float64 values rounded to bfloat16 once, ties to even."""
    bits = values.view(np.int64)
    odd = (bits >> _DROPPED_BITS) & 1
    rounded = ((bits + (2 ** (_DROPPED_BITS - 1) - 1) + odd) & -(2**_DROPPED_BITS)).view(np.float64)
    with np.errstate(all="ignore"):
        tiny = np.abs(values) < SMALLEST_NORMAL
        rounded[tiny] = np.rint(values[tiny] * 2.0**133) * 2.0**-133
        rounded[np.isnan(values)] = np.nan
        return (rounded.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)


def from_bits(bits: np.ndarray) -> np.ndarray:
    """bfloat16 bit patterns as float64."""
    with np.errstate(invalid="ignore"):
        return (bits.astype(np.uint32) << 16).view(np.float32).astype(np.float64)


def cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a.real * b.imag - a.imag * b.real


def power(z: np.ndarray, w: np.ndarray) -> np.ndarray:
    return np.exp(w * np.log(z))


def _holomorphic(*slopes: Callable[..., np.ndarray]) -> Gradients:
    return lambda g, *z: [g * np.conj(slope(*z)) for slope in slopes]


GRADIENTS: dict[str, Gradients] = {
    "add": lambda g, a, b: [g, g],
    "subtract": lambda g, a, b: [g, -g],
    "multiply": _holomorphic(lambda a, b: b, lambda a, b: a),
    "divide": _holomorphic(lambda a, b: 1 / b, lambda a, b: -a / b**2),
    "pow": _holomorphic(lambda z, w: w * power(z, w - 1), lambda z, w: power(z, w) * np.log(z)),
    "negative": lambda g, z: [-g],
    "conj": lambda g, z: [g.conj()],
    "reciprocal": _holomorphic(lambda z: -1 / z**2),
    "sign": lambda g, z: [1j * z * cross(z, g) / abs(z) ** 3],
    "real": lambda g, z: [g + 0j],
    "imag": lambda g, z: [g * 1j],
    "abs": lambda g, z: [g * z / abs(z)],
    "abs2": lambda g, z: [2 * g * z],
    "angle": lambda g, z: [1j * g / z.conj()],
    "exp": _holomorphic(np.exp),
    "log": _holomorphic(lambda z: 1 / z),
    "sin": _holomorphic(np.cos),
    "cos": _holomorphic(lambda z: -np.sin(z)),
    "tanh": _holomorphic(lambda z: 1 / np.cosh(z) ** 2),
    "sqrt": _holomorphic(lambda z: 0.5 / np.sqrt(z)),
    "rsqrt": _holomorphic(lambda z: -0.5 / np.sqrt(z) ** 3),
    "polar": lambda g, r, t: [(g * np.exp(-1j * t)).real, r * (g * np.exp(-1j * t)).imag],
    "where": lambda g, c, a, b: [np.where(c, g, 0), np.where(c, 0, g)],
}
