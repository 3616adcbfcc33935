"""Renders the index and the notebooks as pages that need no script and no network."""

import re
from typing import Any

import jinja2
import mistune
from latex2mathml.converter import convert as to_mathml
from markupsafe import Markup
from nbformat import NotebookNode
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from ...evidence.quiet import without_colour
from ...evidence.records import recorded
from .. import figures
from ..cells import PICTURES_KEY, PROVES, RECORDS_KEY, lead_of, outputs_of

Record = dict[str, Any]


def index_page(evidence: Record) -> str:
    """The verdict, whether to port, and every check by version and device."""
    runs, record = evidence["runs"], recorded("benchmark")
    return _TEMPLATES.get_template("index.html").render(
        evidence,
        notebooks=_notebooks_of(runs),
        on_gpu=[run for run in runs if run["environment"]["device_used"].startswith("GPU")],
        record=record,
        figures=figures,
    )


def notebook_page(notebook: NotebookNode, entry: Record, run: Record, runs: list[Record]) -> str:
    """One executed notebook, with links to the others of its run and to itself in other runs."""
    renderer = _Prose({other["name"] for other in run["notebooks"]})
    markdown = mistune.create_markdown(renderer=renderer, plugins=["table", "math"])
    renderer.register("inline_math", lambda _, latex: to_mathml(latex))
    renderer.register("block_math", lambda _, latex: to_mathml(latex, display="block"))

    cells = notebook.cells
    prose = {i: Markup(markdown(c.source)) for i, c in enumerate(cells) if c.cell_type != "code"}
    # The page shows the answer first, and folds away the code around it as set-up.
    answered = next((i for i, cell in enumerate(cells) if _has_answer(cell)), 0)
    body = next((i for i in prose if i > answered), answered + 1) if answered else 1
    # The first page links each check to the cell that proves it, or else to the answer.
    tagged = {tag: i for i, cell in enumerate(cells) for tag in cell.metadata.get("tags", [])}
    # A failed check also ends the notebook with an error, which only repeats the answer.
    reason = (entry["error"] or "").partition(": ")[2]
    is_verdict = any(reason.startswith(f"[{name}] ") for name in entry["checks"])
    return _TEMPLATES.get_template("notebook.html").render(
        broke_off=entry["error"] and not is_verdict,
        has_traceback=any(output.output_type == "error" for output in outputs_of(notebook)),
        cells=cells,
        prose=prose,
        sections=[*renderer.sections.items()],
        proofs={name: tagged.get(PROVES + name, 0) for name in entry["checks"]},
        lead=lead_of(notebook),
        answered=answered,
        body=body,
        entry=entry,
        run=run,
        runs=runs,
        notebooks=run["notebooks"],
        markdown=lambda text: Markup(markdown(text)),
    )


class _Prose(mistune.HTMLRenderer):
    """Markdown with highlighted code, and links that lead to pages instead of notebooks."""

    def __init__(self, notebooks: set[str]) -> None:
        super().__init__(escape=True)
        self.notebooks = notebooks
        self.sections: dict[str, str] = {}  # their titles, by anchor

    def heading(self, text: str, level: int, **attrs: Any) -> str:
        if level == 2:
            title = Markup(text).striptags()
            attrs["id"] = "-".join(re.findall(r"\w+", title.lower()))
            self.sections[attrs["id"]] = title
        return super().heading(text, level, **attrs)

    def block_code(self, code: str, info: str | None = None) -> str:
        return str(_python(code)) if info == "python" else super().block_code(code, info)

    def link(self, text: str, url: str, title: str | None = None) -> str:
        if (name := url.removesuffix(".ipynb")) in self.notebooks:
            return super().link(text, f"{name}.html", title)
        # Any other file of the checkout is not in the report.
        return super().link(text, url, title) if "://" in url else text


def _notebooks_of(runs: list[Record]) -> list[Record]:
    """Each notebook of any run, with the titles of its checks by name."""
    found: dict[str, Record] = {}
    for run in runs:
        for entry in run["notebooks"]:
            row = found.setdefault(entry["name"], entry | {"checks": {}})
            row["checks"] |= {name: run["checks"][name]["title"] for name in entry["checks"]}
    return [found[name] for name in sorted(found)]


def _results_of(runs: list[Record], name: str) -> list[tuple[Record, str]]:
    """Each run that has the check, with what it measured, or with why it did not pass."""
    found = [(run, run["checks"][name]) for run in runs if name in run["checks"]]
    return [
        (run, (c["status"] == "passed" and c.get("result")) or c["summary"]) for run, c in found
    ]


def _has_answer(cell: NotebookNode) -> bool:
    return any(RECORDS_KEY in output.get("metadata", {}) for output in cell.get("outputs", []))


def _python(code: str) -> Markup:
    return Markup(highlight(code, PythonLexer(), HtmlFormatter(cssclass="code")))


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"python": _python, "without_colour": without_colour}
_TEMPLATES.globals |= {
    "HtmlFormatter": HtmlFormatter,
    "results_of": _results_of,
    "PICTURES_KEY": PICTURES_KEY,
}
