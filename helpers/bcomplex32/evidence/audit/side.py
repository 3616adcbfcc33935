"""The user's function with its arguments, run forward and backward in each mode."""

import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
import tensorflow as tf

from ..._core.convert import checked_pair, is_tensor
from ..._core.precision import widen
from ..._porting.tracing.func_graphs import is_inexact
from ...pair import Pair, is_pair
from ..modes import in_mode, reloaded
from ..numerics.reference import components
from ..records import RequestError
from .inputs import Call

# By name, the tensors that hold each value: a Pair's two planes, or one tensor of any dtype.
Values = dict[str, list[tf.Tensor]]
Variables = dict[str, list[tf.Variable]]  # likewise
Forward = Callable[[Values], Values]
Arrays = dict[str, list[np.ndarray]]


class Results(NamedTuple):
    outputs: Values
    gradients: Values  # an input or a variable that no gradient reaches is left out

    def arrays(self) -> Arrays:
        """Both on the host, under the names that the findings use."""
        return {name: on_host(parts) for name, parts in (self.outputs | self.gradients).items()}


@dataclass(eq=False)
class Side:
    """`weights` flow back into the outputs. With none, it runs forward only."""

    who: str  # port or reference
    call: Call
    arguments: Values
    weights: Values = field(default_factory=dict)
    variables: Variables = field(default_factory=dict)
    output_bytes: int = 0

    def __post_init__(self) -> None:
        self._functions: dict[str, Any] = {}

    def forward(self, arguments: Values) -> Values:
        """Calls the function, and names the leaves of what it returns."""
        given = {k: Pair(*parts) if parts[1:] else parts[0] for k, parts in arguments.items()}
        return dict(_leaves("output", self.call(given)))

    def on(self, arguments: Values, seed: int) -> "Side":
        """The same function on other arguments, with weights that fit its outputs there."""
        outputs = self.forward(arguments)
        weights = self.weights and seeded_weights(outputs, seed)
        return replace(self, arguments=arguments, weights=weights)

    @functools.cached_property
    def eager(self) -> Results:
        """Forward and backward in eager mode."""
        return _step(self.forward, self.variables, self.arguments, self.weights)

    def run(self, mode: str) -> Results:
        """Forward and backward in graph, xla or saved_model mode."""
        if mode == "saved_model":
            return self._reloaded_step()(self.arguments, self.weights)
        return self.traced(mode)(self.arguments, self.weights)

    def traced(self, mode: str) -> Any:
        """A tf.function of the arguments and the weights, in graph or xla mode."""
        if mode not in self._functions:
            step = functools.partial(_step, self.forward, self.variables)
            try:  # AutoGraph takes seconds to rewrite all that the function calls, and few need it
                function = in_mode(step, mode)
                function.get_concrete_function(self.arguments, self.weights)
            except tf.errors.OperatorNotAllowedInGraphError:
                function = in_mode(step, mode, autograph=True)
                function.get_concrete_function(self.arguments, self.weights)
            self._functions[mode] = function
        return self._functions[mode]

    def graph(self, mode: str) -> Any:
        """The graph of the forward and the backward pass."""
        return self.traced(mode).get_concrete_function(self.arguments, self.weights).graph

    def _reloaded_step(self) -> Any:
        """Saves the forward pass alone, so that gradients flow through the model as reloaded."""
        concrete = (
            replace(self, weights={}).traced("graph").get_concrete_function(self.arguments, {})
        )
        model = reloaded(concrete)
        copies = dict(zip(map(id, concrete.variables), model.held, strict=True))
        variables = tf.nest.map_structure(lambda x: copies.get(id(x), x), self.variables)
        step = functools.partial(_step, lambda x: model.call(x, {}).outputs, variables)
        return in_mode(step, "graph")


def seeded_weights(outputs: Values, seed: int) -> Values:
    """A random direction for each output, in bfloat16 so that port and reference get the same."""
    rng = np.random.default_rng([seed, 1])  # not the stream that seeded the inputs
    weights = {}
    for name, parts in outputs.items():
        if is_inexact(parts[0]):
            count = 2 if parts[0].dtype.is_complex else len(parts)
            shape = (count, *parts[0].shape)
            is_loss = shape == (1,)
            drawn = np.ones(1) if is_loss else rng.standard_normal(shape, np.float32)
            rounded = drawn.astype(ml_dtypes.bfloat16)
            weights[name] = [tf.constant(rounded[part, ...]) for part in range(count)]
    return weights


def on_host(parts: list[tf.Tensor]) -> list[np.ndarray]:
    """A value as one real array, or as a real and an imaginary one."""
    # This spares the copy that `.numpy()` makes, but for a scalar: a bfloat16 one would raise.
    arrays = [np.asarray(part if part.ndim else part.numpy()) for part in parts]
    return components(arrays[0]) if len(arrays) == 1 else arrays


def _leaves(name: str, value: Any) -> Iterator[tuple[str, list[tf.Tensor]]]:
    if hasattr(value, "_fields") and is_pair(value):
        # In a graph the check would add ops to the program that is being judged.
        yield name, list(checked_pair(value, name) if tf.executing_eagerly() else value)
    elif isinstance(value, Mapping):
        for key in sorted(value, key=str):
            yield from _leaves(f"{name}[{key!r}]", value[key])
    elif isinstance(value, list | tuple):
        for place, item in enumerate(value):
            yield from _leaves(f"{name}[{place}]", item)
    elif is_tensor(value) or isinstance(value, np.ndarray | np.number | int | float | complex):
        tensor = tf.convert_to_tensor(value)
        if tensor.dtype != tf.string:
            yield name, [tensor]
    elif not isinstance(value, str | None):
        raise RequestError(
            f"{name} has type {type(value).__name__}: return Pairs, tensors, or a nest of them"
        )


def _targets(outputs: Values, weights: Values) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
    targets, incoming = [], []
    for name, given in weights.items():
        parts = outputs[name]
        if is_inexact(parts[0]):
            if len(given) > len(parts):
                given = [tf.complex(*map(widen, given))]
            elif len(given) < len(parts):
                given = [given[0], tf.zeros_like(given[0])]
            targets += parts
            incoming += [_fitted(g, part) for g, part in zip(given, parts, strict=True)]
    return targets, incoming


def _fitted(weights: tf.Tensor, output: tf.Tensor) -> tf.Tensor:
    """For XLA, a size that depends on the values, such as a mask's, differs from any fixed one."""
    weights = tf.cast(weights, output.dtype)
    if output.shape.is_fully_defined():
        return weights
    places = tf.range(tf.size(output))
    return tf.reshape(tf.gather(tf.reshape(weights, [-1]), places), tf.shape(output))


def _step(forward: Forward, variables: Variables, arguments: Values, weights: Values) -> Results:
    sources = {name: x for name, x in (arguments | variables).items() if is_inexact(x[0])}
    if not weights or not sources:
        return Results(forward(arguments), {})
    if tf.executing_eagerly():
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(sources)
            outputs = forward(arguments)
        differentiate = tape.gradient
    else:  # unlike a tape, this names each op after the forward op that it differentiates
        outputs, differentiate = forward(arguments), tf.gradients
    targets, incoming = _targets(outputs, weights)
    found = differentiate(targets, tf.nest.flatten(sources), incoming)
    gradients = {
        f"gradient of {name}": [
            tf.zeros_like(part) if gradient is None else tf.convert_to_tensor(gradient)
            for part, gradient in zip(sources[name], parts, strict=True)
        ]
        for name, parts in tf.nest.pack_sequence_as(sources, found).items()
        if any(gradient is not None for gradient in parts)
    }
    return Results(outputs, gradients)
