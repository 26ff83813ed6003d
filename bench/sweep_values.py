"""The values that the sweep's cases work on, in three sizes."""

import functools
import json
import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

from client import encode

Words = tuple[str | bytes, ...]
Builder = Callable[[str, "Size"], Iterable[Words]]

BATCH = 1000
DIMENSIONS = 32
CONSTANTS = {
    "<vector>": "abc=" * DIMENSIONS,
    "<library>": """#!lua name=library
        local function get(keys) return redis.call("GET", keys[1]) end
        redis.register_function{function_name = "get", callback = get, flags = {"no-writes"}}""",
}


@dataclass(frozen=True)
class Size:
    name: str
    elements: int
    string_bytes: int
    # How often a group of arguments is repeated.
    repeats: int
    # The elements of a value in which each is costly: documents, vectors, series.
    records: int


SMALL = Size("small", 8, 16, 2, 4)
# Just below the limits of the packed encodings.
MEDIUM = Size("medium", 120, 1000, 20, 120)
LARGE = Size("large", 200_000, 1_000_000, 500, 5000)
SIZES = (SMALL, MEDIUM, LARGE)


@functools.cache
def member(index: int) -> str:
    return f"member:{index:06}"


@functools.cache
def text(length: int, seed: int = 0) -> str:
    return "".join(random.Random(seed).choices("abcdefghijklmnopqrstuvwxyz ", k=length))


@functools.cache
def document(size: Size) -> str:
    records = [
        {"id": index, "name": member(index), "price": index * 1.25, "sold": index % 2 == 0, "tags": ["red", "new"]}
        for index in range(size.records)
    ]
    names = {member(index): index for index in range(size.records)}
    whole = {"count": 1, "open": True, "title": "list", "numbers": list(names.values()), "names": names}
    return json.dumps(whole | {"records": records}, separators=(",", ":"))


@functools.cache
def shuffled(size: Size, start: int = 0) -> list[int]:
    return random.Random(1).sample(range(start, start + size.elements), size.elements)


def batches(head: Words, indexes: Iterable[int], element: Callable[[int], Words]) -> Iterator[Words]:
    elements = [element(index) for index in indexes]
    for start in range(0, len(elements), BATCH):
        yield (*head, *chain.from_iterable(elements[start : start + BATCH]))


def ordered(command: str, element: Callable[[int], Words]) -> Builder:
    return lambda key, size: batches((command, key), range(size.elements), element)


def scattered(command: str, element: Callable[[int], Words], shift: float = 0) -> Builder:
    """Adds the elements in no order. A shift of a half gives a value that shares half of them with the plain one."""
    return lambda key, size: batches((command, key), shuffled(size, int(size.elements * shift)), element)


def after(first: Callable[[str, Size], Words], rest: Builder) -> Builder:
    return lambda key, size: chain([first(key, size)], rest(key, size))


def named(index: int) -> Words:
    return (member(index),)


def numbered(index: int) -> Words:
    return (str(index),)


def scored(index: int) -> Words:
    return (str(index), member(index))


def field(index: int) -> Words:
    return (member(index), str(index))


def place(index: int) -> Words:
    """Irrational steps spread the places evenly over one square degree."""
    return (f"{10 + index * 2**0.5 % 1:.6f}", f"{50 + index * 3**0.5 % 1:.6f}", member(index))


def expiring_hash(key: str, size: Size) -> Iterator[Words]:
    for number, (_, _, *fields) in enumerate(scattered("HSET", field)(key, size)):
        yield ("HSETEX", key, "EX", str(100_000 + number), "FIELDS", str(len(fields) // 2), *fields)


def stream(key: str, size: Size) -> Iterator[Words]:
    for index in range(size.elements):
        yield ("XADD", key, f"{index}-1", "name", member(index), "count", str(index))
    yield ("XGROUP", "CREATE", key, "group", "0")


def read_stream(key: str, size: Size) -> Iterator[Words]:
    yield from stream(key, size)
    yield ("XREADGROUP", "GROUP", "group", "reader", "STREAMS", key, ">")


def vectors(key: str, size: Size) -> Iterator[Words]:
    chance = random.Random(1)
    for index in range(size.records):
        values = (f"{chance.gauss():.3f}" for _ in range(DIMENSIONS))
        yield ("VADD", key, "VALUES", str(DIMENSIONS), *values, member(index), "SETATTR", f'{{"year":{index}}}')


def series(key: str, size: Size) -> Iterator[Words]:
    yield ("TS.CREATE", key, "DUPLICATE_POLICY", "LAST")
    yield from batches(("TS.MADD",), range(size.elements), lambda index: (key, str(index), str(index % 97 / 4)))


def labelled_series(key: str, size: Size) -> Iterator[Words]:
    for index in range(size.records):
        name = f"{key}:{index}"
        yield ("TS.CREATE", name, "LABELS", "fleet", key, "rack", str(index % 10))
        yield ("TS.MADD", *chain.from_iterable((name, str(time), str(time / 4)) for time in range(10)))


VALUES: dict[str, Builder] = {
    "string": lambda key, size: [("SET", key, text(size.string_bytes))],
    "string2": lambda key, size: [("SET", key, text(size.string_bytes, seed=1))],
    "zeros": lambda key, size: [("SETBIT", key, str(size.string_bytes * 8 - 1), "1")],
    "line": lambda key, size: [("SET", key, text(min(size.elements, 1000)))],
    "line2": lambda key, size: [("SET", key, text(min(size.elements, 1000), seed=1))],
    "number": lambda key, size: [("SET", key, "1000")],
    "expiring": lambda key, size: [("SET", key, "value", "EX", "100000")],
    "keys": lambda key, size: batches(("MSET",), range(size.elements), lambda index: (f"{key}:{index}", "value")),
    "list": ordered("RPUSH", named),
    "numbers": scattered("RPUSH", numbered),
    "hash": scattered("HSET", field),
    "expiring_hash": expiring_hash,
    "set": scattered("SADD", named),
    "set2": scattered("SADD", named, shift=0.5),
    "few": lambda key, size: [("SADD", key, member(1), member(5), "another")],
    "integers": scattered("SADD", numbered),
    "integers2": scattered("SADD", numbered, shift=0.5),
    "zset": scattered("ZADD", scored),
    "zset2": scattered("ZADD", scored, shift=0.5),
    "fractions": scattered("ZADD", lambda index: (str(index / 7), member(index))),
    "lexical": scattered("ZADD", lambda index: ("0", member(index))),
    "places": ordered("GEOADD", place),
    "hll": ordered("PFADD", named),
    "hll2": scattered("PFADD", named, shift=0.5),
    "stream": stream,
    "pending": read_stream,
    "array": ordered("ARINSERT", named),
    "readings": ordered("ARINSERT", numbered),
    "decimals": ordered("ARINSERT", lambda index: (f"{index * 7919 % 10_000 / 100:.2f}",)),
    "vectors": vectors,
    "json": lambda key, size: [("JSON.SET", key, "$", document(size))],
    "bloom": after(lambda key, size: ("BF.RESERVE", key, "0.01", str(size.elements * 2)), ordered("BF.MADD", named)),
    "cuckoo": lambda key, size: batches(
        ("CF.INSERT", key, "CAPACITY", str(size.elements * 4), "ITEMS"), range(size.elements), named
    ),
    "cms": after(lambda key, size: ("CMS.INITBYDIM", key, str(size.elements), "5"), ordered("CMS.INCRBY", field)),
    "topk": after(lambda key, size: ("TOPK.RESERVE", key, str(min(size.elements, 200))), ordered("TOPK.ADD", named)),
    "tdigest": after(lambda key, size: ("TDIGEST.CREATE", key), scattered("TDIGEST.ADD", numbered)),
    "series": series,
    "fleet": labelled_series,
}

# Redis has no COPY for these, so they are copied with DUMP and RESTORE.
RESTORED = {"vectors", "bloom", "cuckoo", "cms", "topk", "tdigest"}
# These have `Size.records` elements.
OF_RECORDS = {"vectors", "json", "fleet"}
# These are the same in every size.
OF_ONE_SIZE = {"number", "expiring", "few"}


@functools.cache
def requests_to_build(name: str, key: str, size: Size) -> list[bytes]:
    return [encode(words) for words in VALUES[name](key, size)]
