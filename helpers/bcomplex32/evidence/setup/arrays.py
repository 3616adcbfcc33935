"""Reads `--data`: a file, and after `::` the reader's options, as in `iq.npz::last_axis=complex`.

The options travel with the name so that the one parameter `data` carries them into any notebook.
"""

import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

from ..._files.entries import DataError, is_complex
from ..._files.reader import read_arrays
from ..records import RequestError

MAX_ELEMENTS = 2**24
MAX_AXES = 8
OPTIONS = ("last_axis", "plane_keys", "max_elements", "sample_type", "group")


def require_usable_shape(shape: tuple[int, ...], what: str, limit: int = MAX_ELEMENTS) -> None:
    """Refuses a shape that is empty or past the limits."""
    if any(length < 1 for length in shape):
        raise RequestError(f"{what} {shape} is empty: every axis needs a length of at least 1")
    if len(shape) > MAX_AXES:
        raise RequestError(f"{what} {shape} has {len(shape)} axes, but the limit is {MAX_AXES}")
    if math.prod(shape) > limit:
        raise RequestError(
            f"{what} {shape} has {math.prod(shape):,} elements, but the limit is {limit:,}"
        )


def read_data(
    data: str | os.PathLike[str],
    choose: Callable[[list[str]], Sequence[str]],
    limit: int,
    optional: Sequence[str] = (),
) -> dict[str, np.ndarray]:
    """The chosen arrays of the file, or a refusal that shows how to set the option it needs."""
    text = os.fspath(data)
    file, settings = _split(text)
    try:
        path, options = Path(file).expanduser(), _options(settings, limit)
        return read_arrays(path, choose, as_inputs=True, optional=optional, **options)
    except OSError as error:
        reason = f"cannot be read: {error.strerror or error}"
    except DataError as error:
        reason = f"{error}, as in {f'{text}::{error.option}'!r}" if error.option else str(error)
    raise RequestError(f"data {file!r}: {reason}")


def read_signal_and_filter(path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    """The file's two finite complex arrays, of one shape.

    A lone array is the signal, whatever its name, unless the file is a `.npz`.
    """
    file = Path(_split(os.fspath(path))[0])

    def choose(offered: list[str]) -> list[str]:
        is_lone = offered == [file.stem] or (len(offered) == 1 and file.suffix.lower() != ".npz")
        return offered if is_lone else ["signal", "filter"]

    arrays = read_data(path, choose, MAX_ELEMENTS)
    try:
        signal, *others = (np.atleast_1d(_usable(key, array)) for key, array in arrays.items())
        if others and signal.shape != others[0].shape:
            raise RequestError(
                f"signal has shape {signal.shape}, but filter has shape {others[0].shape}: "
                "make them equal, with numpy.broadcast_to if need be"
            )
    except RequestError as error:
        raise RequestError(f"data {str(path)!r}: {error}") from None
    return signal, others[0] if others else None


def _split(text: str) -> tuple[str, list[str]]:
    file, *settings = [text] if os.path.exists(text) else text.split("::")
    return file, settings


def _options(settings: list[str], limit: int) -> dict[str, Any]:
    options: dict[str, Any] = {"max_elements": limit}
    for setting in settings:
        name, _, value = setting.partition("=")
        is_count = name == "max_elements"
        if name not in OPTIONS or not value or (is_count and not value.isdecimal()):
            raise DataError(
                f"{setting!r} is no option: write last_axis=complex|real|NAMES, "
                "plane_keys=join|separate, max_elements=N, sample_type=float32|int16|int8|uint8 "
                "or group=NAME"
            )
        options[name] = int(value) if is_count else value
    return options


def _usable(key: str, array: np.ndarray) -> np.ndarray:
    if not is_complex(array):
        has_parts = array.shape[-1:] == (2,)
        remedy = (
            "add ::last_axis=complex to the file's name" if has_parts else "save it as complex64"
        )
        raise RequestError(f"{key} is {array.dtype.name}, not complex: {remedy}")
    require_usable_shape(array.shape, f"{key}'s shape", array.size)  # the reader judged the size
    if array.dtype == ml_dtypes.bcomplex32:
        array = array.astype(np.complex64)
    if spoilt := array.size - np.count_nonzero(np.isfinite(array)):
        raise RequestError(f"{key} holds NaN or infinity in {spoilt:,} of {array.size:,} values")
    return array
