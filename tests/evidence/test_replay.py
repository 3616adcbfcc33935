"""The XLA replay, on JAX's CPU client."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from bcomplex32.evidence.benchmark.operations import TASKS
from bcomplex32.evidence.models import MODELS
from bcomplex32.report import replay

CI = Path(__file__).parents[2] / "ci"
pytestmark = pytest.mark.any_version

# Makes TensorFlow and this package unimportable, as they are on the machine that replays.
WITHOUT_TENSORFLOW = """if True:
    import runpy, sys
    sys.modules.update(tensorflow=None, bcomplex32=None)
    sys.argv.pop(0)
    runpy.run_path(sys.argv[0], run_name="__main__")
"""


def run_replay(*arguments):
    command = [sys.executable, "-c", WITHOUT_TENSORFLOW, CI / "replay_run.py", *arguments]
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    return subprocess.run(command, capture_output=True, text=True, env=environment)


def export(folder, *options):
    command = [sys.executable, CI / "replay_export.py", folder / "bundle.npz", *options]
    subprocess.run([*command, "--timing-size", "256"], check=True)
    return folder / "bundle.npz"


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    """One task of each kind."""
    tasks = ["add", "multiply", "conj", "two_ports", "matmul", "rfft", "equaliser"]
    return export(tmp_path_factory.mktemp("replay"), "--only", *tasks)


@pytest.mark.full
def test_every_program_replays(tmp_path):
    bundle = export(tmp_path)
    assert bundle.stat().st_size < 40 * 2**20
    done = run_replay(bundle)
    assert done.returncode == 0, done.stdout + done.stderr
    tasks = json.loads(done.stdout.splitlines()[-1])["tasks"]
    assert set(MODELS) <= set(tasks)
    for name in {*TASKS, *MODELS} - {"operator_3d"}:
        assert tasks[name]["timing"]["twin_hlo_tokens"]["c64"] > 0
    assert all(tasks[name]["compared"] >= 2**14 for name in TASKS)


@pytest.mark.full
def test_a_replay_is_checked_timed_and_shown(bundle, tmp_path, capsys):
    done = run_replay(bundle, "--out", tmp_path / "record.json")
    assert done.returncode == 0, done.stdout + done.stderr
    record = json.loads((tmp_path / "record.json").read_text())
    assert record == json.loads(done.stdout.splitlines()[-1])
    assert record["passed"] and record["device"]["platform"] == "cpu"
    assert set(record["fused_rounding"]) == {"with_flag", "without_flag"}
    timing = record["tasks"]["matmul"]["timing"]
    assert all(timing[label]["median"] > 0 for label in ("pair", "complex64", "copy"))
    assert record["tasks"]["equaliser"]["timing"]["twin_hlo_tokens"]["c64"] > 0
    assert record["tasks"]["equaliser"]["timing"]["speed_up_bfloat16"] > 0

    replay.show_agreement(record)
    shown = capsys.readouterr().out
    assert "XLA replay, not TensorFlow on this device: passed" in shown
    assert f"<td>{timing['speed_up']:.4g}</td>" in shown


@pytest.mark.full
def test_wrong_bits_a_complex_program_and_lost_rounding_each_fail(bundle, tmp_path):
    with np.load(bundle) as archive:
        arrays = dict(archive)
    manifest = json.loads(arrays["manifest"].item())
    tasks = {name: manifest["tasks"][name] for name in ("add", "multiply", "conj", "equaliser")}
    twin = tasks["conj"]["timing"]["complex64"]
    for task in tasks.values():
        del task["timing"]
    arrays[tasks["add"]["pair"]["expected"][0]][0] += 1  # allowed, but not in a product
    arrays[tasks["multiply"]["pair"]["expected"][0]][0] += 1
    arrays[tasks["equaliser"]["pair"]["expected"][-1]] *= 1.02  # one weight's gradient
    arrays[manifest["fused_rounding"]["expected"][0]][0] += 1
    arrays["zeros"] = np.zeros(twin["arguments"][0][1], np.complex64)
    tasks["conj"]["pair"] = twin | {"inputs": ["zeros"], "expected": ["zeros"]}
    np.savez(tmp_path / "bad.npz", **arrays | {"manifest": json.dumps(manifest | {"tasks": tasks})})

    done = run_replay(tmp_path / "bad.npz")
    record = json.loads(done.stdout.splitlines()[-1])
    assert done.returncode == 1 and not record["fused_rounding"]["with_flag"]["kept"]
    assert [name for name, task in record["tasks"].items() if task["passed"]] == ["add"]


@pytest.mark.full
def test_what_cannot_be_replayed_says_why(bundle, tmp_path):
    (tmp_path / "cut.npz").write_bytes(bundle.read_bytes()[:1000])
    np.savez(tmp_path / "old.npz", manifest=json.dumps({"format_version": 1}))
    for arguments, cause in [
        ([tmp_path / "old.npz"], "export it again"),
        ([tmp_path / "cut.npz"], "not a bundle"),
        ([bundle, "--require-gpu"], "no GPU"),
    ]:
        done = run_replay(*arguments)
        assert done.returncode == 2 and cause in done.stderr


def test_the_report_says_when_no_gpu_run_is_recorded(capsys):
    replay.show_agreement(None)
    assert "not run. No GPU run is recorded" in capsys.readouterr().out
