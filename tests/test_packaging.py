"""The wheel works outside the checkout, and the scripts in ci/ agree."""

import ast
import importlib
import json
import os
import runpy
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
import yaml
from hatchling.builders.wheel import WheelBuilder

pytestmark = pytest.mark.any_version

ROOT = Path(__file__).resolve().parents[1]


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if getattr(node, "module", None) else ""
            yield from (prefix + alias.name for alias in node.names)


@pytest.mark.full
def test_the_wheel_writes_a_report_outside_the_checkout(tmp_path):
    wheel = next(WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"]))
    site = tmp_path / "site"
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    packaged = {path.name for path in (site / "bcomplex32" / "notebooks").iterdir()}
    assert packaged == {path.name for path in (ROOT / "notebooks").glob("*.ipynb")}

    script = (
        "import sys, bcomplex32.report.site.kernel as k, bcomplex32_command as c\n"
        f"assert k.find_notebooks()[0].is_relative_to({str(site)!r})\n"
        "sys.exit(c.main())"
    )
    variables = {**os.environ, "PYTHONPATH": str(site)}
    result = subprocess.run(
        [sys.executable, "-c", script, "report", "--only", "01"],
        cwd=tmp_path,
        env=variables,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout.splitlines()[-1])["passed"]
    assert "01 · " in (tmp_path / "report" / "index.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("script", ["report.py", "check.py", "refresh.py", "environments.py"])
def test_the_scripts_start_with_only_the_standard_library(script):
    bare = [sys.executable, "-S", "-c", f"import {script.removesuffix('.py')}"]
    subprocess.run(bare, cwd=ROOT / "ci", check=True)


@pytest.mark.parametrize("arguments", ["--devcie gpu", "--device tpu", "--tf-version 2.19"])
def test_the_report_script_refuses_before_it_builds(arguments):
    command = [sys.executable, ROOT / "ci" / "report.py", *arguments.split()]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert arguments.split()[1] in json.loads(result.stdout)["error"]


@pytest.mark.parametrize("script", ["report.py", "check.py"])
@pytest.mark.parametrize("minor", [10, 14])
def test_a_python_outside_the_range_gets_one_line(script, minor):
    code = f"import runpy, sys; sys.version_info = (3, {minor}); runpy.run_path({script!r})"
    result = subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT / "ci", capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (
        2,
        f"bcomplex32 needs Python 3.11 to 3.13, not 3.{minor}\n",
    )


@pytest.mark.parametrize("full", [False, True])
def test_the_check_runs_every_test_and_notebook_once_a_version(monkeypatch, full):
    monkeypatch.syspath_prepend(ROOT / "ci")
    versions = ["2.20", "2.21", "2.22"] if full else ["2.20", "2.22"]
    jobs = importlib.import_module("check").plan({v: v for v in versions}, "cpu", full)

    def runs(job, path):
        names = {name.as_posix() for name in (path, *path.parents)}
        words = {word.partition("::")[0] for word in job.command}
        ignored = {f"--ignore={name}" for name in names}
        return "pytest" in words and names & words and not ignored & words

    on_oldest = set()
    for path in [*ROOT.glob("tests/**/test_*.py"), *ROOT.glob("notebooks/*.ipynb")]:
        found = sorted(job.environment for job in jobs if runs(job, path.relative_to(ROOT)))
        assert found in ([versions] if full else [versions, ["2.22"]]), path
        on_oldest |= {path.name} if "2.20" in found else set()
    assert {"test_stored.py", "test_recompute.py", "test_patches.py"} <= on_oldest


@pytest.mark.parametrize(
    ("flags", "ran"),
    [("", "2.22"), ("--tf-version 2.20.*", "2.20"), ("--all-versions", "2.20 2.21 2.22")],
)
def test_the_report_runs_the_newest_version_unless_asked(monkeypatch, capsys, flags, ran):
    monkeypatch.syspath_prepend(ROOT / "ci")
    report, calls = importlib.import_module("report"), []
    monkeypatch.setattr(sys, "argv", ["report.py", *flags.split()])
    monkeypatch.setattr(report, "build", lambda version, device: version)
    monkeypatch.setattr(report, "bcomplex32", lambda *call: calls.append(call) or (0, "{}"))
    assert report.write_report(report.parse_arguments()) == (0, "{}")
    assert [call[0] for call in calls if call[1] == "report"] == ran.split()
    assert calls[-1][-1] == "--out=report"
    assert ("--all-versions" in capsys.readouterr().err) == (len(calls) == 1)


@pytest.mark.parametrize(
    ("flags", "built"),
    [("", "2.20 2.22"), ("--full", "2.20 2.21 2.22"), ("--tf-version 2.21", "2.21")],
)
def test_the_check_builds_only_the_versions_that_it_runs(monkeypatch, flags, built):
    monkeypatch.syspath_prepend(ROOT / "ci")
    check, versions = importlib.import_module("check"), []
    monkeypatch.setattr(sys, "argv", ["check.py", *flags.split()])
    monkeypatch.setattr(check, "build", lambda version, *_, device: versions.append(version))
    monkeypatch.setattr(check, "run", lambda job: True)
    assert check.main() == 0 and versions == built.split()


def test_one_version_matrix():
    settings = runpy.run_path(ROOT / "ci" / "environments.py")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    groups, declared = settings["GROUPS"], project["dependency-groups"]
    workflow = yaml.safe_load((ROOT / ".github" / "workflows" / "report.yml").read_text())
    matrix = workflow["jobs"]["report"]["strategy"]["matrix"]
    assert matrix["tensorflow"] == list(groups)
    oldest, *_, newest = settings["PYTHONS"]
    assert matrix["python"] == [oldest, newest]
    assert project["project"]["requires-python"] == f">={oldest},<3.{int(newest[2:]) + 1}"
    for version, group in groups.items():
        assert declared[group][0] == f"tensorflow=={version}.*"
    assert "tf-keras==2.20.*" in declared["tf220"]  # or its test would be skipped everywhere


@pytest.mark.full
def test_a_gpu_test_fails_if_a_gpu_was_asked_for_and_is_missing():
    variables = {**os.environ, "BCOMPLEX32_DEVICE": "gpu", "CUDA_VISIBLE_DEVICES": "-1"}
    command = [sys.executable, "-m", "pytest", "-m", "gpu", "tests/evidence/test_devices.py"]
    result = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)
    assert result.returncode == 1
    assert "a GPU was asked for, but" in result.stdout
