"""Audits the user's own function, data or SavedModel. In a test: `audit(...).require()`."""

from .result import Audit
from .suite import MIN_SNR, audit
from .user_code import UserCodeError

__all__ = ["MIN_SNR", "Audit", "UserCodeError", "audit"]
