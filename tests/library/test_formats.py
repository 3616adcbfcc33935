"""MATLAB, HDF5 and raw IQ files, and the formats that are only named."""

import gzip
import io
import struct
import tarfile
import tracemalloc
import wave
import zipfile
import zlib

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse

import bcomplex32 as bc
from bcomplex32._files.entries import FORMATS, DataError
from bcomplex32._files.reader import read_arrays
from bcomplex32.evidence.audit.inputs import inputs_for
from bcomplex32.evidence.records import RequestError
from bcomplex32.evidence.setup.arrays import read_data
from bcomplex32.report.parameters import Parameters

pytestmark = pytest.mark.any_version

Z = np.array([[1 + 2j, 3 - 4j], [-5j, 8], [96 + 7j, -1 - 1j]])  # exact in every dtype
CLASSES = {"float64": "double", "complex128": "double", "float32": "single", "complex64": "single"}


def records(z, names, dtype="f4"):
    return np.rec.fromarrays([z.real, z.imag], [(name, dtype) for name in names])


def save_v73(path, variables):
    """As MATLAB lays it out: a header in a user block, reversed axes, and each array's class."""

    def write(group, name, value):
        if isinstance(value, dict):
            inner = group.create_group(name)
            inner.attrs["MATLAB_class"] = np.bytes_("struct")
            return [write(inner, *item) for item in value.items()]
        if isinstance(value, str):
            kind, value = "char", np.uint16([[*map(ord, value)]])
        else:
            kind = CLASSES.get(value.dtype.name, value.dtype.name)
        if np.iscomplexobj(value):
            value = records(value, ["real", "imag"], value.real.dtype)
        group.create_dataset(name, data=value.T, compression="gzip")
        group[name].attrs["MATLAB_class"] = np.bytes_(kind)

    with h5py.File(path, "w", userblock_size=512) as file:
        file["#refs#/a"] = np.zeros(2, np.uint64)
        for item in variables.items():
            write(file, *item)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def save_hdf5(path, variables):
    with h5py.File(path, "w") as file:
        file.update(variables)


WRITERS = {
    "v4": lambda path, variables: scipy.io.savemat(path, variables, False, "4"),
    "v6": lambda path, variables: scipy.io.savemat(path, variables, False),
    "v7": lambda path, variables: scipy.io.savemat(path, variables, False, do_compression=True),
    "v7.3": save_v73,
    "hdf5": save_hdf5,
}
every_writer = pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "données à moi.bin"  # the suffix tells nothing


@every_writer
def test_arrays_come_back_in_the_shapes_that_were_saved(path, write):
    arrays = {"z": Z, "single": Z.T.astype(np.complex64), "real": Z.real}
    write(path, arrays | {"note": "text", "w_real": Z.real, "w_imag": Z.imag})
    loaded = bc.load(path)
    assert set(loaded) == {*arrays, "w"}
    for name, array in (arrays | {"w": Z}).items():
        np.testing.assert_array_equal(loaded[name].numpy(), array.astype("F"), strict=True)


@every_writer
def test_only_a_real_last_axis_of_two_is_ambiguous(path, write):
    write(path, {"z": Z, "iq": np.stack([Z.real.ravel(), Z.imag.ravel()], -1)})
    np.testing.assert_array_equal(bc.load(path, "z")["z"].numpy(), Z)
    with pytest.raises(DataError, match="last_axis=complex"):
        bc.load(path, "iq")
    woven = bc.load(path, "iq", last_axis="complex", max_elements=6)["iq"]
    np.testing.assert_array_equal(woven.numpy(), Z.ravel())


@every_writer
def test_the_report_and_the_audit_read_it(path, write):
    write(path, {"signal": Z, "filter": -Z})
    workload = Parameters.parse(data=path).workload()
    np.testing.assert_array_equal([workload.signal, workload.filter], [Z, -Z])
    np.testing.assert_array_equal(inputs_for([lambda filter: 0], path, (), 0)["filter"], -Z)


@every_writer
def test_the_limit_holds_before_anything_large_is_allocated(path, write):
    write(path, {"small": Z, "large": np.zeros((2**10, 2**10))})
    tracemalloc.start()
    try:
        with pytest.raises(DataError, match="1,048,576 elements, but the limit is 100"):
            read_arrays(path, max_elements=100)
        assert list(read_arrays(path, lambda _: ["small"], max_elements=100)) == ["small"]
        assert tracemalloc.get_traced_memory()[1] < 2**25  # SciPy unpacks 128 KiB at a time
    finally:
        tracemalloc.stop()


@every_writer
def test_a_file_that_is_cut_off_is_called_damaged(path, write):
    write(path, {"z": Z})
    whole = path.read_bytes()
    for length in range(0, len(whole) - 1, len(whole) // 40):
        path.write_bytes(whole[:length])
        with pytest.raises(DataError, match=r"not a whole|damaged") as refusal:
            read_arrays(path)
        assert FORMATS in str(refusal.value) and "\n" not in str(refusal.value)


@every_writer
def test_a_lone_array_is_the_reports_signal(path, write):
    write(path, {"echo": Z})
    np.testing.assert_array_equal(Parameters.parse(data=path).workload().signal, Z)


@every_writer
def test_a_matlab_scalar_is_a_setting_of_the_audit(path, write):
    write(path, {"z": Z, "gain": np.full((1, 1), 0.5), "n": np.int32([[3]]), "c": Z[:1, :1]})
    arrays = inputs_for([lambda z, gain, n, c: 0], path, (), 0)
    shape = (1, 1) if write is save_hdf5 else ()
    assert [array.shape for array in arrays.values()] == [Z.shape, shape, shape, (1, 1)]
    assert bc.load(path, "gain")["gain"].shape == (1, 1)


@pytest.mark.parametrize("trick", ["a false shape", "a second variable of its name"])
def test_a_small_matlab_file_cannot_get_round_the_limit(path, trick):
    WRITERS["v6"](path, {"z": np.ones((1, 3))})
    start, small = path.read_bytes()[:128], path.read_bytes()[128:]
    if trick == "a false shape":
        body = small[8:-32] + struct.pack("<II", 9, 2**26) + bytes(2**26)
        packed = zlib.compress(struct.pack("<II", 14, len(body)) + body)
        path.write_bytes(start + struct.pack("<II", 15, len(packed)) + packed)
    else:
        WRITERS["v7"](path, {"z": np.zeros((2**10, 2**10))})
        path.write_bytes(path.read_bytes() + small)
    with pytest.raises(DataError, match=r"more data than its shape|the limit is 100"):
        read_arrays(path, max_elements=100)


def test_an_hdf5_name_need_not_be_utf8(path):
    save_hdf5(path, {b"\xb5V": Z, "z": Z})
    assert set(bc.load(path)) == {"\\xb5V", "z"}


def test_a_quiet_unsigned_capture_is_not_taken_for_text(path):
    path.write_bytes(bytes([126, 125, 126, 124, 127, 128, 130, 127] * 100))
    with pytest.raises(DataError, match="set sample_type"):
        read_arrays(path)


def test_what_else_a_matlab_workspace_holds_is_passed_over(path):
    others = {"s": {"x": Z}, "c": np.array([Z, "a"], object), "sparse": scipy.sparse.eye(3)}
    others["mask"] = scipy.sparse.eye(3, dtype=bool)
    scipy.io.savemat(path, {"z": Z, **others}, False)
    # A string or a table is an element of class 17, which has three names and no shape.
    names = b"".join(struct.pack("<HH4s", 1, 4, name) for name in (b"text", b"MCOS", b"name"))
    with path.open("ab") as file:
        file.write(struct.pack("<6I", 14, 16 + len(names), 6, 8, 17, 0) + names)
    assert list(bc.load(path)) == ["z"]
    with pytest.raises(DataError, match=r"s is of MATLAB's class struct: .*-struct"):
        bc.load(path, "s")
    scipy.io.savemat(path, others, False)
    with pytest.raises(DataError, match="no array of numbers; s is of"):
        bc.load(path)


def test_a_struct_of_version_73_is_a_group(path):
    save_v73(path, {"scan": {"k": Z[None], "coil": "head"}})
    assert {name: z.shape for name, z in bc.load(path).items()} == {"scan/k": (1, 3, 2)}
    assert list(bc.load(path, group="scan")) == ["k"]


@pytest.mark.parametrize(
    "stored",
    [
        Z.astype(">c8"),
        records(Z, ["real", "imag"], ">f8"),
        records(Z, ["Re", "Im"], "f2"),
        records(Z, ["I", "Q"], "i2"),
        records(1j * Z.conj(), ["i", "r"]),
        records(1j * Z.conj(), ["imag", "real"]),
    ],
    ids=lambda stored: str(stored.dtype.names),
)
def test_hdf5s_ways_to_hold_a_complex_number(path, stored):
    save_hdf5(path, {"run/1/z": stored, "z": h5py.SoftLink("run/1/z")})
    loaded = bc.load(path)
    assert set(loaded) == {"run/1/z", "z"}
    np.testing.assert_array_equal([z.numpy() for z in loaded.values()], [Z, Z])


def test_two_fields_of_other_names_are_ambiguous(path):
    save_hdf5(path, {"z": records(Z, ["time", "value"])})
    with pytest.raises(DataError, match="last_axis=complex"):
        bc.load(path)
    np.testing.assert_array_equal(bc.load(path, last_axis="complex")["z"].numpy(), Z)


def test_data_finds_names_in_groups_and_asks_if_there_are_several(path):
    save_hdf5(path, {"a/signal": Z, "b/filter": -Z})
    np.testing.assert_array_equal(Parameters.parse(data=path).workload().filter, -Z)
    save_hdf5(path, {"a/x": Z, "b/x": -Z})
    with pytest.raises(RequestError, match="::group=a"):
        inputs_for([lambda x: 0], path, (), 0)
    np.testing.assert_array_equal(inputs_for([lambda x: 0], f"{path}::group=/b", (), 0)["x"], -Z)


def test_a_type_that_numpy_lacks_stops_no_other_dataset(path):
    save_hdf5(path, {"k": Z})
    with h5py.File(path, "a") as file:
        narrow = h5py.h5t.STD_I32LE.copy()
        narrow.set_size(3)
        for name, kind in {b"24 bits": narrow, b"time": h5py.h5t.UNIX_D32LE}.items():
            h5py.h5d.create(file.id, name, kind, h5py.h5s.create_simple((4,)))
    np.testing.assert_array_equal(bc.load(path, ["k"])["k"].numpy(), Z)
    assert list(bc.load(path)) == ["k"]
    with pytest.raises(DataError, match="24 bits has a type that NumPy lacks"):
        bc.load(path, ["24 bits"])


def save_npz(path, variables):
    with path.open("wb") as file:
        np.savez(file, **variables)


@pytest.mark.parametrize("kind", ["npz", "v6", "v7", "v7.3", "hdf5"])
def test_a_damaged_entry_stops_only_a_read_that_includes_it(path, kind):
    (WRITERS | {"npz": save_npz})[kind](path, {"bad": Z, "good": Z})
    content = bytearray(path.read_bytes())
    if kind in ("v7.3", "hdf5"):
        with h5py.File(path) as file:
            place = h5py.h5o.get_info(file["bad"].id).addr + file.userblock_size
    else:
        place = content.index(b"\x93NUMPY") if kind == "npz" else 136
    content[place : place + 24] = b"\xff" * 24
    path.write_bytes(content)
    np.testing.assert_array_equal(bc.load(path, ["good"])["good"].numpy(), Z)
    with pytest.raises(DataError, match=r"(bad|variable 1) cannot be read: not a whole"):
        bc.load(path)


@pytest.mark.parametrize("link", [lambda file: file["run1"], lambda _: h5py.SoftLink("./run1")])
def test_a_linked_group_has_its_arrays_under_both_names(path, link):
    with h5py.File(path, "w") as file:
        file["run1/k"], file["notes/k"] = Z, "text"
        file["latest"], file["run1/up"] = link(file), h5py.SoftLink("/")
        file["loop"], file["lost"] = h5py.SoftLink("loop"), h5py.SoftLink("run1/k/x")
    assert set(bc.load(path)) == {"latest/k", "run1/k"}
    np.testing.assert_array_equal(bc.load(path, group="latest")["k"].numpy(), Z)
    np.testing.assert_array_equal(Parameters.parse(data=path).workload().signal, Z)
    for name in "loop", "lost":
        with pytest.raises(DataError, match="leads to nothing"):
            bc.load(path, name)


def test_links_cannot_give_a_small_file_endless_names(path, monkeypatch):
    monkeypatch.setattr("bcomplex32._files.hdf5_format._MAX_REPEATED_NAMES", 100)
    with h5py.File(path, "w") as file:
        file["40/k"] = Z
        for level in reversed(range(40)):
            file[f"{level}/a"] = file[f"{level}/b"] = file[str(level + 1)]
    assert list(bc.load(path, ["40/k"])) == ["40/k"]


def test_a_virtual_dataset_is_read_if_all_its_sources_are_in_the_file(path, tmp_path):
    save_hdf5(tmp_path / "other.h5", {"z": Z})
    with h5py.File(path, "w") as file:
        file["top"], file["bottom"] = Z, -Z
        file["far"] = h5py.ExternalLink(str(tmp_path / "other.h5"), "z")
        for name, second in {
            "whole": "bottom",
            "mixed": "far",
            "gap": "no",
            "loop": "loop",
        }.items():
            layout = h5py.VirtualLayout((2, *Z.shape), Z.dtype)
            layout[0], layout[1] = (h5py.VirtualSource(".", x, Z.shape) for x in ("top", second))
            file.create_virtual_dataset(name, layout)
    np.testing.assert_array_equal(bc.load(path, "whole")["whole"].numpy(), [Z, -Z])
    for name, cause in {"mixed": "another file", "gap": "nothing", "loop": "cannot be"}.items():
        with pytest.raises(DataError, match=cause):
            bc.load(path, name)


def test_hdf5_never_leads_to_another_file(path, tmp_path):
    other = tmp_path / "other.h5"
    save_hdf5(other, {"group/z": Z})
    with h5py.File(path, "w") as file:
        file["own"], file["external"] = Z, h5py.ExternalLink(str(other), "group/z")
        file["folder"] = h5py.ExternalLink(str(other), "group")
        file["soft"] = h5py.SoftLink("/folder/z")
        file.create_dataset("stored", (4,), "f4", external=[(str(other), 0, 16)])
        layout = h5py.VirtualLayout(Z.shape, Z.dtype)
        layout[:] = h5py.VirtualSource(str(other), "group/z", Z.shape)
        file.create_virtual_dataset("virtual", layout)
    assert list(bc.load(path)) == ["own"]
    for name in "external", "stored", "virtual", "soft", "folder/z":
        with pytest.raises(DataError, match=r"another file|no array named"):
            bc.load(path, name)


@pytest.mark.parametrize(
    "options",
    [
        {"shape": (2**20, 2**20), "dtype": "c8", "chunks": (1, 8)},
        {"shape": (1,), "dtype": "c8", "maxshape": (None,), "chunks": (2**28,)},
        {"shape": (2**10,), "dtype": np.dtype(("f4", 2**10))},
    ],
    ids=["shape", "chunk", "array dtype"],
)
def test_a_small_hdf5_file_cannot_ask_for_much_memory(path, options):
    with h5py.File(path, "w") as file:
        file.create_dataset("z", **options)
    with pytest.raises(DataError, match="the limit is 65,536"):
        bc.load(path, max_elements=2**16)


@pytest.mark.parametrize(
    ("sample_type", "zero"), [("float32", 0), ("int16", 0), ("int8", 0), ("uint8", 127.5)]
)
def test_raw_iq(path, sample_type, zero):
    np.array([125, 2, 3, 100, 0, 127], sample_type).tofile(path)
    expected = np.array([125 + 2j, 3 + 100j, 127j]) - zero * (1 + 1j)
    (loaded,) = bc.load(path, sample_type=sample_type).values()
    np.testing.assert_array_equal(loaded.numpy(), expected.astype("F"), strict=True)
    workload = Parameters.parse(data=f"{path}::sample_type={sample_type}").workload()
    np.testing.assert_array_equal(workload.signal, expected)
    assert workload.filter.shape == (3,) and "seed 0" in workload.note
    with pytest.raises(DataError, match="3 elements, but the limit is 2"):
        bc.load(path, sample_type=sample_type, max_elements=2)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(DataError, match="cut off, or has another sample_type"):
        bc.load(path, sample_type=sample_type)


@pytest.mark.parametrize("start", [b"", b"\x80\x02", b"\x80\x04", bytes(600)])
def test_raw_iq_without_its_sample_type_is_told_the_option(path, start):
    path.write_bytes(start + Z.astype("F").tobytes())
    with pytest.raises(RequestError, match=r"float32, int16, int8, uint8.*::sample_type=float32"):
        read_data(path, list, 100)


def test_other_formats_are_named_and_never_taken_for_samples(path):
    sound, archive, tar = io.BytesIO(), io.BytesIO(), io.BytesIO()
    with wave.open(sound, "wb") as file:
        file.setparams((2, 2, 8000, 0, "NONE", ""))
    with zipfile.ZipFile(archive, "w") as file:
        file.writestr("data.pkl", b"")
    with tarfile.open(fileobj=tar, mode="w") as file:
        file.addfile(tarfile.TarInfo("a.sigmf-data"))
    files = {"WAV": sound.getvalue(), "gzip": gzip.compress(b"0"), "tar": tar.getvalue()}
    for cause, content in (files | {"zip": archive.getvalue(), "text": b"1,2\n3,4\n"}).items():
        path.write_bytes(content)
        for sample_type in [None, "int8"] if cause in files else [None]:
            with pytest.raises(DataError, match=f"it is .*{cause}.*{FORMATS}"):
                bc.load(path, sample_type=sample_type)
    save_hdf5(path, {"z": Z})
    with pytest.raises(DataError, match="leave sample_type out"):
        bc.load(path, sample_type="int8")
    with pytest.raises(DataError, match="must be one of"):
        bc.load(path, sample_type="complex64")
