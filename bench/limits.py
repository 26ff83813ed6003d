"""Life under a memory limit: the process's size, the hit rate, and how deleted and expired keys go."""

import contextlib
import dataclasses
import itertools
import random
import socket
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

from measure import Bench, medians
from scenarios import Scenario
from servers import BenchError, Program, Server, running
from workloads import fill

MB = 1 << 20
LIMIT = 1024 * MB
SAMPLE_SECONDS = 0.005
RETURN_SECONDS = 10

CACHE_LIMIT = 32 * MB
TRACE_KEYS = 1_000_000
TRACE_REQUESTS = 2_000_000
TRACE_SKEW = 0.9
# LRU counts seconds, so every server must get the trace at one pace.
TRACE_RATE = 400_000
TRACE_BATCH = 100

EXPIRING_KEYS = 1_000_000
EXPIRY_LEAD_SECONDS = 3


def started(bench: Bench, program: Program, settings: str) -> contextlib.AbstractContextManager[Server]:
    arguments = (*program.arguments, *settings.split())
    return running(dataclasses.replace(program, arguments=arguments), bench.server_core)


def set_keys(prefix: str, size: int, count: int) -> str:
    pipeline = max(1, min(200, 100_000 // size))
    return f"-c 4 -P {pipeline} -n {count} -r {count} --sequential -d {size} SET {prefix}:__rand_int__ __data__"


def excess_percent(sizes: Sequence[int], bench: Bench, program: Program) -> float:
    """The most by which the process exceeds the limit while values of each size in turn replace all others."""
    settings = f"--maxmemory {LIMIT} --maxmemory-policy allkeys-lru --activedefrag yes"
    peak = 0
    with started(bench, program, settings) as server, ThreadPoolExecutor() as pool:
        for phase, size in enumerate(sizes):
            load = pool.submit(bench.run_load, server, set_keys(str(phase), size, LIMIT * 3 // 2 // (size + 32)), 0)
            while not load.done():
                peak = max(peak, server.resident_bytes())
                time.sleep(SAMPLE_SECONDS)
            load.result()
    return 100 * (peak / LIMIT - 1)


def kept_percent(bench: Bench, program: Program) -> float:
    """The resident memory that is left some seconds after nine keys in ten were deleted, all over the heap."""
    count = 2_000_000
    with started(bench, program, "--activedefrag yes") as server:
        bench.run_load(server, set_keys("key", 400, count), 0)
        full = server.resident_bytes()
        delete = f"for i = 0, {count - 1} do if i % 10 > 0 then redis.call('del', ('key:%012d'):format(i)) end end"
        server.ask(f'EVAL "{delete} return 0" 0')
        time.sleep(RETURN_SECONDS)
        return 100 * server.resident_bytes() / full


@cache
def trace() -> list[bytes]:
    weights = list(itertools.accumulate(rank**-TRACE_SKEW for rank in range(1, TRACE_KEYS + 1)))
    keys = [b"$16\r\nkey:%012d\r\n" % number for number in range(TRACE_KEYS)]
    return random.Random(1).choices(keys, cum_weights=weights, k=TRACE_REQUESTS)


def misses(server: Server, requests: Sequence[bytes]) -> Iterator[int]:
    """Plays a look-aside cache, and gives the misses of each batch."""
    value = b"$100\r\n%s\r\n" % (b"v" * 100)
    with socket.create_connection(("127.0.0.1", server.port)) as connection, connection.makefile("rb") as replies:
        start = time.monotonic()
        for first in range(0, len(requests), TRACE_BATCH):
            if (early := start + first / TRACE_RATE - time.monotonic()) > 0:
                time.sleep(early)
            batch = requests[first : first + TRACE_BATCH]
            connection.sendall(b"*%d\r\n$4\r\nMGET\r\n%s" % (len(batch) + 1, b"".join(batch)))
            replies.readline()
            missing = [key for key in batch if replies.readline() == b"$-1\r\n" or not replies.readline()]
            connection.sendall(b"".join(b"*3\r\n$3\r\nSET\r\n" + key + value for key in missing))
            if replies.read(5 * len(missing)) != b"+OK\r\n" * len(missing):
                raise BenchError(f"{server.name} refused a write")
            yield len(missing)


def miss_percent(policy: str, bench: Bench, program: Program) -> float:
    """Over the second half of the trace."""
    with started(bench, program, f"--maxmemory {CACHE_LIMIT} --maxmemory-policy {policy}") as server:
        batches = list(misses(server, trace()))
    return 100 * sum(batches[len(batches) // 2 :]) / (TRACE_REQUESTS / 2)


def mass_expiry(bench: Bench, program: Program) -> tuple[float, float]:
    """Milliseconds until keys with one deadline are all gone, and the longest wait for a reply meanwhile."""
    with started(bench, program, "") as server:
        deadline_ms = int((time.time() + EXPIRY_LEAD_SECONDS) * 1000)
        bench.run_load(server, fill(EXPIRING_KEYS, f"-d 32 SET key:__rand_int__ __data__ PXAT {deadline_ms}"), 0)
        if (lead := deadline_ms / 1000 - time.time()) < 0:
            raise BenchError(f"{server.name} was not filled before the deadline")
        with socket.create_connection(("127.0.0.1", server.port)) as connection:
            time.sleep(lead)
            longest, reply = 0.0, b""
            while reply != b":0\r\n":
                time.sleep(0.001)
                sent = time.monotonic()
                connection.sendall(b"DBSIZE\r\n")
                reply = connection.recv(64)
                longest = max(longest, time.monotonic() - sent)
        return time.time() * 1000 - deadline_ms, longest * 1000


@cache
def expiry_medians(bench: Bench, program: Program) -> list[float]:
    return medians(mass_expiry(bench, program) for _ in range(bench.runs))


def expiry_figure(index: int, bench: Bench, program: Program) -> float:
    return expiry_medians(bench, program)[index]


LIMITS_CAPTION = (
    "Memory limits. Every server has `activedefrag` on where sizes are measured. "
    "Times are medians; sizes and misses are from one run."
)
LIMITS = (
    Scenario("limit-steady", "resident over a 1 GB limit, values of 200 B, %", partial(excess_percent, [200])),
    Scenario(
        "limit-shifting",
        "the same as they shift: 200 B, 1 KB, 20 KB, 200 KB, 3 KB, %",
        partial(excess_percent, [200, 1000, 20_000, 200_000, 3000]),
    ),
    Scenario("deletion", f"resident {RETURN_SECONDS} s after deleting 90 % of the keys, %", kept_percent),
    Scenario("lru", f"misses in 32 MB under LRU, Zipf {TRACE_SKEW}, %", partial(miss_percent, "allkeys-lru")),
    Scenario("lfu", "the same under LFU, %", partial(miss_percent, "allkeys-lfu")),
    Scenario("expiry", "until a million keys with one deadline are gone, ms", partial(expiry_figure, 0)),
    Scenario("expiry-delay", "worst reply delay meanwhile, ms", partial(expiry_figure, 1)),
)
