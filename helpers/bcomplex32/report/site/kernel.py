"""Finds the notebooks and executes one with papermill, in this very interpreter's environment."""

import logging
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import nbformat
import papermill
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient.exceptions import DeadKernelError
from nbclient.util import run_sync

from ...evidence.exhaustion import stop_if_exhausted
from ...evidence.records import RequestError
from .. import cells
from ..parameters import refuse_unknown

_PACKAGE = Path(__file__).resolve().parents[2]
_OPTIONS = (
    "--IPKernelApp.capture_fd_output=False",
    "--IPKernelApp.exec_lines=import gc; gc.set_threshold(100_000)",  # shortens TensorFlow's import
    "--HistoryManager.hist_file=:memory:",
)
_START_SECONDS = 600  # a kernel answers only after its imports, which a network disk can drag out


class Kernel(AsyncKernelManager):
    """Serves one notebook, and lives as long as its `with` block."""

    processes: ClassVar[set[Any]] = set()  # of the kernels that are running, in any thread

    def __init__(self) -> None:
        # No installed kernelspec: the one named python3 may hold another TensorFlow.
        super().__init__(
            kernel_name="python3", kernel_spec_manager=KernelSpecManager(kernel_dirs=[])
        )
        self._clients: list[Any] = []

    def client(self, **options: Any) -> Any:
        """papermill leaves its connection open if the kernel is not its own."""
        self._clients.append(super().client(**options))
        return self._clients[-1]

    def __enter__(self) -> "Kernel":
        # Python's errors arrive in the cells. What is left here is TensorFlow's C++ log.
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        run_sync(self.start_kernel)(extra_arguments=[*_OPTIONS], **quiet)
        self.process = self.provisioner.process  # type: ignore[union-attr]
        self.processes.add(self.process)
        return self

    def __exit__(self, *_: object) -> None:
        self.processes.discard(self.process)
        if self.has_kernel:
            run_sync(self.shutdown_kernel)(now=True)
        while self._clients:
            self._clients.pop().stop_channels()


def find_notebooks(numbers: Sequence[str] = ()) -> list[Path]:
    """The report's notebooks, or those with the given numbers."""
    packaged = _PACKAGE / "notebooks"
    folder = packaged if packaged.is_dir() else _PACKAGE.parents[1] / "notebooks"  # a checkout
    found = {path.name[:2]: path for path in sorted(folder.glob("[0-9][0-9]_*.ipynb"))}
    wanted = [number.strip().zfill(2) for number in numbers]
    refuse_unknown(wanted, found, "notebook")
    return [path for number, path in found.items() if number in wanted or not wanted]


def execute(path: Path, parameters: Mapping[str, Any]) -> tuple[nbformat.NotebookNode, str | None]:
    """The executed notebook, as far as it got, and why it failed if it did.

    Raises RequestError if the machine stopped it, which says nothing about its checks.
    """
    for library in ("papermill", "asyncio"):  # both log tracebacks of what we report in a line
        logging.getLogger(library).setLevel(logging.CRITICAL)
    died = None
    # papermill reads braces in a path as a template, so it gets none of the user's paths.
    with tempfile.TemporaryDirectory() as scratch, Kernel() as manager:
        source, executed = Path(scratch, "source.ipynb"), Path(scratch, "executed.ipynb")
        source.write_bytes(path.read_bytes())
        refuse_unknown(parameters, papermill.inspect_notebook(source))
        try:
            papermill.execute_notebook(
                source,
                executed,
                dict(parameters),
                kernel_name="python3",
                km=manager,
                progress_bar=False,
                start_timeout=_START_SECONDS,
            )
        except papermill.PapermillExecutionError:
            pass  # the error is in the notebook
        except DeadKernelError:
            died = "Its kernel died."
        except RuntimeError as error:  # nbclient's word for a kernel that did not start
            raise RequestError(
                f"{path.name} could not start, perhaps for lack of memory: {error}"
            ) from None
        if died and manager.process.poll() in (-9, -signal.SIGABRT):  # as when out of memory
            raise RequestError(
                f"the kernel of {path.name} was killed, most likely for lack of memory: free some, "
                "or use a smaller --shape or --data"
            )
        notebook = nbformat.read(executed, as_version=4)
    cells.normalise(notebook)
    failure = died or cells.failure_of(notebook)
    if failure and not failure.startswith(("AssertionError", cells.Inconclusive.__name__)):
        stop_if_exhausted(failure)
    return notebook, failure
