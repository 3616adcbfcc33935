"""`bc.port`: checks the request, and ports a function, a module, a layer or a model."""

import copyreg
import functools
import types
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import keras
import tensorflow as tf

from .._core import internals
from .passes.segments import Recompute
from .rules.known_ops import GROUPS
from .tracing.func_graphs import AutoTrackable
from .wrappers.function import Options, Porting, Precision, ported_function
from .wrappers.keras_views import ported_layer
from .wrappers.views import View, ported_module


def port(
    fn: Callable[..., Any] | None = None,
    *,
    keep: str | Iterable[str] = (),
    recompute: Recompute = False,
    precision: Precision = "float32",
) -> Any:
    """Makes unchanged `complex64` TensorFlow code run on Pairs, with no complex dtype in its graph.

    The port does what the original does, and rounds only where you ask. Each call traces `fn` with
    a `complex64` tensor in place of each Pair, and builds it again from float32 planes. An eager
    call runs op by op, so for speed wrap it in a `tf.function`.

    >>> import tensorflow as tf, bcomplex32 as bc
    >>> @bc.port
    ... def shifted(z):
    ...     return tf.roll(z, 1, axis=0) * 1j
    >>> shifted(bc.as_pair([1, 2j])).numpy()
    array([-2.+0.j,  0.+1.j], dtype=complex64)

    Args:
        fn: A function of tensors, arrays and Python values in any nest, a Keras layer or model, or
            a callable `tf.Module`. Without it, `port` returns a decorator.
        keep: The ops that stay on TensorFlow's complex kernels: `"fft"`, `"linalg"` or op types
            such as `"Svd"`; one or several.
        recompute: `True` saves memory: the backward pass holds a few checkpoints, and computes the
            rest again. `"bfloat16"` also stores most of those in bfloat16, which costs the gradient
            some accuracy. Neither changes the results.
        precision: `"bfloat16"` is mixed precision. Products, convolutions and Fourier transforms
            take and give bfloat16 and add up in float32, and the backward pass holds only their
            results. Weights, elementwise ops, solves, phases and a loop's state stay float32.

    Returns:
        A function, layer, model or module, as `fn` is. It shares the weights of `fn`.
        If a call has Pairs and no `complex64` argument, or no complex argument at all, each
        `complex64` result is rounded to a Pair. Otherwise every result keeps its dtype. A call
        raises a `TypeError`, with the op and its line, at a complex op that is neither known nor
        kept.
    """
    if recompute not in (False, True, "bfloat16"):
        raise ValueError(f'recompute is False, True or "bfloat16", not {recompute!r}')
    if precision not in ("float32", "bfloat16"):
        raise ValueError(f'precision is "float32" or "bfloat16", not {precision!r}')
    options = Options(kept_types(keep), recompute, precision)
    if fn is None:
        return functools.partial(port, **options.public)
    _require_portable(fn)
    if isinstance(fn, View):
        earlier, fn = fn.porting.options, fn.porting.original
        options = replace(
            earlier,
            keep=options.keep | earlier.keep,
            recompute=recompute or earlier.recompute,
            precision=precision if precision == "bfloat16" else earlier.precision,
        )
    if isinstance(fn, keras.Layer):
        return ported_layer(fn, options)
    if isinstance(fn, AutoTrackable):
        view = ported_module(fn, options)
        copyreg.pickle(type(view), _ported_again)
        return view
    return ported_function(fn, options)


def original_of(fn: Callable[..., Any]) -> Callable[..., Any]:
    """What `fn` is a port of, or `fn` itself if it is none."""
    if isinstance(fn, types.MethodType):
        return types.MethodType(original_of(fn.__func__), fn.__self__)
    porting = getattr(fn, "porting", None)
    # `functools.wraps` copies the attribute to a function that is no port.
    is_port = isinstance(porting, Porting) and (isinstance(fn, View) or porting.function is fn)
    return original_of(porting.original) if is_port else fn  # type: ignore[union-attr]


def kept_types(keep: str | Iterable[str] | None) -> frozenset[str]:
    """The op types that a value of `keep` stands for."""
    names = keep.replace(",", " ").split() if isinstance(keep, str) else list(keep or ())
    for name in names:
        if name not in GROUPS and not internals.is_op_type(name):
            raise ValueError(
                f'keep takes "fft", "linalg" or the type of a TensorFlow op, such as "Svd", '
                f"not {name!r}"
            )
    return frozenset().union(*(GROUPS.get(name, [name]) for name in names))


def _ported_again(view: View) -> Any:
    """A module's pickle names only what is public."""
    return functools.partial(port, **view.porting.options.public), (view.porting.original,)


def _require_portable(fn: Any) -> None:
    if isinstance(fn, type):
        raise TypeError(
            f"bc.port cannot take the class {fn.__name__}: port an instance of it, or put @bc.port "
            "on its method `call`"
        )
    if any(kind.__module__.startswith("tf_keras.") for kind in type(fn).__mro__):
        raise TypeError(
            "bc.port cannot take a layer or a model of the legacy tf-keras: build it with Keras 3, "
            "or port a function that calls it, as in bc.port(lambda x: model(x))"
        )
    if isinstance(fn, tf.Module) and not callable(fn):
        raise TypeError(f"bc.port cannot call a {type(fn).__name__}: port one of its methods")
    if not callable(fn):
        raise TypeError(f"bc.port takes a function, not {fn!r}: give its options by name")
