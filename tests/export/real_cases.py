"""The real ops that can be exported, and the patterns that a converter or a runtime fuses."""

import keras
import numpy as np
import tensorflow as tf


def named(module, names):
    return {name: getattr(module, name) for name in names.split()}


def raw(names):
    return {k: lambda x, y, op=op: op(x=x, y=y) for k, op in named(tf.raw_ops, names).items()}


UNARY = {
    **named(
        tf.math,
        """abs negative sign square sqrt rsqrt reciprocal exp expm1 log log1p sin cos tan asin acos
        atan sinh cosh tanh asinh acosh atanh erf erfc floor ceil round rint sigmoid softplus
        log_sigmoid is_nan is_inf is_finite reciprocal_no_nan""",
    ),
    **named(tf.nn, "relu relu6 elu selu leaky_relu softsign silu gelu"),
    **named(keras.activations, "mish hard_silu hard_sigmoid celu"),
    **{f"power_{i}": lambda x, n=n: x**n for i, n in enumerate([2, 3, -1, -2, 0])},
    **{f"root_{i}": lambda x, n=n: tf.abs(x) ** n for i, n in enumerate([0.5, -0.5, 0.3])},
    "plain_sigmoid": lambda x: 1 / (1 + tf.exp(-x)),
    "gelu_by_tanh": lambda x: tf.nn.gelu(x, approximate=True),
    "quick_gelu": lambda x: x * tf.sigmoid(1.702 * x),
    "decibels_to_gain": lambda x: 10 ** (x / 20),
    "clip": lambda x: tf.clip_by_value(x, -1, 1),
    "one_over_root": lambda x: 1 / tf.sqrt(x),
    "turns": lambda x: x % float(np.float32(2 * np.pi)),
    "truncate": lambda x: tf.cast(tf.clip_by_value(x, -1e9, 1e9), tf.int32),
    "floored_root": lambda x: tf.sqrt(tf.maximum(x, 1e-30)),
}

BINARY = {
    **named(
        tf.math,
        """add subtract multiply divide pow floordiv floormod atan2 maximum minimum less equal
        squared_difference divide_no_nan multiply_no_nan xdivy xlogy xlog1py""",
    ),
    **raw("TruncateDiv TruncateMod Mod"),
    "where": lambda x, y: tf.where(y > 0, x, -x),
    "select": lambda x, y: tf.compat.v1.where(y > 0, x, tf.math.log(x)),
    "where_infinite": lambda x, y: tf.where(y > 0, x, -np.inf),
    "times_inverse": lambda x, y: x * (1 / y),
}

INTEGER = {
    **named(tf.math, "add subtract floordiv floormod maximum minimum less equal"),
    **raw("TruncateDiv TruncateMod"),
    "abs": lambda x, y: tf.abs(x),
    "sign": lambda x, y: tf.sign(x),
    "clip": lambda x, y: tf.clip_by_value(x, -(2**29) - 1, 2**29 + 1),
    "where": lambda x, y: tf.where(y > 0, x, y),
    "sum": lambda x, y: tf.reduce_sum(tf.stack([x, y]), 0),
    "mean": lambda x, y: tf.reduce_mean(tf.stack([x, y]), 0),
    "max": lambda x, y: tf.reduce_max(tf.stack([x, y]), 0),
    "argmax": lambda x, y: tf.argmax(tf.stack([x, x + 1]), 0),
    "cumsum": lambda x, y: tf.cumsum(tf.stack([x, y]), 0)[1],
    "cube": lambda x, y: (x % 1000) ** 3,
}


def squares(x, reduce=tf.reduce_sum):
    return reduce(x * x, -1, keepdims=True)


def centred(x):
    return x - tf.reduce_mean(x, -1, keepdims=True)


ROWS = {
    **{
        name: lambda x, op=op: op(x, axis=-1)
        for name, op in named(
            tf.math,
            """reduce_sum reduce_mean reduce_prod reduce_max reduce_min reduce_logsumexp
            reduce_variance reduce_std argmax argmin cumsum softmax log_softmax l2_normalize""",
        ).items()
    },
    "norm": lambda x: tf.norm(x, axis=-1),
    "sort": tf.sort,
    "over_norm": lambda x: x / tf.sqrt(squares(x)),
    "over_norm_of_square": lambda x: x / tf.sqrt(tf.reduce_sum(tf.square(x), -1, True)),
    "times_rsqrt": lambda x: x * tf.math.rsqrt(squares(x)),
    "over_floored_norm": lambda x: x / tf.maximum(tf.sqrt(squares(x)), 1e-9),
    "over_root_of_floor": lambda x: x / tf.sqrt(tf.maximum(squares(x), 1e-20)),
    "over_padded_norm": lambda x: x / tf.sqrt(squares(x) + 1e-4),
    "l2_with_epsilon": lambda x: tf.math.l2_normalize(x, -1, 1e-4),
    "rms_norm": lambda x: x * tf.math.rsqrt(squares(x, tf.reduce_mean) + 1e-20),
    "layer_norm": lambda x: centred(x) / tf.sqrt(squares(centred(x), tf.reduce_mean) + 1e-20),
    "keras_layer_norm": lambda x: keras.ops.layer_normalization(x, epsilon=1e-12),
    "plain_softmax": lambda x: tf.exp(x) / tf.reduce_sum(tf.exp(x), -1, keepdims=True),
    "masked_softmax": lambda x: tf.nn.softmax(tf.where(np.arange(8) < 5, x, -np.inf)),
    "log_of_softmax": lambda x: tf.math.log(tf.nn.softmax(x) + 1e-30),
    "cross_entropy": lambda x: tf.nn.softmax_cross_entropy_with_logits(tf.ones_like(x) / 8, x),
    "sparse_cross_entropy": lambda x: tf.nn.sparse_softmax_cross_entropy_with_logits(
        np.arange(x.shape[0], dtype=np.int32) % 8, x
    ),
    "average_pool": lambda x: tf.nn.avg_pool1d(x[..., None], 3, 2, "SAME")[..., 0],
    "max_pool": lambda x: tf.nn.max_pool1d(x[..., None], 3, 2, "SAME")[..., 0],
}
