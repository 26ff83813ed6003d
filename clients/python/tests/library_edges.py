"""What only the library for Python can get wrong. Its argument is the port of a server."""

import asyncio
import inspect
import os
import pickle
import sys
import threading
import time
import unittest
from collections.abc import Callable
from typing import Any

import redis
import redis.asyncio
import ruddle.asyncio
from ruddle import Ruddle

PORT = int(sys.argv.pop(1))
PATIENCE = 60

client: Any = redis.Redis(port=PORT, db=3, decode_responses=True, protocol=3)
library = Ruddle(client)


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)


class Raw:
    def dumps(self, value: bytes) -> bytes:
        return value

    def loads(self, stored: bytes) -> bytes:
        return stored


class Threads(unittest.TestCase):
    def test_a_method_invalidates_its_own_key(self) -> None:
        class Prices:
            tenant = "acme"

            @library.cached("{self.tenant}:{id}:{currency}")
            def of(self, id: int, currency: str = "eur") -> int:
                return id

            @classmethod
            @library.cached("list:{id}:{currency}")
            def listed(cls, id: int, currency: str = "eur") -> int:
                return id

        self.assertEqual(Prices().of(currency="usd", id=2), 2)
        self.assertTrue(client.exists("acme:2:usd"))
        Prices().of.invalidate(2, "usd")
        self.assertFalse(client.exists("acme:2:usd"))
        of_class: Any = Prices
        self.assertEqual(of_class.listed(2), 2)
        self.assertRaises(TypeError, of_class.listed.invalidate, 2, "usd")

    def test_an_address_is_no_key(self) -> None:
        @library.cached("name:{user}")
        def name(user: object) -> str:
            return str(user)

        self.assertRaisesRegex(TypeError, "address", name, Raw())
        self.assertEqual(name([1, 2]), "[1, 2]")

    def test_empty_and_binary_values_are_not_absent(self) -> None:
        for codec in (Raw(), pickle):

            @library.cached(f"{id(codec)}:{{value}}", codec=codec)
            def same(value: bytes | None) -> bytes | None:
                return value

            for value in (b"", b"\xff\0", None):
                self.assertEqual([same(value), same(value)], [value, value])

    def test_a_query_does_not_wait_for_itself(self) -> None:
        cached = library.cached("layered", timeout=PATIENCE)
        before = client.info("commandstats").get("cmdstat_cache.get", {"calls": 0})["calls"]
        self.assertEqual(cached(cached(lambda: 7))(), 7)
        self.assertEqual(client.info("commandstats")["cmdstat_cache.get"]["calls"], before + 2)
        self.assertEqual(client.get("layered"), "7")

    def test_a_hung_query_loses_its_lease(self) -> None:
        started, ended = threading.Event(), threading.Event()

        @library.cached("hung", lease=0.1, timeout=0)
        def hang() -> None:
            started.set()
            ended.wait()

        threading.Thread(target=hang, daemon=True).start()
        self.assertTrue(started.wait(PATIENCE))
        library.cached("hung", timeout=PATIENCE)(lambda: 1)()
        self.assertEqual(client.get("hung"), "1")
        ended.set()

    def test_a_child_leaves_the_lock_to_its_parent(self) -> None:
        lock = library.lock("forked")
        with lock:
            if child := os.fork():
                self.assertEqual(os.waitpid(child, 0)[1], 0)
                self.assertTrue(client.exists("forked"))
        if not child:
            os._exit(0 if lock.lost else 1)
        self.assertFalse(client.exists("forked"))


class Tasks(unittest.IsolatedAsyncioTestCase):
    async def asyncSetUp(self) -> None:
        asyncio.get_running_loop().set_debug(False)
        own = redis.asyncio.Redis(port=PORT, db=3, protocol=2)
        self.library = ruddle.asyncio.Ruddle(own, poll=600)
        self.addAsyncCleanup(own.aclose)
        self.addAsyncCleanup(self.library.aclose)

    async def test_cancelled_callers_leave_nothing(self) -> None:
        async def hold() -> None:
            async with self.library.lock("held", lease=600):
                await asyncio.Event().wait()

        @self.library.cached("loading", lease=600)
        async def load() -> None:
            await asyncio.Event().wait()

        tasks = [asyncio.create_task(call) for call in (hold(), hold(), load(), load())]
        await asyncio.to_thread(wait_until, lambda: client.info()["reservations"] == 2)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        await asyncio.to_thread(wait_until, lambda: not client.info()["reservations"] and not client.exists("held"))
        await asyncio.to_thread(wait_until, lambda: client.execute_command("CACHE.GET", "loading", "LEASE", 1)[1])

    async def test_a_method_is_a_coroutine_function_and_does_not_wait_for_itself(self) -> None:
        class Layers:
            @self.library.cached("layer:{id}", timeout=600)
            async def get(self, id: int, depth: int = 1) -> int:
                return await asyncio.create_task(self.get(id, depth - 1)) if depth else id

        self.assertTrue(inspect.iscoroutinefunction(Layers().get))
        self.assertEqual(await asyncio.wait_for(Layers().get(4), PATIENCE), 4)
        self.assertEqual(client.get("layer:4"), "4")
        await Layers().get.invalidate(4)
        self.assertFalse(client.exists("layer:4"))


unittest.main()
