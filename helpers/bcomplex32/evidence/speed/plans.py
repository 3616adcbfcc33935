"""Shows where `bc.port` puts the checkpoints of a deep net under XLA."""

import itertools
import time
from typing import NamedTuple

import tensorflow as tf

from ..._core.target import Target
from ..._porting.passes.segments import Segment, segments_of
from ..._porting.tracing.program import read
from ..models.model import Block
from ..models.nets import NETS
from ..modes import compiled, in_mode

_SCOPE = "in_block"


class Plan(NamedTuple):
    """Places count blocks from the net's input, so 2.5 is half way through the third one's ops."""

    cuts: list[float]  # where each segment ends and the next begins
    seconds: float  # that it took to choose them


def plan_of(name: str, depth: int, in_bfloat16: bool = False) -> Plan:
    design, plans = NETS[name], []
    net = design.build(depth).with_each_block(_scoped)
    examples = [tf.TensorSpec(x.shape, x.dtype) for x in net.examples(design.batch)]

    def plan() -> None:
        graph = in_mode(net.loss, "graph", examples).get_concrete_function().graph
        start = time.perf_counter()
        segments = segments_of(read(graph)[0], Target(xla=True), 0.5 if in_bfloat16 else 1)
        seconds = time.perf_counter() - start
        *ends, total = itertools.accumulate(map(_ops_of_blocks, segments))
        plans.append(Plan([depth * end / total for end in ends], seconds))

    compiled(plan).get_concrete_function()  # the planner asks whether it is being traced for XLA
    return plans[0]


def _scoped(block: Block) -> Block:
    def call(*inputs: tf.Tensor) -> tf.Tensor:
        with tf.name_scope(_SCOPE):
            return block(*inputs)

    return call


def _ops_of_blocks(segment: Segment) -> int:
    return sum(step.op.name.startswith(_SCOPE) for step in segment.steps)
