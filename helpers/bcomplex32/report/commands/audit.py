"""`bcomplex32 audit`: audits the user's code, and shows the result through notebook 08."""

import argparse
import contextlib
import io
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...evidence.audit import Audit, UserCodeError
from ...evidence.records import RequestError
from ...evidence.setup.devices import select_device
from ...evidence.setup.environment import describe_environment, require_tensorflow
from ..audit_view import CHECKS_FILE, run_audit
from ..parameters import Parameters
from ..site.kernel import find_notebooks
from ..site.publish import require_room
from ..site.runner import report_files, write_report
from .arguments import parameters_from

_OWN_PARAMETERS = ("port", "reference", "min_snr", "skip", "keep", "recompute", "precision")


def run(options: argparse.Namespace) -> dict[str, Any]:
    """Prints the verdict, writes the page and returns the record."""
    own = {name: getattr(options, name) for name in _OWN_PARAMETERS}
    if "" in (options.port, options.reference):  # as for --data: an unset shell variable
        raise RequestError("the port or --reference is empty: write FILE.py:FUNCTION")
    if options.data and options.shape:
        raise RequestError("--shape is for seeded inputs, and --data has its own: leave it out")
    parameters, out = parameters_from(options), options.out
    require_tensorflow(parameters.tf_version)
    device = select_device(parameters.device)
    environment = describe_environment(device)
    if device.kind == "gpu":
        print(f"Auditing on {device.label}", file=sys.stderr)
    notebooks = find_notebooks(["08"])
    files = report_files(notebooks, environment)
    require_room(out, files)
    result = _audit_aloud(parameters, own)
    print("Writing the page ...", file=sys.stderr, flush=True)
    # The runner would repeat the verdict as if the notebook had broken.
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stderr(io.StringIO()):
        done = Path(scratch, "checks.json")
        checks = [check.as_json() for check in result.checks.values()]
        done.write_text(json.dumps([result.subject, checks]), encoding="utf-8")
        with _environment_restored():
            os.environ[CHECKS_FILE] = str(done)
            evidence = write_report(notebooks, parameters.as_json() | own, environment, out)
    page = out / next(name for name in files if name.endswith("08_audit.html"))
    answer = result.answer()
    print(f"{answer.verdict if answer else result.status}: open {page}", file=sys.stderr)
    record = result.as_json() | {"environment": environment, "page": str(page)}
    if result.passed and not evidence["passed"]:
        raise RuntimeError(f"the audit passed, but its page broke off: see {page}")
    return record


def _audit_aloud(parameters: Parameters, own: dict[str, Any]) -> Audit:
    """Prints the verdict or the user's traceback."""
    try:
        # The user's code must not print into the line of JSON, or change our folder and variables.
        with contextlib.redirect_stdout(sys.stderr), contextlib.chdir("."), _environment_restored():
            result = run_audit(parameters, **own)
    except UserCodeError as error:
        print(*error.__notes__, sep="\n", file=sys.stderr)
        raise
    print(result, file=sys.stderr)
    return result


@contextlib.contextmanager
def _environment_restored() -> Iterator[None]:
    before = dict(os.environ)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)
