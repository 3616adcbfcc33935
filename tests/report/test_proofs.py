"""Each row of the first page leads to a section that shows the same figures."""

import re
from urllib.parse import urldefrag

import nbformat
import pytest
from markupsafe import Markup

from bcomplex32.evidence.records import Check
from bcomplex32.report import cells
from bcomplex32.report.commands.cli import main
from bcomplex32.report.site import kernel

pytestmark = pytest.mark.any_version

ROW = re.compile(r'<tr[^>]*><th scope="row">(.*?)</th>(.*?)</tr>', re.DOTALL)
REPEATED_ROW = re.compile(r'<p class="proof.*?</p>', re.DOTALL)


def as_committed(path, parameters):
    """The committed outputs. They hold no records, so each check gets a result of its own."""
    notebook = nbformat.read(path, as_version=4)
    tags = [tag for cell in notebook.cells for tag in cell.metadata.get("tags", [])]
    names = {tag.removeprefix(cells.PROVES) for tag in tags if tag.startswith(cells.PROVES)}
    for conclusion in cells.code_cells(notebook)[-1].outputs:
        names.update(re.findall(r"(\w+): ", conclusion.text))
    checks = [Check(x, f"Claim {x}", "passed", "", {}, f"<{x}> gave 1.5").as_json() for x in names]
    answer = next(c for c in cells.code_cells(notebook) if "run.answer(" in c.source).outputs[-1]
    answer.metadata[cells.RECORDS_KEY] = {"checks": checks}
    return notebook, None


def text(html):
    return Markup(html.replace("</td>", " ").replace("\N{NO-BREAK SPACE}", " ")).striptags()


def rows(report, table):
    """Each row of that table: its heading, its cells, and the section that it links to."""
    index = (report / "index.html").read_text("utf-8")
    for heading, rest in ROW.findall(
        index.split(f'<table class="{table}">')[1].split("</table>")[0]
    ):
        page, anchor = urldefrag(re.search('href="(.*?)"', heading)[1])
        parts = (report / page).read_text("utf-8").split(f' id="{anchor}">')[1].split("<h2")
        # A check's anchor stands just before its section's heading.
        yield heading, rest, parts[1 if table == "checks" else 0]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    out = tmp_path_factory.mktemp("proofs")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernel, "execute", as_committed)
        assert main(["report", "--out", str(out)]) == 0
    return out


def test_each_model_leads_to_the_same_row_in_a_notebook(report):
    found = list(rows(report, "gains"))
    assert len(found) > 5
    for heading, rest, section in found:
        assert f"{text(heading)} {text(rest)}" in text(section)


def test_each_check_leads_to_a_section_that_begins_with_its_result(report):
    found = list(rows(report, "checks"))
    assert len(found) > 20
    for heading, _, section in found:
        claim, result = map(text, heading.split("<small>"))
        assert f"{claim}. {result}" in map(text, REPEATED_ROW.findall(section))
