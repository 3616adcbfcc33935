"""Whatever stops a command gets one line and status 2, and the last good report stays whole."""

import errno
import io
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import tensorflow as tf

from bcomplex32.evidence.audit.suite import _checked_skip
from bcomplex32.evidence.multiply import suite
from bcomplex32.report import notebook
from bcomplex32.report.commands.cli import main
from bcomplex32.report.site import kernel
from bcomplex32.report.site.publish import MANIFEST
from test_runner import contents, make_notebook, publish

pytestmark = pytest.mark.any_version

ROOT = Path(__file__).parents[2]
REPORT = ROOT / "tests" / "compatibility" / "5ce362d" / "report"
DISK_FULL = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
posix_only = pytest.mark.skipif(os.name != "posix", reason="not run: needs POSIX signals")


def raising(error):
    def fail(*_):
        raise error

    return fail


@pytest.fixture
def stopped(cli, tmp_path):
    """Runs a command over an earlier report, which must survive it. Returns the reason."""
    publish(tmp_path / "out", **{"index.html": "the last good report"})

    def run(*arguments):
        before = contents(tmp_path / "out")
        status, record, stderr = cli(*arguments, "--out", tmp_path / "out")
        lines = [line for line in stderr.splitlines() if not line.startswith("[1/")]
        assert (status, lines) == (2, [f"bcomplex32: {record['error']}"])
        assert contents(tmp_path / "out") == before and not [*tmp_path.glob("out/.unfinished*")]
        return record["error"]

    return run


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (MemoryError(), "out of memory"),
        (tf.errors.ResourceExhaustedError(None, None, "OOM when allocating"), "out of memory"),
        (tf.errors.ResourceExhaustedError(None, None, DISK_FULL.strerror), "disk is full"),
    ],
)
def test_a_check_that_the_machine_stops_has_not_failed(cli, monkeypatch, error, cause):
    monkeypatch.setattr(suite, "CHECKS", [raising(error)])
    status, record, stderr = cli("evidence")
    assert (status, cause in record["error"], "Traceback" in stderr) == (2, True, False)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("bytearray(2**60)", "out of memory"),
        pytest.param("import os; os.kill(os.getpid(), 9)", "was killed", marks=posix_only),
        pytest.param(
            f"import os, time; os.kill({os.getpid()}, 1); time.sleep(600)",
            "interrupted",
            marks=posix_only,
            id="SIGHUP",
        ),
    ],
)
def test_a_notebook_that_is_stopped(stopped, tmp_path, monkeypatch, source, cause):
    notebooks = [make_notebook(tmp_path, "01_stopped", source)]
    monkeypatch.setattr(kernel, "find_notebooks", lambda _: notebooks)
    monkeypatch.setattr(kernel, "refuse_unknown", lambda *_: None)
    previous = signal.signal(1, signal.SIG_DFL) if os.name == "posix" else None  # as without nohup
    try:
        assert cause in stopped("report")
    finally:
        if previous is not None:
            signal.signal(1, previous)


def test_a_full_out(stopped, monkeypatch):
    monkeypatch.setattr(Path, "write_bytes", raising(DISK_FULL))
    assert "disk is full" in stopped("combine", REPORT)


def test_a_full_standard_output(tmp_path, monkeypatch, capsys):
    class Full(io.StringIO):
        write = raising(DISK_FULL)

    monkeypatch.setattr(sys, "stdout", Full())
    assert main(["combine", str(REPORT), "--out", str(tmp_path)]) == 2
    assert capsys.readouterr().err.endswith(f"standard output: {DISK_FULL.strerror}\n")


@pytest.mark.parametrize(
    "damage",
    [
        lambda record: record["runs"].clear(),
        lambda record: record.update(runs=[None]),
        lambda record: record["runs"][0].pop("environment"),
        lambda record: record["runs"][0].update(checks={}),
        lambda record: record["runs"][0].update(status="pased"),
        lambda record: record["runs"][0].update(folder="../elsewhere"),
        lambda record: record["runs"][0]["notebooks"][0].update(name="06_absent"),
    ],
)
def test_a_damaged_report(stopped, tmp_path, damage):
    path = shutil.copytree(REPORT, tmp_path / "part") / "evidence.json"
    record = json.loads(path.read_text(encoding="utf-8"))
    damage(record)
    path.write_text(json.dumps(record))
    assert "write it again" in stopped("combine", path.parent)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        pytest.param("import signal; signal.raise_signal(2)", "interrupted", marks=posix_only),
        ("raise MemoryError", "MemoryError"),
    ],
)
def test_a_stop_during_the_import(tmp_path, source, cause):
    (tmp_path / "tensorflow.py").write_text(source)
    code = """if True:
        import signal, sys, bcomplex32_command
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        sys.exit(bcomplex32_command.main())
    """
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (
        2,
        f"bcomplex32: {json.loads(done.stdout)['error']}\n",
    )
    assert cause in done.stderr


def test_a_killed_run_leaves_nothing_in_the_reports_folder(stopped, tmp_path, monkeypatch):
    """A kill cannot be caught, so the folder must be untouched while the notebooks run."""
    seen = []

    def look(*_):
        seen.append(sorted(path.name for path in (tmp_path / "out").iterdir()))
        raise KeyboardInterrupt

    monkeypatch.setattr(kernel, "execute", look)
    assert "interrupted" in stopped("report", "--only", "01")
    assert seen == [[MANIFEST, "index.html"]]


def test_papermills_own_parameters_are_not_misspelt(monkeypatch):
    class Shell:
        user_ns = {"In": ["seed = 0", "# Parameters\nPAPERMILL_INPUT_PATH = 'a'\nseed = 1"]}  # noqa: RUF012

    monkeypatch.setattr(notebook, "get_ipython", Shell)
    notebook._refuse_misspelt_parameters()
    Shell.user_ns["In"][1] += "\nsead = 1"
    with pytest.raises(ValueError, match="unknown parameter 'sead'"):
        notebook._refuse_misspelt_parameters()


def test_skip_as_papermill_delivers_a_tuple():
    assert _checked_skip(str(("xla", "timing"))) == _checked_skip("xla,timing") == ["xla", "timing"]
    assert _checked_skip(str(("xla",))) == ["xla"] and _checked_skip(str(())) == []
