"""Times one case of the sweep on servers that take turns, and checks that it does its work."""

import contextlib
import io
import itertools
import os
import re
import ssl
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from client import encode
from servers import BenchError, Server
from sweep_cases import Case, name_of
from sweep_values import LARGE, RESTORED, requests_to_build
from sweep_wire import Connection, bulk, checked, items, last_string, parse

ROUND_NS = 1_500_000
MOST_CALLS = 500
# Before the rounds, one call and then up to this many find out how many calls fill a round.
TRIAL_CALLS = 20
EMPTY_REPLIES = (b"$-1\r\n", b"*-1\r\n", b"*0\r\n", b"_\r\n")

# The flags of each command and subcommand.
Table = dict[str, set[bytes]]


def command_table(connection: Connection) -> Table:
    table = {}
    for entry in map(items, items(connection.ask("COMMAND"))):
        runs_alone = not entry[9] or entry[1] == b"-1"
        for name, _, flags, *_ in map(items, [entry, *items(entry[9])] if runs_alone else items(entry[9])):
            table[last_string(name).decode().lower()] = set(map(last_string, items(flags)))
    return table


@dataclass
class Contestant:
    server: Server
    control: Connection
    table: Table
    tls_port: int

    def takes_part(self, case: Case, commands: set[str]) -> bool:
        only = case.tags & {"redis", "valkey"}
        return commands <= self.table.keys() and (not only or self.server.name.split()[0].lower() in only)

    def settled_cpu_ns(self) -> int:
        """Its CPU time once all threads sleep, so that freeing in the background counts."""
        tasks = f"/proc/{self.server.pid}/task"
        for attempt in itertools.count(1):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                if not any(b") R " in Path(tasks, task, "stat").read_bytes() for task in os.listdir(tasks)):
                    break
            time.sleep(min(attempt**2 / 20_000, 0.01))
        return self.server.cpu_ns()

    def counters(self) -> tuple[int, int]:
        """The changes that it has made, and the keys that it has not found."""
        info = last_string(self.control.ask("INFO", "persistence", "stats"))
        changes, misses = re.findall(rb"(?:rdb_changes_since_last_save|keyspace_misses):(\d+)", info)
        return int(changes), int(misses)

    def copy(self, name: str, source: str, keys: Sequence[str]) -> None:
        if name in RESTORED:
            payload = last_string(self.control.ask("DUMP", source))
            checked(self.control.pipeline(encode(("RESTORE", key, "0", payload)) for key in keys))
        else:
            checked(self.control.pipeline(encode(("COPY", source, key)) for key in keys))


class Arena:
    """The servers of one family. The first is Ruddle."""

    def __init__(self, contestants: Sequence[Contestant]) -> None:
        self.contestants = contestants
        self.built: set[str] = set()
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.tls.check_hostname = False
        self.tls.verify_mode = ssl.CERT_NONE

    def measure(self, case: Case, rounds: int) -> dict[str, float]:
        """The median CPU nanoseconds per call, for each server that has the commands."""
        ours, *peers = self.contestants
        names = {name_of(command, ours.table) for command in (*case.preparation, *case.commands)}
        able = [ours, *(peer for peer in peers if peer.takes_part(case, names))]
        if len(able) == 1:
            raise BenchError("no peer has the command")
        self._build(case, able)
        with self._connections(case, able) as connections:
            turns = list(zip(able, connections, strict=True))
            calls = self._trial(case, turns, rounds)
            samples: dict[str, list[float]] = {contestant.server.name: [] for contestant in able}
            for number in range(rounds):
                first, start = number % len(turns), 1 + TRIAL_CALLS + number * calls
                for name, ns in self._round(case, turns[first:] + turns[:first], range(start, start + calls)).items():
                    samples[name].append(ns)
        return {name: statistics.median(ns) for name, ns in samples.items()}

    def _build(self, case: Case, able: Sequence[Contestant]) -> None:
        for name in case.values:
            key = case.key("$", name, 0)
            if lacking := [each for each in able if f"{each.server.name} {key}" not in self.built]:
                requests = requests_to_build(name, key, case.size)
                for contestant in lacking:
                    checked(contestant.control.pipeline(requests))
                    self.built.add(f"{contestant.server.name} {key}")

    @contextlib.contextmanager
    def _connections(self, case: Case, able: Sequence[Contestant]) -> Iterator[list[Connection]]:
        """A connection to each server, which meanwhile has the copies that all calls share."""
        with contextlib.ExitStack() as stack:
            for contestant in able:
                for sign, name in case.keys:
                    if sign == "@" and not case.is_per_call(sign, name):
                        contestant.copy(name, case.key("$", name, 0), [case.key(sign, name, 0)])
                        stack.callback(contestant.control.ask, "DEL", case.key(sign, name, 0))
            yield [stack.enter_context(contextlib.closing(self._connect(case, contestant))) for contestant in able]

    def _connect(self, case: Case, contestant: Contestant) -> Connection:
        return Connection(contestant.tls_port, self.tls) if "tls" in case.tags else Connection(contestant.server.port)

    def _trial(self, case: Case, turns: Sequence[tuple[Contestant, Connection]], rounds: int) -> int:
        """Warms the servers up, and gives the number of calls for a round."""
        most = 1 if "once" in case.tags else MOST_CALLS
        if case.size == LARGE and any(sign == "!" for sign, _ in case.keys):
            most = min(most, 1 if case.values - {"string"} else 4)
        if case.size == LARGE and any(sign == "@" for sign, _ in case.keys):
            # The calls must not use up the copy that they share.
            most = min(most, max(1, (case.elements // case.elements_per_call // 2 - TRIAL_CALLS) // rounds))

        def fitting(costs: dict[str, float]) -> int:
            return max(1, min(most, int(ROUND_NS / max(costs.values()))))

        calls = min(TRIAL_CALLS, fitting(self._round(case, turns, range(1), is_checked=True)))
        return fitting(self._round(case, turns, range(1, 1 + calls), is_checked=True)) if calls > 1 else 1

    def _round(
        self, case: Case, turns: Sequence[tuple[Contestant, Connection]], calls: range, is_checked: bool = False
    ) -> dict[str, float]:
        preparation = list(dict.fromkeys(case.requests(case.preparation, calls))) if case.preparation else []
        requests = case.requests(case.commands, calls)
        own_keys = {
            name: [case.key(sign, name, call) for call in calls]
            for sign, name in case.keys
            if case.is_per_call(sign, name)
        }
        costs = {}
        for contestant, connection in turns:
            try:
                for name in own_keys.keys() & case.values:
                    contestant.copy(name, case.key("$", name, 0), own_keys[name])
                filled = with_reply(requests, checked(connection.pipeline(preparation))) if preparation else requests
                counters = contestant.counters() if is_checked else None
                before = contestant.settled_cpu_ns()
                replies = self._send(case, contestant, connection, filled)
                costs[contestant.server.name] = (contestant.settled_cpu_ns() - before) / len(calls)
                checked(replies)
                if counters and "idle" not in case.tags:
                    check_work(case, contestant, counters, replies, len(calls))
                for keys in own_keys.values():
                    contestant.control.ask("DEL", *keys)
            except BenchError as error:
                raise BenchError(f"{contestant.server.name}: {error}") from error
        return costs

    def _send(self, case: Case, contestant: Contestant, connection: Connection, requests: Sequence[bytes]) -> bytes:
        if "single" in case.tags:
            return b"".join(map(connection.single, requests))
        if "connect" not in case.tags:
            return connection.pipeline(requests)
        replies = b""
        for request in requests:
            with contextlib.closing(self._connect(case, contestant)) as new:
                replies += new.single(request)
        return replies


def with_reply(requests: list[bytes], replies: bytes) -> list[bytes]:
    """Puts the last string of the preparation's first reply in the place of `<reply>`."""
    if b"<reply>" not in requests[0]:
        return requests
    reply = bulk(last_string(parse(io.BytesIO(replies))))
    return [request.replace(bulk(b"<reply>"), reply) for request in requests]


def check_work(case: Case, contestant: Contestant, before: tuple[int, int], replies: bytes, calls: int) -> None:
    """By the command's flags: each call of a write changes something, and each call of a read finds something."""
    changes, misses = (now - then for now, then in zip(contestant.counters(), before, strict=True))
    flags = contestant.table[name_of(case.commands[0], contestant.table)]
    if b"write" in flags and changes < calls:
        raise BenchError(f"{calls} calls made {changes} changes")
    if b"readonly" in flags and (misses or replies in (empty * calls for empty in EMPTY_REPLIES)):
        raise BenchError("it finds nothing")
