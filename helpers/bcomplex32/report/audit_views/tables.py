"""The tables of notebook 08."""

import linecache
from typing import Any

from ...evidence.audit import Audit
from ...evidence.audit.fallbacks import NO_SOURCE
from ...evidence.audit.modes import MODES
from ...evidence.audit.user_code import EXAMPLES
from ...evidence.numerics.distance import CLEAN_DB, COUNTS, snr_of
from ...evidence.speed.steps import MODE_NAMES
from ...evidence.speed.timing import milliseconds
from .. import show

_KINDS = {"graphdef": "GraphDef", "hlo": "HLO"}
_SIDES = ("port", "reference")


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
            [name, f"{a['dtype']} {tuple(a['shape'])}", snr_text(a), _ulps(a), *_counts(a)[1:]]
            for name, a in arrays.items()
        ]
        show.table(
            ["Array", "Read as", "dB", "Worst ulps", "Overflows", "Flushed", "Not finite"], rows
        )
        before, after = (sum(a[key] for a in arrays.values()) for key in ("bytes", "pair_bytes"))
        print(f"{before:,} bytes as read, and {after:,} as pairs.")
    else:
        _explain(result, "inputs")
    if others := result.details("inputs").get("passed_through"):
        print("Not rounded:", ", ".join(f"{name} ({dtype})" for name, dtype in others.items()))


def errors(result: Audit) -> None:
    """The error of each output and gradient, split by cause, and the values that went wrong."""
    if arrays := result.arrays("outputs", "gradients"):
        rows: list[list[Any]] = [
            [
                name,
                snr_text(a),
                snr_text(a.get("inputs_alone")),
                snr_text(a.get("arithmetic_alone")),
            ]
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
            _explain(result, kind)
        if text := result.details(kind).get("traceback"):
            print(text)


def places(result: Audit) -> None:
    """The lines that make something complex, then every node and instruction."""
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
        show.dump("Every complex node and instruction", "\n".join(texts))
    if "nodes" in (graph := result.details("graphdef")):
        print(f"GraphDef: {graph['nodes']:,} nodes, {graph['functions']:,} library functions.")
    for stage, tokens in result.details("hlo").get("tokens", {}).items():
        print(f"{stage}:", ", ".join(f"{count:,} {name}" for name, count in tokens.items()))


def modes(result: Audit) -> None:
    """Each mode against eager mode."""
    rows = [
        [
            MODES[mode],
            "agrees" if m["status"] == "passed" else m["status"],
            f"{m['differing']:,} of {m['components']:,}" if "differing" in m else m.get("error"),
            snr_text(m) if "snr_db" in m else "not run",
        ]
        for mode, m in result.details("modes").get("modes", {}).items()
    ]
    if rows:
        show.table(["Mode", "Against eager", "Components with other bits", "Worst dB"], rows)


def step(result: Audit) -> None:
    """The time and the memory of a training step, port beside reference."""
    cost, rows = result.details("cost"), []
    if timed := cost.get("step"):
        ours, theirs = (timed[who] for who in _SIDES)
        texts = [f"{_milliseconds(side)}, {MODE_NAMES[side['mode']]}" for side in (ours, theirs)]
        rows.append(["Time (ms)", *texts, f"{ours['median'] / theirs['median']:.2f}"])
    if memory := cost.get("memory"):
        ours, theirs = (memory[who]["bytes"] for who in _SIDES)
        rows.append([f"Bytes of {memory['measure']}", ours, theirs, f"{ours / theirs:.2f}"])
    if rows:
        show.table(["Training step", "Port", "Reference", "Port ÷ reference"], rows)
        print(f"Processor: {cost['processor']}.")
    else:
        print("Training step: not run.")


def sizes(result: Audit) -> None:
    """Bytes in and out."""
    if found := result.details("cost").get("bytes"):
        rows = [[who, size["inputs"], size["outputs"]] for who, size in found.items()]
        show.table(["Bytes", "Inputs", "Outputs"], rows)


def summaries(result: Audit, *kinds: str) -> None:
    """These checks' findings, which are the same on every machine."""
    for kind in kinds:
        _explain(result, kind)


def snr_text(found: dict[str, Any] | None) -> str:
    if not found or found["snr_db"] is None:
        return "no signal"
    return f"over {CLEAN_DB}" if snr_of(found) > CLEAN_DB else f"{snr_of(found):.1f}"


def _explain(result: Audit, kind: str) -> None:
    check = result.checks.get(f"audit_{kind}")
    absent = f"not run. It needs {'data' if kind == 'inputs' else 'a function'}."
    status = "" if not check or check.status == "passed" else f"{check.status}. "
    label = _KINDS.get(kind, kind.capitalize())
    print(f"{label}: {status}{check.summary if check else absent}")


def _milliseconds(timing: dict[str, Any]) -> str:
    median, low, high = (milliseconds(timing[key]) for key in ("median", "low", "high"))
    return f"{median} ({low} to {high})"


def _ulps(found: dict[str, Any]) -> str:
    worst = float(found["worst_ulps"])
    return f"{worst:.{1 if worst < 100 else 0}f}" if worst < 1000 else f"{worst:.1e}"


def _counts(found: dict[str, Any]) -> list[int]:
    return [found[name] for name in COUNTS]


def _code(source: str) -> str:
    file, _, number = source.rpartition(":")
    lines = (linecache.getline(path, int(number)) for path in (file, str(EXAMPLES / file)))
    return next(filter(None, lines), "").strip()
