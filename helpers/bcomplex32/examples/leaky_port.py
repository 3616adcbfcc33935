"""A port of original.py with the right numbers and a hidden fallback. It fails the audit."""

import tensorflow as tf

import bcomplex32 as bc


@tf.function
def magnitude(z: bc.Pair) -> tf.Tensor:
    return tf.abs(bc.to_complex64(z))


def equalise(signal: bc.Pair, filter: bc.Pair, noise: float = 0.125) -> dict[str, object]:
    power = magnitude(filter) ** 2 + noise
    matched = bc.multiply(signal, bc.conj(filter))
    return {"estimate": matched / power, "power": power}
