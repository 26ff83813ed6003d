"""How a result becomes a stored value, and what one caller does about a miss."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol

from ._protocol import BaseLine, Request, Terms, milliseconds, new_name

# An empty string stands for `None`, so what a codec encodes as one is stored as this.
EMPTY = b"\0ruddle:empty"

# A query that hangs must not keep its key from being cached for ever.
TIMEOUTS_UNTIL_HUNG = 10


class Codec(Protocol):
    """Such as the module `json` or `pickle`. It never sees `None`."""

    def dumps(self, value: Any, /) -> str | bytes: ...  # noqa: ANN401

    def loads(self, stored: bytes, /) -> Any: ...  # noqa: ANN401


JSON: Codec = json


class Policy:
    """The options of one `@cached`."""

    def __init__(
        self, key: str, ttl: float, absent_ttl: float | None, jitter: int, lease: float, timeout: float, codec: Codec
    ) -> None:
        if not isinstance(key, str):
            raise TypeError('cached needs a key, as in @ruddle.cached("product:{id}")')
        if not 0 <= jitter <= 100:
            raise ValueError(f"jitter must be from 0 to 100 percent, not {jitter!r}")
        if not timeout >= 0:
            raise ValueError(f"timeout must be 0 or more, not {timeout!r}")
        self.lease = lease
        self.timeout = timeout
        self.ttl_ms = milliseconds("ttl", ttl)
        self.absent_ttl_ms = milliseconds("absent_ttl", min(ttl, 30) if absent_ttl is None else absent_ttl)
        self.lease_ms = milliseconds("lease", lease)
        self.jitter = jitter
        self._codec = codec

    def encode(self, value: object) -> bytes:
        if value is None:
            return b""
        stored = self._codec.dumps(value)
        return (stored.encode() if isinstance(stored, str) else stored) or EMPTY

    def decode(self, stored: bytes) -> object:
        return self._codec.loads(b"" if stored == EMPTY else stored) if stored else None


class Load:
    """One caller's requests for one key."""

    def __init__(self, key: str, policy: Policy, line: BaseLine) -> None:
        self.owner = new_name()
        self.get: Request = ("CACHE.GET", key, "LEASE", policy.lease_ms, "OWNER", self.owner, *line.notify)
        self.leave: Request = ("CACHE.LEAVE", key, self.owner)
        # A cached function may call another with the same key, which must not wait for its own caller.
        is_nested = any(outer._is_running and outer._key == key for outer in _outer_loads.get())
        self.timeout = 0 if is_nested else policy.timeout
        self._key: str = key
        self._policy = policy
        self._is_running: bool = False

    @contextmanager
    def running(self) -> Iterator[None]:
        """Surrounds the query. A task that it starts inherits the context, and may outlive it."""
        self._is_running = True
        before = _outer_loads.set((*(outer for outer in _outer_loads.get() if outer._is_running), self))
        try:
            yield
        finally:
            self._is_running = False
            _outer_loads.reset(before)

    def terms(self, token: bytes, asked_at: float) -> Terms:
        """The server decides whether a fill is still good, so a lost lease needs no action."""
        policy = self._policy
        renew_for = TIMEOUTS_UNTIL_HUNG * max(policy.timeout, policy.lease)
        return Terms(("CACHE.RENEW", self._key, token, policy.lease_ms), policy.lease, asked_at, renew_for=renew_for)

    def fill(self, token: bytes, stored: bytes) -> Request:
        ttl_ms = self._policy.ttl_ms if stored else self._policy.absent_ttl_ms
        return ("CACHE.FILL", self._key, token, stored, "PX", ttl_ms, "JITTER", self._policy.jitter)


_outer_loads: ContextVar[tuple[Load, ...]] = ContextVar("ruddle_loads", default=())
