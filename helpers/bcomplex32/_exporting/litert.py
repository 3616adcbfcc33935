"""LiteRT: TensorFlow's own converter, with built-in ops only, and LiteRT's interpreter."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from .._core import internals
from .._porting.rules.elementary import sign_of
from .._porting.rules.node import Node
from . import ExportError, MissingOp, formulas, stand_ins
from .signature import Arrays, places_of

RUNTIME = "LiteRT"
EXTRA = "litert"
PACKAGES = ("ai_edge_litert.interpreter",)


def _product(node: Node, a: tf.Tensor, b: tf.Tensor) -> Any:
    """Hides a constant factor of zeros, as a zero that is computed from the other factor.

    The converter would fold the product, lose the signs of its zeros, and crash on a dynamic shape.
    """
    if _are_zeros(a) != _are_zeros(b) and a.dtype.is_floating:
        a, b = (_hidden(x, other) if _are_zeros(x) else x for x, other in [(a, b), (b, a)])
    return node.copy(a, b)


def _are_zeros(x: tf.Tensor) -> bool:
    value = tf.get_static_value(x)
    return value is not None and not np.any(value)


def _hidden(zeros: tf.Tensor, other: tf.Tensor) -> tf.Tensor:
    return _never(other, zeros.dtype) * np.copysign(np.float32(1), tf.get_static_value(zeros))


def _never(x: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """A zero that is computed from `x`."""
    return tf.reduce_sum(tf.cast(tf.abs(tf.cast(tf.reshape(x, [-1])[:1], dtype)) < 0, dtype))


def _an_input(default: tf.Tensor) -> tf.Tensor:
    ops = tf.compat.v1.get_default_graph().get_operations()
    given = (op.outputs[0] for op in ops if op.type == "Placeholder")
    return next((x for x in given if x.dtype.is_numeric), default)


def _constant(node: Node) -> tf.Tensor:
    """The converter turns a constant that is all -0 into +0."""
    (x,) = node.copy()
    is_lost = x.dtype.is_floating and _are_zeros(x) and np.signbit(tf.get_static_value(x)).any()
    return _hidden(x, _an_input(x)) if is_lost else x


def _negative(x: tf.Tensor) -> tf.Tensor:
    """LiteRT subtracts from 0, which never gives -0. Known zeros would become such a constant."""
    is_known = _are_zeros(x) or x.op.type == "ZerosLike"
    return (x + _never(_an_input(x), x.dtype) if is_known else x) * -1


def _power(x: tf.Tensor, n: tf.Tensor) -> tf.Tensor:
    """The converter would turn these two into its own roots."""
    known = internals.static_value(n) if n.shape.rank == 0 else None
    return formulas.sqrt(x) if known == 0.5 else 1 / formulas.sqrt(x) if known == -0.5 else x**n


def _phase(x: tf.Tensor) -> tf.Tensor:
    """Past this size float32 angles are over a turn apart, and LiteRT's sine grows without end."""
    return tf.clip_by_value(tf.abs(x), 0, 1e8)


STAND_INS = stand_ins.SHARED | {
    **dict.fromkeys(["Mul", "MatMul", "BatchMatMulV2"], _product),
    "Const": _constant,
}
FORMULAS = formulas.SHARED | {
    "Neg": _negative,
    "Sqrt": formulas.sqrt,
    "Rsqrt": lambda x: 1 / formulas.sqrt(x),
    "Pow": _power,
    "Exp": formulas.exp,
    "Log": formulas.log,
    "Sin": lambda x: sign_of(x) * tf.sin(_phase(x)),
    "Cos": lambda x: tf.cos(_phase(x)),
    "Sinh": lambda x: tf.tanh(x) * formulas.cosh(x),
    "Cosh": formulas.cosh,
    "Asinh": formulas.asinh,
    "Softplus": lambda x: tf.nn.relu(x) + formulas.log1p(tf.exp(-tf.abs(x))),
    "Sigmoid": lambda x: tf.sigmoid(tf.clip_by_value(x, -200, 200)),  # LiteRT's ends in NaN
    "FloorDiv": lambda a, b: tf.floor(a / b),  # LiteRT's raises an error on a zero
}

_CONVERT = """
import pathlib, sys, tensorflow as tf
converter = tf.lite.TFLiteConverter.from_saved_model(sys.argv[1])
converter.canonicalizing_inf_as_min_max_float = False
pathlib.Path(sys.argv[1], "model.tflite").write_bytes(converter.convert())
"""


def convert(function: Any) -> bytes:
    """In a process of its own, because on some dynamic shapes the converter crashes."""
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(tf.Module(), folder, function.get_concrete_function())
        command = [sys.executable, "-P", "-c", _CONVERT, folder]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode == 0:
            return _in_order(Path(folder, "model.tflite").read_bytes(), function)
    causes = re.findall(r"error: (.+)", done.stderr) or done.stderr.splitlines()[-1:]
    if found := re.search(r"'tfl?\.(\w+)'", " ".join(causes)):
        raise MissingOp(found[1])
    ending = "crashed" if done.returncode < 0 else "failed"
    raise ExportError(
        f"TensorFlow's converter {ending}: {''.join(causes[:1])}. Static shapes may help"
    )


def _in_order(content: bytes, function: Any) -> bytes:
    """The converter shuffles the inputs and the outputs, and sorts those of the signature."""
    from ai_edge_litert.tools import flatbuffer_utils

    model = flatbuffer_utils.convert_bytearray_to_object(content)
    (signature,), places = model.signatureDefs, places_of(function)
    for side in ("inputs", "outputs"):
        tensors = getattr(signature, side)
        tensors.sort(key=lambda x: places.get(x.name.decode(), 0))
        setattr(model.subgraphs[signature.subgraphIndex], side, [x.tensorIndex for x in tensors])
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def load(content: bytes, threads: int | None = None) -> Callable[[Arrays], Arrays]:
    from ai_edge_litert.interpreter import Interpreter

    runner = Interpreter(model_content=content, num_threads=threads).get_signature_runner()
    return lambda inputs: runner(**inputs)
