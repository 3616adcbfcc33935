"""Starts the `bcomplex32` command without TensorFlow's C++ log.

It lies outside the package, because importing that loads TensorFlow, whose half a dozen lines would
bury a one-line refusal. Later, each refusal that a check provokes would look like a crash there.
`TF_CPP_MIN_LOG_LEVEL=0` brings the log back.
"""

import contextlib
import gc
import json
import os
import signal
import sys
from typing import NoReturn


def main() -> int:
    gc.set_threshold(100_000)  # or Python searches TensorFlow's objects all through its import
    terminal = os.dup(2)
    # Not a KeyboardInterrupt, which TensorFlow's import can swallow or report as a broken install.
    on_interrupt = signal.getsignal(signal.SIGINT)
    if on_interrupt is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, lambda *_: _stop(terminal, "interrupted"))
    try:
        if os.environ.get("TF_CPP_MIN_LOG_LEVEL") != "0":
            with open(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), 2)
        from bcomplex32.report.commands import cli
    except Exception as error:
        cause = " ".join(str(error).strip().splitlines()[-1:])
        _stop(
            terminal,
            f"cannot load, for lack of memory or a package: {type(error).__name__} {cause}",
        )
    sys.stderr = open(terminal, "w", buffering=1, errors="backslashreplace")  # noqa: SIM115
    signal.signal(signal.SIGINT, on_interrupt)
    try:
        return cli.main()
    finally:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # or Ctrl-C gives a traceback while it exits
        gc.freeze()  # or the exit spends seconds on a last search


def _stop(terminal: int, reason: str) -> NoReturn:
    """Ends as `cli.main` does when a request cannot be run."""
    record = {"schema_version": 1, "passed": False, "status": "not run", "error": reason}
    for stream, line in (terminal, f"bcomplex32: {reason}"), (1, json.dumps(record)):
        with contextlib.suppress(OSError):
            os.write(stream, f"{line}\n".encode(errors="backslashreplace"))
    os._exit(2)
