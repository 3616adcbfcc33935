"""Working folders that the next run removes if their own run was killed."""

import contextlib
import os
import re
import shutil
import socket
import tempfile
from collections.abc import Iterator
from pathlib import Path

import psutil


@contextlib.contextmanager
def working_folder(parent: Path | None = None) -> Iterator[Path]:
    """A new folder in `parent`, or among the system's temporary files, for one `with` block.

    It is named after its machine and its process, so another run can tell whether it is in use.
    """
    prefix = f"{'.' if parent else 'bcomplex32-'}unfinished-{socket.gethostname()}-"
    parent = parent or Path(tempfile.gettempdir())
    for leftover in parent.glob("*unfinished-*"):
        owner = re.fullmatch(rf"{re.escape(prefix)}(\d{{1,9}})-\w{{8}}", leftover.name)
        if owner and not psutil.pid_exists(int(owner[1])):
            shutil.rmtree(leftover, ignore_errors=True)
    with tempfile.TemporaryDirectory(dir=parent, prefix=f"{prefix}{os.getpid()}-") as folder:
        yield Path(folder)
