"""A Pair's operators, and what it does where Python, NumPy or TensorFlow would take it for a tuple.

Each case gives the complex result or a refusal, through a protocol that they offer. Iteration and
`len` mean the two planes, and a Pair of specs or shapes stays a plain tuple.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from . import refusals
from ._core import internals
from ._core.convert import is_tensor
from ._elementwise import operations
from ._linear import contractions, indexing
from .pair import Pair, holds_pair, holds_values

# Each of Python's binary operators, the ufunc that NumPy calls for `array OP z`, and its operation.
OPERATORS: dict[str, tuple[np.ufunc, Callable[[Any, Any], Any]]] = {
    "add": (np.add, operations.add),
    "sub": (np.subtract, operations.subtract),
    "mul": (np.multiply, operations.multiply),
    "truediv": (np.divide, operations.divide),
    "pow": (np.power, operations.pow),
    "matmul": (np.matmul, contractions.matmul),
    "eq": (np.equal, operations.equal),
    "ne": (np.not_equal, operations.not_equal),
}


def _methods_of(name: str, operation: Callable[[Any, Any], Any]) -> dict[str, Any]:
    def compare(z: Pair, other: Any) -> Any:
        if other is None or isinstance(other, str) or not holds_values(z):
            return getattr(tuple, f"__{name}__")(z, other)
        return operation(z, other)

    if name in ("eq", "ne"):
        return {f"__{name}__": compare}
    return {f"__{name}__": operation, f"__r{name}__": lambda z, other: operation(other, z)}


def _getitem(z: Pair, key: Any) -> Any:
    if holds_values(z) or is_tensor(z.real):  # which a KerasTensor is too
        return indexing.index(z, key)
    if isinstance(z.real, tuple | tf.TensorShape) and key not in (0, 1):
        raise refusals.AS_ONE_SHAPE.error()
    return tuple.__getitem__(z, key)


def _contains(z: Pair, value: Any) -> bool:
    if not holds_values(z):
        return tuple.__contains__(z, value)
    if value is None:  # a gradient's planes may be missing
        return z.real is None or z.imag is None
    return bool(tf.reduce_any(z == value))


def _only_without_values(
    method: Callable[..., Any], refusal: refusals.Refusal
) -> Callable[..., Any]:
    def guarded(z: Pair, *args: Any) -> Any:
        if holds_values(z):
            raise refusal.error()
        return method(tuple(z), *args)

    guarded.__doc__ = f"Raises a TypeError. {refusal.error()}"
    return guarded


def _array_ufunc(z: Pair, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    operation = dict(OPERATORS.values()).get(ufunc)
    if operation is None or method != "__call__" or options:
        raise refusals.IN_UFUNC.error()
    return operation(*inputs)


def _refuse_as_tensor(value: Any, *args: Any, **kwargs: Any) -> Any:
    if holds_pair(value):
        raise refusals.AS_ONE_TENSOR.error()
    return NotImplemented


def bind() -> None:
    """Called once, when the package is imported."""
    methods: dict[str, Any] = {
        "__neg__": operations.negative,
        "__pos__": lambda z: z,
        "__abs__": operations.abs,
        "__complex__": lambda z: complex(z.numpy().item()),
        "__getitem__": _getitem,
        "__contains__": _contains,
        # NumPy reads the first of these two. TensorFlow's eager kernels read only the second, and
        # would take its array for a constant, which has no gradient.
        "__array_struct__": property(lambda z: z.numpy().__array_struct__),
        "__array__": refusals.AS_ONE_TENSOR.function(),
        "__array_ufunc__": _array_ufunc,
        "__array_priority__": 1000,  # makes `array * z` defer to a wrapped Pair too
        "__bool__": _only_without_values(bool, refusals.AS_TRUTH),
        "__reversed__": _only_without_values(reversed, refusals.AS_SEQUENCE),
        "count": _only_without_values(operator.countOf, refusals.AS_SEQUENCE),
        "index": _only_without_values(tuple.index, refusals.AS_SEQUENCE),
    }
    for name, (_, operation) in OPERATORS.items():
        methods |= _methods_of(name, operation)
    for refusal in refusals.REFUSALS:
        methods |= {f"__{name}__": refusal.function() for name in refusal.operators}
    for name, method in methods.items():
        setattr(Pair, name, method)

    sequences = list, tuple, internals.TupleWrapper
    tf.register_tensor_conversion_function(sequences, _refuse_as_tensor, priority=0)
    internals.restore_as(Pair)
