"""A digest of what a graph computes, whatever its names, its order or its gradient rules."""

import functools
import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ..._porting.tracing.func_graphs import function_graph
from ..._porting.tracing.program import CALLS

_PASS_THROUGH = ("Identity", "IdentityN", "PreventGradient", "StopGradient")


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
