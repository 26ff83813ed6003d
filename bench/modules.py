#!/usr/bin/env python3
"""Compare JSON, sketches and time series with Redis's modules. Needs Linux, two cores and a build of the modules."""

import argparse
import json
import os
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

from compare import add_runs_argument, build_ruddle, peers
from measure import Bench
from servers import BenchError, Program
from tables import heading, row, speed_table
from workloads import Speed, fill, once

PROFILE = {
    "id": 48213,
    "name": "Ada Lovelace",
    "email": "ada@example.com",
    "age": 36,
    "active": True,
    "tags": ["math", "poetry"],
    "address": {"city": "London", "zip": "SW1Y 4JH"},
    "score": 98.25,
}
DOCUMENT = PROFILE | {"created": "2026-01-15T09:30:00Z"}

# A number from the load follows a digit, since it is padded with zeros. The times are a second apart.
TIME = "1__rand_int__000"
READING = "2__rand_10__.__rand_10__"
SERIES_IN_STEP = 100
RANGE_SAMPLES = 10_000


def compact(document: object, size: int) -> str:
    text = json.dumps(document, separators=(",", ":"))
    if len(text) != size:
        raise BenchError(f"a document has {len(text)} bytes and not {size}")
    return shlex.quote(text)


def speeds(keys: int) -> list[Speed]:
    def speed(name: str, title: str, command: str, *setup: str, among: int = keys) -> Speed:
        return Speed("speed", name, title, f"-P 16 -r {among} {command}", setup)

    store = f"JSON.SET doc:__rand_int__ $ {compact(DOCUMENT, 200)}"
    documents = fill(keys, store)
    series = max(keys // 10, 1)
    return [
        speed("json-set", "JSON.SET, 200 bytes", store, documents),
        speed("json-get", "JSON.GET, 200 bytes", "JSON.GET doc:__rand_int__", documents),
        speed("json-set-path", "JSON.SET, one path", "JSON.SET doc:__rand_int__ $.address.city '\"Paris\"'", documents),
        speed("json-get-path", "JSON.GET, one path", "JSON.GET doc:__rand_int__ $.address.city", documents),
        speed(
            "bf-add",
            "BF.ADD",
            "BF.ADD filter item:__rand_int__",
            once(f"BF.RESERVE filter 0.01 {100 * keys}"),
            among=100 * keys,
        ),
        speed(
            "cf-exists",
            "CF.EXISTS, half present",
            "CF.EXISTS filter item:__rand_int__",
            once(f"CF.RESERVE filter {4 * keys}"),
            fill(keys, "CF.ADD filter item:__rand_int__"),
            among=2 * keys,
        ),
        speed(
            "ts-add",
            "TS.ADD",
            f"TS.ADD series:__rand_int__ * {READING}",
            fill(series, "TS.CREATE series:__rand_int__ DUPLICATE_POLICY LAST LABELS kind heat"),
            among=series,
        ),
        Speed(
            "speed",
            "ts-range",
            f"TS.RANGE, minutely means of {RANGE_SAMPLES:,} samples",
            "TS.RANGE series - + AGGREGATION avg 60000",
            (fill(RANGE_SAMPLES, f"TS.ADD series {TIME} {READING}"),),
        ),
    ]


@dataclass(frozen=True)
class Footprint:
    """Resident memory for each of the items that the loads add."""

    name: str
    title: str
    items: int
    loads: tuple[str, ...]


def add_samples(count: int, keys_and_times: list[str]) -> str:
    """The requests are long, and a deep pipeline of them would leave buffers that count as resident."""
    samples = " ".join(f"{key_and_time} {READING}" for key_and_time in keys_and_times)
    return f"-c 1 -P 4 -n {count} -r {count} --sequential TS.MADD {samples}"


def footprints(keys: int) -> list[Footprint]:
    profiles, series, steps = 2 * keys, max(keys // 10, 1), keys
    in_step = [f"series:{number}" for number in range(SERIES_IN_STEP)]
    return [
        Footprint(
            "json-memory",
            "a JSON profile of 167 bytes",
            profiles,
            (fill(profiles, f"JSON.SET user:__rand_int__ $ {compact(PROFILE, 167)}"),),
        ),
        Footprint(
            "ts-memory",
            "a series of 60 samples, with two labels",
            series,
            (
                fill(series, "TS.CREATE series:__rand_int__ LABELS kind heat room __rand_100__"),
                add_samples(series, [f"series:__rand_int__ {second + 1}000" for second in range(60)]),
            ),
        ),
        Footprint(
            "ts-sample-memory",
            "a sample of a long series",
            steps * SERIES_IN_STEP,
            (
                once(" ';' ".join(f"TS.CREATE {key}" for key in in_step)),
                add_samples(steps, [f"{key} {TIME}" for key in in_step]),
            ),
        ),
    ]


def footprint_table(bench: Bench, chosen: list[Footprint]) -> None:
    caption = f"Resident bytes per item, median of {bench.runs} runs."
    heading(caption, "item", "items", *(it.name for it in bench.programs), "ratio")
    for footprint in chosen:
        ours, theirs = bench.resident_per_item(footprint.loads, footprint.items)
        if theirs <= 0:
            raise BenchError(f"{footprint.items} items are too few to measure {footprint.title}")
        row(footprint.title, f"{footprint.items:,}", f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}x")


def parse_arguments() -> argparse.Namespace:
    names = [it.name for it in speeds(1)] + [it.name for it in footprints(1)]
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"workloads: {' '.join(names)}")
    parser.add_argument("names", nargs="*", default=names, help="workloads (default: all)")
    parser.add_argument("--reference-config", type=Path, required=True, help="a file with Redis's loadmodule lines")
    parser.add_argument("--keys", type=int, default=100_000, help="scales all the data (default: %(default)s)")
    parser.add_argument("--rounds", type=int, default=5, help="turns each server takes (default: %(default)s)")
    parser.add_argument("--seconds", type=float, default=0.5, help="length of a turn (default: %(default)s)")
    add_runs_argument(parser)
    parser.add_argument("--ruddle", type=Path, help="the binary to measure (default: build a release one)")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(names):
        parser.error(f"no workload is named {', '.join(sorted(unknown))}")
    if min(arguments.keys, arguments.rounds, arguments.seconds) <= 0:
        parser.error("--keys, --rounds and --seconds must be positive")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        raise BenchError("the server and the client each need a core")
    ruddle, redis = (arguments.ruddle or build_ruddle()).resolve(), peers()[0]
    with_modules = Program(redis.name, redis.path, ("--include", str(arguments.reference_config.resolve())))
    bench = Bench(
        programs=(Program("Ruddle", ruddle, ("--threads", "1")), with_modules),
        client=ruddle,
        server_core=cores[0],
        client_core=cores[-1],
        rounds=arguments.rounds,
        seconds=arguments.seconds,
        runs=arguments.runs,
    )
    if speed := [it for it in speeds(arguments.keys) if it.name in arguments.names]:
        speed_table(bench, speed)
    if memory := [it for it in footprints(arguments.keys) if it.name in arguments.names]:
        footprint_table(bench, memory)


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(f"error: {error}")
