"""Derivatives through branches and loops, which TensorFlow rebuilds to differentiate them."""

import math

import numpy as np
import pytest
import tensorflow as tf

import bcomplex32 as bc
from bcomplex32._core.derivative_rules import with_rule
from modes import bits, in_mode, modes_in_turn, run, values

Z = [0.5 + 0.25j, -0.75j]
TRACED = ["graph", "xla", "saved_model"]


def branch(z):
    return tf.cond(z.real[0] > 0, lambda: bc.conj(z * z), lambda: bc.exp(z))


def loop(z):
    def body(step, w):
        return step + 1, w * z

    return tf.while_loop(lambda step, _: step < 2, body, (0, z), maximum_iterations=2)[1]


def branch_in_a_loop(z):
    def body(step, w):
        return step + 1, tf.cond(step > 0, lambda: w * w, lambda: -w)

    return tf.while_loop(lambda step, _: step < 2, body, (0, z), maximum_iterations=2)[1]


def slope(function):
    """d Re(f) / d Re(z), by a tape around the function."""

    def differentiated(z):
        with tf.GradientTape() as tape:
            tape.watch(z)
            result = function(z).real
        return bc.Pair(*tape.gradient(result, list(z)))

    return differentiated


def slope_in(mode, function, z, order, dynamic=False):
    """TensorFlow cannot hand a loop's or a branch's state out of XLA, so there the tape goes in."""
    function = function if mode == "xla" else in_mode(mode, function, z, dynamic=dynamic)
    for _ in range(order):
        function = slope(function)
    return run("xla" if mode == "xla" else "eager", function, z, dynamic=dynamic)


@modes_in_turn("function", [branch_in_a_loop, loop, branch], TRACED)
def test_two_orders_around_control_flow(mode, function):
    z, exact, power = bc.as_pair(Z), np.array(Z), 3 if function is loop else 2
    for order in (1, 2):
        expected = np.conj(math.perm(power, order) * exact ** (power - order))
        np.testing.assert_array_equal(values(slope_in(mode, function, z, order)), expected)


@pytest.mark.parametrize("mode", TRACED)
def test_the_other_branch_with_an_unknown_length(mode):
    z = -bc.as_pair(Z)
    found = slope_in(mode, branch, z, 1, dynamic=True)
    np.testing.assert_array_equal(bits(found), bits(slope(bc.exp)(z)))


def test_saving_leaves_the_rule_alone():
    statuses = []

    def rule(inputs, incoming):
        statuses.append(tf.__internal__.autograph.control_status_ctx().status.name)
        return incoming

    in_mode("saved_model", lambda x: with_rule(list, rule, [x]), tf.ones(2))
    assert set(statuses) == {"DISABLED"}  # AutoGraph would take seconds over a real one


def test_forward_mode_through_a_loop_in_a_graph():
    @tf.function(autograph=False)
    def tangent(z):
        with tf.autodiff.ForwardAccumulator(z, bc.as_pair([1, 1])) as accumulator:
            result = loop(z)
        return accumulator.jvp(result)

    np.testing.assert_array_equal(values(tangent(bc.as_pair(Z))), 3 * np.array(Z) ** 2)
