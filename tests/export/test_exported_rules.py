"""Each rule of `bc.port` runs in both runtimes, or the docs list it as not exportable.

`bc.export` compares every output with the original's, so many cases can share one file.
"""

import re
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import bcomplex32 as bc
from bcomplex32._exporting.export import TARGETS
from bcomplex32._porting.rules.known_ops import RULE_OF
from bcomplex32._porting.tracing.program import read
from port_cases import CASES, hermitian
from running import converter_in_this_process  # noqa: F401

A, B = (
    np.random.default_rng(3).normal(size=(2, 3, 3, 2)).astype(np.float32).view(np.complex64)[..., 0]
)

NEITHER = """Case Diag DiagPart EmptyTensorList MirrorPadGrad OptionalFromValue RandomShuffle
SparseConcat SparseReduceSum SparseReorder SparseTensorDenseAdd SparseTensorDenseMatMul
StatelessCase StatelessShuffle StridedSliceGrad TensorListElementShape
TensorListScatterIntoExistingList TensorListSplit TensorStridedSliceUpdate"""
REFUSED = {
    ".onnx": {*NEITHER.split(), "BiasAddGrad", "TensorListLength"},
    ".tflite": {
        *NEITHER.split(),
        *"""Cast DynamicPartition ExtractImagePatches MatrixDiagPartV3 MatrixDiagV3
        RaggedGather RaggedTensorToTensor SegmentMean
        TensorScatterSub""".split(),  # noqa: SIM905
    },
}
GROUP_SIZE = 25


def exported(suffix):
    """Without the small logarithms, whose digits the complex64 original loses too."""
    return [name for name in CASES if name not in {*REFUSED[suffix], "Log1p small"}]


def groups(suffix):
    names = exported(suffix)
    return [names[start : start + GROUP_SIZE] for start in range(0, len(names), GROUP_SIZE)]


def together(names):
    return lambda a, b: {name.replace(" ", "_"): CASES[name](a, b) for name in names}


def essentials(z, long):
    """What must export, with a dynamic batch. The lengths take each of the FFT's algorithms."""
    matrix, signal = hermitian(z), tf.math.real(long)
    return {
        "matmul": tf.matmul(z, z[:1], adjoint_b=True),
        "einsum": [tf.einsum("bij,bkj->kbi", z, z), tf.einsum("bi,bj->bij", z[:, 0], z[:, 1])],
        "fft": [tf.signal.fft2d(z), tf.signal.ifft(long[:, :131]), tf.signal.rfft(signal)],
        "irfft": tf.signal.irfft(long[:, :6], [11]),
        "polar": [tf.abs(z), tf.math.angle(z), tf.math.angle(tf.signal.rfft(signal[:, :8]))],
        "quotient": z / (z[:, :1] + 3),
        "solve": tf.linalg.solve(z + 0.5j * tf.eye(3, dtype=z.dtype)[::-1], z[..., :2]),
        "inverse": tf.linalg.inv(matrix[:, :2, :2]),
        "cholesky": tf.linalg.cholesky(matrix),
    }


@pytest.mark.full
@pytest.mark.parametrize("suffix", TARGETS)
def test_what_must_export(tmp_path, suffix):
    example = tf.TensorSpec([None, 3, 3], tf.complex64), tf.TensorSpec([None, 320], tf.complex64)
    written = bc.export(essentials, tmp_path / f"essentials{suffix}", example)
    assert list(written.agreement) == ["the example", "a second size", "silence"]
    assert written.snr_db > 100


@pytest.mark.full
@pytest.mark.usefixtures("converter_in_this_process")
@pytest.mark.parametrize(
    ("suffix", "names"),
    [pytest.param(s, names, id=f"{s}-{names[0]}") for s in TARGETS for names in groups(s)],
)
def test_the_rules_run_in_the_runtime(tmp_path, suffix, names):
    assert bc.export(together(names), tmp_path / f"rules{suffix}", (A, B)).snr_db > 95


@pytest.mark.full
@pytest.mark.any_version
@pytest.mark.usefixtures("converter_in_this_process")
@pytest.mark.parametrize(
    ("suffix", "name"), [(suffix, name) for suffix in TARGETS for name in sorted(REFUSED[suffix])]
)
def test_the_other_cases_are_refused(tmp_path, suffix, name):
    with pytest.raises(RuntimeError, match="did not write"):
        bc.export(together([name]), tmp_path / f"rule{suffix}", (A, B))
    assert not [*tmp_path.iterdir()]


@pytest.mark.any_version
def test_the_docs_list_every_rule_that_no_exported_case_holds():
    def ops_of(name):
        graph = (
            tf.function(CASES[name], autograph=False)
            .get_concrete_function(*map(tf.constant, (A, B)))
            .graph
        )
        return {name.split()[0]} | {step.op.type for step in read(graph)[0].all_steps()}

    held = {name: ops_of(name) for name in CASES}
    onnx, lite = (set(RULE_OF).difference(*map(held.get, exported(s))) for s in TARGETS)
    page = (Path(__file__).parents[2] / "docs" / "export.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (Either|ONNX|LiteRT) \| (`.+`) \|$", page, re.M)
    assert {target: re.findall(r"\w+", row) for target, row in rows} == {
        "Either": sorted(onnx & lite),
        "ONNX": sorted(onnx - lite),
        "LiteRT": sorted(lite - onnx),
    }
