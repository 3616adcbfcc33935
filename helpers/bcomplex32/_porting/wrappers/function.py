"""A ported function: each call traces the original, and builds it again from planes."""

import contextvars
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import tensorflow as tf

from ..._core import internals
from ..._core.precision import narrow
from ..._core.target import Target, holding
from ...pair import Pair, holds_pair
from ..passes.pruning import prune
from ..rules.planes import Complex, read_at_once, written_out
from ..rules.recompute import RecomputingWalk
from ..rules.walk import Walk, in_a_graph, keeping
from ..tracing import func_graphs
from ..tracing.program import read
from ..tracing.trace import Trace
from .notes import Notes

Recompute = bool | Literal["bfloat16"]

# While a ported function is being traced, the op types that it keeps.
_enclosing: contextvars.ContextVar[frozenset[str] | None] = contextvars.ContextVar(
    "enclosing", default=None
)

# What a `complex64` result can be made into, from its two planes.
_FORMS: dict[str, Callable[[tf.Tensor, tf.Tensor], Any]] = {
    "Pair": lambda x, y: Pair(narrow(x), narrow(y)),
    "complex64": tf.complex,
    "planes": Complex,  # for another port to take
}


@dataclass(frozen=True)
class Options:
    keep: frozenset[str] = frozenset()  # op types
    recompute: Recompute = False
    is_whole: bool = False  # a Keras model, which is taken not to be one layer of many
    results: str | None = None  # a key of `_FORMS`. Without one, the arguments decide


@dataclass(frozen=True)
class Porting:
    """The attribute `porting` of a port. Keras and TensorFlow would search a tuple for weights."""

    original: Any
    options: Options
    function: Callable[..., Any]
    notes: Notes


def ported_function(
    fn: Callable[..., Any], options: Options, notes: Notes | None = None
) -> Callable[..., Any]:
    own_notes = notes or Notes()

    def ported(*args: Any, **kwargs: Any) -> Any:
        enclosing = _enclosing.get() if is_inside_a_port() else None
        own = replace(options, keep=options.keep | (enclosing or frozenset()))
        if own.keep == enclosing and not (own.recompute or holds_pair((args, kwargs))):
            return func_graphs.with_autograph(fn)(*args, **kwargs)
        with holding(_enclosing, own.keep):
            trace = Trace(fn, args, kwargs)
        with tf.name_scope(internals.MARK):
            outputs = _rebuilt(trace, own, own_notes)
            # Inside another ported function the results stay complex64, for that one to rebuild.
            form = own.results or ("Pair" if trace.asks_for_pairs else "complex64")
            outputs = [
                _result(value, form if enclosing is None else "complex64") for value in outputs
            ]
        return trace.finish(outputs)

    internals.name_after(ported, fn)
    internals.exempt_from_autograph(ported)
    vars(ported)["porting"] = Porting(fn, options, ported, own_notes)
    return ported


def is_inside_a_port() -> bool:
    return _enclosing.get() is not None and not tf.executing_eagerly()


def _rebuilt(trace: Trace, options: Options, notes: Notes) -> list[Any]:
    for variable in trace.graph.variables:
        func_graphs.watch_variable(variable)
    program, closure = read(trace.graph, Target.current().xla)
    notes.note_pruning(prune(program, options.keep))
    closure = read_at_once(closure, trace.graph.variables, program)
    # Forward mode holds nothing for later, and cannot follow an eager recomputation.
    is_idle = not internals.is_recording() or func_graphs.is_in_forward_mode()
    if options.recompute and not (tf.executing_eagerly() and is_idle):
        walk: Walk = RecomputingWalk(
            options.keep, options.recompute == "bfloat16", "whole" if options.is_whole else "layer"
        )
    else:
        walk = Walk(keeping(options.keep))
    inputs = [*trace.arguments, *closure]
    dtypes = (x.dtype for step in program.all_steps() for x in step.op.outputs)
    if tf.executing_eagerly() and func_graphs.is_in_forward_mode() and tf.variant in dtypes:
        outputs = in_a_graph(lambda *x: walk(program, x), inputs)  # it cannot follow an eager list
    else:
        outputs = walk(program, inputs)
    if isinstance(walk, RecomputingWalk):
        notes.note_plan(walk.plan)
    if tf.executing_eagerly():
        for graph in trace.graph, *(body for step in program.all_steps() for body in step.bodies):
            func_graphs.forget_captures(graph)
    return outputs


def _result(value: Any, form: str) -> Any:
    if not isinstance(value, Complex):
        return value
    x, y = written_out(value)
    return _FORMS[form if x.dtype == tf.float32 else "complex64"](x, y)
