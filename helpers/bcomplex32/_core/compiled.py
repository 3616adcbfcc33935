"""Caches traces of the formulas, so that eager calls do not run them one op at a time.

A large eager call goes through XLA, where a formula is one pass over memory and not dozens. A small
one runs a graph that serves every shape, so changing shapes compile nothing.

A *key* is a tuple whose first item stands for the operation. Calls with equal keys must pass
equivalent functions.
"""

import math
from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable
from typing import Any

import tensorflow as tf

from .derivative_rules import Tensors
from .target import Target

# Below this many elements, one compilation costs as much as dozens of calls.
MIN_ELEMENTS = 2**18
# How many variants of one operation are traced on their first call.
FREE_VARIANTS = 8
MAX_ENTRIES = 256

Function = Callable[[Tensors], Tensors]
Key = tuple[Hashable, ...]


class Cache:
    """The most recently used traces of functions.

    A trace takes as long as many calls, and TensorFlow never frees an XLA program. So once an
    operation has FREE_VARIANTS traces, the next shape or exponent is traced on its second call,
    the one after on its third, and so on. Those that never recur use no memory.
    """

    def __init__(self, jit_compile: bool) -> None:
        self.jit_compile = jit_compile
        self.traces: OrderedDict[Hashable, Function] = OrderedDict()
        self.waiting: OrderedDict[Hashable, int] = OrderedDict()  # calls of what is not yet traced
        self.variants: Counter[Hashable] = Counter()  # traces made, by operation

    def get(self, key: Key, function: Function, specs: Any, at_once: bool = False) -> Any:
        """The trace of `function` for these TensorSpecs, or None if it is still too rarely used."""
        entry = (key, tuple(specs), Target.current())
        traced = self.traces.pop(entry, None)
        if traced is None:
            calls = self.waiting.pop(entry, 0) + 1
            if not at_once and calls + FREE_VARIANTS <= self.variants[key[0]] + 1:
                _remember(self.waiting, entry, calls)
                return None
            self.variants[key[0]] += 1
            traced = tf.function(
                lambda *args: function(args), jit_compile=self.jit_compile, autograph=False
            ).get_concrete_function(*specs)
        _remember(self.traces, entry, traced)
        return traced


def _remember(entries: OrderedDict[Hashable, Any], entry: Hashable, value: Any) -> None:
    entries[entry] = value
    if len(entries) > MAX_ENTRIES:
        entries.popitem(last=False)


programs, graphs = Cache(jit_compile=True), Cache(jit_compile=False)


def run(key: Key, function: Function, tensors: Tensors, any_shape: bool = False) -> Tensors:
    """Returns `function(tensors)`, and speeds up an eager call.

    `any_shape` says that the function can be traced without knowing shapes or ranks.
    """
    if not tf.executing_eagerly() or tf.config.functions_run_eagerly():
        return function(tensors)
    traced = None
    if max(math.prod(tensor.shape) for tensor in tensors) >= MIN_ELEMENTS:
        traced = programs.get(key, function, [tf.TensorSpec(x.shape, x.dtype) for x in tensors])
    if traced is None and any_shape:
        traced = graphs.get(key, function, _without_shapes(tensors))
    return function(tensors) if traced is None else traced(*tensors)


def call(key: Key, function: Function, tensors: Tensors) -> Tensors:
    """Returns `function(tensors)` by calling one graph that all shapes and all callers share."""
    return graphs.get(key, function, _without_shapes(tensors), at_once=True)(*tensors)


def _without_shapes(tensors: Tensors) -> list[tf.TensorSpec]:
    return [tf.TensorSpec(None, tensor.dtype) for tensor in tensors]
