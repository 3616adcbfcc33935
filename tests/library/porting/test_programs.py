"""A port and its original agree on random programs, over several calls.

`BCOMPLEX32_PROGRAMS=100:400` runs the programs of those seeds, in place of the usual ones.
"""

import os

import numpy as np
import pytest
import tensorflow as tf

import bcomplex32 as bc
from programs import SHAPE, Program

CALLS = 3
# A seed's lowest three bits choose how its program is run.
SEEDS = [*range(8), *(pytest.param(seed, marks=pytest.mark.full) for seed in range(8, 48))]
if chosen := os.environ.get("BCOMPLEX32_PROGRAMS"):
    SEEDS = [*range(*map(int, chosen.split(":")))]


def history(seed, ported):
    """What each call gives and leaves behind, by name."""
    in_graph, as_layer, recompute = (bool(seed >> bit & 1) for bit in range(3))
    program = Program(seed, ported)
    function = program if as_layer else lambda z: program(z)
    if ported:
        function = bc.port(function, recompute=recompute)

    def step(pair):
        with tf.GradientTape() as tape:
            tape.watch(pair)
            sources = [*pair, *program.bind(tape), program.complex_variable]
            sources += [weight.value for weight in program.trainable_weights]
            result, loss = function(pair if ported else bc.to_complex64(pair))
            loss += sum(program.losses)
        gradients = tape.gradient(loss, sources)
        named = {f"gradient {place}": gradient for place, gradient in enumerate(gradients)}
        return named | {"result": result, "loss": loss}

    step, seen = tf.function(step, autograph=False) if in_graph else step, {}
    tf.random.set_seed(seed)
    for call in range(CALLS):
        program.change()
        found = step(bc.as_pair(program.normal(*SHAPE)))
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
    for name, truth in truths.items():
        found, label = results[name], f"{name} of {names}"
        if truth is None:
            assert found is None or not found.any(), label
        elif truth.dtype.kind in "iu":
            np.testing.assert_array_equal(found, truth, label)
        else:
            assert found is not None and found.shape == truth.shape, label
            # Each side may have been rounded to bfloat16. The rest is float32's error.
            is_rounded = name.endswith("result") or truth.dtype.name == "bfloat16"
            found, truth = found.astype(complex), truth.astype(complex)
            allowed = (2**-7 if is_rounded else 2**-12) * np.linalg.norm(truth) + 2**-15
            assert np.linalg.norm(found - truth) <= allowed, label
