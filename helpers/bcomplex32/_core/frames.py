"""Tells the user's files from ours and TensorFlow's, so that a message can name the right line."""

import sysconfig
from pathlib import Path

_LIBRARIES = (Path(__file__).parents[1], Path(sysconfig.get_path("stdlib")))
# By name, because a SavedModel's paths may be another machine's.
_FRAMEWORKS = ("/tensorflow/python/", "/tensorflow/core/", "/keras/src/", "/helpers/bcomplex32/")


def rank(file: str) -> int:
    """2 for the user's own file, 1 for another's installed package, 0 for ours and TensorFlow's."""
    posix = file.replace("\\", "/")
    if any(mark in posix for mark in ("<frozen", "__autograph_gen", *_FRAMEWORKS)):
        return 0
    if "/site-packages/" in posix or "/dist-packages/" in posix:
        return int("-packages/bcomplex32/" not in posix)
    return 0 if any(map(Path(file).is_relative_to, _LIBRARIES)) else 2
