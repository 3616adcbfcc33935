"""What a graph is being built for. No other module asks TensorFlow about that."""

import contextlib
import contextvars
import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import tensorflow as tf

from . import internals


@dataclass(frozen=True)
class Target:
    is_cpu: bool = True  # no other device could run it in this process
    multiplies_bfloat16: bool = internals.CPU_MULTIPLIES_BFLOAT16  # in hardware
    onednn: bool = internals.USES_ONEDNN  # TensorFlow's setting, on a CPU
    is_tpu: bool = False
    tensor_float_32: bool = True  # TensorFlow's setting
    xla: bool = False
    saved: bool = False  # a SavedModel is being written, which may later run on any device
    exported: bool = False  # for another runtime, which cannot read bits and may run in float16

    @staticmethod
    def current() -> "Target":
        """A derivative rule runs later than its op, and so must ask again."""
        machine = _chosen.get() or _machine()
        xla = internals.in_xla() and not machine.exported  # a file's runtime ignores jit_compile
        return replace(machine, xla=xla, saved=internals.is_saving())

    @property
    def cuts_products(self) -> bool:
        """Whether a matrix product may cut its float32 operands, as TensorFloat-32 does."""
        return self.tensor_float_32 and (
            self.saved or (self.multiplies_bfloat16 and not self.is_cpu)
        )

    @property
    def spares_float64(self) -> bool:
        """Whether products that would be cut have a faster form than float64 on this machine.

        A SavedModel that is written on a CPU has none, and a TPU has one only under XLA.
        """
        is_compiled = self.xla and not self.saved
        is_cut_here = self.tensor_float_32 and self.multiplies_bfloat16 and not self.is_cpu
        return is_cut_here and (is_compiled or not self.is_tpu)

    @property
    def op_by_op(self) -> bool:
        """Whether each op runs on a kernel of TensorFlow's own."""
        return not (self.xla or self.exported)

    @property
    def xla_on_cpu(self) -> bool:
        return self.xla and self.is_cpu

    @property
    def xla_here_only(self) -> bool:
        """Compiled for a CPU and not saved. A saved derivative rule does not survive every use."""
        return self.xla_on_cpu and not self.saved


CPU, H100 = Target(), Target(is_cpu=False, multiplies_bfloat16=True)

_chosen: contextvars.ContextVar[Target | None] = contextvars.ContextVar("target", default=None)


def building_for(target: Target) -> contextlib.AbstractContextManager[None]:
    """Builds for that machine in place of this one. Such a graph still runs on any device."""
    return holding(_chosen, target)


@contextlib.contextmanager
def holding(variable: contextvars.ContextVar[Any], value: Any) -> Iterator[None]:
    """Sets a context variable for the length of a block."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def _machine() -> Target:
    """The visible devices count, and so does one that a `tf.device` scope names."""
    enabled = tf.config.experimental.tensor_float_32_execution_enabled()
    others = [device for device in tf.config.get_visible_devices() if device.device_type != "CPU"]
    if kinds := {x.device_type for x in others} | internals.device_types_in_scope() - {"CPU"}:
        is_recent = not others or any(map(_has_tensor_float_32, others))
        return Target(False, is_recent, is_tpu="TPU" in kinds, tensor_float_32=enabled)
    return Target(tensor_float_32=enabled)


@functools.cache
def _has_tensor_float_32(device: tf.config.PhysicalDevice) -> bool:
    """NVIDIA's GPUs have it, and bfloat16, from compute capability 8. A TPU cuts even more."""
    capability = internals.device_details(device).get("compute_capability", "0")
    return device.device_type == "TPU" or int(capability.partition(".")[0]) >= 8
