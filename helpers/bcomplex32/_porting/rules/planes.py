"""A complex value inside a ported function, and the ways to and from a complex tensor."""

from typing import Any

import tensorflow as tf

from ..._core.algebra import Complex, Plane, is_zero

# What stands for a traced tensor: a real tensor or a Complex, which may hold two tensor lists.
Value = Any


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
