"""Makes a model a pure function: of its inputs, and of the variables that it assigns."""

import functools
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import tensorflow as tf

from .._porting.rules.known_ops import GROUPS, RULES, Rule
from .._porting.rules.node import Node
from .._porting.rules.planes import Complex, Value, split, written_out
from .._porting.rules.walk import keeping
from .._porting.tracing import func_graphs
from . import Arrays, ExportError, Run, loops
from .frozen import Graph, folded, place_of
from .loops import Cell
from .signature import as_complex, interleave, scaled

NARROW = (tf.bfloat16, tf.float16)
_FRAMES = (1, 0.5, 0.25, 1, 0.5, 1, 1, 0.25)  # the self-check streams these multiples of an input


def _rows(scatter: Callable[..., tf.Tensor]) -> Rule:
    return lambda _, old, at, new: scatter(old, at[..., None], new)


def _slice(node: Node, old: tf.Tensor, *bounds_and_new: tf.Tensor) -> tf.Tensor:
    """Slices the elements' positions, because neither runtime can write to a slice."""
    *bounds, new = bounds_and_new
    masks = {a.name: node[a.name] for a in node.op.op_def.attr if a.name.endswith("_mask")}
    at = tf.strided_slice(tf.reshape(tf.range(tf.size(old)), tf.shape(old)), *bounds, **masks)
    new = tf.reshape(tf.broadcast_to(new, tf.shape(at)), [-1])
    flat = tf.tensor_scatter_nd_update(tf.reshape(old, [-1]), tf.reshape(at, [-1, 1]), new)
    return tf.reshape(flat, tf.shape(old))


# Each gives a plane of the variable's new value, from that of its old one.
_ASSIGNMENTS: dict[str, Rule] = {
    "AssignVariableOp": lambda _, old, new: new,
    "AssignAddVariableOp": lambda _, old, new: old + new,
    "AssignSubVariableOp": lambda _, old, new: old - new,
    "ResourceScatterUpdate": _rows(tf.tensor_scatter_nd_update),
    "ResourceScatterAdd": _rows(tf.tensor_scatter_nd_add),
    "ResourceScatterNdUpdate": lambda _, *x: tf.tensor_scatter_nd_update(*x),
    "ResourceScatterNdAdd": lambda _, *x: tf.tensor_scatter_nd_add(*x),
    "ResourceStridedSliceAssign": _slice,
}
# A variable's value stands in the place of its handle. A file asserts and prints nothing.
_READS: dict[str, Rule] = {
    "ReadVariableOp": lambda _, x: x,
    "DeepCopy": lambda _, x: x,
    "CheckNumerics": lambda _, x: x,
    "ResourceGather": lambda node, x, at: tf.gather(x, at, batch_dims=node["batch_dims"]),
    "ResourceGatherNd": lambda _, x, at: tf.gather_nd(x, at),
}


class State:
    """`pure` is the model in float32, and `names` maps each input of state to its output."""

    def __init__(self, ported: Any) -> None:
        self.graph = graph = Graph(ported)
        variables = {id(x.handle): x for x in graph.function.variables}
        self.closure = [variables.get(id(tensor), tensor) for tensor in graph.closure.values()]
        read = graph.program.readers()
        assigned = [
            x
            for x, key in zip(self.closure, graph.closure, strict=True)
            if isinstance(x, tf.Variable) and any(op.type in _ASSIGNMENTS for op in read[key])
        ]
        taken = {*(spec.name for spec in graph.specs), *graph.function.structured_outputs}
        self.variables = dict(zip(_free_names(len(assigned), taken), assigned, strict=True))
        self.names = {name: f"{name}_out" for name in self.variables}
        self.initial = {name: _array(x) for name, x in self.variables.items()}
        self.is_mixed = any(x.dtype in NARROW for step in graph.steps for x in step.op.outputs)
        specs = [*graph.specs, *map(self._spec, self.variables)]
        self.pure = tf.function(self._call, specs, autograph=False)

    def _spec(self, name: str) -> tf.TensorSpec:
        variable, first = self.variables[name], self.initial[name]
        shape = variable.shape + [2] * variable.dtype.is_complex
        return tf.TensorSpec(shape.with_rank(first.ndim), first.dtype, name)

    def _call(self, *tensors: tf.Tensor) -> dict[str, tf.Tensor]:
        count = len(self.graph.specs)
        cells = {
            id(variable): Cell(Complex(*tf.unstack(x, axis=-1)) if variable.dtype.is_complex else x)
            for variable, x in zip(self.variables.values(), tensors[count:], strict=True)
        }
        closure = [cells.get(id(x)) or _known(x) for x in self.closure]
        outputs = self.graph.run(_pure_op, [*tensors[:count], *closure])
        for name, cell in zip(self.names.values(), cells.values(), strict=True):
            is_complex = isinstance(cell.value, Complex)
            outputs[name] = tf.stack(cell.value, -1) if is_complex else cell.value
        return outputs

    def streamed(self, step: Run) -> Run:
        """Runs a few frames from the initial state. Each output gets a first axis for them."""

        def run(inputs: Arrays) -> Arrays:
            state, frames = self.initial, []
            for gain in _FRAMES:
                frames.append(step(scaled(inputs, gain) | state))
                state = {name: frames[-1][output] for name, output in self.names.items()}
            return {name: _joined([frame[name] for frame in frames]) for name in frames[0]}

        return run if self.variables else step

    def on_variables(self, model: Run, inputs: Arrays) -> Arrays:
        """Runs the user's own model as a step of the file, and puts its variables back."""
        before = {name: x.read_value() for name, x in self.variables.items()}
        try:
            for name, x in self.variables.items():
                given = as_complex(inputs[name]) if x.dtype.is_complex else inputs[name]
                x.assign(np.asarray(given, x.dtype.as_numpy_dtype))
            outputs = model(inputs)
            return outputs | {self.names[name]: _array(x) for name, x in self.variables.items()}
        finally:
            for name, x in self.variables.items():
                x.assign(before[name])


def _free_names(count: int, taken: Collection[str]) -> list[str]:
    names = (f"state_{place}" for place in range(count + len(taken)))
    return [name for name in names if name not in taken and f"{name}_out" not in taken][:count]


def _array(variable: tf.Variable) -> np.ndarray:
    return interleave(tf.cast(variable, _widened(variable.dtype)))


def _joined(frames: list[np.ndarray]) -> np.ndarray:
    are_alike = len({x.shape for x in frames}) == 1  # a buffer may grow
    return np.stack(frames) if are_alike else np.concatenate(frames, None)


def _widened(dtype: tf.DType) -> tf.DType:
    return tf.float32 if dtype in NARROW else dtype


def _known(tensor: Any) -> Value:
    if tensor.dtype == tf.resource:
        return tensor  # such as a lookup table, whose ops are refused
    with tf.init_scope():
        return split(tf.cast(tf.convert_to_tensor(tensor), _widened(tensor.dtype)))


def _on_each_plane(rule: Rule, node: Node, *inputs: Value) -> Value:
    if not isinstance(inputs[0], Complex):
        return rule(node, *inputs)
    planes = [x.tensors() if isinstance(x, Complex) else (x, x) for x in inputs]
    return Complex(*map(functools.partial(rule, node), *planes))


def _pure_op(node: Node, *inputs: Value) -> Any:
    op, kind = node.op, node.op.type
    if kind in loops.REBUILT:
        return loops.REBUILT[kind](node, *inputs)
    values = [x.value if isinstance(x, Cell) else x for x in inputs]
    if kind in _ASSIGNMENTS and isinstance(inputs[0], Cell):
        inputs[0].value = written_out(_on_each_plane(_ASSIGNMENTS[kind], node, *values))
        return []
    if kind in _READS:
        return _on_each_plane(_READS[kind], node, *values)
    if kind == "VariableShape":
        return tf.shape(tf.nest.flatten(values)[0], node["out_type"])
    if kind in ("Assert", "PrintV2"):
        return []
    if (op.op_def.is_stateful or "Random" in kind) and kind not in RULES["Control flow"]:
        raise ExportError(f"{kind} at {place_of(op)} {_why_not(kind)}")
    if not any(x.dtype in NARROW for x in (*op.inputs, *op.outputs)) and "TensorList" not in kind:
        return folded(keeping(GROUPS["fft"]), node, *inputs)
    if kind == "Bitcast":
        raise ExportError(
            f"Bitcast at {place_of(op)} reads the bits of a 16-bit float, which the file lacks. "
            "Write that step in complex64, and not with operations on Pairs"
        )
    if kind == "Const":
        return tf.constant(np.float32(tf.get_static_value(op.outputs[0])))
    return func_graphs.copy_op(op, values, _widened)[0]


def _why_not(kind: str) -> str:
    if kind.startswith("Cudnn"):
        return "runs only on a GPU. Give the layer use_cudnn=False, or export with no visible GPU"
    return (
        "is random, or has an effect that a file cannot hold. Make a random value an argument, "
        "and change a variable with `assign`"
    )
