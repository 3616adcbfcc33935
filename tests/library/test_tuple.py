"""Wherever a Pair could be taken for a plain tuple, the result is the complex one or a refusal."""

import copy
import operator
import re

import keras
import numpy as np
import pytest
import tensorflow as tf

import bcomplex32 as bc
from bcomplex32.refusals import REFUSALS
from modes import run, values

VALUES = np.array([[1 + 2j, 3 - 4j], [5j, 6], [7, 8 + 1j]])
Z = bc.as_pair(VALUES)
REFUSED = r"A Pair refuses .+: .+\. Instead, "


def held_by(owner, z):
    owner.z = z
    return owner.z


def keras_planes():
    return bc.Pair(*(keras.Variable(plane, dtype="bfloat16") for plane in Z))


def sparse_planes():
    return bc.Pair(*(tf.IndexedSlices(p[::-1], tf.constant([2, 1, 0]), tf.shape(p)) for p in Z))


FORMS = {
    "tensors": lambda: Z,
    "in a module": lambda: held_by(tf.Module(), bc.Pair(*map(tf.Variable, Z))),
    "in a checkpoint": lambda: tf.train.Checkpoint(z=bc.Pair(*map(tf.Variable, Z))).z,
    "keras variables": keras_planes,
    "in a layer": lambda: held_by(keras.layers.Layer(), keras_planes()),
    "indexed slices": sparse_planes,
    "arrays": lambda: next(tf.data.Dataset.from_tensors(Z).as_numpy_iterator()),
    "reloaded": lambda: run("saved_model", lambda z: z, Z),
}


@pytest.fixture(scope="module", params=FORMS)
def z(request):
    return FORMS[request.param]()


def test_released_tuple_uses_keep_working(z):
    real, imag = z
    assert real is z.real and imag is z.imag and len(z) == len(list(z)) == len([*z]) == 2
    assert all(map(operator.is_, tf.nest.flatten(z), (real, imag)))


def test_indexing_and_membership_address_the_elements(z):
    for row in z[0], operator.getitem(z, 0):
        np.testing.assert_array_equal(values(row), VALUES[0], strict=True)
    assert 6 in z and 5j in z and 1 not in z and None not in z


@pytest.mark.parametrize(
    "two",
    [2, np.float32(2), np.full(2, 2.0), tf.fill([2], 2.0), tf.Variable(2.0), keras.Variable(2.0)],
)
def test_reflected_operators_give_pairs(z, two):
    for apply in operator.add, operator.sub, operator.mul, operator.truediv, operator.pow:
        result = apply(two, z)
        assert type(result) is bc.Pair
        np.testing.assert_allclose(values(result), apply(2.0, VALUES), rtol=2**-7)


@pytest.mark.parametrize("mode", ["eager", "graph", "xla"])
def test_a_wrapped_pair_keeps_its_imaginary_part_and_its_gradient(mode):
    w = FORMS["in a module"]()

    def step(x):
        with tf.GradientTape() as tape:
            loss = bc.imag(bc.sum(x * w) + bc.sum(np.ones(2) * w) + bc.sum(x[None] @ w[:2]))
        return loss, bc.Pair(*tape.gradient(loss, [*w], unconnected_gradients="zero"))

    loss, gradient = run(mode, step, tf.ones(2))
    assert values(loss) == 11
    assert values(gradient).tolist() == [[3j, 3j], [3j, 3j], [2j, 2j]]


def test_numpy_reads_the_complex_values(z):
    for function in np.mean, np.linalg.norm, np.fft.fft, lambda z: np.concatenate([z, z]):
        np.testing.assert_allclose(function(z), function(VALUES), rtol=1e-6)


MISREADINGS = {
    "reversed": reversed,
    "count": lambda z: z.count(6),
    "index": lambda z: z.index(6),
    "array < z": lambda z: np.ones(2) < z,
    "tensor == z": lambda z: tf.ones(2) == z,
    "tf.abs": tf.abs,
    "tf.exp": tf.exp,
    "tf.constant": tf.constant,
    "tf.pad": lambda z: tf.pad(z, [[1, 1], [1, 1]]),
    "fftshift": tf.signal.fftshift,
    "tf.concat": lambda z: tf.concat([z, z], 0),
    "tf.add_n": lambda z: tf.add_n([z, z]),
    "a kernel given a list": lambda z: tf.exp([z, z]),
    "tf.stack": lambda z: tf.stack([z, z]),
    "a list": lambda z: tf.reduce_sum([z, z]),
    "keras": lambda z: keras.layers.Add()(z),
}


@pytest.mark.parametrize("name", MISREADINGS)
@pytest.mark.parametrize("form", ["tensors", "in a module", "in a layer"])
def test_a_misreading_is_refused(form, name):
    with pytest.raises((TypeError, ValueError), match=REFUSED):
        MISREADINGS[name](FORMS[form]())


@pytest.mark.parametrize("form", ["tensors", "in a module"])
def test_a_misreading_is_refused_in_a_graph(form):
    z = FORMS[form]()
    for name in "tf.abs", "tf.exp", "tf.add_n", "tf.stack", "a list":
        with pytest.raises(TypeError, match=REFUSED):
            tf.function(lambda name=name: MISREADINGS[name](z), autograph=False)()


def test_what_iterates_gets_the_planes():
    planes = np.stack([VALUES.real, VALUES.imag])
    np.testing.assert_array_equal(values(tf.concat(Z, 0)), np.concatenate(planes))
    np.testing.assert_array_equal(values(tf.add_n(Z)), planes.sum(0))


@pytest.mark.parametrize("form", sorted(FORMS.keys() - {"arrays", "indexed slices"}))
def test_numpy_takes_a_pair_for_the_sequence_of_its_rows(form):
    for function in np.concatenate, np.stack, np.hstack, np.vstack, np.column_stack:
        np.testing.assert_array_equal(function(FORMS[form]()), function(VALUES))


def test_another_library_still_decides_what_numpy_does_with_its_arrays():
    class Lazy:
        def __array_function__(self, function, types, args, kwargs):
            return "lazy" if set(types) == {Lazy} else NotImplemented

    for arrays in [Lazy(), tf.ones(2)], [tf.Variable([1.0]), Lazy()]:
        assert np.concatenate(arrays) == "lazy"


def test_numpy_warns_of_a_real_dtype_as_it_does_for_complex64():
    with pytest.warns(np.exceptions.ComplexWarning):
        np.asarray(Z, float)


def test_a_list_of_scalar_pairs_is_not_read_as_a_matrix():
    for call in tf.convert_to_tensor, tf.exp, tf.stack:
        with pytest.raises(TypeError, match=REFUSED):
            call([Z[0, 0], Z[0, 1]])
    with pytest.raises(ValueError):
        tf.constant([Z[0, 0], Z[0, 1]])


def test_every_function_that_a_refusal_names_exists():
    text = " ".join(refusal.instead for refusal in REFUSALS)
    assert set(re.findall(r"\bbc\.(\w+)", text)) <= set(bc.__all__)


class Power(keras.Model):
    def call(self, z):
        return bc.abs2(z, tf.float32)


def test_keras_takes_a_batch_that_is_one_pair_for_its_input():
    model, power = Power(autocast=False), np.abs(VALUES) ** 2
    model.compile(loss="mse", jit_compile=False)
    bare = tf.data.Dataset.from_tensor_slices(Z).batch(2)
    for dataset in bare, bare.map(lambda z: (z,)):
        np.testing.assert_allclose(model.predict(dataset, verbose=0), power, 1e-6)
    for utils in keras.utils, tf.keras.utils:
        x, *rest = utils.unpack_x_y_sample_weight(Z)
        assert x is Z and rest == [None, None]
    with pytest.raises(TypeError, match=r"a tf\.data\.Dataset"):  # Keras casts arrays to float32
        model.predict(Z, verbose=0)


def test_a_sequential_model_does_not_drop_the_imaginary_plane():
    model = keras.Sequential(
        [keras.Input([2], dtype="complex64"), keras.layers.Lambda(tf.math.imag)]
    )
    with pytest.raises(TypeError, match=r"bc\.port\(model\)"):
        model(Z)
    np.testing.assert_array_equal(bc.port(model)(Z), VALUES.imag)
    np.testing.assert_array_equal(model(bc.to_complex64(Z)), VALUES.imag)
    for_pairs = keras.Sequential([Power(autocast=False)])
    for_pairs.autocast = False
    np.testing.assert_allclose(for_pairs(Z), np.abs(VALUES) ** 2, 1e-6)


def test_strategy_gather_is_refused():
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    shards = strategy.run(lambda: bc.conj(Z))
    with pytest.raises(TypeError, match="experimental_local_results"):
        strategy.gather(shards, axis=0)
    assert bc.concat(strategy.experimental_local_results(shards)).shape == (6, 2)


def test_other_tuples_and_operands_are_left_alone():
    wrapped = held_by(tf.Module(), (tf.Variable(1.0), tf.Variable(2.0)))
    assert tf.add_n(wrapped) == 3 and keras.Variable(2.0) * 3 == 6
    shapes = bc.Pair((2,), (3,))
    assert [*reversed(shapes)] == [(3,), (2,)] and (2,) in shapes and shapes.index((3,)) == 1
    assert copy.deepcopy(shapes) == shapes


def test_the_remedy_for_a_tensorflow_function_works(z):
    padded = bc.port(tf.pad)(z, [[1, 0], [0, 1]])
    np.testing.assert_array_equal(values(padded), np.pad(VALUES, [[1, 0], [0, 1]]), strict=True)


class Doubled(keras.layers.Layer):
    def call(self, x):
        return bc.as_pair(x, x)


class Projection(keras.layers.Layer):
    def build(self, shape):
        self.kernel = self.add_weight((shape[-1], 3))

    def call(self, z):
        return z @ self.kernel


AFTER_A_PAIR = {
    "h + h": lambda h: h + h,
    "h[0]": lambda h: h[0],
    "h[:, :2]": lambda h: h[:, :2],
    "tensor * h": lambda h: h.real * h,
    "Add": lambda h: keras.layers.Add()([h, h]),
    "Concatenate": lambda h: keras.layers.Concatenate()([h, h]),
    "Reshape": lambda h: keras.layers.Reshape([2, 2])(h),
    "Flatten": lambda h: keras.layers.Flatten()(h),
    "Dense": lambda h: keras.layers.Dense(3)(inputs=h),
    "Dropout": lambda h: keras.layers.Dropout(0.5)(h),
    "Sequential": lambda h: keras.Sequential([keras.layers.Dense(3)])(h),
    "Functional": lambda h: keras.Model(x := keras.Input([4]), x * 2)(h),
    "shape[-1]": lambda h: Projection(autocast=False)(h),
}


@pytest.mark.parametrize("name", AFTER_A_PAIR)
def test_what_cannot_follow_a_pair_in_a_functional_model_is_refused_at_once(name):
    with pytest.raises(TypeError, match=r"port the whole model: bc\.port\(model\)"):
        AFTER_A_PAIR[name](Doubled()(keras.Input([4])))


def test_a_stock_layer_may_say_that_it_takes_pairs():
    class Passing(keras.layers.Activation):
        takes_pairs = True

    assert values(Passing("linear", autocast=False)(Z)).tolist() == VALUES.tolist()
    conjugate = keras.layers.Lambda(bc.conj, autocast=False)(Z)
    assert values(conjugate).tolist() == VALUES.conj().tolist()


def test_a_compiled_loss_is_not_given_two_rows_of_a_pair():
    model = keras.Sequential([keras.Input([2]), Doubled()])
    model.compile(loss=lambda y, z: bc.abs2(bc.as_pair(*y) - bc.as_pair(*z), tf.float32))
    with pytest.raises(TypeError, match="return a real tensor"):
        model.evaluate(tf.data.Dataset.from_tensors((tf.ones([3, 2]), Z)), verbose=0)
