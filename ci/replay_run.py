"""Runs a bundle from `replay_export.py` on this machine's XLA device. Needs only JAX and NumPy.

This is an XLA replay of the programs that TensorFlow emitted. It is not TensorFlow on this device.
Exit status: 0 if all checks hold, 1 if one fails, 2 if the replay could not be run.
"""

import argparse
import datetime
import functools
import json
import os
import re
import subprocess
import sys
import time
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np

FORMAT_VERSION = 2
SCHEMA_VERSION = 1
KEEP_ROUNDING_FLAG = "--xla_allow_excess_precision=false"
ROUNDS = 9
TINY = 2.0**-126


class Replay:
    def __init__(self, path: Path) -> None:
        self.arrays = np.load(path, allow_pickle=False)
        self.manifest = json.loads(self.arrays["manifest"].item())
        if (found := self.manifest["format_version"]) != FORMAT_VERSION:
            raise ValueError(f"it has format {found}, not {FORMAT_VERSION}: export it again")

    def array(self, key: str) -> np.ndarray:
        array = self.arrays[key]
        return array.view(jnp.bfloat16) if array.dtype == np.uint16 else array

    def compile(self, program: dict[str, Any]) -> Any:
        backend = jax.extend.backend.get_backend()
        code = self.arrays[program["code"]].tobytes()
        options = jax.extend.backend.get_compile_options(num_replicas=1, num_partitions=1)
        return backend.compile_and_load(code, backend.local_devices()[:1], options)

    def compare(self, case: dict[str, Any], measure: str) -> dict[str, Any]:
        executable = self.compile(case)
        results = executable.execute([jax.device_put(self.array(key)) for key in case["inputs"]])
        expected = [self.array(key) for key in case["expected"]]
        return agreement(results, expected, measure) | {"hlo_tokens": hlo_tokens(executable)}

    def race(self, programs: dict[str, Any]) -> dict[str, Any]:
        """Interleaved times of the programs, and of a copy of the pair program's bytes."""
        calls: dict[str, Callable[[], Any]] = {}
        record: dict[str, Any] = {"elements": int(np.prod(programs["pair"]["arguments"][0][1]))}
        for label, program in programs.items():
            executable = self.compile(program)
            inputs = [
                noise(d, tuple(shape), i) for i, (d, shape) in enumerate(program["arguments"])
            ]
            calls[label] = functools.partial(executable.execute, inputs)
            if label == "complex64":
                record["twin_hlo_tokens"] = hlo_tokens(executable)
            elif len({x.shape for x in inputs}) == 1:  # as a model's are not
                written = sum(result.ndim > 0 for result in calls[label]())
                calls["copy"] = functools.partial(copy, inputs, written)
        seconds: dict[str, list[float]] = {label: [] for label in calls}
        for _ in range(1 + ROUNDS):
            for label, call in calls.items():
                start = time.perf_counter()
                jax.block_until_ready(call())
                seconds[label].append(time.perf_counter() - start)
        for label, (_warm_up, *times) in seconds.items():
            quartiles = np.percentile(times, [50, 25, 75]).tolist()
            record[label] = dict(zip(("median", "low", "high"), quartiles, strict=True))
        for label, key in ("pair", "speed_up"), ("bfloat16", "speed_up_bfloat16"):
            if label in programs:
                record[key] = record["complex64"]["median"] / record[label]["median"]
        return record


@functools.lru_cache(maxsize=8)
def noise(dtype: str, shape: tuple[int, ...], seed: int) -> Any:
    x, y = np.random.default_rng(seed).standard_normal((2, *shape), np.float32)
    values = x > 0 if dtype == "bool" else x + 1j * y if dtype == "complex64" else x
    return jax.device_put(values.astype(jnp.dtype(dtype)))


@functools.partial(jax.jit, static_argnums=1)
def copy(planes: list[Any], written: int) -> list[Any]:
    """Reads every plane once and writes `written` planes, with next to no work."""
    words = [x.astype(jnp.uint16) if x.dtype == bool else x.view(jnp.uint16) for x in planes]
    return [~functools.reduce(jnp.bitwise_xor, words[place::written]) for place in range(written)]


def agreement(results: list[Any], expected: list[np.ndarray], measure: str) -> dict[str, Any]:
    """Distances in bf16 ulps. docs/gpu.md says whose ulp each measure means."""
    got, want = ([np.asarray(x).astype(np.float64) for x in side] for side in (results, expected))
    sizes = [np.abs(x) for x in want]
    if measure == "largest":
        sizes = [max(map(np.max, sizes))] * len(sizes)
    elif measure == "largest of each":
        sizes = [np.max(size) for size in sizes]
    elif measure == "larger":  # planes come last, two by two
        for place in range(len(sizes) % 2, len(sizes), 2):
            sizes[place : place + 2] = [np.maximum(*sizes[place : place + 2])] * 2
    ulps, wrong_signs = [], 0
    for mine, other, size in zip(got, want, sizes, strict=True):
        # A CPU flushes subnormal results and a GPU does not. The contract allows both.
        same = (mine == other) | (np.isnan(mine) & np.isnan(other))
        same |= np.maximum(np.abs(mine), np.abs(other)) <= TINY
        with np.errstate(all="ignore"):
            spacing = np.ldexp(1.0, np.frexp(np.clip(size, TINY, 2.0**127))[1] - 8)
            ulps.append(np.where(same, 0, np.abs(mine - other) / spacing).ravel())
        if measure == "component" and mine.size > 1:
            zeros = (mine == 0) & (other == 0)
            wrong_signs += int(np.count_nonzero(zeros & (np.signbit(mine) != np.signbit(other))))
    distances = np.concatenate(ulps)
    finite = np.isfinite(distances)
    return {
        "measure": measure,
        "compared": distances.size,
        "differing": int(np.count_nonzero(distances)),
        "spurious": int(np.count_nonzero(~finite)),
        "other_zero_sign": wrong_signs,
        "worst_ulps": float(distances[finite].max(initial=0)),
    }


def hlo_tokens(executable: Any) -> dict[str, int]:
    text = executable.hlo_modules()[0].to_string()
    text = re.sub(r'"(?:[^"\\]|\\.)*"', "", text)  # names and paths are not types
    return {
        name: len(re.findall(rf"(?<![\w.%-]){name}\[", text)) for name in ("bf16", "c64", "c128")
    }


def on_pair_path(program: dict[str, Any], tokens: dict[str, int]) -> bool:
    """No complex type, and bf16 unless the program takes none, as a model of real signals does."""
    takes_bf16 = any(dtype == "bfloat16" for dtype, _ in program["arguments"])
    return tokens["c64"] == tokens["c128"] == 0 and (tokens["bf16"] > 0 or not takes_bf16)


def holds(task: dict[str, Any], result: dict[str, Any]) -> bool:
    close = result["worst_ulps"] <= task.get("allowed_ulps", 1) and not result["spurious"]
    return close and on_pair_path(task["pair"], result["hlo_tokens"])


def flags(keep_rounding: bool) -> str:
    others = re.sub(r"--xla_allow_excess_precision\S*", "", os.environ.get("XLA_FLAGS", ""))
    return f"{others} {KEEP_ROUNDING_FLAG if keep_rounding else ''}".strip()


def fused_rounding(bundle: Path) -> dict[str, Any]:
    """XLA reads its flags once, so each setting gets a process of its own."""
    record = {}
    for label, keep in (("with_flag", True), ("without_flag", False)):
        command = [sys.executable, __file__, "--probe", "--", str(bundle)]
        printed = subprocess.check_output(command, env=os.environ | {"XLA_FLAGS": flags(keep)})
        record[label] = json.loads(printed.splitlines()[-1])
    return record


def run(replay: Replay, bundle: Path) -> dict[str, Any]:
    rounding = fused_rounding(bundle)
    kept = rounding["with_flag"]["kept"] and rounding["without_flag"]["kept"]
    tasks = {}
    for name, task in replay.manifest["tasks"].items():
        result = replay.compare(task["pair"], task["measure"])
        timing = {"timing": replay.race(task["timing"])} if "timing" in task else {}
        tasks[name] = result | timing | {"passed": holds(task, result)}
        print(f"{name}: {result['worst_ulps']:.2f} ulps at worst", file=sys.stderr)
    device = jax.devices()[0]
    return {
        "schema_version": SCHEMA_VERSION,
        "passed": all(task["passed"] for task in tasks.values()) and kept,
        "kind": "XLA replay",
        "date": datetime.date.today().isoformat(),
        "device": {"platform": device.platform, "name": device.device_kind},
        "jax": jax.__version__,
        "exported_by_tensorflow": replay.manifest["tensorflow"],
        "fused_rounding": rounding,
        "tasks": tasks,
    }


def open_bundle(parser: argparse.ArgumentParser, options: argparse.Namespace) -> Replay:
    """Refuses a bad bundle or `--out` before any work is done."""
    if options.out and (options.out.is_dir() or not options.out.parent.is_dir()):
        parser.error(f"--out must name a file in a folder that exists, not {options.out}")
    try:
        return Replay(options.bundle)
    except (OSError, ValueError, KeyError, IndexError, EOFError, zipfile.BadZipFile) as error:
        parser.error(f"{options.bundle} is not a bundle from replay_export.py: {error}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--out", type=Path, help="also write the record to this file")
    parser.add_argument("--require-gpu", action="store_true", help="stop if JAX finds no GPU")
    parser.add_argument("--probe", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    replay = open_bundle(parser, options)
    if options.probe:
        result = replay.compare(replay.manifest["fused_rounding"], "component")
        counts = {key: result[key] for key in ("compared", "differing")}
        print(json.dumps(counts | {"kept": result["differing"] == 0}))
        return 0
    os.environ["XLA_FLAGS"] = flags(keep_rounding=False)
    if options.require_gpu and jax.default_backend() != "gpu":
        parser.error("JAX finds no GPU: install its CUDA extra, or leave out --require-gpu")
    record = run(replay, options.bundle)
    print(json.dumps(record, allow_nan=False))
    if options.out:
        options.out.write_text(json.dumps(record, indent=1) + "\n")
    return 0 if record["passed"] else 1


if __name__ == "__main__":
    sys.exit(main())
