"""Reads the user's signal and filter from an `.npz` file."""

import math
import zipfile
import zlib
from pathlib import Path
from typing import IO

import numpy as np

from .records import RequestError

MAX_ELEMENTS = 2**24
MAX_AXES = 8


def require_usable_shape(shape: tuple[int, ...], what: str) -> None:
    """Refuses a shape that is empty or past the limits."""
    if any(length < 1 for length in shape):
        raise RequestError(f"{what} {shape} is empty: every axis needs a length of at least 1")
    if len(shape) > MAX_AXES:
        raise RequestError(f"{what} {shape} has {len(shape)} axes, but the limit is {MAX_AXES}")
    if math.prod(shape) > MAX_ELEMENTS:
        raise RequestError(
            f"{what} {shape} has {math.prod(shape):,} elements, but the limit is {MAX_ELEMENTS:,}"
        )


def read_signal_and_filter(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The file's two finite complex arrays, of one shape. Never unpickles."""
    try:
        with zipfile.ZipFile(path) as archive:
            signal, filter_ = (_read(archive, key) for key in ("signal", "filter"))
        if signal.shape != filter_.shape:
            raise RequestError(
                f"signal has shape {signal.shape}, but filter has shape {filter_.shape}: "
                "make them equal, with numpy.broadcast_to if need be"
            )
    except RequestError as error:
        reason = str(error)
    except OSError as error:
        reason = f"cannot be read: {error.strerror or error}"
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError) as error:
        reason = f"not a whole .npz file ({error}): write it again with numpy.savez"
    else:
        return np.atleast_1d(signal), np.atleast_1d(filter_)
    raise RequestError(f"data {str(path)!r}: {reason}")


def _read(archive: zipfile.ZipFile, key: str) -> np.ndarray:
    keys = [name.removesuffix(".npy") for name in archive.namelist()]
    if f"{key}.npy" not in archive.namelist():
        raise RequestError(f"no array named {key!r} among {keys}: it needs 'signal' and 'filter'")
    with archive.open(f"{key}.npy") as stream:
        _check_header(stream, key)
        stream.seek(0)
        array = np.lib.format.read_array(stream, allow_pickle=False)
    if spoilt := array.size - np.count_nonzero(np.isfinite(array)):
        raise RequestError(f"{key} holds NaN or infinity in {spoilt:,} of {array.size:,} values")
    return array


def _check_header(stream: IO[bytes], key: str) -> None:
    """Refuses from the header, before any memory is allocated."""
    if np.lib.format.read_magic(stream) == (1, 0):
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    else:
        shape, _, dtype = np.lib.format.read_array_header_2_0(stream)
    if dtype.hasobject:
        raise RequestError(f"{key} is pickled, and is never loaded: save it as complex64")
    if dtype.kind != "c":
        raise RequestError(f"{key} is {dtype.name}, not complex: save it as complex64")
    require_usable_shape(shape, f"{key}'s shape")
