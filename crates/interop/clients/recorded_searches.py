"""Replay the replies of RediSearch that valkey-search has recorded, on a server that is flushed for each data set."""

# mypy: disable-error-code="import-not-found"

import argparse
import collections
import contextlib
import gzip
import io
import pickle
import sys
from pathlib import Path
from typing import Any

import valkey

FILES = ["aggregate", "expr", "text-search"]


class PlainData(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> object:
        raise pickle.UnpicklingError(f"the recording names {module}.{name}")


def read(path: Path) -> list[dict[str, Any]]:
    with gzip.open(path) as file:
        content = PlainData(file).load()
    return list(content["answers"] if isinstance(content, dict) else content)


def value(item: object) -> object:
    """The sign of a NaN is the C library's, and the order of TOLIST is that of a hash table."""
    if isinstance(item, list):
        return sorted(map(value, item), key=repr)
    return b"nan" if item == b"-nan" else item


def rows(command: list[str], reply: list[Any]) -> list[dict[bytes, Any]]:
    def fields(flat: list[Any]) -> dict[bytes, Any]:
        return dict(sorted(zip(flat[::2], map(value, flat[1::2]), strict=True)))

    if command[0] == "ft.aggregate":
        return [fields(row) for row in reply[1:]]
    width = 3 if "withsortkeys" in command else 2
    found = (reply[start : start + width] for start in range(1, len(reply), width))
    return [{b"__key": row[:-1], **fields(row[-1])} for row in found]


def sort_fields(command: list[str]) -> list[bytes]:
    if "sortby" not in command:
        return []
    after = command[command.index("sortby") + 1 :]
    names = after[1 : 1 + int(after[0])] if command[0] == "ft.aggregate" else after[:1]
    return [name.removeprefix("@").encode() for name in names]


def difference(answer: dict[str, Any], reply: list[Any] | Exception) -> str | None:
    if isinstance(reply, Exception):
        return None if answer["exception"] else "only Ruddle refuses"
    if answer["exception"]:
        return "only Redis refuses"
    command = [word.lower() for word in answer["cmd"] if isinstance(word, str)]
    wanted, got = rows(command, answer["result"]), rows(command, reply)
    if len(wanted) != len(got) or (command[0] == "ft.search" and answer["result"][0] != reply[0]):
        return "other number of rows"
    if sorted(map(repr, wanted)) != sorted(map(repr, got)):
        return "other rows"
    for name in sort_fields(command):
        if [row.get(name) for row in wanted] != [row.get(name) for row in got]:
            return "other order"
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="a checkout of valkey-search")
    parser.add_argument("port", type=int, help="the server's port on 127.0.0.1")
    parser.add_argument("--differences", type=argparse.FileType("w"), help="write each differing reply to this file")
    parser.add_argument("--files", nargs="+", choices=FILES, default=FILES)
    arguments = parser.parse_args()
    folder = arguments.checkout / "integration/compatibility"
    sys.path.insert(0, str(folder))
    from data_sets import load_data

    client = valkey.Valkey("127.0.0.1", arguments.port)
    counts: collections.Counter[tuple[str, str]] = collections.Counter()
    loaded = None
    for name in arguments.files:
        for answer in read(folder / f"{name}-answers.pickle.gz"):
            data = (answer["data_set_name"], answer["key_type"], None, answer.get("schema_type", "default"))
            if data != loaded:
                client.flushall()
                with contextlib.redirect_stdout(io.StringIO()):
                    load_data(client, *data)
                loaded = data
            try:
                reply = client.execute_command(*answer["cmd"])
            except valkey.ResponseError as error:
                reply = error
            if "result" not in answer:
                counts[name, "sent, but no reply is recorded"] += 1
                continue
            fault = difference(answer, reply)
            counts[name, fault or "same"] += 1
            if fault and arguments.differences:
                line = (fault, answer["testname"], answer["cmd"], answer["result"], reply)
                print(*line, sep="\t", file=arguments.differences)
    print("| file | outcome | replies |\n|---|---|---|")
    for (name, outcome), count in sorted(counts.items()):
        print(f"| {name} | {outcome} | {count:,} |")


if __name__ == "__main__":
    main()
