"""Prints the Markdown tables, a row as soon as it is measured. The first program is Ruddle; the rest are peers."""

from collections.abc import Sequence

from measure import Bench
from workloads import Memory, Speed


def row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def heading(caption: str, *columns: str) -> None:
    print(f"\n{caption}\n")
    row(*columns)
    row("---", *["---:"] * (len(columns) - 1))


def speed_table(bench: Bench, workloads: Sequence[Speed]) -> None:
    caption = (
        f"Server CPU nanoseconds per request, median of {bench.rounds} rounds of {bench.seconds} s. "
        "The speed-up is against the better peer; the spread is the widest range among one server's rounds."
    )
    names = [program.name for program in bench.programs]
    if bench.floor and any(workload.has_floor for workload in workloads):
        names.append("floor")
    heading(caption, "work", *names, "spread", "speed-up")
    for workload in workloads:
        figures = bench.speed(workload)
        ours, *peers = (figure.median for figure in figures[: len(bench.programs)])
        spread = max(figure.spread for figure in figures)
        times = [f"{figure.median:,.0f}" for figure in figures] + [""] * (len(names) - len(figures))
        row(workload.title, *times, f"{spread:.0%}", f"{min(peers) / ours:.2f}x")


def memory_table(bench: Bench, workloads: Sequence[Memory]) -> None:
    caption = (
        f"Resident bytes per item at a million items, median of {bench.runs} runs. "
        "The ratio is against the leaner peer."
    )
    heading(caption, "item", *(program.name for program in bench.programs), "ratio")
    for workload in workloads:
        sizes = bench.memory(workload)
        row(workload.title, *(f"{size:.1f}" for size in sizes), f"{sizes[0] / min(sizes[1:]):.2f}x")
