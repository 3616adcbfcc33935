"""A complex value inside a ported function, and the ways to and from a Pair or a tensor."""

from typing import Any

import tensorflow as tf

from ..._core import internals
from ..._core.algebra import Complex, Plane, is_zero
from ..._core.precision import widen_argument
from ..._core.uses import captured_in_float32
from ...pair import Pair
from ..tracing import func_graphs
from ..tracing.program import Program

# What stands for a traced tensor: a real tensor or a Complex, which may hold two tensor lists.
Value = Any


def as_value(given: Any) -> Value:
    """What the rules see of an argument, or of a tensor that the function closes over."""
    if isinstance(given, Pair):
        # Going back, the reshape adds up a gather's repeated rows before they are rounded, and
        # `identity_n` gives an unused plane zeros in place of None.
        wide = [widen_argument(plane) for plane in given]
        return Complex(*tf.identity_n([tf.reshape(plane, tf.shape(plane)) for plane in wide]))
    if isinstance(given, Complex):
        return given
    if tf.executing_eagerly() or tf.is_symbolic_tensor(given) or not given.dtype.is_complex:
        return split(captured_in_float32(given))
    return _split_outside(given)


def _split_outside(tensor: tf.Tensor) -> Complex:
    """Splits an eager tensor once, so that the graph holds only its planes.

    A tape may watch the tensor now, or in any later call of the graph. Each is told of the split.
    """
    with tf.init_scope():
        planes = split(tensor)

    def joined(x: tf.Tensor, y: tf.Tensor) -> list[tf.Tensor]:
        return [tf.complex(tf.convert_to_tensor(x), tf.convert_to_tensor(y))]

    func_graphs.now_and_on_each_call(
        lambda: internals.record_operation("Bcomplex32Split", [*planes], [tensor], joined)
    )
    return planes


def read_ahead(program: Program, inputs: list[Any], variables: Any, recomputes: bool) -> list[Any]:
    """Puts the value of a variable that is only read in place of its handle, in two cases.

    TensorFlow would add up the gradients of a bfloat16 variable's many reads in bfloat16. And a
    loop that `recomputes` would hold a copy of its weights for each turn.
    """
    chosen = {id(x.handle): x for x in variables if recomputes or x.dtype == tf.bfloat16}
    inputs, readers = [*inputs], program.readers() if chosen else {}
    for place, key in enumerate(program.inputs):
        if (x := chosen.get(id(inputs[place]))) is not None and x.dtype.is_floating:
            others = [op for op in readers[key] if op.type != "ReadVariableOp"]
            is_wanted = x.dtype == tf.bfloat16 or any("While" in op.type for op in others)
            if is_wanted and all(map(func_graphs.function_graphs, others)):
                inputs[place] = tf.convert_to_tensor(captured_in_float32(x))
    return inputs


def split(tensor: tf.Tensor) -> Value:
    """The planes of a complex tensor, or any other tensor as it is."""
    is_complex = tensor.dtype.is_complex
    return Complex(tf.math.real(tensor), tf.math.imag(tensor)) if is_complex else tensor


def joined(value: Value) -> tf.Tensor:
    """Undoes `split`. Between two kept ops, that is the tensor that was split."""
    if not isinstance(value, Complex):
        return value
    x, y = (plane.op if tf.is_symbolic_tensor(plane) else None for plane in value)
    if x and y and (x.type, y.type) == ("Real", "Imag") and x.inputs[0] is y.inputs[0]:
        return x.inputs[0]
    return tf.complex(*value.tensors())


def written_out(value: Value) -> Value:
    return value.tensors() if isinstance(value, Complex) else value


def broadcast(x: Plane, y: Plane) -> Complex:
    """`x + iy`, for planes whose shapes may differ."""
    if is_zero(x) or is_zero(y):
        return Complex(x, y)
    a, b = tf.convert_to_tensor(x), tf.convert_to_tensor(y)
    if a.shape.is_fully_defined() and a.shape == b.shape:
        return Complex(a, b)
    shape = tf.broadcast_dynamic_shape(tf.shape(a), tf.shape(b))
    return Complex(
        *(p if q.shape.rank == 0 else tf.broadcast_to(p, shape) for p, q in [(a, b), (b, a)])
    )


def swap(z: Complex) -> Complex:
    """`y + ix`, which turns a circular function into its hyperbolic one and back."""
    return Complex(z.y, z.x)


def unmoved(constant: Plane, z: Complex) -> tf.Tensor:
    """A plane that does not change with `z`. Its gradient by `z` is zeros, and not None."""
    return tf.where(False, tf.add_n([plane for plane in z if not is_zero(plane)]), constant)
