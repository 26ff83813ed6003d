"""Sending, waiting and renewing, with asyncio."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import aclosing, suppress
from typing import Any, TypeVar

from redis.asyncio import Redis, RedisCluster

from ._protocol import (
    CLIENT_ERRORS,
    MOST_MISSED,
    RAW,
    RETRY_PAUSE,
    BaseLine,
    Request,
    Terms,
    log,
    raise_unless_retried,
)

T = TypeVar("T")

# A burst of callers takes turns, or it would use up the client's pool and fail the application's other commands.
MOST_IN_FLIGHT = 16

# The event loop holds its tasks only weakly.
_running: set[asyncio.Task[Any]] = set()


def spawn(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    task = asyncio.create_task(work)
    _running.add(task)
    task.add_done_callback(_running.discard)
    return task


class Server:
    def __init__(self, client: Redis | RedisCluster, retry_for: float) -> None:
        self._cluster = client if isinstance(client, RedisCluster) else None
        self._execute: Callable[..., Awaitable[Any]] = client.execute_command
        self._retry_for = retry_for
        self._turns = asyncio.Semaphore(MOST_IN_FLIGHT)

    async def call(self, request: Request) -> Any:  # noqa: ANN401
        """Tries again after an error that may pass."""
        deadline = time.monotonic() + self._retry_for
        while True:
            try:
                async with self._turns:
                    # Until it knows the cluster, redis-py takes these commands to have no key.
                    if self._cluster is not None and self._cluster.get_default_node() is None:
                        await self._cluster.initialize()
                    return await self._execute(*request, **RAW)
            except CLIENT_ERRORS as error:
                raise_unless_retried(error, request, deadline)
            await asyncio.sleep(RETRY_PAUSE)

    def tidy(self, request: Request) -> Awaitable[int | None]:
        """For a request whose failure the caller need not know, since a lease ends by itself.

        It is sent even if nobody awaits it, or the caller is cancelled.
        """

        async def send() -> int | None:
            try:
                return int(await self.call(request))
            except CLIENT_ERRORS as error:
                log.warning("%s %s failed: %s", request[0], request[1], error)
                return None

        return asyncio.shield(spawn(send()))


class Line(BaseLine):
    def __init__(self, client: Redis | RedisCluster, poll: float) -> None:
        super().__init__(poll)
        self._client = client
        self._listener: asyncio.Task[None] | None = None

    async def wait(self, owner: str, ask: Callable[[], Awaitable[T | None]], timeout: float) -> T | None:
        """Returns the first answer that `ask` gives, or None after `timeout`."""
        deadline = time.monotonic() + timeout
        called = self.waiters[owner] = asyncio.Event()
        was_polled = False
        try:
            while (answer := await ask()) is None:
                self.last_wait = time.monotonic()
                if self.last_wait >= deadline:
                    return None
                if self._listener is None or self._listener.done():
                    self._listener = spawn(self._listen())
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(deadline - self.last_wait, self.poll)):
                        await called.wait()
                was_polled = not called.is_set()
                called.clear()
            self.missed += was_polled
            return answer
        finally:
            del self.waiters[owner]

    async def close(self) -> None:
        if self._listener is not None:
            self._listener.cancel()
            await asyncio.wait([self._listener])

    async def _listen(self) -> None:
        while self.waiters and not self.is_idle():
            try:
                await self._subscribe()
            except (*CLIENT_ERRORS, OSError, ValueError) as error:
                # The last two come of closing the client under this reader.
                await asyncio.sleep(self.pause_after(error))

    async def _subscribe(self) -> None:
        self.missed = 0
        async with aclosing(self._client.pubsub()) as subscription:
            await subscription.subscribe(self.channel)
            while self.missed < MOST_MISSED and not self.is_idle():
                self.hear(await subscription.get_message(timeout=1))


class Lease:
    """Keeps a lease alive, and notices when it is lost."""

    def __init__(self, server: Server, terms: Terms) -> None:
        self._server = server
        self._terms = terms
        self._ends_at = terms.asked_at + terms.length
        self._is_lost = False
        self._is_over = False
        self._keeper = spawn(self._keep())

    def is_lost(self) -> bool:
        return self._is_lost or (not self._is_over and time.monotonic() >= self._ends_at)

    def stop(self) -> None:
        self._is_lost = self.is_lost()
        self._is_over = True
        self._keeper.cancel()

    async def confirm(self) -> bool:
        """Stops, and returns whether the lease has lasted. The reply to a release cannot tell: it may be sent twice."""
        self.stop()
        if not self._is_lost and await self._server.tidy(self._terms.renewal) == 0:
            self._is_lost = True
            self._terms.on_lost()
        return not self._is_lost

    async def _keep(self) -> None:
        due = self._ends_at - self._terms.length * 2 / 3
        with suppress(TimeoutError):
            while self._terms.may_renew():
                # The client may take longer to give up than the lease has left.
                async with asyncio.timeout(self._ends_at - time.monotonic()):
                    await asyncio.sleep(due - time.monotonic())
                    asked_at = time.monotonic()
                    is_held = await self._server.tidy(self._terms.renewal)
                if is_held == 0:
                    break
                if is_held:
                    self._ends_at = asked_at + self._terms.length
                due = asked_at + self._terms.length / (3 if is_held else 10)
        self._is_lost = True
        self._terms.on_lost()
