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
from ._core.autodiff import jvp as jvp
from ._core.autodiff import value_and_grad as value_and_grad
from ._core.convert import as_pair as as_pair
from ._core.convert import from_interleaved as from_interleaved
from ._core.convert import to_complex64 as to_complex64
from ._core.convert import to_interleaved as to_interleaved
from ._core.convert import to_ml_dtypes as to_ml_dtypes
from ._elementwise.operations import abs as abs
from ._elementwise.operations import abs2 as abs2
from ._elementwise.operations import add as add
from ._elementwise.operations import angle as angle
from ._elementwise.operations import bcomplex32_mul as bcomplex32_mul
from ._elementwise.operations import conj as conj
from ._elementwise.operations import cos as cos
from ._elementwise.operations import divide as divide
from ._elementwise.operations import equal as equal
from ._elementwise.operations import exp as exp
from ._elementwise.operations import imag as imag
from ._elementwise.operations import log as log
from ._elementwise.operations import multiply as multiply
from ._elementwise.operations import negative as negative
from ._elementwise.operations import not_equal as not_equal
from ._elementwise.operations import polar as polar
from ._elementwise.operations import pow as pow
from ._elementwise.operations import real as real
from ._elementwise.operations import reciprocal as reciprocal
from ._elementwise.operations import rsqrt as rsqrt
from ._elementwise.operations import sign as sign
from ._elementwise.operations import sin as sin
from ._elementwise.operations import sqrt as sqrt
from ._elementwise.operations import subtract as subtract
from ._elementwise.operations import tanh as tanh
from ._elementwise.operations import where as where
from ._exporting.export import export as export
from ._files.storage import load as load
from ._files.storage import save as save
from ._linear.contractions import einsum as einsum
from ._linear.contractions import matmul as matmul
from ._linear.contractions import vdot as vdot
from ._linear.fourier import fft as fft
from ._linear.fourier import fft2 as fft2
from ._linear.fourier import ifft as ifft
from ._linear.fourier import ifft2 as ifft2
from ._linear.fourier import irfft as irfft
from ._linear.fourier import rfft as rfft
from ._linear.reductions import cumsum as cumsum
from ._linear.reductions import mean as mean
from ._linear.reductions import sum as sum
from ._linear.structure import concat as concat
from ._linear.structure import full_like as full_like
from ._linear.structure import reshape as reshape
from ._linear.structure import stack as stack
from ._linear.structure import transpose as transpose
from ._linear.structure import zeros_like as zeros_like
from ._porting.port import port as port
from .pair import Pair as Pair

__all__ = sorted(name for name, x in globals().items() if callable(x) and not name.startswith("_"))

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
