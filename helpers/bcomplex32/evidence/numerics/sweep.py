"""The long accuracy run: every input of each one-argument operation, and large samples."""

import functools
import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ..._core.target import CPU, building_for
from ..._porting.tracing.func_graphs import function_graph
from ..._porting.tracing.program import CALLS
from ...pair import Pair
from ...table import OPERATIONS, UNARY
from ..modes import compiled
from . import accuracy
from .accuracy import INPUT_CLASSES, SAMPLES, Tally
from .reference import round_to_bits, true_values

SCHEMA_VERSION = 1
EVERY_INPUT = "every_input"
BLOCK = 2**19
_PASS_THROUGH = ("Identity", "IdentityN", "PreventGradient", "StopGradient")


class Job(NamedTuple):
    operation: str
    inputs: str  # EVERY_INPUT, or a key of SAMPLES
    size: int

    @property
    def key(self) -> str:
        return f"{self.operation}/{self.inputs}"

    @property
    def blocks(self) -> int:
        return self.size // BLOCK

    def holds(self, tallies: dict[str, Tally]) -> bool:
        """Samples built to be hard need only stay within 1 ulp."""
        if self.inputs in ("cancelling", "extreme_exponents"):
            return all(tally.within_bound for tally in tallies.values())
        return accuracy.meets_contract(tallies)


JOBS = [
    *(Job(name, EVERY_INPUT, 2**32) for name in UNARY),
    *(Job(name, "standard_normal", 2**24) for name in UNARY),
    *(
        Job(name, inputs, 2**28 if inputs in ("random_bits", "standard_normal") else 2**24)
        for name in ("add", "subtract", "divide")
        for inputs in SAMPLES
    ),
]


def advance(job: Job, progress: dict[str, Any] | None) -> Iterator[dict[str, Any]]:
    """Yields the job's progress after each block. It starts afresh if the formula has changed."""
    formula = fingerprint(job.operation)
    if progress is None or progress["formula"] != formula:
        progress = {"formula": formula, "inputs": 0, "tallies": {}}
    function = compiled(OPERATIONS[job.operation].function)
    for block in range(progress["inputs"] // BLOCK, job.blocks):
        so_far, found = tallies_of(progress), measure_block(job, block, function)
        tallies = {label: asdict(so_far[label] + found[label]) for label in INPUT_CLASSES}
        progress = {"formula": formula, "inputs": (block + 1) * BLOCK, "tallies": tallies}
        yield progress


def tallies_of(progress: dict[str, Any]) -> dict[str, Tally]:
    return {label: Tally(**progress["tallies"].get(label, {})) for label in INPUT_CLASSES}


def measure_block(job: Job, block: int, function: Callable[..., Any]) -> dict[str, Tally]:
    if job.inputs != EVERY_INPUT:
        planes = 2 * len(OPERATIONS[job.operation].arguments)
        inputs = SAMPLES[job.inputs](np.random.default_rng(block), planes, BLOCK)
    else:
        inputs = block_inputs(block)
    outputs = accuracy.to_bits(function(*accuracy.to_pairs(inputs)))

    # Only what differs from the correctly rounded bits needs a closer look.
    differs = (outputs != _expected(job.operation, inputs)).any(0)
    tallies = accuracy.measure(job.operation, inputs[:, differs], outputs[:, differs])
    classes = accuracy.classify(inputs)
    for index, label in enumerate(INPUT_CLASSES):
        matching = int(np.count_nonzero((classes == index) & ~differs))
        tallies[label] += Tally(matching * len(outputs))
    return tallies


def block_inputs(block: int) -> np.ndarray:
    """A few bit patterns of x, each against every y."""
    words = np.arange(block * BLOCK, (block + 1) * BLOCK)
    return np.array(np.divmod(words, 2**16), np.uint16)


def _expected(name: str, inputs: np.ndarray) -> np.ndarray:
    # In pieces that stay in the processor's cache.
    pieces = [
        [round_to_bits(plane) for plane in true_values(name, accuracy.to_complex(piece))]
        for piece in np.split(inputs, inputs.shape[1] // 2**14, axis=1)
    ]
    return np.concatenate(pieces, axis=1)


def fingerprint(name: str) -> str:
    """A digest of the graph that computes the operation's value under XLA on a CPU."""
    operation = OPERATIONS[name]
    specs = [Pair(*[tf.TensorSpec([BLOCK], tf.bfloat16)] * 2)] * len(operation.arguments)
    with building_for(CPU):
        return graph_digest(compiled(operation.function).get_concrete_function(*specs))


def graph_digest(concrete: Any) -> str:
    """Covers each op that a concrete function's results depend on: type, attributes and inputs."""
    arguments = [_hash(place, x.dtype.name) for place, x in enumerate(concrete.inputs)]
    return _hash(_results(concrete.graph, arguments))[:16]


def _results(graph: Any, arguments: Sequence[str]) -> list[str]:
    given = dict(zip((x.op for x in graph.inputs), arguments, strict=True))

    @functools.cache
    def digest(op: tf.Operation, index: int) -> str:
        if op in given:
            return given[op]
        if op.type in _PASS_THROUGH:
            return digest(op.inputs[index].op, op.inputs[index].value_index)
        inputs = [digest(x.op, x.value_index) for x in op.inputs]
        if op.type in CALLS:
            return _results(function_graph(op, op.get_attr("f")), inputs)[index]
        settings = [
            _results(function_graph(op, value.func), inputs[1:])[index]  # a branch has no condition
            if value.HasField("func")
            else _setting(value)
            for key, value in sorted(op.node_def.attr.items())
            if not key.startswith("_")
        ]
        return _hash(op.type, index, inputs, settings)

    return [digest(x.op, x.value_index) for x in graph.outputs]


def _setting(value: Any) -> bytes:
    if not value.HasField("tensor"):
        return value.SerializeToString(deterministic=True)
    array = tf.make_ndarray(value.tensor)
    if array.dtype.kind == "f":  # NaNs vary in sign with the processor
        array = np.where(np.isnan(array), array.dtype.type(np.nan), array)
    return str(array.shape).encode() + array.tobytes()


def _hash(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()
