"""The gradients of a formula, of every order. Each is a rule whose own gradient is the next.

The first is the formula's float32 pullback. That is fast and keeps its range, but it works on
exponent bits, which TensorFlow cannot differentiate. So the second is TensorFlow's gradient of the
formula's textbook pullback, the third is its gradient of the second, and so on.

Forward mode transposes a gradient by differentiating it, so a tangent counts as one order more.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import tensorflow as tf

from .._core import compiled
from .._core.derivative_rules import Derivative, Tensors, with_rule
from .._core.operands import Planes, Wide, to_wide
from .._core.precision import narrow
from .._core.shapes import sum_to_shape
from .formulas.formula import Formula, Pullback, grouped


@dataclass(frozen=True)
class Gradient:
    """The rule for one order of a formula's gradient."""

    formula: Formula
    counts: tuple[int, ...]  # the number of planes of each operand
    broadcasts: bool
    lower: tuple[int, ...] = ()  # the number of tensors that each lower order takes

    def attached_to(self, forward: compiled.Function, inputs: Tensors) -> list[tf.Tensor]:
        return with_rule(forward, self, inputs, self._to_save)

    def __call__(self, inputs: Tensors, incoming: Tensors) -> Tensors:
        tensors = [*inputs, *incoming]
        return self._next_order(len(tensors)).attached_to(self._compute, tensors)

    def _next_order(self, count: int) -> "Gradient":
        return replace(self, lower=(*self.lower, count))

    def _compute(self, tensors: Tensors) -> Tensors:
        """The inputs' gradients, from the inputs followed by the incoming gradients."""
        order = len(self.lower) + 1
        key = ((self.formula.name, order), self)
        function: compiled.Function = self._textbook
        if order == 1:
            function = functools.partial(self._pull, self.formula.pullback)
            if tf.executing_eagerly():
                return compiled.run(key, function, tensors, any_shape=True)
        elif order == 2 and self.formula.pushforward:
            function = functools.partial(self._push, self.formula.pushforward)
        # Tracing hundreds of ops is slow, so each order is traced once and then called.
        gradients = compiled.run(key, functools.partial(compiled.call, key, function), tensors)
        for gradient, tensor in zip(gradients, tensors, strict=False):
            gradient.set_shape(tensor.shape)
        return gradients

    def plain(self, inputs: Tensors, incoming: Tensors) -> Tensors:
        """This rule in ops that TensorFlow can differentiate."""
        return self._textbook([*inputs, *incoming])

    def _to_save(self, inputs: Tensors, results: Tensors) -> Derivative:
        """A SavedModel stores a rule's ops, but not the rules that those have in turn.

        So it gets the plain rule, unless that is slower than the pullback. The next order is then
        attached by a function, which joins the graph now so that its rule is stored too.
        """
        if self.lower or not self.formula.textbook:
            return self.plain
        dtypes = tuple(tensor.dtype for tensor in (*inputs, *results))
        attach = _attaching(self._next_order(len(dtypes)), len(inputs), dtypes)
        attach.add_to_graph()

        def saved(inputs: Tensors, incoming: Tensors) -> Tensors:
            tensors = [*inputs, *incoming]
            return attach(*self._compute([tf.stop_gradient(x) for x in tensors]), *tensors)

        return saved

    def _textbook(self, tensors: Tensors) -> Tensors:
        function = functools.partial(self._pull, self.formula.textbook or self.formula.pullback)
        for count in self.lower:
            function = functools.partial(_differentiate, function, count)
        return function(tensors)

    def _push(self, pushforward: Callable[..., Planes], tensors: Tensors) -> Tensors:
        """The second order, with the tangent in float32. Forward mode uses only that part of it."""
        planes, count = sum(self.counts), self.lower[0]
        g, operands, tangents = tensors[planes:count], tensors[:planes], tensors[count:]
        tangent = pushforward(to_wide(g), self._widened(operands), self._widened(tangents))
        return [*self._textbook(tensors)[:planes], *map(narrow, tangent)]

    def _widened(self, planes: Tensors) -> list[Wide]:
        return [to_wide(operand) for operand in grouped(planes, self.counts)]

    def _pull(self, pullback: Pullback, tensors: Tensors) -> Tensors:
        """The first order: `tensors` are the operands' planes, and then the incoming gradient's."""
        operands = grouped(tensors, self.counts)
        gradients = pullback(to_wide(tensors[sum(self.counts) :]), *self._widened(tensors))
        return [
            narrow(sum_to_shape(gradient, plane) if self.broadcasts else gradient, plane.dtype)
            for planes, pulled in zip(operands, gradients, strict=True)
            for plane, gradient in zip(planes, pulled, strict=False)  # a real operand has no dL/dy
        ]


@functools.lru_cache(maxsize=256)
def _attaching(gradient: Gradient, count: int, dtypes: tuple[tf.DType, ...]) -> Any:
    """A function that gives `count` results the plain `gradient`. Their inputs follow them."""

    def attach(*tensors: tf.Tensor) -> list[tf.Tensor]:
        return with_rule(lambda _: tensors[:count], gradient.plain, tensors[count:])

    specs = [tf.TensorSpec(None, dtype) for dtype in (*dtypes[:count], *dtypes)]
    with tf.init_scope():
        return tf.function(attach, autograph=False).get_concrete_function(*specs)


def _differentiate(function: compiled.Function, count: int, tensors: Tensors) -> Tensors:
    """The gradients of the first `count` tensors, when the rest flow into `function` of them."""
    inputs = [tf.identity(tensor) for tensor in tensors[:count]]  # one may be there twice
    return tf.gradients(
        function(inputs), inputs, list(tensors[count:]), unconnected_gradients="zero"
    )
