"""Shows a record of `ci/replay_run.py`, always labelled as a replay."""

from typing import Any

from . import show

Record = dict[str, Any]


def show_agreement(record: Record | None) -> None:
    """Whether the replayed programs gave the expected bits, and kept their rounding."""
    print(_heading(record))
    if record is None:
        return
    flags = {"with_flag": "with the flag", "without_flag": "without it"}
    show.facts(
        {
            f"Rounding between fused operations is kept {label}": record["fused_rounding"][key][
                "kept"
            ]
            for key, label in flags.items()
        }
    )
    show.table(
        ["Task", "Compared", "Differ", "Worst (ulps)", "Spurious", "c64 and c128 tokens"],
        [
            [
                name,
                *(task[key] for key in ("compared", "differing", "worst_ulps", "spurious")),
                task["hlo_tokens"]["c64"] + task["hlo_tokens"]["c128"],
            ]
            for name, task in record["tasks"].items()
        ],
    )


def show_speed(record: Record | None) -> None:
    """The replayed programs' times beside their `complex64` twins and a copy."""
    print(_heading(record))
    if record is None:
        return
    timings = {name: task["timing"] for name, task in record["tasks"].items() if "timing" in task}
    show.table(
        ["Task", "Elements", "Pair (ms)", "complex64 (ms)", "Copy (ms)", "Speed-up"],
        [
            [
                name,
                timing["elements"],
                *(1e3 * timing[label]["median"] for label in ("pair", "complex64", "copy")),
                timing["speed_up"],
            ]
            for name, timing in timings.items()
        ],
    )


def _heading(record: Record | None) -> str:
    if record is None:
        return "XLA replay on a GPU: not run. No GPU run is recorded."
    device, outcome = record["device"], "passed" if record["passed"] else "failed"
    return (
        f"Recorded XLA replay, not TensorFlow on this device: {outcome}\n"
        f"{device['name']} ({device['platform']}), JAX {record['jax']}, {record['date']}, "
        f"exported by TensorFlow {record['exported_by_tensorflow']}"
    )
