"""Assertions and `tf.print` show a complex value as its two planes."""

import tensorflow as tf

from .node import Node
from .planes import Complex, Value


def assertion(node: Node, condition: tf.Tensor, *data: Value) -> list[Value]:
    shown = [_text(value, node["summarize"]) for value in data]
    node.effects.append(
        tf.raw_ops.Assert(condition=condition, data=shown, summarize=node["summarize"])
    )
    return []


def formatted(node: Node, *values: Value) -> tf.Tensor:
    options = {name: node[name] for name in ("template", "placeholder", "summarize")}
    return tf.raw_ops.StringFormat(inputs=[_text(x, node["summarize"]) for x in values], **options)


def as_string(node: Node, z: Complex) -> tf.Tensor:
    x, y = (node.copy(plane)[0] for plane in z.tensors())
    return tf.strings.join(["(", x, ",", y, ")"])


def _text(value: Value, summarize: int) -> tf.Tensor:
    if not isinstance(value, Complex):
        return value
    return tf.strings.format("{} + 1j * {}", [*value.tensors()], summarize=summarize)
