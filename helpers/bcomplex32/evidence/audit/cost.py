"""What the port costs beside the reference: bytes, and the time and memory of a training step."""

import contextlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

from ..._core.convert import to_complex64
from ..._core.internals import xla_buffers
from ..._porting.rules.known_ops import GROUPS
from ...pair import Pair
from ..benchmark.measuring import MODE_NAMES, Row, Trial, fastest, peak_bytes, timed
from ..modes import bytes_of
from ..records import Check, judge
from ..scans import graph_nodes
from ..setup.environment import processor
from .preparation import Sides, elements_of
from .rounding import agreement
from .side import Side

_SECONDS = 1.5
# The growth of resident memory says little about less than this.
MIN_PEAK = 2**23
# The options of `bc.port` that the audit tries unasked, by their names in the record.
SETTINGS: dict[str, dict[str, Any]] = {
    "true": {"recompute": True},
    "bfloat16": {"recompute": "bfloat16"},
    "mixed": {"precision": "bfloat16"},
    "mixed_recompute": {"precision": "bfloat16", "recompute": True},
}

Trials = Mapping[str, Callable[..., Any]]


def check_cost(sides: Sides, small: Sides, skip: Collection[str], trials: Trials) -> Check:
    """Only bytes are judged: a time describes one machine at one moment."""
    sizes = {
        who: {"inputs": bytes_of(side.arguments), "outputs": side.output_bytes}
        for who, side in sides.items()
    }
    details = {"bytes": sizes, "processor": processor()}
    totals = {who: sum(size.values()) for who, size in sizes.items()}
    title = "Inputs and outputs take no more bytes"
    summary = f"Inputs and outputs take {totals['port']:,} bytes"
    if "reference" not in sides:
        return Check("audit_cost", title, "not run", f"{summary}. There is no reference.", details)
    if "timing" not in skip:
        modes = [mode for mode in MODE_NAMES if mode not in skip]
        details |= _measure_step(sides, small, modes, trials)
    summary += f", against the reference's {totals['reference']:,}"
    faults = [summary.lower()] if totals["port"] > totals["reference"] else []
    return judge("audit_cost", title, faults, f"{summary}.", details)


def _measure_step(sides: Sides, small: Sides, modes: list[str], trials: Trials) -> Row:
    """Each side in the faster of the modes. It is empty if a side runs in none.

    Large inputs are too much for the port's graph mode, so without XLA both sides take the slice.
    """
    port, reference = sides["port"], _with_complex_weights(sides["reference"])
    is_large = small["port"] is not port
    steps = _steps("port", port, [mode for mode in modes if mode == "xla" or not is_large])
    if is_large and not steps:
        return _measure_step(small, small, modes, trials)
    others = {name: replace(port, call=port.call.of(trials[name])) for name in trials}
    port_modes = [step.mode for step in steps]
    for name, side in others.items():
        steps += _steps(name, side, port_modes)
    steps += _steps("reference", reference, modes)

    found, everyone = timed(steps, _SECONDS), {"port": port, "reference": reference} | others
    best = {who: run for who in everyone if (run := fastest(found, who))}
    if "port" not in best or "reference" not in best:
        return {}
    has_fft = {who: _has_fft(everyone[who], best[who]["mode"]) for who in sides}
    step = {who: best[who] for who in sides} | {
        "elements": elements_of(port),
        "with_backward": bool(port.weights),
        "replaces_fft": has_fft["reference"] and not has_fft["port"],
    }
    measure, sizes = _memory(best, steps, everyone)
    memory = {who: {"bytes": sizes[who]} for who in sides if sizes}
    tried: Row = {"recompute": {}, "precision": {}}
    for name, other in others.items():
        if run := best.get(name):
            run |= agreement(other.run(run["mode"]), port.run(run["mode"]))
            run["bytes"] = sizes.get(name)
        tried["precision" if "precision" in SETTINGS[name] else "recompute"][name] = run
    return {"step": step, "memory": memory and memory | {"measure": measure}, **tried}


def _memory(best: Row, steps: list[Trial], sides: Sides) -> tuple[str, dict[str, int]]:
    """The measure, and everyone's bytes by it. There are none if it would say little."""
    compiled = {step.contender: step for step in steps if step.mode == "xla"}
    if compiled.keys() == best.keys():
        return "XLA's buffers", {
            who: xla_buffers(x.function, *x.held)[0] for who, x in compiled.items()
        }
    peaks = {
        step.contender: peak_bytes(step, [sides[step.contender].arguments]) or 0
        for step in steps
        if step.mode == best[step.contender]["mode"]
    }
    return "peak memory", peaks if min(peaks["port"], peaks["reference"]) >= MIN_PEAK else {}


def _with_complex_weights(reference: Side) -> Side:
    """In a real step its gradients arrive as complex64, so it must not pay for joining planes."""
    weights = {
        name: [to_complex64(Pair(*parts))] if parts[1:] else parts
        for name, parts in reference.weights.items()
    }
    return replace(reference, weights=weights)


def _steps(who: str, side: Side, modes: list[str]) -> list[Trial]:
    """The step in each of the modes that can run it."""
    steps, batch = [], (side.arguments, side.weights)
    for mode in modes:
        with contextlib.suppress(Exception):  # `check_modes` says why
            steps.append(Trial(who, mode, side.traced(mode), batch))
    return steps


def _has_fft(side: Side, mode: str) -> bool:
    graph = side.graph(mode).as_graph_def()
    return any(node.op in GROUPS["fft"] for _, node in graph_nodes(graph))
