"""Judges numbers: inputs against their rounding, and the port against the reference and itself."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..._core.convert import as_pair, host_parts
from ..._files.entries import is_complex
from ..numerics.distance import at_least, differing_bits, distance, faults_of, snr_of
from ..records import Check, Status, judge
from .accuracy import Figures, judged
from .preparation import elements_of
from .side import Side, Values, on_host
from .user_code import describe_error

TITLES = {
    "inputs": "The inputs survive rounding to pairs",
    "outputs": "The outputs match the reference",
    "gradients": "The gradients match the reference",
}
MODES = {"graph": "graph", "xla": "XLA", "saved_model": "SavedModel"}
CAUSES = {"inputs_alone": "the inputs' rounding", "arithmetic_alone": "the port's arithmetic"}


def check_inputs(arrays: Mapping[str, np.ndarray], min_snr: float) -> Check:
    """What rounding to bfloat16 does to each complex array, and to no other."""
    measured = {
        name: distance(on_host(list(as_pair(array))), host_parts(array, name))
        for name, array in arrays.items()
        if is_complex(array)
    }
    read_as = {name: f"{array.dtype.name} {array.shape}" for name, array in arrays.items()}
    details = {"arrays": measured, "read_as": read_as}
    if not measured:
        return Check("audit_inputs", TITLES["inputs"], "not run", "No input is complex.", details)
    return _judged("inputs", details, [], min_snr)


def check_against_reference(
    kind: str, port: Side, reference: Side, figures: Figures, min_snr: float
) -> Check:
    """The outputs or the gradients, from their `figures`."""
    ours, true = getattr(port.eager, kind), getattr(reference.eager, kind)
    one_sided = [
        f"the {'port' if name in true else 'reference'} gives no {name}"
        for name, parts in (true | ours).items()
        if name not in figures and any(part.any() for part in on_host(parts))
    ]
    measured = {name: figures[name] for name in true if name in figures}
    check = _judged(kind, {"arrays": measured}, one_sided, min_snr)
    if check.status != "failed":
        return check
    notes = [*_unshared(port, reference), *_unshared(reference, port)]
    return replace(check, summary=" ".join([check.summary, *notes]))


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


def _unshared(side: Side, other: Side) -> Iterator[str]:
    """What only one of the two functions was given, which may explain a failure."""
    if own := [name for name in side.call.takes if name not in other.call.takes]:
        yield f"Only the {side.who} has a parameter for {', '.join(own)}."
    if own := [name for name in side.variables if name not in other.variables]:
        yield f"Only the {side.who} trains the values of {', '.join(own)}."


def _cause(found: dict[str, Any], min_snr: float) -> str:
    """Those of the error's two parts that would fail by themselves, the larger first."""
    failing = [key for key in CAUSES if key in found and faults_of("", found[key], min_snr)]
    causes = [CAUSES[key] for key in sorted(failing, key=lambda key: snr_of(found[key]))]
    return f" (caused by {', and less by '.join(causes)})" if causes else ""


def _judged(kind: str, details: dict[str, Any], faults: list[str], min_snr: float) -> Check:
    """Adds the arrays' faults. Withholds a pass if only zeros, NaNs and infinities were seen."""
    for name, found in details["arrays"].items():
        if wrong := faults_of(name, judged(found), min_snr):
            faults.append(" and ".join(wrong) + _cause(found, min_snr))
    measured = [*map(judged, details["arrays"].values())]
    ratios = [found["snr_db"] for found in measured if found["snr_db"] is not None]
    check = judge(f"audit_{kind}", TITLES[kind], faults, "", details)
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
    port: Side, small: Side, reference: Side | None, skip: Collection[str], min_snr: float
) -> Check:
    """Each mode against eager. A compiler may sum in another order, so bits may differ.

    `small` is the port as the modes without XLA run it: on a slice, if its arguments are large.
    """
    modes: dict[str, Any] = {mode: {"status": "not run"} for mode in MODES}
    faults, note = [], ""
    for mode in (mode for mode in MODES if mode not in skip):
        side = port if mode == "xla" else small
        try:
            found, wrong = _against_eager(side, mode, min_snr)
        except Exception as error:
            if reference and not can_run(reference, mode):
                note += f" The reference cannot run in {MODES[mode]} mode either."
                continue
            found, wrong = {}, [_cannot_run(side, mode, describe_error(error))]
        modes[mode] = {"status": "failed" if wrong else "passed"} | found
        faults += wrong
    title, details = "Every mode agrees", {"modes": modes}
    ran = [label for mode, label in MODES.items() if modes[mode]["status"] != "not run"]
    if not ran:
        return Check("audit_modes", title, "not run", f"Only eager mode ran.{note}", details)
    success = (
        f"Outputs{' and gradients' if port.eager.gradients else ''} agree with eager mode's to "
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


def _against_eager(side: Side, mode: str, min_snr: float) -> tuple[dict[str, int], list[str]]:
    results, label = side.run(mode), f"{MODES[mode]} mode"
    if reason := mismatch(side.eager.outputs, results.outputs, label):
        return {}, [reason]
    ours, theirs = results.arrays(), side.eager.arrays()
    total, differing, faults = 0, 0, []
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
            faults += faults_of(f"against eager, {label}'s {name}", found, min_snr)
    return {"components": total, "differing": differing}, faults
