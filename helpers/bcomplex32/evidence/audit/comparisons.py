"""Judges numbers: inputs against their rounding, and the port against the reference and itself."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..._core.convert import as_pair, host_parts
from ..._files.entries import is_complex
from ..numerics.distance import at_least, differing_bits, distance, faults_of, snr_of
from ..records import Check, Status, judge
from .accuracy import Figures, judged, labelled
from .preparation import elements_of
from .side import Results, Side, Values, on_host
from .user_code import describe_error

TITLES = {
    "outputs": "The outputs match the reference",
    "gradients": "The gradients match the reference",
}
MODES = {"graph": "graph", "xla": "XLA", "saved_model": "SavedModel"}


def check_inputs(arrays: Mapping[str, np.ndarray], min_snr: float) -> Check:
    """What rounding to bfloat16 does to each complex array, and to no other."""
    measured, faults = {}, []
    for name, array in arrays.items():
        if is_complex(array):
            found = distance(on_host(list(as_pair(array))), host_parts(array, name))
            sizes = {"bytes": array.nbytes, "pair_bytes": 4 * array.size}
            measured[name] = {"dtype": array.dtype.name, "shape": array.shape} | sizes | found
            faults += faults_of(name, found, min_snr)
    untouched = {name: a.dtype.name for name, a in arrays.items() if name not in measured}
    details = {"arrays": measured, "passed_through": untouched}
    title = "The inputs survive rounding to pairs"
    if not measured:
        return Check("audit_inputs", title, "not run", "No input is complex.", details)
    return _judged("audit_inputs", title, faults, min_snr, details)


def check_against_reference(
    kind: str, ours: Values, true: Values, figures: Figures, min_snr: float
) -> Check:
    """The outputs or the gradients, from their `figures`."""
    measured, faults = {}, []
    for name in true | ours:
        label = name if kind == "outputs" else f"gradient of {name}"
        if label in figures:
            found = measured[label] = figures[label]
            wrong = faults_of(label, judged(found), min_snr)
            faults += [" and ".join(wrong) + _cause(found, min_snr)] if wrong else []
        elif any(part.any() for part in on_host((true | ours)[name])):
            faults.append(f"the {'port' if name in true else 'reference'} gives no {label}")
    return _judged(f"audit_{kind}", TITLES[kind], faults, min_snr, {"arrays": measured})


def check_alone(outputs: Values, with_modes: bool) -> Check:
    """With no reference, other modes are all that can speak for the outputs."""
    arrays = [part for parts in outputs.values() for part in on_host(parts)]
    status: Status = "inconclusive"
    if not any((np.isfinite(part) & (part != 0)).any() for part in arrays):
        summary = "There is no reference, and the outputs hold no finite non-zero value."
    elif not with_modes:
        summary = "There is no reference and every other mode is skipped, so nothing was compared."
    else:
        status, summary = "not run", "There is no reference."
    return Check("audit_outputs", TITLES["outputs"], status, summary)


def mismatch(ours: Values, theirs: Values, them: str) -> str | None:
    """Why two sets of outputs cannot be compared, if they cannot."""
    if ours.keys() != theirs.keys():
        return f"the port returns {', '.join(ours)}, but {them} returns {', '.join(theirs)}"
    for name in ours:
        shapes = [tuple(values[name][0].shape) for values in (ours, theirs)]
        if shapes[0] != shapes[1]:
            return f"{name} has shape {shapes[0]}, but {shapes[1]} from {them}"
    return None


def with_unshared(check: Check, port: Side, reference: Side) -> Check:
    """Adds to a failure that the two functions were not given the same, if so."""
    notes = []
    for who, one, other in [("port", port, reference), ("reference", reference, port)]:
        if own := [name for name in one.call.takes if name not in other.call.takes]:
            notes.append(f" Only the {who} has a parameter for {', '.join(own)}.")
        if own := [name for name in one.variables if name not in other.variables]:
            notes.append(f" Only the {who} trains the values of {', '.join(own)}.")
    is_failed = check.status == "failed"
    return replace(check, summary="".join([check.summary, *notes])) if is_failed else check


def _cause(found: dict[str, Any], min_snr: float) -> str:
    """Which of the two parts of the error would fail by itself. If both, the larger comes first."""
    if "inputs_alone" not in found or "wrong_element" in found:
        return ""
    inputs, arithmetic = found["inputs_alone"], found["arithmetic_alone"]
    by_inputs, by_arithmetic = (faults_of("", part, min_snr) for part in (inputs, arithmetic))
    if by_arithmetic and not (by_inputs and snr_of(inputs) < snr_of(arithmetic)):
        return " (the port's arithmetic is the cause: it also differs on equal inputs)"
    if by_inputs:
        rest = "main cause, and the port's arithmetic a second" if by_arithmetic else "cause"
        return f" (the reference also fails on the rounded inputs, so their rounding is the {rest})"
    return " (neither the inputs' rounding nor the port's arithmetic would fail alone)"


def _judged(
    name: str, title: str, faults: list[str], min_snr: float, details: dict[str, Any]
) -> Check:
    """Withholds a pass if only zeros, NaNs and infinities were compared."""
    measured = [*map(judged, details["arrays"].values())]
    ratios = [found["snr_db"] for found in measured if found["snr_db"] is not None]
    check = judge(name, title, faults, "", details)
    if faults:
        return check
    if not ratios:
        summary = "There was no finite non-zero value to compare: use data nearer to 1."
        return replace(check, status="inconclusive", summary=summary)
    summary = (
        f"{', '.join(details['arrays'])}: {at_least(min(ratios))}, against a mark of "
        f"{min_snr:g} dB, with no new NaN and no overflow."
    )
    if any("jumps" in found for found in measured):
        summary += " Where rounding moved an input across a jump, this is on equal inputs."
    if left_out := sum(found["left_out"] for found in measured):
        summary += f" Left out: {left_out:,} components that are NaN or infinite on both sides."
    return replace(check, summary=summary)


def check_modes(
    port: Side,
    eager: Results,
    small: Side,
    reference: Side | None,
    skip: Collection[str],
    min_snr: float,
) -> Check:
    """Each mode against eager. A compiler may sum in another order, so bits may differ.

    `small` is the port as the modes without XLA run it: on a slice, if its arguments are large.
    """
    small_eager = eager if small is port else small.run("eager")
    modes: dict[str, Any] = {}
    faults, note = [], ""
    for mode, label in MODES.items():
        if mode in skip:
            modes[mode] = {"status": "not run"}
            continue
        side, expected = (port, eager) if mode == "xla" else (small, small_eager)
        try:
            found, wrong = _against_eager(side.run(mode), expected, label, min_snr)
        except Exception as error:
            found = {"error": describe_error(error)}
            wrong = [_cannot_run(side, mode, found["error"])]
            if reference and not can_run(reference, mode):
                modes[mode] = {"status": "not run"} | found
                note += f" The reference cannot run in {label} mode either."
                continue
        modes[mode] = {"status": "failed" if wrong else "passed"} | found
        faults += wrong
    title, details = "Every mode agrees", {"modes": modes}
    ran = [label for mode, label in MODES.items() if modes[mode]["status"] != "not run"]
    if not ran:
        return Check("audit_modes", title, "not run", f"Only eager mode ran.{note}", details)
    success = (
        f"Outputs{' and gradients' if eager.gradients else ''} agree with eager mode's to "
        f"{min_snr:g} dB or better in these modes: {', '.join(ran)}."
    )
    if small is not port:
        success += f" Without XLA it ran on a slice of {elements_of(small):,} elements."
    result = "Components whose bits differ from eager mode's: " + ", ".join(
        f"{found['differing']:,} of {found['components']:,} ({MODES[mode]})"
        for mode, found in modes.items()
        if "differing" in found
    )
    return judge("audit_modes", title, faults, success + note, details, f"{result}.{note}")


def can_run(side: Side, mode: str) -> bool:
    try:
        side.run(mode)
    except Exception:
        return False
    return True


def _cannot_run(side: Side, mode: str, error: str) -> str:
    """Tells a mode that cannot run at all from one that only cannot be differentiated."""
    fault, remedy = "cannot run", f"skip {mode} if you do not use it"
    if side.weights and can_run(replace(side, weights={}), mode):
        fault, remedy = "cannot run backward", "skip gradients if you need none"
    return f"{MODES[mode]} mode {fault} ({error}); {remedy}"


def _against_eager(
    results: Results, eager: Results, label: str, min_snr: float
) -> tuple[dict[str, Any], list[str]]:
    if reason := mismatch(eager.outputs, results.outputs, f"{label} mode"):
        return {"error": reason}, [reason]
    ours, theirs = labelled(results), labelled(eager)
    total, differing, lowest, faults = 0, 0, math.inf, []
    # A gradient that one mode leaves out is zero there.
    for name, present in (theirs | ours).items():
        got, truth = (
            values.get(name) or [*map(np.zeros_like, present)] for values in (ours, theirs)
        )
        total += sum(part.size for part in truth)
        moved = sum(np.count_nonzero(differing_bits(a, b)) for a, b in zip(got, truth, strict=True))
        if moved:
            differing += int(moved)
            found = distance(got, truth, with_ulps=False)
            lowest = min(lowest, snr_of(found))
            faults += faults_of(f"against eager, {label} mode's {name}", found, min_snr)
    return {"components": total, "differing": differing, "snr_db": lowest}, faults
