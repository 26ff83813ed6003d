"""Fills the current folder with first inputs and dictionaries, made from transcripts, fixtures and sources."""

import hashlib
import itertools
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CORPUS = Path.cwd()

# The short strings in these files of `crates` make a target's dictionary.
SOURCES = {
    "acl_rules": "engine/src/acl/rules/*.rs",
    "aof": "persist/src/aof/*.rs",
    "array_pattern": "arrays/src/pattern.rs",
    "cluster_nodes_reply": "tools/src/cluster/nodes.rs",
    "commands": "commands/src/**/*.rs",
    "config": "config/src/**/*.rs",
    "json_path": "json/src/path/*.rs",
    "json_value": "json/src/formats/*.rs",
    "lua_json": "script/src/libs/json/*.rs",
    "nodes_conf": "topology/src/cluster/node*.rs",
    "numbers": "text/tests/**/*.rs",
    "rdb_file": "persist/src/rdb/**/*.rs",
    "replication": "topology/src/replication/*.rs",
    "search_expression": "aggregate/src/expression/*.rs",
    "search_query": "fulltext/src/query/*.rs",
    "sentinel": "topology/src/sentinel/**/*.rs",
    "time_series": "timeseries/src/commands/*.rs",
    "vector_filter": "vectors/src/filter/*.rs",
}

DATA_FAMILIES = ("bitmap", "bloom", "geo", "hash", "hyperloglog", "list", "lock", "set", "sorted_set", "stream")
REDIS_8_FAMILIES = ("array", "count_min", "cuckoo", "json", "t_digest", "time-series", "top_k")
# These belong to another client, change the connection, or may have a reply without end.
UNFIT = re.compile(rb"\d|HELLO|P?SUBSCRIBE|MULTI|EXEC|DISCARD|QUIT|RESET|CLIENT|AUTH|ACL|[HSZ]RAND")
TINY = b"hash-max-listpack-entries 2 list-max-listpack-size 2 set-max-listpack-entries 2 zset-max-listpack-entries 2"

NODES = b"""A 127.0.0.1:7000@17000,host,shard-id=D myself,master - 0 0 1 connected 0-7 9 [8->-B] [20-<-B]
B [::1]:7001@17001,,tls-port=1,nodename=b master,fail? - 1 2 2 disconnected 10-16383
C :0@0 slave,nofailover,noaddr A 0 0 1 connected
"""

FAILOVER = [
    b"\nmyid #b\ndown-after-milliseconds m 1500\nknown-sentinel m 10.0.0.5 5 #c\nnotification-script m /n",
    *[b"1>role:master\n1>slave0:ip=db,port=2\n2>role:slave\nmaster_host:10.0.0.1\nmaster_port:1\nrun_id:#a"] * 4,
    b"10.0.0.6,6,#d,0,m,10.0.0.1,1,0",
    *[b"2>role:slave\nmaster_link_status:up\nslave_priority:1\nslave_repl_offset:9\n1 #b 1\n1>-"] * 8,
    *[b"2>role:master\n1>-"] * 4,
    b"close",
]

ATTRIBUTES = rb'{"n": 7, "a": [1, "x", null], "b": "\u00e9\n", "c": {"n": -2.5e3}, "d": true}'

EXAMPLES = {
    "array_pattern": [rb"(?i)^(?:a|[^[:alpha:]b-d\d]{2,3}?)+\b\x41\x{42}\Q.\E\<\w*\>$"],
    "cluster_nodes_reply": [re.sub(rb"[A-D]", lambda letter: letter[0].lower() * 40, NODES)],
    "config": [(ROOT / "packaging/ruddle.conf").read_bytes()],
    "json_path": [rb"""$..b[?(@.a =~ '^a' && (@[0] >= 1.5 || $.a.a != null))][-1:,::2]['a',"b"].*"""],
    "json_value": [
        # As BSON, and as CBOR.
        b"\x2b\0\0\0\x10a\0\1\0\0\0\4b\0\x1c\0\0\0\x020\0\2\0\0\0x\0\x081\0\1\x0a2\0\x103\0\0\0\0\0\0",
        b"\xa2\x61a\x84\x01\x38\x63\xf5\xf6\x61b\x82\xfb\x3f\xf8\0\0\0\0\0\0\xf9\x3c\0",
    ],
    "lua_json": [rb'{"a":[1,-2.5e3,true,null,"\ud83d\ude00\n"],"b":{}}'],
    "nodes_conf": [NODES + b"vars currentEpoch 2 lastVoteEpoch 1\n"],
    "replication": [
        b"\5+PONG\r\n+OK\r\n+OK\r\n+OK\r\n+FULLRESYNC %s 7\r\n\n%s" % (b"a" * 40, payload)
        for payload in (b"$5\r\nREDIS", b"$EOF:%sREDIS%s" % (b"b" * 40, b"b" * 40))
    ],
    "reply": [b"\5|1\r\n+a\r\n,1.5\r\n%2\r\n#t\r\n_\r\n(12\r\n~1\r\n=5\r\ntxt:a\r\n>2\r\n!1\r\ne\r\n*-1\r\n"],
    "search_expression": [
        b"case(exists(@d) && @g ^ -2 % 3 >= $p, substr(upper(@f), -1, @g), split(format('%s,%s', @h, NULL)))\n12",
        b"timefmt(parsetime(@f, '%F %T %z'), @f) != geodistance('1,2', @g, day(@g))\n2024-02-29 10:00:00 +0100",
    ],
    "search_query": [
        b"1(@a|b:(run* -\"x y\" ~%dog%)=>{$weight: 2; $slop: 1; $inorder: true} | *un* | w'd?g*' | $p)\nx runs y",
        b'3@t:{x | d* | ""} @n:[(0 +inf] @n!=2 | @g:[1 0 200 km] -ismissing(@a)\nx,y',
        b"1(@v:[VECTOR_RANGE 2 $p]=>{$yield_distance_as: d} x)=>[KNN $q @v $p EF_RUNTIME 5 AS e]\nabcd",
    ],
    "sentinel": [b"\0".join(FAILOVER)],
    "vector_filter": [b"!(.n % 2 ** 3 >= -1.5 and 'x' in .a) || .b != \"y\" or not .d in [1, 'z']\n" + ATTRIBUTES],
}


def add(target: str, *inputs: bytes) -> None:
    (CORPUS / target).mkdir(parents=True, exist_ok=True)
    for data in inputs:
        (CORPUS / target / hashlib.sha1(data).hexdigest()).write_bytes(data)


def write_dictionary(target: str, pattern: str) -> None:
    text = b"".join(path.read_bytes() for path in (ROOT / "crates").glob(pattern))
    words = sorted(set(re.findall(rb'"[!#-\[\]-~]{2,40}"', text)))
    (CORPUS / f"{target}.dict").write_bytes(b"\n".join(words) + b"\n")


def cases(path: Path) -> Iterator[list[bytes]]:
    """The requests of each case of a transcript, as the `commands` target reads them."""
    text = re.sub(rb"\n +", b" ", path.read_bytes())
    text = re.sub(rb"\$\{.*?\}", b"^130", re.sub(rb"\$\{(\d+)\*.*?\}", rb"~\1", text))
    for case in text.split(b"\n== "):
        clients, requests = [b""], []
        for loop, name, request in re.findall(rb"^(?:send |until |(for \S+ ))?(\w*)> (.*)", case, re.MULTILINE):
            clients += [] if name in clients else [name]
            prefix = [b"", b"1 ", b"2 "][clients.index(name) % 3]
            requests += [prefix + request.replace(b"$i", b"%d" % i) for i in range(3)] if loop else [prefix + request]
        yield requests


class Server:
    def __init__(self, path: Path) -> None:
        connection = socket.socket(socket.AF_UNIX)
        deadline = time.monotonic() + 30
        while connection.connect_ex(str(path)) and time.monotonic() < deadline:
            time.sleep(0.1)
        connection.settimeout(30)
        self.stream = connection.makefile("rwb")

    def ask(self, line: bytes) -> list[bytes]:
        self.stream.write(line + b"\r\n")
        self.stream.flush()
        return self.read()

    def read(self) -> list[bytes]:
        """The strings and lines of one reply, without its nesting."""
        line = self.stream.readline()
        if line[:1] == b"*":
            return [part for _ in range(int(line[1:])) for part in self.read()]
        return [self.stream.read(int(line[1:]) + 2)[:-2] if re.match(rb"\$\d", line) else line]


def add_stored(server: Server, folder: Path) -> None:
    """What the server makes of the data that the transcripts leave: payloads, snapshots and logs."""
    for path in (ROOT / "tests/transcripts").iterdir():
        for requests in cases(path) if path.name.startswith((*DATA_FAMILIES, *REDIS_8_FAMILIES)) else []:
            server.ask(b"FLUSHALL")
            # In a transaction nothing blocks.
            for request in requests:
                if not UNFIT.match(request):
                    for line in (b"MULTI", request, b"EXEC"):
                        server.ask(line)
            for key in server.ask(b"KEYS *"):
                name = b'"%s"' % b"".join(b"\\x%02x" % byte for byte in key)
                add("dump_payload", b"\6" + server.ask(b"DUMP " + name)[0][:-10][:4000])
                if (value := server.ask(b"GET " + name)[0]).startswith(b"HYLL"):
                    add("hyperloglog", value)
                if len(header := server.ask(b"BF.SCANDUMP %s 0" % name)) == 2:
                    add("bloom_header", header[1])
                if len(header := server.ask(b"CF.SCANDUMP %s 0" % name)) == 2:
                    add("cuckoo_header", header[1])
            server.ask(b"SAVE")
            snapshot = (folder / "dump.rdb").read_bytes()[:4000]
            log = b"".join(b"*%d\r\n" % len(words) + b"".join(map(bulk, words)) for words in map(bytes.split, requests))
            add("rdb_file", snapshot)
            add("aof", snapshot + b"#TS:1\r\n" + log[:300], b"*1\r\n$5\r\nMULTI\r\n" + log[:900])
            add("request", b"\5" + log[:300])
            add("replication", b"\5" + log[:900])


def bulk(word: bytes) -> bytes:
    return b"$%d\r\n%s\r\n" % (len(word), word)


def add_expressions(request: bytes) -> None:
    """The queries and expressions in a request, each with something to work on."""
    words = [word.strip(b"\"'") for word in re.findall(rb"""\"(?:\\.|[^"])*"|'[^']*'|\S+""", request)]
    if request.startswith((b"FT.SEARCH ", b"FT.EXPLAIN ")) and len(words) > 2:
        # The target's fields have one letter each.
        query = words[2]
        for field, name in ((rb"@\w+(?=:\{)", b"@t"), (rb"@\w+(?=:\[|[<>=!])", b"@n"), (rb"@\w\w+", b"@a")):
            query = re.sub(field, name, query)
        add("search_query", *(b"%d%s\n%s" % (dialect, query, query) for dialect in range(2)))
    for option, text in itertools.pairwise(words):
        if request.startswith(b"FT.") and option in (b"APPLY", b"FILTER"):
            add("search_expression", text + b"\n12")
        if request.startswith(b"VSIM ") and option == b"FILTER":
            add("vector_filter", text + b"\n" + ATTRIBUTES)


def series_lines(requests: list[bytes]) -> Iterator[bytes]:
    """Requests as the `time_series` target reads them: the number of a start, and the words that it lacks."""
    source = (ROOT / "fuzz/fuzz_targets/time_series.rs").read_bytes()
    starts = [start.split() for start in re.findall(rb'^    "(.*)",$', source, re.MULTILINE)]
    for words in map(bytes.split, requests):
        for number, start in enumerate(starts):
            if start[:1] == words[:1]:
                positional = list(itertools.takewhile(lambda word: word not in (b"LABELS", b"LATEST", b"COUNT"), start))
                rest = words[words.index(start[-1]) + 1 :] if start[-1] in words else words[len(positional) :]
                yield b"%c%s" % (ord("@") + number, b" ".join(rest))


def add_transcripts() -> None:
    for path in (ROOT / "tests/transcripts").iterdir():
        for requests in cases(path):
            if path.stem == "sentinel":
                add("sentinel", b"\0".join([b"", *(request.removeprefix(b"SENTINEL ") for request in requests)]))
            else:
                start = b"CLUSTER ADDSLOTSRANGE 0 9999\n" if path.stem == "cluster-node" else b""
                add("commands", start + b"\n".join(requests), b" " + b"\n".join(requests))
            if path.stem.startswith("time-series"):
                add("time_series", b"\n".join(series_lines(requests)))
            for request in requests:
                add_expressions(request)
                if rules := re.match(rb"ACL SETUSER \S+ (.*)", request):
                    add("acl_rules", rules[1].replace(b" ", b","))
                if words := re.match(rb"JSON\.\w+ \S+ '?([^ ']+)'? ?'?([^']*)", request):
                    add("json_path", words[1] + b"\n")
                    add("json_value", words[2])
                if pattern := re.match(rb"ARGREP .* RE [\"']?([^ \"']+)", request):
                    add("array_pattern", pattern[1])
                if request.startswith(b"CONFIG SET "):
                    add("config", request.removeprefix(b"CONFIG SET "))


def main() -> None:
    """The arguments are server programs: Ruddle, and Redis or Valkey for their encodings."""
    for target, inputs in EXAMPLES.items():
        add(target, *inputs)
    for target, pattern in SOURCES.items():
        write_dictionary(target, pattern)
    add_transcripts()
    for path in (ROOT / "tests/fixtures").glob("*/**/*.*"):
        if path.is_file() and path.suffix != ".txt" and path.stat().st_size < 12_000:
            add("rdb_file" if path.suffix == ".rdb" else "aof", path.read_bytes())
    for program in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            options = ["--port", "0", "--unixsocket", f"{folder}/socket", "--dir", folder, "--rdbcompression", "no"]
            process = subprocess.Popen([program, *options], stdout=subprocess.DEVNULL)
            try:
                server = Server(Path(folder, "socket"))
                add_stored(server, Path(folder))
                server.ask(b"CONFIG SET rdbcompression yes stream-node-max-entries 2 " + TINY)
                add_stored(server, Path(folder))
            finally:
                process.kill()
                process.wait()


if __name__ == "__main__":
    main()
