"""Executes the checkout's notebooks in place, for a commit. `ci/refresh.py` calls this."""

import sys
from collections.abc import Sequence

import nbformat

from .. import cells
from . import kernel


def refresh(numbers: Sequence[str]) -> int:
    """Runs each notebook with its own defaults, as nbval will. A failed one is left as it was."""
    failures = 0
    for path in kernel.find_notebooks(numbers):
        notebook, error = kernel.execute(path, {})
        print(f"{path.name}: {error or 'refreshed'}", file=sys.stderr)
        if error:
            failures += 1
            for output in cells.outputs_of(notebook):
                print(*output.get("traceback", []), sep="\n", end="", file=sys.stderr)
            continue
        for output in cells.outputs_of(notebook):
            output.get("metadata", {}).pop(cells.RECORDS_KEY, None)  # they describe this machine
        nbformat.write(notebook, path)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(refresh(sys.argv[1:]))
