"""The stages of a port's audit: try both sides out, time them, compare them, and scan the port."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from ..modes import bytes_of
from ..records import Check, RequestError, Status
from . import accuracy, comparisons, fallbacks
from .cost import check_cost
from .inputs import Arrays
from .preparation import Sides, arguments_of, on_rounded, sliced, try_out
from .side import Results, Side, seeded_weights
from .user_code import UserCodeError, blamed_on

_SKIPPED = "Skipped, as asked."

Compared = tuple[Results, Check, Check]  # eager results; the checks of outputs and of gradients


class Options(NamedTuple):
    min_snr: float
    skip: list[str]
    seed: int
    noise: Callable[[int], Arrays] | None  # makes the inputs from a seed, unless they are data
    trials: dict[str, Callable[..., Any]]  # the port under each setting of `recompute`


def check_port(sides: Sides, options: Options) -> Iterator[Check]:
    """The timing is over before the first check comes."""
    skip = options.skip
    output_bytes, mismatch = _prepare(sides, options)
    small = sliced(sides, options.seed)
    cost = check_cost(sides, small, output_bytes, skip, options.trials)

    port = sides["port"]
    if "reference" in sides and not mismatch:
        eager, outputs, gradients = _with_reference(port, sides["reference"], options)
    else:
        eager, outputs, gradients = _alone(port, mismatch, skip)
    yield outputs
    yield _check("gradients", "not run", _SKIPPED) if "gradients" in skip else gradients

    if not port.weights:  # its backward pass may just have raised
        small["port"].weights = {}
    reference = None if mismatch else small.get("reference")
    yield _scan("graphdef", "graph", port, reference, skip)
    yield _scan("hlo", "xla", port, reference, skip)
    yield comparisons.check_modes(port, eager, small["port"], reference, skip, options.min_snr)
    yield cost


def _prepare(sides: Sides, options: Options) -> tuple[dict[str, int], str | None]:
    """Makes both sides ready for a backward pass.

    Returns the bytes of their outputs, and why these cannot be compared if they cannot.
    """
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
    return {who: bytes_of(outputs[who]) for who in sides}, mismatch


def _alone(port: Side, mismatch: str | None, skip: list[str]) -> Compared:
    eager, raised = _run_eagerly(port, "port", "failed")
    if mismatch:
        outputs = _check("outputs", "failed", f"Found: {mismatch}.")
        gradients = _check("gradients", "not run", "The outputs cannot be compared.")
    else:
        outputs = comparisons.check_alone(
            eager.outputs, not set(skip).issuperset(comparisons.MODES)
        )
        gradients = _check("gradients", "not run", "There is no reference.")
    return eager, outputs, raised or gradients


def _with_reference(port: Side, reference: Side, options: Options) -> Compared:
    true, reference_raised = _run_eagerly(reference, "reference", "not run")
    rounded = on_rounded(reference, port)
    between, _ = _run_eagerly(rounded, "reference", "not run")
    eager, port_raised = _run_eagerly(port, "port", "failed")
    with blamed_on("a run on other inputs or weights"):
        figures = accuracy.measure(
            accuracy.Runs(eager, true, between, reference, rounded),
            lambda draw: _redrawn(port, reference, options.seed + draw, options.noise),
            options.min_snr,
            is_seeded=options.noise is not None,
        )

    def check(kind: str) -> Check:
        ours, theirs = getattr(eager, kind), getattr(true, kind)
        found = comparisons.check_against_reference(kind, ours, theirs, figures, options.min_snr)
        return comparisons.with_unshared(found, port, reference)

    outputs = check("outputs")
    if outputs.status == "failed" and not accuracy.is_repeatable(reference, options.min_snr):
        raise RequestError(
            "the reference gives other results each time that it is called, so nothing can be "
            "compared: make its random values a parameter, and turn off dropout"
        )
    if eager.gradients or true.gradients:
        gradients = check("gradients")
    else:
        gradients = _check("gradients", "not run", "No gradient reaches an input or a variable.")
    return eager, outputs, port_raised or reference_raised or gradients


def _redrawn(
    port: Side, reference: Side, seed: int, noise: Callable[[int], Arrays] | None
) -> accuracy.Runs:
    """The three runs with other weights, and on other inputs if those were seeded too."""
    if noise:
        arrays = noise(seed)
        port = replace(port, arguments=arguments_of("port", port.call, arrays))
        reference = replace(reference, arguments=arguments_of("reference", reference.call, arrays))

    def weighted(side: Side) -> Side:
        weights = side.weights and seeded_weights(side.forward(side.arguments), seed)
        return replace(side, weights=weights)

    port, true, rounded = map(weighted, (port, reference, on_rounded(reference, port)))
    return accuracy.Runs(port.run("eager"), true.run("eager"), rounded.run("eager"), true, rounded)


def _run_eagerly(side: Side, who: str, status: Status) -> tuple[Results, Check | None]:
    """If the backward pass raises, says so with `status`, and from then on runs forward only."""
    try:
        with blamed_on(f"the {who}'s backward pass"):
            return side.run("eager"), None
    except UserCodeError as error:
        raised = _check(
            "gradients", status, f"Found: {error}. If it needs no gradients, skip them."
        )
        raised.details["traceback"] = error.__notes__[0]
    side.weights = {}
    with blamed_on(f"the {who}"):
        return side.run("eager"), raised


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
