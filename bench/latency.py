"""The slowest replies at a fixed rate, timed from when each request was due."""

import statistics
from functools import cache, partial

from measure import Bench
from scenarios import Scenario
from servers import Program
from workloads import GET, SET, STRINGS, on_keys

RATE = 40_000


@cache
def rounds(bench: Bench) -> dict[str, list[dict[str, str]]]:
    return bench.client_figures(STRINGS, f"--rps {RATE} --percentiles 99.9 " + on_keys(1, f"{SET} ; {GET}"))


def percentile_us(percent: str, bench: Bench, program: Program) -> float:
    column = f"p{percent}_latency_ms"
    return 1000 * statistics.median(float(figures[column]) for figures in rounds(bench)[program.name])


LATENCY_CAPTION = f"Latency in µs of a SET and a GET sent together, {RATE:,} times a second. Median of the rounds."
LATENCY = tuple(Scenario(f"p{p}", f"p{p}", partial(percentile_us, p)) for p in ("50", "99", "99.9"))
