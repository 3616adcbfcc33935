"""Sends large eager calls through XLA, where a formula is one pass over memory and not dozens."""

import math
from collections.abc import Callable, Hashable

import tensorflow as tf

from .rules import Tensors

# Below this many elements, one compilation costs as much as dozens of calls.
MIN_ELEMENTS = 2**18
# XLA never frees a program. Calls that would need more programs than this run op by op.
MAX_PROGRAMS = 128

_programs: dict[Hashable, Callable[..., Tensors]] = {}


def run(key: Hashable, function: Callable[[Tensors], Tensors], tensors: Tensors) -> Tensors:
    """Returns `function(tensors)`. Calls with equal keys must pass equivalent functions."""
    if not tf.executing_eagerly() or tf.config.functions_run_eagerly():
        return function(tensors)
    signature = tuple((tuple(tensor.shape), tensor.dtype) for tensor in tensors)
    if max(math.prod(shape) for shape, _ in signature) < MIN_ELEMENTS:
        return function(tensors)
    program = _programs.get((key, signature))
    if program is None:
        if len(_programs) >= MAX_PROGRAMS:
            return function(tensors)
        traced = tf.function(lambda *args: function(args), jit_compile=True, autograph=False)
        specs = [tf.TensorSpec(shape, dtype) for shape, dtype in signature]
        program = _programs[key, signature] = traced.get_concrete_function(*specs)
    return program(*tensors)
