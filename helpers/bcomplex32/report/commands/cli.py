"""The `bcomplex32` command.

Each subcommand is loaded from this folder when it is needed. It returns a record, which ends the
standard output as one line of JSON.
"""

import contextlib
import os
import pkgutil
import signal
import sys
import traceback
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from typing import TextIO

from ...evidence.exhaustion import exhausted
from ...evidence.records import RequestError, stamped, to_json
from ..site.publish import stops_handled_by
from .arguments import build_parser

_REPORTS = ("report", "evidence", "combine")


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns 0 if all checks hold, 1 if one does not, and 2 if the request could not be run."""
    try:
        with stops_handled_by(signal.default_int_handler):  # which lets a run tidy up
            options = build_parser().parse_args(arguments)
            name = options.command
            where = f"reports:{name}" if name in _REPORTS else f"{name}:run"
            record = pkgutil.resolve_name(f"{__package__}.{where}")(options)
            if failure := _write(sys.stdout, to_json(record)):
                raise RequestError(f"cannot write to standard output: {failure.strerror}")
            if (answer := record.get("answer")) and sys.stdout.isatty():  # the record hid it
                _write(sys.stderr, "\n  ".join([f"\n{answer['verdict']}.", *answer["lines"]]))
    except RequestError as error:
        return _refuse(str(error))
    except KeyboardInterrupt:
        return _refuse("interrupted; any earlier report is as it was")
    except Exception as error:  # Python's own status, 1, would claim that a check had failed
        cause = exhausted(error)
        if not (cause or isinstance(error, OSError | BrokenExecutor)):  # a fault of ours
            _write(sys.stderr, traceback.format_exc().rstrip())
        return _refuse(cause or f"stopped by {type(error).__name__}: {error}")
    return 0 if record["passed"] else 1


def _refuse(reason: str) -> int:
    line = " ".join(reason.splitlines())
    _write(sys.stderr, f"bcomplex32: {line}")
    _write(sys.stdout, to_json(stamped("not run", error=line)))
    return 2


def _write(stream: TextIO, line: str) -> OSError | None:
    """Returns the error if the stream is full or closed."""
    try:
        print(line, file=stream, flush=True)
    except OSError as error:
        # Python would try the rest again as it exits, and then change the status.
        with contextlib.suppress(OSError), open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        return error
    return None
