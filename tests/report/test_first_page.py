"""What the first page says, for made-up records."""

import re

import pytest
from markupsafe import Markup

from bcomplex32.evidence.records import Check, merge, recorded, stamped, verdict
from bcomplex32.report.site import pages

pytestmark = pytest.mark.any_version


def gain(key, speed, memory, snr_db=50.0):
    spread = {"slowest": speed / 2, "fastest": speed * 2}
    figures = {"speed": speed, "memory": memory, "snr_db": snr_db} | spread
    return {"key": key, "work": f"Elementwise {key} through bc.port", "count": 3} | figures


RECORD = {
    "run": {"tensorflow": "2.21.0", "processor": "<Abacus>"},
    "gains": [gain("chains", 1.4, 0.5), gain("models", 0.6, 1.0, 41.2), gain("nets", 0.8, 0.4)],
}


def check(name="storage", status="passed", result="3 of 4", **details):
    return Check(name, f"Title of {name}", status, f"Summary of {name}.", details, result)


def run_of(*checks, version="2.21.0", device="CPU:0", notebooks=None, **parameters):
    environment = dict.fromkeys(["python", "numpy", "system"], "any")
    environment |= {"tensorflow": version, "device_used": device}
    run = merge(checks, environment=environment, parameters=parameters, folder=f"tf{version}")
    entries = [
        {"name": name, "title": name, "status": run["status"], "error": None, "checks": names}
        for name, names in (notebooks or {"01_any": [c.name for c in checks]}).items()
    ]
    return run | {"notebooks": entries}


@pytest.fixture
def read(monkeypatch):
    """The text of the first page, or of the section with that id."""

    def read(*runs, record=RECORD, section=None):
        monkeypatch.setattr(pages, "recorded", lambda _: record)
        html = pages.index_page(stamped(verdict(run["status"] for run in runs), runs=list(runs)))
        pattern = f'<section id="{section}">(.*?)</section>' if section else "<main>(.*)</main>"
        return Markup(re.search(pattern, html, re.DOTALL)[1].replace("&nbsp;", " ")).striptags()

    return read


def test_the_order_is_what_this_is_verdict_advice_checks(read):
    text = read(run_of(check(), notebooks={"01_a": ["storage"], "09_b": [], "10_c": []}))
    parts = ["no complex type", "Passed.", "2.21.0 on CPU:0", "No GPU was used", "Should I port?"]
    places = [text.index(part) for part in [*parts, "01_a", "09_b", "10_c"]]
    assert places == sorted(places)


def test_the_page_leads_with_the_recorded_batches(read):
    record = recorded("steps")
    for row in record["capacity"]["batches"]:
        for way, batch in {"complex64": 10, "port_recompute": 73}.items():
            row["contenders"][way]["batch"] = batch
    for each in record["gains"]:
        each["speed"] = {"products_port": 4.1, "chains_port": 5.2, "models_port": 0.3}.get(
            each["key"], 1
        )
    text = read(run_of(check()), record=record)
    parts = [
        "Passed.",
        "a batch 7.3 times as large",
        "ONNX Runtime or LiteRT",
        "layers train at 4.1 times",
        "formulas at 5.2, and models made of FFTs at 0.3.",
        "placed by bc.port 7.3 7.3 to 7.3",
        "Should I",
    ]
    places = [text.index(part) for part in parts]
    assert places == sorted(places) and "not from this run: 5 deep nets" in text
    assert "batch" not in read(run_of(check()))


def test_a_gpu_is_named_only_if_a_run_used_one(read):
    text = read(run_of(check(), version="2.20.0"), run_of(check(), device="GPU:0"))
    assert "A GPU was used, for TensorFlow 2.21.0." in text and "No GPU" not in text


def test_the_advice_follows_the_figures(read):
    text = read(run_of(check()), section="should-i-port")
    assert "committed record, not from this run: TensorFlow 2.21.0 on <Abacus>" in text
    assert "0.60 (slower) 0.30 to 1.20 100% (alike) 41 dB" in text
    assert "Yes for elementwise chains through bc.port: a step is faster" in text
    assert "Only to save memory for elementwise nets" in text
    assert "No for elementwise models" in text and "41 dB or better" in text
    assert "From this run" not in text

    text = read(run_of(check()), record=RECORD | {"gains": [gain("chains", 0.5, 2, "inf")]})
    assert "No for elementwise chains" in text and "Yes" not in text


def test_a_figure_that_was_not_measured_is_no_gain(read):
    unmeasured = gain("chains", 1.0, None)
    text = read(run_of(check()), record=RECORD | {"gains": [unmeasured]}, section="should-i-port")
    assert "0.50 to 2.00 not run 50 dB" in text and "memory was not measured" in text


def test_this_runs_figures_are_told_apart_from_the_records(read):
    agrees = run_of(check("training_steps", gains=[gain("chains", 1.2, 0.5)]), version="2.20.0")
    differs = run_of(check("training_steps", gains=[gain("chains", 0.7, 1.0)]))
    record, first, second = read(agrees, differs, section="should-i-port").split("This run, with")
    assert "1.40 (faster)" in record and "From this run" not in record
    assert "the same advice From this run: TensorFlow 2.20.0" in first and "1.20" in first
    assert "other advice for 1 of" in second and "No for elementwise chains" in second

    alone = read(differs, record=None, section="should-i-port")
    assert "By the figures of this run: No for" in alone and "record" not in alone


@pytest.mark.parametrize("name", ["storage", "training_steps"])
def test_without_sound_figures_it_says_not_run(read, name):
    run = run_of(check(name, "failed", gains=[gain("chains", 9, 0.1)]))
    assert read(run, record=None, section="should-i-port").startswith("Should I port? Not run.")


def test_a_row_has_its_result_or_else_its_summary(read):
    run = run_of(check("new"), check("bad", "failed"), check("old"))
    del run["checks"]["old"]["result"]  # as in a released record
    text = read(run)
    assert "Title of new 3 of 4" in text
    assert "Title of bad Summary of bad." in text and "Title of old Summary of old." in text


@pytest.mark.parametrize(
    ("other", "row"),
    [
        (check(), "3 of 4 passed passed"),
        (check(result="2 of 4"), "TF 2.20 CPU: 3 of 4 TF 2.21 CPU: 2 of 4 passed passed"),
        (
            check(status="failed"),
            "TF 2.20 CPU: 3 of 4 TF 2.21 CPU: Summary of storage. passed failed",
        ),
        (check("values"), "3 of 4 passed not run"),
    ],
)
def test_a_row_shows_where_the_versions_differ(read, other, row):
    assert f"Title of storage {row}" in read(run_of(check(), version="2.20.0"), run_of(other))


def test_a_report_of_one_version_names_the_flag_for_all(read):
    assert "--all-versions" in read(run_of(check()))


def test_an_audit_begins_with_its_own_answer(read):
    run = run_of(check(), port=None)
    run["notebooks"][0]["answer"] = ["Correct, but slower.", "Accuracy: 50 dB."]
    text = read(run)
    assert text.startswith("bcomplex32 audit Correct, but slower. Accuracy: 50 dB.")
    assert "No GPU was used" in text and "Should I port?" not in text
