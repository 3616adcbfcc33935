"""Ports a model, has it converted, checks the result, and only then writes it."""

import importlib
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import tensorflow as tf

from .._core.target import Target, building_for
from .._files.replace import replacing
from .._porting.port import original_of, port
from .._porting.rules.node import source_of
from . import ExportError, MissingOp, litert, onnx
from .formulas import for_floats
from .frozen import frozen, ops_of
from .loops import MAX_STEPS
from .self_check import agreement, at_other_levels, trials_for
from .signature import Signature

TARGETS = {".onnx": onnx, ".tflite": litert}

Shapes = dict[str, tuple[int | None, ...]]


@dataclass(frozen=True)
class Exported:
    """A written file. `agreement` and `levels` have its signal-to-noise ratio in dB by trial."""

    path: Path
    runtime: str
    size: int  # in bytes
    inputs: Shapes
    outputs: Shapes
    agreement: dict[str, float]
    levels: dict[str, float]  # on the example made louder, quieter and negated

    @property
    def snr_db(self) -> float:
        """The worst figure in `agreement`."""
        return min(self.agreement.values())

    def __str__(self) -> str:
        match = "exactly" if self.snr_db == float("inf") else f"to {self.snr_db:.0f} dB"
        return (
            f"{self.path} ({self.size:,} bytes) runs in {self.runtime}, "
            f"and agrees with the original {match}"
        )


def export(
    fn: Callable[..., Any],
    path: str | os.PathLike[str],
    example: tuple[Any, ...],
    *,
    dynamic_axes: Sequence[int] = (),
) -> Exported:
    """Writes a model with complex values as an ONNX or LiteRT file, with its weights frozen in.

    The file takes and returns float32. A complex value has a last axis of 2, for its real and its
    imaginary part. Before the file is written, its runtime must run it and agree with the original:
    on the example as it is, louder, quieter and negated, on a second size of each dynamic axis,
    and on silence.

    >>> import tensorflow as tf, bcomplex32 as bc
    >>> def spectrum(signal):
    ...     return tf.signal.rfft(signal)
    >>> written = bc.export(spectrum, "spectrum.onnx", (tf.TensorSpec([None, 16]),))
    >>> written.inputs, written.outputs, written.snr_db > 100
    ({'signal': (None, 16)}, {'output': (None, 9, 2)}, True)

    Args:
        fn: A function, a Keras layer or model, or a callable `tf.Module`, ported or not.
        path: Ends in `.onnx` or `.tflite`. These need the extras `onnx` and `litert`.
        example: A tuple of arguments: arrays, Pairs or `tf.TensorSpec`s, in any nest. A spec's
            `None` axes stay dynamic. Python values are frozen in.
        dynamic_axes: Axes that stay dynamic in every argument, such as `[0]` for the batch.

    Returns:
        A record with the file's `path`, `runtime` and `size`, the shapes of its `inputs` and
        `outputs`, and its agreement with the original in `snr_db`.

    Raises:
        RuntimeError: If the target lacks an op, or the file fails its check. The message has the
            cause, and any file at `path` is left as it was.
    """
    path = Path(path)
    target = target_of(path)
    if not callable(fn) or isinstance(fn, type):
        raise TypeError(f"bc.export takes a function, a layer or a model, not {fn!r}")
    if not tf.executing_eagerly():
        raise RuntimeError("bc.export runs the model, so it cannot be called inside a tf.function")
    signature = Signature(original_of(fn), example, dynamic_axes)
    try:
        with building_for(Target(tensor_float_32=False, exported=True)), tf.device("/CPU:0"):
            ported = _ported(signature)
            # A stand-in may use an op that needs one too, and so may the rule of a kept op.
            last = target.STAND_INS | for_floats(target.FORMULAS)
            plain = frozen(frozen(ported, target.STAND_INS), last)
            trials = trials_for(signature)
            content = _converted(plain, target)
        run = _loaded(content, target)
        measured = agreement(run, trials, target.RUNTIME)
        levels = at_other_levels(run, trials[0], signature, ported, target.RUNTIME)
    except ExportError as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise ExportError(f"bc.export did not write {path}: {cause}.") from error.__cause__
    with replacing(path) as file:
        file.write(content)
    inputs = {spec.name: tuple(spec.shape) for spec in ported.input_signature}
    outputs = {
        name: tuple(x.shape.as_list())
        for name, x in ported.get_concrete_function().structured_outputs.items()
        if x.shape.rank is not None
    }
    return Exported(path, target.RUNTIME, len(content), inputs, outputs, measured, levels)


def target_of(path: Path) -> ModuleType:
    """Refuses now what would otherwise fail after a long conversion."""
    if (target := TARGETS.get(path.suffix.lower())) is None:
        raise ValueError(f"bc.export: the path must end in .onnx or .tflite, not {path.name!r}")
    if path.is_dir():
        raise IsADirectoryError(f"bc.export cannot write {path}: it is a folder")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"bc.export cannot write {path}: its folder does not exist")
    require(target)
    return target


def require(target: ModuleType) -> None:
    """Raises an ImportError, with the install command, unless the target's packages load."""
    for package in target.PACKAGES:
        try:
            importlib.import_module(package)
        except ImportError as error:
            raise ImportError(
                f'bc.export needs {package} ({error}): pip install "bcomplex32[{target.EXTRA}]"'
            ) from None


def _ported(signature: Signature) -> Any:
    specs = [x.in_file for x in signature.inputs]
    function = tf.function(lambda *x: port(signature.call)(*x), specs, autograph=False)
    try:
        function.get_concrete_function()
    except (TypeError, ValueError) as error:
        if not (signature.wide and re.search("float64|complex128", str(error))):
            raise
        raise ExportError(
            f"the file takes float32, and the model needs one of {signature.wide} to be wider. "
            "Have the model take float32 or complex64"
        ) from error
    return function


def _converted(function: Any, target: ModuleType) -> bytes:
    ops = ops_of(function)  # traced here, so that a converter does not take a refusal for its own
    try:
        return target.convert(function)
    except MissingOp as missing:
        alike = [op for op in ops if op.type == missing.args[0]]
        op = max(alike, key=_is_double, default=None)
        what = (
            f"{op.type}{' of float64' * _is_double(op)} at {source_of(op)}"
            if op
            else missing.args[0]
        )
        if "TensorList" in what or "While" in what:
            what += f". A loop exports best with a static length of at most {MAX_STEPS} steps"
        raise ExportError(
            f"the converter for {target.RUNTIME} cannot convert {what}"
        ) from missing.__cause__


def _is_double(op: tf.Operation) -> bool:
    return any(x.dtype == tf.float64 for x in op.outputs)


def _loaded(content: bytes, target: ModuleType) -> Any:
    try:
        return target.load(content)
    except Exception as error:  # the runtimes' errors share no narrower class
        raise ExportError(f"{target.RUNTIME} cannot load the file: {error}") from None
