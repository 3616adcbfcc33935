"""Trains one k-space filter in Keras on pairs and in complex64, and compares the two."""

from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

import bcomplex32 as bc

from ..modes import bytes_of, compiled
from ..numerics.distance import relative_error
from ..records import Check, RequestError, judge
from ..scans import count_hlo_types, hlo_stages, scan_graphdef
from .mri import Scans

BATCH = 4
ALLOWED_EXCESS = 0.05  # of the pair run's error over the complex64 run's
REQUIRED_GAIN = 3  # or two runs that learnt nothing would agree


class PairFilter(keras.Model):
    """Goes to k-space, multiplies each sample by a learnt gain, and comes back."""

    def __init__(self, size: int) -> None:
        super().__init__(autocast=False)  # or Keras would cast the planes to float32
        self.gain_real = self.add_weight((size, size), "ones", "float32")
        self.gain_imag = self.add_weight((size, size), "zeros", "float32")

    def encode(self, scans: np.ndarray) -> bc.Pair:
        return bc.as_pair(scans)

    def call(self, scan: bc.Pair) -> tf.Tensor:
        gain = bc.as_pair(self.gain_real, self.gain_imag)  # rounded on use
        return bc.real(bc.ifft2(bc.multiply(bc.fft2(scan), gain)), tf.float32)


class Complex64Filter(PairFilter):
    """The same model, from TensorFlow's own complex operations."""

    def encode(self, scans: np.ndarray) -> tf.Tensor:
        return tf.constant(scans, tf.complex64)

    def call(self, scan: tf.Tensor) -> tf.Tensor:
        gain = tf.complex(self.gain_real, self.gain_imag)
        return tf.math.real(tf.signal.ifft2d(tf.signal.fft2d(scan) * gain))


class Trained(NamedTuple):
    """A model after training."""

    model: Any
    batch: Any  # its first training batch
    losses: list[float]  # the training loss of each epoch
    restored: np.ndarray  # the held-out scans, filtered
    error: float  # of those, relative to the clean images
    data_bytes: int  # of the training scans, as the model takes them


def train(model: Any, training: Scans, held_out: Scans, epochs: int) -> Trained:
    """Adam on the mean squared error, compiled by XLA, with the batches in a fixed order."""
    if not (isinstance(epochs, int) and epochs > 0):
        raise RequestError(f"epochs is a whole number from 1 up, not {epochs!r}")
    scans = model.encode(training.faulty)
    examples = tf.data.Dataset.from_tensor_slices((scans, training.clean.astype(np.float32)))
    batches = examples.batch(BATCH, drop_remainder=True)
    rate = keras.optimizers.schedules.CosineDecay(0.05, epochs * len(batches))
    model.compile(keras.optimizers.Adam(rate, epsilon=1e-12), "mse", jit_compile=True)
    losses = model.fit(batches, epochs=epochs, shuffle=False, verbose=0).history["loss"]
    restored = model(model.encode(held_out.faulty)).numpy()
    error = relative_error(restored, held_out.clean)
    return Trained(model, next(iter(batches)), losses, restored, error, bytes_of(scans))


def check_training(pair: Trained, complex64: Trained, held_out: Scans) -> Check:
    """Compares the errors on held-out scans."""
    errors = {
        "unfiltered": relative_error(held_out.faulty.real, held_out.clean),
        "pair": pair.error,
        "complex64": complex64.error,
    }
    faults = [
        f"the {name} run did not cut the error {REQUIRED_GAIN} times"
        for name in ("pair", "complex64")
        if not errors[name] * REQUIRED_GAIN <= errors["unfiltered"]
    ]
    if not abs(pair.error / complex64.error - 1) <= ALLOWED_EXCESS:
        faults.append(f"the pair run's error is {pair.error / complex64.error:.3f} of complex64's")
    success = (
        f"To pass, both runs must cut the error of held-out scans at least {REQUIRED_GAIN} times, "
        f"and the pair run must end within {ALLOWED_EXCESS:.0%} of the complex64 run."
    )
    details = {"held_out_error": errors, "epochs": len(pair.losses)}
    result = "The error falls from {:.1%} to {:.2%} on pairs, and to {:.2%} in complex64".format(
        *errors.values()
    )
    return judge("training", "Pairs train as well as complex64", faults, success, details, result)


def check_training_step(pair: Trained, complex64: Trained) -> Check:
    """Scans Keras's whole training step, and the complex64 one to show that the scans can find."""
    found = {"pair": _complex_in_step(pair), "complex64": _complex_in_step(complex64)}
    faults = [f"the pair step's {form} is complex" for form, n in found["pair"].items() if n]
    faults += [f"the scan missed complex64's {f}" for f, n in found["complex64"].items() if not n]
    success = (
        "Its GraphDef and its HLO, before and after optimisation, have no complex type: "
        "transforms, gradients and Adam included. Both scans flag the complex64 step."
    )
    ours, theirs = (counts["graphdef"] for counts in found.values())
    result = f"{ours} complex nodes, against {theirs} in the complex64 step"
    title = "The training step holds nothing complex"
    return judge("training_step", title, faults, success, found, result)


def _complex_in_step(trained: Trained) -> dict[str, int]:
    step = compiled(trained.model.train_step)
    graph = step.get_concrete_function(trained.batch).graph
    found = {"graphdef": len(scan_graphdef(graph.as_graph_def()))}
    for stage, hlo in hlo_stages(step, trained.batch).items():
        types = count_hlo_types(hlo)
        found[stage] = types["c64"] + types["c128"]
    return found
