"""Arranges the records of a report's runs for its first page."""

from collections.abc import Iterable
from typing import Any, NamedTuple

Record = dict[str, Any]

# A reader wants to know what porting gains, what it is and how to try it. The proofs follow.
_FIRST = ["11", "10", "09", "08", "12", "07"]
# Their figures are times, which differ between any two runs.
_TIMED = {"benchmark", "training_steps", "audit_cost"}


class Differences(NamedTuple):
    """How the runs of a report compare, over the checks that all of them have."""

    compared: int
    statuses: list[str]  # the names of checks whose status differs
    results: list[str]  # of the others, those whose measured result differs
    details: list[str]  # of the rest, those that differ only in the figures behind the result
    alike: bool  # the runs had the same device and data, so the version is what differs


def in_reading_order(entries: Iterable[Record]) -> list[Record]:
    """Notebooks as the first page and the navigation list them."""
    places = {number: place for place, number in enumerate(_FIRST)}
    return sorted(entries, key=lambda x: (places.get(x["name"][:2], len(places)), x["name"]))


def notebooks_of(runs: list[Record]) -> list[Record]:
    """Each notebook of any run, with the titles of its checks by name."""
    found: dict[str, Record] = {}
    for run in runs:
        for entry in run["notebooks"]:
            row = found.setdefault(entry["name"], entry | {"checks": {}})
            row["checks"] |= {name: run["checks"][name]["title"] for name in entry["checks"]}
    return in_reading_order(found.values())


def results_of(runs: list[Record], name: str) -> list[tuple[Record, str]]:
    """Each run that has the check `name`, with what it measured."""
    return [(run, _result(run["checks"][name])) for run in runs if name in run["checks"]]


def differences(runs: list[Record]) -> Differences:
    """Compares everything but times."""
    shared = [name for name in runs[0]["checks"] if all(name in run["checks"] for run in runs)]
    statuses, results, details = [], [], []
    for name in shared:
        checks = [run["checks"][name] for run in runs]
        if _vary(check["status"] for check in checks):
            statuses.append(name)
        elif name in _TIMED:
            continue
        elif _vary(map(_result, checks)):
            results.append(name)
        elif _vary(check["details"] for check in checks):
            details.append(name)
    asked = [
        (run["environment"]["device_used"], *map(run["parameters"].get, ["shape", "seed", "data"]))
        for run in runs
    ]
    return Differences(len(shared), statuses, results, details, not _vary(asked))


def _result(check: Record) -> str:
    """The summary gives the cause of any other outcome than a pass."""
    return (check["status"] == "passed" and check.get("result")) or check["summary"]


def _vary(values: Iterable[Any]) -> bool:
    first, *others = values
    return any(other != first for other in others)
