"""The elementwise operations.

An operand is a Pair, a number, a NumPy array or a real tensor, and operands broadcast as in NumPy.
Each result is computed in float32 and rounded once.
"""

import numbers
from typing import Any

import tensorflow as tf

from .._core.convert import both_planes, checked_planes
from .._core.derivative_rules import with_rule
from .._core.docstrings import documented
from .._core.operands import Planes, operand_planes, to_wide
from .._core.precision import narrow, round_once, widen_operand
from .._core.shapes import broadcast_against, may_drift, require_broadcastable
from ..pair import Pair
from .apply import apply, apply_to_planes
from .formulas import arithmetic, exponential, power
from .formulas import polar as polar_formulas
from .formulas.formula import Formula

_unary = documented("A Pair of the same shape, computed in float32 and rounded once.")
_binary = documented("A Pair of the broadcast shape, computed in float32 and rounded once.")
_to_real = documented("A real tensor of the same shape.")
_comparison = documented("A boolean tensor of the broadcast shape.")


def bcomplex32_mul(
    a_real: tf.Tensor, a_imag: tf.Tensor, b_real: tf.Tensor, b_imag: tf.Tensor
) -> Pair:
    """Multiplies two complex tensors that are given as four bfloat16 tensors.

    Nothing is converted or broadcast; `bc.multiply` does both. As with `complex64`, a product can
    overflow, and `inf * 0` in the formula gives NaN.

    Args:
        a_real: The first factor's real part, a bfloat16 tensor.
        a_imag: Its imaginary part. All four arguments must have the same shape and dtype.
        b_real: The second factor's real part.
        b_imag: Its imaginary part.

    Returns:
        A Pair of the same shape, computed in float32 and rounded once.

    Example:
        >>> a, b = bc.as_pair(1 + 2j), bc.as_pair(3 - 1j)
        >>> bc.bcomplex32_mul(a.real, a.imag, b.real, b.imag)
        Pair(5.+5.j, shape=())
    """
    with tf.name_scope("bcomplex32_mul"):
        named = {"a_real": a_real, "a_imag": a_imag, "b_real": b_real, "b_imag": b_imag}
        planes = checked_planes(named, strict=True)
        groups = [planes[:2], planes[2:]]
        return Pair(*apply_to_planes(arithmetic.MULTIPLY, groups, tf.bfloat16, broadcasts=False))


@_binary
def add(a: Any, b: Any) -> Pair:
    """Adds elementwise, as `a + b` does.

    The result has 8 significant bits, so 256 + 1 is 256. Add up many terms with `bc.sum`.

    Example:
        >>> bc.add(bc.as_pair([1 + 2j, 256]), 1)
        Pair([  2.+2.j, 256.+0.j], shape=(2,))
    """
    return Pair(*apply(arithmetic.ADD, {"a": a, "b": b}))


@_binary
def subtract(a: Any, b: Any) -> Pair:
    """Subtracts elementwise, as `a - b` does.

    A Pair has 8 significant bits, so the difference of two close Pairs is mostly their rounding
    error. Compute such a difference inside one `bc.port` function.

    Example:
        >>> bc.subtract(bc.as_pair([3 + 2j, 1]), 1j)
        Pair([3.+1.j, 1.-1.j], shape=(2,))
    """
    return Pair(*apply(arithmetic.SUBTRACT, {"a": a, "b": b}))


@_binary
def multiply(a: Any, b: Any) -> Pair:
    """Multiplies elementwise, as `a * b` does.

    It uses the textbook formula, as `complex64` does. So a real product can overflow on the way,
    and `(inf + inf j) * (1 + 0j)` is NaN. A real factor just scales both parts.

    Example:
        >>> bc.multiply(bc.as_pair([1 + 2j, 3j]), 3 - 1j)
        Pair([5.+5.j, 3.+9.j], shape=(2,))
    """
    return Pair(*apply(arithmetic.MULTIPLY, {"a": a, "b": b}))


@_binary
def divide(a: Any, b: Any) -> Pair:
    """Divides elementwise, as `a / b` does.

    No intermediate value overflows or underflows. Dividing by zero gives an infinity or NaN, and
    raises no error.

    Example:
        >>> bc.divide(bc.as_pair([5 + 5j, 3 + 9j]), 3 - 1j)
        Pair([1.+2.j, 0.+3.j], shape=(2,))
    """
    return Pair(*apply(arithmetic.DIVIDE, {"a": a, "b": b}))


@_unary
def reciprocal(z: Any) -> Pair:
    """Computes `1 / z` elementwise.

    At 0 the result is `inf + NaN j`, and the gradient is not finite.

    Example:
        >>> bc.reciprocal(bc.as_pair(1 + 1j))
        Pair(0.5-0.5j, shape=())
    """
    return Pair(*apply(arithmetic.RECIPROCAL, {"z": z}))


@_unary
def negative(z: Any) -> Pair:
    """Negates elementwise, as `-z` does. Of a Pair, only the sign bits change.

    Example:
        >>> bc.negative(bc.as_pair(1 - 2j))
        Pair(-1.+2.j, shape=())
    """
    return Pair(*map(_flip_sign, _rounded_planes(z, "negative: z")))


@_unary
def conj(z: Any) -> Pair:
    """Computes the complex conjugate. Of a Pair, only the imaginary sign bit changes.

    Example:
        >>> bc.conj(bc.as_pair(1 + 2j))
        Pair(1.-2.j, shape=())
    """
    x, y = _rounded_planes(z, "conj: z")
    return Pair(x, _flip_sign(y))


@_to_real
def real(z: Any, dtype: tf.DType = tf.bfloat16) -> tf.Tensor:
    """Takes the real part. For a Pair it is exact in either dtype.

    TensorFlow's own arithmetic on a bfloat16 tensor rounds at each step, so ask for float32 if you
    go on to compute with the result.

    Example:
        >>> bc.real(bc.as_pair([1 + 2j, 3j]), tf.float32).numpy()
        array([1., 0.], dtype=float32)
    """
    return _component(z, 0, "real", dtype)


@_to_real
def imag(z: Any, dtype: tf.DType = tf.bfloat16) -> tf.Tensor:
    """Takes the imaginary part. For a Pair it is exact in either dtype.

    TensorFlow's own arithmetic on a bfloat16 tensor rounds at each step, so ask for float32 if you
    go on to compute with the result.

    Example:
        >>> bc.imag(bc.as_pair([1 + 2j, 3j]), tf.float32).numpy()
        array([2., 3.], dtype=float32)
    """
    return _component(z, 1, "imag", dtype)


@_to_real
def abs(z: Any, dtype: tf.DType = tf.bfloat16) -> tf.Tensor:
    """Computes the magnitude `|z|`, as `abs(z)` does.

    No intermediate value overflows. At 0 the gradient is 0, even if the incoming gradient is
    infinite, so `bc.abs(z) ** 0.5` is safe to differentiate there.

    Example:
        >>> bc.abs(bc.as_pair([3 + 4j, -2]), tf.float32).numpy()
        array([5., 2.], dtype=float32)
    """
    return _real_result(polar_formulas.ABS, z, dtype)


@_to_real
def abs2(z: Any, dtype: tf.DType = tf.bfloat16) -> tf.Tensor:
    """Computes the squared magnitude `|z|**2`.

    It overflows from `|z| = 2**64` on. A fractional power of it has a NaN gradient at 0: take that
    power of `bc.abs(z)`, or add a small constant first.

    Example:
        >>> bc.abs2(bc.as_pair([3 + 4j, -2]), tf.float32).numpy()
        array([25.,  4.], dtype=float32)
    """
    return _real_result(polar_formulas.ABS2, z, dtype)


@_to_real
def angle(z: Any, dtype: tf.DType = tf.bfloat16) -> tf.Tensor:
    """Computes the phase in radians, from -pi to pi.

    On the negative real axis, the sign of the zero imaginary part decides between pi and -pi. At 0
    the gradient is 0.

    Example:
        >>> bc.angle(bc.as_pair([1j, -1]), tf.float32).numpy().round(4)
        array([1.5708, 3.1416], dtype=float32)
    """
    return _real_result(polar_formulas.ANGLE, z, dtype)


@_unary
def sign(z: Any) -> Pair:
    """Computes `z / |z|`, the point of the unit circle in the direction of `z`.

    At 0 the result and the gradient are both 0.

    Example:
        >>> bc.sign(bc.as_pair([5j, -3, 0]))
        Pair([ 0.+1.j, -1.+0.j,  0.+0.j], shape=(3,))
    """
    return Pair(*apply(polar_formulas.SIGN, {"z": z}))


def polar(magnitude: Any, angle: Any) -> Pair:
    """Computes `magnitude * exp(1j * angle)`.

    Keep a large angle in float32. Above 1,024 radians, neighbouring bfloat16 values are more than a
    full turn apart.

    Args:
        magnitude: A real number, array or tensor.
        angle: The same, in radians. Its shape broadcasts against that of `magnitude`.

    Returns:
        A Pair of the broadcast shape, computed in float32 and rounded once.

    Example:
        >>> bc.polar(2.0, tf.constant([0.0, np.pi / 4]))
        Pair([2.       +0.j       , 1.4140625+1.4140625j], shape=(2,))
    """
    operands = {}
    for name, value in {"magnitude": magnitude, "angle": angle}.items():
        operands[name], *imaginary = operand_planes(value, f"polar: {name}")
        if imaginary:
            raise TypeError(f"polar: {name} must be real, but it is complex")
    return Pair(*apply(polar_formulas.POLAR, operands))


@_unary
def exp(z: Any) -> Pair:
    """Computes the exponential `e**z` elementwise.

    A Pair holds its imaginary part to 8 bits, which is too coarse for a phase of many radians. For
    such a phase, give `bc.polar` a float32 angle.

    Example:
        >>> bc.exp(bc.as_pair([0, 1]))
        Pair([1.     +0.j, 2.71875+0.j], shape=(2,))
    """
    return Pair(*apply(exponential.EXP, {"z": z}))


@_unary
def log(z: Any) -> Pair:
    """Computes the principal natural logarithm, `log|z| + 1j * angle(z)`.

    The branch cut is the negative real axis. On it, the sign of the zero imaginary part picks the
    side. At 0 the real part is -inf, and the gradient is not finite.

    Example:
        >>> bc.log(bc.as_pair(-1))
        Pair(0.+3.140625j, shape=())
    """
    return Pair(*apply(exponential.LOG, {"z": z}))


@_unary
def sin(z: Any) -> Pair:
    """Computes the sine elementwise, in radians.

    The result grows as `exp(|Im z|)`, and overflows from about `|Im z| = 89` on.

    Example:
        >>> bc.sin(bc.as_pair(1j))
        Pair(0.+1.171875j, shape=())
    """
    return Pair(*apply(exponential.SIN, {"z": z}))


@_unary
def cos(z: Any) -> Pair:
    """Computes the cosine elementwise, in radians.

    The result grows as `exp(|Im z|)`, and overflows from about `|Im z| = 89` on.

    Example:
        >>> bc.cos(bc.as_pair(1j))
        Pair(1.546875-0.j, shape=())
    """
    return Pair(*apply(exponential.COS, {"z": z}))


@_unary
def tanh(z: Any) -> Pair:
    """Computes the hyperbolic tangent elementwise.

    Unlike the real `tanh` it is not bounded: it has poles at odd multiples of `1j * pi / 2`.

    Example:
        >>> bc.tanh(bc.as_pair([100, 1.5j]))
        Pair([1. +0.j   , 0.+14.125j], shape=(2,))
    """
    return Pair(*apply(exponential.TANH, {"z": z}))


@_unary
def sqrt(z: Any) -> Pair:
    """Computes the principal square root, whose real part is not negative.

    The branch cut is the negative real axis. On it, the sign of the zero imaginary part picks the
    side. At 0 the gradient is not finite.

    Example:
        >>> bc.sqrt(bc.as_pair([3 + 4j, -4]))
        Pair([2.+1.j, 0.+2.j], shape=(2,))
    """
    return Pair(*apply(power.SQRT, {"z": z}))


@_unary
def rsqrt(z: Any) -> Pair:
    """Computes `1 / sqrt(z)` elementwise.

    The branch cut is the negative real axis. On it, the sign of the zero imaginary part picks the
    side. At 0 the result is `inf + NaN j`.

    Example:
        >>> bc.rsqrt(bc.as_pair(2j))
        Pair(0.5-0.5j, shape=())
    """
    return Pair(*apply(power.RSQRT, {"z": z}))


def pow(z: Any, w: Any) -> Pair:
    """Raises to a power elementwise, as `z ** w` does.

    A Python or NumPy integer exponent is computed by repeated multiplication. Any other gives the
    principal value `exp(w * log(z))`, which loses accuracy where `|w * log(z)|` is above 64. `z **
    0` is 1 for every `z`.

    Args:
        z: The base: a Pair, a number, a NumPy array or a real tensor.
        w: The exponent, of the same kinds. Its shape broadcasts against that of `z`.

    Returns:
        A Pair of the broadcast shape, computed in float32 and rounded once.

    Example:
        >>> bc.pow(bc.as_pair(1 + 1j), 2)
        Pair(0.+2.j, shape=())
        >>> bc.as_pair(3 + 4j) ** 0.5
        Pair(2.+1.j, shape=())
    """
    if isinstance(w, numbers.Integral):
        return Pair(*apply(power.integer_power(int(w)), {"z": z}))
    return Pair(*apply(power.POW, {"z": z, "w": w}))


def where(condition: Any, a: Any, b: Any) -> Pair:
    """Takes each element from `a` where `condition` is true, and from `b` elsewhere.

    An element that is not taken gets a gradient of 0. The operations of `bc` pass that 0 back even
    through a pole or a NaN.

    Args:
        condition: A boolean tensor, array or value.
        a: A Pair, a number, a NumPy array or a real tensor.
        b: The same. The three shapes broadcast against each other.

    Returns:
        A Pair of the broadcast shape.

    Example:
        >>> z = bc.as_pair([3 + 4j, 0.5j])
        >>> bc.where(bc.abs(z) > 1, z, 0)
        Pair([3.+4.j, 0.+0.j], shape=(2,))
    """
    condition = tf.convert_to_tensor(condition)
    if condition.dtype != tf.bool:
        raise TypeError(f"where: condition must be boolean, not {condition.dtype.name}")
    chosen, other = _widened("where", a, b, condition.shape)
    return Pair(*(narrow(_select(condition, p, q)) for p, q in zip(chosen, other, strict=True)))


@_comparison
def equal(a: Any, b: Any) -> tf.Tensor:
    """Compares elementwise, as `a == b` does: it is true where both parts are equal.

    NaN equals nothing, and -0 equals 0. An operand that is not a Pair is compared in float32, so
    `bc.as_pair(0.1)` does not equal 0.1.

    Example:
        >>> bc.equal(bc.as_pair([1j, 1]), 1j).numpy()
        array([ True, False])
    """
    (ax, ay), (bx, by) = _widened("equal", a, b)
    return tf.equal(ax, bx) & tf.equal(ay, by)


@_comparison
def not_equal(a: Any, b: Any) -> tf.Tensor:
    """Compares elementwise, as `a != b` does: it is true where either part differs.

    NaN differs from everything. An operand that is not a Pair is compared in float32, so
    `bc.as_pair(0.1)` differs from 0.1.

    Example:
        >>> bc.not_equal(bc.as_pair([1j, 1]), 1j).numpy()
        array([False,  True])
    """
    return ~equal(a, b)


def _widened(operation: str, a: Any, b: Any, *shapes: tf.TensorShape) -> list[Planes]:
    operands = [to_wide(operand_planes(x, f"{operation}: {n}")) for n, x in (("a", a), ("b", b))]
    require_broadcastable(operation, [*shapes, *(z.x.shape for z in operands)])
    return [(z.x, z.y) for z in operands]


def _select(condition: tf.Tensor, a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """`tf.where`, whose own gradient would drift where it sums over millions of rows."""
    full = tf.broadcast_static_shape(condition.shape, tf.broadcast_static_shape(a.shape, b.shape))
    choices = [
        broadcast_against(x, condition, a, b) if may_drift(x.shape, full) else x for x in (a, b)
    ]
    return tf.where(condition, *choices)


def _rounded_planes(z: Any, name: str) -> Planes:
    return both_planes([round_once(plane) for plane in operand_planes(z, name)])


def _flip_sign(plane: tf.Tensor) -> tf.Tensor:
    (flipped,) = with_rule(
        lambda planes: [tf.bitcast(tf.bitcast(planes[0], tf.uint16) ^ 0x8000, tf.bfloat16)],
        lambda _, incoming: [-incoming[0]],
        [plane],
    )
    return flipped


def _result_dtype(operation: str, dtype: tf.DType) -> tf.DType:
    dtype = tf.as_dtype(dtype)
    if dtype not in (tf.bfloat16, tf.float32):
        raise TypeError(f"{operation}: dtype must be tf.bfloat16 or tf.float32, not {dtype.name}")
    return dtype


def _component(z: Any, index: int, operation: str, dtype: tf.DType) -> tf.Tensor:
    planes = operand_planes(z, f"{operation}: z")
    plane = planes[index] if index < len(planes) else tf.zeros_like(planes[0])
    return (widen_operand if _result_dtype(operation, dtype) == tf.float32 else round_once)(plane)


def _real_result(formula: Formula, z: Any, dtype: tf.DType) -> tf.Tensor:
    (plane,) = apply(formula, {"z": z}, _result_dtype(formula.name, dtype))
    return plane
