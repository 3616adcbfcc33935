"""The pair path against the oracle, bit for bit: values, loss and gradients in every mode."""

from dataclasses import replace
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
    promised = _in_range(*_operands(workload))
    # An element that overflows takes the loss with it, to infinity or to NaN as the kernel has it.
    has_loss = promised.all() or np.isfinite(workload.run(oracle_step, "eager").values["loss"])
    modes = _compare(workload, {"real": promised, "imag": promised, "loss": has_loss})
    losses = {mode: float(workload.run(pair_step, mode).values["loss"]) for mode in MODES}
    tolerance = XLA_LOSS_TOLERANCE if workload.signal.size > XLA_LOSS_EXACT_UP_TO else 0.0
    xla_loss = modes["xla"]["loss"]
    allowed = tolerance * abs(float(workload.run(oracle_step, "xla").values["loss"]))
    xla_loss["tolerated"] = 0 < xla_loss["max_error"] < allowed

    success = (
        f"All {_telling(modes, 'real', 'imag'):,} finite non-zero components of the product, and "
        "the loss, equal the oracle's bit for bit in eager, graph and XLA modes."
    )
    if tolerance:
        success += f" At this size XLA's loss alone may differ, by {tolerance:g} of its value."
    details = {"modes": modes, "loss": losses, "xla_loss_tolerance": tolerance}
    title, result = "Product and loss match the oracle", _result(modes, "real", "imag")
    check = judge("values", title, _faults(modes), success, details, result)
    return _qualified(check, promised, {"product": ("real", "imag"), "loss": ("loss",)})


def check_gradients(workload: Workload) -> Check:
    """The loss's gradients for the four planes."""
    signal, filter_ = _operands(workload)
    product = workload.run(oracle_step, "eager").values
    scale = 2 / workload.signal.size
    incoming = [scale * product[part].astype(np.float64) for part in ("real", "imag")]
    # The backward pass multiplies too, so it is held to the same range.
    promised = _in_range(signal, filter_) & _in_range(incoming, signal + filter_)
    modes = _compare(workload, dict.fromkeys(GRADIENTS, promised))
    success = (
        f"All {_telling(modes, *GRADIENTS):,} finite non-zero components of the four gradients "
        "are bfloat16 and equal the oracle's bit for bit in eager, graph and XLA modes."
    )
    title, result = "Gradients match the oracle", _result(modes, *GRADIENTS)
    check = judge("gradients", title, _faults(modes), success, {"modes": modes}, result)
    groups = {"signal's gradient": GRADIENTS[:2], "filter's gradient": GRADIENTS[2:]}
    return _qualified(check, promised, groups)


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


def _compare(workload: Workload, promised: dict[str, Any]) -> dict[str, dict[str, Any]]:
    eager = workload.run(pair_step, "eager").values
    modes: dict[str, dict[str, Any]] = {mode: {} for mode in MODES}
    for mode in MODES:
        ours, theirs = (workload.run(step, mode).values for step in (pair_step, oracle_step))
        for name, where in promised.items():
            modes[mode][name] = compare_bits(ours[name], theirs[name], where)
            if name != "loss":  # a compiler could mislead both branches alike
                moved = differing_bits(ours[name], eager[name]) & where
                modes[mode][name]["differing_from_eager"] = int(np.count_nonzero(moved))
    return modes


def _faults(modes: dict[str, dict[str, Any]]) -> list[str]:
    faults = []
    for mode, outputs in modes.items():
        wrong = [name for name, c in outputs.items() if c["differing"] and not c.get("tolerated")]
        moved = [name for name, c in outputs.items() if c.get("differing_from_eager")]
        if wrong:
            faults.append(f"in {mode} mode the oracle has other bits for {', '.join(wrong)}")
        elif moved:
            faults.append(f"{mode} and eager modes disagree on {', '.join(moved)}")
    return faults


def _telling(modes: dict[str, dict[str, Any]], *names: str) -> int:
    return min(sum(outputs[name]["finite_nonzero"] for name in names) for outputs in modes.values())


def _result(modes: dict[str, dict[str, Any]], *names: str) -> str:
    worst = max(sum(outputs[name]["differing"] for name in names) for outputs in modes.values())
    return f"{worst:,} of {_telling(modes, *names):,} components differ in any bit"


def _qualified(check: Check, promised: np.ndarray, groups: dict[str, Any]) -> Check:
    """Says what was left out, and withholds a pass if only zeros or infinities were compared."""
    outside = promised.size - int(np.count_nonzero(promised))
    check = replace(check, details=check.details | {"out_of_range": outside})
    modes = check.details["modes"]
    empty = [label for label, names in groups.items() if not _telling(modes, *names)]
    if empty and check.status == "passed":
        summary = (
            f"The {' and the '.join(empty)} held no finite non-zero value to compare: the data "
            "is zero, underflows or overflows. Scale it nearer to 1."
        )
        return replace(check, status="inconclusive", summary=summary)
    if outside:
        note = f" Left out: {outside:,} elements whose products leave float32's normal range."
        return replace(check, summary=check.summary + note)
    return check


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
