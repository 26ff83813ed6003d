"""The library for threads."""

import inspect
import time
from collections.abc import Callable
from types import TracebackType
from typing import Any, Concatenate, ParamSpec, Protocol, Self, TypeVar, cast, overload

from redis import Redis, RedisCluster

from ._caching import JSON, Codec, Load, Policy
from ._decorating import dress, key_maker
from ._protocol import CLIENT_ERRORS, BaseLock, Verdict, milliseconds, throttle_request, verdict
from ._threads import Lease, Line, Server

P = ParamSpec("P")
Rest = ParamSpec("Rest")
T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class CachedFunction(Protocol[P, T_co]):
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> T_co: ...

    def invalidate(self, *args: P.args, **kwargs: P.kwargs) -> None:
        """As `Ruddle.invalidate`, for the key of this call."""

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...

    @overload
    def __get__(
        self: "CachedFunction[Concatenate[Any, Rest], T]", instance: object, owner: type
    ) -> "CachedFunction[Rest, T]": ...


class Lock(BaseLock[Server, Line, Lease]):
    """One hold of a lock, for one `with`, which gives the fencing token. `Ruddle.lock` makes it."""

    def __enter__(self) -> int:
        self._use()
        try:
            answer = self._line.wait(self._owner, self._ask, self._timeout)
        except CLIENT_ERRORS:
            # Another request would fail as well, and whatever this one has got ends by itself.
            raise
        except BaseException:
            self._server.tidy(self._release_request())
            raise
        if answer is None:
            self._server.tidy(self._release_request())
            raise self._timed_out()
        token, asked_at = answer
        self._held = Lease(self._server, self._terms(asked_at))
        return token

    def _ask(self, may_repeat: bool = True) -> tuple[int, float] | None:
        asked_at = time.monotonic()
        token = self._server.call(self._acquire_request())
        if token is None:
            return None
        return self._ask(may_repeat=False) if may_repeat and self._is_late(asked_at) else (token, asked_at)

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        assert self._held is not None
        if self._is_forked():
            return
        try:
            if error is None and not self._held.confirm():
                raise self._was_lost()
        finally:
            self._held.stop()
            self._server.tidy(self._release_request())


class Ruddle:
    """Cache fills, locks, ids and rate limits on an application's own client. Make one for each client, and keep it.

    Times are in seconds. A command is tried again for `retry_for` while the server is away. A waiter asks again every
    `poll` although no message has come, and its place lasts three times as long.
    """

    def __init__(self, client: Redis | RedisCluster, *, retry_for: float = 10, poll: float = 1) -> None:
        if inspect.iscoroutinefunction(client.execute_command):
            raise TypeError("An asyncio client needs ruddle.asyncio.Ruddle")
        milliseconds("retry_for", retry_for)
        self._server = Server(client, retry_for)
        self._line = Line(client, poll)

    def cached(
        self,
        key: str,
        *,
        ttl: float = 300,
        absent_ttl: float | None = None,
        jitter: int = 10,
        lease: float = 10,
        timeout: float = 30,
        codec: Codec = JSON,
    ) -> Callable[[Callable[P, T]], CachedFunction[P, T]]:
        """Caches a function's results under `key`, a format string of its parameters such as "product:{id}".

        On a miss one caller, in whichever process, runs the function, and the others get its result. If it raises, that
        caller gets the error and the next one runs it. One who has waited for `timeout` runs it and caches nothing.

        `None` is remembered for `absent_ttl`: by default 30 seconds, or `ttl` if that is less. Up to `jitter` percent are
        added to each TTL. `lease` is how long the others wait for a loader that has died.
        """
        policy = Policy(key, ttl, absent_ttl, jitter, lease, timeout, codec)

        def decorate(function: Callable[P, T]) -> CachedFunction[P, T]:
            if inspect.iscoroutinefunction(function):
                raise TypeError("An async function needs ruddle.asyncio.Ruddle")
            key_of = key_maker(key, function)

            def call(*args: P.args, **kwargs: P.kwargs) -> object:
                return self._get(key_of(*args, **kwargs), lambda: function(*args, **kwargs), policy)

            return cast(CachedFunction[P, T], dress(call, function, key_of, self.invalidate))

        return decorate

    def _get(self, key: str, query: Callable[[], object], policy: Policy) -> object:
        load = Load(key, policy, self._line)

        def ask() -> tuple[bytes | None, bytes | None, float] | None:
            asked_at = time.monotonic()
            value, token, is_in_line = self._server.call(load.get)
            return None if is_in_line else (value, token, asked_at)

        try:
            value, token, asked_at = self._line.wait(load.owner, ask, load.timeout) or (None, None, 0)
        except KeyboardInterrupt:
            self._server.tidy(load.leave)
            raise
        if value is not None:
            return policy.decode(value)
        if token is None:
            self._server.tidy(load.leave)
            return policy.decode(policy.encode(query()))
        lease = Lease(self._server, load.terms(token, asked_at))
        is_settled = False
        try:
            with load.running():
                stored = policy.encode(query())
            result = policy.decode(stored)
            is_settled = self._server.tidy(load.fill(token, stored)) is not None
            return result
        finally:
            lease.stop()
            if not is_settled:
                self._server.tidy(load.leave)

    def invalidate(self, key: str) -> None:
        """Removes a cached value, and voids any load of it that is under way. Call it after the database's commit."""
        self._server.call(("DEL", key))

    def lock(
        self,
        key: str,
        *,
        shared: bool = False,
        lease: float = 30,
        timeout: float | None = None,
        on_lost: Callable[[], object] | None = None,
    ) -> Lock:
        """The lock at `key`, for `with`. It is given in the order of asking, and is not reentrant.

        `shared` takes the read side. `lease` is how long the lock outlasts a holder that has died. If the lock is lost,
        another thread calls `on_lost`, and the end of the `with` raises `LockLostError`.
        """
        return Lock(self._server, self._line, key, shared, lease, timeout, on_lost)

    def next_id(self, key: str) -> int:
        """Returns a 64-bit id that is larger than all that `key` has given."""
        return int(self._server.call(("ID.NEXT", key)))

    def rate_limit(self, key: str, count: int, seconds: int, *, burst: int | None = None, cost: int = 1) -> Verdict:
        """Counts an action against a limit of `count` in `seconds`, and of `burst` at once, by default `count`."""
        return verdict(self._server.call(throttle_request(key, count, seconds, burst, cost)))
