"""Every use of a private or undocumented name of TensorFlow or NumPy. Read it for a new version."""

import contextlib
import functools
import inspect
import re
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import tensorflow as tf
from numpy._core._multiarray_umath import __cpu_features__
from tensorflow.compiler.tf2xla.ops import gen_xla_ops
from tensorflow.compiler.xla import xla_data_pb2
from tensorflow.compiler.xla.service.hlo_pb2 import HloProto
from tensorflow.core.framework.graph_debug_info_pb2 import GraphDebugInfo
from tensorflow.core.framework.types_pb2 import DataType as DataType
from tensorflow.python import pywrap_tfe
from tensorflow.python.eager import context, record
from tensorflow.python.framework import kernels, op_def_registry, ops, tensor_util
from tensorflow.python.ops import control_flow_v2_func_graphs
from tensorflow.python.ops.parallel_for import pfor
from tensorflow.python.saved_model import loader_impl, nested_structure_coder, save_context
from tensorflow.python.trackable import data_structures
from tensorflow.python.util import _pywrap_util_port

# What tapes and forward accumulators see.
is_recording = record.could_possibly_record
is_watched = record.should_record_backprop
stop_recording = record.stop_recording
record_operation = record.record_operation

# Whether the processor has AVX-512's products of bfloat16 values, as those with AMX do too.
CPU_MULTIPLIES_BFLOAT16 = __cpu_features__.get("AVX512BF16", False)
USES_ONEDNN = _pywrap_util_port.IsMklEnabled()

# What a tf.Module puts around a tuple of variables.
TupleWrapper = data_structures._TupleWrapper

# Stands in the name of an op in every graph that computes on Pairs, also after a reload.
MARK = "bcomplex32"

# The kernels of a type of op, for every kind of device.
registered_kernels = kernels.get_registered_kernels_for_op

# A SavedModel's protocol buffer and its debug information, with nothing loaded or run.
read_saved_model = loader_impl.parse_saved_model_with_debug_info

# An identity on a list of tensors that XLA does not look through. It runs only when compiled.
optimization_barrier = gen_xla_ops.xla_optimization_barrier

# Writes a block into a tensor. LiteRT has this op too.
dynamic_update_slice = gen_xla_ops.xla_dynamic_update_slice


def dot_at_full_precision(a: tf.Tensor, b: tf.Tensor, rank: int) -> tf.Tensor:
    """A matrix product for which XLA uses no TensorFloat-32. It runs only when compiled."""
    batch, highest = range(rank - 2), [xla_data_pb2.PrecisionConfig.HIGHEST] * 2
    axes = xla_data_pb2.DotDimensionNumbers(
        lhs_contracting_dimensions=[rank - 1],
        rhs_contracting_dimensions=[rank - 2],
        lhs_batch_dimensions=batch,
        rhs_batch_dimensions=batch,
    )
    precision = xla_data_pb2.PrecisionConfig(operand_precision=highest)
    return gen_xla_ops.xla_dot_v2(
        a, b, axes.SerializeToString(), precision.SerializeToString(), a.dtype
    )


# Whether a SavedModel is being written. TensorFlow traces each function again for that.
is_saving = save_context.in_save_context


def in_xla() -> bool:
    """Whether the graph that is being traced will be compiled."""
    return tf.__internal__.get_enclosing_xla_context() is not None


def in_control_flow() -> bool:
    """Whether the graph that is being traced is a branch or the body of a loop."""
    return getattr(tf.compat.v1.get_default_graph(), "is_control_flow_graph", False)


def graph_around(tensor: tf.Tensor) -> tuple[tf.Graph | None, bool]:
    """The graph around the loops and branches that capture `tensor`, and whether one is a loop."""
    if tf.executing_eagerly():
        return None, False
    graph, is_loop = tf.compat.v1.get_default_graph(), False
    home = tensor.graph if tf.is_symbolic_tensor(tensor) else None
    while graph is not home and getattr(graph, "is_control_flow_graph", False):
        is_loop |= isinstance(graph, control_flow_v2_func_graphs.WhileBodyFuncGraph)
        graph = graph.outer_graph
    return graph, is_loop


def keep_alive(value: Any, graph: tf.Graph | None, watched: tf.Tensor) -> None:
    """Has the graph hold `value`, or without a graph the tapes that watch a tensor."""
    if graph:
        graph.bcomplex32_kept = getattr(graph, "bcomplex32_kept", [])
        graph.bcomplex32_kept.append(value)
    else:
        record.record_operation_backprop_only("Keep", [], [watched], lambda: value)


def device_details(device: tf.config.PhysicalDevice) -> dict[str, str]:
    """As `get_device_details`, which in 2.21 raises at an H100's compute capability, "9.0a"."""
    return dict(pywrap_tfe.TF_GetDeviceDetails(tf.config.list_physical_devices().index(device)))


def unregister_gradient(name: str) -> None:
    """Undoes `tf.RegisterGradient`."""
    del ops.gradient_registry._registry[name]


def vectorise_with(op: tf.Operation, count: int, convert: Callable[..., Any] | None = None) -> None:
    """Has `tf.vectorized_map` replace an identity op by `convert(inputs, which are batched)`.

    The first `count` inputs are always batched. Without `convert`, the inputs take the op's place.
    """

    def converter(given: Any) -> list[Any]:
        given.stack_inputs(range(count))
        tensors, batched = [x.t for x in given.inputs], [x.is_stacked for x in given.inputs]
        return list(map(pfor.wrap, convert(tensors, batched) if convert else tensors, batched))

    op.pfor_converter = converter


def vectorise_as(op: tf.Operation, function: Callable[..., tf.Tensor]) -> None:
    """Has `tf.vectorized_map` take an op with one result for `function` of its inputs."""

    def converter(given: Any) -> Any:
        def one_row(row: dict[int, tf.Tensor]) -> tf.Tensor:
            return function(*(row.get(place, x.t) for place, x in enumerate(given.inputs)))

        rows = {place: x.t for place, x in enumerate(given.inputs) if x.is_stacked}
        return pfor.wrap(tf.vectorized_map(one_row, rows, warn=False), True)

    op.pfor_converter = converter


def exempt_from_autograph(function: Callable[..., Any]) -> None:
    """Sets the mark of `do_not_convert`, without its wrapper."""
    function.autograph_info__ = None  # type: ignore[attr-defined]


def name_after(wrapper: Callable[..., Any], function: Callable[..., Any]) -> None:
    """As `functools.wraps`, but leaves no `__wrapped__`.

    A tf.function would follow that attribute of an argument, and call `function` in its place.
    """
    functools.update_wrapper(wrapper, function, updated=())
    with contextlib.suppress(ValueError):  # some built-in functions have none
        vars(wrapper)["__signature__"] = inspect.signature(function)
    del vars(wrapper)["__wrapped__"]


def portable_stablehlo(function: Any, *arguments: Any) -> bytes:
    """A compiled function's program, as StableHLO of TensorFlow 2.20's version, which JAX reads."""
    from tensorflow.compiler.mlir.stablehlo import stablehlo  # only the replay's export needs it

    code = function.experimental_get_compiler_ir(*arguments)(stage="stablehlo")
    code = code.replace("mhlo.copy", "stablehlo.convert")  # a loop's copy, which StableHLO lacks
    return stablehlo.serialize_portable_artifact_str(code, "1.12.1")


def function_debug_info(graph: tf.Graph) -> dict[str, GraphDebugInfo]:
    """The recorded Python stacks of each function that a graph calls."""
    return {name: function.graph_debug_info for name, function in graph._functions.items()}


def flatten_until(is_leaf: Callable[[Any], bool], nest: Any) -> tuple[Any, list[Any]]:
    """A nest's outline for `tf.nest.pack_sequence_as`, and its leaves, some of which are nests."""
    outline = tf.__internal__.nest.get_traverse_shallow_structure(lambda x: not is_leaf(x), nest)
    return outline, tf.__internal__.nest.flatten_up_to(outline, nest, check_types=False)


def map_until(is_leaf: Callable[[Any], bool], function: Callable[..., Any], *nests: Any) -> Any:
    """As `tf.nest.map_structure`, where the first nest's leaves may be nests."""
    outline, _ = flatten_until(is_leaf, nests[0])
    return tf.__internal__.nest.map_structure_up_to(outline, function, *nests, check_types=False)


def device_types_in_scope() -> set[str]:
    """Those that the enclosing `tf.device` scopes name, such as `TPU`."""
    names, graph = [context.context().device_name], tf.compat.v1.get_default_graph()
    while graph is not None and not tf.executing_eagerly():
        names += [scope.display_name for scope in graph._device_function_stack.peek_objs()]
        graph = getattr(graph, "outer_graph", None)
    return {kind.upper() for kind in re.findall(r"(?i)([cgt]pu)\b", " ".join(names))}


def is_op_type(name: Any) -> bool:
    return isinstance(name, str) and op_def_registry.get(name) is not None


def xla_buffers(compiled: Any, *arguments: Any) -> tuple[int, int]:
    """The bytes that XLA allots to a compiled function: in all, and for temporary values."""
    proto = compiled.experimental_get_compiler_ir(*arguments)("optimized_hlo_proto_serialized")
    buffers = HloProto.FromString(proto).buffer_assignment.buffer_allocations
    lasting = [b for b in buffers if b.is_entry_computation_parameter or b.maybe_live_out]
    total = sum(buffer.size for buffer in buffers)
    return total, total - sum(buffer.size for buffer in lasting)


def static_value(*tensors: tf.Tensor) -> Any:
    """The value of the first tensor that follows from constants and static shapes, or None."""
    for tensor in tensors:
        value = tf.get_static_value(tensor)
        value = tensor_util.try_evaluate_constant(tensor) if value is None else value
        if value is not None:
            return value
    return None


def restore_as(cls: Any) -> None:
    """Has a SavedModel restore this named tuple as itself, and not as a new class like it."""

    def can_decode(proto: Any) -> bool:
        saved = proto.named_tuple_value
        return saved.name == cls.__name__ and tuple(x.key for x in saved.values) == cls._fields

    def do_decode(proto: Any, decode: Callable[[Any], Any]) -> Any:
        return cls(*(decode(field.value) for field in proto.named_tuple_value.values))

    nested_structure_coder.register_codec(
        SimpleNamespace(
            can_encode=lambda _: False, do_encode=None, can_decode=can_decode, do_decode=do_decode
        )
    )
