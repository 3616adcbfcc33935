"""The programs that are compiled for an H100 and replayed, and the check of their kernels."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf

import bcomplex32 as bc

from .._core.target import H100, building_for
from .._porting.tracing.func_graphs import is_inexact
from .benchmark.operations import TASKS, Task
from .models import SAMPLE, build
from .models.base import rounded, training_step
from .multiply.agreement import oracle_step
from .multiply.placement import multiply_twice
from .numerics.twins import off_the_pair_path
from .quiet import warnings_hidden
from .records import Check, judge
from .setup.registry import survey
from .setup.workload import pair_step

_SIZE = 256  # of the operands: larger than any shape or index that a graph computes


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
        sources = [*filter(is_inexact, tf.nest.flatten(arguments))]
        with tf.GradientTape() as tape:
            tape.watch(sources)
            results = function(*arguments)
        targets = [*filter(is_inexact, tf.nest.flatten(results))]
        return results, tape.gradient(targets, sources, targets) if targets else []

    return step


def check_kernels(all_models: bool = True) -> Check:
    """Surveys the pair path and its `complex64` references, forward and backward."""
    title = "Every op of the pair path has a GPU kernel"
    if not tf.test.is_built_with_cuda():
        return Check("kernels", title, "not run", "This build of TensorFlow has no GPU kernels.")
    ours, references = {}, {}
    with building_for(H100), warnings_hidden():  # of casts in TensorFlow's own gradients
        for name, function, twin, arguments in _programs(all_models):
            ours[name] = survey(function, arguments)
            if twin:
                references[name] = survey(twin, [*map(off_the_pair_path, arguments)])
    faults = [f"{name} lacks {', '.join(s.missing)}" for name, s in ours.items() if s.missing]
    # The benchmark moves a task's twin to the CPU. Every other reference stays on the device.
    lacking = {name: s.missing for name, s in references.items() if s.missing}
    faults += [f"complex64 {n} lacks {', '.join(lacking[n])}" for n in lacking if n not in TASKS]
    details = {
        "ops": sorted({op for s in ours.values() for op in s.ops}),
        "host_nodes": {name: s.host_nodes for name, s in ours.items()},
        "references_on_cpu": lacking,
    }
    success = (
        f"TensorFlow's registry lists one for each op and dtype of {len(ours)} programs, forward "
        "and backward. This check runs none of them."
    )
    missing = {op for s in ours.values() for op in s.missing}
    result = f"{len(missing)} of {len(details['ops'])} kernels missing; looked up, not run"
    return judge("kernels", title, faults, success, details, result)


def _programs(all_models: bool) -> Iterator[tuple[str, Any, Any, Sequence[Any]]]:
    """Each one's name, its step, its reference's step if it has one, and its arguments."""
    for name, task in TASKS.items():
        yield name, with_gradients(task.pair), with_gradients(task.complex64), task.operands(_SIZE)
    for name, function in (LINEAR | MOVES).items():
        yield name, with_gradients(function), None, TASKS["fft"].operands(_SIZE)
    yield "workload", pair_step, _oracle, tf.nest.flatten(TASKS["step"].operands(_SIZE))
    for name in SAMPLE if all_models else SAMPLE[:1]:
        model = build(name, tiny=True)
        losses = bc.port(model.objective), model.objective
        ported, twin = (training_step(loss, model.trainable_variables) for loss in losses)
        yield name, ported, twin, rounded(model.examples(2))[0]


def _oracle(*widened: tf.Tensor) -> Any:
    return oracle_step(*(tf.cast(plane, tf.bfloat16) for plane in widened))
