"""What a setting of the port costs in accuracy, and which source line costs the most."""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import tensorflow as tf

from ..._porting.port import kept_types
from ..._porting.wrappers.function import Options, ported_function
from ..._porting.wrappers.notes import Notes
from ..numerics.distance import distance, snr_of
from .comparisons import mismatch
from .side import Results, Side, Values, on_host
from .user_code import short_path

_GROUPS = 8  # runs in one round of the search


def agreement(ours: Results, true: Results) -> dict[str, float]:
    """The decibels of the worst output, and of the worst gradient."""
    return dict(zip(["output_snr_db", "snr_db"], map(_worst, ours, true), strict=True))


def _worst(ours: Values, true: Values) -> float:
    if mismatch(ours, true, ""):
        return -math.inf
    found = [distance(on_host(ours[name]), on_host(true[name]), with_ulps=False) for name in true]
    ratios = (-math.inf if x["new_nans"] or x["overflows"] else snr_of(x) for x in found)
    return min(ratios, default=math.inf)


def worst_line(reference: Side, keep: Collection[str]) -> dict[str, Any] | None:
    """The line whose heavy ops, alone in bfloat16, do the most harm. None if there is none.

    Many lines are tried in groups, and then those of the worst group.
    """
    notes, options = Notes(), Options(kept_types(keep), precision="bfloat16", results="complex64")

    def run(lines: list[str]) -> Results:
        own = replace(options, only_lines=frozenset(lines))
        port = ported_function(reference.call.function, own, notes)
        try:
            return replace(reference, call=reference.call.of(port)).eager
        except (tf.errors.InvalidArgumentError, ValueError):
            return Results({}, {})  # an output changed its shape, or a matrix became singular

    exact, lines = run([]), notes.rounded_lines
    while lines:
        groups = [lines[start::_GROUPS] for start in range(min(_GROUPS, len(lines)))]
        snr, lines = min((min(agreement(run(x), exact).values()), x) for x in groups)
        if len(lines) == 1:
            return {"source": short_path(lines[0]), "snr_db": snr}
    return None
