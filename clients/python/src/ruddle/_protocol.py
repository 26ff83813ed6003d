"""The requests, replies and errors that the threaded and the asyncio side share. Each request is safe to send twice."""

import itertools
import logging
import math
import os
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from redis import exceptions
from redis.client import NEVER_DECODE
from redis.utils import str_if_bytes

Request = tuple[str | bytes | int, ...]

log = logging.getLogger("ruddle")

# Cached values are bytes, whatever `decode_responses` says.
RAW: dict[str, Any] = {NEVER_DECODE: True}

CLIENT_ERRORS = (exceptions.RedisError, exceptions.RedisClusterException)
RETRY_PAUSE = 0.1

# How many polls a place in line outlasts.
POLLS_PER_PLACE = 3

# After this many turns in a row that no message announced, the subscription counts as broken.
MOST_MISSED = 3

# The subscription ends when nobody has waited for this long.
IDLE = 2.0


class RuddleError(exceptions.RedisError):
    pass


class UnsupportedServerError(RuddleError):
    """The server lacks the commands that this library needs."""


class LockTimeoutError(RuddleError):
    """The lock was not free within the timeout."""


class LockLostError(RuddleError):
    """The lock ended before its holder released it, so another may have held it meanwhile."""


def may_pass(error: Exception) -> bool:
    """Whether a reconnect or a failover could have caused the error."""
    if isinstance(error, exceptions.AuthenticationError | exceptions.AuthorizationError):
        return False
    passing = (
        exceptions.ConnectionError,
        exceptions.TimeoutError,
        exceptions.ReadOnlyError,
        exceptions.ClusterError,
        exceptions.TryAgainError,
        exceptions.RedisClusterException,
    )
    return isinstance(error, passing) or str(error).startswith(("BUSY ", "NOREPLICAS "))


def raise_unless_retried(error: Exception, request: Request, deadline: float) -> None:
    # A cluster client looks the command up before it sends it.
    if str(error).startswith(("unknown command", "syntax error")) or "command doesn't exist" in str(error):
        raise UnsupportedServerError(
            f"This server lacks {request[0]!s} as this library uses it. "
            "It needs Ruddle later than 0.1.0, not Redis or Valkey."
        ) from error
    if not may_pass(error) or time.monotonic() + RETRY_PAUSE >= deadline:
        raise error


def milliseconds(name: str, seconds: float) -> int:
    if not 0 < seconds < math.inf:
        raise ValueError(f"{name} must be a number of seconds above 0, not {seconds!r}")
    return math.ceil(seconds * 1000)


def new_name() -> str:
    return uuid.uuid4().hex


class Event(Protocol):
    def set(self) -> None: ...


class BaseLine:
    """Waiting for a turn without blocking a connection.

    A caller asks, and asks again when a message names it or a poll is due. Only the replies count, so a lost message
    costs only time. All callers share one subscription, which is open while anybody has waited lately.
    """

    def __init__(self, poll: float) -> None:
        self.poll = poll
        self.channel = f"ruddle:{new_name()}"
        self.notify: Request = ("NOTIFY", self.channel, milliseconds("poll", poll) * POLLS_PER_PLACE)
        self.missed = 0
        self.last_wait = 0.0
        self.waiters: dict[str, Event] = {}

    def hear(self, message: dict[str, Any] | None) -> None:
        if message is None:
            return
        if message["type"] == "subscribe":
            # Messages may have been missed until now.
            for waiter in list(self.waiters.values()):
                waiter.set()
        elif message["type"] == "message":
            self.missed = 0
            if called := self.waiters.get(str_if_bytes(message["data"])):
                called.set()

    def pause_after(self, error: Exception) -> float:
        """How long the listener waits before it subscribes again."""
        if may_pass(error) or not self.waiters:
            return RETRY_PAUSE
        log.warning("Waiters must poll, since the subscription failed: %s", error)
        return self.poll

    def is_idle(self) -> bool:
        return time.monotonic() > self.last_wait + IDLE + self.poll


@dataclass(frozen=True)
class Terms:
    """Those of a lease. It counts from when its request was sent, so it ends here before it ends on the server."""

    renewal: Request
    length: float
    asked_at: float
    on_lost: Callable[[], object] = lambda: None
    renew_for: float = math.inf

    def may_renew(self) -> bool:
        return time.monotonic() < self.asked_at + self.renew_for


class AnyLease(Protocol):
    def is_lost(self) -> bool: ...


ServerT = TypeVar("ServerT")
LineT = TypeVar("LineT", bound=BaseLine)
LeaseT = TypeVar("LeaseT", bound=AnyLease)


class BaseLock(Generic[ServerT, LineT, LeaseT]):
    def __init__(
        self,
        server: ServerT,
        line: LineT,
        key: str,
        shared: bool,
        lease: float,
        timeout: float | None,
        on_lost: Callable[[], object] | None,
    ) -> None:
        if timeout is not None and not timeout >= 0:
            raise ValueError(f"timeout must be None, or 0 or more, not {timeout!r}")
        self.key = key
        self._server = server
        self._line = line
        self._on_lost = on_lost or (lambda: None)
        self._held: LeaseT | None = None
        self._owner = ""
        self._process = 0
        self._uses = itertools.count()
        self._shared = shared
        self._lease = lease
        self._lease_ms = milliseconds("lease", lease)
        self._timeout = math.inf if timeout is None else timeout

    @property
    def lost(self) -> bool:
        return self._held is not None and (self._is_forked() or self._held.is_lost())

    def _is_forked(self) -> bool:
        """The lock stays with the process that took it, so a child must not release it."""
        return os.getpid() != self._process

    def _acquire_request(self) -> Request:
        return (
            "LOCK.ACQUIRE",
            self.key,
            self._owner,
            self._lease_ms,
            *(["SHARED"] if self._shared else []),
            *self._line.notify,
        )

    def _terms(self, asked_at: float) -> Terms:
        return Terms(("LOCK.RENEW", self.key, self._owner, self._lease_ms), self._lease, asked_at, self._on_lost)

    def _release_request(self) -> Request:
        return ("LOCK.RELEASE", self.key, self._owner)

    def _is_late(self, asked_at: float) -> bool:
        """After a slow reply little of the lease may be left, and it is asked for again."""
        return time.monotonic() > asked_at + self._lease / 3

    def _timed_out(self) -> LockTimeoutError:
        return LockTimeoutError(f"The lock {self.key} was not free within {self._timeout} s")

    def _was_lost(self) -> LockLostError:
        return LockLostError(f"The lock {self.key} was lost while it was held")

    def _use(self) -> None:
        """Two who shared an object would be one owner, and both hold the lock."""
        if next(self._uses) > 0:
            raise RuntimeError(f"This object for the lock {self.key} has been used. Call lock() for each `with`.")
        # Not earlier, since a fork may have copied the object.
        self._owner = new_name()
        self._process = os.getpid()


@dataclass(frozen=True)
class Verdict:
    """The outcome of a rate limit. It is true if the action is allowed."""

    allowed: bool
    remaining: int
    retry_after: float
    """In seconds: 0 if the action is allowed, and infinite if it costs more than the burst."""

    def __bool__(self) -> bool:
        return self.allowed


def throttle_request(key: str, count: int, seconds: int, burst: int | None, cost: int) -> Request:
    burst = count if burst is None else burst
    if min(count, seconds, burst) < 1 or cost < 0:
        raise ValueError("count, seconds and burst must be 1 or more, and cost 0 or more")
    return ("CL.THROTTLE", key, burst - 1, count, seconds, cost)


def verdict(reply: list[int]) -> Verdict:
    is_refused, _, remaining, retry_after, _ = reply
    if not is_refused:
        return Verdict(True, remaining, 0)
    return Verdict(False, remaining, math.inf if retry_after < 0 else retry_after)
