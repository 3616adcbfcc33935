"""Complex arithmetic on pairs of bfloat16 tensors: compute in float32, round once."""

from .convert import as_pair, to_complex64
from .operations import bcomplex32_mul
from .pair import Pair

__all__ = ["Pair", "as_pair", "bcomplex32_mul", "to_complex64"]
