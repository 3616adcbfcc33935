"""The benchmark's record as tables and sentences, for the docs, pages and notebooks."""

import math
import os
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from ..evidence.benchmark.measuring import MODE_NAMES, Row, change, fastest, milliseconds
from ..evidence.benchmark.results import Comparison, compare, typical
from ..evidence.benchmark.training import SETTINGS
from ..evidence.models import EVERYDAY, MODELS
from ..evidence.setup.environment import processor

_OTHERS = [name for name in SETTINGS if name != "complex64"]
_SPEEDS = {"gain": "faster than", "same": "about as fast as", "loss": "slower than"}

Cell = Callable[[list[Row], str], str]  # of a setting, over some models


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
    """What each setting of the port typically gives on the everyday models."""
    rows, lines = [row for row in record["steps"] if row["task"] in EVERYDAY], []
    for name, setting in SETTINGS.items():
        graph, xla = (typical(rows, name, mode) for mode in MODE_NAMES)
        if setting.options is not None and graph and xla:
            lines.append(
                f"With {setting.label}, training in graph mode is {_SPEEDS[change(graph.speed)]} "
                f"complex64 ({graph.speed:.2f} times as fast), and needs {graph.memory:.0%} of its "
                f"memory. Under XLA the figures are {xla.speed:.2f} and {xla.memory:.0%}."
            )
    return lines


def headline(record: Row) -> Table:
    """The speed and memory of each everyday model in its faster mode, and the means by mode."""

    def cell(rows: list[Row], name: str, mode: str | None = None) -> str:
        found = typical(rows, name, mode)
        return f"{_text('speed', found)}, {_text('memory', found)}" if found else "not run"

    rows = [row for row in record["steps"] if row["task"] in EVERYDAY]
    table = _by_setting("Times as fast, share of the memory", rows, cell)
    for mode, title in MODE_NAMES.items():
        table.rows.append([f"Together, all in {title}", *(cell(rows, x, mode) for x in _OTHERS)])
    table.rows.append(["Worst gradient", *(_cell("snr_db", [None])(rows, x) for x in _OTHERS)])
    return table


def steps(record: Row, figure: str, corner: str) -> Table:
    """One field of `Comparison` for every model, in graph mode and under XLA."""
    return _by_setting(f"{corner} (graph mode / XLA)", record["steps"], _cell(figure, MODE_NAMES))


speeds = partial(steps, figure="speed", corner="Times as fast")
memories = partial(steps, figure="memory", corner="Share of complex64's peak")
first_calls = partial(steps, figure="first_call", corner="First call, times as long")
gradients = partial(steps, figure="snr_db", corner="Gradient")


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
        rows.append([MODELS[row["task"]].title, str(row["batch"]), *cells])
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
        title = MODELS[row["task"]].title
        rows.append([title, str(row["batch"]), time, *speeds, _text("snr_db", worst)])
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


def _by_setting(corner: str, rows: list[Row], cell: Cell) -> Table:
    def line(row: Row) -> list[str]:
        if fastest(row["contenders"], "complex64"):
            return [MODELS[row["task"]].title, *(cell([row], name) for name in _OTHERS)]
        runs = [fastest(row["contenders"], name) for name in _OTHERS]
        cells = ["trains" if run else "cannot train" for run in runs]
        return [f"{MODELS[row['task']].title}, which complex64 cannot train", *cells]

    everyday = [row for row in rows if row["task"] in EVERYDAY]
    whole = ["Everyday models together", *(cell(everyday, name) for name in _OTHERS)]
    others = [line(row) for row in rows if row not in everyday]
    header = [corner, *(SETTINGS[name].label for name in _OTHERS)]
    return Table(header, [*map(line, everyday), whole, *others])


def _cell(figure: str, modes: Iterable[str | None]) -> Cell:
    return lambda rows, name: " / ".join(_text(figure, typical(rows, name, x)) for x in modes)


def _text(figure: str, found: Comparison | None) -> str:
    if found is None or math.isnan(value := getattr(found, figure)):
        return "not run"
    if figure == "snr_db":  # beyond 100 dB lies the noise of float32
        return "over 100 dB" if value > 100 else f"{value:.0f} dB"
    return format(value, {"speed": ".2f", "memory": ".0%", "first_call": ".1f"}[figure])
