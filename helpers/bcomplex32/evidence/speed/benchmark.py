"""Times single operations beside `complex64`, and measures their memory and saved size."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from ..._core.target import Target
from ..modes import compiled
from ..numerics.distance import relative_error
from ..numerics.twins import off_the_pair_path, through_complex64
from ..records import Check, RequestError, judge
from ..setup.registry import survey
from .memory import peak_bytes, saved_bytes
from .tasks import TASKS, Task
from .timing import Call, Row, finished, interleaved

CONTENDERS = {
    "pair_xla": "pair, compiled",
    "pair_eager": "pair, eager",
    "complex64_xla": "complex64, compiled",
    "complex64_eager": "complex64, eager",
    "cast_xla": "cast through complex64, compiled",
}
# They compute more than they read and write.
COSTLY = ("divide", "abs", "exp", "log", "sin", "cos", "tanh", "sqrt", "pow")
# The step rounds three times, by up to 2**-8 each. Anything further off is not the same work.
AGREEMENT = 2.0**-6
LARGEST = 2**26


def checked_size(value: Any) -> int:
    text = str(value).strip()
    if not (text.isdecimal() and 1 <= int(text) <= LARGEST):
        raise RequestError(f"a size to time is a count from 1 to {LARGEST}, not {value!r}")
    return int(text)


def measure(name: str, size: int, footprint: bool = False, seconds: float = 3.0) -> Row:
    """One task at one size. With `footprint`, also peak memory and the size of a SavedModel."""
    task = TASKS[name]
    pairs = task.operands(size)
    plain = list(map(off_the_pair_path, pairs))
    calls = {
        "pair_xla": finished(compiled(task.pair), *pairs),
        "pair_eager": finished(task.pair, *pairs),
        "complex64_xla": finished(compiled(task.complex64), *plain),
        "complex64_eager": finished(task.complex64, *plain),
        "cast_xla": finished(compiled(through_complex64(task.complex64)), *pairs),
    }
    # For an op that a GPU lacks, TensorFlow would copy the operands on every call.
    is_moved = bool(not Target.current().is_cpu and survey(task.complex64, plain).missing)
    if is_moved:
        calls["complex64_eager"] = _on_cpu(task, plain)
    row = {
        "task": name,
        "elements": math.prod(task.shape(size)),
        "moved_to_cpu": ["complex64_eager"] if is_moved else [],
        "timings": interleaved(calls, seconds),
        "difference": _difference(calls["pair_xla"](), calls["complex64_eager"]()),
    }
    if footprint:
        inputs = {"pair_xla": pairs, "complex64_xla": plain, "complex64_eager": plain}
        row["peak_bytes"] = {k: peak_bytes(calls[k], operands) for k, operands in inputs.items()}
        row["saved_bytes"] = {
            "pair": saved_bytes(task.pair, pairs),
            "complex64": saved_bytes(task.complex64, plain),
        }
    return row


def speed_up(row: Row, contender: str = "pair_xla") -> float:
    """How many times as fast a contender is as the faster of eager and compiled `complex64`."""
    timings = row["timings"]
    stock = min(timings[label]["median"] for label in ("complex64_eager", "complex64_xla"))
    return stock / timings[contender]["median"]


def check_same_work(rows: Iterable[Row]) -> Check:
    """The only claim that a benchmark can fail: times vary, and are never judged."""
    rows = list(rows)
    faults = [f"{row['task']} differs" for row in rows if not row["difference"] <= AGREEMENT]
    moved = ", ".join(dict.fromkeys(row["task"] for row in rows if row.get("moved_to_cpu")))
    note = f" For lack of a GPU kernel, eager complex64 ran on the CPU in {moved}." if moved else ""
    return judge(
        "benchmark",
        "The timed programs do the same work",
        dict.fromkeys(faults),
        f"In all {len({row['task'] for row in rows})} tasks, pairs give complex64's results. The "
        f"pass mark is a difference of {AGREEMENT:.1%}. The times are not judged.{note}",
        {"rows": rows},
        f"Results differ from complex64's by at most {np.max([r['difference'] for r in rows]):.2%}",
    )


def _on_cpu(task: Task, operands: list[tf.Tensor]) -> Call:
    with tf.device("CPU:0"):
        operands = list(map(tf.identity, operands))

    def call() -> Any:
        with tf.device("CPU:0"):
            return task.complex64(*operands)

    return call


def _difference(ours: Any, theirs: Any) -> float:
    """The largest relative error among matching results."""
    results = zip(*(x if isinstance(x, list) else [x] for x in (ours, theirs)), strict=True)
    errors = [
        relative_error(*(np.ravel(x.numpy())[: 2**16].astype(np.complex128) for x in both))
        for both in results
    ]
    return float(np.max(errors))
