"""ONNX: tf2onnx converts, and ONNX Runtime runs."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from .._core import internals
from .._linear.linear import sizes
from .._porting.rules.elementary import sign_of
from .._porting.rules.node import Node
from . import ExportError, MissingOp, formulas, stand_ins
from .signature import Arrays, places_of

RUNTIME = "ONNX Runtime"
EXTRA = "onnx"
PACKAGES = ("tf2onnx", "onnxruntime")
OPSET = 17


def _reverse(node: Node, x: tf.Tensor, axes: tf.Tensor) -> Any:
    """tf2onnx's ReverseSequence copies one element at a time."""
    if (known := internals.static_value(axes)) is None or x.shape.rank is None:
        return node.copy(x, axes)
    for axis in known % x.shape.rank:
        x = tf.gather(x, tf.range(sizes(x)[axis] - 1, -1, -1), axis=int(axis))
    return x


def _slice(node: Node, x: tf.Tensor, *bounds: tf.Tensor) -> Any:
    """Leaves out a `...` that stands for no axis, after which tf2onnx miscounts the axes."""
    count, ellipsis = bounds[0].shape[0], node["ellipsis_mask"]
    if not ellipsis or x.shape.rank != count - 1 - node["new_axis_mask"].bit_count():
        return node.copy(x, *bounds)
    kept = [place for place in range(count) if 1 << place != ellipsis]
    masks = {
        name: sum((node[name] >> old & 1) << new for new, old in enumerate(kept))
        for name in ("begin_mask", "end_mask", "new_axis_mask", "shrink_axis_mask")
    }
    return (
        tf.strided_slice(x, *(tf.gather(bound, kept) for bound in bounds), **masks) if kept else x
    )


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
    if not a.dtype.is_floating or a.shape.rank is None:
        return node.copy(condition, a, b)
    return tf.where(condition[(..., *[None] * (a.shape.rank - condition.shape.rank))], a, b)


def _select(node: Node, condition: tf.Tensor, a: tf.Tensor, b: tf.Tensor) -> Any:
    """ONNX Runtime loses a -0 of the first choice. It would undo a swap that used `Not`."""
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
    "Sigmoid": lambda x: 1 / (1 + tf.exp(-x)),  # ONNX Runtime's is 0 below -18
    "TruncateDiv": lambda a, b: sign_of(a / b) * tf.floor(tf.abs(a / b)),  # tf2onnx only divides
}
_HANDLERS = {
    # tf2onnx would select by multiplying, which lets the other side's NaN through.
    "SelectV2": (lambda *_: None, ["Where"]),
    "TruncateMod": (lambda _, node, *rest: node.set_attr("fmod", 1), ["Mod"]),
}


def convert(function: Any) -> bytes:
    import onnx
    import tf2onnx

    try:
        model, _ = tf2onnx.convert.from_function(
            function, function.input_signature, opset=OPSET, custom_op_handlers=_HANDLERS
        )
    except Exception as error:
        raise ExportError(f"tf2onnx failed: {error}") from error
    for kind in _op_types(model.graph):
        if not onnx.defs.has(kind):  # tf2onnx leaves in what it cannot convert
            raise MissingOp(kind)
    places = places_of(function)
    model.graph.output.sort(key=lambda x: places.get(x.name, 0))
    return model.SerializeToString()


def load(content: bytes, threads: int = 0) -> Callable[[Arrays], Arrays]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4  # errors are raised
    session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(names, inputs), strict=True))


def _op_types(graph: Any) -> Iterator[str]:
    for node in graph.node:
        for attribute in node.attribute:
            yield from _op_types(attribute.g)
        yield node.op_type
