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

from .._porting.rules.node import Node
from . import stand_ins
from .errors import ExportError, MissingOp
from .signature import Arrays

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
    never = tf.reduce_sum(tf.cast(tf.abs(tf.reshape(other, [-1])[:1]) < 0, zeros.dtype))
    return never * np.copysign(np.float32(1), tf.get_static_value(zeros))


STAND_INS = stand_ins.SHARED | {
    **dict.fromkeys(["Mul", "MatMul", "BatchMatMulV2"], _product),
    "Sinh": stand_ins.of_values(stand_ins.sinh),
    "Cosh": stand_ins.of_values(stand_ins.cosh),
    "Asinh": stand_ins.of_values(stand_ins.asinh),
}


_CONVERT = """
import pathlib, sys, tensorflow as tf
content = tf.lite.TFLiteConverter.from_saved_model(sys.argv[1]).convert()
pathlib.Path(sys.argv[1], "model.tflite").write_bytes(content)
"""


def convert(function: Any) -> bytes:
    """In a process of its own, because on some dynamic shapes the converter crashes."""
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(tf.Module(), folder, function.get_concrete_function())
        command = [sys.executable, "-P", "-c", _CONVERT, folder]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode == 0:
            return Path(folder, "model.tflite").read_bytes()
    causes = re.findall(r"error: (.+)", done.stderr) or done.stderr.splitlines()[-1:]
    if found := re.search(r"'tfl?\.(\w+)'", " ".join(causes)):
        raise MissingOp(found[1])
    ending = "crashed" if done.returncode < 0 else "failed"
    raise ExportError(
        f"TensorFlow's converter {ending}: {''.join(causes[:1])}. Static shapes may help"
    )


def load(content: bytes, threads: int | None = None) -> Callable[[Arrays], Arrays]:
    from ai_edge_litert.interpreter import Interpreter

    runner = Interpreter(model_content=content, num_threads=threads).get_signature_runner()
    return lambda inputs: runner(**inputs)
