"""Shows the records of `ci/replay_run.py` and `ci/gpu_compile.py`, labelled as what they are."""

from typing import Any

from . import show

Record = dict[str, Any]
_TOKENS = "c64 and c128 tokens"
_SPEEDS = {"speed_up": "Times as fast", "speed_up_bfloat16": "With bfloat16 precision"}
_WAYS = {"pair": "", "bfloat16": ", in bfloat16", "traced_without_gpu": ", traced with no GPU"}


def show_agreement(record: Record | None) -> None:
    """Whether the replayed programs gave the right bits and kept their rounding, and how fast."""
    if record is None:
        print("XLA replay on a GPU: not run. No GPU run is recorded.")
        return
    device, outcome = record["device"], "passed" if record["passed"] else "failed"
    print(
        f"Recorded XLA replay, not TensorFlow on this device: {outcome}\n"
        f"{device['name']} ({device['platform']}), JAX {record['jax']}, {record['date']}, "
        f"exported by TensorFlow {record['exported_by_tensorflow']}"
    )
    kept = {key.replace("_", " "): x["kept"] for key, x in record["fused_rounding"].items()}
    show.facts(kept, ("Rounding between fused operations", "Kept"))
    show.table(
        ["Task", "Compared", "Differ", "Worst (ulps)", "Spurious", _TOKENS, *_SPEEDS.values()],
        [
            [
                name,
                *(task[key] for key in ("compared", "differing", "worst_ulps", "spurious")),
                task["hlo_tokens"]["c64"] + task["hlo_tokens"]["c128"],
                *(task.get("timing", {}).get(key, "not run") for key in _SPEEDS),
            ]
            for name, task in record["tasks"].items()
        ],
    )


def show_compiled(record: Record) -> None:
    """What XLA's GPU compiler made of each program, beside its `complex64` twin."""
    outcome = "passed" if record["passed"] else "failed"
    print(
        f"Compiled for an {record['target']}, not run: {outcome}\n"
        f"JAX {record['versions']['jax']}, {record['date']}, "
        f"exported by TensorFlow {record['exported_by_tensorflow']}"
    )
    programs = record["programs"]
    show.table(
        ["Program", _TOKENS, "Rounding kept", "Products take", "TensorFloat-32"],
        [
            [
                name + suffix,
                found[way]["hlo_tokens"]["c64"] + found[way]["hlo_tokens"]["c128"],
                found[way]["rounding_kept"] if found[way]["hlo_tokens"]["bf16"] else "none to keep",
                ", ".join(found[way]["product_operands"]) or "none",
                found[way]["tensor_float_32"],
            ]
            for way, suffix in _WAYS.items()
            for name, found in programs.items()
            if way in found
        ],
    )


def show_compiled_cost(record: Record) -> None:
    """The kernels and bytes of each compiled program, and of its twin."""

    def both(found: Record, key: str, unit: int = 1) -> str:
        return " / ".join(f"{found[way][key] / unit:,.0f}" for way in ("pair", "complex64"))

    show.table(
        ["Program (pairs / complex64)", "Shape", "Kernels", "In and out (MiB)", "Temporary (MiB)"],
        [
            [
                name,
                " x ".join(f"{length:,}" for length in found["pair"]["shape"]),
                both(found, "kernels"),
                both(found, "argument_and_result_bytes", 2**20),
                both(found, "temporary_bytes", 2**20),
            ]
            for name, found in record["programs"].items()
            if "complex64" in found
        ],
    )
