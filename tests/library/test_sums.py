"""Reductions and contractions."""

import functools

import numpy as np
import pytest
import tensorflow as tf

import bcomplex32 as bc
from bcomplex32._core import compiled
from bcomplex32.evidence.scans import scan_graphdef
from linear_cases import Case, assert_rounded_once, check, normal, outcomes
from modes import every_mode, every_mode_but_by_default, run, values


def reduction(name, shape, kind="pair", **options):
    ours, numpy = (functools.partial(getattr(module, name), **options) for module in (bc, np))
    return Case(ours, numpy, (normal(shape, kind),))


def product(name, shape_a, shape_b, kinds=("pair", "pair"), subscripts=()):
    ours, numpy = (functools.partial(getattr(module, name), *subscripts) for module in (bc, np))
    return Case(ours, numpy, (normal(shape_a, kinds[0], 1), normal(shape_b, kinds[1], 2)))


def einsum(subscripts, *arguments):
    return product("einsum", *arguments, subscripts=[subscripts])


CASES = {
    "sum": reduction("sum", (3, 5)),
    "sum_axes": reduction("sum", (2, 3, 4), axis=(0, -1), keepdims=True),
    "sum_no_axes": reduction("sum", (3,), axis=()),
    "sum_empty": reduction("sum", (0, 3), axis=0),
    "sum_real": reduction("sum", (7, 2), "float32", axis=-2),
    "mean": reduction("mean", (3, 5)),
    "mean_axis": reduction("mean", (2, 7, 3), axis=-2, keepdims=True),
    "mean_scalar": reduction("mean", ()),
    "mean_empty_batch": reduction("mean", (0, 3), axis=1),
    "cumsum_flat": reduction("cumsum", (3, 5)),
    "cumsum_axis": reduction("cumsum", (20, 2), axis=-2),
    "cumsum_empty": reduction("cumsum", (2, 0), axis=1),
    "vdot": product("vdot", (2, 3), (6,)),
    "vdot_real": product("vdot", (5,), (5,), ("pair", "bfloat16")),
    "vdot_empty": product("vdot", (0,), (0,)),
    "matmul": product("matmul", (3, 4), (4, 2)),
    "matmul_broadcast": product("matmul", (2, 1, 2, 3), (3, 3, 2)),
    "matmul_vector_left": product("matmul", (3,), (2, 3, 4)),
    "matmul_vector_right": product("matmul", (2, 4, 3), (3,)),
    "matmul_vectors": product("matmul", (3,), (3,)),
    "matmul_real_left": product("matmul", (2, 3), (3, 2), ("float32", "pair")),
    "matmul_real_right": product("matmul", (2, 2, 3), (3, 2), ("pair", "bfloat16")),
    "matmul_reals": product("matmul", (2, 3), (3, 2), ("float32", "bfloat16")),
    "matmul_empty": product("matmul", (2, 0), (0, 3)),
    "matmul_adjoints": Case(
        functools.partial(bc.matmul, adjoint_a=True, adjoint_b=True),
        lambda a, b: a.conj().mT @ b.conj().mT,
        (normal((2, 3, 4)), normal((2, 3))),
    ),
    "matmul_adjoint_vector": Case(
        functools.partial(bc.matmul, adjoint_a=True),
        lambda a, b: a.conj() @ b,
        (normal((3,)), normal((3, 2))),
    ),
    "einsum_modes": einsum("bix,iox->box", (2, 3, 2), (3, 2, 2)),
    "einsum_ellipsis": einsum("...i,...i->...", (2, 1, 3), (4, 3)),
    "einsum_implicit": einsum("kj, ji", (2, 3), (3, 4), ("pair", "float32")),
    "einsum_stretched": einsum("i...j,ij->i...", (1, 2, 3), (4, 1)),
    "einsum_implicit_ellipsis": einsum("...ij,...jk", (2, 1, 2), (2, 2)),
    "einsum_one": Case(
        *(functools.partial(m.einsum, "iij") for m in (bc, np)), (normal((2, 2, 2)),)
    ),
    "einsum_three": Case(
        *(functools.partial(module.einsum, "ij,j...,kj->...ki") for module in (bc, np)),
        (normal((2, 2)), normal((1, 2), "float32"), normal((1, 2), seed=1)),
    ),
    "einsum_outer": einsum("i,j->ji", (2,), (3,)),
    "einsum_diagonal": einsum("ii,ij->j", (3, 3), (3, 2)),
    "einsum_summed_alone": einsum("ij,k->k", (2, 3), (2,)),
}


@functools.cache
def outcomes_in(mode, dynamic):
    return outcomes(CASES, mode, dynamic)


@pytest.mark.parametrize("name", CASES)
@every_mode_but_by_default("eager")
def test_values_and_two_derivatives_match_numpy(name, mode):
    check(CASES[name], outcomes_in(mode, mode != "eager")[name])


def test_no_complex_dtype_in_the_graph():
    traced = tf.function(lambda: [c.ours(*c.operands) for c in CASES.values()], autograph=False)
    assert scan_graphdef(traced.get_concrete_function().graph.as_graph_def()) == []


@every_mode
def test_a_thousand_ones_sum_to_a_thousand_in_both_directions(mode):
    def totals(ones, one):
        with tf.GradientTape(persistent=True) as tape:
            tape.watch([ones, one])
            sums = {"cumsum": bc.cumsum(ones)}
            sums["matmul"] = ones[:, None] @ one[None, :]
            sums["batched"] = ones[:, None, None] @ one[None, :]
            sums["einsum"] = bc.einsum("i,j->ij", ones, one)
        forward = [bc.sum(ones), bc.cumsum(ones)[-1], bc.vdot(ones, ones), ones @ ones]
        forward += [bc.einsum("i,i", ones, ones), bc.mean(ones) * 1000]
        backward = [tape.gradient(sums.pop("cumsum").real, ones.real)[0]]
        backward += [tape.gradient(total.real, one.real)[0] for total in sums.values()]
        return [total.real for total in forward] + backward

    found = run(mode, totals, bc.as_pair(np.ones(1000)), bc.as_pair(np.ones(1)))
    assert [values(total).item() for total in found] == [1000] * 10


@every_mode
def test_cumsum_keeps_terms_below_the_last_place(mode):
    inputs = [bc.as_pair(np.array([256] + [1] * (n - 1)) * (1 + 1j)) for n in (1, 5, 16)]
    expected = np.array([256, 256, 258, 260, 260, 260, 262, 264] * 2) + np.repeat([0, 8], 8)
    for total in run(mode, lambda *zs: [bc.cumsum(z) for z in zs], *inputs):
        np.testing.assert_array_equal(values(total), expected[: len(values(total))] * (1 + 1j))


@every_mode
def test_einsum_gradient_is_conjugated(mode):
    def gradient(a, b):
        loss = bc.value_and_grad(lambda a: bc.real(bc.sum(bc.einsum("ij,jk->ik", a, b))))
        return loss(a)[1][0]

    inputs = [[bc.as_pair(np.full((n, 1), 1 + 2j)), bc.as_pair([[3 - 4j]])] for n in (1, 5, 16)]
    found = run(mode, lambda *cases: [gradient(*case) for case in cases], *inputs)
    assert [values(each).tolist() for each in found] == [[[3 + 4j]] * n for n in (1, 5, 16)]


@every_mode
def test_mean_holds_over_the_whole_range(mode):
    z = bc.as_pair(np.tile([[2.0**127], [2.0**-125], [np.inf]], 1000) - 1j)
    means, nothing = run(mode, lambda z: (bc.mean(z, 1), bc.mean(z[:0])), z)
    np.testing.assert_array_equal(values(means), values(z)[:, 0])
    assert np.isnan(values(nothing).real) and np.isnan(values(nothing).imag)


@every_mode
def test_a_small_component_survives_a_product(mode):
    z = bc.as_pair([[1 + 2**-30 * 1j]])
    assert values(run(mode, bc.matmul, z, z)).item() == 1 + 2**-29 * 1j


def test_a_real_factor_makes_no_nan_and_is_not_rounded():
    assert values(bc.as_pair([complex(np.inf, 1)]) @ np.array([2.0])) == complex(np.inf, 2)
    assert values(bc.as_pair([1j, -1j]) @ tf.constant([1 + 2**-12, 1])) == 2**-12 * 1j


@pytest.mark.parametrize("convert", [np.asarray, tf.constant, list])
def test_the_operator_takes_other_types_on_either_side(convert):
    z, x = normal((2, 2)), [[1.0, 2.0], [3.0, 4.0]]
    assert_rounded_once(z @ convert(x), values(z) @ x)
    assert_rounded_once(convert(x) @ z, x @ values(z))


def test_large_eager_sums_and_their_gradients():
    z = normal((compiled.MIN_ELEMENTS // 512, 512))
    for name in "sum", "mean", "cumsum":
        assert_rounded_once(getattr(bc, name)(z, 0), getattr(np, name)(values(z), 0))
    _, (gradient,) = bc.value_and_grad(lambda z: bc.imag(bc.mean(z)))(z)
    assert np.all(values(gradient) == 1j / compiled.MIN_ELEMENTS)


def test_unknown_rank():
    spec = tf.TensorSpec(None, tf.bfloat16)
    traced = tf.function(
        lambda z: (bc.mean(z, -1), bc.cumsum(z, -2), z @ z), input_signature=[bc.Pair(spec, spec)]
    )
    z = normal((2, 3, 3))
    truths = values(z).mean(-1), values(z).cumsum(-2), values(z) @ values(z)
    for result, truth in zip(traced(z), truths, strict=True):
        assert_rounded_once(result, truth)


@pytest.mark.parametrize("mode", ["graph", "xla"])
@pytest.mark.parametrize("function", [bc.vdot, bc.matmul])
def test_dynamic_lengths_that_differ_do_not_broadcast(mode, function):
    with pytest.raises(tf.errors.InvalidArgumentError):
        run(mode, function, normal((1,)), normal((3,)), dynamic=True)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda z: bc.sum(z, 2), ValueError, r"sum: axis 2 is out of range for shape \(2, 3\)"),
        (lambda z: bc.mean(z, (1, -1)), ValueError, "names one axis twice"),
        (lambda z: bc.cumsum(z, 0.5), TypeError, "axis must be an integer"),
        (lambda z: bc.sum(bc.to_complex64(z)), TypeError, "bc.as_pair"),
        (lambda z: bc.vdot(z, z[0]), ValueError, r"\(2, 3\) and \(3,\) differ in size"),
        (lambda z: z @ z, ValueError, "a has 3 columns, but b has 2 rows"),
        (lambda z: z @ 2, ValueError, "include a scalar"),
        (lambda z: normal((2, 1, 1)) @ normal((3, 1, 1)), ValueError, "do not broadcast"),
        (lambda z: z @ bc.to_complex64(z), TypeError, "matmul: b is a complex64"),
        (lambda z: bc.einsum("ij,jk", z, z), ValueError, r"does not fit shapes \(2, 3\) and"),
        (lambda z: bc.einsum("ij,ij->k", z, z), ValueError, "does not fit"),
        (lambda z: bc.einsum("ij,jk", z), ValueError, "names 2 operands, not 1"),
        (lambda z: bc.einsum("i.j", z), ValueError, "not of the form"),
        (lambda z: bc.einsum(z, z, z), TypeError, "must be a string"),
    ],
)
def test_bad_input_names_its_cause(call, error, message):
    with pytest.raises(error, match=message):
        call(normal((2, 3)))


def test_einsum_keeps_static_shapes():
    def spec(*shape):
        return bc.Pair(*[tf.TensorSpec(shape, tf.bfloat16)] * 2)

    traced = tf.function(lambda a, b: bc.einsum("bij,bij->bij", a, b))
    result = traced.get_concrete_function(spec(None, 1, 3), spec(None, 4, 3)).structured_outputs
    assert result.shape.as_list() == [None, 4, 3]
