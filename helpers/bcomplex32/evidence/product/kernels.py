"""Reads TensorFlow's registry of GPU kernels, which is there without a GPU too."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

import bcomplex32 as bc

from ..._core.internals import registered_kernels
from ..._core.target import H100, building_for
from ..models import MODELS
from ..models.model import rounded, training_step
from ..modes import in_mode, specs_like
from ..numerics.twins import off_the_pair_path
from ..quiet import warnings_hidden
from ..records import Check, judge
from ..setup.workload import pair_step
from ..speed.tasks import TASKS
from .oracle import oracle_step
from .programs import LINEAR, MOVES, with_gradients
from .scans import graph_nodes, op_definition

_SIZE = 256  # of the operands: larger than any shape or index that a graph computes


class Survey(NamedTuple):
    """How a program would fare on a GPU without XLA."""

    ops: list[str]  # each with its dtypes, such as `Cast(bfloat16, float32)`
    missing: list[str]  # those of them that have no GPU kernel
    host_nodes: int  # nodes with a result of the input's size that their kernel keeps on the host


def check_kernels() -> Check:
    """Surveys the pair path and its `complex64` references, forward and backward."""
    title = "Every op of the pair path has a GPU kernel"
    if not tf.test.is_built_with_cuda():
        return Check("kernels", title, "not run", "This build of TensorFlow has no GPU kernels.")
    ours, references = {}, {}
    with building_for(H100), warnings_hidden():  # of casts in TensorFlow's own gradients
        for name, function, twin, arguments in _programs():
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


def _programs() -> Iterator[tuple[str, Any, Any, Sequence[Any]]]:
    """Each one's name, its step, its reference's step if it has one, and its arguments."""
    for name, task in TASKS.items():
        yield name, with_gradients(task.pair), with_gradients(task.complex64), task.operands(_SIZE)
    for name, function in (LINEAR | MOVES).items():
        yield name, with_gradients(function), None, TASKS["fft"].operands(_SIZE)
    yield "workload", pair_step, _oracle, tf.nest.flatten(TASKS["step"].operands(_SIZE))
    for name, build in MODELS.items():
        model = build()
        losses = bc.port(model.loss), model.loss
        ported, twin = (training_step(loss, model.trainable_variables) for loss in losses)
        yield name, ported, twin, rounded(model.examples(2))[0]


def _oracle(*widened: tf.Tensor) -> Any:
    return oracle_step(*(tf.cast(plane, tf.bfloat16) for plane in widened))


def survey(function: Callable[..., Any], arguments: Sequence[Any]) -> Survey:
    """Traces `function`, and looks up each node. Nothing runs."""
    graph = in_mode(function, "graph", specs_like(arguments)).get_concrete_function().graph
    size = tf.nest.flatten(arguments)[0].shape.num_elements()
    graph_def = graph.as_graph_def(add_shapes=True)
    ops, missing, host_nodes = set(), set(), 0
    for _, node in graph_nodes(graph_def):
        if _label(node) == "Const(string)":  # an assertion's message, which the host holds anyway
            continue
        ops.add(_label(node))
        if (kernel := _gpu_kernel(node)) is None:
            missing.add(_label(node))
        elif any(out.name in kernel.host_memory_arg for out in op_definition(node.op).output_arg):
            shapes = map(tf.TensorShape, node.attr["_output_shapes"].list.shape)
            host_nodes += any((shape.num_elements() or 0) >= size for shape in shapes)
    return Survey(sorted(ops), sorted(missing), host_nodes)


def _gpu_kernel(node: Any) -> Any:
    for kernel in _gpu_kernels(node.op):
        if all(
            set(_types(node.attr[limit.name])) <= set(limit.allowed_values.list.type)
            for limit in kernel.constraint
        ):
            return kernel
    return None


@functools.cache
def _gpu_kernels(op: str) -> list[Any]:
    """A DEFAULT kernel serves any device that has none of its own."""
    kernels = [kernel for kernel in registered_kernels(op).kernel if not kernel.label]
    return [k for device in ("GPU", "DEFAULT") for k in kernels if k.device_type == device]


def _types(attribute: Any) -> list[int]:
    return [attribute.type] if attribute.type else list(attribute.list.type)


def _label(node: Any) -> str:
    types = dict.fromkeys(t for name in sorted(node.attr) for t in _types(node.attr[name]))
    return f"{node.op}({', '.join(tf.as_dtype(t).name for t in types)})"
