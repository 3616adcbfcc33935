"""A port of original.py that passes the audit."""

import tensorflow as tf

import bcomplex32 as bc


def equalise(signal: bc.Pair, filter: bc.Pair, noise: float = 0.125) -> dict[str, object]:
    """The port: the same steps on Pairs, with the power kept in float32."""
    power = bc.abs2(filter, tf.float32) + noise
    matched = bc.multiply(signal, bc.conj(filter))
    return {"estimate": matched / power, "power": power}
