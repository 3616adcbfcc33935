"""A ported function: each call traces the original, builds it from planes, and rounds."""

import contextvars
import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import tensorflow as tf

from ..._core import internals
from ..._core.precision import narrow
from ..._core.target import Target
from ...pair import Pair, holds_pair
from ..rules.planes import Complex, written_out
from ..rules.recompute import RecomputingWalk
from ..rules.walk import Walk, keeping
from ..tracing import func_graphs
from ..tracing.program import Program, read
from ..tracing.trace import Trace
from .eager import EagerRunner

Recompute = bool | Literal["bfloat16"]

# While a ported function is being traced, the op types that it keeps.
_enclosing: contextvars.ContextVar[frozenset[str] | None] = contextvars.ContextVar(
    "enclosing", default=None
)


@dataclass(frozen=True)
class Options:
    keep: frozenset[str] = frozenset()  # op types
    recompute: Recompute = False
    is_whole: bool = False  # a Keras model, which is taken not to be one layer of many


@dataclass(frozen=True)
class Porting:
    """The attribute `porting` of a port. Keras and TensorFlow would search a tuple for weights."""

    original: Any
    options: Options
    function: Callable[..., Any]


def ported_function(fn: Callable[..., Any], options: Options) -> Callable[..., Any]:
    run_eagerly = EagerRunner(functools.partial(_build, options, rounds=True))

    def ported(*args: Any, **kwargs: Any) -> Any:
        # Inside another ported function the results stay complex64, which that one then rebuilds.
        enclosing = None if tf.executing_eagerly() else _enclosing.get()
        own = replace(options, keep=options.keep | (enclosing or frozenset()))
        if own.keep == enclosing and not (own.recompute or holds_pair((args, kwargs))):
            return func_graphs.with_autograph(fn)(*args, **kwargs)
        token = _enclosing.set(own.keep)
        try:
            trace = Trace(fn, args, kwargs)
        finally:
            _enclosing.reset(token)
        if tf.executing_eagerly():
            outputs = run_eagerly(trace.graph, trace.arguments)
        else:
            for variable in trace.graph.variables:
                func_graphs.watch_variable(variable)
            program, closure = read(trace.graph, Target.current().xla)
            outputs = _build(own, program, [*trace.arguments, *closure], rounds=enclosing is None)
        # What was not rounded to a Pair gets the original's dtype.
        return trace.finish([tf.complex(*z) if isinstance(z, Complex) else z for z in outputs])

    internals.name_after(ported, fn)
    internals.exempt_from_autograph(ported)
    vars(ported)["porting"] = Porting(fn, options, ported)
    return ported


def _build(options: Options, program: Program, inputs: list[Any], rounds: bool) -> list[Any]:
    if options.recompute:
        in_bfloat16 = options.recompute == "bfloat16"
        walk: Walk = RecomputingWalk(options.keep, in_bfloat16, options.is_whole)
    else:
        walk = Walk(functools.partial(keeping, options.keep))
    with tf.name_scope(internals.MARK):
        outputs = [written_out(value) for value in walk(program, inputs)]
    return [Pair(*map(narrow, z)) if rounds and _is_single(z) else z for z in outputs]


def _is_single(value: Any) -> bool:
    return isinstance(value, Complex) and value.x.dtype == tf.float32
