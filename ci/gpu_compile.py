"""Compiles a bundle from `replay_export.py` for an H100, with no device. Nothing is run.

It needs JAX's CUDA plugin and no TensorFlow: see docs/gpu.md.
Exit status: 0 if all checks hold, 1 if one fails, 2 if nothing could be compiled.
"""

import argparse
import datetime
import json
import re
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
import jax.extend
from jax.experimental import topologies
from jax.extend.mlir import deserialize_portable_artifact
from jax.interpreters import mlir
from jaxlib import xla_client

from replay_run import SCHEMA_VERSION, Replay, hlo_tokens, on_pair_path, open_bundle

PACKAGES = ("jax", "jax-cuda12-plugin", "nvidia-cuda-nvcc-cu12")

# A GpuTargetConfigProto: what XLA would otherwise ask the card.
H100 = """
platform_name: "CUDA"
dnn_version_info { major: 9 }
runtime_version { major: 12 minor: 9 }
gpu_device_info {
  cuda_compute_capability { major: 9 }
  core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
  threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  registers_per_block_limit: 65536 registers_per_core_limit: 65536
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472 l2_cache_size: 52428800
  device_memory_size: 85899345920 memory_bandwidth: 3352320000000
}
"""

_COMPUTATION = re.compile(r"^(?:ENTRY )?(%\S+) \(.*?\{\n(.*?)^\}", re.MULTILINE | re.DOTALL)
_OPCODE = re.compile(r" = (?:\(.*?\)|\S+) ([a-z-]+)\(")
_NO_KERNEL = {"parameter", "constant", "bitcast", "tuple", "get-tuple-element"}
_NO_KERNEL |= {"while", "conditional", "call"}  # their bodies are counted


def count_kernels(hlo: str) -> int:
    """Fusions, copies and library calls. A loop's body counts once."""
    inside_kernels = set(re.findall(r"(?:calls|to_apply)=(%[\w.-]+)", hlo))
    bodies = [body for name, body in _COMPUTATION.findall(hlo) if name not in inside_kernels]
    return sum(opcode not in _NO_KERNEL for body in bodies for opcode in _OPCODE.findall(body))


def products_of(hlo: str) -> list[tuple[str, str]]:
    """Each matrix product or convolution: the dtype of its first operand, and its line."""
    dtypes = dict(re.findall(r"(%\S+) = \(?(\w+)\[", hlo))
    lines = re.findall(
        r'.*(?: (?:dot|convolution)\(|custom_call_target="__(?:cublas|cudnn)\$(?!tri)).*', hlo
    )
    return [(dtypes[re.findall(r"\((%[\w.-]+)", line)[0]], line) for line in lines]


def uses_tensor_float_32(hlo: str) -> bool:
    """Whether a product or convolution in single precision is allowed to cut its operands."""
    single = [line for dtype, line in products_of(hlo) if dtype in ("f32", "c64")]
    return any("highest" not in line.lower() for line in single)


def count_roundings(hlo: str) -> int:
    return len(re.findall(r" = bf16\S* convert\(", hlo))


class Compiler:
    def __init__(self, replay: Replay) -> None:
        self.replay = replay
        topology = topologies.get_topology_desc(
            "h100", "cuda", target_config=H100, topology="1x1x1"
        )
        (self.device,) = topology.devices

    def compile(self, program: dict[str, Any], **flags: Any) -> Any:
        code = self.replay.arrays[program["code"]].tobytes()
        module = deserialize_portable_artifact(code, mlir.make_ir_context())
        options = jax.extend.backend.get_compile_options(num_replicas=1, num_partitions=1)
        options.env_option_overrides = [("xla_gpu_autotune_level", 0), *flags.items()]
        return self.device.client.compile(module, xla_client.DeviceList((self.device,)), options)

    def describe(self, program: dict[str, Any], on_pairs: bool = True) -> dict[str, Any]:
        """With XLA's default flags. Rounding is kept if forbidding excess precision adds none."""
        executable = self.compile(program)
        hlo, memory = _text(executable), executable.get_compiled_memory_stats()
        found = {
            "shape": program["arguments"][0][1],
            "hlo_tokens": hlo_tokens(executable),
            "kernels": count_kernels(hlo),
            "temporary_bytes": memory.temp_size_in_bytes,
            "argument_and_result_bytes": memory.argument_size_in_bytes
            + memory.output_size_in_bytes,
            "tensor_float_32": uses_tensor_float_32(hlo),
            "product_operands": sorted({dtype for dtype, _ in products_of(hlo)}),
        }
        if on_pairs:
            strict = _text(self.compile(program, xla_allow_excess_precision=False))
            found["rounding_kept"] = count_roundings(hlo) >= count_roundings(strict)
        return found


def _text(executable: Any) -> str:
    return re.sub(r", metadata=\{.*?\}", "", executable.hlo_modules()[0].to_string())


def holds(task: dict[str, Any], found: dict[str, Any]) -> bool:
    is_cut = found["tensor_float_32"] and not task.get("may_use_tensor_float_32")
    is_wide = task.get("takes_bfloat16") and found["product_operands"] != ["bf16"]
    is_free = on_pair_path(task["pair"], found["hlo_tokens"])
    return is_free and found["rounding_kept"] and not (is_cut or is_wide)


def compile_bundle(compiler: Compiler) -> dict[str, Any]:
    manifest, programs = compiler.replay.manifest, {}
    for name, task in manifest["tasks"].items():
        print(name, file=sys.stderr)
        timed = task.get("timing", task)
        found = {"pair": compiler.describe(timed["pair"])}
        if "complex64" in timed:
            found["complex64"] = compiler.describe(timed["complex64"], on_pairs=False)
        if "traced_without_gpu" in task:
            found["traced_without_gpu"] = compiler.describe(task["traced_without_gpu"])
        passed = holds(task, found["pair"])
        if "bfloat16" in timed:
            found["bfloat16"] = mixed = compiler.describe(timed["bfloat16"])
            passed &= holds(task, mixed) and "bf16" in mixed["product_operands"]
        programs[name] = found | {"passed": passed}
    return {
        "schema_version": SCHEMA_VERSION,
        "passed": all(found["passed"] for found in programs.values()),
        "kind": "compiled, not run",
        "date": datetime.date.today().isoformat(),
        "target": "NVIDIA H100",
        "versions": {name: metadata.version(name) for name in PACKAGES},
        "exported_by_tensorflow": manifest["tensorflow"],
        "programs": programs,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--out", type=Path, help="also write the record to this file")
    options = parser.parse_args()
    replay = open_bundle(parser, options)
    if missing := [name for name in PACKAGES if not list(metadata.distributions(name=name))]:
        parser.error(f"{', '.join(missing)} must be installed: see docs/gpu.md")
    jax.config.update("jax_platforms", "cpu")  # or the plugin looks for a card
    record = compile_bundle(Compiler(replay))
    print(json.dumps(record))
    if options.out:
        options.out.write_text(json.dumps(record, indent=1) + "\n")
    return 0 if record["passed"] else 1


if __name__ == "__main__":
    sys.exit(main())
