"""The one reader of data files. It checks names, dtypes and sizes before it reads any data."""

import collections
import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path

import ml_dtypes
import numpy as np

from .entries import DataError, Entry, is_complex, joined, missing, refused
from .formats import open_file

FORMAT_KEY = "__bcomplex32_format__"
FORMAT_VERSION = 1
MAX_ELEMENTS = 2**28
# All the arrays of one read may hold this many times the limit for one.
TOTAL_FACTOR = 4


def read_arrays(
    path: str | os.PathLike[str],
    choose: Callable[[list[str]], Sequence[str]] = list,
    *,
    last_axis: str | None = None,
    plane_keys: str | None = None,
    max_elements: int = MAX_ELEMENTS,
    sample_type: str | None = None,
    group: str | None = None,
    as_inputs: bool = False,
    optional: Sequence[str] = (),
) -> dict[str, np.ndarray]:
    """A file's arrays by name, with their values unchanged, in native byte order and C order.

    `choose` picks the names to read from those of the numeric arrays. A `.npy` or raw file offers
    its own stem. `as_inputs` offers `a/b/x` as `x` if that is unambiguous, and gives a real MATLAB
    scalar the shape `()`. An entry whose name is in `optional` is refused if it holds no numbers,
    and not skipped. `bc.load` explains the other options.
    """
    if plane_keys not in (None, "join", "separate"):
        raise DataError(f"plane_keys must be join or separate, not {plane_keys!r}")
    with open_file(Path(path), sample_type) as everything:
        from_save = _take_format(everything)
        stored = _in_group(everything, group)
        stored = _shortened(stored) if as_inputs else stored
        is_separate = from_save or plane_keys == "separate"
        entries = stored if is_separate else _planes_joined(stored, plane_keys)
        # People save notes and dates beside their arrays.
        offered = [name for name, entry in entries.items() if entry.is_offered]
        if not (offered or from_save):
            reasons = [f"{name} {entry.refusal}" for name, entry in entries.items()]
            raise DataError("; ".join(["it holds no array of numbers", *reasons[:3]]))
        for name in sorted(stored.keys() & optional):
            _readable(name, stored[name])
        names, known = choose(offered), stored | entries
        chosen = {name: _readable(name, known[name]) for name in names if name in known}
        if from_save:
            chosen = {name: _as_bfloat16(name, entry) for name, entry in chosen.items()}
        for name in _interleaved_names(chosen, "complex" if from_save else last_axis):
            chosen[name] = _last_axis_joined(chosen[name])
        _check_sizes(chosen, max_elements)
        if absent := [name for name in names if name not in chosen]:
            raise missing(absent[0], list(entries))

        arrays = {name: _native(entry.read()) for name, entry in chosen.items()}
        for name, entry in chosen.items():
            if as_inputs and entry.is_scalar and not is_complex(entry):
                arrays[name] = arrays[name].reshape(())
        return arrays


def _in_group(entries: dict[str, Entry], group: str | None) -> dict[str, Entry]:
    """The entries below a group or a struct, named from there."""
    prefix = f"{group.strip('/')}/".lstrip("/") if group else ""
    inside = {k.removeprefix(prefix): entry for k, entry in entries.items() if k.startswith(prefix)}
    if prefix and not inside:
        raise DataError(f"no group named {group!r} holds any of {list(entries)}")
    return inside


def _shortened(entries: dict[str, Entry]) -> dict[str, Entry]:
    """Drops the groups from each name that leads to one array, perhaps through several links."""
    holders = collections.defaultdict(list)
    for key in entries:
        holders[key.rpartition("/")[2]].append(key)
    short: dict[str, Entry] = {}
    for name, keys in holders.items():
        keys = [key for key in keys if entries[key].is_offered] or keys
        is_one = len({id(entries[key]) for key in keys}) == 1
        short |= {name if is_one else key: entries[key] for key in keys}
    return short


def _take_format(entries: dict[str, Entry]) -> bool:
    """Whether `bc.save` wrote the file."""
    if FORMAT_KEY not in entries:
        return False
    version = _readable(FORMAT_KEY, entries.pop(FORMAT_KEY))
    if version.shape != () or version.read() != FORMAT_VERSION:
        raise DataError(f"it is not in format {FORMAT_VERSION} of bc.save: upgrade bcomplex32")
    return True


def _readable(name: str, entry: Entry) -> Entry:
    if entry.refusal:
        raise DataError(f"{name} {entry.refusal}", entry.refusal.option)
    return entry


def _planes_joined(stored: dict[str, Entry], plane_keys: str | None) -> dict[str, Entry]:
    """The entries with `x` in place of each `x_real` and `x_imag`."""
    entries = {}
    for key, entry in stored.items():
        stem = key[:-5] if key.endswith(("_real", "_imag")) else key
        real, imag = stored.get(f"{stem}_real"), stored.get(f"{stem}_imag")
        if not (real and imag):
            entries[key] = entry
        elif stem in stored and plane_keys is None:
            entries[stem] = refused(
                f"is there beside {stem}_real and {stem}_imag: set plane_keys=join to take the two "
                "planes, or plane_keys=separate to keep all three apart",
                "plane_keys=join",
            )
        else:
            entries[stem] = _of_planes(real, imag)
    return entries


def _of_planes(real: Entry, imag: Entry) -> Entry:
    if refusal := real.refusal or imag.refusal:
        entry = refused(f"has a plane that {refusal}")
        return entry._replace(is_offered=real.is_offered or imag.is_offered)
    if real.shape != imag.shape or is_complex(real) or is_complex(imag):
        return refused(
            f"has parts of {real.dtype} {real.shape} and {imag.dtype} {imag.shape}, which are not "
            "two real planes of one shape: set plane_keys=separate",
            "plane_keys=separate",
        )
    chunk = max(real.chunk, imag.chunk)
    return Entry(real.shape, np.dtype(complex), lambda: joined(real.read(), imag.read()), chunk)


def _last_axis_joined(entry: Entry) -> Entry:
    def read() -> np.ndarray:
        parts = entry.read()
        return joined(parts[..., 0], parts[..., 1])

    return Entry(entry.shape[:-1], np.dtype(complex), read, entry.chunk)


def _interleaved_names(chosen: dict[str, Entry], last_axis: str | None) -> set[str]:
    """The names whose last axis holds a real and an imaginary part."""
    candidates = [name for name, x in chosen.items() if x.shape[-1:] == (2,) and not is_complex(x)]
    if last_axis is None:
        # If the file has a complex array in another form, a last axis of 2 is taken to be real.
        if candidates and not any(map(is_complex, chosen.values())):
            raise DataError(
                f"{candidates[0]} is real with a last axis of 2, which may hold real and imaginary "
                "parts: set last_axis=complex if it does, or last_axis=real",
                "last_axis=complex",
            )
        return set()
    named = {"complex": candidates, "real": []}.get(last_axis, last_axis.split(","))
    if wrong := [name for name in named if name not in candidates]:
        raise DataError(
            f"last_axis must be complex, real or names among {candidates}, which are real with a "
            f"last axis of 2, but it has {wrong[0]!r}"
        )
    return set(named)


def _check_sizes(chosen: dict[str, Entry], limit: int) -> None:
    total = 0
    for name, entry in chosen.items():
        total += math.prod(entry.shape)
        count = max(math.prod(entry.shape), entry.chunk // 2)  # a chunk may hold two parts
        if count > limit or total > TOTAL_FACTOR * limit:
            raise DataError(
                f"{name} has {count:,} elements, but the limit is {limit:,} for one array and "
                f"{TOTAL_FACTOR} times that for all: use less data, or raise max_elements",
                f"max_elements={max(count, total // TOTAL_FACTOR + 1)}",
            )


def _native(array: np.ndarray) -> np.ndarray:
    return array.astype(array.dtype.newbyteorder("="), order="C", copy=False)


def _as_bfloat16(name: str, words: Entry) -> Entry:
    if words.dtype.type is not np.uint16 or words.shape[-1:] != (2,):
        raise DataError(f"{name} is not uint16 of shape [..., 2], as bc.save's format has it")
    return words._replace(read=lambda: _native(words.read()).view(ml_dtypes.bfloat16))
