"""The tables and plots of notebook 08. Each shows what the audit has, or says why it cannot."""

import itertools
import linecache
import math
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

from ..evidence.audit import Audit
from ..evidence.audit.comparisons import MODES
from ..evidence.audit.distance import BAND_EDGES, CLEAN_DB, COUNTS
from ..evidence.audit.fallbacks import NO_SOURCE
from ..evidence.audit.user_code import EXAMPLES
from . import plots, show

_MAX_PLOTTED = 12  # the worst arrays; the tables have them all
_TIMED = {"eager": "eager", "graph": "graph", "xla": "XLA"}


def subject(result: Audit) -> None:
    """What was audited."""
    facts = dict(result.subject, min_snr=f"{result.subject['min_snr']:g} dB")
    if "audit_graphdef" in result.checks and "audit_cost" not in result.checks:
        facts["signatures"] = list(_details(result, "graphdef")["signatures"])
    show.facts(facts, ("Parameter", "Value"))


def inputs(result: Audit) -> None:
    """How each complex array survives."""
    if arrays := _arrays(result, "inputs"):
        rows = [
            [name, f"{a['dtype']} {tuple(a['shape'])}", _db(a), _ulps(a), *_counts(a)[1:]]
            for name, a in arrays.items()
        ]
        show.table(
            ["Array", "Read as", "dB", "Worst ulps", "Overflows", "Flushed", "Not finite"], rows
        )
        before, after = (sum(a[key] for a in arrays.values()) for key in ("bytes", "pair_bytes"))
        print(f"{before:,} bytes as read, and {after:,} as pairs.")
    else:
        _explain(result, "inputs")
    if others := _details(result, "inputs").get("passed_through"):
        print("Not rounded:", ", ".join(f"{name} ({dtype})" for name, dtype in others.items()))


def errors(result: Audit) -> None:
    """The error of each output and gradient, split by cause, and the values that went wrong."""
    if arrays := _arrays(result, "outputs", "gradients"):
        rows: list[list[Any]] = [
            [name, _db(a), _db(a.get("inputs_alone")), _db(a.get("arithmetic_alone"))]
            for name, a in arrays.items()
        ]
        show.table(["Array", "Port (dB)", "Input rounding alone", "Arithmetic alone"], rows)
        rows = [
            [name, _ulps(a), f"{a['within_own_ulp']:.0%}", *_counts(a)]
            for name, a in arrays.items()
        ]
        header = ["Array", "Worst ulps", "Within own ulp", "New NaNs", "Overflows", "Flushed"]
        show.table([*header, "Left out"], rows)
    for kind in ("outputs", "gradients"):
        if not _arrays(result, kind):
            _explain(result, kind)
        if text := _details(result, kind).get("traceback"):
            print(text)


def plot_decibels(result: Audit) -> None:
    """Each array's signal-to-noise against the mark: the outputs', or else the inputs'."""
    arrays, mark = _plotted(result), result.subject["min_snr"]
    if not arrays:
        print("No number was compared, so there is nothing to plot.")
        return
    series = _series(arrays)
    ratios = np.array([[_ratio(found) for found in each] for each, _ in series.values()])
    finite = [*np.minimum(ratios[np.isfinite(ratios)], CLEAN_DB), mark]
    low, high = min(0, min(finite)), max(finite) + 10
    figure, axes = plt.subplots(figsize=(6.4, 1.7 + 0.55 * len(arrays)))
    height = 0.8 / len(series)
    for number, (label, (each, colour)) in enumerate(series.items()):
        places = np.arange(len(arrays)) + (number + 0.5) * height - 0.4
        lengths = np.clip(np.nan_to_num(ratios[number]), low, high)
        bars = axes.barh(places, lengths, height, color=colour, label=label)
        axes.bar_label(bars, [_db(found) for found in each], padding=3, size=9)
    axes.axvline(mark, color="black", linestyle="--", linewidth=1, label="pass mark")
    labels = [name if len(name) <= 28 else f"{name[:12]}…{name[-15:]}" for name in arrays]
    axes.set_yticks(range(len(arrays)), labels, parse_math=False)
    axes.set(xlabel="signal-to-noise (dB, more is better)", xlim=(low, high + 0.12 * (high - low)))
    axes.invert_yaxis()
    figure.legend(loc="outside lower center", ncols=3)
    worst = next(iter(arrays.values()))
    finding = f"The worst array has {_db(worst)} dB, and the mark is {mark:g}"
    alt = ", ".join(f"{name} {_db(found)}" for name, found in arrays.items())
    finding = "Every array is exact" if _ratio(worst) == math.inf else finding
    plots.finish(figure, finding, f"Bars of signal-to-noise in dB: {alt}.")


def plot_ulps(result: Audit) -> None:
    """How the errors of the plotted arrays are spread."""
    series = _series(_plotted(result))
    bands = {
        label: np.sum([found["bands"] for found in each if found], axis=0)
        for label, (each, _) in series.items()
        if any(found and sum(found["bands"]) for found in each)
    }
    if not bands:
        print("No error was measured, so there is nothing to plot.")
        return
    figure, axes = plt.subplots()
    width = 0.8 / len(bands)
    shares = {label: 100 * counts / counts.sum() for label, counts in bands.items()}
    for number, (label, share) in enumerate(shares.items()):
        places = np.arange(share.size) + (number + 0.5) * width - 0.4
        bars = axes.bar(places, share, width, label=label, color=series[label][1])
        texts = ["<0.1" if 0 < x < 0.1 else f"{x:.2g}" if x < 10 else f"{x:.0f}" for x in share]
        axes.bar_label(bars, texts, size=9)
    names = [f"{low:g} to {high:g}" for low, high in itertools.pairwise([0, *BAND_EDGES])]
    names.append(f"over {BAND_EDGES[-1]}")
    axes.set_xticks(range(len(names)), names)
    axes.set(xlabel="band of error (ulps of the larger part)", ylabel="share of elements (%)")
    axes.margins(y=0.1)
    axes.legend()
    first = next(iter(shares.values()))
    alt = ", ".join(f"{name}: {share:.0f}%" for name, share in zip(names, first, strict=True))
    finding = f"{math.floor(first[:2].sum() + 1e-9)}% of the elements lie within 1 ulp"
    plots.finish(figure, finding, f"Share of elements in each band of error. {alt}.")


def places(result: Audit) -> None:
    """The lines that make something complex, then every node and instruction."""
    is_saved = "signatures" in _details(result, "graphdef")  # its files may have changed since
    if lines := result.lines():
        rows = [[at, "not read" if is_saved else _code(at), what] for at, what in lines.items()]
        show.table(["Line", "Code", "Makes"], rows)
    if found := result.places():
        texts = (
            f"{p['source'] or NO_SOURCE}  {p['where']}, {p['direction']}  {p['op']} "
            f"{' '.join(p['dtypes'])}  {p['node']} {p['function']}"
            for p in found
        )
        show.dump("Every complex node and instruction", "\n".join(texts))
    if "nodes" in (graph := _details(result, "graphdef")):
        print(f"GraphDef: {graph['nodes']:,} nodes, {graph['functions']:,} library functions.")
    for stage, tokens in _details(result, "hlo").get("tokens", {}).items():
        print(f"{stage}:", ", ".join(f"{count:,} {name}" for name, count in tokens.items()))


def modes(result: Audit) -> None:
    """Each mode against eager mode."""
    rows = [
        [
            MODES[mode],
            m["status"],
            f"{m['differing']:,} of {m['components']:,}" if "differing" in m else m.get("error"),
            _db(m) if "snr_db" in m else "not run",
        ]
        for mode, m in _details(result, "modes").get("modes", {}).items()
    ]
    if rows:
        show.table(["Mode", "Status", "Components with other bits", "Worst dB"], rows)


def times(result: Audit) -> None:
    """Milliseconds for a forward pass, port beside reference."""
    cost = _details(result, "cost")
    rows = []
    for mode, timed in cost.get("seconds", {}).items():
        texts = [
            f"{1e3 * t['median']:.3g} ({1e3 * t['low']:.3g} to {1e3 * t['high']:.3g})"
            if (t := timed.get(who))
            else "not run"
            for who in ("port", "reference")
        ]
        gain = timed["reference"]["median"] / timed["port"]["median"] if len(timed) == 2 else None
        counts = [
            max((t[key] for t in timed.values()), default=0) for key in ("elements", "rounds")
        ]
        rows.append([_TIMED[mode], *texts, f"{gain:.2g}" if gain else "not run", *counts])
    if rows:
        show.table(["Mode", "Port (ms)", "Reference (ms)", "Speed-up", "Elements", "Rounds"], rows)
        print(f"Medians, with quartiles. Processor: {cost['processor']}.")
    else:
        print("Timing: not run.")


def sizes(result: Audit) -> None:
    """Bytes in and out."""
    if found := _details(result, "cost").get("bytes"):
        rows = [[who, size["inputs"], size["outputs"]] for who, size in found.items()]
        show.table(["Bytes", "Inputs", "Outputs"], rows)


def summaries(result: Audit, *kinds: str) -> None:
    """These checks' findings, which are the same on every machine."""
    for kind in kinds:
        _explain(result, kind)


def _details(result: Audit, kind: str) -> dict[str, Any]:
    check = result.checks.get(f"audit_{kind}")
    return check.details if check else {}


def _arrays(result: Audit, *kinds: str) -> dict[str, Any]:
    return {k: v for kind in kinds for k, v in _details(result, kind).get("arrays", {}).items()}


def _explain(result: Audit, kind: str) -> None:
    check = result.checks.get(f"audit_{kind}")
    absent = f"not run. It needs {'data' if kind == 'inputs' else 'a function'}."
    print(f"{kind}: {f'{check.status}. {check.summary}' if check else absent}")


def _plotted(result: Audit) -> dict[str, Any]:
    arrays = _arrays(result, "outputs", "gradients") or _arrays(result, "inputs")
    telling = [item for item in arrays.items() if item[1]["snr_db"] is not None]
    return dict(sorted(telling, key=lambda item: _ratio(item[1]))[:_MAX_PLOTTED])


def _series(arrays: dict[str, Any]) -> dict[str, tuple[list[Any], str]]:
    alone = [found.get("inputs_alone") for found in arrays.values()]
    if not any(alone):
        return {"as pairs": (list(arrays.values()), plots.BLUE)}
    return {
        "port": (list(arrays.values()), plots.BLUE),
        "input rounding alone": (alone, plots.ORANGE),
    }


def _ratio(found: dict[str, Any] | None) -> float:
    """JSON holds an infinity as text."""
    return math.nan if not found or found["snr_db"] is None else float(found["snr_db"])


def _db(found: dict[str, Any] | None) -> str:
    ratio = _ratio(found)
    if ratio > CLEAN_DB:
        return f"over {CLEAN_DB}"
    return "no signal" if math.isnan(ratio) else f"{ratio:.1f}"


def _ulps(found: dict[str, Any]) -> str:
    worst = float(found["worst_ulps"])
    return f"{worst:.1f}" if worst < 1000 else f"{worst:.1e}"


def _counts(found: dict[str, Any]) -> list[int]:
    return [found[name] for name in COUNTS]


def _code(source: str) -> str:
    file, _, number = source.rpartition(":")
    lines = (linecache.getline(path, int(number)) for path in (file, str(EXAMPLES / file)))
    return next(filter(None, lines), "").strip()
