"""What checkpoints do for a deep net: memory by depth, resident memory, and the batch that fits."""

import itertools
import multiprocessing
import statistics
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor

from ..._core.internals import xla_buffers
from ..models.model import descend
from ..models.nets import NETS
from ..modes import bytes_of, compiled, in_mode
from ..quiet import warnings_hidden
from ..records import Check, RequestError, judge
from ..setup.devices import select_device
from .gains import summary
from .memory import peak_bytes, resident_growth
from .plans import plan_of
from .step_tasks import CONTENDERS, FULL_SIZE, StepTask, net_task
from .steps import MODE_NAMES
from .timing import Row, seconds_of

# keras.RematScope calls tf.recompute_grad, so only the timed steps have both.
WAYS = ("complex64", "complex64_recompute", "port_recompute", "port_bfloat16")
DEPTHS = (2, 6, 12, 32, 100)
CAP = 2**28  # bytes
_NEARLY = 0.98  # a batch that takes this share of the cap counts as the largest
# Resident memory also holds what tracing and compiling leave, so it takes a batch this much larger.
_RESIDENT_GROWTH = 16


@warnings_hidden()  # TensorFlow's own gradient of a cast to complex64 warns
def largest_batch(task: StepTask, contender: str, cap: int) -> Row:
    """Finds the largest batch whose XLA buffers fit into `cap` bytes, and trains on it."""
    step, sizes = compiled(task.step(contender)), {}
    count = task.size
    while count and count not in sizes:
        sizes[count], _ = xla_buffers(step, *task._replace(size=count).batches()[contender])
        if _NEARLY * cap <= sizes[count] <= cap:
            break
        guess = _scaled(count, sizes[count], cap)
        count = max(guess, count + 1) if sizes[count] < cap else guess
    if not (count := max((n for n in sizes if sizes[n] <= cap), default=0)):
        raise RequestError(f"not one example fits into {cap:,} bytes: raise the cap")
    batch = task._replace(size=count).batches()[contender]
    return {
        "batch": count,
        "buffer_bytes": sizes[count],
        "losses": descend(lambda: step(*batch), task.weights, steps=3, rate=1e-4),
        "peak_bytes": peak_bytes(lambda: step(*batch), batch),
    }


def _scaled(batch: int, size: int, cap: int) -> int:
    """The batch that would nearly fill `cap`, if bytes grew in proportion."""
    return int(batch * (1 + _NEARLY) / 2 * cap / size)


def check_batches(rows: Sequence[Row]) -> Check:
    """Each row has a `task`, its `cap`, and the `largest_batch` of each of its `contenders`."""
    faults = []
    for row in rows:
        found = row["contenders"]
        for way, each in found.items():
            if not each["losses"][-1] < each["losses"][0]:
                faults.append(f"{row['task']} does not train with {CONTENDERS[way]}")
            if way.startswith("port") and each["batch"] <= found["complex64"]["batch"]:
                faults.append(f"{row['task']} fits no larger batch with {CONTENDERS[way]}")
    factor = statistics.geometric_mean(_factors(rows, "port_bfloat16"))
    return judge(
        "larger_batch",
        "With recompute, a larger batch fits and trains",
        faults,
        "Under one cap on memory, both settings of recompute fit a larger batch than complex64. "
        "Each contender's loss falls at its largest batch.",
        {"rows": list(rows)},
        f'With recompute="bfloat16", {factor:.1f} times the batch fits',
    )


def _factors(rows: Sequence[Row], contender: str) -> list[float]:
    found = [row["contenders"] for row in rows]
    return [each[contender]["batch"] / each["complex64"]["batch"] for each in found]


def batches(name: str, cap: int, ways: Sequence[str] = WAYS, like: Row | None = None) -> Row:
    """The largest batch of each contender. An earlier row, `like`, tells where to start looking."""
    found = {}
    for way in ways:
        task = net_task(name)
        if like:
            earlier = like["contenders"][way]
            task = task._replace(size=_scaled(earlier["batch"], earlier["buffer_bytes"], cap))
        found[way] = largest_batch(task, way, cap)
    return {"task": name, "cap": cap, "contenders": found}


@warnings_hidden()
def by_depth(name: str, depth: int, size: int = FULL_SIZE) -> Row:
    """Each contender's bytes, and the time to trace its step, planning included."""
    task, found = net_task(name, size, depth), {}
    for way in WAYS:
        step, batch = compiled(task.step(way)), task.batches()[way]
        tracing = seconds_of(lambda: step.get_concrete_function(*batch))  # noqa: B023
        found[way] = {"trace_seconds": tracing, "buffer_bytes": xla_buffers(step, *batch)[0]}
    planning = plan_of(name, depth).seconds
    return {"task": name, "depth": depth, "plan_seconds": planning, "contenders": found}


def resident(name: str, size: int = FULL_SIZE, ways: Sequence[str] = WAYS) -> Row:
    """The most that one step adds to a fresh process on the CPU, with its inputs."""
    found = {}
    for way, mode in itertools.product(ways, MODE_NAMES):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            found[f"{way}_{mode}"] = fresh.submit(_resident, name, size, way, mode).result()
    return {"task": name, "resident_bytes": found}


@warnings_hidden()
def _resident(name: str, size: int, contender: str, mode: str) -> int | None:
    select_device("cpu")
    task = net_task(name, _RESIDENT_GROWTH * size)
    step, batch = in_mode(task.step(contender), mode), task.batches()[contender]
    grown = resident_growth(lambda: step(*batch))
    return grown and grown + bytes_of(batch)


def measure(size: int) -> Iterator[tuple[str, Row]]:
    """The benchmark's rows, each with its key in the record."""
    for depth in DEPTHS:
        yield "depths", by_depth("spectral_net", depth, size)
    for name in NETS:
        yield "batches", batches(name, CAP)
        yield "resident", resident(name, size)


def savings(record: Row) -> dict[str, Row]:
    """Each contender's `summary` over a record's deep nets, and how many times the `batch` fits."""
    found = {}
    for way in WAYS[1:]:
        factors = _factors(record["capacity"]["batches"], way)
        batch = {"batch": statistics.geometric_mean(factors), "batches": sorted(factors)}
        found[way] = {"work": CONTENDERS[way], **batch} | (
            summary(record["steps"], "net", way) or {}
        )
    return found
