"""Refreshes the committed outputs of the notebooks: `python ci/refresh.py [01 04 ...]`."""

import os
import subprocess
import sys
from pathlib import Path

from environments import ENVIRONMENTS, GROUPS, NEWEST, build, program


def main(numbers: list[str]) -> int:
    """Formats the notebooks, then runs them on the newest TensorFlow, on the CPU."""
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    if Path(sys.prefix).resolve() != (ENVIRONMENTS / GROUPS[NEWEST]).resolve():
        python = program(build(NEWEST, "check"), "python")
        return subprocess.run([python, __file__, *numbers]).returncode

    from bcomplex32.report.site.kernel import find_notebooks

    paths = find_notebooks(numbers)
    subprocess.run([sys.executable, "-m", "ruff", "format", "--quiet", *paths], check=True)
    return 0 if all([*map(refresh, paths)]) else 1


def refresh(path: Path) -> bool:
    """Runs a notebook with its own defaults, as nbval will. A failed one is left as it was."""
    import nbformat

    from bcomplex32.report import cells
    from bcomplex32.report.site.kernel import execute

    notebook, error = execute(path, {})
    print(f"{path.name}: {error or 'refreshed'}", file=sys.stderr)
    for output in cells.outputs_of(notebook):
        print(*output.get("traceback", []), sep="\n", end="", file=sys.stderr)
        output.get("metadata", {}).pop(cells.RECORDS_KEY, None)  # they describe this machine
    if not error:
        nbformat.write(notebook, path)
    return not error


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
