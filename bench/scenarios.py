"""Figures that each take a procedure of their own."""

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from measure import Bench
from servers import BenchError, Program
from tables import heading, row


@dataclass(frozen=True)
class Scenario:
    """A figure of which less is better."""

    name: str
    title: str
    measure: Callable[[Bench, Program], float]
    target: str
    # Given Ruddle's figure and the better peer's.
    is_met: Callable[[float, float], bool]


def faster(ratio: float) -> tuple[str, Callable[[float, float], bool]]:
    return f"{ratio}x", lambda ours, peer: ours * ratio <= peer


def of_peer(bench: Bench, scenario: Scenario, peer: Program) -> float:
    """Infinite for a peer that fails, as one may under a memory limit."""
    try:
        return scenario.measure(bench, peer)
    except BenchError as error:
        print(error, file=sys.stderr)
        return math.inf


def scenario_table(bench: Bench, caption: str, scenarios: Sequence[Scenario]) -> None:
    heading(caption, "figure", *(program.name for program in bench.programs), "target")
    for scenario in scenarios:
        ours = scenario.measure(bench, bench.programs[0])
        peers = [of_peer(bench, scenario, peer) for peer in bench.programs[1:]]
        if min(peers) == math.inf:
            raise BenchError(f"every peer failed in {scenario.name}")
        verdict = "met" if scenario.is_met(ours, min(peers)) else "**missed**"
        cells = ("failed" if figure == math.inf else f"{figure:,.1f}" for figure in (ours, *peers))
        row(scenario.title, *cells, f"{scenario.target}, {verdict}")
