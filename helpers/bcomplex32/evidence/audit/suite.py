"""Decides which checks a request allows, and runs them."""

import contextlib
import math
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import tensorflow as tf

from ...convert import as_pair, host_parts, to_complex64
from ...pair import Pair
from ...reader import is_complex
from ..quiet import warnings_hidden
from ..records import Check, RequestError, Status
from ..reference import join
from . import comparisons, fallbacks
from .cost import check_cost, size_of
from .inputs import Arrays, Data, inputs_for, parameters_of
from .program import Program, Results, Values, seeded_weights, set_aside
from .result import Audit
from .slices import sliced
from .user_code import UserCodeError, blamed_on, load_function

MIN_SNR = 35.0
SKIPPABLE = ("gradients", *comparisons.MODES, "timing")
_SKIPPED = "Skipped, as asked."

Target = str | os.PathLike[str] | Callable[..., Any]


def audit(
    port: Target | None = None,
    reference: Target | None = None,
    data: Data | None = None,
    *,
    min_snr: float = MIN_SNR,
    skip: Collection[str] = (),
    shape: Sequence[int] = (2, 3, 16),
    seed: int = 0,
    on_check: Callable[[Check], object] = lambda _: None,
) -> Audit:
    """Audits a port to Pairs, a SavedModel or data alone. It runs the code that it is given.

    `port` and `reference` are functions or `"FILE.py:FUNCTION"`, and `port` may be a SavedModel's
    folder. `data` is a file or a mapping of names to arrays; without it, each required parameter
    gets complex noise of `shape`. `skip` takes any of `SKIPPABLE`. `on_check` gets each check as
    it is done, and after any but `audit_inputs` nothing more is timed.
    """
    __tracebackhide__ = True
    min_snr, skip = _checked_mark(min_snr), _checked_skip(skip)
    is_saved = isinstance(port, str | os.PathLike) and Path(port).expanduser().is_dir()
    if reference is not None and (port is None or is_saved):
        raise RequestError("a reference needs a port to compare with, given as FILE.py:FUNCTION")
    if port is None and data is None:
        raise RequestError("nothing to audit: give FILE.py:FUNCTION, a SavedModel's folder or data")

    checks = {}

    def keep(check: Check) -> None:
        checks[check.name] = check
        on_check(check)

    if is_saved:
        keep(fallbacks.check_saved(Path(str(port)).expanduser()))
    targets = [] if is_saved else [target for target in (port, reference) if target is not None]
    try:
        functions = [t if callable(t) else load_function(os.fspath(t)) for t in targets]
        if functions or data is not None:
            arrays = inputs_for(functions, data, shape, seed)
            if not functions and not any(map(is_complex, arrays.values())):
                raise RequestError(f"data: none of {list(arrays)} is complex, so none is rounded")
            pairs = {name: _for_port(array) for name, array in arrays.items()}
            keep(comparisons.check_inputs(arrays, pairs, min_snr))
            if functions:
                with warnings_hidden():  # of the retracing that an audit is made of
                    for check in _check_port(functions, arrays, pairs, min_snr, skip, seed):
                        keep(check)
    except UserCodeError as error:
        raise error.with_traceback(None) from None  # its note has the frames that matter

    noise = None if is_saved else f"complex noise of shape {tuple(shape)}, seed {seed}"
    names = {"port": _name(port), "reference": _name(reference), "data": _name(data) or noise}
    subject = {**names, "min_snr": min_snr, "skip": skip}
    return Audit(subject, checks)


def _check_port(
    functions: list[Callable[..., Any]],
    arrays: Arrays,
    pairs: Values,
    min_snr: float,
    skip: list[str],
    seed: int,
) -> Iterator[Check]:
    """The order of the steps keeps few large arrays alive at a time."""
    port = _bound(functions[0], pairs)
    programs = {"port": port}
    if functions[1:]:
        unrounded = {name: _for_reference(arrays.pop(name)) for name in list(arrays)}
        programs["reference"] = _bound(functions[1], unrounded)
        del unrounded
    arrays.clear()
    output_bytes, mismatch = _try_out(programs, "gradients" not in skip, seed)
    small = sliced(programs, seed)
    cost = check_cost(programs, small, output_bytes, skip)
    small_port = small.pop("port")
    del small

    why_not = "The outputs cannot be compared." if mismatch else "There is no reference."
    checks = {kind: _check(kind, "not run", why_not) for kind in comparisons.TITLES}
    if mismatch:
        checks["outputs"] = _check("outputs", "failed", f"Found: {mismatch}.")
    take_back = on_rounded = None
    if "reference" in programs and not mismatch:
        reference = programs.pop("reference")
        reference.weights = port.weights
        true, raised = _run_eagerly(reference, "reference", "not run")
        take_back = set_aside(true)
        del true
        reference.arguments = {name: _widened(pairs[name]) for name in reference.arguments}
        on_rounded = _run_eagerly(reference, "reference", "not run")[0]
        why_not = "No gradient reaches an input of the reference."
        checks["gradients"] = raised or _check("gradients", "not run", why_not)
        del reference
    eager, raised = _run_eagerly(port, "port", "failed")
    if take_back and on_rounded:
        checks |= _compared(port, eager, take_back(), on_rounded, min_snr)
    del on_rounded
    if raised:
        checks["gradients"], small_port.weights = raised, {}
    if "gradients" in skip:
        checks["gradients"] = _check("gradients", "not run", _SKIPPED)
    yield from checks.values()

    for mode, kind in {"graph": "graphdef", "xla": "hlo"}.items():
        yield (
            _check(kind, "not run", _SKIPPED)
            if mode in skip
            else fallbacks.check_traced(port, mode)
        )
    yield comparisons.check_modes(port, eager, small_port, skip, min_snr)
    yield cost


def _try_out(
    programs: dict[str, Program], with_gradients: bool, seed: int
) -> tuple[dict[str, int], str | None]:
    """Runs each forward, and gives the port its weights. Returns output bytes, and any mismatch."""
    outputs = {}
    for who, program in programs.items():
        with blamed_on(f"the {who}"):
            outputs[who] = program.forward(program.arguments)
        if not outputs[who]:
            raise RequestError(f"the {who} returns no tensor: return one, or a nest of them")
    if with_gradients:
        programs["port"].weights = seeded_weights(outputs["port"], seed)
    ours = outputs["port"]
    mismatch = comparisons.mismatch(ours, outputs.get("reference", ours), "the reference")
    return {who: size_of(values) for who, values in outputs.items()}, mismatch


def _run_eagerly(program: Program, who: str, status: Status) -> tuple[Results, Check | None]:
    """If the backward pass raises, says so with `status`, and goes on forward only."""
    try:
        with blamed_on(f"the {who}'s backward pass"):
            return program.run("eager"), None
    except UserCodeError as error:
        summary = f"Found: {error}. If it needs no gradients, skip them."
        raised = replace(
            _check("gradients", status, summary), details={"traceback": error.__notes__[0]}
        )
    program.weights = {}
    with blamed_on(f"the {who}"):
        return program.run("eager"), raised


def _compared(
    port: Program, ours: Results, true: Results, on_rounded: Results, min_snr: float
) -> dict[str, Check]:
    check = comparisons.check_against_reference
    checks = {"outputs": check("outputs", ours.outputs, true.outputs, on_rounded.outputs, min_snr)}
    if shared := {name: g for name, g in true.gradients.items() if name in port.arguments}:
        checks["gradients"] = check(
            "gradients", ours.gradients, shared, on_rounded.gradients, min_snr
        )
    return checks


def _widened(parts: list[tf.Tensor]) -> list[tf.Tensor]:
    return [to_complex64(Pair(*parts))] if parts[1:] else parts


def _bound(function: Callable[..., Any], values: Values) -> Program:
    return Program(function, {k: values[k] for k in parameters_of(function) if k in values})


def _for_port(array: np.ndarray) -> list[tf.Tensor]:
    return list(as_pair(array)) if is_complex(array) else [tf.constant(array)]


def _for_reference(array: np.ndarray) -> list[tf.Tensor]:
    if array.dtype == ml_dtypes.bcomplex32:
        array = join(*host_parts(array, "data"))
    with np.errstate(over="ignore"):
        return [tf.constant(array.astype(np.complex64, copy=False) if is_complex(array) else array)]


def _check(kind: str, status: Status, summary: str) -> Check:
    return Check(f"audit_{kind}", (comparisons.TITLES | fallbacks.TITLES)[kind], status, summary)


def _checked_mark(value: Any) -> float:
    with contextlib.suppress(TypeError, ValueError):
        if math.isfinite(float(value)):
            return float(value)
    raise RequestError(f"min_snr {value!r} is not a number of decibels, such as {MIN_SNR:g}")


def _checked_skip(skip: Collection[str] | None) -> list[str]:
    names = skip.replace(",", " ").split() if isinstance(skip, str) else list(skip or [])
    if unknown := [name for name in names if name not in SKIPPABLE]:
        raise RequestError(f"cannot skip {unknown[0]!r}: choose from {', '.join(SKIPPABLE)}")
    return names


def _name(value: Any) -> str | None:
    if value is None or isinstance(value, str | os.PathLike):
        return None if value is None else os.fspath(value)
    if callable(value):
        return getattr(value, "__name__", type(value).__name__)
    return ", ".join(value)
