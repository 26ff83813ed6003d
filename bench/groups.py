#!/usr/bin/env python3
"""Compare a group of three with synced Redis replicas, etcd and a lone Ruddle. Needs Linux and h2load."""

import argparse
import contextlib
import dataclasses
import os
import random
import signal
import socket
import statistics
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import etcd
from compare import build_ruddle, peers, peers_folder
from failover import LIMIT_SECONDS, wait_until
from measure import CONNECTIONS, SETTLE_SECONDS, WARM_UP_SECONDS, Bench, timed
from servers import BenchError, Program, Server, free_ports, running
from tables import heading, row
from workloads import GET, KEYS, SET, fill

MEMBERS = 3
SYNCED = ("--appendonly", "yes", "--appendfsync", "always", "--repl-diskless-sync-delay", "0")
WRITE_PAUSE_SECONDS = 0.001

# Takes the seconds that it has, and gives operations a second.
Load = Callable[[float], float]


class Proxies:
    """Stand in front of the members, which call from addresses of their own, so that one can be cut off."""

    def __init__(self, stack: contextlib.ExitStack) -> None:
        self.cut_off: int | None = None
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(MEMBERS)]
        self.ports: list[int] = [listener.getsockname()[1] for listener in listeners]
        self.member_ports = free_ports(MEMBERS)
        for member, (listener, port) in enumerate(zip(listeners, self.member_ports, strict=True)):
            stack.callback(listener.shutdown, socket.SHUT_RDWR)
            threading.Thread(target=self._serve, args=(listener, member, port), daemon=True).start()

    @staticmethod
    def source(member: int) -> str:
        return f"127.0.0.{10 + member}"

    def _serve(self, listener: socket.socket, member: int, port: int) -> None:
        with contextlib.suppress(OSError):
            while True:
                caller, (source, _) = listener.accept()
                ends = {source, self.source(member)}
                threading.Thread(target=self._relay, args=(caller, port, ends), daemon=True).start()

    def _relay(self, caller: socket.socket, port: int, ends: set[str]) -> None:
        with caller, contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)) as callee:
            back = threading.Thread(target=self._carry, args=(callee, caller, ends), daemon=True)
            back.start()
            self._carry(caller, callee, ends)
            back.join()

    def _carry(self, source: socket.socket, target: socket.socket, ends: set[str]) -> None:
        with contextlib.suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                if self._passes(ends):
                    target.sendall(data)
        with contextlib.suppress(OSError):
            if self._passes(ends):
                target.shutdown(socket.SHUT_RDWR)

    def _passes(self, ends: set[str]) -> bool:
        return self.cut_off is None or self.source(self.cut_off) not in ends


@dataclass(frozen=True)
class Group:
    leader: Server
    followers: list[Server]
    cut_off_leader: Callable[[], None] | None


def state(server: Server) -> dict[str, str]:
    return dict(line.split(":", 1) for line in server.ask("GROUP INFO").splitlines() if ":" in line)


@contextlib.contextmanager
def running_group(bench: Bench, behind_proxies: bool = False) -> Iterator[Group]:
    """Three members with default settings, once they have taken a write."""
    with contextlib.ExitStack() as stack:
        proxies = Proxies(stack) if behind_proxies else None
        ports = proxies.member_ports if proxies else free_ports(MEMBERS)
        addresses = [f"127.0.0.1:{port}" for port in (proxies.ports if proxies else ports)]
        servers = []
        for member, port in enumerate(ports):
            arguments = ("--group-members", *addresses)
            if proxies:
                arguments += ("--group-address", addresses[member], "--bind-source-addr", proxies.source(member))
            program = dataclasses.replace(bench.programs[0], arguments=arguments)
            servers.append(stack.enter_context(running(program, bench.server_core, port=port)))

        def states() -> list[str]:
            return [state(server)["group_state"] for server in servers]

        wait_until("the group has formed", lambda: sorted(states()) == ["follower"] * (MEMBERS - 1) + ["leader"])
        at = states().index("leader")
        wait_until("the group takes a write", lambda: servers[at].ask("SET k v") == "+OK\r\n")
        cut_off = partial(setattr, proxies, "cut_off", at) if proxies else None
        yield Group(servers[at], servers[:at] + servers[at + 1 :], cut_off)


@contextlib.contextmanager
def synced_redis(bench: Bench) -> Iterator[Server]:
    program = dataclasses.replace(bench.programs[1], arguments=SYNCED)
    with running(program, bench.server_core) as primary, contextlib.ExitStack() as stack:
        replica = dataclasses.replace(program, arguments=(*SYNCED, "--replicaof", "127.0.0.1", str(primary.port)))
        for _ in range(MEMBERS - 1):
            stack.enter_context(running(replica, bench.server_core))
        wait_until("the replicas are online", lambda: primary.ask("INFO replication").count("state=online") == 2)
        yield primary


def load_on(bench: Bench, server: Server, load: str, operations_per_request: int = 1) -> Load:
    def run(seconds: float) -> float:
        figures = bench.run_load(server, timed(load, seconds), random.randrange(2**32))
        return float(figures["rps"]) * operations_per_request

    return run


def compare(bench: Bench, title: str, ours: Load, peer_name: str, peer: Load) -> None:
    samples: dict[Load, list[float]] = {ours: [], peer: []}
    for load in samples:
        load(WARM_UP_SECONDS)
    for number in range(bench.rounds):
        for load in (ours, peer) if number % 2 else (peer, ours):
            samples[load].append(load(bench.seconds))
    our_rate, peer_rate = map(statistics.median, samples.values())
    spread = max((max(rates) - min(rates)) / statistics.median(rates) for rates in samples.values())
    ratio = our_rate / peer_rate
    figures = f"{our_rate:,.0f}", peer_name, f"{peer_rate:,.0f}", f"{spread:.0%}", f"{ratio:.2f}x"
    row(title, *figures)


def speed_heading(bench: Bench, what: str) -> None:
    caption = (
        f"{what} a second by {CONNECTIONS} connections, median of {bench.rounds} rounds of {bench.seconds} s. "
        "All nodes and the client share the machine."
    )
    heading(caption, "work", "group", "against", "its rate", "spread", "ratio")


def writes_table(bench: Bench, keys: int) -> None:
    programs = etcd.install(peers_folder() / "etcd")
    speed_heading(bench, "Writes")
    with running_group(bench) as group:
        ours = {depth: load_on(bench, group.leader, f"-r {keys} -P {depth} {SET}") for depth in (1, 16)}
        with synced_redis(bench) as primary:
            for depth, load in ours.items():
                batch = " ';' ".join(["SET key:__rand_int__ __data__"] * depth + ["WAITAOF 1 1 0"])
                peer = load_on(bench, primary, f"-r {keys} -d 32 {batch}", depth)
                compare(bench, f"SET, pipeline {depth}", load, f"{primary.name} with WAITAOF", peer)
        with etcd.running_etcd(programs) as nodes:
            compare(bench, "SET, pipeline 1", ours[1], f"etcd {etcd.VERSION}", nodes.puts_per_second)
            print(f"\nh2load, which drove etcd, took {statistics.median(nodes.client_loads):.0%} of a core.")


def reads_and_memory_tables(bench: Bench, keys: int) -> None:
    with running_group(bench) as group, running(bench.programs[0], bench.server_core) as lone:
        servers = [lone, group.leader, *group.followers]
        empty = [server.resident_bytes() for server in servers]
        for server in (lone, group.leader):
            bench.run_load(server, fill(keys, SET), 0)
        wait_until(
            "the followers have all keys", lambda: len({state(it)["group_applied_index"] for it in servers[1:]}) == 1
        )
        time.sleep(SETTLE_SECONDS)
        alone, *members = ((it.resident_bytes() - before) / keys for it, before in zip(servers, empty, strict=True))
        caption = f"Resident bytes per key at {keys:,} keys, in one run. The ratio is that of the larger member."
        heading(caption, "item", "leader", "follower", "a lone Ruddle", "ratio")
        ratio = max(members) / alone
        sizes = (f"{size:.1f}" for size in (members[0], max(members[1:]), alone))
        row("string of 32 bytes", *sizes, f"{ratio:.2f}x")

        speed_heading(bench, "Reads")
        ours, peer = (load_on(bench, server, f"-r {keys} -P 16 {GET}") for server in (group.leader, lone))
        compare(bench, "GET on the leader, pipeline 16", ours, "a lone Ruddle", peer)


def longest_gap_ms(follower: Server, is_over: threading.Event) -> float:
    """Write as a plain client does, with no timeout to help it, until one write has begun after `is_over`."""
    acknowledged, gap = time.monotonic(), 0.0
    while time.monotonic() < acknowledged + LIMIT_SECONDS:
        with (
            contextlib.suppress(OSError),
            socket.create_connection(("127.0.0.1", follower.port), LIMIT_SECONDS) as connection,
            connection.makefile("rb") as replies,
        ):
            while True:
                time.sleep(WRITE_PAUSE_SECONDS)
                is_last = is_over.is_set()
                connection.sendall(b"SET k v\r\n")
                if replies.readline() != b"+OK\r\n":
                    break
                now = time.monotonic()
                acknowledged, gap = now, max(gap, now - acknowledged)
                if is_last:
                    return gap * 1000
    raise BenchError("writes did not resume")


@dataclass(frozen=True)
class Fault:
    title: str
    # None cuts the leader off.
    strike: Callable[[Server], object] | None


FAULTS = (
    Fault("the leader is killed", lambda leader: os.kill(leader.pid, signal.SIGKILL)),
    Fault("the leader is frozen", lambda leader: os.kill(leader.pid, signal.SIGSTOP)),
    Fault("the leader is cut off", None),
    Fault("the leader gets SIGTERM", lambda leader: os.kill(leader.pid, signal.SIGTERM)),
    Fault("GROUP TRANSFER", lambda leader: leader.ask("GROUP TRANSFER")),
)


def one_failover(bench: Bench, fault: Fault) -> float:
    with running_group(bench, behind_proxies=fault.strike is None) as group, ThreadPoolExecutor() as threads:
        is_over = threading.Event()
        gaps = [threads.submit(longest_gap_ms, follower, is_over) for follower in group.followers]
        try:
            # The fault must not always fall on the same point of the heartbeats' period.
            time.sleep(random.uniform(0.2, 0.6))
            if fault.strike:
                fault.strike(group.leader)
            elif group.cut_off_leader:
                group.cut_off_leader()
            wait_until("another leads", lambda: any(state(it)["group_state"] == "leader" for it in group.followers))
        finally:
            is_over.set()
        return max(gap.result() for gap in gaps)


def failover_table(bench: Bench, _keys: int) -> None:
    caption = (
        "The longest time without an acknowledged write, in milliseconds, for plain clients of the other two members. "
        f"{bench.rounds} rounds, with default settings."
    )
    heading(caption, "fault", "median", "slowest")
    for fault in FAULTS:
        gaps = [one_failover(bench, fault) for _ in range(bench.rounds)]
        row(fault.title, f"{statistics.median(gaps):,.0f}", f"{max(gaps):,.0f}")


TABLES = {"writes": writes_table, "reads-and-memory": reads_and_memory_tables, "failover": failover_table}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(TABLES), help=f"any of {', '.join(TABLES)} (default: all)")
    parser.add_argument("--rounds", type=int, default=5, help="turns each side takes (default: %(default)s)")
    parser.add_argument("--seconds", type=float, default=3, help="length of a turn (default: %(default)s)")
    parser.add_argument("--keys", type=int, default=KEYS, help="different keys (default: %(default)s)")
    parser.add_argument("--ruddle", type=Path, help="the binary to measure (default: build a release one)")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(TABLES):
        parser.error(f"no table is named {', '.join(sorted(unknown))}")
    if arguments.rounds < 1 or arguments.seconds <= 0 or arguments.keys < 1000:
        parser.error("--rounds and --seconds must be positive, and --keys at least 1000")
    ruddle = (arguments.ruddle or build_ruddle()).resolve()
    cores = ",".join(map(str, os.sched_getaffinity(0)))
    bench = Bench((Program("Ruddle", ruddle), peers()[0]), ruddle, cores, cores, arguments.rounds, arguments.seconds)
    for name in arguments.names:
        TABLES[name](bench, arguments.keys)


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(f"error: {error}")
