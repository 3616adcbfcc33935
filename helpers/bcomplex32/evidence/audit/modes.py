"""Compares the port in each mode with itself in eager mode."""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from ..numerics.distance import differing_bits, distance, faults_of, snr_of
from ..records import Check, judge
from .accuracy import labelled
from .comparisons import mismatch
from .side import Results, Side
from .slices import elements_of
from .user_code import describe_error

MODES = {"graph": "graph", "xla": "XLA", "saved_model": "SavedModel"}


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
