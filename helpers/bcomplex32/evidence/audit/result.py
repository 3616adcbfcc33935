"""What an audit returns."""

import textwrap
from dataclasses import dataclass
from typing import Any

from ..records import Check, Status, merge, verdict
from .answer import Answer, answer_of
from .fallbacks import Place, by_origin

_MAX_LINES = 40


@dataclass(frozen=True, repr=False)
class Audit:
    """The checks of one audit, by name. As text it gives the verdict first."""

    subject: dict[str, Any]  # what was audited, against what, on which data
    checks: dict[str, Check]

    @property
    def status(self) -> Status:
        return verdict(check.status for check in self.checks.values())

    @property
    def passed(self) -> bool:
        return self.status == "passed"

    def __bool__(self) -> bool:
        """So that `assert audit(...)` cannot pass by accident."""
        return self.passed

    def require(self) -> "Audit":
        """Raises AssertionError, with every finding, unless the audit passed."""
        __tracebackhide__ = True  # pytest then shows the caller's line
        if not self.passed:
            raise AssertionError(str(self))
        return self

    def as_json(self) -> dict[str, Any]:
        """The record, as the command prints it."""
        answer = self.answer()
        return merge(self.checks.values(), subject=self.subject, answer=answer and answer._asdict())

    def answer(self) -> Answer | None:
        """Whether the port is right and what it gains, if there is a reference to tell."""
        if not self.subject["reference"]:
            return None
        return answer_of(self.checks, self.status, self.subject)

    def details(self, kind: str) -> dict[str, Any]:
        """The figures of the check `audit_KIND`. They are empty if there is no such check."""
        check = self.checks.get(f"audit_{kind}")
        return check.details if check else {}

    def arrays(self, *kinds: str) -> dict[str, Any]:
        """The figures of each array of the `inputs`, `outputs` or `gradients`."""
        return {k: v for kind in kinds for k, v in self.details(kind).get("arrays", {}).items()}

    def places(self) -> list[Place]:
        """Every complex node, as each scan found it."""
        return [p for check in self.checks.values() for p in check.details.get("places", [])]

    def lines(self) -> dict[str, str]:
        """For each `file.py:LINE` or bare node that makes something complex, what it makes."""
        return {origin: _what(places) for origin, places in by_origin(self.places()).items()}

    def __repr__(self) -> str:
        name = self.subject["port"] or self.subject["data"]
        rows = [f"{self.status.upper()}: audit of {name}"]
        if answer := self.answer():
            verdict = answer.verdict if self.passed else self.status.upper()
            rows = [f"{verdict}: audit of {name}", *(f"  {line}" for line in answer.lines), ""]
        for check in self.checks.values():
            # Under an answer, the word "passed" would hide a loss in time or memory.
            status = "" if answer and check.status == "passed" else check.status
            rows.append(f"{status:>12}  {check.name.removeprefix('audit_')}: {check.summary}")
        lines = [f"{origin}: {what}" for origin, what in self.lines().items()]
        rows += lines[:_MAX_LINES]
        if left := len(lines[_MAX_LINES:]):
            rows.append(f"and {left} more, which the JSON and the page list")
        if traceback := self.details("gradients").get("traceback"):
            rows.append(textwrap.indent(traceback, "  "))
        return "\n".join(rows)


def _what(places: list[Place]) -> str:
    """Such as "complex64 in Complex, Mul (forward, backward; GraphDef, HLO)"."""
    dtypes = sorted({dtype for place in places for dtype in place["dtypes"]})
    ops = sorted({place["op"] for place in places} - {"signature"}) or ["a signature"]
    directions = sorted({place["direction"] for place in places}, reverse=True)
    stages = sorted({"GraphDef" if place["where"] == "graphdef" else "HLO" for place in places})
    return (
        f"{', '.join(dtypes) or 'a complex op'} in {', '.join(ops)} "
        f"({', '.join(directions)}; {', '.join(stages)})"
    )
