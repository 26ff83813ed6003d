"""A primary with one replica of its own kind. The replica shares the client's core."""

import contextlib
import dataclasses
import functools
import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass

from measure import CONNECTIONS, SETTLE_SECONDS, Bench
from scenarios import Scenario
from servers import BenchError, Program, Server, running
from workloads import KEYS, SET, fill, on_keys

# A replica that falls behind has to catch up within the round. It must not be dropped instead.
SETTINGS = ("--repl-diskless-sync-delay", "0", "--client-output-buffer-limit", "replica", "0", "0", "0")
CATCH_UP_SECONDS = 60
POLL_SECONDS = 0.002


@dataclass(frozen=True)
class Costs:
    """Nanoseconds for each SET."""

    elapsed: float
    primary: float
    replica: float


def info(server: Server) -> dict[str, str]:
    return dict(line.split(":", 1) for line in server.ask("INFO replication").splitlines() if ":" in line)


def catch_up(primary: Server, replica: Server) -> None:
    offset = int(info(primary)["master_repl_offset"])
    deadline = time.monotonic() + CATCH_UP_SECONDS
    while (link := info(replica))["master_link_status"] != "up" or int(link["master_repl_offset"]) < offset:
        if time.monotonic() > deadline:
            raise BenchError(f"the replica of {primary.name} does not catch up")
        time.sleep(POLL_SECONDS)


@contextlib.contextmanager
def filled_primary(bench: Bench, program: Program) -> Iterator[Server]:
    with running(dataclasses.replace(program, arguments=program.arguments + SETTINGS), bench.server_core) as primary:
        bench.run_load(primary, fill(KEYS, SET), 0)
        yield primary


def synchronize(primary: Server, replica: Server) -> float:
    """Milliseconds from REPLICAOF until the replica has everything."""
    start = time.monotonic()
    replica.ask(f"REPLICAOF 127.0.0.1 {primary.port}")
    catch_up(primary, replica)
    return 1000 * (time.monotonic() - start)


def full_sync_ms(bench: Bench, program: Program) -> float:
    with filled_primary(bench, program) as primary:
        samples = []
        for _ in range(bench.rounds):
            with running(program, bench.client_core) as replica:
                samples.append(synchronize(primary, replica))
        return statistics.median(samples)


def one_round(bench: Bench, primary: Server, replica: Server, seed: int) -> tuple[float, ...]:
    def clocks() -> tuple[int, int, int]:
        return time.monotonic_ns(), primary.cpu_ns(), replica.cpu_ns()

    before = clocks()
    load = f"-c {CONNECTIONS} --duration {bench.seconds} --random-data {on_keys(16, SET)}"
    requests = int(bench.run_load(primary, load, seed)["requests"])
    catch_up(primary, replica)
    return tuple((end - start) / requests for start, end in zip(before, clocks(), strict=True))


MEASURED: dict[Program, Costs] = {}


def costs(bench: Bench, program: Program) -> Costs:
    if program not in MEASURED:
        with filled_primary(bench, program) as primary, running(program, bench.client_core) as replica:
            synchronize(primary, replica)
            time.sleep(SETTLE_SECONDS)
            rounds = [one_round(bench, primary, replica, seed) for seed in range(1, bench.rounds + 1)]
            if "sync_full:1\r" not in primary.ask("INFO stats"):
                raise BenchError(f"the link of {program.name} broke")
        MEASURED[program] = Costs(*map(statistics.median, zip(*rounds, strict=True)))
    return MEASURED[program]


def cost(name: str, bench: Bench, program: Program) -> float:
    return float(getattr(costs(bench, program), name))


REPLICATION_CAPTION = (
    f"SET on a million keys by {CONNECTIONS} connections at pipeline 16, with one replica on the client's core. "
    "Medians."
)
REPLICATION = (
    Scenario("replicated-set", "elapsed ns until the replica has it", functools.partial(cost, "elapsed")),
    Scenario("primary-cpu", "the primary's CPU ns", functools.partial(cost, "primary")),
    Scenario("replica-cpu", "the replica's CPU ns", functools.partial(cost, "replica")),
    Scenario("full-sync", "full sync of those keys, ms", full_sync_ms),
)
