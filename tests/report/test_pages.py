"""Real notebooks through the real command, and the result in a browser."""

import contextlib
import io
import json
import os
import re
import shutil
from pathlib import Path
from urllib.parse import unquote, urlparse

import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from bcomplex32.evidence.multiply import suite
from bcomplex32.evidence.records import Check, recorded
from bcomplex32.evidence.setup.workload import seeded_spectra
from bcomplex32.report import cells, plots
from bcomplex32.report.commands.cli import main
from bcomplex32.report.site import kernel, pages
from bcomplex32.report.site.runner import combine_reports
from test_first_page import RECORD

pytestmark = pytest.mark.any_version

DATA_NAME = "<img src=x onerror=alert(1)> \"é\" $x$ {y} & 'z'.npz"
FITS = "all => all.every(x => x.scrollWidth <= x.clientWidth)"
PLANT_FALLBACK = """
import tensorflow as tf, bcomplex32 as bc
sound = bc.bcomplex32_mul
bc.bcomplex32_mul = lambda a, b, c, d: sound(*bc.as_pair(bc.to_complex64(bc.Pair(a, b))), c, d)
"""


def write(folder):
    """The five notebooks that use the workload, on a user's file with an awkward name."""
    signal, filter_ = seeded_spectra((2, 1, 3, 2, 700), seed=3)
    signal[..., :50] = 0
    np.savez(folder / DATA_NAME, signal=1e4 * signal, filter=filter_.astype(np.complex64))
    with contextlib.chdir(folder):
        assert main(["report", "--only", "1,2,3,4,5", "--data", DATA_NAME]) == 0
    return folder / "report"


def as_committed(path, parameters):
    """In place of a run, which nbval makes: the committed outputs, with records read from them."""
    notebook = nbformat.read(path, as_version=4)
    cells.outputs_of(notebook)[0].text += parameters["data"]
    (answer,) = next(c.outputs for c in cells.code_cells(notebook) if "run.answer(" in c.source)
    names = re.findall(r"(\w+): ", cells.outputs_of(notebook)[-1].text)
    found = re.findall(r"(.+?): (passed|not run)\. (.+)", answer.data["text/plain"])
    checks = [Check(name, *parts).as_json() for name, parts in zip(names, found, strict=True)]
    answer.metadata[cells.RECORDS_KEY] = {"checks": checks}
    return notebook, None


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernel, "execute", as_committed)
        return write(tmp_path_factory.mktemp("pages"))


@pytest.fixture(scope="module")
def two_versions(report):
    """That report beside a copy that claims an older TensorFlow, with made-up training steps."""
    copy, out = shutil.copytree(report, report.with_name("copy")), report.with_name("both")
    evidence = json.loads((copy / "evidence.json").read_text())
    (run,) = evidence["runs"]
    (copy / run["folder"]).rename(copy / "tf2.1-cpu")
    run["folder"], run["environment"]["tensorflow"] = "tf2.1-cpu", "2.1.0"
    (copy / "evidence.json").write_text(json.dumps(evidence))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pages, "recorded", lambda _: recorded("benchmark") | {"run": RECORD["run"]})
        combine_reports([copy, report], out)
    return out


@pytest.fixture(scope="module")
def browser():
    found = filter(None, map(shutil.which, ["google-chrome", "chromium", "chromium-browser"]))
    if not (program := next(found, None)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("not run: no Chromium or Chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.mark.full
def test_the_whole_report_runs_on_the_users_data(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTEST_CURRENT_TEST")  # or ipykernel would hide the C++ log by itself
    report = write(tmp_path)
    (run,) = json.loads((report / "evidence.json").read_text())["runs"]
    assert run["parameters"]["shape"] == "2,1,3,2,700"
    assert "shape=2,1,3,2,700" in (report / "index.html").read_text()
    assert run["checks"]["storage"]["details"]["pair_bytes"] == 4 * 8400
    assert run["checks"]["values"]["details"]["modes"]["xla"]["real"]["finite_nonzero"] == 7800
    in_suite = {check.__name__.removeprefix("check_") for check in suite.CHECKS}
    assert set(run["checks"]) == in_suite | {"derivatives", "kernels"}
    assert all(check["result"] for check in run["checks"].values() if check["status"] == "passed")
    for entry in run["notebooks"]:
        notebook = nbformat.read(report / run["folder"] / f"{entry['name']}.ipynb", as_version=4)
        assert not [o for o in cells.outputs_of(notebook) if o.get("name") == "stderr"]
    (page,) = report.glob("*/04_*.html")
    assert "bf16[2,1,3,2,700]" in page.read_text()


@pytest.fixture
def page(browser):
    """A phone's, with no network. No page may ask for one, or log a complaint."""
    page = browser.new_page(viewport={"width": 360, "height": 740}, offline=True)
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    yield page
    assert all(url.startswith(("file:", "data:")) for url in requests)
    assert complaints == []


def test_every_page_is_whole_and_every_link_leads_somewhere(two_versions, page):
    paths, links, anchors = sorted(two_versions.rglob("*.html")), set(), {}
    assert len(paths) == 11
    for path in paths:
        page.goto(path.as_uri())
        verdict = page.locator(".answer.passed").first.bounding_box()
        assert verdict["y"] < 500
        assert DATA_NAME in page.inner_text("main")
        assert page.locator("script, [onerror], img:not([alt]), img[alt='']").count() == 0
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        links.update(page.evaluate("[...document.links].map(link => link.href)"))
        anchors[path] = page.evaluate("[...document.querySelectorAll('[id]')].map(x => x.id)")
        assert len(anchors[path]) == len(set(anchors[path]))
    for link in map(urlparse, links):
        path = Path(unquote(link.path))
        assert path.is_file(), link
        assert not link.fragment or unquote(link.fragment) in anchors[path], link


@pytest.mark.full
def test_no_page_scrolls_sideways(two_versions, page):
    for path in [two_versions / "index.html", *two_versions.glob("tf2.1-cpu/*.html")]:
        page.goto(path.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
        for width in (360, 390, 800, 1152, 1600):  # the contents move to the side at 1152
            page.set_viewport_size({"width": width, "height": 740})
            assert page.evaluate("document.documentElement.scrollWidth") == width, path.name
            if path.name == "index.html" and width >= 390:  # nor does a table or a line of code
                assert page.locator(".scroll, pre").evaluate_all(FITS)


@pytest.mark.full
def test_a_reader_goes_from_a_check_to_its_proof_and_to_the_other_version(two_versions, page):
    page.goto((two_versions / "index.html").as_uri())
    page.get_by_role("link", name="XLA compiles").click()
    assert 0 <= page.get_by_role("heading", name="The HLO").bounding_box()["y"] < 150
    dump = page.locator("details", has_text="HLO of the pair path after optimisation")
    assert not dump.locator("pre").is_visible()
    dump.locator("summary").click()
    assert "bf16[2,3,16]" in dump.locator("pre").inner_text()

    page.get_by_role("navigation", name="Sections").get_by_role("link", name="SavedModel").click()
    assert 0 <= page.get_by_role("heading", name="The SavedModel").bounding_box()["y"] < 150
    page.locator("#the-savedmodel + .switch", has_text="TF 2.1 CPU").click()
    assert page.url.endswith("/tf2.1-cpu/04_graphdef_and_hlo.html#the-savedmodel")
    assert 0 <= page.get_by_role("heading", name="The SavedModel").bounding_box()["y"] < 150
    page.get_by_role("link", name="Next").click()
    assert "The workload runs on a GPU" in page.inner_text(".answer")


@pytest.mark.full
def test_pages_and_plots_follow_the_colour_scheme(report, page):
    for scheme, paper in {"light": 255, "dark": 22}.items():
        page.emulate_media(color_scheme=scheme)
        page.goto(next(report.glob("*/03_*.html")).as_uri())
        background = page.evaluate("getComputedStyle(document.body).backgroundColor")
        assert background == f"rgb({paper}, {paper}, {paper})"
        for plot in page.locator("img").all():
            pixels = 255 * plt.imread(io.BytesIO(plot.screenshot()))[..., :3]
            # The contour plot's title speaks of darker shades, so it must stay as it is.
            is_picture = "darker" in plot.get_attribute("alt")
            assert round(pixels[2, 2, 0]) == (255 if is_picture else paper)


@pytest.mark.full
def test_every_series_stands_out_in_dark_mode(report, page):
    page.emulate_media(color_scheme="dark")
    page.goto(next(report.glob("*/01_*.html")).as_uri())
    plot = page.locator(".chart").first
    for colour in plots.BLUE, plots.ORANGE, plots.GREEN, plots.RED, plots.PURPLE, plots.GREY:
        plot.evaluate(f"x => x.style = 'background: {colour}; padding: 9px'")
        shown = plt.imread(io.BytesIO(plot.screenshot()))[4, 4, :3]
        luminance = ((shown + 0.055) / 1.055) ** 2.4 @ [0.2126, 0.7152, 0.0722]
        assert (luminance + 0.05) / (0.008 + 0.05) > 4.5  # WCAG's contrast, on the dark page


@pytest.mark.full
def test_a_hidden_fallback_turns_the_report_red(cli, tmp_path, monkeypatch):
    (tmp_path / "startup.py").write_text(PLANT_FALLBACK)
    monkeypatch.setenv("PYTHONSTARTUP", str(tmp_path / "startup.py"))
    status, evidence, stderr = cli("report", "--only", "04", "--out", tmp_path / "out")
    (run,) = evidence["runs"]
    assert (status, run["checks"]["graphdef"]["status"]) == (1, "failed")
    assert "04_graphdef_and_hlo ... failed" in stderr
    page = (tmp_path / "out" / run["folder"] / "04_graphdef_and_hlo.html").read_text()
    assert 'class="answer failed"' in page and "Where it stopped" not in page
    assert "the pair path has complex nodes" in page


@pytest.mark.full
def test_data_that_only_overflows_makes_the_report_inconclusive(cli, tmp_path):
    signal, filter_ = seeded_spectra((8,), seed=0)
    np.savez(tmp_path / "huge.npz", signal=1e30 * signal, filter=1e30 * filter_)
    arguments = ["--only", "02", "--data", tmp_path / "huge.npz", "--out", tmp_path / "out"]
    status, evidence, _ = cli("report", *arguments)
    assert (status, evidence["status"]) == (1, "inconclusive")


def test_large_data_is_thinned_out_for_plots():
    values = np.broadcast_to(np.arange(1024.0), (3, 5, 1024))
    bins, means = plots.per_bin(values, limit=4)
    assert (bins.tolist(), means.tolist()) == ([0, 256, 512, 768], [127.5, 383.5, 639.5, 895.5])
    assert plots.sample(values, 15).size == 15
    assert np.unique(plots.sample(values, 15)).size > 10
    assert np.array_equal(plots.sample(-values, 15), -plots.sample(values, 15))


def test_errors_are_measured_in_bf16_gaps():
    errors = plots.ulp_errors(np.array([1 + 2**-7 + 4j, np.inf]), np.array([1 + 4.0625j, 1]))
    assert errors.tolist() == [1, 2]
