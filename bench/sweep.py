#!/usr/bin/env python3
"""Time every command beside Redis and Valkey, and list the cases in which one of them is faster. Needs Linux."""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from compare import build_ruddle, peers
from servers import BenchError, Program, free_ports, running
from sweep_cases import Case, Family, name_of, read_plan
from sweep_measure import Arena, Contestant, Table, command_table
from sweep_values import SIZES
from sweep_wire import Connection
from tables import heading, row

# A peer wins a case if Ruddle takes more than this many times its time.
MARGIN = 1.05
# A case that looks lost is measured again with this many times the rounds.
SECOND_LOOK = 3
SERVER_CORE, CLIENT_CORE = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Result:
    case: Case
    # CPU nanoseconds per call by server, Ruddle first.
    times: dict[str, float]

    @property
    def speed_up(self) -> float:
        ours, *others = self.times.values()
        return min(others) / ours

    @property
    def is_loss(self) -> bool:
        return self.speed_up < 1 / MARGIN


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", help="families of sweep_cases.txt, or commands such as SADD or 'CONFIG|GET' (default: all)"
    )
    parser.add_argument(
        "--size", action="append", choices=[size.name for size in SIZES], help="only values of this size"
    )
    parser.add_argument("--rounds", type=int, default=5, help="turns each server takes (default: %(default)s)")
    parser.add_argument("--ruddle", type=Path, help="the binary to measure (default: build a release one)")
    parser.add_argument(
        "--reference-config", type=Path, help="a redis.conf that loads the modules for JSON, sketches and time series"
    )
    parser.add_argument("--all", action="store_true", help="print every case as it is measured")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be positive")
    return arguments


def tls_arguments(folder: Path) -> tuple[str, ...]:
    key, certificate = str(folder / "key.pem"), str(folder / "certificate.pem")
    request = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    subprocess.run(
        [*request, "-subj", "/CN=localhost", "-keyout", key, "-out", certificate], capture_output=True, check=True
    )
    return ("--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no")


@contextlib.contextmanager
def arena(programs: Sequence[Program], setting: str, modules: Path | None) -> Iterator[Arena]:
    with contextlib.ExitStack() as stack:
        tls = tls_arguments(Path(stack.enter_context(tempfile.TemporaryDirectory()))) if setting == "tls" else ()
        contestants = []
        for program in programs:
            (tls_port,) = free_ports(1)
            arguments = (*program.arguments, "--enable-debug-command", "yes", *tls)
            arguments += ("--tls-port", str(tls_port)) if tls else ()
            config = modules if setting == "modules" and program.name.startswith("Redis") else None
            started = replace(program, arguments=arguments, is_cluster_node=setting == "cluster")
            server = stack.enter_context(running(started, SERVER_CORE, config=config))
            control = stack.enter_context(contextlib.closing(Connection(server.port)))
            contestants.append(Contestant(server, control, command_table(control), tls_port))
        yield Arena(contestants)


def chosen_families(arguments: argparse.Namespace, table: Table) -> list[Family]:
    plan = read_plan(table)
    plan.check_against(table)
    names = {name.lower() for name in arguments.names}
    if unknown := names - set(table) - {family.name for family in plan.families}:
        raise BenchError(f"no family or command is named {', '.join(sorted(unknown))}")

    def is_chosen(case: Case) -> bool:
        is_named = not names or bool(names & {case.family, name_of(case.commands[0], table)})
        return is_named and (not arguments.size or case.size.name in arguments.size)

    families = []
    for family in plan.families:
        # Small values first, since a command such as KEYS sees all that has been built.
        cases = sorted(filter(is_chosen, family.cases), key=lambda case: case.size.elements)
        if cases and family.setting == "modules" and not arguments.reference_config:
            print(f"{family.name}: left out, since there is no --reference-config", file=sys.stderr)
        elif cases:
            families.append(replace(family, cases=cases))
    if not families:
        raise BenchError("no case is chosen")
    return families


def measure(servers: Arena, case: Case, rounds: int) -> Result:
    result = Result(case, servers.measure(case, rounds))
    return Result(case, servers.measure(case, rounds * SECOND_LOOK)) if result.is_loss else result


def print_result(result: Result, names: Sequence[str]) -> None:
    times = (f"{result.times[name] / 1000:,.2f}" if name in result.times else "" for name in names)
    row(result.case.title, *times, f"{result.speed_up:.2f}x")


def main() -> None:
    arguments = parse_arguments()
    programs = [Program("Ruddle", (arguments.ruddle or build_ruddle()).resolve(), ("--threads", "1")), *peers()]
    names = [program.name for program in programs]
    modules = arguments.reference_config and arguments.reference_config.resolve()
    with arena(programs[:1], "", None) as alone:
        families = chosen_families(arguments, alone.contestants[0].table)
    os.sched_setaffinity(0, {CLIENT_CORE})

    if arguments.all:
        heading("Server CPU microseconds per call.", "case", *names, "speed-up")
    results, failures = [], []
    for family in families:
        with arena(programs, family.setting, modules) as servers:
            for case in family.cases:
                try:
                    results.append(measure(servers, case, arguments.rounds))
                except BenchError as error:
                    failures.append(f"{case.title}: {error}")
                    continue
                if arguments.all:
                    print_result(results[-1], names)

    losses = sorted((result for result in results if result.is_loss), key=lambda result: result.speed_up)
    caption = (
        f"The cases in which a peer is more than {MARGIN - 1:.0%} faster. "
        f"Server CPU microseconds per call, median of {arguments.rounds * SECOND_LOOK} rounds."
    )
    heading(caption, "case", *names, "speed-up")
    for result in losses:
        print_result(result, names)
    if results:
        median = statistics.median(result.speed_up for result in results)
        print(
            f"\n{len(results):,} cases, {len(losses)} lost. The median speed-up over the better peer is {median:.2f}x."
        )
    if failures:
        raise BenchError("these cases gave no figure:\n" + "\n".join(failures))


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(f"error: {error}")
