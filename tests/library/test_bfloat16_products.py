"""Under XLA, products take bfloat16 operands where those are exact, and nowhere else."""

import numpy as np
import pytest
import tensorflow as tf

import bcomplex32 as bc
from bcomplex32._core.target import H100, Target, building_for
from bcomplex32.evidence.scans import graph_nodes
from modes import every_third_by_default, in_mode, run, values


@pytest.fixture(autouse=True)
def hardware():
    """XLA runs these products on any CPU, if more slowly."""
    with building_for(Target(multiplies_bfloat16=True)):
        yield


def noise(*shape):
    return bc.as_pair(np.random.default_rng(shape).standard_normal((*shape, 2)) @ [1, 1j])


def operand_dtypes(mode, function, *arguments):
    """Of each matrix product that the traced function holds."""
    graph = in_mode(mode, function, *arguments).get_concrete_function().graph.as_graph_def()
    products = [n for _, n in graph_nodes(graph) if "MatMul" in n.op or n.op == "Einsum"]
    return {tf.as_dtype(n.attr["Ta" if "Ta" in n.attr else "T"].type).name for n in products}


def pulled(function):
    """The result, and the gradients when the result's gradient is the result itself."""

    def both(*operands):
        with tf.GradientTape() as tape:
            tape.watch(operands)
            result = function(*operands)
        return [result, *tape.gradient([*result], operands, [*result])]

    return both


def assert_rounded_once(found, truth):
    for part in np.real, np.imag:
        error = np.abs(part(values(found) - truth))
        assert np.all(error <= 2**-8 * np.abs(part(truth)) + 2**-20 * np.abs(truth).max())


PRODUCTS = {
    "ij,jk->ik": (bc.matmul, (16, 40), (40, 17)),
    "bij,jk->bik": (bc.port(tf.matmul), (2, 9, 32), (32, 16)),
    "bij,bjk->bik": (bc.matmul, (3, 16, 16), (3, 16, 16)),
    "ji,kj->ki": (None, (130, 70), (90, 130)),
    "bim,iom->bom": (None, (16, 24, 3), (24, 20, 3)),
    "aijb,jick->cabk": (None, (4, 5, 6, 4), (6, 5, 2, 8)),
}


@every_third_by_default("equation", PRODUCTS)
def test_products_and_their_gradients_take_bfloat16_and_round_once(equation):
    function, *shapes = PRODUCTS[equation]
    step = pulled(function or (lambda a, b: bc.einsum(equation, a, b)))
    a, b = (noise(*shape) for shape in shapes)
    assert operand_dtypes("xla", step, a, b) == {"bfloat16"}
    g, by_a, by_b = run("xla", step, a, b)
    left, right, result = equation.replace("->", ",").split(",")
    assert_rounded_once(g, np.einsum(equation, values(a), values(b)))
    assert_rounded_once(by_a, np.einsum(f"{result},{right}->{left}", values(g), values(b).conj()))
    assert_rounded_once(by_b, np.einsum(f"{left},{result}->{right}", values(a).conj(), values(g)))


Z = noise(32, 32)
PORTED = {
    "adjoints": (lambda z: tf.matmul(z[None], z[None], adjoint_a=True, adjoint_b=True), True),
    "moved": (lambda z: tf.concat([z[1:], -z[:1]], 0) @ tf.linalg.adjoint(z), True),
    "a real factor": (lambda z: z @ tf.cast(tf.math.real(z), z.dtype), True),
    "einsum": (lambda z: tf.einsum("...j,kj->k...", z, z), True),
    "scaled": (lambda z: (z * 1.001) @ z, False),
    "joined to a computed row": (lambda z: tf.concat([z[1:], z[:1] / 3], 0) @ z, False),
    "float32 weights": (lambda z: z @ tf.constant(np.eye(32) / 3, z.dtype), False),
    "a diagonal": (lambda z: tf.einsum("iij,jk->ik", tf.stack([z] * 32), z), False),
    "a broadcast batch": (lambda z: z[None] @ tf.stack([z, z]), False),
    "a vector": (lambda z: z @ z[:, :1], False),
}


@pytest.mark.parametrize("name", PORTED)
def test_a_port_never_rounds_an_operand_to_get_it(name):
    function, is_exact = PORTED[name]
    assert ("bfloat16" in operand_dtypes("xla", bc.port(function), Z)) == is_exact
    assert_rounded_once(run("xla", bc.port(function), Z), function(tf.constant(values(Z))).numpy())


def test_a_gradient_that_is_not_bfloat16_keeps_all_its_bits():
    step = bc.value_and_grad(bc.port(lambda z: tf.reduce_sum(tf.abs(z @ z) ** 2)))
    z = values(Z)
    truth = 2 * (z @ z @ z.conj().T + z.conj().T @ z @ z)
    assert_rounded_once(run("xla", step, Z)[1][0], truth)
    with building_for(H100):
        assert operand_dtypes("xla", step, Z) == {"bfloat16"}  # the others ask for full precision


def square(z):
    return z @ z


def test_other_graphs_keep_float32(tmp_path):
    assert operand_dtypes("graph", square, Z) == {"float32"}
    module = tf.Module()
    module.call = tf.function(square, jit_compile=True)
    module.call(Z)
    tf.saved_model.save(module, tmp_path)
    assert operand_dtypes("graph", tf.saved_model.load(tmp_path).call, Z) == {"float32"}
    with building_for(Target(multiplies_bfloat16=False)):
        assert operand_dtypes("xla", square, Z) == {"float32"}


TRANSFORMS = {
    "second order": lambda f: lambda z: pulled(lambda w: pulled(f)(w)[1])(z)[1],
    "forward mode": lambda f: lambda z: bc.jvp(f, [z], [z])[1],
    "map": lambda f: lambda z: tf.vectorized_map(f, bc.stack([z, -z])),
    "map of a constant": lambda f: lambda z: tf.vectorized_map(lambda row: f(z) + row, z),
    "gradient of a map": lambda f: lambda z: pulled(lambda w: tf.vectorized_map(f, w))(z[None])[1],
    "loop": lambda f: lambda z: pulled(lambda w: tf.map_fn(f, w))(z[None])[1],
}


@pytest.mark.parametrize("name", TRANSFORMS)
@pytest.mark.parametrize("around", ["xla", "graph"])
@pytest.mark.full
def test_transformations_inside_and_around_the_compiled_function(name, around):
    expected = values(run("graph", TRANSFORMS[name](square), Z))
    found = run(around, TRANSFORMS[name](tf.function(square, jit_compile=True)), Z)
    np.testing.assert_allclose(values(found), expected, atol=2**-6 * np.abs(expected).max())
