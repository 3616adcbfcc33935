"""Finds the notebooks and executes one with papermill, in this very interpreter's environment."""

import logging
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient.exceptions import DeadKernelError

from . import cells
from .parameters import refuse_unknown

_PACKAGE = Path(__file__).resolve().parents[1]


class _OwnKernel(AsyncKernelManager):
    """Ignores installed kernelspecs: the one named python3 may hold another TensorFlow."""

    def __init__(self, **options: Any) -> None:
        super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **options)

    def start_kernel(self, *_: Any, **options: Any) -> Any:
        # Python's errors arrive in the cells. What is left here is TensorFlow's C++ log.
        return super().start_kernel(**options, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def find_notebooks(numbers: Sequence[str] = ()) -> list[Path]:
    """The report's notebooks, or those with the given numbers."""
    packaged = _PACKAGE / "notebooks"
    folder = packaged if packaged.is_dir() else _PACKAGE.parents[1] / "notebooks"  # a checkout
    found = {path.name[:2]: path for path in sorted(folder.glob("[0-9][0-9]_*.ipynb"))}
    wanted = [number.strip().zfill(2) for number in numbers]
    refuse_unknown(wanted, found, "notebook")
    return [path for number, path in found.items() if number in wanted or not wanted]


def execute(path: Path, parameters: Mapping[str, Any]) -> tuple[nbformat.NotebookNode, str | None]:
    """The executed notebook, as far as it got, and why it failed if it did."""
    for library in ("papermill", "asyncio"):  # both log tracebacks of what we report in a line
        logging.getLogger(library).setLevel(logging.CRITICAL)
    notebook = nbformat.read(path, as_version=4)
    for cell in cells.code_cells(notebook):
        cell.outputs, cell.execution_count = [], None
    died = None
    # papermill reads braces in a path as a template, so it gets none of the user's paths.
    with tempfile.TemporaryDirectory() as scratch:
        source, executed = Path(scratch, "source.ipynb"), Path(scratch, "executed.ipynb")
        nbformat.write(notebook, source)
        refuse_unknown(parameters, papermill.inspect_notebook(source))
        try:
            papermill.execute_notebook(
                source,
                executed,
                dict(parameters),
                kernel_name="python3",
                kernel_manager_class=_OwnKernel,
                progress_bar=False,
                extra_arguments=["--IPKernelApp.capture_fd_output=False"],
                shutdown_kernel="immediate",
            )
        except papermill.PapermillExecutionError:
            pass  # the error is in the notebook
        except DeadKernelError:
            died = "Its kernel died, perhaps for lack of memory."
        notebook = nbformat.read(executed, as_version=4)
    cells.normalise(notebook)
    return notebook, died or cells.failure_of(notebook)
