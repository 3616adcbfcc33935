"""The pair path holds nothing complex in its GraphDef or its HLO, and survives being saved."""

import re
from typing import Any

import numpy as np
import tensorflow as tf

from ..modes import in_mode, reloaded
from ..numerics.distance import differing_bits
from ..records import Check, judge
from ..scans import count_hlo_types, hlo_stages, scan_graphdef
from ..setup.workload import PLANES, Computation, Outputs, Workload, pair_step
from .agreement import oracle_step


def graphdef_of(workload: Workload, step: Computation) -> Any:
    """The GraphDef of a step, forward and backward."""
    return workload.function(step, "graph").get_concrete_function().graph.as_graph_def()


def hlo_of(workload: Workload, step: Computation) -> dict[str, str]:
    """A step's HLO for the workload's device, before and after optimisation."""
    planes = workload.planes
    with workload.device.scope():
        return hlo_stages(workload.function(step, "xla"), *planes)


def check_graphdef(workload: Workload) -> Check:
    """Scans the pair path, and the oracle to show that the scan can find something."""
    ours, theirs = (scan_graphdef(graphdef_of(workload, step)) for step in (pair_step, oracle_step))
    faults = []
    if ops := sorted({finding.op for finding in ours}):
        faults.append(f"the pair path has complex nodes ({', '.join(ops)})")
    if not theirs:
        faults.append("the scan missed the oracle's complex64")
    success = (
        "The pair path's GraphDef, forward and backward, has no complex dtype and no complex op. "
        "The same scan flags the oracle."
    )
    details = {"pair": [x._asdict() for x in ours], "oracle": [x._asdict() for x in theirs]}
    result = f"{len(ours)} complex nodes, against {len(theirs)} in the oracle"
    return judge("graphdef", "The GraphDef holds nothing complex", faults, success, details, result)


def check_xla(workload: Workload) -> Check:
    """Counts type tokens in the HLO of both branches, and tries XLA on unequal planes."""
    tokens = {
        branch: {stage: count_hlo_types(hlo) for stage, hlo in hlo_of(workload, step).items()}
        for branch, step in {"pair": pair_step, "oracle": oracle_step}.items()
    }
    faults = []
    for stage, counts in tokens["pair"].items():
        if not counts["bf16"]:
            faults.append(f"the pair path's {stage} has no bf16")
        faults += [f"the pair path's {stage} has {t}" for t in ("c64", "c128") if counts[t]]
        if not tokens["oracle"][stage]["c64"]:
            faults.append(f"the scan missed c64 in the oracle's {stage}")
    compiled = in_mode(pair_step, "xla", workload.specs(dynamic=True))
    if "shape" not in _error_at_unequal_planes(workload, compiled).lower():
        faults.append("XLA broadcast planes of unequal shapes")
    success = (
        "The pair path's HLO has bf16 and neither c64 nor c128, before and after optimisation. "
        "The same count finds c64 in the oracle. Unequal planes do not compile."
    )
    ours, theirs = (sum(c["c64"] + c["c128"] for c in t.values()) for t in tokens.values())
    result = f"{ours} mentions of a complex type, against {theirs} in the oracle"
    return judge("xla", "XLA compiles it with no complex type", faults, success, tokens, result)


def check_saved_model(workload: Workload) -> Check:
    """Saves the whole step, reloads it, and calls its serving signature by name."""
    step = in_mode(pair_step, "graph", workload.specs(dynamic=True))
    serve = reloaded(step.get_concrete_function(), serve=True).signatures["serving_default"]

    def by_name(*planes: tf.Tensor) -> Outputs:
        return serve(**dict(zip(PLANES, planes, strict=True)))

    planes = workload.planes
    with workload.device.scope():
        before, after = step(*planes), by_name(*planes)
    error = _error_at_unequal_planes(workload, by_name)
    refusal = re.search(r"assertion failed: (.*has shape.*)", error)  # without the stack trace
    differing = {
        name: int(np.count_nonzero(differing_bits(after[name].numpy(), values.numpy())))
        for name, values in before.items()
    }

    faults = [f"{name} changed on reloading" for name, count in differing.items() if count]
    if refusal is None:
        faults.append("the reloaded model did not refuse planes of lengths 3 and 1")
    details = {"differing": differing, "mismatch_refusal": refusal and refusal[1].strip()}
    success = (
        f"The reloaded model takes {len(PLANES)} named planes, returns "
        f"{len(after)} named outputs with the same bits as before, and refuses unequal shapes."
    )
    result = f"{sum(map(bool, differing.values()))} of {len(differing)} outputs change on reloading"
    title = "It survives a SavedModel round trip"
    return judge("saved_model", title, faults, success, details, result)


def _error_at_unequal_planes(workload: Workload, step: Computation) -> str:
    """Three planes have length 3 and one has length 1, which plain arithmetic would broadcast."""
    leading = [1] * (workload.signal.ndim - 1)
    planes = [tf.ones([*leading, length], tf.bfloat16) for length in (3, 3, 3, 1)]
    try:
        with workload.device.scope():
            step(*planes)
    except tf.errors.InvalidArgumentError as error:
        return error.message
    return ""
