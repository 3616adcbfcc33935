"""Attaches a derivative rule to a computation that TensorFlow should not differentiate itself.

TensorFlow differentiates in two ways, and each needs the rule in its own form. A tape or a forward
accumulator is told of it directly. A graph gets a *marker*: an IdentityN op on the results and the
inputs, whose registered gradient is the rule. `tf.custom_gradient` makes a marker too, but its rule
holds on to tensors, and so cannot follow the op into a graph that TensorFlow rebuilds.
"""

import functools
import uuid
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from . import accumulate, internals

Tensors = Sequence[tf.Tensor]
# (inputs, the results' gradients) -> the inputs' gradients
Derivative = Callable[[Tensors, Tensors], Tensors]

_LOST = (
    "tf.vectorized_map, which tape.jacobian uses too, drops the custom gradients of a reloaded "
    "model. Use tf.map_fn or experimental_use_pfor=False, or write the model with bc.port"
)


def with_rule(
    forward: Callable[[Tensors], Tensors],
    rule: Derivative,
    inputs: Tensors,
    to_save: Callable[[Tensors, Tensors], Derivative] | None = None,
    is_differentiable: bool = False,
) -> list[tf.Tensor]:
    """Returns `forward(inputs)`, whose gradient is `rule(inputs, incoming gradients)`.

    The rule must be differentiable itself, and may use only the tensors that it is given. If a
    SavedModel should store another form of it, `to_save(inputs, results)` makes that. Where
    TensorFlow loses the rule, the gradient raises an error, unless `forward` `is_differentiable`.
    """

    def in_graph(*given: tf.Tensor) -> list[tf.Tensor]:
        results = forward(given if is_differentiable else [*map(tf.stop_gradient, given)])
        saved_rule = to_save(given, results) if to_save else rule
        guarded = results if is_differentiable else _guarded(results, given)
        return _marker(guarded, given, rule, saved_rule)

    # Tapes must see nothing but the rule: ForwardAccumulator would give zeros for a marker.
    with internals.stop_recording():
        if tf.executing_eagerly():
            results = [tf.identity(result) for result in forward(inputs)]
        elif internals.in_control_flow():
            # TensorFlow rebuilds a branch or a loop's body to differentiate it, which would cut the
            # saved rule off from its inputs. It leaves a function that they call as it is.
            results = tf.function(in_graph, autograph=False).get_concrete_function(*inputs)(*inputs)
        else:
            results = in_graph(*inputs)
    return _recorded(results, rule, inputs)


def with_cheaper_rule(results: Tensors, rule: Derivative, inputs: Tensors) -> list[tf.Tensor]:
    """As `with_rule`, for results that TensorFlow could differentiate itself, and no tape has seen.

    It does so in a SavedModel and under `tf.vectorized_map`, so the marker needs no guard.
    """
    with internals.stop_recording():
        is_eager = tf.executing_eagerly()
        marked = [*map(tf.identity, results)] if is_eager else _marker(results, inputs, rule, None)
    return _recorded(marked, rule, inputs)


def _recorded(results: list[tf.Tensor], rule: Derivative, inputs: Tensors) -> list[tf.Tensor]:
    internals.record_operation(
        "Bcomplex32Rule", results, list(inputs), lambda *incoming: rule(inputs, _dense(incoming))
    )
    return results


def rule_of(function: Callable[[Tensors], Tensors]) -> Derivative:
    """TensorFlow's own gradient of `function`, as a rule for a faster form of it."""

    def rule(inputs: Tensors, incoming: Tensors) -> Tensors:
        copies = [tf.identity(x) for x in inputs]  # one may be there twice
        with tf.GradientTape() as tape:
            tape.watch([x for x in copies if x.dtype.is_floating])
            results = list(function(copies))
        return tape.gradient(results, copies, list(incoming))

    return rule


def _marker(
    results: Tensors, inputs: Tensors, rule: Derivative, saved_rule: Derivative | None
) -> list[tf.Tensor]:
    """The results, passed through a marker. It sends their gradients to the inputs alone.

    Without a `saved_rule`, it is an identity to a SavedModel and to `tf.vectorized_map`.
    """
    count = len(results)

    def gradient(op: tf.Operation | None, *incoming: tf.Tensor) -> list[tf.Tensor | None]:
        if op is not None:
            return [*[None] * count, *rule(op.inputs[count:], _dense(incoming[:count]))]
        if saved_rule:  # the model is being saved
            return [*[None] * count, *saved_rule(inputs, incoming[:count])]
        return [*incoming[:count], *[None] * len(inputs)]

    with tf.compat.v1.get_default_graph().gradient_override_map({"IdentityN": _register(gradient)}):
        marked = tf.identity_n([*results, *inputs], f"{internals.MARK}_rule")
    marked[0].op.bcomplex32_gradient = gradient  # its only owner, so it is freed with the graph
    batched = saved_rule and functools.partial(_batched_marker, rule, count)
    internals.vectorise_with(marked[0].op, count, batched)
    return marked[:count]


def _guarded(results: Tensors, inputs: Tensors) -> Tensors:
    """Has a copy of the marker that lost its rule raise an error, and not send back zeros."""
    # Joined to the inputs, because TensorFlow skips an op that only integers lead to.
    joined = tf.identity_n([*results, *inputs])[: len(results)]
    guards = [tf.raw_ops.PreventGradient(input=result, message=_LOST) for result in joined]
    for guard in guards:
        internals.vectorise_with(guard.op, 1)
    return guards


def _register(gradient: Callable[..., Any]) -> str:
    """Registers a gradient function for as long as it lives, and returns its name."""
    # Not a counter: a graph from another process could name a different rule of this one.
    name = f"Bcomplex32Rule-{uuid.uuid4().hex}"
    proxy = weakref.proxy(gradient)
    # Not converted, or saving would spend seconds on rewriting the formulas.
    tf.RegisterGradient(name)(tf.autograph.experimental.do_not_convert(lambda *args: proxy(*args)))
    weakref.finalize(gradient, internals.unregister_gradient, name)
    return name


def _batched_marker(
    rule: Derivative, count: int, tensors: Tensors, batched: Sequence[bool]
) -> Tensors:
    """What `tf.vectorized_map` turns a marker into. The `batched` tensors have a new first axis."""
    results, inputs = tensors[:count], tensors[count:]
    places = [place for place, is_batched in enumerate(batched[count:]) if is_batched]

    def batched_rule(inputs: Tensors, incoming: Tensors) -> Tensors:
        def one_row(row: tuple[dict[int, tf.Tensor], Tensors]) -> Tensors:
            own, own_incoming = row
            return rule([own.get(place, x) for place, x in enumerate(inputs)], own_incoming)

        rows = {place: inputs[place] for place in places}, incoming
        gradients = enumerate(tf.vectorized_map(one_row, rows, warn=False))
        # All rows share an input that is not batched, so its gradient is their sum.
        return [g if place in places or g is None else _sum_of_rows(g) for place, g in gradients]

    return [*with_rule(lambda _: results, batched_rule, inputs), *inputs]


def _sum_of_rows(gradient: tf.Tensor) -> tf.Tensor:
    rows = gradient.shape[0] if gradient.shape.rank else None
    wide = tf.float64 if gradient.dtype == tf.float64 else accumulate.running_dtype([rows])
    return tf.cast(tf.reduce_sum(tf.cast(gradient, wide), 0), gradient.dtype)


def _dense(gradients: Tensors) -> list[tf.Tensor]:
    return [tf.convert_to_tensor(gradient) for gradient in gradients]
