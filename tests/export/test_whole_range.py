"""Each real op is right over its whole range in both runtimes, against TensorFlow in float64."""

import numpy as np
import pytest
import tensorflow as tf

import bcomplex32 as bc
from bcomplex32._exporting.export import TARGETS
from real_cases import BINARY, INTEGER, ROWS, UNARY

pytestmark = pytest.mark.full

RNG = np.random.default_rng(0)
STEPS = 2.0 ** -np.arange(1, 24)
SIZES = [2 ** np.linspace(-125, 127.9, 700), np.arange(881) / 8, RNG.uniform(0, 4, 200)]
SIZES += [1 - STEPS, 1 + STEPS, [np.inf, 2**23 + 1, 0.49999997]]


def both_signs(*sizes):
    return np.concatenate([*sizes, *map(np.negative, sizes)])


def all_pairs(values):
    return [x.ravel() for x in np.meshgrid(values, values)]


PAIRED = both_signs(1.1 * 2 ** np.linspace(-120, 120, 21), [0, 0.1, 0.5, 1, 2, 3, 7, np.inf])
LEVELS = np.r_[2 ** np.linspace(-60, 60, 140), np.linspace(0, 60, 60)][:, None]
OFFSETS = np.resize([0, 0, 0, 0, 0, 100, -100], LEVELS.shape)
GROUPS = {
    "unary": (UNARY, [np.float32(both_signs(*SIZES))]),
    "binary": (BINARY, all_pairs(np.float32(PAIRED))),
    "integer": (INTEGER, all_pairs(np.int32(both_signs([1, 2, 3, 7, 2**24 + 1, 2**30 - 1])))),
    "rows": (ROWS, [np.float32(RNG.normal(size=(200, 8)) * LEVELS + OFFSETS)]),
}
# The converters lack these, and so `bc.export` refuses them.
LACKING = {
    ".onnx": "multiply_no_nan xdivy",
    ".tflite": "tan asin acos atan acosh atanh erf Mod TruncateMod",
}
# These subtract numbers near 1, in TensorFlow too, so their error is not a share of the result.
CANCELLING = "elu gelu_by_tanh hard_silu log_softmax log_of_softmax sparse_cross_entropy"
# TensorFlow's own zeros keep their signs through these, and no runtime's do.
UNSIGNED = "relu relu6 selu celu log1p xlogy xlog1py sparse_cross_entropy"


@pytest.fixture(scope="module", params=TARGETS)
def results(request, tmp_path_factory):
    """From one file, whose example is tame."""
    suffix = request.param

    def model(x):
        return {
            f"{group}_{name}": case(*x[group])
            for group, (cases, _) in GROUPS.items()
            for name, case in cases.items()
            if name not in LACKING[suffix].split()
        }

    example = {
        group: [tf.TensorSpec(x.shape) if x.dtype.kind == "f" else x for x in arrays]
        for group, (_, arrays) in GROUPS.items()
    }
    path = bc.export(model, tmp_path_factory.mktemp("range") / f"ops{suffix}", (example,)).path
    inputs = {f"x_{g}_{i}": x for g, (_, arrays) in GROUPS.items() for i, x in enumerate(arrays)}
    return TARGETS[suffix].load(path)(inputs)


def tolerance(name, truth, arrays):
    if name in ("sin", "cos"):  # from 1e8 on, any value is that of an angle that rounds to this one
        return np.where(abs(arrays[0]) < 1e8, 4e-7 + 1e-11 * abs(arrays[0]), 2)
    share = 1e-5 * (arrays[0].dtype.kind == "f")
    return share * abs(truth) + (1e-6 if name in CANCELLING.split() else 3e-38)


@pytest.mark.parametrize("group", GROUPS)
def test_every_op_is_within_five_digits_or_as_good_as_tensorflows(results, group):
    cases, arrays = GROUPS[group]
    wide = [np.float64(x) if x.dtype.kind == "f" else x for x in arrays]
    faults, names = [], [name for name in cases if f"{group}_{name}" in results]
    for name in names:
        found = np.float64(results[f"{group}_{name}"])
        found[abs(found) == np.finfo(np.float32).max] *= np.inf  # where LiteRT's cube overflows
        own, truth = (np.float64(cases[name](*map(tf.constant, x))) for x in (arrays, wide))
        with np.errstate(all="ignore"):
            allowed = tolerance(name, truth, wide) + 4 * abs(own - truth)
            good = (found == own) | np.isnan(own) | (abs(found - truth) <= allowed)
        good &= np.isfinite(truth) | np.isnan(own) | (found == own)
        if name not in UNSIGNED.split():
            good &= (found != 0) | (own != 0) | (np.signbit(found) == np.signbit(own))
        for at in map(tuple, np.argwhere(~good)[:1]):
            faults.append(f"{name}{[x[at[0]] for x in arrays]} is {found[at]}, not {truth[at]}")
    assert names and not faults, "\n".join(faults)
