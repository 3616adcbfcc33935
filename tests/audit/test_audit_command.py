"""`bcomplex32 audit`, and notebook 08 under papermill."""

import html
import json
import re
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import tensorflow as tf

from bcomplex32.evidence.audit import audit, comparisons
from bcomplex32.evidence.audit.examples import check_leak_found
from bcomplex32.report import audit_view, cells, plots
from bcomplex32.report.site import kernel

CODE = """\
import bcomplex32 as bc

def leaky(x):
    print("no newline", end="")
    return {"<b>$x^$": bc.as_pair(bc.to_complex64(x) * 2)}

def original(x):
    return {"<b>$x^$": x * 2}

def broken(x):
    return helper(x)

def helper(x):
    raise KeyError("oops")

class Model:
    pass

def spectrum(x):
    import tensorflow as tf
    return tf.signal.fft(x)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("my pört.py").write_text(CODE)
    Path("typo.py").write_text("def f(x:\n")
    Path("exits.py").write_text("raise SystemExit(0)\n")
    Path("empty").mkdir()
    Path("damaged").mkdir()
    Path("damaged/saved_model.pb").write_text("not a model")
    np.save("in put.npy", np.exp(1j * np.arange(64)))


@pytest.mark.any_version
@pytest.mark.full
def test_a_fallback_fails_on_the_terminal_in_json_and_on_the_page(cli):
    flags = ["--reference", "my pört.py:original", "--data", "in put.npy", "--out", "out"]
    status, record, stderr = cli("audit", "my pört.py:leaky", *flags)
    assert (status, record["checks"]["audit_outputs"]["status"]) == (1, "passed")
    assert "\nmy pört.py:5: complex64 in" in stderr
    page = Path(record["page"]).read_text()
    assert "my pört.py:5" in page
    assert "&lt;b&gt;$x^$" in page and "<b>$x" not in page
    assert page.count("<img") == 1
    (run,) = json.loads(Path("out/evidence.json").read_text())["runs"]
    assert run["checks"] == record["checks"]
    assert run["notebooks"][0]["error"].startswith("AssertionError: [audit_graphdef]")


@pytest.mark.any_version
@pytest.mark.full
def test_a_lone_reference_is_answered_first_and_no_pass_stands_beside_that(cli, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    flags = ["--keep", "fft", "--data", "in put.npy", "--skip", "saved_model"]
    status, record, stderr = cli("audit", "--reference", "my pört.py:spectrum", *flags)
    verdict, lines = record["answer"]["verdict"], record["answer"]["lines"]
    assert (status, record["subject"]["keep"]) == (0, ["fft"])
    assert stderr.startswith(verdict) and stderr.endswith(f"{lines[-1]}\n")
    assert "passed" not in stderr.lower()
    for page in ("audit-report/index.html", record["page"]):
        body = Path(page).read_text().partition("<h1")[2]
        text = html.unescape(re.sub("<[^>]*>", "", re.sub("(?s)<details.*?</details>", "", body)))
        assert all(line in text for line in [verdict, *lines])
        assert "passed" not in text.lower()


@pytest.mark.full
@pytest.mark.any_version
def test_the_notebook_audits_a_lone_reference():
    parameters = {"reference": "my pört.py:spectrum", "keep": "fft", "skip": "xla,saved_model"}
    parameters["recompute"] = parameters["precision"] = "bfloat16"
    notebook, error = kernel.execute(*kernel.find_notebooks(["08"]), parameters)
    assert "recompute | bfloat16" in str(notebook) and "precision | bfloat16" in str(notebook)
    checks = {check["name"]: check for check in cells.checks_of(notebook)}
    assert (error, checks["audit_graphdef"]["details"]["kept"]) == (None, ["FFT"])
    assert cells.lead_of(notebook).data["text/plain"].startswith("Correct")


@pytest.mark.any_version
@pytest.mark.full
def test_data_alone_passes(cli):
    status, record, stderr = cli("audit", "--data", "in put.npy")
    assert (status, list(record["checks"])) == (0, ["audit_inputs"])
    assert stderr.startswith("PASSED")
    assert Path("audit-report/index.html").is_file()
    assert "shape=" not in Path("audit-report/index.html").read_text()


@pytest.mark.any_version
@pytest.mark.full
def test_papermill_drives_the_notebook():
    parameters = {"port": "my pört.py:original", "data": "in put.npy", "skip": "xla", "min_snr": 40}
    notebook, error = kernel.execute(*kernel.find_notebooks(["08"]), parameters)
    statuses = {c["name"]: c["status"] for c in cells.checks_of(notebook)}
    assert error is None
    assert [statuses[f"audit_{k}"] for k in ("graphdef", "hlo")] == ["passed", "not run"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "nothing to audit"),
        (["my pört.py"], "write FILE.py:FUNCTION"),
        (["absent.py:f"], "no file 'absent.py'"),
        (["my pört.py:leeky"], "it defines ['leaky', 'original'"),
        (["my pört.py:leaky", "--reference", ""], "is empty"),
        (["my pört.py:leaky", "--min-snr", "high"], "not a number of decibels"),
        (["my pört.py:leaky", "--data", "in put.npy", "--shape", "3"], "leave it out"),
        (["--reference", "my pört.py:spectrum", "--keep", "ftt"], "not 'ftt'"),
        (["my pört.py:leaky", "--recompute"], "recompute is for a reference with no port"),
        (["my pört.py:leaky", "--precision", "bfloat16"], "precision is for a reference with no"),
        (["my pört.py:Model"], "is a class: make an instance"),
        (["typo.py:f"], "loading typo.py raised SyntaxError"),
        (["exits.py:f"], "raised SystemExit at exits.py:1"),
        (["empty"], "holds no saved_model.pb"),
        (["damaged"], "cannot be read"),
        (["--data", "typo.py"], "it is text, such as CSV or JSON; the formats read are"),
        (["--data", "in put.npy", "--out", "typo.py"], "cannot write a report"),
    ],
)
def test_bad_requests_stop_before_the_notebook(cli, monkeypatch, arguments, cause):
    monkeypatch.setattr(kernel, "execute", lambda *_: pytest.fail("a notebook started"))
    status, record, _ = cli("audit", *arguments)
    assert (status, cause in record["error"]) == (2, True)


@pytest.mark.any_version
def test_an_interrupted_audit_says_so_and_leaves_no_process(cli, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    before = set(psutil.Process().children())
    monkeypatch.setattr(comparisons, "check_modes", interrupt)
    status, record, _ = cli("audit", "my pört.py:original", "--skip", "graph,xla,timing")
    assert (status, "interrupted" in record["error"]) == (2, True)
    assert set(psutil.Process().children()) <= before


def test_an_error_shows_the_users_traceback(cli):
    status, record, stderr = cli("audit", "my pört.py:broken")
    assert (status, record["error"]) == (2, "the port raised KeyError at my pört.py:14: 'oops'")
    assert [line.split(", ", 1)[1] for line in stderr.splitlines() if "File " in line] == [
        "line 11, in broken",
        "line 14, in helper",
    ]


def test_the_control_fails_if_the_leak_is_missed():
    assert check_leak_found(audit(data="in put.npy")).status == "failed"


@pytest.mark.any_version
@pytest.mark.parametrize(
    ("port", "reference", "pictures"),
    [
        (lambda x: x * 0, lambda x: x * 0, 0),
        (lambda x: x, lambda x: x * 0, 1),
        (lambda x: x * np.nan, lambda x: x, 0),
        (lambda x: tf.ones(3), lambda x: tf.ones(3), 1),
        (lambda x: [x] * 30, lambda x: [x] * 30, 1),
        (lambda x: [x], lambda x: x, 1),
    ],
    ids=["zeros", "only noise", "NaN", "exact", "many", "mismatch"],
)
def test_every_view_copes_with_odd_results(monkeypatch, port, reference, pictures):
    shown = []
    monkeypatch.setattr(plots, "display", lambda data, **_: shown.append(data))
    result = audit(port, reference, skip="graph,xla,saved_model")
    for view in ["places", "cost", "answer"]:
        getattr(audit_view, view)(result)
    audit_view.arrays(result, "inputs", "outputs", "gradients")
    audit_view.plot_decibels(result)
    assert len(shown) == pictures
