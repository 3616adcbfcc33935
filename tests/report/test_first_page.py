"""What the first page says, for made-up records."""

import re

import pytest
from markupsafe import Markup

from bcomplex32.evidence.benchmark.training import SETTINGS
from bcomplex32.evidence.records import Check, merge, stamped, verdict
from bcomplex32.report import figures
from bcomplex32.report.site import pages

pytestmark = pytest.mark.any_version


def step(task, not_run=(), **medians):
    found = {
        label: {"median": t, "first_call": t, "peak_bytes": 100 / t, "snr_db": 40 + t}
        for label, t in medians.items()
    }
    return {"task": task, "contenders": found, "not_run": not_run}


RECORD = {
    "run": {"tensorflow": "2.21.0", "processor": "<Abacus>"},
    "steps": [
        step("vocoder", complex64_graph=2, bf16_graph=1, bf16_xla=32, mixed_xla=4),
        step("state_space", complex64_graph=2, complex64_xla=4, bf16_graph=1, bf16_xla=1),
        step("operator_3d", ["mixed_xla"], bf16_xla=1),
        step("dense_net", complex64_graph=9, bf16_xla=1),
    ],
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
    parts = ["no complex type", "Passed.", "2.21.0 on CPU:0", "No GPU was used", "What do I get?"]
    places = [text.index(part) for part in [*parts, "01_a", "09_b", "10_c"]]
    assert places == sorted(places)


def test_a_gpu_is_named_only_if_a_run_used_one(read):
    text = read(run_of(check(), version="2.20.0"), run_of(check(), device="GPU:0"))
    assert "A GPU was used, for TensorFlow 2.21.0." in text and "No GPU" not in text


def test_the_typical_result_follows_the_everyday_models(read):
    text = read(run_of(check()), section="what-do-i-get")
    assert "not from this run. Recorded with TensorFlow 2.21.0 on <Abacus>" in text
    assert "on average 0.35 times as fast as in complex64, and needs 50% of the memory" in text
    assert "1 of these 2 get slower, and the range is from 0.06 times as fast (Vocoder" in text
    assert "to 2.00 (State-space model)" in text
    assert "the averages are 2.00 times as fast and 200%" in text
    assert "STFT loss 0.06× (slower) 6% 72 dB 0.50×, 50%, 44 dB not run" in text
    assert "State-space model 2.00× (faster) 400% 41 dB not run not run" in text
    assert "3-D trains (complex64 fails) n/a n/a fails not run" in text
    assert "All together 0.35× (slower) 50% 41 dB" in text and "dense" not in text


def test_a_baseline_that_xla_inflates_is_pointed_out(read):
    record = RECORD | {"steps": [step("vocoder", complex64_graph=8, complex64_xla=2, bf16_xla=4)]}
    text = read(run_of(check()), record=record)
    assert "own peak by 4.0. Against complex64 without XLA, the two lines need 200%" in text
    assert "own peak" not in read(run_of(check()))


def test_the_detailed_tables_have_every_setting_in_each_mode():
    assert {"complex64", *figures.NAMES} == set(SETTINGS)
    xla, graph = figures.speeds(RECORD)
    assert [row[1] for row in xla.rows] == ["0.06", "2.00", "trains", "0.35", "9.00"]
    assert [row[1] for row in graph.rows] == ["2.00", "2.00", "not run", "2.00", "not run"]


def test_without_a_record_it_says_not_run(read):
    assert "Not run." in read(run_of(check()), record=None, section="what-do-i-get")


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
    assert "No GPU was used" in text and "What do I get?" not in text
