"""NumPy's `.npy` and `.npz` files. Nothing is ever unpickled."""

import contextlib
import functools
import math
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

import ml_dtypes
import numpy as np

from .entries import FORMATS, DataError, Entry, damage_reported, passed_over, refused

# NumPy has no name for these dtypes, and writes them as raw bytes.
_RAW = {2: np.dtype(ml_dtypes.bfloat16), 4: np.dtype(ml_dtypes.bcomplex32)}


@contextlib.contextmanager
def open_npy(path: Path) -> Iterator[dict[str, Entry]]:
    """The file's one array, named after the file."""
    yield {path.stem: _entry(lambda: path.open("rb"), path.stat().st_size, ".npy")}


@contextlib.contextmanager
def open_npz(path: Path) -> Iterator[dict[str, Entry]]:
    """The archive's arrays by name."""
    with damage_reported(".npz"):
        archive = zipfile.ZipFile(path)
    with archive:
        entries = {}
        for info in (x for x in archive.infolist() if x.filename.lower().endswith(".npy")):
            try:
                entry = _entry(functools.partial(archive.open, info), info.file_size, ".npz")
            except DataError as error:
                entry = refused(f"cannot be read: {error}")
            entries[info.filename[:-4]] = entry
        if not entries:
            raise DataError(
                f"it is a zip archive with no NumPy array, as PyTorch and Excel write; {FORMATS}"
            )
        yield entries


def _entry(open_stream: Callable[[], IO[bytes]], file_size: int, suffix: str) -> Entry:
    with damage_reported(suffix), open_stream() as stream:
        if np.lib.format.read_magic(stream) == (1, 0):
            shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
        else:
            shape, _, dtype = np.lib.format.read_array_header_2_0(stream)
        available = file_size - stream.tell()
    if dtype.hasobject:
        return passed_over("is pickled, and is never loaded: save it as an array of numbers")
    if dtype.kind == "V" and dtype.names is None and dtype.itemsize in _RAW:
        dtype = _RAW[dtype.itemsize]
    elif dtype.kind not in "biufc":
        return passed_over(f"has dtype {dtype}, not one of numbers: save it as complex64")

    def read() -> np.ndarray:
        size = math.prod(shape) * dtype.itemsize
        with damage_reported(suffix), open_stream() as stream:
            if not 0 <= size <= available:
                raise EOFError(f"a header announces {size:,} bytes that are not there")
            return np.lib.format.read_array(stream, allow_pickle=False).view(dtype)

    return Entry(shape, dtype, read)
