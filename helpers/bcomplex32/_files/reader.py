"""The one reader of data files. It checks names, dtypes and sizes before it reads any data."""

import collections
import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path

import ml_dtypes
import numpy as np

from .entries import DataError, Entry, is_complex, joined, missing
from .formats import open_file

FORMAT_KEY = "__bcomplex32_format__"
FORMAT_VERSION = 1
MAX_ELEMENTS = 2**28
# All the arrays of one read may hold this many times the limit for one.
TOTAL_FACTOR = 4

_SUFFIXES = ("_real", "_imag")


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
        entries = _in_group(everything, group)
        entries = _shortened(entries) if as_inputs else entries
        offered = _offered(list(entries), "separate" if from_save else plane_keys)
        # People save notes and dates beside their arrays.
        numeric = [
            name
            for name, parts in offered.items()
            if any(_is_numeric(entries[key]) for key in parts)
        ]
        if not (numeric or from_save):
            reasons = [f"{key} {entry.passed_over}" for key, entry in entries.items()]
            raise DataError("; ".join(["it holds no array of numbers", *reasons[:3]]))
        for name in sorted(entries.keys() & optional):
            _of_numbers(name, entries[name])
        names, known = choose(numeric), {*offered, *entries}
        keys = {name: _keys_of(name, offered) for name in names if name in known}
        headers = {key: _of_numbers(key, entries[key]) for parts in keys.values() for key in parts}
        interleaved = set(keys) if from_save else _interleaved_names(keys, headers, last_axis)
        _check_sizes(keys, headers, interleaved, max_elements)
        if absent := [name for name in names if name not in keys]:
            raise missing(absent[0], list(offered))

        arrays = {}
        for name in keys:
            parts = [_native(headers[key].read()) for key in keys[name]]
            if from_save:
                parts = [_as_bfloat16(name, parts[0])]
            if name in interleaved:
                parts = [parts[0][..., 0], parts[0][..., 1]]
            arrays[name] = joined(*parts) if parts[1:] else parts[0]
            if as_inputs and entries[keys[name][0]].is_scalar and not is_complex(arrays[name]):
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
        keys = [key for key in keys if _is_numeric(entries[key])] or keys
        is_one = len({id(entries[key]) for key in keys}) == 1
        short |= {name if is_one else key: entries[key] for key in keys}
    return short


def _is_numeric(entry: Entry) -> bool:
    return entry.is_damaged or not entry.passed_over


def _take_format(entries: dict[str, Entry]) -> bool:
    """Whether `bc.save` wrote the file."""
    if FORMAT_KEY not in entries:
        return False
    version = _of_numbers(FORMAT_KEY, entries.pop(FORMAT_KEY))
    if version.shape != () or version.read() != FORMAT_VERSION:
        raise DataError(f"it is not in format {FORMAT_VERSION} of bc.save: upgrade bcomplex32")
    return True


def _offered(keys: list[str], plane_keys: str | None) -> dict[str, list[str]]:
    """Each name with the one key or the two that hold it. Three keys mean that it is unclear."""
    offered: dict[str, list[str]] = {}
    present = set(keys)
    for key in keys:
        stem = key[:-5] if key.endswith(_SUFFIXES) else key
        planes = [stem + suffix for suffix in _SUFFIXES]
        if plane_keys == "separate" or not present.issuperset(planes):
            offered[key] = [key]
        else:
            offered[stem] = planes + [stem] * (stem in present and plane_keys is None)
    return offered


def _keys_of(name: str, offered: dict[str, list[str]]) -> list[str]:
    keys = offered.get(name, [name])
    if len(keys) == 3:
        raise DataError(
            f"it holds {name} and also {keys[0]} and {keys[1]}: set plane_keys=join to take the "
            f"two planes, or plane_keys=separate to keep all three apart",
            "plane_keys=join",
        )
    return keys


def _of_numbers(key: str, entry: Entry) -> Entry:
    if entry.passed_over:
        raise DataError(f"{key} {entry.passed_over}")
    return entry


def _interleaved_names(
    keys: dict[str, list[str]], headers: dict[str, Entry], last_axis: str | None
) -> set[str]:
    """The names whose last axis holds a real and an imaginary part."""
    single = {name: headers[group[0]] for name, group in keys.items() if len(group) == 1}
    candidates = [name for name, h in single.items() if h.shape[-1:] == (2,) and not is_complex(h)]
    if last_axis is None:
        # If the file has a complex array in another form, a last axis of 2 is taken to be real.
        all_real = len(single) == len(keys) and not any(map(is_complex, single.values()))
        if candidates and all_real:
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


def _check_sizes(
    keys: dict[str, list[str]], headers: dict[str, Entry], interleaved: set[str], limit: int
) -> None:
    total = 0
    for name, group in keys.items():
        first, last = headers[group[0]], headers[group[-1]]
        if group[1:] and (first.shape != last.shape or is_complex(first) or is_complex(last)):
            raise DataError(
                f"{group[0]} ({first.dtype} {first.shape}) and {group[1]} ({last.dtype} "
                f"{last.shape}) are not two real planes of one shape: set plane_keys=separate",
                "plane_keys=separate",
            )
        count = math.prod(first.shape[:-1] if name in interleaved else first.shape)
        total += count
        count = max(count, first.chunk // 2, last.chunk // 2)  # a chunk may hold two parts
        if count > limit or total > TOTAL_FACTOR * limit:
            raise DataError(
                f"{name} has {count:,} elements, but the limit is {limit:,} for one array and "
                f"{TOTAL_FACTOR} times that for all: use less data, or raise max_elements",
                f"max_elements={max(count, total // TOTAL_FACTOR + 1)}",
            )


def _native(array: np.ndarray) -> np.ndarray:
    return array.astype(array.dtype.newbyteorder("="), order="C", copy=False)


def _as_bfloat16(name: str, words: np.ndarray) -> np.ndarray:
    if words.dtype != np.uint16 or words.shape[-1:] != (2,):
        raise DataError(f"{name} is not uint16 of shape [..., 2], as bc.save's format has it")
    return words.view(ml_dtypes.bfloat16)
