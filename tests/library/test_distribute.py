"""One training step on two replicas against the same step on one device.

Run as a script, this file is one worker of a two-process cluster.
"""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import bcomplex32 as bc
from linear_cases import normal

BATCH, LENGTH = 8, 12


def weight_change(strategy):
    """What one step of gradient descent does to a spectral filter's float32 weights."""
    examples = normal((BATCH, LENGTH), seed=1), normal((BATCH, LENGTH), seed=2)
    dataset = tf.data.Dataset.from_tensor_slices(examples).batch(BATCH)
    with strategy.scope():
        weights = keras.Variable(np.ones((2, LENGTH), np.float32))
        optimizer = keras.optimizers.SGD(1.0)
        optimizer.build([weights])

    def step(signal, target):
        with tf.GradientTape() as tape:
            filtered = bc.ifft(bc.fft(signal) * bc.as_pair(weights[0], weights[1]))
            loss = tf.reduce_sum(bc.abs2(filtered - target, tf.float32)) / BATCH
        optimizer.apply([tape.gradient(loss, weights)], [weights])
        return filtered

    batch = next(iter(strategy.experimental_distribute_dataset(dataset)))
    filtered = tf.function(lambda batch: strategy.run(step, batch))(batch)
    for shard in strategy.experimental_local_results(filtered):
        assert shard.shape == (BATCH // strategy.num_replicas_in_sync, LENGTH)
    return weights.numpy() - 1


@pytest.fixture(scope="module")
def on_one_device():
    return weight_change(tf.distribute.get_strategy())


def assert_same_step(found, expected):
    # Each replica rounds its share of the gradient to bfloat16, where one device rounds the sum.
    assert 0 < np.linalg.norm(expected) * 2**-8 >= np.linalg.norm(found - expected)


def test_two_logical_devices(on_one_device):
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    assert strategy.num_replicas_in_sync == 2
    assert_same_step(weight_change(strategy), on_one_device)


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "graph"])
def test_pairs_pass_into_and_out_of_replicas_whole(wrap):
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    z = normal((7, 3))  # the last batch is short
    batches = strategy.experimental_distribute_dataset(
        tf.data.Dataset.from_tensor_slices(z).batch(4)
    )
    step = wrap(lambda batch: strategy.run(lambda z: z[:, 1:], [batch]))
    shards = [z for batch in batches for z in strategy.experimental_local_results(step(batch))]
    np.testing.assert_array_equal(bc.concat(shards).numpy(), z.numpy()[:, 1:])


def free_loopback_addresses(count):
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [f"127.0.0.1:{server.getsockname()[1]}" for server in servers]


@pytest.mark.full
def test_two_processes(on_one_device, tmp_path):
    cluster = {"worker": free_loopback_addresses(2)}
    with ExitStack() as stack:
        workers = []
        for index in range(2):
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            # gRPC would send even loopback traffic to a configured proxy.
            env = {"TF_CONFIG": config, "CUDA_VISIBLE_DEVICES": "-1", "no_grpc_proxy": "127.0.0.1"}
            env["PYTHONPATH"] = str(Path(__file__).parents[1])
            command = [sys.executable, __file__, tmp_path / f"{index}.npy"]
            workers.append(stack.enter_context(subprocess.Popen(command, env=os.environ | env)))
            stack.callback(workers[-1].kill)
        assert [worker.wait(timeout=240) for worker in workers] == [0, 0]
    first, second = (np.load(tmp_path / f"{index}.npy") for index in range(2))
    np.testing.assert_array_equal(first, second)
    assert_same_step(first, on_one_device)


if __name__ == "__main__":
    cluster_strategy = tf.distribute.MultiWorkerMirroredStrategy()
    assert cluster_strategy.num_replicas_in_sync == 2
    np.save(sys.argv[1], weight_change(cluster_strategy))
