"""What the library traces beside a GPU: a guard on each rounding, and no TensorFloat-32."""

import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

import bcomplex32 as bc
from bcomplex32._core import internals
from bcomplex32._core.precision import narrow, widen
from bcomplex32._core.target import CPU, H100, Target, building_for
from bcomplex32._porting.rules.walk import Walk, keeping
from bcomplex32._porting.tracing.program import read
from bcomplex32.evidence.benchmark.operations import TASKS
from bcomplex32.evidence.gpu import LINEAR, with_gradients
from bcomplex32.evidence.numerics.distance import decibels
from bcomplex32.evidence.scans import graph_nodes
from modes import bits, in_mode, run, values

(SQUARE,) = TASKS["fft"].operands(64)


def nodes_of(mode, function, *arguments):
    graph = in_mode(mode, function, *arguments).get_concrete_function().graph
    return [node for _, node in graph_nodes(graph.as_graph_def())]


def product_dtypes(function):
    nodes = nodes_of("graph", with_gradients(function), SQUARE)
    products = [node for node in nodes if "MatMul" in node.op or node.op == "Einsum"]
    return {tf.as_dtype(node.attr["T"].type).name for node in products}


def test_the_guard_changes_no_value():
    patterns = np.arange(2**16, dtype=np.uint32)
    planes = tf.bitcast(tf.constant(patterns.astype(np.uint16)), tf.bfloat16)
    floats = tf.constant((patterns << 16 | 0x8000).view(np.float32))  # every tie
    found = {}
    for kind in CPU, H100:
        with building_for(kind):
            results = run("xla", lambda x, y: (widen(x), narrow(y)), planes, floats)
        found[kind] = [np.where(np.isnan(x), np.nan, x).tobytes() for x in map(np.float32, results)]
    assert found[CPU] == found[H100]


@pytest.mark.parametrize(("cast", "dtype"), [(widen, tf.bfloat16), (narrow, tf.float32)])
def test_only_a_compiled_graph_beside_a_gpu_has_the_guard(cast, dtype):
    for kind, mode in [(CPU, "xla"), (H100, "graph"), (H100, "xla")]:
        with building_for(kind):
            ops = {node.op for node in nodes_of(mode, cast, tf.ones(2, dtype))}
        guarded = {"SelectV2", "XlaOptimizationBarrier"} <= ops
        assert guarded == ((kind, mode) == (H100, "xla"))


@pytest.mark.full
def test_a_compiled_function_that_is_saved_without_a_gpu_has_the_guard(tmp_path):
    def has_guard(graph):
        return "XlaOptimizationBarrier" in {n.op for _, n in graph_nodes(graph.as_graph_def())}

    module = tf.Module()
    module.call = tf.function(lambda z: z * z * z, jit_compile=True)
    with building_for(CPU):
        expected = with_gradients(module.call)(SQUARE)
        tf.saved_model.save(module, tmp_path)
        assert not has_guard(module.call.get_concrete_function(SQUARE).graph)
    reloaded = tf.saved_model.load(tmp_path).call
    assert has_guard(reloaded.get_concrete_function(SQUARE).graph)
    np.testing.assert_array_equal(bits(with_gradients(reloaded)(SQUARE)), bits(expected))


@pytest.mark.parametrize("is_enabled", [True, False])
def test_a_model_that_is_saved_without_a_gpu_never_meets_tensor_float_32(tmp_path, is_enabled):
    module = tf.Module()
    module.call = tf.function(lambda z: bc.port(lambda w: tf.exp(w) @ w)(bc.fft(z)))
    with building_for(Target(tensor_float_32=is_enabled)):
        expected = values(module.call(SQUARE))
        tf.saved_model.save(module, tmp_path)
    reloaded = tf.saved_model.load(tmp_path).call
    assert product_dtypes(reloaded) == {"float64" if is_enabled else "float32"}
    np.testing.assert_allclose(values(reloaded(SQUARE)), expected, rtol=2**-7)


@pytest.mark.parametrize("jit_compile", [False, True])
def test_nor_does_a_concrete_function_that_was_traced_before_it_was_saved(tmp_path, jit_compile):
    def function(z):
        z = bc.fft(z, 256)[:, :8] @ np.float32(np.eye(8) / 3)
        return bc.port(lambda w: tf.linalg.inv(w + 9 * tf.eye(8, dtype=w.dtype)) @ w)(bc.fft(z))

    module = tf.Module()
    step = tf.function(with_gradients(function), jit_compile=jit_compile, autograph=False)
    module.call = step.get_concrete_function(SQUARE)
    tf.saved_model.save(module, tmp_path)
    reloaded = tf.saved_model.load(tmp_path).call
    nodes = [node for _, node in graph_nodes(reloaded.graph.as_graph_def())]
    products = [node for node in nodes if re.search("MatMul|Einsum|Inverse", node.op)]
    assert {tf.as_dtype(node.attr["T"].type).name for node in products} == {"float64"}
    for found, truth in zip(*(tf.nest.flatten(f(SQUARE)) for f in (reloaded, step)), strict=True):
        np.testing.assert_allclose(values(found), values(truth), rtol=2**-7, atol=1e-4)


def second_derivative(function):
    return lambda z: with_gradients(lambda w: with_gradients(function)(w)[1])(z)[1]


@pytest.mark.parametrize(
    ("mode", "transform"),
    [
        ("xla", second_derivative),
        ("xla", lambda f: lambda z: bc.jvp(f, [z], [z])[1]),
        ("xla", lambda f: lambda z: tf.vectorized_map(f, z)),
        ("graph", lambda f: lambda z: tf.vectorized_map(tf.function(f, jit_compile=True), z)),
        ("saved_model", lambda f: lambda z: with_gradients(tf.function(f, jit_compile=True))(z)[1]),
    ],
    ids=["second order", "forward mode", "map inside", "map outside", "saved"],
)
@pytest.mark.full
def test_transformations_go_through_the_guard(mode, transform):
    found = {}
    for kind in CPU, H100:
        with building_for(kind):
            found[kind] = bits(run(mode, transform(lambda z: bc.cumsum(z * z)), SQUARE))
    assert found[CPU].any() and np.array_equal(found[CPU], found[H100])


def on_tensor_cores(function, *arguments):
    """Runs the graph that is traced beside a GPU, with each float32 product's operands cut."""

    def cut(x):
        return tf.bitcast(tf.bitcast(x, tf.int32) & -(2**13), x.dtype)

    def build_op(node, *inputs):
        if re.search("MatMul|Einsum", node.op.type) and inputs[0].dtype == tf.float32:
            inputs = map(cut, inputs)
        return keeping(frozenset())(node, *inputs)

    with building_for(H100):
        graph = in_mode("graph", function, *arguments).get_concrete_function().graph
    program, closure = read(graph, is_compiled=True)
    for step in program.all_steps():
        step.gradient = None
    return Walk(build_op)(program, [*tf.nest.flatten(arguments), *closure])


@pytest.mark.parametrize("name", ["rfft", "irfft", "prime_fft", "float32_matmul"])
def test_float32_operands_lose_nothing_to_tensor_float_32(name):
    results = run("graph", with_gradients(LINEAR[name]), SQUARE)
    expected = [x for x in tf.nest.flatten(results) if x is not None]
    for found, truth in zip(
        on_tensor_cores(with_gradients(LINEAR[name]), SQUARE), expected, strict=True
    ):
        np.testing.assert_allclose(values(found), values(truth), rtol=2**-7, atol=1e-5)


PORTED = {
    "matmul": lambda z: tf.matmul(z, z, adjoint_b=True),
    "a real factor": lambda z: z @ tf.cast(tf.abs(z), z.dtype),
    "tiny matrices": lambda z: tf.reshape(z, [-1, 2, 2]) @ tf.reshape(z, [-1, 2, 2]),
    "einsum": lambda z: tf.einsum("ij,kj->ik", z, z),
    "fft": lambda z: tf.signal.fft(tf.tile(z, [1, 48]) * tf.reshape(tf.tile(z, [6, 8]), [8, -1])),
    "pruned": lambda z: tf.signal.fft(tf.pad(z, [[0, 0], [0, 504]]))[:, :9],
    "solve": lambda z: tf.linalg.solve(z, tf.transpose(z)),
    "inverse": tf.linalg.inv,
}
PLANES = [tf.constant(x, tf.float32) for x in np.random.default_rng(0).normal(size=(2, 8, 8))]


def loss_and_gradients(function):
    def step(x, y):
        with tf.GradientTape() as tape:
            tape.watch([x, y])
            result = function(x, y)
            loss = tf.reduce_sum(result**2)
        return [result, *tape.gradient(loss, [x, y])]

    return step


def of_planes(name):
    return lambda x, y: tf.math.imag(PORTED[name](tf.complex(x, y)))


def assert_as_accurate_as_complex64(found, name):
    truths = loss_and_gradients(of_planes(name))(*(tf.cast(x, tf.float64) for x in PLANES))
    assert min(map(decibels, found, truths)) > 115


@pytest.mark.parametrize("name", PORTED)
def test_a_ports_complex_products_and_their_gradients_lose_nothing_to_it(name):
    ported = bc.port(of_planes(name))
    assert_as_accurate_as_complex64(on_tensor_cores(loss_and_gradients(ported), *PLANES), name)
    with building_for(H100):
        dtypes = product_dtypes(bc.port(PORTED[name]))
    assert dtypes == {"float64" if name in ("solve", "inverse") else "float32"}


def test_the_stand_in_for_tensor_cores_does_cut():
    assert decibels(on_tensor_cores(tf.matmul, *PLANES)[0], tf.matmul(*PLANES)) < 70


@pytest.mark.parametrize("name", ["tiny matrices", "einsum", "fft", "pruned"])
def test_under_xla_each_product_asks_for_full_precision(name):
    with building_for(H100):
        step = tf.function(loss_and_gradients(bc.port(of_planes(name))), jit_compile=True)
        code = step.experimental_get_compiler_ir(*PLANES)()
        assert_as_accurate_as_complex64(step(*PLANES), name)
    dots = re.findall(r".* dot\(.*", code)
    assert dots and all("f32[" in dot and "={highest,highest}" in dot for dot in dots)


@pytest.mark.parametrize("name", ["matmul", "fft"])
def test_a_model_that_is_saved_beside_a_gpu_needs_no_float64(tmp_path, name):
    module = tf.Module()
    module.call = tf.function(bc.port(of_planes(name)))
    with building_for(H100):
        module.call(*PLANES)
        tf.saved_model.save(module, tmp_path)
    reloaded = tf.saved_model.load(tmp_path).call
    step = loss_and_gradients(reloaded)
    assert not any(node.attr["T"].type == tf.float64 for node in nodes_of("graph", step, *PLANES))
    assert_as_accurate_as_complex64(on_tensor_cores(step, *PLANES), name)
    with tf.GradientTape() as tape:
        tape.watch(PLANES)
        result = reloaded(*PLANES)[0, :2]
    assert tape.jacobian(result, PLANES[0]).numpy().any()


def test_products_stay_in_float32_where_that_loses_nothing():
    with building_for(H100):
        assert product_dtypes(lambda z: z @ z) == {"float32"}
        assert product_dtypes(bc.port(lambda z: tf.abs(z) @ tf.abs(z))) == {"float32"}  # as its own
        assert product_dtypes(lambda z: bc.einsum("ij,j", z, np.arange(8) / 3)) == {"float64"}
    older_card = replace(H100, multiplies_bfloat16=False)
    for target in replace(H100, tensor_float_32=False), older_card:
        with building_for(target):
            assert product_dtypes(bc.fft) == {"float32"}


@pytest.mark.parametrize("device", ["/TPU:0", "/job:worker/device:GPU:1"])
def test_a_device_that_only_a_scope_names_gets_the_precautions(device):
    def inside(z):
        with tf.device(device):
            return tf.cond(z.real[0, 0] > 0, lambda: ported(z), lambda: z)

    ported = bc.port(PORTED["matmul" if "TPU" in device else "inverse"])
    assert product_dtypes(inside) == {"float64"}
    with tf.device(device):
        assert product_dtypes(ported) == {"float64"}


def test_a_visible_card_is_read_into_the_target(monkeypatch):
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda: [card])
    monkeypatch.setattr(internals, "device_details", lambda x: {"compute_capability": x.name})
    for capability, is_recent in ("7.5", False), ("9.0a", True):
        card = tf.config.PhysicalDevice(capability, "GPU")
        target = Target.current()
        assert (target.is_cpu, target.multiplies_bfloat16) == (False, is_recent)


# The report's own process has changed both settings.
WITH_DEFAULT_SETTINGS = """if True:
    import os
    os.environ.update(XLA_FLAGS="", TF_FORCE_GPU_ALLOW_GROWTH="true")
    import numpy as np, bcomplex32 as bc
    from bcomplex32.evidence.multiply.placement import check_fused_rounding
    from bcomplex32.evidence.setup import devices, workload
    devices.load_cusolver()
    probe = workload.Workload(*workload.seeded_spectra((64, 1024), 0), devices.Device("", "GPU:0"))
    assert check_fused_rounding(probe).status == "passed"
    z = bc.as_pair(probe.signal)
    exact = bc.as_pair(np.fft.fft(z.numpy().astype(complex)))
    assert np.mean(bc.fft(z).numpy() == exact.numpy()) > 0.99
"""


@pytest.mark.gpu
def test_a_gpu_with_default_settings_keeps_the_rounding_and_the_accuracy():
    subprocess.run([sys.executable, "-c", WITH_DEFAULT_SETTINGS], check=True)
