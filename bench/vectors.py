#!/usr/bin/env python3
"""Vector sets beside Redis's: speed, recall and memory on real vectors. Needs Linux and bench/requirements.txt."""

import argparse
import dataclasses
import os
import socket
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from compare import build_ruddle, peers
from corpora import Corpus, Sources, recall
from measure import SETTLE_SECONDS
from servers import BenchError, Program, Server, running
from tables import heading, row, verdict

NEAREST = 10
PIPELINE = 16
# Of the searches, the fastest round counts.
ROUNDS = 3
ADD_TARGET = 1.5
SEARCH_TARGET = 2.0
MEMORY_TARGET = 0.7

Request = Sequence[bytes]


@dataclass(frozen=True)
class Figures:
    adds_per_second: float
    searches_per_second: float
    # Redis otherwise starts a thread for each search.
    unthreaded_per_second: float
    recall: float
    bytes_each: float


def read_numbers(replies: BinaryIO) -> list[int]:
    """An integer, or an array of elements that are named by their rows."""
    line = replies.readline()
    if line.startswith(b":"):
        return [int(line[1:])]
    if line.startswith(b"*"):
        return [int(replies.read(int(replies.readline()[1:]) + 2)) for _ in range(int(line[1:]))]
    raise BenchError(f"unexpected reply {line!r}")


def encode(request: Request) -> bytes:
    return b"*%d\r\n" % len(request) + b"".join(b"$%d\r\n%b\r\n" % (len(word), word) for word in request)


def run(server: Server, requests: Sequence[Request]) -> tuple[float, list[list[int]]]:
    """Requests per second of the server's CPU, and their replies."""
    answers: list[list[int]] = []
    with socket.create_connection(("127.0.0.1", server.port)) as connection, connection.makefile("rb") as replies:
        started = server.cpu_ns()
        for start in range(0, len(requests), PIPELINE):
            batch = requests[start : start + PIPELINE]
            connection.sendall(b"".join(map(encode, batch)))
            answers += [read_numbers(replies) for _ in batch]
        return len(requests) * 1e9 / (server.cpu_ns() - started), answers


def measure(program: Program, core: int, corpus: Corpus, quantization: str) -> Figures:
    adds = [
        (b"VADD", b"set", b"FP32", vector.tobytes(), b"%d" % number, quantization.encode())
        for number, vector in enumerate(corpus.stored)
    ]
    searches = [(b"VSIM", b"set", b"FP32", vector.tobytes(), b"COUNT", b"%d" % NEAREST) for vector in corpus.queries]
    with running(program, core) as server:
        empty = server.resident_bytes()
        adds_per_second, _ = run(server, adds)
        time.sleep(SETTLE_SECONDS)
        bytes_each = (server.resident_bytes() - empty) / len(adds)
        searches_per_second, found = max(run(server, searches) for _ in range(ROUNDS))
        unthreaded, _ = max(run(server, [(*search, b"NOTHREAD") for search in searches]) for _ in range(ROUNDS))
    return Figures(adds_per_second, searches_per_second, unthreaded, recall(corpus, found, NEAREST), bytes_each)


def compare(corpus: Corpus, ours: Figures, theirs: Figures) -> None:
    size, dimension = corpus.stored.shape
    caption = f"{corpus.name}: {size:,} vectors of {dimension}. Speeds are per second of server CPU."
    heading(caption, "figure", "Ruddle", "Redis", "ratio", "target")
    for title, our, their, target in (
        ("VADD", ours.adds_per_second, theirs.adds_per_second, ADD_TARGET),
        ("VSIM", ours.searches_per_second, theirs.searches_per_second, SEARCH_TARGET),
        ("VSIM NOTHREAD", ours.unthreaded_per_second, theirs.unthreaded_per_second, SEARCH_TARGET),
    ):
        row(title, f"{our:,.0f}", f"{their:,.0f}", f"{our / their:.2f}x", verdict(target, our >= target * their))
    recalls = (f"{ours.recall:.4f}", f"{theirs.recall:.4f}", f"{ours.recall / theirs.recall:.4f}x")
    row(f"recall@{NEAREST}", *recalls, verdict(1, ours.recall >= theirs.recall))
    ratio = ours.bytes_each / theirs.bytes_each
    sizes = (f"{ours.bytes_each:,.0f}", f"{theirs.bytes_each:,.0f}", f"{ratio:.2f}x")
    row("resident bytes each", *sizes, verdict(MEMORY_TARGET, ratio <= MEMORY_TARGET))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--ruddle", type=Path, help="a binary to measure in place of a fresh release build")
    parser.add_argument("--pictures", type=int, default=60_000, help="vectors of Fashion-MNIST; 0 for none")
    parser.add_argument("--glosses", type=int, default=116_659, help="vectors of WordNet; 0 for none")
    parser.add_argument("--queries", type=int, default=1_000, help="other vectors to search for")
    parser.add_argument("--quantization", choices=("Q8", "NOQUANT", "BIN"), default="Q8", help="as VADD takes it")
    parser.add_argument("--tenth", action="store_true", help="first run at a tenth of each size")
    Sources.add_arguments(parser)
    arguments = parser.parse_args()
    least = NEAREST * (10 if arguments.tenth else 1)
    if arguments.queries < 1 or any(size and size < least for size in (arguments.pictures, arguments.glosses)):
        parser.error(f"a run needs a query and {least} vectors")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    sources, core = Sources(arguments.share, arguments.cache), min(os.sched_getaffinity(0))
    ruddle = Program("Ruddle", (arguments.ruddle or build_ruddle()).resolve(), ("--threads", "1"))
    programs = (ruddle, peers()[0])
    for load, size in ((sources.fashion_mnist, arguments.pictures), (sources.wordnet, arguments.glosses)):
        if size > 0:
            whole = load(size, arguments.queries)
            tenth = dataclasses.replace(whole, stored=whole.stored[: len(whole.stored) // 10])
            for corpus in (tenth, whole) if arguments.tenth else (whole,):
                compare(corpus, *(measure(program, core, corpus, arguments.quantization) for program in programs))


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(f"error: {error}")
