"""The Pair type. Its operators and other methods are bound in `_protocols.py`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf


class Pair(NamedTuple):
    """A complex tensor, held as two bfloat16 tensors of one shape that are called its planes.

    Make one with `bc.as_pair`. The constructor neither rounds nor checks, because TensorFlow and
    Keras also fill it with specs and `None`.

    It has the operators `+ - * / ** @ == !=`, `-z` and `abs(z)`, and `z[key]` indexes the complex
    elements as in NumPy. To apply a TensorFlow function to it, use `bc.port`.

    It is a tuple, so that tapes, `tf.data` and Keras can handle it. Therefore `len`, unpacking and
    iteration mean the two planes and not the rows.

    Attributes:
        real: The real parts, a bfloat16 tensor or variable.
        imag: The imaginary parts, of the same shape and dtype.

    Example:
        >>> z = bc.as_pair([1 + 2j, 3j, -1])
        >>> z[:2] * 2 + 1
        Pair([3.+4.j, 1.+6.j], shape=(2,))
        >>> real, imag = z
        >>> real.dtype, len(z), z.shape[0]
        (tf.bfloat16, 2, 3)
    """

    real: tf.Tensor
    imag: tf.Tensor

    @property
    def shape(self) -> tf.TensorShape:
        """The `tf.TensorShape` of the complex tensor, which is that of each plane.

        For lengths that are known only at run time, use `tf.shape(z.real)`.

        Example:
            >>> bc.as_pair([[1j, 2, 3]]).shape
            TensorShape([1, 3])
        """
        return self.real.shape

    def numpy(self) -> np.ndarray:
        """Copies the values to the host. It works only eagerly, and has no gradient.

        Returns:
            A NumPy array of dtype `complex64`, with exactly these values.

        Example:
            >>> bc.as_pair([1 + 2j, 3j]).numpy()
            array([1.+2.j, 0.+3.j], dtype=complex64)
        """
        bits = np.stack([plane_bits(plane) for plane in self], axis=-1)
        widened = np.ascontiguousarray(bits.astype(np.uint32) << 16)
        return widened.view(np.complex64)[..., 0]

    def __repr__(self) -> str:
        if all(is_plane(plane) and hasattr(plane, "numpy") for plane in self):
            try:
                values = np.array2string(self.numpy(), separator=", ", prefix="Pair(")
                return f"Pair({values}, shape={tuple(self.shape)})"
            except (ValueError, NotImplementedError):
                pass  # unequal planes, or variables in a graph: show them one by one
        return f"Pair(real={self.real!r}, imag={self.imag!r})"


Pair.real.__doc__ = """The real parts, as a bfloat16 tensor. `bc.real` can give them in float32.

Example:
    >>> float(bc.as_pair(1 + 2j).real)
    1.0
"""
Pair.imag.__doc__ = """The imaginary parts, as a bfloat16 tensor. `bc.imag` gives float32 too.

Example:
    >>> float(bc.as_pair(1 + 2j).imag)
    2.0
"""


def is_plane(value: Any) -> bool:
    """Whether `value` is a bfloat16 tensor or variable, of TensorFlow or of Keras."""
    return tf.is_tensor(value) and value.dtype == tf.bfloat16


def is_named_pair(value: Any) -> bool:
    """Whether `value` is a Pair, or the named tuple that a SavedModel returns in its place."""
    return getattr(value, "_fields", None) == Pair._fields


def is_pair(value: Any) -> bool:
    """Whether an operation takes `value` for a Pair. A reloaded Keras model passes a list."""
    if is_named_pair(value):
        return True
    return isinstance(value, list | tuple) and len(value) == 2 and all(map(is_plane, value))


def holds_pair(nest: Any) -> bool:
    """Whether there is a Pair anywhere in these lists, tuples and dicts."""
    if not isinstance(nest, (list, tuple, dict)):
        return False
    items = nest.values() if isinstance(nest, dict) else nest
    return is_named_pair(nest) or any(map(holds_pair, items))


def refuse_ambiguous_lists(nest: Any, who: str) -> None:
    """Raises at a list of two bfloat16 tensors of one shape, anywhere in a function's arguments."""
    if isinstance(nest, list) and is_pair(nest):
        first, second = nest
        if tf.TensorShape(first.shape).is_compatible_with(second.shape):
            raise TypeError(
                f"{who}: a list of two bfloat16 tensors is ambiguous. Pass bc.as_pair of it if it "
                "is one complex value, or a tuple if it is two real tensors"
            )
    if isinstance(nest, Mapping | list | tuple):
        for item in nest.values() if isinstance(nest, Mapping) else nest:
            refuse_ambiguous_lists(item, who)


def holds_values(z: Pair) -> bool:
    """False for the Pairs of specs, shapes and None that TensorFlow and Keras use as tuples."""
    kinds = np.ndarray | tf.distribute.DistributedValues
    return any(isinstance(plane, kinds) or tf.is_tensor(plane) for plane in z)


def plane_bits(plane: tf.Tensor) -> np.ndarray:
    """The bit patterns of an eager plane, as `uint16`."""
    if tf.is_symbolic_tensor(plane):
        raise TypeError(
            "A Pair has no values while a graph is traced: return it from the tf.function first"
        )
    if getattr(plane, "dtype", None) != "bfloat16":
        raise TypeError(f"A plane must be a bfloat16 tensor, not {plane!r}: use bc.as_pair")
    readable = plane if hasattr(plane, "numpy") else tf.convert_to_tensor(plane)
    return np.asarray(readable.numpy()).view(np.uint16)
