"""How long clients are without a primary after it is killed, under three sentinels of the same kind as the servers."""

import contextlib
import dataclasses
import os
import random
import signal
import socket
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

from measure import Bench
from scenarios import Scenario
from servers import BenchError, Program, Server, running

DOWN_AFTER_MS = 1000
# An election that nobody wins is tried again after twice this.
FAILOVER_TIMEOUT_MS = 5000
LIMIT_SECONDS = 60
POLL_SECONDS = 0.002


def wait_until(what: str, holds: Callable[[], bool]) -> float:
    """The time at which a condition came true."""
    deadline = time.monotonic() + LIMIT_SECONDS
    while time.monotonic() < deadline:
        # A sentinel drops the clients of a server whose role it changes.
        with contextlib.suppress(BenchError, ConnectionError):
            if holds():
                return time.monotonic()
        time.sleep(POLL_SECONDS)
    raise BenchError(f"gave up waiting until {what}")


def named_port(sentinel: Server) -> int:
    with socket.create_connection(("127.0.0.1", sentinel.port)) as connection, connection.makefile("rb") as replies:
        connection.sendall(b"SENTINEL GET-MASTER-ADDR-BY-NAME main\r\n")
        return int([replies.readline() for _ in range(5)][-1])


def one_failover(bench: Bench, program: Program) -> tuple[float, float]:
    """Milliseconds from the kill until all sentinels name a primary that takes a write, and until it has a replica."""
    with contextlib.ExitStack() as stack:

        def start(file: str, *arguments: str) -> Server:
            path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "server.conf")
            path.write_text(file)
            launched = dataclasses.replace(program, arguments=(*program.arguments, *arguments))
            return stack.enter_context(running(launched, bench.server_core, path.parent, path))

        primary = start("repl-diskless-sync-delay 0")
        replicas = {server.port: server for server in (start(f"replicaof 127.0.0.1 {primary.port}") for _ in range(2))}
        wait_until("the replicas are online", lambda: primary.ask("INFO replication").count("state=online") == 2)
        file = (
            f"sentinel monitor main 127.0.0.1 {primary.port} 2\n"
            f"sentinel down-after-milliseconds main {DOWN_AFTER_MS}\n"
            f"sentinel failover-timeout main {FAILOVER_TIMEOUT_MS}\n"
        )
        sentinels = [start(file, "--sentinel") for _ in range(3)]
        wait_until("all have met", lambda: all("slaves=2,sentinels=3" in it.ask("INFO sentinel") for it in sentinels))
        # The kill must not always fall on the same point of the sentinels' periods.
        time.sleep(random.uniform(0.2, 1.2))

        def is_replaced() -> bool:
            port, *others = {named_port(sentinel) for sentinel in sentinels}
            return not others and port in replicas and replicas[port].ask("SET k v") == "+OK\r\n"

        def is_followed() -> bool:
            return "state=online" in replicas[named_port(sentinels[0])].ask("INFO replication")

        killed = time.monotonic()
        os.kill(primary.pid, signal.SIGKILL)
        replaced = wait_until("the primary is replaced", is_replaced)
        followed = wait_until("the other replica follows", is_followed)
        return (replaced - killed) * 1000, (followed - killed) * 1000


@cache
def failovers(bench: Bench, program: Program) -> list[tuple[float, float]]:
    return [one_failover(bench, program) for _ in range(bench.rounds)]


def figure(name: str, title: str, summary: Callable[[list[float]], float], index: int) -> Scenario:
    def measure(bench: Bench, program: Program) -> float:
        return summary([times[index] for times in failovers(bench, program)])

    return Scenario(name, title, measure)


FAILOVER_CAPTION = f"Milliseconds from killing the primary, with down-after-milliseconds {DOWN_AFTER_MS}."
FAILOVER = (
    figure("failover-write", "until every sentinel names a primary that takes writes, median", statistics.median, 0),
    figure("failover-worst", "the same, slowest round", max, 0),
    figure("failover-replica", "until the other replica follows it, median", statistics.median, 1),
)
