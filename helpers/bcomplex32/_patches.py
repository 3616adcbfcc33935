"""What the import replaces in TensorFlow and Keras, where they offer no protocol.

Each wrapper passes a call that involves no Pair on unchanged. Most are needed because `z[0]` is the
first row, where the original reads a tuple by position. docs/development.md lists them.
"""

import functools
import sys
from collections.abc import Callable
from dataclasses import replace
from itertools import product
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import tensorflow as tf
from keras.src.models import cloning, functional
from tensorflow.python.distribute import distribute_utils
from tensorflow.python.eager import forwardprop_util, record
from tensorflow.python.eager.polymorphic_function.concrete_function import ConcreteFunction
from tensorflow.python.ops.gradients_util import POSSIBLE_GRADIENT_TYPES_HIGHER_ORDER
from tensorflow.python.saved_model import save

from . import refusals
from ._core.internals import MARK
from ._core.saved_products import widen_products
from ._core.target import Target, holding
from ._core.uses import captured_in_float32, is_used_often
from ._porting.tracing.keras_state import is_loading, mapped, note_loss, pairs_restored
from ._porting.wrappers.function import Options, is_inside_a_port, ported_function
from ._porting.wrappers.keras_views import ported_layer
from ._protocols import OPERATORS
from .pair import Pair, holds_pair, is_named_pair, is_plane

Original = Callable[..., Any]

# Keras's layers that only pass their inputs on, to other code or to the next layer.
_PASS_ON = ("Identity", "Lambda", "Pipeline", "TFSMLayer")


def install() -> None:
    """Called once, when the package is imported."""
    _wrap(distribute_utils, "regroup", _regroup)
    _wrap(tf.distribute.Strategy, "gather", _gather)
    _wrap(ConcreteFunction, "_select_forward_and_backward_functions", _tapes_first)
    _wrap(ConcreteFunction, "_call_flat", _call_as_one_use)
    _wrap(save, "_build_meta_graph", _save_for_any_device)
    tf.Tensor.__array_function__ = tf.Variable.__array_function__ = _array_function
    for name in {"keras", "tf_keras"} & set(sys.modules):  # TensorFlow loads the one that it uses
        _install_in(sys.modules[name])


def _install_in(keras: ModuleType) -> None:
    _wrap(keras.layers.Layer, "__call__", functools.partial(_call_layer, keras))
    _wrap(keras.Model, "compute_loss", _compute_loss)
    unpack = keras.utils.unpack_x_y_sample_weight
    for home in {sys.modules[unpack.__module__], keras.utils, tf.keras.utils}:
        _wrap(home, unpack.__name__, _unpack_batch)
    if keras.__name__ == "keras":  # tf-keras uses TensorFlow's variables
        _wrap(keras.layers.Layer, "add_loss", _add_loss)
        _wrap(functional, "functional_from_config", _load_functional)
        for name in "_clone_sequential_model", "_clone_functional_model":
            _wrap(cloning, name, _clone)
        keras.Layer.losses = property(functools.partial(_losses_once, keras.Layer.losses.fget))
        keras.Variable.__array_function__ = _array_function
        for owner, operator in product([keras.Variable, keras.KerasTensor], OPERATORS):
            _wrap(owner, f"__{operator}__", _defer_to_pair)


def _wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Has `owner.name(...)` call `wrapper(original, ...)`."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    setattr(owner, name, wrapped)


def _regroup(regroup: Original, values: Any, *args: Any, **kwargs: Any) -> Any:
    """Merges the replicas' Pairs plane by plane."""
    if isinstance(values[0], Pair):
        return Pair(*regroup([tuple(z) for z in values], *args, **kwargs))
    return regroup(values, *args, **kwargs)


def _gather(gather: Original, strategy: tf.distribute.Strategy, value: Any, axis: Any) -> Any:
    """Given a tuple, the original returns the first replica's part alone."""
    if holds_pair(value) and strategy.num_replicas_in_sync > 1:
        raise refusals.AS_GATHERED.error()
    return gather(strategy, value, axis)


def _call_layer(keras: Any, call: Original, layer: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Keras's own layers would read a Pair as two real inputs, or drop its second plane."""
    if hasattr(type(layer).call, "porting"):
        args, kwargs = pairs_restored((args, kwargs))
    if holds_pair([*args, *kwargs.values()]) and not _takes_pairs(keras, layer, args[:1]):
        raise refusals.IN_STOCK_LAYER.error()
    return call(layer, *args, **kwargs)


def _takes_pairs(keras: Any, layer: Any, inputs: Any) -> bool:
    if getattr(layer, "takes_pairs", False):
        return True
    if not type(layer).call.__module__.startswith(f"{keras.__name__}."):
        return True  # the user's own code
    if isinstance(layer, keras.Model):
        if declared := getattr(layer, "inputs", None):
            return len(tf.nest.flatten(inputs)) <= len(declared)
        return all(_takes_pairs(keras, first, inputs) for first in layer.layers[:1])
    return any(cls.__name__ in _PASS_ON for cls in type(layer).__mro__)


def _compute_loss(
    compute_loss: Original,
    model: Any,
    x: Any = None,
    y: Any = None,
    y_pred: Any = None,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """A compiled loss would be given the first two rows of a Pair, one after the other."""
    if holds_pair(y_pred) and model.loss is not None:
        raise refusals.IN_KERAS_LOSS.error()
    return compute_loss(model, x, y, y_pred, *args, **kwargs)


def _add_loss(add_loss: Original, layer: Any, loss: Any) -> Any:
    """A loss that is added inside `bc.port` must be brought out of its trace."""
    note_loss(layer)
    return add_loss(layer, loss)


def _losses_once(losses_of: Original, layer: Any) -> list[Any]:
    """A port and its original share their losses, which count once in a layer that holds both."""
    losses, seen = losses_of(layer), set()
    for part in [] if layer._losses_override else layer._flatten_layers():
        if id(vars(part)) in seen:
            for loss in part._get_own_losses():
                del losses[[*map(id, losses)].index(id(loss))]
        seen.add(id(vars(part)))
    return losses


def _load_functional(load: Original, *args: Any, **kwargs: Any) -> Any:
    with holding(is_loading, True):
        return load(*args, **kwargs)


def _clone(clone: Original, model: Any, *args: Any, **kwargs: Any) -> Any:
    """A port's clone is a port of its original's clone."""
    if not hasattr(model, "porting"):
        return clone(model, *args, **kwargs)
    ported = ported_layer(clone(model.original, *args, **kwargs), model.porting.options)
    if model.compiled:
        ported.compile_from_config(model.get_compile_config())
    return ported


def _array_function(_: Any, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
    """Where NumPy takes a sequence of arrays, it asks a Pair's planes and never the Pair."""
    if holds_pair((args, kwargs)):
        args, kwargs = mapped(is_named_pair, Pair.numpy, (args, kwargs))
    others = [kind for kind in types if kind.__array_function__ is not _array_function]
    for x in tf.nest.flatten((args, kwargs)) if set(others) - {np.ndarray} else []:
        if type(x) in others and type(x) is not np.ndarray:  # another library's, which has the say
            return x.__array_function__(function, others, args, kwargs)
    return function._implementation(*args, **kwargs)


def _save_for_any_device(build: Original, *args: Any, **kwargs: Any) -> Any:
    """TensorFlow traces each `tf.function` again to save it, but not a concrete function."""
    built = build(*args, **kwargs)
    if replace(Target.current(), saved=True).cuts_products:
        widen_products(built[0].graph_def)
    return built


def _unpack_batch(unpack: Original, data: Any) -> Any:
    """A batch that is one Pair is `x`, and not `(x, y)`."""
    return unpack((data,) if isinstance(data, Pair) else data)


def _defer_to_pair(operator: Original, tensor: Any, other: Any) -> Any:
    """Keras raises at an unknown operand, so Python would never ask the Pair."""
    return NotImplemented if isinstance(other, Pair) else operator(tensor, other)


def _call_as_one_use(
    call: Original, function: Any, tensor_inputs: Any, captured_inputs: Any
) -> Any:
    """TensorFlow would add up a plane's gradients from many calls in bfloat16."""
    graph = function.graph
    if record.could_possibly_record() or not tf.executing_eagerly():
        if holds_pair(graph.structured_input_signature):
            tensor_inputs = [*map(captured_in_float32, tensor_inputs)]
        is_gradient = graph.name.startswith("__backward")  # it captures another graph's tensors
        if any(map(is_plane, captured_inputs)) and not is_gradient and _uses_pairs(graph):
            captured_inputs = [*map(captured_in_float32, captured_inputs)]
        handles = [x.handle for x in graph.variables if x.dtype == tf.bfloat16]
        is_shared = handles and not is_gradient and not is_inside_a_port() and _uses_pairs(graph)
        if is_shared and any([*map(is_used_often, handles)]):
            # A port reads such variables before the call, where their gradients can be widened.
            options = Options(frozenset(node.op for node in _nodes(graph)), results="complex64")
            ported = ported_function(lambda *x: call(function, [*x], captured_inputs), options)
            return ported(*tensor_inputs)
    return call(function, tensor_inputs, captured_inputs)


def _tapes_first(select: Original, function: Any, args: Any, order: int, eagerly: bool) -> Any:
    """Lets a tape differentiate a `ForwardAccumulator`'s tangent through a `tf.function` call.

    TensorFlow computes that tangent before the tape has seen the call, so the second derivative is
    silently zero. This records the call on the tapes first.
    """
    if not (
        order == POSSIBLE_GRADIENT_TYPES_HIGHER_ORDER
        and forwardprop_util.pack_tangents(args).tangents
        and _uses_pairs(function.graph)
    ):
        return select(function, args, order, eagerly)
    call = select(function, args, order, False)  # so that the call computes no tangents
    traced = call._functions

    def record_call(outputs: Any) -> None:
        backward, seen = traced._wrap_backward_function(
            traced._forward_graph, traced._backward, outputs
        )
        record.record_operation_backprop_only("Call", seen, args, backward)
        record.record_operation_forwardprop_only("Call", seen, args, backward, None)

    return SimpleNamespace(forward=call.forward, record=record_call)


def _uses_pairs(graph: Any) -> bool:
    """Whether a function takes or returns a Pair, or holds an op that this package named."""
    if not hasattr(graph, "bcomplex32_uses_pairs"):
        ends = [graph.structured_input_signature, graph.structured_outputs]
        graph.bcomplex32_uses_pairs = holds_pair(ends) or any(MARK in x.name for x in _nodes(graph))
    return graph.bcomplex32_uses_pairs


def _nodes(graph: Any) -> list[Any]:
    definition = graph.as_graph_def()
    bodies = [definition.node, *(function.node_def for function in definition.library.function)]
    return [node for body in bodies for node in body]
