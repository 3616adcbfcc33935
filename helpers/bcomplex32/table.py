"""The table of elementwise operations. Tests, the sweep, the benchmark and the docs read it."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from ._elementwise import operations as ops

Kind = Literal["pair", "real", "bool"]


class Operation(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[Kind, ...]
    result: Kind

    @property
    def name(self) -> str:
        return self.function.__name__


_ONE: tuple[Kind, ...] = ("pair",)
_TWO: tuple[Kind, ...] = ("pair", "pair")

OPERATIONS = {
    operation.name: operation
    for operation in (
        Operation(ops.add, _TWO, "pair"),
        Operation(ops.subtract, _TWO, "pair"),
        Operation(ops.multiply, _TWO, "pair"),
        Operation(ops.divide, _TWO, "pair"),
        Operation(ops.pow, _TWO, "pair"),
        Operation(ops.negative, _ONE, "pair"),
        Operation(ops.conj, _ONE, "pair"),
        Operation(ops.reciprocal, _ONE, "pair"),
        Operation(ops.sign, _ONE, "pair"),
        Operation(ops.real, _ONE, "real"),
        Operation(ops.imag, _ONE, "real"),
        Operation(ops.abs, _ONE, "real"),
        Operation(ops.abs2, _ONE, "real"),
        Operation(ops.angle, _ONE, "real"),
        Operation(ops.exp, _ONE, "pair"),
        Operation(ops.log, _ONE, "pair"),
        Operation(ops.sin, _ONE, "pair"),
        Operation(ops.cos, _ONE, "pair"),
        Operation(ops.tanh, _ONE, "pair"),
        Operation(ops.sqrt, _ONE, "pair"),
        Operation(ops.rsqrt, _ONE, "pair"),
        Operation(ops.polar, ("real", "real"), "pair"),
        Operation(ops.where, ("bool", "pair", "pair"), "pair"),
        Operation(ops.equal, _TWO, "bool"),
        Operation(ops.not_equal, _TWO, "bool"),
    )
}
UNARY = [name for name, operation in OPERATIONS.items() if operation.arguments == _ONE]
DIFFERENTIABLE = [name for name, operation in OPERATIONS.items() if operation.result != "bool"]
