"""Ports a model, has it converted, checks the result, and only then writes it."""

import contextlib
import importlib
import json
import logging
import os
import re
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

import numpy as np
import tensorflow as tf

from .._core.target import Target, building_for
from .._files.replace import replacing
from .._porting.port import original_of, port
from .._porting.rules.node import Node, PortError
from .._porting.rules.planes import Value
from . import Arrays, ExportError, MissingOp, Run, fourier, litert, loops, onnx, recurrent
from .formulas import for_floats
from .frozen import Graph, frozen, place_of
from .self_check import LOWER_MARKS, SelfCheck
from .signature import Signature
from .state import State

TARGETS = {".onnx": onnx, ".tflite": litert}
QUANTIZED = ("float16", "int8")
METADATA_VERSION = 1
MAX_BYTES = 2**31  # a protocol buffer and a flatbuffer both end there
QUIET_SECONDS = 15  # from then on, an export names its stages
_FILE = Target(tensor_float_32=False, exported=True)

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
    quantize: str | None
    state: dict[str, str]  # for each input of state, the output that feeds it in the next call
    initial_state: Arrays = field(repr=False, compare=False)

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
    quantize: Literal["float16", "int8"] | None = None,
) -> Exported:
    """Writes a model with complex values as an ONNX or LiteRT file, with its weights frozen in.

    The file takes and returns float32. A complex value has a last axis of 2, for its real and its
    imaginary part. Before the file is written, its runtime must run it and agree with the original:
    on the example as it is, louder, quieter and negated, on a second size of each dynamic axis,
    and on silence. Each variable that the model assigns becomes a further input and output.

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
        quantize: Stores the weights as `"float16"` or `"int8"`. The file must then agree with the
            original to 40 or 20 dB. Fourier transforms stay in float32.

    Returns:
        A record with the file's `path`, `runtime` and `size`, the shapes of its `inputs` and
        `outputs`, and its agreement with the original in `snr_db`. `state` maps each input of
        state to the output that feeds it next, and `initial_state` to the array to feed first.

    Raises:
        RuntimeError: If the target lacks an op, or the file fails its check. The message has the
            cause, and any file at `path` is left as it was.
    """
    path = Path(path)
    target = target_of(path)
    if not callable(fn) or isinstance(fn, type):
        hint = ". Pass one of its functions, such as .serve" * hasattr(fn, "signatures")
        raise TypeError(f"bc.export takes a function, a layer or a model, not {fn!r}{hint}")
    if not tf.executing_eagerly():
        raise RuntimeError("bc.export runs the model, so it cannot be called inside a tf.function")
    if quantize not in (None, *QUANTIZED):
        raise ValueError(f'bc.export: quantize is None, "float16" or "int8", not {quantize!r}')
    signature = Signature(original_of(fn), example, dynamic_axes)
    try:
        with tempfile.TemporaryDirectory() as folder, building_for(_FILE), tf.device("/CPU:0"):
            draft = Path(folder, f"draft{path.suffix}")
            state, agreement, levels = _write_checked(signature, target, draft, quantize)
            size = draft.stat().st_size
            with draft.open("rb") as source, replacing(path) as file:
                shutil.copyfileobj(source, file)
    except ExportError as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise ExportError(f"bc.export did not write {path}: {cause}.") from None
    results = state.pure.get_concrete_function().structured_outputs
    inputs = {spec.name: tuple(spec.shape) for spec in state.pure.input_signature}
    outputs = {name: tuple(x.shape) for name, x in results.items() if x.shape.rank is not None}
    checked = agreement, levels, quantize, state.names, state.initial
    return Exported(path, target.RUNTIME, size, inputs, outputs, *checked)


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


def _write_checked(
    signature: Signature, target: ModuleType, path: Path, quantize: str | None
) -> tuple[State, dict[str, float], dict[str, float]]:
    """Only a float32 file can be checked strictly, so one precedes a quantised file."""
    start = time.monotonic()
    with _stage("tracing the model", start):
        state = State(_ported(signature))
        _require_room(sum(map(_bytes_of, state.closure)))
        graph = _plain(state.pure, target)
        _require_room(sum(map(_bytes_of, graph.closure.values())))
    with _stage("running the original", start):
        check = SelfCheck(signature, state, target.RUNTIME)
    with _stage("converting", start):
        _convert(graph, target, path, None, state)
    with _stage(f"checking the file in {target.RUNTIME}", start):
        agreement, levels = check.strictly(_loaded(path, target))
    if not quantize:
        return state, agreement, levels
    with _stage(f"quantising to {quantize}", start):
        _convert(graph, target, path, quantize, state)
    with _stage("checking the quantised file", start):
        mark = min(LOWER_MARKS[kind] for kind in [quantize, *["mixed"] * check.is_mixed])
        wider = 'quantize="float16"' if quantize == "int8" else "no quantize"
        remedy = f"The model does not bear {quantize}: export it with {wider}"
        return state, check.loosely(_loaded(path, target), mark, remedy), {}


@contextlib.contextmanager
def _stage(name: str, start: float) -> Iterator[None]:
    """Logs the stage once the export has lasted a while. Python shows only warnings by default."""
    wait = max(0, start + QUIET_SECONDS - time.monotonic())
    timer = threading.Timer(wait, logging.getLogger("bcomplex32").warning, [f"bc.export: {name}"])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def _bytes_of(tensor: Any) -> int:
    """In the file, which has no float narrower than float32."""
    size = max(tensor.dtype.size, 4 * tensor.dtype.is_floating) if tensor.dtype.is_numeric else 1
    return size * (tensor.shape.num_elements() or 0)


def _require_room(size: int) -> None:
    if size >= MAX_BYTES:
        raise ExportError(
            f"its weights take {size / 2**30:.2f} GiB in float32, and the format's limit is "
            f"{MAX_BYTES / 2**30:.3g} GiB, also on the way to a quantised file. Export it in parts"
        )


def _ported(signature: Signature) -> Any:
    """The transforms are kept, because `fourier` has faster forms for a runtime."""
    specs = [x.in_file for x in signature.inputs]
    function = tf.function(lambda *x: port(signature.call, keep="fft")(*x), specs, autograph=False)
    try:
        function.get_concrete_function()
    except PortError as error:  # whose usual remedy, `keep`, needs TensorFlow's kernels
        remedy = "Write that step with other ops, or leave it out of the exported function."
        raise PortError(re.sub("Pass keep=.*", remedy, str(error))) from None
    except (TypeError, ValueError) as error:
        if not (signature.wide and re.search("float64|complex128", str(error))):
            raise
        raise ExportError(
            f"the file takes float32, and the model needs one of {signature.wide} to be wider "
            f"({error}). Have the model take float32 or complex64"
        ) from None
    return function


def _plain(pure: Any, target: ModuleType) -> Graph:
    """With only ops that the target has. A stand-in may use an op that needs one too."""

    def loop(node: Node, *inputs: Value) -> list[Value]:
        found = recurrent.replaced(target.recurrent, node, inputs)
        return found or loops.unrolled(node, *inputs, appends=target.APPENDS)

    first = fourier.rules(target.DYNAMIC_FFT) | dict.fromkeys(loops.LOOPS, loop)
    function = frozen(pure, target.STAND_INS | first)
    function = frozen(function, target.STAND_INS | for_floats(target.FORMULAS))
    return Graph(frozen(function, loops.REBUILT))


def _convert(
    graph: Graph, target: ModuleType, path: Path, quantize: str | None, state: State
) -> None:
    initial = {name: x.tolist() for name, x in state.initial.items() if np.any(x)}
    notes = {"version": METADATA_VERSION, "state": state.names, "initial_state": initial}
    try:
        target.convert(graph, path, quantize, json.dumps(notes | {"quantize": quantize}))
    except MissingOp as missing:
        alike = [step.op for step in graph.steps if step.op.type == missing.args[0]]
        op = max(alike, key=_is_double, default=None)
        what = (
            f"{op.type}{' of float64' * _is_double(op)} at {place_of(op)}" if op else f"{missing}"
        )
        remedy = "Write that step with other ops, or leave it out of the exported function"
        if op and _is_double(op):
            remedy = "Compute that step in float32 or complex64"
        if "TensorList" in what or "While" in what:
            remedy = "Give the TensorArray a size, write to it once a step, and stack it at the end"
        raise ExportError(
            f"the converter for {target.RUNTIME} cannot convert {what}. {remedy}"
        ) from None


def _is_double(op: tf.Operation) -> bool:
    return any(x.dtype == tf.float64 for x in op.outputs)


def _loaded(path: Path, target: ModuleType) -> Run:
    try:
        return target.load(path)
    except Exception as error:  # the runtimes' errors share no narrower class
        raise ExportError(f"{target.RUNTIME} cannot load the file: {error}") from None
