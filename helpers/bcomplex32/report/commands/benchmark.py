"""`bcomplex32 benchmark`: measures the chosen tasks, and writes or renews one record."""

import argparse
import datetime
import json
import multiprocessing
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import tensorflow as tf

from ..._files.replace import replacing
from ...evidence.benchmark.exports import measure_export
from ...evidence.benchmark.measuring import Row, count_allocations
from ...evidence.benchmark.operations import CHAINS, TASKS, checked_size, measure_operation
from ...evidence.benchmark.results import PARTS, check_same_work, renewed
from ...evidence.benchmark.training import FULL_SIZE, SETTINGS, measure_model
from ...evidence.models import EVERYDAY, MODELS
from ...evidence.records import RequestError, stamped, to_json, verdict
from ...evidence.setup.devices import select_device
from ...evidence.setup.environment import processor
from ..figures import progress
from ..parameters import Parameters, refuse_unknown

FORMAT = 2
SIZES = (96, FULL_SIZE)
EXPORTS = {f"export_{name}": name for name in EVERYDAY}
GROUPS = {"models": [*MODELS], "chains": [*CHAINS], "operations": [*TASKS], "exports": [*EXPORTS]}


def run(options: argparse.Namespace) -> dict[str, Any]:
    device, out = Parameters.parse(device=options.device).device, options.out
    if out and (out.is_dir() or not out.parent.is_dir()):
        raise RequestError(f"--out must name a file in a folder that exists, not {out}")
    chosen = options.only.split(",") if options.only else GROUPS
    settings = options.settings.split(",") if options.settings else [*SETTINGS]
    refuse_unknown(chosen, [*GROUPS, *MODELS, *CHAINS, *TASKS, *EXPORTS], "task")
    refuse_unknown(settings, SETTINGS, "setting")
    tasks = {task for name in chosen for task in GROUPS.get(name, [name])}
    sizes = SIZES if options.sizes is None else sorted(map(checked_size, options.sizes.split(",")))
    machine = {"device": select_device(device).label, "processor": processor()}
    machine["tensorflow"] = tf.__version__
    earlier = _earlier_rows(out, machine) if options.update else []

    jobs = [partial(measure_model, name, sizes[-1], settings) for name in MODELS if name in tasks]
    jobs += [partial(measure_operation, name, sizes[-1], 1) for name in CHAINS if name in tasks]
    for name in filter(tasks.__contains__, TASKS):
        # Square tasks stop growing, so several sizes may give one shape.
        distinct = {TASKS[name].shape(size): size for size in sizes}
        jobs += [partial(measure_operation, name, size) for size in distinct.values()]
    exports = [partial(measure_export, EXPORTS[name]) for name in EXPORTS if name in tasks]
    new = [*_in_fresh_process(jobs, device), *_in_fresh_process(exports, "cpu", threads=1)]

    rows = renewed(earlier, new)
    rows.sort(key=lambda row: [*MODELS, *CHAINS, *TASKS].index(row["task"]))
    parts = {key: [row for row in rows if row["kind"] == kind] for kind, (key, *_) in PARTS.items()}
    checks = [check_same_work(part) for part in parts.values() if part]
    record = stamped(
        verdict(check.status for check in checks),
        format=FORMAT,
        summary=" ".join(f"{check.title}: {check.status}. {check.summary}" for check in checks),
        run=machine | {"date": datetime.date.today().isoformat()},
        **parts,
    )
    if out:
        with replacing(out) as file:
            file.write(f"{to_json(record)}\n".encode())
    return record


def _earlier_rows(path: Path | None, machine: Row) -> list[Row]:
    """The rows of a record that this machine wrote."""
    try:
        record = json.loads(path.read_bytes()) if path else {}
        if record["format"] == FORMAT and machine.items() <= record["run"].items():
            return [row for key, *_ in PARTS.values() for row in record[key]]
    except (OSError, ValueError, KeyError, TypeError):
        pass
    raise RequestError(
        f"--update needs --out to name a record of format {FORMAT} from this processor, device and "
        "TensorFlow: leave it out to write a new one"
    )


def _in_fresh_process(jobs: list[Any], device: str, threads: int = 0) -> Iterator[Row]:
    """TensorFlow picks its allocator and sizes its thread pools only once."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, _prepare, (device, threads)) as worker:
        for job in jobs:
            found = worker.submit(job).result()
            for row in found if isinstance(found, list) else [found]:
                print(progress(row), file=sys.stderr, flush=True)
                yield row


def _prepare(device: str, threads: int) -> None:
    count_allocations()
    if threads:
        tf.config.threading.set_intra_op_parallelism_threads(threads)
        tf.config.threading.set_inter_op_parallelism_threads(threads)
    select_device(device)
