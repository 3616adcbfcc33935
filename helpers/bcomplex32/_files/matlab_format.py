"""MATLAB's `.mat` files: versions 4 to 7 through SciPy, and 7.3, which is HDF5, through h5py."""

import contextlib
import io
import math
import struct
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import scipy.io

from .entries import DataError, Entry, damage_reported, joined_dtype, passed_over, refused

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_DTYPES = {"double": "float64", "single": "float32", "logical": "bool"} | {x: x for x in _INTEGERS}
_REMEDIES = {"struct": "save its fields with -struct, or use -v7.3", "sparse": "save full() of it"}
_HEADER_BYTES = 2**16  # more than any name and shape take
# Of versions 5 to 7: a variable's type if zlib packed it, two of its classes, and one of its flags.
_COMPRESSED, _SPARSE, _OBJECT, _COMPLEX = 15, 5, 17, 0x800


class _Variable(NamedTuple):
    """Where one lies. SciPy gets each as a file of its own, so that no other can stop it."""

    file: IO[bytes]
    header: bytes  # of the whole file; version 4 has none
    start: int
    end: int
    is_packed: bool

    def alone(self, limit: int) -> bytes:
        """The header, and at most `limit` bytes of the variable, unpacked."""
        self.file.seek(self.start + 8 * self.is_packed)
        data = self.file.read(min(self.end - self.file.tell(), 2 * limit))
        unpacked = zlib.decompressobj().decompress(data, limit) if self.is_packed else data[:limit]
        return self.header + unpacked


@contextlib.contextmanager
def open_mat(path: Path) -> Iterator[dict[str, Entry]]:
    """The variables of a file of version 4 to 7."""
    with path.open("rb") as file:
        with _damage_reported():
            variables = list(_variables(file, path.stat().st_size))
        entries: dict[str, Entry] = {}
        for number, variable in enumerate(variables, start=1):
            try:
                with _damage_reported():
                    name, entry = _describe(variable)
            except DataError as error:
                name, entry = f"variable {number}", refused(f"cannot be read: {error}")
            entries.setdefault(name, entry)
        yield {name: entry for name, entry in entries.items() if not name.startswith("__")}


@contextlib.contextmanager
def open_mat73(path: Path) -> Iterator[dict[str, Entry]]:
    """The variables of a file of version 7.3. A struct's field is named `struct/field`."""
    from . import hdf5_format

    def describe(dataset: Any) -> Entry:
        kind = np.bytes_(dataset.attrs.get("MATLAB_class", b"double")).decode()
        if "MATLAB_sparse" in dataset.parent.attrs:
            return _other("sparse")
        if kind not in _DTYPES:
            return _other(kind)
        if dataset.attrs.get("MATLAB_empty"):  # its data is its shape
            return passed_over("is empty")
        stored = hdf5_format.describe(dataset)
        dtype = np.dtype(bool) if kind == "logical" else stored.dtype
        # MATLAB is column-major, so HDF5 has its axes in reverse.
        return stored._replace(
            shape=stored.shape[::-1],
            dtype=dtype,
            is_scalar=stored.shape == (1, 1),
            read=lambda: stored.read().T.astype(dtype, copy=False),
        )

    with hdf5_format.open_hdf5(path, describe, "MATLAB 7.3") as entries:
        yield {name: entry for name, entry in entries.items() if not name.startswith("#")}


def _variables(file: IO[bytes], size: int) -> Iterator[_Variable]:
    header = file.read(128 if scipy.io.matlab.matfile_version(file)[0] else 0)
    start = len(header)
    while start != size:
        file.seek(start)
        if header:
            kind, length = _integers(header, file.read(8))
            end = start + 8 + length
        else:
            kind, rows, columns, is_complex, name_length = _integers(header, file.read(20))
            item = (8, 4, 4, 2, 2, 1)[kind // 10 % 10] * (2 if is_complex else 1)
            end = start + 20 + name_length + rows * columns * item
        if end > size:
            raise EOFError("its last variable is cut off")
        yield _Variable(file, header, start, end, bool(header) and kind == _COMPRESSED)
        start = end


def _integers(header: bytes, data: bytes) -> tuple[int, ...]:
    """In the file's byte order. Version 4 shows that only by the small number that comes first."""
    is_little = header.endswith(b"IM") if header else data[2:4] == bytes(2)
    return struct.unpack(f"{'<' if is_little else '>'}{len(data) // 4}I", data)


def _describe(variable: _Variable) -> tuple[str, Entry]:
    start = variable.alone(_HEADER_BYTES)
    if variable.header:
        (flags,) = _integers(variable.header, start[144:148])
    else:
        flags = _COMPLEX * _integers(b"", start[:20])[3]
    if flags & 0xFF == _OBJECT:  # a string or a table, for which SciPy has neither name nor shape
        return "__object", _other("object")
    ((name, shape, kind),) = scipy.io.whosmat(io.BytesIO(start))
    if flags & 0xFF == _SPARSE or kind not in _DTYPES:
        return name, _other("sparse" if kind == "logical" else kind)
    dtype = joined_dtype(np.dtype(_DTYPES[kind])) if flags & _COMPLEX else np.dtype(_DTYPES[kind])

    def read() -> np.ndarray:
        # The limits go by a variable's shape, but SciPy would unpack all its data first.
        limit = 16 * math.prod(shape) + _HEADER_BYTES
        with _damage_reported():
            if len(data := variable.alone(limit)) == len(variable.header) + limit:
                raise ValueError(f"{name} holds more data than its shape {shape} has room for")
            # MATLAB stores whole numbers in a narrower type.
            return scipy.io.loadmat(io.BytesIO(data))[name].astype(dtype, copy=False)

    return name, Entry(shape, dtype, read, is_scalar=shape == (1, 1))


def _other(kind: str) -> Entry:
    return passed_over(
        f"is of MATLAB's class {kind}: {_REMEDIES.get(kind, 'save a numeric array')}"
    )


@contextlib.contextmanager
def _damage_reported() -> Iterator[None]:
    with damage_reported("MATLAB"), warnings.catch_warnings():
        # SciPy only warns of a variable that it cannot read, or of a number format that it lacks.
        warnings.filterwarnings("error", "Unreadable|We do not support")
        yield
