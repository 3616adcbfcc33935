"""Every single operation, and the steps of some elementwise chains, beside `complex64`."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

import bcomplex32 as bc

from ..._core.target import Target
from ...table import OPERATIONS, Kind
from ..models.base import training_step
from ..modes import in_mode
from ..numerics.twins import complex64_twin, off_the_pair_path
from ..records import RequestError
from ..setup.registry import survey
from ..setup.workload import GRADIENTS, pair_step
from .measuring import Row, Trial, measured

LARGEST, LARGEST_SQUARE = 2**26, 2**20


def checked_size(value: Any) -> int:
    text = str(value).strip()
    if not (text.isdecimal() and 1 <= int(text) <= LARGEST):
        raise RequestError(f"a size to time is a count from 1 to {LARGEST}, not {value!r}")
    return int(text)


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


def _energy(formula: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
    return lambda a, b: tf.reduce_mean(complex64_twin("abs2")(formula(a, b)))


def _chain(name: str, formula: Callable[..., tf.Tensor]) -> Task:
    losses = bc.port(_energy(formula)), _energy(formula)
    ported, original = (training_step(loss, watched=2) for loss in losses)
    return Task(name, ("pair", "pair"), ported, original)


def _cast(real: tf.Tensor) -> tf.Tensor:
    return tf.complex(real, 0.0)


TASKS = {
    task.name: task
    for task in (
        *(
            Task(name, op.arguments, op.function, complex64_twin(name))
            for name, op in OPERATIONS.items()
        ),
        Task("step", ("pair", "pair"), _pair_step, training_step(_energy(tf.multiply), watched=2)),
        Task("matmul", ("pair", "pair"), bc.matmul, complex64_twin("matmul"), square=True),
        Task("fft", ("pair",), bc.fft, complex64_twin("fft"), square=True),
    )
}
_FORMULAS: dict[str, Callable[..., tf.Tensor]] = {
    "wiener": lambda y, h: y * tf.math.conj(h) / (h * tf.math.conj(h) + 0.25),
    "polynomial": lambda z, gain: (((0.1 - 0.05j) * z + 0.3j) * z + (1 + 0.2j)) * z * gain,
    "quotient": lambda a, b: (a - b) / (a + b + 12),
    "propagator": lambda field, k: field * tf.exp(0.25j * k) + k,
    "compression": lambda z, target: z * _cast((tf.abs(z) + 0.01) ** -0.7) - target,
    "phase_transfer": lambda a, b: _cast(tf.abs(a)) * tf.exp(1j * _cast(tf.math.angle(b))) + a,
}
CHAINS = {name: _chain(name, formula) for name, formula in _FORMULAS.items()}


def measure_operation(name: str, size: int, seconds: float = 0.15) -> Row:
    """Both sides compiled, and not: an operation eagerly, and a chain in graph mode."""
    task, plainly = (CHAINS[name], "graph") if name in CHAINS else (TASKS[name], "eager")
    # Without XLA, a chain on planes writes dozens of full-size tensors, and is never faster.
    modes = ["xla"] if name in CHAINS else ["xla", plainly]
    pairs = [task.operands(size, seed) for seed in range(2)]
    plain = [list(map(off_the_pair_path, operands)) for operands in pairs]
    trials = [Trial("complex64", "xla", in_mode(task.complex64, "xla"), *plain)]
    trials += [Trial("pair", mode, in_mode(task.pair, mode), *pairs) for mode in modes]
    # For an op that a GPU lacks, TensorFlow would copy the operands on every call.
    is_moved = bool(not Target.current().is_cpu and survey(task.complex64, plain[0]).missing)
    twin = in_mode(task.complex64, plainly)
    if is_moved:
        twin, plain = _on_cpu(twin), _on_cpu(tf.nest.map_structure)(tf.identity, plain)
    # It comes first, as the truth: XLA has some complex gradients wrong.
    trials.insert(0, Trial("complex64", plainly, twin, *plain))
    return {
        "task": name,
        "kind": "chain" if name in CHAINS else "operation",
        "elements": math.prod(task.shape(size)),
        "moved_to_cpu": [trials[0].label] if is_moved else [],
        "contenders": measured(trials, seconds),
    }


def _on_cpu(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        with tf.device("CPU:0"):
            return function(*arguments)

    return call
