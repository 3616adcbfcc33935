"""Keeps noise from the reader: warnings that a check provokes on purpose, and colour codes."""

import contextlib
import re
from collections.abc import Iterator

import tensorflow as tf

_COLOUR_CODES = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


def without_colour(text: str) -> str:
    """Terminal output, or one of Keras's messages, as plain text."""
    return _COLOUR_CODES.sub("", text)


@contextlib.contextmanager
def warnings_hidden() -> Iterator[None]:
    logger = tf.get_logger()
    level = logger.level
    logger.setLevel("ERROR")
    try:
        yield
    finally:
        logger.setLevel(level)
