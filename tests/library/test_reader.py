"""The one reader, through `bc.load` and through `--data`."""

import io
import pickle
import tracemalloc
import zipfile

import ml_dtypes
import numpy as np
import pytest

import bcomplex32 as bc
from bcomplex32._files.reader import DataError, read_arrays
from bcomplex32.evidence.records import RequestError
from bcomplex32.evidence.setup.arrays import read_data, read_signal_and_filter

pytestmark = pytest.mark.any_version

Z = np.array([[1 + 2j, 3 - 4j, -5j], [0.5, 96 + 7j, -1 - 1j]])  # exact in every dtype
WOVEN = np.stack([Z.real, Z.imag], -1)
BF16 = ml_dtypes.bfloat16

LAYOUTS = {
    "complex64": ({"z": Z.astype(np.complex64)}, {}),
    "complex128": ({"z": Z}, {}),
    "big-endian": ({"z": Z.astype(">c8")}, {}),
    "Fortran order": ({"z": np.asfortranarray(Z)}, {}),
    "bcomplex32": ({"z": Z.astype(ml_dtypes.bcomplex32)}, {}),
    "bcomplex32, Fortran": ({"z": np.asfortranarray(Z.astype(ml_dtypes.bcomplex32))}, {}),
    "planes": ({"z_imag": Z.imag.astype(">f4"), "z_real": Z.real}, {}),
    "bf16 planes": ({"z_real": Z.real.astype(BF16), "z_imag": Z.imag.astype(BF16)}, {}),
    "planes beside z": ({"z": -Z, "z_real": Z.real, "z_imag": Z.imag}, {"plane_keys": "join"}),
    "last axis": ({"z": np.asfortranarray(WOVEN.astype(">f2"))}, {"last_axis": "complex"}),
    "bf16 last axis": ({"z": WOVEN.astype(BF16)}, {"last_axis": "z"}),
}


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_npz_as_people_save_it(tmp_path, save, layout):
    arrays, options = LAYOUTS[layout]
    path = tmp_path / "données à moi.NPZ"
    with path.open("wb") as file:
        save(file, **arrays)
    loaded = bc.load(path, **options)
    assert list(loaded) == ["z"]
    np.testing.assert_array_equal(loaded["z"].numpy(), Z)


@pytest.mark.parametrize("dtype", [">c16", ml_dtypes.bcomplex32, BF16])
@pytest.mark.parametrize("shape", [(), (0,), (3,)])
def test_npy_goes_by_its_stem(tmp_path, dtype, shape):
    with (tmp_path / "my é.NPY").open("wb") as file:
        np.save(file, np.full(shape, 1.5).astype(dtype))
    z = bc.load(tmp_path / "my é.NPY")["my é"]
    np.testing.assert_array_equal(z.numpy(), np.full(shape, 1.5, np.complex64), strict=True)


def test_values_are_rounded_once_and_infinities_kept(tmp_path):
    np.savez(tmp_path / "z.npz", z_real=[1 + 2**-8 + 2**-30, 1], z_imag=[0, np.inf])
    z = bc.load(tmp_path / "z.npz")["z"].numpy()
    assert z.tolist() == [1.0078125, complex(1, np.inf)]


@pytest.mark.parametrize(
    ("arrays", "cause", "settled"),
    [
        ({"z": WOVEN}, "last axis of 2", Z),
        ({"z": (WOVEN * 2).astype(np.int16)}, "last axis of 2", 2 * Z),
        ({"z": -Z, "z_real": Z.real, "z_imag": Z.imag}, "z is there beside z_real", Z),
    ],
)
def test_an_ambiguity_names_the_option_that_settles_it(tmp_path, arrays, cause, settled):
    np.savez(tmp_path / "z.npz", **arrays)
    with pytest.raises(RequestError, match=cause) as refusal:
        read_data(tmp_path / "z.npz", list, 100)
    suggested = str(refusal.value).rpartition("as in ")[2].strip("'")
    np.testing.assert_array_equal(read_data(suggested, list, 100)["z"], settled)


def test_real_arrays_stay_as_they_are(tmp_path):
    np.savez(tmp_path / "z.npz", z=Z, points=WOVEN, labels=[257], lone_real=Z.real, note="text")
    arrays = read_arrays(tmp_path / "z.npz")
    assert {k: a.dtype.kind for k, a in arrays.items()} == dict(zip(arrays, "cfif", strict=True))
    assert (
        read_arrays(tmp_path / "z.npz", lambda _: ["points"], last_axis="real")["points"].ndim == 3
    )
    with pytest.raises(DataError, match=r"labels is int64.*set names"):
        bc.load(tmp_path / "z.npz")
    assert list(bc.load(tmp_path / "z.npz", ["z"])) == ["z"]


@pytest.mark.parametrize(
    ("arrays", "options", "cause"),
    [
        ({"z": np.array(["a"])}, {"names": ["z"]}, "not one of numbers"),
        ({"z": np.zeros(2, "i2,i2")}, {}, "not one of numbers"),
        ({"z_real": [1.0], "z_imag": [1.0, 2, 3]}, {}, "not two real planes of one shape"),
        ({"z": Z}, {"last_axis": "z"}, "names among"),
        ({"z": Z}, {"plane_keys": "both"}, "join or separate"),
        ({"z": Z}, {"max_elements": 5}, "6 elements, but the limit is 5"),
        (dict.fromkeys("abcde", Z), {"max_elements": 6}, "4 times that for all"),
        ({"__bcomplex32_format__": 1, "z": Z}, {}, "not uint16"),
        ({}, {}, "no NumPy array"),
    ],
)
def test_refusals(tmp_path, arrays, options, cause):
    np.savez(tmp_path / "z.npz", **arrays)
    with pytest.raises(DataError, match=cause):
        bc.load(tmp_path / "z.npz", **options)


@pytest.mark.parametrize(
    "other",
    [{"rate": 1}, None, np.timedelta64(1, "s"), np.zeros(2, "i2,f4"), np.zeros(2, "V3")],
    ids=["dict", "None", "timedelta", "records", "bytes"],
)
def test_what_is_no_array_of_numbers_is_skipped(tmp_path, other):
    np.savez(tmp_path / "z.npz", iq=Z, meta=other)
    assert (
        list(bc.load(tmp_path / "z.npz")) == list(read_data(tmp_path / "z.npz", list, 9)) == ["iq"]
    )
    with pytest.raises(DataError, match=r"meta (is pickled|has dtype)"):
        bc.load(tmp_path / "z.npz", ["meta"])


class LeavesAMark:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_nothing_is_ever_unpickled(tmp_path):
    payload = LeavesAMark(tmp_path / "mark")
    np.save(tmp_path / "a.npy", np.array([payload]))
    np.savez(tmp_path / "b.npz", z=np.array([payload]))
    (tmp_path / "c.npy").write_bytes(pickle.dumps(payload))
    for name in ("a.npy", "b.npz", "c.npy"):
        with pytest.raises(DataError, match="is pickled"):
            bc.load(tmp_path / name)
    assert not (tmp_path / "mark").exists()


@pytest.mark.parametrize(("length", "cause"), [(2**40, "the limit is"), (2**27, "not a whole")])
def test_a_header_is_judged_before_anything_is_allocated(tmp_path, length, cause):
    header = io.BytesIO()
    fields = {"descr": "<c8", "fortran_order": False, "shape": (length,)}
    np.lib.format.write_array_header_1_0(header, fields)
    (tmp_path / "z.npy").write_bytes(header.getvalue())
    with zipfile.ZipFile(tmp_path / "z.npz", "w") as archive:
        archive.writestr("z.npy", header.getvalue())
    tracemalloc.start()
    try:
        for name in ("z.npy", "z.npz"):
            with pytest.raises(DataError, match=cause):
                bc.load(tmp_path / name)
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("save", [np.save, np.savez_compressed])
def test_a_file_cut_off_anywhere_is_refused(tmp_path, save):
    whole = io.BytesIO()
    save(whole, Z)
    for length in range(len(whole.getvalue())):
        (tmp_path / "z").write_bytes(whole.getvalue()[:length])
        with pytest.raises(DataError, match="not a whole"):
            read_arrays(tmp_path / "z")


def test_the_report_reads_what_bc_save_wrote_and_a_last_axis(tmp_path):
    bc.save(tmp_path / "saved.npz", signal=bc.as_pair(Z), filter=bc.as_pair(-Z))
    np.savez(tmp_path / "iq.npz", signal=WOVEN, filter=-WOVEN)
    for name in ("saved.npz", "iq.npz::last_axis=complex"):
        np.testing.assert_array_equal(read_signal_and_filter(tmp_path / name), [Z, -Z])
    with pytest.raises(RequestError, match="'lastaxis=complex' is no option"):
        read_signal_and_filter(tmp_path / "iq.npz::lastaxis=complex")
