"""ONNX: tf2onnx converts, and ONNX Runtime runs."""

from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from .._core import internals
from .._linear.linear import sizes
from .._porting.rules.node import Node
from . import stand_ins
from .errors import ExportError, MissingOp
from .signature import Arrays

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


def _floor_divide(node: Node, a: tf.Tensor, b: tf.Tensor) -> Any:
    """tf2onnx rounds a negative quotient of integers up, which miscounts a signal's frames."""
    if not a.dtype.is_integer:
        return node.copy(a, b)
    quotient = tf.truncatediv(a, b)
    rest = a - quotient * b
    return quotient - tf.cast(((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0)), a.dtype)


STAND_INS = stand_ins.SHARED | {
    "Atan2": stand_ins.of_values(stand_ins.atan2),
    "StridedSlice": _slice,
    "ScatterNd": _scatter,
    "FloorDiv": _floor_divide,
    "FloorMod": lambda _, a, b: a - a // b * b,
    "ReverseV2": _reverse,
    "Erfc": lambda _, x: 1 - tf.math.erf(x),
}


def convert(function: Any) -> bytes:
    import onnx
    import tf2onnx

    try:
        model, _ = tf2onnx.convert.from_function(
            function,
            function.input_signature,
            opset=OPSET,
            # tf2onnx would select by multiplying, which lets the other side's NaN through.
            custom_op_handlers={"SelectV2": (lambda *_: None, ["Where"])},
        )
    except Exception as error:
        raise ExportError(f"tf2onnx failed: {error}") from error
    for kind in _op_types(model.graph):
        if not onnx.defs.has(kind):  # tf2onnx leaves in what it cannot convert
            raise MissingOp(kind)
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
