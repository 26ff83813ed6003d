#!/usr/bin/env python3
"""What an operation costs beside 1,000 and 10,000 things that it does not concern. Needs Linux."""

import argparse
import contextlib
import dataclasses
import os
import resource
import socket
import statistics
import struct
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from compare import add_runs_argument, build_ruddle, peers
from servers import START_LIMIT_SECONDS, BenchError, Program, Server, running
from tables import heading, row

SIZES = (1_000, 10_000)
SPARE_DESCRIPTORS = 100
# Fewer than a listener's backlog, so that no connection is dropped and tried again a second later.
CONNECT_BATCH = 100
PIPELINE = 20
MEASURE_SECONDS = 0.05
IDLE_SECONDS = 0.5
# So many of a crowd are used up by one measurement.
SOME = 100
HOUR_MS = 3_600_000

# A command's words are split at spaces, unless they are given one by one.
Command = str | Sequence[str]
# A title, and CPU microseconds.
Figures = Iterator[tuple[str, float]]


def encode(command: Command) -> bytes:
    words = command.split() if isinstance(command, str) else command
    return (f"*{len(words)}\r\n" + "".join(f"${len(word)}\r\n{word}\r\n" for word in words)).encode()


class Stage:
    """A fresh server, the connection that is measured, and a crowd of others whose replies are never read."""

    def __init__(self, server: Server, size: int, stack: contextlib.ExitStack) -> None:
        self.server, self.size, self._stack = server, size, stack
        self._connection = self._connect()
        self._replies = stack.enter_context(self._connection.makefile("rb"))
        self._own_id = int(self.ask("CLIENT ID"))
        self.crowd: list[socket.socket] = []

    def _connect(self) -> socket.socket:
        connection = self._stack.enter_context(socket.socket())
        # A reset leaves no port in TIME_WAIT, of which there would be more than the system has.
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        connection.connect(("127.0.0.1", self.server.port))
        return connection

    def _read(self) -> str:
        """One reply. Of an array, the last element."""
        line = self._replies.readline().decode().rstrip()
        if not line or line[0] == "-":
            raise BenchError(f"{self.server.name} answered {line!r}")
        text = line[1:]
        if line[0] == "$" and int(text) >= 0:
            text = self._replies.read(int(text) + 2)[:-2].decode()
        elif line[0] == "*":
            for _ in range(int(text)):
                text = self._read()
        return text

    def run(self, commands: Iterable[Command]) -> list[str]:
        requests = [encode(command) for command in commands]
        self._connection.sendall(b"".join(requests))
        return [self._read() for _ in requests]

    def ask(self, command: Command) -> str:
        return self.run([command])[0]

    def fill(self, command: Callable[[int], Command]) -> None:
        for start in range(0, self.size, 500):
            self.run(map(command, range(start, min(start + 500, self.size))))

    def gather(self, field: str, command: Callable[[int], Command]) -> None:
        """Has each of the crowd send a command, and waits until a field of INFO counts them all."""
        for number in range(self.size):
            if number == len(self.crowd):
                self.crowd.append(self._connect())
            self.crowd[number].sendall(encode(command(number)))
            if number % CONNECT_BATCH == 0:
                self.ask("PING")
        self._await_size(field)

    def subscribe(self, field: str, command: Command) -> None:
        """Has one more client send a command, and waits until a field of INFO counts all that it names."""
        self._connect().sendall(encode(command))
        self._await_size(field)

    def _await_size(self, field: str) -> None:
        deadline = time.monotonic() + START_LIMIT_SECONDS
        while int(self.ask("INFO clients stats").split(f"\n{field}:")[1].split()[0]) < self.size:
            if time.monotonic() > deadline:
                raise BenchError(f"{field} of {self.server.name} did not reach {self.size}")
            time.sleep(0.01)

    def middle_id(self, number: int) -> int:
        """The id of a client from the middle of the crowd."""
        return self._own_id + self.size // 2 + number

    def cost(self, *commands: str | Callable[[int], Command], most: int = 100_000) -> float:
        """CPU microseconds for the commands together, pipelined. A function is given the number of the round."""
        rounds, before, deadline = 0, self.server.cpu_ns(), time.monotonic() + MEASURE_SECONDS
        while rounds < most and (rounds == 0 or time.monotonic() < deadline):
            numbers = range(rounds, min(rounds + PIPELINE, most))
            self.run(it if isinstance(it, str) else it(number) for number in numbers for it in commands)
            rounds = numbers.stop
        # Clients that were served get their replies after the last command has got its own.
        self.ask("PING")
        return (self.server.cpu_ns() - before) / rounds / 1000

    def idle(self) -> float:
        """CPU microseconds in a second without requests."""
        before, started = self.server.cpu_ns(), time.monotonic()
        time.sleep(IDLE_SECONDS)
        return (self.server.cpu_ns() - before) / (time.monotonic() - started) / 1000


def clients(stage: Stage) -> Figures:
    stage.gather("connected_clients", lambda _: "PING")
    yield "a second of idling", stage.idle()
    yield "INFO", stage.cost("INFO")
    yield "CLIENT LIST ID", stage.cost(lambda _: f"CLIENT LIST ID {stage.middle_id(0)}")
    yield "ACL SETUSER and DELUSER", stage.cost("ACL SETUSER guest", "ACL DELUSER guest")
    stage.gather("watching_clients", lambda _: "WATCH key")
    yield "WATCH and UNWATCH of a key that all watch", stage.cost("WATCH key", "UNWATCH")
    yield "SET of that key", stage.cost("SET key 1")
    stage.gather("tracking_total_prefixes", lambda n: f"CLIENT TRACKING ON BCAST PREFIX user:{n}:")
    yield "SET under none of their tracking prefixes", stage.cost("SET user:5x 1")
    yield "CLIENT KILL ID", stage.cost(lambda n: f"CLIENT KILL ID {stage.middle_id(n)}", most=SOME)


def waiters(stage: Stage) -> Figures:
    stage.gather("blocked_clients", lambda _: "BLPOP jobs 0")
    yield "RPUSH of one job", stage.cost("RPUSH jobs job", most=SOME)
    yield "one leaves from the middle", stage.cost(lambda n: f"CLIENT UNBLOCK {stage.middle_id(n)}", most=SOME)
    yield "SET and DEL of their key", stage.cost("SET jobs 1", "DEL jobs")


def stream_with_history(stage: Stage) -> None:
    stage.run(f"XADD stream {number}-1 field 1" for number in range(2 * SOME))


def removals(stage: Stage) -> Figures:
    yield "XDEL", stage.cost(lambda n: f"XDEL stream {n}-1", most=SOME)
    yield "XTRIM", stage.cost(lambda n: f"XTRIM stream MINID {SOME + n + 1}", most=SOME)


def consumers(stage: Stage) -> Figures:
    stream_with_history(stage)
    stage.ask("XGROUP CREATE stream group $")
    stage.gather("blocked_clients", lambda n: f"XREADGROUP GROUP group c{n} COUNT 1 BLOCK 0 STREAMS stream >")
    yield from removals(stage)
    yield "XADD of one job", stage.cost(lambda n: f"XADD stream {1000 + n}-1 field 1", most=SOME)
    yield "XACK", stage.cost(lambda n: f"XACK stream group {1000 + n}-1", most=SOME)


def groups(stage: Stage) -> Figures:
    stream_with_history(stage)
    stage.fill(lambda n: f"XGROUP CREATE stream g{n} $")
    stage.gather("blocked_clients", lambda n: f"XREADGROUP GROUP g{n} consumer BLOCK 0 STREAMS stream >")
    yield from removals(stage)
    yield "XGROUP CREATE and DESTROY", stage.cost("XGROUP CREATE stream new $", "XGROUP DESTROY stream new")


def channels(stage: Stage) -> Figures:
    names = [f"room:{number}" for number in range(stage.size)]
    stage.subscribe("pubsub_channels", ["SUBSCRIBE", *names])
    yield "PUBLISH to one", stage.cost("PUBLISH room:5 hello", most=1000)
    yield "SUBSCRIBE and UNSUBSCRIBE", stage.cost("SUBSCRIBE other", "UNSUBSCRIBE other")
    stage.subscribe("pubsub_patterns", ["PSUBSCRIBE", *(f"{name}:*" for name in names)])
    yield "PUBLISH to one of as many patterns", stage.cost("PUBLISH room:5:news hello", most=1000)
    yield "PSUBSCRIBE and PUNSUBSCRIBE", stage.cost("PSUBSCRIBE other:*", "PUNSUBSCRIBE other:*")
    yield "taking a channel from another user", stage.cost("ACL SETUSER u &news", "ACL SETUSER u resetchannels")


def users(stage: Stage) -> Figures:
    stage.fill(lambda n: f"ACL SETUSER u{n} on >secret +@all ~*")
    yield "ACL SETUSER", stage.cost("ACL SETUSER u5 on")
    yield "AUTH", stage.cost("AUTH u5 secret")
    rules = ["ACL", "SETUSER", "u5", "resetkeys", *(f"~user:{number}:*" for number in range(stage.size))]
    yield "ACL SETUSER with as many key patterns, for each", stage.cost(lambda _: rules, most=1) / stage.size
    yield "GET under those patterns", stage.cost(f"GET user:{stage.size - 1}:name")


def library(number: int) -> Command:
    source = f"#!lua name=l{number}\nredis.register_function('f{number}', function() return 1 end)"
    return ["FUNCTION", "LOAD", source]


def scripts(stage: Stage) -> Figures:
    stage.fill(lambda n: ["SCRIPT", "LOAD", f"return {n}"])
    yield "EVALSHA", stage.cost(f"EVALSHA {stage.ask(['SCRIPT', 'LOAD', 'return 5'])} 0")
    yield "SCRIPT LOAD", stage.cost(lambda n: ["SCRIPT", "LOAD", f"return -{n}"], most=5 * SOME)


def libraries(stage: Stage) -> Figures:
    stage.fill(library)
    yield "FCALL", stage.cost("FCALL f5 0")
    yield "FUNCTION LOAD", stage.cost(lambda n: library(stage.size + n), most=5 * SOME)
    yield "FUNCTION DELETE", stage.cost(lambda n: f"FUNCTION DELETE l{n}", most=5 * SOME)


def slots(stage: Stage) -> Figures:
    stage.fill(lambda n: f"SET key:{n} 1")
    yield "a second of idling", stage.idle()
    yield (
        "CLUSTER COUNTKEYSINSLOT and GETKEYSINSLOT",
        stage.cost("CLUSTER COUNTKEYSINSLOT 5", "CLUSTER GETKEYSINSLOT 5 1"),
    )
    yield "CLUSTER SLOTS", stage.cost("CLUSTER SLOTS")


def lock_waiters(stage: Stage) -> Figures:
    stage.ask(f"LOCK.ACQUIRE lock writer {HOUR_MS}")
    stage.gather("blocked_clients", lambda n: f"LOCK.ACQUIRE lock r{n} {HOUR_MS} SHARED WAIT 0")
    yield "LOCK.INFO", stage.cost("LOCK.INFO lock")
    yield "one leaves from the middle", stage.cost(lambda n: f"CLIENT UNBLOCK {stage.middle_id(n)}", most=SOME)
    yield "a release that lets the readers in", stage.cost("LOCK.RELEASE lock writer", most=1)


def kept_locks(stage: Stage) -> Figures:
    stage.fill(lambda n: f"LOCK.ACQUIRE lock:{n} owner {HOUR_MS} KEEPALIVE")
    yield "a second of idling", stage.idle()
    yield "LOCK.ACQUIRE and RELEASE", stage.cost("LOCK.ACQUIRE new owner 1000 KEEPALIVE", "LOCK.RELEASE new owner")


def cache_leases(stage: Stage) -> Figures:
    stage.fill(lambda n: f"CACHE.GET key:{n} LEASE {HOUR_MS}")
    yield "a second of idling", stage.idle()
    yield "CACHE.GET and DEL", stage.cost("CACHE.GET new LEASE 1000", "DEL new")
    stage.gather("blocked_clients", lambda _: "CACHE.GET key:5 LEASE 60000 WAIT 0")
    yield "passing a lease on to one of as many waiters", stage.cost("DEL key:5", most=SOME)


@dataclass(frozen=True)
class Crowd:
    name: str
    title: str
    measure: Callable[[Stage], Figures]
    is_ruddle_only: bool = False
    is_in_cluster: bool = False


CROWDS = (
    Crowd("clients", "clients", clients),
    Crowd("waiters", "BLPOP waiters", waiters),
    Crowd("consumers", "blocked consumers", consumers),
    Crowd("groups", "blocked groups", groups),
    Crowd("channels", "channels", channels),
    Crowd("users", "users", users),
    Crowd("scripts", "scripts", scripts),
    Crowd("libraries", "libraries", libraries),
    Crowd("slots", "keys in a cluster's slots", slots, is_in_cluster=True),
    Crowd("lock-waiters", "lock waiters", lock_waiters, is_ruddle_only=True),
    Crowd("kept-locks", "kept-alive locks", kept_locks, is_ruddle_only=True),
    Crowd("cache-leases", "cache leases", cache_leases, is_ruddle_only=True),
)


def one_run(crowd: Crowd, program: Program, size: int, core: int) -> dict[str, float]:
    arguments = (*program.arguments, "--maxclients", str(size + SPARE_DESCRIPTORS // 2))
    program = dataclasses.replace(program, arguments=arguments, is_cluster_node=crowd.is_in_cluster)
    # The server goes first, so that it need not see its crowd leave.
    with contextlib.ExitStack() as stack, running(program, core) as server:
        return dict(crowd.measure(Stage(server, size, stack)))


def figures(crowd: Crowd, program: Program, size: int, core: int, runs: int) -> dict[str, float]:
    results = [one_run(crowd, program, size, core) for _ in range(runs)]
    return {title: statistics.median(result[title] for result in results) for title in results[0]}


def table(crowds: Sequence[Crowd], programs: Sequence[Program], core: int, runs: int) -> None:
    caption = (
        f"Server CPU microseconds beside {SIZES[0]:,} bystanders, then beside {SIZES[1]:,}. Median of {runs} runs."
    )
    heading(caption, "bystanders: work", *(program.name for program in programs))
    for crowd in crowds:
        able = programs[:1] if crowd.is_ruddle_only else programs
        results = [[figures(crowd, program, size, core, runs) for size in SIZES] for program in able]
        for title in results[0][0]:
            cells = [" → ".join(f"{at_size[title]:,.1f}" for at_size in result) for result in results]
            row(f"{crowd.title}: {title}", *cells, *[""] * (len(programs) - len(able)))


def main() -> None:
    names = [crowd.name for crowd in CROWDS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=names, help=f"any of {', '.join(names)} (default: all)")
    parser.add_argument("--ruddle", type=Path, help="the binary to measure (default: build a release one)")
    parser.add_argument("--alone", action="store_true", help="leave out Redis and Valkey")
    add_runs_argument(parser)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(names):
        parser.error(f"no crowd is named {', '.join(sorted(unknown))}")
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if most < max(SIZES) + SPARE_DESCRIPTORS:
        raise BenchError(f"{max(SIZES)} connections need a higher 'ulimit -Hn' than {most}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    ruddle = Program("Ruddle", (arguments.ruddle or build_ruddle()).resolve(), ("--threads", "1"))
    crowds = [crowd for crowd in CROWDS if crowd.name in arguments.names]
    table(crowds, [ruddle] if arguments.alone else [ruddle, *peers()], min(os.sched_getaffinity(0)), arguments.runs)


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(f"error: {error}")
