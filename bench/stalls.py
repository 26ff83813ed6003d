"""What one slow command, disk or client costs the others, in delay and in memory."""

import contextlib
import dataclasses
import os
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

from limits import MB, set_keys
from measure import Bench
from persistence import is_saving
from scenarios import Scenario, repeated
from servers import BenchError, Program, Server, running

LARGE_STRING = 128 * MB
EXPIRING_FIELDS = 2_000_000


def started(bench: Bench, program: Program, settings: str = "") -> contextlib.AbstractContextManager[Server]:
    """On both cores, and Ruddle with four threads."""
    threads = ("--threads", "4") if program is bench.programs[0] else ()
    arguments = (*program.arguments, *threads, "--enable-debug-command", "yes", *settings.split())
    return running(dataclasses.replace(program, arguments=arguments), f"{bench.server_core},{bench.client_core}")


@contextlib.contextmanager
def sent(server: Server, requests: str) -> Iterator[socket.socket]:
    """A connection that has sent these lines, and has read nothing."""
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(f"{requests}\r\n".encode())
        yield connection


def delay_ms(server: Server, command: str) -> float:
    start = time.monotonic()
    server.ask(command)
    return 1000 * (time.monotonic() - start)


def worst(sample: Callable[[], float], goes_on: Callable[[], bool]) -> float:
    most = sample()
    while goes_on():
        time.sleep(0.002)
        most = max(most, sample())
    return most


def for_seconds(seconds: float) -> Callable[[], bool]:
    end = time.monotonic() + seconds
    return lambda: time.monotonic() < end


def beside_slow_command(bench: Bench, program: Program) -> float:
    """The median over the rounds."""
    delays = []
    with started(bench, program) as server:
        fill = "for i = 1, 300000 do redis.call('rpush', 'long', i * 7919 % 300007) end"
        server.ask(f'EVAL "{fill} return 0" 0')
        for number in range(2 * bench.rounds + 1):
            time.sleep(0.05)
            with sent(server, "SORT long ALPHA STORE sorted") as slow:
                time.sleep(0.0005)
                delays.append(delay_ms(server, f"EXISTS key{number}"))
                slow.recv(64)
    return statistics.median(delays)


def script_behind_migration(bench: Bench, program: Program) -> float:
    with started(bench, program) as server, socket.create_server(("127.0.0.1", 0)) as silent:
        server.ask("SET slow v")
        migrate = f"MIGRATE 127.0.0.1 {silent.getsockname()[1]} slow 0 1000"
        with sent(server, migrate), silent.accept()[0], sent(server, "GET slow"), sent(server, "DBSIZE"):
            time.sleep(0.1)
            return delay_ms(server, 'EVAL "return 1" 0')


def rewrite_on_slow_disk(bench: Bench, program: Program) -> float:
    with tempfile.TemporaryDirectory() as folder:
        library, source = Path(folder, "slow_sync.so"), Path(__file__).with_name("slow_sync.rs")
        subprocess.run(["rustc", "--edition=2024", "--crate-type=cdylib", "-o", library, source], check=True)
        with (
            mock.patch.dict(os.environ, LD_PRELOAD=str(library)),
            started(bench, program, "--appendonly yes --appendfsync no") as server,
        ):
            server.ask("SET k v")
            with sent(server, "BGREWRITEAOF"):
                return worst(lambda: delay_ms(server, "INCR n"), for_seconds(6))


@contextlib.contextmanager
def saving_large_string(bench: Bench, program: Program) -> Iterator[tuple[Server, int]]:
    """The server, and its size before the save."""
    with started(bench, program) as server:
        request = b"*3\r\n$3\r\nSET\r\n$5\r\nlarge\r\n$%d\r\n%s\r\n" % (LARGE_STRING, os.urandom(LARGE_STRING))
        with socket.create_connection(("127.0.0.1", server.port)) as connection:
            connection.sendall(request)
            connection.recv(64)
        time.sleep(3)
        before = server.family_bytes()
        server.ask("BGSAVE")
        yield server, before


def growth_in_save(bench: Bench, program: Program) -> float:
    with saving_large_string(bench, program) as (server, before):
        server.ask("SETBIT large 8 1")
        return (worst(server.family_bytes, lambda: is_saving(server)) - before) / MB


def write_in_save(bench: Bench, program: Program) -> float:
    with saving_large_string(bench, program) as (server, _):
        return worst(lambda: delay_ms(server, "SETBIT large 8 1"), lambda: is_saving(server))


def read_after_fields_expire(bench: Bench, program: Program) -> float:
    with started(bench, program) as server:
        fill = (
            f"for i = 1, {EXPIRING_FIELDS} do redis.call('hset', 'h', i, 1) "
            "redis.call('hpexpireat', 'h', ARGV[1], 'FIELDS', 1, i) end return 0"
        )
        deadline = time.time() + 8
        server.ask("HSET h lasting v")
        server.ask(f'EVAL "{fill}" 0 {int(deadline * 1000)}')
        if (lead := deadline - time.time()) < 0:
            raise BenchError(f"{server.name} was not filled before the deadline")
        time.sleep(lead)
        return worst(lambda: delay_ms(server, "HGET h lasting"), for_seconds(1))


def slow_readers(count: int, size: int, request: str) -> Callable[[Bench, Program], float]:
    """Resident megabytes while so many clients ask for a gigabyte between them, and read nothing."""

    def measure(bench: Bench, program: Program) -> float:
        with started(bench, program, "--maxmemory 64mb") as server, contextlib.ExitStack() as readers:
            server.ask(f"SETRANGE k {size - 1} x")
            repeats = 1000 * MB // count // (size * request.count(" k"))
            for _ in range(count):
                readers.enter_context(sent(server, "\r\n".join([request] * repeats)))
            return worst(server.resident_bytes, for_seconds(1.5)) / MB

    return measure


def small_databases(bench: Bench, program: Program) -> float:
    with started(bench, program, "--databases 1025") as server:
        fill = "for db = 0, 1024 do redis.call('select', db) for i = 1, 200 do redis.call('set', i, 'value') end end"
        server.ask(f'EVAL "{fill} return 0" 0')
        return server.resident_bytes() / MB


def last_database(bench: Bench, program: Program) -> float:
    with started(bench, program, "--databases 65536") as server:
        fill = "redis.call('select', 65535) for i = 1, 100 do redis.call('set', i, 'value') end"
        server.ask(f'EVAL "{fill} return 0" 0')
        return server.resident_bytes() / MB


def writes_beside_stalled_replica(bench: Bench, program: Program) -> float:
    """Milliseconds to overwrite 100 MB while a replica reads nothing of its snapshot."""
    with started(bench, program, "--repl-diskless-sync-delay 0") as server:
        load = set_keys("key", 1000, 100_000)
        bench.run_load(server, load, 0)
        with sent(server, "REPLCONF capa eof") as replica:
            replica.recv(64)
            replica.sendall(b"PSYNC ? -1\r\n")
            start = time.monotonic()
            bench.run_load(server, load, 1)
            return 1000 * (time.monotonic() - start)


STALLS_CAPTION = "One slow command, disk or client. Servers have both cores, and Ruddle `threads 4`. Medians."
STALLS = (
    Scenario("slow-command", "delay of another key during a long SORT, ms", beside_slow_command),
    repeated("slow-migrate", "delay of a keyless script while others wait for a MIGRATE, ms", script_behind_migration),
    repeated("slow-rewrite", "worst delay in BGREWRITEAOF with syncs of 1 s, ms", rewrite_on_slow_disk),
    repeated("stalled-replica", "overwriting 100 MB beside a stalled full sync, ms", writes_beside_stalled_replica),
    repeated("large-save", "extra memory to save a 128 MB string that is written to, MB", growth_in_save),
    repeated("large-write", "worst delay of SETBIT on it meanwhile, ms", write_in_save),
    repeated("field-expiry", "worst delay of HGET as 2 million fields expire, ms", read_after_fields_expire),
    repeated("slow-reader", "resident at `maxmemory 64mb`, 1 GB of 1 MB GETs unread, MB", slow_readers(1, MB, "GET k")),
    repeated("slow-readers", "the same by ten clients, values of 20 KB, MB", slow_readers(10, 20_000, "GET k")),
    repeated("slow-mget", "the same with MGETs of 100 values of 5 KB, MB", slow_readers(10, 5000, "MGET" + " k" * 100)),
    repeated("databases", "resident with 1,025 databases of 200 keys, MB", small_databases),
    repeated("last-database", "resident with 100 keys in the last of 65,536, MB", last_database),
)
