"""What a check returns, how the checks of one run merge into its record, and committed records."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from importlib import resources
from typing import Any, Literal

SCHEMA_VERSION = 1

Status = Literal["passed", "failed", "inconclusive", "not run"]


class RequestError(ValueError):
    """The request cannot be run. The message is one line: the cause, then the remedy."""


@dataclass(frozen=True)
class Check:
    """The outcome of one check."""

    name: str  # its key in the record
    title: str  # the claim, true if the check passed
    status: Status
    summary: str  # the same on every version and CPU, since nbval compares it
    details: dict[str, Any] = field(default_factory=dict)
    result: str = ""  # what was measured, in a few words. Unlike the summary, it may vary.

    def as_json(self) -> dict[str, Any]:
        """The check as plain data that strict JSON can hold."""
        return _strict(asdict(self))


def judge(
    name: str,
    title: str,
    faults: Iterable[str],
    success: str,
    details: dict[str, Any],
    result: str = "",
) -> Check:
    """A check that passes with the summary `success`, or fails and lists its faults."""
    found = "; ".join(faults)
    if found:
        return Check(name, title, "failed", f"Found: {found}.", details, result)
    return Check(name, title, "passed", success, details, result)


def verdict(statuses: Iterable[Status]) -> Status:
    """The status of a whole. What did not run neither spoils it nor passes it."""
    present = set(statuses)
    worst_first: list[Status] = ["failed", "inconclusive", "passed"]
    return next((status for status in worst_first if status in present), "not run")


def stamped(status: Status, **contents: Any) -> dict[str, Any]:
    """`contents` under the header that every record and every command's last line has."""
    header = {"schema_version": SCHEMA_VERSION, "passed": status == "passed", "status": status}
    return header | contents


def merge(checks: Iterable[Check], **context: Any) -> dict[str, Any]:
    """The record of one run."""
    by_name = {check.name: check.as_json() for check in checks}
    status = verdict(check["status"] for check in by_name.values())
    return stamped(status, **context, checks=by_name)


def to_json(record: Mapping[str, Any], indent: int | None = None) -> str:
    """Strict JSON: an infinity or a NaN becomes a string."""
    return json.dumps(_strict(record), indent=indent, allow_nan=False)


def _strict(value: Any) -> Any:
    loose = json.dumps(value, default=lambda array: array.tolist())
    return json.loads(loose, parse_constant=lambda word: str(float(word)))


def recorded(name: str) -> dict[str, Any] | None:
    """The committed `recorded/NAME.json`, or None if there is none. Such a run is too long for
    a report, or needs other hardware.
    """
    path = resources.files(__package__).joinpath("recorded", f"{name}.json")
    return json.loads(path.read_text(encoding="utf-8")) if path.is_file() else None
