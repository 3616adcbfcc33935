"""Moves the roundings of `precision`, so that a value waits for its use in bfloat16."""

from collections import defaultdict

import tensorflow as tf

from ..tracing.program import Step
from .dataflow import FREE, kernel_of, rounds_to

# A rounding may change places with these.
_MOVES = FREE | {"Complex", "Imag", "Real", "Transpose"}


def reordered(steps: list[Step]) -> list[Step]:
    """Each value is narrowed as early as it can be, and widened as late."""
    steps = sorted(steps, key=lambda step: step.op.type != "Const" or bool(step.after))
    places = {step: place for place, step in enumerate(steps)}
    makers = {key: step for step in steps for key in step.outputs}
    constants = {step.outputs[0] for step in steps if step.op.type == "Const"}
    before = {
        step: [x for x in (*map(makers.get, step.reads), *step.after) if x in places]
        for step in steps
    }
    users = defaultdict[Step, list[Step]](list)
    for step in steps:
        for earlier in before[step]:
            users[earlier].append(step)
    movable = [step for step in steps if not (kernel_of(step) or step.gradient)]
    early, late = set[Step](), set[Step | None]()
    for step in reversed(movable):
        is_move = step.op.type in _MOVES and bool(users[step]) and early.issuperset(users[step])
        if step.inputs and (is_move or rounds_to(step.op) == tf.bfloat16):
            early.add(step)
    for step in movable:
        sources = [makers.get(key) for key in step.inputs if key not in constants]
        is_move = step.op.type in _MOVES and bool(sources) and late.issuperset(sources)
        if step in early:
            if any(sources):  # an input of the program is held anyway
                places[step] = max(map(places.__getitem__, before[step]))
        elif is_move or rounds_to(step.op) == tf.float32:
            late.add(step)
    for step in filter(late.__contains__, reversed(steps)):
        places[step] = min(map(places.__getitem__, users[step]), default=len(steps))
    return sorted(steps, key=places.__getitem__)
