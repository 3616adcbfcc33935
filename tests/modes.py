"""Runs a function in each of the four modes."""

import numpy as np
import pytest
import tensorflow as tf

import bcomplex32 as bc
from bcomplex32.evidence import modes
from bcomplex32.evidence.modes import MODES, specs_like

every_mode = pytest.mark.parametrize("mode", MODES)


def _marks(by_default):
    return [] if by_default else [pytest.mark.full]


def every_mode_but_by_default(*chosen):
    """As `every_mode`, for a slow test. The other modes run only under `--full`."""
    cases = [pytest.param(mode, marks=_marks(mode in chosen)) for mode in MODES]
    return pytest.mark.parametrize("mode", cases)


def every_third_by_default(name, values):
    """As `parametrize`, for a slow test. The other values run only under `--full`."""
    cases = [pytest.param(value, marks=_marks(n % 3 == 0)) for n, value in enumerate(values)]
    return pytest.mark.parametrize(name, cases)


def modes_in_turn(name, values, modes=MODES):
    """Every value in every mode. Without `--full` each runs in one mode, and they take turns."""
    cases = [
        pytest.param(value, mode, marks=_marks(mode == modes[place % len(modes)]))
        for place, value in enumerate(values)
        for mode in modes
    ]
    return pytest.mark.parametrize((name, "mode"), cases)


def in_mode(mode, fn, *args, dynamic=False):
    """`fn` as a callable of that mode, for arguments like `args`."""
    return fn if mode == "eager" else modes.in_mode(fn, mode, specs_like(args, dynamic))


def run(mode, fn, *args, dynamic=False):
    return in_mode(mode, fn, *args, dynamic=dynamic)(*args)


def values(result):
    """A Pair, its look-alike or a tensor as a complex128, float64 or boolean array."""
    if isinstance(result, tuple):
        return bc.as_pair(result).numpy().astype(np.complex128)
    array = np.asarray(result.numpy())
    return array if array.dtype == bool else array.astype(np.float64)


def bits(result):
    """The bit patterns of a Pair's planes, or of one bfloat16 tensor."""
    return np.stack([np.asarray(p.numpy()).view(np.uint16) for p in tf.nest.flatten(result)])
