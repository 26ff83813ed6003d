"""What is measured."""

import hashlib
import shlex
from dataclasses import dataclass

KEYS = 1_000_000
MEMBERS = 200_000


@dataclass(frozen=True)
class Speed:
    """Server CPU time per request. Loads are arguments of `ruddle benchmark`."""

    group: str
    name: str
    title: str
    load: str
    setup: tuple[str, ...] = ()
    # Runs before each round, for a load that grows its data.
    reset: tuple[str, ...] = ()
    # Whether every reply is a string of 32 bytes, which the floor can give too.
    has_floor: bool = False


@dataclass(frozen=True)
class Memory:
    """Resident memory per item, after `command` has added a million."""

    name: str
    title: str
    command: str
    group: str = "memory"


def fill(count: int, command: str) -> str:
    """Send `command` for each number below `count`, in order."""
    return f"-c 1 -P 500 -n {count} -r {count} --sequential --random-data {command}"


def once(command: str) -> str:
    return f"-c 1 -n 1 --random-data {command}"


GET = "GET key:__rand_int__"
SET = "-d 32 SET key:__rand_int__ __data__"
HSET = "-d 16 HSET hash f:__rand_int__ __data__"
ZADD = "ZADD zset __rand_1000000__ m:__rand_int__"
XADD = "-d 16 XADD stream * sensor __rand_1000__ reading __data__"
# 100,000 points over one square degree, of which a search finds about 40.
PLACE = "13.__rand_1000000__ 52.__rand_1000000__"

STRINGS = (fill(KEYS, SET),)
HASH = (fill(MEMBERS, HSET),)
LIST = (fill(MEMBERS, "-d 32 RPUSH list __data__"),)
ZSET = (fill(MEMBERS, ZADD),)

FLASH_SALE = """
local stock, buyers = 'stock:' .. ARGV[1], 'buyers:' .. ARGV[1]
if tonumber(redis.call('GET', stock)) <= 0 then return 0 end
if redis.call('SISMEMBER', buyers, ARGV[2]) == 1 then return -1 end
redis.call('DECR', stock)
redis.call('SADD', buyers, ARGV[2])
return 1
"""
FLASH_SALE_SHA = hashlib.sha1(FLASH_SALE.encode()).hexdigest()


def on_keys(pipeline: int, command: str) -> str:
    return f"-P {pipeline} -r {KEYS} {command}"


def on_members(command: str) -> str:
    return f"-P 16 -r {MEMBERS} {command}"


def sized(size: int, label: str, count: int) -> tuple[Speed, Speed]:
    """GET and SET of larger values, without a pipeline."""
    write = f"-d {size} SET key:__rand_int__ __data__"
    setup = (f"-c 1 -P 10 -n {count} -r {count} --sequential --random-data {write}",)
    name = label.replace(" ", "").lower()
    return (
        Speed("sizes", f"get-{name}", f"GET of {label}, no pipeline", f"-r {count} {GET}", setup),
        Speed("sizes", f"set-{name}", f"SET of {label}, no pipeline", f"-r {count} {write}", setup),
    )


SPEED = (
    Speed("core", "get", "GET, no pipeline", on_keys(1, GET), STRINGS, has_floor=True),
    Speed("core", "set", "SET, no pipeline", on_keys(1, SET), STRINGS),
    Speed("core", "get-16", "GET, pipeline 16", on_keys(16, GET), STRINGS, has_floor=True),
    Speed("core", "set-16", "SET, pipeline 16", on_keys(16, SET), STRINGS),
    Speed("core", "get-64", "GET, pipeline 64", on_keys(64, GET), STRINGS, has_floor=True),
    Speed("core", "set-64", "SET, pipeline 64", on_keys(64, SET), STRINGS),
    Speed("core", "hset", "HSET, pipeline 16", on_members(HSET), HASH),
    Speed("core", "hget", "HGET, pipeline 16", on_members("HGET hash f:__rand_int__"), HASH),
    Speed("core", "list", "LPUSH and RPOP, 8 pairs at once", "-P 8 -d 32 LPUSH list __data__ ; RPOP list", LIST),
    Speed("core", "zadd", "ZADD, pipeline 16", on_members(ZADD), ZSET),
    Speed("core", "zrank", "ZRANK, pipeline 16", on_members("ZRANK zset m:__rand_int__"), ZSET),
    Speed("core", "zrange", "ZRANGE of 10 by rank, pipeline 16", "-P 16 ZRANGE zset 100000 100009", ZSET),
    Speed(
        "core",
        "zrange-score",
        "ZRANGE of 10 from a random score, pipeline 16",
        "-P 16 ZRANGE zset __rand_1000000__ +inf BYSCORE LIMIT 0 10",
        ZSET,
    ),
    *sized(1000, "1 KB", 100_000),
    *sized(100_000, "100 KB", 2000),
    Speed("sizes", "mget", "MGET of 100 keys", on_keys(1, "MGET" + " key:__rand_int__" * 100), STRINGS),
    Speed("types", "bitcount", "BITCOUNT on 1 MB", "BITCOUNT bits", (once("-d 1048576 SET bits __data__"),)),
    Speed("types", "pfadd", "PFADD, pipeline 16", on_keys(16, "PFADD visitors user:__rand_int__")),
    Speed(
        "types",
        "pfcount",
        "PFCOUNT over 3 dense keys",
        "PFCOUNT day:0 day:1 day:2",
        (fill(300_000, "PFADD day:__rand_3__ user:__rand_int__"),),
    ),
    Speed(
        "types",
        "geosearch",
        "GEOSEARCH within 1 km, 100,000 points",
        f"GEOSEARCH places FROMLONLAT {PLACE} BYRADIUS 1 km ASC",
        (fill(100_000, f"GEOADD places {PLACE} p:__rand_int__"),),
    ),
    Speed("types", "xadd", "XADD, pipeline 16", f"-P 16 {XADD}", reset=(once("FLUSHALL SYNC"),)),
    Speed(
        "types",
        "xrange",
        "XRANGE of 10 from a random ID, pipeline 16",
        on_members("XRANGE stream __rand_int__ + COUNT 10"),
        (fill(MEMBERS, XADD.replace("*", "__rand_int__-1")),),
    ),
    Speed(
        "atomic",
        "flash-sale",
        "flash-sale script, pipeline 16",
        f"-P 16 -r 100 EVALSHA {FLASH_SALE_SHA} 0 __rand_int__ __rand_1000000000000__",
        (once(f"SCRIPT LOAD {shlex.quote(FLASH_SALE)}"),),
        reset=(once("FLUSHALL SYNC"), fill(100, "SET stock:__rand_int__ 1000000000")),
    ),
    Speed(
        "atomic",
        "multi",
        "MULTI of four commands",
        on_keys(1, f"-d 32 MULTI ; {GET} ; SET key:__rand_int__ __data__ ; INCR n:__rand_1000__ ; {GET} ; EXEC"),
        STRINGS,
    ),
    Speed("atomic", "publish", "PUBLISH to 50 subscribers", "--subscribers 50 -d 32 PUBLISH mychannel __data__"),
)

MEMORY = (
    Memory("string", "string of 16 + 32 B", SET),
    Memory("string-ttl", "the same with a TTL", f"{SET} EX 100000"),
    Memory("counter", "counter", "INCRBY key:__rand_int__ 1__rand_100000__"),
    Memory(
        "small-hash",
        "hash of five short fields",
        "-d 8 HSET key:__rand_int__ name __data__ city __data__ age 1__rand_10__ score 1__rand_1000__ team __data__",
    ),
    Memory("hash-field", "field of one big hash (14 + 16 B)", HSET),
    Memory("set-member", "member of one big set (14 B)", "SADD set m:__rand_int__"),
    Memory("zset-member", "member of one big sorted set (14 B)", ZADD),
)
