"""Takes the figures. Each workload gets fresh servers, which take turns on one core."""

import contextlib
import csv
import shlex
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from servers import BenchError, Cores, Program, Server, pinned, running
from workloads import KEYS, Memory, Speed, fill

CONNECTIONS = 48
WARM_UP_SECONDS = 0.1
# Lets a server finish rehashing and free the buffers of the connection that filled it.
SETTLE_SECONDS = 1.0

T = TypeVar("T")


def timed(load: str, seconds: float) -> str:
    return f"-c {CONNECTIONS} --duration {seconds} --random-data {load}"


@dataclass(frozen=True)
class Figure:
    median: float
    # The range of the rounds, as a share of the median.
    spread: float


@dataclass(frozen=True)
class Bench:
    programs: Sequence[Program]
    client: Path
    server_core: Cores
    client_core: Cores
    rounds: int
    seconds: float

    def speed(self, workload: Speed) -> list[Figure]:
        """CPU nanoseconds per request, for each program."""
        samples = self.in_turns(workload.setup, partial(self._time, workload))
        medians = map(statistics.median, samples)
        return [Figure(mid, (max(ns) - min(ns)) / mid) for mid, ns in zip(medians, samples, strict=True)]

    def in_turns(self, setup: Sequence[str], take: Callable[[Server, float, int], T]) -> list[list[T]]:
        """For each program, what `take` gives in each round. It is told the seconds that it has, and a seed."""
        with self._servers() as servers:
            for server in servers:
                for load in setup:
                    self._send(server, load, seed=0)
                take(server, WARM_UP_SECONDS, 1)
            samples: dict[Server, list[T]] = {server: [] for server in servers}
            for number in range(self.rounds):
                first = number % len(servers)
                for server in servers[first:] + servers[:first]:
                    samples[server].append(take(server, self.seconds, 2 + number))
        return list(samples.values())

    def client_figures(self, setup: Sequence[str], load: str) -> dict[str, list[dict[str, str]]]:
        """For each program's name, the client's figures in each round."""

        def take(server: Server, seconds: float, seed: int) -> dict[str, str]:
            return self.run_load(server, timed(load, seconds), seed)

        return dict(zip((program.name for program in self.programs), self.in_turns(setup, take), strict=True))

    def memory(self, workload: Memory) -> list[float]:
        """Resident bytes per item, for each program."""
        with self._servers() as servers:
            empty = [server.resident_bytes() for server in servers]
            for server in servers:
                self._send(server, fill(KEYS, workload.command), seed=0)
            time.sleep(SETTLE_SECONDS)
            return [(server.resident_bytes() - before) / KEYS for server, before in zip(servers, empty, strict=True)]

    @contextlib.contextmanager
    def _servers(self) -> Iterator[list[Server]]:
        with contextlib.ExitStack() as stack:
            yield [stack.enter_context(running(program, self.server_core)) for program in self.programs]

    def _time(self, workload: Speed, server: Server, seconds: float, seed: int) -> float:
        for load in workload.reset:
            self._send(server, load, seed)
        before = server.cpu_ns()
        requests = self._send(server, timed(workload.load, seconds), seed)
        return (server.cpu_ns() - before) / requests

    def _send(self, server: Server, load: str, seed: int) -> int:
        """Run a load and count its requests."""
        return int(self.run_load(server, load, seed)["requests"])

    def run_load(self, server: Server, load: str, seed: int) -> dict[str, str]:
        """The client's figures for a load, by their CSV names. Any error reply makes the client fail."""
        flags = ["-p", str(server.port), "--seed", str(seed), "--csv"]
        command = pinned(self.client_core, self.client, "benchmark", *flags, *shlex.split(load))
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            raise BenchError(f"{server.name}, {load}:\n{result.stderr}")
        return next(csv.DictReader(result.stdout.splitlines()))
