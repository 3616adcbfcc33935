"""The runner, on small stand-in notebooks that start at once because they load no TensorFlow."""

import json
import os
import shutil
import signal
import sys

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from bcomplex32.evidence.records import Check, RequestError
from bcomplex32.evidence.setup.environment import describe_environment
from bcomplex32.report import cells
from bcomplex32.report.site import kernel
from bcomplex32.report.site import publish as site
from bcomplex32.report.site.publish import MANIFEST
from bcomplex32.report.site.runner import write_report

pytestmark = pytest.mark.any_version


def answer(name, status="passed"):
    records = {"checks": [Check(name, f"Title of {name}", status, "Summary.").as_json()]}
    return f"display({{'text/plain': ''}}, metadata={ {cells.RECORDS_KEY: records}!r}, raw=True)"


def make_notebook(folder, name, *sources):
    parameters = new_code_cell("seed = 0", metadata={"tags": ["parameters"]})
    notebook = new_notebook(
        cells=[new_markdown_cell(f"# {name}"), parameters, *map(new_code_cell, sources)]
    )
    cells.normalise(notebook)
    nbformat.write(notebook, folder / f"{name}.ipynb")
    return folder / f"{name}.ipynb"


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def publish(out, **files):
    site.publish(out, {name: text.encode() for name, text in files.items()})


@pytest.fixture
def environment(workload):
    return describe_environment(workload.device)


def test_each_way_to_fail_is_shown_and_stops_no_other_notebook(tmp_path, environment):
    notebooks = [
        make_notebook(tmp_path, "01_raises", answer("a"), "raise ValueError('<i>bad</i>')", "1"),
        make_notebook(tmp_path, "02_exits", answer("b"), "import sys; sys.exit(0)", "1"),
        make_notebook(tmp_path, "03_dies", "import os; os._exit(1)"),
        make_notebook(tmp_path, "04_silent", "1"),
        make_notebook(tmp_path, "05_sound", "assert seed == 5", answer("c")),
    ]
    out = tmp_path / "a {report}"
    evidence = write_report(notebooks, {"seed": 5}, environment, out)
    (run,) = evidence["runs"]
    assert [entry["status"] for entry in run["notebooks"]] == ["failed"] * 4 + ["passed"]
    assert (evidence["passed"], run["passed"]) == (False, False)
    assert json.loads((out / "evidence.json").read_text()) == evidence

    reasons = ["&lt;i&gt;bad&lt;/i&gt;", "SystemExit", "kernel died", "gave no answer"]
    for notebook, reason in zip(notebooks, reasons, strict=False):
        for page in (out / run["folder"] / f"{notebook.stem}.html", out / "index.html"):
            assert reason in page.read_text()
            assert "<i>" not in page.read_text()
            assert ('href="#failure"' in page.read_text()) <= ('id="failure"' in page.read_text())


def test_an_undeclared_parameter_is_refused(tmp_path):
    with pytest.raises(RequestError, match="unknown parameter 'sead': did you mean 'seed'"):
        kernel.execute(make_notebook(tmp_path, "01_any", "1"), {"sead": 1})


def test_the_kernel_is_this_interpreter_whatever_is_installed(tmp_path, monkeypatch):
    spec = tmp_path / "kernels" / "python3" / "kernel.json"
    spec.parent.mkdir(parents=True)
    spec.write_text(json.dumps({"argv": ["false"], "display_name": "Other", "language": "python"}))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    source = f"import sys; assert sys.prefix == {sys.prefix!r}"
    assert kernel.execute(make_notebook(tmp_path, "01_any", source, answer("a")), {})[1] is None


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.full
def test_an_interrupted_run_leaves_the_last_report_whole(cli, tmp_path, monkeypatch, stop):
    out = tmp_path / "out"
    publish(out, **{"index.html": "the last good report"})
    before = contents(out)
    interrupt = f"import os, time; os.kill({os.getpid()}, {int(stop)}); time.sleep(600)"
    notebooks = [make_notebook(tmp_path, "01_stopped", interrupt)]
    monkeypatch.setattr(kernel, "find_notebooks", lambda _: notebooks)
    monkeypatch.setattr(kernel, "refuse_unknown", lambda *_: None)
    previous = signal.signal(
        signal.SIGINT, signal.default_int_handler
    )  # a background job ignores it
    try:
        status, record, _ = cli("report", "--out", out)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert (status, record["error"][:11]) == (2, "interrupted")
    assert contents(out) == before
    assert sorted(path.name for path in out.iterdir()) == [MANIFEST, "index.html"]


def test_only_the_reports_own_unchanged_files_are_removed(tmp_path):
    publish(tmp_path, kept="1", stale="1", edited="1")
    (tmp_path / "edited").write_text("my notes")
    (tmp_path / "mine").write_text("my file")
    publish(tmp_path, kept="2")
    left = contents(tmp_path)
    del left[MANIFEST]
    assert left == {"kept": b"2", "edited": b"my notes", "mine": b"my file"}
    with pytest.raises(RequestError, match="would be replaced"):
        publish(tmp_path, edited="2")


def test_a_link_in_the_folder_is_not_followed(tmp_path):
    out, elsewhere = tmp_path / "out", tmp_path / "elsewhere"
    publish(out, page="1")
    (out / "page").rename(elsewhere)
    (out / "page").symlink_to(elsewhere)
    with pytest.raises(RequestError, match="leads out"):
        publish(out, page="2")
    publish(out, other="1")
    assert (out / "page").read_text() == "1"


@pytest.mark.full
def test_combining_reports(cli, tmp_path, environment):
    for version, status in {"2.20.0": "passed", "2.21.0": "failed"}.items():
        notebook = make_notebook(tmp_path, "01_any", answer("a", status))
        write_report([notebook], {}, environment | {"tensorflow": version}, tmp_path / version)
    parts, out = [tmp_path / "2.20.0", tmp_path / "2.21.0"], tmp_path / "out"

    status, evidence, _ = cli("combine", *parts, "--out", out)
    assert (status, [run["passed"] for run in evidence["runs"]]) == (1, [True, False])
    assert len(list(out.glob("*/01_any.*"))) == 4
    assert 'href="../tf2.20-cpu/01_any.html#"' in (out / "tf2.21-cpu" / "01_any.html").read_text()

    # A notebook that no longer holds the recorded answer must not rewrite its page.
    executed = parts[0] / "tf2.20-cpu" / "01_any.ipynb"
    shutil.copyfile(parts[1] / "tf2.21-cpu" / "01_any.ipynb", executed)
    assert cli("combine", *parts, "--out", out).status == 1
    assert contents(out)["tf2.20-cpu/01_any.html"] == executed.with_suffix(".html").read_bytes()
    executed.write_text("{")
    assert "01_any.ipynb is damaged" in cli("combine", *parts, "--out", out).stderr
    assert "two reports hold" in cli("combine", parts[0], parts[0], "--out", out).stderr
    shutil.rmtree(parts[0])
    assert "holds no report" in cli("combine", *parts, "--out", out).stderr
