"""Ruddle against itself, at a million items and at ten million."""

import contextlib
import os
import socket
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

from measure import CONNECTIONS, SETTLE_SECONDS, Bench, medians
from persistence import is_saving
from servers import Server, running
from tables import heading, row
from workloads import HSET, SET, XADD, ZADD

SIZES = (1_000_000, 10_000_000)
PROBE_PAUSE_SECONDS = 0.001
PROBE = "SET probe 1"


@dataclass(frozen=True)
class Kind:
    name: str
    add: str
    read: str
    # A write that the running snapshot must not see.
    change: str
    remove: str


KINDS = (
    Kind("keys", SET, "GET key:__rand_int__", PROBE, "FLUSHALL ASYNC"),
    Kind("hash", HSET, "HGET hash f:__rand_int__", "HINCRBY hash probe 1", "UNLINK hash"),
    Kind("set", "SADD set m:__rand_int__", "SISMEMBER set m:__rand_int__", "SADD set probe", "UNLINK set"),
    Kind("sorted set", ZADD, "ZSCORE zset m:__rand_int__", "ZADD zset 1 probe", "UNLINK zset"),
    Kind("list", "-d 16 RPUSH list __data__", "LMOVE list list LEFT RIGHT", "RPUSH list probe", "UNLINK list"),
    Kind(
        "stream",
        XADD.replace("*", "__rand_int__-1"),
        "XRANGE stream __rand_int__ + COUNT 1",
        "XADD stream * probe 1",
        "UNLINK stream",
    ),
)


@contextlib.contextmanager
def probed(server: Server, command: str, delays_ms: list[float]) -> Iterator[None]:
    """Adds the longest time that `command` took during the block."""
    done, longest = threading.Event(), 0.0

    def probe() -> None:
        nonlocal longest
        os.sched_setaffinity(0, os.sched_getaffinity(0) - os.sched_getaffinity(server.pid))
        with socket.create_connection(("127.0.0.1", server.port)) as connection:
            while not done.wait(PROBE_PAUSE_SECONDS):
                sent = time.monotonic()
                connection.sendall(f"{command}\r\n".encode())
                connection.recv(64)
                longest = max(longest, time.monotonic() - sent)

    thread = threading.Thread(target=probe)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
    delays_ms.append(1000 * longest)


def one_run(bench: Bench, kind: Kind, size: int) -> list[float]:
    delays_ms: list[float] = []
    with running(bench.programs[0], bench.server_core) as server:
        empty, started = server.resident_bytes(), server.cpu_ns()
        with probed(server, PROBE, delays_ms):
            bench.run_load(server, f"-c 1 -P 100 -n {size} -r {size} --sequential --random-data {kind.add}", 0)
        add_ns = (server.cpu_ns() - started) / size
        time.sleep(SETTLE_SECONDS)
        item_bytes = (server.resident_bytes() - empty) / size
        started = server.cpu_ns()
        reads = bench.run_load(server, f"-c {CONNECTIONS} -P 16 --duration {bench.seconds} -r {size} {kind.read}", 1)
        read_ns = (server.cpu_ns() - started) / int(reads["requests"])
        with probed(server, kind.change, delays_ms):
            server.ask("BGSAVE")
            while is_saving(server):
                time.sleep(0.05)
        with probed(server, PROBE, delays_ms):
            server.ask(kind.remove)
            time.sleep(SETTLE_SECONDS)
    return [item_bytes, add_ns, read_ns, *delays_ms]


def scale_table(bench: Bench) -> None:
    caption = (
        f"Ruddle at a million items, then at ten million, median of {bench.runs} runs. "
        "Delays are the worst that another client saw in a run, in ms."
    )
    columns = ("bytes", "add, CPU ns", "read, CPU ns", "delay in growth", "in BGSAVE", "in removal")
    heading(caption, "items", *columns)
    for kind in KINDS:
        small, large = (medians(one_run(bench, kind, size) for _ in range(bench.runs)) for size in SIZES)
        row(kind.name, *(f"{before:,.0f} → {after:,.0f}" for before, after in zip(small, large, strict=True)))
