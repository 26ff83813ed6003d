"""Takes the figures. Each workload gets fresh servers, which take turns on one core."""

import contextlib
import csv
import shlex
import statistics
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from servers import BenchError, Cores, Program, Server, pinned, running, running_floor
from workloads import KEYS, Memory, Speed, fill

CONNECTIONS = 48
WARM_UP_SECONDS = 0.1
# Lets a server finish rehashing and free the buffers of the connection that filled it.
SETTLE_SECONDS = 1.0
# The peers' allocator takes ten seconds to return what they have freed, such as a table that has been outgrown.
RELEASE_SECONDS = 12.0
RUNS = 3

T = TypeVar("T")


def timed(load: str, seconds: float) -> str:
    return f"-c {CONNECTIONS} --duration {seconds} --random-data {load}"


def medians(runs: Iterable[Sequence[float]]) -> list[float]:
    """The median of each figure, over runs that give several."""
    return [statistics.median(samples) for samples in zip(*runs, strict=True)]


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
    # Of a procedure that starts fresh servers and gives one sample.
    runs: int = RUNS
    floor: Path | None = None

    def speed(self, workload: Speed) -> list[Figure]:
        """CPU nanoseconds per request, for each program, and then for the floor if it takes part."""
        samples = self.in_turns(workload.setup, partial(self._time, workload), workload.has_floor)
        middles = map(statistics.median, samples)
        return [Figure(mid, (max(ns) - min(ns)) / mid) for mid, ns in zip(middles, samples, strict=True)]

    def in_turns(
        self, setup: Sequence[str], take: Callable[[Server, float, int], T], with_floor: bool = False
    ) -> list[list[T]]:
        """For each program, what `take` gives in each round. It is told the seconds that it has, and a seed."""
        with self._servers() as servers, contextlib.ExitStack() as stack:
            for server in servers:
                for load in setup:
                    self._send(server, load, seed=0)
            if with_floor and self.floor:
                servers.append(stack.enter_context(running_floor(self.floor, self.server_core)))
            for server in servers:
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
        return self.resident_per_item((fill(KEYS, workload.command),), KEYS)

    def resident_per_item(self, loads: Sequence[str], items: int) -> list[float]:
        """For each program, the median growth of a fresh server under the loads, divided by `items`."""

        def run() -> list[float]:
            with self._servers() as servers:
                empty = [server.resident_bytes() for server in servers]
                for server in servers:
                    for load in loads:
                        self._send(server, load, seed=0)
                time.sleep(RELEASE_SECONDS)
                return [(it.resident_bytes() - before) / items for it, before in zip(servers, empty, strict=True)]

        return medians(run() for _ in range(self.runs))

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
