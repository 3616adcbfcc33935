"""The accuracy of values and gradients on a live sample, ours beside the alternatives."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict
from typing import Any

import ml_dtypes
import numpy as np
import tensorflow as tf

import bcomplex32 as bc

from ...table import DIFFERENTIABLE, OPERATIONS, UNARY
from ..modes import compiled
from ..quiet import warnings_hidden
from ..records import Check, judge
from ..setup.devices import CPU, Device
from ..setup.workload import Workload
from . import accuracy
from .accuracy import random_bits, special_grid, standard_normal, to_bits, to_pairs
from .reference import GRADIENTS, from_bits
from .twins import array_twin, complex64_twin, through_complex64

PER_COMPONENT = [*UNARY, "add", "subtract", "divide"]
SAMPLE_SIZE = 2**16
GRADIENT_SAMPLE_SIZE = 2**11

Route = Callable[[np.ndarray], np.ndarray]  # bit patterns in, bit patterns out


def routes(name: str, workload: Workload) -> dict[str, Route]:
    """The ways to compute an operation on bf16 parts."""

    def on_device(function: Callable[..., Any], device: Device = workload.device) -> Route:
        def route(inputs: np.ndarray) -> np.ndarray:
            with device.scope():
                return to_bits(function(*to_pairs(inputs)))

        return route

    def numpy_route(inputs: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            result = array_twin(name)(*map(bc.to_ml_dtypes, to_pairs(inputs)))
        planes = to_bits(bc.as_pair(result))
        return planes if result.dtype == ml_dtypes.bcomplex32 else planes[:1]

    cast = through_complex64(complex64_twin(name))
    return {
        "pair": on_device(compiled(OPERATIONS[name].function)),
        "cast, eager": on_device(cast, CPU),  # complex64 Log, Sqrt and others have no GPU kernel
        "cast, XLA": on_device(compiled(cast)),
        "ml_dtypes": numpy_route,
    }


def check_accuracy(workload: Workload, seed: int) -> Check:
    """Random bit patterns, standard-normal values and special values, through the compiled path."""
    rng, found = np.random.default_rng(seed), {}
    for name in PER_COMPONENT:
        planes = 2 * len(OPERATIONS[name].arguments)
        drawn = [sample(rng, planes, SAMPLE_SIZE) for sample in (random_bits, standard_normal)]
        inputs = np.concatenate([*drawn, special_grid(planes)], axis=1)
        found[name] = accuracy.measure(name, inputs, routes(name, workload)["pair"](inputs))
    kind = workload.device.kind
    title = "Each component is within 1 ulp"
    success = (
        f"{len(found)} operations hold on {SAMPLE_SIZE:,} random bit patterns, as many "
        "standard-normal values and a grid of special values each."
    )
    share = min(tallies["ordinary"].share_correct for tallies in found.values())
    if kind == "cpu":
        title += ", and at least 99.99% are correctly rounded"
    else:
        success += f" At least {share:.3%} are correctly rounded, which is judged on a CPU only."
    faults = [f"{name} misses" for name in found if not accuracy.meets_contract(found[name], kind)]
    details = {name: {k: asdict(tally) for k, tally in found[name].items()} for name in found}
    every = sum((t for tallies in found.values() for t in tallies.values()), accuracy.Tally())
    result = (
        f"{every.over_one_ulp:,} of {every.components:,} components over 1 ulp off; "
        f"{share:.3%} correctly rounded in the worst operation"
    )
    return judge("accuracy", title, faults, success, details, result)


def pull_back(function: Callable[..., Any], operands: Sequence[Any], incoming: Any) -> list[Any]:
    """What a plain tape sends back to each operand that is not boolean."""
    sources = [x for x in operands if getattr(x, "dtype", None) != tf.bool]
    with tf.GradientTape() as tape:
        tape.watch(sources)
        result = function(*operands)
    return tape.gradient(
        tf.nest.flatten(result), sources, tf.nest.flatten(incoming), tf.UnconnectedGradients.ZERO
    )


def gradient_errors(
    name: str, workload: Workload, seed: int, with_stock: bool
) -> dict[str, np.ndarray]:
    """Errors in ulps of the larger true component, for the pair path and for stock `complex64`.

    Half of the operands are standard-normal, and half are random bit patterns.
    """
    operation, rng = OPERATIONS[name], np.random.default_rng(seed)

    def draw(kind: str, wide: bool) -> Any:
        samples = (standard_normal, random_bits if wide else standard_normal)
        bits = np.concatenate([sample(rng, 2, GRADIENT_SAMPLE_SIZE) for sample in samples], axis=1)
        size = np.abs(from_bits(bits))
        (z,) = to_pairs(np.where((size >= 2.0**-126) & (size < np.inf), bits, 0x3F80))
        return {"pair": z, "real": z.real, "bool": z.real > 0}[kind]

    # Where an exponent is huge, pow is ill-conditioned and promises nothing.
    operands = [draw(kind, name != "pow") for kind in operation.arguments]
    incoming = draw(operation.result, False)
    with np.errstate(all="ignore"):
        truths = GRADIENTS[name](*map(_exact, [incoming, *operands]))

    def gradients(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda g, *args: pull_back(function, args, g)

    stock = gradients(through_complex64(complex64_twin(name)))
    with workload.device.scope():
        results = {"pair": compiled(gradients(operation.function))(incoming, *operands)}
    if with_stock:
        with warnings_hidden():  # TensorFlow's own gradient of sign warns about a cast
            with CPU.scope():  # as in `routes`
                results["complex64, eager"] = stock(incoming, *operands)
            results["complex64, XLA"] = compiled(stock)(incoming, *operands)
    errors = {}
    for label, pulled in results.items():
        pairs = zip(pulled, truths, strict=True)
        ulps = np.concatenate([accuracy.error_of_larger(_exact(x), true) for x, true in pairs])
        errors[label] = ulps[~np.isnan(ulps)]
    return errors


def check_derivatives(workload: Workload, seed: int, compared: Collection[str] = ()) -> Check:
    """Judges the pair path alone. TensorFlow's figures for `compared` go into the details."""
    found = {}
    for name in DIFFERENTIABLE:
        found[name] = {
            label: {
                "compared": ulps.size,
                "over_one_ulp": int((ulps > 1).sum()),
                "worst_ulps": ulps.max(),
            }
            for label, ulps in gradient_errors(name, workload, seed, name in compared).items()
        }
    worst = max(ways["pair"]["worst_ulps"] for ways in found.values())
    return judge(
        "derivatives",
        "Every operation's gradient is within 1 ulp of the true one",
        [f"{name} is off" for name, ways in found.items() if ways["pair"]["over_one_ulp"]],
        f"{len(found)} operations match complex128 at {2 * GRADIENT_SAMPLE_SIZE:,} points each.",
        found,
        f"The worst gradient of {len(found)} operations is {worst:.2f} ulp off",
    )


def _exact(value: Any) -> np.ndarray:
    if isinstance(value, bc.Pair):
        return value.numpy().astype(np.complex128)
    return value.numpy() if value.dtype == tf.bool else value.numpy().astype(np.float64)
