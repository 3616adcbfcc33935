"""Opens a file in the format that its first bytes tell, or as raw IQ, which has no header."""

import contextlib
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np

from . import numpy_format
from .entries import FORMATS, DataError, Entry

_HDF5 = b"\x89HDF\r\n\x1a\n"
# MATLAB 4 has no magic number. It starts with five integers in either byte order: a type, two
# lengths, 0 or 1, and a name's length.
_MATLAB_4 = rb"([\0-\x34]\0{3}.{8}[\0\1]\0{3}[\2-@]\0{3}|\0\0[\3\4].{9}\0{3}[\0\1]\0{3}[\2-@])\w+\0"
_READ = {
    "npy": rb"\x93NUMPY",
    "npz": rb"PK(\x03\x04|\x05\x06)",
    "MATLAB 7.3": rb"MATLAB 7\.3 MAT-file|[ -~]{4}.{120}\x00\x02IM",
    "MATLAB": rb"MATLAB 5\.0 MAT-file|[ -~]{4}.{120}(\x00\x01IM|\x01\x00MI)|" + _MATLAB_4,
    "HDF5": re.escape(_HDF5),
}
# A file that ends within one of these, as an empty one does, is cut off.
_BEGINNINGS = (b"\x93NUMPY", b"PK\x03\x04", _HDF5, b"MATLAB 5.0 MAT-file", b"MATLAB 7.3 MAT-file")
# Recordings also come in these. They are named, so that their headers are never taken for samples.
_OTHERS = {
    "a WAV or TDMS file": rb"(RIFF|RF64)....WAVE|TDSm",
    "compressed, as by gzip": rb"\x1f\x8b\x08|BZh.1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf",
    "a tar archive, such as SigMF's": rb".{257}ustar",
}
# Samples could begin like these by chance, so they count only if no sample type is given.
_DOUBTFUL = {
    "pickled, and is never loaded": rb"\x80([\x02\x03][c\](}X\x8a]|[\x04\x05]\x95....\0\0\0\0)",
    "text, such as CSV or JSON": rb"(\xef\xbb\xbf)?[\t\r\n -~]{4}[^\x00-\x08\x0e-\x1f\x7f]*\Z",
}

SAMPLE_TYPES = ("float32", "int16", "int8", "uint8")
# Unsigned samples, as from an RTL-SDR, swing around the middle of their range.
_UINT8_ZERO = 127.5


def open_file(path: Path, sample_type: str | None) -> AbstractContextManager[dict[str, Entry]]:
    """The file's arrays by name, for one `with` block."""
    if sample_type not in (None, *SAMPLE_TYPES):
        raise DataError(f"sample_type must be one of {SAMPLE_TYPES}, not {sample_type!r}")
    kind = _format_of(path, doubtful=not sample_type)
    if kind and kind not in _READ:
        raise DataError(f"it is {kind}; {FORMATS}")
    if sample_type and kind:
        raise DataError(f"its format is {kind}, not raw IQ: leave sample_type out")
    if sample_type:
        return _open_iq(path, sample_type)
    if kind in ("npy", "npz"):
        return (numpy_format.open_npy if kind == "npy" else numpy_format.open_npz)(path)
    # SciPy and h5py load only for their own files.
    if kind in ("MATLAB", "MATLAB 7.3"):
        from . import matlab_format

        return (matlab_format.open_mat if kind == "MATLAB" else matlab_format.open_mat73)(path)
    if kind == "HDF5":
        from . import hdf5_format

        return hdf5_format.open_hdf5(path)
    raise DataError(
        f"it has no known header, so it is damaged, of another format, or raw; {FORMATS}. "
        f"For raw IQ, set sample_type to one of {', '.join(SAMPLE_TYPES)}",
        "sample_type=float32",
    )


def _format_of(path: Path, doubtful: bool) -> str | None:
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise DataError("it is a pipe or a device: copy its data to a file")
    with path.open("rb") as file:
        start = file.read(512)
        if any(mark.startswith(start) for mark in _BEGINNINGS):
            suffix = path.suffix.lower() or "data"
            raise DataError(f"not a whole {suffix} file (it has {len(start)} bytes); {FORMATS}")
        if kind := _matching(_READ | _OTHERS, start):
            return kind
        for power in range(9, path.stat().st_size.bit_length()):
            file.seek(2**power)
            if file.read(8) == _HDF5:  # after a block of the user's own
                return "HDF5"
    return _matching(_DOUBTFUL, start) if doubtful else None


def _matching(marks: dict[str, bytes], start: bytes) -> str | None:
    return next((kind for kind, mark in marks.items() if re.match(mark, start, re.DOTALL)), None)


@contextlib.contextmanager
def _open_iq(path: Path, sample_type: str) -> Iterator[dict[str, Entry]]:
    """Little-endian I, Q, I, Q, ... as one unscaled complex vector, named after the file."""
    dtype = np.dtype(sample_type).newbyteorder("<")
    size = path.stat().st_size
    count, rest = divmod(size, 2 * dtype.itemsize)
    if rest:
        raise DataError(
            f"its {size:,} bytes are not a whole number of {sample_type} IQ samples, which take "
            f"{2 * dtype.itemsize} bytes each: it is cut off, or has another sample_type"
        )

    def read() -> np.ndarray:
        parts = np.fromfile(path, dtype, 2 * count).astype(np.float32, copy=False)
        if dtype.kind == "u":
            parts -= _UINT8_ZERO
        return parts.view(np.complex64)

    yield {path.stem: Entry((count,), np.dtype(np.complex64), read)}
