"""The table of the complex ops that `bc.port` knows. Tests and docs read it.

A rule takes the node and the values of its inputs, and returns the value of its output, or a list.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from .._core import internals
from .._core.algebra import where
from .._linear import dft
from . import control_flow, linalg
from . import functions as fn
from . import planes as pl
from .node import Node
from .planes import Complex, Value, is_zero, swap
from .products import product

Rule = Callable[..., Any]


def _each_plane(node: Node, *inputs: Value) -> list[Value]:
    """An op that only moves or adds values does so to each plane."""
    operands = [value for value in inputs if isinstance(value, Complex)]
    results: list[Any] = []
    for part in (0, 1):
        if all(is_zero(z[part]) for z in operands) and len({str(z[part]) for z in operands}) == 1:
            results.append([operands[0][part]] * len(node.op.outputs))
        else:
            results.append(
                node.copy(*(x.tensors()[part] if isinstance(x, Complex) else x for x in inputs))
            )
    return [
        z if old.dtype.is_complex or old.dtype == tf.variant else z.any_plane
        for old, z in zip(node.op.outputs, map(Complex, *results), strict=True)
    ]


def _constant(node: Node) -> Complex:
    value = tf.make_ndarray(node["value"])
    if not value.imag.any() and not np.signbit(value.imag).any():
        return Complex(tf.constant(value.real), 0.0)
    return Complex(tf.constant(value.real) if value.real.any() else 0.0, tf.constant(value.imag))


def _complex(node: Node, x: tf.Tensor, y: tf.Tensor) -> Complex:
    z = pl.broadcast(x, y)
    for part in (1, 0):
        value = node.constant(part)
        if value is not None and not value.any() and not np.signbit(value).any():
            return Complex(z.x, 0.0) if part else Complex(0.0, z.y)
    return z


def _cast(node: Node, value: Value) -> Value:
    dtype = node["DstT"]
    if not dtype.is_complex:
        return tf.cast(pl.written_out(value)[0], dtype)
    z = value if isinstance(value, Complex) else Complex(value, 0.0)
    return z.map(lambda plane: tf.cast(plane, dtype.real_dtype))


def _multiply(node: Node, a: Complex, b: Complex) -> Complex:
    """`z * conj(z)` is real, which spares whatever follows a plane."""
    p, q = node.op.inputs
    if any(x.op.type == "Conj" and x.op.inputs[0] is y for x, y in [(p, q), (q, p)]):
        return Complex(fn.abs2(a), 0.0)
    return a * b


def _power(node: Node, z: Complex, w: Complex) -> Complex:
    n = node.constant(1)
    if n is not None and w.any_plane.shape.rank == 0 and n == np.round(n.real) and abs(n) < 2**16:
        return fn.integer_power(z, int(n.real))
    return fn.power(z, w)


def _equality(join: Callable[..., tf.Tensor]) -> Rule:
    return lambda node, a, b: join(
        *(node.copy(*both)[0] for both in zip(a.tensors(), b.tensors(), strict=True))
    )


def _product(node: Node, *operands: Value) -> Any:
    return product(node, *operands) if operands[1:] else _each_plane(node, *operands)


def _transform(node: Node, value: Value, *settings: tf.Tensor) -> Value:
    """Every FFT. `settings` are the lengths, and after them the axes, where the op has these."""
    kind, _, dimensions = node.op.type.partition("FFT")
    shape = node.op.inputs[0].shape
    known = [
        internals.static_value(*both) for both in zip(node.op.inputs[1:], settings, strict=True)
    ]
    lengths: list[Any] = [None]
    if shape.rank is not None and all(setting is not None for setting in known):
        axes = known[1] if dimensions == "ND" else range(-int(dimensions[:1] or 1), 0)
        axes = [int(axis) % shape.rank for axis in axes]
        lengths = known[0].tolist() if known else [shape[axis] for axis in axes]
    if not all(lengths):
        node.refuse(
            f"its length must be positive and known while tracing, and the input has shape {shape}",
            'Give the transformed axes and fft_length static sizes, or pass keep="fft"',
        )
    *outer, last = steps = list(zip(axes, lengths, strict=True))
    if not isinstance(value, Complex):
        return Complex(
            *dft.along_axes(dft.half_spectrum([value], *last, 0.0), outer, dft.FORWARD, 0.0)
        )
    planes = [value.x] if is_zero(value.y) else value.tensors()
    if kind == "IR":
        return dft.real_signal(dft.along_axes(planes, outer, dft.INVERSE, 1.0), *last, 1.0)[0]
    sign, power = (dft.INVERSE, 1.0) if kind == "I" else (dft.FORWARD, 0.0)
    return Complex(*dft.along_axes(planes, steps, sign, power))


def _plain(function: Callable[..., Value]) -> Rule:
    return lambda _, *operands: function(*operands)


def _swapped(function: Callable[[Complex], Complex]) -> Rule:
    return lambda _, z: swap(function(swap(z)))


def _gradient(slope: Callable[[Complex], Complex]) -> Rule:
    """An op that a tape inside the function makes. `slope` is the derivative, from the result."""
    return lambda _, result, incoming: incoming * slope(result).conj()


def _named(names: str, rule: Rule) -> dict[str, Rule]:
    return dict.fromkeys(names.split(), rule)


RULES: dict[str, dict[str, Rule]] = {
    "Moving and adding": _named(
        """AddN BiasAdd BroadcastTo ConcatV2 Cumsum DepthToSpace Diag DiagPart
        DynamicPartition DynamicStitch EnsureShape ExpandDims Fill GatherNd
        GatherV2 Identity IdentityN MatrixBandPart MatrixDiagPartV3 MatrixDiagV3 MatrixSetDiagV3
        Mean MirrorPad MirrorPadGrad OneHot Pack Pad PadV2 PlaceholderWithDefault Rank Reshape
        ReverseSequence ReverseV2 Roll ScatterNd SegmentMean SegmentSum Select SelectV2 Shape ShapeN
        Size Slice SpaceToDepth Split SplitV Squeeze StopGradient StridedSlice
        StridedSliceGrad Sum TensorScatterAdd TensorScatterSub TensorScatterUpdate
        TensorStridedSliceUpdate Tile Transpose Unpack UnsortedSegmentSum ZerosLike""",
        _each_plane,
    ),
    "Making and taking apart": {
        "Const": _constant,
        "Complex": _complex,
        "Cast": _cast,
        "OnesLike": lambda _, z: fn.integer_power(z, 0),
        "Real": lambda _, z: z.tensors().x,
        "Imag": lambda _, z: z.tensors().y,
        "Conj": _plain(Complex.conj),
        "ConjugateTranspose": lambda _, z, order: z.map(lambda p: tf.transpose(p, order)).conj(),
    },
    "Arithmetic": {
        **_named("Add AddV2", _plain(pl.add)),
        "Sub": lambda _, a, b: pl.add(a, -b),
        "Neg": lambda _, z: -z,
        "Mul": _multiply,
        "MulNoNan": lambda _, a, b: where(b.at_origin(), 0.0, a) * b,
        **_named("Div RealDiv", _plain(fn.divide)),
        "DivNoNan": _plain(fn.divide_no_nan),
        "Reciprocal": _plain(fn.reciprocal),
        "Square": lambda _, z: z * z,
        "SquaredDifference": lambda _, a, b: Complex(fn.abs2(pl.add(a, -b)), 0.0),
        "Equal": _equality(tf.logical_and),
        "NotEqual": _equality(tf.logical_or),
    },
    "Functions": {
        "ComplexAbs": _plain(fn.abs),
        "Angle": _plain(fn.angle),
        "Sign": _plain(fn.sign),
        "Exp": _plain(fn.exp),
        "Expm1": _plain(fn.expm1),
        "Log": _plain(fn.log),
        "Log1p": _plain(fn.log1p),
        "Sqrt": _plain(fn.sqrt),
        "Rsqrt": lambda _, z: fn.reciprocal(fn.sqrt(z)),
        "Pow": _power,
        "Sigmoid": _plain(fn.sigmoid),
        "Sin": _swapped(fn.sinh),
        "Cos": lambda _, z: fn.cosh(swap(z)).conj(),
        "Tan": _swapped(fn.tanh),
        "Sinh": _plain(fn.sinh),
        "Cosh": _plain(fn.cosh),
        "Tanh": _plain(fn.tanh),
        "Asin": _plain(fn.asin),
        "Acos": _plain(fn.acos),
        "Atan": _swapped(fn.atanh),
        "Asinh": _swapped(fn.asin),
        "Acosh": _plain(fn.acosh),
        "Atanh": _plain(fn.atanh),
    },
    "Gradients taken inside the function": {
        "ReciprocalGrad": _gradient(lambda r: -(r * r)),
        "SqrtGrad": _gradient(lambda r: fn.reciprocal(r) * 0.5),
        "RsqrtGrad": _gradient(lambda r: fn.integer_power(r, 3) * -0.5),
        # These two are given the conjugate of the result.
        "TanhGrad": lambda _, r, g: g * (-r * r + 1.0),
        "SigmoidGrad": lambda _, r, g: g * (r * (-r + 1.0)),
    },
    "Products": _named("MatMul BatchMatMulV2 Einsum", _product),
    "Fourier transforms": {
        f"{kind}FFT{dimensions}": _transform
        for kind in ("", "I", "R", "IR")
        for dimensions in ("", "2D", "3D", "ND")
        if not (dimensions == "ND" and "R" in kind)  # TensorFlow traces these with a wrong shape
    },
    "Linear algebra": {
        "Cholesky": _plain(linalg.cholesky),
        "MatrixInverse": lambda node, a: linalg.inverse(a, node["adjoint"]),
        "MatrixSolve": lambda node, a, b: linalg.solve(a, b, node["adjoint"]),
        "MatrixTriangularSolve": lambda node, a, b: linalg.triangular_solve(
            a, b, node["lower"], node["adjoint"]
        ),
    },
    "Control flow": {
        **_named("PartitionedCall StatefulPartitionedCall", control_flow.call),
        **_named("If StatelessIf Case StatelessCase", control_flow.branch),
        **_named("While StatelessWhile", control_flow.loop),
    },
    "Tensor arrays, and what a tape keeps of loops and branches": _named(
        """EmptyTensorList FakeParam OptionalFromValue OptionalGetValue TensorListConcatV2
        TensorListElementShape TensorListFromTensor TensorListGather TensorListGetItem
        TensorListLength TensorListPopBack TensorListPushBack TensorListReserve
        TensorListScatterIntoExistingList TensorListSetItem TensorListSplit TensorListStack""",
        lambda node, *inputs: _each_plane(node, *map(pl.written_out, inputs)),
    ),
}
RULE_OF = {name: rule for group in RULES.values() for name, rule in group.items()}

# What `keep` takes besides op types.
GROUPS = {
    "fft": frozenset([*RULES["Fourier transforms"], "RFFTND", "IRFFTND"]),
    "linalg": frozenset(RULES["Linear algebra"]).union(
        """BandedTriangularSolve Eig LogMatrixDeterminant Lu MatrixDeterminant MatrixLogarithm
        MatrixSolveLs MatrixSquareRoot Qr SelfAdjointEigV2 Svd TridiagonalMatMul
        TridiagonalSolve""".split()  # noqa: SIM905
    ),
}
