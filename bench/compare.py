#!/usr/bin/env python3
"""Compare Ruddle's CPU time and memory with Redis's and Valkey's. Needs Linux and two cores."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from cluster import cluster_table
from connections import CONNECTIONS, CONNECTIONS_CAPTION
from failover import FAILOVER, FAILOVER_CAPTION
from jobs import JOBS, JOBS_CAPTION
from latency import LATENCY, LATENCY_CAPTION
from limits import LIMITS, LIMITS_CAPTION
from locks import LOCKS, LOCKS_CAPTION
from measure import RUNS, Bench
from persistence import PERSISTENCE, PERSISTENCE_CAPTION
from replication import REPLICATION, REPLICATION_CAPTION
from scale import scale_table
from scenarios import scenario_table
from servers import BenchError, Program
from stalls import STALLS, STALLS_CAPTION
from tables import memory_table, speed_table
from threads import THREADS, THREADS_CAPTION
from workloads import MEMORY, SPEED, Memory, Speed

REPOSITORY = Path(__file__).resolve().parent.parent
SCENARIOS = {
    "latency": (LATENCY_CAPTION, LATENCY),
    "threads": (THREADS_CAPTION, THREADS),
    "persistence": (PERSISTENCE_CAPTION, PERSISTENCE),
    "replication": (REPLICATION_CAPTION, REPLICATION),
    "limits": (LIMITS_CAPTION, LIMITS),
    "jobs": (JOBS_CAPTION, JOBS),
    "stalls": (STALLS_CAPTION, STALLS),
    "connections": (CONNECTIONS_CAPTION, CONNECTIONS),
    "failover": (FAILOVER_CAPTION, FAILOVER),
    "locks": (LOCKS_CAPTION, LOCKS),
}


def odd_number(text: str) -> int:
    if (number := int(text)) < 1 or number % 2 == 0:
        raise argparse.ArgumentTypeError("a median needs a positive, odd number of runs")
    return number


def add_runs_argument(parser: argparse.ArgumentParser) -> None:
    meaning = "fresh servers for a figure that each gives once (default: %(default)s)"
    parser.add_argument("--runs", type=odd_number, default=RUNS, help=meaning)


def parse_arguments() -> argparse.Namespace:
    workloads: tuple[Speed | Memory, ...] = (*SPEED, *MEMORY)
    groups: dict[str, list[str]] = {}
    for workload in workloads:
        groups.setdefault(workload.group, []).append(workload.name)
    groups |= {group: [scenario.name for scenario in scenarios] for group, (_, scenarios) in SCENARIOS.items()}
    groups["scale"] = []
    groups["cluster"] = []
    listing = "\n".join(f"  {group}: {' '.join(names)}" for group, names in groups.items())
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"groups and their workloads:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", default=list(groups), help="groups or workloads (default: all)")
    parser.add_argument("--rounds", type=int, default=5, help="turns each server takes (default: %(default)s)")
    parser.add_argument("--seconds", type=float, default=0.5, help="length of a turn (default: %(default)s)")
    add_runs_argument(parser)
    parser.add_argument("--ruddle", type=Path, help="the binary to measure (default: build a release one)")
    parser.add_argument("--client", type=Path, help="the ruddle binary that makes the load (default: the same)")
    parser.add_argument(
        "--floor",
        type=Path,
        metavar="PROGRAM",
        help="also time the GETs of `core` on `PROGRAM PORT`, which answers each request with a string of 32 bytes",
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(groups) - {name for names in groups.values() for name in names}:
        parser.error(f"no group or workload is named {', '.join(sorted(unknown))}")
    if arguments.rounds < 1 or arguments.seconds <= 0:
        parser.error("--rounds and --seconds must be positive")
    return arguments


def cargo(*arguments: str) -> None:
    if subprocess.run(["cargo", *arguments], cwd=REPOSITORY, stdout=sys.stderr, check=False).returncode != 0:
        raise BenchError(f"cargo {' '.join(arguments)} failed")


def build_ruddle() -> Path:
    cargo("build", "--release", "--package", "ruddle")
    return REPOSITORY / os.environ.get("CARGO_TARGET_DIR", "target") / "release/ruddle"


def peers_folder() -> Path:
    return REPOSITORY / os.environ.get("RUDDLE_PEERS", "target/peers")


def peers() -> list[Program]:
    folder = peers_folder()
    programs = [
        Program("Redis 8.8", folder / "redis/bin/redis-server"),
        Program("Valkey 9.1", folder / "valkey/bin/valkey-server"),
    ]
    if not all(program.path.exists() for program in programs):
        cargo("run", "--package", "ruddle-interop", "--", "peers")
    return programs


def main() -> None:
    arguments = parse_arguments()
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        raise BenchError("the server and the client each need a core")
    ruddle = (arguments.ruddle or build_ruddle()).resolve()
    bench = Bench(
        programs=(Program("Ruddle", ruddle, ("--threads", "1")), *peers()),
        client=arguments.client or ruddle,
        server_core=cores[0],
        client_core=cores[-1],
        rounds=arguments.rounds,
        seconds=arguments.seconds,
        runs=arguments.runs,
        floor=arguments.floor.resolve() if arguments.floor else None,
    )
    chosen = set(arguments.names)
    if speed := [workload for workload in SPEED if chosen & {workload.name, workload.group}]:
        speed_table(bench, speed)
    if memory := [workload for workload in MEMORY if chosen & {workload.name, workload.group}]:
        memory_table(bench, memory)
    for group, (caption, scenarios) in SCENARIOS.items():
        if wanted := [scenario for scenario in scenarios if chosen & {scenario.name, group}]:
            scenario_table(bench, caption, wanted)
    if "scale" in chosen:
        scale_table(bench)
    if "cluster" in chosen:
        cluster_table(bench)


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(f"error: {error}")
