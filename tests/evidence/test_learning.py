"""The training runs in mixed precision: the solver, the pass rule, and the record."""

import numpy as np
import pytest
import tensorflow as tf

import bcomplex32 as bc
from bcomplex32.evidence.models import learning
from bcomplex32.evidence.models.learning import check_learning, solve_burgers, train
from bcomplex32.evidence.records import RequestError, recorded


@pytest.mark.any_version
def test_the_solver_finds_a_known_solution_of_burgers_equation():
    def exact(time):  # the Cole-Hopf transform of 1.2 + exp(-0.1 * 9 * time) * cos(3 * x)
        x, height = np.linspace(0, 2 * np.pi, 128, endpoint=False), np.exp(-0.9 * time)
        return 0.6 * height * np.sin(3 * x) / (1.2 + height * np.cos(3 * x))

    np.testing.assert_allclose(solve_burgers(exact(0)), exact(1), atol=1e-7)


@pytest.mark.any_version
@pytest.mark.parametrize(
    ("complex64", "bfloat16", "fault"),
    [
        ([0.100], [0.104], None),
        ([0.100], [0.080], None),
        ([0.100], [0.106], "1.06 times"),
        ([0.09, 0.11], [0.11, 0.12], None),  # within the spread between seeds
        ([0.09, 0.11], [0.12, 0.13], "1.25 times"),
        ([0.10, 0.10], [0.05, 0.25], "1.50 times"),  # its own spread is no excuse
        ([0.9], [0.9], "the complex64 runs did not cut the error"),
        ([0.1], [np.nan], "the bfloat16 runs did not cut the error"),
    ],
)
def test_the_pass_rule(complex64, bfloat16, fault):
    ends = {"complex64": complex64, "bfloat16": bfloat16}
    check = check_learning({name: [[1.0, x] for x in errors] for name, errors in ends.items()})
    assert check.status == ("failed" if fault else "passed")
    assert (fault or "To pass") in check.summary


@pytest.mark.full
@pytest.mark.any_version
def test_a_port_that_rounds_too_coarsely_fails_the_check(monkeypatch):
    def coarse(model, **options):
        def rounded(block):
            def call(z):
                parts = tf.math.real(z), tf.math.imag(z)
                return block(tf.complex(*(x + tf.stop_gradient(tf.round(x) - x) for x in parts)))

            return call

        model.checkpoint = rounded
        return model

    monkeypatch.setattr(bc, "port", coarse)
    check = check_learning(train("denoiser", [0], 1000))
    assert check.status == "failed"
    assert "times complex64's" in check.summary and "the complex64 runs" not in check.summary


@pytest.mark.full
@pytest.mark.parametrize("task", learning.TASKS)
def test_both_precisions_start_alike_and_only_one_rounds(task):
    runs = train(task, [0, 1], learning.TESTS)
    exact, rounded, weights = (np.array(runs[name])[:, 0] for name in learning.SERIES)
    assert np.array_equal(exact, weights) and exact[0] != exact[1]
    assert np.all(rounded != exact) and np.allclose(rounded, exact, rtol=0.01)


@pytest.mark.any_version
@pytest.mark.parametrize(
    ("task", "seeds", "steps", "cause"),
    [
        ("heat", [0], 100, "task is burgers or denoiser, not 'heat'"),
        ("burgers", [], 100, "at least one seed"),
        ("burgers", [0], 3, "steps is a multiple of 20"),
    ],
)
def test_a_bad_request_names_its_cause(task, seeds, steps, cause):
    with pytest.raises(RequestError, match=cause):
        train(task, seeds, steps)


@pytest.mark.any_version
def test_the_record_has_each_task_and_its_errors_have_flattened():
    record = recorded("learning")
    assert record["format"] == learning.FORMAT
    assert all(len(record["trainings"][task]["runs"]["bfloat16"]) >= 3 for task in learning.TASKS)
    for training in record["trainings"].values():
        curves = np.array([training["runs"][name] for name in learning.SERIES])
        assert curves.shape[2] == learning.TESTS + 1
        assert np.all(curves[..., -1] < curves[..., 0] / 4)
        np.testing.assert_allclose(curves[..., -1], curves[..., -2], rtol=0.05)
