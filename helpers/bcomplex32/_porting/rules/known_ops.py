"""The table of the complex ops that `bc.port` knows. Tests and docs read it.

A rule takes the node and the values of its inputs, and returns the value of its output, or a list.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from ..._core.algebra import where
from ..passes.moves import moves_of
from . import control_flow, linalg, running_products, text, transforms, zeros
from . import elementary as fn
from . import planes as pl
from .node import Node
from .planes import Complex, Value, swap
from .products import product, sparse_product, with_all_bits

Rule = Callable[..., Any]


def _each_plane(node: Node, *inputs: Value) -> list[Value]:
    """An op that only moves or adds values does so to each plane."""
    operands = [value for value in inputs if isinstance(value, Complex)]
    results: list[Any] = []
    for part in (0, 1):
        if operands and all(zeros.is_plus_zero(z[part]) for z in operands):
            results.append([0.0] * len(node.op.outputs))
            continue
        planes = node.copy(*(x.tensors()[part] if isinstance(x, Complex) else x for x in inputs))
        vanish = operands and all(zeros.vanishes(z[part]) for z in operands)
        results.append(
            [
                zeros.marked(new) if vanish and old.dtype.is_complex else new
                for old, new in zip(node.op.outputs, planes, strict=True)
            ]
        )
    return [
        z if old.dtype.is_complex or old.dtype == tf.variant else z.any_plane
        for old, z in zip(node.op.outputs, map(Complex, *results), strict=True)
    ]


def _strided_slice(node: Node, z: Complex, *bounds: tf.Tensor) -> Any:
    """As a plain slice where it is one. Without XLA, that has a gradient eight times as fast."""
    pays = node.target.op_by_op and not (tf.executing_eagerly() or any(map(zeros.vanishes, z)))
    moves = pays and moves_of(node.op, 0)
    if not moves or not all(x.size and (np.diff(x) == 1).all() for x in moves[0].changes.values()):
        return _each_plane(node, z, *bounds)
    picked = [moves[0].changes.get(axis) for axis in moves[0].axes]
    starts, sizes = np.array([(0, -1) if x is None else (x[0], len(x)) for x in picked], np.int32).T
    return z.map(lambda plane: tf.slice(plane, starts, sizes))


def _are_plus_zeros(values: np.ndarray | None) -> bool:
    return values is not None and not values.any() and not np.signbit(values).any()


def _constant(node: Node) -> Complex:
    value = tf.make_ndarray(node["value"])
    x, y = tf.constant(value.real), tf.constant(value.imag)
    if _are_plus_zeros(value.imag):
        return Complex(x, 0.0)
    if _are_plus_zeros(value.real) or _are_plus_zeros(-value.real):
        return Complex(float(value.real.flat[0]), y)
    return Complex(x if value.real.any() else zeros.marked(x), y)


def _complex(node: Node, x: tf.Tensor, y: tf.Tensor) -> Complex:
    first, second = (tensor.op for tensor in node.op.inputs)
    are_alike = first is second and first.type in ("Split", "Unpack")  # even if they are dynamic
    z = Complex(x, y) if are_alike else pl.broadcast(x, y)
    if _are_plus_zeros(node.constant(1)):
        return Complex(z.x, 0.0)
    return Complex(0.0, z.y) if _are_plus_zeros(node.constant(0)) else z


def _part(index: int) -> Rule:
    def rule(_: Node, z: Complex) -> tf.Tensor:
        plane = z.tensors()[index]
        return pl.unmoved(plane, zeros.skipping(z)) if zeros.vanishes(z[index]) else plane

    return rule


def _bitcast(node: Node, value: Value) -> Value:
    """A complex number's bytes are those of its two parts, on a last axis."""
    dtype = node["type"]
    if isinstance(value, Complex):
        value = tf.stack(value.tensors(), -1)
    if {node["T"].real_dtype, dtype.real_dtype} != {value.dtype} or value.shape[-1] != 2:
        node.refuse("only the dtype of its parts can hold a complex value", 'Pass keep="Bitcast"')
    value = tf.stop_gradient(value)
    return Complex(*tf.unstack(value, axis=-1)) if dtype.is_complex else value


def _shuffle(node: Node, z: Complex, *seed: tf.Tensor) -> Complex:
    """One op shuffles both planes, or each would get an order of its own."""
    if z.any_plane.shape.rank == 0:
        return z
    return Complex(*tf.unstack(node.copy(tf.stack(z.tensors(), -1), *seed)[0], 2, -1))


def _norm(node: Node, z: Complex, axes: tf.Tensor) -> Complex:
    return Complex(tf.sqrt(tf.reduce_sum(fn.abs2(z), axes, node["keep_dims"])), 0.0)


def _unless_zero(function: Callable[[Complex], Complex]) -> Rule:
    """`a * function(b)`, which is 0 where `a` is, whatever `b` holds."""

    def rule(_: Node, a: Complex, b: Complex) -> Complex:
        origin = a.at_origin()
        return where(origin, 0.0, zeros.multiply(a, function(where(origin, 1.0, b))))

    return rule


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
    return zeros.multiply(a, b)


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


def _plain(function: Callable[..., Value]) -> Rule:
    return lambda _, *operands: function(*operands)


def _swapped(function: Callable[[Complex], Complex]) -> Rule:
    return lambda _, z: swap(function(swap(z)))


def _gradient(slope: Callable[[Complex], Complex]) -> Rule:
    """An op that a tape inside the function makes. `slope` is the derivative, from the result."""

    def rule(_: Node, result: Complex, incoming: Complex) -> Complex:
        x, y = factor = slope(result).tensors()
        unused_pole = incoming.at_origin() & ~(tf.math.is_finite(x) & tf.math.is_finite(y))
        return incoming * where(unused_pole, 0.0, factor).conj()

    return rule


def _named(names: str, rule: Rule) -> dict[str, Rule]:
    return dict.fromkeys(names.split(), rule)


_LINEAR_ALGEBRA: dict[str, Rule] = {
    "Cholesky": _plain(linalg.cholesky),
    "LogMatrixDeterminant": _plain(linalg.log_determinant),
    "MatrixDeterminant": _plain(linalg.determinant),
    "MatrixInverse": lambda node, a: linalg.inverse(a, node["adjoint"]),
    "MatrixSolve": lambda node, a, b: linalg.solve(a, b, node["adjoint"]),
    "MatrixTriangularSolve": lambda node, a, b: linalg.triangular_solve(
        a, b, node["lower"], node["adjoint"]
    ),
}

RULES: dict[str, dict[str, Rule]] = {
    "Moving and adding": _named(
        """AddN BiasAdd BiasAddGrad BroadcastTo ConcatV2 Cumsum DeepCopy DepthToSpace Diag DiagPart
        DynamicPartition DynamicStitch EnsureShape ExpandDims ExtractImagePatches Fill GatherNd
        GatherV2 Identity IdentityN MatrixBandPart MatrixDiagPartV3 MatrixDiagV3 MatrixSetDiagV3
        Mean MirrorPad MirrorPadGrad OneHot Pack Pad PadV2 ParallelDynamicStitch
        PlaceholderWithDefault Rank Reshape ReverseSequence ReverseV2 Roll ScatterNd SegmentMean
        SegmentSum Select SelectV2 Shape ShapeN Size Slice Snapshot SpaceToDepth Split SplitV
        Squeeze StopGradient StridedSliceGrad Sum TensorScatterAdd TensorScatterSub
        TensorScatterUpdate TensorStridedSliceUpdate Tile Transpose Unpack UnsortedSegmentSum
        ZerosLike""",
        _each_plane,
    )
    | {"StridedSlice": _strided_slice},
    "Sparse and ragged tensors": _named(
        """RaggedGather RaggedTensorToTensor SparseConcat SparseReduceSum SparseReorder
        SparseTensorDenseAdd SparseToDense""",
        _each_plane,
    ),
    "Making and taking apart": {
        "Const": _constant,
        "Complex": _complex,
        "Cast": _cast,
        "OnesLike": lambda _, z: Complex(tf.ones_like(z.any_plane), 0.0),
        "Bitcast": _bitcast,
        "Where": lambda _, z: tf.where(~z.at_origin()),
        **_named("RandomShuffle StatelessShuffle", _shuffle),
        "Real": _part(0),
        "Imag": _part(1),
        "Conj": _plain(zeros.conj),
        "ConjugateTranspose": lambda _, z, order: z.map(lambda p: tf.transpose(p, order)).conj(),
    },
    "Arithmetic": {
        **_named("Add AddV2", _plain(zeros.add)),
        "Sub": lambda _, a, b: zeros.add(a, zeros.negative(b)),
        "Neg": _plain(zeros.negative),
        "Mul": _multiply,
        "MulNoNan": lambda node, a, b: _unless_zero(lambda z: z)(node, b, a),
        **_named("Div RealDiv", _plain(fn.divide)),
        "DivNoNan": _plain(fn.divide_no_nan),
        **_named("Inv Reciprocal", _plain(fn.reciprocal)),
        "Xdivy": _unless_zero(fn.inverse),
        "Square": lambda _, z: zeros.multiply(z, z),
        "SquaredDifference": lambda _, a, b: Complex(fn.abs2(zeros.add(a, -b)), 0.0),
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
        "Xlogy": _unless_zero(fn.log),
        "Xlog1py": _unless_zero(fn.log1p),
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
        "SqrtGrad": _gradient(lambda r: fn.inverse(r) * 0.5),
        "RsqrtGrad": _gradient(lambda r: fn.integer_power(r, 3) * -0.5),
        # These two are given the conjugate of the result.
        "TanhGrad": lambda _, r, g: g * (-r * r + 1.0),
        "SigmoidGrad": lambda _, r, g: g * (r * (-r + 1.0)),
    },
    "Products and norms": {
        **_named("MatMul BatchMatMul BatchMatMulV2 BatchMatMulV3 Einsum", _product),
        "SparseTensorDenseMatMul": sparse_product,
        "Prod": running_products.prod,
        "Cumprod": running_products.cumprod,
        "EuclideanNorm": _norm,
    },
    "Fourier transforms": {
        f"{kind}FFT{dimensions}": transforms.transform
        for kind in ("", "I", "R", "IR")
        for dimensions in ("", "2D", "3D", "ND")
    },
    "Linear algebra": {name: with_all_bits(rule) for name, rule in _LINEAR_ALGEBRA.items()},
    "Assertions and text": {
        "Assert": text.assertion,
        "StringFormat": text.formatted,
        "AsString": text.as_string,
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
    "fft": frozenset(RULES["Fourier transforms"]),
    "linalg": frozenset(RULES["Linear algebra"]).union(
        """BandedTriangularSolve Eig Lu MatrixLogarithm MatrixSolveLs MatrixSquareRoot Qr
        SelfAdjointEigV2 Svd TridiagonalMatMul TridiagonalSolve""".split()  # noqa: SIM905
    ),
}
