"""`bc.export`: writes a model for ONNX Runtime or LiteRT, with one small module for each.

The ported graph is built again several times: without variables (`state`), with stand-ins for what
the target lacks (`stand_ins`, `formulas`), and with some constants as inputs (`constants`).
"""

from collections.abc import Callable

import numpy as np

Arrays = dict[str, np.ndarray]
Run = Callable[[Arrays], Arrays]  # a model or a file, from its inputs to its outputs by name


class ExportError(RuntimeError):
    """The message gives the cause. No file was written or changed."""


class MissingOp(Exception):
    """A converter has no form for an op. The argument is the op's type."""
