"""The pair path after a round trip through a SavedModel with dynamic shapes."""

import re
from typing import Any

import numpy as np
import tensorflow as tf

from ..modes import in_mode, reloaded
from ..numerics.distance import differing_bits
from ..records import Check, judge
from ..setup.workload import PLANES, Workload, pair_step, to_host
from .graphs import unequal_planes


def check_saved_model(workload: Workload) -> Check:
    """Saves the whole step, reloads it, and calls its serving signature by name."""
    step = in_mode(pair_step, "graph", workload.specs(dynamic=True))
    serve = reloaded(step.get_concrete_function(), serve=True).signatures["serving_default"]

    planes, unequal = workload.planes, unequal_planes(workload)
    with workload.device.scope():
        before = to_host(step(*planes)).values
        after = to_host(serve(**dict(zip(PLANES, planes, strict=True)))).values
        refusal = _refusal(serve, unequal)
    differing = {
        name: int(np.count_nonzero(differing_bits(after[name], values)))
        for name, values in before.items()
    }

    faults = [f"{name} changed on reloading" for name, count in differing.items() if count]
    if refusal is None:
        faults.append("the reloaded model did not refuse planes of lengths 3 and 1")
    details = {
        "inputs": _describe(serve.structured_input_signature[1]),
        "outputs": _describe(serve.structured_outputs),
        "differing": differing,
        "mismatch_refusal": refusal,
    }
    success = (
        f"The reloaded model takes {len(PLANES)} named planes, returns "
        f"{len(after)} named outputs with the same bits as before, and refuses unequal shapes."
    )
    result = f"{sum(map(bool, differing.values()))} of {len(differing)} outputs change on reloading"
    title = "It survives a SavedModel round trip"
    return judge("saved_model", title, faults, success, details, result)


def _refusal(serve: Any, planes: list[tf.Tensor]) -> str | None:
    """The message of the shape assertion, without the stack trace around it."""
    try:
        serve(**dict(zip(PLANES, planes, strict=True)))
    except tf.errors.InvalidArgumentError as error:
        found = re.search(r"assertion failed: (.*has shape.*)", error.message)
        return found[1].strip() if found else None
    return None


def _describe(specs: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return {
        name: {"dtype": spec.dtype.name, "shape": spec.shape.as_list()}
        for name, spec in sorted(specs.items())
    }
