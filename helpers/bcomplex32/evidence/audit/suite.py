"""Decides which checks a request allows, and runs them."""

import contextlib
import functools
import math
import os
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

from ..._files.entries import is_complex
from ..._porting.port import port as port_function
from ..._porting.rules.node import PortError
from ..quiet import warnings_hidden
from ..records import Check, RequestError
from . import comparisons, fallbacks
from .comparisons import MODES
from .cost import SETTINGS
from .inputs import Data, inputs_for
from .preparation import sides_of
from .result import Audit
from .stages import Options, check_port
from .user_code import UserCodeError, load_function, short_path

MIN_SNR = 35.0
SKIPPABLE = ("gradients", *MODES, "timing")

Auditable = str | os.PathLike[str] | Callable[..., Any]


def audit(
    port: Auditable | None = None,
    reference: Auditable | None = None,
    data: Data | None = None,
    *,
    min_snr: float = MIN_SNR,
    skip: Collection[str] = (),
    shape: Sequence[int] = (2, 3, 16),
    seed: int = 0,
    on_check: Callable[[Check], object] = lambda _: None,
    keep: str | Collection[str] | None = (),
    recompute: bool | str | None = False,
    precision: str | None = None,
) -> Audit:
    """Audits a port to Pairs, a SavedModel or data alone. It runs the code that it is given.

    Args:
        port: The function on Pairs, as a callable or as `"FILE.py:FUNCTION"`, or a SavedModel's
            folder. With a `reference` and no `port`, it is `bc.port(reference, keep=keep)`.
        reference: The original `complex64` function, in either form. Without it, outputs and
            gradients are not compared with anything.
        data: A file, or a mapping of names to arrays. Each parameter gets the array of its name.
        min_snr: The signal-to-noise ratio in dB below which a result fails.
        skip: What to leave out: `"gradients"`, `"graph"`, `"xla"`, `"saved_model"` or `"timing"`.
        shape: Without `data`, each required parameter gets complex noise of this shape.
        seed: The seed of that noise, and of the weights that flow back into the outputs.
        on_check: Called with each check as it is done. After any check but `audit_inputs`,
            nothing more is timed.
        keep: The ops that the automatic port leaves complex, as for `bc.port`.
        recompute: `True` or `"bfloat16"` audits the automatic port with that setting. Without it,
            the answer says what each of the two would give.
        precision: `"bfloat16"` audits the automatic port in mixed precision. Without it, the answer
            says what that would give, and `"float32"` leaves out this trial.

    Returns:
        An `Audit`, which prints its findings and has `passed`, `checks` and `as_json()`. A failed
        audit raises no error, so call `require()` on it in a test.

    Example:
        >>> from bcomplex32.evidence.audit import audit
        >>> skip = ["gradients", "xla", "saved_model", "timing"]
        >>> audit(lambda z: z * z, lambda z: tf.square(z), skip=skip).passed
        True
    """
    __tracebackhide__ = True
    min_snr, skip = _checked_mark(min_snr), _checked_skip(skip)
    is_saved = isinstance(port, str | os.PathLike) and Path(port).expanduser().is_dir()
    is_automatic, kept = port is None and reference is not None, _names_in(keep)
    if reference is not None and is_saved:
        raise RequestError("a reference needs a port to compare with, given as FILE.py:FUNCTION")
    recompute = _checked_recompute(recompute)
    asked: dict[str, Any] = {"keep": kept, "recompute": recompute, "precision": precision}
    if not is_automatic and (option := next(filter(asked.get, asked), None)):
        raise RequestError(f"{option} is for a reference with no port: give it to bc.port in yours")
    if port is None and reference is None and data is None:
        raise RequestError("nothing to audit: give FILE.py:FUNCTION, a SavedModel's folder or data")

    noise = None if is_saved else f"complex noise of shape {tuple(shape)}, seed {seed}"
    checks = {}

    def add(check: Check) -> None:
        checks[check.name] = check
        on_check(check)

    if is_saved:
        add(fallbacks.check_saved(Path(str(port)).expanduser()))
    targets = [] if is_saved else [target for target in (port, reference) if target is not None]
    try:
        functions = [t if callable(t) else load_function(os.fspath(t)) for t in targets]
        ports = _ports(functions[0], asked, skip) if is_automatic else {}
        if is_automatic:
            functions *= 2  # the port has the parameters of its original
        if functions or data is not None:
            arrays = inputs_for(functions, data, shape, seed)
            if not functions and not any(map(is_complex, arrays.values())):
                raise RequestError(f"data: none of {list(arrays)} is complex, so none is rounded")
            add(comparisons.check_inputs(arrays, min_snr))
        if functions:
            sides = sides_of(functions, arrays)
            del arrays  # they may be large, and the sides have their own copies
            if is_automatic:
                sides["port"].call = sides["port"].call.of(ports["audited"])
            trials = {name: ports[name] for name in SETTINGS if name in ports}
            redraw = functools.partial(inputs_for, functions, None, shape) if data is None else None
            with warnings_hidden():  # of the retracing that an audit is made of
                for check in check_port(sides, Options(min_snr, skip, seed, redraw, trials, asked)):
                    add(check)
    except UserCodeError as error:
        if is_automatic and isinstance(error.__context__, PortError):
            raise RequestError(_with_flag(str(error.__context__), kept)) from None
        if data is None and checks:
            error.add_note(f"With no data given, each required parameter got {noise}.")
        raise error.with_traceback(None) from None  # its note has the frames that matter

    names = {"port": _name(port), "reference": _name(reference), "data": _name(data) or noise}
    if is_automatic:
        names["port"] = f"bc.port({names['reference']})"
    subject = {**names, "min_snr": min_snr, "skip": skip, **asked}
    subject["precision"] = precision or "float32"
    if is_automatic:
        audited, planned = (
            ports.get(x, ports["audited"]).porting.notes for x in ("audited", "true")
        )
        subject["notes"] = audited.pruning + audited.precision + planned.memory
    return Audit(subject, checks)


def _ports(reference: Callable[..., Any], asked: dict[str, Any], skip: list[str]) -> dict[str, Any]:
    """`bc.port` of the reference as asked, and with each setting that the request leaves open."""
    given = {option: value for option, value in asked.items() if value}
    closed = {*given, "recompute"} if "gradients" in skip else {*given}
    tried = {k: x for k, x in SETTINGS.items() if closed.isdisjoint(x) and "timing" not in skip}
    tried["audited"] = {}
    try:
        return {name: port_function(reference, **given, **x) for name, x in tried.items()}
    except ValueError as error:
        raise RequestError(str(error)) from None


def _with_flag(refusal: str, keep: list[str]) -> str:
    """A refusal of `bc.port` in the command's words."""
    text = re.sub(r'keep="(\w+)"', lambda name: f"--keep {','.join([*keep, name[1]])}", refusal)
    return re.sub(r"(?<= at )(.+?)(?=:\d+: )", lambda file: short_path(file[1]), text, count=1)


def _checked_mark(value: Any) -> float:
    with contextlib.suppress(TypeError, ValueError):
        if math.isfinite(float(value)):
            return float(value)
    raise RequestError(f"min_snr {value!r} is not a number of decibels, such as {MIN_SNR:g}")


def _checked_recompute(value: Any) -> bool | str:
    """The command and papermill pass it as text."""
    known: dict[str, bool | str] = {"false": False, "true": True, "bfloat16": "bfloat16"}
    if (name := str(value or False).lower()) not in known:
        raise RequestError(f"recompute is true or bfloat16, not {value!r}")
    return known[name]


def _names_in(value: str | Collection[str] | None) -> list[str]:
    # papermill passes a tuple or a set as its text, with the brackets and quotes.
    return re.findall(r"[^\s,'\"()\[\]{}]+", value) if isinstance(value, str) else list(value or [])


def _checked_skip(skip: Collection[str] | None) -> list[str]:
    names = _names_in(skip)
    if unknown := [name for name in names if name not in SKIPPABLE]:
        raise RequestError(f"cannot skip {unknown[0]!r}: choose from {', '.join(SKIPPABLE)}")
    return names


def _name(value: Any) -> str | None:
    if value is None or isinstance(value, str | os.PathLike):
        return None if value is None else os.fspath(value)
    if callable(value):
        return getattr(value, "__name__", type(value).__name__)
    return ", ".join(value)
