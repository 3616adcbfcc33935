"""What the user docs of the last release show is still there."""

import json
from pathlib import Path

import pytest

import bcomplex32 as bc
import release
from bcomplex32.evidence.audit import audit
from bcomplex32.report.commands.cli import main

pytestmark = pytest.mark.any_version

ROOT = Path(__file__).resolve().parents[2]
OFFERED = json.loads(Path(__file__).with_name("offered.json").read_text(encoding="utf-8"))


def assert_has(record, keys):
    assert set(keys.split()) <= set(record)


@pytest.mark.parametrize("name", OFFERED["signatures"])
def test_a_public_function_takes_the_same_calls(name):
    """New parameters must be optional, and must not shift the old ones."""
    assert name in [*bc.__all__, "audit"]
    function = audit if name == "audit" else getattr(bc, name)
    released = OFFERED["signatures"][name][1:-1].split(", ")
    present = release.signature_of(function)[1:-1].split(", ")
    positional = released[: [*released, "*"].index("*")]
    assert present[: len(positional)] == positional
    assert set(released) <= set(present)
    assert all("=" in new or new == "*" for new in set(present) - set(released))


@pytest.mark.parametrize("command", OFFERED["commands"])
def test_commands_and_their_flags(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert_has(release.flags_in(capsys.readouterr().out).split(), OFFERED["commands"][command])


@pytest.mark.parametrize("script", OFFERED["scripts"])
def test_scripts_and_their_flags(script):
    text = (ROOT / "ci" / script).read_text(encoding="utf-8")
    assert_has(release.flags_in(text).split(), OFFERED["scripts"][script])


@pytest.mark.parametrize("name", OFFERED["notebooks"])
def test_notebook_names_and_parameters(name):
    assert set(OFFERED["notebooks"][name]) <= set(release.parameters_of(ROOT / "notebooks" / name))


def test_the_documented_keys_of_a_run_and_of_a_refusal(cli):
    run = cli("evidence", "--device", "cpu").record
    assert_has(run, "schema_version passed status environment parameters checks")
    assert_has(run["environment"], "tensor_float_32 xla_flags")
    assert_has(run["parameters"], "device tf_version shape seed data")
    names = "storage values gradients graphdef xla saved_model placement fused_rounding gpu"
    assert_has(run["checks"], names)
    for check in run["checks"].values():
        assert_has(check, "title status summary result details")
    assert_has(cli("evidence", "--device", "tpu").record, "schema_version passed status error")


def test_the_documented_keys_of_an_audit():
    record = audit(reference=lambda x, h: x * h).as_json()
    assert_has(record, "schema_version passed status subject")
    assert_has(record["answer"], "verdict lines is_gain")
    details = {name.removeprefix("audit_"): c["details"] for name, c in record["checks"].items()}
    for name in "inputs", "outputs", "gradients":
        assert details[name]["arrays"]
    assert_has(
        details["outputs"]["arrays"]["output"],
        "snr_db inputs_alone arithmetic_alone worst_ulps within_own_ulp new_nans overflows "
        "flushed left_out misplaced",
    )
    for name in "graphdef", "hlo":
        assert_has(details[name], "places kept")
    assert_has(details["modes"], "modes")
    assert_has(details["cost"], "step memory bytes")
    for side in "port", "reference":
        assert_has(details["cost"]["step"][side], "median mode")
        assert_has(details["cost"]["memory"][side], "bytes")
