"""Parameters are read as people type them, and a bad request stops before any notebook starts."""

import io
import zipfile

import numpy as np
import pytest

from bcomplex32.evidence.setup.environment import tensorflow_version
from bcomplex32.report.parameters import Parameters
from bcomplex32.report.site import kernel

pytestmark = pytest.mark.any_version

GOOD = np.full((2, 3), 1 + 2j, np.complex64)


@pytest.fixture
def refusal(cli, tmp_path, monkeypatch):
    """Runs `bcomplex32 report`, insists on one line and status 2, and returns the line."""
    monkeypatch.setattr(kernel, "execute", lambda *_: pytest.fail("a notebook started"))

    def run(*arguments):
        status, record, stderr = cli("report", "--out", tmp_path / "out", *arguments)
        assert (status, stderr) == (2, f"bcomplex32: {record['error']}\n")
        return stderr

    return run


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"tf_version": 2.2}, "2.20"),
        ({"tf_version": 2.21}, "2.21"),
        ({"tf_version": "2.20.*"}, "2.20"),
        ({"shape": "4, 8"}, "4,8"),
        ({"shape": [4, 8]}, "4,8"),
        ({"shape": (5,)}, "5"),
        ({"shape": 16}, "16"),
        ({"device": "CPU"}, "cpu"),
        ({"seed": "7"}, 7),
        ({"data": ""}, None),
    ],
)
def test_parameters_as_papermill_delivers_them(given, expected):
    (name,) = given
    assert Parameters.parse(**given).as_json()[name] == expected


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--devcie gpu", "--devcie"),
        ("--dev cpu", "--dev"),
        ("--device gup", "did you mean 'gpu'"),
        ("--tf-version 2.19", f"this is TensorFlow {tensorflow_version()}"),
        ("--tf-version latest", "such as 2.21"),
        ("--shape 2,0,3", "is empty"),
        ("--shape=", "not a list of lengths"),
        ("--shape 2x3", "not a list of lengths"),
        ("--shape 1.5", "not a list of lengths"),
        ("--shape 4097,4096", "the limit is 16,777,216"),
        ("--shape 1,1,1,1,1,1,1,1,1", "the limit is 8"),
        ("--seed -1", "whole number"),
        ("--only 77", "unknown notebook '77'"),
        ("--data=", "is empty"),
        ("--data absent.npz", "No such file"),
        ("--data .", "cannot be read"),
    ],
)
def test_bad_parameters(refusal, arguments, cause):
    assert cause in refusal(*arguments.split())


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"signal": GOOD}, "no array named 'filter' among ['signal']"),
        ({"signal": GOOD, "filter": GOOD[0]}, "(2, 3), but filter has shape (3,)"),
        ({"signal": GOOD[:0], "filter": GOOD[:0]}, "is empty"),
        ({"signal": GOOD, "filter": GOOD * np.nan}, "filter holds NaN or infinity in 6 of 6"),
        ({"signal": GOOD.real, "filter": GOOD}, "signal is float32, not complex"),
        ({"signal": GOOD.astype(object), "filter": GOOD}, "signal is pickled"),
    ],
)
def test_bad_arrays(refusal, tmp_path, arrays, cause):
    np.savez(tmp_path / "data.npz", **arrays)
    assert cause in refusal("--data", tmp_path / "data.npz")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_cut_off_and_damaged_files(refusal, tmp_path, save):
    path = tmp_path / "data.npz"
    save(path, signal=GOOD, filter=GOOD)
    whole = path.read_bytes()
    for broken in (b"", whole[:200], whole[:-10], whole[:70] + bytes(40) + whole[110:]):
        path.write_bytes(broken)
        assert "not a whole .npz file" in refusal("--data", path)


def test_a_huge_array_is_refused_from_its_header(refusal, tmp_path):
    header = io.BytesIO()
    fields = {"descr": "<c8", "fortran_order": False, "shape": (2**20, 2**20)}
    np.lib.format.write_array_header_1_0(header, fields)
    with zipfile.ZipFile(tmp_path / "data.npz", "w") as archive:
        archive.writestr("signal.npy", header.getvalue())
    assert "the limit is 16,777,216" in refusal("--data", tmp_path / "data.npz")


def test_a_shape_that_contradicts_the_data(refusal, tmp_path):
    np.savez(tmp_path / "data.npz", signal=GOOD, filter=GOOD)
    assert "--data has (2, 3)" in refusal("--data", tmp_path / "data.npz", "--shape", "6")


@pytest.mark.parametrize("option", ["--out", "--part-of"])
def test_a_file_in_the_way_is_refused_and_kept(refusal, tmp_path, option):
    (tmp_path / "index.html").write_text("mine")
    assert "index.html" in refusal(option, tmp_path)
    assert "cannot write a report" in refusal(option, tmp_path / "index.html")
    assert (tmp_path / "index.html").read_text() == "mine"


@pytest.mark.parametrize(
    "signal",
    [GOOD.astype(">c16"), np.asfortranarray(GOOD), np.array(1 + 2j)],
    ids=["big-endian", "Fortran order", "scalar"],
)
def test_data_as_people_save_it(tmp_path, signal):
    np.savez_compressed(tmp_path / "data.npz", signal=signal, filter=signal * 2, other=[None])
    planes = Parameters.parse(data=tmp_path / "data.npz").workload().planes
    assert [set(plane.numpy().astype(float).flat) for plane in planes] == [{1}, {2}, {2}, {4}]
