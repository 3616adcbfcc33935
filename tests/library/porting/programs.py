"""Makes small `complex64` programs from a seed, with the state and the closures of real ones.

A program is a chain of steps from a complex `[3, 8]` tensor to another. Each step is smooth and
keeps its values near 1, so that float32's errors stay small and a mistake shows.
"""

import functools

import keras
import numpy as np
import tensorflow as tf

import bcomplex32 as bc

SHAPE = (3, 8)


def lift(x):
    return tf.cast(x, tf.complex64)


def small(z):
    """Inside the unit circle, so that `2 + small(z)` is far from every pole and cut."""
    return z / lift(tf.sqrt(1 + tf.abs(z) ** 2))


def parts(z):
    return tf.concat([tf.math.real(z), tf.math.imag(z)], -1)


def joined(x):
    return tf.complex(*tf.split(x, 2, -1))


def gram(z):
    return tf.matmul(small(z), small(z), adjoint_b=True) / 8 + tf.eye(3, dtype=z.dtype)


@tf.custom_gradient
def with_turned_gradient(z):
    return z * 0.5, lambda g: g * tf.math.conj(z) * 0.5j


def add_gradient(z):
    with tf.GradientTape() as tape:
        tape.watch(z)
        energy = tf.reduce_sum(tf.abs(small(z) - 2) ** 2)
    return z - 0.25 * tape.gradient(energy, z)


OPS = {
    "square": lambda z: small(z) * z + 0.5j,
    "quotient": lambda z: z / (2 + small(z[::-1])),
    "exp": lambda z: tf.exp(small(z)),
    "log": lambda z: tf.math.log(2 + small(z)) + z,
    "sqrt": lambda z: tf.sqrt(2j + small(z)) * z,
    "power": lambda z: (2 + small(z)) ** -1.5 + small(z) ** 3,
    "tanh": lambda z: tf.tanh(small(z)) + tf.sin(small(z)),
    "polar": lambda z: lift(tf.abs(z + 3j)) * tf.exp(1j * lift(tf.math.angle(2 + small(z)))) / 3,
    "conj": lambda z: tf.math.conj(z) * 1j - lift(tf.math.real(z)) / 2,
    "fft": lambda z: tf.signal.fft(z) / 3,
    "ifft2d": lambda z: tf.signal.ifft2d(z) * 5,
    "rfft": lambda z: z + lift(tf.signal.irfft(tf.signal.rfft(tf.math.imag(z)) * z[:, :5])) / 2,
    "matmul": lambda z: gram(z) @ z,
    "einsum": lambda z: z + tf.einsum("ij,ik,lk->lj", small(z), small(z), z) / 8,
    "solve": lambda z: tf.linalg.solve(gram(z), z),
    "cholesky": lambda z: tf.linalg.cholesky(gram(z)) @ z,
    "moves": lambda z: tf.roll(tf.pad(z[:, 2:], [[0, 0], [1, 1]]), 1, 0) + z / 2,
    "gather": lambda z: tf.gather(z, [2, 0, 0]) + z / 2,
    "sums": lambda z: tf.cumsum(z, 1) / 2 - tf.reduce_mean(z, 0),
    "prod": lambda z: z * tf.reduce_prod(1 + small(z) / 4, 0),
    "where": lambda z: tf.where(np.arange(8) % 3 == 0, lift(tf.abs(z + 3)) / 3, z),
    "stop": lambda z: z * tf.stop_gradient(1 + small(z) / 2),
    "custom gradient": lambda z: z + with_turned_gradient(small(z)),
    "inner tape": add_gradient,
    "scan": lambda z: tf.scan(lambda h, row: 0.5j * h + row, z),
    "map_fn": lambda z: tf.map_fn(lambda row: small(row) * z[0] + row, z),
}


def count_calls(p, z):
    p.python_calls += 1
    return z + 0.125 * p.python_calls


def update_variable(p, z):
    p.average.assign(0.5 * p.average + tf.reduce_mean(tf.math.real(z)))
    return z + lift(tf.stop_gradient(p.average))


# Each takes the program and `z`. These may also stand in a branch or a loop.
READS = {
    "number": lambda p, z: z * p.gain,
    "exponent": lambda p, z: z + (1 + small(z) / 2) ** p.turns,
    "array": lambda p, z: z + p.array,
    "flag": lambda p, z: tf.math.conj(z) if p.flag else z * 1j,
    "Python loop": lambda p, z: sum((small(z) * 0.5j for _ in range(p.turns)), z),
    "complex tensor": lambda p, z: z * p.complex_tensor,
    "real tensor": lambda p, z: z + lift(p.real_tensor),
    "computed tensor": lambda p, z: z * p.computed,
    "partial": lambda p, z: p.partial(z),
    "Pair": lambda p, z: z + bc.to_complex64(p.pair),
    "variables": lambda p, z: z * tf.complex(p.real, p.imag),
    "complex variable": lambda p, z: z + p.complex_variable,
    "gathered variable": lambda p, z: z + lift(tf.gather(p.real, [1, 1, 7, 0, 2, 2, 2, 5])),
    "assignment": update_variable,
    "generator": lambda p, z: z + lift(p.generator.normal([8])),
}
EFFECTS = {
    "Python counter": count_calls,
    "NumPy draw": lambda p, z: z + np.complex64(p.rng.normal(size=8)),
    "draw": lambda p, z: z + joined(tf.random.normal([3, 16])),
    "draw with a seed": lambda p, z: z * lift(tf.random.uniform([8], 0.5, 1.5, seed=5)),
    "tf.nn.dropout": lambda p, z: joined(tf.nn.dropout(parts(z), 0.25)),
}


class Penalty(keras.layers.Layer):
    def call(self, x):
        self.add_loss(tf.reduce_mean(tf.abs(joined(x) - 3)))
        return x


class MaskedMean(keras.layers.Layer):
    """Reads each row as a sequence of four, the second of which is masked."""

    def __init__(self):
        super().__init__()
        self.masking, self.pool = keras.layers.Masking(), keras.layers.GlobalAveragePooling1D()

    def call(self, x):
        steps = tf.reshape(x, [3, 4, 4]) * tf.constant([[1.0], [0], [1], [1]])
        return x + tf.tile(self.pool(self.masking(steps)), [1, 4])


# Each is a layer from the 16 parts of a row to 16 others.
LAYERS = {
    "BatchNormalization": lambda: keras.layers.BatchNormalization(momentum=0.5, epsilon=0.5),
    "Dropout": lambda: keras.layers.Dropout(0.25),
    "GaussianNoise": lambda: keras.layers.GaussianNoise(0.5),
    "mask": MaskedMean,
}
# A loss cannot leave a branch or a loop.
LAYERS_WITH_LOSSES = {
    "Dense": lambda: keras.layers.Dense(16, "tanh", activity_regularizer="l2"),
    "add_loss": Penalty,
}


def while_loop(p, z, step, other):
    def body(i, z):
        return i + 1, small(step(z)) + 0.5

    return tf.while_loop(lambda i, _: i < p.limit, body, (0, z), maximum_iterations=3)[1]


# Each takes the program, `z` and two steps.
NESTS = {
    "cond on a tensor": lambda p, z, f, g: tf.cond(p.limit > 1, lambda: f(z), lambda: g(z)),
    "cond on z": lambda p, z, f, g: tf.cond(tf.math.real(z[0, 0]) > 0, lambda: f(z), lambda: g(z)),
    "switch": lambda p, z, f, g: tf.switch_case(p.limit % 2, [lambda: f(z), lambda: g(z)]),
    "while": while_loop,
    "tf.function": lambda p, z, f, g: tf.function(f, autograph=False)(z),
    "inner port": lambda p, z, f, g: (bc.port(f) if p.is_ported else f)(z),
    "residual": lambda p, z, f, g: z + small(f(z)) * small(g(z)),
}


class Program(keras.layers.Layer):
    """Two programs of one seed are equal, and share nothing."""

    def __init__(self, seed, is_ported):
        super().__init__()
        keras.utils.set_random_seed(seed)
        self.is_ported = is_ported
        self.rng = np.random.default_rng(seed)
        self.python_calls, self.array = 0, np.zeros(SHAPE, np.complex64)
        self.real, self.imag = (self.add_weight([8], self._near(mean)) for mean in (1, 0))
        self.average = self.add_weight([], "zeros", trainable=False)
        self.complex_variable = tf.Variable(self.normal(8))
        self.generator = tf.random.Generator.from_seed(seed)
        self.names, self.parts = [], []
        kinds = [OPS, OPS, READS, READS, EFFECTS, LAYERS, LAYERS_WITH_LOSSES, NESTS, NESTS]
        self.steps = [self._step(kinds) for _ in range(self.rng.integers(2, 6))]
        self.shown = [*map(bool, self.rng.integers(2, size=len(self.steps)))]
        self.display = self.add_weight([], "ones")  # only what is shown depends on it
        self.built = True

    def _near(self, mean):
        return keras.initializers.RandomNormal(mean, 0.3)

    def _step(self, kinds):
        kind = kinds[self.rng.integers(len(kinds))]
        name = str(self.rng.choice(list(kind)))
        self.names.append(name)
        if kind is OPS:
            return kind[name]
        if kind is LAYERS or kind is LAYERS_WITH_LOSSES:
            self.parts.append(layer := kind[name]())
            layer(keras.Input([16], 3))
            return lambda z: joined(layer(parts(z), training=self.is_training))
        if kind is NESTS:
            f, g = (self._step([OPS, OPS, READS, READS, LAYERS, LAYERS, NESTS]) for _ in range(2))
            return lambda z: kind[name](self, z, f, g)
        return lambda z: kind[name](self, z)

    def normal(self, *shape):
        return np.complex64(self.rng.normal(size=(*shape, 2)) @ [0.5, 0.5j])

    def change(self):
        """Changes what Python holds, as a training script does between two calls."""
        self.gain, self.turns = complex(1 + self.normal() / 2), int(self.rng.integers(4))
        self.flag, self.is_training, trains = map(bool, self.rng.random(3) < [0.5, 0.7, 0.8])
        self.array[1] = self.normal(8)
        self.limit = tf.constant(int(self.rng.integers(4)))
        for layer in self.parts:
            layer.trainable = trains

    def bind(self, tape):
        """Makes new tensors for the steps to close over, and returns those that are watched."""
        self.complex_tensor, factor = (tf.constant(1 + self.normal(8)) for _ in range(2))
        self.real_tensor, pair = tf.constant(self.normal(8).real), bc.as_pair(self.normal(8))
        object.__setattr__(self, "pair", pair)  # Keras would track it as a plain tuple
        watched = [self.complex_tensor, factor, self.real_tensor, *pair]
        tape.watch(watched)
        self.computed = tf.complex(self.real * 1, self.real_tensor)
        self.partial = functools.partial(tf.multiply, factor)
        return watched

    def call(self, z):
        """The result, a loss, and side results. Those in decibels have an infinite slope."""
        sides = []
        for step, is_shown in zip(self.steps, self.shown, strict=True):
            z = step(z)
            size = tf.abs(z + 3) * np.float32(np.arange(8) > 0)
            sides.append(tf.math.log(size * self.display) if is_shown else tf.tanh(size / 4))
        weights = np.cos(np.arange(48, dtype="f4")).reshape(3, 16)
        return z, tf.reduce_sum(parts(small(z)) * weights), sides
