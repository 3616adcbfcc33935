"""The answer to "Should I port?", worked out from the figures of whole training steps."""

from typing import Any, NamedTuple

from ...evidence.speed.steps import change

Record = dict[str, Any]

# By the change in speed and in memory, from the best to the worst: the advice, and its reason.
_ADVICE = {
    ("gain", "gain"): ("Yes", "is faster and takes less memory"),
    ("gain", "same"): ("Yes", "is faster, in about the same memory"),
    ("gain", "unknown"): ("Yes", "is faster, and its memory was not measured"),
    ("same", "gain"): ("Yes, to save memory,", "is smaller, at about the same speed"),
    ("gain", "loss"): ("Only for speed", "is faster, but takes more memory"),
    ("loss", "gain"): ("Only to save memory", "is smaller, but slower"),
    ("same", "same"): ("No gain", "takes about the same time and memory"),
    ("same", "unknown"): ("No gain in speed", "is no faster, and its memory was not measured"),
    ("same", "loss"): ("No", "is no faster, and takes more memory"),
    ("loss", "same"): ("No", "is slower, and saves no memory"),
    ("loss", "unknown"): ("Not for speed", "is slower, and its memory was not measured"),
    ("loss", "loss"): ("No", "is slower, and takes more memory"),
}


class Source(NamedTuple):
    """The `gains` of one run of the report, or of the committed record."""

    run: Record | None
    gains: list[Record]


def sources_of(runs: list[Record], record: Record | None) -> list[Source]:
    """The record comes first, since it has more programs and larger inputs than a run."""
    sources = [Source(None, record["gains"])] if record else []
    for run in runs:
        if (check := run["checks"].get("training_steps")) and check["status"] == "passed":
            sources.append(Source(run, check["details"]["gains"]))
    return sources


def changes(gain: Record) -> tuple[str, str]:
    """Whether speed, and then memory, is a `gain`, a `loss`, the `same` or `unknown`."""
    return change(gain["speed"]), change(1 / gain["memory"]) if gain["memory"] else "unknown"


def advice(gains: list[Record]) -> list[tuple[str, str]]:
    """Who gains and who does not: a verdict, and the rest of its sentence."""
    return [
        (verdict, f"for {gain['work'][0].lower()}{gain['work'][1:]}: a step {reason}.")
        for case, (verdict, reason) in _ADVICE.items()
        for gain in gains
        if changes(gain) == case
    ]


def dissent(first: Source, other: Source) -> list[Record]:
    """The rows of `other` that would get other advice than they do in `first`."""
    expected = {gain["key"]: changes(gain) for gain in first.gains}
    return [x for x in other.gains if x["key"] in expected and changes(x) != expected[x["key"]]]
