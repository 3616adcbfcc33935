"""The stages of a port's audit: try both sides out, time them, compare them, and scan the port."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from ..records import Check, RequestError, Status
from . import accuracy, comparisons, fallbacks
from .comparisons import MODES
from .cost import SETTINGS, check_cost
from .inputs import Arrays
from .preparation import Sides, arguments_of, on_rounded, sliced, try_out
from .rounding import worst_line
from .side import Side, seeded_weights
from .user_code import UserCodeError, blamed_on

_SKIPPED = "Skipped, as asked."


class Options(NamedTuple):
    min_snr: float
    skip: list[str]
    seed: int
    noise: Callable[[int], Arrays] | None  # makes the inputs from a seed, unless they are data
    trials: dict[str, Callable[..., Any]]  # the port under each of the `SETTINGS` to try
    asked: dict[str, Any]  # the options of the automatic port


def check_port(sides: Sides, options: Options) -> Iterator[Check]:
    """The timing is over before the first check comes."""
    skip, mismatch = options.skip, _prepare(sides, options)
    small = sliced(sides, options.seed)
    trials, line = options.trials, None
    if not mismatch and ("mixed" in trials or options.asked["precision"] == "bfloat16"):
        with contextlib.suppress(Exception):  # the checks say why a backward pass raises
            line = worst_line(small["reference"], options.asked["keep"])
    trials = {name: x for name, x in trials.items() if line or "precision" not in SETTINGS[name]}
    cost = check_cost(sides, small, skip, trials)
    cost.details["worst_line"] = line

    port = sides["port"]
    raised = _try_backward(port, "failed")
    if raised:
        small["port"].weights = {}
    gradients = _check("gradients", "not run", "There is no reference with like outputs.")
    if mismatch:
        outputs = _check("outputs", "failed", f"Found: {mismatch}.")
    elif "reference" in sides:
        outputs, gradients = _with_reference(port, sides["reference"], options)
    else:
        outputs = comparisons.check_alone(port.eager.outputs, not set(skip).issuperset(MODES))
    yield outputs
    yield _check("gradients", "not run", _SKIPPED) if "gradients" in skip else raised or gradients

    reference = None if mismatch else small.get("reference")
    yield _scan("graphdef", "graph", port, reference, skip)
    yield _scan("hlo", "xla", port, reference, skip)
    yield comparisons.check_modes(port, small["port"], reference, skip, options.min_snr)
    yield cost


def _prepare(sides: Sides, options: Options) -> str | None:
    """Makes both sides ready for a backward pass, and says why if their outputs do not compare."""
    outputs = try_out(sides)
    ours = outputs["port"]
    weights = {} if "gradients" in options.skip else seeded_weights(ours, options.seed)
    for side in sides.values():
        side.weights = weights

    mismatch = comparisons.mismatch(ours, outputs.get("reference", ours), "the reference")
    if mismatch:  # perhaps rounding moved a value across a mask's threshold
        rounded = on_rounded(sides["reference"], sides["port"])
        with blamed_on("the reference"):
            fits = not comparisons.mismatch(ours, rounded.forward(rounded.arguments), "")
        if fits and options.noise:  # on seeded noise, that is luck
            sides["reference"], mismatch = rounded, None
        elif fits:
            mismatch += " (rounding the inputs changes the reference's shape in the same way)"
    return mismatch


def _with_reference(port: Side, reference: Side, options: Options) -> tuple[Check, Check]:
    """The checks of the outputs and of the gradients."""
    min_snr, noise = options.min_snr, options.noise

    def redrawn(side: Side, draw: int) -> Side:
        """With other weights, and on other inputs if those were seeded too."""
        seed = options.seed + draw
        arguments = arguments_of(side.who, side.call, noise(seed)) if noise else side.arguments
        return side.on(arguments, seed)

    raised = _try_backward(reference, "not run")
    with blamed_on("a run on other inputs or weights"):
        figures = accuracy.measure(
            accuracy.Runs(port, reference),
            lambda draw: accuracy.Runs(redrawn(port, draw), redrawn(reference, draw)),
            min_snr,
            is_seeded=noise is not None,
        )
    outputs, gradients = (
        comparisons.check_against_reference(kind, port, reference, figures, min_snr)
        for kind in ("outputs", "gradients")
    )
    if outputs.status == "failed" and not accuracy.is_repeatable(reference, min_snr):
        raise RequestError(
            "the reference gives other results each time that it is called, so nothing can be "
            "compared: make its random values a parameter, and turn off dropout"
        )
    if not (port.eager.gradients or reference.eager.gradients):
        gradients = _check("gradients", "not run", "No gradient reaches an input or a variable.")
    return outputs, raised or gradients


def _try_backward(side: Side, status: Status) -> Check | None:
    """If the backward pass raises, says so with `status`, and from then on runs forward only."""
    try:
        with blamed_on(f"the {side.who}'s backward pass"):
            _ = side.eager
    except UserCodeError as error:
        side.weights = {}
        with blamed_on(f"the {side.who}"):
            _ = side.eager
        check = _check("gradients", status, f"Found: {error}. If it needs no gradients, skip them.")
        return replace(check, details={"traceback": error.__notes__[0]})
    return None


def _scan(kind: str, mode: str, port: Side, reference: Side | None, skip: list[str]) -> Check:
    if mode in skip:
        return _check(kind, "not run", _SKIPPED)
    scan = fallbacks.check_traced(port, mode)
    has_no_hlo = mode == "xla" and scan.status == "inconclusive"
    if has_no_hlo and reference and not comparisons.can_run(reference, mode):
        return _check(kind, "not run", "XLA can compile neither the port nor the reference.")
    return scan


def _check(kind: str, status: Status, summary: str) -> Check:
    return Check(f"audit_{kind}", (comparisons.TITLES | fallbacks.TITLES)[kind], status, summary)
