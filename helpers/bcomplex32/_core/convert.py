"""Conversions between Pairs and other tensors and arrays."""

from collections.abc import Callable, Mapping
from typing import Any

import ml_dtypes
import numpy as np
import tensorflow as tf

from ..pair import Pair, holds_pair, is_pair, plane_bits
from .barriers import gradients_apart
from .derivative_rules import Tensors, with_rule
from .precision import round_once, widen, widen_operand
from .shapes import broadcast_against, require_broadcastable, require_equal_shapes
from .uses import captured_in_float32

Move = Callable[[Tensors], Tensors]


def as_pair(real: Any, imag: Any = None) -> Pair:
    """Makes a Pair, by rounding each real and imaginary part to bfloat16 once.

    Each part keeps 8 significant bits, which is two to three decimal digits. Gradients flow back to
    a tensor or a variable. A list of exactly two bfloat16 tensors is read as the real and the
    imaginary part, because reloaded models return a Pair in that form.

    Args:
        real: A number, list, NumPy array, tensor or Pair, complex or real. If `imag` is given, this
            is the real part.
        imag: The imaginary part. Both arguments must then be real, and they broadcast as in
            `tf.complex`.

    Returns:
        A Pair of the same shape.

    Example:
        >>> bc.as_pair([1 + 2j, 0.1])
        Pair([1.        +2.j, 0.10009766+0.j], shape=(2,))
        >>> bc.as_pair(tf.constant([1.0, 2.0]), 3.0)
        Pair([1.+3.j, 2.+3.j], shape=(2,))
    """
    with tf.name_scope("as_pair"):
        if imag is None and is_pair(real):
            return checked_pair(real)
        if imag is None:
            return Pair(*both_planes([round_once(x) for x in _parts(real, "as_pair's argument")]))
        named = {}
        for name, value in {"real": real, "imag": imag}.items():
            parts = list(value) if is_pair(value) else _parts(value, name)
            if len(parts) == 2:
                raise TypeError(f"as_pair(real, imag) takes real planes, but {name} is complex")
            named[name] = parts[0]
        x, y = gradients_apart(list(named.values()))
        require_broadcastable("as_pair", [x.shape, y.shape])
        rounded = {"real": round_once(_broadcast(x, y)), "imag": round_once(_broadcast(y, x))}
        return Pair(*require_equal_shapes(rounded))


def to_complex64(z: Pair) -> tf.Tensor:
    """Converts a Pair to a `complex64` tensor, exactly and differentiably.

    This puts a complex dtype into the graph, which the audit reports. For a NumPy array, use
    `z.numpy()`.

    Args:
        z: A Pair.

    Returns:
        A `complex64` tensor of the same shape.

    Example:
        >>> bc.to_complex64(bc.as_pair([1 + 2j]))
        <tf.Tensor: shape=(1,), dtype=complex64, numpy=array([1.+2.j], dtype=complex64)>
    """
    return tf.complex(*map(widen_operand, checked_pair(z)))


def to_interleaved(z: Pair) -> tf.Tensor:
    """Packs a Pair into one tensor, for an interface that takes only one.

    Every bit is kept, and gradients flow through. `from_interleaved` is the inverse.

    Args:
        z: A Pair.

    Returns:
        A bfloat16 tensor of shape `[*z.shape, 2]`, with the real part first.

    Example:
        >>> packed = bc.to_interleaved(bc.as_pair([1 + 2j, 3j]))
        >>> tf.cast(packed, tf.float32).numpy().tolist()
        [[1.0, 2.0], [0.0, 3.0]]
    """
    (interleaved,) = _move_bits(_interleave, _deinterleave, list(checked_pair(z)))
    return interleaved


def from_interleaved(values: Any) -> Pair:
    """Unpacks a Pair from one tensor. It is the inverse of `to_interleaved`.

    Nothing is rounded, so another dtype is refused. For float32 data, use `bc.as_pair(x[..., 0],
    x[..., 1])`.

    Args:
        values: A bfloat16 tensor or array of shape `[..., 2]`, with the real part first.

    Returns:
        A Pair without that last axis.

    Example:
        >>> bc.from_interleaved(tf.constant([[1, 2], [0, 3]], tf.bfloat16))
        Pair([1.+2.j, 0.+3.j], shape=(2,))
    """
    tensor = _checked_plane(values, "from_interleaved's argument")
    if not tensor.shape[-1:].is_compatible_with([2]):
        raise ValueError(f"from_interleaved needs a last axis of 2, but got shape {tensor.shape}")
    return Pair(*_move_bits(_deinterleave, _interleave, [tensor]))


def to_ml_dtypes(z: Pair) -> np.ndarray:
    """Copies a Pair into a NumPy array that takes 4 bytes an element.

    It works only eagerly. `as_pair` converts such an array back.

    Args:
        z: A Pair.

    Returns:
        An array of dtype `ml_dtypes.bcomplex32`, with the same shape and the same bits.

    Example:
        >>> array = bc.to_ml_dtypes(bc.as_pair([1 + 2j, 3j]))
        >>> array.nbytes, bc.as_pair(array)
        (8, Pair([1.+2.j, 0.+3.j], shape=(2,)))
    """
    bits = np.stack([plane_bits(plane) for plane in checked_pair(z)], axis=-1)
    return np.ascontiguousarray(bits).view(ml_dtypes.bcomplex32)[..., 0]


def both_planes(planes: Tensors) -> Tensors:
    """Adds an imaginary plane of zeros to the one plane of a real value."""
    return planes if len(planes) == 2 else [planes[0], tf.zeros_like(planes[0])]


def checked_pair(z: Any, name: str = "z") -> Pair:
    """Whatever `is_pair` accepts, as a Pair of two bfloat16 tensors with equal shapes."""
    if not is_pair(z):
        raise TypeError(
            f"{name} must be a Pair, not {type(z).__name__}: convert it with bc.as_pair"
        )
    real, imag = z
    return Pair(*checked_planes({f"{name}.real": real, f"{name}.imag": imag}))


def checked_planes(planes: Mapping[str, Any], strict: bool = False) -> list[tf.Tensor]:
    """The named values as bfloat16 tensors of one shape."""
    tensors = {name: _checked_plane(x, name) for name, x in planes.items()}
    return require_equal_shapes(tensors, strict)


def host_parts(value: Any, name: str) -> list[np.ndarray]:
    """Splits Python or NumPy numbers into one real array or two, with no loss."""
    array = np.asarray(value)
    if array.dtype == ml_dtypes.bcomplex32:
        # Its `.imag` gives zeros on NumPy 2.4.
        halves = array.reshape(-1).copy().view(ml_dtypes.bfloat16)
        return [halves[start::2].reshape(array.shape) for start in (0, 1)]
    if array.dtype.kind == "c":
        return [_native_floats(array.real), _native_floats(array.imag)]
    if array.dtype.kind in "biuf" or array.dtype == ml_dtypes.bfloat16 or isinstance(value, int):
        return [_native_floats(array)]
    raise TypeError(f"{name} must hold numbers, not {type(value).__name__} of dtype {array.dtype}")


def is_tensor(value: Any) -> bool:
    """Whether `value` is a tensor or a variable, of TensorFlow or of Keras."""
    return tf.is_tensor(value) or hasattr(value, "__tf_tensor__")


def _broadcast(plane: tf.Tensor, other: tf.Tensor) -> tf.Tensor:
    """Broadcasts along the axes that are missing, or known while tracing to have length 1."""
    own, full = plane.shape, tf.broadcast_static_shape(plane.shape, other.shape)
    if own.rank is None or (own.rank == full.rank and [*own].count(1) == [*full].count(1)):
        return plane
    plane = widen(plane) if plane.dtype.size < 4 else plane  # its gradient is a sum
    return broadcast_against(plane, other)


def _interleave(planes: Tensors) -> Tensors:
    return [tf.stack(planes, axis=-1)]


def _deinterleave(tensors: Tensors) -> Tensors:
    # A GPU cannot unstack 16-bit integers. The squeeze refuses a last axis other than 2.
    return [tf.squeeze(half, -1) for half in (tensors[0][..., :1], tensors[0][..., 1:])]


def _move_bits(move: Move, move_back: Move, tensors: Tensors) -> Tensors:
    """Moves bits as integers, because XLA moves bfloat16 as float32 and loses NaN payloads.

    They are signed, because a GPU has no kernel to stack uint16.
    """

    def forward(inputs: Tensors) -> Tensors:
        return [tf.bitcast(x, tf.bfloat16) for x in move([tf.bitcast(x, tf.int16) for x in inputs])]

    return with_rule(forward, lambda _, incoming: move_back(incoming), tensors)


def _native_floats(array: np.ndarray) -> np.ndarray:
    if array.dtype == ml_dtypes.bfloat16:
        return array
    single = array.dtype.kind == "f" and array.dtype.itemsize <= 4
    return array.astype(np.float32 if single else np.float64, copy=False)


def tensor_in(value: Any, name: str) -> tf.Tensor | None:
    """`value` as one tensor if it is or holds tensors, and None if it is all on the host."""
    if not any(map(is_tensor, tf.nest.flatten(value))):
        return None
    if holds_pair(value):  # TensorFlow would stack its planes as real numbers
        raise TypeError(f"{name} is a sequence of Pairs: join them with bc.stack")
    return _converted(value, name)


def _converted(value: Any, name: str) -> tf.Tensor:
    if type(value).__name__ == "KerasTensor":
        raise TypeError(
            f"{name} is a KerasTensor, which only layers take: compute inside a layer's call, or "
            "port the whole model: bc.port(model)"
        )
    return tf.convert_to_tensor(value)


def _parts(value: Any, name: str) -> list[tf.Tensor]:
    tensor = tensor_in(captured_in_float32(value), name)
    if tensor is None:
        return [tf.constant(part) for part in host_parts(value, name)]
    if tensor.dtype.is_complex:
        return [tf.math.real(tensor), tf.math.imag(tensor)]
    if not (tensor.dtype.is_floating or tensor.dtype.is_integer or tensor.dtype.is_bool):
        raise TypeError(f"{name} must hold numbers, not {tensor.dtype.name}")
    return [tensor]


def _checked_plane(value: Any, name: str) -> tf.Tensor:
    if is_tensor(value):
        value = _converted(captured_in_float32(value), name)
    dtype = getattr(value, "dtype", None)
    found = getattr(dtype, "name", type(value).__name__)
    if found != "bfloat16":
        remedy = "round it with bc.as_pair"
        if found == "float32" and name.endswith(".real"):  # as Keras casts it
            remedy += (
                ". If Keras has cast it, give the layer dtype='mixed_bfloat16' or autocast=False, "
                "and feed the model a tf.data.Dataset"
            )
        raise TypeError(f"{name} must be bfloat16, not {found}: {remedy}")
    return value if tf.is_tensor(value) else tf.constant(np.asarray(value))
