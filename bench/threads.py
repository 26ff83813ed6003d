"""Servers as they start by default, sharing all cores with the client."""

import dataclasses
import statistics
from functools import cache, partial

from measure import Bench
from scenarios import Scenario
from servers import Program
from workloads import GET, SET, STRINGS, on_keys


@cache
def rounds(load: str, bench: Bench) -> dict[str, list[dict[str, str]]]:
    cores = f"{bench.server_core},{bench.client_core}"
    programs = tuple(dataclasses.replace(program, arguments=()) for program in bench.programs)
    shared = dataclasses.replace(bench, programs=programs, server_core=cores, client_core=cores)
    return shared.client_figures(STRINGS, load)


def elapsed_ns(load: str, bench: Bench, program: Program) -> float:
    return statistics.median(1e9 / float(figures["rps"]) for figures in rounds(load, bench)[program.name])


THREADS_CAPTION = "Default settings, so two threads for Ruddle, on two cores that the client shares. Median elapsed ns."
THREADS = (
    Scenario("shared-get", "GET, no pipeline", partial(elapsed_ns, on_keys(1, GET))),
    Scenario("shared-set", "SET, pipeline 16", partial(elapsed_ns, on_keys(16, SET))),
    Scenario("hot-key", "INCR of one key, pipeline 16", partial(elapsed_ns, "-P 16 INCR counter")),
)
