"""Does with the library what its input says. crates/interop/src/libraries/worker.rs describes the lines."""

import asyncio
import os
import queue
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import redis
import redis.asyncio
import ruddle
import ruddle.asyncio

answers: queue.SimpleQueue[str] = queue.SimpleQueue()


def say(line: str) -> None:
    os.write(1, f"{line}\n".encode())


def ask(question: str) -> str:
    say(question)
    return answers.get()


def query(key: str) -> str | None:
    answer = ask("querying")
    if answer == "fail":
        raise RuntimeError("the query failed")
    return None if answer == "absent" else answer


def sell(folder: str, seller: str, token: int) -> bool:
    sold = Path(folder, "sales").read_text().count("\n")
    if sold >= int(Path(folder, "stock").read_text()):
        return False
    with Path(folder, "sales").open("a") as sales:
        sales.write(f"{sold} {token} {seller}\n")
    return True


def connect(module: ModuleType, kind: str, addresses: str) -> Any:  # noqa: ANN401
    nodes = [(host, int(port)) for host, port in (address.split(":") for address in addresses.split(","))]
    if kind == "sentinel":
        return module.Sentinel(nodes).master_for("main")
    return (module.RedisCluster if kind == "cluster" else module.Redis)(host=nodes[0][0], port=nodes[0][1])


def seconds(name: str, ms: str) -> dict[str, Any]:
    return {} if ms == "default" else {name: int(ms) / 1000}


def lock_options(mode: str, lease: str, timeout: str) -> dict[str, Any]:
    times = seconds("lease", lease) | seconds("timeout", timeout)
    return {"shared": mode == "shared", "on_lost": lambda: say("losing"), **times}


def describe(verdict: ruddle.Verdict) -> str:
    return f"{'allowed' if verdict else 'refused'} {verdict.remaining} {verdict.retry_after}"


class Threaded:
    def __init__(self, kind: str, addresses: str, poll: str) -> None:
        self.client = connect(redis, kind, addresses)
        self.ruddle = ruddle.Ruddle(self.client, **seconds("poll", poll))

    def run(self, words: list[str]) -> str:
        match words:
            case ["get", key]:
                return f"got {self.client.get(key)}"
            case ["cached", key, lease]:
                return f"value {self.ruddle.cached('{key}', **seconds('lease', lease))(query)(key) or 'absent'}"
            case ["invalidate", key]:
                self.ruddle.cached("{key}")(query).invalidate(key)
                return "invalidated"
            case ["lock", key, *options]:
                with self.ruddle.lock(key, **lock_options(*options)) as token:
                    ask(f"holding {token}")
                return "released"
            case ["id", key]:
                return f"id {self.ruddle.next_id(key)}"
            case ["limit", key]:
                return describe(self.ruddle.rate_limit(key, 2, 3600))
            case ["sell", key, folder, seller]:
                while True:
                    with self.ruddle.lock(key) as token:
                        if not sell(folder, seller, token):
                            return "sold-out"
        raise ValueError(words)


class Asynchronous:
    def __init__(self, kind: str, addresses: str, poll: str) -> None:
        self.client = connect(redis.asyncio, kind, addresses)
        self.ruddle = ruddle.asyncio.Ruddle(self.client, **seconds("poll", poll))
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self.loop.run_forever, daemon=True).start()

    def run(self, words: list[str]) -> str:
        return asyncio.run_coroutine_threadsafe(self.run_in_loop(words), self.loop).result()

    async def run_in_loop(self, words: list[str]) -> str:
        async def load(key: str) -> str | None:
            return await asyncio.to_thread(query, key)

        match words:
            case ["get", key]:
                return f"got {await self.client.get(key)}"
            case ["cached", key, lease]:
                return f"value {await self.ruddle.cached('{key}', **seconds('lease', lease))(load)(key) or 'absent'}"
            case ["invalidate", key]:
                await self.ruddle.cached("{key}")(load).invalidate(key)
                return "invalidated"
            case ["lock", key, *options]:
                async with self.ruddle.lock(key, **lock_options(*options)) as token:
                    await asyncio.to_thread(ask, f"holding {token}")
                return "released"
            case ["id", key]:
                return f"id {await self.ruddle.next_id(key)}"
            case ["limit", key]:
                return describe(await self.ruddle.rate_limit(key, 2, 3600))
            case ["sell", key, folder, seller]:
                while True:
                    async with self.ruddle.lock(key) as token:
                        if not await asyncio.to_thread(sell, folder, seller, token):
                            return "sold-out"
        raise ValueError(words)


def report(run: Callable[[list[str]], str], words: list[str]) -> None:
    try:
        say(run(words))
    except ruddle.LockLostError:
        say("lost")
    except ruddle.LockTimeoutError:
        say("timeout")
    except ruddle.UnsupportedServerError as error:
        say(f"unsupported {error}")
    except (RuntimeError, redis.RedisError, redis.exceptions.RedisClusterException) as error:
        say(f"error {error!r}")


def main() -> None:
    worker: Threaded | Asynchronous
    for line in sys.stdin:
        match line.split():
            case ["connect", library, *options]:
                worker = (Threaded if library == "redis-py" else Asynchronous)(*options)
                say("connected")
            case ["answer", answer]:
                answers.put(answer)
            case words:
                threading.Thread(target=report, args=(worker.run, words), daemon=True).start()


main()
