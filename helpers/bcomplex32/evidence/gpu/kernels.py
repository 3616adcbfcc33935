"""Checks that TensorFlow has a GPU kernel for every op of the pair path."""

from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf

import bcomplex32 as bc

from ..._core.target import H100, building_for
from ..models import MODELS
from ..models.model import rounded, training_step
from ..multiply.oracle import oracle_step
from ..numerics.twins import off_the_pair_path
from ..quiet import warnings_hidden
from ..records import Check, judge
from ..setup.registry import survey
from ..setup.workload import pair_step
from ..speed.tasks import TASKS
from .programs import LINEAR, MOVES, with_gradients

_SIZE = 256  # of the operands: larger than any shape or index that a graph computes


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
