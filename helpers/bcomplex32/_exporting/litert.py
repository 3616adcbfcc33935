"""LiteRT: TensorFlow's own converter, with built-in ops only, and LiteRT's interpreter."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from .._core import internals
from .._linear.linear import sizes
from .._porting.passes.moves import WHOLE
from .._porting.rules.elementary import sign_of
from .._porting.rules.known_ops import Rule
from .._porting.rules.node import Node
from . import ExportError, MissingOp, Run, constants, formulas, loops, stand_ins
from .frozen import Graph
from .recurrent import Layer, Tensors

RUNTIME = "LiteRT"
EXTRA = "litert"
PACKAGES = ("ai_edge_litert.interpreter",)
APPENDS = False
DYNAMIC_FFT = None

_MAX_RANK = 5  # of a slice
_BLOCK = 16  # steps of a recurrent layer in one turn of a loop, each of which copies the sequence
_MAX_NAME = 48  # the converter joins the names of all the ops that it fuses
_MAX_SHOWN = 2**24  # bytes of constants. The converter holds seven copies of what it is shown


def recurrent(layer: Layer, x: tf.Tensor, state: Tensors) -> tuple[tf.Tensor, Tensors]:
    """LiteRT's own LSTM hides its state and keeps it between calls, and it has no GRU."""
    if x.shape[0] and x.shape[0] <= 2 * _BLOCK:
        return layer.steps(x, state)
    steps, batch, features = sizes(x)

    def blocks(size: int, *start: Any) -> Any:
        def turn(at: tf.Tensor, outputs: tf.Tensor, state: Tensors) -> Any:
            block = tf.reshape(tf.gather(x, at + tf.range(size)), [size, batch, features])
            new, state = layer.steps(block, state)
            return at + size, _write(outputs, at, new), state

        shapes = tf.nest.map_structure(lambda x: x.shape, start)
        return tf.while_loop(lambda at, *_: at + size <= steps, turn, start, shapes)

    units = len(layer.recurrent_kernel)
    state = [tf.reshape(each, [batch, units]) for each in state]
    outputs = tf.zeros([tf.maximum(steps, _BLOCK), batch, units])  # a block must fit, run or not
    _, outputs, state = blocks(1, *blocks(_BLOCK, tf.constant(0), outputs, state))
    return outputs[:steps], state


def _write(x: tf.Tensor, at: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    written = internals.dynamic_update_slice(x, rows, tf.stack([at, *[0] * (x.shape.rank - 1)]))
    written.set_shape(x.shape)
    return written


def _slice(node: Node, x: tf.Tensor, *bounds: tf.Tensor) -> Any:
    """Past LiteRT's highest rank, one axis at a time."""
    if max(x.shape.rank or 0, node.op.outputs[0].shape.rank or 0) <= _MAX_RANK:
        return node.copy(x, *bounds)
    axis = 0
    for item in stand_ins.index_of(node, x, *bounds):
        if item is None:
            x = tf.expand_dims(x, axis)
        elif not (isinstance(item, slice) and item == WHOLE):
            x = tf.gather(x, tf.range(sizes(x)[axis])[item], axis=axis)
        axis += item is None or isinstance(item, slice)
    return x


def _concat(node: Node, first: tf.Tensor, *rest: tf.Tensor) -> Any:
    """Before TensorFlow 2.22, the converter takes any concat of an unstack for a reshape."""
    if tf.is_symbolic_tensor(first) and first.op.type == "Unpack":
        whole = first.op.inputs[0]
        if whole.shape.rank is not None:
            first = tf.gather(whole, first.value_index, axis=first.op.get_attr("axis"))
    return node.copy(first, *rest)


def _broadcast(node: Node, x: tf.Tensor, shape: tf.Tensor) -> Any:
    """LiteRT's takes an element at a time. The ones have only the axes that may be repeated."""
    wanted = node.op.outputs[0].shape
    if not x.dtype.is_floating or not wanted.rank or wanted.rank != x.shape.rank:
        return node.copy(x, shape)
    lengths = [
        1 if n and n == m else shape[i]
        for i, (n, m) in enumerate(zip(x.shape, wanted, strict=True))
    ]
    return x * tf.ones(lengths, x.dtype)


def _power(x: tf.Tensor, n: tf.Tensor) -> tf.Tensor:
    """The converter would turn these two into its own roots."""
    known = internals.static_value(n) if n.shape.rank == 0 else None
    return formulas.sqrt(x) if known == 0.5 else 1 / formulas.sqrt(x) if known == -0.5 else x**n


def _phase(x: tf.Tensor) -> tf.Tensor:
    """Past this size float32 angles are over a turn apart, and LiteRT's sine grows without end."""
    return tf.clip_by_value(tf.abs(x), 0, 1e8)


STAND_INS: dict[str, Rule] = {
    **stand_ins.SHARED,
    "BroadcastTo": _broadcast,
    "ConcatV2": _concat,
    "StridedSlice": _slice,
    "TensorListSetItem": loops.writing(_write),
    "ZerosLike": lambda _, x: tf.fill(tf.shape(x), tf.zeros([], x.dtype)),  # see `_hides`
}
FORMULAS = formulas.SHARED | {
    "Neg": lambda x: x * -1,  # LiteRT subtracts from 0, which never gives -0
    "Sqrt": formulas.sqrt,
    "Rsqrt": lambda x: 1 / formulas.sqrt(x),
    "Pow": _power,
    "Exp": formulas.exp,
    "Log": formulas.log,
    "Sin": lambda x: sign_of(x) * tf.sin(_phase(x)),
    "Cos": lambda x: tf.cos(_phase(x)),
    "Sinh": formulas.sinh,
    "Cosh": formulas.cosh,
    "Asinh": formulas.asinh,
    "Softplus": lambda x: tf.nn.relu(x) + formulas.log1p(tf.exp(-tf.abs(x))),
    "Sigmoid": lambda x: tf.sigmoid(tf.clip_by_value(x, -200, 200)),  # LiteRT's ends in NaN
    "FloorDiv": lambda a, b: tf.floor(a / b),  # LiteRT's raises an error on a zero
}

_CONVERT = """
import gc, pathlib, sys
gc.disable()  # Python would search TensorFlow's objects all through its import, and at the exit
sys.modules.setdefault("keras", None)  # skips a third of that import
import tensorflow as tf
gc.freeze()
gc.enable()
_, folder, quantize = sys.argv
converter = tf.lite.TFLiteConverter.from_saved_model(folder)
converter.canonicalizing_inf_as_min_max_float = False
converter.optimizations = [tf.lite.Optimize.DEFAULT] if quantize else []
converter.target_spec.supported_types = [tf.float16] if quantize == "float16" else []
pathlib.Path(folder, "model.tflite").write_bytes(converter.convert())
"""


def _hides(x: constants.Constant, quantize: str | None, is_large: bool) -> bool:
    """The converter folds zeros, which loses their signs, and may crash on a dynamic shape.

    For float16 it rounds every constant, and an epsilon to zero. A loop is slow with hidden ones.
    """
    if quantize and x.role == "weight":
        return False
    if quantize == "float16" or (quantize and x.role == "transform"):
        return True
    is_heavy = is_large and x.values.size >= constants.LARGE and not x.is_in_a_loop
    return is_heavy or not x.values.any()


def convert(graph: Graph, path: Path, quantize: str | None, notes: str) -> None:
    """In a process of its own, because on some dynamic shapes the converter crashes."""
    is_large = sum(np.asarray(x).nbytes for x in graph.closure.values()) > _MAX_SHOWN
    function, hidden = constants.hiding(graph, lambda x: _hides(x, quantize, is_large))
    inputs = [spec.name for spec in function.input_signature]
    outputs = [*function.get_concrete_function().structured_outputs]
    # A SavedModel takes only some names, so the converter is given the places.
    specs = [tf.TensorSpec.from_spec(x, f"x{i}") for i, x in enumerate(function.input_signature)]
    numbered = tf.function(
        lambda *x: {f"y{outputs.index(name)}": y for name, y in function(*x).items()},
        specs,
        autograph=False,
    )
    with tempfile.TemporaryDirectory() as folder:
        module = tf.Module()
        module.weights = numbered.get_concrete_function().variables
        tf.saved_model.save(module, folder, numbered.get_concrete_function())
        command = [sys.executable, "-P", "-c", _CONVERT, folder, quantize or ""]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode == 0:
            content = Path(folder, "model.tflite").read_bytes()
            return _finish(content, path, inputs, outputs, hidden, notes)
    causes = re.findall(r"error: (.+)", done.stderr) or done.stderr.splitlines()[-1:]
    if found := re.search(r"'tfl?\.(\w+)'", " ".join(causes)):
        raise MissingOp(found[1])
    ending = "crashed" if done.returncode < 0 else "failed"
    raise ExportError(
        f"TensorFlow's converter {ending}: {''.join(causes[:1])}. Static shapes may help"
    )


def _finish(
    content: bytes,
    path: Path,
    inputs: list[str],
    outputs: list[str],
    hidden: dict[str, constants.Constant],
    notes: str,
) -> None:
    """Gives the inputs and outputs their names and order, and fills in the hidden constants."""
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema

    model = schema.ModelT.InitFromPackedBuf(content)
    (signature,) = model.signatureDefs
    main = model.subgraphs[signature.subgraphIndex]

    def stored(data: np.ndarray) -> int:
        model.buffers.append(schema.BufferT(data.reshape(-1).view(np.uint8)))
        return len(model.buffers) - 1

    for ends, names in (signature.inputs, inputs), (signature.outputs, outputs):
        ends.sort(key=lambda x: int(x.name[1:]))
        for end, name in zip(ends, names, strict=True):
            end.name = name
    for tensor in (x for each in model.subgraphs for x in each.tensors):
        tensor.name = tensor.name[:_MAX_NAME].decode(errors="ignore")
    for end in signature.inputs:
        main.tensors[end.tensorIndex].name = f"serving_default_{end.name}:0"
    known = {x.tensorIndex: hidden[x.name].values for x in signature.inputs if x.name in hidden}
    signature.inputs = [x for x in signature.inputs if x.name not in hidden]
    main.inputs = [x.tensorIndex for x in signature.inputs]
    main.outputs = [x.tensorIndex for x in signature.outputs]
    for op in [*main.operators]:  # a weight that a kernel takes in another order is stored in that
        kind = model.operatorCodes[op.opcodeIndex].builtinCode
        if kind == schema.BuiltinOperator.TRANSPOSE and op.inputs[0] in known:
            order = model.buffers[main.tensors[op.inputs[1]].buffer].data.view(np.int32)
            known[op.outputs[0]] = known[op.inputs[0]].transpose(order)
            main.operators.remove(op)
    for index in known.keys() & {*main.outputs, *(x for op in main.operators for x in op.inputs)}:
        main.tensors[index].buffer = stored(known[index])
    note = schema.MetadataT("bcomplex32", stored(np.frombuffer(notes.encode(), np.uint8)))
    model.metadata = [*(model.metadata or []), note]
    room = 2 * len(content) + sum(x.values.nbytes for x in hidden.values())  # growing would copy
    builder = flatbuffers.Builder(min(room, flatbuffers.Builder.MAX_BUFFER_SIZE))
    builder.Finish(model.Pack(builder), b"TFL3")
    path.write_bytes(memoryview(builder.Bytes)[builder.Head() :])


def load(path: Path, threads: int | None = None) -> Run:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model_content=path.read_bytes(), num_threads=threads)
    runner = interpreter.get_signature_runner()
    return lambda inputs: runner(**inputs)
