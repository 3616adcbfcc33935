"""Operators, broadcasting, structure and refusals."""

import collections
import operator

import numpy as np
import pytest
import tensorflow as tf

import bcomplex32 as bc
from bcomplex32.evidence.numerics.accuracy import error_of_larger
from bcomplex32.evidence.numerics.contract import pull_back
from bcomplex32.evidence.scans import count_hlo_types, scan_graphdef
from bcomplex32.refusals import REFUSALS
from bcomplex32.table import DIFFERENTIABLE, OPERATIONS
from modes import every_mode, in_mode, modes_in_turn, run, values

VALUES = np.array([1 + 1j, 1 + 4j, 1 + 5j, 2 + 6j])
Z = bc.as_pair(VALUES)
ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.truediv, operator.pow]


@pytest.mark.parametrize("apply", ARITHMETIC)
@pytest.mark.parametrize(
    "other",
    [
        2,
        -0.5,
        1j,
        np.float64(2),
        np.full(4, 0.1),
        np.full(4, 1 - 1j),
        tf.constant(0.1),
        tf.Variable(2.0),
        tf.constant([2]),
        tf.constant(2, tf.float64),
        bc.as_pair(2),
    ],
    ids=lambda other: type(other).__name__,
)
def test_operators_take_numbers_arrays_and_tensors_on_either_side(apply, other):
    plain = np.asarray(other) + 0j
    for result, truth in [
        (apply(Z, other), apply(VALUES, plain)),
        (apply(other, Z), apply(plain, VALUES)),
    ]:
        assert type(result) is bc.Pair
        assert np.nanmax(error_of_larger(values(result), truth.astype(complex))) <= 1


@every_mode
def test_constants_and_exact_powers(mode):
    z = bc.as_pair([complex(np.inf, 1), 1 + 1j, 0, complex(np.nan, np.nan)])

    def constants(z):
        return [2 * z, z**0, z**0.0, z**2, z**1, bc.zeros_like(z), bc.full_like(z, 1 - 2j), z**2.5]

    doubled, zeroth, real_zeroth, square, first, zeros, full, root = run(
        mode, constants, z, dynamic=True
    )
    assert values(doubled)[0] == complex(np.inf, 2)
    assert (values(zeroth) == 1).all() and (values(real_zeroth) == 1).all()
    assert values(square)[1] == 2j
    assert values(root)[2] == 0
    np.testing.assert_array_equal(values(first), values(z))
    np.testing.assert_array_equal(values(zeros), [0] * 4)
    np.testing.assert_array_equal(values(full), [1 - 2j] * 4)


@every_mode
def test_rounding_between_operations_survives(mode):
    a, b = bc.as_pair([1.0078125] * 5), bc.as_pair([1.015625] * 5)
    assert not values(run(mode, lambda a, b: a * a - b, a, b)).any()


@every_mode
def test_polar_keeps_a_float32_angle(mode):
    rotate = in_mode(
        mode, lambda t: bc.polar(1.0, t * 0.5623413324356079), tf.ones(1), dynamic=True
    )
    for length in (1, 5, 16):
        assert (values(rotate(tf.fill([length], 1856.0))) == 0.765625 + 0.640625j).all()


def binary_operations(a, b):
    return [
        a + b,
        a - b,
        a * b,
        a / b,
        a**b,
        a == b,
        a != b,
        bc.where(a.real > 1, a, b),
        bc.polar(a.real, b.imag),
    ]


@modes_in_turn("dynamic", [False, True])
def test_broadcasting_matches_repeating_the_operands(mode, dynamic):
    shapes = [((4, 1), (3,)), ((1, 1), (0,)), ((2, 3), (1,))] if dynamic else [((4,), ())]
    function = None
    for pair_of_shapes in shapes:
        a, b = (
            np.resize(VALUES[::step], shape)
            for step, shape in zip((1, -1), pair_of_shapes, strict=True)
        )
        function = function or in_mode(
            mode, binary_operations, bc.as_pair(a), bc.as_pair(b), dynamic=dynamic
        )
        expected = binary_operations(*map(bc.as_pair, np.broadcast_arrays(a, b)))
        for got, truth in zip(function(bc.as_pair(a), bc.as_pair(b)), expected, strict=True):
            np.testing.assert_array_equal(values(got), values(truth), strict=True)


@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "divide", "pow", "equal"])
def test_shapes_that_do_not_fit_are_both_named(name):
    function = OPERATIONS[name].function
    with pytest.raises(ValueError, match=rf"{name}: shapes \(4,\) and \(3,\) do not broadcast"):
        function(Z, Z[:3])
    for mode in ("graph", "xla"):
        # Whichever op meets the shapes first names them, each in its own words.
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"\[4\].+\[3\]|\[3\].+\[4\]"):
            in_mode(mode, function, Z, Z, dynamic=True)(Z, Z[:3])


def test_equality_follows_ieee():
    a = bc.as_pair([complex(np.nan, 0), complex(-0.0, 0), 1 + 1j, 1 + 1j])
    b = bc.as_pair([complex(np.nan, 0), 0, 1 + 1j, 1 - 1j])
    assert (a == b).numpy().tolist() == [False, True, True, False]
    assert (a != b).numpy().tolist() == [True, False, False, True]
    assert (a == 1 + 1j).numpy().tolist() == [False, False, True, True]


def arguments_for(operation, z):
    return [{"pair": z, "real": z.real, "bool": z.real > 1}[kind] for kind in operation.arguments]


@pytest.mark.parametrize("name", OPERATIONS)
def test_no_complex_dtype_forward_or_backward(name):
    operation = OPERATIONS[name]

    @tf.function(jit_compile=True, autograph=False)
    def both_ways(z):
        arguments = arguments_for(operation, z)
        result = operation.function(*arguments)
        return result, pull_back(
            operation.function, arguments, result
        ) if name in DIFFERENTIABLE else []

    assert not scan_graphdef(both_ways.get_concrete_function(Z).graph.as_graph_def())
    tokens = count_hlo_types(both_ways.experimental_get_compiler_ir(Z)(stage="hlo"))
    assert tokens["bf16"] and not tokens["c64"] and not tokens["c128"]


def test_every_function_takes_a_reloaded_or_wrapped_pair(tmp_path):
    look_alike = collections.namedtuple("Pair", ["real", "imag"])(*Z)
    module = tf.Module()
    module.z = bc.Pair(tf.Variable(Z.real), tf.Variable(Z.imag))
    others = [
        bc.as_pair,
        bc.to_complex64,
        bc.to_interleaved,
        bc.zeros_like,
        bc.transpose,
        lambda z: bc.full_like(z, 1),
        lambda z: bc.reshape(z, [2, 2]),
        lambda z: bc.concat([z, z]),
        lambda z: bc.stack([z, z]),
        lambda z: Z * z,
        lambda z: z * Z,
        lambda z: bc.value_and_grad(lambda z: tf.reduce_sum(bc.abs(z)))(z),
        lambda z: bc.jvp(bc.exp, [z], [z]),
        lambda z: bc.save(tmp_path / "z.npz", z=z) or bc.load(tmp_path / "z.npz"),
    ]
    table = [lambda z, op=op: op.function(*arguments_for(op, z)) for op in OPERATIONS.values()]
    for function in others + table:
        for stand_in in (look_alike, module.z):
            results = [tf.nest.flatten(function(z)) for z in (stand_in, Z)]
            for got, expected in zip(*results, strict=True):
                np.testing.assert_array_equal(got.numpy(), expected.numpy())


@every_mode
def test_structure_follows_numpy(mode):
    array = (np.arange(24) - 1j * np.arange(24)[::-1]).reshape(2, 3, 4)
    mask = np.array([False, True])
    keys = [0, -1, np.s_[:, 1:, ::-2], np.s_[..., None, 0], [1, -2, 1], mask]

    def rearrange(module, z, join):
        moved = [module.reshape(z, (4, -1)), module.transpose(z), module.transpose(z, (0, -1, 1))]
        return [*(z[key] for key in keys), *moved, join([z, z], 1), module.stack([z, z], -1)]

    results = run(mode, lambda z: rearrange(bc, z, bc.concat), bc.as_pair(array))
    for got, expected in zip(results, rearrange(np, array, np.concatenate), strict=True):
        np.testing.assert_array_equal(values(got), expected, strict=True)


ORDER = [operator.lt, operator.le, operator.gt, operator.ge, min, max]
BITWISE = [operator.and_, operator.or_, operator.xor, operator.lshift, operator.rshift]


@pytest.mark.parametrize("apply", [*ORDER, *BITWISE, operator.floordiv, operator.mod, divmod])
def test_refused_operators_say_why(apply):
    for a, b in [(Z, Z), (Z, 2), (2, Z), (np.ones(4), Z), (tf.ones(4), Z)]:
        with pytest.raises(TypeError, match=r"A Pair refuses .+: .+\. Instead, "):
            apply(a, b)


@pytest.mark.parametrize(
    "call",
    [
        float,
        int,
        bool,
        operator.invert,
        tf.abs,
        tf.convert_to_tensor,
        tf.reduce_sum,
        lambda z: tf.maximum(z, z),
    ]
    + [getattr(bc, name) for refusal in REFUSALS for name in refusal.functions],
)
def test_refused_calls_say_why(call):
    with pytest.raises(TypeError, match=r"A Pair refuses .+: .+\. Instead, "):
        call(Z)


def test_complex_tensors_are_refused():
    tensor = tf.constant(VALUES, tf.complex64)
    for call in (lambda: Z * tensor, lambda: tensor + Z, lambda: bc.exp(tensor)):
        with pytest.raises(TypeError, match=r"complex64 tensor.*bc\.as_pair"):
            call()


def test_a_pair_of_specs_is_a_plain_tuple():
    spec = tf.TensorSpec([None], tf.bfloat16)
    specs = bc.Pair(spec, spec)
    assert specs and specs[0] is spec and specs == bc.Pair(spec, spec) and {specs: 1}[specs] == 1
