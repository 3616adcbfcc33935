"""`precision="bfloat16"` rounds the operands and results of heavy ops, and nothing else."""

import pickle
from dataclasses import replace

import keras
import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf

import bcomplex32 as bc
from bcomplex32._core.target import CPU, H100, building_for
from bcomplex32._linear.short_dft import constant
from bcomplex32._porting.tracing.program import read
from bcomplex32.evidence.models import build
from bcomplex32.evidence.numerics.distance import decibels
from modes import every_mode, every_mode_but_by_default, in_mode, modes_in_turn, run
from porting import assert_close, complex_ops, gradient

mixed = bc.port(precision="bfloat16")
RNG = np.random.default_rng(0)
MACHINES = {
    "bf16": replace(CPU, multiplies_bfloat16=True),
    "plain": replace(CPU, multiplies_bfloat16=False),
    "gpu": H100,
}


@pytest.fixture(autouse=True)
def same_data_in_any_order():
    RNG.bit_generator.state = np.random.default_rng(1).bit_generator.state


def real(*shape):
    return tf.constant(RNG.normal(size=shape), tf.float32)


def noise(*shape):
    return tf.complex(real(*shape), real(*shape))


def rounded(x):
    """In double precision, with each part rounded to bfloat16."""
    x = np.asarray(x)
    parts = [part.astype(ml_dtypes.bfloat16).astype(float) for part in (x.real, x.imag)]
    return parts[0] + 1j * parts[1] if np.iscomplexobj(x) else parts[0]


def live_steps(function, *args, dynamic=False):
    """What a graph of the function runs."""
    graph = in_mode("graph", function, *args, dynamic=dynamic).get_concrete_function().graph
    program, _ = read(graph, is_compiled=True)
    return [*program.all_steps()]


def heavy_dtypes(function, *args):
    ops = [step.op for step in live_steps(function, *args)]
    return [x.outputs[0].dtype.name for x in ops if "MatMul" in x.type or "Conv2D" in x.type]


def einsum(equation):
    return lambda a, b: tf.einsum(equation, a, b)


PRODUCTS = {
    "real": (tf.matmul, real(5, 40), real(40, 6)),
    "complex": (tf.matmul, noise(5, 40), noise(40, 6)),
    "large on the left": (tf.matmul, noise(30, 9), noise(9, 2)),
    "transposed": (lambda a, b: tf.matmul(a, b, True, True), noise(9, 5), noise(6, 9)),
    "adjoints": (lambda a, b: tf.matmul(a, b, False, False, True, True), *noise(2, 2, 9, 9)),
    "a dense layer": (tf.matmul, real(3, 7, 9), real(9, 4)),
    "broadcast": (tf.matmul, noise(3, 1, 9, 9), noise(1, 2, 9, 9)),
    "a real factor": (lambda a, b: tf.cast(a, b.dtype) @ b, real(5, 9), noise(9, 6)),
    "modes": (einsum("bixy,ioxy->boxy"), noise(9, 8, 3, 2), noise(8, 9, 3, 2)),
    "a vector": (einsum("ij,j->i"), noise(5, 9), noise(9)),
    "tiny matrices": (tf.matmul, noise(7, 2, 2), noise(7, 2, 2)),
    "outer": (einsum("i,j->ij"), noise(5), noise(6)),
    "a diagonal": (einsum("ii,ij->j"), noise(5, 5), noise(5, 6)),
    "convolution": (lambda x, w: tf.nn.conv2d(x, w, 2, "SAME"), real(2, 9, 9, 3), real(3, 3, 3, 4)),
    "1-D": (lambda x, w: tf.nn.conv1d(x, w, 1, "VALID"), real(2, 9, 3), real(3, 3, 4)),
    "depthwise": (
        lambda x, w: tf.nn.depthwise_conv2d(x, w, [1] * 4, "SAME"),
        real(2, 9, 9, 3),
        real(3, 3, 3, 2),
    ),
    "transposed convolution": (
        lambda x, w: tf.nn.conv2d_transpose(x, w, [2, 8, 8, 4], 2, "SAME"),
        real(2, 4, 4, 3),
        real(3, 3, 4, 3),
    ),
}


def with_gradients(function):
    return lambda *x: [function(*x), *gradient(function, *x)]


@modes_in_turn("name", PRODUCTS)
def test_a_product_rounds_its_operands_and_its_result_once_each_way(name, mode):
    function, *operands = PRODUCTS[name]
    ported = mixed(lambda *x: [tf.math.real(z := function(*x)), tf.math.imag(z)])
    found = run(mode, with_gradients(lambda *x: tf.complex(*ported(*x))), *operands)
    # The incoming gradient of `gradient` is exact in bfloat16.
    truths = with_gradients(function)(*(tf.constant(rounded(x)) for x in operands))
    assert decibels(found[0], rounded(truths[0])) > 70
    assert_close(found[1:], truths[1:], 49)


def test_xla_keeps_the_roundings_around_a_large_batch_of_tiny_products():
    ported, a, b = mixed(lambda a, b: tf.reduce_sum(a @ b, -1)), *noise(2, 8192, 4, 4)
    assert decibels(run("xla", ported, a, b), ported(a, b)) > 70


TRANSFORMS = {
    "fft": (tf.signal.fft, noise(3, 64)),
    "ifft in two stages": (tf.signal.ifft, noise(3, 1000)),
    "rfft in two stages": (tf.signal.rfft, real(2, 3, 1024)),
    "odd rfft": (tf.signal.rfft, real(3, 625)),
    "padded rfft": (lambda x: tf.signal.rfft(x, [2048]), real(3, 1000)),
    "irfft in two stages": (tf.signal.irfft, noise(3, 513)),
    "cropped irfft": (lambda z: tf.signal.irfft(z)[:, 100:1100], noise(3, 1025)),
    "odd irfft": (lambda z: tf.signal.irfft(z, [625]), noise(3, 313)),
    "fft2d": (tf.signal.fft2d, noise(2, 256, 6)),
    "rfft2d": (tf.signal.rfft2d, real(2, 12, 10)),
    "irfft2d": (tf.signal.irfft2d, noise(2, 300, 9)),
    "pruned": (lambda x: tf.signal.rfft(x)[:, :12], real(3, 1024)),
    "prime": (tf.signal.fft, noise(2, 257)),
    "stft": (lambda x: tf.signal.stft(x, 64, 16), real(2, 400)),
}


@modes_in_turn("name", TRANSFORMS)
def test_a_transform_is_as_accurate_as_a_few_roundings_allow(name, mode):
    function, x = TRANSFORMS[name]
    weights = noise(*function(x).shape)

    def weighted(x):
        return tf.math.real(tf.cast(function(x), tf.complex64) * weights)

    found = run(mode, with_gradients(mixed(weighted)), x)
    truths = with_gradients(weighted)(x)
    assert all(44 < decibels(*both) < 60 for both in zip(found, truths, strict=True))


@pytest.mark.parametrize("name", [name for name in TRANSFORMS if name != "prime"])
def test_a_transform_is_products_in_bfloat16_both_ways(name):
    function, x = TRANSFORMS[name]
    with building_for(MACHINES["bf16"]):
        dtypes = heavy_dtypes(with_gradients(mixed(function)), x)
    assert set(dtypes) == {"bfloat16"} and len(dtypes) <= (8 if "2d" in name else 4)


def test_a_matrix_is_rounded_once_from_float64():
    assert float(constant(np.array(1 + 2**-8 + 2**-30), tf.bfloat16)) == 1 + 2**-7


def test_the_ends_of_a_half_spectrum_are_real():
    spectrum = mixed(lambda x: tf.math.imag(tf.signal.rfft(x)))(real(3, 1024))
    assert not spectrum.numpy()[:, [0, -1]].any()


@pytest.mark.parametrize("keep", ["fft", "MatMul"])
def test_a_kept_op_is_complex_between_roundings(keep):
    function = tf.signal.fft if keep == "fft" else lambda z: z @ z
    ported, z = bc.port(function, keep=keep, precision="bfloat16"), noise(16, 16)
    assert {"FFT", "MatMul"} & complex_ops(ported, z)
    assert decibels(ported(z), rounded(function(rounded(z)))) > 70


@pytest.mark.parametrize("machine", MACHINES)
@every_mode_but_by_default("graph", "xla")
def test_long_sums_are_in_float32_on_every_machine(machine, mode):
    def layer(x, w, v):
        image = tf.nn.conv2d(x[..., None], v, 1, "SAME")[..., 0]
        return tf.signal.rfft(image @ w)[..., :1]

    x, w, v = tf.ones([40, 64, 16]), tf.ones([16, 16]), tf.ones([1, 1, 1, 1])
    if machine == "gpu" and mode != "xla":  # a CPU has no fair stand-in for its convolution
        layer = lambda x, w, v: tf.signal.rfft(x * v[0] @ w)[..., :1]  # noqa: E731
    with building_for(MACHINES[machine]):
        found = run(mode, with_gradients(mixed(lambda *x: tf.abs(layer(*x)))), x, w, v)
    assert_close(found, with_gradients(lambda *x: tf.abs(layer(*x)))(x, w, v), 46)


@every_mode_but_by_default("graph")
def test_a_weight_that_a_loop_uses_on_each_turn_has_a_float32_gradient(mode):
    def total(x, w):
        return tf.scan(lambda state, row: state + row[None] @ w, x, tf.zeros([1, 4]))[-1]

    operands = tf.ones([300 if mode == "eager" else 2000, 4]) / 3, real(4, 4)
    found = run(mode, lambda *x: gradient(mixed(total), *x)[1], *operands)
    assert_close(found, gradient(total, *operands)[1])
    assert "bfloat16" in heavy_dtypes(mixed(total), *operands)


def turned(angle):
    return tf.constant([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]], "float32")


def oscillator(x):
    return tf.while_loop(lambda _: True, lambda h: [h @ turned(1e-3)], [x], maximum_iterations=999)


def gram_solve(x):
    return tf.linalg.inv(tf.matmul(x, x, adjoint_a=True) + 1e-3 * tf.eye(2))


SENSITIVE = {
    "a phase": lambda x: tf.sin(tf.nn.relu(x @ turned(1)) @ (999 * turned(2))),
    "a complex phase": lambda x: tf.math.real(
        tf.exp(999j * tf.signal.rfft(x)[:, :1] ** 0.5 * 1e-3)
    ),
    "a phase beyond a branch": lambda x: tf.cos(
        999 * tf.cond(x[0, 0] < 99, lambda: x @ turned(1), lambda: x)
    ),
    "a phase on the next turn": lambda x: tf.while_loop(
        lambda *_: True,
        lambda phase, _: (999 * tf.tanh(x) @ turned(1), tf.sin(phase)),
        (x, x),
        maximum_iterations=2,
    )[1],
    "a loop's state": lambda x: oscillator(x)[0],
    "a solve": gram_solve,
    "a right-hand side": lambda x: tf.linalg.solve(turned(1), tf.matmul(x, x, True)),
}


@pytest.mark.parametrize("name", SENSITIVE)
def test_what_would_magnify_a_rounding_is_not_rounded(name):
    x = real(3, 2)
    found, truth = (run("graph", port(SENSITIVE[name]), x) for port in (mixed, bc.port))
    np.testing.assert_array_equal(found, truth)


def deep(z, weights):
    for w in weights:
        z = tf.signal.fft(z @ w) / 45
        z *= tf.complex(tf.sigmoid(tf.abs(z)), 0.0)
    return tf.reduce_sum(tf.abs(z) ** 2)


Z, WEIGHTS = noise(48, 32), [noise(32, 32) for _ in range(3)]


@pytest.mark.parametrize("dynamic", [False, True])
def test_no_heavy_op_runs_twice(dynamic):
    def step(z):
        return gradient(lambda z: mixed(deep)(tf.ensure_shape(z, [None, 32]), WEIGHTS), z)

    with building_for(MACHINES["bf16"]):
        steps = live_steps(step, Z, dynamic=dynamic)
    assert sum("MatMul" in step.op.type for step in steps) == 2 * 6


def test_the_backward_pass_holds_only_bfloat16_activations():
    with building_for(MACHINES["bf16"]):
        graph = tf.function(with_gradients(lambda z: mixed(deep)(z, WEIGHTS)))
        graph = graph.get_concrete_function(Z).graph
    ops = graph.get_operations()
    program, _ = read(graph)
    start = next(place for place, op in enumerate(ops) if op.type == "Range")  # in `gradient`
    forward, live = set(ops[:start]), {step.op for step in program.steps}
    held = {x.ref() for op in ops[start:] if op in live for x in op.inputs if x.op in forward}
    sizes = [(x.deref().dtype, x.deref().shape.num_elements()) for x in held]
    planes = {dtype: sum(n for d, n in sizes if d == dtype) / (48 * 32) for dtype, _ in sizes}
    assert planes[tf.bfloat16] <= 2 * 6 + 3 * 4 * 32 / 48 and planes[tf.float32] <= 2 + 3 * 2


@pytest.mark.parametrize("recompute", [False, True, "bfloat16"])
@every_mode
@pytest.mark.full
def test_recompute_changes_no_result(recompute, mode):
    def results(**options):
        return with_gradients(lambda z, *w: bc.port(deep, **options)(z, w))

    found = run(mode, results(precision="bfloat16", recompute=recompute), Z, *WEIGHTS)
    assert_close(found, results()(Z, *WEIGHTS), 38)
    assert_close(found[0], results(precision="bfloat16")(Z, *WEIGHTS)[0], 100)


def second(function):
    return lambda z: gradient(lambda w: gradient(function, w)[0], z)[0]


def forward_mode(function):
    def tangent(z):
        with tf.autodiff.ForwardAccumulator(z, z) as accumulator:
            result = function(z)
        return accumulator.jvp(result)

    return tangent


@modes_in_turn("transform", [second, forward_mode], ["xla", "eager", "graph"])
def test_other_derivatives(transform, mode):
    def function(x):
        return tf.tanh(tf.abs(tf.signal.rfft(x @ tf.math.real(WEIGHTS[0]))) ** 2 / 5000)

    x = real(4, 32)
    assert_close(run(mode, transform(mixed(function)), x), transform(function)(x), 35)


@every_mode
def test_a_port_inside_a_port_takes_its_precision_and_shows_it_the_phases(mode):
    inner, x = bc.port(lambda x: x @ turned(1)), real(3, 2)
    assert decibels(run(mode, mixed(lambda x: inner(x)), x), inner(x)) < 70
    assert_close(run(mode, mixed(lambda x: tf.sin(mixed(inner)(x))), x), tf.sin(inner(x)), 120)


def test_a_compiled_function_is_ported_for_each_use():
    compiled, x = tf.function(lambda x: x @ turned(1), jit_compile=True), real(3, 2)
    assert decibels(mixed(lambda x: compiled(x))(x), compiled(x)) < 70
    assert_close(mixed(lambda x: tf.sin(compiled(x)))(x), tf.sin(compiled(x)), 120)


@pytest.mark.full  # by default, notebooks 11 and 13 fit such models
@pytest.mark.parametrize(
    ("name", "policy", "jit_compile"),
    [
        ("operator_1d", "mixed_bfloat16", False),
        *(
            (name, policy, jit_compile)
            for name in ("speech_mask", "vocoder", "state_space", "reconstruction", "equaliser")
            for policy, jit_compile in [("float32", True), ("mixed_bfloat16", False)]
        ),
    ],
)
def test_fit(name, policy, jit_compile):
    losses = []
    for port in bc.port, mixed:
        model = port(build(name, tiny=True, policy=policy))
        model.compile("adam", model.error, jit_compile=jit_compile)
        history = model.fit(*model.examples(5), 2, epochs=3, shuffle=False, verbose=0).history
        losses.append(history["loss"])
        assert {weight.dtype for weight in model.weights} == {"float32"}
    assert losses[1][-1] < losses[1][0] and losses[0] != losses[1]
    np.testing.assert_allclose(*losses, rtol=0.01)


def test_the_option_survives_saving_cloning_and_porting_again(tmp_path):
    model = keras.Sequential([keras.Input([8]), keras.layers.Dense(8), keras.layers.Dense(2)])
    ported, x = mixed(model), real(4, 8)
    ported.save(tmp_path / "model.keras")
    clone = keras.models.clone_model(ported)
    clone.set_weights(model.get_weights())
    copies = [keras.saving.load_model(tmp_path / "model.keras"), pickle.loads(pickle.dumps(ported))]
    for copy in *copies, clone, bc.port(ported, keep="fft"):
        np.testing.assert_array_equal(copy.predict(x, verbose=0), ported(x))
    assert 40 < decibels(ported(x), model(x)) < 70


def test_the_summary_says_what_stays_in_float32():
    layers = [keras.layers.Dense(8, tf.sin), keras.layers.Dense(2)]
    lines = []
    mixed(keras.Sequential([keras.Input([8]), *layers])).summary(print_fn=lines.append)
    assert "1 heavy op(s) run in bfloat16" in lines[-1]
    assert "stays float32: it leads to a phase or an exponent" in lines[-1]


def test_another_precision_is_refused():
    with pytest.raises(ValueError, match='precision is "float32" or "bfloat16", not \'float16\''):
        bc.port(tf.abs, precision="float16")


@pytest.mark.full
def test_a_saved_model_needs_no_float64_and_an_exported_file_is_float32(tmp_path):
    module, x = tf.Module(), real(3, 64)
    ported = mixed(lambda x: tf.math.real(tf.signal.rfft(x)))
    module.call = tf.function(ported, [tf.TensorSpec([3, 64])])
    tf.saved_model.save(module, tmp_path)
    assert heavy_dtypes(tf.saved_model.load(tmp_path).call, x) == ["float32"]
    with building_for(replace(CPU, exported=True)):
        assert decibels(ported(x), np.fft.rfft(x).real) > 120
