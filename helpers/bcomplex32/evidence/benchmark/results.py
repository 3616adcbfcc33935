"""What the benchmark's rows say: each contender beside `complex64`, and whether they agree."""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..records import Check, judge
from .measuring import Row, fastest
from .training import SETTINGS

# By kind of row: the key that holds such rows in a record, the check's name, and its pass mark in
# dB. An operation's step rounds three times. Anything below the mark is not the same work.
PARTS = {
    "model": ("steps", "training_steps", 30),
    "chain": ("chains", "chains", 30),
    "operation": ("operations", "benchmark", 36.2),
    "export": ("exports", "exports", 60),
}


class Comparison(NamedTuple):
    speed: float  # times as fast as complex64 in its fastest mode
    memory: float  # the share of complex64's peak in the same mode; NaN if it was not measured
    first_call: float  # times as long as complex64's in the same mode
    snr_db: float


def compare(row: Row, contender: str, mode: str | None = None) -> Comparison | None:
    """A contender in one mode, or in its fastest. None unless both sides ran."""
    found = row["contenders"]
    mode = mode or (fastest(found, contender) or {}).get("mode")
    ours = found.get(f"{contender}_{mode}", {})
    beside = ours.get("beside", found)
    if not ours or not (theirs := fastest(beside, "complex64")):
        return None
    alike = beside.get(f"complex64_{mode}", theirs)
    return Comparison(
        theirs["median"] / ours["median"],
        (ours["peak_bytes"] or np.nan) / (alike["peak_bytes"] or np.nan),
        ours["first_call"] / alike["first_call"],
        float(ours["snr_db"]),
    )


def typical(rows: Sequence[Row], contender: str, mode: str | None = None) -> Comparison | None:
    """Geometric means over the rows where both sides ran, and the worst accuracy."""
    found = [each for row in rows if (each := compare(row, contender, mode))]
    if not found:
        return None
    *ratios, accuracies = zip(*found, strict=True)
    return Comparison._make([*map(statistics.geometric_mean, ratios), min(accuracies)])


def renewed(earlier: Sequence[Row], new: Sequence[Row]) -> list[Row]:
    """New rows replace those of their task. A model's setting that was not measured again stays,
    `beside` the `complex64` of its own run.
    """
    tasks = {(row["kind"], row["task"]) for row in new}
    models = {(row["task"], row["batch"]): row for row in earlier if row["kind"] == "model"}
    for row in new:
        if row["kind"] == "model" and (old := models.get((row["task"], row["batch"]))):
            beside = {k: run for k, run in old["contenders"].items() if k.startswith("complex64")}
            runs = {k: {"beside": beside} | run for k, run in old["contenders"].items()}
            tried = {*row["contenders"], *row["not_run"]}
            for key, values in ("contenders", runs), ("not_run", old["not_run"]):
                row[key] |= {label: x for label, x in values.items() if label not in tried}
    return [*(row for row in earlier if (row["kind"], row["task"]) not in tasks), *new]


def check_same_work(rows: Sequence[Row]) -> Check:
    """The only claim that rows of one kind can fail. Times vary, and are never judged."""
    kind, faults, accuracies = rows[0]["kind"], [], []
    _, name, mark = PARTS[kind]
    peers = {key for key, setting in SETTINGS.items() if setting.options is None}
    for row in rows:
        for label, run in row["contenders"].items():
            if label.rpartition("_")[0] not in peers:
                accuracies.append(float(run["snr_db"]))
                faults += [] if accuracies[-1] >= mark else [f"{row['task']} as {label} differs"]
        for label in row.get("not_run", ()):
            contender, _, mode = label.rpartition("_")
            if contender not in peers and f"complex64_{mode}" in row["contenders"]:
                faults.append(f"{row['task']} does not run as {label}")
    moved = ", ".join(dict.fromkeys(row["task"] for row in rows if row.get("moved_to_cpu")))
    note = f" For lack of a GPU kernel, complex64 without XLA ran on the CPU in {moved}."
    return judge(
        name,
        f"The timed {kind}s give complex64's results",
        dict.fromkeys(faults),
        f"The pass mark is {mark:.0f} dB. The times are not judged.{note if moved else ''}",
        {"rows": list(rows)},
        f"The worst agrees with complex64 to {np.min(accuracies, initial=np.inf):.0f} dB",
    )
