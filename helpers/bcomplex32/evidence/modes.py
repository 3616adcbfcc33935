"""The ways that TensorFlow can run a function: eagerly, as a graph, compiled, or reloaded."""

import functools
import math
import tempfile
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

MODES = ("eager", "graph", "xla", "saved_model")


def in_mode(
    function: Callable[..., Any],
    mode: str,
    signature: Sequence[Any] | None = None,
    autograph: bool = False,
) -> Any:
    """`function` as it runs in one of `MODES`. It takes its arguments by position.

    A SavedModel needs the `signature`, as `specs_like` makes it.
    """
    if mode == "eager":
        return function
    # The lambda hides default arguments. The partial keeps TensorFlow from taking all these lambdas
    # for one function that is traced too often.
    positional = functools.partial(lambda *args: function(*args))
    traced = tf.function(positional, signature, autograph, jit_compile=mode == "xla")
    if mode != "saved_model":
        return traced
    model = reloaded(traced.get_concrete_function())
    return lambda *args: model.call(*args)


def compiled(function: Callable[..., Any]) -> Any:
    """`function` under XLA."""
    return in_mode(function, "xla")


def specs_like(arguments: Sequence[Any], dynamic: bool = False) -> list[Any]:
    """The signature of these arguments, with their shapes or with any lengths at their ranks."""

    def spec(tensor: tf.Tensor) -> tf.TensorSpec:
        return tf.TensorSpec([None] * tensor.shape.rank if dynamic else tensor.shape, tensor.dtype)

    return tf.nest.map_structure(spec, list(arguments))


def save(concrete: Any, folder: str, serve: bool = False) -> None:
    """Saves a concrete function as a model's `call`, and with `serve` as its serving signature."""
    module = tf.Module()
    module.call, module.held = concrete, list(concrete.variables)
    tf.saved_model.save(module, folder, signatures=concrete if serve else {})


def reloaded(concrete: Any, serve: bool = False) -> Any:
    """The model that `save` writes, loaded again."""
    with tempfile.TemporaryDirectory() as folder:
        save(concrete, folder, serve)
        return tf.saved_model.load(folder)


def bytes_of(tensors: Any) -> int:
    """What the elements of a tensor, a Pair or any nest of tensors and weights take up."""
    return sum(math.prod(x.shape) * tf.as_dtype(x.dtype).size for x in tf.nest.flatten(tensors))
