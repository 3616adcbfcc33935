"""Runs a function in each of the four modes."""

import tempfile

import numpy as np
import pytest
import tensorflow as tf

import bcomplex32 as bc

MODES = ("eager", "graph", "xla", "saved_model")
every_mode = pytest.mark.parametrize("mode", MODES)


def specs_like(args, dynamic=False):
    def spec(tensor):
        shape = [None] * tensor.shape.rank if dynamic else tensor.shape
        return tf.TensorSpec(shape, tensor.dtype)

    return tf.nest.map_structure(spec, list(args))


def in_mode(mode, fn, *args, dynamic=False):
    """`fn` as a callable of that mode, for arguments like `args`."""
    if mode == "eager":
        return fn
    traced = tf.function(
        lambda *inputs: fn(*inputs),
        input_signature=specs_like(args, dynamic),
        jit_compile=mode == "xla",
        autograph=False,
    )
    if mode != "saved_model":
        return traced
    module = tf.Module()
    module.call = traced
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(module, folder)
        reloaded = tf.saved_model.load(folder)
    return lambda *inputs: reloaded.call(*inputs)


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
