"""How the optimised HLO for a GPU is read, and what the committed record says."""

import importlib
from pathlib import Path

import pytest

from bcomplex32.evidence.models import MODELS
from bcomplex32.evidence.records import recorded

pytestmark = pytest.mark.any_version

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


def test_the_record_holds_and_its_controls_do_not(script):
    programs = recorded("compiled_h100")["programs"]
    assert {"multiply", "step", "fft", *MODELS} <= set(programs)
    for found in programs.values():
        assert found["passed"]
        assert "complex64" not in found or found["complex64"]["hlo_tokens"]["c64"] > 0
    task = {"pair": {"arguments": [["bfloat16", [1]]]}}
    for name in ("two_products", "two_ports", "fft"):
        assert script.holds(task, programs[name]["pair"])
        assert not script.holds(task, programs[name]["traced_without_gpu"])
    assert not script.holds(task, programs["multiply"]["complex64"])
    for name in ("matmul", "matrix_einsum", "ported_matmul"):
        assert programs[name]["pair"]["product_operands"] == ["bf16"]
    assert not script.holds(task | {"takes_bfloat16": True}, programs["fft"]["pair"])
