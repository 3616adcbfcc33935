"""Draws inputs, and measures results against the reference, one component at a time.

Values travel as `uint16` arrays of bfloat16 bit patterns with one row a plane.
"""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import ml_dtypes
import numpy as np
import tensorflow as tf

from ...pair import Pair
from .reference import SMALLEST_NORMAL, from_bits, join, round_to_bits, true_values

INPUT_CLASSES = ("ordinary", "subnormal", "non_finite")
REQUIRED_SHARE = 0.9999
_MAY_FLUSH = SMALLEST_NORMAL * (1 + 2**-8)  # the largest size that rounds to 2**-126
_EXPONENT_BITS = 0x7FF << 52  # of a float64


@dataclass(frozen=True)
class Tally:
    """Counts of result components."""

    components: int = 0
    flushed: int = 0  # zero in place of at most 2**-126, which the contract allows
    misrounded: int = 0  # any other that is not the correctly rounded value
    over_one_ulp: int = 0
    spurious: int = 0  # a NaN or infinity that the true value lacks, or a missing one
    wrong_zero_sign: int = 0
    worst_ulps: float = 0.0  # the largest finite error of a misrounded component

    def __add__(self, other: "Tally") -> "Tally":
        sums = {name: value + getattr(other, name) for name, value in asdict(self).items()}
        return replace(Tally(**sums), worst_ulps=max(self.worst_ulps, other.worst_ulps))

    @property
    def share_correct(self) -> float:
        return 1 - self.misrounded / self.components

    @property
    def within_bound(self) -> bool:
        return not (self.over_one_ulp or self.spurious or self.wrong_zero_sign)


def ulp_of(size: np.ndarray) -> np.ndarray:
    """The spacing of bfloat16 values at this magnitude."""
    words = np.clip(size, SMALLEST_NORMAL, 2.0**127, dtype=np.float64).view(np.int64)
    return (words & _EXPONENT_BITS).view(np.float64) * 2.0**-7


def ulp_errors(got: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The distance from the true value, and infinity for a spurious NaN or infinity.

    It is 0 for a correctly rounded or permissibly flushed component.
    """
    rounded = from_bits(round_to_bits(truth))
    with np.errstate(all="ignore"):
        errors = np.abs(got - truth) / ulp_of(np.abs(truth))
    right = (got == rounded) | (np.isnan(got) & np.isnan(truth))
    flushed = (got == 0) & (np.abs(rounded) <= SMALLEST_NORMAL)
    return np.where(right | flushed, 0.0, np.where(np.isnan(errors), np.inf, errors))


def error_of_larger(got: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The worse component's error in ulps of the larger true one; NaN where that is not normal.

    A NaN or an infinity is infinitely wrong wherever the truth fits bfloat16, at zero too.
    """
    with np.errstate(all="ignore"):
        larger = np.maximum(np.abs(truth.real), np.abs(truth.imag))
        errors = [
            np.where((mine == 0) & (np.abs(true) <= _MAY_FLUSH), 0.0, np.abs(mine - true))
            for mine, true in ((got.real, truth.real), (got.imag, truth.imag))
        ]
        ulps = np.nan_to_num(np.maximum(*errors) / ulp_of(larger), nan=np.inf, posinf=np.inf)
    largest = float(ml_dtypes.finfo(ml_dtypes.bfloat16).max)
    is_judged = (larger <= largest) & ((larger > _MAY_FLUSH) | ~np.isfinite(got))
    return np.where(is_judged, ulps, np.nan)


def classify(inputs: np.ndarray) -> np.ndarray:
    """Each element's place in INPUT_CLASSES."""
    return np.where((inputs & 0x7FFF >= 0x7F80).any(0), 2, _is_subnormal(inputs).any(0))


def measure(name: str, inputs: np.ndarray, outputs: np.ndarray) -> dict[str, Tally]:
    """Tallies the results of operation `name` by class of input."""
    got, truth = from_bits(outputs), nearest_truth(name, inputs, outputs)
    classes = classify(inputs)
    # Annex G leaves many signs of zero and infinity open for these. Tests pin the rest.
    unsigned = (classes == 2) & ((truth == 0) | np.isinf(truth))
    truth = np.where(unsigned, np.copysign(truth, got), truth)
    errors, rounded = ulp_errors(got, truth), from_bits(round_to_bits(truth))
    counted = {
        "flushed": (errors == 0) & (got == 0) & (rounded != 0),
        "misrounded": errors > 0,
        "over_one_ulp": errors > 1,
        "spurious": np.isinf(errors),
        "wrong_zero_sign": (got == 0) & (truth == 0) & (np.signbit(got) != np.signbit(truth)),
    }
    tallies = {}
    for index, label in enumerate(INPUT_CLASSES):
        chosen = classes == index
        counts = {key: int(np.count_nonzero(found & chosen)) for key, found in counted.items()}
        worst = float(errors.max(initial=0.0, where=chosen & np.isfinite(errors)))
        tallies[label] = Tally(int(chosen.sum()) * len(got), **counts, worst_ulps=worst)
    return tallies


def nearest_truth(name: str, inputs: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """True values, with each subnormal input read exactly or as zero, whichever fits better."""
    truth = _truth(name, inputs)
    (places,) = np.nonzero(_is_subnormal(inputs).any(0))
    exact, got = inputs[:, places], from_bits(outputs[:, places])
    zeroed = np.where(_is_subnormal(exact), exact & 0x8000, exact)
    for reading in itertools.product([False, True], repeat=len(inputs)):
        other = _truth(name, np.where(np.array(reading)[:, None], zeroed, exact))
        better = _misfit(got, other) < _misfit(got, truth[:, places])
        truth[:, places[better]] = other[:, better]
    return truth


def _misfit(got: np.ndarray, truth: np.ndarray) -> np.ndarray:
    wrong_sign = (np.signbit(got) != np.signbit(truth)) & ~np.isnan(truth)
    return np.minimum(ulp_errors(got, truth), 1e6).sum(0) + wrong_sign.sum(0) / 8


def _truth(name: str, inputs: np.ndarray) -> np.ndarray:
    return np.stack(true_values(name, to_complex(inputs)))


def _is_subnormal(bits: np.ndarray) -> np.ndarray:
    return (bits & 0x7F80 == 0) & (bits & 0x007F != 0)


def to_complex(inputs: np.ndarray) -> list[np.ndarray]:
    planes = from_bits(inputs)
    return [join(x, y) for x, y in zip(planes[::2], planes[1::2], strict=True)]


def to_pairs(inputs: np.ndarray) -> list[Pair]:
    planes = [tf.constant(row.view(ml_dtypes.bfloat16)) for row in inputs]
    return [Pair(x, y) for x, y in zip(planes[::2], planes[1::2], strict=True)]


def to_bits(result: Any) -> np.ndarray:
    return np.stack([plane.numpy().view(np.uint16) for plane in tf.nest.flatten(result)])


def meets_contract(tallies: Mapping[str, Tally], device_kind: str = "cpu") -> bool:
    """A GPU divides and takes roots approximately, so it is held to the bound alone."""
    bounded = all(tally.within_bound for tally in tallies.values())
    return bounded and (device_kind != "cpu" or tallies["ordinary"].share_correct >= REQUIRED_SHARE)


def random_bits(rng: np.random.Generator, planes: int, count: int) -> np.ndarray:
    return rng.integers(0, 2**16, (planes, count), np.uint16)


def standard_normal(rng: np.random.Generator, planes: int, count: int) -> np.ndarray:
    return round_to_bits(rng.standard_normal((planes, count)))


def extreme_exponents(rng: np.random.Generator, planes: int, count: int) -> np.ndarray:
    """Each component is zero, or near 1, an end of the range, or the root of an end."""
    fields = np.r_[0:10, 60:68, 124:131, 187:195, 245:255].astype(np.uint16)
    bits = random_bits(rng, planes, count) & 0x807F | rng.choice(fields, (planes, count)) << 7
    return np.where(rng.random((planes, count)) < 0.1, bits & 0x8000, bits)


def cancelling(rng: np.random.Generator, planes: int, count: int) -> np.ndarray:
    """Two operands at any scale, the second within 2 ulps of the first times 1, i, -1 or -i.

    Half are then scaled apart by a power of two, which leaves a quotient's cancellation in place.
    """
    with np.errstate(over="ignore"):
        a = rng.standard_normal((2, count)) * 2.0 ** rng.integers(-125, 126, count)
        first = round_to_bits(a)
        x, y = from_bits(first)
        turned = np.where(rng.random(count) < 0.5, [x, y], [-y, x]) * rng.choice([-1, 1], count)
        shift = rng.integers(-100, 100, count) * (rng.random(count) < 0.5)
    second = round_to_bits(turned * 2.0**shift) + rng.integers(-2, 3, (2, count))
    return np.concatenate([first, second.astype(np.uint16)])[:planes]


def special_grid(planes: int) -> np.ndarray:
    """Every combination of signed zeros, infinities, NaN and a few finite values."""
    sizes = np.array([0.0, 0.5, 2.0, 4.0, 200.0, np.inf])
    values = round_to_bits(np.r_[sizes, -sizes, np.nan])
    return np.array(list(itertools.product(values, repeat=planes)), np.uint16).T.copy()


SAMPLES: dict[str, Callable[[np.random.Generator, int, int], np.ndarray]] = {
    sample.__name__: sample
    for sample in (random_bits, standard_normal, extreme_exponents, cancelling)
}
