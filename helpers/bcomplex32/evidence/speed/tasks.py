"""What the benchmark and the replay run: every operation, the gradient step, matmul and FFT."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

import bcomplex32 as bc

from ...table import OPERATIONS, Kind
from ..models.model import training_step
from ..numerics.twins import complex64_twin
from ..setup.workload import GRADIENTS, pair_step

LARGEST_SQUARE = 2**20


class Task(NamedTuple):
    name: str
    arguments: tuple[Kind, ...]
    pair: Callable[..., Any]
    complex64: Callable[..., Any]
    square: bool = False  # it takes square matrices, and not vectors

    def shape(self, size: int) -> tuple[int, ...]:
        return (math.isqrt(min(size, LARGEST_SQUARE)),) * 2 if self.square else (size,)

    def operands(self, size: int, seed: int = 0) -> list[Any]:
        """Standard-normal values on the pair path."""
        rng, operands = np.random.default_rng(seed), []
        for kind in self.arguments:
            x, y = (
                tf.cast(rng.standard_normal(self.shape(size), np.float32), tf.bfloat16)
                for _ in "xy"
            )
            operands.append({"pair": bc.Pair(x, y), "real": x, "bool": x > 0}[kind])
        return operands


def _pair_step(signal: bc.Pair, filter_: bc.Pair) -> list[Any]:
    outputs = pair_step(*signal, *filter_)
    planes = [outputs[name] for name in GRADIENTS]
    return [outputs["loss"], bc.Pair(*planes[:2]), bc.Pair(*planes[2:])]


def _energy(signal: tf.Tensor, filter_: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(complex64_twin("abs2")(signal * filter_))


TASKS = {
    task.name: task
    for task in (
        *(
            Task(name, op.arguments, op.function, complex64_twin(name))
            for name, op in OPERATIONS.items()
        ),
        Task("step", ("pair", "pair"), _pair_step, training_step(_energy, (), watched=2)),
        Task("matmul", ("pair", "pair"), bc.matmul, complex64_twin("matmul"), square=True),
        Task("fft", ("pair",), bc.fft, complex64_twin("fft"), square=True),
    )
}
