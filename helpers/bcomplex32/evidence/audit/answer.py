"""The few plain lines with which an audit begins: is the port right, and what does it gain?"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..numerics.distance import CLEAN_DB, snr_of
from ..records import Check, Status
from ..speed.steps import MODE_NAMES, change
from ..speed.timing import milliseconds
from .accuracy import judged
from .cost import MIN_PEAK, SETTINGS

# Below this many elements an input, a step's time is mostly TensorFlow's cost for a call.
_TINY = 2**14


class Answer(NamedTuple):
    verdict: str  # such as "Correct, but 4.0 times slower and no smaller"
    is_gain: bool  # it is right, better in time or memory, and worse in neither
    lines: list[str]


def answer_of(checks: Mapping[str, Check], status: Status, subject: dict[str, Any]) -> Answer:
    """For an audit of a port against a reference."""
    cost, min_snr = checks["audit_cost"].details, subject["min_snr"]
    time, memory = (
        _ratio(cost.get(key), unit) for key, unit in [("step", "median"), ("memory", "bytes")]
    )
    changes = [(time, "faster", "slower"), (memory, "smaller", "larger")]
    found = [(change(1 / ratio), ratio, better, worse) for ratio, better, worse in changes if ratio]
    gains = [f"{1 / ratio:.1f} times {word}" for kind, ratio, word, _ in found if kind == "gain"]
    losses = [f"{ratio:.1f} times {word}" for kind, ratio, _, word in found if kind == "loss"]
    unchanged = [f"no {word}" for kind, _, word, _ in found if kind == "same"]

    verdict = {"passed": "Correct", "failed": "Failed"}.get(status, "Inconclusive")
    if status == "passed" and losses:
        verdict += f", but {' and '.join(losses + unchanged)}"
        verdict += f", though {gains[0]}" if gains else ""
    elif status == "passed":
        verdict += f", and {' and '.join(gains)}" if gains else ""
        verdict += f", but {' and '.join(unchanged)}" if unchanged else ""
    lines = [
        _accuracy_line(checks["audit_outputs"], checks["audit_gradients"], min_snr),
        _time_line(cost.get("step"), time),
        _memory_line(cost, memory),
        _complex_line(checks["audit_graphdef"], checks["audit_hlo"]),
        *(_recompute_line(name, cost, subject) for name in cost.get("recompute", {})),
        *_advice(cost, time),
    ]
    return Answer(verdict, status == "passed" and bool(gains) and not losses, lines)


def _ratio(measured: dict[str, Any] | None, unit: str) -> float | None:
    """The port's over the reference's."""
    return measured["port"][unit] / measured["reference"][unit] if measured else None


def _accuracy_line(outputs: Check, gradients: Check, min_snr: float) -> str:
    line = (
        f"Accuracy: outputs {_worst(outputs, min_snr)}, gradients {_worst(gradients, min_snr)}. "
        f"At least {min_snr:g} dB is required."
    )
    arrays = [*_arrays(outputs), *_arrays(gradients)]
    if across := [snr_of(found) for found in arrays if "jumps" in found]:
        lowest = _decibels(min(across))
        line += (
            " Rounding the inputs moves some values across a jump, such as ReLU's gradient has at "
            f"0. That is no fault of the port and is not counted; with it, {lowest} are left."
        )
    return line


def _arrays(check: Check) -> list[dict[str, Any]]:
    return list(check.details.get("arrays", {}).values())


def _worst(check: Check, min_snr: float) -> str:
    ratios = [snr_of(found) for found in map(judged, _arrays(check)) if found["snr_db"] is not None]
    if check.status != "failed":
        return _decibels(min(ratios)) if ratios else "not compared"
    return f"only {_decibels(min(ratios))}" if min(ratios, default=min_snr) < min_snr else "wrong"


def _decibels(ratio: float) -> str:
    return f"over {CLEAN_DB} dB" if ratio > CLEAN_DB else f"{ratio:.1f} dB"


def _time_line(step: dict[str, Any] | None, ratio: float | None) -> str:
    if not step or not ratio:
        return "Time of a training step: not run."
    ours, theirs = (
        f"{milliseconds(step[who]['median'])} ms in {MODE_NAMES[step[who]['mode']]}"
        for who in ("port", "reference")
    )
    what = "a training step" if step["with_backward"] else "the forward pass"
    return f"Time of {what}: {ratio:.2f} times as long. Pairs take {ours}, and complex64 {theirs}."


def _memory_line(cost: dict[str, Any], ratio: float | None) -> str:
    memory, sizes, is_timed = cost.get("memory"), cost["bytes"], "step" in cost
    ours, theirs = (_bytes(sum(sizes[who].values())) for who in ("port", "reference"))
    stored = f"Inputs and outputs alone take {ours} against {theirs}."
    if not memory or not ratio:
        needs = f", as it needs XLA or a step of {_bytes(MIN_PEAK)} on Linux" if is_timed else ""
        return f"Memory of that step: not run{needs}. {stored}"
    ours, theirs = (_bytes(memory[who]["bytes"]) for who in ("port", "reference"))
    return (
        f"Memory of that step: {ratio:.2f} times as much, {ours} against {theirs} in "
        f"{memory['measure']}. {stored}"
    )


def _bytes(count: int) -> str:
    power = min(int(math.log(max(count, 1), 1024)), 3)
    return f"{count / 1024**power:.4g} {['bytes', 'KiB', 'MiB', 'GiB'][power]}"


def _complex_line(graphdef: Check, hlo: Check) -> str:
    if "failed" in (graphdef.status, hlo.status):
        return "Complex dtypes: still in the graph."
    scan = hlo if graphdef.status == "not run" else graphdef
    if scan.status != "passed":
        how = "not scanned" if scan.status == "not run" else "not scanned whole"
        return f"Complex dtypes: the graph was {how}."
    if kept := scan.details.get("kept"):
        return f"Complex dtypes: only in the ops that you chose to keep ({', '.join(kept)})."
    return "Complex dtypes: none in the graph."


def _recompute_line(name: str, cost: dict[str, Any], subject: dict[str, Any]) -> str:
    """What a setting would give, beside `complex64` like the lines before it."""
    setting = f"recompute={SETTINGS[name]!r}".replace("'", '"')
    if not (trial := cost["recompute"][name]):
        return f"With {setting} the step cannot run. To see why, audit with --recompute {name}."
    time, snr = trial["median"] / cost["step"]["reference"]["median"], float(trial["snr_db"])
    size, without = trial["bytes"], cost["memory"]
    memory = f"{size / without['reference']['bytes']:.2f} times the memory, " if size else ""
    line = (
        f"With {setting}: {memory}{time:.2f} times as long, and gradients that agree with those "
        f"without it to {_decibels(snr)}."
    )
    if size and change(without["port"]["bytes"] / size) != "gain":
        return f"{line} It saves little or no memory here."
    if snr < subject["min_snr"]:
        return f"{line} That is under the mark."
    model = subject["reference"].rpartition(":")[2].replace("<lambda>", "model")
    keep = f'keep="{",".join(subject["keep"])}", ' if subject["keep"] else ""
    return f"{line} Write: bc.port({model}, {keep}{setting})"


def _advice(cost: dict[str, Any], time: float | None) -> list[str]:
    advice = []
    if time and cost["step"]["elements"] < _TINY:
        advice.append(
            "These inputs are so small that the time is mostly TensorFlow's cost for a call. "
            "Audit inputs of your real size, with --data or --shape."
        )
    if time and change(1 / time) == "loss" and cost["step"]["replaces_fft"]:
        advice.append(
            'Try --keep fft, or keep="fft" in bc.port: on a CPU, TensorFlow\'s own FFT is often '
            "faster than one on planes."
        )
    return advice
