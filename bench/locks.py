"""A lock that 50 clients want at once: LOCK.ACQUIRE through Jedis, and Redisson's RLock. Needs Maven and a JDK."""

import subprocess
from functools import cache, partial
from pathlib import Path

from measure import Bench
from scenarios import Scenario
from servers import BenchError, Program, pinned, running

PROJECT = Path(__file__).resolve().parent.parent / "crates/interop/clients/java"
CLIENTS = 50
# Java's compiler shares the client's core, and needs this long for Redisson.
WARM_UP_SECONDS = 15


def output(command: list[str]) -> str:
    result = subprocess.run(command, cwd=PROJECT, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise BenchError(f"{command[0]} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


@cache
def classpath() -> str:
    output(["mvn", "--batch-mode", "--quiet", "compile"])
    return "current/target/classes:" + (PROJECT / "current/target/classpath").read_text()


@cache
def contend(bench: Bench, program: Program, kind: str) -> list[float]:
    """Microseconds from one acquisition to the next, and from one change of holder to the next."""
    java = pinned(bench.client_core, "java", "-cp", classpath(), "ruddle.interop.LockContention", kind)
    with running(program, bench.server_core) as server:
        arguments = (server.port, CLIENTS, WARM_UP_SECONDS, bench.rounds * bench.seconds)
        rates = output([*java, *map(str, arguments)]).splitlines()[-1]
    return [1e6 / max(int(rate), 1) for rate in rates.split()]


def best_lock(index: int, bench: Bench, program: Program) -> float:
    return contend(bench, program, "native" if program == bench.programs[0] else "rlock")[index]


LOCKS_CAPTION = (
    f"One lock and {CLIENTS} Java threads: LOCK.ACQUIRE on Ruddle, and Redisson's RLock on the peers. One run."
)
LOCKS = (
    Scenario("lock-handover", "microseconds until it changes hands", partial(best_lock, 1)),
    Scenario("lock-acquisition", "microseconds until it is taken again, by any thread", partial(best_lock, 0)),
)
