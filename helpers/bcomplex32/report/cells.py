"""Reads a notebook: its title, its records, how it ended. Strips what changes with each run."""

from typing import Any

from nbformat import NotebookNode

from ..evidence.quiet import without_colour

RECORDS_KEY = "bcomplex32"  # in a display's metadata, which nbval does not compare
LEAD_KEY = "bcomplex32_lead"  # likewise, of the output with which a page begins
PICTURES_KEY = "bcomplex32_pictures"  # likewise, of a plot: whether its shades are data
PROVES = "proves-"  # with a check's name, the tag of the cell to which the first page links


class Inconclusive(AssertionError):
    """Ends a notebook whose checks neither failed nor had anything to pass on."""


def title_of(notebook: NotebookNode) -> str:
    """The heading that the notebook starts with."""
    return notebook.cells[0].source.partition("\n")[0].lstrip("# ")


def code_cells(notebook: NotebookNode) -> list[NotebookNode]:
    """The cells that a kernel runs."""
    return [cell for cell in notebook.cells if cell.cell_type == "code" and cell.source.strip()]


def outputs_of(notebook: NotebookNode) -> list[NotebookNode]:
    """Every output, in order."""
    return [output for cell in code_cells(notebook) for output in cell.outputs]


def checks_of(notebook: NotebookNode) -> list[dict[str, Any]]:
    """What `Run.answer` emitted."""
    records = (output.get("metadata", {}).get(RECORDS_KEY) for output in outputs_of(notebook))
    return [check for record in records if record for check in record["checks"]]


def lead_of(notebook: NotebookNode) -> NotebookNode | None:
    """The output of `show.lead`, if there is one."""
    return next((x for x in outputs_of(notebook) if LEAD_KEY in x.get("metadata", {})), None)


def failure_of(notebook: NotebookNode) -> str | None:
    """Why an executed notebook is no evidence, if it is not. papermill passes `sys.exit(0)`."""
    for output in outputs_of(notebook):
        if output.output_type == "error":
            return f"{output.ename}: {' '.join(without_colour(output.evalue).split())}"
    if any(cell.execution_count is None for cell in code_cells(notebook)):
        return "It stopped before its last cell."
    return None if checks_of(notebook) else "It gave no answer."


def normalise(notebook: NotebookNode) -> None:
    """Drops timestamps, paths and papermill's markers, and joins split streams."""
    notebook.metadata = {
        "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
        "language_info": {"name": "python"},
    }
    notebook.cells = [
        cell
        for cell in notebook.cells
        if "papermill-error-cell-tag" not in cell.metadata.get("tags", [])
    ]
    for cell in notebook.cells:
        tags = cell.metadata.get("tags")
        cell.metadata = {"tags": tags} if tags else {}
    for cell in code_cells(notebook):
        joined: list[NotebookNode] = []
        for output in cell.outputs:
            if joined and output.output_type == "stream" and joined[-1].get("name") == output.name:
                joined[-1].text += output.text
            else:
                joined.append(output)
        cell.outputs = joined
