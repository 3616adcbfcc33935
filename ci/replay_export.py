"""Exports programs, inputs and expected results for `replay_run.py` and `gpu_compile.py`.

The programs are those that TensorFlow traces beside an H100, and the results are a CPU's.
The bundle is one `.npz`: a JSON manifest, serialized StableHLO, and arrays (bf16 as uint16).
"""

import argparse
import json
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

import bcomplex32 as bc
from bcomplex32._core.internals import portable_stablehlo
from bcomplex32._core.target import CPU, H100, building_for
from bcomplex32._elementwise.apply import SHORTCUT_MIN_ELEMENTS
from bcomplex32.evidence.benchmark.operations import TASKS, Task
from bcomplex32.evidence.gpu import CHAINS, LINEAR
from bcomplex32.evidence.models import EVERYDAY, MODELS, build
from bcomplex32.evidence.models.base import rounded, training_step
from bcomplex32.evidence.modes import compiled
from bcomplex32.evidence.numerics.accuracy import random_bits, special_grid, to_pairs
from bcomplex32.evidence.numerics.contract import PER_COMPONENT
from bcomplex32.evidence.numerics.twins import off_the_pair_path

FORMAT_VERSION = 2
TEST_SIZE = 2**14
# Their products must take bfloat16 operands.
IN_BFLOAT16 = ("matmul", "matrix_einsum", "ported_matmul")
# Their products may use TensorFloat-32, which holds bfloat16 operands exactly.
EXACT_OPERANDS = ("vdot", "einsum")
# Their originals have real products or convolutions, which use it too.
REAL_PRODUCTS = tuple(EVERYDAY)
# Also exported as they are traced with no GPU, to show what the compiler then does to them.
UNGUARDED = ("two_products", "two_ports", "fft")
# A model's activations are many times its input, so its batch is this much smaller.
MODEL_GROWTH = 32


class Bundle:
    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}

    def add(self, array: np.ndarray) -> str:
        key = str(len(self.arrays))
        self.arrays[key] = array
        return key

    def tensors(self, values: Any) -> list[str]:
        arrays = (np.asarray(tensor.numpy()) for tensor in tf.nest.flatten(values))
        return [self.add(x.view(np.uint16) if x.dtype.name == "bfloat16" else x) for x in arrays]

    def program(self, function: Callable[..., Any], operands: list[Any]) -> dict[str, Any]:
        return self._lowered(compiled(function), operands)[0]

    def case(
        self, function: Callable[..., Any], operands: list[Any], eager: bool = False
    ) -> dict[str, Any]:
        traced = compiled(function)
        program, inputs = self._lowered(traced, operands)
        expected = (function if eager else traced)(*operands)
        return program | {"inputs": self.tensors(inputs), "expected": self.tensors(expected)}

    def _lowered(self, traced: Any, operands: list[Any]) -> tuple[dict[str, Any], list[Any]]:
        """The program and its inputs: the operands, and then the weights that it reads."""
        concrete = traced.get_concrete_function(*operands)
        weights = {id(weight.handle): weight for weight in concrete.variables}
        inputs = tf.nest.flatten(operands) + [weights[id(x)] for x in concrete.captured_inputs]
        code = portable_stablehlo(traced, *operands)
        arguments = [[x.dtype.name, x.shape.as_list()] for x in inputs]
        return {"code": self.add(np.frombuffer(code, np.uint8)), "arguments": arguments}, inputs


def hard_operands(task: Task) -> list[Any]:
    """Half standard-normal, half random bits and special values.

    None is subnormal: a GPU reads those exactly and a CPU as zero, and the contract allows both.
    """
    planes = 2 * len(task.arguments)
    rng = np.random.default_rng(0)
    bits = random_bits(rng, planes, TEST_SIZE)
    bits = np.where(bits & 0x7F80 == 0, bits & 0x8000, bits)
    special = rng.permutation(special_grid(planes), axis=1)[:, : TEST_SIZE // 8]
    bits[:, : special.shape[1]] = special
    half = TEST_SIZE // 2
    pairs = zip(task.operands(half), to_pairs(bits[:, :half]), strict=True)
    return [bc.concat(halves) for halves in pairs]


def task_entry(bundle: Bundle, task: Task, timing_size: int) -> dict[str, Any]:
    plain = task.operands(TEST_SIZE)
    large = tf.nest.map_structure(lambda x: tf.zeros(task.shape(timing_size), x.dtype), plain)
    # Sums run in another order on another device, and pow is promised for the larger component.
    loose = task.square or task.name in ("pow", "step")
    operands = hard_operands(task) if task.name in PER_COMPONENT else plain
    entry = {
        "measure": ("largest" if task.square else "larger") if loose else "component",
        "allowed_ulps": 0 if task.name in ("multiply", *CHAINS) else 1,
        # Between two separate eager calls, the rounding cannot be dropped.
        "pair": bundle.case(task.pair, operands, eager=task.name in CHAINS),
        "timing": {
            "pair": bundle.program(task.pair, large),
            "complex64": bundle.program(task.complex64, list(map(off_the_pair_path, large))),
        },
    }
    if task.name in UNGUARDED:
        # A large product for a CPU is rounded in integers, which no compiler drops.
        small = task.operands(SHORTCUT_MIN_ELEMENTS // 4)
        with building_for(CPU):
            entry["traced_without_gpu"] = bundle.program(task.pair, small)
    return entry


def model_entry(bundle: Bundle, name: str, timing_size: int) -> dict[str, Any]:
    """The loss and gradients of the model's port: checked tiny, and timed in each precision."""
    tiny, model = build(name, tiny=True), build(name)
    # Its real products can match a CPU's only with all their bits.
    tf.config.experimental.enable_tensor_float_32_execution(False)
    with building_for(replace(H100, tensor_float_32=False)):
        step = training_step(bc.port(tiny.objective), tiny.trainable_variables)
        case = bundle.case(step, rounded(tiny.examples(2))[0])
    tf.config.experimental.enable_tensor_float_32_execution(True)
    entry = {"measure": "largest of each", "pair": case}
    if name == "operator_3d":  # complex64 has no gradient to set beside it
        return entry
    count = max(1, timing_size // MODEL_GROWTH // model.examples(1)[0].size)
    pairs, originals = rounded(model.examples(count))
    ways = {
        "pair": (bc.port(model.objective), pairs),
        "bfloat16": (bc.port(model.objective, precision="bfloat16"), pairs),
        "complex64": (model.objective, originals),
    }
    timing = {
        way: bundle.program(training_step(loss, model.trainable_variables), batch)
        for way, (loss, batch) in ways.items()
    }
    return entry | {"timing": timing}


def entry_for(bundle: Bundle, name: str, timing_size: int) -> dict[str, Any]:
    print(name, file=sys.stderr)
    if name in MODELS:
        entry = model_entry(bundle, name, timing_size)
    elif name in LINEAR:
        case = bundle.case(LINEAR[name], TASKS["fft"].operands(TEST_SIZE))
        entry = {"measure": "largest", "pair": case}
    else:
        entry = task_entry(bundle, (TASKS | CHAINS)[name], timing_size)
    return entry | {
        "may_use_tensor_float_32": name in (*EXACT_OPERANDS, *REAL_PRODUCTS),
        "takes_bfloat16": name in IN_BFLOAT16,
    }


def export(path: Path, names: list[str], timing_size: int) -> None:
    bundle, probe = Bundle(), CHAINS["two_products"]
    manifest = {
        "format_version": FORMAT_VERSION,
        "tensorflow": tf.__version__,
        "tasks": {name: entry_for(bundle, name, timing_size) for name in names},
        "fused_rounding": bundle.case(probe.pair, probe.operands(TEST_SIZE), eager=True),
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        np.savez_compressed(
            file, allow_pickle=False, manifest=json.dumps(manifest), **bundle.arrays
        )


def main(arguments: list[str] | None = None) -> None:
    known = [*TASKS, *CHAINS, *LINEAR, *MODELS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path, help="the .npz file to write")
    parser.add_argument("--only", nargs="+", choices=known, default=known, metavar="TASK")
    parser.add_argument("--timing-size", type=int, default=2**24, help="elements (default: 2^24)")
    options = parser.parse_args(arguments)
    if options.timing_size < 1:
        parser.error("--timing-size must be at least 1")
    with tf.device("CPU:0"), building_for(H100):
        export(options.bundle, options.only, options.timing_size)


if __name__ == "__main__":
    main()
