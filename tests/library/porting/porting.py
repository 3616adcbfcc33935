"""What the tests of `bc.port` share."""

import numpy as np
import tensorflow as tf

import bcomplex32 as bc
from bcomplex32.evidence.numerics.distance import relative_error
from bcomplex32.evidence.scans import scan_graphdef
from modes import in_mode

X, H = (bc.as_pair(*planes) for planes in np.random.default_rng(0).normal(size=(2, 2, 3, 8)))


def assert_close(found, truth, decibels=50):
    """Each result of a list is within 50 dB."""
    if isinstance(found, list | tuple) and not hasattr(found, "_fields"):
        for ours, true in zip(found, truth, strict=True):
            assert_close(ours, true, decibels)
        return
    found, truth = (bc.as_pair(x) if isinstance(x, tuple) else x for x in (found, truth))
    found, truth = (
        np.asarray(tf.convert_to_tensor(x) if isinstance(x, tf.IndexedSlices) else x)
        for x in (found, truth)
    )
    assert found.shape == truth.shape and truth.any()
    assert relative_error(found, truth) < 10 ** (-decibels / 20)


def gradient(function, *args, weigh=True, variables=()):
    """Of a real loss that is exact in bfloat16 going back: the real part's sum without `weigh`."""
    with tf.GradientTape() as tape:
        tape.watch(args)
        result = function(*args)
        parts = (
            result if isinstance(result, tuple) else (tf.math.real(result), tf.math.imag(result))
        )
        real, imag = (tf.reshape(tf.cast(part, tf.float32), [-1]) for part in parts)
        weights = tf.cast(tf.range(tf.size(real)) % 5 + 1, tf.float32)
        loss = tf.reduce_sum(real * weights - imag if weigh else real)
    return tape.gradient(loss, [*args, *variables])


def complex_ops(function, *args):
    """The types of the complex ops in the function's graph."""
    graph = in_mode("graph", function, *args).get_concrete_function().graph
    return {finding.op for finding in scan_graphdef(graph.as_graph_def())}
