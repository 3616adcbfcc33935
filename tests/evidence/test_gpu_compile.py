"""How the optimised HLO for a GPU is read, and that the committed record fits today's code."""

import importlib
import re
from pathlib import Path

import pytest
import tensorflow as tf

import bcomplex32 as bc
from bcomplex32._core.target import CPU, H100, building_for
from bcomplex32.evidence.benchmark.operations import TASKS
from bcomplex32.evidence.gpu import CHAINS, LINEAR
from bcomplex32.evidence.models import MODELS, build
from bcomplex32.evidence.models.base import rounded, training_step
from bcomplex32.evidence.modes import compiled
from bcomplex32.evidence.records import recorded
from bcomplex32.evidence.scans import count_hlo_types

pytestmark = pytest.mark.any_version

RECORD = recorded("compiled_h100")["programs"]
TARGETS = {"pair": H100, "bfloat16": H100, "traced_without_gpu": CPU}

HLO = """HloModule example

%fused (p: f32[4]) -> bf16[4] {
  %p = f32[4]{0} parameter(0)
  ROOT %rounded = bf16[4]{0} convert(%p)
}

%body (q: (f32[4])) -> (f32[4]) {
  %q = (f32[4]{0}) parameter(0)
  ROOT %again = (f32[4]{0}) copy(%q)
}

ENTRY %main (x: f32[4]) -> bf16[4] {
  %x = f32[4]{0} parameter(0)
  %loop = (f32[4]{0}) while(%x), condition=%unlisted, body=%body
  %gemm = (f32[4]{0}, s8[8]{0}) custom-call(%x, %x), custom_call_target="other"
  %first = f32[4]{0} get-tuple-element(%gemm), index=0
  ROOT %fusion = bf16[4]{0} fusion(%first), kind=kLoop, calls=%fused
}
"""


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "ci")
    return importlib.import_module("gpu_compile")


def test_kernels_and_roundings_are_counted(script):
    assert (script.count_kernels(HLO), script.count_roundings(HLO)) == (3, 1)


@pytest.mark.parametrize(
    ("instruction", "is_cut"),
    [
        ("f32[2,2]{1,0} dot(%a, %b)", True),
        ("f32[2,2]{1,0} dot(%a, %b), operand_precision={highest,highest}", False),
        ("f64[2,2]{1,0} dot(%wide, %wide)", False),
        ("f32[2,2]{1,0} dot(%narrow, %narrow)", False),
        ('(c64[2], s8[8]) custom-call(%a), custom_call_target="__cublas$gemm"', True),
        ('(f32[2], u8[0]) custom-call(%a), custom_call_target="__cudnn$convForward"', True),
        ('(f32[2], s8[8]) custom-call(%a), custom_call_target="__cublas$triangularSolve"', False),
    ],
)
def test_tensor_float_32_is_found(script, instruction, is_cut):
    operands = "%a = f32[2] constant(0)\n%wide = f64[2] copy(%a)\n%narrow = bf16[2] copy(%a)\n"
    assert script.uses_tensor_float_32(f"{operands}%result = {instruction}\n") == is_cut


def test_the_verdict_passes_the_record_and_fails_its_controls(script):
    programs = recorded("compiled_h100")["programs"]
    assert {"multiply", "step", "fft"} <= set(programs)
    for found in programs.values():
        assert found["passed"]
        assert "complex64" not in found or found["complex64"]["hlo_tokens"]["c64"] > 0
    task = {"pair": {"arguments": [["bfloat16", [1]]]}}
    assert script.holds(task, programs["two_ports"]["traced_without_gpu"])
    for name in ("two_products", "fft"):
        assert script.holds(task, programs[name]["pair"])
        assert not script.holds(task, programs[name]["traced_without_gpu"])
    assert not script.holds(task, programs["multiply"]["complex64"])
    for name in ("matmul", "matrix_einsum", "ported_matmul"):
        assert programs[name]["pair"]["product_operands"] == ["bf16"]
    assert not script.holds(task | {"takes_bfloat16": True}, programs["fft"]["pair"])


def lowered(name, shape, way):
    """The HLO that TensorFlow hands to XLA today, with operands bare as in the GPU compiler's."""
    if name in MODELS:
        model, precision = build(name, tiny=True), "bfloat16" if way == "bfloat16" else "float32"
        function = training_step(
            bc.port(model.objective, precision=precision), model.trainable_variables
        )
        operands = rounded(model.examples(2))[0]
    else:
        task = (TASKS | CHAINS).get(name, TASKS["fft"])
        function = LINEAR.get(name, task.pair)
        operands = tf.nest.map_structure(lambda x: tf.zeros(shape, x.dtype), task.operands(4))
    hlo = compiled(function).experimental_get_compiler_ir(*operands)(stage="hlo")
    return re.sub(r"\w+\[[\d,]*\]\S* (?=%)", "", hlo)


@pytest.mark.parametrize(
    ("name", "way"),
    [
        pytest.param(name, way, marks=[pytest.mark.full] * (name in MODELS))
        for name, ways in RECORD.items()
        for way in TARGETS
        if way in ways
    ],
)
def test_todays_programs_have_what_the_record_found(script, name, way):
    """The compiler drops a rounding whose result is widened at once, and keeps any other."""
    found = RECORD[name][way]
    with building_for(TARGETS[way]):
        hlo = lowered(name, found["shape"], way)
    narrowed = set(re.findall(r"(%\S+) = bf16\S* convert\(", hlo))
    widened = set(re.findall(r" = f32\S* convert\((%[\w.-]+)\)", hlo))
    tokens = count_hlo_types(hlo)
    today = {
        "rounding_kept": not narrowed & widened,
        "product_operands": sorted({dtype for dtype, _ in script.products_of(hlo)}),
        "tensor_float_32": script.uses_tensor_float_32(hlo),
    }
    assert today == {key: found[key] for key in today}, "record it again, as docs/gpu.md shows"
    assert tokens["c64"] + tokens["c128"] == found["hlo_tokens"]["c64"] == 0
