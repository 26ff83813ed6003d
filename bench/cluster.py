"""What cluster mode costs: one node that owns every slot, beside the same program as a lone server."""

import dataclasses

from measure import Bench
from servers import Program
from tables import heading, row
from workloads import GET, KEYS, MEMORY, SET, SPEED, STRINGS, Speed, fill, on_keys

TAGGED = "{user:__rand_int__}:name"
TEN_KEYS = " {user}:__rand_int__" * 10
WORK = (
    *(workload for workload in SPEED if workload.name in {"get", "get-16", "set-16", "get-64", "set-64", "hset"}),
    Speed(
        "cluster",
        "tagged",
        "GET with a hash tag, pipeline 16",
        on_keys(16, f"GET {TAGGED}"),
        (fill(KEYS, f"-d 32 SET {TAGGED} __data__"),),
    ),
    Speed(
        "cluster",
        "mget",
        "MGET of 10 keys in one slot, pipeline 4",
        on_keys(4, f"MGET{TEN_KEYS}"),
        (fill(KEYS, "-d 32 SET {user}:__rand_int__ __data__"),),
    ),
    Speed(
        "cluster",
        "multi",
        "MULTI of SET and GET on one key",
        on_keys(1, f"--sequential -d 32 MULTI ; {SET.removeprefix('-d 32 ')} ; {GET} ; EXEC"),
        STRINGS,
    ),
)
ITEMS = tuple(workload for workload in MEMORY if workload.name in {"string", "string-ttl", "small-hash"})


def cluster_table(bench: Bench) -> None:
    alone = bench.programs[0]
    node = Program(f"{alone.name} in a cluster", alone.path, alone.arguments, is_cluster_node=True)
    bench = dataclasses.replace(bench, programs=(alone, node), floor=None)
    caption = (
        "Cluster mode: medians of server CPU nanoseconds per request, and of resident bytes per key at a million keys."
    )
    heading(caption, "work", "alone", "in a cluster", "spread", "ratio")

    def report(title: str, before: float, after: float, spread: str) -> None:
        row(title, f"{before:,.1f}", f"{after:,.1f}", spread, f"{after / before:.2f}x")

    for work in WORK:
        before, after = bench.speed(work)
        report(work.title, before.median, after.median, f"{max(before.spread, after.spread):.0%}")
    for item in ITEMS:
        alone_bytes, node_bytes = bench.memory(item)
        report(f"memory: {item.title}", alone_bytes, node_bytes, "")
