"""The training steps that the benchmark times, each in every way that a user could write it."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

import bcomplex32 as bc

from ..models import MODELS
from ..models.chains import CHAINS
from ..models.model import training_step
from ..models.nets import NETS
from ..numerics.twins import complex64_twin

FULL_SIZE = 2**24  # elements of a chain's input. A smaller size shrinks every batch in proportion.
KEEP = ("fft", "linalg")
DEPTH = 8

_BATCHES = {"neural_operator": 128, "speech_mask": 64, "equaliser": 256, "reconstruction": 32}
_NETS = ("spectral_net", "dense_net")
KINDS = dict.fromkeys(CHAINS, "chain")
KINDS |= dict.fromkeys(MODELS, "model") | dict.fromkeys(_NETS, "net")

# Those whose name begins with "complex64" take complex64 inputs, and the others Pairs.
CONTENDERS = {
    "complex64": "complex64",
    "complex64_recompute": "complex64 with tf.recompute_grad",
    "cast": "cast through complex64",
    "operations": "our operations",
    "port": "bc.port",
    "port_keep": 'bc.port with keep=("fft", "linalg")',
    "port_recompute": 'bc.port with recompute=True and keep="fft"',
}

Loss = Callable[..., tf.Tensor]


class StepTask(NamedTuple):
    losses: dict[str, Loss]  # by contender
    examples: Callable[[int], list[np.ndarray]]  # from a seed
    watched: int  # how many of the examples get a gradient
    weights: Sequence[tf.Variable] = ()

    def step(self, contender: str) -> Callable[..., list[Any]]:
        """A function from the examples to the loss and its gradients."""
        return training_step(self.losses[contender], self.weights, self.watched)


def step_task(name: str, size: int = FULL_SIZE) -> StepTask:
    return {"chain": _chain, "model": _model, "net": _net}[KINDS[name]](name, size)


def _chain(name: str, size: int) -> StepTask:
    chain = CHAINS[name]

    def loss(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
        return _power(chain.complex64(a, b))

    losses = {
        "complex64": loss,
        "cast": lambda *pairs: loss(*map(bc.to_complex64, pairs)),
        "operations": lambda a, b: _power(chain.operations(a, b)),
        "port": bc.port(loss),
    }
    return StepTask(losses, functools.partial(_noise, 2, [size]), watched=2)


def _model(name: str, size: int) -> StepTask:
    model = MODELS[name]()
    losses = {
        "complex64": model.loss,
        "port": bc.port(model.loss),
        "port_keep": bc.port(model.loss, keep=KEEP),
    }
    examples = functools.partial(model.examples, _shrunk(_BATCHES[name], size))
    return StepTask(losses, examples, 1, model.trainable_variables)


def _net(name: str, size: int) -> StepTask:
    net = NETS[name].build(DEPTH)
    layers, shape = net.blocks, [_shrunk(NETS[name].batch, size), *net.example]

    def stacked(wrap: Callable[..., Any]) -> Loss:
        wrapped = [wrap(layer) for layer in layers]
        return lambda z: _power(functools.reduce(lambda z, layer: layer(z), wrapped, z))

    plain = stacked(lambda layer: layer)
    losses = {
        "complex64": plain,
        "complex64_recompute": stacked(_recomputed),
        "port_recompute": stacked(bc.port(keep="fft", recompute=True)),
    }
    return StepTask(losses, functools.partial(_noise, 1, shape), 1, net.trainable_variables)


def _power(z: Any) -> tf.Tensor:
    """The mean squared size, each type in its quickest way."""
    if isinstance(z, bc.Pair):
        return tf.reduce_mean(bc.abs2(z, tf.float32))
    return tf.reduce_mean(complex64_twin("abs2")(z))


def _recomputed(layer: Callable[[tf.Tensor], tf.Tensor]) -> Callable[[tf.Tensor], tf.Tensor]:
    """`tf.recompute_grad` fails on a complex result, so the layer returns float32 planes."""

    @tf.recompute_grad
    def planes(z: tf.Tensor) -> list[tf.Tensor]:
        result = layer(z)
        return [tf.math.real(result), tf.math.imag(result)]

    return lambda z: tf.complex(*planes(z))


def _noise(count: int, shape: Sequence[int], seed: int) -> list[np.ndarray]:
    planes = np.random.default_rng(seed).standard_normal((count, *shape, 2), np.float32)
    return list(planes.view(np.complex64)[..., 0])


def _shrunk(batch: int, size: int) -> int:
    return max(1, batch * size // FULL_SIZE)
