"""Saving, loading and appending. The files go to the folder for temporary files, so TMPDIR chooses the disk."""

import dataclasses
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from measure import CONNECTIONS, SETTLE_SECONDS, Bench
from scenarios import Scenario, repeated
from servers import BenchError, Program, Server, running
from workloads import ZADD, fill

KEYS = 2_000_000
MEMBERS = 5_000_000
SET = "-d 200 SET key:__rand_int__ __data__"
SAMPLE_SECONDS = 0.05


def overwrite(bench: Bench, server: Server, count: int, command: str, seed: int) -> dict[str, str]:
    load = f"-c {CONNECTIONS} -P 16 --duration {bench.seconds} --random-data -r {count} {command}"
    return bench.run_load(server, load, seed)


def is_saving(server: Server) -> bool:
    info = server.ask("INFO persistence")
    if "rdb_last_bgsave_status:ok" not in info:
        raise BenchError(f"{server.name} could not save")
    return "rdb_bgsave_in_progress:1" in info


def save_under_load(bench: Bench, server: Server, count: int, command: str) -> Iterator[dict[str, str]]:
    """The client's figures for each stretch of load, from before BGSAVE until the save has ended."""
    with ThreadPoolExecutor() as pool:
        first = pool.submit(overwrite, bench, server, count, command, 1)
        time.sleep(bench.seconds / 2)
        server.ask("BGSAVE")
        yield first.result()
    seed = 2
    while is_saving(server):
        yield overwrite(bench, server, count, command, seed)
        seed += 1


def extra_memory_percent(bench: Bench, program: Program) -> float:
    with running(program, bench.server_core) as server, ThreadPoolExecutor() as pool:
        empty = server.family_bytes()
        bench.run_load(server, fill(KEYS, SET), 0)
        time.sleep(SETTLE_SECONDS)
        peak = filled = server.family_bytes()
        save = pool.submit(lambda: list(save_under_load(bench, server, KEYS, SET)))
        while not save.done():
            peak = max(peak, server.family_bytes())
            time.sleep(SAMPLE_SECONDS)
        save.result()
        return 100 * (peak - filled) / (filled - empty)


def worst_delay_ms(count: int, command: str, bench: Bench, program: Program) -> float:
    with running(program, bench.server_core) as server:
        bench.run_load(server, fill(count, command), 0)
        time.sleep(SETTLE_SECONDS)
        return max(float(figures["max_latency_ms"]) for figures in save_under_load(bench, server, count, command))


def load_ms(bench: Bench, program: Program) -> float:
    with running(program, bench.server_core) as writer:
        bench.run_load(writer, fill(KEYS, SET), 0)
        writer.ask("SAVE")
        samples = []
        for _ in range(bench.rounds):
            start = time.monotonic()
            with running(program, bench.server_core, writer.folder) as reader:
                samples.append(1000 * (time.monotonic() - start))
                if int(reader.ask("DBSIZE")[1:]) != KEYS:
                    raise BenchError(f"{program.name} did not load its keys")
        return statistics.median(samples)


def append_ns(policy: str, bench: Bench, program: Program) -> float:
    settings = ("--appendonly", "yes", "--appendfsync", policy, "--auto-aof-rewrite-percentage", "0")
    with running(dataclasses.replace(program, arguments=program.arguments + settings), bench.server_core) as server:
        bench.run_load(server, fill(KEYS, SET), 0)
        time.sleep(SETTLE_SECONDS)
        rounds = (overwrite(bench, server, KEYS, SET, seed) for seed in range(1, bench.rounds + 1))
        return statistics.median(1e9 / float(figures["rps"]) for figures in rounds)


PERSISTENCE_CAPTION = f"2 million keys of 200 bytes, overwritten by {CONNECTIONS} connections at pipeline 16. Medians."
PERSISTENCE = (
    repeated("save-memory", "extra memory in BGSAVE, % of the data", extra_memory_percent),
    repeated("save-delay", "worst reply delay in BGSAVE, ms", partial(worst_delay_ms, KEYS, SET)),
    repeated(
        "save-delay-zset",
        "the same with one sorted set of 5 million, ms",
        partial(worst_delay_ms, MEMBERS, ZADD),
    ),
    Scenario("load", "start-up from RDB, ms", load_ms),
    Scenario("everysec", "SET under `everysec`, elapsed ns", partial(append_ns, "everysec")),
    Scenario("always", "SET under `always`, elapsed ns", partial(append_ns, "always")),
)
