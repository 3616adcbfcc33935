"""What the import replaces in TensorFlow and Keras serves Pairs, and changes nothing else.

Run as a script, this file runs a program without Pairs before and after the import.
"""

import contextlib
import importlib.util
import json
import os
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf


def without_pairs():
    """Passes through every patch, with the tuples and bfloat16 tensors that resemble a Pair."""
    two = tf.constant([[1.0, 2], [3, 4]], tf.bfloat16), tf.constant([[5.0, 6], [7, 8]], tf.bfloat16)
    results = {
        "list": tf.convert_to_tensor([two]),
        "batch": keras.utils.unpack_x_y_sample_weight(two),
    }
    results["layer"] = keras.layers.Add()(two)
    results["variable"] = [keras.Variable(2.0) * 3, keras.Variable(2.0) == 2]

    class Branching(keras.layers.Layer):
        def call(self, x):
            return x if tf.reduce_sum(x) > 0 else -x

    with pytest.raises(tf.errors.OperatorNotAllowedInGraphError):  # AutoGraph stops at a layer
        tf.function(lambda x: Branching()(x))(tf.ones(2))

    x = keras.Input([2])
    model = keras.Model(x, (x * 2, x + 1))
    model.compile(loss="mse", jit_compile=False)
    results["loss"] = model.evaluate(np.ones((2, 2)), (np.ones((2, 2)),) * 2, verbose=0)

    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    shards = strategy.run(lambda: (tf.ones(1), tf.zeros(1)))
    results["gathered"] = [strategy.gather(shard, axis=0) for shard in shards]

    x, cube = two[0], tf.function(lambda x: x**3)
    with tf.GradientTape() as tape:
        tape.watch(x)
        with tf.autodiff.ForwardAccumulator(x, tf.ones_like(x)) as forward:
            y = cube(x)
        tangent = forward.jvp(y)
    with contextlib.suppress(tf.errors.InternalError):  # TensorFlow gives zeros, or this error
        results["curvature"] = tape.gradient(tangent, x, unconnected_gradients="zero")
    return tf.nest.map_structure(lambda x: np.asarray(x, float).astype(str).tolist(), results)


def in_legacy_keras():
    import tf_keras

    import bcomplex32 as bc

    class Power(tf_keras.Model):
        def call(self, z):
            return bc.abs2(z, tf.float32)

    z = bc.as_pair(np.arange(12).reshape(4, 3) * 1j)
    with pytest.raises(TypeError, match="port the whole model"):
        tf_keras.layers.Add()(z)
    return Power(autocast=False).predict(tf.data.Dataset.from_tensors(z), verbose=0).tolist()


def printed(argument, **variables):
    command = [sys.executable, __file__, argument]
    return json.loads(subprocess.check_output(command, env=os.environ | variables))


def test_a_program_without_pairs_gives_the_same_results():
    before, after = printed("plain", CUDA_VISIBLE_DEVICES="-1")
    assert before == after and before["layer"] == [["6.0", "8.0"], ["10.0", "12.0"]]


@pytest.mark.skipif(not importlib.util.find_spec("tf_keras"), reason="not run: tf220 has tf-keras")
def test_legacy_keras_predicts_every_row_of_a_bare_pair():
    rows = printed("legacy", TF_USE_LEGACY_KERAS="1")
    np.testing.assert_array_equal(rows, np.arange(12).reshape(4, 3) ** 2)


if __name__ == "__main__" and sys.argv[1] == "legacy":
    print(json.dumps(in_legacy_keras()))
elif __name__ == "__main__":
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    first = without_pairs()
    importlib.import_module("bcomplex32")
    print(json.dumps([first, without_pairs()]))
