"""Sending, waiting and renewing, with threads."""

import threading
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any, TypeVar

from redis import Redis, RedisCluster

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


class Server:
    def __init__(self, client: Redis | RedisCluster, retry_for: float) -> None:
        self._execute: Callable[..., Any] = client.execute_command
        self._retry_for = retry_for

    def call(self, request: Request) -> Any:  # noqa: ANN401
        """Tries again after an error that may pass."""
        deadline = time.monotonic() + self._retry_for
        while True:
            try:
                return self._execute(*request, **RAW)
            except CLIENT_ERRORS as error:
                raise_unless_retried(error, request, deadline)
            time.sleep(RETRY_PAUSE)

    def tidy(self, request: Request) -> int | None:
        """For a request whose failure the caller need not know, since a lease ends by itself."""
        try:
            return int(self.call(request))
        except CLIENT_ERRORS as error:
            log.warning("%s %s failed: %s", request[0], request[1], error)
            return None


class Line(BaseLine):
    def __init__(self, client: Redis | RedisCluster, poll: float) -> None:
        super().__init__(poll)
        self._pubsub: Callable[[], Any] = client.pubsub
        self._listener: threading.Thread | None = None
        self._starting = threading.Lock()

    def wait(self, owner: str, ask: Callable[[], T | None], timeout: float) -> T | None:
        """Returns the first answer that `ask` gives, or None after `timeout`."""
        deadline = time.monotonic() + timeout
        called = self.waiters[owner] = threading.Event()
        was_polled = False
        try:
            while (answer := ask()) is None:
                if time.monotonic() >= deadline:
                    return None
                self._ensure_listener()
                was_polled = not called.wait(min(deadline - time.monotonic(), self.poll))
                called.clear()
            self.missed += was_polled
            return answer
        finally:
            del self.waiters[owner]

    def _ensure_listener(self) -> None:
        with self._starting:
            self.last_wait = time.monotonic()
            # A fork leaves no thread alive.
            if self._listener is None or not self._listener.is_alive():
                self._listener = threading.Thread(target=self._listen, name="ruddle-listener", daemon=True)
                self._listener.start()

    def _listen(self) -> None:
        while True:
            try:
                self._subscribe()
            except (*CLIENT_ERRORS, OSError, ValueError) as error:
                # The last two come of closing the client under this reader.
                time.sleep(self.pause_after(error))
            with self._starting:
                if self.is_idle() or not self.waiters:
                    self._listener = None
                    return

    def _subscribe(self) -> None:
        self.missed = 0
        with closing(self._pubsub()) as subscription:
            subscription.subscribe(self.channel)
            while self.missed < MOST_MISSED and not self.is_idle():
                self.hear(subscription.get_message(timeout=1))


class Lease:
    """Keeps a lease alive, and notices when it is lost."""

    def __init__(self, server: Server, terms: Terms) -> None:
        self._server = server
        self._terms = terms
        self._ends_at = terms.asked_at + terms.length
        self._is_lost = False
        self._over = threading.Event()
        self._mutex = threading.Lock()
        threading.Thread(target=self._keep, name="ruddle-lease", daemon=True).start()

    def is_lost(self) -> bool:
        with self._mutex:
            return self._is_lost or (not self._over.is_set() and time.monotonic() >= self._ends_at)

    def stop(self) -> None:
        with self._mutex:
            self._is_lost |= not self._over.is_set() and time.monotonic() >= self._ends_at
            self._over.set()

    def confirm(self) -> bool:
        """Stops, and returns whether the lease has lasted. The reply to a release cannot tell: it may be sent twice."""
        self.stop()
        if not self._is_lost and self._server.tidy(self._terms.renewal) == 0:
            self._is_lost = True
            self._terms.on_lost()
        return not self._is_lost

    def _keep(self) -> None:
        due = self._ends_at - self._terms.length * 2 / 3
        while not self._over.wait(due - time.monotonic()) and self._terms.may_renew():
            asked_at = time.monotonic()
            # The client may take longer to give up than the lease has left.
            expiry = threading.Timer(self._ends_at - asked_at, self._lose)
            expiry.daemon = True
            expiry.start()
            is_held = self._server.tidy(self._terms.renewal)
            expiry.cancel()
            with self._mutex:
                has_lasted = is_held != 0 and time.monotonic() < self._ends_at
                if has_lasted and is_held:
                    self._ends_at = asked_at + self._terms.length
            if not has_lasted:
                self._lose()
            due = asked_at + self._terms.length / (3 if is_held else 10)

    def _lose(self) -> None:
        with self._mutex:
            if self._over.is_set():
                return
            self._is_lost = True
            self._over.set()
        self._terms.on_lost()
