"""Every op of TensorFlow's registry that takes complex64 has a rule, or is refused by name."""

import re
from pathlib import Path

import pytest
import tensorflow as tf
from tensorflow.python.framework import kernels, op_def_registry

import bcomplex32 as bc
from bcomplex32._porting.rules.known_ops import RULE_OF, RULES

COMPLEX = tf.complex64.as_datatype_enum
PAGE = (Path(__file__).parents[3] / "docs" / "porting.md").read_text(encoding="utf-8")
DEFINITIONS = [*filter(None, map(op_def_registry.get, dir(tf.raw_ops)))]


def allows_complex(attribute):
    allowed = attribute.allowed_values.list.type
    return "type" in attribute.type and (COMPLEX in allowed or not allowed)


def takes_complex(definition):
    """As an input or an output. A function's graph holds no reference variables."""
    arguments = [*definition.input_arg, *definition.output_arg]
    free = {attribute.name for attribute in definition.attr if allows_complex(attribute)}
    found = any(x.type == COMPLEX or {x.type_attr, x.type_list_attr} & free for x in arguments)
    return found and not any(x.is_ref for x in arguments)


def uses_a_resource(definition):
    """`test_state` has the variables, which stay complex."""
    return any(x.type == tf.resource for x in definition.input_arg)


WITHOUT_RULE = [
    definition
    for definition in DEFINITIONS
    if takes_complex(definition) and definition.name not in RULE_OF
    if not uses_a_resource(definition) and not definition.deprecation.version
]


def setting(attribute):
    """Any value that the attribute allows, and complex64 if it can be."""
    allowed = attribute.allowed_values.list
    kind = attribute.type.removeprefix("list(").removesuffix(")")
    if kind == "type":
        value = tf.complex64 if allows_complex(attribute) else tf.as_dtype(allowed.type[0])
    elif kind == "string":
        value = allowed.s[0] if allowed.s else "x"
    elif kind == "func":
        value = tf.function(lambda: 1).get_concrete_function()
    else:
        value = {"int": max(attribute.minimum, 1), "shape": None, "float": 1.0, "bool": False}[kind]
    return value if kind == attribute.type else [value]


def call(definition):
    """Adds the op to the current graph, with inputs of unknown shape."""
    settings = {
        a.name: setting(a)
        for a in definition.attr
        if "type" in a.type or not a.HasField("default_value")
    }
    arguments, inferred = {}, set()
    for x in definition.input_arg:
        dtype = x.type or settings[x.type_attr or x.type_list_attr]
        dtypes = dtype if x.type_list_attr else [dtype] * settings.get(x.number_attr, 1)
        tensors = [unknown(tf.as_dtype(dtype)) for dtype in dtypes]
        arguments[x.name] = tensors if x.type_list_attr or x.number_attr else tensors[0]
        inferred |= {x.type_attr, x.type_list_attr, x.number_attr}
    given = {name: value for name, value in settings.items() if name not in inferred}
    return getattr(tf.raw_ops, definition.name)(**arguments | given | shaped(definition.name))


def unknown(dtype):
    value = tf.raw_ops.OptionalNone() if dtype == tf.variant else tf.zeros([], dtype)
    return tf.raw_ops.PlaceholderWithDefault(input=value, shape=None)


def shaped(name):
    """The arguments of the few ops that cannot be traced with unknown shapes."""
    matrix, at = tf.zeros([2, 2], tf.complex64), tf.zeros([1, 2], tf.int64)
    sparse = tf.raw_ops.SparseMatrixZeros(dense_shape=[2, 2], type=tf.float32)
    return {
        "BatchToSpaceND": {"block_shape": [1]},
        "SpaceToBatchND": {"block_shape": [1]},
        "CSRSparseMatrixComponents": {"csr_sparse_matrix": sparse, "index": 0},
        "CSRSparseMatrixToDense": {"sparse_input": sparse},
        "CSRSparseMatrixToSparseTensor": {"sparse_matrix": sparse},
        "DenseToCSRSparseMatrix": {"dense_input": matrix, "indices": at},
        "OutfeedDequeueTupleV2": {"device_ordinal": 0, "shapes": [[1]]},
        "ParallelConcat": {"values": [matrix[:1]], "shape": [1, 2]},
        "SparseMatrixAdd": {"a": sparse, "b": sparse, "alpha": matrix[0, 0], "beta": matrix[0, 0]},
        "SparseMatrixMatMul": {"a": sparse, "b": matrix},
        "SparseMatrixMul": {"a": sparse, "b": matrix[0, 0]},
        "SparseTensorToCSRSparseMatrix": {"indices": at, "dense_shape": [2, 2]},
    }.get(name, {})


@pytest.mark.full
def test_an_op_without_a_rule_is_refused_by_name():
    assert len(WITHOUT_RULE) > 100
    others = {}
    for definition in WITHOUT_RULE:

        @tf.autograph.experimental.do_not_convert
        def program(name=definition.name):
            results = tf.nest.flatten(call(op_def_registry.get(name)))
            return [x for x in results if tf.is_tensor(x)]

        try:
            tf.function(bc.port(program), autograph=False).get_concrete_function()
            others[definition.name] = "not refused"
        except Exception as error:
            if f"cannot port {definition.name} at " not in str(error):
                others[definition.name] = str(error)[-110:]
    assert not others, "\n".join(map(str, others.items()))


def listed(section):
    text = PAGE.partition(f"## {section}\n")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| ([^|]+) \| (`.+`) \|$", text, re.M)
    return {kind: re.findall(r"\w+", row) for kind, row in rows}


@pytest.mark.any_version
def test_the_docs_list_the_table():
    assert listed("Known ops") == {group: sorted(rules) for group, rules in RULES.items()}


def test_the_docs_list_the_gaps():
    """They are the ops without a rule that have a kernel for complex64 in particular."""

    def has_kernel(definition):
        every = kernels.get_registered_kernels_for_op(definition.name).kernel
        own = [kernel for kernel in every if kernel.device_type in ("CPU", "GPU")]
        types = [c.allowed_values.list.type for kernel in own for c in kernel.constraint]
        return any(COMPLEX in allowed for allowed in types)

    gaps = {d.name for d in WITHOUT_RULE if has_kernel(d)}
    documented = {name for row in listed("Gaps").values() for name in row}
    assert not gaps - documented, " ".join(sorted(gaps - documented))
    assert documented <= {definition.name for definition in WITHOUT_RULE}
