#!/usr/bin/env python3
"""Vector sets beside Redis's, and FT.SEARCH KNN beside hnswlib, on real vectors. Needs bench/requirements.txt."""

import argparse
import dataclasses
import os
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import hnswlib  # type: ignore[import-not-found, import-untyped, unused-ignore]
from client import Reply, Request, connect
from compare import build_ruddle, peers
from corpora import Corpus, Sources, recall
from measure import SETTLE_SECONDS
from servers import BenchError, Program, Server, running
from tables import heading, row

NEAREST = 10
ROUNDS = 5
# The defaults of FT.CREATE and of hnswlib.
M = 16
EF_CONSTRUCTION = 200
# The default of both, and one that finds nearly all.
HNSWLIB_EFS = (10, 64)
MOST_EF = 1000

# Requests per second of CPU, and the rows that each found.
Round = tuple[float, list[list[int]]]


@dataclass(frozen=True)
class Figure:
    title: str
    ours: float
    theirs: float
    digits: int = 0

    def cells(self) -> tuple[str, str]:
        return f"{self.ours:,.{self.digits}f}", f"{self.theirs:,.{self.digits}f}"


def named_rows(reply: Reply) -> list[int]:
    """The strings in an array, since elements and keys are named by their rows."""
    return [int(name) for name in reply if isinstance(name, bytes)] if isinstance(reply, list) else []


def run(server: Server, requests: Sequence[Request]) -> Round:
    with connect(server) as client:
        started = server.cpu_ns()
        replies = client.run(requests)
        return len(requests) * 1e9 / (server.cpu_ns() - started), list(map(named_rows, replies))


def load(server: Server, requests: Sequence[Request]) -> tuple[float, float]:
    """Requests per second of CPU, and the resident bytes that each adds."""
    empty = server.resident_bytes()
    per_second, _ = run(server, requests)
    time.sleep(SETTLE_SECONDS)
    return per_second, (server.resident_bytes() - empty) / len(requests)


def in_turns(*contenders: Callable[[], Round]) -> list[Round]:
    """The median speed of each, and what it found."""
    rounds = [[contender() for contender in contenders] for _ in range(ROUNDS)]
    return [(statistics.median(speed for speed, _ in own), own[0][1]) for own in zip(*rounds, strict=True)]


def vector_sets(ruddle: Program, core: int, quantization: str, corpus: Corpus) -> list[Figure]:
    adds = [
        (b"VADD", b"set", b"FP32", vector.tobytes(), b"%d" % number, quantization.encode())
        for number, vector in enumerate(corpus.stored)
    ]
    searches = [(b"VSIM", b"set", b"FP32", vector.tobytes(), b"COUNT", b"%d" % NEAREST) for vector in corpus.queries]
    # Redis otherwise starts a thread for each search.
    unthreaded = [(*search, b"NOTHREAD") for search in searches]
    with running(ruddle, core) as ours, running(peers()[0], core) as theirs:
        add_speeds, sizes = zip(load(ours, adds), load(theirs, adds), strict=True)
        speeds, found = zip(*in_turns(partial(run, ours, searches), partial(run, theirs, searches)), strict=True)
        plain = in_turns(partial(run, ours, unthreaded), partial(run, theirs, unthreaded))
    our_recall, their_recall = (recall(corpus, rows, NEAREST) for rows in found)
    return [
        Figure("`VADD`", add_speeds[0], add_speeds[1]),
        Figure("`VSIM`", speeds[0], speeds[1]),
        Figure("`VSIM NOTHREAD`", plain[0][0], plain[1][0]),
        Figure(f"recall@{NEAREST}", our_recall, their_recall, digits=4),
        Figure("resident bytes for a vector", sizes[0], sizes[1]),
    ]


def knn(ruddle: Program, core: int, corpus: Corpus) -> list[Figure]:
    size, dimension = corpus.stored.shape
    library = hnswlib.Index("cosine", dimension)
    library.init_index(size, M, EF_CONSTRUCTION)
    started = time.thread_time()
    library.add_items(corpus.stored, num_threads=1)
    library_adds = size / (time.thread_time() - started)

    def search_library() -> Round:
        started = time.thread_time()
        found, _ = library.knn_query(corpus.queries, NEAREST, num_threads=1)
        return len(found) / (time.thread_time() - started), found.tolist()

    def search(server: Server, ef: int) -> Round:
        query = b"*=>[KNN %d @v $q EF_RUNTIME %d]" % (NEAREST, ef)
        head = (b"FT.SEARCH", b"index", query, b"NOCONTENT", b"DIALECT", b"2", b"PARAMS", b"2", b"q")
        return run(server, [(*head, vector.tobytes()) for vector in corpus.queries])

    with running(ruddle, core) as server:
        options = f"TYPE FLOAT32 DIM {dimension} DISTANCE_METRIC COSINE M {M} EF_CONSTRUCTION {EF_CONSTRUCTION}"
        server.ask(f"FT.CREATE index SCHEMA v VECTOR HNSW 10 {options}")
        adds, _ = run(
            server, [(b"HSET", b"%d" % at, b"v", vector.tobytes()) for at, vector in enumerate(corpus.stored)]
        )
        figures, ef = [Figure("`HSET` into the index", adds, library_adds)], NEAREST
        for library_ef in HNSWLIB_EFS:
            library.set_ef(library_ef)
            their_recall = recall(corpus, search_library()[1], NEAREST)
            while (our_recall := recall(corpus, search(server, ef)[1], NEAREST)) < their_recall and ef < MOST_EF:
                ef += max(1, ef // 8)
            (ours, _), (theirs, _) = in_turns(partial(search, server, ef), search_library)
            figures += [
                Figure("`FT.SEARCH` KNN", ours, theirs),
                Figure("at `ef`", ef, library_ef),
                Figure(f"with recall@{NEAREST}", our_recall, their_recall, digits=4),
            ]
    return figures


def table(corpus: Corpus, peer: str, measure: Callable[[Corpus], list[Figure]]) -> None:
    size, dimension = corpus.stored.shape
    tenth = dataclasses.replace(corpus, stored=corpus.stored[: size // 10])
    caption = f"{corpus.name}: {size:,} vectors of {dimension}. Commands are per second of CPU."
    heading(caption, "figure", "Ruddle", peer, "ratio", "Ruddle at a tenth", f"{peer} at a tenth")
    for figure, small in zip(measure(corpus), measure(tenth), strict=True):
        row(figure.title, *figure.cells(), f"{figure.ours / figure.theirs:.2f}x", *small.cells())


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--ruddle", type=Path, help="a binary to measure in place of a fresh release build")
    parser.add_argument("--only", choices=("sets", "knn"), help="make only these tables")
    parser.add_argument("--pictures", type=int, default=20_000, help="vectors of Fashion-MNIST; 0 for none")
    parser.add_argument("--glosses", type=int, default=19_000, help="vectors of WordNet; 0 for none")
    parser.add_argument("--queries", type=int, default=1_000, help="other vectors to search for")
    parser.add_argument("--quantization", choices=("Q8", "NOQUANT", "BIN"), default="Q8", help="as VADD takes it")
    Sources.add_arguments(parser)
    arguments = parser.parse_args()
    least = 10 * NEAREST
    if arguments.queries < 1 or any(size and size < least for size in (arguments.pictures, arguments.glosses)):
        parser.error(f"a run needs a query and {least} vectors")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    sources, core = Sources(arguments.share, arguments.cache), min(os.sched_getaffinity(0))
    ruddle = Program("Ruddle", (arguments.ruddle or build_ruddle()).resolve(), ("--threads", "1"))
    for read, size in ((sources.fashion_mnist, arguments.pictures), (sources.wordnet, arguments.glosses)):
        if size > 0:
            corpus = read(size, arguments.queries)
            if arguments.only != "knn":
                table(corpus, "Redis 8.8", partial(vector_sets, ruddle, core, arguments.quantization))
            if arguments.only != "sets":
                table(corpus, "hnswlib", partial(knn, ruddle, core))


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(f"error: {error}")
