"""Keras's own training step of each model, in every way that a user could set it up."""

import functools
import gc
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

import bcomplex32 as bc

from ..models import MODELS, build
from ..modes import in_mode
from ..quiet import warnings_hidden
from ..records import Check, judge
from .measuring import MODE_NAMES, Row, Trial, measured, peak_bytes

FULL_SIZE = 2**22  # of a chain's input. Another size changes the models' batches in proportion.


class Setting(NamedTuple):
    label: str
    options: dict[str, Any] | None = None  # of `bc.port`; without them, the model is not ported
    policy: str = "float32"
    by_hand: bool = False  # tf.recompute_grad around each block


SETTINGS = {
    "complex64": Setting("complex64"),
    "port": Setting("bc.port(model)", {}),
    "recompute": Setting('keep="fft", recompute=True', {"keep": "fft", "recompute": True}),
    "recompute_bf16": Setting(
        'keep="fft", recompute="bfloat16"', {"keep": "fft", "recompute": "bfloat16"}
    ),
    "bf16": Setting('precision="bfloat16"', {"precision": "bfloat16"}),
    "bf16_recompute": Setting(
        'precision="bfloat16", recompute=True', {"precision": "bfloat16", "recompute": True}
    ),
    "by_hand": Setting("tf.recompute_grad by hand", by_hand=True),
    "mixed": Setting("Keras's mixed_bfloat16", policy="mixed_bfloat16"),
}


def set_up(name: str, setting: str, tiny: bool = False) -> Any:
    """A fresh model, ready for `fit`."""
    _, options, policy, by_hand = SETTINGS[setting]
    model = build(name, tiny, policy)
    if by_hand:
        model.checkpoint = _recomputed
    ready = model if options is None else bc.port(model, **options)
    ready.optimizer.build(ready.trainable_variables)
    return ready


def _recomputed(block: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
    """`tf.recompute_grad` fails on a complex result, so such a block returns its two parts."""

    @tf.recompute_grad
    def parts(*inputs: tf.Tensor) -> list[tf.Tensor]:
        z = block(*inputs)
        return [tf.math.real(z), tf.math.imag(z)] if z.dtype.is_complex else [z]

    return lambda *inputs: functools.reduce(tf.complex, parts(*inputs))


@warnings_hidden()  # TensorFlow's own gradient of a cast to complex64 warns
def measure_model(
    name: str,
    size: int = FULL_SIZE,
    settings: Collection[str] = SETTINGS,
    modes: Collection[str] = MODE_NAMES,
    seconds: float = 5.0,
) -> Row:
    """`complex64` and these settings, each from the same weights."""
    count, source = max(1, MODELS[name].batch * size // FULL_SIZE), build(name)
    batches = [[tuple(map(tf.constant, source.examples(count, seed)))] for seed in range(2)]
    trials, gradients, not_run = [], [], {}
    for setting in dict.fromkeys(["complex64", *settings]):
        for mode in modes:
            model = set_up(name, setting)
            gc.freeze()  # or each first call would pay for searching the graphs of those before it
            try:
                trial = Trial(setting, mode, in_mode(model.train_step, mode), *batches)
            except (LookupError, tf.errors.InvalidArgumentError) as error:  # no gradient or kernel
                not_run[f"{setting}_{mode}"] = str(error).strip().splitlines()[0]
                continue
            # After one step, Adam's momentum is a tenth of the gradient.
            momenta = [x for x in model.optimizer.variables if x.name.endswith("momentum")]
            gradients.append(np.concatenate([x.numpy().ravel() for x in momenta]))
            trial.held += [*model.weights, *model.optimizer.variables]
            trials.append(trial)
    found = measured(trials, seconds, gradients)
    gc.unfreeze()
    return {"task": name, "kind": "model", "batch": count, "contenders": found, "not_run": not_run}


@warnings_hidden()
def largest_batch(name: str, setting: str, cap: int) -> Row:
    """Finds the batch whose step nearly fills `cap` bytes in graph mode, and trains on it."""
    model, peaks, count = set_up(name, setting), {0: 0}, 2
    signature = [tf.TensorSpec([None, *x.shape[1:]], x.dtype) for x in model.examples(1)]
    step = in_mode(model.train_step, "graph", [tuple(signature)])
    start = [(x, x.numpy()) for x in (*model.variables, *model.optimizer.variables)]
    step(model.examples(1))
    while count not in peaks:
        batch = tuple(map(tf.constant, model.examples(count)))
        peaks[count] = peak_bytes(functools.partial(step, batch), batch) or cap + 1
        count = count * cap // peaks[count]
    count, losses = max(n for n, peak in peaks.items() if peak <= cap), []
    for variable, value in start:  # the search has trained the model for some steps
        variable.assign(value)
    for _ in range(3 if count else 0):
        model.reset_metrics()
        losses.append(float(step(model.examples(count))["loss"]))
    return {"batch": count, "peak_bytes": peaks[count], "losses": losses}


def check_batches(found: dict[str, Row]) -> Check:
    """`found` has the `largest_batch` of `complex64`, and of some settings that save memory."""
    faults, least = [], found["complex64"]["batch"]
    for setting, each in found.items():
        if not each["batch"] or not each["losses"][-1] < each["losses"][0]:
            faults.append(f"the model does not train with {SETTINGS[setting].label}")
        if setting != "complex64" and each["batch"] <= least:
            faults.append(f"no larger batch fits with {SETTINGS[setting].label}")
    return judge(
        "larger_batch",
        "With recompute, a larger batch fits and trains",
        faults,
        "Under one cap on the allocator's peak, a port with recompute fits a larger batch than "
        "complex64. The loss of each falls at its largest batch.",
        {"contenders": found},
        f"A batch of {found['recompute']['batch']} fits, against {least} in complex64",
    )
