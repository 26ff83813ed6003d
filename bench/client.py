"""A plain client, for requests that `ruddle benchmark` cannot make."""

import contextlib
import socket
from collections.abc import Iterator, Sequence
from typing import BinaryIO

from servers import BenchError, Server

PIPELINE = 16

Request = Sequence[str | bytes]
Reply = int | bytes | list["Reply"]


class Connection:
    def __init__(self, connection: socket.socket, replies: BinaryIO) -> None:
        self.connection, self.replies = connection, replies

    def read(self) -> Reply:
        line = self.replies.readline()
        match line[:1]:
            case b":":
                return int(line[1:])
            case b"+":
                return line[1:-2]
            case b"$":
                return self.replies.read(int(line[1:]) + 2)[:-2]
            case b"*":
                return [self.read() for _ in range(int(line[1:]))]
        raise BenchError(f"unexpected reply {line!r}")

    def run(self, requests: Sequence[Request], pipeline: int = PIPELINE) -> list[Reply]:
        answers: list[Reply] = []
        for start in range(0, len(requests), pipeline):
            batch = requests[start : start + pipeline]
            self.connection.sendall(b"".join(map(encode, batch)))
            answers += [self.read() for _ in batch]
        return answers


def encode(request: Request) -> bytes:
    words = [word.encode() if isinstance(word, str) else word for word in request]
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%b\r\n" % (len(word), word) for word in words)


@contextlib.contextmanager
def connect(server: Server) -> Iterator[Connection]:
    with socket.create_connection(("127.0.0.1", server.port)) as connection, connection.makefile("rb") as replies:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        yield Connection(connection, replies)
