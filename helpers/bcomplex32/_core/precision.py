"""Conversions between bfloat16 and wider floats."""

import numpy as np
import tensorflow as tf

from . import compiled
from .barriers import between_casts, is_computed
from .derivative_rules import Tensors, with_rule
from .internals import MARK
from .target import Target

# Their results hold only values of their float32 inputs, their negatives and zeros.
_MOVING = frozenset(
    """BroadcastTo ConcatV2 EnsureShape ExpandDims GatherV2 Identity IdentityN Neg Pack Pad
    PreventGradient Reshape ReverseV2 Roll Slice Split SplitV Squeeze StopGradient StridedSlice
    Tile Transpose Unpack ZerosLike""".split()  # noqa: SIM905
)
_INFINITY = 0x7F80
_QUIET_NAN = 0x7FC0


def widen(plane: tf.Tensor) -> tf.Tensor:
    """To float32. Exact for bfloat16; its gradient is the one rounding on the way back."""
    return tf.cast(between_casts(plane), tf.float32, f"{MARK}_widen")


def widen_operand(plane: tf.Tensor) -> tf.Tensor:
    """As `widen`, for a plane that may have just been rounded, and may go straight into a sum."""
    return tf.cast(between_casts(plane, is_computed(plane)), tf.float32, f"{MARK}_widen")


def narrow(values: tf.Tensor, dtype: tf.DType = tf.bfloat16) -> tf.Tensor:
    """The one rounding of a float32 result: to nearest, ties to even."""
    return between_casts(tf.cast(values, dtype, f"{MARK}_narrow"))


def narrow_in_integers(values: tf.Tensor) -> tf.Tensor:
    """As `narrow`, with no gradient. XLA on a CPU makes a faster loop of this than of a cast.

    It stores the result of a cast, but computes this one again for each op that reads it. The
    integers are signed, because AVX2 packs only those into 16 bits quickly.
    """
    bits = tf.where(
        tf.math.is_nan(values), np.int32(_QUIET_NAN << 16), tf.bitcast(values, tf.int32)
    )
    return tf.bitcast(tf.cast(_drop_bits(bits, 16), tf.int16), tf.bfloat16)


def widen_argument(plane: tf.Tensor) -> tf.Tensor:
    """As `widen_operand`, for a plane whose gradient ends a long loop."""

    def rule(_: Tensors, incoming: Tensors) -> Tensors:
        return with_rule(lambda x: [narrow_in_integers(*x)], lambda _, g: [widen(*g)], incoming)

    if not Target.current().xla_here_only:
        return widen(plane)
    return with_rule(lambda x: [widen(*x)], rule, [between_casts(plane, is_computed(plane))])[0]


def widen_for_product(plane: tf.Tensor) -> tf.Tensor:
    """To a dtype in which a matrix product reads all its bits: float32, or else float64.

    TensorFloat-32 holds bfloat16 values exactly, but cuts float32 ones. No op can opt out of it.
    """
    if plane.dtype == tf.bfloat16:
        return widen_operand(plane)
    return tf.cast(plane, tf.float64) if Target.current().cuts_products else plane


def holds_bfloat16(plane: tf.Tensor) -> bool:
    """Whether the graph shows that a float32 tensor was widened, and since then only moved."""
    pending, seen = [plane], {plane.ref()}
    while pending:
        x = pending.pop()
        if not tf.is_symbolic_tensor(x) or x.dtype != tf.float32:
            return False
        if x.op.type == "Cast" and x.op.inputs[0].dtype in (tf.bfloat16, tf.float32):
            sources = x.op.inputs
        elif x.op.type in _MOVING:
            sources = [x.op.inputs[x.value_index]] if x.op.type == "IdentityN" else x.op.inputs
        else:
            return False
        fresh = {source.ref() for source in sources if source.dtype == tf.float32} - seen
        seen |= fresh
        pending += [source.deref() for source in fresh]
    return True


def round_once(values: tf.Tensor) -> tf.Tensor:
    """Rounds a real tensor of any dtype to bfloat16 once, keeping subnormals and NaN payloads.

    `tf.cast` does neither, and rounds float64 twice: `1 + 2**-8 + 2**-30` becomes 1.
    """
    if values.dtype == tf.bfloat16:
        return values
    if values.dtype != tf.float32:
        values = tf.cast(values, tf.float64)
    (plane,) = with_rule(
        lambda inputs: [
            tf.bitcast(compiled.run(("round",), _rounded_bits, inputs)[0], tf.bfloat16)
        ],
        lambda inputs, incoming: [tf.cast(incoming[0], inputs[0].dtype)],
        [values],
    )
    return plane


def _rounded_bits(inputs: Tensors) -> Tensors:
    to_bits = _round_float32 if inputs[0].dtype == tf.float32 else _round_float64
    return [tf.cast(to_bits(inputs[0]), tf.uint16)]


def _drop_bits(magnitude: tf.Tensor, count: int) -> tf.Tensor:
    """Shifts right, rounding to nearest even."""
    odd = tf.bitwise.right_shift(magnitude, count) & 1
    below_half = magnitude.dtype.as_numpy_dtype((1 << count - 1) - 1)
    return tf.bitwise.right_shift(magnitude + below_half + odd, count)


def _round_float32(values: tf.Tensor) -> tf.Tensor:
    bits = tf.bitcast(values, tf.uint32)  # on a GPU, int32 arithmetic runs in host memory
    magnitude = bits & 0x7FFFFFFF
    top = tf.bitwise.right_shift(magnitude, 16)
    nan = tf.where(top > _INFINITY, top, tf.constant(_QUIET_NAN, tf.uint32))
    rounded = tf.where(magnitude > _INFINITY << 16, nan, _drop_bits(magnitude, 16))
    return rounded | tf.bitwise.right_shift(bits, 16) & 0x8000


def _round_float64(values: tf.Tensor) -> tf.Tensor:
    bits = tf.bitcast(values, tf.int64)
    rebias = (1023 - 127) << 7
    # With TensorFlow's NumPy behaviour on, a bare Python number would have only 32 bits.
    unsigned, steps = np.int64(2**63 - 1), np.float64(2.0**133)
    normal = tf.minimum(_drop_bits(bits & unsigned, 52 - 7) - rebias, _INFINITY)
    size = tf.abs(values)
    subnormal = tf.cast(tf.round(tf.minimum(size, 2.0**-126) * steps), tf.int64)
    rounded = tf.where(size < 2.0**-126, subnormal, normal)
    rounded = tf.where(tf.math.is_nan(values), tf.constant(_QUIET_NAN, tf.int64), rounded)
    return rounded | tf.bitwise.right_shift(bits, 48) & 0x8000
