#!/usr/bin/env python3
"""FT.SEARCH beside tantivy in this process, on WordNet's glosses. Needs Linux and bench/requirements.txt."""

import argparse
import os
import random
import re
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import tantivy  # type: ignore[import-not-found, unused-ignore]
from client import Connection, Reply, Request, connect
from compare import build_ruddle
from corpora import Sources, Synset
from measure import RUNS, SETTLE_SECONDS
from servers import BenchError, Program, Server, running
from tables import heading, row

PAGE = 10
ROUNDS = 5
# Queries have no word that more than this share of the glosses has, apart from those for a common word.
COMMON_SHARE = 0.02

CREATE = "FT.CREATE synsets STOPWORDS 0 SCHEMA gloss TEXT part TAG subject NUMERIC"


@dataclass(frozen=True)
class Query:
    ours: str
    theirs: str
    is_stemmed: bool = False

    def request(self) -> Request:
        options = ("NOCONTENT", "LIMIT", "0", str(PAGE), "DIALECT", "2", *(() if self.is_stemmed else ("VERBATIM",)))
        return ("FT.SEARCH", "synsets", self.ours, *options)


@dataclass(frozen=True)
class Speed:
    matches: float
    ours: float
    theirs: float


@dataclass(frozen=True)
class Figures:
    speeds: dict[str, Speed]
    seconds_to_index: float
    index_bytes: int
    resident_bytes: int


def store(number: int, synset: Synset) -> Request:
    fields = ("gloss", synset.gloss, "part", synset.part_of_speech, "subject", str(synset.subject))
    return ("HSET", f"synset:{number}", *fields)


def words_of(synset: Synset) -> list[str]:
    return re.findall(r"\w+", synset.gloss.lower())


def make_queries(synsets: Sequence[Synset], count: int) -> dict[str, list[Query]]:
    """Words are drawn from the glosses, so a word is asked for as often as it is used."""
    chance, glosses_with = random.Random(0), dict[str, int]()
    for synset in synsets:
        for word in set(words_of(synset)):
            glosses_with[word] = glosses_with.get(word, 0) + 1

    def draw(make: Callable[[Synset, str, str], Query], is_common: bool = False) -> list[Query]:
        queries: list[Query] = []
        while len(queries) < count:
            synset = chance.choice(synsets)
            words = words_of(synset)
            at = chance.randrange(len(words))
            pair = words[at : at + 2]
            fits = len(pair) == 2 and (glosses_with[pair[0]] > COMMON_SHARE * len(synsets)) == is_common
            if fits and all(word.isalpha() for word in pair):
                queries.append(make(synset, *pair))
        return queries

    def by_tag(synset: Synset, word: str, _: str) -> Query:
        return Query(f"{word} @part:{{{synset.part_of_speech}}}", f"+gloss:{word} +part:{synset.part_of_speech}")

    def by_range(synset: Synset, word: str, _: str) -> Query:
        low, high = max(synset.subject - 5, 0), synset.subject + 5
        return Query(f"{word} @subject:[{low} {high}]", f"+gloss:{word} +subject:[{low} TO {high}]")

    def phrase(_: Synset, first: str, second: str) -> Query:
        return Query(f'"{first} {second}"', f'gloss:"{first} {second}"')

    return {
        "a word": draw(lambda _, word, __: Query(word, f"gloss:{word}")),
        "a common word": draw(lambda _, word, __: Query(word, f"gloss:{word}"), True)[: count // 10],
        "a word by its stem": draw(lambda _, word, __: Query(word, f"stems:{word}", True)),
        "two words": draw(lambda _, first, second: Query(f"{first} {second}", f"+gloss:{first} +gloss:{second}")),
        "one of two words": draw(lambda _, one, other: Query(f"{one}|{other}", f"gloss:{one} gloss:{other}"))[
            : count // 10
        ],
        "a phrase": draw(phrase),
        "a phrase with a common word": draw(phrase, True)[: count // 10],
        "a word and a tag": draw(by_tag),
        "a word and a range": draw(by_range),
    }


class Peer:
    """One segment in memory, which is tantivy at its quickest."""

    def __init__(self, synsets: Sequence[Synset]) -> None:
        schema = tantivy.SchemaBuilder()
        schema.add_text_field("gloss")
        schema.add_text_field("stems", tokenizer_name="en_stem")
        schema.add_text_field("part", tokenizer_name="raw", index_option="basic")
        schema.add_integer_field("subject", indexed=True, fast=True)
        self.index = tantivy.Index(schema.build())
        writer = self.index.writer(heap_size=1 << 30, num_threads=1)
        for it in synsets:
            writer.add_document(
                tantivy.Document(gloss=it.gloss, stems=it.gloss, part=it.part_of_speech, subject=it.subject)
            )
        writer.commit()
        writer.wait_merging_threads()
        self.index.reload()

    def run(self, queries: Sequence[Query]) -> tuple[float, int]:
        """Queries per second of CPU, without parsing them, and the sum of their matches."""
        parsed, search = [self.index.parse_query(query.theirs) for query in queries], self.index.searcher().search
        started = time.process_time_ns()
        results = [search(query, PAGE, count=True) for query in parsed]
        speed = len(queries) * 1e9 / (time.process_time_ns() - started)
        return speed, sum(result.count for result in results)  # type: ignore[attr-defined, unused-ignore]


def total_of(reply: Reply) -> int:
    if isinstance(reply, list) and isinstance(reply[0], int):
        return reply[0]
    raise BenchError(f"unexpected reply {reply!r}")


def race(server: Server, client: Connection, peer: Peer, title: str, queries: Sequence[Query]) -> Speed:
    ours, theirs, requests = [], [], [query.request() for query in queries]
    for _ in range(ROUNDS):
        started = server.cpu_ns()
        matches = sum(map(total_of, client.run(requests)))
        ours.append(len(queries) * 1e9 / (server.cpu_ns() - started))
        speed, their_matches = peer.run(queries)
        theirs.append(speed)
    # The two stem short words differently, and only tantivy parts words at an underscore.
    if abs(matches - their_matches) > their_matches * (0.02 if queries[0].is_stemmed else 0.001):
        raise BenchError(f"{title}: Ruddle finds {matches} matches, and tantivy {their_matches}")
    return Speed(matches / len(queries), statistics.median(ours), statistics.median(theirs))


def is_indexing(client: Connection) -> bool:
    [info] = client.run([("INFO", "search")])
    return isinstance(info, bytes) and b"active_indexes_indexing:0" not in info


def build_seconds(server: Server, client: Connection) -> float:
    """CPU time to make the index."""
    started = server.cpu_ns()
    server.ask(CREATE)
    while is_indexing(client):
        time.sleep(0.05)
    return (server.cpu_ns() - started) / 1e9


def measure(path: Path, synsets: Sequence[Synset], queries: dict[str, list[Query]]) -> Figures:
    peer, program = Peer(synsets), Program("Ruddle", path, ("--threads", "1"))
    with running(program, min(os.sched_getaffinity(0))) as server, connect(server) as client:
        client.run([store(*it) for it in enumerate(synsets)], 1000)
        time.sleep(SETTLE_SECONDS)
        used, resident = server.used_bytes(), server.resident_bytes()
        seconds = [build_seconds(server, client)]
        time.sleep(SETTLE_SECONDS)
        used, resident = server.used_bytes() - used, server.resident_bytes() - resident
        speeds = {title: race(server, client, peer, title, some) for title, some in queries.items()}
        while len(seconds) < RUNS:
            server.ask("FT.DROPINDEX synsets")
            time.sleep(SETTLE_SECONDS)
            seconds.append(build_seconds(server, client))
    return Figures(speeds, statistics.median(seconds), used, resident)


def compare(size: int, tenth: Figures, whole: Figures) -> None:
    caption = f"Queries per second of CPU on {size:,} glosses, for the count and the best {PAGE}."
    heading(caption, "query", "matches", "Ruddle", "tantivy", "ratio", "time against a tenth of the glosses")
    for title, speed in whole.speeds.items():
        ratio = speed.ours / speed.theirs
        figures = (f"{figure:,.0f}" for figure in (speed.matches, speed.ours, speed.theirs))
        row(title, *figures, f"{ratio:.2f}x", f"{tenth.speeds[title].ours / speed.ours:.1f}x")
    heading("The index.", "figure", f"{size // 10:,} glosses", f"{size:,} glosses", "growth")
    for title, small, large in (
        (f"seconds of CPU to build it, median of {RUNS}", tenth.seconds_to_index, whole.seconds_to_index),
        ("MB of `used_memory`", tenth.index_bytes / 1e6, whole.index_bytes / 1e6),
        ("resident MB", tenth.resident_bytes / 1e6, whole.resident_bytes / 1e6),
    ):
        row(title, f"{small:.2f}", f"{large:.2f}", f"{large / small:.1f}x")


def timed_ms(client: Connection, request: Request) -> float:
    started = time.perf_counter()
    client.run([request])
    return (time.perf_counter() - started) * 1000


def delays(client: Connection, synsets: Sequence[Synset], keys: int, goes_on: Callable[[], bool]) -> list[float]:
    """Of writes to random keys of the index, one at a time."""
    chance, found = random.Random(0), list[float]()
    while not found or goes_on():
        found += [timed_ms(client, store(chance.randrange(keys), chance.choice(synsets))) for _ in range(100)]
    return found


def beside_others(path: Path, synsets: Sequence[Synset], copies: int, heavy: Sequence[Query]) -> None:
    cores, keys = sorted(os.sched_getaffinity(0))[:2], len(synsets) * copies
    program = Program("Ruddle", path, ("--threads", str(len(cores))))
    with running(program, ",".join(map(str, cores))) as server, connect(server) as client:
        for first in range(0, keys, len(synsets)):
            client.run([store(*it) for it in enumerate(synsets, first)], 1000)
        started = time.monotonic()
        building = [timed_ms(client, CREATE.split()), *delays(client, synsets, keys, lambda: is_indexing(client))]
        end = 2 * time.monotonic() - started
        afterwards = delays(client, synsets, keys, lambda: time.monotonic() < end)

        caption = f"Milliseconds for a write to one of {keys:,} indexed keys, with {len(cores)} threads."
        heading(caption, "time", "writes", "median", "99.9 %", "longest")
        for title, times in (("while the index is built", building), ("for as long afterwards", afterwards)):
            figures = (statistics.median(times), statistics.quantiles(times, n=1000)[-1], max(times))
            row(title, f"{len(times):,}", *(f"{figure:.2f}" for figure in figures))

        def search(_: int) -> None:
            with connect(server) as own:
                own.run([query.request() for query in heavy], 1)

        def per_second(clients: int) -> float:
            began = time.monotonic()
            with ThreadPoolExecutor(clients) as pool:
                list(pool.map(search, range(clients)))
            return clients * len(heavy) / (time.monotonic() - began)

        heading("Queries for a common word on that index.", "clients", "a second")
        for clients in (1, 2 * len(cores)):
            row(str(clients), f"{statistics.median(per_second(clients) for _ in range(ROUNDS)):,.0f}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--ruddle", type=Path, help="a binary to measure in place of a fresh release build")
    parser.add_argument("--queries", type=int, default=2_000, help="of each kind; a tenth as many of the slow kinds")
    parser.add_argument(
        "--copies", type=int, default=10, help="of WordNet, for the delays to writes; 0 for no such run"
    )
    Sources.add_arguments(parser)
    arguments = parser.parse_args()
    if arguments.queries < 10 or arguments.copies < 0:
        parser.error("a run needs 10 queries, and no fewer than 0 copies")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    synsets, path = Sources(arguments.share, arguments.cache).synsets(), (arguments.ruddle or build_ruddle()).resolve()
    tenth = synsets[: len(synsets) // 10]
    queries = make_queries(synsets, arguments.queries)
    compare(len(synsets), measure(path, tenth, queries), measure(path, synsets, queries))
    if arguments.copies > 0:
        beside_others(path, synsets, arguments.copies, queries["a common word"])


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(f"error: {error}")
