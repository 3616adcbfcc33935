"""Attaches a derivative rule to a computation that TensorFlow should not differentiate itself.

A tape or a forward accumulator is told of the rule directly. A graph gets a *marker*: an IdentityN
op on the results and the inputs, whose registered gradient is the rule.
"""

import functools
import uuid
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from . import accumulate, internals

Tensors = Sequence[tf.Tensor]
Forward = Callable[[Tensors], Tensors]
Rule = Callable[[Tensors, Tensors], Tensors]

_LOST = (
    "tf.vectorized_map, which tape.jacobian uses too, drops the custom gradients of a reloaded "
    "model. Use tf.map_fn or experimental_use_pfor=False, or write the model with bc.port"
)


class NestedRule(ABC):
    """A rule whose own gradient is again a rule. It must be hashable."""

    @abstractmethod
    def compute(self, tensors: Tensors) -> Tensors:
        """The inputs' gradients, from the inputs followed by the incoming gradients."""

    @abstractmethod
    def derivative(self, count: int) -> "NestedRule":
        """The rule of `compute` on `count` tensors."""

    @abstractmethod
    def plain(self) -> Rule | None:
        """This rule in differentiable ops. If that is too slow, None, and the next one has it."""

    def __call__(self, inputs: Tensors, incoming: Tensors) -> Tensors:
        tensors = [*inputs, *incoming]
        return with_rule(self.compute, self.derivative(len(tensors)), tensors)


def with_rule(forward: Forward, rule: Rule, inputs: Tensors) -> list[tf.Tensor]:
    """Returns `forward(inputs)`, whose gradient is `rule(inputs, incoming gradients)`.

    The rule is a NestedRule or consists of differentiable ops. It may use only the tensors given.
    """

    def marked(*given: tf.Tensor) -> list[tf.Tensor]:
        return _marked(forward([tf.stop_gradient(tensor) for tensor in given]), rule, given)

    # Inside a graph, ForwardAccumulator would record the marker without its rule and give silent
    # zeros. So tapes and accumulators are shown the rule and nothing else.
    with internals.stop_recording():
        if tf.executing_eagerly():
            outputs = [tf.identity(output) for output in forward(inputs)]
        elif internals.in_control_flow():
            # A saved rule holds on to tensors of its graph. TensorFlow rebuilds a branch or a loop
            # body to differentiate it, but leaves a function that it calls as it is.
            outputs = tf.function(marked, autograph=False).get_concrete_function(*inputs)(*inputs)
        else:
            outputs = marked(*inputs)
    internals.record_operation(
        "Bcomplex32Rule", outputs, list(inputs), lambda *incoming: rule(inputs, _dense(incoming))
    )
    return outputs


def _dense(gradients: Tensors) -> list[tf.Tensor]:
    return [tf.convert_to_tensor(gradient) for gradient in gradients]


def _marked(outputs: Tensors, rule: Rule, inputs: Tensors) -> list[tf.Tensor]:
    """As `tf.custom_gradient`, whose rule cannot follow its op into a rebuilt graph."""
    count = len(outputs)
    saved_rule = _saveable(rule, inputs, outputs) if isinstance(rule, NestedRule) else rule

    def gradient(op: tf.Operation | None, *incoming: tf.Tensor) -> list[tf.Tensor | None]:
        if op is None:  # the model is being saved
            return [*[None] * count, *saved_rule(inputs, incoming[:count])]
        return [*[None] * count, *rule(op.inputs[count:], _dense(incoming[:count]))]

    # A copy of the marker that lacks the rule would send back zeros. These make it raise an error.
    # They are joined to the inputs, because TensorFlow skips an op that only integers lead to.
    joined = tf.identity_n([*outputs, *inputs])[:count]
    guarded = [tf.raw_ops.PreventGradient(input=output, message=_LOST) for output in joined]
    with tf.compat.v1.get_default_graph().gradient_override_map({"IdentityN": _register(gradient)}):
        results = tf.identity_n([*guarded, *inputs], f"{internals.MARK}_rule")
    results[0].op.bcomplex32_gradient = gradient  # its only owner, so it is freed with the graph
    for guard in guarded:
        internals.vectorise_with(guard.op, 1, lambda tensors, _: tensors)
    internals.vectorise_with(results[0].op, count, functools.partial(_vectorised, rule, count))
    return results[:count]


def _register(gradient: Callable[..., Any]) -> str:
    """Registers a gradient function for as long as it lives, and returns its name."""
    # Not a counter: a graph from another process could name a different rule of this one.
    name = f"Bcomplex32Rule-{uuid.uuid4().hex}"
    proxy = weakref.proxy(gradient)
    # Not converted, or saving would spend seconds on rewriting the formulas.
    tf.RegisterGradient(name)(tf.autograph.experimental.do_not_convert(lambda *args: proxy(*args)))
    weakref.finalize(gradient, internals.unregister_gradient, name)
    return name


def _saveable(rule: NestedRule, inputs: Tensors, outputs: Tensors) -> Rule:
    """The form of `rule` that keeps its own rule in a SavedModel.

    Saving stores the rules of the markers in the model's functions, but not of those that these
    rules create. So the second marker is a function, which joins the graph now and is called later.
    """
    if plain := rule.plain():
        return plain
    dtypes = tuple(tensor.dtype for tensor in (*inputs, *outputs))
    marker = _marker_function(rule.derivative(len(dtypes)), len(inputs), dtypes)
    marker.add_to_graph()

    def saved(inputs: Tensors, incoming: Tensors) -> Tensors:
        tensors = [*inputs, *incoming]
        return marker(*rule.compute([tf.stop_gradient(tensor) for tensor in tensors]), *tensors)

    return saved


@functools.lru_cache(maxsize=256)
def _marker_function(last: NestedRule, count: int, dtypes: tuple[tf.DType, ...]) -> Any:
    """A function that marks `count` results with the rule `last`. Their inputs follow them."""
    rule = last.plain() or last

    def mark(*tensors: tf.Tensor) -> list[tf.Tensor]:
        return _marked(tensors[:count], rule, tensors[count:])

    specs = [tf.TensorSpec(None, dtype) for dtype in (*dtypes[:count], *dtypes)]
    with tf.init_scope():
        return tf.function(mark, autograph=False).get_concrete_function(*specs)


def _vectorised(rule: Rule, count: int, tensors: Tensors, batched: Sequence[bool]) -> Tensors:
    """What `tf.vectorized_map` turns a marker into. The `batched` tensors have a new first axis."""
    inputs, batched = tensors[count:], batched[count:]

    def batched_rule(inputs: Tensors, incoming: Tensors) -> Tensors:
        def one(rows: Tensors) -> Tensors:
            own = iter(rows[count:])
            given = [next(own) if b else x for x, b in zip(inputs, batched, strict=True)]
            return rule(given, rows[:count])

        rows = [*incoming, *(x for x, b in zip(inputs, batched, strict=True) if b)]
        gradients = tf.vectorized_map(one, rows, warn=False)
        return [
            g if b or g is None else _sum_of_rows(g)
            for g, b in zip(gradients, batched, strict=True)
        ]

    return [*with_rule(lambda _: tensors[:count], batched_rule, inputs), *inputs]


def _sum_of_rows(gradient: tf.Tensor) -> tf.Tensor:
    rows = gradient.shape[0] if gradient.shape.rank else None
    wide = tf.float64 if gradient.dtype == tf.float64 else accumulate.running_dtype([rows])
    return tf.cast(tf.reduce_sum(tf.cast(gradient, wide), 0), gradient.dtype)
