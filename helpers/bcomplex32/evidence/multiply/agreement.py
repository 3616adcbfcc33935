"""The pair path against the oracle, bit for bit: values, loss and gradients in every mode."""

import itertools
from collections.abc import Collection
from typing import Any

import numpy as np
import tensorflow as tf

from ..numerics.distance import compare_bits, differing_bits
from ..records import Check, judge
from ..setup.workload import GRADIENTS, MODES, Outputs, Workload, pair_step

# XLA may split a long sum differently in two programs. Nothing else has a tolerance.
XLA_LOSS_TOLERANCE = 1e-5
XLA_LOSS_EXACT_UP_TO = 1024

_FLOAT32 = np.finfo(np.float32)


def check_values(workload: Workload) -> Check:
    """The product's planes and the loss."""
    in_range = _in_range(*_operands(workload))
    # An element that overflows takes the loss with it, to infinity or to NaN as the kernel has it.
    has_loss = in_range.all() or np.isfinite(workload.run(oracle_step, "eager")["loss"].numpy())
    promised = {"real": in_range, "imag": in_range, "loss": has_loss}
    groups = {"product": ("real", "imag"), "loss": ("loss",)}
    return _check("values", "Product and loss match the oracle", workload, promised, groups)


def check_gradients(workload: Workload) -> Check:
    """The loss's gradients for the four planes."""
    signal, filter_ = _operands(workload)
    product = workload.run(oracle_step, "eager")
    scale = 2 / workload.signal.size
    incoming = [scale * product[part].numpy().astype(np.float64) for part in ("real", "imag")]
    # The backward pass multiplies too, so it is held to the same range.
    in_range = _in_range(signal, filter_) & _in_range(incoming, signal + filter_)
    promised = dict.fromkeys(GRADIENTS, in_range)
    groups = {"signal's gradient": GRADIENTS[:2], "filter's gradient": GRADIENTS[2:]}
    return _check("gradients", "Gradients match the oracle", workload, promised, groups)


def _operands(workload: Workload) -> tuple[list[np.ndarray], list[np.ndarray]]:
    planes = [plane.numpy().astype(np.float64) for plane in workload.planes]
    return planes[:2], planes[2:]


def _in_range(left: list[np.ndarray], right: list[np.ndarray]) -> np.ndarray:
    """Where every factor and product is zero or a normal float32, as the promise requires."""

    def is_normal(values: np.ndarray) -> np.ndarray:
        size = np.abs(values)
        return (size == 0) | ((size >= _FLOAT32.tiny) & (size <= _FLOAT32.max))

    with np.errstate(invalid="ignore"):
        masks = [is_normal(x * y) for x in left for y in right]
    return np.logical_and.reduce(masks + [is_normal(x) for x in left + right])


def _check(
    name: str, title: str, workload: Workload, promised: dict[str, Any], groups: dict[str, Any]
) -> Check:
    """Compares each output where it is `promised`. To pass, each of their `groups` needs a say."""
    modes: dict[str, dict[str, Any]] = {mode: {} for mode in MODES}
    faults, notes, is_long = [], [], workload.signal.size > XLA_LOSS_EXACT_UP_TO
    for mode, output in itertools.product(MODES, promised):
        runs = (pair_step, mode), (oracle_step, mode), (pair_step, "eager")
        ours, theirs, eager = (np.asarray(workload.run(*run)[output]) for run in runs)
        found = modes[mode][output] = compare_bits(ours, theirs, promised[output])
        allowed = 0.0
        if is_long and (mode, output) == ("xla", "loss"):
            allowed = XLA_LOSS_TOLERANCE * abs(float(theirs))
            notes.append(f"XLA's long sum alone may differ, by {XLA_LOSS_TOLERANCE:g} of the loss.")
        if found["differing"] and not 0 < found["max_error"] < allowed:
            faults.append(f"in {mode} mode the oracle has other bits for {output}")
        elif output != "loss" and (differing_bits(ours, eager) & promised[output]).any():
            faults.append(f"{mode} and eager modes disagree on {output}")  # both were misled alike

    def counts(key: str, outputs: Collection[str]) -> list[int]:
        return [sum(found[output][key] for output in outputs) for found in modes.values()]

    outside = max(np.size(where) - np.count_nonzero(where) for where in promised.values())
    if outside:
        notes.append(f"Left out: {outside:,} elements whose products leave float32's normal range.")
    details = {"modes": modes, "out_of_range": outside}
    empty = [label for label, group in groups.items() if not min(counts("finite_nonzero", group))]
    if empty and not faults:
        summary = (
            f"The {' and the '.join(empty)} held no finite non-zero value to compare: the data "
            "is zero, underflows or overflows. Scale it nearer to 1."
        )
        return Check(name, title, "inconclusive", summary, details)
    telling = min(counts("finite_nonzero", promised))
    success = (
        f"All {telling:,} finite non-zero components of the {' and the '.join(groups)} equal the "
        "oracle's bit for bit in eager, graph and XLA modes."
    )
    result = f"{max(counts('differing', promised)):,} of {telling:,} components differ in any bit"
    return judge(name, title, faults, " ".join([success, *notes]), details, result)


def oracle_step(
    signal_real: tf.Tensor, signal_imag: tf.Tensor, filter_real: tf.Tensor, filter_imag: tf.Tensor
) -> Outputs:
    """The workload in complex64, rounded to bf16. It shares no arithmetic with the pair path."""
    operands = [_join(signal_real, signal_imag), _join(filter_real, filter_imag)]
    with tf.GradientTape() as product_tape:
        product_tape.watch(operands)
        product = operands[0] * operands[1]

    rounded = _split(product)
    with tf.GradientTape() as loss_tape:
        loss_tape.watch(rounded)
        squares = [tf.square(tf.cast(part, tf.float32)) for part in rounded]
        loss = tf.reduce_mean(squares[0] + squares[1])

    # One tape would add the gradients of real() and imag(), and so turn each -0 into +0.
    incoming = _join(*loss_tape.gradient(loss, rounded))
    to_signal, to_filter = product_tape.gradient(product, operands, incoming)
    gradients = dict(zip(GRADIENTS, [*_split(to_signal), *_split(to_filter)], strict=True))
    return {"real": rounded[0], "imag": rounded[1], "loss": loss} | gradients


def _join(real: tf.Tensor, imag: tf.Tensor) -> tf.Tensor:
    return tf.complex(tf.cast(real, tf.float32), tf.cast(imag, tf.float32))


def _split(z: tf.Tensor) -> list[tf.Tensor]:
    return [tf.cast(part, tf.bfloat16) for part in (tf.math.real(z), tf.math.imag(z))]
