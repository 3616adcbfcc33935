"""The private names with which `bc.port` traces, reads and builds function graphs."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.autograph.core import ag_ctx
from tensorflow.python.eager import context, execute, forwardprop_util, lift_to_graph
from tensorflow.python.eager.polymorphic_function import autograph_util
from tensorflow.python.framework import func_graph, ops, random_seed
from tensorflow.python.ops import resource_variable_ops

from ..._core import internals

# A graph numbers the random ops that have no seed of their own. An eager trace starts here.
_FIRST_NUMBER = 2**30 + 12345

FuncGraph = func_graph.FuncGraph
AutoTrackable = tf.__internal__.tracking.AutoTrackable  # a tf.Module, or a reloaded model
watch_variable = resource_variable_ops.variable_accessed


class _Trace(func_graph.FuncGraph):
    """The graph of one call of a ported function, which no later call uses."""


class _InheritedSeed(int):
    """Tells the caller's seed from an equal one that the function sets."""


def traced(function: Callable[..., Any], specs: Sequence[tf.TensorSpec]) -> Any:
    """The function's graph. Unlike `tf.function`, this runs it exactly once."""
    graph, outer = _Trace("ported"), tf.compat.v1.get_default_graph()
    numbers, is_eager = random_seed._graph_to_seed_dict, tf.executing_eagerly()
    numbers[graph] = _FIRST_NUMBER if is_eager else numbers.get(outer, 0)
    graph.seed = None if graph.seed is None else _InheritedSeed(graph.seed)

    def call(*placeholders: tf.Tensor) -> Any:
        with tf.variable_creator_scope(_create_at_once):
            return function(*placeholders)

    func_graph.func_graph_from_py_func(graph.name, call, (), {}, specs, graph)
    if not is_eager:
        numbers[outer] = numbers[graph]
    if not isinstance(graph.seed, _InheritedSeed | None):
        tf.random.set_seed(graph.seed)
    return graph


def _create_at_once(create: Callable[..., Any], initial_value: Any = None, **options: Any) -> Any:
    """A variable outlives the trace, so its initial value is computed outside it."""

    def lifted() -> tf.Tensor:
        graph = tf.compat.v1.get_default_graph()
        return lift_to_graph.lift_to_graph([initial_value], graph)[initial_value]

    with tf.init_scope():
        is_symbolic = tf.is_symbolic_tensor(initial_value)
        value = tf.function(lifted, autograph=False)() if is_symbolic else initial_value
        return create(initial_value=value, **options)


def with_autograph(function: Callable[..., Any]) -> Callable[..., Any]:
    """Converts the function's `if` and `for` statements, also where Keras has turned that off."""

    def converted(*args: Any, **kwargs: Any) -> Any:
        with ag_ctx.ControlStatusCtx(ag_ctx.Status.ENABLED):
            return autograph_util.py_func_from_autograph(functools.partial(function))(
                *args, **kwargs
            )

    return converted


def structured_outputs(graph: Any, values: Sequence[Any]) -> Any:
    """What the traced function returned, with these values in place of the graph's outputs."""
    remaining = iter(values)
    leaves = func_graph.flatten(graph.structured_outputs)
    given = [None if leaf is None else next(remaining) for leaf in leaves]
    return func_graph.pack_sequence_as(graph.structured_outputs, given)


def captures(graph: Any) -> list[tf.Tensor]:
    """The tensors that a graph closes over, in the order of its inputs."""
    deferred = [closure() for closure in graph.deferred_external_captures]
    return graph.external_captures + tf.nest.flatten(deferred, expand_composites=True)


def now_and_on_each_call(action: Callable[[], Any]) -> None:
    """Also runs `action` before each call of the function being traced, and of its callers."""

    def capture_nothing() -> list[tf.Tensor]:
        action()
        graph = _around_control_flow(tf.compat.v1.get_default_graph())
        if isinstance(graph, func_graph.FuncGraph) and not tf.executing_eagerly():
            graph.function_captures.add_or_replace(action, capture_nothing, [], is_by_ref=True)
        return []

    capture_nothing()


def is_own_constant(tensor: tf.Tensor) -> bool:
    """A constant that was captured does not count, since a tape may be watching it."""
    return tensor.op.type == "Const" and all(tensor is not x for x in tensor.graph.inputs)


def function_graph(op: tf.Operation, function: Any) -> Any:
    """The graph of a function that one of the op's attributes names."""
    graph = op.graph
    while (found := graph._get_function(function.name)) is None:
        graph = graph.outer_graph
    return found.graph


def function_graphs(op: tf.Operation) -> list[Any]:
    """A loop's condition and body, the branches in their order, or the function of a call."""
    named = [op.get_attr(a.name) for a in op.op_def.attr if a.type in ("func", "list(func)")]
    return [function_graph(op, function) for function in tf.nest.flatten(named) if function.name]


def carried(body: Any) -> list[int]:
    """The places of the values that a loop's body changes."""

    def source(tensor: tf.Tensor) -> tf.Tensor:
        return source(tensor.op.inputs[0]) if tensor.op.type == "Identity" else tensor

    return [place for place, x in enumerate(body.inputs) if source(body.outputs[place]) is not x]


def must_compile(call: tf.Operation) -> bool:
    """Whether the op calls a function with `jit_compile=True`."""
    return call.node_def.attr["_XlaMustCompile"].b


def take_custom_gradient(op: tf.Operation) -> Any:
    """The function that takes the place of the op's usual gradient, or None.

    TensorFlow's registry would keep that of `tf.custom_gradient` for ever, and the trace with it.
    """
    try:
        name = op.get_attr("_gradient_op_type").decode()
    except ValueError:
        return None
    function, graph = ops.get_gradient_function(op), _around_control_flow(op.graph)
    if isinstance(graph, _Trace) and name.startswith("CustomGradient-"):
        ops.gradient_registry._registry.pop(name)
    return function


def only_recomputes(gradient: Callable[..., Any]) -> bool:
    """Whether a registered gradient function is that of `tf.recompute_grad`."""
    for name in "tape_grad_fn", "grad_fn":
        gradient = inspect.getclosurevars(gradient).nonlocals.get(name, gradient)
    return getattr(gradient, "__qualname__", "").startswith("recompute_grad.")


def copy_op(
    op: tf.Operation, inputs: Sequence[tf.Tensor], dtype_for: Callable[[tf.DType], tf.DType]
) -> tuple[list[tf.Tensor], tf.Operation | None]:
    """Runs the op on other inputs, or adds it to the current graph. Returns its outputs and it.

    The tapes see it, as they see the ops of TensorFlow's own functions.
    """
    attributes = dict(_attributes(op))
    for name in op.bcomplex32_dtypes:
        given = attributes[name]
        attributes[name] = [*map(dtype_for, given)] if isinstance(given, list) else dtype_for(given)
    if not tf.executing_eagerly():
        protos = {k: v for k, v in op.node_def.attr.items() if not k.startswith("_")}
        for name in op.bcomplex32_dtypes:
            if isinstance(given := attributes[name], list):
                protos[name].list.type[:] = [dtype.as_datatype_enum for dtype in given]
            else:
                protos[name].type = given.as_datatype_enum
        graph = tf.compat.v1.get_default_graph()
        made = graph._create_op_internal(op.type, list(inputs), attrs=protos, name=op.type)
        inputs, outputs = made.inputs, made.outputs
    elif op.type == "Const":
        return [tf.constant(tf.make_ndarray(attributes["value"]), attributes["dtype"])], None
    else:
        if "seed2" in attributes and _has_numbered_seed(op):
            attributes["seed2"] = tf.compat.v1.get_seed(None)[1]
        kind, count = op.type.encode(), len(op.outputs)
        outputs = execute.execute(kind, count, [*inputs], _listed(attributes), context.context())
        outputs, made = outputs or [], None
    # As in `tf.stop_gradient`: a tape that saw it would ask the ops after it for their gradients.
    if inputs and outputs and op.type != "StopGradient" and internals.is_recording():
        tf.__internal__.record_gradient(op.type, list(inputs), _listed(attributes), list(outputs))
    return list(outputs), made


def _attributes(op: tf.Operation) -> dict[str, Any]:
    """They are read once, because an eager loop copies an op on each turn."""
    if not hasattr(op, "bcomplex32_attributes"):
        kinds = {a.name: a.type for a in op.op_def.attr}
        op.bcomplex32_dtypes = [name for name, kind in kinds.items() if "type" in kind]
        values = op.bcomplex32_attributes = {name: op.get_attr(name) for name in kinds}
        for name in (name for name, kind in kinds.items() if "shape" in kind):
            values[name] = tf.nest.map_structure(tf.TensorShape, values[name])
    return op.bcomplex32_attributes


def _listed(attributes: Mapping[str, Any]) -> tuple[Any, ...]:
    return tuple(item for both in attributes.items() for item in both)


def _has_numbered_seed(op: tf.Operation) -> bool:
    """Whether an eager trace gave the random op a seed, where eager mode would draw one."""
    trace = _around_control_flow(op.graph)
    first = _FIRST_NUMBER if op.graph is trace else 0
    end = random_seed._graph_to_seed_dict.get(op.graph, 0)
    return isinstance(trace, _Trace) and first <= op.get_attr("seed2") < end


def _around_control_flow(graph: Any) -> Any:
    while getattr(graph, "is_control_flow_graph", False):
        graph = graph.outer_graph
    return graph


def forget_captures(graph: Any) -> None:
    """A graph is a cycle, which would keep the user's tensors until Python next collects them."""
    if isinstance(_around_control_flow(graph), _Trace):
        graph._function_captures = type(graph.function_captures)()


@contextlib.contextmanager
def in_place_of(op: tf.Operation) -> Iterator[None]:
    """New ops get the op's device and name, and remember it for `origin_of`."""
    with tf.device(op.device) if op.device else contextlib.nullcontext():
        if tf.executing_eagerly():
            yield
        else:
            with tf.name_scope(op.name), tf.compat.v1.get_default_graph()._original_op(op):
                yield


def origin_of(op: tf.Operation) -> tf.Operation:
    """The user's op that this one was built in place of, or else the op itself."""
    return origin_of(op._original_op) if getattr(op, "_original_op", None) else op


def is_in_forward_mode() -> bool:
    """Whether a ForwardAccumulator is active."""
    return bool(forwardprop_util.pack_tangents([]).indices)


def is_inexact(tensor: tf.Tensor) -> bool:
    return tensor.dtype.is_floating or tensor.dtype.is_complex


def lacks_gradient(op: tf.Operation) -> bool:
    """Whether TensorFlow raises an error when a gradient reaches the op."""
    is_known = op.type in ops.gradient_registry._registry
    return not is_known and bool(op.inputs) and any(map(is_inexact, op.outputs))
