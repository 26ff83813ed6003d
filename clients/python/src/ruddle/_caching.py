"""How a call becomes a key, and a result a stored value."""

import inspect
import json
import string
from collections.abc import Callable
from typing import Any, Protocol

from ._protocol import BaseLine, Request, milliseconds


class Codec(Protocol):
    """Such as the module `json` or `pickle`. An empty string stands for `None`, which a codec never sees."""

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
        self.key = key
        self.lease = lease
        self.timeout = timeout
        self._ttl_ms = milliseconds("ttl", ttl)
        self._absent_ttl_ms = milliseconds("absent_ttl", min(ttl, 30) if absent_ttl is None else absent_ttl)
        self._lease_ms = milliseconds("lease", lease)
        self._jitter = jitter
        self._codec = codec

    def encode(self, value: object) -> bytes:
        stored = b"" if value is None else self._codec.dumps(value)
        return stored.encode() if isinstance(stored, str) else stored

    def decode(self, stored: bytes) -> object:
        return self._codec.loads(stored) if stored else None

    def get_request(self, key: str, owner: str, line: BaseLine) -> Request:
        return ("CACHE.GET", key, "LEASE", self._lease_ms, "OWNER", owner, *line.notify)

    def renew_request(self, key: str, token: bytes) -> Request:
        return ("CACHE.RENEW", key, token, self._lease_ms)

    def fill_request(self, key: str, token: bytes, stored: bytes) -> Request:
        ttl_ms = self._ttl_ms if stored else self._absent_ttl_ms
        return ("CACHE.FILL", key, token, stored, "PX", ttl_ms, "JITTER", self._jitter)


def key_maker(key: str, function: Callable[..., object]) -> Callable[..., str]:
    """Returns the function that gives the key of a call."""
    signature = inspect.signature(function)
    for _, field, _, _ in string.Formatter().parse(key):
        if field is not None and field.partition(".")[0].partition("[")[0] not in signature.parameters:
            raise ValueError(f"The key {key!r} names {{{field}}}, which is no parameter of {function.__name__}")

    def make(*args: object, **kwargs: object) -> str:
        call = signature.bind(*args, **kwargs)
        call.apply_defaults()
        return key.format_map(call.arguments)

    return make
