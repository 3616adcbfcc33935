"""The four complex64 models, trained, through `bc.port`. Notebook 10 has them in graph mode."""

import pytest
import tensorflow as tf

from bcomplex32._porting.rules import known_ops
from bcomplex32.evidence.models import MODELS, porting
from bcomplex32.evidence.models.nets import NETS

OPTIONS = [("eager", {}), ("xla", {}), ("xla", {"keep": "fft", "recompute": True})]


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[] if n == "equaliser" else pytest.mark.full) for n in MODELS]
)
def test_outputs_and_gradients_reach_50_decibels(name, workload):
    model = MODELS[name]()
    losses = model.train()
    assert losses[-1] < losses[0]
    for mode, options in OPTIONS:
        found = porting.measure_port(model, workload.device, mode, **options)
        assert all(snr >= 50 for snr in found["snr_db"].values()), (mode, found)
        assert bool(found["complex_nodes"].get("ported")) == bool(options)


def through_complex64(node, a, b):
    product = tf.complex(*a.tensors()) * tf.complex(*b.tensors())
    return type(a)(tf.math.real(product), tf.math.imag(product))


@pytest.mark.parametrize(
    ("op", "rule", "fault"),
    [("Sub", lambda _, a, b: a.conj(), " dB"), ("Mul", through_complex64, "has complex nodes")],
)
def test_a_wrong_rule_fails_the_check(monkeypatch, workload, op, rule, fault):
    monkeypatch.setattr(porting, "MODELS", {"equaliser": MODELS["equaliser"]})
    monkeypatch.setitem(known_ops.RULE_OF, op, rule)
    check = porting.check_ported_models(workload.device, 0)
    assert check.status == "failed" and fault in check.summary


@pytest.mark.any_version
@pytest.mark.parametrize("name", NETS)
def test_a_net_runs_each_block_once_and_trains_every_weight(name):
    net, called = NETS[name].build(2), []
    counting = net.with_each_block(lambda block: lambda *x: called.append(block) or block(*x))
    with tf.GradientTape() as tape:
        loss = counting.loss(*map(tf.constant, net.examples(1)))
    assert called == list(net.blocks)
    assert set(map(id, tape.watched_variables())) == set(map(id, net.trainable_variables))
    assert all(tf.norm(found) > 0 for found in tape.gradient(loss, net.trainable_variables))
