"""What a file format hands to the reader: each array's description, before any of its data."""

import contextlib
from collections.abc import Callable, Iterator
from typing import NamedTuple, NoReturn

import ml_dtypes
import numpy as np

FORMATS = "the formats read are NumPy's .npy and .npz, MATLAB's .mat, HDF5 and raw IQ"


class DataError(ValueError):
    """A file cannot be read as asked. `option` is the one that would settle it, if any."""

    def __init__(self, message: str, option: str = "") -> None:
        super().__init__(message)
        self.option = option


def missing(name: str, offered: list[str], why: str = "") -> DataError:
    """The refusal of a name that is not offered, perhaps because it needs a group."""
    text = f"no array named {name!r} among {offered}{why}"
    if groups := [other.rpartition("/")[0] for other in offered if other.endswith(f"/{name}")]:
        return DataError(f"{text}: choose the group that holds it", f"group={groups[0]}")
    return DataError(text)


class Entry(NamedTuple):
    """One array of an open file."""

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[], np.ndarray]
    chunk: int = 0  # elements that are unpacked at once, which can be more than it has
    is_scalar: bool = False  # although its shape is (1, 1), as in MATLAB
    refusal: DataError | None = None  # why it cannot be read, in words that follow its name
    is_offered: bool = True  # it may be an array, so a read of all must not leave it out


def refused(reason: str, option: str = "") -> Entry:
    """An entry that is damaged or unclear. It stops only a read that includes it."""

    def read() -> NoReturn:
        raise DataError(reason, option)

    return Entry((), np.dtype(float), read, refusal=DataError(reason, option))


def passed_over(reason: str) -> Entry:
    """Something other than an array of numbers. It is an error only to ask for it by name."""
    return refused(reason)._replace(is_offered=False)


def is_complex(array: np.ndarray | Entry) -> bool:
    """Whether it is complex64, complex128 or `ml_dtypes.bcomplex32`."""
    return array.dtype.kind == "c" or array.dtype == ml_dtypes.bcomplex32


def joined(real: np.ndarray, imag: np.ndarray) -> np.ndarray:
    """The narrowest complex array that holds both exactly. Arithmetic would spoil infinities."""
    if real.dtype == imag.dtype == ml_dtypes.bfloat16:
        return np.ascontiguousarray(np.stack([real, imag], -1)).view(ml_dtypes.bcomplex32)[..., 0]
    array = np.empty(real.shape, joined_dtype(real.dtype, imag.dtype))
    array.real, array.imag = real, imag
    return array


def joined_dtype(*parts: np.dtype) -> np.dtype:
    """The dtype that `joined` gives, for parts other than bfloat16."""
    is_narrow = all(np.can_cast(part, np.float32) for part in parts)
    return np.dtype(np.complex64 if is_narrow else np.complex128)


@contextlib.contextmanager
def damage_reported(kind: str) -> Iterator[None]:
    """Turns a library's error, which on a damaged file can be of any type, into one line."""
    try:
        yield
    except (DataError, MemoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split()) or type(error).__name__
        raise DataError(f"not a whole {kind} file ({cause}): save it again; {FORMATS}") from None
