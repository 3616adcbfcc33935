"""A small program for each op that `bc.port` knows. Each takes two complex 3 x 3 matrices."""

import numpy as np
import tensorflow as tf

raw = tf.raw_ops
MASK = np.array([[1, 0, 1], [0, 0, 1], [1, 1, 0]], bool)
AT = [[2, 0], [0, 1], [1, 1]]


def real(z):
    return tf.math.real(z)


def image(z):
    return tf.reshape(tf.concat([z, z[::-1]], 0)[:4, :2], [1, 2, 4, 1])


def hermitian(z):
    return tf.matmul(z, z, adjoint_b=True) + tf.eye(3, dtype=z.dtype)


def cube(a, b):
    return tf.stack([a, b])


def inner_gradient(function):
    def case(a, b):
        with tf.GradientTape() as tape:
            tape.watch(a)
            result = function(a)
        return tape.gradient(result, a, tf.math.conj(result) * b[0, 0])

    return case


def branches(a, b):
    larger = real(a[0, 0]) > real(b[0, 0])
    return tf.cond(larger, lambda: a * b, lambda: tf.cast(real(a), a.dtype)), tf.cond(
        ~larger, lambda: a * a, lambda: 1j * tf.cast(real(b), a.dtype)
    )


def checked(z):
    with tf.control_dependencies([tf.debugging.assert_less(tf.abs(z[0, 0]), tf.abs(z[0, 0]) + 1)]):
        return z * z


def switch(a, b, second=lambda z: z * z):
    index = tf.cast(tf.abs(a[0, 0]) > 0, tf.int32)
    return tf.switch_case(index, [lambda: a, lambda: second(b) + a, lambda: b])


def loop(a, b, body=lambda z: z):
    start = tf.cast(real(a), a.dtype)
    step = lambda n, z: (n + 1, body(z) * b + a)  # noqa: E731
    return tf.while_loop(lambda n, _: n < 2, step, (0, start), maximum_iterations=2)[1]


def array(a):
    return tf.TensorArray(a.dtype, 3, element_shape=[3])


def scattered(a, b):
    return array(a).scatter([2, 0], b[:2]).write(1, a[0]).gather([1, 2])


def pieces(a, b):
    return tf.TensorArray(a.dtype, 2, infer_shape=False).split(a * b, [1, 2]).concat()


def transform(kind, axes, lengths):
    """The N-dimensional ops have no CPU kernel, so the reference spells them out."""

    def case(a, b):
        x = cube(a, b)
        if not tf.executing_eagerly():
            return getattr(tf.signal, f"{kind}fftnd")(x, lengths, axes)
        return tf.constant(getattr(np.fft, f"{kind}fftn")(x.numpy(), lengths, axes))

    return case


def sparse(z):
    return tf.SparseTensor(sorted(AT), z[0], [3, 3])


def ragged(z):
    return tf.RaggedTensor.from_row_splits(tf.reshape(z, [-1]), [0, 4, 4, 9], validate=False)


def unsized(z):
    """`z`, with a last axis whose length is not known while tracing."""
    return z[..., : tf.size(z) + tf.cast(tf.reduce_sum(tf.abs(z)) > 0, tf.int32)]


def real_transform(a, b):
    if tf.executing_eagerly():
        return tf.constant(np.fft.rfftn(real(cube(a, b)).numpy(), [2, 3], [0, 2]))
    return raw.RFFTND(
        input=unsized(real(cube(a, b))), fft_length=[2, 3], axes=[0, 2], Tcomplex=a.dtype
    )


def real_inverse(a, b):
    if tf.executing_eagerly():
        return tf.constant(np.fft.irfftn(cube(a, b).numpy(), [2, 4], [0, 2]))
    return raw.IRFFTND(
        input=unsized(cube(a, b)), fft_length=[2, 4], axes=[0, 2], Treal=a.dtype.real_dtype
    )


def signs(z):
    """Depends on `z`, but has no gradient."""
    return tf.stop_gradient(tf.complex(tf.sign(real(z)), tf.sign(tf.math.imag(z))))


def shuffled(shuffle):
    """Whatever the order, the sum of squares is the same if the planes stay together.

    TensorFlow has no gradient for a stateless shuffle, in any dtype.
    """
    return lambda a, b: b * tf.reduce_sum(tf.stop_gradient(shuffle(signs(a)[0] + [1, 3j, 5])) ** 2)


UNARY = {
    "Conj": tf.math.conj,
    "ComplexAbs": tf.abs,
    "Angle": tf.math.angle,
    "Real": tf.math.real,
    "Imag": tf.math.imag,
    "Sign": lambda z: raw.Sign(x=z),
    "Neg": tf.negative,
    "OnesLike": lambda z: raw.OnesLike(x=z) * z,
    "ZerosLike": lambda z: raw.ZerosLike(x=z) + z,
    **{
        name: getattr(tf.math, name.lower())
        for name in """Reciprocal Square Exp Expm1 Log Log1p Sqrt Rsqrt Sigmoid Sin Cos Tan Sinh
        Cosh Tanh Asin Acos Atan Asinh Acosh Atanh""".split()  # noqa: SIM905
    },
}
BINARY = {
    "Add": lambda a, b: raw.Add(x=a, y=b),
    "AddV2": tf.add,
    "Sub": tf.subtract,
    "Mul": tf.multiply,
    "Div": lambda a, b: raw.Div(x=a, y=b),
    "RealDiv": tf.divide,
    "Pow": tf.pow,
    "SquaredDifference": tf.math.squared_difference,
    "Xdivy": tf.math.xdivy,
    "Xlogy": tf.math.xlogy,
    "Xlog1py": tf.math.xlog1py,
}

# The key names the op that the case must hold. What follows a space tells cases apart.
CASES = {
    **{name: lambda a, b, f=f: f(a) for name, f in UNARY.items()},
    **{name: lambda a, b, f=f: f(a, b[0]) for name, f in BINARY.items()},
    "AddN": lambda a, b: tf.add_n([a, b, tf.cast(real(a), a.dtype)]),
    "BiasAdd": lambda a, b: tf.nn.bias_add(a, b[0]),
    "BroadcastTo": lambda a, b: tf.broadcast_to(a[0], [2, 3]),
    "ConcatV2": lambda a, b: tf.concat([a, tf.cast(real(b), a.dtype)], 1),
    "BiasAddGrad": lambda a, b: raw.BiasAddGrad(out_backprop=a),
    "DeepCopy": lambda a, b: b * raw.DeepCopy(x=tf.constant(1 + 2j, a.dtype)),
    "Snapshot": lambda a, b: b * raw.Snapshot(input=tf.constant(1 + 2j, a.dtype)),
    "ExtractImagePatches": lambda a, b: tf.image.extract_patches(
        image(a), [1, 2, 2, 1], [1, 1, 1, 1], [1, 1, 1, 1], "SAME"
    ),
    "ParallelDynamicStitch": lambda a, b: raw.ParallelDynamicStitch(
        indices=[[2, 0], [1]], data=[a[:2], b[:1]]
    ),
    "RaggedGather": lambda a, b: tf.gather(ragged(a), [2, 0]).values,
    "RaggedTensorToTensor": lambda a, b: ragged(a).to_tensor(1j),
    "SparseConcat": lambda a, b: b[0] * tf.sparse.concat(1, [sparse(signs(a))] * 2).values[:3],
    "SparseReduceSum": lambda a, b: tf.sparse.reduce_sum(sparse(a), 0),
    "SparseReorder": lambda a, b: tf.sparse.reorder(tf.SparseTensor(AT, a[0], [3, 3])).values,
    "SparseTensorDenseAdd": lambda a, b: tf.sparse.add(sparse(a), b),
    "SparseToDense": lambda a, b: tf.sparse.to_dense(sparse(a)),
    "SparseTensorDenseMatMul": lambda a, b: [
        tf.sparse.sparse_dense_matmul(sparse(a), b, adjoint, adjoint) for adjoint in (False, True)
    ],
    "Bitcast": lambda a, b: (
        b
        * tf.bitcast(
            tf.bitcast(tf.constant([1 + 2j, 3j, 4], a.dtype), a.dtype.real_dtype)[:, ::-1], a.dtype
        )
    ),
    "Where": lambda a, b: tf.gather_nd(b, tf.where(tf.where(MASK, a, 0))),
    "RandomShuffle": shuffled(tf.random.shuffle),
    "StatelessShuffle": shuffled(lambda z: tf.random.experimental.stateless_shuffle(z, [1, 2])),
    "Inv": lambda a, b: raw.Inv(x=a),
    "Prod": lambda a, b: (tf.reduce_prod(a * MASK, 1), tf.reduce_prod(cube(a, b), [0, -1], True)),
    "Prod unsized": lambda a, b: tf.reduce_prod(unsized(a), 1),
    "Cumprod": lambda a, b: (tf.math.cumprod(a), tf.math.cumprod(b, -1, True, True)),
    "EuclideanNorm": lambda a, b: tf.math.reduce_euclidean_norm(a, 1),
    "BatchMatMul": lambda a, b: raw.BatchMatMul(x=cube(a, b), y=cube(b, a), adj_x=True),
    "BatchMatMulV3": lambda a, b: raw.BatchMatMulV3(x=cube(a, b), y=b, Tout=a.dtype),
    "RFFTND": real_transform,
    "IRFFTND": real_inverse,
    "LogMatrixDeterminant": lambda a, b: tuple(tf.linalg.slogdet(cube(a, b * MASK))),
    "MatrixDeterminant": lambda a, b: tf.linalg.det(a),
    "MatrixDeterminant unsized": lambda a, b: tf.linalg.det(unsized(a)),
    "Cumsum": lambda a, b: tf.cumsum(a, 1, exclusive=True, reverse=True),
    "DepthToSpace": lambda a, b: tf.nn.depth_to_space(tf.reshape(image(a), [1, 1, 2, 4]), 2),
    "Diag": lambda a, b: tf.linalg.tensor_diag(a[0]),
    "DiagPart": lambda a, b: tf.linalg.tensor_diag_part(a),
    "DynamicPartition": lambda a, b: tf.dynamic_partition(a, [1, 0, 1], 2),
    "DynamicStitch": lambda a, b: tf.dynamic_stitch([[2, 0], [1]], [a[:2], b[:1]]),
    "EnsureShape": lambda a, b: tf.ensure_shape(a, [None, 3]),
    "ExpandDims": lambda a, b: tf.expand_dims(a, 1),
    "Fill": lambda a, b: tf.fill([2, 2], a[1, 2]),
    "GatherNd": lambda a, b: tf.gather_nd(a, AT),
    "GatherV2": lambda a, b: (tf.gather(a, [2, 0, 2]), tf.gather(b, [1, 1], axis=1)),
    "Identity": lambda a, b: tf.identity(a),
    "IdentityN": lambda a, b: tf.identity_n([a, real(b), tf.cast(real(a), a.dtype)]),
    "MatrixBandPart": lambda a, b: tf.linalg.band_part(a, 1, 0),
    "MatrixDiagPartV3": lambda a, b: (tf.linalg.trace(a), tf.linalg.diag_part(b, k=1)),
    "MatrixDiagV3": lambda a, b: tf.linalg.diag(a, k=-1),
    "MatrixSetDiagV3": lambda a, b: tf.linalg.set_diag(a, b[0]),
    "Mean": lambda a, b: tf.reduce_mean(a, 0),
    "MirrorPad": lambda a, b: tf.pad(a, [[1, 2], [0, 1]], "REFLECT"),
    "MirrorPadGrad": inner_gradient(lambda z: tf.pad(z, [[1, 1], [0, 1]], "SYMMETRIC")),
    "OneHot": lambda a, b: a * tf.one_hot([2, 0, 1], 3, dtype=a.dtype),
    "Pack": cube,
    "Pad": lambda a, b: tf.pad(a, [[1, 0], [0, 2]]),
    "PadV2": lambda a, b: tf.pad(a, [[1, 0], [0, 2]], constant_values=2 - 1j),
    "PlaceholderWithDefault": lambda a, b: raw.PlaceholderWithDefault(input=a, shape=[3, 3]),
    "Rank": lambda a, b: a * tf.cast(raw.Rank(input=a), a.dtype),
    "Reshape": lambda a, b: tf.reshape(a, [-1]),
    "ReverseSequence": lambda a, b: tf.reverse_sequence(a, [2, 3, 1], 1),
    "ReverseV2": lambda a, b: tf.reverse(a, [1]),
    "Roll": lambda a, b: (tf.signal.fftshift(a), tf.signal.ifftshift(b, 0)),
    "ScatterNd": lambda a, b: tf.scatter_nd([[1], [3], [1]], a, [4, 3]),
    "SegmentMean": lambda a, b: tf.math.segment_mean(a, [0, 0, 1]),
    "SegmentSum": lambda a, b: tf.math.segment_sum(a, [0, 0, 1]),
    "Select": lambda a, b: raw.Select(condition=MASK, x=a, y=b),
    "SelectV2": lambda a, b: tf.where(MASK, a, b[0]),
    "Shape": lambda a, b: tf.reshape(b, raw.Shape(input=a[None])),
    "ShapeN": lambda a, b: tf.reshape(b, tf.shape_n([a, b[None]])[1]),
    "Size": lambda a, b: tf.reshape(b, [raw.Size(input=a)]),
    "Slice": lambda a, b: tf.slice(a, [1, 0], [2, 2]),
    "SpaceToDepth": lambda a, b: tf.nn.space_to_depth(image(a), 2),
    "Split": lambda a, b: tf.split(a, 3, 1),
    "SplitV": lambda a, b: tf.split(a, [1, 2]),
    "Squeeze": lambda a, b: tf.squeeze(a[:1]),
    "StopGradient": lambda a, b: a * tf.stop_gradient(tf.cast(real(b) > 0, b.dtype)),
    "StridedSlice": lambda a, b: a[::-2, None, 1:],
    "StridedSliceGrad": inner_gradient(lambda z: z[1:, ::2]),
    "Sum": lambda a, b: tf.reduce_sum(a, 1, keepdims=True),
    "TensorScatterAdd": lambda a, b: tf.tensor_scatter_nd_add(a, AT, b[0]),
    "TensorScatterSub": lambda a, b: tf.tensor_scatter_nd_sub(a, AT, b[0]),
    "TensorScatterUpdate": lambda a, b: tf.tensor_scatter_nd_update(a, AT, b[0]),
    "TensorStridedSliceUpdate": lambda a, b: raw.TensorStridedSliceUpdate(
        input=a, begin=[1], end=[3], strides=[1], value=b[:2]
    ),
    "Tile": lambda a, b: tf.tile(a, [2, 1]),
    "Transpose": lambda a, b: tf.transpose(a),
    "Unpack": lambda a, b: tf.unstack(a, axis=1),
    "UnsortedSegmentSum": lambda a, b: tf.math.unsorted_segment_sum(a, [1, 0, 1], 3),
    "Const": lambda a, b: [a * c for c in (2, -3j, 1 - 2j, np.exp(1j * np.arange(3)))],
    "Complex": lambda a, b: (
        tf.complex(real(a), real(b[0])),
        tf.complex(real(a[0]), tf.zeros_like(real(b))),
        tf.complex(tf.zeros([], real(a).dtype), real(b)),
    ),
    "Cast": lambda a, b: (
        tf.cast(real(a), b.dtype),
        tf.cast(tf.cast(a, tf.complex128) * (1j / 3), b.dtype),
    ),
    "ConjugateTranspose": lambda a, b: tf.linalg.adjoint(a),
    "MulNoNan": lambda a, b: tf.math.multiply_no_nan(a, b * MASK),
    "DivNoNan": lambda a, b: tf.math.divide_no_nan(a, b * MASK),
    "Equal": lambda a, b: tf.where(a == tf.where(MASK, a, tf.math.conj(a)), a, b),
    "NotEqual": lambda a, b: tf.where(a != tf.where(MASK, a, -tf.math.conj(a)), a, b),
    "Pow constants": lambda a, b: [a**n for n in (0, 1, 2, 5, -3, 0.5, 1j)] + [2**a],
    "Log1p small": lambda a, b: tf.math.log1p(a * 1e-4) * 1e4,
    "Expm1 small": lambda a, b: tf.math.expm1(a * 1e-4) * 1e4,
    "Sigmoid large": lambda a, b: tf.sigmoid(a + np.array([-200, 0, 200])),
    "Tanh large": lambda a, b: tf.tanh(a + np.array([-200, 0, 200])),
    **{
        f"{name}Grad": inner_gradient(UNARY[name])
        for name in ("Reciprocal", "Sqrt", "Rsqrt", "Tanh", "Sigmoid")
    },
    "MatMul": lambda a, b: (a @ b, tf.matmul(a, b, transpose_a=True, adjoint_b=True)),
    "MatMul tensordot": lambda a, b: tf.tensordot(cube(a, b), b, [[2, 1], [0, 1]]),
    "BatchMatMulV2": lambda a, b: (
        tf.matmul(cube(a, b), b, adjoint_a=True),
        tf.matmul(cube(a, b), tf.cast(real(b), b.dtype), adjoint_b=True),
    ),
    "Einsum": lambda a, b: (tf.einsum("ij,kj,kl->li", a, b, a), tf.einsum("ij->j", a)),
    **{
        f"{kind.upper()}FFT{suffix.upper()}": (
            lambda a, b, name=f"{kind}fft{suffix}": getattr(tf.signal, name)(cube(a, b))
        )
        for kind in ("", "i")
        for suffix in ("", "2d", "3d")
    },
    "RFFT": lambda a, b: (tf.signal.rfft(real(a), [5]), tf.signal.rfft(real(b), [2])),
    "RFFT2D": lambda a, b: tf.signal.rfft2d(real(a), [2, 4]),
    "RFFT3D": lambda a, b: tf.signal.rfft3d(real(cube(a, b))),
    "IRFFT": lambda a, b: (tf.signal.irfft(a), tf.signal.irfft(b, [7])),
    "IRFFT2D": lambda a, b: tf.signal.irfft2d(a, [4, 3]),
    "IRFFT3D": lambda a, b: tf.signal.irfft3d(cube(a, b)),
    "RFFT dct": lambda a, b: tf.signal.idct(tf.signal.dct(real(a), 2) * real(b), 2, norm="ortho"),
    "FFTND": transform("", [0, 2], [2, 3]),
    "IFFTND": transform("i", [1, 2], [3, 3]),
    "Cholesky": lambda a, b: tf.linalg.cholesky_solve(tf.linalg.cholesky(hermitian(a)), b),
    "MatrixInverse": lambda a, b: (tf.linalg.inv(a), tf.linalg.inv(cube(a, b), adjoint=True)),
    "MatrixSolve": lambda a, b: (tf.linalg.solve(a, b[:, :2]), tf.linalg.solve(a, b, adjoint=True)),
    "MatrixTriangularSolve": lambda a, b: [
        tf.linalg.triangular_solve(a, cube(a, b)[..., :2], lower, adjoint)
        for lower, adjoint in [(True, False), (False, False), (True, True)]
    ],
    "PartitionedCall": lambda a, b: tf.function(lambda z: (z * b, real(z)), autograph=False)(a),
    "StatefulPartitionedCall": lambda a, b: tf.function(checked, autograph=False)(a),
    "StatelessIf": branches,
    "If": lambda a, b: tf.cond(tf.abs(a[0, 0]) > 0, lambda: checked(a), lambda: b),
    "StatelessCase": switch,
    "Case": lambda a, b: switch(a, b, checked),
    "StatelessWhile": loop,
    "While": lambda a, b: loop(a, b, checked),
    "TensorListFromTensor scan": lambda a, b: tf.scan(lambda h, x: h * b[0] + x, a),
    "TensorListReserve map_fn": lambda a, b: tf.map_fn(lambda x: tf.exp(x * b[0]), a),
    "TensorListScatterIntoExistingList": scattered,
    "TensorListSplit": pieces,
    "TensorListLength": inner_gradient(lambda z: array(z).unstack(z * z).read(1)),
    "TensorListElementShape": inner_gradient(lambda z: scattered(z, z)),
    "EmptyTensorList": inner_gradient(lambda z: loop(z, z)),
    "OptionalFromValue": inner_gradient(
        lambda z: tf.cond(tf.abs(z[0, 0]) > 0, lambda: tf.exp(z * z), lambda: z)
    ),
}
