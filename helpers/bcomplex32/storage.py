"""Pairs in `.npz` files, bit for bit and without pickle.

Format 1: each Pair is a little-endian uint16 array of shape `[..., 2]` with the bits of its real
and imaginary parts, and the array `__bcomplex32_format__` holds the number 1.
"""

import os
import shutil
import uuid
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np

from .convert import checked_pair, from_interleaved
from .pair import Pair, plane_bits

FORMAT_KEY = "__bcomplex32_format__"
FORMAT_VERSION = 1


def save(path: str | os.PathLike[str], /, **pairs: Pair) -> None:
    """Writes the named Pairs to exactly `path`. A failed write leaves an existing file whole."""
    if FORMAT_KEY in pairs:
        raise ValueError(f"The name {FORMAT_KEY} is reserved for the format's version")
    arrays = {FORMAT_KEY: np.array(FORMAT_VERSION)}
    for name, z in pairs.items():
        bits = [plane_bits(plane) for plane in checked_pair(z, name)]
        arrays[name] = np.stack(bits, axis=-1).astype("<u2", copy=False)

    target = Path(path).resolve()  # write through a link, not over it
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save {path}: its folder does not exist")
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            # Not np.savez, whose own arguments would clash with Pairs named `file`.
            with zipfile.ZipFile(file, "w") as archive:
                for name, array in arrays.items():
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        np.lib.format.write_array(member, array, allow_pickle=False)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> dict[str, Pair]:
    """The Pairs that `save` wrote, by name."""
    with np.load(path, allow_pickle=False) as archive:
        if FORMAT_KEY not in archive or archive[FORMAT_KEY] != FORMAT_VERSION:
            raise ValueError(f"{path} is not in format {FORMAT_VERSION} of bc.save")
        names = [name for name in archive if name != FORMAT_KEY]
        return {name: from_interleaved(archive[name].view(ml_dtypes.bfloat16)) for name in names}
