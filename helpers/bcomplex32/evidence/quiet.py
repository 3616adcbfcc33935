"""Hides the warnings that a check provokes on purpose."""

import contextlib
from collections.abc import Iterator

import tensorflow as tf


@contextlib.contextmanager
def warnings_hidden() -> Iterator[None]:
    logger = tf.get_logger()
    level = logger.level
    logger.setLevel("ERROR")
    try:
        yield
    finally:
        logger.setLevel(level)
