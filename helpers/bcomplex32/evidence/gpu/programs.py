"""The programs that the kernel check, the compilation for an H100 and the replay look at."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

import bcomplex32 as bc

from ..multiply.placement import multiply_twice
from ..speed.tasks import Task


def multiply_twice_ported(signal: bc.Pair, filter_: bc.Pair) -> bc.Pair:
    """Two ported functions in a row, each of which rounds its result."""
    multiply = bc.port(tf.multiply)
    return multiply(multiply(signal, filter_), filter_)


# Each has a rounding in the middle that a compiler might drop.
CHAINS = {
    name: Task(name, ("pair", "pair"), function, lambda signal, filter_: signal * filter_ * filter_)
    for name, function in {
        "two_products": multiply_twice,
        "two_ports": multiply_twice_ported,
    }.items()
}
# What the benchmark's tasks leave out. Each takes one square Pair.
LINEAR: dict[str, Callable[..., Any]] = {
    "sum": lambda z: bc.sum(z, axis=1),
    "mean": lambda z: bc.mean(z, axis=1),
    "cumsum": lambda z: bc.cumsum(z, axis=1),
    "vdot": lambda z: bc.vdot(z, bc.transpose(z)),
    "einsum": lambda z: bc.einsum("ij,ij->j", z, z),
    "matrix_einsum": lambda z: bc.einsum("ij,ik->kj", z, z),
    "ported_matmul": bc.port(lambda z: z @ tf.linalg.adjoint(z)),
    "ifft": bc.ifft,
    "rfft": lambda z: bc.rfft(z.real),
    "irfft": bc.irfft,
    "fft2": bc.fft2,
    "ifft2": bc.ifft2,
    "prime_fft": lambda z: bc.fft(z, 131),
    "float32_matmul": lambda z: z @ (bc.real(z, tf.float32) / 3),
}
MOVES: dict[str, Callable[..., Any]] = {
    "from float32": lambda z: bc.as_pair(*(tf.cast(plane, tf.float32) for plane in z)),
    "from float64": lambda z: bc.as_pair(*(tf.cast(plane, tf.float64) for plane in z)),
    "through complex64": lambda z: bc.as_pair(bc.to_complex64(z)),
    "interleaved": lambda z: bc.from_interleaved(bc.to_interleaved(z)),
    "indexing": lambda z: [z[::-1, 0], z[[0, 0, -1]], z[z.real > 0]],
    "joining": lambda z: bc.reshape(bc.concat([bc.stack([z, z])] * 2), -1),
    "filling": lambda z: [bc.zeros_like(z), bc.full_like(z, z[0, 0])],
}


def with_gradients(function: Callable[..., Any]) -> Callable[..., Any]:
    """Returns the results of `function`, and what they send back to its arguments."""

    def step(*arguments: Any) -> Any:
        sources = _differentiable(arguments)
        with tf.GradientTape() as tape:
            tape.watch(sources)
            results = function(*arguments)
        targets = _differentiable(results)
        return results, tape.gradient(targets, sources, targets) if targets else []

    return step


def _differentiable(values: Any) -> list[tf.Tensor]:
    return [x for x in tf.nest.flatten(values) if x.dtype.is_floating or x.dtype.is_complex]
