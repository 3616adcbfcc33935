"""Runs an audit for notebook 08 and for the command, which hands the notebook what it found."""

import contextlib
import io
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..evidence.audit import Audit, UserCodeError, audit
from ..evidence.devices import select_device
from ..evidence.environment import describe_environment, require_tensorflow
from ..evidence.records import Check
from .kernel import find_notebooks
from .parameters import Parameters
from .publish import require_room
from .runner import report_files, write_report

# Names a file of checks that are done already, so that the user's code runs once and not twice.
_DONE = "BCOMPLEX32_AUDIT_CHECKS"


def run_audit(parameters: Parameters, port: Any, reference: Any, min_snr: Any, skip: Any) -> Audit:
    """Audits what the parameters name. With no `port`, that is the data alone."""
    if done := os.environ.get(_DONE):
        subject, checks = json.loads(Path(done).read_text(encoding="utf-8"))
        return Audit(subject, {check["name"]: Check(**check) for check in checks})
    port, reference = (str(target) if target else None for target in (port, reference))
    data, shape, seed = parameters.data, parameters.shape, parameters.seed
    return audit(port, reference, data, min_snr=min_snr, skip=skip, shape=shape, seed=seed)


def run_command(parameters: Parameters, own: dict[str, Any], out: Path) -> dict[str, Any]:
    """Prints the verdict, writes the page and returns the record."""
    require_tensorflow(parameters.tf_version)
    environment = describe_environment(select_device(parameters.device))
    notebooks = find_notebooks(["08"])
    files = report_files(notebooks, environment)
    require_room(out, files)
    try:
        # The user's code must not print into the line of JSON, or leave us in another folder.
        with contextlib.redirect_stdout(sys.stderr), contextlib.chdir("."):
            result = run_audit(parameters, **own)
    except UserCodeError as error:
        print(*error.__notes__, file=sys.stderr)
        raise
    print(result, file=sys.stderr)

    print("Writing the page ...", file=sys.stderr, flush=True)
    # The runner would repeat the verdict as if the notebook had broken.
    with _handed_over(result), contextlib.redirect_stderr(io.StringIO()):
        evidence = write_report(notebooks, parameters.as_json() | own, environment, out)
    page = out / next(name for name in files if name.endswith("08_audit.html"))
    print(f"{result.status}: open {page}", file=sys.stderr)
    record = result.as_json() | {"environment": environment, "page": str(page)}
    if result.passed and not evidence["passed"]:
        raise RuntimeError(f"the audit passed, but its page broke off: see {page}")
    return record


@contextlib.contextmanager
def _handed_over(result: Audit) -> Iterator[None]:
    checks = [check.as_json() for check in result.checks.values()]
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "checks.json")
        path.write_text(json.dumps([result.subject, checks]), encoding="utf-8")
        os.environ[_DONE] = str(path)
        try:
            yield
        finally:
            del os.environ[_DONE]
