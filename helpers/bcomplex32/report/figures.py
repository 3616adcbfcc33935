"""The benchmark's record as tables and sentences, for the docs, pages and notebooks."""

import math
import os
import statistics
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ..evidence.benchmark.measuring import MODE_NAMES, Row, change, fastest, milliseconds
from ..evidence.benchmark.results import Comparison, compare, typical
from ..evidence.benchmark.training import SETTINGS
from ..evidence.models import EVERYDAY, MODELS
from ..evidence.setup.environment import processor

# Short enough to head a column. The recommended setting is first, and the last two need no port.
NAMES = {
    "bf16": "bf16 port",
    "bf16_recompute": "bf16 port, recompute",
    "port": "Plain port",
    "recompute": "Kept FFT, recompute",
    "recompute_bf16": "Kept FFT, bf16 recompute",
    "mixed": "Keras mixed",
    "by_hand": "TF recompute",
}
_SPEEDS = {"gain": "faster", "same": "similar", "loss": "slower"}


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def machine(record: Row) -> str:
    return "Recorded with TensorFlow {tensorflow} on {processor}.".format(**record["run"])


def this_machine() -> str:
    is_busy = hasattr(os, "getloadavg") and os.getloadavg()[0] > (os.cpu_count() or 1)
    warning = " It was busy with other work, so these times are rough." if is_busy else ""
    return f"This run used {processor()}.{warning}"


def verdicts(record: Row) -> list[str]:
    """What the recommended line gives on average, how far the models differ, and what XLA adds."""
    rows = [row for row in record["steps"] if row["task"] in EVERYDAY]
    xla, graph = typical(rows, "bf16", "xla"), typical(rows, "bf16", "graph")
    if not xla or not graph:
        return ["The recommended line has no recorded figures: not run."]
    speeds = sorted((x.speed, _title(row)) for row in rows if (x := compare(row, "bf16", "xla")))
    (worst, loser), (best, winner) = speeds[0], speeds[-1]
    slower = sum(change(speed) == "loss" for speed, _ in speeds)
    peaks = [{k: x["peak_bytes"] for k, x in row["contenders"].items()} for row in rows]
    switched = statistics.geometric_mean(
        x["bf16_xla"] / x["complex64_graph"] for x in peaks if "complex64_graph" in x
    )
    return [
        f'With precision="bfloat16" and XLA, the compiler, a training step is on average '
        f"{xla.speed:.2f} times as fast as in complex64, and needs {xla.memory:.0%} of the memory. "
        f"That is {switched:.0%} of what complex64 needs without XLA.",
        f"Speed depends on the model: {slower} of these {len(speeds)} get slower, and the range is "
        f"from {worst:.2f} times as fast ({loser}) to {best:.2f} ({winner}).",
        f"Without XLA, which on a CPU you must ask for, the averages are {graph.speed:.2f} times "
        f"as fast and {graph.memory:.0%} of the memory.",
    ]


def headline(record: Row) -> Table:
    """The recommended line on each everyday model, beside what needs no bcomplex32."""

    def cells(rows: list[Row], mode: str = "xla") -> list[str]:
        ours, *peers = (_figures(rows, name, mode) for name in ("bf16", "mixed", "by_hand"))
        if found := typical(rows, "bf16", mode):
            ours[0] += f" ({_SPEEDS[change(found.speed)]})"
        return [*ours, *["n/a"] * (3 - len(ours)), *map(", ".join, peers)]

    rows = [row for row in record["steps"] if row["task"] in EVERYDAY]
    lines = [[_title(row), *cells([row])] for row in rows]
    lines += [["All together", *cells(rows)], ["All together, without XLA", *cells(rows, "graph")]]
    peers = ["Keras's mixed policy", "tf.recompute_grad"]
    return Table(["Training under XLA", "Speed", "Peak memory", "Accuracy", *peers], lines)


def settings(_: Row) -> Table:
    """What the columns of `steps` stand for."""
    return Table(["Name", "Setting"], [[name, SETTINGS[key].label] for key, name in NAMES.items()])


def steps(record: Row, figure: str, corner: str) -> list[Table]:
    """One field of `Comparison` for every model and setting: under XLA, then in graph mode."""
    everyday = [row for row in record["steps"] if row["task"] in EVERYDAY]
    groups = {_title(row): [row] for row in everyday} | {"Everyday models together": everyday}
    groups |= {_title(row): [row] for row in record["steps"]}

    def table(mode: str) -> Table:
        lines = [[t, *(_cell(rows, x, mode, figure) for x in NAMES)] for t, rows in groups.items()]
        return Table([f"{corner}, in {MODE_NAMES[mode]}", *NAMES.values()], lines)

    return [table("xla"), table("graph")]


speeds = partial(steps, figure="speed", corner="Times as fast")
memories = partial(steps, figure="memory", corner="Share of complex64's peak")
first_calls = partial(steps, figure="first_call", corner="First call, times as long")
gradients = partial(steps, figure="snr_db", corner="Accuracy of the gradient")


def baselines(record: Row) -> Table:
    """What the ratios are ratios of."""
    columns: dict[str, Callable[[Row], str]] = {
        "Step (ms)": lambda run: milliseconds(run["median"]),
        "Peak (MiB)": lambda run: f"{run['peak_bytes'] / 2**20:.0f}",
        "First call (s)": lambda run: f"{run['first_call']:.1f}",
    }
    rows = []
    for row in record["steps"]:
        runs = [run for mode in MODE_NAMES if (run := row["contenders"].get(f"complex64_{mode}"))]
        cells = [" / ".join(map(text, runs)) or "cannot train" for text in columns.values()]
        rows.append([_title(row), str(row["batch"]), *cells])
    return Table(["complex64 (graph mode / XLA)", "Batch", *columns], rows)


def operations(record: Row, part: str = "operations") -> Table:
    """Compiled pairs: their speed at each size, and their memory and accuracy at the largest."""
    by_task: dict[str, list[Row]] = {}
    for row in record[part]:
        by_task.setdefault(row["task"], []).append(row)
    rows = []
    for task, sized in by_task.items():
        speeds = [_text("speed", compare(row, "pair", "xla")) for row in sized]
        largest = compare(sized[-1], "pair", "xla")
        rows.append([task, *speeds, _text("memory", largest), _text("snr_db", largest)])
    sizes = [f"Times as fast at {row['elements']:,}" for row in next(iter(by_task.values()))]
    return Table(["Task", *sizes, "Share of the memory", "Accuracy"], rows)


chains = partial(operations, part="chains")


def exports(record: Row) -> Table:
    rows = []
    for row in record["exports"]:
        files = [compare(row, target) for target in ("onnx", "tflite")]
        worst = min(filter(None, files), key=lambda each: each.snr_db, default=None)
        time = milliseconds((fastest(row["contenders"], "complex64") or {})["median"])
        speeds = [_text("speed", each) if each else "refused" for each in files]
        rows.append([_title(row), str(row["batch"]), time, *speeds, _text("snr_db", worst)])
    for batch in dict.fromkeys(row["batch"] for row in record["exports"]):
        alike = [row for row in record["exports"] if row["batch"] == batch]
        means = [_text("speed", typical(alike, target)) for target in ("onnx", "tflite")]
        rows.append(["Geometric mean", str(batch), "", *means, ""])
    runtimes = [f"{runtime}, times as fast" for runtime in ("ONNX Runtime", "LiteRT")]
    return Table(["Model", "Batch", "TensorFlow (ms)", *runtimes, "Agreement"], rows)


def progress(row: Row) -> str:
    """All that one row says, for a terminal."""
    lines = [f"{row['kind']} {row['task']}, size {row.get('batch') or row['elements']:,}"]
    for label, run in row["contenders"].items():
        found = compare(row, *label.rsplit("_", 1))
        lines.append(
            f"{label}: {milliseconds(run['median'])} ms, speed {_text('speed', found)}, memory "
            f"{_text('memory', found)}, {run['snr_db']:.0f} dB, first in {run['first_call']:.1f} s"
        )
    lines += [f"{label}: not run: {why}" for label, why in row.get("not_run", {}).items()]
    return "\n  ".join(lines)


def _title(row: Row) -> str:
    return MODELS[row["task"]].title


def _cell(rows: list[Row], name: str, mode: str, figure: str) -> str:
    """Where `complex64` cannot train there is no ratio, only whether this setting can."""
    if any(fastest(row["contenders"], "complex64") for row in rows):
        return _text(figure, typical(rows, name, mode))
    if any(f"{name}_{mode}" in row["contenders"] for row in rows):
        return "trains"
    return "fails" if any(f"{name}_{mode}" in row["not_run"] for row in rows) else "not run"


def _figures(rows: list[Row], name: str, mode: str) -> list[str]:
    speed, *rest = (_cell(rows, name, mode, x) for x in ("speed", "memory", "snr_db"))
    if typical(rows, name, mode):
        return [f"{speed}×", *rest]
    return ["trains (complex64 fails)" if speed == "trains" else speed]


def _text(figure: str, found: Comparison | None) -> str:
    if found is None or math.isnan(value := getattr(found, figure)):
        return "not run"
    if figure == "snr_db":  # beyond 100 dB lies the noise of float32
        return "over 100 dB" if value > 100 else f"{value:.0f} dB"
    return format(value, {"speed": ".2f", "memory": ".0%", "first_call": ".1f"}[figure])
