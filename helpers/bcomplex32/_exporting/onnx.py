"""ONNX: tf2onnx converts, and ONNX Runtime runs."""

import contextlib
import json
import logging
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from .._core import internals
from .._core.operands import Planes
from .._linear.linear import sizes
from .._porting.rules.elementary import sign_of
from .._porting.rules.node import Node
from . import Arrays, ExportError, MissingOp, Run, constants, formulas, loops, stand_ins
from .frozen import Graph
from .recurrent import Layer, Tensors

RUNTIME = "ONNX Runtime"
EXTRA = "onnx"
PACKAGES = ("tf2onnx", "onnxruntime")
OPSET = 17
APPENDS = True  # tf2onnx makes a list that a loop fills in order an output of that loop


def native(kind: str, inputs: Tensors, shapes: Sequence[Any], **attributes: int) -> list[tf.Tensor]:
    """ONNX's own op. It passes through TensorFlow and tf2onnx as a function that never runs."""
    token, dtypes = json.dumps([kind, attributes]), [inputs[0].dtype] * len(shapes)
    outputs = tf.raw_ops.PyFuncStateless(input=inputs, token=token, Tout=dtypes)
    return [*map(tf.reshape, outputs, shapes)]


def _as_native(_: Any, node: Any, *rest: Any) -> None:
    with contextlib.suppress(json.JSONDecodeError):  # the user's own function stays, and is refused
        node.type, attributes = json.loads(node.get_attr_str("token"))
        node.attr.clear()
        for name, value in attributes.items():
            node.set_attr(name, value)


def recurrent(layer: Layer, x: tf.Tensor, state: Tensors) -> tuple[tf.Tensor, Tensors]:
    is_lstm, (steps, batch, _) = len(state) == 2, sizes(x)
    order, units = [0, 3, 1, 2] if is_lstm else [0, 1, 2], len(layer.recurrent_kernel)
    columns = np.arange(len(order) * units).reshape(-1, units)[order].ravel()
    w, r, *biases = (tf.transpose(tf.gather(each, columns, axis=-1))[None] for each in layer)
    inputs = [x, w, r, tf.concat(biases, 1), tf.fill([batch], steps), *(s[None] for s in state)]
    shapes = [[steps, batch, units], *[[batch, units]] * len(state)]
    kind, options = ("LSTM", {}) if is_lstm else ("GRU", {"linear_before_reset": 1})
    outputs, *state = native(kind, inputs, shapes, hidden_size=units, **options)
    return outputs, state


def _dft(planes: Planes, n: tf.Tensor, sign: int) -> Planes:
    """Slower than products, but for any length. Swapping the planes turns the exponent's sign."""
    x, y = [*planes, tf.zeros_like(planes[0])][:2][::-sign]
    *outer, length = sizes(x)
    rows = tf.reshape(tf.stack([x, y], -1), [-1, length, 2])[:, :n]
    rows = tf.pad(rows, [[0, 0], [0, n - tf.shape(rows)[1]], [0, 0]])
    return tf.unstack(native("DFT", [rows], [[*outer, n, 2]], axis=1)[0], 2, -1)[::-sign]


DYNAMIC_FFT = _dft


def _reverse(node: Node, x: tf.Tensor, axes: tf.Tensor) -> Any:
    """tf2onnx's ReverseSequence copies one element at a time.

    ONNX Runtime would make a range that falls to -1 into an empty slice.
    """
    if (known := internals.static_value(axes)) is None or x.shape.rank is None:
        return node.copy(x, axes)
    for axis in known % x.shape.rank:
        x = tf.gather(x, sizes(x)[axis] - 1 - tf.range(sizes(x)[axis]), axis=int(axis))
    return x


def _slice(node: Node, x: tf.Tensor, *bounds: tf.Tensor) -> Any:
    """Leaves out a `...` that stands for no axis, after which tf2onnx miscounts the axes."""
    count = bounds[0].shape[0]
    if not node["ellipsis_mask"] or x.shape.rank != count - 1 - node["new_axis_mask"].bit_count():
        return node.copy(x, *bounds)
    index = stand_ins.index_of(node, x, *bounds)
    return x[tuple(index)] if index else x


def _sum(node: Node, x: tf.Tensor, axes: tf.Tensor) -> Any:
    """ONNX Runtime is slow to add up a few long rows, as `overlap_and_add` does."""
    known = internals.static_value(axes)
    axis = int(known.item()) if known is not None and known.size == 1 and x.shape.rank else -1
    if node["keep_dims"] or axis in (-1, (x.shape.rank or 0) - 1) or x.shape[axis] not in (2, 3, 4):
        return node.copy(x, axes)
    return sum(tf.unstack(x, axis=axis), tf.zeros([], x.dtype))


def _scatter(_: Node, at: tf.Tensor, values: tf.Tensor, shape: tf.Tensor) -> tf.Tensor:
    """tf2onnx would keep one of the values that share a place, and not their sum."""
    return tf.tensor_scatter_nd_add(tf.zeros(shape, values.dtype), at, values)


def _rest(a: tf.Tensor, b: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The exact remainder with the sign of `a`, and where `b` has the other sign."""
    rest = tf.truncatemod(a, b) if a.dtype.is_floating else a - tf.truncatediv(a, b) * b
    return rest, ((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0))


def _floor_divide(node: Node, a: tf.Tensor, b: tf.Tensor) -> Any:
    """tf2onnx rounds a negative quotient of integers up, which miscounts a signal's frames."""
    if not a.dtype.is_integer:
        return node.copy(a, b)
    return tf.truncatediv(a, b) - tf.cast(_rest(a, b)[1], a.dtype)


def _floor_mod(_: Node, a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """tf2onnx subtracts a rounded multiple of `b`, which leaves nothing of a large `a`."""
    rest, is_opposite = _rest(a, b)
    return tf.where(is_opposite, rest + b, rest)


def _select_rows(node: Node, condition: tf.Tensor, a: tf.Tensor, b: tf.Tensor) -> Any:
    """The older op, whose condition may be a vector. See `_HANDLERS` for why it is replaced."""
    if a.dtype.is_integer or a.shape.rank is None:
        return node.copy(condition, a, b)
    return tf.where(condition[(..., *[None] * (a.shape.rank - condition.shape.rank))], a, b)


def _select(node: Node, condition: tf.Tensor, a: tf.Tensor, b: tf.Tensor) -> Any:
    """ONNX Runtime loses a -0 of the first choice. It would undo a swap that used `Not`."""
    if a.dtype.is_bool:  # for which it has no kernel
        return (condition & a) | (~condition & b)
    if a is b or not a.dtype.is_floating or _lacks_minus_zero(a):
        return stand_ins.select(node, condition, a, b)
    otherwise, one = tf.equal(condition, False), tf.ones([], a.dtype)
    if _lacks_minus_zero(b):
        return tf.where(otherwise, b, a)
    return tf.where(otherwise, one, a) * tf.where(condition, one, b)


def _lacks_minus_zero(x: tf.Tensor) -> bool:
    value = tf.get_static_value(x)
    return value is not None and not np.any(np.signbit(value) & (value == 0))


def _cross_entropy(_: Node, logits: tf.Tensor, labels: tf.Tensor) -> list[tf.Tensor]:
    """tf2onnx takes the logarithm of the softmax, which underflows."""
    logs, hot = tf.nn.log_softmax(logits), tf.one_hot(labels, sizes(logits)[1], dtype=logits.dtype)
    return [-tf.gather(logs, labels, batch_dims=1), tf.exp(logs) - hot]


STAND_INS = stand_ins.SHARED | {
    "StridedSlice": _slice,
    "TensorListSetItem": loops.writing(
        lambda x, at, new: tf.tensor_scatter_nd_update(x, [[at]], new)
    ),
    "Sum": _sum,
    "ScatterNd": _scatter,
    "FloorDiv": _floor_divide,
    "FloorMod": _floor_mod,
    **dict.fromkeys(["Mod", "TruncateMod"], lambda _, a, b: _rest(a, b)[0]),
    "ReverseV2": _reverse,
    "Select": _select_rows,
    "SelectV2": _select,
    "SparseSoftmaxCrossEntropyWithLogits": _cross_entropy,
}
FORMULAS = formulas.SHARED | {
    "Atan2": formulas.atan2,
    "Atan": formulas.atan,
    # ONNX Runtime has these two only for float32.
    "Sinh": lambda x: formulas.sinh(x) if x.dtype == tf.float64 else tf.sinh(x),
    "Cosh": lambda x: formulas.cosh(x) if x.dtype == tf.float64 else tf.cosh(x),
    "Sigmoid": lambda x: 1 / (1 + tf.exp(-x)),  # ONNX Runtime's is 0 below -18
    "TruncateDiv": lambda a, b: sign_of(a / b) * tf.floor(tf.abs(a / b)),  # tf2onnx only divides
}
_HANDLERS = {
    # tf2onnx would select by multiplying, which lets the other side's NaN through.
    "SelectV2": (lambda *_: None, ["Where"]),
    "TruncateMod": (lambda _, node, *rest: node.set_attr("fmod", 1), ["Mod"]),
    "PyFuncStateless": (_as_native, []),
}


def convert(graph: Graph, path: Path, quantize: str | None, notes: str) -> None:
    """A transform's matrix becomes a Constant node, which ONNX Runtime's quantiser leaves alone."""
    import onnx
    from onnxruntime.quantization import QuantType, quant_utils, quantize_dynamic

    function, hidden = constants.hiding(
        graph, lambda x: x.role == "transform" or x.values.size >= constants.LARGE
    )
    model = _model(function, hidden)
    onnx.helper.set_model_props(model, {"bcomplex32": notes})
    weights = {name for name, x in hidden.items() if quantize and x.role == "weight"}
    products = _products(model.graph, weights) if quantize == "int8" else {}
    if products:  # their constants are folded, so the quantiser need not ask for that
        quant_utils.add_pre_process_metadata(model)
    stored: Arrays = {}
    for name, x in hidden.items():
        if name in weights - products.keys():
            first, arrays = _narrowed(name, x.values, quantize)
        elif x.role == "transform":
            value = onnx.numpy_helper.from_array(x.values)
            first, arrays = [onnx.helper.make_node("Constant", [], [name], value=value)], {}
        else:
            first, arrays = [], {name: x.values}
        stored |= arrays
        for node in reversed(first):
            model.graph.node.insert(0, node)
    with path.open("wb") as file:
        file.write(model.SerializeToString())
        for name, values in stored.items():  # messages merge, so no one need hold all the weights
            part = onnx.ModelProto()
            part.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
            file.write(part.SerializeToString())
    if products:  # unsigned, because signed products saturate on a CPU without VNNI
        options = {"per_channel": True, "weight_type": QuantType.QUInt8}
        names = [name for own in products.values() for name in own]
        quantize_dynamic(path, path, ["MatMul"], nodes_to_quantize=names, **options)


def _model(function: Any, hidden: Collection[str]) -> Any:
    """Without the hidden inputs, with its outputs in order and names for dynamic axes."""
    import onnx
    import tf2onnx

    logger = logging.getLogger("tf2onnx")  # which logs a traceback for each op that it lacks
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        model, _ = tf2onnx.convert.from_function(
            function, function.input_signature, opset=OPSET, custom_op_handlers=_HANDLERS
        )
    except Exception as error:
        raise ExportError(f"tf2onnx failed: {error}") from None
    finally:
        logger.setLevel(level)
    for node in _nodes(model.graph):
        if not onnx.defs.has(node.op_type):  # tf2onnx leaves in what it cannot convert
            raise MissingOp(node.op_type)
    for value in [x for x in model.graph.input if x.name in hidden]:
        model.graph.input.remove(value)
    order = [*function.get_concrete_function().structured_outputs]
    model.graph.output.sort(key=lambda x: order.index(x.name) if x.name in order else 0)
    names: dict[str, str] = {}
    for value in (*model.graph.input, *model.graph.output):
        for axis, length in enumerate(value.type.tensor_type.shape.dim):
            if length.dim_param:
                length.dim_param = names.setdefault(length.dim_param, f"{value.name}_axis_{axis}")
    return model


def _products(graph: Any, weights: set[str]) -> dict[str, list[str]]:
    """For each weight that is only ever a product's second factor, the names of those products."""
    found: dict[str, list[str]] = {name: [] for name in weights}
    for node in _nodes(graph):
        is_product = node.op_type in ("MatMul", "Gemm") and node in graph.node  # not in a loop
        for place, name in enumerate(node.input):
            if name in found and is_product and place == 1:
                found[name] += [node.name, f"{node.name}_MatMul"]  # as the quantiser renames a Gemm
            else:
                found.pop(name, None)
    return found


def _narrowed(name: str, values: np.ndarray, quantize: Any) -> tuple[list[Any], dict[str, Any]]:
    """A weight's stored arrays, and the nodes that widen them when the file is loaded."""
    from onnx import TensorProto, helper
    from onnxruntime.quantization.quant_utils import quantize_nparray
    from onnxruntime.transformers.float16 import convert_np_to_float16

    stored, wide, scale = (f"{name}_{ending}" for ending in (quantize, "wide", "scale"))
    if quantize == "float16":
        cast = helper.make_node("Cast", [stored], [name], to=TensorProto.FLOAT)
        return [cast], {stored: convert_np_to_float16(values)}
    others = tuple(range(values.ndim - 1))  # so there is a scale for each column
    steps = np.maximum(abs(values).max(others, keepdims=True) / 127, np.finfo(np.float32).tiny)
    nodes = [
        helper.make_node("Cast", [stored], [wide], to=TensorProto.FLOAT),
        helper.make_node("Mul", [wide, scale], [name]),
    ]
    return nodes, {stored: quantize_nparray(TensorProto.INT8, values, steps, 0), scale: steps}


def load(path: Path, threads: int = 0) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4  # errors are raised
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(names, inputs), strict=True))


def _nodes(graph: Any) -> Iterator[Any]:
    for node in graph.node:
        for attribute in node.attribute:
            yield from _nodes(attribute.g)
        yield node
