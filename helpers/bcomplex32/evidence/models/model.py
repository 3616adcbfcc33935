"""What the complex64 models have in common: examples, a loss and a training step."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import tensorflow as tf

import bcomplex32 as bc

Block = Callable[..., tf.Tensor]


class Model(tf.Module):
    """Ordinary `complex64` TensorFlow, with float32 weights. It knows nothing of pairs."""

    def __init__(self, seed: int = 0) -> None:
        super().__init__()
        self.rng = np.random.default_rng(seed)

    def examples(self, count: int, seed: int = 0) -> list[np.ndarray]:
        """A batch of each input, and last the targets."""
        raise NotImplementedError

    def loss(self, *examples: tf.Tensor) -> tf.Tensor:
        """By default, the mean squared error."""
        *inputs, targets = examples
        return tf.reduce_mean(tf.square(tf.abs(self(*inputs) - targets)))

    def weight(self, *shape: int, scale: float, mean: float = 0.0) -> tf.Variable:
        return tf.Variable(self.rng.normal(mean, scale, shape), dtype=tf.float32)

    def train(self, steps: int = 20, count: int = 4, rate: float = 3e-3) -> list[float]:
        """Trains the weights in `complex64`, on one batch. Returns the losses."""
        examples = [tf.constant(array) for array in self.examples(count)]
        step = tf.function(training_step(self.loss, self.trainable_variables, watched=0))
        return descend(lambda: step(*examples), self.trainable_variables, steps, rate)


class Net(Model):
    """A model that spends its time in a list of `blocks`."""

    blocks: list[Block]

    def __call__(self, hidden: tf.Tensor, *context: tf.Tensor) -> tf.Tensor:
        for block in self.blocks:
            hidden = block(hidden, *context)
        return hidden

    def with_each_block(self, wrap: Callable[[Block], Block]) -> Self:
        """The same net and weights, as it is after someone has wrapped each block by hand."""
        other = copy.copy(self)
        other.blocks = [wrap(block) for block in self.blocks]
        return other


def complex_noise(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """Circular Gaussian noise of unit power."""
    return (rng.standard_normal((*shape, 2)) @ [1, 1j] / np.sqrt(2)).astype(np.complex64)


def rounded(examples: Sequence[np.ndarray]) -> tuple[list[Any], list[tf.Tensor]]:
    """The same values for a port and for its original: complex ones as Pairs and as `complex64`."""
    pairs = [bc.as_pair(x) if np.iscomplexobj(x) else tf.constant(x) for x in examples]
    return pairs, [bc.to_complex64(x) if isinstance(x, bc.Pair) else x for x in pairs]


def training_step(
    loss: Callable[..., tf.Tensor], weights: Sequence[tf.Variable], watched: int = 1
) -> Callable[..., list[Any]]:
    """A function from examples to the loss, the first `watched` gradients, and the weights'."""

    def step(*examples: Any) -> list[Any]:
        sources = [*examples[:watched], *weights]
        with tf.GradientTape() as tape:
            tape.watch(sources)
            value = loss(*examples)
        return [value, *tape.gradient(value, sources)]

    return step


def descend(
    step: Callable[[], list[Any]], weights: Sequence[tf.Variable], steps: int, rate: float
) -> list[float]:
    """Sign descent, for a `step` that gives the loss and the weights' gradients. Returns losses."""
    losses = []
    for _ in range(steps):
        loss, *gradients = step()
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.assign_sub(rate * tf.sign(gradient))
        losses.append(float(loss))
    return losses
