"""Audits the shipped examples. Two ports must pass, and a third must be caught."""

import contextlib
from collections.abc import Callable
from typing import Any

from ..records import Check, judge
from ..setup.workload import Workload
from .result import Audit
from .suite import audit
from .user_code import EXAMPLES, load_function


def example(name: str, function: str = "equalise") -> Callable[..., Any]:
    """A function of `original`, `port` or `leaky_port`."""
    return load_function(f"{EXAMPLES / name}.py:{function}")


def audit_example(name: str | None, workload: Workload | None, **options: Any) -> Audit:
    """Audits `port`, `leaky_port` or else `bc.port` of `original`. No workload means noise."""
    data = {"signal": workload.signal, "filter": workload.filter} if workload else None
    with contextlib.chdir(EXAMPLES):
        return audit(name and f"{name}.py:equalise", "original.py:equalise", data, **options)


def check_by_hand(by_hand: Audit) -> Check:
    """The whole audit of `port.py` as one check."""
    unmet = [c.summary for c in by_hand.checks.values() if c.status == by_hand.status != "passed"]
    summary = " ".join(unmet) or by_hand.checks["audit_outputs"].summary
    title = "A port that was written by hand is right too"
    return Check("audit_by_hand", title, by_hand.status, summary, by_hand.as_json())


def check_leak_found(leaky: Audit) -> Check:
    """Both scans must name the line of `leaky_port.py` that leaves the pair path."""
    code = (EXAMPLES / "leaky_port.py").read_text(encoding="utf-8").splitlines()
    (number,) = (n for n, line in enumerate(code, start=1) if "to_complex64" in line)
    source = f"leaky_port.py:{number}"
    seen = {(p["where"], p["direction"]) for p in leaky.places() if p["source"] == source}
    faults = [
        f"the {direction} scan of the {where} missed {source}"
        for where in ("graphdef", "hlo")
        for direction in ("forward", "backward")
        if (where, direction) not in seen
    ]
    success = f"A second port, with a hidden complex64 fallback, fails at {source}."
    return judge("audit_control", "The audit catches a fallback", faults, success, {"at": source})
