"""The models, tiny: as `fit` trains them, and through `bc.port`."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from bcomplex32._porting.rules import known_ops
from bcomplex32.evidence.benchmark.training import SETTINGS, set_up
from bcomplex32.evidence.models import MODELS, build, porting

OPTIONS = [("eager", {}), ("xla", {}), ("xla", {"keep": "fft", "recompute": True})]
# The others have none, or only such as are pruned at their tiny size.
KEEP_AN_FFT = ("speech_mask", "vocoder", "reconstruction", "equaliser")
MULTIPLY = known_ops.RULE_OF["Mul"]


@pytest.mark.full
@pytest.mark.parametrize("name", [name for name in MODELS if name != "operator_3d"])
def test_outputs_and_gradients_reach_50_decibels(name, workload):
    model = build(name, tiny=True)
    for mode, options in OPTIONS:
        found = porting.measure_port(model, workload.device, mode, **options)
        assert all(snr >= 50 for snr in found["snr_db"].values()), (mode, found)
        assert bool(found["complex_nodes"].get("ported")) == (bool(options) and name in KEEP_AN_FFT)


@pytest.mark.full
@pytest.mark.parametrize("name", MODELS)
def test_a_port_trains_every_weight(name):
    model = set_up(name, "port", tiny=True)
    before = model.get_weights()
    losses = model.fit(*model.examples(2), epochs=5, verbose=0).history["loss"]
    assert losses[-1] < losses[0]
    assert not any(map(np.array_equal, before, model.get_weights()))


@pytest.mark.any_version
@pytest.mark.parametrize("setting", SETTINGS)
def test_every_setting_starts_from_the_same_model(setting):
    plain, other = build("operator_1d", tiny=True), set_up("operator_1d", setting, tiny=True)
    assert all(map(np.array_equal, plain.get_weights(), other.get_weights()))
    assert (other.lift.compute_dtype == "bfloat16") == (SETTINGS[setting].policy != "float32")
    assert keras.config.dtype_policy().name == "float32"


def through_complex64(node, a, b):
    product = tf.complex(*a.tensors()) * tf.complex(*b.tensors())
    return type(a)(tf.math.real(product), tf.math.imag(product))


@pytest.mark.parametrize(
    ("rule", "fault"),
    [(lambda _, a, b: MULTIPLY(_, a.conj(), b), " dB"), (through_complex64, "has complex nodes")],
)
def test_a_wrong_rule_fails_the_check(monkeypatch, workload, rule, fault):
    monkeypatch.setitem(known_ops.RULE_OF, "Mul", rule)
    check = porting.check_ported_models(workload.device, 0, all_models=False)
    assert check.status == "failed" and fault in check.summary


@pytest.mark.full
def test_all_models_of_the_sample_pass_the_check(workload):
    check = porting.check_ported_models(workload.device, 0)
    assert check.status == "passed" and tuple(check.details) == porting.SAMPLE
