"""The few plain lines with which an audit begins: is the port right, and what does it gain?"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..benchmark.measuring import MODE_NAMES, change, milliseconds
from ..numerics.distance import CLEAN_DB, snr_of
from ..records import Check, Status, verdict
from .accuracy import judged
from .cost import MIN_PEAK, SETTINGS

# Below this many elements an input, a step's time is mostly TensorFlow's cost for a call.
_TINY = 2**14
_SCANNED = {
    "passed": "none in the graph",
    "failed": "still in the graph",
    "inconclusive": "the graph was not scanned whole",
    "not run": "the graph was not scanned",
}


class Answer(NamedTuple):
    verdict: str  # such as "Correct, but 4.0 times slower and no smaller"
    is_gain: bool  # it is right, better in time or memory, and worse in neither
    lines: list[str]


class _Setting(NamedTuple):
    """A value of `recompute`, with the step's time and memory as multiples of the reference's."""

    recompute: bool | str
    time: float | None
    memory: float | None

    def changes(self, kind: str) -> list[str]:
        """In words, each `gain`, each `loss`, or each that stays the `same`."""
        found = []
        figures = [(self.time, "faster", "slower"), (self.memory, "smaller", "larger")]
        for ratio, better, worse in figures:
            if ratio and change(1 / ratio) == kind:
                times = f"{max(ratio, 1 / ratio):.1f} times {better if ratio < 1 else worse}"
                found.append(f"no {better}" if kind == "same" else times)
        return found

    @property
    def is_gain(self) -> bool:
        return bool(self.changes("gain")) and not self.changes("loss")

    @property
    def code(self) -> str:
        return f"recompute={self.recompute!r}".replace("'", '"')


def answer_of(checks: Mapping[str, Check], status: Status, subject: dict[str, Any]) -> Answer:
    """For an audit of a port against a reference. The verdict is about the best setting found."""
    cost, min_snr = checks["audit_cost"].details, subject["min_snr"]
    time, memory = _ratio(cost.get("step"), "median"), _ratio(cost.get("memory"), "bytes")
    best = audited = _Setting(subject["recompute"], time, memory)
    lines = [
        _accuracy_line(checks["audit_outputs"], checks["audit_gradients"], min_snr),
        _time_line(cost.get("step"), time),
        _memory_line(cost, memory),
        _complex_line(checks["audit_graphdef"], checks["audit_hlo"]),
        *(f"The port says: {note}" for note in subject.get("notes", [])),
    ]
    for name in cost.get("recompute", {}):
        line, trial = _trial(name, checks, min_snr)
        lines.append(line)
        # Less memory is better, but never at the price of the only gain without a loss.
        if trial and _saves(trial.memory, best.memory) and trial.is_gain >= best.is_gain:
            best = trial
    lines += _advice(cost, time)
    if status != "passed":
        return Answer("Failed" if status == "failed" else "Inconclusive", False, lines)

    gains, losses, unchanged = map(best.changes, ("gain", "loss", "same"))
    text = "Correct" if best is audited else f"Correct with {best.code}"
    text += f", and {' and '.join(gains)}" if best.is_gain else ""
    text += f", but {' and '.join(losses + unchanged)}" if losses or unchanged else ""
    text += f", though {gains[0]}" if gains and losses else ""
    if gains and subject["port"].startswith("bc.port("):
        model = subject["reference"].rpartition(":")[2].replace("<lambda>", "model")
        keep = [f'keep="{",".join(subject["keep"])}"'] if subject["keep"] else []
        arguments = [model, *keep, *([best.code] if best.recompute else [])]
        lines.insert(0, f"Write: bc.port({', '.join(arguments)})")
    return Answer(text, best.is_gain, lines)


def _saves(memory: float | None, beside: float | None) -> bool:
    return bool(memory and beside and change(beside / memory) == "gain")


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
    if not step:
        return "Time of a training step: not run."
    ours, theirs = (
        f"{milliseconds(step[who]['median'])} ms in {MODE_NAMES[step[who]['mode']]}"
        for who in ("port", "reference")
    )
    what = "a training step" if step["with_backward"] else "the forward pass"
    return f"Time of {what}: {ratio:.2f} times as long. Pairs take {ours}, and complex64 {theirs}."


def _memory_line(cost: dict[str, Any], ratio: float | None) -> str:
    if not (memory := cost.get("memory")):
        needs = f", as it needs XLA or a step of {_bytes(MIN_PEAK)} on Linux"
        return f"Memory of that step: not run{needs if 'step' in cost else ''}."
    ours, theirs = (_bytes(memory[who]["bytes"]) for who in ("port", "reference"))
    return (
        f"Memory of that step: {ratio:.2f} times as much, {ours} against {theirs} in "
        f"{memory['measure']}."
    )


def _bytes(count: int) -> str:
    power = min(int(math.log(max(count, 1), 1024)), 3)
    return f"{count / 1024**power:.4g} {['bytes', 'KiB', 'MiB', 'GiB'][power]}"


def _complex_line(graphdef: Check, hlo: Check) -> str:
    status = verdict([graphdef.status, hlo.status])
    if status == "passed" and (kept := graphdef.details.get("kept") or hlo.details.get("kept")):
        return f"Complex dtypes: only in the ops that you chose to keep ({', '.join(kept)})."
    return f"Complex dtypes: {_SCANNED[status]}."


def _trial(name: str, checks: Mapping[str, Check], min_snr: float) -> tuple[str, _Setting | None]:
    """What a setting of `recompute` would give, and that setting if it is worth having."""
    cost, setting = checks["audit_cost"].details, _Setting(SETTINGS[name], None, None)
    if not (run := cost["recompute"][name]):
        remedy = f"To see why, audit with --recompute {name}."
        return f"With {setting.code} the step cannot run. {remedy}", None
    time, snr = run["median"] / cost["step"]["reference"]["median"], float(run["snr_db"])
    memory = run["bytes"] and run["bytes"] / cost["memory"]["reference"]["bytes"]
    size = f"{memory:.2f} times as much memory and " if memory else ""
    line = (
        f"With {setting.code}: {size}{time:.2f} times as long as complex64. The gradients agree "
        f"with the port's without it to {_decibels(snr)}."
    )
    without = _ratio(cost["memory"], "bytes")
    if memory and not _saves(memory, without):
        return f"{line} The port alone needs {without:.2f} of the memory, so leave it off.", None
    # Its error comes on top of the port's, and the two are independent.
    own = min(map(snr_of, map(judged, _arrays(checks["audit_gradients"]))), default=math.inf)
    if min(snr, own) < min_snr or 10 ** (-snr / 10) + 10 ** (-own / 10) > 10 ** (-min_snr / 10):
        return f"{line} That leaves them under the mark.", None
    return line, setting._replace(time=time, memory=memory)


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
