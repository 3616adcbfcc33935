"""The scans find a complex type wherever it hides, and nowhere else."""

import pytest
import tensorflow as tf
from google.protobuf import text_format

from bcomplex32.evidence.multiply.graphs import hlo_of
from bcomplex32.evidence.scans import count_hlo_types, scan_graphdef, strip_hlo_metadata
from bcomplex32.evidence.setup.workload import pair_step


def scan(function):
    traced = tf.function(function, autograph=False).get_concrete_function(tf.TensorSpec([]))
    return scan_graphdef(traced.graph.as_graph_def())


def detour(x):
    return tf.abs(tf.complex(x, x))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tf.function(lambda y: tf.function(detour)(y))(x),
        lambda x: tf.cond(x > 0, lambda: x, lambda: detour(x)),
        lambda x: tf.while_loop(lambda y: y < 9, lambda y: [detour(y)], [x]),
    ],
    ids=["nested call", "branch", "loop body"],
)
def test_library_functions_are_reached(function):
    findings = scan(function)
    assert {"Complex", "ComplexAbs"} <= {finding.op for finding in findings}
    assert all(finding.function for finding in findings)


@pytest.mark.parametrize(
    "attribute",
    [
        "type: DT_COMPLEX128",
        "type: DT_COMPLEX64_REF",
        "list { type: [DT_FLOAT, DT_COMPLEX64] }",
        "tensor { dtype: DT_COMPLEX64 }",
        "list { tensor { dtype: DT_COMPLEX64 } }",
        "tensor { dtype: DT_VARIANT variant_val { tensors { dtype: DT_COMPLEX64 } } }",
        "func { name: 'f' attr { key: 'T' value { type: DT_COMPLEX64 } } }",
    ],
)
def test_every_kind_of_attribute_is_reached(attribute):
    text = f"node {{ name: 'n' op: 'Any' attr {{ key: 'k' value {{ {attribute} }} }} }}"
    (finding,) = scan_graphdef(text_format.Parse(text, tf.compat.v1.GraphDef()))
    assert finding.node == "n"
    assert finding.dtypes[0] in attribute


def test_a_function_signature_is_reached():
    text = "library { function { signature { name: 'f' input_arg { type: DT_COMPLEX64 } } } }"
    findings = scan_graphdef(text_format.Parse(text, tf.compat.v1.GraphDef()))
    assert findings == [("f", "", "signature", ("DT_COMPLEX64",))]


@pytest.mark.parametrize("op", ["Complex", "Conj", "Real", "Imag"])
def test_an_op_counts_even_with_its_default_attributes_stripped(op):
    graph = text_format.Parse(f"node {{ name: 'n' op: '{op}' }}", tf.compat.v1.GraphDef())
    assert [finding.op for finding in scan_graphdef(graph)] == [op]


def test_names_and_numbers_are_no_finding():
    # 8 is DT_COMPLEX64's number, and RealDiv begins with Real.
    assert scan(lambda x: tf.identity(tf.fill([8], x) / 8, name="Complex_DT_COMPLEX64")) == []


def test_only_type_tokens_are_counted():
    hlo = r"""HloModule c64_free, entry_computation_layout={(bf16[2]{0})->(c128[], bf16[])}

FileNames
1 "/home/c64[1]/model.py"

%c64.1 (a_c64: bf16[2]) -> f32[2] {
  %to.c64 = c64[2]{0} add(%c128, %xc64[0]), metadata={op_name="a\"} c64[3]" source_line=1}
}"""
    expected = {"bf16": 3, "c64": 1, "c128": 1}
    assert count_hlo_types(hlo) == count_hlo_types(strip_hlo_metadata(hlo)) == expected
    assert "model.py" not in strip_hlo_metadata(hlo)
    assert "op_name" not in strip_hlo_metadata(hlo)


def test_a_function_named_c64_is_clean():
    def c64(x):
        return tf.negative(x, name="c128")

    plane = tf.ones(2, tf.bfloat16)
    hlo = tf.function(c64, jit_compile=True).experimental_get_compiler_ir(plane)(stage="hlo")
    counts = count_hlo_types(hlo)
    assert "c64" in hlo
    assert counts["bf16"] > counts["c64"] == counts["c128"] == 0


def test_dumps_hold_no_source_path(workload):
    for text in hlo_of(workload, pair_step).values():
        assert "ENTRY" in text
        assert ".py" not in text
