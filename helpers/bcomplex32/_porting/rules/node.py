"""One op of the traced graph, as a rule sees it."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np
import tensorflow as tf

from ..._core.frames import rank
from ..._core.target import Target
from ..tracing import func_graphs
from .planes import Value


class PortError(TypeError):
    """`bc.port` cannot build an op of the function from planes."""


@dataclass
class Node:
    """`walk(graph, inputs)` rebuilds a function that the op calls."""

    op: tf.Operation
    target: Target
    walk: Callable[[Any, Sequence[Value]], list[Value]]
    settings: Hashable  # equal for two nodes whose `walk` builds the same
    turns: int  # of a loop, that may run at once
    # What must have run before an op that has this one as a control input.
    effects: list[Any] = field(default_factory=list)
    in_float64: bool = False  # the planes are wider than the op's own

    def __getitem__(self, attribute: str) -> Any:
        return self.op.get_attr(attribute)

    def copy(self, *inputs: tf.Tensor, real: bool = True) -> list[tf.Tensor]:
        """The same op on other inputs. With `real`, its complex dtypes become their planes'."""

        def dtype_for(dtype: tf.DType) -> tf.DType:
            return tf.float64 if self.in_float64 else dtype.real_dtype if real else dtype

        outputs, made = func_graphs.copy_op(self.op, inputs, dtype_for)
        self.effects.append(made)
        return outputs

    def constant(self, index: int) -> np.ndarray | None:
        """An input's value if the function made it a constant, or its one value if filled."""
        tensor = self.op.inputs[index]
        if tensor.op.type == "ZerosLike":
            return np.zeros(())
        tensor = tensor.op.inputs[1] if tensor.op.type == "Fill" else tensor
        is_own = func_graphs.is_own_constant(tensor)
        return np.asarray(tf.get_static_value(tensor)) if is_own else None

    def refuse(self, reason: str, remedy: str) -> NoReturn:
        raise PortError(f"bc.port cannot port {self.op.type} at {self.source}: {reason}. {remedy}.")

    @property
    def source(self) -> str:
        return source_of(self.op)


def source_of(op: tf.Operation) -> str:
    """`file.py:LINE` of a traced or a rebuilt op: the user's innermost frame, or a package's."""
    frames = reversed(func_graphs.origin_of(op).traceback or [])
    frame = max(frames, key=lambda frame: rank(frame.filename), default=None)
    return f"{frame.filename}:{frame.lineno}" if frame else f"the node {op.name}"
