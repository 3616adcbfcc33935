"""`bcomplex32 benchmark`: whole training steps, what memory they need, and single operations."""

import argparse
import contextlib
import datetime
import multiprocessing
import os
import platform
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from importlib import metadata
from typing import Any
from unittest import mock

from ..._files.replace import replacing
from ...evidence.records import RequestError, stamped, to_json, verdict
from ...evidence.setup.devices import select_device
from ...evidence.setup.environment import processor
from ...evidence.speed import benchmark, capacity, gains
from ...evidence.speed.memory import has_memory_pool
from ...evidence.speed.step_tasks import CONTENDERS, KINDS
from ...evidence.speed.tasks import TASKS
from ...evidence.speed.timing import Row
from ..parameters import Parameters

SIZES = (96, 2**16, 2**20, 2**22, 2**24)
# glibc maps each buffer of 32 MiB or more afresh, and the kernel then faults its pages in. That
# flatters the smaller type. These settings, read when a process starts, make it reuse memory.
ALLOCATORS = {
    "default": {},
    "reusing": {
        "MALLOC_MMAP_MAX_": "0",
        "MALLOC_TRIM_THRESHOLD_": str(2**40),
        "MALLOC_ARENA_MAX": "1",
    },
}
_LARGE = 2**20  # from here on, memory is worth measuring


def run(options: argparse.Namespace) -> dict[str, Any]:
    parameters = Parameters.parse(device=options.device)
    if options.out and (options.out.is_dir() or not options.out.parent.is_dir()):
        raise RequestError(f"--out must name a file in a folder that exists, not {options.out}")
    record = run_benchmark(parameters.device, options.only, options.sizes)
    if options.out:
        with replacing(options.out) as file:
            file.write(f"{to_json(record)}\n".encode())
    return record


def run_benchmark(device: str, only: str | None, sizes: str | None) -> dict[str, Any]:
    """The record of a whole benchmark. It passes if the timed programs do the same work."""
    chosen = _chosen_tasks(only)
    names = [name for name in chosen if name in TASKS]
    counts = SIZES if sizes is None else sorted(map(benchmark.checked_size, sizes.split(",")))
    used = select_device(device).label
    step_rows = list(_measure_steps([n for n in chosen if n in KINDS], max(counts), device))
    memory = _measure_capacity(max(counts)) if "capacity" in chosen else {}
    runs = {}
    for allocator, settings in ALLOCATORS.items():
        reusing = bool(settings)
        if reusing and (platform.libc_ver()[0] != "glibc" or "GPU" in used):
            continue
        plan = _plan(names, [n for n in counts if n >= _LARGE or not reusing])
        runs[allocator] = list(_measure_operations(plan, device, allocator))
    checks = [gains.check_steps(step_rows)] if step_rows else []
    if memory:
        checks.append(capacity.check_batches(memory["batches"]))
    if names:
        checks.append(benchmark.check_same_work(row for rows in runs.values() for row in rows))
    return stamped(
        verdict(check.status for check in checks),
        summary=" ".join(check.summary for check in checks),
        run={
            "date": datetime.date.today().isoformat(),
            "device": used,
            "processor": processor(),
            "memory_pool": has_memory_pool(),
            **{name: metadata.version(name) for name in ("tensorflow", "numpy", "ml_dtypes")},
        },
        allocators=runs,
        gains=gains.gains_of(step_rows),
        steps=step_rows,
        capacity=memory,
    )


def _chosen_tasks(only: str | None) -> list[str]:
    groups = {f"{kind}s": [n for n in KINDS if KINDS[n] == kind] for kind in KINDS.values()}
    groups |= {"capacity": ["capacity"], "operations": list(TASKS)}
    known = [*groups, *KINDS, *TASKS]
    names = only.split(",") if only else list(groups)
    if unknown := [name for name in names if name not in known]:
        raise RequestError(f"--only has no task {unknown[0]!r}: choose from {', '.join(known)}")
    return list(dict.fromkeys(task for name in names for task in groups.get(name, [name])))


def _measure_steps(names: list[str], size: int, device: str) -> Iterator[Row]:
    for name in names:
        with _fresh_process(device, "reusing") as call:
            row = call(gains.measure_step, name, size)
        found = {label: gains.compare(row, label) for label in CONTENDERS if label != "complex64"}
        speeds = ", ".join(f"{label} {each.speed:.2f}" for label, each in found.items() if each)
        print(f"{name}, times as fast as complex64: {speeds}", file=sys.stderr)
        yield row


def _measure_capacity(size: int) -> dict[str, list[Row]]:
    rows: dict[str, list[Row]] = {}
    for key, row in capacity.measure(size):
        print(f"{key}: {to_json(row)}", file=sys.stderr)
        rows.setdefault(key, []).append(row)
    return rows


def _plan(names: list[str], sizes: Sequence[int]) -> list[tuple[str, int]]:
    """Square tasks stop growing, so several sizes may give one shape."""
    return list({(n, TASKS[n].shape(size)): (n, size) for size in sizes for n in names}.values())


def _measure_operations(plan: list[tuple[str, int]], device: str, allocator: str) -> Iterator[Row]:
    with _fresh_process(device, allocator) as call:
        for name, size in plan:
            row = call(benchmark.measure, name, size, allocator == "default" and size >= _LARGE)
            ratios = [benchmark.speed_up(row, label) for label in ("pair_xla", "pair_eager")]
            print(
                f"{name} at {row['elements']:,}, {allocator} allocator: speed-up "
                f"{ratios[0]:.2f} compiled, {ratios[1]:.2f} eager",
                file=sys.stderr,
            )
            yield row


@contextlib.contextmanager
def _fresh_process(device: str, allocator: str) -> Iterator[Callable[..., Row]]:
    """Calls functions in a new process, which is the only way to set the allocator."""
    settings = ALLOCATORS[allocator] | {"TF_FORCE_GPU_ALLOW_GROWTH": "true"}
    context = multiprocessing.get_context("spawn")
    with mock.patch.dict(os.environ, settings), ProcessPoolExecutor(1, context) as worker:
        yield lambda *call: worker.submit(_on_device, device, *call).result()


def _on_device(device: str, function: Callable[..., Row], *arguments: Any) -> Row:
    select_device(device)
    return function(*arguments)
