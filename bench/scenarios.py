"""Figures that each take a procedure of their own."""

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from measure import Bench, medians
from servers import BenchError, Program
from tables import heading, row


@dataclass(frozen=True)
class Scenario:
    """A figure of which less is better."""

    name: str
    title: str
    measure: Callable[[Bench, Program], float]
    # Whether `measure` takes one sample and is quick, so that the table gives the median of several runs.
    is_repeated: bool = False


def repeated(name: str, title: str, measure: Callable[[Bench, Program], float]) -> Scenario:
    return Scenario(name, title, measure, is_repeated=True)


def of_peer(bench: Bench, scenario: Scenario, peer: Program) -> float:
    """Infinite for a peer that fails, as one may under a memory limit."""
    try:
        return scenario.measure(bench, peer)
    except BenchError as error:
        print(error, file=sys.stderr)
        return math.inf


def one_run(bench: Bench, scenario: Scenario) -> list[float]:
    ruddle, *peers = bench.programs
    return [scenario.measure(bench, ruddle), *(of_peer(bench, scenario, peer) for peer in peers)]


def scenario_table(bench: Bench, caption: str, scenarios: Sequence[Scenario]) -> None:
    caption += " The ratio is against the better peer, and less is better."
    heading(caption, "figure", *(program.name for program in bench.programs), "ratio")
    for scenario in scenarios:
        ours, *peers = medians(one_run(bench, scenario) for _ in range(bench.runs if scenario.is_repeated else 1))
        best = min(peers)
        if best == math.inf:
            raise BenchError(f"every peer failed in {scenario.name}")
        cells = ("failed" if figure == math.inf else f"{figure:,.1f}" for figure in (ours, *peers))
        row(scenario.title, *cells, f"{ours / best:.2f}x" if ours >= 0 and best > 0 else "")
