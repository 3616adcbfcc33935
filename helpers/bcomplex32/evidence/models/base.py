"""What the models have in common: a size, seeded data, a loss and a training step."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import keras
import numpy as np
import tensorflow as tf

import bcomplex32 as bc

Batch = tuple[np.ndarray, np.ndarray]  # inputs and targets


class Model(keras.Model):
    """Ordinary `complex64` Keras, which knows nothing of pairs.

    Whatever touches complex values is float32 by name, so that a mixed policy leaves it alone.
    """

    title: ClassVar[str]
    sizes: ClassVar[tuple[int, int]]  # the tiny one, and the benchmark's
    batch: ClassVar[int]  # the benchmark's

    def __init__(self, size: int) -> None:
        super().__init__(dtype="float32")
        self.size = size
        self.checkpoint = lambda block: block  # where someone would put tf.recompute_grad

    def examples(self, count: int, seed: int = 0) -> Batch:
        raise NotImplementedError

    def error(self, target: tf.Tensor, output: tf.Tensor) -> tf.Tensor:
        """The loss to compile."""
        return tf.reduce_mean(tf.square(output - target))

    def objective(self, x: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
        return self.error(target, self(x))

    def through_blocks(self, hidden: tf.Tensor, *context: tf.Tensor) -> tf.Tensor:
        for block in self.blocks:
            hidden = self.checkpoint(block)(hidden, *context)
        return hidden


class ComplexWeight(keras.Layer):
    """Keras's optimizers take real weights, so this holds the two parts."""

    def __init__(self, *shape: int, scale: float) -> None:
        super().__init__(dtype="float32")
        start = functools.partial(keras.initializers.RandomNormal, 0, scale)
        self.parts = [self.add_weight(shape, start(), autocast=False) for _ in "xy"]
        self.built = True

    @property
    def value(self) -> tf.Tensor:
        return tf.complex(*self.parts)


def parts_of(z: tf.Tensor) -> tf.Tensor:
    return tf.stack([tf.math.real(z), tf.math.imag(z)], axis=-1)


def complex_noise(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """Circular Gaussian noise of unit power."""
    return rng.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0] / 2**0.5


def rounded(examples: Sequence[np.ndarray]) -> tuple[list[Any], list[tf.Tensor]]:
    """The same values for a port and for its original: complex ones as Pairs and as `complex64`."""
    pairs = [bc.as_pair(x) if np.iscomplexobj(x) else tf.constant(x) for x in examples]
    return pairs, [bc.to_complex64(x) if isinstance(x, bc.Pair) else x for x in pairs]


def training_step(
    loss: Callable[..., tf.Tensor], weights: Sequence[Any] = (), watched: int = 1
) -> Callable[..., list[Any]]:
    """A function from examples to the loss, the first `watched` gradients, and the weights'."""

    def step(*examples: Any) -> list[Any]:
        with tf.GradientTape() as tape:
            tape.watch(examples[:watched])
            value = loss(*examples)
        return [value, *tape.gradient(value, [*examples[:watched], *weights])]

    return step
