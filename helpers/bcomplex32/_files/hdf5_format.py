"""HDF5, through h5py. Nothing that leads to another file is followed."""

import collections
import contextlib
import functools
import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import h5py
import numpy as np

from .entries import DataError, Entry, damage_reported, joined, joined_dtype, passed_over, refused

# The names that programs give to the two fields of a complex number, in lower case.
_PARTS = re.compile(r"r,i|i,q|re(al)?(_?part)?,im(ag(inary)?)?(_?part)?|in_?phase,quadrature")
_ELSEWHERE = "has its data in another file, which is never opened: read that file, or copy it in"
# Links can form a loop, or give a small file any number of names.
_MAX_PATH_STEPS = 256
_MAX_REPEATED_NAMES = 2**15


class _NotHere(DataError):
    """A link that does not end in this file. The message follows its name."""


def describe(dataset: h5py.Dataset) -> Entry:
    """The entry of a dataset that lies in its own file."""
    try:
        dtype, fields = dataset.dtype, dataset.dtype.names or ()
    except (TypeError, ValueError) as error:
        return passed_over(f"has a type that NumPy lacks ({error}): save it as complex64")
    types = [dtype[field] for field in fields] or [dtype.base]
    if (
        dataset.shape is None
        or len(fields) not in (0, 2)
        or any(t.kind not in "biufc" for t in types)
    ):
        return passed_over(f"has dtype {dtype}, not one of numbers: save it as complex64")
    if unknown := [code for code in _filters(dataset) if not h5py.h5z.filter_avail(code)]:
        reason = f"is compressed with HDF5 filter {unknown[0]}: import hdf5plugin, or use gzip"
        return passed_over(reason)

    def read() -> np.ndarray:
        with damage_reported("HDF5"):
            return dataset[...]

    chunk = math.prod(dataset.chunks or [0]) * math.prod(dtype.shape)
    entry = Entry(dataset.shape + dtype.shape, dtype.base, read, chunk=chunk)
    return _of_two_fields(entry) if fields else entry


@contextlib.contextmanager
def open_hdf5(
    path: Path, describe: Callable[[h5py.Dataset], Entry] = describe, kind: str = "HDF5"
) -> Iterator[dict[str, Entry]]:
    """The file's datasets, each under every path that leads to it, as in `group/name`."""

    @functools.cache
    def entry_of(dataset: h5py.Dataset) -> Entry:
        sources = dataset.virtual_sources() if dataset.is_virtual else []
        if dataset.external or any(source.file_name != "." for source in sources):
            return passed_over(_ELSEWHERE)
        parts = [entry_of(_follow(dataset.file, x.dset_name.encode())) for x in sources]
        entry = next((part for part in parts if part.refusal), None) or describe(dataset)
        return entry._replace(chunk=max(x.chunk for x in (entry, *parts)))

    # From a file object HDF5 takes no lock, so it also reads what a notebook still has open.
    with path.open("rb") as stream, contextlib.ExitStack() as stack:
        with damage_reported(kind):
            root = stack.enter_context(h5py.File(stream, "r"))["/"]
            # The low-level names also cope with one that is not UTF-8.
            waiting = collections.deque(("", [root], key) for key in root.id)
        entries, listed, repeated = {}, set(), 0
        while waiting:
            prefix, groups, key = waiting.popleft()
            name = prefix + key.decode(errors="backslashreplace")
            try:
                with damage_reported(kind):
                    found = _follow(groups[-1], key)
                    if isinstance(found, h5py.Dataset):
                        entries[name] = entry_of(found)
                    elif isinstance(found, h5py.Group) and found not in groups:
                        repeated += len(found) if found in listed else 0
                        if found not in listed or repeated <= _MAX_REPEATED_NAMES:
                            waiting += [(f"{name}/", [*groups, found], key) for key in found.id]
                        listed.add(found)
            except _NotHere as reason:
                entries[name] = passed_over(str(reason))
            except DataError as error:
                entries[name] = refused(f"cannot be read: {error}")
        yield entries


def _follow(group: h5py.Group, path: bytes) -> h5py.HLObject:
    """One link at a time, because HDF5 would follow a soft link on through an external one."""
    found, keys = group, [path]
    for _ in range(_MAX_PATH_STEPS):
        if not keys:
            return found
        if b"/" in keys[0]:
            found = found.file["/"] if keys[0].startswith(b"/") else found
            keys[:1] = [key for key in keys[0].split(b"/") if key not in (b"", b".")]
        elif not isinstance(found, h5py.Group) or not found.id.links.exists(keys[0]):
            break
        elif (link := found.id.links.get_info(keys[0]).type) == h5py.h5l.TYPE_SOFT:
            keys[0] = found.id.links.get_val(keys[0]) + b"/"
        elif link == h5py.h5l.TYPE_HARD:
            found = found[keys.pop(0)]
        else:
            raise _NotHere(_ELSEWHERE)
    raise _NotHere("is a link that leads to nothing in this file")


def _of_two_fields(entry: Entry) -> Entry:
    """Complex if the fields' names say so. Otherwise they become a last axis of 2."""
    fields = list(entry.dtype.names or ())
    types = [entry.dtype[field] for field in fields]
    if any(t.kind == "c" for t in types):
        return passed_over(f"has dtype {entry.dtype}: save its fields apart")
    named = [order for order in (fields, fields[::-1]) if _PARTS.fullmatch(",".join(order).lower())]
    if named:
        dtype = joined_dtype(*types)
        return entry._replace(dtype=dtype, read=lambda: joined(*_fields(entry, named[0])))
    return entry._replace(
        shape=(*entry.shape, 2),
        dtype=np.result_type(*types),
        read=lambda: np.stack(_fields(entry, fields), -1),
    )


def _fields(entry: Entry, names: list[str]) -> list[np.ndarray]:
    records = entry.read()
    return [records[name] for name in names]


def _filters(dataset: h5py.Dataset) -> list[int]:
    settings = dataset.id.get_create_plist()
    return [settings.get_filter(place)[0] for place in range(settings.get_nfilters())]
