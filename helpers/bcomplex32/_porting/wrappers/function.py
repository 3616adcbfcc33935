"""A ported function: each call traces the original, and builds it again from planes."""

import contextvars
import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import tensorflow as tf

from ..._core import internals
from ..._core.precision import narrow
from ..._core.target import Target, holding
from ...pair import Pair, holds_pair
from ..passes.precision import may_round, round_heavy_ops
from ..passes.pruning import prune
from ..passes.segments import Extent, Recompute
from ..passes.sensitivity import left_in_float32
from ..rules.node import PortError, source_of
from ..rules.ordering import pairs_written
from ..rules.planes import Complex, read_ahead, written_out
from ..rules.recompute import RecomputingWalk
from ..rules.walk import Walk, in_a_graph, is_kept, keeping
from ..tracing import func_graphs
from ..tracing.program import Program, Step, read
from ..tracing.trace import Trace
from .notes import Notes

Precision = Literal["float32", "bfloat16"]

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
    precision: Precision = "float32"
    extent: Extent = "layer"  # only a Keras model is taken not to be one layer of many
    results: str | None = None  # a key of `_FORMS`. Without one, the arguments decide
    only_lines: frozenset[str] | None = None  # the audit rounds one source line at a time

    @property
    def public(self) -> dict[str, Any]:
        """As the arguments of `bc.port`."""
        return {"keep": sorted(self.keep), "recompute": self.recompute, "precision": self.precision}

    def covers(self, inner: "Options") -> bool:
        """Whether a port that this one calls asks for nothing more."""
        is_as_precise = inner.precision in ("float32", self.precision)
        return inner.keep == self.keep and is_as_precise and not inner.recompute


# Those of the ported function that is being traced.
_enclosing: contextvars.ContextVar[Options | None] = contextvars.ContextVar(
    "enclosing", default=None
)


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
        own = replace(options, keep=options.keep | (enclosing or options).keep)
        if enclosing and enclosing.covers(own) and not holds_pair((args, kwargs)):
            return func_graphs.with_autograph(fn)(*args, **kwargs)
        with holding(_enclosing, own):
            trace = Trace(fn, args, kwargs)
        with tf.name_scope(internals.MARK):
            outputs = _rebuilt(trace, own, own_notes)
            # Inside another ported function the results stay complex64, for that one to rebuild.
            form = own.results or ("Pair" if trace.asks_for_pairs else "complex64")
            outputs = [
                _result(value, form if enclosing is None else "complex64") for value in outputs
            ]
            if own.recompute:
                outputs = pairs_written(outputs)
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
    target = Target.current()
    program, closure = read(trace.graph, target.xla)
    rounded = set[Step]()
    if options.precision == "bfloat16" and not target.exported:
        left = left_in_float32(program)
        rounded = {step for step in program.all_steps() if may_round(step) and step not in left}
        notes.note_precision(rounded, left)
        if options.only_lines is not None:
            rounded = {step for step in rounded if source_of(step.op) in options.only_lines}
    notes.note_pruning(prune(program, options.keep, rounded))
    if rounded:
        round_heavy_ops(program, rounded, functools.partial(is_kept, options.keep), target)
    # Forward mode holds nothing for later, and cannot follow an eager recomputation.
    is_idle = not internals.is_recording() or func_graphs.is_in_forward_mode()
    recomputes = bool(options.recompute or rounded) and not (tf.executing_eagerly() and is_idle)
    if recomputes:
        walk: Walk = RecomputingWalk(options.keep, options.recompute, options.extent)
    else:
        walk = Walk(keeping(options.keep))
    inputs = read_ahead(program, [*trace.arguments, *closure], trace.graph.variables, recomputes)
    dtypes = (x.dtype for step in program.all_steps() for x in step.op.outputs)
    if tf.executing_eagerly() and func_graphs.is_in_forward_mode() and tf.variant in dtypes:
        _refuse_seeded_draws(program)
        outputs = in_a_graph(lambda *x: walk(program, x), inputs)  # it cannot follow an eager list
    else:
        outputs = walk(program, inputs)
    if options.recompute and isinstance(walk, RecomputingWalk):
        notes.note_plan(walk.plan)
    if tf.executing_eagerly():
        for graph in trace.graph, *(body for step in program.all_steps() for body in step.bodies):
            func_graphs.forget_captures(graph)
    return outputs


def _refuse_seeded_draws(program: Program) -> None:
    """A graph that is built for one call would draw the same numbers on every call."""
    for step in program.all_steps():
        if step.is_random and (step.op.get_attr("seed") or step.op.get_attr("seed2")):
            raise PortError(
                f"bc.port cannot port {step.op.type} at {source_of(step.op)}: it is seeded, and an "
                "eager ForwardAccumulator follows a tensor array. Use bc.jvp, or a tf.function."
            )


def _result(value: Any, form: str) -> Any:
    if not isinstance(value, Complex):
        return value
    x, y = written_out(value)
    return _FORMS[form if x.dtype == tf.float32 else "complex64"](x, y)
