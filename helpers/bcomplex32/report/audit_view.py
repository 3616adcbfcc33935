"""Notebook 08's audit, and its tables and plot. Each shows what there is, or says why it cannot."""

import json
import linecache
import os
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

from ..evidence.audit import Audit, audit
from ..evidence.audit.comparisons import CAUSES
from ..evidence.audit.user_code import EXAMPLES
from ..evidence.benchmark.measuring import MODE_NAMES, milliseconds
from ..evidence.numerics.distance import CLEAN_DB, COUNTS, snr_of
from ..evidence.records import Check
from . import figures, plots, show
from .parameters import Parameters

# Names a file of checks that are done already, so that the user's code runs once and not twice.
CHECKS_FILE = "BCOMPLEX32_AUDIT_CHECKS"

_KINDS = {"graphdef": "GraphDef", "hlo": "HLO"}
_MAX_PLOTTED = 12  # the worst arrays; the tables have them all


def run_audit(parameters: Parameters, port: Any, reference: Any, **options: Any) -> Audit:
    """Audits what the parameters name. `options` are those of `evidence.audit.audit`."""
    if done := os.environ.get(CHECKS_FILE):
        subject, checks = json.loads(Path(done).read_text(encoding="utf-8"))
        return Audit(subject, {check["name"]: Check(**check) for check in checks})
    port, reference = (str(target) if target else None for target in (port, reference))
    data, shape, seed = parameters.data, parameters.shape, parameters.seed
    return audit(port, reference, data, shape=shape, seed=seed, **options)


def answer(result: Audit) -> None:
    """Whether the port is right and what it gains. Only a gain is shown in the colour of a pass."""
    if found := result.answer():
        neutral = "inconclusive" if result.passed else result.status
        show.lead(found.verdict, found.lines, "passed" if found.is_gain else neutral)


def arrays(result: Audit, *kinds: str) -> None:
    """The errors of the `inputs`, `outputs` or `gradients`, one array a row, and the findings."""
    found = result.arrays(*kinds)
    causes = [key for key in CAUSES if any(key in array for array in found.values())]
    header = ["Array", "dB", *(key.replace("_", " ").capitalize() for key in causes)]
    rows = [
        [
            name,
            *map(_snr, [array, *map(array.get, causes)]),
            float(f"{float(array['worst_ulps']):.2g}"),  # more digits would vary with the CPU
            f"{array['within_own_ulp']:.0%}",
            [f"{array[key]:,} {words}" for key, words in COUNTS.items() if array[key]],
        ]
        for name, array in found.items()
    ]
    if rows:
        show.table([*header, "Worst ulps", "Within own ulp", "Special values"], rows)
    summaries(result, *kinds)


def places(result: Audit) -> None:
    """The lines that make something complex."""
    is_saved = "audit_cost" not in result.checks  # its files may have changed since
    if lines := result.lines():
        rows = [[at, "not read" if is_saved else _code(at), what] for at, what in lines.items()]
        show.table(["Line", "Code", "Makes"], rows)


def cost(result: Audit) -> None:
    """The time and the memory of a training step."""
    found = result.details("cost")
    if "step" not in found:
        print("Training step: not run.")
        return
    rows = []
    for who in "port", "reference":
        run, size = found["step"][who], found["memory"].get(who, {}).get("bytes", "not run")
        median, low, high = (milliseconds(run[key]) for key in ("median", "low", "high"))
        rows.append([who, MODE_NAMES[run["mode"]], f"{median} ({low} to {high})", size])
    show.table(["Step of the", "Fastest in", "Time (ms)", "Memory (bytes)"], rows)
    print(figures.this_machine())


def summaries(result: Audit, *kinds: str) -> None:
    """These checks' findings, which are the same on every machine."""
    for kind in kinds:
        check = result.checks.get(f"audit_{kind}")
        absent = f"not run. It needs {'data' if kind == 'inputs' else 'a function'}."
        status = "" if not check or check.status == "passed" else f"{check.status}. "
        label = _KINDS.get(kind, kind.capitalize())
        print(f"{label}: {status}{check.summary if check else absent}")
        if traceback := result.details(kind).get("traceback"):
            print(traceback)


def _snr(found: dict[str, Any] | None) -> str:
    if not found or found["snr_db"] is None:
        return "no signal"
    return f"over {CLEAN_DB}" if snr_of(found) > CLEAN_DB else f"{snr_of(found):.1f}"


def _code(source: str) -> str:
    file, _, number = source.rpartition(":")
    paths = [file, str(EXAMPLES / file)] if number.isdecimal() else []
    lines = (linecache.getline(path, int(number)) for path in paths)
    return next(filter(None, lines), "").strip()


def plot_decibels(result: Audit) -> None:
    """Each array's signal-to-noise against the mark: the outputs', or else the inputs'."""
    mark = result.subject["min_snr"]
    every = result.arrays("outputs", "gradients") or result.arrays("inputs")
    telling = [name for name in every if every[name]["snr_db"] is not None]
    names = sorted(telling, key=lambda name: snr_of(every[name]))[:_MAX_PLOTTED]
    if not names:
        print("No number was compared, so there is nothing to plot.")
        return
    texts = [_snr(every[name]) for name in names]
    lengths = np.clip([snr_of(every[name]) for name in names], 0, CLEAN_DB)
    labels = [name if len(name) <= 28 else f"{name[:12]}…{name[-15:]}" for name in names]
    figure, axes = plt.subplots(figsize=(6.4, 1.7 + 0.4 * len(names)))
    axes.bar_label(axes.barh(range(len(names)), lengths, 0.6), texts, padding=3)
    axes.axvline(mark, color="black", linestyle="--", linewidth=1, label="required")
    axes.set_yticks(range(len(names)), labels, parse_math=False)
    axes.set(xlabel="signal-to-noise (dB, more is better)", xmargin=0.18)
    axes.invert_yaxis()
    figure.legend(loc="outside lower center")
    finding = f"The worst array has {texts[0]} dB, and {mark:g} are required"
    if "jumps" in every[names[0]]:
        finding = f"Rounding the inputs across a jump leaves {texts[0]} dB"
    alt = ", ".join(f"{name} {text}" for name, text in zip(names, texts, strict=True))
    plots.finish(figure, finding, f"Bars of signal-to-noise in dB: {alt}.")
