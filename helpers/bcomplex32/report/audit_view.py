"""Notebook 08's audit, and its tables and plot. Each shows what there is, or says why it cannot."""

import json
import linecache
import math
import os
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

from ..evidence.audit import Audit, audit
from ..evidence.audit.comparisons import MODES
from ..evidence.audit.fallbacks import NO_SOURCE
from ..evidence.audit.user_code import EXAMPLES
from ..evidence.benchmark.measuring import MODE_NAMES, milliseconds
from ..evidence.numerics.distance import CLEAN_DB, COUNTS, snr_of
from ..evidence.records import Check
from . import plots, show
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


def subject(result: Audit) -> None:
    """What was audited."""
    facts = dict(result.subject, min_snr=f"{result.subject['min_snr']:g} dB")
    if "audit_graphdef" in result.checks and "audit_cost" not in result.checks:
        facts["signatures"] = list(result.details("graphdef")["signatures"])
    show.facts(facts, ("Parameter", "Value"))


def inputs(result: Audit) -> None:
    """How each complex array survives."""
    if arrays := result.arrays("inputs"):
        rows = [
            [name, f"{a['dtype']} {tuple(a['shape'])}", _snr(a), _ulps(a), *_counts(a)[1:]]
            for name, a in arrays.items()
        ]
        show.table(
            ["Array", "Read as", "dB", "Worst ulps", "Overflows", "Flushed", "Not finite"], rows
        )
        before, after = (sum(a[key] for a in arrays.values()) for key in ("bytes", "pair_bytes"))
        print(f"{before:,} bytes as read, and {after:,} as pairs.")
    else:
        summaries(result, "inputs")
    if others := result.details("inputs").get("passed_through"):
        print("Not rounded:", ", ".join(f"{name} ({dtype})" for name, dtype in others.items()))


def errors(result: Audit) -> None:
    """The error of each output and gradient, split by cause, and the values that went wrong."""
    if arrays := result.arrays("outputs", "gradients"):
        rows: list[list[Any]] = [
            [name, *map(_snr, [a, a.get("inputs_alone"), a.get("arithmetic_alone")])]
            for name, a in arrays.items()
        ]
        show.table(["Array", "Port (dB)", "Input rounding alone", "Arithmetic alone"], rows)
        if across := [name for name, a in arrays.items() if "jumps" in a]:
            print("Judged on the arithmetic alone, because of a jump:", ", ".join(across))
        rows = [
            [name, _ulps(a), f"{a['within_own_ulp']:.0%}", *_counts(a), a["misplaced"]]
            for name, a in arrays.items()
        ]
        header = ["Array", "Worst ulps", "Within own ulp", "New NaNs", "Overflows", "Flushed"]
        show.table([*header, "Left out", "Misplaced"], rows)
    for kind in ("outputs", "gradients"):
        if not result.arrays(kind):
            summaries(result, kind)
        if text := result.details(kind).get("traceback"):
            print(text)


def places(result: Audit) -> None:
    """The lines that make something complex, then every node."""
    is_saved = "signatures" in result.details("graphdef")  # its files may have changed since
    if lines := result.lines():
        rows = [[at, "not read" if is_saved else _code(at), what] for at, what in lines.items()]
        show.table(["Line", "Code", "Makes"], rows)
    if found := result.places():
        texts = (
            f"{p['source'] or NO_SOURCE}  {p['where']}, {p['direction']}  {p['op']} "
            f"{' '.join(p['dtypes'])}  {p['node']} {p['function']}"
            for p in found
        )
        show.dump("Every complex node", "\n".join(texts))
    if "nodes" in (graph := result.details("graphdef")):
        print(f"GraphDef: {graph['nodes']:,} nodes.")
    for stage, tokens in result.details("hlo").get("tokens", {}).items():
        print(f"{stage}:", ", ".join(f"{count:,} {name}" for name, count in tokens.items()))


def modes(result: Audit) -> None:
    """Each mode against eager mode."""
    rows = [
        [
            MODES[mode],
            "agrees" if m["status"] == "passed" else m["status"],
            f"{m['differing']:,} of {m['components']:,}" if "differing" in m else m.get("error"),
            _snr(m) if "snr_db" in m else "not run",
        ]
        for mode, m in result.details("modes").get("modes", {}).items()
    ]
    if rows:
        show.table(["Mode", "Against eager", "Components with other bits", "Worst dB"], rows)


def cost(result: Audit) -> None:
    """The time and the memory of a training step, and its bytes in and out."""
    found = result.details("cost")
    rows: list[list[Any]] = []
    if step := found.get("step"):
        ours, theirs = step["port"], step["reference"]
        ratio = ours["median"] / theirs["median"]
        rows.append(["Time of a step (ms)", _time(ours), _time(theirs), f"{ratio:.2f}"])
    totals = {who: sum(size.values()) for who, size in found.get("bytes", {}).items()}
    sizes = {"inputs and outputs": totals}
    if memory := found.get("memory"):
        sizes[memory["measure"]] = {who: memory[who]["bytes"] for who in ("port", "reference")}
    for what, size in reversed(sizes.items()):
        if theirs := size.get("reference"):
            rows.append([f"Bytes of {what}", size["port"], theirs, f"{size['port'] / theirs:.2f}"])
    if rows:
        show.table(["Measure", "Port", "Reference", "Port ÷ reference"], rows)
    print(f"Processor: {found['processor']}." if step else "Training step: not run.")


def summaries(result: Audit, *kinds: str) -> None:
    """These checks' findings, which are the same on every machine."""
    for kind in kinds:
        check = result.checks.get(f"audit_{kind}")
        absent = f"not run. It needs {'data' if kind == 'inputs' else 'a function'}."
        status = "" if not check or check.status == "passed" else f"{check.status}. "
        label = _KINDS.get(kind, kind.capitalize())
        print(f"{label}: {status}{check.summary if check else absent}")


def _time(run: dict[str, Any]) -> str:
    median, low, high = (milliseconds(run[key]) for key in ("median", "low", "high"))
    return f"{median} ({low} to {high}), {MODE_NAMES[run['mode']]}"


def _snr(found: dict[str, Any] | None) -> str:
    if not found or found["snr_db"] is None:
        return "no signal"
    return f"over {CLEAN_DB}" if snr_of(found) > CLEAN_DB else f"{snr_of(found):.1f}"


def _ulps(found: dict[str, Any]) -> str:
    worst = float(found["worst_ulps"])
    return f"{worst:.{1 if worst < 100 else 0}f}" if worst < 1000 else f"{worst:.1e}"


def _counts(found: dict[str, Any]) -> list[int]:
    return [found[name] for name in COUNTS]


def _code(source: str) -> str:
    file, _, number = source.rpartition(":")
    lines = (linecache.getline(path, int(number)) for path in (file, str(EXAMPLES / file)))
    return next(filter(None, lines), "").strip()


def plot_decibels(result: Audit) -> None:
    """Each array's signal-to-noise against the mark: the outputs', or else the inputs'."""
    mark = result.subject["min_snr"]
    every = result.arrays("outputs", "gradients") or result.arrays("inputs")
    telling = [item for item in every.items() if item[1]["snr_db"] is not None]
    arrays = dict(sorted(telling, key=lambda item: snr_of(item[1]))[:_MAX_PLOTTED])
    if not arrays:
        print("No number was compared, so there is nothing to plot.")
        return
    series = {"as pairs": ([*arrays.values()], plots.BLUE)}
    if any(alone := [found.get("inputs_alone") for found in arrays.values()]):
        series["input rounding alone"] = (alone, plots.ORANGE)
    ratios = np.array([[snr_of(x) if x else 0 for x in each] for each, _ in series.values()])
    finite = [*np.minimum(ratios[np.isfinite(ratios)], CLEAN_DB), mark]
    low, high = min(0, min(finite)), max(finite) + 10
    figure, axes = plt.subplots(figsize=(6.4, 1.7 + 0.55 * len(arrays)))
    height = 0.8 / len(series)
    for number, (label, (each, colour)) in enumerate(series.items()):
        places = np.arange(len(arrays)) + (number + 0.5) * height - 0.4
        lengths = np.clip(ratios[number], low, high)
        bars = axes.barh(places, lengths, height, color=colour, label=label)
        axes.bar_label(bars, [_snr(found) for found in each], padding=3, size=9)
    axes.axvline(mark, color="black", linestyle="--", linewidth=1, label="required")
    labels = [name if len(name) <= 28 else f"{name[:12]}…{name[-15:]}" for name in arrays]
    axes.set_yticks(range(len(arrays)), labels, parse_math=False)
    axes.set(xlabel="signal-to-noise (dB, more is better)", xlim=(low, high + 0.12 * (high - low)))
    axes.invert_yaxis()
    figure.legend(loc="outside lower center", ncols=3)
    worst = next(iter(arrays.values()))
    finding = f"The worst array has {_snr(worst)} dB, and {mark:g} are required"
    if "jumps" in worst:
        finding = f"Rounding the inputs across a jump leaves {_snr(worst)} dB"
    alt = ", ".join(f"{name} {_snr(found)}" for name, found in arrays.items())
    finding = "Every array is exact" if snr_of(worst) == math.inf else finding
    plots.finish(figure, finding, f"Bars of signal-to-noise in dB: {alt}.")
