"""Complex arithmetic for TensorFlow in half the bytes of `complex64`.

A `Pair` holds a complex tensor as two bfloat16 tensors. Each operation computes in float32 and
rounds its result once. `as_pair` makes a Pair, and `port` runs unchanged `complex64` code on Pairs.

All examples in this package assume the imports of this one.

Example:
    >>> import numpy as np
    >>> import tensorflow as tf
    >>> import bcomplex32 as bc
    >>> z = bc.as_pair(np.array([1 + 2j, 3j]))
    >>> bc.port(tf.square)(z) + 1
    Pair([-2.+4.j, -8.+0.j], shape=(2,))
"""

import sys as _sys
from collections.abc import Callable as _Callable
from typing import NoReturn as _NoReturn

from . import _patches, _protocols
from . import refusals as _refusals
from ._core import internals as _internals
from ._core.autodiff import jvp, value_and_grad
from ._core.convert import as_pair, from_interleaved, to_complex64, to_interleaved, to_ml_dtypes
from ._elementwise.operations import (
    abs,
    abs2,
    add,
    angle,
    bcomplex32_mul,
    conj,
    cos,
    divide,
    equal,
    exp,
    imag,
    log,
    multiply,
    negative,
    not_equal,
    polar,
    pow,
    real,
    reciprocal,
    rsqrt,
    sign,
    sin,
    sqrt,
    subtract,
    tanh,
    where,
)
from ._exporting.export import export
from ._files.storage import load, save
from ._linear.contractions import einsum, matmul, vdot
from ._linear.fourier import fft, fft2, ifft, ifft2, irfft, rfft
from ._linear.reductions import cumsum, mean, sum
from ._linear.structure import concat, full_like, reshape, stack, transpose, zeros_like
from ._porting.port import port
from .pair import Pair

__all__ = [
    "Pair",
    "abs",
    "abs2",
    "add",
    "angle",
    "as_pair",
    "bcomplex32_mul",
    "concat",
    "conj",
    "cos",
    "cumsum",
    "divide",
    "einsum",
    "equal",
    "exp",
    "export",
    "fft",
    "fft2",
    "from_interleaved",
    "full_like",
    "ifft",
    "ifft2",
    "imag",
    "irfft",
    "jvp",
    "load",
    "log",
    "matmul",
    "mean",
    "multiply",
    "negative",
    "not_equal",
    "polar",
    "port",
    "pow",
    "real",
    "reciprocal",
    "reshape",
    "rfft",
    "rsqrt",
    "save",
    "sign",
    "sin",
    "sqrt",
    "stack",
    "subtract",
    "sum",
    "tanh",
    "to_complex64",
    "to_interleaved",
    "to_ml_dtypes",
    "transpose",
    "value_and_grad",
    "vdot",
    "where",
    "zeros_like",
]

_protocols.bind()
_patches.install()

# AutoGraph would convert everything that these functions call, which doubles the time to trace.
# `jvp` and `value_and_grad` are not exempt, because the user's function must still be converted.
for _name in set(__all__) - {"Pair", "jvp", "value_and_grad"}:
    _internals.exempt_from_autograph(globals()[_name])

# A pickle names the module of each function and class. This one stays when their files move.
for _name in __all__:
    globals()[_name].__module__ = __name__
# The pickles of commit 5ce362d name modules that are gone.
_GONE = "autodiff contractions convert fourier operations reductions storage structure"
for _name in _GONE.split():
    _sys.modules[f"{__name__}.{_name}"] = _sys.modules[__name__]


def __getattr__(name: str) -> _Callable[..., _NoReturn]:
    """Makes names such as `bc.maximum` raise an error that says why they do not exist."""
    for refusal in _refusals.REFUSALS:
        if name in refusal.functions:
            return refusal.function()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
