"""What the port costs beside the reference: bytes, and the time and memory of a training step."""

import contextlib
from collections.abc import Collection, Mapping
from dataclasses import replace

from ..._core.convert import to_complex64
from ..._porting.rules import GROUPS
from ...pair import Pair
from ..product.scans import graph_nodes
from ..records import Check, judge
from ..setup.machine import processor
from ..speed.memory import bytes_of, peak_bytes
from ..speed.steps import MODE_NAMES, Step, fastest, time_steps
from ..speed.timing import Row
from .program import Program
from .slices import elements_of

_SECONDS = 1.5
# The growth of resident memory says little about less than this.
MIN_PEAK = 2**23

Programs = Mapping[str, Program]


def check_cost(
    programs: Programs, small: Programs, output_bytes: Mapping[str, int], skip: Collection[str]
) -> Check:
    """Only bytes are judged: a time describes one machine at one moment."""
    sizes = {
        who: {"inputs": bytes_of(program.arguments), "outputs": output_bytes[who]}
        for who, program in programs.items()
    }
    details = {"bytes": sizes, "processor": processor()}
    totals = {who: sum(size.values()) for who, size in sizes.items()}
    title = "Inputs and outputs take no more bytes"
    summary = f"Inputs and outputs take {totals['port']:,} bytes"
    if "reference" not in programs:
        return Check("audit_cost", title, "not run", f"{summary}. There is no reference.", details)
    if "timing" not in skip:
        details |= _measure_step(programs, small, [mode for mode in MODE_NAMES if mode not in skip])
    summary += f", against the reference's {totals['reference']:,}"
    faults = [summary.lower()] if totals["port"] > totals["reference"] else []
    return judge("audit_cost", title, faults, f"{summary}.", details)


def _measure_step(programs: Programs, small: Programs, modes: list[str]) -> Row:
    """Each side in the faster of the modes. It is empty if a side runs in none.

    Large inputs are too much for the port's graph mode, so without XLA both sides take the slice.
    """
    port, reference = programs["port"], _with_complex_weights(programs["reference"])
    is_large = small["port"] is not port
    steps = _steps("port", port, [mode for mode in modes if mode == "xla" or not is_large])
    if is_large and not steps:
        return _measure_step(small, small, modes)
    steps += _steps("reference", reference, modes)
    found = time_steps(steps, _SECONDS)
    ours, theirs = fastest(found, "port"), fastest(found, "reference")
    if not ours or not theirs:
        return {}

    sides = {"port": ours, "reference": theirs}
    step = sides | {
        "elements": elements_of(port),
        "with_backward": bool(port.weights),
        "replaces_fft": _has_fft(reference, theirs["mode"]) and not _has_fft(port, ours["mode"]),
    }
    measure, sizes = "XLA's buffers", {who: side["buffer_bytes"] for who, side in sides.items()}
    if not all(sizes.values()):
        calls, measure = {each.label: each for each in steps}, "peak memory"
        for who, side in sides.items():
            sizes[who] = peak_bytes(calls[f"{who}_{side['mode']}"], [programs[who].arguments]) or 0
        if min(sizes.values()) < MIN_PEAK:
            return {"step": step}
    memory = {who: {"bytes": size} for who, size in sizes.items()}
    return {"step": step, "memory": memory | {"measure": measure}}


def _with_complex_weights(reference: Program) -> Program:
    """In a real step its gradients arrive as complex64, so it must not pay for joining planes."""
    weights = {
        name: [to_complex64(Pair(*parts))] if parts[1:] else parts
        for name, parts in reference.weights.items()
    }
    return replace(reference, weights=weights)


def _steps(who: str, program: Program, modes: list[str]) -> list[Step]:
    """The step in each of the modes that can run it."""
    steps, batch = [], (program.arguments, program.weights)
    for mode in modes:
        with contextlib.suppress(Exception):  # `check_modes` says why
            steps.append(Step(who, mode, program.traced(mode, True), batch))
    return steps


def _has_fft(program: Program, mode: str) -> bool:
    graph = program.graph(mode).as_graph_def()
    return any(node.op in GROUPS["fft"] for _, node in graph_nodes(graph))
