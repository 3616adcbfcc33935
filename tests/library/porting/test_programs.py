"""A port and its original agree on random programs, over several calls.

`BCOMPLEX32_PROGRAMS=100:400` runs the programs of those seeds, in place of the usual ones.
"""

import itertools
import os

import numpy as np
import pytest
import tensorflow as tf

import bcomplex32 as bc
from programs import SHAPE, Program

CALLS = 3
# The seeds take turns at these.
WAYS = [*itertools.product([False, True, "bfloat16"], [False, True], [False, True])]
SEEDS = [*range(12), *(pytest.param(seed, marks=pytest.mark.full) for seed in range(12, 48))]
if chosen := os.environ.get("BCOMPLEX32_PROGRAMS"):
    SEEDS = [*range(*map(int, chosen.split(":")))]


def history(seed, ported):
    """What each call gives and leaves behind, by name."""
    (recompute, in_graph, takes_pair), as_layer = WAYS[seed % len(WAYS)], seed % 5 < 2
    program = Program(seed, ported)
    function = program if as_layer else lambda z: program(z)
    if ported:
        function = bc.port(function, recompute=recompute)

    def step(pair):
        with tf.GradientTape() as tape:
            tape.watch(pair)
            sources = [*pair, *program.bind(tape), program.complex_variable]
            sources += [weight.value for weight in program.trainable_weights]
            result, loss, sides = function(pair if ported and takes_pair else bc.to_complex64(pair))
            used = [x for x, shown in zip(sides, program.shown, strict=True) if not shown]
            loss += sum(program.losses) + sum(map(tf.reduce_mean, used[::2]))
        assert isinstance(result, bc.Pair) == (ported and takes_pair)
        gradients = tape.gradient(loss, sources)
        named = {f"gradient {place}": gradient for place, gradient in enumerate(gradients)}
        return named | {"result": result, "loss": loss}

    step, seen = tf.function(step, autograph=False) if in_graph else step, {}
    tf.random.set_seed(seed)
    for call in range(CALLS):
        program.change()
        found = step(bc.as_pair(program.normal(*SHAPE) * (program.rng.random(SHAPE) < 0.8)))
        state = [*program.variables, program.generator.state, program.python_calls]
        found |= {f"state {place}": value for place, value in enumerate(state)}
        seen |= {f"call {call}: {name}": _array(value) for name, value in found.items()}
        if call == 1 and not in_graph:
            tf.random.set_seed(seed + 1)
    return program.names, seen


def _array(value):
    if isinstance(value, tf.IndexedSlices):
        value = tf.convert_to_tensor(value)
    return None if value is None else np.array(value.numpy() if hasattr(value, "numpy") else value)


@pytest.fixture(autouse=True)
def unseeded_afterwards():
    yield
    tf.random.set_seed(None)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_port_does_what_its_original_does(seed):
    (names, truths), (_, results) = history(seed, ported=False), history(seed, ported=True)
    assert list(results) == list(truths), names
    recompute, _, takes_pair = WAYS[seed % len(WAYS)]
    for name, truth in truths.items():
        found, label = results[name], f"{name} of {names}"
        if truth is None:
            assert found is None, label
        elif found is None:  # a port looks into a tf.function, where the original's tape cannot
            assert "tf.function" in names and not truth.any(), label
        elif truth.dtype.kind in "iu":
            np.testing.assert_array_equal(found, truth, label)
        else:
            assert found.shape == truth.shape, label
            # Each side may have been rounded to bfloat16. The rest is float32's error.
            is_rounded = (takes_pair and name.endswith("result")) or truth.dtype.name == "bfloat16"
            share = 2**-7 if is_rounded else 2**-12
            share = 2**-5 if recompute == "bfloat16" and "gradient" in name else share
            found, truth = found.astype(complex), truth.astype(complex)
            allowed = share * np.linalg.norm(truth) + 2**-15
            assert np.linalg.norm(found - truth) <= allowed, label
