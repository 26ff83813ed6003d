"""Ruddle's cache fills, locks, ids and rate limits, on your own redis-py client. `ruddle.asyncio` has the same."""

from ._caching import Codec
from ._protocol import LockLostError, LockTimeoutError, RuddleError, UnsupportedServerError, Verdict
from ._sync import CachedFunction, Lock, Ruddle

__all__ = [
    "CachedFunction",
    "Codec",
    "Lock",
    "LockLostError",
    "LockTimeoutError",
    "Ruddle",
    "RuddleError",
    "UnsupportedServerError",
    "Verdict",
]
