"""A ported layer, model or module is one, and behaves as its original."""

import copy
import pickle
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras.src.saving import serialization_lib

import bcomplex32 as bc
from bcomplex32.evidence.scans import scan_graphdef
from modes import values
from porting import assert_close

RNG = np.random.default_rng(0)
PAIRS = bc.as_pair(*RNG.normal(size=(2, 16, 8)))
SIGNALS, LABELS = PAIRS.numpy(), np.float32(RNG.normal(size=(16, 2)))


@keras.saving.register_keras_serializable("tests")
class Filter(keras.layers.Layer):
    def build(self, shape):
        self.gain = self.add_weight((2, shape[-1]), "random_normal", regularizer="l2")

    def call(self, z):
        z = tf.signal.ifft(tf.signal.fft(z) * tf.complex(1 + self.gain[0], self.gain[1]))
        self.add_loss(0.1 * tf.reduce_mean(tf.abs(z)))
        return z

    def compute_output_shape(self, shape):
        return shape


@keras.saving.register_keras_serializable("tests")
class Size(keras.layers.Layer):
    def call(self, z):
        return tf.abs(z)


def head():
    return [
        keras.layers.Dense(8, activity_regularizer=keras.regularizers.L2(0.1)),
        keras.layers.BatchNormalization(),
        keras.layers.Dropout(0.3),
        keras.layers.Dense(2),
    ]


def sequential():
    return keras.Sequential([keras.Input([8], dtype="complex64"), Filter(), Size(), *head()])


def functional(wrap=lambda layer: layer):
    h = z = keras.Input([8], dtype="complex64")
    for layer in wrap(Filter()), wrap(Filter()), wrap(Size()), wrap(keras.Sequential(head())):
        h = layer(h)
    return keras.Model(z, h)


class Subclassed(keras.Model):
    """It returns a complex value, and builds on its first call."""

    def __init__(self, **options):
        super().__init__(**options)
        self.filter, self.head = Filter(), keras.Sequential(head())

    def call(self, z):
        return tf.complex(*tf.unstack(self.head(tf.abs(self.filter(z))), axis=-1))

    def compute_loss(self, x, y, y_pred, sample_weight=None, training=True):
        return tf.reduce_mean(tf.abs(y_pred - tf.complex(y[:, 0], y[:, 1]))) + sum(self.losses)


class OwnStep(Subclassed):
    def train_step(self, data):
        with tf.GradientTape() as tape:
            error = self(data[0], training=True) - self.filter(data[0])[:, 0]
            loss = tf.reduce_mean(tf.abs(error) ** 2) + sum(self.losses)
        self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
        self.metrics[0].update_state(loss)
        return {"loss": self.metrics[0].result()}


def made(make, *args):
    keras.utils.set_random_seed(0)
    return make(*args)


@pytest.fixture(autouse=True)
def no_seed_after():
    yield
    tf.random.set_seed(None)


def fitted(model, x=SIGNALS, **options):
    model.compile(keras.optimizers.SGD(0.05, momentum=0.5), "mse", **options)
    history = model.fit(x, LABELS, batch_size=8, epochs=3, shuffle=False, verbose=0).history
    return [np.array(history["loss"]), np.concatenate([np.ravel(x) for x in model.variables[:-1]])]


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


@pytest.mark.parametrize(
    ("make", "recompute", "options", "decibels"),
    [
        (sequential, False, {"run_eagerly": True}, 90),
        (functional, True, {"jit_compile": True}, 90),
        (Subclassed, False, {}, 90),
        (OwnStep, True, {}, 90),
        full(functional, "bfloat16", {}, 50),
        full(OwnStep, False, {"jit_compile": True}, 90),
        full(OwnStep, True, {"run_eagerly": True}, 90),
    ],
)
def test_a_model_trains_as_its_original(make, recompute, options, decibels):
    truth = fitted(made(make), **options)
    original = made(make)
    ported = bc.port(original, recompute=recompute)
    assert isinstance(ported, type(original)) and ported.original is original
    assert_close(fitted(ported, PAIRS, **options), truth, decibels)
    assert [*map(id, ported.variables)] == [*map(id, original.variables)] and not original.compiled
    predicted = ported.predict(PAIRS, verbose=0)
    assert type(predicted) is np.ndarray
    assert_close(predicted, original.predict(SIGNALS, verbose=0), 100)
    step = tf.function(ported.train_step).get_concrete_function((PAIRS, LABELS))
    assert scan_graphdef(step.graph.as_graph_def()) == []


@pytest.mark.full
def test_two_replicas_train_as_the_original():
    def trained(wrap):
        # Collective ops would clash with those of another test's strategy in the same process.
        reduction = tf.distribute.ReductionToOneDevice()
        with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"], reduction).scope():
            return fitted(wrap(made(sequential)))

    assert_close(trained(bc.port(recompute=True)), trained(lambda model: model), 90)


@pytest.mark.full
def test_ported_layers_train_in_a_model_and_reload(tmp_path):
    original, model = made(functional), made(functional, bc.port)
    assert_close(fitted(model), fitted(original), 90)
    model.save(tmp_path / "model.keras")
    reloaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_array_equal(reloaded(SIGNALS), model(SIGNALS))
    assert isinstance(reloaded.layers[1](PAIRS), bc.Pair)
    original.load_weights(tmp_path / "model.keras")
    np.testing.assert_array_equal(original.get_weights()[0], model.get_weights()[0])


@pytest.mark.full
def test_a_ported_model_in_another_reloads_and_exports(tmp_path):
    inner = bc.port(made(functional), recompute=True)
    z = keras.Input([8], dtype="complex64")
    for model in keras.Model(z, inner(bc.port(Filter())(z))), keras.Sequential([z, inner]):
        model.save(tmp_path / "model.keras")
        assert_close(
            keras.saving.load_model(tmp_path / "model.keras")(SIGNALS), model(SIGNALS), 120
        )
    inner.export(str(tmp_path / "exported"), verbose=False)
    exported = tf.saved_model.load(tmp_path / "exported")
    assert_close(exported.serve(SIGNALS), inner(SIGNALS), 120)


@keras.saving.register_keras_serializable("tests")
class PortedCall(keras.layers.Layer):
    @bc.port
    def call(self, z):
        return tf.cast(z, tf.complex64) * 1j


def test_a_pair_reaches_a_ported_call_in_a_reloaded_model(tmp_path):
    x = keras.Input([2])
    last = PortedCall(dtype="mixed_bfloat16")
    keras.Model(x, last(PortedCall()(x))).save(tmp_path / "model.keras")
    result = keras.saving.load_model(tmp_path / "model.keras")(np.ones((1, 2)))
    assert values(bc.as_pair(result)).tolist() == [[-1, -1]]
    with serialization_lib.SafeModeScope(False), pytest.raises(TypeError, match="ambiguous"):
        last([keras.Input([2], dtype="bfloat16") for _ in range(2)])


@pytest.mark.parametrize("make", [sequential, functional, Subclassed])
def test_weights_saved_from_either_load_into_the_other(make, tmp_path):
    for wraps in (bc.port, lambda x: x), (lambda x: x, bc.port):
        for suffix in "weights.h5", "checkpoint":
            saved, loaded = (wrap(make()) for wrap in wraps)
            saved(SIGNALS), loaded(SIGNALS)
            path = str(tmp_path / f"model.{suffix}")
            if suffix == "checkpoint":
                tf.train.Checkpoint(loaded).read(tf.train.Checkpoint(saved).write(path))
            else:
                saved.save_weights(path)
                loaded.load_weights(path)
            for ours, theirs in zip(loaded.get_weights(), saved.get_weights(), strict=True):
                np.testing.assert_array_equal(ours, theirs)


@pytest.mark.full
def test_a_compiled_model_is_ported_ready_to_fit_and_summarise():
    original, lines = made(sequential), []
    fitted(original)
    ported = bc.port(original)
    both = [(ported, PAIRS), (original, SIGNALS)]
    assert_close(*(np.array(m.evaluate(x, LABELS, verbose=0)) for m, x in both), 90)
    for model in ported, original:
        model.summary(print_fn=lambda text, **_: lines.append(text))
    assert lines[0] == lines[2] and "batch_normalization" in lines[0]


@pytest.mark.any_version
@pytest.mark.full
def test_a_saved_port_reloads_in_a_new_process(tmp_path):
    model = keras.Sequential([keras.Input([8], dtype="complex64"), keras.layers.Reshape([2, 4])])
    bc.port(model, keep="fft", recompute="bfloat16").save(tmp_path / "model.keras")
    assert isinstance(pickle.loads(pickle.dumps(bc.port(model)))(PAIRS), bc.Pair)
    code = """if True:
        import sys, bcomplex32 as bc, keras
        model = keras.saving.load_model(sys.argv[1])
        print(model(bc.as_pair([[1j] * 8])).numpy().sum(), model.get_config()["recompute"])
    """
    printed = subprocess.check_output([sys.executable, "-c", code, tmp_path / "model.keras"])
    assert printed.split() == [b"8j", b"bfloat16"]


def test_training_and_trainable_are_read_on_each_call():
    class Holder(keras.layers.Layer):
        def __init__(self):
            super().__init__(autocast=False)
            self.dropout, self.norm = keras.layers.Dropout(0.5), keras.layers.BatchNormalization()
            self.block = bc.port(lambda z: self.dropout(self.norm(tf.abs(z))))

        def call(self, z):
            return self.block(z)

    layer = Holder()
    assert (values(layer(PAIRS, training=True)) == 0).any()
    assert not (values(layer(PAIRS, training=False)) == 0).any()
    mean, layer.norm.trainable = layer.norm.moving_mean.numpy(), False
    layer(PAIRS, training=True)
    assert mean.all() and (layer.norm.moving_mean.numpy() == mean).all()


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "graph"])
def test_masks_and_losses_pass_in_and_out(wrap):
    mask, pool = keras.layers.Masking(), keras.layers.GlobalAveragePooling1D()
    dense = keras.layers.Dense(2, activity_regularizer="l1", bias_initializer="ones")
    x = tf.constant([[[1.0], [3.0], [0.0]]])

    def results(port):
        def call(x):
            passed_in = port(lambda x: pool(x))(mask(x))
            passed_out = pool(port(lambda x: port(lambda x: dense(mask(x)), keep="Abs")(x))(x))
            return [passed_in, passed_out, *dense.losses]

        return wrap(call)(x)

    assert_close(results(bc.port), results(lambda f, **_: f), 120)


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "graph"])
def test_a_loss_counts_once_in_a_model_that_holds_a_port_and_its_original(wrap):
    class Both(keras.Model):
        def __init__(self):
            super().__init__()
            self.dense = keras.layers.Dense(1, activity_regularizer="l2", kernel_regularizer="l1")
            self.ported, self.again = bc.port(self.dense), bc.port(self.dense)

        def call(self, x):
            return self.ported(x)

    model, x = Both(), tf.ones([1, 2])
    found = wrap(lambda: (model(x), model.losses)[1])()
    model.dense(x)
    assert_close(found, model.dense.losses, 120)


def test_a_port_and_its_original_each_save_their_own_optimizer(tmp_path):
    def compiled():
        ported = bc.port(keras.Sequential([keras.Input([2]), keras.layers.Dense(2)]))
        ported.compile("adam", "mse")
        ported.original.compile("adam", "mse")
        return ported

    ported = compiled()
    ported.fit(LABELS, LABELS, batch_size=4, verbose=0)
    ported.original.compile("adam", "mse")
    ported.original.train_on_batch(LABELS, LABELS)
    for side, steps in (lambda model: model, 4), (lambda model: model.original, 1):
        path = tf.train.Checkpoint(model=side(ported)).write(str(tmp_path / "checkpoint"))
        for restored in compiled(), compiled().original:
            restored.optimizer.build(restored.trainable_variables)
            tf.train.Checkpoint(model=restored).read(path)
            assert int(restored.optimizer.iterations) == steps
            assert_close(
                restored.optimizer.variables[2:], side(ported).optimizer.variables[2:], 140
            )
    late = bc.port(keras.Sequential([keras.Input([2]), keras.layers.Dense(2)]))
    tf.train.Checkpoint(model=late).read(path)
    late.compile("adam", "mse")
    assert int(late.optimizer.iterations) == 1


@pytest.mark.parametrize("make", [sequential, functional, Subclassed])
def test_a_ports_clone_is_a_port(make):
    ported = bc.port(make(), keep="fft", recompute=True)
    ported(PAIRS)
    ported.compile("rmsprop", "mse")
    clone = keras.models.clone_model(ported)
    assert clone.porting.options == ported.porting.options and type(clone.original) is type(
        ported.original
    )
    assert isinstance(clone.optimizer, keras.optimizers.RMSprop)
    clone(PAIRS)
    assert not {*map(id, clone.weights)} & {*map(id, ported.weights)}
    clone.set_weights(ported.get_weights())
    assert_close(clone(SIGNALS), ported(SIGNALS), 140)


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "graph"])
def test_a_stateless_call_returns_the_state_and_the_losses(wrap):
    def results(model):
        def call(z):
            weights = [x.value * 2 for x in model.trainable_variables]
            state = [x.value for x in model.non_trainable_variables]
            with tf.GradientTape() as tape:
                tape.watch(weights)
                found = model.stateless_call(weights, state, z, training=True, return_losses=True)
                loss = tf.reduce_sum(found[0] ** 2) + sum(found[2])
            return tf.nest.flatten([found, tape.gradient(loss, weights[:2])])

        return wrap(call)(tf.constant(SIGNALS))

    truth = results(made(functional))
    for model in bc.port(made(functional), recompute=True), made(functional, bc.port):
        assert_close(results(model), truth, 90)


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "graph"])
def test_an_embeddings_gradient_stays_sparse(wrap):
    layers = [keras.layers.Embedding(50, 8), *(keras.layers.Dense(8, "tanh") for _ in range(8))]
    model, tokens = keras.Sequential(layers), tf.constant([[3, 1, 3]] * 40)
    model(tokens)

    def slices(model):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(model(tokens))
        return tape.gradient(loss, layers[0].embeddings)

    found, truth = (wrap(lambda m=m: slices(m))() for m in (bc.port(model, recompute=True), model))
    assert isinstance(found, tf.IndexedSlices) and isinstance(truth, tf.IndexedSlices)
    assert_close(found, truth, 110)


class Penalised(keras.Sequential):
    def compute_loss(self, x, y, y_pred, sample_weight=None, training=True):
        return tf.reduce_mean(y_pred**2) + tf.reduce_mean(tf.gradients(y_pred, x)[0] ** 2)


@pytest.mark.full
def test_a_step_leaves_other_ports_alone_and_its_loss_may_differentiate_the_model():
    def trained(wrap):
        def constraint(kernel):
            spectrum = wrap(tf.signal.fft)(tf.cast(kernel, tf.complex64))
            return kernel / tf.reduce_max(tf.abs(spectrum))

        model = wrap(
            made(lambda: Penalised([keras.layers.Dense(5, "tanh", kernel_constraint=constraint)]))
        )
        model.compile("sgd", jit_compile=False)
        history = model.fit(
            LABELS, LABELS, validation_data=(LABELS, LABELS), epochs=2, shuffle=False, verbose=0
        )
        return [np.array([*history.history.values()]), *model.get_weights()]

    assert_close(trained(bc.port), trained(lambda x: x), 100)


class Gain(tf.Module):
    def __init__(self, value):
        self.gain = tf.Variable(value)

    def __call__(self, z):
        return z * tf.complex(self.gain, 0.0)


def test_a_ported_module_is_tracked(tmp_path):
    def holder(inner):
        module = tf.Module()
        module.inner = inner
        return module

    path = tf.train.Checkpoint(holder(bc.port(Gain(7.0)))).write(str(tmp_path / "checkpoint"))
    for restored in holder(bc.port(Gain(1.0))), holder(Gain(1.0)):
        tf.train.Checkpoint(restored).read(path).assert_consumed()
        assert [float(x) for x in restored.trainable_variables] == [7]
    assert complex(copy.deepcopy(bc.port(restored.inner))(bc.as_pair(1j))) == 7j


def test_what_cannot_work_is_refused_at_once():
    legacy = type("Layer", (), {"__module__": "tf_keras.src.engine", "__call__": tf.abs})
    for given, remedy in (Filter, "an instance"), (legacy(), "Keras 3"), (tf.Module(), "methods"):
        with pytest.raises(TypeError, match=remedy):
            bc.port(given)
    h = bc.port(keras.layers.Lambda(tf.signal.rfft))(keras.Input([8]))
    with pytest.raises(TypeError, match="port the whole model"):
        keras.layers.Flatten()(h)
