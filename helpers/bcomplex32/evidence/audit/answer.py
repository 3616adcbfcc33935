"""The few plain lines with which an audit begins: is the port right, and what does it gain?"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from ..benchmark.measuring import MODE_NAMES, Row, change, milliseconds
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
    """Options of `bc.port`, with the step's time and memory as multiples of the reference's."""

    options: dict[str, Any]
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
        return ", ".join(f"{name}={x!r}" for name, x in self.options.items()).replace("'", '"')

    def beats(self, other: Self) -> bool:
        """A gain with no loss comes first, then any gain, and then less time times memory."""
        ours, theirs = ((x.is_gain, bool(x.changes("gain"))) for x in (self, other))
        costs = ((x.time or 1) * (x.memory or 1) for x in (self, other))
        return ours > theirs or (ours == theirs and _saves(*costs))


def answer_of(checks: Mapping[str, Check], status: Status, subject: dict[str, Any]) -> Answer:
    """For an audit of a port against a reference. The verdict is about the best setting found."""
    cost, min_snr = checks["audit_cost"].details, subject["min_snr"]
    time, memory = _ratio(cost.get("step"), "median"), _ratio(cost.get("memory"), "bytes")
    best = audited = _Setting({}, time, memory)
    lines = [
        _accuracy_line(checks["audit_outputs"], checks["audit_gradients"], min_snr),
        _time_line(cost.get("step"), time),
        _memory_line(cost, memory),
        _complex_line(checks["audit_graphdef"], checks["audit_hlo"]),
        *(f"The port says: {note}" for note in subject.get("notes", [])),
    ]
    lead = []
    for name, run in (cost.get("recompute", {}) | cost.get("precision", {})).items():
        line, trial = _trial(SETTINGS[name], run, checks, min_snr)
        lines.append(line)
        if trial and trial.beats(best):
            best, lead = trial, [line]
    if lead:  # the headline's figures come first
        lines.remove(lead[0])
        lines[:0] = [*lead, "The next four lines are about the port without that setting."]
    if worst := cost.get("worst_line"):
        lines.append(
            f"In bfloat16, most accuracy is lost at {worst['source']}. Rounding that line alone "
            f"leaves {_decibels(snr_of(worst))} in the worst output or gradient."
        )
    lines += _advice(cost, best.time)
    if status != "passed":
        return Answer("Failed" if status == "failed" else "Inconclusive", False, lines)

    gains, losses, unchanged = map(best.changes, ("gain", "loss", "same"))
    text = "Correct" if best is audited else f"Correct with {best.code}"
    text += f", and {' and '.join(gains)}" if best.is_gain else ""
    text += f", but {' and '.join(losses + unchanged)}" if losses or unchanged else ""
    text += f", though {gains[0]}" if gains and losses else ""
    if gains and subject["port"].startswith("bc.port("):
        model = subject["reference"].rpartition(":")[2].replace("<lambda>", "model")
        asked = subject | {"keep": ",".join(subject["keep"])} | best.options
        defaults = {"keep": "", "precision": "float32", "recompute": False}
        options = {x: asked[x] for x in defaults if asked[x] != defaults[x]}
        code = best._replace(options=options).code
        lines.insert(0, f"Write: bc.port({model}{code and ', '}{code})")
    return Answer(text, best.is_gain, lines)


def _saves(cost: float | None, beside: float | None) -> bool:
    return bool(cost and beside and change(beside / cost) == "gain")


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


def _trial(
    options: dict[str, Any], run: Row | None, checks: Mapping[str, Check], min_snr: float
) -> tuple[str, _Setting | None]:
    """What a setting would give, and that setting if it is worth having."""
    cost, setting = checks["audit_cost"].details, _Setting(options, None, None)
    if not run:
        flags = " ".join(f"--{name} {value}".lower() for name, value in options.items())
        return f"With {setting.code} the step cannot run. To see why, audit with {flags}.", None
    time, is_mixed = run["median"] / cost["step"]["reference"]["median"], "precision" in options
    memory = run["bytes"] and run["bytes"] / cost["memory"]["reference"]["bytes"]
    size = f"{memory:.2f} times as much memory and " if memory else ""
    ratios = {"outputs": float(run["output_snr_db"])} if is_mixed else {}
    ratios |= {"gradients": float(run["snr_db"])} if cost["step"]["with_backward"] else {}
    agreement = ", ".join(f"{kind} {_decibels(snr)}" for kind, snr in ratios.items())
    line = (
        f"With {setting.code}: {size}{time:.2f} times as long as complex64, timed in "
        f"{MODE_NAMES[run['mode']]}. Against the port without it: {agreement}."
    )
    without = _ratio(cost["memory"], "bytes")
    is_faster = is_mixed and _saves(time, _ratio(cost["step"], "median"))
    if not (memory or is_mixed):
        return line, None
    if not (is_faster or _saves(memory, without)):
        alone = f"needs {without:.2f} of complex64's memory" if without else "is as fast"
        return f"{line} The port alone {alone}, so leave it off.", None
    for kind, snr in ratios.items():
        # Its error comes on top of the port's, and the two are independent.
        own = min(map(snr_of, map(judged, _arrays(checks[f"audit_{kind}"]))), default=math.inf)
        if min(snr, own) < min_snr or 10 ** (-snr / 10) + 10 ** (-own / 10) > 10 ** (-min_snr / 10):
            return f"{line} That leaves the {kind} under the mark.", None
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
